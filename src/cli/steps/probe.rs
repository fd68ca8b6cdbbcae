//! `slurmacct steps --probe`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::value_parser;
use serde_json::json;

use crate::cli::changes::ChangeArgs;
use crate::cli::exit::Stop;
use crate::cli::jobs::Format;
use crate::controller::runner::interruption;
use crate::host::files;
use crate::probe::job::{self, ProbeError, ProbeJob};
use crate::probe::report::{self, Outcome, Task};
use crate::probe::{Request, Shape};
use crate::site::Site;
use crate::ui::activity::Activity;
use crate::ui::cells::{Cell, printable};
use crate::ui::{table, terminal};

/// The ids of the flags below.
pub const FLAGS: [&str; 9] =
    ["probe", "nodes", "partition", "gpus_per_node", "account", "qos", "wait", "dry_run", "yes"];

#[derive(clap::Args)]
#[command(next_help_heading = "Probe")]
pub struct ProbeArgs {
    /// Submit one short job that finds out whether steps can share GPUs on this cluster
    #[arg(long)]
    probe: bool,
    /// The job's nodes [default: 2, or 1 if the partition has no more]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=64))]
    nodes: Option<u32>,
    /// Where to run it [default: the default partition if it has GPUs, or else the first that does]
    #[arg(long, value_name = "NAME", value_parser = word)]
    partition: Option<String>,
    /// Its GPUs on each node [default: all that the nodes have]
    #[arg(long, value_name = "G", value_parser = value_parser!(u32).range(1..=256))]
    gpus_per_node: Option<u32>,
    /// The account to charge [default: yours]
    #[arg(long, value_name = "NAME", value_parser = word)]
    account: Option<String>,
    /// The QOS to run it under [default: yours]
    #[arg(long, value_name = "NAME", value_parser = word)]
    qos: Option<String>,
    /// How long the job may wait in the queue
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    wait: u64,
    #[command(flatten)]
    change: ChangeArgs,
}

fn word(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.+-@".contains(c));
    is_plain.then(|| text.to_owned()).ok_or("it is not one name")
}

pub async fn run(args: &ProbeArgs, site: &Site, format: Format) -> Result<()> {
    if format == Format::Csv {
        bail!(Stop::Usage("--probe prints text or json".into()));
    }
    let shape = match (args.partition.clone(), args.nodes, args.gpus_per_node) {
        // So that the script can be written away from the cluster.
        (Some(partition), Some(nodes), Some(gpus)) if args.change.dry_run => Shape::new(partition, nodes, gpus),
        (partition, nodes, gpus_per_node) => {
            let listing = job::nodes(site.tools()).await.context("failed to list the partitions")?;
            Request { partition, nodes, gpus_per_node }.shape(&listing)
        }
    };
    let shape = shape.map_err(|error| Stop::Refused(error.to_string()))?;
    let srun = site.installation.program("srun").unwrap_or("/usr/bin/srun".into());
    let script = shape.script(args.account.as_deref(), args.qos.as_deref(), files::parent(&srun))?;
    if args.change.dry_run {
        return Ok(terminal::print(script)?);
    }
    let Shape { partition, nodes, gpus_per_node } = &shape;
    terminal::note(format_args!(
        "The probe takes {gpus_per_node} GPU(s) on each of {nodes} node(s) in {partition} for about 20 seconds, and 5 minutes at most."
    ));
    args.change.confirm("Submit it?")?;
    let (job, report) = submit(site, &script, Duration::from_secs(args.wait)).await?;
    let outcomes = report::read(&report, shape.gpus());
    let can_share = outcomes.iter().all(Outcome::shares);
    terminal::print(match format {
        Format::Json => format!("{:#}\n", json!({"job": job, "can_share": can_share, "layouts": outcomes})),
        _ => text(&outcomes),
    })?;
    if !can_share {
        bail!(Stop::Problems);
    }
    Ok(())
}

/// The job's id and its report.
async fn submit(site: &Site, script: &str, patience: Duration) -> Result<(String, String)> {
    // Before the job exists, so that there is no moment at which it could be left behind.
    let interruption = interruption()?;
    let job = ProbeJob::submit(site.tools(), script).await?;
    let activity = Activity::start(format_args!("Submitted job {}. Ctrl-C cancels it.", job.id));
    let failure: anyhow::Error = tokio::select! {
        report = job.report(patience, |state| activity.now(state.to_owned())) => match report {
            Ok(report) => return Ok((job.id.clone(), report)),
            Err(queued @ ProbeError::NeverStarted { .. }) => Stop::Temporary(queued.to_string()).into(),
            Err(other) => other.into(),
        },
        () = interruption => Stop::Interrupted(format!("interrupted; job {} was cancelled", job.id)).into(),
    };
    job.cancel().await.with_context(|| format!("the probe did not finish, and `scancel {}` failed", job.id))?;
    Err(failure)
}

