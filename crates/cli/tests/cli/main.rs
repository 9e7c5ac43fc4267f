//! The real binary, in an empty world.
mod process;
