//! The tools at work in one workspace.

use std::sync::Arc;
use std::time::Duration;

use depute_agent_core::{Answer, Caller, Engine, ErrorCode, Failure, schema};
use depute_protocol::ApprovalMode;
use serde::Serialize;
use serde_json::Value;

use super::catalog::{Effect, InspectRequest, NamedTask, ToolName};
use super::fit;
use crate::adapters::{self, Front};
use crate::args::Globals;
use crate::config::ProjectConfig;
use crate::context::{Context, Paths};

const RECENT_TASKS: u32 = 10;
const MAX_WAIT_SECONDS: f64 = 600.0;
/// Hosts do not show stderr, where the command line says this.
const PROJECT_IGNORED: &str = "depute.toml is new or has changed, so its gates and trust list were \
    ignored; the user can read it and accept it with `depute trust`";

pub struct Session {
    context: Context,
    engine: Arc<Engine>,
    config_files: ConfigFiles,
}

/// The config as it stands on disk.
#[derive(PartialEq)]
struct ConfigFiles {
    user: Option<Vec<u8>>,
    /// The project's text, if it is trusted.
    project: Option<String>,
    is_project_ignored: bool,
}

impl ConfigFiles {
    fn read(paths: &Paths) -> Self {
        let project = ProjectConfig::read(paths);
        let trusted = project.as_ref().filter(|project| project.is_trusted());
        Self {
            user: std::fs::read(&paths.user_config).ok(),
            project: trusted.and_then(|project| project.text().ok()).map(str::to_owned),
            is_project_ignored: project.is_some() && trusted.is_none(),
        }
    }
}

impl Session {
    pub fn open(globals: Globals) -> Result<Self, Failure> {
        let open = || -> anyhow::Result<Self> {
            let config_files = ConfigFiles::read(&Paths::find(&globals)?);
            let context = Context::load(globals)?;
            context.paths.require_project()?;
            let engine = adapters::engine(&context, Front::Mcp, ApprovalMode::Delegated, &[])?;
            Ok(Self { context, engine, config_files })
        };
        open().map_err(failure)
    }

    pub async fn shut_down(&self) {
        self.engine.shut_down().await;
    }

    /// Whether the config is still what this session was opened with.
    pub fn is_current(&self) -> bool {
        self.config_files == ConfigFiles::read(&self.context.paths)
    }

    pub fn has_tasks(&self) -> bool {
        self.engine.has_tasks()
    }

    pub async fn call(&self, tool: ToolName, arguments: Value, caller: &Caller) -> Answer {
        // Whatever keeps recovery from working, the tool reports too, if it matters there.
        let mut notes = self.engine.recover().unwrap_or_default();
        if self.config_files.is_project_ignored && tool.effect() == Effect::CallsModels {
            notes.push(PROJECT_IGNORED.to_owned());
        }
        let mut answer = self.dispatch(tool, arguments, caller).await;
        let fields =
            answer.as_mut().map_or_else(|failure| Some(&mut failure.extra), Value::as_object_mut);
        if let Some(fields) = fields.filter(|_| !notes.is_empty())
            && let Value::Array(all) = fields.entry("notes").or_insert(Value::Array(Vec::new()))
        {
            all.extend(notes.into_iter().map(Value::from));
        }
        answer
    }

    async fn dispatch(&self, tool: ToolName, arguments: Value, caller: &Caller) -> Answer {
        let Self { context, engine, .. } = self;
        match tool {
            ToolName::ExecuteSubtask => engine.subtask(schema::parse(arguments)?, caller).await,
            ToolName::ExecuteWave => engine.wave(schema::parse(arguments)?, caller).await,
            ToolName::Task => engine.task(schema::parse(arguments)?, caller).await,
            ToolName::ListSubtasks => {
                Ok(object(context.ledger.list(&context.paths.workspace, RECENT_TASKS)?))
            }
            ToolName::InspectTask => self.inspect(naming_a_task(arguments)?, caller).await,
            ToolName::StopSubtask => {
                engine.stop(&naming_a_task::<NamedTask>(arguments)?.task_id).await
            }
            ToolName::UndoTask => {
                engine.undo(Some(&naming_a_task::<NamedTask>(arguments)?.task_id), caller).await
            }
            ToolName::CheckProviders => {
                let registry = adapters::models::registry(context, Front::Mcp).map_err(failure)?;
                Ok(object(registry.report(false).await))
            }
        }
    }

    async fn inspect(&self, request: InspectRequest, caller: &Caller) -> Answer {
        let InspectRequest { task_id, wait, field, offset } = request;
        if let Some(seconds) = wait {
            let limit = Duration::from_secs_f64(seconds.clamp(0.0, MAX_WAIT_SECONDS));
            caller
                .cancel
                .run_until_cancelled(self.engine.wait_for(&task_id, limit))
                .await
                .transpose()?;
        }
        // In this order, so that a task that reads as ended has its answer.
        let status = self.engine.status(&task_id)?;
        let mut whole =
            object(self.context.ledger.inspect(&self.context.paths.workspace, &task_id)?);
        if let Some(status) = status {
            whole["status"] = status.name().into();
        }
        if field.is_none() && offset.is_none() {
            return Ok(whole);
        }
        let field = field.as_deref().unwrap_or("answer");
        let Some(value) = whole["answer"]
            .get(field)
            .or_else(|| whole.get(field))
            .filter(|value| !value.is_null())
        else {
            let details = format!(
                "task {task_id:?} has no {field:?}; inspect it with no field to see what it has"
            );
            return Err(Failure::new(ErrorCode::InvalidArgument, details));
        };
        let mut page = fit::page(value, offset.unwrap_or(0));
        page["task_id"] = task_id.into();
        page["field"] = field.into();
        Ok(page)
    }
}

fn naming_a_task<T: serde::de::DeserializeOwned>(arguments: Value) -> Result<T, Failure> {
    if arguments["task_id"].is_null() || arguments["task_id"] == "" {
        return Err(Failure::new(
            ErrorCode::MissingTaskId,
            "give a task_id; list_subtasks lists them",
        ));
    }
    schema::parse(arguments)
}

fn object(view: impl Serialize) -> Value {
    serde_json::to_value(view).unwrap_or_default()
}

fn failure(error: anyhow::Error) -> Failure {
    error
        .downcast()
        .unwrap_or_else(|error| Failure::new(ErrorCode::InvalidSetup, format!("{error:#}")))
}
