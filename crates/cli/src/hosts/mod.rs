//! MCP hosts: where each keeps its servers, and what depute's entry there must hold.

mod entry;
mod json;
mod toml;

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use depute_protocol::EditTarget;
use serde_json::Value;

pub use self::entry::{Change, Server};
use crate::context::{Paths, path_variable};

/// The name of depute's entry in every host.
const SERVER_NAME: &str = "depute";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Host {
    /// Claude Code
    #[value(alias = "claude-code")]
    Claude,
    /// Codex
    Codex,
    /// Cursor
    Cursor,
    /// VS Code
    #[value(name = "vscode", aliases = ["vs-code", "code"])]
    VsCode,
    /// Gemini CLI
    #[value(alias = "gemini-cli")]
    Gemini,
    /// OpenCode
    #[value(name = "opencode")]
    OpenCode,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Scope {
    Project,
    User,
}

/// A config file, parsed so that printing it changes nothing but what was edited.
trait Document: std::fmt::Display {
    /// The whole file as plain data.
    fn value(&self) -> Result<Value>;

    /// Makes the change in the entry under the top-level key `section`.
    fn apply(&mut self, section: &str, change: &Change) -> Result<()>;
}

impl Host {
    /// Codex reads a project's config only once the project is trusted.
    pub fn default_scope(self) -> Scope {
        if self == Self::Codex { Scope::User } else { Scope::Project }
    }

    /// A project's file may be shared, so it names no path where it need not. An editor started
    /// from the desktop may lack the shell's `PATH`.
    pub fn can_use_bare_name(self, scope: Scope) -> bool {
        scope == Scope::Project && !matches!(self, Self::Cursor | Self::VsCode)
    }

    pub fn config_file(self, scope: Scope, paths: &Paths) -> PathBuf {
        let Paths { workspace, home, .. } = paths;
        let moved_by = |variable, usual: PathBuf| path_variable(variable).unwrap_or(usual);
        let config_home = || moved_by("XDG_CONFIG_HOME", home.join(".config"));
        let (folder, name) = match (self, scope) {
            (Self::Claude, Scope::Project) => (workspace.clone(), ".mcp.json"),
            (Self::Codex, Scope::Project) => (workspace.join(".codex"), "config.toml"),
            (Self::Cursor, Scope::Project) => (workspace.join(".cursor"), "mcp.json"),
            (Self::VsCode, Scope::Project) => (workspace.join(".vscode"), "mcp.json"),
            (Self::Gemini, Scope::Project) => (workspace.join(".gemini"), "settings.json"),
            (Self::OpenCode, Scope::Project) => (workspace.clone(), "opencode.json"),
            (Self::Claude, Scope::User) => {
                (moved_by("CLAUDE_CONFIG_DIR", home.clone()), ".claude.json")
            }
            (Self::Codex, Scope::User) => {
                (moved_by("CODEX_HOME", home.join(".codex")), "config.toml")
            }
            (Self::Cursor, Scope::User) => (home.join(".cursor"), "mcp.json"),
            (Self::VsCode, Scope::User) if cfg!(target_os = "macos") => {
                (home.join("Library/Application Support/Code/User"), "mcp.json")
            }
            (Self::VsCode, Scope::User) => (config_home().join("Code/User"), "mcp.json"),
            (Self::Gemini, Scope::User) => {
                (moved_by("GEMINI_CLI_HOME", home.clone()).join(".gemini"), "settings.json")
            }
            (Self::OpenCode, Scope::User) => (config_home().join("opencode"), "opencode.json"),
        };
        let commented = folder.join("opencode.jsonc");
        if self == Self::OpenCode && commented.exists() { commented } else { folder.join(name) }
    }

    /// What the user still has to do.
    pub fn next_step(self, scope: Scope) -> &'static str {
        match (self, scope) {
            (Self::Claude, Scope::Project) => {
                "Start Claude Code here, and approve the server when it asks."
            }
            (Self::Claude, Scope::User) => {
                "Restart Claude Code; `claude mcp list` shows the server."
            }
            (Self::Codex, Scope::Project) => {
                "Start Codex here, and trust the project when it asks."
            }
            (Self::Codex, Scope::User) => "Restart Codex; `codex mcp list` shows the server.",
            (Self::Cursor, _) => "Turn the server on in Cursor's MCP settings.",
            (Self::VsCode, _) => "In VS Code, start the server from \"MCP: List Servers\".",
            (Self::Gemini, _) => {
                "Restart Gemini CLI in a trusted folder; `gemini mcp list` shows the server."
            }
            (Self::OpenCode, _) => "Restart OpenCode; `opencode mcp list` shows the server.",
        }
    }

    /// The config's text with `server` registered, and the changes that this took.
    pub fn register(self, server: &Server, old: Option<&str>) -> Result<(String, Vec<Change>)> {
        let text = old.unwrap_or_default().trim_start_matches('\u{feff}');
        let mut document: Box<dyn Document> = match self {
            Self::Codex => Box::new(toml::parse(text)?),
            // Claude Code ignores a whole file that has comments.
            _ => Box::new(json::parse(text, self != Self::Claude)?),
        };
        let section = match self {
            Self::Claude | Self::Cursor | Self::Gemini => "mcpServers",
            Self::Codex => "mcp_servers",
            Self::VsCode => "servers",
            Self::OpenCode => "mcp",
        };
        let changes = entry::changes(self, server, &document.value()?[section][SERVER_NAME])?;
        for change in &changes {
            document.apply(section, change)?;
        }
        // This gives each line its old ending back, and the file its BOM.
        let target = EditTarget { path: "the config", old: old.map(str::as_bytes) };
        let edited = depute_edits::overwrite(target, &document.to_string());
        Ok((edited.map_err(|refusal| anyhow!("{refusal}"))?.text, changes))
    }
}
