//! Where a sender gets its jobs, and how that can fail.

use std::time::{Duration, SystemTime};

use super::outbox::OutboxError;
use crate::slurm::name::Name;
use crate::source::{Source, SourceError};

#[derive(Debug, thiserror::Error)]
pub enum IntakeError {
    #[error(transparent)]
    Outbox(#[from] OutboxError),
    /// It may work later.
    #[error("{0}")]
    Unavailable(String),
    /// The origin's own error, which waiting does not mend.
    #[error("{0:#}")]
    Unusable(anyhow::Error),
}

impl From<SourceError> for IntakeError {
    fn from(error: SourceError) -> Self {
        Self::Unavailable(format!("{:#}", anyhow::Error::new(error)))
    }
}

/// The way to one cluster's records.
pub trait Origin {
    fn open(&self) -> impl Future<Output = Result<(Source, Name), IntakeError>>;
    /// Differs when the records may have moved. The old database would go on answering, with nothing new.
    fn revision(&self) -> Option<SystemTime>;
}

pub(super) async fn within<T, E: Into<IntakeError>>(
    limit: Duration,
    question: impl Future<Output = Result<T, E>>,
) -> Result<T, IntakeError> {
    let silent =
        |_| IntakeError::Unavailable(format!("the accounting records gave no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, question).await.map_err(silent)?.map_err(Into::into)
}
