//! Anthropic messages.

use serde_json::{Value, json};

use super::{Answer, Ending, Rendered, pieces, with};

pub fn render(answer: &Answer) -> Rendered {
    let usage = json!({
        "input_tokens": answer.usage.input - answer.usage.cached,
        "cache_read_input_tokens": answer.usage.cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": 0,
    });
    let pending = json!({
        "id": format!("msg_{}", answer.number),
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": [],
        "stop_reason": null,
        "stop_sequence": null,
        "usage": usage,
    });
    let mut content = vec![json!({"type": "message_start", "message": pending})];
    let mut blocks = Vec::new();
    let mut add = |block: Value, empty: Value, deltas: Vec<Value>| {
        let (index, start) = (blocks.len(), with(&block, empty));
        content
            .push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in deltas {
            content.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        content.push(json!({"type": "content_block_stop", "index": index}));
        blocks.push(block);
    };
    if !answer.text.is_empty() {
        let deltas = pieces(answer.text).map(|text| json!({"type": "text_delta", "text": text}));
        add(json!({"type": "text", "text": answer.text}), json!({"text": ""}), deltas.collect());
    }
    for call in answer.calls {
        let text = call.arguments_text();
        let deltas =
            pieces(&text).map(|it| json!({"type": "input_json_delta", "partial_json": it}));
        let block =
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments});
        add(block, json!({"input": {}}), deltas.collect());
    }

    let reason = match answer.ending {
        Ending::OutputLimit => "max_tokens",
        Ending::Refusal => "refusal",
        Ending::Finished if answer.calls.is_empty() => "end_turn",
        Ending::Finished => "tool_use",
    };
    let output = json!({"output_tokens": answer.usage.output});
    let stop = json!({"stop_reason": reason, "stop_sequence": null});
    let result =
        json!({"content": blocks, "stop_reason": reason, "usage": with(&usage, output.clone())});
    let closing = vec![
        json!({"type": "message_delta", "delta": stop, "usage": output}),
        json!({"type": "message_stop"}),
    ];
    Rendered { whole: with(&pending, result), content, closing }
}
