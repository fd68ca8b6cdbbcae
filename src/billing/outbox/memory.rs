//! What has been read from the source, and forgetting the oldest of it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rusqlite::Row;

use super::{Durability, Outbox, OutboxError};
use crate::source::tally::Tally;

/// The newest runs that are remembered, at about 20 bytes each.
const REMEMBERED_RUNS: u32 = 1_000_000;
/// However many runs ended within this, all are remembered.
pub(super) const REMEMBERED_SECONDS: i64 = 30 * 86_400;

impl Outbox {
    /// The earliest end of a run that can still be queued.
    pub fn floor(&self) -> Result<i64, OutboxError> {
        self.state("MAX(start, forgotten_before)")
    }

    /// Job ids of two clusters would be taken for each other.
    pub fn belong_to(&self, cluster: &str) -> Result<(), OutboxError> {
        match self.state::<Option<String>>("cluster")? {
            None => {
                self.write(Durability::Synced, |db| db.execute("UPDATE state SET cluster = ?", [cluster]).map(drop))
            }
            Some(own) if own == cluster => Ok(()),
            Some(own) => Err(OutboxError::Refused(format!(
                "{} belongs to the cluster {own}; give {cluster} a --state-dir of its own",
                self.path.display()
            ))),
        }
    }

    /// Those of `tallies`, which are in order, that differ from what was last read.
    pub fn unread(&self, mut tallies: Vec<Tally>) -> Result<Vec<Tally>, OutboxError> {
        let Some(first) = tallies.first() else { return Ok(tallies) };
        let of = |row: &Row| Ok(Tally { start: row.get(0)?, runs: row.get(1)?, digest: row.get(2)? });
        let sql = "SELECT start, runs, digest FROM tallies WHERE start >= ?";
        let read: BTreeSet<Tally> = self.read(|db| db.prepare_cached(sql)?.query_map([first.start], of)?.collect())?;
        tallies.retain(|tally| !read.contains(tally));
        Ok(tallies)
    }

    pub fn mark_read(&self, tallies: impl IntoIterator<Item = Tally>) -> Result<(), OutboxError> {
        self.write(Durability::Lazy, |db| {
            let mut mark = db.prepare_cached("INSERT OR REPLACE INTO tallies VALUES (?, ?, ?)")?;
            tallies.into_iter().try_for_each(|tally| mark.execute((tally.start, tally.runs, tally.digest)).map(drop))
        })
    }

    /// Forgets the oldest runs, and gives free space back. Call it only when every run since the floor is queued.
    pub fn tidy(&self) -> Result<(), OutboxError> {
        let kept_since = Timestamp::now().as_second() - REMEMBERED_SECONDS;
        self.write(Durability::Lazy, |db| db.execute("DELETE FROM incomplete WHERE since < ?", [kept_since]))?;
        self.forget(REMEMBERED_RUNS, kept_since)
    }

    pub(super) fn forget(&self, kept: u32, kept_since: i64) -> Result<(), OutboxError> {
        let excess = self.state::<u32>("remembered")?.saturating_sub(kept);
        // Forgetting reads the whole table, so it waits until it is worth that.
        if excess > kept / 10 {
            self.write(Durability::Synced, |db| {
                // A run ends after it was submitted, so this forgets no more than the excess.
                let nth = "SELECT submit FROM seen ORDER BY submit LIMIT 1 OFFSET ?";
                let cut = db.query_row(nth, [excess], |row| row.get::<_, i64>(0))?.min(kept_since);
                let forgotten = db.execute("DELETE FROM seen WHERE submit < ?1 AND ended < ?1", [cut])?;
                db.execute("DELETE FROM tallies WHERE start < ?", [cut])?;
                db.execute(
                    "UPDATE state SET remembered = remembered - ?1, forgotten_before = MAX(forgotten_before, ?2)
                     WHERE ?1 > 0",
                    (forgotten as i64, cut),
                )
            })?;
        }
        self.shrink()
    }

    pub fn shrink(&self) -> Result<(), OutboxError> {
        // It frees one page for each row that is asked of it.
        self.read(|db| db.pragma_query(None, "incremental_vacuum", |_| Ok(())))
    }
}
