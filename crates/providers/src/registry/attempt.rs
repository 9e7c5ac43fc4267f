//! One attempt, from its first event to its record, however it ends.

use std::sync::Mutex;
use std::time::Duration;

use depute_protocol::{Attempt, AttemptFailure, Effort, EventKind, FailureClass, Turn, Usage};
use tokio::time::{Instant, sleep_until};

use super::rank::Candidate;
use super::{Registry, Request, explain};
use crate::backend::turn_bytes;
use crate::{Call, Failure, Reply, estimate_prompt_tokens, estimate_tokens, locked};

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// Models that are told to think hard may do so in silence.
const THINKING_IDLE_TIMEOUT: Duration = Duration::from_secs(900);

/// The time that an attempt may take.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub deadline: Option<Instant>,
    /// Whether another provider could use what is left of the time.
    pub has_fallback: bool,
}

/// The attempt's record, and its turn or its failure, whose message holds no key.
pub(super) type Outcome = (Attempt, Result<Turn, Failure>);

/// Makes an attempt whose cost is reserved. The error is that it could not be recorded.
pub(super) async fn run(
    registry: &Registry,
    request: Request<'_>,
    candidate: &Candidate<'_>,
    limits: Limits,
) -> Result<Outcome, String> {
    let started = Instant::now();
    let progress = Mutex::default();
    let mut flight =
        Flight { registry, request, candidate, started, progress: &progress, has_landed: false };
    let (provider_id, model) = (candidate.entry.about.id.clone(), candidate.model.clone());
    (request.emit)(EventKind::AttemptStarted { provider_id, model });
    let answer = flight.call(limits).await.and_then(|reply| flight.accept(reply));
    flight.land(answer)
}

#[derive(Clone, Copy, Default)]
struct Progress {
    last: Option<Instant>,
    streamed_bytes: usize,
}

/// An attempt under way. Dropped before it lands, it is recorded as cancelled.
struct Flight<'a> {
    registry: &'a Registry,
    request: Request<'a>,
    candidate: &'a Candidate<'a>,
    started: Instant,
    progress: &'a Mutex<Progress>,
    has_landed: bool,
}

