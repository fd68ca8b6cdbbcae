//! The job table's columns, and where each goes. All of them exist from Slurm 22.05 to 26.05.

use mysql_async::{Row, Value};

use super::names::Names;
use crate::slurm::job::{Job, Part};
use crate::slurm::job_id::Tasks;
use crate::slurm::name::Name;
use crate::slurm::resources::Resources;
use crate::slurm::state::State;
use crate::source::Fields;

/// From here on, a 32-bit column means "no value" or "infinite".
const NO_VALUE: u64 = 0xffff_fffe;

/// Hands out a row's values from left to right.
pub struct Cells<'a>(&'a Row, usize);

impl<'a> Cells<'a> {
    pub fn of(row: &'a Row) -> Self {
        Self(row, 0)
    }

    fn next(&mut self) -> Option<&'a Value> {
        self.1 += 1;
        self.0.as_ref(self.1 - 1)
    }

    /// NULL is 0, and a negative number wraps.
    pub fn number(&mut self) -> u64 {
        match self.next() {
            Some(Value::Int(number)) => *number as u64,
            Some(Value::UInt(number)) => *number,
            _ => 0,
        }
    }

    pub fn value(&mut self) -> Option<u32> {
        Some(self.number()).filter(|number| *number < NO_VALUE).map(|number| number as u32)
    }

    pub fn time(&mut self) -> Option<i64> {
        Some(self.number() as i64).filter(|time| *time > 0)
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        if let Some(Value::Bytes(bytes)) = self.next() { bytes } else { &[] }
    }

    pub fn text(&mut self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    pub fn name(&mut self) -> Option<Name> {
        Some(self.bytes()).filter(|name| !name.is_empty()).map(|name| String::from_utf8_lossy(name).as_ref().into())
    }
}

/// What ties a job to the other tables.
#[derive(Clone, Copy, Default)]
pub struct Links {
    pub row: u64,
    pub association: u64,
}

/// The list to select, in the order in which [`read`] takes it.
pub fn select(fields: Fields, with_requests: bool) -> String {
    let wanted = |fields_of_column: Fields| fields.intersects(fields_of_column);
    let columns = [
        (true, "time_start, time_end, tres_alloc"),
        (with_requests, "IF(tres_alloc = '', tres_req, NULL)"),
        (wanted(Fields::USED | Fields::SUSPENDED), "job_db_inx"),
        (wanted(Fields::ID), "id_job, time_submit, timelimit"),
        (wanted(Fields::PART), "id_array_job, id_array_task, array_task_str, het_job_id, het_job_offset"),
        (wanted(Fields::USER | Fields::ACCOUNT), "id_assoc"),
        (wanted(Fields::USER | Fields::UID), "id_user"),
        (wanted(Fields::ACCOUNT), "IF(id_assoc = 0, account, NULL)"),
        (wanted(Fields::PARTITION), "`partition`"),
        (wanted(Fields::QOS), "id_qos"),
        (wanted(Fields::STATE), "state"),
        (wanted(Fields::PRIORITY), "priority"),
        (wanted(Fields::NAME), "job_name"),
        (wanted(Fields::SUSPENDED), "time_suspended"),
        (wanted(Fields::DETAIL), "id_group, exit_code"),
    ];
    columns.iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, names)| *names).collect::<Vec<_>>().join(", ")
}

pub fn read(row: &Row, fields: Fields, with_requests: bool, names: &Names, now: i64, job: &mut Job) -> Links {
    let wanted = |fields_of_column: Fields| fields.intersects(fields_of_column);
    let (mut cells, mut links) = (Cells::of(row), Links::default());
    let (start, end, allocated) = (cells.time(), cells.time(), cells.bytes());
    job.end = end;
    job.start = start.filter(|_| !allocated.is_empty()).map(|start| start.min(end.unwrap_or(start)));
    let requested = if with_requests { cells.bytes() } else { &[] };
    job.resources = Resources::from_counts(names.counts(if allocated.is_empty() { requested } else { allocated }));
    if wanted(Fields::USED | Fields::SUSPENDED) {
        links.row = cells.number();
    }
    if wanted(Fields::ID) {
        (job.id, job.submit, job.time_limit) = (cells.number() as u32, cells.number() as i64, cells.value());
    }
    if wanted(Fields::PART) {
        job.part = part(&mut cells);
    }
    if wanted(Fields::USER | Fields::ACCOUNT) {
        links.association = cells.number();
    }
    if wanted(Fields::USER | Fields::UID) {
        job.uid = cells.number() as u32;
    }
    if wanted(Fields::ACCOUNT) {
        job.account = cells.name().unwrap_or(job.account);
    }
    if wanted(Fields::PARTITION) {
        job.partition = cells.name().unwrap_or(job.partition);
    }
    if wanted(Fields::QOS) {
        job.qos = names.qos(cells.number()).unwrap_or(job.qos);
    }
    if wanted(Fields::STATE) {
        job.state = State::from_code(cells.number() as u32);
    }
    if wanted(Fields::PRIORITY) {
        job.priority = cells.value().unwrap_or(0);
    }
    if wanted(Fields::NAME) {
        job.name = cells.text();
    }
    if wanted(Fields::SUSPENDED) {
        // During a suspension the column holds its beginning, less the earlier ones.
        let stored = cells.number() as i64;
        job.suspended = if job.state == State::SUSPENDED { (now - stored).max(0) } else { stored };
    }
    if wanted(Fields::DETAIL) {
        (job.gid, job.exit_code) = (cells.number() as u32, cells.value().map_or(0, |status| (status >> 8) as u8));
    }
    links
}

fn part(cells: &mut Cells) -> Part {
    let (array, index, waiting) = (cells.number() as u32, cells.value(), cells.bytes());
    let (leader, offset) = (cells.number() as u32, cells.value());
    let tasks = || Tasks::parse(str::from_utf8(waiting).ok().filter(|mask| !mask.is_empty())?);
    match (tasks(), index.filter(|_| array > 0), offset.filter(|_| leader > 0)) {
        (Some(tasks), _, _) => Part::Tasks { array, tasks: Box::new(tasks) },
        (_, Some(index), _) => Part::Task { array, index },
        (_, _, Some(offset)) => Part::Component { leader, offset },
        _ => Part::Whole,
    }
}
