//! Short forms for queries, and how values are stored.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::types::{FromSql, FromSqlError};
use rusqlite::{Connection, Params, Row};

use crate::fault::Result;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Prefixes a statement with `family`: the keys of task `?1` and its descendants.
macro_rules! with_family {
    ($statement:literal) => {
        concat!(
            "WITH RECURSIVE family (key) AS (SELECT ?1 UNION ALL
                SELECT tasks.key FROM tasks JOIN family ON tasks.parent = family.key) ",
            $statement
        )
    };
}

/// Prefixes a statement with `lineage`: the keys of task `?1` and its ancestors.
macro_rules! with_lineage {
    ($statement:literal) => {
        concat!(
            "WITH RECURSIVE lineage (key) AS (SELECT ?1 UNION ALL
                SELECT parent FROM tasks JOIN lineage USING (key) WHERE parent IS NOT NULL) ",
            $statement
        )
    };
}

pub(crate) use {with_family, with_lineage};

/// Statements that are compiled once per connection.
pub(crate) trait Sql {
    /// Returns how many rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>>;

    fn values<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| Ok(row.get(0)?))
    }

    /// For a query that always has one row.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.values(sql, params)?.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }
}

/// Reads a column that holds the spelling of an enum's value.
pub(crate) fn named<T>(row: &Row, column: &str, from_name: fn(&str) -> Option<T>) -> Result<T> {
    let value = from_name(&row.get::<_, String>(column)?);
    Ok(value.ok_or(FromSqlError::InvalidType).map_err(rusqlite::Error::from)?)
}

pub(crate) fn path_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(crate) fn path_from(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(i64::MAX)
}

pub(crate) fn now() -> i64 {
    millis(SystemTime::now())
}

pub(crate) fn days_ago(days: u32) -> i64 {
    now() - (DAY * days).as_millis() as i64
}

/// Reads the column `json`.
pub(crate) fn json<T: serde::de::DeserializeOwned>(row: &Row) -> Result<T> {
    Ok(serde_json::from_str(&row.get::<_, String>("json")?)?)
}
