//! What the registry needs to share with other processes: money and provider health.

use std::sync::Mutex;
use std::time::SystemTime;

use depute_protocol::{Attempt, FailureClass, TaskKey};

use crate::locked;

/// Budgets, the record of attempts, and rests. Each method returns within the time of a disk
/// operation. An error is a text that names the cause and the next step.
pub trait Accounts: Send + Sync {
    /// Asks to spend about this much on one attempt. `None` is an unknown price.
    fn reserve(&self, task: TaskKey, estimated_usd: Option<f64>) -> Result<(), String>;

    /// Records an attempt in place of its reservation. It follows every reservation, even when the
    /// attempt is cancelled.
    fn record(&self, task: TaskKey, attempt: &Attempt) -> Result<(), String>;

    /// The rests that have not ended.
    fn rests(&self) -> Vec<Rest>;

    /// Starts a rest.
    fn rest(&self, rest: Rest);

    /// Ends the rest with this key.
    fn wake(&self, key: &str);
}

/// A provider that is left alone for a while.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rest {
    /// The provider's id and a short digest of its address and key, so a new key ends the rest.
    pub key: String,
    /// When the rest ends.
    pub until: SystemTime,
    /// The kind of failure that caused it.
    pub class: FailureClass,
    /// What the provider said.
    pub message: String,
}

/// Accounts with no budget and no record, whose rests last as long as the process.
#[derive(Default)]
pub struct NoAccounts(Mutex<Vec<Rest>>);

impl Accounts for NoAccounts {
    fn reserve(&self, _: TaskKey, _: Option<f64>) -> Result<(), String> {
        Ok(())
    }

    fn record(&self, _: TaskKey, _: &Attempt) -> Result<(), String> {
        Ok(())
    }

    fn rests(&self) -> Vec<Rest> {
        let now = SystemTime::now();
        locked(&self.0).iter().filter(|rest| rest.until > now).cloned().collect()
    }

    fn rest(&self, rest: Rest) {
        self.wake(&rest.key);
        locked(&self.0).push(rest);
    }

    fn wake(&self, key: &str) {
        locked(&self.0).retain(|rest| rest.key != key);
    }
}
