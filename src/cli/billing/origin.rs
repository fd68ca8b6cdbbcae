//! The jobs to bill, as the flags name them.

use std::time::SystemTime;

use anyhow::{Result, bail};

use crate::billing::origin::{IntakeError, Origin};
use crate::cli::exit::Stop;
use crate::cli::jobs::{Records, SourceArgs};
use crate::site::Installation;
use crate::slurm::name::Name;
use crate::source::{Source, SourceError};

/// Refuses a view that lacks other people's jobs.
pub async fn open_whole(source: &SourceArgs, installation: Option<Installation>) -> Result<Records> {
    let records = source.open(installation).await?;
    let Some(why) = records.caveat().await? else { return Ok(records) };
    bail!(Stop::Refused(format!("{why}. A bill needs all jobs: run this as root or as a Slurm operator")))
}

pub struct Flagged<'a> {
    pub source: &'a SourceArgs,
    pub installation: Option<Installation>,
}

impl Origin for Flagged<'_> {
    async fn open(&self) -> Result<(Source, Name), IntakeError> {
        let unusable = |text: &str| Err(IntakeError::Unusable(Stop::Usage(text.into()).into()));
        match open_whole(self.source, self.installation.clone()).await {
            Ok(Records { source, clusters, .. }) => match clusters[..] {
                [cluster] if !cluster.is_empty() => Ok((source, cluster)),
                [_] => unusable("no slurm.conf names the cluster; pass --slurm-conf or --cluster"),
                _ => unusable("an outbox serves one cluster; name it with --cluster, and give each a --state-dir"),
            },
            Err(error) if error.is::<SourceError>() || matches!(error.downcast_ref(), Some(Stop::Temporary(_))) => {
                Err(IntakeError::Unavailable(format!("{error:#}")))
            }
            Err(error) => Err(IntakeError::Unusable(error)),
        }
    }

    fn revision(&self) -> Option<SystemTime> {
        let slurmdbd_conf = self.installation.as_ref()?.slurm_conf.with_file_name("slurmdbd.conf");
        slurmdbd_conf.metadata().and_then(|metadata| metadata.modified()).ok()
    }
}
