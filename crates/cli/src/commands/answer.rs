//! What the commands that make one engine call share: signals, output and the exit code.

use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use depute_agent_core::{Answer, Caller, Engine, ErrorCode, Failure};
use depute_protocol::ApprovalMode;
use serde_json::Value;

use tokio_util::sync::CancellationToken;

use crate::adapters::{self, Front};
use crate::context::Context;
use crate::failure::Usage;
use crate::terminal::{self, Signals};

const MAX_INPUT_BYTES: u64 = 64 << 20;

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
        let caller = Caller { events: terminal::progress(), cancel, is_person: true };
        Ok(Signals::listen()?.during(work(&engine, &caller), || caller.cancel.cancel()).await)
    })
}

/// Prints the answer as JSON, or else what `describe` makes of a success.
pub fn show(
    answer: Answer,
    json: bool,
    describe: impl FnOnce(&Value) -> String,
) -> Result<ExitCode> {
    let printed = match &answer {
        _ if json => answer.as_ref().map_or_else(terminal::print_json, terminal::print_json),
        Ok(answer) => {
            let (mut out, text) = (std::io::stdout(), describe(answer));
            // A pipe gets the bytes as they came, since they may be a file's.
            let text =
                if out.is_terminal() { terminal::plain(&text) } else { text.as_str().into() };
            writeln!(out, "{}", text.strip_suffix('\n').unwrap_or(&text))
        }
        Err(_) => Ok(()),
    };
    conclude(answer, printed)
}

/// The exit code for `answer`. A failure stays one even if stdout's reader has left.
pub fn conclude(answer: Answer, printed: std::io::Result<()>) -> Result<ExitCode> {
    match answer {
        Ok(_) => Ok(printed.map(|()| ExitCode::SUCCESS)?),
        Err(failure) if failure.error.is_bad_usage() => Err(Usage(failure.details).into()),
        Err(failure) => Err(failure.into()),
    }
}

/// Replaces an argument of `-` with stdin's text.
pub fn fill_from_stdin(name: &str, argument: &mut String) -> Result<(), Failure> {
    if argument == "-" {
        *argument = read_text(&format!("{name} on stdin"), Ok(std::io::stdin()))?;
    }
    Ok(())
}

/// Reads a prompt or a request, as it was typed.
pub fn read_text(name: &str, source: std::io::Result<impl Read>) -> Result<String, Failure> {
    let refuse = |details: String| Failure::new(ErrorCode::InvalidArgument, details);
    let not_text = || refuse(format!("{name} is not UTF-8 text; save it as UTF-8"));
    let text = source
        .and_then(|source| std::io::read_to_string(source.take(MAX_INPUT_BYTES + 1)))
        .map_err(|error| match error.kind() {
            ErrorKind::InvalidData => not_text(),
            _ => refuse(format!("cannot read {name}: {error}; name a readable file")),
        })?;
    if text.contains('\0') {
        return Err(not_text());
    }
    if text.len() as u64 > MAX_INPUT_BYTES {
        return Err(refuse(format!(
            "{name} is over {} MiB; split the work",
            MAX_INPUT_BYTES >> 20
        )));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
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
