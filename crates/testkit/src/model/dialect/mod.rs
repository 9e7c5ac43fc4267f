//! The four wire formats.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use serde_json::{Value, json};

use super::reply::{Delivery, Ending, Turn};
use super::{Request, ToolCall, Usage};

/// A model API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAI chat completions.
    OpenAiChat,
    /// OpenAI responses.
    OpenAiResponses,
    /// Anthropic messages.
    Anthropic,
    /// Gemini `generateContent`.
    Gemini,
}

/// A turn with everything that a dialect needs to write it.
struct Answer<'a> {
    number: usize,
    model: &'a str,
    text: &'a str,
    calls: &'a [ToolCall],
    ending: Ending,
    usage: Usage,
}

/// An answer in one dialect.
struct Rendered {
    /// The body when it is not streamed.
    whole: Value,
    /// The events that carry its content.
    content: Vec<Value>,
    /// The events that say it is complete.
    closing: Vec<Value>,
}

impl Dialect {
    pub(super) fn of_path(path: &str) -> Option<Self> {
        let ends = [
            ("/chat/completions", Self::OpenAiChat),
            ("/responses", Self::OpenAiResponses),
            ("/messages", Self::Anthropic),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
        ];
        ends.into_iter().find(|(end, _)| path.ends_with(end)).map(|(_, dialect)| dialect)
    }

    /// The content type and body of a 200.
    pub(super) fn body(
        self,
        mut turn: Turn,
        delivery: &Delivery,
        request: &Request,
        number: usize,
    ) -> (&'static str, String) {
        for (index, call) in turn.calls.iter_mut().enumerate() {
            if call.id.is_empty() {
                call.id = format!("call_{number}_{index}");
            }
        }
        let usage = turn.usage.unwrap_or_else(|| {
            let arguments = turn.calls.iter().map(|call| tokens_in(call.arguments_text()));
            let output = tokens_in(&turn.text) + arguments.sum::<u64>();
            Usage { input: tokens_in(&request.body), cached: 0, output }
        });
        let Turn { text, calls, ending, .. } = &turn;
        let answer = Answer { number, model: request.model(), text, calls, ending: *ending, usage };
        let Rendered { whole, content: mut events, closing } = match self {
            Self::OpenAiChat => chat::render(&answer),
            Self::OpenAiResponses => responses::render(&answer),
            Self::Anthropic => anthropic::render(&answer),
            Self::Gemini => gemini::render(&answer),
        };
        if !request.is_streamed() {
            let body = match delivery {
                Delivery::ThenError(message) => self.error(500, message),
                _ => whole,
            };
            return ("application/json", body.to_string());
        }
        match delivery {
            Delivery::Whole => events.extend(closing),
            Delivery::ThenError(message) if self == Self::OpenAiResponses => {
                events.push(responses::failed(whole, message));
            }
            Delivery::ThenError(message) => events.push(self.error(500, message)),
            Delivery::ThenDrop | Delivery::ThenHang => {}
        }
        let mut body = String::new();
        for (index, mut event) in events.into_iter().enumerate() {
            if self == Self::OpenAiResponses {
                event["sequence_number"] = index.into();
            }
            if let Some(name) = event["type"].as_str() {
                body += &format!("event: {name}\n");
            }
            body += &format!("data: {event}\n\n");
        }
        if self == Self::OpenAiChat && matches!(delivery, Delivery::Whole) {
            body += "data: [DONE]\n\n";
        }
        ("text/event-stream", body)
    }

    pub(super) fn error_body(self, status: u16) -> Value {
        self.error(status, &format!("scripted failure {status}"))
    }

    fn error(self, status: u16, message: &str) -> Value {
        let (openai, anthropic, gemini) = match status {
            401 => ("invalid_api_key", "authentication_error", "UNAUTHENTICATED"),
            403 => ("permission_denied", "permission_error", "PERMISSION_DENIED"),
            404 => ("not_found", "not_found_error", "NOT_FOUND"),
            429 => ("rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"),
            529 => ("server_error", "overloaded_error", "UNAVAILABLE"),
            500.. => ("server_error", "api_error", "INTERNAL"),
            _ => ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
        };
        match self {
            Self::OpenAiChat | Self::OpenAiResponses => {
                json!({"error": {"message": message, "type": openai, "code": openai}})
            }
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": anthropic, "message": message}})
            }
            Self::Gemini => {
                json!({"error": {"code": status, "message": message, "status": gemini}})
            }
        }
    }
}

pub(super) fn tokens_in(bytes: impl AsRef<[u8]>) -> u64 {
    bytes.as_ref().len().div_ceil(4) as u64
}

/// `text` in up to two pieces, so that every client has deltas to join.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|piece| !piece.is_empty())
}

/// The object `base` with the fields of `changes` laid over it.
fn with(base: &Value, changes: Value) -> Value {
    let mut merged = base.clone();
    if let (Value::Object(fields), Value::Object(changes)) = (&mut merged, changes) {
        fields.extend(changes);
    }
    merged
}
