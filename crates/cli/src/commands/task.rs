//! `depute task`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use depute_agent_core::TaskRequest;

use super::answer;
use crate::context::Context;
use crate::terminal;

#[derive(clap::Args)]
#[command(mut_arg("description", |arg| arg.help("What to do; `-` reads it from stdin")))]
#[command(mut_arg("role", |arg| arg.help("explorer (the default), executor, or a role of your own")))]
#[command(mut_arg("verify", |arg| arg.help("A command that depute itself runs afterwards")))]
pub struct Args {
    #[command(flatten)]
    request: TaskRequest,
    /// Print the whole answer as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { mut request, json }: Args, context: &Context) -> Result<ExitCode> {
    context.paths.require_project()?;
    // A person's list replaces the configured one, where a model's could only narrow it.
    let trust = request.trust.take().unwrap_or_default();
    let answer = match answer::fill_from_stdin("the description", &mut request.description) {
        Ok(()) => answer::call_trusting(context, &trust, async |engine, caller| {
            engine.task(request, caller).await
        })?,
        Err(failure) => Err(failure),
    };
    match answer {
        // A subagent that did some work has a reply, with evidence, even if it failed.
        Err(failure) if !json && failure.extra.get("steps").is_some_and(|steps| steps != 0) => {
            let _ = writeln!(std::io::stdout(), "{}", terminal::plain(failure.details.trim_end()));
            Ok(ExitCode::FAILURE)
        }
        answer => answer::show(answer, json, |answer| {
            terminal::plain(answer["result"].as_str().unwrap_or_default()).into_owned()
        }),
    }
}
