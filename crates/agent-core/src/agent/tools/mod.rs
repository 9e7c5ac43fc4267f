//! The tools that agents call.

mod ask;
mod bash;
mod read;
mod search;
mod write;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use depute_protocol::{Access, EventKind, ToolCall, ToolResult, ToolSpec};
use futures_util::future::{BoxFuture, join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AgentSettings;
use super::executor::Crew;
use super::request::{self, TaskRequest};
use super::role::Role;
use super::subagent::Starter;
use super::workplace::Workplace;
use crate::checked_path::CheckedPath;
use crate::ports::{Policy, User};
use crate::schema::{for_arguments, parse_text};
use crate::task::Task;
use crate::{Answer, ErrorCode, Failure, text};

/// Each executor holds a sandbox and a copy until all have finished.
const MAX_TASKS_IN_A_TURN: usize = 32;
const SUMMARY_BYTES: usize = 200;

/// A tool that a role may have.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each has a description for models")]
pub enum Tool {
    Read,
    Grep,
    Glob,
    Write,
    Edit,
    Bash,
    Task,
    AskUser,
}

impl Tool {
    pub(super) const ALL: [Self; 8] = {
        use Tool::*;
        [Read, Grep, Glob, Write, Edit, Bash, Task, AskUser]
    };

    pub(super) fn changes_files(self) -> bool {
        matches!(self, Self::Write | Self::Edit | Self::Bash)
    }

    /// Its name, and the argument that says most about a call.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Read => ("read", "path"),
            Self::Grep => ("grep", "pattern"),
            Self::Glob => ("glob", "pattern"),
            Self::Write => ("write", "path"),
            Self::Edit => ("edit", "path"),
            Self::Bash => ("bash", "command"),
            Self::Task => ("task", "description"),
            Self::AskUser => ("askUser", "question"),
        }
    }

    fn spec<Arguments: JsonSchema>(self, description: &str) -> ToolSpec {
        let (name, description) = (self.names().0.to_owned(), description.to_owned());
        ToolSpec { name, description, parameters: for_arguments::<Arguments>() }
    }
}

/// What a tool gives back.
struct Output {
    /// For the model.
    content: String,
    /// For the user: a few words.
    summary: String,
    is_error: bool,
}

impl Output {
    fn new(content: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { content: content.into(), summary: summary.into(), is_error: false }
    }

    /// Text whose first line will do as a summary.
    fn headed(content: String, is_error: bool) -> Self {
        let first_line = text::head(content.lines().next().unwrap_or_default(), SUMMARY_BYTES);
        Self { summary: first_line.to_owned(), content, is_error }
    }

    fn of_subagent(answer: Answer) -> Self {
        match answer {
            Ok(answer) => Self::headed(answer["result"].as_str().unwrap_or_default().into(), false),
            Err(failure) => failure.into(),
        }
    }
}

impl From<Failure> for Output {
    fn from(failure: Failure) -> Self {
        Self::headed(failure.details, true)
    }
}

/// A call that the model should make differently.
fn refusal(details: impl ToString) -> Failure {
    Failure::new(ErrorCode::InvalidArgument, details.to_string())
}

fn without_arguments(mut spec: ToolSpec, names: &[&str]) -> ToolSpec {
    if let Some(arguments) = spec.parameters["properties"].as_object_mut() {
        arguments.retain(|name, _| !names.contains(&name.as_str()));
    }
    spec
}

/// One agent's tools, and all the authority that it has.
pub(super) struct Toolbox {
    pub role: Role,
    pub policy: Arc<dyn Policy>,
    pub place: Arc<Workplace>,
    pub searches: usize,
    /// The roles that it may start.
    subagents: Vec<Role>,
    /// How many agents deep it is.
    level: u8,
    user: Option<Arc<dyn User>>,
    /// The commands to which the user said "always".
    approved: HashSet<String>,
    seen: HashMap<PathBuf, read::Seen>,
}

impl Toolbox {
    pub fn new(
        settings: &AgentSettings,
        mut role: Role,
        policy: Arc<dyn Policy>,
        place: Arc<Workplace>,
        level: u8,
    ) -> Self {
        let mut subagents = settings.roles.subagents();
        subagents.retain(|other| role.may_start(other));
        if level >= settings.max_depth.unwrap_or(1) || subagents.is_empty() {
            role.tools.retain(|&tool| tool != Tool::Task);
        }
        let (approved, seen) = Default::default();
        Self { role, policy, place, searches: 0, subagents, level, user: None, approved, seen }
    }

    pub fn with_user(self, user: Option<Arc<dyn User>>) -> Self {
        Self { user, ..self }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let spec = |tool: &Tool| match tool {
            Tool::Read => read::spec(),
            Tool::Grep => search::grep_spec(),
            Tool::Glob => search::glob_spec(),
            Tool::Write => write::write_spec(),
            Tool::Edit => write::edit_spec(),
            Tool::Bash => bash::spec(self.level == 0, self.user.is_some()),
            Tool::AskUser => ask::spec(),
            Tool::Task => {
                let can_ask = self.role.tools.contains(&Tool::AskUser);
                let remedy = if can_ask { "use askUser" } else { "report them" };
                let spec = request::spec(&self.subagents, remedy);
                without_arguments(spec, &["task_id", "background"])
            }
        };
        self.role.tools.iter().map(spec).collect()
    }

