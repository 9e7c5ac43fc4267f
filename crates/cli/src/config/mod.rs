//! The shape of `config.toml` and `depute.toml`. Each crate defines its own part.

mod layers;
mod project;

pub use layers::{FILE_VARIABLE, load};
pub use project::ProjectConfig;
use schemars::JsonSchema;
use serde::Deserialize;

/// depute's settings. None is needed.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    // Providers
    /// Whether to look for AI CLIs, keys and local servers. Default: true.
    pub discover: Option<bool>,

    // Approval
    /// Commands that agents may run unasked, added to the default list.
    pub trust: Vec<String>,
    // Subtasks

    // Agents

    // Edits

    // Sandbox

    // Ledger
}
