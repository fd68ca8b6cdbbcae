//! Two ways to the accounting records, which yield the same [`Job`]s.

mod batches;
mod database;
mod query;
mod sacct;

use std::sync::Arc;

pub use batches::Batches;
pub use database::tally;
pub use query::{Fields, Filter, Query, Scope};

use crate::database::login::{DatabaseError, Login};
use crate::site::{Site, ToolError};
use crate::slurm::job::Job;
use crate::slurm::job_id::JobId;
use crate::slurm::name::Name;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Database(#[from] DatabaseError),
    #[error(transparent)]
    Tool(#[from] ToolError),
    #[error("sacct printed something that it should not: {0}")]
    Garbled(String),
    #[error("the reading stopped before its end")]
    Abandoned,
}

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Whole,
    Narrowed,
    /// Slurm 26.05 does not show slurmdbd's PrivateData.
    Unknown,
}

pub enum Source {
    Sacct(sacct::Sacct),
    Database(Box<database::Database>),
}

impl Source {
    pub fn sacct(site: Arc<Site>) -> Self {
        Self::Sacct(sacct::Sacct::new(site))
    }

    pub async fn database(login: Login) -> Result<Self, SourceError> {
        Ok(Self::Database(Box::new(database::Database::open(login).await?)))
    }

    /// Every cluster that has records, by name.
    pub async fn clusters(&mut self) -> Result<Vec<Name>, SourceError> {
        let mut clusters = match self {
            Self::Sacct(sacct) => sacct.clusters().await?,
            Self::Database(database) => database.clusters().await?,
        };
        clusters.sort_unstable();
        Ok(clusters)
    }

    /// Each QOS with today's usage factor.
    pub async fn usage_factors(&mut self) -> Result<Vec<(Name, f64)>, SourceError> {
        match self {
            Self::Sacct(sacct) => sacct.usage_factors().await,
            Self::Database(database) => database.usage_factors().await,
        }
    }

    /// Whether PrivateData hides other people's jobs from the caller.
    pub async fn view(&self) -> Result<View, SourceError> {
        let Self::Sacct(sacct) = self else { return Ok(View::Whole) };
        Ok(match sacct.view().await? {
            View::Unknown if sacct.shows_strangers().await? => View::Whole,
            view => view,
        })
    }

    /// Every run that answers to one of the ids, of whatever age, by submit time.
    pub async fn find(
        &mut self,
        cluster: Name,
        ids: &[JobId],
        fields: Fields,
        now: i64,
    ) -> Result<Vec<Job>, SourceError> {
        let fields = fields | Fields::ID | Fields::PART | Fields::STATE;
        let mut jobs = match self {
            Self::Sacct(sacct) => sacct.find(cluster, ids, fields).await?,
            Self::Database(database) => database.find(cluster, ids, fields, now).await?,
        };
        jobs.sort_by_cached_key(|job| (job.submit, job.id));
        jobs.dedup_by_key(|job| (job.submit, job.id));
        Ok(jobs)
    }

    /// Reads a window in batches of bounded size, one cluster after another, and runs `map` over each batch on a
    /// thread of its own. With `Fields::ID`, runs come in the order of their ends, and those that have not ended last.
    pub fn read<T: Send + 'static>(
        &self,
        clusters: &[Name],
        query: Query,
        map: impl Fn(&[Job]) -> T + Send + Sync + 'static,
    ) -> Batches<T> {
        match self {
            Self::Sacct(sacct) => batches::start::<sacct::Sacct, T>(sacct.clone(), clusters, query, map),
            Self::Database(database) => {
                batches::start::<database::Database, T>(database.origin(), clusters, query, map)
            }
        }
    }

    /// Says goodbye to the server, which would otherwise log an aborted connection.
    pub async fn close(self) {
        if let Self::Database(database) = self {
            batches::Reader::close(*database).await;
        }
    }
}

/// Ids in lists short enough for one request. MariaDB turns a list of a thousand into a subquery, which it may then
/// run without the index.
fn lists<T: Ord + ToString>(ids: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut ids: Vec<T> = ids.into_iter().collect();
    ids.sort_unstable();
    ids.dedup();
    ids.chunks(999).map(|ids| listed(ids.iter().map(T::to_string))).collect()
}

/// `a,b,c`.
fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
