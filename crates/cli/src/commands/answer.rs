//! What the commands that make one engine call share: signals, output and the exit code.

use std::io::{IsTerminal, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use depute_agent_core::{Answer, Caller, Engine, ErrorCode, Failure};
use depute_protocol::ApprovalMode;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::adapters::{self, Front};
use crate::context::Context;
use crate::failure::Usage;
use crate::terminal;

const MAX_INPUT_BYTES: u64 = 64 << 20;

/// Resolves at the first request to end. Listening starts at once, not at the first poll.
pub fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    let [mut interrupt, mut terminate, mut hangup] = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    ];
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Makes one call for the person at the terminal. Ctrl-C stops it cleanly.
pub fn call(
    context: &Context,
    work: impl AsyncFnOnce(&Arc<Engine>, &Caller) -> Answer,
) -> Result<Answer> {
    call_trusting(context, &[], work)
}

/// Like [`call`]. `trust`, unless it is empty, replaces the configured and default lists.
pub fn call_trusting(
    context: &Context,
    trust: &[String],
    work: impl AsyncFnOnce(&Arc<Engine>, &Caller) -> Answer,
) -> Result<Answer> {
    super::block_on(async {
        // A gate that a person typed needs no trust entry; deny rules and the sandbox still hold.
        let engine = match adapters::engine(context, Front::CommandLine, ApprovalMode::Auto, trust)
        {
            Ok(engine) => engine,
            Err(error) => return Ok(Err(error.downcast::<Failure>()?)),
        };
        let cancel = CancellationToken::new();
        let caller =
            Caller { events: terminal::progress(), cancel: cancel.clone(), is_person: true };
        let interrupted = interrupted()?;
        tokio::spawn(async move {
            interrupted.await;
            cancel.cancel();
        });
        Ok(work(&engine, &caller).await)
    })
}

/// Prints the answer as JSON, or else what `describe` makes of a success.
pub fn show(
    answer: Answer,
    json: bool,
    describe: impl FnOnce(&Value) -> String,
) -> Result<ExitCode> {
    let mut out = std::io::stdout().lock();
    if json {
        answer.as_ref().map_or_else(terminal::print_json, terminal::print_json)?;
    }
    match answer {
        Ok(_) if json => {}
        Ok(answer) => {
            let text = describe(&answer);
            // A pipe gets the bytes as they came, since they may be a file's.
            let text =
                if out.is_terminal() { terminal::plain(&text) } else { text.as_str().into() };
            writeln!(out, "{}", text.strip_suffix('\n').unwrap_or(&text))?;
        }
        Err(failure) if failure.error.is_bad_usage() => return Err(Usage(failure.details).into()),
        Err(failure) => return Err(failure.into()),
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads a prompt or a request, as it was typed.
pub fn read_text(name: &str, source: std::io::Result<impl Read>) -> Result<String, Failure> {
    let refuse = |details: String| Failure::new(ErrorCode::InvalidArgument, details);
    let text = source
        .and_then(|source| std::io::read_to_string(source.take(MAX_INPUT_BYTES + 1)))
        .map_err(|error| refuse(format!("cannot read {name}: {error}; it must be UTF-8 text")))?;
    if text.len() as u64 > MAX_INPUT_BYTES {
        return Err(refuse(format!(
            "{name} is over {} MiB; split the work",
            MAX_INPUT_BYTES >> 20
        )));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// `created src/a.rs (+3 -0)`, from an answer that has a `file_written`.
pub fn describe_write(answer: &Value, context: &Context) -> Option<String> {
    let path = std::path::Path::new(answer["file_written"].as_str()?);
    Some(format!(
        "{} {} (+{} -{})",
        answer["change_type"].as_str()?,
        path.strip_prefix(&context.paths.workspace).unwrap_or(path).display(),
        answer["lines_added"],
        answer["lines_removed"],
    ))
}
