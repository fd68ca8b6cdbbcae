//! Runs as the rows of a table, of CSV or of JSON.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::analysis::advice::Advice;
use crate::analysis::efficiency::{self, Efficiency};
use crate::cli::jobs::Format;
use crate::slurm::job::Job;
use crate::slurm::name::Name;
use crate::slurm::state::State;
use crate::slurm::units::{duration, size};
use crate::ui::cells::{Cell, Csv, json_object};
use crate::ui::table::{self, Column};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Sort {
    /// The most idle CPU and GPU hours first
    Waste,
    /// The lowest CPU efficiency first
    Cpu,
    /// The lowest memory efficiency first
    #[value(alias = "mem")]
    Memory,
    /// The lowest peak GPU utilization first
    Gpu,
    /// The smallest share of the time limit first
    Time,
    /// The longest first
    Elapsed,
    Id,
    User,
    End,
}

const KEYS: [&str; 25] = [
    "id",
    "name",
    "state",
    "elapsed_seconds",
    "cpus",
    "cpu_efficiency",
    "memory_bytes",
    "memory_efficiency",
    "gpus",
    "gpu_type",
    "gpu_utilization",
    "gpu_memory_bytes",
    "cpu_seconds",
    "memory_allocated_bytes",
    "time_efficiency",
    "nodes",
    "raw_id",
    "cluster",
    "user",
    "account",
    "partition",
    "submit",
    "start",
    "end",
    "advice",
];

/// The widths are fixed, so that rows can be shown as they come.
const COLUMNS: [(&str, Column); 12] = [
    ("Job ID", Column::Left(12)),
    ("User", Column::Left(8)),
    ("State", Column::Left(9)),
    ("Elapsed", Column::Right(10)),
    ("Time%", Column::Right(5)),
    ("CPUs", Column::Right(4)),
    ("CPU%", Column::Right(5)),
    ("Max memory", Column::Right(11)),
    ("Mem%", Column::Right(5)),
    ("GPUs", Column::Right(4)),
    ("Max GPU%", Column::Right(8)),
    ("Name", Column::Left(0)),
];

/// Rows with less come first, and those with nothing last.
pub type Rank = (Option<f64>, Option<Name>);

#[derive(Default)]
pub struct Rows {
    /// A JSON row begins with a comma.
    pub bytes: Vec<u8>,
    /// Each row's end in `bytes`, and its rank.
    pub ends: Vec<(usize, Rank)>,
    pub states: BTreeMap<State, u64>,
    /// For the most wasteful runs that have any: the waste, the id and the advice.
    pub advice: Vec<(f64, String, Advice)>,
}

pub const ADVISED: usize = 5;

#[derive(Clone, Copy)]
pub struct Layout {
    pub format: Format,
    pub sort: Option<Sort>,
    pub reverse: bool,
    pub now: i64,
}

impl Layout {
    pub fn header(self) -> Vec<u8> {
        let (mut out, mut csv) = (Vec::new(), Csv::default());
        match self.format {
            Format::Text => table::line(COLUMNS.map(|(title, column)| (column, Cell::Text(title))), &mut out),
            Format::Json => out.extend(b"{\"jobs\":["),
            Format::Csv => csv.row(KEYS.map(Cell::Text)),
        }
        [out, csv.into_bytes()].concat()
    }

