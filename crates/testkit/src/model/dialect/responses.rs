//! OpenAI responses.

use serde_json::{Value, json};

use super::{Answer, Ending, Rendered, ToolCall, pieces, with};

pub fn render(answer: &Answer) -> Rendered {
    let pending = json!({
        "id": format!("resp_{}", answer.number),
        "object": "response",
        "created_at": 1,
        "model": answer.model,
        "status": "in_progress",
        "output": [],
    });
    let mut content = vec![event("created", json!({"response": pending}))];
    let mut output = Vec::new();
    if !answer.text.is_empty() || answer.calls.is_empty() {
        output.push(message(answer, &mut content));
    }
    for call in answer.calls {
        output.push(tool_call(call, output.len(), &mut content));
    }

    let cut = answer.ending == Ending::OutputLimit;
    let status = if cut { "incomplete" } else { "completed" };
    let result = json!({
        "status": status,
        "incomplete_details": cut.then(|| json!({"reason": "max_output_tokens"})),
        "output": output,
        "usage": {
            "input_tokens": answer.usage.input,
            "input_tokens_details": {"cached_tokens": answer.usage.cached},
            "output_tokens": answer.usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.usage.input + answer.usage.output,
        },
    });
    let whole = with(&pending, result);
    Rendered { closing: vec![event(status, json!({"response": whole}))], whole, content }
}

pub fn failed(whole: Value, message: &str) -> Value {
    let error = json!({"status": "failed", "error": {"code": "server_error", "message": message}});
    event("failed", json!({"response": with(&whole, error)}))
}

fn event(name: &str, fields: Value) -> Value {
    with(&fields, json!({"type": format!("response.{name}")}))
}

fn message(answer: &Answer, events: &mut Vec<Value>) -> Value {
    let id = format!("msg_{}", answer.number);
    let (kind, field) = match answer.ending {
        Ending::Refusal => ("refusal", "refusal"),
        _ => ("output_text", "text"),
    };
    let part = |text: &str| json!({"type": kind, field: text, "annotations": []});
    let at = json!({"item_id": id, "output_index": 0, "content_index": 0});
    let mut push = |name: &str, fields| events.push(event(name, with(&at, fields)));
    let item = json!({
        "id": id, "type": "message", "role": "assistant", "status": "in_progress", "content": [],
    });
    push("output_item.added", json!({"item": item}));
    push("content_part.added", json!({"part": part("")}));
    pieces(answer.text).for_each(|piece| push(&format!("{kind}.delta"), json!({"delta": piece})));
    push(&format!("{kind}.done"), json!({field: answer.text}));
    push("content_part.done", json!({"part": part(answer.text)}));
    let status = if answer.ending == Ending::OutputLimit { "incomplete" } else { "completed" };
    let item = with(&item, json!({"status": status, "content": [part(answer.text)]}));
    push("output_item.done", json!({"item": item}));
    item
}

fn tool_call(call: &ToolCall, index: usize, events: &mut Vec<Value>) -> Value {
    let id = format!("fc_{}", call.id);
    let (kind, field) = match call.arguments {
        Value::String(_) => ("custom_tool_call", "input"),
        _ => ("function_call", "arguments"),
    };
    let text = call.arguments_text();
    let at = json!({"item_id": id, "output_index": index});
    let mut push = |name: &str, fields| events.push(event(name, with(&at, fields)));
    let mut item = json!({
        "id": id, "type": kind, "call_id": call.id, "name": call.name,
        "status": "in_progress", field: "",
    });
    if let Some((namespace, name)) = call.name.split_once("::") {
        item = with(&item, json!({"namespace": namespace, "name": name}));
    }
    push("output_item.added", json!({"item": item}));
    pieces(&text).for_each(|piece| push(&format!("{kind}_{field}.delta"), json!({"delta": piece})));
    push(&format!("{kind}_{field}.done"), json!({field: text}));
    let item = with(&item, json!({"status": "completed", field: text}));
    push("output_item.done", json!({"item": item}));
    item
}
