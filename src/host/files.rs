//! Reads files, and replaces them atomically.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Several times a slurm.conf with a line for each of 50,000 nodes, and little enough to refuse a wrong path quickly.
const SIZE_LIMIT_MIB: u64 = 64;
const STAGED: &str = ".slurmacct-";

#[derive(Debug, thiserror::Error)]
#[error("failed to {verb} {}", path.display())]
pub struct FileError {
    verb: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

pub fn failed(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FileError {
    let path = path.to_owned();
    move |source| FileError { verb, path, source }
}

/// A file's owner and permission bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

impl Access {
    /// Owned by whoever runs this program.
    pub fn own(mode: u32) -> Self {
        Self { uid: nix::unistd::geteuid().as_raw(), gid: nix::unistd::getegid().as_raw(), mode }
    }

    pub fn of(path: &Path) -> Result<Self, FileError> {
        let metadata = fs::metadata(path).map_err(failed("inspect", path))?;
        Ok(Self { uid: metadata.uid(), gid: metadata.gid(), mode: metadata.mode() & 0o7777 })
    }
}

/// All that we keep of a file. Not `Debug`, since it may hold a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Content {
    pub bytes: Vec<u8>,
    pub access: Access,
}

pub fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    let limit = SIZE_LIMIT_MIB << 20;
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).map_err(failed("read", path))?;
    if bytes.len() as u64 > limit {
        return Err(failed("read", path)(io::Error::other(format!("it is larger than {SIZE_LIMIT_MIB} MiB"))));
    }
    Ok(bytes)
}

/// Reads text that a person saved, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    match encoding_rs::UTF_8.decode(&read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(failed("read", path)(io::Error::other("it is not UTF-8 text; save it as UTF-8"))),
    }
}

/// The file as it is now, or `None` if there is none.
pub fn current(path: &Path) -> Result<Option<Content>, FileError> {
    match read(path) {
        Ok(bytes) => Ok(Some(Content { bytes, access: Access::of(path)? })),
        Err(error) if error.source.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// A folder's entries, sorted.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(failed("list", folder))?;
    paths.sort();
    Ok(paths)
}

/// Creates a folder and its parents, unless it exists. The umask plays no part.
pub fn create_folder(folder: &Path, mode: u32) -> Result<(), FileError> {
    if folder.as_os_str().is_empty() || folder.is_dir() {
        return Ok(());
    }
    create_folder(parent(folder), 0o755)?;
    fs::create_dir(folder)
        .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode)))
        .map_err(failed("create", folder))
}

/// After a crash the file is whole, old or new, and the new bytes were never readable by more people than wanted.
pub fn replace(path: &Path, bytes: &[u8], access: Access) -> Result<(), FileError> {
    let path = &followed(path);
    let folder = parent(path);
    create_folder(folder, 0o755)?;
    let write = || -> io::Result<()> {
        let mut staged = tempfile::Builder::new().prefix(STAGED).tempfile_in(folder)?;
        staged.write_all(bytes)?;
        fchown(staged.as_file(), Some(access.uid), Some(access.gid))?;
        staged.as_file().set_permissions(Permissions::from_mode(access.mode))?;
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(failed("write", path))
}

/// A link stays a link: we replace what it points to.
fn followed(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// Removes what a `replace` of this file left beside it when it was killed.
pub fn remove_staged(path: &Path) -> Result<(), FileError> {
    let is_staged = |path: &&PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(STAGED));
    list(parent(&followed(path))).unwrap_or_default().iter().filter(is_staged).try_for_each(|staged| remove(staged))
}

/// Removing a file that is not there succeeds.
pub fn remove(path: &Path) -> Result<(), FileError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| File::open(parent(path))?.sync_all()).map_err(failed("remove", path)),
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
