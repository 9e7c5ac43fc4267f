//! Providers that are left alone for a while after a failure.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use depute_protocol::{FailureClass, LedgerError};

use crate::Ledger;
use crate::sql::{Sql, millis, named, now};

/// A provider that no process should call for now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rest {
    /// The provider's id.
    pub provider_id: String,
    /// When it may be called again. Stored to the millisecond.
    pub until: SystemTime,
    /// The kind of failure that caused the rest.
    pub class: FailureClass,
    /// What the provider said.
    pub message: String,
}

impl Ledger {
    /// Rests a provider. Of two rests, the one that ends later stands.
    pub fn rest(&self, rest: &Rest) -> Result<(), LedgerError> {
        let upsert = "INSERT INTO rests VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT DO UPDATE SET until = ?2, class = ?3, message = ?4 WHERE ?2 >= until";
        let values = (&rest.provider_id, millis(rest.until), rest.class.name(), &rest.message);
        self.write(|connection| connection.run(upsert, values).map(drop))
    }

    /// The rests that have not ended, by provider.
    pub fn rests(&self) -> Result<Vec<Rest>, LedgerError> {
        let current = "SELECT * FROM rests WHERE until > ?1 ORDER BY provider_id";
        self.read(|connection| {
            connection.rows(current, [now()], |row| {
                let until: i64 = row.get("until")?;
                Ok(Rest {
                    provider_id: row.get("provider_id")?,
                    until: UNIX_EPOCH + Duration::from_millis(until.unsigned_abs()),
                    class: named(row, "class", FailureClass::from_name)?,
                    message: row.get("message")?,
                })
            })
        })
    }

    /// Ends a provider's rest, if it has one.
    pub fn clear_rest(&self, provider_id: &str) -> Result<(), LedgerError> {
        let clear = "DELETE FROM rests WHERE provider_id = ?1";
        self.write(|connection| connection.run(clear, [provider_id]).map(drop))
    }
}
