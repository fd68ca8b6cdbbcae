//! Cuts a window into calls of sacct, each small enough for slurmdbd, which builds its whole answer in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::slurm::name::Name;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Sacct;
use crate::host::machine::Account;
use crate::slurm::job::{Job, Part};
use crate::slurm::job_id::JobId;
use crate::slurm::state::State;
use crate::source::batches::Reader;
use crate::source::query::{EARLIEST, Query, Scope, Slice};
use crate::source::{Fields, SourceError, listed};

const HOUR: i64 = 3600;
/// Nothing tells how many jobs a slice holds before it is read, so a quiet spell must not make the next one vast.
const LONGEST: i64 = 10 * 24 * HOUR;
const LONGEST_AFTER_NONE: i64 = 4 * 24 * HOUR;
/// Slices that slurmdbd works on at a time. The other threads make the small calls that follow.
const AT_ONCE: usize = 3;
/// slurmdbd 24.11 needs about 6 KB for a job, and 11 KB with its steps.
const JOBS: i64 = 15_000;
const JOBS_WITH_STEPS: i64 = 8000;

pub struct Progress {
    /// The length that would have suited the slice that was read last.
    suitable: Arc<AtomicI64>,
    turns: Arc<Semaphore>,
}

impl Default for Progress {
    fn default() -> Self {
        Self { suitable: Arc::new(AtomicI64::new(12 * HOUR)), turns: Arc::new(Semaphore::new(AT_ONCE)) }
    }
}

impl Reader for Sacct {
    const THREADS: usize = 2 * AT_ONCE;
    type Origin = Self;
    type Progress = Progress;
    type Hint = (Arc<AtomicI64>, OwnedSemaphorePermit);

    async fn open(origin: &Self) -> Result<Self, SourceError> {
        Ok(origin.clone())
    }

    async fn cut(
        &mut self,
        _: Name,
        start: i64,
        progress: &mut Progress,
        query: &Query,
    ) -> Result<(Slice, Self::Hint), SourceError> {
        let turn = progress.turns.clone().acquire_owned().await.map_err(|_| SourceError::Abandoned)?;
        let length = progress.suitable.load(Ordering::Relaxed);
        Ok((Slice::new(start, start + length, query), (progress.suitable.clone(), turn)))
    }

    async fn fetch(
        &mut self,
        cluster: Name,
        (slice, (suitable, turn)): (Slice, Self::Hint),
        query: &Query,
        jobs: &mut Vec<Job>,
    ) -> Result<(), SourceError> {
        let mut options = narrowing(query);
        options.extend([format!("--starttime=uts{}", slice.ends.start), format!("--endtime=uts{}", slice.ends.end)]);
        *jobs = self.list(cluster, query.fields, options, false).await?;
        jobs.retain(|job| slice.holds(job));
        // Jobs that merely pass through come back with every slice, so a shorter one would not spare them.
        let wanted = if query.fields.contains(Fields::USED) { JOBS_WITH_STEPS } else { JOBS };
        let length = (slice.ends.end - slice.ends.start) * wanted / (jobs.len() as i64 + 1);
        suitable.store(length.clamp(60, if jobs.is_empty() { LONGEST_AFTER_NONE } else { LONGEST }), Ordering::Relaxed);
        drop(turn);
        jobs.retain(|job| query.admits(job));
        if query.fields.contains(Fields::USED) {
            self.complete_steps(cluster, &slice, query, jobs).await?;
        }
        if query.scope != Scope::Ended && !query.cuts.is_empty() {
            self.add_pauses(cluster, query, jobs).await?;
        }
        Ok(())
    }
}