    /// Answers every call. They run in order, except that all `task` calls run together, in the
    /// place of the last.
    pub async fn answer(
        &mut self,
        task: &Arc<Task>,
        calls: &[ToolCall],
        is_last_step: bool,
    ) -> Vec<ToolResult> {
        let is_task = |call: &ToolCall| self.find(call).is_ok_and(|tool| tool == Tool::Task);
        let tasks: Vec<_> = (0..calls.len()).filter(|&index| is_task(&calls[index])).collect();
        let mut results = Vec::with_capacity(calls.len());
        for (index, call) in calls.iter().enumerate() {
            if tasks.last() == Some(&index) {
                let task_calls: Vec<_> = tasks.iter().map(|&index| &calls[index]).collect();
                results.extend(tasks.iter().copied().zip(self.delegate(task, &task_calls).await));
            } else if tasks.binary_search(&index).is_err() {
                self.started(task, call);
                let output = self.call(task, call, is_last_step).await;
                results.push((index, finished(task, call, output.unwrap_or_else(Output::from))));
            }
        }
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    async fn call(
        &mut self,
        task: &Task,
        call: &ToolCall,
        is_last_step: bool,
    ) -> Result<Output, Failure> {
        let (tool, arguments) = (self.find(call)?, &call.arguments);
        if task.cancel.is_cancelled() {
            return Err(refusal("not run: the turn was stopped"));
        } else if is_last_step && !tool.changes_files() {
            // No model would see the result, so it must not count as read.
            return Err(refusal("not run: there are no steps left"));
        }
        match tool {
            Tool::Read => self.read(parse_text(arguments)?),
            Tool::Grep => self.grep(parse_text(arguments)?),
            Tool::Glob => self.glob(parse_text(arguments)?),
            Tool::Write => self.write(task, parse_text(arguments)?).await,
            Tool::Edit => self.edit(task, parse_text(arguments)?).await,
            Tool::Bash => self.bash(task, parse_text(arguments)?).await,
            Tool::AskUser => self.ask(task, parse_text(arguments)?).await,
            Tool::Task => unreachable!("`answer` runs tasks together"),
        }
    }

    async fn delegate(&self, task: &Task, calls: &[&ToolCall]) -> Vec<ToolResult> {
        let crew = Crew::default();
        let mut replies = Vec::new();
        for (index, &call) in calls.iter().enumerate() {
            self.started(task, call);
            let subagent = self.start_subagent(task, call, index, &crew);
            replies.push(async move {
                let answer = async { subagent?.await }.await;
                finished(task, call, Output::of_subagent(answer))
            });
        }
        join_all(replies).await
    }

    fn start_subagent(
        &self,
        task: &Task,
        call: &ToolCall,
        index: usize,
        crew: &Crew,
    ) -> Result<BoxFuture<'static, Answer>, Failure> {
        if index >= MAX_TASKS_IN_A_TURN {
            return Err(refusal(format!(
                "a turn may start {MAX_TASKS_IN_A_TURN} tasks; call again"
            )));
        }
        let request = TaskRequest { task_id: None, ..parse_text(&call.arguments)? };
        let Self { subagents: roles, policy, place, level, .. } = self;
        let starter = Starter { roles, policy: &**policy, place, level: *level, is_person: false };
        starter.start(task, &request, crew)
    }

    fn find(&self, call: &ToolCall) -> Result<Tool, Failure> {
        let tools = || self.role.tools.iter().copied();
        tools().find(|tool| tool.names().0.eq_ignore_ascii_case(&call.name)).ok_or_else(|| {
            let names: Vec<_> = tools().map(|tool| tool.names().0).collect();
            refusal(format!(
                "you have no tool {:?}; your tools are {}",
                call.name,
                names.join(", ")
            ))
        })
    }

    fn started(&self, task: &Task, call: &ToolCall) {
        let arguments: serde_json::Value =
            serde_json::from_str(&call.arguments).unwrap_or_default();
        let main = self.find(call).ok().and_then(|tool| arguments[tool.names().1].as_str());
        let summary = text::head(main.unwrap_or_default(), SUMMARY_BYTES).to_owned();
        let (call_id, tool) = (call.id.clone(), call.name.clone());
        task.emit(EventKind::ToolStarted { call_id, tool, summary });
    }

    fn check(&self, path: &str, access: Access) -> Result<CheckedPath, Failure> {
        CheckedPath::new(&*self.place.files, &*self.policy, Path::new(path), access)
    }
}

fn finished(task: &Task, call: &ToolCall, output: Output) -> ToolResult {
    let Output { content, summary, is_error } = output;
    let (call_id, tool) = (call.id.clone(), call.name.clone());
    task.emit(EventKind::ToolFinished { call_id: call_id.clone(), tool, is_error, summary });
    ToolResult { call_id, content, is_error }
}

/// A person's answer, or a stopped turn if they interrupted instead.
async fn from_user<T>(task: &Task, answer: impl Future<Output = Option<T>>) -> Result<T, Failure> {
    task.unless_stopped(answer).await?.ok_or_else(|| {
        task.cancel.cancel();
        Failure::cancelled()
    })
}
