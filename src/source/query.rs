//! Which runs to read, and how much of each.

use crate::slurm::job::Job;
use crate::slurm::name::Name;
use crate::slurm::state::State;
use crate::window::Window;

/// In 2001, before Slurm was written. sacct refuses much earlier times, and the tables use 0 for "not yet".
pub(super) const EARLIEST: i64 = 1_000_000_000;

bitflags::bitflags! {
    /// What to read besides the cluster, start, end and resources. Each column costs time.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Fields: u16 {
        /// The raw id, the submit time and the time limit. Runs that have not ended always have these.
        const ID = 1;
        /// The place in an array or a heterogeneous job.
        const PART = 1 << 1;
        /// The name and the uid.
        const USER = 1 << 2;
        const ACCOUNT = 1 << 3;
        const PARTITION = 1 << 4;
        const QOS = 1 << 5;
        const STATE = 1 << 6;
        const PRIORITY = 1 << 7;
        const NAME = 1 << 8;
        const SUSPENDED = 1 << 9;
        /// What the steps used.
        const USED = 1 << 10;
        /// The group, the exit code and, with `USED`, the largest task.
        const DETAIL = 1 << 11;
        /// With `USED`, the steps themselves.
        const STEPS = 1 << 12;
        /// The uid without the name.
        const UID = 1 << 12;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// Runs that started, and ended in the window.
    Ended,
    /// Runs that held resources at some time in the window.
    Ran,
    /// Those, and the jobs that were eligible to start in it.
    Eligible,
}

/// An empty list lets everything through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Names or uids.
    pub users: Vec<Name>,
    pub accounts: Vec<Name>,
    pub partitions: Vec<Name>,
    pub states: Vec<State>,
}

impl Filter {
    pub(super) fn fields(&self) -> Fields {
        let mut fields = Fields::empty();
        fields.set(Fields::USER, !self.users.is_empty());
        fields.set(Fields::ACCOUNT, !self.accounts.is_empty());
        fields.set(Fields::PARTITION, !self.partitions.is_empty());
        fields.set(Fields::STATE, !self.states.is_empty());
        fields
    }

    pub fn is_empty(&self) -> bool {
        self.fields().is_empty()
    }

    pub fn admits(&self, job: &Job) -> bool {
        let lists = |names: &[Name], name: Name| {
            names.is_empty() || names.iter().any(|listed| listed.eq_ignore_ascii_case(&name))
        };
        (lists(&self.users, job.user) || self.users.iter().any(|user| user.parse() == Ok(job.uid)))
            && lists(&self.accounts, job.account)
            && lists(&self.partitions, job.partition)
            && (self.states.is_empty() || self.states.contains(&job.state))
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    pub window: Window,
    pub scope: Scope,
    pub filter: Filter,
    pub fields: Fields,
    /// The times, ascending, at which hours will be cut. If there are any, `Job::pauses` is read.
    pub cuts: Vec<i64>,
    pub now: i64,
}

impl Query {
    pub(super) fn admits(&self, job: &Job) -> bool {
        let Window { start: since, end: until } = self.window;
        let is_in_window = match (self.scope, job.start) {
            (Scope::Ended, Some(_)) => job.end.is_some_and(|end| self.window.contains(&end)),
            (Scope::Ran, Some(start)) => start < until && job.end.is_none_or(|end| end >= since),
            (Scope::Eligible, _) => job.end.is_none_or(|end| end >= since),
            (_, None) => false,
        };
        // A federation leaves a revoked copy on each cluster that did not run the job.
        is_in_window && job.state != State::REVOKED && self.filter.admits(job)
    }
}

/// The runs that ended in a part of the window. Slices do not overlap, so no run is read twice.
#[derive(Clone, Debug)]
pub(super) struct Slice {
    pub ends: Window,
    /// The last slice also holds the runs that end after it, or have not ended.
    pub is_last: bool,
}

impl Slice {
    /// A run that ends while we read must not slip between two slices, so the last takes in the recent past.
    const RECENT: i64 = 900;

    /// From `start` to `end`, or to the end of the window if that is near.
    pub fn new(start: i64, end: i64, query: &Query) -> Self {
        let is_last = end >= query.window.end.min(query.now - Self::RECENT);
        Self { ends: start..if is_last { query.window.end } else { end }, is_last }
    }

    pub fn holds(&self, job: &Job) -> bool {
        job.end.map_or(self.is_last, |end| end >= self.ends.start && (self.is_last || end < self.ends.end))
    }
}
