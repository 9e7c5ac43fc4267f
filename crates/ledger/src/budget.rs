//! Stopping spend before it happens.

use depute_protocol::{Attempt, BudgetError, FailureClass, Quote, TaskKey};
use rusqlite::Connection;

use crate::fault::Result;
use crate::settings::is_amount;
use crate::sql::{Sql, with_family};
use crate::tasks::{mark_the_dead, root_of};
use crate::{Budget, Ledger};

/// Absorbs the rounding in sums of prices.
const ROUNDING_USD: f64 = 1e-9;

/// Selects what some reservations count as spent, and what they hold while their calls last.
macro_rules! reserved_where {
    ($condition:literal) => {
        concat!(
            "SELECT total(iif(is_live, 0, usd)), total(iif(is_live, usd + extra_usd, 0))
             FROM (SELECT *, in_flight AND task IN (SELECT key FROM tasks WHERE status = 'running')
                AS is_live FROM reservations)
             WHERE ",
            $condition
        )
    };
}

impl Ledger {
    /// The limits that [`Self::reserve`] holds to.
    pub fn budget(&self) -> Budget {
        self.0.budget
    }

    /// Asks to make one model call, whose price is unknown if there is no `quote`. Gives the most
    /// that the call may cost. With no budget, that is infinite and this touches nothing.
    ///
    /// That much is held, for every process, until [`Self::record_attempt`] brings the true cost.
    /// If none comes, the quote's least stays counted, since the call may have been billed.
    pub fn reserve(&self, task: TaskKey, quote: Option<Quote>) -> Result<f64, BudgetError> {
        let budget = self.budget();
        if !budget.is_set() {
            return Ok(f64::INFINITY);
        }
        let is_priced = |it: &Quote| [it.least_usd, it.ample_usd, it.most_usd].map(is_amount);
        let quote = quote.filter(|it| is_priced(it) == [true; 3]);
        let quote = quote.ok_or(BudgetError::UnknownPrice)?;
        self.with(|database| {
            database.write(|connection| {
                // The calls of a killed process will never end, so nobody may wait for them.
                mark_the_dead(connection, &database.liveness)?;
                let root = root_of(connection, task)?;
                let granted = grant(&limits(connection, budget, root)?, quote);
                if let Ok(usd) = granted {
                    connection.run(
                        "INSERT INTO reservations (task, root, in_flight, day, usd, extra_usd)
                         VALUES (?, ?, 1, date('now', 'localtime'), ?, ?)",
                        (task.0, root, quote.least_usd, usd - quote.least_usd),
                    )?;
                }
                Ok(granted)
            })
        })?
    }
}

/// One limit, as it stands.
struct Limit {
    key: &'static str,
    usd: f64,
    used: Used,
    /// How many tasks may want a part of what is left.
    claimants: u32,
}

/// What counts against a limit.
pub(crate) struct Used {
    pub spent_usd: f64,
    /// For calls in flight.
    pub held_usd: f64,
}

/// A call gets a fair share of what is free, and waits for others sooner than risk a cut reply.
fn grant(limits: &[Limit], quote: Quote) -> Result<f64, BudgetError> {
    let mut granted = Ok(quote.most_usd);
    if quote.most_usd == 0.0 {
        return granted;
    }
    for &Limit { key, usd: limit_usd, used: Used { spent_usd, held_usd }, claimants } in limits {
        let left_usd = limit_usd - spent_usd;
        let free_usd = left_usd - held_usd;
        if quote.least_usd > left_usd + ROUNDING_USD {
            let needed_usd = quote.least_usd;
            return Err(BudgetError::Exceeded { key, limit_usd, spent_usd, needed_usd });
        }
        if held_usd > 0.0 && quote.ample_usd > free_usd + ROUNDING_USD {
            granted = Err(BudgetError::Held { key, held_usd, left_usd });
        }
        let share = (free_usd / f64::from(claimants.max(1))).max(quote.ample_usd).min(free_usd);
        granted = granted.map(|usd| usd.min(share).max(quote.least_usd));
    }
    granted
}

fn limits(connection: &Connection, budget: Budget, root: i64) -> Result<Vec<Limit>> {
    let mut limits = Vec::new();
    if let Some(usd) = budget.per_task_usd {
        let cost = connection.value("SELECT cost_usd FROM tasks WHERE key = ?1", [root])?;
        let used = used(connection, cost, reserved_where!("root = ?1"), [root])?;
        let running = with_family!(
            "SELECT count(*) FROM family CROSS JOIN tasks USING (key) WHERE status = 'running'"
        );
        let claimants = connection.value(running, [root])?;
        limits.push(Limit { key: "per_task_usd", usd, used, claimants });
    }
    if let Some(usd) = budget.per_day_usd {
        // One more, so that a task that starts later need not wait.
        let running = "SELECT count(*) + 1 FROM tasks WHERE status = 'running'";
        let (used, claimants) = (used_today(connection)?, connection.value(running, ())?);
        limits.push(Limit { key: "per_day_usd", usd, used, claimants });
    }
    Ok(limits)
}

/// A call that began before midnight and is still in flight will be billed to today.
pub(crate) fn used_today(connection: &Connection) -> Result<Used> {
    let today = "SELECT total(cost_usd) FROM spend WHERE day = date('now', 'localtime')";
    let reserved = reserved_where!("is_live OR day = date('now', 'localtime')");
    used(connection, connection.value(today, ())?, reserved, ())
}

fn used(
    connection: &Connection,
    cost_usd: f64,
    reserved: &str,
    params: impl rusqlite::Params,
) -> Result<Used> {
    let (estimated_usd, held_usd): (f64, f64) =
        connection.prepare_cached(reserved)?.query_row(params, |row| row.try_into())?;
    Ok(Used { spent_usd: cost_usd + estimated_usd, held_usd })
}

/// Ends the reservation that `attempt` was made under. Its estimate stays if it has to stand in for
/// a cost that the attempt does not show.
pub(crate) fn close_reservation(
    connection: &Connection,
    task: TaskKey,
    attempt: &Attempt,
) -> Result<()> {
    let last = "SELECT max(key) FROM reservations WHERE task = ?1 AND in_flight";
    let Some(key) = connection.value::<Option<i64>>(last, [task.0])? else { return Ok(()) };
    let close = if cost_is_hidden(attempt) {
        "UPDATE reservations SET in_flight = 0 WHERE key = ?1"
    } else {
        "DELETE FROM reservations WHERE key = ?1"
    };
    connection.run(close, [key]).map(drop)
}

fn cost_is_hidden(attempt: &Attempt) -> bool {
    let no_tokens = attempt.usage.prompt_tokens() == 0 && attempt.usage.output_tokens == 0;
    match attempt.failure.as_ref().map(|failure| failure.class) {
        Some(FailureClass::Timeout | FailureClass::Cancelled) if no_tokens => true,
        Some(_) if no_tokens => false,
        _ => attempt.cost_usd.is_none(),
    }
}
