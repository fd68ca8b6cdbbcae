//! A record of each change, with the files that it replaced. `docs/rollback.md` gives the format.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::plan::{Plan, Wanted};
use crate::host::files::{self, Access, Content, FileError};
use crate::host::services::{Activity, Unit};

const FORMAT: u32 = 1;
const ENTRY: &str = "entry.json";

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("another slurmacct is changing this machine; try again when it has finished")]
    Locked,
    #[error("{} is damaged; move its folder away to go on without it", path.display())]
    Damaged { path: PathBuf, source: serde_json::Error },
    #[error("{} has format {format}, from a newer slurmacct; use that one", path.display())]
    Newer { path: PathBuf, format: u32 },
    #[error("the backup {} is not as it was saved", .0.display())]
    BadBackup(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Under way, or cut short.
    Pending,
    Applied,
    /// It failed or was cut short, and what it had done was undone.
    Reverted,
}

/// `C` is whatever else the caller needs in order to undo it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry<C> {
    format: u32,
    pub id: u32,
    pub time: Timestamp,
    pub command: String,
    pub state: State,
    /// The entry that this one rolls back.
    pub undoes: Option<u32>,
    pub files: Vec<FileRecord>,
    pub services: Vec<ServiceRecord>,
    pub context: C,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileRecord {
    pub path: PathBuf,
    service: String,
    volatile: bool,
    before: Option<Fingerprint>,
    after: Option<Fingerprint>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Fingerprint {
    xxh128: String,
    #[serde(flatten)]
    access: Access,
}

impl Fingerprint {
    fn of(content: &Content) -> Self {
        Self { xxh128: format!("{:032x}", xxh3_128(&content.bytes)), access: content.access }
    }
}

/// A service before the change.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServiceRecord {
    pub name: String,
    pub activity: Activity,
    pub enabled: bool,
    invocation: Option<String>,
}

impl ServiceRecord {
    pub fn new(name: &str, unit: &Unit) -> Self {
        Self {
            name: name.to_owned(),
            activity: unit.activity,
            enabled: unit.enabled,
            invocation: unit.invocation.clone(),
        }
    }

    /// Whether it has been started or stopped since, by us or by a reboot.
    pub fn was_disturbed(&self, now: &Unit) -> bool {
        now.activity != self.activity || (now.is_active() && now.invocation != self.invocation)
    }
}

/// What it takes to undo an entry.
pub struct Reversal {
    /// In the reverse of the order in which they were written.
    pub files: Vec<Wanted>,
    /// Files that someone else has changed since, each with our backup if there is one. They are not in `files`.
    pub edited: Vec<(PathBuf, Option<PathBuf>)>,
}

pub struct Journal {
    folder: PathBuf,
}

/// Released when dropped, or when the process dies.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

impl Journal {
    pub fn at(state_folder: &Path) -> Self {
        Self { folder: state_folder.join("changes") }
    }

    pub fn lock(&self) -> Result<Lock, JournalError> {
        files::create_folder(files::parent(&self.folder), 0o700)?;
        files::create_folder(&self.folder, 0o700)?;
        let folder = File::open(&self.folder).map_err(files::failed("open", &self.folder))?;
        match folder.try_lock() {
            Ok(()) => Ok(Lock(folder)),
            Err(TryLockError::WouldBlock) => Err(JournalError::Locked),
            Err(TryLockError::Error(error)) => Err(files::failed("lock", &self.folder)(error).into()),
        }
    }

    fn ids(&self) -> Result<Vec<u32>, FileError> {
        let folders = if self.folder.try_exists().unwrap_or(true) { files::list(&self.folder)? } else { Vec::new() };
        let mut ids: Vec<u32> = folders.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    fn folder_of(&self, id: u32) -> PathBuf {
        self.folder.join(format!("{id:04}"))
    }

    fn backup(&self, id: u32, index: usize, file: &Path) -> PathBuf {
        self.folder_of(id).join(format!("{index}-{}", file.file_name().unwrap_or_default().display()))
    }

    /// The oldest first. A folder with no entry is from a run that died before it changed anything.
    pub fn entries<C: DeserializeOwned>(&self) -> Result<Vec<Entry<C>>, JournalError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let mut entries = Vec::new();
        for id in self.ids()? {
            let path = self.folder_of(id).join(ENTRY);
            let Some(Content { bytes, .. }) = files::current(&path)? else { continue };
            let damaged = |source| JournalError::Damaged { path: path.clone(), source };
            match serde_json::from_slice(&bytes).map_err(damaged)? {
                Header { format: FORMAT } => entries.push(serde_json::from_slice(&bytes).map_err(damaged)?),
                Header { format } => return Err(JournalError::Newer { path, format }),
            }
        }
        Ok(entries)
    }

