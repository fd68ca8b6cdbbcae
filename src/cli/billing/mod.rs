//! `slurmacct billing`.

pub(super) mod destination;
mod export;
pub(super) mod origin;
mod send;
mod status;

use anyhow::{Error, Result};

use super::exit::Stop;
use crate::billing::outbox::OutboxError;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print the record of each run that ended in a window
    #[command(after_help = "Example:\n  slurmacct billing export --since 2026-06 --until 2026-07 --format csv")]
    Export(export::Args),
    /// Post the records that have not been sent yet
    #[command(
        after_help = "Example:\n  sudo slurmacct billing send --endpoint https://billing.example.com/jobs --follow"
    )]
    Send(send::Args),
    /// Show how many records were sent, wait, or were rejected
    #[command(after_help = "Example:\n  sudo slurmacct billing status --format json")]
    Status(status::Args),
}

pub async fn run(action: Action) -> Result<()> {
    match action {
        Action::Export(args) => export::run(args).await,
        Action::Send(args) => send::run(args).await,
        Action::Status(args) => status::run(&args),
    }
}

/// Gives the outbox's errors their exit codes.
pub(super) fn stop(error: OutboxError) -> Error {
    match error {
        OutboxError::Refused(why) => Stop::Refused(why).into(),
        OutboxError::Locked(_) | OutboxError::Unavailable { .. } => Stop::Temporary(error.to_string()).into(),
        OutboxError::File(file) if file.source.kind() == std::io::ErrorKind::PermissionDenied => {
            Error::new(file).context("the outbox is private; run this with sudo, or pass a --state-dir of your own")
        }
        other => other.into(),
    }
}
