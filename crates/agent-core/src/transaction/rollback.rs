//! Taking a journalled write back.

use depute_protocol::{FileChange, FileError, JournalEntry, JournalledWrite, WriteState};

use super::{file_at, remove_new_folders};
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

/// What restoring one file takes.
enum Step {
    /// It holds its original.
    Nothing,
    Restore(FileChange),
    /// It holds a version that is not the write's, and that is now saved.
    Displace(FileChange),
    LeaveAlone,
}

impl Step {
    fn change(&self) -> Option<&FileChange> {
        match self {
            Self::Restore(back) | Self::Displace(back) => Some(back),
            Self::Nothing | Self::LeaveAlone => None,
        }
    }
}

impl Engine {
    /// Restores each file that it can. Whatever fails stays unproven, for a later recovery.
    pub(super) fn roll_back(&self, write: &JournalledWrite, if_changed: IfChanged) -> Rollback {
        let mut rollback = Rollback::default();
        let mut state = WriteState::Restored;
        let see = format!("see `depute tasks {}`", write.task_id);
        let plan = |entry: &JournalEntry| self.plan_step(write, &entry.change, if_changed);
        let steps: Vec<_> = write.entries.iter().map(plan).collect();
        let changes: Vec<_> = steps.iter().flatten().filter_map(Step::change).collect();
        let mut results = self.ports.files.apply_all(&changes).into_iter();
        remove_new_folders(&*self.ports.files, write.entries.iter());
        for (entry, step) in write.entries.iter().zip(steps) {
            let path = shown(self.root(), &entry.change.path);
            let taken = step.and_then(|step| {
                step.change().and_then(|_| results.next()).transpose()?;
                Ok(step)
            });
            rollback.notes.push(match taken {
Ok(Step::Nothing | Step::Restore(_)) => continue,
Ok(Step::Displace(_)) => {
                    format!("{path} changed during the gate; that version is saved: {see}")
                }
                Ok(Step::LeaveAlone) => {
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

    fn plan_step(
        &self,
        write: &JournalledWrite,
        change: &FileChange,
        if_changed: IfChanged,
    ) -> Result<Step, Failure> {
        let current = match file_at(&*self.ports.files, &change.path) {
            // It is not what was written, and could not be saved.
            Err(FileError::TooLarge { .. }) => return Ok(Step::LeaveAlone),
            read => read?,
        };
        if change.starts_from(current.as_ref()) {
            return Ok(Step::Nothing);
        }
        let is_ours = change.ends_at(current.as_ref());
        let back =
            FileChange { path: change.path.clone(), before: current, after: change.before.clone() };
        Ok(match if_changed {
            _ if is_ours => Step::Restore(back),
            IfChanged::LeaveAlone => Step::LeaveAlone,
            IfChanged::SaveAndRestore => {
                let saved = JournalEntry { change: back.clone(), new_folders: 0 };
                self.ports.ledger.journal(write.task, &[saved], WriteState::Displaced)?;
                Step::Displace(back)
            }
        })
    }
}
