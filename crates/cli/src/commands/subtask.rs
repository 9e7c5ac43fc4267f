//! `depute subtask`

use std::process::ExitCode;

use anyhow::Result;
use depute_agent_core::SubtaskRequest;
use serde_json::Value;

use super::answer;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    request: SubtaskRequest,
    /// Print the whole answer as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { mut request, json }: Args, context: &Context) -> Result<ExitCode> {
    context.paths.require_project()?;
    let answer = match answer::fill_from_stdin("the prompt", &mut request.prompt) {
        Ok(()) => {
            answer::call(context, async |engine, caller| engine.subtask(request, caller).await)?
        }
        Err(failure) => Err(failure),
    };
    answer::show(answer, json, |answer| describe(answer, context))
}

fn describe(answer: &Value, context: &Context) -> String {
    let text = |key: &str| answer[key].as_str().unwrap_or_default();
    let Some(write) = answer::describe_write(answer, context) else { return text("result").into() };
    let gate = match (
        answer["score"].as_f64(),
        answer["convergence_rounds"].as_array().and_then(|rounds| rounds.last()),
    ) {
        (Some(1.0), Some(last)) => format!("gate passed in round {}", last["round"]),
        (Some(score), Some(last)) => format!("gate scored {score:.2} in round {}", last["round"]),
        _ => "no gate".into(),
    };
    format!("{write} by {}/{}, {} mode; {gate}", text("provider_id"), text("model"), text("mode"))
}
