use async_trait::async_trait;

/// The person at the terminal. Only the parent agent ever holds one.
///
/// Each method gives `None` if the person interrupts instead of answering, which stops the turn.
#[async_trait]
pub trait User: Send + Sync {
    /// Asks a model's question. The answer need not be one of the `options`.
    async fn ask(&self, question: &str, options: &[String]) -> Option<String>;

    /// Asks whether `command`, which is not trusted for `reason`, may run in the sandbox.
    async fn approve(&self, command: &str, reason: &str) -> Option<Consent>;

    /// Asks whether `command` may run outside the sandbox, this once.
    async fn approve_unconfined(&self, command: &str) -> Option<bool>;
}

/// A person's answer about a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// It may run now.
    Once,
    /// This very command may run whenever the parent wants, until depute exits.
    Always,
    /// It may not run.
    No,
}
