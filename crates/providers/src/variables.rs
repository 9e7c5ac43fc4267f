//! Which variables providers read, for hosts that pass on only the ones that are named.

use std::collections::BTreeMap;

use crate::{ProviderSettings, catalog};

/// Logins that the AI CLIs take from the environment, and their way to the keychain on Linux.
const CLI_LOGINS: &[&str] = &[
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "COPILOT_GITHUB_TOKEN",
    "COPILOT_PROVIDER_*",
    "CURSOR_API_KEY",
    "DBUS_SESSION_BUS_ADDRESS",
    "GH_TOKEN",
    "GITHUB_TOKEN",
];

/// The names of the variables that the built-in and the `configured` providers read. A trailing
/// `*` matches any ending.
///
/// Addresses are listed with keys, or a key that is meant for a gateway would go to the vendor.
pub fn variable_names(configured: &BTreeMap<String, ProviderSettings>) -> Vec<String> {
    let own = configured.values().flat_map(|own| own.api_key_env.iter().chain(&own.pass_env));
    let presets = catalog::presets()
        .iter()
        .flat_map(|preset| preset.key_env.iter().chain(&preset.base_url_env));
    own.chain(presets).cloned().chain(CLI_LOGINS.iter().map(ToString::to_string)).collect()
}
