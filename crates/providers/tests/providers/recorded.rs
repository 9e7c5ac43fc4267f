//! llama-server's real replies, sent over HTTP one byte to a chunk.

use depute_protocol::{FailureClass, Message, Usage};
use depute_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{APIS, Rig};

fn replay(name: &str, status: u16) -> ModelServer {
    let body =
        std::fs::read(format!("{}/tests/streams/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let kind = if name.ends_with("sse") { "text/event-stream" } else { "application/json" };
    let head = format!("HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked");
    let mut bytes = format!("{head}\r\nconnection: close\r\n\r\n").into_bytes();
    body.iter().for_each(|byte| bytes.extend([b'1', b'\r', b'\n', *byte, b'\r', b'\n']));
    bytes.extend(b"0\r\n\r\n");
    ModelServer::always(Reply::raw(bytes))
}

fn apis() -> impl Iterator<Item = (&'static str, &'static str)> {
    APIS.into_iter().zip(["chat", "responses", "messages"])
}

#[tokio::test]
async fn text_arrives_streamed_or_whole() {
    for (api, prefix) in apis() {
        for (file, word) in [("text.sse", "Paris"), ("after-tool.json", "Done.")] {
            let server = replay(&format!("{prefix}-{file}"), 200);
            let done = Rig::over(api, &server, "").ask().await.unwrap();
            assert!(done.turn.text.contains(word), "{api}: {}", done.turn.text);
            assert!(!done.attempt.usage.estimated);
        }
    }
}

#[tokio::test]
async fn a_call_and_its_usage_read_alike_in_every_dialect() {
    for (api, prefix) in apis() {
        for file in ["tool.sse", "tool-whole.json"] {
            let server = replay(&format!("{prefix}-{file}"), 200);
            let done =
                Rig::over(api, &server, "").step(&[Message::User("go".into())]).await.unwrap();
            let [call] = &done.turn.calls[..] else { panic!("{api}: {:?}", done.turn) };
            assert_eq!(
                (call.name.as_str(), call.arguments.parse().ok()),
                ("read", Some(json!({ "path": "a.txt" })))
            );
            let usage @ Usage { cache_read_tokens, output_tokens, .. } = done.attempt.usage;
            assert_eq!((usage.prompt_tokens(), output_tokens), (169, 29), "{api} {file}");
            assert!(cache_read_tokens > 0);
        }
    }
}

#[tokio::test]
async fn a_cut_reply_fails_once_and_its_tokens_count() {
    let each = apis().flat_map(|(api, prefix)| {
        [(api, format!("{prefix}-length.sse"), 3), (api, format!("{prefix}-tool-cut.sse"), 21)]
    });
    let more = [
        ("anthropic", "messages-tool-cut-whole.json".to_owned(), 500),
        ("openai-chat", "chat-context-full.sse".to_owned(), 500),
        // Half a call shows even where the limit is not known.
        ("openai-responses", "responses-tool-cut.sse".to_owned(), 500),
    ];
    for (api, file, limit) in each.chain(more) {
        let server = replay(&file, 200);
        let rig = Rig::over(api, &server, &format!("max_output_tokens = {limit}"));
        rig.step(&[Message::User("go".into())]).await.unwrap_err();
        assert_eq!(rig.trail(), ["p:cut_off"], "{file}");
        let usage = rig.attempts()[0].usage;
        assert!(usage.output_tokens > 0 && !usage.estimated, "{file}");
    }
}

#[tokio::test]
async fn errors_are_classed() {
    let overflows = apis().map(|(api, prefix)| {
        (api, format!("{prefix}-overflow.json"), 400, FailureClass::ContextTooLong)
    });
    let bad_key = ("openai-chat", "chat-bad-key.json".to_owned(), 401, FailureClass::NotLoggedIn);
    for (api, file, status, class) in overflows.chain([bad_key]) {
        let server = replay(&file, status);
        let rig = Rig::over(api, &server, "");
        rig.ask().await.unwrap_err();
        assert_eq!(rig.trail(), [format!("p:{class}")]);
    }
}

#[tokio::test]
async fn a_killed_server_is_a_failure_and_the_next_provider_answers() {
    let (killed, healthy) = (replay("chat-server-killed.sse", 200), replay("chat-text.sse", 200));
    let tables = [("a", &killed), ("b", &healthy)];
    let config = tables.map(|(id, server)| crate::support::table(id, "openai-chat", server, ""));
    let rig = Rig::new(&config.concat(), &[("TEST_KEY", "k")]);
    assert!(rig.ask().await.unwrap().fallback_reason.unwrap().contains("broke off"));
    assert_eq!(rig.trail(), ["a:cut_off", "b"]);
    assert!(rig.attempts()[0].usage.estimated);
}
