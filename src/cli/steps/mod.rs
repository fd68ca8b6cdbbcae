//! `slurmacct steps`.

mod probe;
mod timeline;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::exit::Stop;
use super::jobs::{Format, Records, SourceArgs};
use super::node::ConfArgs;
use crate::analysis::{overlap, runs};
use crate::site::Site;
use crate::slurm::job::Job;
use crate::slurm::job_id::JobId;
use crate::source::Fields;
use crate::ui::terminal;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slurmacct steps 4127\n  slurmacct steps --probe --partition gpu --nodes 2")]
pub struct StepsArgs {
    /// 123, 123_4 for an array's task, or 123+1 for a component
    #[arg(required_unless_present = "probe", conflicts_with_all = probe::FLAGS)]
    job: Option<JobId>,
    /// Give every step a row, however many there are
    #[arg(long, conflicts_with = "probe")]
    all: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    probe: probe::ProbeArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    conf: ConfArgs,
}

pub async fn run(args: StepsArgs) -> Result<()> {
    let installation = args.conf.installation()?;
    let Some(id) = args.job else {
        if !args.source.cluster.is_empty() {
            bail!(Stop::Usage("--probe runs on this cluster, and takes no --cluster".into()));
        }
        return probe::run(&args.probe, &Site::for_reading(installation), args.format).await;
    };
    let now = Timestamp::now().as_second();
    let mut records = args.source.open(installation).await?;
    let found = find(&mut records, id, now).await;
    let Records { source, site, .. } = records;
    source.close().await;
    let job = found?;
    let parameters = site.slurm.get("SelectTypeParameters").filter(|_| *job.cluster == site.cluster());
    let overlap = overlap::analyse(&job, parameters.is_none_or(|list| list.to_lowercase().contains("memory")), now);
    Ok(terminal::print_file(&match args.format {
        Format::Text => timeline::text(&job, &overlap, args.all).into_bytes(),
        Format::Json => timeline::json(&job, &overlap),
        Format::Csv => timeline::csv(&overlap),
    })?)
}

/// Its latest run that started.
async fn find(records: &mut Records, id: JobId, now: i64) -> Result<Job> {
    let [cluster] = records.clusters[..] else { bail!(Stop::Usage("name one cluster with --cluster".into())) };
    let found =
        records.source.find(cluster, &[id], Fields::NAME | Fields::USER | Fields::USED | Fields::STEPS, now).await?;
    let (mut runs, _) = runs::of_newest(&found, id);
    if let [first, .., last] = &runs[..]
        && first.id != last.id
    {
        let example = first.label();
        bail!(Stop::Usage(format!(
            "job {id} has several parts, each with steps of its own; name one, such as {example}"
        )));
    }
    if runs.iter().any(|run| run.start.is_some()) {
        runs.retain(|run| run.start.is_some());
    }
    let Some(job) = runs.pop() else {
        bail!(records.not_found(&[id]).await?);
    };
    if !runs.is_empty() {
        terminal::note(format_args!(
            "Job {id} has {} runs, as it was requeued or resized; this is the last.",
            runs.len() + 1
        ));
    }
    Ok(job)
}
