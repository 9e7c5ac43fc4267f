//! The installed parts work, apart from depute: a failure here is the installer's.

use depute_testkit::{LlamaServer, Part};

use crate::support::{typescript, world};

#[test]
fn the_mcp_client_imports_and_type_checks() {
    let world = world();
    let source = r#"
        import { Client } from "@modelcontextprotocol/client";
        import { Client as Earlier } from "@modelcontextprotocol/sdk/client/index.js";
        const kinds: string[] = [typeof Client, typeof Earlier];
        console.log(kinds.join());
    "#;
    assert_eq!(world.run(&mut typescript(&world, source)).success().stdout, "function,function\n");
}

#[test]
fn pytest_runs() {
    let world = world();
    world.with_part(Part::PYTEST).file("test_it.py", "def test_it() -> None:\n    assert 1 < 2\n");
    assert!(world.run(&mut world.program("pytest")).success().stdout.contains("1 passed"));
}

#[test]
fn the_converted_model_writes_sense_and_calls_a_tool() {
    let (world, server) = (world(), LlamaServer::start());
    let source = r#"
        async function ask(content: string, more: object): Promise<unknown> {
            const body = JSON.stringify({ messages: [{ role: "user", content }], max_tokens: 60, ...more });
            return (await fetch(`${process.argv[2]}/chat/completions`, { method: "POST", body })).json();
        }
        const parameters = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };
        const tools = [{ type: "function", function: { name: "read", description: "Read a file.", parameters } }];
        console.log(JSON.stringify([
            await ask("What is the capital of France?", {}),
            await ask("Read the file a.txt.", { tools, tool_choice: "required" }),
        ]));
    "#;
    let answers = world.run(typescript(&world, source).arg(server.base_url())).success().json();
    let [text, call] = [0, 1].map(|index| &answers[index]["choices"][0]["message"]);
    assert!(text["content"].to_string().contains("Paris"), "{answers}");
    assert_eq!(call["tool_calls"][0]["function"]["name"], "read", "{answers}");
}
