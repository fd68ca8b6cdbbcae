//! One run of a job, as Slurm recorded it. Times are in seconds since the epoch.

use std::fmt;
use std::ops::Range;

use super::job_id::{JobId, Tasks};
use super::name::Name;
use super::resources::{Resources, Used};
use super::state::State;

/// Identified by its cluster, raw id and submit time. A field that a query did not ask for holds its default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub cluster: Name,
    pub id: u32,
    pub submit: i64,
    pub part: Part,
    /// `None` if it never got its resources.
    pub start: Option<i64>,
    pub end: Option<i64>,
    /// In seconds, in all.
    pub suspended: i64,
    /// Exact between any two of the query's cuts.
    pub pauses: Vec<Range<i64>>,
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub user: Name,
    pub account: Name,
    pub partition: Name,
    pub qos: Name,
    pub state: State,
    pub exit_code: u8,
    pub priority: u32,
    /// In minutes. `None` is no limit, or the partition's.
    pub time_limit: Option<u32>,
    /// What it was given; until it starts, what it asks for.
    pub resources: Resources,
    pub used: Used,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Part {
    #[default]
    Whole,
    Task {
        array: u32,
        index: u32,
    },
    /// The one row that stands for all tasks of an array that have not started.
    Tasks {
        array: u32,
        tasks: Box<Tasks>,
    },
    Component {
        leader: u32,
        offset: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub id: StepId,
    /// Set if the step spans components of a heterogeneous job.
    pub component: Option<u32>,
    pub name: String,
    /// A host list, such as `n[1-2]`.
    pub nodes: String,
    pub state: State,
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub tasks: u32,
    pub resources: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepId {
    Interactive,
    Batch,
    Extern,
    /// One that Slurm has not numbered yet.
    Pending,
    Numbered(u32),
}

impl Job {
    /// The time that it has run, less its suspensions.
    pub fn elapsed(&self, now: i64) -> i64 {
        self.start.map_or(0, |start| (self.end.unwrap_or(now) - start - self.suspended).max(0))
    }

    pub fn answers_to(&self, id: JobId) -> bool {
        match (id, &self.part) {
            (JobId::Whole(id), _) => id == self.id || id == self.family(),
            (JobId::Task { array, index }, Part::Tasks { array: own, tasks }) => array == *own && tasks.contains(index),
            (JobId::Task { array, index }, part) => *part == Part::Task { array, index },
            (JobId::Component { leader, offset }, part) => *part == Part::Component { leader, offset },
        }
    }

    /// The id of its array or heterogeneous job, or else its own.
    pub fn family(&self) -> u32 {
        match self.part {
            Part::Whole => self.id,
            Part::Task { array, .. } | Part::Tasks { array, .. } => array,
            Part::Component { leader, .. } => leader,
        }
    }

    /// Its place in its family.
    pub fn place(&self) -> u32 {
        match &self.part {
            Part::Whole => 0,
            Part::Task { index, .. } | Part::Component { offset: index, .. } => *index,
            Part::Tasks { tasks, .. } => tasks.indexes().next().unwrap_or(0),
        }
    }

    /// How many tasks this row stands for.
    pub fn count(&self) -> u64 {
        if let Part::Tasks { tasks, .. } = &self.part { tasks.indexes().count() as u64 } else { 1 }
    }

    /// Its id as sacct shows it.
    pub fn label(&self) -> impl fmt::Display {
        fmt::from_fn(|out| match self.part {
            Part::Whole => write!(out, "{}", self.id),
            Part::Task { array, index } => write!(out, "{}", JobId::Task { array, index }),
            Part::Tasks { array, ref tasks } => write!(out, "{array}_[{tasks}]"),
            Part::Component { leader, offset } => write!(out, "{}", JobId::Component { leader, offset }),
        })
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interactive => out.write_str("interactive"),
            Self::Batch => out.write_str("batch"),
            Self::Extern => out.write_str("extern"),
            Self::Pending => out.write_str("TBD"),
            Self::Numbered(number) => write!(out, "{number}"),
        }
    }
}
