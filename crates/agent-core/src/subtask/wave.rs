//! Waves: many subtasks at once, in order within each file, with an optional gate for them all.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use depute_protocol::{TaskKind, Tier};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::gate::{self, Gate};
use super::plan::{ConfiguredGates, Plan, require};
use super::staging::Proof;
use super::{SubtaskRequest, WaveRequest};
use crate::task::{Owner, Task, TaskSpec};
use crate::{Answer, Caller, Engine, ErrorCode, Failure};

const MAX_SUBTASKS: usize = 2000;
/// What a wave's answer keeps of each subtask's. The rest is in the ledger.
const SUMMARY_KEYS: &[&str] =
    &["task_id", "status", "file_written", "change_type", "lines_added", "lines_removed"];

/// One subtask of a wave.
pub(super) struct Member {
    pub index: usize,
    pub plan: Plan,
    pub task: Arc<Task>,
}

impl Engine {
    /// Runs many subtasks. Without a gate each stands alone; with one, all land or none does.
    pub async fn wave(self: &Arc<Self>, request: WaveRequest, caller: &Caller) -> Answer {
        let WaveRequest { subtasks, gate, wave_id, background } = request;
        let label = format!("{} subtasks", subtasks.len());
        let tier = subtasks.iter().map(|subtask| subtask.tier).max().unwrap_or(Tier::Low);
        let plans = self.plan_wave(subtasks, &gate, caller);
        let spec = TaskSpec {
            kind: TaskKind::Wave,
            task_id: None,
            wave_id: wave_id.as_deref(),
            prompt: &label,
            label: &label,
            tier,
            effort: None,
            target_file: None,
        };
        let name = wave_id.clone();
        self.launch(spec, caller, background && plans.is_ok(), |wave| async move {
            let wave_id = name.unwrap_or_else(|| wave.id.to_string());
            run(&wave, &wave_id, plans?, &gate).await
        })
        .await
    }

    fn plan_wave(
        &self,
        subtasks: Vec<SubtaskRequest>,
        gate: &[String],
        caller: &Caller,
    ) -> Result<Vec<Plan>, Failure> {
        require(
            (1..=MAX_SUBTASKS).contains(&subtasks.len()),
            format!("a wave takes 1 to {MAX_SUBTASKS} subtasks, not {}", subtasks.len()),
        )?;
        let policy = self.policy_for(caller)?;
        gate::check_trusted(&*policy, gate)?;
        let configured =
            if gate.is_empty() { ConfiguredGates::Apply } else { ConfiguredGates::Skip };
        let mut ids = HashSet::new();
        let plan = |(index, request): (usize, SubtaskRequest)| {
            let is_unique = request.task_id.clone().is_none_or(|id| ids.insert(id));
            require(is_unique, "an earlier subtask has the same task_id")
                .and_then(|()| require(!request.background, "set background on the wave instead"))
                .and_then(|()| Plan::new(self, &*policy, Arc::new(request), configured))
                .map_err(|failure| nothing_ran(index, failure))
        };
        subtasks.into_iter().enumerate().map(plan).collect()
    }
}

pub(super) fn nothing_ran(index: usize, mut failure: Failure) -> Failure {
    failure.details = format!("nothing was run, because of subtasks[{index}]: {}", failure.details);
    failure
}

async fn run(wave: &Task, wave_id: &str, plans: Vec<Plan>, gate: &[String]) -> Answer {
    let gate = Gate::of_commands(wave, gate).await?;
    let chains = chains(enlist(wave, wave_id, plans)?);
    let (mut answers, proof) = match &gate {
        None => (join_all(chains.into_iter().map(run_chain)).await.concat(), Ok(None)),
        Some(gate) => {
            let (answers, proof) = super::staging::run(wave, &chains, gate).await;
            (answers, proof.map(Some))
        }
    };
    answers.sort_by_key(|(index, _)| *index);
    summarise(wave, wave_id, &answers, proof)
}

