//! Why an attempt failed, told the same way for every kind of provider.

use std::time::Duration;

use depute_protocol::{FailureClass, Usage};

/// A failed attempt. The registry removes keys from the message, shortens it and adds a remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{class}: {message}")]
pub struct Failure {
    /// The kind of failure.
    pub class: FailureClass,
    /// What the provider said.
    pub message: String,
    /// The next step, if the backend knows a better one than the usual for this class.
    pub remedy: Option<String>,
    /// How long the provider asked to be left alone.
    pub retry_after: Option<Duration>,
    /// Whether another try could help, if the backend knows better than the class tells.
    pub retry: Option<bool>,
    /// The tokens that the attempt took all the same.
    pub usage: Option<Usage>,
}

impl Failure {
    /// A failure of a known class.
    pub fn new(class: FailureClass, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { class, message, remedy: None, retry_after: None, retry: None, usage: None }
    }

    /// A failure classed by [`classify`]. With no sign of its class, it is bad output.
    pub fn reported(status: Option<u16>, message: impl Into<String>) -> Self {
        let message = message.into();
        Self::new(classify(status, &message).unwrap_or(FailureClass::BadOutput), message)
    }

    /// Counts the tokens that the attempt took.
    #[must_use]
    pub fn with_usage(self, usage: Option<Usage>) -> Self {
        Self { usage, ..self }
    }

    /// Says whether another try could help.
    #[must_use]
    pub fn retried(self, retry: bool) -> Self {
        Self { retry: Some(retry), ..self }
    }

    /// Names the next step.
    #[must_use]
    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

// Signs are in lower case, with spaces for underscores.
const NO_MONEY: &[&str] = &[
    "insufficient quota",
    "insufficient balance",
    "insufficient credits",
    "credit balance",
    "spend limit",
    "usage limit",
    "out of credits",
    "quota exceeded",
    "exceeded your current quota",
    "payment required",
];
const RATE_LIMIT: &[&str] = &[
    "rate limit",
    "rate-limit",
    "ratelimit",
    "too many requests",
    "slow down",
    "resource exhausted",
];
const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "request too large",
    "context length",
    "context window",
    "context size",
    "input token count",
];
const NO_LOGIN: &[&str] = &[
    "not logged in",
    "not authenticated",
    "unauthenticated",
    "unauthorized",
    "authentication",
    "invalid api key",
    "incorrect api key",
    "api key not valid",
    "valid api key",
];
const OVERLOAD: &[&str] = &[
    "overloaded",
    "server error",
    "api error",
    "service unavailable",
    "bad gateway",
    "high demand",
    "insufficient system resource",
];
const TIMEOUT: &[&str] = &["timed out", "timeout"];
const BAD_REQUEST: &[&str] = &["model not found", "invalid request", "not found error"];

/// The class of an error, from its HTTP status where known and its text, codes included.
pub fn classify(status: Option<u16>, text: &str) -> Option<FailureClass> {
    use FailureClass::*;

    let text = text.to_lowercase().replace('_', " ");
    let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    // Vendors report an empty account as 400, 402 or 429, and a rate limit mentions tokens too.
    Some(match status {
        Some(401) => NotLoggedIn,
        Some(402) => Quota,
        // Gemini words its limit for one minute as a quota.
        Some(429) if says(&["per minute", "perminute", "retry in"]) => RateLimit,
        _ if says(NO_MONEY) => Quota,
        Some(429) => RateLimit,
        _ if says(RATE_LIMIT) => RateLimit,
        Some(413) => ContextTooLong,
        _ if says(OVERFLOW) => ContextTooLong,
        Some(408 | 504) => Timeout,
        Some(409 | 500..) => Overload,
        Some(403) if !says(&["model"]) => NotLoggedIn,
        _ if says(NO_LOGIN) => NotLoggedIn,
        Some(300..) => BadRequest,
        _ if says(BAD_REQUEST) => BadRequest,
        _ if says(OVERLOAD) => Overload,
        _ if says(TIMEOUT) => Timeout,
        _ => return None,
    })
}