fn text(outcomes: &[Outcome]) -> String {
    let mut text: String = outcomes.iter().map(describe).collect();
    let tasks = || outcomes.iter().flat_map(|outcome| &outcome.tasks);
    let is_renumbered = tasks().count() > 0 && tasks().all(|task| task.cuda_visible_devices.as_deref() == Some("0"));
    text +=
        if is_renumbered { "Every task sees \"GPU 0\". That" } else { "If every task of a job sees \"GPU 0\", that" };
    text += " is only renumbering: where cgroups fence the devices, each task counts\n\
             its own from 0. The GPU column, where it can be had, shows which it really is.\n\n";
    let failing = |is_so: fn(&Outcome) -> bool| {
        let names: Vec<&str> =
            outcomes.iter().filter(|outcome| is_so(outcome)).map(|outcome| outcome.layout.name()).collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    let problems = [
        failing(|outcome| outcome.overlapped == Some(false))
            .map(|names| format!("one step waited for the other ({names})")),
        failing(|outcome| outcome.same_gpu == Some(true)).map(|names| format!("two tasks got the same GPU ({names})")),
        failing(|outcome| outcome.overlapped.is_none()).map(|names| format!("not every task ran ({names})")),
        failing(|outcome| outcome.overlapped.is_some() && outcome.same_gpu.is_none())
            .map(|names| format!("a task was told of no GPU ({names})")),
    ];
    text += "Can steps share GPUs on this cluster? ";
    let problems: Vec<String> = problems.into_iter().flatten().collect();
    if problems.is_empty() {
        text + "Yes, in all four layouts, with:\n  srun --exact --ntasks=N --cpus-per-task=1 --gpus-per-task=1 --mem-per-cpu=SIZE … &\n\
                Ask for the job's GPUs with --gres: each step would inherit --gpus or --gpus-per-node whole.\n"
    } else {
        let answer = if outcomes.iter().any(Outcome::shares) { "Not in every layout" } else { "No" };
        format!("{text}{answer}: {}.\n", problems.join("; "))
    }
}

fn describe(Outcome { layout, split: [first, second], overlapped, same_gpu, tasks, messages }: &Outcome) -> String {
    let placed = if layout.is_placed_by_slurm() { "placed by Slurm" } else { "from host files" };
    let times = match overlapped {
        Some(true) => "the steps overlapped",
        Some(false) => "the steps did NOT overlap",
        None => "not every task ran",
    };
    let gpus = match same_gpu {
        Some(true) => "two tasks got the SAME GPU",
        Some(false) => "no two tasks had the same GPU at once",
        None => "their GPUs are not known",
    };
    let zero = tasks.iter().map(|task| task.start).fold(f64::INFINITY, f64::min);
    let heading =
        ["", "STEP", "TASK", "HOST", "START", "STOP", "CPUS", "CUDA_VISIBLE_DEVICES", "GPU"].map(Cell::Text).to_vec();
    let rows: Vec<_> = [heading].into_iter().chain(tasks.iter().map(|task| row(task, zero))).collect();
    let said: String = messages.iter().take(5).map(|line| format!("  {}\n", printable(line))).collect();
    let table = if tasks.is_empty() { String::new() } else { table::fitted(&rows) };
    format!("{} {first}+{second}, {placed}: {times}, and {gpus}.\n{table}{said}\n", layout.name())
}

fn row(task: &Task, zero: f64) -> Vec<Cell<'_>> {
    vec![
        Cell::Text(""),
        Cell::Count(task.step as u64),
        Cell::Count(task.rank.into()),
        Cell::name(&task.host),
        Cell::Fixed(task.start - zero, 1),
        Cell::Fixed(task.stop - zero, 1),
        Cell::name(&task.cpu_affinity),
        task.cuda_visible_devices.as_deref().map_or(Cell::Unknown, Cell::Text),
        task.gpu.as_deref().map_or(Cell::Unknown, Cell::Text),
    ]
}