/// Begins every subtask, so that all can be listed and stopped while they queue.
fn enlist(wave: &Task, wave_id: &str, plans: Vec<Plan>) -> Result<Vec<Member>, Failure> {
    let mut members: Vec<Member> = Vec::with_capacity(plans.len());
    for (index, plan) in plans.into_iter().enumerate() {
        let spec = super::spec(&plan.request, Some(&plan), Some(wave_id));
        match wave.engine.begin(spec, Owner::Task(wave)) {
            Ok(task) => members.push(Member { index, plan, task }),
            Err(failure) => {
                members
                    .iter()
                    .for_each(|member| drop(member.task.finish(Err(Failure::cancelled()))));
                return Err(nothing_ran(index, failure));
            }
        }
    }
    Ok(members)
}

/// Groups the subtasks by target, in the order given. One with no target is a chain of its own.
fn chains(members: Vec<Member>) -> Vec<Vec<Member>> {
    let mut chains: Vec<Vec<Member>> = Vec::new();
    let mut by_target = HashMap::new();
    for member in members {
        let target = member.plan.target_path().map(ToOwned::to_owned);
        let chain =
            target.map_or(chains.len(), |path| *by_target.entry(path).or_insert(chains.len()));
        chains.resize_with(chains.len().max(chain + 1), Vec::new);
        chains[chain].push(member);
    }
    chains
}

async fn run_chain(chain: Vec<Member>) -> Vec<(usize, Answer)> {
    let mut answers = Vec::new();
    for Member { index, plan, task } in chain {
        let worker = task.clone();
        let answer = task.spawn(async move { super::run(&worker, &plan).await }).await;
        answers.push((index, answer.map(summary)));
    }
    answers
}

/// Drops the file's text and diff, which a large wave could not hold for every subtask.
pub(super) fn summary(mut answer: Value) -> Value {
    if let Some(fields) = answer.as_object_mut() {
        let has_no_target = !fields.contains_key("file_written");
        fields.retain(|key, _| {
            SUMMARY_KEYS.contains(&key.as_str()) || (has_no_target && key == "result")
        });
    }
    answer
}

fn summarise(
    wave: &Task,
    wave_id: &str,
    answers: &[(usize, Answer)],
    proof: Result<Option<Proof>, Failure>,
) -> Answer {
    let brief = |failure: &Failure| json!({ "task_id": failure.extra.get("task_id"), "status": failure.status(), "error": failure.error });
    let results: Vec<Value> =
        answers.iter().map(|(_, answer)| answer.clone().unwrap_or_else(|f| brief(&f))).collect();
    // Those that only went down with the wave would bury the cause.
    let failures: Vec<Value> = answers
        .iter()
        .filter_map(|(index, answer)| Some((index, answer.as_ref().err()?)))
        .filter(|(_, failure)| failure.error != ErrorCode::WaveFailed)
        .map(|(index, failure)| json!({ "index": index, "error": failure.error, "details": failure.details }))
        .collect();
    let failed = answers.iter().filter(|(_, answer)| answer.is_err()).count();
    let mut fields = json!({
        "wave_id": wave_id,
        "count": answers.len(),
        "succeeded": answers.len() - failed,
        "failed": failed,
        "results": results,
        "failures": failures,
    });
    match proof {
        Err(failure) => Err(failure.with_all(fields)),
        Ok(None) if failed > 0 && wave.cancel.is_cancelled() => {
            Err(Failure::cancelled().with_all(fields))
        }
        Ok(None) if failed > 0 => {
            let details =
                format!("{failed} of {} subtasks failed; the others' changes stand", answers.len());
            Err(Failure::new(ErrorCode::WaveFailed, details).with_all(fields))
        }
        Ok(proof) => {
            fields["gate"] = proof.as_ref().map(|proof| proof.verdict.to_json(true)).into();
            if let Some(proof) = proof.filter(|proof| !proof.notes.is_empty()) {
                fields["notes"] = proof.notes.into();
            }
            Ok(fields)
        }
    }
}
