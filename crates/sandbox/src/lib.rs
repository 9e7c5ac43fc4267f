//! Confined processes, atomic workspace writes, search and isolated copies for AI agents.

pub mod process;
mod supervisor;

pub use supervisor::{Launcher, launcher_hook};

pub mod files;
