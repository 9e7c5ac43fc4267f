//! Taking back a task or a wave. An undo is a journalled write too, so it can be undone in turn.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;

use depute_protocol::{FileChange, JournalEntry, TaskKey, TaskKind, TaskStatus, Tier};
use serde_json::json;

use crate::checked_path::shown;
use crate::task::{Task, TaskSpec};
use crate::transaction::MAX_FILE_BYTES;
use crate::{Answer, Caller, Engine, ErrorCode, Failure};

/// All that some tasks did to one file.
struct NetChange {
    entry: JournalEntry,
    /// Whether someone else changed the file between two of their writes.
    is_interleaved: bool,
}

impl Engine {
    /// Takes back the task or wave named `id`, or else the latest that changed a file. If any of
    /// its files has changed since, nothing is undone.
    pub async fn undo(self: &Arc<Self>, id: Option<&str>, caller: &Caller) -> Answer {
        let found = match id {
            Some(id) => self.find(id)?,
            None => self.ports.ledger.find(self.root(), None)?,
        };
        let refuse = |details: &str| Err(Failure::new(ErrorCode::NothingToUndo, details));
        if found.iter().any(|(_, status)| *status == TaskStatus::Running) {
            return refuse("that task is still running; stop it or wait for it first");
        }
        let mut writes = BTreeMap::new();
        for (key, _) in &found {
            writes.extend(
                self.ports.ledger.kept_writes(*key)?.into_iter().map(|write| (write.key, write)),
            );
        }
        let Some(latest) = writes.values().next_back() else {
            return refuse(match found.first() {
                None => "no task in this workspace has changes to undo",
                Some((_, TaskStatus::Undone)) => "that task has already been undone",
                Some(_) => {
                    "that task kept no changes of its own; if it was in a gated wave, undo the wave"
                }
            });
        };
        let undone = id.unwrap_or(&latest.task_id).to_owned();
        let changes = net_changes(writes.into_values().flat_map(|write| write.entries));
        let keys: Vec<TaskKey> = found.into_iter().map(|(key, _)| key).collect();
        let label = format!("undo {undone}");
        let spec = TaskSpec {
            kind: TaskKind::Undo,
            task_id: None,
            wave_id: None,
            prompt: &label,
            label: &label,
            tier: Tier::Low,
            effort: None,
            target_file: None,
        };
        self.launch(spec, caller, false, |task| async move {
            let files = take_back(&task, &changes).await?;
            keys.into_iter().try_for_each(|key| task.ports().ledger.mark_undone(key))?;
            Ok(json!({ "undone": undone, "files": files }))
        })
        .await
    }
}

/// `entries` are oldest first.
fn net_changes(entries: impl Iterator<Item = JournalEntry>) -> BTreeMap<PathBuf, NetChange> {
    let mut net = BTreeMap::new();
    for entry in entries {
        match net.entry(entry.change.path.clone()) {
            Entry::Vacant(slot) => drop(slot.insert(NetChange { entry, is_interleaved: false })),
            Entry::Occupied(slot) => {
                let so_far = slot.into_mut();
                so_far.is_interleaved |= so_far.entry.change.after != entry.change.before;
                so_far.entry.change.after = entry.change.after;
            }
        }
    }
    net
}

/// Gives the paths that now hold their originals.
async fn take_back(
    task: &Task,
    changes: &BTreeMap<PathBuf, NetChange>,
) -> Result<Vec<String>, Failure> {
    let files = &task.ports().files;
    let name = |path: &PathBuf| shown(files.root(), path);
    let locks = task.lock_files(changes.keys().map(PathBuf::as_path)).await?;
    let (mut reversals, mut changed_since) = (Vec::new(), Vec::new());
    for (path, NetChange { entry: JournalEntry { change, .. }, is_interleaved }) in changes {
        let current = files.read(path, MAX_FILE_BYTES)?;
        if current == change.before || (change.before == change.after && !is_interleaved) {
            continue;
        }
        if current != change.after || *is_interleaved {
            changed_since.push(name(path));
        }
        reversals.push(FileChange {
            path: path.clone(),
            before: current,
            after: change.before.clone(),
        });
    }
    if !changed_since.is_empty() {
        let details = format!(
            "nothing was undone, because it would lose later changes to {}; undo or revert those first",
            changed_since.join(", ")
        );
        return Err(Failure::new(ErrorCode::FileChanged, details));
    }
    task.write(&locks, reversals).await?;
    // Inner folders first, so that the outer ones are empty when their turn comes.
    let mut created: Vec<_> = changes.iter().filter(|(_, net)| net.entry.new_folders > 0).collect();
    created.sort_by_key(|(path, net)| {
        std::cmp::Reverse(path.components().count() - net.entry.new_folders)
    });
    for (path, net) in created {
        files.remove_empty_parents(path, net.entry.new_folders);
    }
    Ok(changes.keys().map(name).collect())
}
