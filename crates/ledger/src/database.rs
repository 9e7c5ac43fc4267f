//! Opening the database, transactions, and durability.
//!
//! Commits go to SQLite's write-ahead log unsynced, which survives the death of a process. The few
//! that must survive a power cut sync the log afterwards, outside every lock, so that concurrent
//! writers share one flush of the disk.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::fault::{Fault, Result};
use crate::liveness::Liveness;
use crate::sql::Sql;
use crate::upkeep::Upkeep;
use crate::{Settings, schema};

pub(crate) const FILE_NAME: &str = "ledger.db";
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Database {
    connection: Mutex<Connection>,
    files: Arc<Files>,
    log: File,
    pub(crate) liveness: Arc<Liveness>,
    pub(crate) upkeep: Upkeep,
}

impl Database {
    pub(crate) fn open(folder: &Path, settings: Settings) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let liveness = Liveness::open(&folder.join("ledger.running"))?;
        let files = Files { path: folder.join(FILE_NAME), anchored: AtomicBool::new(false) };
        files.create()?;
        let mut connection = files.connect()?;
        schema::prepare(&mut connection, schema::MIGRATIONS)?;
        files.anchored.store(connection.value("SELECT anchored FROM meta", ())?, Ordering::Relaxed);
        Ok(Self {
            connection: Mutex::new(connection),
            log: File::open(files.log_path())?,
            files: Arc::new(files),
            liveness: Arc::new(liveness),
            upkeep: Upkeep::new(settings),
        })
    }

    /// Runs `work` on one consistent view.
    pub(crate) fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        work(&*lock(&self.connection).transaction()?)
    }

    /// Runs `work` as the only writer, and commits all of it or nothing.
    pub(crate) fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        // SQLite would go on writing to a log that nobody else can see.
        let current = self.files.log_path().metadata().ok().map(|log| log.ino());
        if current != Some(self.log.metadata()?.ino()) {
            return Err(Fault::Moved);
        }
        transact(&mut lock(&self.connection), work)
    }

    /// Like [`Self::write`], and the commit is on disk when this returns.
    pub(crate) fn write_durably<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let value = self.write(work)?;
        self.files.anchor()?;
        self.log.sync_data()?;
        Ok(value)
    }

    /// Starts upkeep if it is due. Call it just before a wait for a model, which hides its cost.
    pub(crate) fn tidy(&self) {
        self.upkeep.start_if_due(&lock(&self.connection), &self.files, &self.liveness);
    }
}

pub(crate) fn transact<T>(
    connection: &mut Connection,
    work: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // A newer depute may have migrated the ledger since this one opened it.
    schema::version(&transaction, schema::MIGRATIONS)?;
    let value = work(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

/// A panic rolls its transaction back, so what a poisoned lock guards is sound.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

/// The database on disk.
///
/// Closing any descriptor of the main file drops the locks that SQLite holds on it, for the whole
/// process. So none is closed here while a connection can be open.
pub(crate) struct Files {
    path: PathBuf,
    anchored: AtomicBool,
}

impl Files {
    /// SQLite would make the file readable by all. Its other files copy this one's mode.
    fn create(&self) -> Result<()> {
        static CREATING: Mutex<()> = Mutex::new(());
        let _creating = lock(&CREATING);
        match private_file().create_new(true).open(&self.path).map(drop) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(32);
        // Checkpoints are left to upkeep.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.execute_batch(
            "PRAGMA wal_autocheckpoint = 0;
             PRAGMA journal_size_limit = 1048576;
             PRAGMA checkpoint_fullfsync = ON;
             PRAGMA synchronous = NORMAL;
             PRAGMA foreign_keys = ON;
             PRAGMA temp_store = MEMORY;
             PRAGMA cache_size = -256;",
        )?;
        Ok(connection)
    }

    fn log_path(&self) -> PathBuf {
        self.path.with_extension("db-wal")
    }

    fn is_anchored(&self) -> bool {
        self.anchored.load(Ordering::Acquire)
    }

    /// A new ledger is made without a sync. Its log counts only once the main file and the folders
    /// that lead to it are on disk too.
    pub(crate) fn anchor(&self) -> Result<()> {
        static NEVER_CLOSED: Mutex<Vec<File>> = Mutex::new(Vec::new());
        if self.is_anchored() {
            return Ok(());
        }
        let mut never_closed = lock(&NEVER_CLOSED);
        if self.is_anchored() {
            return Ok(());
        }
        never_closed.push_mut(File::open(&self.path)?).sync_all()?;
        // As in SQLite, this is best effort: some file systems cannot sync a folder.
        for folder in self.path.ancestors().skip(1).take(2) {
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        self.anchored.store(true, Ordering::Release);
        Ok(())
    }
}
