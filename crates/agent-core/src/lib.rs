//! The agent loop, subtask pipeline and write transaction behind depute.

mod checked_path;
mod engine;
mod failure;
pub mod ports;
pub mod schema;
mod task;
mod text;
mod transaction;

pub use engine::{Answer, Caller, Engine, Settings};
pub use failure::{ErrorCode, Failure};
