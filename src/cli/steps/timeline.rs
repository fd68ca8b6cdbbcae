//! A job's steps, and what their times say.

use std::ops::Range;

use serde_json::json;

use crate::analysis::overlap::{Overlap, Remedy, Resource, Serial, Span};
use crate::slurm::job::Job;
use crate::slurm::units::{duration, size};
use crate::ui::cells::{self, Cell, Csv, printable};
use crate::ui::table;

const MOST_ROWS: usize = 30;
const BAR_WIDTH: i64 = 30;
const LONGEST_NAME: usize = 20;
const KEYS: [&str; 11] =
    ["id", "name", "state", "nodes", "tasks", "cpus", "memory_bytes", "gpus", "start", "end", "elapsed_seconds"];

pub fn text(job: &Job, overlap: &Overlap, all: bool) -> String {
    let (spans, given) = (&overlap.spans, &job.resources);
    let mut text = format!(
        "Job {} ({}), {}: {} node(s), {} CPU(s), {}, {} GPU(s)\n\n",
        job.label(),
        printable(&job.name),
        job.state,
        given.nodes,
        given.cpus,
        size(given.memory_bytes()),
        given.gpus
    );
    if let (Some(first), Some(end)) = (spans.first(), spans.iter().map(|span| span.end).max()) {
        let period = job.start.unwrap_or(first.start).min(first.start)..job.end.unwrap_or(end).max(end);
        let each = if all { 1 } else { spans.len().div_ceil(MOST_ROWS) };
        let heading = ["STEP", "NAME", "NODES", "CPUS", "MEMORY", "GPUS", "START", "ELAPSED"].map(str::to_owned);
        let scale = format!("0{:>1$}", duration(period.end - period.start).to_string(), BAR_WIDTH as usize - 1);
        let mut rows = vec![[&heading[..], &[scale]].concat()];
        rows.extend(spans.chunks(each).map(|group| row(group, &period)));
        text += &table::fitted(
            &rows.iter().map(|row| row.iter().map(|text| Cell::Text(text)).collect()).collect::<Vec<_>>(),
        );
        if each > 1 {
            text += &format!("A row stands for up to {each} steps; --all shows each.\n");
        }
        text.push('\n');
    }
    text + &verdict(job, overlap)
}

fn row(group: &[Span], period: &Range<i64>) -> Vec<String> {
    fn extremes<T: Ord>(values: impl Iterator<Item = T> + Clone, show: impl Fn(T) -> String) -> String {
        match (values.clone().min(), values.max()) {
            (Some(least), Some(most)) if least != most => format!("{}-{}", show(least), show(most)),
            (only, _) => only.map(show).unwrap_or_default(),
        }
    }
    let steps = || group.iter().map(|span| span.step);
    let common = |texts: Vec<&str>| match texts[0].char_indices().nth(LONGEST_NAME) {
        _ if texts.iter().any(|text| *text != texts[0]) => "(various)".to_owned(),
        Some((cut, _)) => format!("{}…", &texts[0][..cut]),
        None => texts[0].to_owned(),
    };
    let (start, end) = (group[0].start, group.iter().map(|span| span.end).max().unwrap_or_default());
    vec![
        extremes(steps().map(|step| step.id), |id| id.to_string()),
        common(steps().map(|step| step.name.as_str()).collect()),
        common(steps().map(|step| step.nodes.as_str()).collect()),
        extremes(steps().map(|step| step.resources.cpus), |cpus| cpus.to_string()),
        extremes(steps().map(|step| step.resources.memory_bytes()), |bytes| size(bytes).to_string()),
        extremes(steps().map(|step| step.resources.gpus), |gpus| gpus.to_string()),
        format!("+{}", duration(start - period.start)),
        duration(end - start).to_string(),
        bar(group, period),
    ]
}

fn bar(group: &[Span], period: &Range<i64>) -> String {
    let column = |time: i64| ((time - period.start) * BAR_WIDTH / (period.end - period.start).max(1)) as usize;
    let mut cells = ['·'; BAR_WIDTH as usize];
    for span in group {
        let first = column(span.start).min(cells.len() - 1);
        cells[first..column(span.end).max(first + 1)].fill('█');
    }
    cells.iter().collect()
}

