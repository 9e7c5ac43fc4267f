//! Waiting for and stopping tasks by name, whichever process runs them.

use std::time::Duration;

use depute_protocol::{TaskKey, TaskStatus};
use serde_json::json;

use crate::{Answer, Engine, ErrorCode, Failure};

const POLL: Duration = Duration::from_millis(25);
/// Enough for a task to end its processes and restore its files.
const STOP_WAIT: Duration = Duration::from_secs(10);

impl Engine {
    /// The tasks that a `task_id` or `wave_id` names.
    pub(crate) fn find(&self, id: &str) -> Result<Vec<(TaskKey, TaskStatus)>, Failure> {
        let found = self.ports.ledger.find(self.root(), Some(id))?;
        if found.is_empty() {
            let details = format!(
                "this workspace has no task or wave named {id:?}; list_subtasks or `depute tasks` lists them"
            );
            return Err(Failure::new(ErrorCode::UnknownTask, details));
        }
        Ok(found)
    }

    fn running_under(&self, id: &str) -> Result<Vec<TaskKey>, Failure> {
        let running =
            self.find(id)?.into_iter().filter(|(_, status)| *status == TaskStatus::Running);
        Ok(running.map(|(key, _)| key).collect())
    }

    /// Waits up to `limit` for a task or wave to end, and tells whether it has.
    pub async fn wait_for(&self, id: &str, limit: Duration) -> Result<bool, Failure> {
        let deadline = tokio::time::Instant::now() + limit;
        while !self.running_under(id)?.is_empty() {
            if tokio::time::Instant::now() >= deadline {
                return Ok(false);
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(true)
    }

    /// Ends a task or wave and its processes. What it had not yet proven is restored.
    pub async fn stop(&self, id: &str) -> Answer {
        let running = self.running_under(id)?;
        for key in &running {
            let local = self.running().get(key).cloned();
            match local {
                Some(cancel) => cancel.cancel(),
                None => self.ports.ledger.request_stop(*key)?,
            }
        }
        let status = if running.is_empty() {
            "already_stopped"
        } else if self.wait_for(id, STOP_WAIT).await? {
            "stopped"
        } else {
            "cancellation_requested"
        };
        Ok(json!({ "task_id": id, "status": status }))
    }
}
