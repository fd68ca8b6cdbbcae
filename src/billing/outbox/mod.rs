//! The records that wait, and the memory of those that have gone, in SQLite. `docs/billing.md` gives the format.

mod memory;
mod queue;
mod status;

use std::fs::{File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use queue::{Answer, Queued, Rejected, Waiting};
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};
pub use status::{Incident, Status};

use super::endpoint::Destination;
use crate::host::files::{self, FileError};

const FORMAT: u32 = 1;
const FILE: &str = "outbox.db";
/// Of records that wait or were rejected. Further runs stay in Slurm's database until there is room.
pub const CAPACITY: u32 = 100_000;
/// How long an incomplete run is held back before it is sent as it is.
const INCOMPLETE_SECONDS: i64 = 3600;
const BUSY_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum OutboxError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("another `slurmacct billing send` is using {}", .0.display())]
    Locked(PathBuf),
    #[error("{} has format {format}, from a newer slurmacct; use that one", path.display())]
    Newer { path: PathBuf, format: u32 },
    #[error(
        "{} is damaged ({why}). Move its folder away, and send again with --since: the records keep their keys",
        path.display()
    )]
    Damaged { path: PathBuf, why: String },
    #[error("{} was removed while it was in use", .0.display())]
    Removed(PathBuf),
    /// Nothing is lost, and the same work can be tried again.
    #[error("failed to use {}: {why}", path.display())]
    Unavailable { path: PathBuf, why: String },
    #[error("{0}")]
    Refused(String),
}

pub struct Outbox {
    path: PathBuf,
    inode: u64,
    db: Connection,
}

/// The right to send. Released when dropped, or when the process dies.
pub struct SenderLock(#[expect(dead_code, reason = "held for its lock")] File);

/// Where a sender is to start, in an outbox that may have a start already.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// Only if it has none.
    Default(i64),
    /// Or earlier, so that a date such as `1d` never skips what an outage left unsent.
    NoLaterThan(i64),
    Exactly(i64),
}

/// Whether a transaction must survive a power failure. Every one survives the process.
#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Synced,
    Lazy,
}

pub fn folder(state_folder: &Path) -> PathBuf {
    state_folder.join("billing")
}

fn private_file(path: &Path) -> Result<File, FileError> {
    File::options().append(true).create(true).mode(0o600).open(path).map_err(files::failed("open", path))
}

impl SenderLock {
    pub fn take(state_folder: &Path) -> Result<Self, OutboxError> {
        let folder = folder(state_folder);
        files::create_folder(state_folder, 0o700)?;
        files::create_folder(&folder, 0o700)?;
        // A file that is open for writing, since NFS locks nothing else.
        let path = folder.join("lock");
        let file = private_file(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(OutboxError::Locked(folder)),
            Err(TryLockError::Error(error)) => Err(files::failed("lock", &path)(error).into()),
        }
    }
}

impl Outbox {
    /// `None` if nothing has ever been sent from this folder. It takes no lock, and works beside a sender.
    pub fn existing(state_folder: &Path) -> Result<Option<Self>, OutboxError> {
        let path = folder(state_folder).join(FILE);
        if !path.try_exists().map_err(files::failed("open", &path))? {
            return Ok(None);
        }
        let outbox = Self::connect(path)?;
        Ok(outbox.has_schema()?.then_some(outbox))
    }

    /// Opens or creates the outbox, and stores the start before anything else can fail.
    pub fn for_sending(
        state_folder: &Path,
        _lock: &SenderLock,
        start: Start,
        destination: &Destination,
    ) -> Result<Self, OutboxError> {
        let path = folder(state_folder).join(FILE);
        // Closing a second handle on the file would drop the locks of a connection that is open.
        if !path.exists() {
            private_file(&path)?;
        }
        let outbox = Self::connect(path)?;
        let (Start::Default(time) | Start::NoLaterThan(time) | Start::Exactly(time)) = start;
        let json = serde_json::to_string(destination).map_err(|error| OutboxError::Refused(error.to_string()))?;
        if !outbox.has_schema()? {
            outbox.read(|db| db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"))?;
            outbox.write(Durability::Synced, |db| {
                db.execute_batch(include_str!("schema.sql"))?;
                db.execute("INSERT INTO state (start, destination) VALUES (?, ?)", (time, &json))?;
                db.pragma_update(None, "user_version", FORMAT)
            })?;
        }
        let time = outbox.moved_start(start)?;
        outbox.write(Durability::Synced, |db| {
            // Another endpoint has asked for no pause.
            db.execute("UPDATE state SET destination = ?1, paused_until = 0 WHERE destination != ?1", [&json])?;
            db.execute("UPDATE state SET start = ?1 WHERE start != ?1", [time])
        })?;
        Ok(outbox)
    }

    fn moved_start(&self, start: Start) -> Result<i64, OutboxError> {
        let (stored, forgotten_before): (i64, i64) = (self.state("start")?, self.state("forgotten_before")?);
        let time = match start {
            Start::Default(_) => stored,
            Start::NoLaterThan(time) => time.min(stored),
            Start::Exactly(time) => time,
        };
        if time < stored && time < forgotten_before {
            return Err(OutboxError::Refused(format!(
                "this outbox no longer remembers which of its oldest runs it sent. Send those that ended before {} \
                 from another --state-dir, with --since and --until",
                super::shown(stored)
            )));
        }
        Ok(time)
    }

    fn connect(path: PathBuf) -> Result<Self, OutboxError> {
        let inode = std::fs::metadata(&path).map_err(files::failed("open", &path))?.ino();
        let connect = || {
            let db = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            db.busy_timeout(BUSY_PATIENCE)?;
            db.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 4194304")?;
            Ok(db)
        };
        Ok(Self { db: connect().map_err(|error| diagnose(&path, &error))?, path, inode })
    }

    /// A sender that died while it created the file leaves none.
    fn has_schema(&self) -> Result<bool, OutboxError> {
        match self.read(|db| db.pragma_query_value(None, "user_version", |row| row.get(0)))? {
            0 => Ok(false),
            FORMAT => Ok(true),
            format => Err(OutboxError::Newer { path: self.path.clone(), format }),
        }
    }

    /// A sender must not go on writing to a file that nobody can open again.
    pub fn check_present(&self) -> Result<(), OutboxError> {
        match std::fs::metadata(&self.path) {
            Ok(metadata) if metadata.ino() == self.inode => Ok(()),
            _ => Err(OutboxError::Removed(self.path.clone())),
        }
    }

    fn state<T: rusqlite::types::FromSql>(&self, expression: &str) -> Result<T, OutboxError> {
        self.read(|db| db.prepare_cached(&format!("SELECT {expression} FROM state"))?.query_row([], |row| row.get(0)))
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, OutboxError> {
        work(&self.db).map_err(|error| diagnose(&self.path, &error))
    }

    fn write<T>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, OutboxError> {
        self.read(|db| {
            db.pragma_update(None, "synchronous", if durability == Durability::Synced { "FULL" } else { "NORMAL" })?;
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }
}

fn diagnose(path: &Path, error: &rusqlite::Error) -> OutboxError {
    let (path, why) = (path.to_owned(), error.to_string());
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
            OutboxError::Damaged { path, why }
        }
        Some(ErrorCode::DiskFull) => OutboxError::Unavailable { path, why: "the disk is full".into() },
        Some(ErrorCode::SystemIoFailure) => OutboxError::Unavailable { path, why: why + "; is the disk full?" },
        Some(_) => OutboxError::Unavailable { path, why },
    }
}

#[cfg(test)]
mod tests;
