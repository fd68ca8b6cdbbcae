//! `slurmacct billing export`.

use anyhow::Result;
use jiff::ZonedDateTime;

use super::origin::open_whole;
use crate::analysis::cost::Factors;
use crate::billing::record::{Layout, Record};
use crate::cli::jobs::{FilterArgs, Records, SourceArgs, WindowArgs};
use crate::cli::node::ConfArgs;
use crate::slurm::job::Job;
use crate::source::{Query, Scope};
use crate::ui::cells::{Cell, Csv};
use crate::ui::terminal;

const V1_HEADER: &str = "job_id,user_id,cluster,partition,state,cpu,mem,gpu,time_start,job_duration,cost_tier,factor,\
    total_cost\n";
const V2_HEADER: &str = "job_id,user_id,account,cluster,partition,state,cpu,mem,gpu,allocated_billing_factor,\
    start_time,end_time,billed_time,cost_tier,factor,total_cost,priority\n";

#[derive(clap::Args)]
pub struct Args {
    /// The record's keys: v1, or v2 with account and priority
    #[arg(long, value_name = "v1|v2", default_value_t)]
    layout: Layout,
    /// How to print the records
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

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// One record a line, as it would be posted
    #[default]
    #[value(alias = "jsonl")]
    Json,
    Csv,
}

pub async fn run(Args { layout, format, window, filter, source, conf }: Args) -> Result<()> {
    let now = ZonedDateTime::now();
    let window = window.window_or_month(&now)?;
    let Records { mut source, clusters, .. } = open_whole(&source, conf.installation()?).await?;
    let factors = Factors::from_iter(source.usage_factors().await?);
    let (filter, fields, now) = (filter.filter(), layout.fields(), now.timestamp().as_second());
    let query = Query { window, scope: Scope::Ended, filter, fields, cuts: Vec::new(), now };
    let mut batches = source.read(&clusters, query, move |jobs| lines(jobs, &factors, layout, format));
    source.close().await;
    let mut next = Some(match (format, layout) {
        (Format::Json, _) => Vec::new(),
        (Format::Csv, Layout::V1) => V1_HEADER.into(),
        (Format::Csv, Layout::V2) => V2_HEADER.into(),
    });
    while let Some(bytes) = next
        && terminal::print_part(&bytes)?
    {
        next = batches.next().await?;
    }
    Ok(())
}

fn lines(jobs: &[Job], factors: &Factors, layout: Layout, format: Format) -> Vec<u8> {
    let records = jobs.iter().filter_map(|job| Record::of(job, factors));
    if format == Format::Csv {
        let mut csv = Csv::default();
        records.for_each(|record| add_row(&record, layout, &mut csv));
        return csv.into_bytes();
    }
    let mut out = Vec::with_capacity(jobs.len() * 256);
    for record in records {
        record.write(layout, &mut out);
        out.push(b'\n');
    }
    out
}

fn add_row(record: &Record, layout: Layout, csv: &mut Csv) {
    let Record { job, start, end, factor, cost } = *record;
    let fraction = (factor.fract() != 0.0).then(|| factor.to_string());
    let in_v2 = |cell| (layout == Layout::V2).then_some(cell);
    let cells = [
        Some(Cell::Count(job.id.into())),
        Some(Cell::Count(job.uid.into())),
        in_v2(Cell::Text(&job.account)),
        Some(Cell::Text(&job.cluster)),
        Some(Cell::Text(&job.partition)),
        Some(Cell::Text(job.state.name())),
        Some(Cell::Count(job.resources.cpus.into())),
        Some(Cell::Count(job.resources.memory_mib)),
        Some(Cell::Count(job.resources.gpus.into())),
        in_v2(Cell::Count(job.resources.billing)),
        Some(Cell::Count(start as u64)),
        in_v2(Cell::Count(end as u64)),
        Some(Cell::Count(record.duration() as u64)),
        Some(Cell::Text(&job.qos)),
        Some(fraction.as_deref().map_or(Cell::Count(factor as u64), Cell::Number)),
        Some(Cell::Count(cost)),
        in_v2(Cell::Count(job.priority.into())),
    ];
    csv.row(cells.into_iter().flatten());
}
