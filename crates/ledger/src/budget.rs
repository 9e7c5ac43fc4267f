//! Stopping spend before it happens.

use depute_protocol::{Attempt, FailureClass, LedgerError, TaskKey};
use rusqlite::Connection;

use crate::fault::Result;
use crate::settings::is_amount;
use crate::sql::Sql;
use crate::tasks::root_of;
use crate::{Budget, Ledger};

/// Absorbs the rounding in sums of prices.
const ROUNDING_USD: f64 = 1e-9;

/// Why a model may not be called. A cheaper or free provider may still be.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BudgetError {
    /// The call could pass a limit.
    #[error(
        "the call could cost ${estimated_usd:.4}, and ${used_usd:.4} of the ${limit_usd} in \
         budget.{key} is spent or held for calls in flight; raise it, or use a cheaper provider"
    )]
    Exceeded {
        /// The limit's key under `[budget]`.
        key: &'static str,
        /// The limit.
        limit_usd: f64,
        /// What counts against it already.
        used_usd: f64,
        /// The estimate for this call.
        estimated_usd: f64,
    },
    /// The call has no price to hold against a limit.
    #[error(
        "a budget is set and the model's price is unknown; add it to the provider's `prices` in \
         the config, with zeros if it is free"
    )]
    UnknownPrice,
    /// The ledger could not be used.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

impl Ledger {
    /// The limits that [`Self::reserve`] holds to.
    pub fn budget(&self) -> Budget {
        self.0.budget
    }

    /// Asks to make one model call that costs at most `estimated_usd`: `Some(0.0)` if it is not
    /// paid by the token, `None` if its price is unknown. With no budget, this touches nothing.
    ///
    /// The estimate counts as spent, for every process, until [`Self::record_attempt`] brings the
    /// true cost or [`Self::release`] withdraws it. If neither comes, it stays counted, since the
    /// call may have been billed.
    pub fn reserve(&self, task: TaskKey, estimated_usd: Option<f64>) -> Result<(), BudgetError> {
        let budget = self.budget();
        if !budget.is_set() {
            return Ok(());
        }
        let usd = estimated_usd.filter(|usd| is_amount(*usd)).ok_or(BudgetError::UnknownPrice)?;
        self.write(|connection| {
            let root = root_of(connection, task)?;
            if let Some(refusal) = refusal(connection, budget, root, usd)? {
                return Ok(Err(refusal));
            }
            connection.run(
                "INSERT INTO reservations (task, root, in_flight, day, usd)
                 VALUES (?, ?, 1, date('now', 'localtime'), ?)",
                (task.0, root, usd),
            )?;
            Ok(Ok(()))
        })?
    }

    /// Withdraws the last reservation of `task`, for a call that was never made.
    pub fn release(&self, task: TaskKey) -> Result<(), LedgerError> {
        if !self.budget().is_set() {
            return Ok(());
        }
        self.write(|connection| close_reservation(connection, task, false))
    }
}

fn refusal(
    connection: &Connection,
    budget: Budget,
    root: i64,
    estimated_usd: f64,
) -> Result<Option<BudgetError>> {
    let by_task: f64 = connection.value(
        "SELECT cost_usd + (SELECT total(usd) FROM reservations WHERE root = ?1)
         FROM tasks WHERE key = ?1",
        [root],
    )?;
    let limits = [
        ("per_task_usd", budget.per_task_usd, by_task),
        ("per_day_usd", budget.per_day_usd, used_today(connection)?),
    ];
    Ok(limits.into_iter().find_map(|(key, limit, used_usd)| {
        let limit_usd = limit?;
        let exceeds = estimated_usd > 0.0 && used_usd + estimated_usd > limit_usd + ROUNDING_USD;
        exceeds.then_some(BudgetError::Exceeded { key, limit_usd, used_usd, estimated_usd })
    }))
}

/// A call that began before midnight and is still in flight will be billed to today.
pub(crate) fn used_today(connection: &Connection) -> Result<f64> {
    connection.value(
        "SELECT (SELECT total(cost_usd) FROM spend WHERE day = date('now', 'localtime'))
              + (SELECT total(usd) FROM reservations WHERE day = date('now', 'localtime')
                 OR in_flight AND task IN (SELECT key FROM tasks WHERE status = 'running'))",
        (),
    )
}

/// Whether the estimate has to stand in for a cost that the attempt does not show.
pub(crate) fn cost_is_hidden(attempt: &Attempt) -> bool {
    let no_tokens = attempt.usage.prompt_tokens() == 0 && attempt.usage.output_tokens == 0;
    match attempt.failure.as_ref().map(|failure| failure.class) {
        Some(FailureClass::Timeout | FailureClass::Cancelled) if no_tokens => true,
        Some(_) if no_tokens => false,
        _ => attempt.cost_usd.is_none(),
    }
}

pub(crate) fn close_reservation(connection: &Connection, task: TaskKey, keep: bool) -> Result<()> {
    let last = "SELECT max(key) FROM reservations WHERE task = ?1 AND in_flight";
    let Some(key) = connection.value::<Option<i64>>(last, [task.0])? else { return Ok(()) };
    let close = if keep {
        "UPDATE reservations SET in_flight = 0 WHERE key = ?1"
    } else {
        "DELETE FROM reservations WHERE key = ?1"
    };
    connection.run(close, [key]).map(drop)
}
