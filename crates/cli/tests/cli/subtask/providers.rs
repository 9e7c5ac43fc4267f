//! What a caller sees of routing.

use depute_testkit::{ModelServer, Reply};
use serde_json::json;

use super::*;

#[test]
fn case_08_a_hung_provider_leaves_time_for_the_next() {
    let (hung, good) = (ModelServer::always(Reply::hang()), ModelServer::always(Reply::text("ok")));
    let world = bare_world();
    world.provider("a", "openai-chat", &hung).provider("b", "openai-chat", &good);
    let answer = done(subtask(&world, json!({"prompt": "p", "timeout": 8})));
    assert_eq!(
        (&answer["fallback_used"], &answer["attempts"][0]["class"]),
        (&json!(true), &json!("timeout"))
    );
}

#[test]
fn case_09_and_23_each_failed_attempt_is_listed_without_its_key_and_recorded() {
    let key = "made-up-key-0123456789";
    let denied = ModelServer::always(
        Reply::status(401)
            .body(json!({"error": {"message": format!("bad key {key}")}}).to_string()),
    );
    let limited = ModelServer::always(Reply::status(429).header("retry-after", "3600"));
    let world = bare_world();
    world.env("A_KEY", key).provider_with("a", "openai-chat", &denied, "api_key_env = 'A_KEY'");
    world.provider("b", "anthropic", &limited);
    let client = world.mcp();
    let answer = client
        .call("execute_subtask", json!({"prompt": "p", "target_file": "a.txt", "task_id": "t"}));
    assert!(!answer.text.contains(key));
    let answer = failed(answer, "ProviderError");
    assert_eq!(answer["attempts"][0]["class"], "not_logged_in");
    assert_says(&answer["attempts"][0]["message"], "bad key");
    assert_eq!(answer["providers_checked"], json!(["a", "b"]));
    let inspected = done(client.call("inspect_task", json!({"task_id": "t"})));
    assert_eq!(inspected["failure_events"].as_array().unwrap().len(), 2);
    assert_eq!(done(client.call("list_subtasks", json!({})))["recent"][0]["status"], "failed");
}

#[test]
fn case_28_and_29_a_cli_gets_a_large_prompt_on_stdin_in_a_scratch_folder_with_no_other_key() {
    let world = bare_world();
    let seen = world.root().join("seen");
    let body = format!(
        "{{ pwd; env; cat; }} > {}\nprintf '@@\\n-line 7\\n+line seven\\n'",
        seen.display()
    );
    world.script(world.bin().join("plain"), &body).env("OPENAI_API_KEY", "canary");
    world.config("[providers.plain]\ncommand = ['plain']\nmodels = { low = 'any' }");
    let large: String = (0..14_000).map(|line| format!("line {line}\n")).collect();
    world.file("a.txt", &large);
    let answer = done(subtask(&world, json!({"prompt": "p", "target_file": "a.txt"})));
    assert_eq!((&answer["mode"], &answer["lines_added"]), (&json!("patch"), &json!(1)));
    let seen = world.read(seen);
    assert!(seen.contains(&large) && !seen.contains("canary"));
    assert!(!seen.starts_with(world.workspace().to_str().unwrap()));
}

#[test]
fn case_32_check_providers_gives_the_true_order_and_why() {
    let server = ModelServer::always(Reply::text("ok"));
    let world = bare_world();
    for (id, price) in [("dear", 5), ("thrifty", 1)] {
        let prices = format!("prices = {{ small = {{ input = {price}, output = {price} }} }}");
        world.provider_with(id, "openai-chat", &server, &prices);
    }
    world.provider_with("keyless", "openai-chat", &server, "api_key_env = 'WITHHELD_KEY'");
    let client = world.mcp();
    assert_eq!(
        done(client.call("execute_subtask", json!({"prompt": "p"})))["provider_id"],
        "thrifty"
    );
    let report = done(client.call("check_providers", json!({})));
    let order = &report["order"]["low"];
    assert_eq!([&order[0]["provider_id"], &order[1]["provider_id"]], ["thrifty", "dear"]);
    assert_says(&order[0]["why"], "metered");
    assert_eq!(report["routeable_count"], 2);
    assert!(report.to_string().contains("WITHHELD_KEY"));
}

#[test]
fn case_35_usage_is_the_providers_own_and_is_priced() {
    let usage = depute_testkit::Usage { input: 2000, cached: 0, output: 500 };
    let server = ModelServer::always(Reply::text("ok").usage(usage));
    let world = bare_world();
    world.provider_with(
        "paid",
        "openai-chat",
        &server,
        "prices = { small = { input = 1.0, output = 4.0 } }",
    );
    let answer = done(subtask(&world, json!({"prompt": "p"})));
    let counts = json!({"prompt_tokens": 2000, "completion_tokens": 500, "total_tokens": 2500, "estimated": false});
    assert_eq!(answer["usage_estimate"], counts);
    assert!((answer["cost_usd"].as_f64().unwrap() - 0.004).abs() < 1e-9);
    assert_eq!((&answer["billing_tier"], &answer["is_free"]), (&json!("metered"), &json!(false)));
}
