//! Cheap questions to the job table, which tell where it has changed.
//!
//! No index leads to the rows that changed last, and a record can arrive with any end time. The index on `time_end`
//! can be counted without reading rows, though: a million entries in a few tenths of a second.

use std::sync::Arc;

use mysql_async::prelude::Queryable;

use super::names::Names;
use super::{Database, table};
use crate::slurm::name::Name;
use crate::source::SourceError;
use crate::window::Window;

/// The seconds that a tally covers.
pub const SLOT: i64 = 600;
const COUNT: &str = "count the jobs in";

/// The runs that ended in one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tally {
    pub start: i64,
    pub runs: i64,
    /// Differs if one run has gone and another has come.
    pub digest: i64,
}

/// Unfinished rows, plus recent ones, less new ones. That stays the same while every run ends from `recent` on, since
/// each new row then adds to one of the first two, and each end moves a row between them.
pub struct Balance {
    pub recent: i64,
    last_row: u64,
    figure: i64,
}

impl Database {
    /// In order, and without empty slots.
    pub async fn tallies(&mut self, cluster: Name, ends: Window) -> Result<Vec<Tally>, SourceError> {
        let select = format!(
            "SELECT time_end DIV {SLOT} AS slot, COUNT(*), BIT_XOR(job_db_inx ^ (time_end << 29)) \
             FROM {} FORCE INDEX (rollup2) WHERE time_end >= {} AND time_end < {} GROUP BY slot ORDER BY slot",
            table(cluster, "job"),
            ends.start.max(1),
            ends.end
        );
        let tally = |(slot, runs, digest): (i64, i64, u64)| Tally { start: slot * SLOT, runs, digest: digest as i64 };
        Ok(self.conn.query_map(select, tally).await.map_err(self.login.failed(COUNT))?)
    }

    /// The ends of runs that had resources and lack a start. Before Slurm 24.11 it may yet follow, and no tally shows that.
    pub async fn unstarted(&mut self, cluster: Name, ends: Window) -> Result<Vec<i64>, SourceError> {
        let select = format!(
            "SELECT DISTINCT time_end FROM {} FORCE INDEX (rollup2) \
             WHERE time_end >= {} AND time_end < {} AND time_start = 0 AND tres_alloc != ''",
            table(cluster, "job"),
            ends.start,
            ends.end
        );
        Ok(self.conn.query(select).await.map_err(self.login.failed(COUNT))?)
    }

    pub async fn balance(&mut self, cluster: Name, recent: i64) -> Result<Balance, SourceError> {
        let last_row =
            self.conn.query_first(format!("SELECT COALESCE(MAX(job_db_inx), 0) FROM {}", table(cluster, "job")));
        let last_row = last_row.await.map_err(self.login.failed(COUNT))?.unwrap_or(0);
        Ok(Balance { recent, last_row, figure: self.figure(cluster, recent, last_row).await? })
    }

    /// False if a run with an earlier end may have arrived. Only a hint: from Slurm 24.11 on, slurmctld numbers the
    /// rows, and they need not arrive in that order.
    pub async fn holds(&mut self, cluster: Name, balance: &Balance) -> Result<bool, SourceError> {
        Ok(self.figure(cluster, balance.recent, balance.last_row).await? == balance.figure)
    }

    /// One statement, so that the three counts are of one moment.
    async fn figure(&mut self, cluster: Name, recent: i64, last_row: u64) -> Result<i64, SourceError> {
        let table = table(cluster, "job");
        let select = format!(
            "SELECT (SELECT COUNT(*) FROM {table} FORCE INDEX (rollup2) WHERE time_end = 0 OR time_end >= {recent}) \
             - (SELECT COUNT(*) FROM {table} FORCE INDEX (PRIMARY) WHERE job_db_inx > {last_row})"
        );
        Ok(self.conn.query_first(select).await.map_err(self.login.failed(COUNT))?.unwrap_or(0))
    }

    /// For a connection that is kept: a QOS or a resource may have been added since it was opened.
    pub async fn refresh_names(&mut self) -> Result<(), SourceError> {
        self.names = Arc::new(Names::read(&mut self.conn).await.map_err(self.login.failed("read the QOS in"))?);
        Ok(())
    }
}
