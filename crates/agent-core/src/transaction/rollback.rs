//! Taking a journalled write back.

use depute_protocol::{FileChange, JournalEntry, JournalledWrite, WriteState};

use super::MAX_FILE_BYTES;
use crate::checked_path::shown;
use crate::{Engine, Failure};

/// What to do with a file that holds neither its original nor what the write put there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfChanged {
    /// It changed moments ago, most likely by the gate's formatter.
    SaveAndRestore,
    /// Someone may have built on it since.
    LeaveAlone,
}

/// What the user should know about a rollback.
#[derive(Debug, Default)]
pub(crate) struct Rollback {
    pub notes: Vec<String>,
    /// Whether some file does not hold its original.
    pub incomplete: bool,
}

impl Rollback {
    /// The notes, or a failure if some file does not hold its original.
    pub(crate) fn into_result(self) -> Result<Vec<String>, Failure> {
        if self.incomplete {
            return Err(Failure::new(crate::ErrorCode::WriteError, self.notes.join("\n")));
        }
        Ok(self.notes)
    }

    /// Adds the notes to the failure that caused the rollback.
    pub(crate) fn annotate(self, mut failure: Failure) -> Failure {
        for note in self.notes {
            failure.details = format!("{}\n{note}", failure.details);
        }
        failure
    }
}

enum Outcome {
    Restored,
    Displaced,
    LeftAlone,
}

impl Engine {
    /// Restores each file that it can. Whatever fails stays unproven, for a later recovery.
    pub(super) fn roll_back(&self, write: &JournalledWrite, if_changed: IfChanged) -> Rollback {
        let mut rollback = Rollback::default();
        let mut state = WriteState::Restored;
        let see = format!("see `depute tasks {}`", write.task_id);
        for entry in write.entries.iter().rev() {
            let path = shown(self.root(), &entry.change.path);
            rollback.notes.push(match self.restore(write, entry, if_changed) {
                Ok(Outcome::Restored) => continue,
                Ok(Outcome::Displaced) => {
                    format!("{path} changed during the gate; that version is saved: {see}")
                }
                Ok(Outcome::LeftAlone) => {
                    if state == WriteState::Restored {
                        state = WriteState::Abandoned;
                    }
                    format!("{path} has changed since, so it was left alone; its original is saved: {see}")
                }
                Err(failure) => {
                    state = WriteState::Unproven;
                    format!("{path} could not be restored, which the next command will retry: {failure}")
                }
            });
        }
        rollback.incomplete = state != WriteState::Restored;
        // An unsettled write whose files hold their originals does no harm.
        let _ = self.ports.ledger.settle(write.key, state);
        rollback
    }

    fn restore(
        &self,
        write: &JournalledWrite,
        JournalEntry { change, new_folders }: &JournalEntry,
        if_changed: IfChanged,
    ) -> Result<Outcome, Failure> {
        let files = &self.ports.files;
        let current = files.read(&change.path, MAX_FILE_BYTES)?;
        let mut outcome = Outcome::Restored;
        if current != change.before {
            let is_ours = current == change.after;
            let back = FileChange {
                path: change.path.clone(),
                before: current,
                after: change.before.clone(),
            };
            if !is_ours {
                if if_changed == IfChanged::LeaveAlone {
                    return Ok(Outcome::LeftAlone);
                }
                let saved = JournalEntry { change: back.clone(), new_folders: 0 };
                self.ports.ledger.journal(write.task, &[saved], WriteState::Displaced)?;
                outcome = Outcome::Displaced;
            }
            files.apply(&back)?;
        }
        files.remove_empty_parents(&change.path, *new_folders);
        Ok(outcome)
    }
}