    /// Saves the backups, and then a pending entry.
    pub fn begin<C: Serialize>(
        &self,
        command: &str,
        undoes: Option<u32>,
        plan: &Plan,
        services: Vec<ServiceRecord>,
        context: C,
    ) -> Result<Entry<C>, FileError> {
        let id = self.ids()?.last().map_or(1, |last| last + 1);
        files::create_folder(&self.folder_of(id), 0o700)?;
        let mut records = Vec::new();
        for (index, change) in plan.changes.iter().enumerate() {
            let Wanted { path, content, service, volatile } = change.wanted.clone();
            if let Some(before) = &change.before {
                files::replace(&self.backup(id, index, &path), &before.bytes, Access::own(0o600))?;
            }
            let (before, after) = (change.before.as_ref().map(Fingerprint::of), content.as_ref().map(Fingerprint::of));
            records.push(FileRecord { path, service, volatile, before, after });
        }
        let (format, time, command, state) = (FORMAT, Timestamp::now(), command.to_owned(), State::Pending);
        let mut entry = Entry { format, id, time, command, state, undoes, files: records, services, context };
        self.record(&mut entry, state)?;
        Ok(entry)
    }

    /// Records new contents for the files of a pending entry, before they are written.
    pub fn amend<C: Serialize>(&self, entry: &mut Entry<C>, plan: &Plan) -> Result<(), FileError> {
        for (record, change) in entry.files.iter_mut().zip(&plan.changes) {
            record.after = change.wanted.content.as_ref().map(Fingerprint::of);
        }
        self.record(entry, State::Pending)
    }

    pub fn record<C: Serialize>(&self, entry: &mut Entry<C>, state: State) -> Result<(), FileError> {
        entry.state = state;
        let path = self.folder_of(entry.id).join(ENTRY);
        let json = serde_json::to_vec_pretty(entry).map_err(|error| files::failed("write", &path)(error.into()))?;
        files::replace(&path, &json, Access::own(0o600))?;
        // Backups may hold a password, and a finished rollback is never undone. A leftover does no harm.
        if state != State::Pending && entry.undoes.is_some() {
            for (index, file) in entry.files.iter().enumerate() {
                let _ = files::remove(&self.backup(entry.id, index, &file.path));
            }
        }
        Ok(())
    }

    pub fn reversal<C>(&self, entry: &Entry<C>) -> Result<Reversal, JournalError> {
        let mut reversal = Reversal { files: Vec::new(), edited: Vec::new() };
        for (index, record) in entry.files.iter().enumerate().rev() {
            let FileRecord { path, service, volatile, before, after } = record.clone();
            let backup = self.backup(entry.id, index, &path);
            let hash = |fingerprint: &Option<Fingerprint>| fingerprint.as_ref().map(|known| known.xxh128.clone());
            let now = hash(&files::current(&path)?.as_ref().map(Fingerprint::of));
            if !volatile && now != hash(&after) && now != hash(&before) {
                reversal.edited.push((path, before.map(|_| backup)));
                continue;
            }
            let saved =
                |before: &Fingerprint| files::read(&backup).map(|bytes| Content { bytes, access: before.access });
            let content = before.as_ref().map(saved).transpose()?;
            if content.as_ref().map(Fingerprint::of) != before {
                return Err(JournalError::BadBackup(backup));
            }
            reversal.files.push(Wanted { path, content, service, volatile });
        }
        Ok(reversal)
    }
}

impl<C> Entry<C> {
    pub fn service(&self, name: &str) -> Option<&ServiceRecord> {
        self.services.iter().find(|service| service.name == name)
    }

    pub fn is_undone(&self, entries: &[Self]) -> bool {
        entries.iter().any(|other| other.state == State::Applied && other.undoes == Some(self.id))
    }
}

pub fn pending<C>(entries: &[Entry<C>]) -> Option<&Entry<C>> {
    entries.iter().rfind(|entry| entry.state == State::Pending)
}

/// The latest change that is still in force.
pub fn standing<C>(entries: &[Entry<C>]) -> Option<&Entry<C>> {
    entries.iter().rfind(|entry| entry.state == State::Applied && entry.undoes.is_none() && !entry.is_undone(entries))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_entry_can_still_be_undone() {
        let journal = Journal::at(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/journal-1")));
        let mut entry: Entry<serde_json::Value> = journal.entries().unwrap().remove(0);
        let folder = tempfile::tempdir().unwrap();
        for file in &mut entry.files {
            (file.path, file.volatile) = (folder.path().join(file.path.file_name().unwrap()), true);
        }
        let contents: Vec<_> = journal.reversal(&entry).unwrap().files.into_iter().map(|file| file.content).collect();
        let [Some(accounting), Some(slurmdbd), None] = &contents[..] else { panic!("two files restored, one removed") };
        assert!(accounting.bytes.starts_with(b"# ACCOUNTING\n"));
        assert_eq!(slurmdbd.access, Access { uid: 64030, gid: 64030, mode: 0o600 });
    }
}
