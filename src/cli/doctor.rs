//! `slurmacct doctor`.

use std::time::Duration;

use anyhow::{Result, bail};

use super::aws::{AwsArgs, stack_facts};
use super::exit::Stop;
use super::node::NodeArgs;
use crate::doctor::billing::BillingFacts;
use crate::doctor::{self, Facts, canary};
use crate::finding::{Finding, Verdict};
use crate::site::Site;
use crate::ui::{findings, terminal};

const AWS_LIMIT: Duration = Duration::from_secs(12);

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Also submit a tiny job, with a GPU if there is one, and follow it into the database
    #[arg(long)]
    canary: bool,
    /// How long that job may take to start and be recorded
    #[arg(long, value_name = "SECONDS", default_value_t = 60, requires = "canary")]
    canary_wait: u64,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    aws: AwsArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub async fn run(args: DoctorArgs) -> Result<()> {
    let found = match args.node.site(None).await {
        Ok(site) => examine(&site, &args).await,
        Err(error) => {
            let verdict = Verdict::fail(format!("{error:#}"), "run this on the controller, or pass --slurm-conf FILE");
            vec![Finding { check: "conf.syntax", verdict }]
        }
    };
    terminal::print(match args.format {
        Format::Text => findings::text(&found),
        Format::Json => format!("{:#}\n", serde_json::json!({"findings": found})),
    })?;
    if found.iter().any(Finding::failed) {
        bail!(Stop::Problems);
    }
    Ok(())
}

async fn examine(site: &Site, args: &DoctorArgs) -> Vec<Finding> {
    let stack = async {
        args.aws.stack.as_ref()?;
        Some(match tokio::time::timeout(AWS_LIMIT, stack_facts(&args.aws)).await {
            Ok(read) => read.map_err(|error| format!("{error:#}")),
            Err(_) => Err(format!("AWS did not answer within {} s", AWS_LIMIT.as_secs())),
        })
    };
    let billing = async { BillingFacts::gather(&args.node.for_billing().ok()?.state_dir().ok()?).await };
    let (facts, stack, billing) = tokio::join!(Facts::gather(site), stack, billing);
    let facts = Facts { stack, billing, ..facts };
    let mut found = doctor::examine(&facts, |check| match check.split('.').next() {
        Some("stack") => facts.stack.is_some(),
        Some("billing") => facts.billing.is_some(),
        _ => true,
    });
    if args.canary {
        let is_apart = |check: &str| check.starts_with("stack.") || check.starts_with("billing.");
        let verdict = match (found.iter().find(|finding| finding.failed() && !is_apart(finding.check)), &facts.live) {
            (None, Some(live)) => canary::fly(site, live, Duration::from_secs(args.canary_wait)).await,
            (failed, _) => Verdict::skipped(format!(
                "depends on {}, which failed",
                failed.map_or("the daemons", |failed| failed.check)
            )),
        };
        found.push(Finding { check: "canary", verdict });
    }
    found
}
