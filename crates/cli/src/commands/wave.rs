//! `depute wave`

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use depute_agent_core::{Failure, WaveRequest, schema};
use serde_json::Value;

use super::answer;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The arguments of `execute_wave`, or just its list of subtasks; - reads stdin
    file: PathBuf,
    /// A further command that must exit 0 after all the writes, or the whole wave is restored
    #[arg(long, value_name = "COMMAND")]
    gate: Vec<String>,
    /// Print the whole answer as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.paths.require_project()?;
    let mut answer = match read_request(&args) {
        Ok(request) => {
            answer::call(context, async |engine, caller| engine.wave(request, caller).await)?
        }
        Err(failure) => Err(failure),
    };
    if let (Err(failure), false) = (&mut answer, args.json) {
        for failed in failure.extra.get("failures").and_then(Value::as_array).into_iter().flatten()
        {
            let details = failed["details"].as_str().unwrap_or_default();
            failure.details += &format!("\nsubtasks[{}]: {details}", failed["index"]);
        }
    }
    answer::show(answer, args.json, |answer| describe(answer, context))
}

fn read_request(args: &Args) -> Result<WaveRequest, Failure> {
    let text = match args.file.to_str() {
        Some("-") => answer::read_text("the wave on stdin", Ok(std::io::stdin())),
        _ => answer::read_text(&args.file.to_string_lossy(), File::open(&args.file)),
    }?;
    let mut request = if text.trim_start().starts_with('[') {
        WaveRequest { subtasks: schema::parse_text(&text)?, ..WaveRequest::default() }
    } else {
        schema::parse_text(&text)?
    };
    request.gate.extend(args.gate.iter().cloned());
    // This process is the only one that could run it.
    request.background = false;
    Ok(request)
}

fn describe(answer: &Value, context: &Context) -> String {
    let results = answer["results"].as_array().into_iter().flatten();
    let line = |result: &Value| {
        answer::describe_write(result, context).unwrap_or_else(|| {
            let [task_id, reply] =
                ["task_id", "result"].map(|key| result[key].as_str().unwrap_or_default());
            format!("{task_id}: {}", reply.trim_end())
        })
    };
    let gate = if answer["gate"].is_null() { "" } else { "; gate passed" };
    let wave_id = answer["wave_id"].as_str().unwrap_or_default();
    let last = format!("{wave_id}: {} done{gate}", answer["succeeded"]);
    results.map(line).chain([last]).collect::<Vec<_>>().join("\n")
}
