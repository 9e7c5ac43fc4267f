//! Rolling back what a killed process left unproven.
//!
//! A live process holds the workspace lock from an unproven write to its verdict, so whoever holds
//! that lock alone knows that every unproven write is a dead one's.

use std::collections::BTreeSet;
use std::path::PathBuf;

use depute_protocol::{LockMode, LockName};

use super::rollback::IfChanged;
use crate::checked_path::shown;
use crate::task::Task;
use crate::{Engine, Failure};

impl Engine {
    /// Restores the files of tasks that were killed during a gate, if the workspace lock is free.
    /// Gives a line for the user about each.
    pub fn recover(&self) -> Result<Vec<String>, Failure> {
        if self.ports.ledger.unproven_writes(self.root())?.is_empty() {
            return Ok(Vec::new());
        }
        let workspace = LockName::Workspace(self.root().to_owned());
        match self.ports.locks.try_acquire(workspace, LockMode::Exclusive)? {
            Some(_guard) => self.roll_back_unproven(),
            None => Ok(Vec::new()),
        }
    }

    /// The caller holds the workspace lock exclusively.
    pub(super) fn roll_back_unproven(&self) -> Result<Vec<String>, Failure> {
        let mut lines = Vec::new();
        for write in self.ports.ledger.unproven_writes(self.root())?.iter().rev() {
            let rollback = self.roll_back(write, IfChanged::LeaveAlone);
            let mut line = format!("task {} ended before its write was proven", write.task_id);
            if !rollback.incomplete {
                let paths: Vec<_> = write
                    .entries
                    .iter()
                    .map(|entry| shown(self.root(), &entry.change.path))
                    .collect();
                line = format!("{line}; restored {}", paths.join(", "));
            }
            lines.push(line);
            lines.extend(rollback.notes);
        }
        Ok(lines)
    }
}

impl Task {
    /// The caller holds the locks of `paths`, so an unproven write to one of them is a dead one's.
    pub(super) async fn recover_files(&self, paths: &BTreeSet<PathBuf>) -> Result<(), Failure> {
        let unproven = self.ports().ledger.unproven_writes(self.engine.root())?;
        let mut entries = unproven.iter().flat_map(|write| &write.entries);
        let lines = if entries.any(|entry| paths.contains(&entry.change.path)) {
            let _guard = self.lock_workspace(LockMode::Exclusive).await?;
            self.engine.roll_back_unproven()?
        } else if unproven.is_empty() {
            return Ok(());
        } else {
            self.engine.recover()?
        };
        lines.into_iter().for_each(|text| self.notice(text));
        Ok(())
    }
}
