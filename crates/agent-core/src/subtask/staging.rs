//! A gated wave: every edit is drafted in memory, then all are written and judged as one.

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;

use super::draft::Draft;
use super::gate::{Gate, Verdict};
use super::plan::MAX_TIMEOUT;
use super::rounds::{Landing, Subtask};
use super::wave::{Member, nothing_ran, summary};
use crate::task::Task;
use crate::transaction::FileLocks;
use crate::{Answer, ErrorCode, Failure};

/// How a wave passed its gate.
pub(super) struct Proof {
    pub verdict: Verdict,
    pub notes: Vec<String>,
}

/// Gives each subtask's answer, by index, and the wave's verdict.
pub(super) async fn run(
    wave: &Task,
    chains: &[Vec<Member>],
    gate: &Gate,
) -> (Vec<(usize, Answer)>, Result<Proof, Failure>) {
    let members = || chains.iter().flatten();
    let mut staged: Vec<Answer> = Vec::new();
    let proof = async {
        let locks =
            wave.lock_files(members().filter_map(|member| member.plan.target_path())).await?;
        let mut drafts = chains
            .iter()
            .map(|chain| first_draft(wave, &chain[0]))
            .collect::<Result<Vec<_>, _>>()?;
        let drafting = chains
            .iter()
            .zip(&mut drafts)
            .map(|(chain, draft)| stage(chain, draft, &locks, chains));
        staged = join_all(drafting).await.concat();
        // One that fails stops the others, so where none failed, the stop came from outside.
        let is_stop = |answer: &Answer| {
            answer.as_ref().is_err_and(|failure| failure.error == ErrorCode::Cancelled)
        };
        let has_failed = staged.iter().any(|answer| answer.is_err() && !is_stop(answer));
        if wave.cancel.is_cancelled() || (!has_failed && staged.iter().any(is_stop)) {
            return Err(Failure::cancelled());
        }
        if has_failed {
            let details = "a subtask failed, so nothing was written; see failures";
            return Err(Failure::new(ErrorCode::WaveFailed, details));
        }
        // All land or none does, so stopping one stops the wave.
        let mut stops: FuturesUnordered<_> =
            members().map(|member| member.task.stopped()).collect();
        let drafts = drafts.into_iter().flatten().collect();
        wave.drive_until(stops.next(), prove(wave, &locks, drafts, gate)).await
    }
    .await;
    let mut staged = staged.into_iter();
    let answers = members().map(|member| {
        let answer = match (staged.next(), &proof) {
            (Some(Ok(answer)), Ok(_)) => Ok(answer),
            (Some(Err(failure)), _) if failure.error != ErrorCode::Cancelled => Err(failure),
            (_, Err(cause)) if cause.error == ErrorCode::Cancelled => Err(Failure::cancelled()),
            (answer, _) => Err(not_kept(answer.and_then(Result::ok))),
        };
        (member.index, member.task.finish(answer).map(summary))
    });
    (answers.collect(), proof)
}

/// Reads a chain's file, and refuses one that its first subtask cannot edit.
fn first_draft(wave: &Task, first: &Member) -> Result<Option<Draft>, Failure> {
    let read = |target| {
        let draft = Draft::read(wave, target)?;
        draft.instructions(&*wave.ports().editor, first.plan.request.mode)?;
        Ok(draft)
    };
    first
        .plan
        .target
        .as_ref()
        .map(read)
        .transpose()
        .map_err(|failure| nothing_ran(first.index, failure))
}

async fn stage(
    chain: &[Member],
    draft: &mut Option<Draft>,
    locks: &FileLocks,
    all: &[Vec<Member>],
) -> Vec<Answer> {
    let mut answers = Vec::new();
    for Member { plan, task, .. } in chain {
        let mut subtask = Subtask::new(task, plan);
        let answer = match draft {
            Some(draft) => task.drive(subtask.edit_file(locks, draft, Landing::Stage)).await,
            None => task.drive(subtask.answer_prompt()).await,
        };
        if answer.is_err() {
            // The wave cannot land now, so the others would spend for nothing.
            all.iter().flatten().for_each(|member| member.task.cancel.cancel());
        }
        answers.push(answer);
    }
    answers
}

async fn prove(
    wave: &Task,
    locks: &FileLocks,
    mut drafts: Vec<Draft>,
    gate: &Gate,
) -> Result<Proof, Failure> {
    let candidate = wave
        .write_candidate(locks, || drafts.iter_mut().map(|draft| draft.change(wave)).collect())
        .await?;
    let failure = match gate.run(wave, &drafts, None, &mut MAX_TIMEOUT.clone()).await {
        Ok(verdict) if verdict.score >= 1.0 => {
            let notes: Vec<_> =
                drafts.iter().filter_map(|draft| draft.note_if_altered(wave)).collect();
            candidate.keep()?;
            notes.iter().for_each(|note| wave.notice(note.clone()));
            drafts.iter().for_each(|draft| draft.announce(wave));
            return Ok(Proof { verdict, notes });
        }
        Ok(verdict) => {
            let complaint = verdict.complaint(&*wave.ports().editor);
            let details =
                format!("the wave's gate failed, so the whole wave was restored: {complaint}");
            Failure::new(ErrorCode::GateFailed, details).with("gate", verdict.to_json(false))
        }
        Err(failure) => failure,
    };
    Err(candidate.restore().annotate(failure))
}

/// The answer of a subtask that went down with its wave. Its edit stays readable.
fn not_kept(answer: Option<Value>) -> Failure {
    let mut failure =
        Failure::new(ErrorCode::WaveFailed, "its wave did not land, so nothing was kept")
            .with_all(answer);
    failure.extra.retain(|key, _| !matches!(key.as_str(), "file_written" | "lines_written"));
    failure
}
