//! The tools at work in one workspace.

use std::sync::Arc;
use std::time::Duration;

use depute_agent_core::{Answer, Caller, Engine, ErrorCode, Failure, schema};
use depute_protocol::ApprovalMode;
use serde::Serialize;
use serde_json::Value;

use super::catalog::{InspectRequest, NamedTask, ToolName};
use super::fit;
use crate::adapters::{self, Front};
use crate::args::Globals;
use crate::context::Context;

const RECENT_TASKS: u32 = 10;
const MAX_WAIT_SECONDS: f64 = 600.0;

pub struct Session {
    context: Context,
    engine: Arc<Engine>,
}

impl Session {
    pub fn open(globals: Globals) -> Result<Self, Failure> {
        let open = || -> anyhow::Result<Self> {
            let context = Context::load(globals)?;
            context.paths.require_project()?;
            let engine = adapters::engine(&context, Front::Mcp, ApprovalMode::Delegated, &[])?;
            Ok(Self { context, engine })
        };
        open().map_err(failure)
    }

    pub async fn shut_down(&self) {
        self.engine.shut_down().await;
    }

    pub async fn call(&self, tool: ToolName, arguments: Value, caller: &Caller) -> Answer {
        let Self { context, engine } = self;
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
        let inspection = self.context.ledger.inspect(&self.context.paths.workspace, &task_id)?;
        let status = inspection.runtime.as_ref().map(|task| task.status);
        let mut whole = object(inspection);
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
