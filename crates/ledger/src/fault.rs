//! What can go wrong, and how it is explained.

use std::io::{self, ErrorKind};
use std::path::Path;

use depute_protocol::LedgerError;
use rusqlite::ErrorCode;

use crate::database::FILE_NAME;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("it has format {found}, and this depute reads up to format {known}")]
    Newer { found: u32, known: u32 },
    #[error("it was moved or deleted while this process had it open")]
    Moved,
    #[error(transparent)]
    Explained(#[from] LedgerError),
}

const FULL: &str = "Free some space on its disk, or set DEPUTE_STATE_DIR to a folder on another.";
const UNWRITABLE: &str = "Make its folder and files writable, or set DEPUTE_STATE_DIR to a folder \
    that is. Inside another program's sandbox, allow writes to that folder.";
const DAMAGED: &str = "It is damaged. Move the ledger.db* files elsewhere, and depute starts a new \
    ledger; earlier tasks can then not be undone.";
const BUSY: &str = "Another process has kept it locked. End that process, and try again.";
const NEWER: &str = "Upgrade depute, or set DEPUTE_STATE_DIR to another folder.";
const OTHER: &str = "Check that its disk works and has free space, or set DEPUTE_STATE_DIR to \
    another folder.";

impl Fault {
    pub(crate) fn explain(self, folder: &Path) -> LedgerError {
        let remedy = match &self {
            Self::Explained(error) => return error.clone(),
            Self::Newer { .. } => NEWER,
            Self::Moved => "Restart depute, or the MCP host that runs it.",
            Self::Json(_) => DAMAGED,
            Self::Io(error) => match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => FULL,
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => UNWRITABLE,
                ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
                    "A file is where its folder should be. Set DEPUTE_STATE_DIR to a folder."
                }
                _ => OTHER,
            },
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => FULL,
                Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                    UNWRITABLE
                }
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => DAMAGED,
                Some(ErrorCode::DatabaseBusy) => BUSY,
                _ => OTHER,
            },
        };
        let path = folder.join(FILE_NAME);
        LedgerError::Other(format!("cannot use the ledger {}: {self}. {remedy}", path.display()))
    }

    pub(crate) fn is_busy(&self) -> bool {
        matches!(self, Self::Sqlite(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }
}
