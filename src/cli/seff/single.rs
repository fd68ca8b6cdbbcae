//! One job, in the words of Slurm's seff.

use std::fmt::Display;

use super::gpus::Setup;
use crate::analysis::advice::Advice;
use crate::analysis::efficiency::Efficiency;
use crate::host::machine;
use crate::slurm::job::{Job, Part};
use crate::slurm::units::{duration, size};
use crate::ui::cells::printable;

pub fn heading(title: &str) -> String {
    format!("\n──────── {title} ────────\n")
}

pub fn measured(figure: Option<impl Display>) -> String {
    figure.map_or("not measured".into(), |figure| figure.to_string())
}

pub fn advice_line(advice: Option<Advice>) -> String {
    let line =
        |advice: Advice| format!("\nAdvice: far less was used of the {} asked for; try {advice}\n", advice.subjects());
    advice.map(line).unwrap_or_default()
}

/// The lines from "Cluster" to "User/Group".
pub fn owner(run: &Job) -> String {
    let (cluster, user) = (printable(&run.cluster), printable(&run.user));
    format!("Cluster: {cluster}\nUser/Group: {user}/{}\n", machine::group_name(run.gid))
}

pub fn cores(run: &Job) -> String {
    let (cpus, nodes) = (run.resources.cpus.max(1), run.resources.nodes.max(1));
    if cpus == 1 { "Cores: 1\n".into() } else { format!("Nodes: {nodes}\nCores per node: {}\n", cpus / nodes) }
}

/// Each run of a job, or of a heterogeneous job's components.
pub fn text(runs: &[Job], setup: &Setup, now: i64) -> String {
    let blocks = runs.chunk_by(|one, other| one.id == other.id).flat_map(|runs| {
        (1..).zip(runs).map(|(number, run)| {
            let count = if runs.len() > 1 { format!("Run {number} of {}\n", runs.len()) } else { String::new() };
            count + &block(run, setup, now)
        })
    });
    blocks.collect::<Vec<_>>().join("\n")
}

fn block(run: &Job, setup: &Setup, now: i64) -> String {
    let family = match run.part {
        Part::Whole => String::new(),
        Part::Component { .. } => format!("Heterogeneous Job ID: {}\n", run.label()),
        Part::Task { .. } | Part::Tasks { .. } => format!("Array Job ID: {}\n", run.label()),
    };
    let exit = run.end.map(|_| format!(" (exit code {})", run.exit_code)).unwrap_or_default();
    let head = format!("Job ID: {}\n{family}{}State: {}{exit}\n{}", run.id, owner(run), run.state, cores(run));
    if run.start.is_none() {
        let which = if run.end.is_none() { format!("in the {} state", run.state) } else { "that never started".into() };
        return format!("{head}Efficiency not available for jobs {which}.\n{}", setup.section(run, "", None));
    }
    let used = Efficiency::of(run, now);
    let gpus = format!(
        "Max GPU Utilization: {}\nMax GPU Memory Utilized: {}\n",
        measured(used.gpu.map(|peak| format!("{peak:.0}%"))),
        measured(used.gpu_memory_bytes.map(size)),
    );
    let gpus = setup.section(run, &gpus, used.gpu.is_none().then_some(run));
    format!("{head}{}{}{gpus}{}", heading("CPU Metrics"), metrics(run, &used), advice_line(Advice::of(run, &used)))
}

fn metrics(run: &Job, used: &Efficiency) -> String {
    let share = |share: Option<f64>| share.map_or("not measured, out".into(), |share| format!("{share:.2}%"));
    let memory = run.resources.memory_bytes();
    let mut lines = vec![
        format!("CPU Utilized: {}", measured(used.cpu_seconds.map(|seconds| duration(seconds as i64)))),
        format!(
            "CPU Efficiency: {} of {} core-walltime",
            share(used.cpu),
            duration(used.elapsed * i64::from(used.cpus))
        ),
        format!("Job Wall-clock time: {}", duration(used.elapsed)),
        format!("Memory Utilized: {}", measured(used.memory_bytes.map(size))),
        // sacct cannot tell whether memory was asked for by core or by node, and both sources must say the same.
        format!(
            "Memory Efficiency: {} of {} ({}/node)",
            share(used.memory),
            size(memory),
            size(memory / u64::from(run.resources.nodes.max(1)))
        ),
    ];
    if let Some(largest) = run.used.largest_task.filter(|largest| *largest > 100.0) {
        lines.push(format!(
            "The task which had the largest memory consumption differs by {largest:.2}% from the average task max \
             memory consumption"
        ));
    }
    if !used.is_final {
        lines.push(
            "WARNING: Efficiency statistics can only be obtained after the job has ended as seff tool is based on the \
             accounting database data."
                .into(),
        );
    }
    lines.join("\n") + "\n"
}
