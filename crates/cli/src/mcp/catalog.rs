//! The tools as hosts see them. Every host's model reads this list, which stays under 8 KB.

use depute_agent_core::{Roles, SubtaskRequest, TaskRequest, WaveRequest, schema};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ToolName {
    ExecuteSubtask,
    ExecuteWave,
    Task,
    ListSubtasks,
    InspectTask,
    StopSubtask,
    UndoTask,
    CheckProviders,
}

#[derive(PartialEq, Eq)]
pub enum Effect {
    Reads,
    ChangesLocally,
    CallsModels,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedTask {
    /// A task_id or wave_id
    pub task_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InspectRequest {
    /// A task_id or wave_id
    pub task_id: String,
    /// Seconds to wait for it to end; at most 600, but hosts may give up at 60
    #[serde(alias = "wait_seconds")]
    pub wait: Option<f64>,
    /// Page through one field that was cut, such as result or diff
    pub field: Option<String>,
    /// The last page's next_offset
    pub offset: Option<usize>,
}

impl ToolName {
    pub const ALL: [Self; 8] = [
        Self::ExecuteSubtask,
        Self::ExecuteWave,
        Self::Task,
        Self::ListSubtasks,
        Self::InspectTask,
        Self::StopSubtask,
        Self::UndoTask,
        Self::CheckProviders,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ExecuteSubtask => "execute_subtask",
            Self::ExecuteWave => "execute_wave",
            Self::Task => "task",
            Self::ListSubtasks => "list_subtasks",
            Self::InspectTask => "inspect_task",
            Self::StopSubtask => "stop_subtask",
            Self::UndoTask => "undo_task",
            Self::CheckProviders => "check_providers",
        }
    }

    pub fn description(self, roles: &Roles) -> String {
        let text = match self {
            Self::ExecuteSubtask => {
                "Have the cheapest suitable model answer a prompt, or write or edit one file. \
                 Returns the diff, gate outcome and cost. On failure the file is unchanged. \
                 Gate commands must be on the trust list."
            }
            Self::ExecuteWave => {
                "Run many subtasks in parallel, in one call. Use it for several files."
            }
            Self::Task => return TaskRequest::tool(roles).description,
            Self::ListSubtasks => "List running and recent tasks.",
            Self::InspectTask => {
                "Get a task's state and answer, wait for it, or read what was cut."
            }
            Self::StopSubtask => "End a running task or wave. Unproven writes are restored.",
            Self::UndoTask => {
                "Take back a task's or wave's changes, unless a file has changed since."
            }
            Self::CheckProviders => "Show each tier's routing order and each provider's state.",
        };
        text.into()
    }

    pub fn effect(self) -> Effect {
        match self {
            Self::ExecuteSubtask | Self::ExecuteWave | Self::Task => Effect::CallsModels,
            Self::StopSubtask | Self::UndoTask => Effect::ChangesLocally,
            Self::ListSubtasks | Self::InspectTask | Self::CheckProviders => Effect::Reads,
        }
    }

    pub fn input_schema(self, roles: &Roles) -> Value {
        match self {
            Self::ExecuteSubtask => schema::for_arguments::<SubtaskRequest>(),
            Self::ExecuteWave => {
                let mut wave = schema::for_arguments::<WaveRequest>();
                drop_descriptions(&mut wave["properties"]["subtasks"]["items"]);
                wave
            }
            Self::Task => TaskRequest::tool(roles).parameters,
            Self::InspectTask => schema::for_arguments::<InspectRequest>(),
            Self::StopSubtask | Self::UndoTask => schema::for_arguments::<NamedTask>(),
            Self::ListSubtasks | Self::CheckProviders => {
                json!({ "type": "object", "properties": {} })
            }
        }
    }

    /// The main keys. None is required, since clients hold failures to this schema too.
    pub fn output_schema(self) -> Value {
        let keys: &[(&str, &str)] = match self {
            Self::ExecuteSubtask => &[("file_written", "string"), ("diff", "string")],
            Self::ExecuteWave => &[("results", "array")],
            Self::Task => &[("result", "string")],
            Self::ListSubtasks => &[("recent", "array")],
            Self::InspectTask | Self::StopSubtask => &[("status", "string")],
            Self::UndoTask => &[("files", "array")],
            Self::CheckProviders => &[("providers", "array")],
        };
        let property = |&(key, kind): &(&str, &str)| (key.to_owned(), json!({ "type": kind }));
        let properties: Map<_, _> =
            keys.iter().chain(&[("error", "string")]).map(property).collect();
        json!({ "type": "object", "properties": properties })
    }
}

/// For a schema that the list already has in full.
fn drop_descriptions(schema: &mut Value) {
    if let Value::Object(keywords) = schema {
        keywords.remove("description");
        keywords.values_mut().for_each(drop_descriptions);
    }
}
