//! Saved conversations.

use std::path::Path;

use depute_protocol::{LedgerError, Message};
use rusqlite::Row;

use crate::Ledger;
use crate::sql::{Sql, json, now, path_bytes};

impl Ledger {
    /// Adds to the conversation with this id in `workspace`, starting it if it is new.
    pub fn append_messages(
        &self,
        workspace: &Path,
        conversation: &str,
        messages: &[Message],
    ) -> Result<(), LedgerError> {
        self.with(|database| {
            database.write(|connection| {
                let key: i64 = connection.value(
                    "INSERT INTO conversations (workspace, id, at, recency)
                     VALUES (?1, ?2, ?3, (SELECT coalesce(max(key), 0) + 1 FROM messages))
                     ON CONFLICT DO UPDATE SET at = excluded.at, recency = excluded.recency
                     RETURNING key",
                    (path_bytes(workspace), conversation, now()),
                )?;
                for message in messages {
                    connection.run(
                        "INSERT INTO messages (conversation, json) VALUES (?, ?)",
                        (key, serde_json::to_string(message)?),
                    )?;
                }
                Ok(())
            })?;
            database.tidy();
            Ok(())
        })
    }

    /// The id and messages of the conversation in `workspace` that was added to last.
    pub fn last_conversation(
        &self,
        workspace: &Path,
    ) -> Result<Option<(String, Vec<Message>)>, LedgerError> {
        self.read(|connection| {
            let last = "SELECT key, id FROM conversations WHERE workspace = ?1
                ORDER BY recency DESC, key DESC LIMIT 1";
            let messages = "SELECT json FROM messages WHERE conversation = ?1 ORDER BY key";
            let load = |row: &Row| {
                Ok((row.get("id")?, connection.rows(messages, [row.get::<_, i64>("key")?], json)?))
            };
            Ok(connection.rows(last, [path_bytes(workspace)], load)?.pop())
        })
    }
}
