//! Cuts a window into slices of the job table, and reads them.
//!
//! Looking rows up through the index on their ends takes three times as long as scanning them. Jobs that end together
//! mostly lie together, so a slice is one scan, and the index serves only for the runs that lie outside it.

use std::ops::Range;
use std::sync::Arc;

use super::columns::Cells;
use super::names::Names;
use super::{Database, table};
use crate::database::SqlError;
use crate::database::login::Login;
use crate::slurm::job::Job;
use crate::slurm::name::Name;
use crate::source::batches::Reader;
use crate::source::query::{Query, Scope, Slice};
use crate::source::{Fields, SourceError, listed};

/// Small slices first, so that a small window is still read in parallel.
const SLICE_ROWS: Range<usize> = 1500..8000;
/// Counting rows off in the index costs a fifth of reading them, so a slice's length is guessed from one in so many.
const COUNTED_SHARE: usize = 8;
/// In seconds. A longer guess comes from a quiet spell, and could take in any number of jobs after it.
const LONGEST_GUESS: i64 = 4 * 86400;
/// The median of this many rows says where the jobs that end at some time lie.
const SAMPLE_ROWS: usize = 15;

#[derive(Default)]
pub struct Progress {
    rows: usize,
    next_row: Option<u64>,
}

impl Reader for Database {
    const THREADS: usize = 3;
    type Origin = (Login, Arc<Names>);
    type Progress = Progress;
    /// The rows to scan.
    type Hint = Range<u64>;

    async fn open((login, names): &Self::Origin) -> Result<Self, SourceError> {
        Ok(Self { names: names.clone(), ..Self::connect(login.clone()).await? })
    }

    async fn cut(
        &mut self,
        cluster: Name,
        start: i64,
        progress: &mut Progress,
        query: &Query,
    ) -> Result<(Slice, Range<u64>), SourceError> {
        let rows = (progress.rows / 4).clamp(SLICE_ROWS.start, SLICE_ROWS.end);
        let mut sample = async |from, skipped| {
            let found = self.sample(cluster, from..query.window.end, skipped).await;
            found.map_err(self.login.failed("read the jobs in"))
        };
        let first_row = match progress.next_row {
            None => sample(start, 0).await?.map(|(_, row)| row),
            known => known,
        };
        let next = match sample(start, rows / COUNTED_SHARE).await?.map(|(end, _)| (end - start) * COUNTED_SHARE as i64)
        {
            Some(length @ 1..=LONGEST_GUESS) => sample(start + length, 0).await?,
            Some(_) => sample(start, rows).await?,
            None => None,
        };
        let (end, next_row) = next.unzip();
        *progress = Progress { rows: progress.rows + rows, next_row };
        let slice = Slice::new(start, end.map_or(i64::MAX, |end| end.max(start + 1)), query);
        // The last slice is one statement, so that it sees each run once.
        let scanned = first_row.zip(next_row).filter(|_| !slice.is_last).map_or(0..0, |(first, next)| first..next);
        Ok((slice, scanned))
    }

    async fn fetch(
        &mut self,
        cluster: Name,
        (slice, scanned): (Slice, Range<u64>),
        query: &Query,
        jobs: &mut Vec<Job>,
    ) -> Result<(), SourceError> {
        let fetched = self.fetch_slice(cluster, &slice, scanned, query, jobs).await;
        Ok(fetched.map_err(self.login.failed("read the jobs in"))?)
    }

    async fn close(self) {
        let _ = self.conn.disconnect().await;
    }
}

impl Database {
    /// The end of the run after `skipped` others, and a row near it.
    async fn sample(
        &mut self,
        cluster: Name,
        ends: Range<i64>,
        skipped: usize,
    ) -> Result<Option<(i64, u64)>, SqlError> {
        let (table, mut found) = (table(cluster, "job"), Vec::new());
        let select = format!(
            "SELECT time_end, job_db_inx FROM {table} FORCE INDEX (rollup2) WHERE time_end >= {} AND time_end < {} \
             ORDER BY time_end LIMIT {skipped}, {SAMPLE_ROWS}",
            ends.start, ends.end,
        );
        self.each(&select, |row| {
            let mut cells = Cells::of(row);
            found.push((cells.number() as i64, cells.number()));
        })
        .await?;
        let end = found.first().map(|(end, _)| *end);
        found.sort_unstable_by_key(|(_, row)| *row);
        Ok(end.map(|end| (end, found[found.len() / 2].1)))
    }

    async fn fetch_slice(
        &mut self,
        cluster: Name,
        slice: &Slice,
        scanned: Range<u64>,
        query: &Query,
        jobs: &mut Vec<Job>,
    ) -> Result<(), SqlError> {
        let Range { start, end } = slice.ends;
        let ended = format!("time_end >= {start} AND time_end < {end}");
        let (mut fields, mut wanted) = (query.fields, ended);
        if slice.is_last && query.scope != Scope::Ended {
            fields |= Fields::ID | Fields::STATE;
            wanted = format!("({wanted} OR ((time_end >= {end} OR time_end = 0) AND time_eligible < {end}))");
        }
        if query.scope == Scope::Eligible {
            // As sacct, leave out jobs that are held, or were cancelled before they could have started.
            wanted +=
                " AND (tres_alloc <> '' OR time_eligible BETWEEN 1 AND IF(time_end > 0, time_end, time_eligible))";
        } else if slice.is_last {
            wanted += " AND time_start > 0";
        }
        wanted += &self.owners(cluster, query).await?;
        let selections = if scanned.is_empty() {
            vec![format!("FORCE INDEX (rollup2) WHERE {wanted}")]
        } else {
            let inside = format!("job_db_inx BETWEEN {} AND {}", scanned.start, scanned.end - 1);
            vec![
                format!("FORCE INDEX (PRIMARY) WHERE {inside} AND {wanted}"),
                format!("FORCE INDEX (rollup2) WHERE {wanted} AND NOT {inside}"),
            ]
        };
        let reading = super::Reading {
            cluster,
            fields,
            with_requests: query.scope == Scope::Eligible,
            dense: if query.filter.is_empty() { scanned } else { 0..0 },
            now: query.now,
        };
        let links = self.jobs(&selections, &reading, |job| query.admits(job), jobs).await?;
        if !query.cuts.is_empty() {
            self.add_pauses(jobs, &links, query.now).await?;
        }
        Ok(())
    }

    /// A condition that spares the rows of other users. The filter itself is applied to the jobs.
    async fn owners(&mut self, cluster: Name, query: &Query) -> Result<String, SqlError> {
        let users = &query.filter.users;
        if users.is_empty() || users.iter().any(|user| user.parse::<u32>().is_ok()) {
            return Ok(String::new());
        }
        let hex = |user: &Name| {
            format!("'{}'", user.to_lowercase().bytes().map(|byte| format!("{byte:02X}")).collect::<String>())
        };
        let (table, names, mut others) = (table(cluster, "assoc"), listed(users.iter().map(hex)), vec![0]);
        let select = format!(
            "SELECT id_assoc FROM {table} WHERE user = '' OR HEX(CONVERT(LOWER(user) USING utf8mb4)) IN ({names})"
        );
        self.each(&select, |row| others.push(Cells::of(row).number())).await?;
        Ok(format!(" AND id_assoc + 0 IN ({})", listed(others)))
    }
}
