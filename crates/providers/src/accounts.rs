//! What the registry needs to share with other processes: money and provider health.

use std::sync::Mutex;
use std::time::SystemTime;

use depute_protocol::{Attempt, BudgetError, Quote, Rest, TaskKey};

use crate::locked;

/// Budgets, the record of attempts, and rests. Each method returns within the time of a disk
/// operation. An error is a text that names the cause and the next step.
pub trait Accounts: Send + Sync {
    /// Whether spend is limited. If not, nothing is reserved.
    fn has_budget(&self) -> bool;

    /// Asks to make one attempt, whose price is unknown if there is no `quote`. Gives the most that
    /// it may cost, in USD.
    fn reserve(&self, task: TaskKey, quote: Option<Quote>) -> Result<f64, BudgetError>;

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

/// Accounts with no budget and no record, whose rests last as long as the process.
#[derive(Default)]
pub struct NoAccounts(Mutex<Vec<Rest>>);

impl Accounts for NoAccounts {
    fn has_budget(&self) -> bool {
        false
    }

    fn reserve(&self, _: TaskKey, _: Option<Quote>) -> Result<f64, BudgetError> {
        Ok(f64::INFINITY)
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
