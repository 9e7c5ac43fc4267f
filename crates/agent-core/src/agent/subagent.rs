//! `task`: checking a request, running its subagent, and wording the reply.

use std::sync::Arc;

use depute_protocol::TaskKind;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::evidence::{Evidence, HEADING};
use super::executor::{self, Crew, Seat};
use super::history::clip;
use super::request::TaskRequest;
use super::role::{EXPLORER, Role};
use super::steps::{Agent, Outcome};
use super::tools::Toolbox;
use super::workplace::Workplace;
use crate::ports::Policy;
use crate::task::{Owner, Task, TaskSpec};
use crate::{Answer, Caller, Engine, ErrorCode, Failure, text};

const MAX_DESCRIPTION_BYTES: usize = 1 << 20;
const MAX_REPORT_BYTES: usize = 24_000;

/// Whoever starts a subagent, and so the most that it can be given.
pub(super) struct Starter<'a> {
    /// The roles that it may start.
    pub roles: &'a [Role],
    pub policy: &'a dyn Policy,
    pub place: &'a Arc<Workplace>,
    /// How many agents deep it is. The parent and outside callers are at 0.
    pub level: u8,
    /// A person's `verify` command need not be on the trust list, though deny rules hold.
    pub is_person: bool,
}

/// A request that has passed every check that needs no model.
pub(super) struct Assignment {
    pub description: String,
    pub verify: Option<String>,
    pub role: Role,
    pub policy: Arc<dyn Policy>,
    pub starters_place: Arc<Workplace>,
    level: u8,
}

/// All that a subagent's reply is made from.
pub(super) struct Report {
    pub outcome: Outcome,
    pub evidence: Evidence,
    /// Why the task fails even if the model ended well: a conflict, or the `verify` command.
    pub setback: Option<Failure>,
}

impl Engine {
    /// Runs one subagent. The answer's `result`, or the failure's `details`, is its reply.
    pub async fn task(self: &Arc<Self>, request: TaskRequest, caller: &Caller) -> Answer {
        let starter = Starter {
            roles: &self.settings.agents.roles.subagents(),
            policy: &*self.ports.policy,
            place: &Workplace::workspace(&self.ports),
            level: 0,
            is_person: caller.is_person,
        };
        let assignment = starter.check(&request)?;
        let role = assignment.role.clone();
        let seat = Crew::default().seat();
        let work = |task| assignment.carry_out(task, seat);
        self.launch(spec(&request, &role), caller, request.background, work).await
    }
}

fn spec<'a>(request: &'a TaskRequest, role: &'a Role) -> TaskSpec<'a> {
    TaskSpec {
        kind: TaskKind::Agent,
        task_id: request.task_id.as_deref(),
        wave_id: None,
        prompt: &request.description,
        label: &role.name,
        tier: role.route.tier,
        effort: role.route.effort,
        target_file: None,
    }
}

fn invalid(details: impl Into<String>) -> Failure {
    Failure::new(ErrorCode::InvalidArgument, details)
}

/// `failure`, worded as a subagent's reply.
fn as_reply(role: &Role, mut failure: Failure) -> Failure {
    failure.details = format!("{} error: {}", role.title(), failure.details);
    failure
}