/// Options that spare slurmdbd other people's jobs. The filter itself is applied to the jobs.
fn narrowing(query: &Query) -> Vec<String> {
    let is_plain = |name: &Name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    // sacct refuses a name that this machine does not know, though its jobs may be in the records.
    let uids: Option<Vec<u32>> = query.filter.users.iter().map(|user| Some(Account::named(user)?.uid)).collect();
    let users = uids.filter(|uids| !uids.is_empty()).map(|uids| format!("--uid={}", listed(uids)));
    let named = [("accounts", &query.filter.accounts), ("partition", &query.filter.partitions)];
    let named = named.into_iter().filter(|(_, names)| !names.is_empty() && names.iter().all(is_plain));
    named.map(|(option, names)| format!("--{option}={}", listed(names))).chain(users).collect()
}

/// An array's last task has the array's id, which would bring all of its tasks.
fn narrowest_id(job: &Job) -> JobId {
    match job.part {
        Part::Task { array, index } if array == job.id => JobId::Task { array, index },
        _ => JobId::Whole(job.id),
    }
}

impl Sacct {
    /// sacct leaves out the steps that lie outside its window, so jobs that reach beyond the slice are read again.
    async fn complete_steps(
        &self,
        cluster: Name,
        slice: &Slice,
        query: &Query,
        jobs: &mut [Job],
    ) -> Result<(), SourceError> {
        let reaches_out = |job: &&mut Job| {
            job.start.is_some_and(|start| start < slice.ends.start || job.end.unwrap_or(query.now) > slice.ends.end)
        };
        let mut cut: BTreeMap<_, &mut Job> =
            jobs.iter_mut().filter(reaches_out).map(|job| ((job.id, job.submit), job)).collect();
        let ids: Vec<JobId> = cut.values().map(|job| narrowest_id(job)).collect();
        for whole in self.list_ids(cluster, &ids, query.fields, &[]).await? {
            if let Some(job) = cut.get_mut(&(whole.id, whole.submit)) {
                (job.used, job.steps) = (whole.used, whole.steps);
            }
        }
        Ok(())
    }

    /// sacct shows no suspensions, only their sum up to a time. That is asked for at each cut that a paused job spans.
    async fn add_pauses(&self, cluster: Name, query: &Query, jobs: &mut [Job]) -> Result<(), SourceError> {
        let mut asked: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for (place, job) in jobs.iter().enumerate().filter(|(_, job)| job.suspended > 0) {
            let run = job.start.unwrap_or(0) + 1..job.end.unwrap_or(query.now);
            // The sum up to now lacks a suspension that is still going on.
            let now = (job.state == State::SUSPENDED).then_some(query.now);
            let cuts = query.cuts.iter().copied().filter(|cut| run.contains(cut)).chain(now);
            cuts.for_each(|cut| asked.entry(cut).or_default().push(place));
        }
        // For each job: from when its next pause counts, and the sum of those placed so far.
        let mut placed: BTreeMap<usize, (i64, i64)> = BTreeMap::new();
        for (cut, places) in asked {
            let ids: Vec<JobId> = places.iter().map(|place| narrowest_id(&jobs[*place])).collect();
            let options =
                ["--truncate".to_owned(), format!("--starttime=uts{EARLIEST}"), format!("--endtime=uts{cut}")];
            let sums = self.list_ids(cluster, &ids, Fields::SUSPENDED, &options).await?;
            for place in places {
                let job = &mut jobs[place];
                let (from, before) = placed.get(&place).copied().unwrap_or((job.start.unwrap_or(0), 0));
                let same = sums.iter().find(|other| (other.id, other.submit) == (job.id, job.submit));
                let sum = same.map_or(before, |same| same.suspended);
                job.pauses.push(from..from + sum - before);
                placed.insert(place, (cut, sum));
            }
        }
        for (place, job) in jobs.iter_mut().enumerate().filter(|(_, job)| job.suspended > 0) {
            let (end, rest) = (job.end.unwrap_or(query.now), job.suspended - placed.get(&place).map_or(0, |it| it.1));
            job.pauses.push(end - rest..end);
        }
        Ok(())
    }
}
