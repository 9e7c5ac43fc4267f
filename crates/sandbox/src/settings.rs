//! What the user can configure.

use std::path::PathBuf;

use depute_protocol::SandboxLevel;
use schemars::JsonSchema;
use serde::Deserialize;

/// What confined commands may reach, beyond the workspace.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "SandboxSettings")]
pub struct Settings {
    /// Whether commands may use the network, this machine's own loopback included.
    pub network: bool,
    /// Further paths that commands may write, and whose sockets they may connect to. `~` is the
    /// home folder, and a relative path starts at the workspace.
    pub writable: Vec<PathBuf>,
    /// Paths that commands may read although they are hidden by default, such as `~/.npmrc` or a
    /// folder under `/tmp`.
    pub readable: Vec<PathBuf>,
    /// Further variables to pass in. A final `*` matches any ending.
    pub env: Vec<String>,
    /// Whether commands may connect to any unix socket that they can see. Through some, such as
    /// Docker's, they can leave the sandbox.
    pub unix_sockets: bool,
    /// Commands are refused below this level: `reduced` or `full`. Only
    /// `--sandbox off` runs them unconfined.
    pub min_level: SandboxLevel,
    /// The highest level to try, to see how a project fares on a lesser machine.
    pub max_level: SandboxLevel,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            network: false,
            writable: Vec::new(),
            readable: Vec::new(),
            env: Vec::new(),
            unix_sockets: false,
            min_level: SandboxLevel::Reduced,
            max_level: SandboxLevel::Full,
        }
    }
}
