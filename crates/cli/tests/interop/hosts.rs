//! Real MCP hosts, registered by `depute setup`. Each host's model is scripted to call
//! `execute_subtask`, and depute's to write the file.

use depute_testkit::{ModelServer, Part, Reply, World};
use serde_json::json;

use crate::support::world;

const PROMPT: &str = "Have depute write hello.txt.";
const HOST_KEY: &str = "made-up-host-key";
const WORKER_KEY: &str = "made-up-worker-key";

/// Registers depute with `host`, after `configure` has pointed the host at its model and given the
/// arguments for one prompt. depute is not on `PATH`, and finds its config and key only if the host
/// passes the variables on. `tool` is the host's name for `execute_subtask`.
fn gets_a_file(
    host: Part,
    tool: &'static str,
    configure: impl FnOnce(&World, &ModelServer) -> Vec<&'static str>,
) {
    let worker = ModelServer::always(Reply::text("hello\n"));
    let caller = ModelServer::new(move |request| {
        let offered = request.tool_names();
        let mut turns = Vec::new();
        // Claude Code keeps MCP tools behind a search.
        if offered.iter().any(|name| name == "ToolSearch") {
            turns.push(Reply::call("ToolSearch", json!({ "query": format!("select:{tool}") })));
        }
        if !offered.is_empty() {
            turns
                .push(Reply::call(tool, json!({ "prompt": "Greet.", "target_file": "hello.txt" })));
        }
        turns.into_iter().nth(request.tool_results().len()).unwrap_or(Reply::text("Done."))
    });
    let world = world();
    world.with_part(host).env("WORKER_KEY", WORKER_KEY).commit();
    world.provider_with("worker", "openai-chat", &worker, "api_key_env = \"WORKER_KEY\"");
    // The usual file stays too, so that discovery is off even if the variable does not arrive.
    let moved = world.root().join("moved.toml");
    world.file(&moved, world.read(world.config_path())).env("DEPUTE_CONFIG", &moved);
    world.file(world.config_path(), "discover = false\n");

    let arguments = configure(&world, &caller);
    world.depute(["setup", host.name]).success();
    let run = world.run(world.program(host.name).args(arguments)).success();

    let last = caller.requests().into_iter().rfind(|request| !request.tools().is_empty());
    let last = last.unwrap_or_else(|| panic!("the model was offered no tools: {run}"));
    let results = last.tool_results().concat();
    assert!(results.contains("file_written"), "{results}\n{:?}\n{run}", last.tool_names());
    assert_eq!(world.read("hello.txt"), "hello\n");
    assert_eq!(
        worker.requests()[0].header("authorization"),
        Some(&*format!("Bearer {WORKER_KEY}"))
    );
    assert_ne!(world.state().read_dir().unwrap().count(), 0, "DEPUTE_STATE_DIR did not arrive");
}

#[test]
fn claude_code_calls_execute_subtask() {
    gets_a_file(Part::CLAUDE, "mcp__depute__execute_subtask", |world, model| {
        world.env("ANTHROPIC_BASE_URL", model.origin()).env("ANTHROPIC_API_KEY", HOST_KEY);
        world.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        vec!["-p", PROMPT, "--permission-mode", "dontAsk", "--allowedTools", "mcp__depute"]
    });
}

#[test]
fn codex_calls_execute_subtask() {
    gets_a_file(Part::CODEX, "mcp__depute::execute_subtask", |world, model| {
        let config = format!(
            "model_provider = 'scripted'\ncheck_for_update_on_startup = false\n\
             [analytics]\nenabled = false\n[features]\nplugins = false\n\
             [model_providers.scripted]\nname = 'scripted'\nwire_api = 'responses'\n\
             env_key = 'HOST_KEY'\nbase_url = '{}'\n",
            model.base_url()
        );
        world.file(world.home().join(".codex/config.toml"), config).env("HOST_KEY", HOST_KEY);
        // With nobody to ask, Codex refuses a writing tool that has not been approved.
        let approve = "mcp_servers.depute.default_tools_approval_mode='approve'";
        vec!["exec", "--sandbox", "workspace-write", "--model", "scripted", "-c", approve, PROMPT]
    });
}

#[test]
fn gemini_calls_execute_subtask() {
    gets_a_file(Part::GEMINI, "mcp_depute_execute_subtask", |world, model| {
        let settings = json!({
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "privacy": { "usageStatisticsEnabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        });
        let trusted = json!({ world.workspace().to_str().unwrap(): "TRUST_FOLDER" });
        world.file(world.home().join(".gemini/settings.json"), settings.to_string());
        world.file(world.home().join(".gemini/trustedFolders.json"), trusted.to_string());
        world.env("GOOGLE_GEMINI_BASE_URL", model.origin()).env("GEMINI_API_KEY", HOST_KEY);
        vec!["-p", PROMPT, "--approval-mode", "yolo", "--model", "pro"]
    });
}

#[test]
fn opencode_calls_execute_subtask() {
    gets_a_file(Part::OPENCODE, "depute_execute_subtask", |world, model| {
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": { "baseURL": model.base_url(), "apiKey": HOST_KEY },
            "models": { "scripted": {} },
        });
        let config = json!({ "autoupdate": false, "provider": { "scripted": provider } });
        world.file("opencode.json", config.to_string()).env("OPENCODE_DISABLE_MODELS_FETCH", "1");
        vec!["run", "--auto", "--model", "scripted/scripted", PROMPT]
    });
}
