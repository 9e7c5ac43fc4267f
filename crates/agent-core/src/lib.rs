#![doc = include_str!("../README.md")]

mod agent;
mod checked_path;
mod control;
mod engine;
mod failure;
pub mod ports;
pub mod schema;
mod subtask;
mod task;
mod text;
mod transaction;
mod undo;

pub use agent::{AgentSettings, Conversation, RoleSettings, Roles, TaskRequest, Tool};
pub use engine::{Answer, Caller, Engine, Settings};
pub use failure::{ErrorCode, Failure};
pub use subtask::{
    ConvergenceTarget, GateRule, SubtaskRequest, SubtaskSettings, Timeouts, WaveRequest,
};
