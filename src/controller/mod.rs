//! Changes a live controller: what to do and in which order, doing it, and going back.

pub mod billing;
mod daemons;
pub mod gres;
pub mod history;
pub mod node;
pub mod queue;
pub mod rollback;
pub mod runner;
pub mod setup;
pub mod steps;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::change::journal::{self, JournalError};
use crate::change::plan::{Plan, PlanError};
use crate::database::address::Address;
use crate::database::copy::CopyError;
use crate::database::login::{DatabaseError, Login, LoginError};
use crate::doctor;
use crate::host::files::FileError;
use crate::host::process::ProcessError;
use crate::target::editor::RenderError;

#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    /// Nothing was changed.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    /// It exited or could not log in, so it has written nothing.
    #[error("slurmdbd did not start: {0}")]
    SlurmdbdNeverServed(String),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Database(DatabaseError),
    #[error(transparent)]
    Copy(CopyError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error(transparent)]
    Render(#[from] RenderError),
}

impl From<LoginError> for ControllerError {
    fn from(error: LoginError) -> Self {
        Self::Failed(doctor::login_verdict(&error).to_string())
    }
}

impl From<DatabaseError> for ControllerError {
    fn from(error: DatabaseError) -> Self {
        match error {
            DatabaseError::Login(login) => login.into(),
            other => Self::Database(other),
        }
    }
}

impl From<CopyError> for ControllerError {
    fn from(error: CopyError) -> Self {
        match error {
            CopyError::Database(database) => database.into(),
            CopyError::Occupied(_) => Self::Refused(error.to_string()),
            other => Self::Copy(other),
        }
    }
}

/// What a change does about the database that slurmdbd uses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Switch {
    /// It stays the same, or there was none.
    None,
    /// It is another, with the history copied over.
    Moved,
    /// It is another, with other contents.
    Swapped,
}

/// Our part of a journal entry.
#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    pub slurm_conf: PathBuf,
    pub switch: Switch,
    pub from: Option<Address>,
    pub to: Option<Address>,
    /// The node whose GPUs it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<node::NodeChange>,
    /// For a rollback that brings the billing plugin back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handback: Option<billing::Handback>,
}

/// A moment as messages about changes show it.
pub fn shown(time: jiff::Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

pub type Entry = journal::Entry<Context>;

/// A change that is ready to be shown and applied.
pub struct Operation {
    pub undoes: Option<u32>,
    pub context: Context,
    pub plan: Plan,
    pub steps: Vec<steps::Step>,
    /// From and to, for `Step::CopyHistory`.
    pub copy: Option<(Login, Login)>,
    /// What the administrator should know before agreeing.
    pub notes: Vec<String>,
}
