//! `askUser`

use depute_protocol::ToolSpec;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, Tool, Toolbox, from_user, refusal};
use crate::Failure;
use crate::task::Task;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    question: String,
    #[serde(default)]
    options: Vec<String>,
}

pub(super) fn spec() -> ToolSpec {
    Tool::AskUser.spec::<Arguments>("Ask the user, when the requirements are ambiguous.")
}

impl Toolbox {
    pub(super) async fn ask(&self, task: &Task, arguments: Arguments) -> Result<Output, Failure> {
        let user = self.user.as_ref().ok_or_else(|| {
            refusal("nobody is there to answer; take the safest course, and say what you assumed")
        })?;
        let answer = from_user(task, user.ask(&arguments.question, &arguments.options)).await?;
        let is_blank = answer.trim().is_empty();
        Ok(Output::headed(if is_blank { "(no answer)".to_owned() } else { answer }, false))
    }
}
