//! `slurmacct usage`.

mod output;
mod page;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::ZonedDateTime;
use output::{Price, Report};
use page::Wasteful;
use rust_decimal::Decimal;

use super::jobs::{FilterArgs, Format, Records, SourceArgs, WindowArgs};
use super::node::ConfArgs;
use crate::analysis::cost::Factors;
use crate::analysis::runs;
use crate::analysis::usage::{Grouping, Key, Usage};
use crate::slurm::job::Job;
use crate::source::{Fields, Query, Scope};
use crate::ui::terminal;

const SQUEUE_LIMIT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  slurmacct usage --by account,user --since 2026-06 --until 2026-07 --html june.html"
)]
pub struct UsageArgs {
    /// What to add up by. Without --since, the window is this month
    #[arg(long, value_enum, value_name = "KEYS", value_delimiter = ',', default_value = "account", ignore_case = true)]
    by: Vec<Key>,
    /// The price of one unit of cost, a billing-minute, such as 0.0008. Adds the column `amount`
    #[arg(long, value_name = "NUMBER", value_parser = price)]
    price: Option<Price>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    conf: ConfArgs,
}

fn price(text: &str) -> Result<Price, &'static str> {
    let number =
        Decimal::from_str_exact(text.trim()).ok().filter(|price| (Decimal::ZERO..=1_000_000.into()).contains(price));
    number.map(Price).ok_or("write it as a plain number from 0 to 1000000 with a decimal point, such as 0.0008")
}

/// What is kept of a batch of runs.
#[derive(Default)]
struct Gathered {
    /// One for each grouping.
    usages: Vec<Usage>,
    unended: Vec<Job>,
    wasteful: Wasteful,
}

pub async fn run(args: UsageArgs) -> Result<()> {
    let (clock, mut keys) = (ZonedDateTime::now(), args.by.clone());
    let (now, zone) = (clock.timestamp().as_second(), clock.time_zone());
    let mut seen = Vec::new();
    keys.retain(|key| !seen.contains(key) && seen.push_mut(*key) == key);
    let window = args.window.window_or_month(&clock)?;
    let mut records = args.source.open_with_default(args.conf.installation()?, keys.contains(&Key::Cluster)).await?;
    let on_page = args.html.iter().flat_map(|_| page::keys(&window)).map(|key| vec![key]);
    let groupings: Arc<[Grouping]> =
        [keys].into_iter().chain(on_page).map(|keys| Grouping::new(&keys, &window, now, zone)).collect();
    let mut cuts: Vec<i64> = groupings.iter().flat_map(Grouping::cuts).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let by_keys = groupings.iter().flat_map(|grouping| &grouping.keys).map(|key| fields_of(*key));
    let fields = by_keys.chain([Fields::QOS]).chain(args.html.as_ref().map(|_| page::FIELDS)).collect();
    let query = Query { window: window.clone(), scope: Scope::Ran, filter: args.filter.filter(), fields, cuts, now };
    let gathered = gather(&mut records, query, groupings.clone()).await?;
    let narrowed = records.caveat().await?.map(str::to_owned);
    let warnings: Vec<String> = narrowed.into_iter().chain(runaways(&records, &gathered.unended, now).await).collect();
    records.source.close().await;

    let report = Report { window, zone: zone.clone(), clusters: records.clusters, price: args.price, warnings };
    if let Some(path) = &args.html {
        let page = page::render(&report, &groupings[1..], &gathered.usages[1..], &gathered.wasteful)?;
        std::fs::write(path, page).with_context(|| format!("failed to write {}", path.display()))?;
        terminal::note(format_args!("Wrote {}", path.display()));
    }
    terminal::print_file(&report.table(args.format, &groupings[0].keys, &gathered.usages[0]))?;
    report.warnings.iter().for_each(terminal::warn);
    Ok(())
}

fn fields_of(key: Key) -> Fields {
    match key {
        Key::Account => Fields::ACCOUNT,
        Key::User => Fields::USER,
        Key::Partition => Fields::PARTITION,
        Key::Qos => Fields::QOS,
        Key::State => Fields::STATE,
        Key::GpuType | Key::Cluster | Key::Day | Key::Month => Fields::empty(),
    }
}

async fn gather(records: &mut Records, query: Query, groupings: Arc<[Grouping]>) -> Result<Gathered> {
    let factors: Factors = records.source.usage_factors().await?.into_iter().collect();
    let mut all = Gathered { usages: groupings.iter().map(|_| Usage::default()).collect(), ..Gathered::default() };
    let (window, wants_waste) = (query.window.clone(), query.fields.contains(Fields::USED));
    let mut batches = records.source.read(&records.clusters, query, move |jobs| Gathered {
        usages: groupings.iter().map(|grouping| grouping.fold(jobs, &factors)).collect(),
        unended: jobs.iter().filter(|job| job.end.is_none()).cloned().collect(),
        wasteful: if wants_waste { Wasteful::among(jobs, &window) } else { Wasteful::default() },
    });
    while let Some(batch) = batches.next().await? {
        all.usages.iter_mut().zip(batch.usages).for_each(|(all, more)| all.merge(more));
        all.unended.extend(batch.unended);
        all.wasteful.merge(batch.wasteful);
    }
    Ok(all)
}

/// Only slurmctld can tell a running job from one whose end was never recorded.
async fn runaways(records: &Records, unended: &[Job], now: i64) -> Option<String> {
    const NAMED: usize = 10;
    let here = records.site.cluster();
    let is_local = |run: &Job| *run.cluster == here;
    let mut known = None;
    if unended.iter().any(is_local) {
        known = records.site.tools().known_jobs(SQUEUE_LIMIT).await.ok().map(|jobs| jobs.into_iter().collect());
    }
    let runaways = unended.iter().filter(|run| runs::is_runaway(run, known.as_ref().filter(|_| is_local(run)), now));
    let mut ids: Vec<u32> = runaways.map(|run| run.id).collect();
    ids.sort_unstable();
    let named = ids.iter().take(NAMED).map(u32::to_string).collect::<Vec<_>>().join(", ");
    let more = if ids.len() > NAMED { format!(" and {} more", ids.len() - NAMED) } else { String::new() };
    (!ids.is_empty()).then(|| {
        format!(
            "runaway jobs are counted, whose end was never recorded and whose hours grow for ever: {named}{more}. \
             Repair them with `sacctmgr show runawayjobs`"
        )
    })
}