    pub fn rows(self, runs: &[Job]) -> Rows {
        let (mut rows, mut csv, mut advised) = (Rows::default(), Csv::default(), Vec::new());
        let [mut id, mut first, mut second] = [const { String::new() }; 3];
        for run in runs {
            let used = Efficiency::of(run, self.now);
            let (id, advice) = (shown(&mut id, Some(run.label())), Advice::of(run, &used));
            let gpu_type = efficiency::gpu_type(&run.resources);
            match self.format {
                Format::Text => {
                    let elapsed = shown(&mut first, Some(duration(used.elapsed)));
                    let cells = text_cells(run, &used, id, elapsed, shown(&mut second, used.memory_bytes.map(size)));
                    table::line(COLUMNS.into_iter().map(|(_, column)| column).zip(cells), &mut rows.bytes);
                    advised.extend(used.waste().zip(advice).map(|(waste, advice)| (waste, run, advice)));
                }
                Format::Json => {
                    rows.bytes.extend(b",\n");
                    json_object(
                        KEYS.into_iter().zip(cells(run, &used, id, &gpu_type, shown(&mut first, advice))),
                        &mut rows.bytes,
                    );
                }
                Format::Csv => csv.row(cells(run, &used, id, &gpu_type, shown(&mut first, advice))),
            }
            rows.ends.push((rows.bytes.len() + csv.bytes().len(), self.rank(run, &used)));
            *rows.states.entry(run.state).or_default() += run.count();
        }
        if self.format == Format::Csv {
            rows.bytes = csv.into_bytes();
        }
        advised.sort_by(|one, other| other.0.total_cmp(&one.0));
        let advised = advised.into_iter().take(ADVISED);
        rows.advice = advised.map(|(waste, run, advice)| (waste, run.label().to_string(), advice)).collect();
        rows
    }

    fn rank(self, run: &Job, used: &Efficiency) -> Rank {
        let finished = |share: Option<f64>| share.filter(|_| used.is_final);
        let number = self.sort.and_then(|sort| match sort {
            Sort::Waste => used.waste().map(|waste| -waste),
            Sort::Cpu => finished(used.cpu),
            Sort::Memory => finished(used.memory),
            Sort::Gpu => finished(used.gpu),
            Sort::Time => finished(used.time),
            Sort::Elapsed => Some(-used.elapsed as f64),
            Sort::Id => Some(f64::from(run.family()) + f64::from(run.place()) / f64::from(1 << 22)),
            Sort::User => Some(0.0),
            Sort::End => run.end.map(|end| end as f64),
        });
        (number, (self.sort == Some(Sort::User)).then_some(run.user))
    }
}

/// Formats into a buffer that serves every row.
fn shown(buffer: &mut String, value: Option<impl Display>) -> Cell<'_> {
    buffer.clear();
    value.and_then(|value| write!(buffer, "{value}").ok()).map_or(Cell::Unknown, |()| Cell::Text(buffer))
}

fn text_cells<'a>(
    run: &'a Job,
    used: &Efficiency,
    id: Cell<'a>,
    elapsed: Cell<'a>,
    memory: Cell<'a>,
) -> [Cell<'a>; 12] {
    let share =
        |share: Option<f64>| share.filter(|_| used.is_final).map_or(Cell::Unknown, |share| Cell::Fixed(share, 1));
    [
        id,
        Cell::name(&run.user),
        Cell::Text(run.state.name()),
        elapsed,
        share(used.time),
        Cell::Count(used.cpus.into()),
        share(used.cpu),
        memory,
        share(used.memory),
        if used.gpus > 0 { Cell::Count(used.gpus.into()) } else { Cell::Unknown },
        share(used.gpu),
        Cell::Text(&run.name),
    ]
}

fn cells<'a>(run: &'a Job, used: &Efficiency, id: Cell<'a>, gpu_type: &'a str, advice: Cell<'a>) -> [Cell<'a>; 25] {
    let share = |share: Option<f64>| share.map_or(Cell::Unknown, |share| Cell::Fixed(share, 2));
    let count = |count: Option<u64>| count.map_or(Cell::Unknown, Cell::Count);
    let time = |time: Option<i64>| count(time.map(|time| time as u64));
    [
        id,
        Cell::Text(&run.name),
        Cell::Text(run.state.name()),
        time(Some(used.elapsed)),
        Cell::Count(used.cpus.into()),
        share(used.cpu),
        count(used.memory_bytes),
        share(used.memory),
        Cell::Count(used.gpus.into()),
        Cell::name(gpu_type),
        share(used.gpu),
        count(used.gpu_memory_bytes),
        count(used.cpu_seconds),
        Cell::Count(run.resources.memory_bytes()),
        share(used.time),
        Cell::Count(run.resources.nodes.into()),
        Cell::Count(run.id.into()),
        Cell::name(&run.cluster),
        Cell::name(&run.user),
        Cell::name(&run.account),
        Cell::name(&run.partition),
        time(Some(run.submit)),
        time(run.start),
        time(run.end),
        advice,
    ]
}
