//! OpenAI chat completions.

use serde_json::{Value, json};

use super::{Answer, Ending, Rendered, pieces, with};

pub fn render(answer: &Answer) -> Rendered {
    let base = json!({
        "id": format!("chatcmpl-{}", answer.number),
        "object": "chat.completion.chunk",
        "created": 1,
        "model": answer.model,
    });
    let chunk = |delta: Value, finish: Option<&str>| {
        with(&base, json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}))
    };
    let field = if answer.ending == Ending::Refusal { "refusal" } else { "content" };
    let mut message = json!({"role": "assistant", "content": null});
    let mut content = vec![chunk(json!({"role": "assistant", "content": ""}), None)];
    if !answer.text.is_empty() || answer.calls.is_empty() {
        message[field] = answer.text.into();
        content.extend(pieces(answer.text).map(|piece| chunk(json!({field: piece}), None)));
    }

    let mut calls = Vec::new();
    for (index, call) in answer.calls.iter().enumerate() {
        let arguments = call.arguments_text();
        let entry = |arguments: &str| {
            let function = json!({"name": call.name, "arguments": arguments});
            json!({"index": index, "id": call.id, "type": "function", "function": function})
        };
        calls.push(entry(&arguments));
        content.push(chunk(json!({"tool_calls": [entry("")]}), None));
        content.extend(pieces(&arguments).map(|piece| {
            chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}), None)
        }));
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }

    let finish = match answer.ending {
        Ending::OutputLimit => "length",
        _ if answer.calls.is_empty() => "stop",
        _ => "tool_calls",
    };
    let usage = json!({
        "prompt_tokens": answer.usage.input,
        "prompt_tokens_details": {"cached_tokens": answer.usage.cached},
        "completion_tokens": answer.usage.output,
        "total_tokens": answer.usage.input + answer.usage.output,
    });
    let choice = json!({"index": 0, "message": message, "finish_reason": finish});
    let whole = json!({"object": "chat.completion", "choices": [choice], "usage": usage});
    let closing =
        vec![chunk(json!({}), Some(finish)), with(&base, json!({"choices": [], "usage": usage}))];
    Rendered { whole: with(&base, whole), content, closing }
}
