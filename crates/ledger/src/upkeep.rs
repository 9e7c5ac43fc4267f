//! Checkpoints and retention, on a thread of their own so that no task waits for them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rusqlite::Connection;

use crate::database::{Files, lock, transact};
use crate::fault::Result;
use crate::liveness::Liveness;
use crate::sql::{Sql, days_ago, now};
use crate::{Settings, retention, tasks};

/// A process that starts alone reads the whole log, so it is kept to about this many pages.
const LOG_PAGES: i64 = 256;
/// How long upkeep waits for other connections. Writers wait behind it, and it can try again later.
const PATIENCE: Duration = Duration::from_millis(20);
/// The gap between batches, in which other writers get their turn.
const PAUSE: Duration = Duration::from_millis(25);

pub(crate) struct Upkeep {
    settings: Settings,
    thread: Mutex<Option<JoinHandle<()>>>,
    closing: Arc<AtomicBool>,
}

impl Upkeep {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { settings, thread: Mutex::default(), closing: Arc::default() }
    }

    /// Failures are dropped: upkeep stays due, and whatever stops it stops the next write too,
    /// which reports it.
    pub(crate) fn start_if_due(
        &self,
        connection: &Connection,
        files: &Arc<Files>,
        liveness: &Arc<Liveness>,
    ) {
        let mut thread = lock(&self.thread);
        let at_work = thread.as_ref().is_some_and(|thread| !thread.is_finished());
        if at_work || !is_due(connection).unwrap_or(false) {
            return;
        }
        let (files, settings, closing) = (files.clone(), self.settings, self.closing.clone());
        let liveness = liveness.clone();
        let work = move || drop(run(&files, &liveness, settings, &closing));
        *thread = thread::Builder::new().name("ledger-upkeep".into()).spawn(work).ok();
    }

    pub(crate) fn wait(&self) {
        if let Some(thread) = lock(&self.thread).take() {
            let _ = thread.join();
        }
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.closing.store(true, Ordering::Relaxed);
        self.wait();
    }
}

fn is_due(connection: &Connection) -> Result<bool> {
    let stale = "SELECT pruned_at NOT BETWEEN ?1 AND ?2 FROM meta";
    Ok(log_is_long(connection)? || connection.value(stale, (days_ago(1), now()))?)
}

fn log_is_long(connection: &Connection) -> Result<bool> {
    let pages: i64 = connection.query_row("PRAGMA wal_checkpoint(NOOP)", (), |row| row.get(1))?;
    Ok(pages > LOG_PAGES)
}

fn run(files: &Files, liveness: &Liveness, settings: Settings, closing: &AtomicBool) -> Result<()> {
    files.anchor()?;
    let mut connection = files.connect()?;
    connection.busy_timeout(PATIENCE)?;
    loop {
        if log_is_long(&connection)? {
            // The first does the copying and blocks nobody. The second lets the log start over.
            connection
                .execute_batch("PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(RESTART);")?;
        }
        // This write also pays for the sync that starts a new log.
        let more = transact(&mut connection, |connection| {
            tasks::mark_the_dead(connection, liveness)?;
            let more = retention::prune_batch(connection, settings)?;
            let pruned_at = if more { 0 } else { now() };
            connection.run("UPDATE meta SET anchored = 1, pruned_at = ?1", [pruned_at])?;
            Ok(more)
        })?;
        if !more || closing.load(Ordering::Relaxed) {
            return Ok(());
        }
        thread::sleep(PAUSE);
    }
}
