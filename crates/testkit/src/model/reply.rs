//! What the server can be told to answer.

use std::time::Duration;

use serde_json::Value;

/// One scripted answer, rendered in the dialect of the request that it answers.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(super) action: Action,
    pub(super) delay: Duration,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Turn(Turn, Delivery),
    Status { status: u16, headers: Vec<(String, String)>, body: Option<String> },
    Drop,
    Hang,
    Raw(Vec<u8>),
}

/// How much of a turn reaches the client.
#[derive(Clone, Debug)]
pub(super) enum Delivery {
    Whole,
    ThenError(String),
    ThenDrop,
    ThenHang,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Turn {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub ending: Ending,
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Ending {
    #[default]
    Finished,
    OutputLimit,
    Refusal,
}

/// A tool call that the scripted model makes.
#[derive(Clone, Debug)]
pub struct ToolCall {
    /// Left empty, the server picks one that is unique among its replies.
    pub id: String,
    /// The tool's name. In the Responses dialect, `NAMESPACE::NAME` calls a tool in a namespace.
    pub name: String,
    /// An object. A string is sent as it is: free text in the Responses dialect, and unparsed,
    /// perhaps malformed, arguments wherever else arguments travel as text.
    pub arguments: Value,
}

impl ToolCall {
    /// A call whose id the server picks.
    pub fn new(name: &str, arguments: Value) -> Self {
        Self { id: String::new(), name: name.to_owned(), arguments }
    }

    pub(super) fn arguments_text(&self) -> String {
        self.arguments.as_str().map_or_else(|| self.arguments.to_string(), str::to_owned)
    }
}

/// Token counts to report. Without them, a reply counts four bytes as a token.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// All input tokens, cached ones included.
    pub input: u64,
    /// The part of `input` that came from the prompt cache.
    pub cached: u64,
    /// Output tokens.
    pub output: u64,
}

impl Reply {
    fn new(action: Action) -> Self {
        Self { action, delay: Duration::ZERO }
    }

    fn turn(text: impl Into<String>, ending: Ending, delivery: Delivery) -> Self {
        Self::new(Action::Turn(Turn { text: text.into(), ending, ..Turn::default() }, delivery))
    }

    /// A finished answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self::turn(text, Ending::Finished, Delivery::Whole)
    }

    /// One tool call.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::text("").and_call(name, arguments)
    }

    /// Several tool calls in one turn.
    pub fn calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        let turn = Turn { calls: calls.into_iter().collect(), ..Turn::default() };
        Self::new(Action::Turn(turn, Delivery::Whole))
    }

    /// An answer that stops at the output limit.
    pub fn cut(text: impl Into<String>) -> Self {
        Self::turn(text, Ending::OutputLimit, Delivery::Whole)
    }

    /// An answer that the API marks as a refusal.
    pub fn refusal(text: impl Into<String>) -> Self {
        Self::turn(text, Ending::Refusal, Delivery::Whole)
    }

    /// An HTTP status, with the dialect's usual error body unless [`Reply::body`] sets one.
    pub fn status(status: u16) -> Self {
        Self::new(Action::Status { status, headers: Vec::new(), body: None })
    }

    /// A 200 with this JSON body.
    pub fn json(body: &Value) -> Self {
        Self::status(200).body(body.to_string())
    }

    /// A 200 that streams `text` and then reports an error in place of its closing events.
    pub fn error_after_ok(text: impl Into<String>, message: &str) -> Self {
        Self::turn(text, Ending::Finished, Delivery::ThenError(message.to_owned()))
    }

    /// Closes the connection without a byte.
    pub fn drop_connection() -> Self {
        Self::new(Action::Drop)
    }

    /// Streams `text`, then closes the connection in place of the closing events.
    pub fn drop_after(text: impl Into<String>) -> Self {
        Self::turn(text, Ending::Finished, Delivery::ThenDrop)
    }

    /// Sends nothing until the client gives up.
    pub fn hang() -> Self {
        Self::new(Action::Hang)
    }

    /// Streams `text`, then sends nothing more until the client gives up.
    pub fn hang_after(text: impl Into<String>) -> Self {
        Self::turn(text, Ending::Finished, Delivery::ThenHang)
    }

    /// Sends these bytes, status line and all, and closes the connection.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Action::Raw(bytes.into()))
    }

    /// Waits this long before answering.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Adds a tool call to a model's turn.
    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.turn_mut().calls.push(ToolCall::new(name, arguments));
        self
    }

    /// Sets the token counts of a model's turn.
    pub fn usage(mut self, usage: Usage) -> Self {
        self.turn_mut().usage = Some(usage);
        self
    }

    /// Adds a header to a [`Reply::status`].
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let Action::Status { headers, .. } = &mut self.action else {
            panic!("only a status reply takes headers");
        };
        headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the body of a [`Reply::status`].
    pub fn body(mut self, text: impl Into<String>) -> Self {
        let Action::Status { body, .. } = &mut self.action else {
            panic!("only a status reply takes a body");
        };
        *body = Some(text.into());
        self
    }

    fn turn_mut(&mut self) -> &mut Turn {
        match &mut self.action {
            Action::Turn(turn, _) => turn,
            other => panic!("{other:?} is not a model's turn"),
        }
    }
}
