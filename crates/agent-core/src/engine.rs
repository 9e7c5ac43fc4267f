//! The entry point for everything that calls a model or writes a file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};

use depute_protocol::{EventSink, TaskKey};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Failure;
use crate::agent::AgentSettings;
use crate::ports::Ports;
use crate::subtask::{Probes, SubtaskSettings};

/// The core's settings.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// For agents.
    pub agents: AgentSettings,
    /// For subtasks.
    pub subtasks: SubtaskSettings,
}

/// What a tool gives back: one JSON object, or a failure.
pub type Answer = Result<Value, Failure>;

/// Who is waiting for a call.
#[derive(Clone)]
pub struct Caller {
    /// Takes the call's events.
    pub events: EventSink,
    /// Stops the call. It then ends promptly, restores what was unproven, and answers.
    pub cancel: CancellationToken,
    /// Whether a person typed the request. Otherwise it came from a model, so the commands and
    /// paths in it are judged as a delegate's.
    pub is_person: bool,
}

/// Runs tasks in one workspace.
pub struct Engine {
    pub(crate) ports: Ports,
    pub(crate) settings: Settings,
    running: Mutex<HashMap<TaskKey, CancellationToken>>,
    pub(crate) tasks: TaskTracker,
    pub(crate) probes: Probes,
    pub(crate) executors_started: AtomicU64,
}

impl Engine {
    /// Does no I/O.
    pub fn new(ports: Ports, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            ports,
            settings,
            running: Mutex::default(),
            tasks: TaskTracker::new(),
            probes: Probes::default(),
            executors_started: AtomicU64::new(0),
        })
    }

    /// Whether any task is running, in the background too.
    pub fn has_tasks(&self) -> bool {
        !self.running().is_empty()
    }

    /// Stops every task, background ones too, and waits until each has cleaned up.
    pub async fn shut_down(&self) {
        self.tasks.close();
        self.running().values().for_each(CancellationToken::cancel);
        self.tasks.wait().await;
    }

    pub(crate) fn root(&self) -> &Path {
        self.ports.files.root()
    }

    /// The tasks that are running in this process.
    pub(crate) fn running(
        &self,
    ) -> impl std::ops::DerefMut<Target = HashMap<TaskKey, CancellationToken>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
