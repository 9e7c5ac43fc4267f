//! How one candidate is faring in one request.

use std::time::Duration;

use depute_protocol::{FailureClass, Rest};
use tokio::time::Instant;

use super::explain::{self, Setback};
use super::health::is_lockout;
use super::rank::Candidate;
use crate::Failure;

pub(super) struct Contender<'a> {
    pub candidate: Candidate<'a>,
    /// Whether it is known to be there, and to have room for the prompt.
    pub is_vetted: bool,
    /// Whether it has had its last turn.
    pub is_out: bool,
    /// A local server that nobody asked for and that is not running.
    pub is_absent: bool,
    pub tries: u32,
    pub retry_at: Option<Instant>,
    pub setbacks: Vec<Setback>,
    pub rest: Option<Rest>,
    hung_lately: bool,
    held_until: Option<Instant>,
}

/// Whose turn comes first. Within each of these, the rank decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Fresh,
    HungLately,
    /// After a passing failure, from this time on.
    Waiting(Instant),
    /// Tried only when nothing else is left, since the user may have logged in or paid by now.
    Resting,
}

impl<'a> Contender<'a> {
    pub fn new(candidate: Candidate<'a>) -> Self {
        Self {
            candidate,
            is_vetted: false,
            is_out: false,
            is_absent: false,
            tries: 0,
            retry_at: None,
            setbacks: Vec::new(),
            rest: None,
            hung_lately: false,
            held_until: None,
        }
    }

    /// Takes in what other requests and processes have learnt of its provider.
    pub fn review(&mut self, rests: &[Rest], timeout: Option<Duration>) {
        let entry = self.candidate.entry;
        let signs = entry.health.signs();
        self.rest = entry.rest_among(rests).cloned();
        self.hung_lately = signs.hung_lately(timeout);
        self.held_until = signs.held_until.filter(|until| *until > Instant::now());
    }

    /// `None` once it has no turn left in a request that began at `started`.
    pub fn standing(&self, started: Instant, deadline: Option<Instant>) -> Option<Standing> {
        match (&self.rest, self.retry_at.max(self.held_until)) {
            _ if self.is_out => None,
            // Any other rest is a wait that the provider itself asked for.
            (Some(rest), _) => {
                let is_hopeless = self.candidate.entry.health.signs().is_locked_out_since(started);
                (is_lockout(rest.class) && !is_hopeless).then_some(Standing::Resting)
            }
            (None, Some(at)) => {
                deadline.is_none_or(|end| at < end).then_some(Standing::Waiting(at))
            }
            (None, None) if self.hung_lately => Some(Standing::HungLately),
            (None, None) => Some(Standing::Fresh),
        }
    }

    /// What kept it from answering, whether or not it was called.
    pub fn reasons(&self) -> Vec<Setback> {
        let (class, message) = match &self.rest {
            _ if self.is_absent => return Vec::new(),
            _ if self.is_out || !self.setbacks.is_empty() => return self.setbacks.clone(),
            Some(rest) => (rest.class, explain::resting(rest)),
            None if self.held_until.is_some() => {
                (FailureClass::RateLimit, "it asked for a pause".to_owned())
            }
            None if self.hung_lately => (FailureClass::Timeout, "it hung a moment ago".to_owned()),
            None => return Vec::new(),
        };
        vec![Setback::of(&self.candidate, &Failure::new(class, message))]
    }
}