fn verdict(job: &Job, Overlap { spans, max_concurrent, serial }: &Overlap) -> String {
    let count = spans.len();
    match serial {
        None if job.start.is_none() => "The job has not started.\n".into(),
        None if count == 0 => "srun started no step in this job. The batch and extern steps do not count.\n".into(),
        None if count == 1 => "The job has one step, so there is nothing to overlap.\n".into(),
        None if *max_concurrent > 1 => format!("Steps ran together: up to {max_concurrent} of the {count} at once.\n"),
        None => format!(
            "The {count} steps ran one after another, and nothing shows that one had to wait: no two in a row held all of\n\
             a resource with no pause between. The job may simply have started them in turn.\n"
        ),
        Some(serial) if *max_concurrent > 1 => {
            format!("Up to {max_concurrent} steps ran together, but {}", explain(serial, count))
        }
        Some(serial) => explain(serial, count),
    }
}

fn explain(Serial { steps, by, remedy }: &Serial, count: usize) -> String {
    let names = by.iter().map(|resource| match resource {
        Resource::Cpu => "CPUs",
        Resource::Memory => "memory",
        Resource::Gpu => "GPUs",
    });
    let held = names.collect::<Vec<_>>().join(" and ").replace("CPUs and memory and", "CPUs, memory and");
    let which = if *steps == count { format!("{count} steps") } else { format!("{steps} of the {count} steps") };
    let text = format!(
        "{which} ran back to back, and each held all of the job's {held}.\n\
         If the script starts them in turn, that is as intended. If it starts them with `srun … &`, each waited for\n\
         the one before; Slurm does not record which.\n\n"
    );
    let Some(Remedy { at_once, srun_options, seconds, gpu_seconds }) = remedy else {
        return text
            + "The job has only one CPU or GPU to give. Ask for more, or let steps use the same with `srun --overlap`.\n";
    };
    let gpu_time = match gpu_seconds {
        0 => String::new(),
        _ => format!(", which is {} of GPU time", duration(*gpu_seconds)),
    };
    format!(
        "{text}To run {at_once} at once, give each its share:\n  srun {srun_options} … &\n\
         If they run as fast on that, it saves up to {} of the job's time{gpu_time}.\n",
        duration(*seconds)
    )
}

fn with_cells<T>(span: &Span, consume: impl FnOnce([Cell; KEYS.len()]) -> T) -> T {
    let (step, time) = (span.step, |time: i64| Cell::Count(time.unsigned_abs()));
    let (id, state) = (step.id.to_string(), step.state.to_string());
    consume([
        Cell::Text(&id),
        Cell::Text(&step.name),
        Cell::Text(&state),
        Cell::name(&step.nodes),
        Cell::Count(step.tasks.into()),
        Cell::Count(step.resources.cpus.into()),
        Cell::Count(step.resources.memory_bytes()),
        Cell::Count(step.resources.gpus.into()),
        time(span.start),
        step.end.map_or(Cell::Unknown, time),
        time(span.seconds()),
    ])
}

pub fn csv(overlap: &Overlap) -> Vec<u8> {
    let mut csv = Csv::default();
    csv.row(KEYS.map(Cell::Text));
    overlap.spans.iter().for_each(|span| with_cells(span, |cells| csv.row(cells)));
    csv.into_bytes()
}

pub fn json(job: &Job, overlap: &Overlap) -> Vec<u8> {
    let remedy = overlap.serial.as_ref().and_then(|serial| serial.remedy.as_ref());
    let summary = json!({
        "job": job.label().to_string(),
        "max_concurrent": overlap.max_concurrent,
        "serialized_by": overlap.serial.as_ref().map_or(&[][..], |serial| &serial.by),
        "srun_options": remedy.map(|remedy| &remedy.srun_options),
        "seconds_to_save": remedy.map(|remedy| remedy.seconds),
        "gpu_seconds_to_save": remedy.map(|remedy| remedy.gpu_seconds),
    });
    let mut out = summary.to_string().into_bytes();
    out.pop();
    out.extend(b",\"steps\":[");
    for (place, span) in overlap.spans.iter().enumerate() {
        out.extend(if place == 0 { &b"\n"[..] } else { b",\n" });
        with_cells(span, |values| cells::json_object(KEYS.into_iter().zip(values), &mut out));
    }
    out.extend(b"]}\n");
    out
}
