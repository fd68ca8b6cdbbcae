//! Reads the steps and the suspensions of jobs that have been read already.

use std::ops::Range;

use foldhash::HashMap;
use mysql_async::Row;

use super::Database;
use super::columns::{Cells, Links};
use crate::database::SqlError;
use crate::slurm::job::{Job, Step, StepId};
use crate::slurm::resources::{Resources, Sample, StepUse, Tres};
use crate::slurm::state::State;
use crate::source::{Fields, lists};

impl Database {
    /// `dense` is a range of rows in which most belong to `jobs`, so that scanning it beats looking each one up.
    pub(super) async fn add_steps(
        &mut self,
        jobs: &mut [Job],
        links: &[Links],
        fields: Fields,
        dense: Range<u64>,
    ) -> Result<(), SqlError> {
        let (Some(first), names) = (jobs.first(), self.names.clone()) else { return Ok(()) };
        let (with_largest, with_steps) = (fields.contains(Fields::DETAIL), fields.contains(Fields::STEPS));
        let with_resources = with_steps || names.id_of(Tres::GpuUtilization).is_some();
        let columns = [
            if with_resources { "tres_alloc" } else { "NULL" },
            if with_largest {
                ", IF(task_cnt > 1, tres_usage_in_max, NULL), IF(task_cnt > 1, tres_usage_in_ave, NULL)"
            } else {
                ""
            },
            if with_steps { ", id_step, step_het_comp, step_name, nodelist, state, time_start, time_end" } else { "" },
        ]
        .concat();
        let table = super::table(first.cluster, "step");
        let select = format!(
            "SELECT job_db_inx, (user_sec + sys_sec) * 1000000 + user_usec + sys_usec, tres_usage_in_tot, task_cnt, \
             {columns} FROM {table} WHERE"
        );
        let places: HashMap<u64, usize> = links.iter().enumerate().map(|(place, links)| (links.row, place)).collect();
        let scanned = (!dense.is_empty()).then(|| format!("job_db_inx BETWEEN {} AND {}", dense.start, dense.end - 1));
        let others = jobs.iter().zip(links).filter(|(job, links)| job.start.is_some() && !dense.contains(&links.row));
        for condition in scanned.into_iter().chain(rows_in(others.map(|(_, links)| links.row))) {
            let add = |row: &Row| {
                let mut cells = Cells::of(row);
                let Some(job) = places.get(&cells.number()).map(|place| &mut jobs[*place]) else { return };
                let (cpu_micros, total) = (cells.number(), Sample::from_counts(names.counts(cells.bytes())));
                let (tasks, allocated) = (cells.number() as u32, cells.bytes());
                let needs_resources = with_steps || total.gpu_utilization.is_some();
                let resources = Resources::from_counts(names.counts(if needs_resources { allocated } else { &[] }));
                let [largest, average] = [(); 2].map(|()| {
                    if with_largest { Sample::from_counts(names.counts(cells.bytes())) } else { Sample::default() }
                });
                job.used
                    .add(&StepUse { cpu_micros, total, largest, average, gpus: resources.gpus, tasks }, &job.resources);
                if with_steps {
                    let step = step(cells, resources, tasks, job);
                    job.steps.push(step);
                }
            };
            self.each(&format!("{select} {condition} ORDER BY job_db_inx, id_step"), add).await?;
        }
        Ok(())
    }

    pub(super) async fn add_pauses(&mut self, jobs: &mut [Job], links: &[Links], now: i64) -> Result<(), SqlError> {
        let Some(table) = jobs.first().map(|job| super::table(job.cluster, "suspend")) else { return Ok(()) };
        let paused = jobs.iter_mut().zip(links).filter(|(job, _)| job.suspended > 0);
        let mut paused: HashMap<u64, &mut Job> = paused.map(|(job, links)| (links.row, job)).collect();
        for condition in rows_in(paused.keys().copied()) {
            self.each(&format!("SELECT job_db_inx, time_start, time_end FROM {table} WHERE {condition}"), |row| {
                let mut cells = Cells::of(row);
                if let (Some(job), Some(start)) = (paused.get_mut(&cells.number()), cells.time()) {
                    job.pauses.push(start..cells.time().or(job.end).unwrap_or(now));
                }
            })
            .await?;
        }
        Ok(())
    }
}

fn rows_in(rows: impl Iterator<Item = u64>) -> Vec<String> {
    lists(rows).iter().map(|rows| format!("job_db_inx IN ({rows})")).collect()
}

fn step(mut cells: Cells, resources: Resources, tasks: u32, job: &Job) -> Step {
    let id = match cells.number() as i32 {
        -6 => StepId::Interactive,
        -5 => StepId::Batch,
        -4 => StepId::Extern,
        number => number.try_into().map_or(StepId::Pending, StepId::Numbered),
    };
    let (component, name, nodes) = (cells.value(), cells.text(), cells.text());
    let (state, start, end) = (State::from_code(cells.number() as u32), cells.time(), cells.time());
    // A step whose end was lost ends with its job.
    let state = if end.is_none() && job.end.is_some() { job.state } else { state };
    Step { id, component, name, nodes, state, start, end: end.or(job.end), tasks, resources }
}
