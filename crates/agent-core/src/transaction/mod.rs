//! The one way that depute changes a workspace: lock, journal, write, prove, keep or restore.
//!
//! Take the files' locks first ([`Task::lock_files`]), then read them, then write. The workspace
//! lock is taken here, and no model is called under it.

mod recovery;
mod rollback;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use depute_protocol::{
    Contents, FileChange, FileError, JournalEntry, JournalledWrite, LockMode, LockName, WriteState,
};
use rollback::Rollback;

use crate::Failure;
use crate::ports::{Files, LockGuard};
use crate::task::Task;

/// The largest file that depute reads, journals or writes.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// Each lock that is held makes the next one slower, so a write queues for no more files than the
/// largest wave has. The others are guarded only by the comparison that every write makes.
const MAX_FILE_LOCKS: usize = 2000;

/// The file at `path`. A folder is none, and nor is what lies beyond a symlink: the same write may
/// be about to replace either.
pub(crate) fn file_at(files: &dyn Files, path: &Path) -> Result<Option<Contents>, FileError> {
    let is_redirected = |folder: &Path| files.resolve(folder).is_ok_and(|real| real != folder);
    match files.read(path, MAX_FILE_BYTES) {
        Err(FileError::IsFolder(_)) => Ok(None),
        Err(_) if path.parent().is_some_and(is_redirected) => Ok(None),
        read => read,
    }
}

/// Removes the folders that `entries` created, as far as they are empty.
pub(crate) fn remove_new_folders<'a>(
    files: &dyn Files,
    entries: impl Iterator<Item = &'a JournalEntry>,
) {
    let mut creators: Vec<_> = entries.filter(|entry| entry.new_folders > 0).collect();
    // Inner folders first, so that the outer ones are empty when their turn comes.
    creators
        .sort_by_key(|entry| Reverse(entry.change.path.components().count() - entry.new_folders));
    for entry in creators {
        files.remove_empty_parents(&entry.change.path, entry.new_folders);
    }
}

/// The right to write some files. Other tasks on them wait until it is dropped.
pub(crate) struct FileLocks {
    paths: BTreeSet<PathBuf>,
    _guards: Vec<LockGuard>,
}

/// Changes that are on disk and await a verdict. Nothing else writes to the workspace meanwhile.
#[must_use = "keep or restore it; otherwise it is rolled back only by the next recovery"]
pub(crate) struct Candidate<'a> {
    task: &'a Task,
    write: JournalledWrite,
    _workspace: LockGuard,
}

