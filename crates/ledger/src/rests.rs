//! Providers that are left alone for a while after a failure.

use std::time::{Duration, UNIX_EPOCH};

use depute_protocol::{FailureClass, LedgerError, Rest};

use crate::Ledger;
use crate::sql::{Sql, millis, named, now};

impl Ledger {
    /// Rests a provider. Of two rests, the one that ends later stands.
    pub fn rest(&self, rest: &Rest) -> Result<(), LedgerError> {
        let upsert = "INSERT INTO rests VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT DO UPDATE SET until = ?2, class = ?3, message = ?4 WHERE ?2 >= until";
        let values = (&rest.key, millis(rest.until), rest.class.name(), &rest.message);
        self.write(|connection| connection.run(upsert, values).map(drop))
    }

    /// The rests that have not ended, by provider.
    pub fn rests(&self) -> Result<Vec<Rest>, LedgerError> {
        let current = "SELECT * FROM rests WHERE until > ?1 ORDER BY provider_id";
        self.read(|connection| {
            connection.rows(current, [now()], |row| {
                let until: i64 = row.get("until")?;
                Ok(Rest {
                    key: row.get("provider_id")?,
                    until: UNIX_EPOCH + Duration::from_millis(until.unsigned_abs()),
                    class: named(row, "class", FailureClass::from_name)?,
                    message: row.get("message")?,
                })
            })
        })
    }

    /// Ends a provider's rest, if it has one.
    pub fn clear_rest(&self, key: &str) -> Result<(), LedgerError> {
        let clear = "DELETE FROM rests WHERE provider_id = ?1";
        self.write(|connection| connection.run(clear, [key]).map(drop))
    }
}
