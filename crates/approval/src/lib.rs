#![doc = include_str!("../README.md")]

mod commands;
mod defaults;
mod deny;
mod filters;
mod options;
mod paths;
mod refusal;
mod secrets;
mod settings;
mod shell;
mod trust;

pub use commands::CommandPolicy;
pub use defaults::default_trust;
pub use depute_protocol::{Access, ApprovalMode, Decision, Verdict};
pub use paths::{PathPolicy, Places};
pub use settings::{Settings, SettingsError};
pub use shell::{MAX_COMMAND_BYTES, MAX_NESTING};

fn verdict(decision: Decision, reason: impl Into<String>) -> Verdict {
    Verdict { decision, reason: reason.into() }
}
