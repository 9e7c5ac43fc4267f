//! The one stream that the terminal, `--json` and MCP progress all read.

use std::sync::Arc;

use serde::Serialize;

use crate::{Attempt, CommandEnd, Diff, SandboxLevel, TaskKind, TaskStatus, Tier};

/// Takes events as they happen. It must not block for long.
pub type EventSink = Arc<dyn Fn(Event) + Send + Sync>;

/// Something that happened in a task.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    /// The task.
    pub task_id: Arc<str>,
    /// How many tasks it is nested in.
    pub depth: u8,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The kinds of [`Event`]. Text in them may come from a model or a command.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the fields say no more than their names")]
pub enum EventKind {
    /// A task began. `label` is its role or its target file.
    TaskStarted { kind: TaskKind, label: String },
    /// A task ended.
    TaskFinished { status: TaskStatus },
    /// A subtask began a round, counted from 1.
    RoundStarted { round: u32, tier: Tier },
    /// A model is being called.
    AttemptStarted { provider_id: String, model: String },
    /// A call ended. After a failure, the text streamed since it started is void.
    AttemptFinished(Attempt),
    /// The next piece of a model's reply.
    Text { text: String },
    /// A model file is being fetched.
    Download { file: String, done_bytes: u64, total_bytes: u64 },
    /// A sandbox is ready.
    SandboxReady { level: SandboxLevel },
    /// A gate command ended.
    GateFinished { command: String, end: CommandEnd, passed: bool },
    /// A tool began. `summary` is its main argument.
    ToolStarted { call_id: String, tool: String, summary: String },
    /// A tool ended. `summary` is one line about the result.
    ToolFinished { call_id: String, tool: String, is_error: bool, summary: String },
    /// A file changed for good.
    FileChanged {
        path: String,
        #[serde(flatten)]
        diff: Diff,
    },
    /// Something that the user should know.
    Notice { text: String },
}
