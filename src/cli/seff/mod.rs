//! `slurmacct seff`.

mod array;
mod gpus;
pub mod link;
mod listing;
mod rows;
mod single;

use anyhow::{Result, bail};
use gpus::Setup;
use jiff::Timestamp;
use listing::Listing;
use rows::{Layout, Sort};

use super::jobs::{FilterArgs, Format, Records, SourceArgs, WindowArgs};
use super::node::ConfArgs;
use crate::analysis::runs;
use crate::slurm::job::{Job, Part};
use crate::slurm::job_id::JobId;
use crate::source::{Fields, Query, Scope};
use crate::ui::terminal;

const DEFAULT_DAYS: i64 = 7;
const FIELDS: Fields = Fields::DETAIL.union(Fields::STEPS).union(Fields::QOS).union(Fields::PRIORITY).complement();

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slurmacct seff --since 7d --user ada --sort waste --limit 20")]
pub struct SeffArgs {
    /// 123, 123_4 or 123+1. An array's id gives the whole array. Without ids: a table, of the last 7 days by default
    #[arg(value_name = "JOB", value_delimiter = ',')]
    jobs: Vec<JobId>,
    /// Order the table, the worst first [default: by end time]
    #[arg(long, value_enum, value_name = "KEY")]
    sort: Option<Sort>,
    /// Turn that order round
    #[arg(long, requires = "sort")]
    reverse: bool,
    /// Show only the first rows
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    conf: ConfArgs,
}

pub async fn run(args: SeffArgs) -> Result<()> {
    let now = Timestamp::now().as_second();
    let window =
        args.window.window(now, |until| if args.jobs.is_empty() { until - DEFAULT_DAYS * 86400 } else { 0 })?;
    let mut records = args.source.open(args.conf.installation()?).await?;
    let layout = Layout { format: args.format, sort: args.sort, reverse: args.reverse, now };
    let query =
        Query { window, scope: Scope::Eligible, filter: args.filter.filter(), fields: FIELDS, cuts: vec![], now };
    let shown = if args.jobs.is_empty() {
        show_window(&records, query, Listing::new(layout, args.limit)).await
    } else {
        show_ids(&mut records, &query, layout, &args).await
    };
    records.source.close().await;
    shown
}

async fn show_window(records: &Records, query: Query, mut listing: Listing) -> Result<()> {
    let layout = listing.layout;
    let mut batches = records.source.read(&records.clusters, query, move |jobs| layout.rows(jobs));
    records.caveat().await?.into_iter().for_each(terminal::warn);
    while let Some(rows) = batches.next().await? {
        if !listing.add(rows)? {
            break;
        }
    }
    Ok(listing.finish(None)?)
}

async fn show_ids(records: &mut Records, query: &Query, layout: Layout, args: &SeffArgs) -> Result<()> {
    let is_table = args.format != Format::Text || args.sort.is_some() || args.limit.is_some();
    let fields = if is_table { FIELDS } else { FIELDS | Fields::DETAIL };
    let mut found = Vec::new();
    for cluster in &records.clusters {
        let mut jobs = records.source.find(*cluster, &args.jobs, fields, query.now).await?;
        let is_early_enough = |job: &Job| args.window.until.is_none_or(|until| job.submit < until);
        jobs.retain(|job| is_early_enough(job) && job.end.is_none_or(|end| end >= query.window.start));
        found.push(jobs);
    }
    let (mut answers, mut missing) = (Vec::new(), Vec::new());
    for id in &args.jobs {
        let before = answers.len();
        for (runs, older) in found.iter().map(|jobs| runs::of_newest(jobs, *id)).filter(|(runs, _)| !runs.is_empty()) {
            if older > 0 {
                terminal::note(format_args!("An older job had the id {id} too; see it with --until."));
            }
            let is_array =
                matches!(runs[0].part, Part::Task { .. } | Part::Tasks { .. }) && *id == JobId::Whole(runs[0].family());
            answers.push((is_array, runs.into_iter().filter(|run| query.filter.admits(run)).collect::<Vec<_>>()));
        }
        missing.extend((answers.len() == before).then_some(*id));
    }
    if is_table && !answers.is_empty() {
        let mut seen = foldhash::HashSet::default();
        let runs = answers.into_iter().flat_map(|(_, runs)| runs);
        let runs: Vec<Job> =
            runs.filter(|run| seen.insert((run.cluster, run.submit, run.label().to_string()))).collect();
        let mut listing = Listing::new(layout, args.limit);
        listing.add(layout.rows(&runs))?;
        listing.finish(Some(runs::states(&runs)))?;
    } else {
        let setup = Setup::gather(&records.site, answers.iter().flat_map(|(_, runs)| runs), query.now).await;
        let text = |(is_array, runs): &(bool, Vec<Job>)| {
            if *is_array { array::text(runs, &setup, layout) } else { single::text(runs, &setup, query.now) }
        };
        terminal::print(answers.iter().filter(|(_, runs)| !runs.is_empty()).map(text).collect::<Vec<_>>().join("\n"))?;
    }
    if !missing.is_empty() {
        bail!(records.not_found(&missing).await?);
    }
    Ok(())
}
