//! How each harness is pointed at the scripted server and allowed to run commands.

use std::process::Command;

use depute_testkit::{ModelServer, Part, World};
use serde_json::json;

const PROMPT: &str = "Run the tests and say what fails.";
const KEY: &str = "made-up-key";

pub struct Peer {
    pub name: &'static str,
    /// The first is its program. depute has none.
    pub parts: &'static [Part],
    /// Configures the world, and gives the arguments that come before the prompt.
    set_up: fn(&World, &ModelServer) -> &'static str,
}

pub const PEERS: &[Peer] = &[
    Peer { name: "depute (sandboxed)", parts: &[], set_up: depute },
    Peer { name: "Codex (sandboxed)", parts: &[Part::CODEX, Part::BUBBLEWRAP], set_up: codex },
    Peer { name: "Claude Code", parts: &[Part::CLAUDE], set_up: claude },
    Peer {
        name: "Claude Code (sandboxed)",
        parts: &[Part::CLAUDE, Part::BUBBLEWRAP, Part::SOCAT],
        set_up: sandboxed_claude,
    },
    Peer { name: "Copilot", parts: &[Part::COPILOT], set_up: copilot },
    Peer { name: "Gemini", parts: &[Part::GEMINI, Part::RIPGREP], set_up: gemini },
    Peer { name: "OpenCode", parts: &[Part::OPENCODE, Part::RIPGREP], set_up: opencode },
    Peer { name: "pi", parts: &[Part::PI], set_up: pi },
];

impl Peer {
    pub fn command(&self, world: &World, server: &ModelServer) -> Command {
        let args = (self.set_up)(world, server).split_whitespace().chain([PROMPT]);
        for part in self.parts {
            world.with_part(*part);
        }
        let mut command =
            world.program(self.parts.first().map_or(world.binary().into(), |part| part.program()));
        command.args(args);
        command
    }
}

fn home_file(world: &World, path: &str, content: impl ToString) {
    world.file(world.home().join(path), content.to_string());
}

fn depute(world: &World, server: &ModelServer) -> &'static str {
    world.provider("bench", "openai-chat", server);
    "run --approval auto"
}

fn codex(world: &World, server: &ModelServer) -> &'static str {
    let config = format!(
        "model_provider = 'bench'\ncheck_for_update_on_startup = false\n\
         analytics.enabled = false\nfeatures.plugins = false\n\
         model_providers.bench = {{ name = 'bench', wire_api = 'responses', env_key = 'KEY', base_url = '{}' }}",
        server.base_url()
    );
    home_file(world.env("KEY", KEY), ".codex/config.toml", config);
    // Its default model calls tools through JavaScript, which is slower and sends more.
    "exec --sandbox workspace-write --model gpt-5.5"
}

fn claude(world: &World, server: &ModelServer) -> &'static str {
    world.env("ANTHROPIC_BASE_URL", server.origin()).env("ANTHROPIC_API_KEY", KEY);
    world.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    "--allowedTools Bash,Read --permission-mode dontAsk -p"
}

fn sandboxed_claude(world: &World, server: &ModelServer) -> &'static str {
    home_file(
        world,
        ".claude/settings.json",
        json!({ "sandbox": { "enabled": true, "failIfUnavailable": true } }),
    );
    claude(world, server)
}

fn copilot(world: &World, server: &ModelServer) -> &'static str {
    world.env("COPILOT_PROVIDER_BASE_URL", server.base_url()).env("COPILOT_PROVIDER_API_KEY", KEY);
    world
        .env("COPILOT_MODEL", "bench")
        .env("COPILOT_OFFLINE", "true")
        .env("COPILOT_AUTO_UPDATE", "false");
    "--allow-all-tools --allow-all-paths -p"
}

fn gemini(world: &World, server: &ModelServer) -> &'static str {
    let settings = json!({
        "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        "privacy": { "usageStatisticsEnabled": false },
        "security": { "auth": { "selectedType": "gemini-api-key" } },
    });
    home_file(world, ".gemini/settings.json", settings);
    world.env("GOOGLE_GEMINI_BASE_URL", server.origin()).env("GEMINI_API_KEY", KEY);
    "--approval-mode yolo --skip-trust --model pro -p"
}

fn opencode(world: &World, server: &ModelServer) -> &'static str {
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "options": { "baseURL": server.base_url(), "apiKey": KEY },
        "models": { "bench": {} },
    });
    let config = json!({ "autoupdate": false, "provider": { "bench": provider } });
    home_file(
        world.env("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ".config/opencode/opencode.json",
        config,
    );
    "run --auto --model bench/bench"
}

fn pi(world: &World, server: &ModelServer) -> &'static str {
    let provider = json!({
        "api": "openai-completions",
        "baseUrl": server.base_url(),
        "apiKey": KEY,
        "models": [{ "id": "bench" }],
    });
    home_file(world, ".pi/agent/models.json", json!({ "providers": { "bench": provider } }));
    "--offline --provider bench --model bench -p"
}