impl Starter<'_> {
    /// Sets a subagent to work for `parent`, alongside the others of its `crew`.
    pub fn start(
        &self,
        parent: &Task,
        request: &TaskRequest,
        crew: &Crew,
    ) -> Result<BoxFuture<'static, Answer>, Failure> {
        let assignment = self.check(request)?;
        let begun = parent.engine.begin(spec(request, &assignment.role), Owner::Task(parent));
        let task = begun.map_err(|failure| as_reply(&assignment.role, failure))?;
        let work = assignment.carry_out(task.clone(), crew.seat());
        // Not started until it is polled, so that every seat is taken before any executor ends.
        Ok(Box::pin(async move { task.spawn(work).await }))
    }

    fn check(&self, request: &TaskRequest) -> Result<Assignment, Failure> {
        let name = request.role.as_deref().unwrap_or(EXPLORER).trim();
        let Some(role) = self.roles.iter().find(|role| role.name.eq_ignore_ascii_case(name)) else {
            let names: Vec<_> = self.roles.iter().map(|role| role.name.as_str()).collect();
            return Err(invalid(format!("there is no role {name:?}; use {}", names.join(" or "))));
        };
        self.assign(role, request).map_err(|failure| as_reply(role, failure))
    }

    fn assign(&self, role: &Role, request: &TaskRequest) -> Result<Assignment, Failure> {
        let description = request.description.trim_start_matches('\u{feff}').trim();
        if description.is_empty() || description.len() > MAX_DESCRIPTION_BYTES {
            return Err(invalid("the description must say what to do, in at most 1 MiB"));
        }
        let untrusted = |reason| Failure::new(ErrorCode::CommandNotTrusted, reason);
        let verify = request.verify.as_deref().map(str::trim).filter(|line| !line.is_empty());
        if verify.is_some() && !role.changes_files() {
            return Err(invalid(
                "it changes nothing to verify; leave `verify` out, or use an executor",
            ));
        }
        if let Some(command) = verify {
            let verdict = match self.is_person {
                true => self.policy.judge_command(command),
                false => self.policy.delegate(None).map_err(untrusted)?.judge_command(command),
            };
            if !verdict.is_allowed() {
                return Err(untrusted(format!("`verify` is not trusted: {}", verdict.reason)));
            }
        }
        let policy = (self.policy.delegate(role.trust.as_deref()))
            .map_err(|reason| format!("`trust` under [roles.{}] is too wide: {reason}", role.name))
            .and_then(|policy| policy.delegate(request.trust.as_deref()))
            .map_err(untrusted)?;
        Ok(Assignment {
            description: description.to_owned(),
            verify: verify.map(str::to_owned),
            role: role.clone(),
            policy,
            starters_place: self.place.clone(),
            level: self.level + 1,
        })
    }
}

impl Assignment {
    /// Boxed, because a subagent may start subagents.
    fn carry_out(self, task: Arc<Task>, seat: Seat) -> BoxFuture<'static, Answer> {
        Box::pin(async move {
            let report = if self.role.changes_files() {
                executor::execute(&task, &self, seat).await
            } else {
                drop(seat);
                Ok(self.explore(&task).await)
            };
            report.map_err(|failure| as_reply(&self.role, failure))?.into_answer(&task, &self.role)
        })
    }

    /// The subagent. It holds no [`crate::ports::User`], so nothing that it does can ask one.
    pub fn agent(&self, task: &Task, place: Arc<Workplace>) -> Agent {
        let (settings, policy) = (&task.engine.settings.agents, self.policy.clone());
        Agent::new(Toolbox::new(settings, self.role.clone(), policy, place, self.level))
    }

    async fn explore(&self, task: &Arc<Task>) -> Report {
        let mut agent = self.agent(task, self.starters_place.clone());
        let outcome = agent.run(task, &self.description).await;
        let (files_read, searches) = (agent.toolbox.files_read(), agent.toolbox.searches);
        Report { outcome, evidence: Evidence::Explorer { files_read, searches }, setback: None }
    }
}

impl Report {
    fn into_answer(self, task: &Task, role: &Role) -> Answer {
        let Self { outcome: Outcome { text, steps, out_of_steps, failure }, evidence, setback } =
            self;
        let words = clip(&text, MAX_REPORT_BYTES).replace(HEADING, "[The agent's own claim]");
        let title = role.title();
        let opening = match &failure {
            Some(failure) if failure.error != ErrorCode::OutOfSteps && words.is_empty() => {
                format!("{title} error: {failure}")
            }
            Some(failure) if failure.error != ErrorCode::OutOfSteps => {
                format!("{title} error: {failure}\nIts last words: {words}")
            }
            _ if words.is_empty() => format!("(no response from {})", role.name),
            _ => format!("[{title}: {steps} steps]\n{words}"),
        };
        let failure = setback.or(failure);
        let reply = match (&failure, steps) {
            (Some(_), 0) => opening,
            _ => format!("{opening}\n\n{}", evidence.render(&task.id, out_of_steps)),
        };
        let mut fields = text::json(&evidence);
        fields["role"] = json!(role.name);
        fields["steps"] = json!(steps);
        fields["out_of_steps"] = json!(out_of_steps);
        match failure {
            Some(failure) => Err(Failure { details: reply, ..failure }.with_all(fields)),
            None => {
                fields["result"] = json!(reply);
                Ok(fields)
            }
        }
    }
}
