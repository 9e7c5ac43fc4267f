//! What config says about subtasks.

use std::num::NonZeroU64;

use depute_protocol::Tier;
use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// Settings for every subtask.
#[derive(Clone, Debug, Default)]
pub struct SubtaskSettings {
    /// Gates for subtasks that bring none.
    pub gates: Vec<GateRule>,
    /// Time limits for subtasks that give none.
    pub timeouts: Timeouts,
    /// Whether the argument `allow_out_of_workspace` is refused.
    pub forbid_out_of_workspace: bool,
}

/// A gate for every subtask whose target matches and that brings no gate of its own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GateRule {
    /// A glob for the target's path in the workspace. One with no `/` matches in any folder.
    #[serde(deserialize_with = "glob")]
    #[schemars(with = "String")]
    pub files: GlobMatcher,
    /// The command, which must exit 0. `$TARGET_FILE` is the target's path.
    pub run: String,
}

fn glob<'de, D: Deserializer<'de>>(source: D) -> Result<GlobMatcher, D::Error> {
    let text = String::deserialize(source)?;
    let anywhere = if text.contains('/') { "" } else { "**/" };
    let pattern = format!("{anywhere}{}", text.trim_start_matches("./").trim_start_matches('/'));
    let glob = GlobBuilder::new(&pattern).literal_separator(true).case_insensitive(true).build();
    Ok(glob.map_err(D::Error::custom)?.compile_matcher())
}

/// Seconds for each round of a subtask that gives no `timeout`. At most 600.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// For the low tier. Default: 120.
    pub low: Option<NonZeroU64>,
    /// For the medium tier. Default: 300.
    pub medium: Option<NonZeroU64>,
    /// For the high tier. Default: 600.
    pub high: Option<NonZeroU64>,
}

impl Timeouts {
    pub(super) fn seconds(&self, tier: Tier) -> u64 {
        let (configured, default) = match tier {
            Tier::Low => (self.low, 120),
            Tier::Medium => (self.medium, 300),
            Tier::High => (self.high, 600),
        };
        configured.map_or(default, NonZeroU64::get)
    }
}
