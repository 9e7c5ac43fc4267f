use async_trait::async_trait;
use depute_protocol::{Completion, EventKind, Prompt, Route, RouteError, TaskKey};

/// One request for a model's turn.
#[derive(Clone, Copy)]
pub struct ModelCall<'a> {
    /// The task that pays.
    pub task: TaskKey,
    /// Who may answer.
    pub route: &'a Route,
    /// What the model is shown.
    pub prompt: Prompt<'a>,
    /// Takes streamed text, and the start and end of every attempt.
    pub emit: &'a (dyn Fn(EventKind) + Sync),
}

/// The providers, behind routing, fallback and budgets.
#[async_trait]
pub trait Models: Send + Sync {
    /// Gets a complete turn. Each attempt is checked against the budgets first and recorded after.
    async fn complete(&self, call: ModelCall<'_>) -> Result<Completion, RouteError>;
}
