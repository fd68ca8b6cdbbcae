//! Wanted files, less those that are already so.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::host::files::{self, Content, FileError};

#[derive(Clone)]
pub struct Wanted {
    pub path: PathBuf,
    /// `None` removes the file.
    pub content: Option<Content>,
    /// The service that must restart to see it.
    pub service: String,
    /// That service rewrites the file, so finding it different later is no conflict.
    pub volatile: bool,
}

#[derive(Clone)]
pub struct FileChange {
    pub before: Option<Content>,
    pub wanted: Wanted,
}

#[derive(Clone, Default)]
pub struct Plan {
    pub changes: Vec<FileChange>,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("{} was changed by something else after the plan was made; run the command again", .0.display())]
    Outdated(PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
}

impl Plan {
    pub fn new(files: Vec<Wanted>) -> Result<Self, FileError> {
        let mut changes = Vec::new();
        for wanted in files {
            let before = files::current(&wanted.path)?;
            if before != wanted.content {
                changes.push(FileChange { before, wanted });
            }
        }
        Ok(Self { changes })
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn affects(&self, service: &str) -> bool {
        self.changes.iter().any(|change| change.wanted.service == service)
    }

    /// Each changed file as it will be.
    pub fn outcome(&self) -> BTreeMap<PathBuf, Option<Content>> {
        self.changes.iter().map(|change| (change.wanted.path.clone(), change.wanted.content.clone())).collect()
    }

    pub fn check_current(&self) -> Result<(), PlanError> {
        for FileChange { before, wanted } in &self.changes {
            if !wanted.volatile && files::current(&wanted.path)? != *before {
                return Err(PlanError::Outdated(wanted.path.clone()));
            }
        }
        Ok(())
    }

    /// Replaces the files in order, each atomically.
    pub fn write(&self) -> Result<(), PlanError> {
        self.check_current()?;
        for FileChange { wanted, .. } in &self.changes {
            match &wanted.content {
                Some(content) => files::replace(&wanted.path, &content.bytes, content.access)?,
                None => files::remove(&wanted.path)?,
            }
        }
        Ok(())
    }
}
