//! The agent loop, subtask pipeline and write transaction behind depute.

pub mod ports;
