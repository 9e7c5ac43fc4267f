//! Conversations with a model, in no provider's dialect.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Everything that a model is shown in one request.
#[derive(Clone, Copy, Debug)]
pub struct Prompt<'a> {
    /// The instructions. May be empty.
    pub system: &'a str,
    /// The history, oldest first.
    pub messages: &'a [Message],
    /// The tools on offer. Empty for a one-off, text-only request.
    pub tools: &'a [ToolSpec],
}

/// One entry in a history.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Text from the user, or from depute on the user's side.
    User(String),
    /// A model's turn.
    Assistant(Turn),
    /// One result for each call of the turn before.
    ToolResults(Vec<ToolResult>),
}

/// What a model said.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    /// The reply, without reasoning.
    pub text: String,
    /// The tools that it wants run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The turn as its API sent it, to replay unchanged to the same model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<NativeTurn>,
}

/// A turn in its API's own form, with reasoning items and unknown fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NativeTurn {
    /// The provider that sent it.
    pub provider_id: String,
    /// The model that wrote it.
    pub model: String,
    /// Opaque outside the adapter for that provider's API.
    pub json: Box<RawValue>,
}

/// A tool that a model may call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// The name to call it by.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// A JSON Schema for its arguments.
    pub parameters: serde_json::Value,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Ties the result to this call.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

/// The answer to a [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call's id.
    pub call_id: String,
    /// What the model is shown.
    pub content: String,
    /// Whether the call failed or was denied.
    pub is_error: bool,
}
