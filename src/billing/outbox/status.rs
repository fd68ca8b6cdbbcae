//! What the outbox can say of itself.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::Row;
use rusqlite::types::Type;

use super::{CAPACITY, Durability, INCOMPLETE_SECONDS, Outbox, OutboxError};
use crate::billing::endpoint::Destination;

/// Times are epoch seconds.
pub struct Status {
    pub cluster: Option<String>,
    pub destination: Destination,
    pub start: i64,
    pub sent: i64,
    pub waiting: u32,
    pub rejected: u32,
    /// Runs that are held back until Slurm has recorded them in full.
    pub incomplete: u32,
    /// Its key, and when it was queued.
    pub oldest_waiting: Option<Incident>,
    /// When the source last answered.
    pub looked_at: Option<i64>,
    pub last_error: Option<Incident>,
}

#[derive(Debug, PartialEq)]
pub struct Incident {
    pub time: i64,
    pub text: String,
}

impl Status {
    /// Whether more runs may be waiting in Slurm's database than are counted here.
    pub fn is_full(&self) -> bool {
        self.waiting + self.rejected >= CAPACITY
    }

    fn of(row: &Row) -> rusqlite::Result<Self> {
        let incident = |time: &str, text: &str| -> rusqlite::Result<_> {
            Ok(row.get::<_, Option<_>>(time)?.zip(row.get(text)?).map(|(time, text)| Incident { time, text }))
        };
        Ok(Self {
            cluster: row.get("cluster")?,
            destination: serde_json::from_str(&row.get::<_, String>("destination")?)
                .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))?,
            start: row.get("start")?,
            sent: row.get("sent")?,
            waiting: row.get("waiting")?,
            rejected: row.get("rejected")?,
            incomplete: row.get("incomplete")?,
            oldest_waiting: incident("queued", "key")?,
            looked_at: row.get("looked_at")?,
            last_error: incident("error_time", "error")?,
        })
    }
}

impl Outbox {
    /// `None` if nothing has ever been sent from this folder.
    pub fn status_in(state_folder: &Path) -> Result<Option<Status>, OutboxError> {
        Self::existing(state_folder)?.as_ref().map(Self::status).transpose()
    }

    pub fn status(&self) -> Result<Status, OutboxError> {
        let sql = "SELECT *, (SELECT COUNT(*) FROM waiting) AS waiting, (SELECT COUNT(*) FROM rejected) AS rejected,
                       (SELECT COUNT(*) FROM incomplete WHERE since > unixepoch() - ?) AS incomplete
                   FROM state LEFT JOIN (SELECT key, queued FROM waiting ORDER BY id LIMIT 1)";
        self.read(|db| db.query_row(sql, [INCOMPLETE_SECONDS], Status::of))
    }

    pub fn note_look(&self) -> Result<(), OutboxError> {
        let now = Timestamp::now().as_second();
        self.write(Durability::Lazy, |db| db.execute("UPDATE state SET looked_at = ?", [now]).map(drop))
    }

    pub fn note_error(&self, text: &str) -> Result<(), OutboxError> {
        let values = (text, Timestamp::now().as_second());
        self.write(Durability::Lazy, |db| db.execute("UPDATE state SET error = ?, error_time = ?", values).map(drop))
    }
}