impl Flight<'_> {
    async fn call(&self, limits: Limits) -> Result<Reply, Failure> {
        let Candidate { entry, model, facts, .. } = self.candidate;
        let progress = || locked(self.progress).last = Some(Instant::now());
        let emit = |event: EventKind| {
            progress();
            if let EventKind::Text { text } = &event {
                locked(self.progress).streamed_bytes += text.len();
            }
            (self.request.emit)(event);
        };
        let accepts = |effort: &Effort| facts.efforts.as_ref().is_none_or(|it| it.contains(effort));
        let call = Call {
            model,
            prompt: self.request.prompt,
            effort: self.request.route.effort.filter(accepts),
            max_output_tokens: facts.max_output,
            context_window: facts.window,
            is_retry: self.request.route.is_retry,
            emit: &emit,
            progress: &progress,
        };
        let thinks_hard = call.effort >= Some(Effort::High);
        let usual = if thinks_hard { THINKING_IDLE_TIMEOUT } else { IDLE_TIMEOUT };
        tokio::select! {
            biased;
            answer = entry.backend.call(call) => answer,
            failure = self.watch(limits, entry.idle_timeout.unwrap_or(usual)) => Err(failure),
        }
    }

    /// Ends when time is up. Only silence is cut short for a fallback's sake: after half of the
    /// time that was left when the model last showed progress, but never under a quarter of all.
    async fn watch(&self, limits: Limits, idle_timeout: Duration) -> Failure {
        loop {
            let last = locked(self.progress).last.unwrap_or(self.started);
            let shared = limits.deadline.filter(|_| limits.has_fallback);
            let share = shared.map(|end| ((end - last) / 2).max((end - self.started) / 4));
            let patience = share.map_or(idle_timeout, |share| share.min(idle_timeout));
            let now = Instant::now();
            let message = if limits.deadline.is_some_and(|deadline| now >= deadline) {
                format!("no complete reply in {:.1} s", (now - self.started).as_secs_f64())
            } else if now >= last + patience {
                format!("silent for {:.1} s", patience.as_secs_f64())
            } else {
                let end = last + patience;
                sleep_until(limits.deadline.map_or(end, |deadline| deadline.min(end))).await;
                continue;
            };
            return Failure::new(FailureClass::Timeout, message);
        }
    }

    /// With tools on offer, a model may have nothing more to say. Without, its text is the result.
    fn accept(&self, reply: Reply) -> Result<Reply, Failure> {
        let Turn { text, calls, .. } = &reply.turn;
        let problem = match self.request.prompt.tools.is_empty() {
            true if !calls.is_empty() => "the reply calls a tool, and none was offered",
            true if text.trim().is_empty() => "the reply is empty",
            _ => {
                if locked(self.progress).streamed_bytes == 0 && !text.is_empty() {
                    (self.request.emit)(EventKind::Text { text: text.clone() });
                }
                return Ok(reply);
            }
        };
        let usage = reply.usage.unwrap_or_else(|| self.estimate(turn_bytes(&reply.turn)));
        Err(Failure::new(FailureClass::BadOutput, problem).with_usage(Some(usage)))
    }

    fn estimate(&self, reply_bytes: usize) -> Usage {
        Usage {
            input_tokens: estimate_prompt_tokens(self.request.prompt),
            output_tokens: estimate_tokens(reply_bytes),
            estimated: true,
            ..Usage::default()
        }
    }

    /// What a failed attempt took. A model that began to answer has read the prompt.
    fn usage_of(&self, failure: &Failure) -> Usage {
        let Progress { last, streamed_bytes } = *locked(self.progress);
        let guess = self.estimate(streamed_bytes);
        match failure.usage {
            // A stream that broke off may have counted its prompt, but not yet its reply.
            Some(usage) if usage.output_tokens <= 1 && guess.output_tokens > 1 => {
                Usage { output_tokens: guess.output_tokens, estimated: true, ..usage }
            }
            Some(usage) => usage,
            None if last.is_some() || failure.class == FailureClass::CutOff => guess,
            None => Usage::default(),
        }
    }

    fn land(&mut self, mut answer: Result<Reply, Failure>) -> Result<Outcome, String> {
        self.has_landed = true;
        let Candidate { entry, model, facts, .. } = self.candidate;
        if let Err(failure) = &mut answer {
            failure.message = self.registry.secrets.clean(&failure.message);
            if failure.class == FailureClass::Timeout {
                entry
                    .health
                    .timed_out(locked(self.progress).last.unwrap_or(self.started).elapsed());
            }
        }
        let usage = match &answer {
            Ok(reply) => reply.usage.unwrap_or_else(|| self.estimate(turn_bytes(&reply.turn))),
            Err(failure) => self.usage_of(failure),
        };
        let reply = answer.as_ref().ok();
        let unused = (reply.is_none() && usage == Usage::default()).then_some(0.0);
        let attempt = Attempt {
            provider_id: entry.about.id.clone(),
            provider: entry.about.name.clone(),
            model: reply.and_then(|reply| reply.model.clone()).unwrap_or_else(|| model.clone()),
            tier: self.request.route.tier,
            billing: entry.about.billing,
            usage,
            cost_usd: reply.and_then(|reply| reply.cost_usd).or(facts.cost(usage)).or(unused),
            high_tier_cost_usd: self.registry.high_tier_cost(entry, usage),
            millis: self.started.elapsed().as_millis() as u64,
            failure: answer.as_ref().err().map(|failure| AttemptFailure {
                class: failure.class,
                message: failure.message.clone(),
                remedy: explain::remedy(entry, failure),
            }),
        };
        let record = |task| self.registry.accounts.record(task, &attempt);
        let recorded = self.request.task.map_or(Ok(()), record);
        (self.request.emit)(EventKind::AttemptFinished(attempt.clone()));
        recorded.map(|()| (attempt, answer.map(|reply| reply.turn)))
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        if !self.has_landed {
            // Nobody is left to hear that the record failed.
            let _ = self.land(Err(Failure::new(FailureClass::Cancelled, "the task was stopped")));
        }
    }
}
