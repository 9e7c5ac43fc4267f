//! Gemini `generateContent`.

use serde_json::{Value, json};

use super::{Answer, Ending, Rendered, pieces};

pub fn render(answer: &Answer) -> Rendered {
    let texts = pieces(answer.text).map(|text| json!({"text": text}));
    let calls = answer.calls.iter().map(|call| {
        let call = json!({"id": call.id, "name": call.name, "args": call.arguments});
        json!({"functionCall": call, "thoughtSignature": "c2NyaXB0ZWQ="})
    });
    let parts: Vec<Value> = texts.chain(calls).collect();
    let chunk = |parts: &[Value]| {
        let candidate = json!({"index": 0, "content": {"role": "model", "parts": parts}});
        json!({"candidates": [candidate], "modelVersion": answer.model})
    };
    let last = |parts: &[Value]| {
        let mut last = chunk(parts);
        last["candidates"][0]["finishReason"] = json!(match answer.ending {
            Ending::Finished => "STOP",
            Ending::OutputLimit => "MAX_TOKENS",
            Ending::Refusal => "SAFETY",
        });
        last["usageMetadata"] = json!({
            "promptTokenCount": answer.usage.input,
            "cachedContentTokenCount": answer.usage.cached,
            "candidatesTokenCount": answer.usage.output,
            "totalTokenCount": answer.usage.input + answer.usage.output,
        });
        last
    };
    Rendered {
        whole: last(&parts),
        content: parts.chunks(1).map(chunk).collect(),
        closing: vec![last(&[json!({"text": ""})])],
    }
}
