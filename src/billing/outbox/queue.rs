//! A record's way through the outbox: queued once, and then sent or set aside.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row};

use super::memory::REMEMBERED_SECONDS;
use super::{CAPACITY, Durability, INCOMPLETE_SECONDS, Outbox, OutboxError};
use crate::billing::record::Sealed;

pub struct Waiting {
    pub id: i64,
    pub key: String,
    pub body: String,
}

impl Waiting {
    pub(super) fn of(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { id: row.get("id")?, key: row.get("key")?, body: row.get("body")? })
    }
}

/// The endpoint's last word on a waiting record.
pub struct Answer {
    pub id: i64,
    /// `None` if it was accepted.
    pub rejection: Option<String>,
}

pub struct Rejected {
    pub key: String,
    pub body: String,
    pub answer: String,
}

pub struct Queued {
    pub added: u32,
    /// The ends of the incomplete runs, which must be offered again.
    pub held_back: Vec<i64>,
}

/// The wait counts from our first sight of it, since after an outage the end is old and the rest still on its way.
fn may_be_completed(db: &Connection, record: &Sealed, now: i64) -> rusqlite::Result<bool> {
    let run = (record.submit, record.job_id);
    if record.end < now - REMEMBERED_SECONDS
        || db.prepare_cached("SELECT 1 FROM seen WHERE submit = ? AND job_id = ?")?.exists(run)?
    {
        return Ok(false);
    }
    db.prepare_cached("INSERT OR IGNORE INTO incomplete VALUES (?, ?, ?)")?.execute((run.0, run.1, now))?;
    let since: i64 =
        db.query_row("SELECT since FROM incomplete WHERE submit = ? AND job_id = ?", run, |row| row.get(0))?;
    Ok(now - since < INCOMPLETE_SECONDS)
}

impl Outbox {
    /// Queues the records of runs that were never queued before.
    pub fn queue(&self, records: &[Sealed]) -> Result<Queued, OutboxError> {
        let now = Timestamp::now().as_second();
        // Synced before any of them can be sent, so that no power failure leads to another body under the same key.
        self.write(Durability::Synced, |db| {
            let mut remember = db.prepare_cached("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)")?;
            let mut add = db.prepare_cached("INSERT INTO waiting (key, queued, body) VALUES (?, ?, ?)")?;
            let (mut added, mut held_back) = (0, Vec::new());
            for record in records {
                if record.is_incomplete && may_be_completed(db, record, now)? {
                    held_back.push(record.end);
                } else if remember.execute((record.submit, record.job_id, record.end))? == 1 {
                    add.execute((&record.key, now, &record.body))?;
                    added += 1;
                }
            }
            db.execute("UPDATE state SET remembered = remembered + ?1, held = held + ?1 WHERE ?1 > 0", [added])?;
            db.execute(
                "DELETE FROM incomplete AS it WHERE EXISTS (SELECT 1 FROM seen WHERE (submit, job_id) = (it.submit, it.job_id))",
                [],
            )?;
            Ok(Queued { added, held_back })
        })
    }

    /// When an incomplete run was last found; 0 if there is none.
    pub fn latest_incomplete(&self) -> Result<i64, OutboxError> {
        self.state("(SELECT COALESCE(MAX(since), 0) FROM incomplete)")
    }

    pub fn is_full(&self) -> Result<bool, OutboxError> {
        Ok(self.state::<u32>("held")? >= CAPACITY)
    }

    /// The first waiting record with this id or a later one.
    pub fn waiting_from(&self, id: i64) -> Result<Option<Waiting>, OutboxError> {
        let sql = "SELECT id, key, body FROM waiting WHERE id >= ? ORDER BY id LIMIT 1";
        self.read(|db| db.prepare_cached(sql)?.query_row([id], Waiting::of).optional())
    }

    /// Not synced: if a power failure takes these answers, the records are sent again.
    pub fn settle(&self, answers: &[Answer]) -> Result<(), OutboxError> {
        self.write(Durability::Lazy, |db| {
            let mut sent = 0;
            for Answer { id, rejection } in answers {
                let set_aside = "INSERT INTO rejected SELECT id, key, body, ? FROM waiting WHERE id = ?";
                match rejection {
                    Some(answer) => drop(db.prepare_cached(set_aside)?.execute((answer, id))?),
                    None => sent += 1,
                }
                db.prepare_cached("DELETE FROM waiting WHERE id = ?")?.execute([id])?;
            }
            db.prepare_cached("UPDATE state SET sent = sent + ?1, held = held - ?1")?.execute([sent]).map(drop)
        })
    }

    pub fn rejected(&self) -> Result<Vec<Rejected>, OutboxError> {
        let of = |row: &Row| Ok(Rejected { key: row.get(0)?, body: row.get(1)?, answer: row.get(2)? });
        self.read(|db| db.prepare("SELECT key, body, answer FROM rejected ORDER BY id")?.query_map([], of)?.collect())
    }

    /// Puts the rejected records at the end of the queue, where a running sender finds them. Returns their number.
    pub fn retry_rejected(&self) -> Result<usize, OutboxError> {
        self.write(Durability::Synced, |db| {
            let sql = "INSERT INTO waiting (key, queued, body) SELECT key, ?, body FROM rejected ORDER BY id";
            db.execute(sql, [Timestamp::now().as_second()])?;
            db.execute("DELETE FROM rejected", [])
        })
    }

    pub fn discard_rejected(&self) -> Result<usize, OutboxError> {
        self.write(Durability::Synced, |db| {
            db.execute("UPDATE state SET held = held - (SELECT COUNT(*) FROM rejected)", [])?;
            db.execute("DELETE FROM rejected", [])
        })
    }

    pub fn paused_until(&self) -> Result<i64, OutboxError> {
        self.state("paused_until")
    }

    pub fn pause_until(&self, time: i64) -> Result<(), OutboxError> {
        self.write(Durability::Lazy, |db| db.execute("UPDATE state SET paused_until = ?", [time]).map(drop))
    }
}
