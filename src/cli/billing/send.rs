//! `slurmacct billing send`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};

use super::destination::{self, DestinationArgs};
use super::origin::Flagged;
use super::stop;
use crate::billing::origin::IntakeError;
use crate::billing::outbox::{self, Outbox, OutboxError, SenderLock, Start, Status};
use crate::billing::sender::{Ending, Mode, Sender, Signal};
use crate::billing::service::Service;
use crate::billing::shown;
use crate::cli::exit::Stop;
use crate::cli::jobs::{SourceArgs, moment};
use crate::cli::node::NodeArgs;
use crate::ui::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Send the runs that ended from this local time on [default: the outbox's start, which is now at first]
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    since: Option<i64>,
    /// Leave the runs that ended from this time on for later
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true, conflicts_with = "follow")]
    until: Option<i64>,
    /// Never queue a run that ended before --since, even if the outbox started earlier
    #[arg(long, requires = "since")]
    skip_earlier: bool,
    /// Go on sending as jobs end
    #[arg(long)]
    follow: bool,
    /// Without --follow: give up after this long with nothing but failures
    #[arg(long, value_name = "SECONDS", default_value_t = 15, conflicts_with = "follow")]
    retry_for: u32,
    /// Try the rejected records again. It works beside a running sender
    #[arg(long)]
    retry_rejected: bool,
    /// Delete the rejected records, so that they are never sent. It works beside a running sender
    #[arg(long, conflicts_with = "retry_rejected")]
    discard_rejected: bool,
    #[command(flatten)]
    destination: DestinationArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    node: NodeArgs,
}

pub async fn run(args: Args) -> Result<()> {
    if args.since.zip(args.until).is_some_and(|(since, until)| since >= until) {
        bail!(Stop::Usage("--since must be before --until".into()));
    }
    let folder = args.node.for_billing()?.state_dir()?;
    let service = Service::installed()?.filter(|service| service.state_dir == folder);
    let before = Outbox::status_in(&folder).map_err(stop)?;
    let earlier = service.as_ref().map(|service| &service.destination).or(before.as_ref().map(|it| &it.destination));
    let destination = args.destination.resolve(earlier.cloned())?;
    let endpoint = destination::endpoint(&destination)?;
    let has_reviewed = review_rejected(&args, &folder).map_err(stop)?;
    let lock = match SenderLock::take(&folder) {
        Err(OutboxError::Locked(_)) if has_reviewed => {
            terminal::note("A sender is running, and does the rest.");
            return Ok(());
        }
        other => other.map_err(stop)?,
    };
    let start = match args.since {
        Some(since) if args.skip_earlier => Start::Exactly(since),
        Some(since) => Start::NoLaterThan(since),
        None => Start::Default(service.and_then(|service| service.since).unwrap_or(Timestamp::now().as_second())),
    };
    let outbox = Outbox::for_sending(&folder, &lock, start, &destination).map_err(stop)?;
    let at_first = outbox.status().map_err(stop)?;
    if before.is_none() || args.follow || args.since.is_some_and(|since| since != at_first.start) {
        terminal::note(format_args!(
            "The outbox {} sends the runs that end from {} on to {}.",
            outbox::folder(&folder).display(),
            shown(at_first.start),
            destination.endpoint
        ));
    }
    let patience = Duration::from_secs(args.retry_for.into());
    let sender = Sender {
        outbox: &outbox,
        endpoint,
        origin: Flagged { source: &args.source, installation: args.node.installation()? },
        mode: if args.follow { Mode::Follow } else { Mode::Once { patience, until: args.until } },
        tell: &|error| terminal::warn(error),
    };
    let ending = sender.run(signals()?).await.map_err(stop)?;
    conclude(ending, args.follow, &at_first, &outbox.status().map_err(stop)?)
}

/// Whether the flags asked for anything.
fn review_rejected(args: &Args, folder: &Path) -> Result<bool, OutboxError> {
    let outbox = if args.retry_rejected || args.discard_rejected { Outbox::existing(folder)? } else { None };
    match &outbox {
        Some(outbox) if args.retry_rejected => {
            terminal::note(format_args!("{} rejected record(s) are queued again.", outbox.retry_rejected()?));
        }
        Some(outbox) => terminal::note(format_args!("{} rejected record(s) are deleted.", outbox.discard_rejected()?)),
        None => {}
    }
    Ok(outbox.is_some())
}

fn signals() -> Result<impl Future<Output = Signal>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => Signal::Terminate,
            _ = interrupt.recv() => Signal::Interrupt,
        }
    })
}

fn conclude(ending: Ending, follows: bool, before: &Status, after: &Status) -> Result<()> {
    let Status { waiting, rejected, incomplete, .. } = *after;
    terminal::note(format_args!(
        "Sent {} record(s); {waiting} waiting, {rejected} rejected.",
        after.sent - before.sent
    ));
    if rejected > 0 {
        terminal::note("`slurmacct billing status --rejected` shows those, and --retry-rejected tries them again.");
    }
    let kept = "Nothing is lost: the next run goes on from here";
    match ending {
        Ending::Signalled(Signal::Terminate) if follows => Ok(()),
        Ending::Signalled(_) => bail!(Stop::Interrupted(format!("interrupted. {kept}"))),
        Ending::Halted(why) => bail!("sending has stopped, and the queue is kept: {why}"),
        Ending::Failed(IntakeError::Outbox(error)) => Err(stop(error)),
        Ending::Failed(IntakeError::Unusable(error)) => Err(error),
        Ending::Failed(IntakeError::Unavailable(why)) => bail!(Stop::Temporary(format!("{why}. {kept}"))),
        Ending::Finished if waiting > 0 => {
            let why = after.last_error.as_ref().map(|error| format!(" ({})", error.text)).unwrap_or_default();
            bail!(Stop::Temporary(format!("{waiting} record(s) wait for the endpoint{why}. {kept}")))
        }
        Ending::Finished if incomplete > 0 => {
            bail!(Stop::Temporary(format!("Slurm has not yet recorded the owner of {incomplete} run(s). {kept}")))
        }
        Ending::Finished => Ok(()),
    }
}
