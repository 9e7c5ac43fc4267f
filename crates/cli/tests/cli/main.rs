//! The real binary, in an empty world.
mod policy;
mod process;
mod subtask;
