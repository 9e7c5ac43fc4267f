//! What a user can configure.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The approval settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Commands that run without asking, by their first words. Added to the default list.
    pub trust: Vec<String>,
    /// Commands that never run, in any approval mode, even if they are trusted.
    pub deny: Vec<String>,
    /// Globs for more files that no agent may read or write. `!GLOB` lifts the built-in names.
    pub secret_paths: Vec<String>,
    /// Globs for more files that no agent's file tools may write.
    pub protected_paths: Vec<String>,
}

/// A rule that could not do what its author meant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the `{key}` entry {entry:?} cannot be used: {problem}")]
pub struct SettingsError {
    /// The setting that holds it.
    pub key: &'static str,
    /// The rule, as written.
    pub entry: String,
    /// What is wrong, and what to write instead.
    pub problem: String,
}
