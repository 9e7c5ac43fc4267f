//! `depute mcp` under the official TypeScript client, in both protocol eras.

use std::time::Duration;

use depute_testkit::{LlamaServer, ModelServer, Reply, World};
use serde_json::{Value, json};

use crate::support::{typescript, world};

const GENERATIONS: [&str; 2] = ["1", "2"];

fn call_all(world: &World, generation: &str, calls: &[(&str, Value)]) -> Vec<Value> {
    let calls: Vec<_> = calls
        .iter()
        .map(|(name, arguments)| json!({"name": name, "arguments": arguments}))
        .collect();
    let mut client = typescript(world, include_str!("mcp_client.mts"));
    client.arg(generation).arg(world.binary()).arg(json!(calls).to_string());
    world.run(&mut client).success().json_lines()
}

#[test]
fn a_real_model_writes_the_file_after_a_dead_provider() {
    let llama = LlamaServer::start();
    let dead = ModelServer::always(Reply::drop_connection());
    for generation in GENERATIONS {
        let world = world();
        world.provider_with(
            "dead",
            "openai-chat",
            &dead,
            "prices = { small = { input = 0, output = 0 } }",
        );
        world.config(&format!(
            "[providers.llama]\napi = 'openai-chat'\nbase_url = '{}'\nmodels = {{ low = 'smollm2' }}\n\
             prices = {{ smollm2 = {{ input = 1, output = 1 }} }}",
            llama.base_url()
        ));
        let prompt = "Write a Python function add(a, b) that returns the sum of a and b.";
        let arguments = json!({"prompt": prompt, "target_file": "src/add.py", "timeout": 600});
        let answer = &call_all(&world, generation, &[("execute_subtask", arguments)])[0];
        assert_eq!(
            (&answer["provider_id"], &answer["fallback_used"]),
            (&json!("llama"), &json!(true)),
            "{answer}"
        );
        assert_eq!(answer["result"], world.read("src/add.py"));
        assert!(answer["lines_written"].as_u64() > Some(0));
    }
}

#[test]
fn every_argument_and_every_tool_works() {
    for generation in GENERATIONS {
        let server = ModelServer::new(|request| {
            let word = if request.model() == "large" { "right" } else { "wrong" };
            Reply::text(format!("```\n{word}\n```\n")).after(Duration::from_millis(300))
        });
        let world = world();
        world.config("trust = ['grep']").provider("a", "openai-chat", &server).provider(
            "b",
            "openai-responses",
            &server,
        );
        let outside = world.root().join("outside.txt");
        world.file("a.txt", "a much longer original line\n").file("notes.md", "context\n");
        let everything = json!({
            "prompt": "p", "target_file": "a.txt", "mode": "rewrite", "allow_shrink": true,
            "tier": "medium", "max_tier": "high", "provider_id": "b", "prefer_free": false, "effort": "low",
            "timeout": 300, "task_id": "t", "wave_id": "w", "context_files": ["*.md"], "gate": ["grep right a.txt"],
            "convergence_target": {"min_score": 1, "max_rounds": 2, "backoff_seconds": 0.1},
        });
        let answers = call_all(
            &world,
            generation,
            &[
                ("execute_subtask", everything),
                (
                    "execute_subtask",
                    json!({"prompt": "p", "target_file": outside, "allow_out_of_workspace": true, "background": true, "task_id": "later"}),
                ),
                ("inspect_task", json!({"task_id": "later", "wait": 300})),
                ("stop_subtask", json!({"task_id": "later"})),
                (
                    "execute_wave",
                    json!({"subtasks": [{"prompt": "p", "target_file": "b.txt"}], "gate": ["grep wrong b.txt"]}),
                ),
                ("task", json!({"description": "Look around"})),
                ("list_subtasks", json!({})),
                ("check_providers", json!({})),
                ("undo_task", json!({"task_id": "w"})),
                ("execute_subtask", json!({"prompt": "p", "target_file": "../x"})),
            ],
        );
        let (refused, worked) = answers.split_last().unwrap();
        assert!(worked.iter().all(|answer| answer["isError"] == false), "{worked:#?}");
        assert_eq!(
            (&refused["isError"], &refused["error"]),
            (&json!(true), &json!("PathTraversalRejected"))
        );
        assert_eq!(
            ["result", "tier", "provider_id", "task_id"].map(|key| &answers[0][key]),
            ["right\n", "high", "b", "t"]
        );
        assert!(answers[0]["progress"].as_u64() > Some(0));
        assert!(server.requests()[0].prompt().contains("context"));
        assert_eq!(server.requests()[0].effort(), Some("low"));
        assert_eq!(
            [world.read("a.txt"), world.read(outside), world.read("b.txt")],
            ["a much longer original line\n", "wrong\n", "wrong\n"]
        );
    }
}