impl Task {
    /// Queues for `paths`, which are real paths. Afterwards none holds a dead process's candidate.
    pub(crate) async fn lock_files<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a Path>,
    ) -> Result<FileLocks, Failure> {
        let paths: BTreeSet<PathBuf> = paths.into_iter().map(Path::to_owned).collect();
        let mut guards = Vec::new();
        for path in paths.iter().take(MAX_FILE_LOCKS) {
            guards.push(self.lock(LockName::File(path.clone()), LockMode::Exclusive).await?);
        }
        self.recover_files(&paths).await?;
        Ok(FileLocks { paths, _guards: guards })
    }

    pub(crate) async fn lock(&self, name: LockName, mode: LockMode) -> Result<LockGuard, Failure> {
        Ok(self.unless_stopped(self.ports().locks.acquire(name, mode)).await??)
    }

    async fn lock_workspace(&self, mode: LockMode) -> Result<LockGuard, Failure> {
        self.lock(LockName::Workspace(self.engine.root().to_owned()), mode).await
    }

    /// Makes all of `changes` or none, with no gate. Each file must still hold its `before`.
    pub(crate) async fn write(
        &self,
        locks: &FileLocks,
        changes: Vec<FileChange>,
    ) -> Result<(), Failure> {
        self.write_latest(locks, || Ok(changes)).await
    }

    /// Like [`Task::write`], for changes that are best worked out after the wait for another
    /// task's gate, which can be long.
    pub(crate) async fn write_latest(
        &self,
        locks: &FileLocks,
        changes: impl FnOnce() -> Result<Vec<FileChange>, Failure>,
    ) -> Result<(), Failure> {
        let workspace = self.lock_workspace(LockMode::Shared).await?;
        let mut changes = changes()?;
        changes.retain(|change| !change.is_empty());
        let entries = self.entries(locks, changes);
        match entries.len() {
            0 => Ok(()),
            // One rename is whole by itself, which saves the sync that marks a write as kept.
            1 => self.journal_and_apply(entries, WriteState::Kept).map(drop),
            _ => {
                let write = self.journal_and_apply(entries, WriteState::Unproven)?;
                Candidate { task: self, write, _workspace: workspace }.keep()
            }
        }
    }

    /// Makes all of `changes` or none, for a gate to judge.
    pub(crate) async fn write_candidate(
        &self,
        locks: &FileLocks,
        changes: impl FnOnce() -> Result<Vec<FileChange>, Failure>,
    ) -> Result<Candidate<'_>, Failure> {
        let workspace = self.lock_workspace(LockMode::Exclusive).await?;
        // The gate must not judge what a dead process left behind.
        self.engine.roll_back_unproven()?.into_iter().for_each(|text| self.notice(text));
        let write =
            self.journal_and_apply(self.entries(locks, changes()?), WriteState::Unproven)?;
        Ok(Candidate { task: self, write, _workspace: workspace })
    }

    /// Journals changes that a command has already made, so that they can be undone.
    pub(crate) fn record_changes(&self, changes: Vec<FileChange>) -> Result<(), Failure> {
        let entries: Vec<_> =
            changes.into_iter().map(|change| JournalEntry { change, new_folders: 0 }).collect();
        if !entries.is_empty() {
            self.ports().ledger.journal(self.key, &entries, WriteState::Kept)?;
        }
        Ok(())
    }

    fn entries(&self, locks: &FileLocks, changes: Vec<FileChange>) -> Vec<JournalEntry> {
        debug_assert!(changes.iter().all(|change| locks.paths.contains(&change.path)));
        changes
            .into_iter()
            .map(|change| {
                let is_new = change.before.is_none();
                let new_folders =
                    if is_new { self.ports().files.missing_parents(&change.path) } else { 0 };
                JournalEntry { change, new_folders }
            })
            .collect()
    }

    fn journal_and_apply(
        &self,
        entries: Vec<JournalEntry>,
        state: WriteState,
    ) -> Result<JournalledWrite, Failure> {
        if self.is_stopped() {
            return Err(Failure::cancelled());
        }
        let key = self.ports().ledger.journal(self.key, &entries, state)?;
        let mut write =
            JournalledWrite { key, task: self.key, task_id: self.id.to_string(), entries };
        let files = &*self.ports().files;
        let changes: Vec<_> = write
            .entries
            .iter()
            .map(|entry| &entry.change)
            .filter(|change| !change.is_empty())
            .collect();
        let results = files.apply_all(&changes);
        let Some(error) = results.iter().find_map(|result| result.clone().err()) else {
            return Ok(write);
        };

        // A change that failed only at its last flush has landed all the same.
        let has_landed = |change: &FileChange| {
            file_at(files, &change.path).is_ok_and(|now| change.ends_at(now.as_ref()))
        };
        let unwritten: BTreeSet<PathBuf> = (changes.into_iter().zip(results))
            .filter(|(change, result)| match result {
                Ok(()) => false,
                Err(FileError::Changed(_)) => true,
                Err(_) => !has_landed(change),
            })
            .map(|(change, _)| change.path.clone())
            .collect();
        let all = write.entries.clone();
        write
            .entries
            .retain(|entry| !entry.change.is_empty() && !unwritten.contains(&entry.change.path));
        let rollback = self.engine.roll_back(&write, rollback::IfChanged::LeaveAlone);
        remove_new_folders(files, all.iter());
        Err(rollback.annotate(error.into()))
    }
}

impl Candidate<'_> {
    /// Lets the changes stand.
    pub(crate) fn keep(self) -> Result<(), Failure> {
        let can_be_undone = self.write.entries.iter().any(|entry| !entry.change.is_empty());
        let state = if can_be_undone { WriteState::Kept } else { WriteState::Restored };
        match self.task.ports().ledger.settle(self.write.key, state) {
            Ok(()) => Ok(()),
            // Recovery would take an unsettled write back later, after it had been reported as done.
            Err(error) => Err(self.restore().annotate(error.into())),
        }
    }

    /// Brings the originals back. A version that appeared during the gate is journalled first.
    pub(crate) fn restore(self) -> Rollback {
        self.task.engine.roll_back(&self.write, rollback::IfChanged::SaveAndRestore)
    }
}
