//! A whole array, as text.

use super::gpus::Setup;
use super::rows::Layout;
use super::single::{advice_line, cores, heading, measured, owner};
use crate::analysis::array::{Spread, Summary};
use crate::analysis::runs;
use crate::slurm::job::Job;
use crate::slurm::units::{duration, size};
use crate::ui::cells::printable;
use crate::ui::table::bar;

const BAR_WIDTH: u64 = 40;

pub fn text(runs: &[Job], setup: &Setup, layout: Layout) -> String {
    let (first, states, summary) = (&runs[0], runs::states(runs), Summary::of(runs, layout.now));
    let limit = first.time_limit.map_or("none".into(), |minutes| duration(i64::from(minutes) * 60).to_string());
    let mut text = format!(
        "Array Job ID: {}\nJob Name: {}\n{}{}Memory: {}\nTime Limit: {limit}\n{}Tasks: {}\n",
        first.family(),
        printable(&first.name),
        owner(first),
        cores(first),
        size(first.resources.memory_bytes()),
        heading("Task States"),
        states.values().sum::<u64>(),
    );
    text.extend(states.iter().map(|(state, count)| format!("{state}: {count}\n")));
    let earlier = runs.len() - runs::latest(runs).len();
    if earlier > 0 {
        text += &format!("Earlier runs of requeued tasks, not counted: {earlier}\n");
    }
    if summary.finished.is_empty() {
        return text + "Efficiency not available until a task has run.\n" + &setup.section(first, "", None);
    }
    let percent = |spread: &Spread| measured(spread.average().map(|average| format!("{average:.2}%")));
    text += &format!(
        "{}Finished tasks: {}\nAverage CPU Efficiency: {}\nAverage Memory Utilized: {}\nAverage Memory Efficiency: {}\n\
         Average Wall-clock time: {}\n",
        heading("CPU Metrics"),
        summary.finished.len(),
        percent(&summary.cpu),
        measured(summary.average(|used| used.memory_bytes).map(size)),
        percent(&summary.memory),
        measured(summary.average(|used| Some(used.elapsed as u64)).map(|seconds| duration(seconds as i64))),
    );
    for (title, spread) in
        [("CPU Efficiency", &summary.cpu), ("Memory Efficiency", &summary.memory), ("Time Limit Used", &summary.time)]
    {
        text += &histogram(title, spread);
    }
    let gpus = format!(
        "Average of Max GPU Utilization: {}\nAverage of Max GPU Memory Utilized: {}\n",
        percent(&summary.gpu),
        measured(summary.average(|used| used.gpu_memory_bytes).map(size)),
    );
    let sample = summary.finished[0].0;
    text += &setup.section(sample, &gpus, (summary.gpu.count() == 0).then_some(sample));
    text += &histogram("Max GPU Utilization", &summary.gpu);
    let worst: Vec<Job> = summary.worst().into_iter().cloned().collect();
    if !worst.is_empty() {
        text += &heading("Worst Tasks");
        text += &String::from_utf8_lossy(&[layout.header(), layout.rows(&worst).bytes].concat());
    }
    text + &advice_line(summary.advice())
}

fn histogram(title: &str, spread: &Spread) -> String {
    let Some(&most) = spread.bins.iter().max().filter(|most| **most > 0) else { return String::new() };
    let width = most.to_string().len();
    let lines = (0..).step_by(10).zip(spread.bins).map(|(from, count)| {
        let range = if from == 90 { "90%+".into() } else { format!("{from}-{}%", from + 10) };
        format!("{range:>8}  {count:>width$} {}", bar(count, most, BAR_WIDTH)).trim_end().to_owned() + "\n"
    });
    format!("\n{title} (tasks)\n{}", lines.collect::<String>())
}
