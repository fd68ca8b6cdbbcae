//! The flags that say where Slurm and our own state are on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::de::IgnoredAny;

use super::exit::Stop;
use crate::billing::service::Service;
use crate::change::journal::{self, Journal, JournalError, Lock};
use crate::doctor::{self, Facts};
use crate::host::machine::Machine;
use crate::site::{Installation, Site, find_slurm_conf};
use crate::slurm::version::Version;

const STATE_DIR: &str = "/var/lib/slurmacct";

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Node")]
pub struct ConfArgs {
    /// Slurm's main file [default: /opt/slurm/etc/slurm.conf, /etc/slurm/slurm.conf, ...]
    #[arg(long, value_name = "FILE", env = "SLURM_CONF", hide_env_values = true)]
    slurm_conf: Option<PathBuf>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Node")]
pub struct NodeArgs {
    #[command(flatten)]
    conf: ConfArgs,
    /// Where the journal of changes and the billing outbox are kept [default: /var/lib/slurmacct]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl ConfArgs {
    pub fn installation(&self) -> Result<Option<Installation>> {
        let Some(path) = self.slurm_conf.clone().or_else(find_slurm_conf) else { return Ok(None) };
        Ok(Some(Installation { slurm_conf: std::path::absolute(path)? }))
    }
}

impl NodeArgs {
    pub fn installation(&self) -> Result<Option<Installation>> {
        self.conf.installation()
    }

    pub async fn site(&self, version: Option<Version>) -> Result<Site> {
        let installation = self
            .installation()?
            .context("no slurm.conf was found: run this on the controller, or pass --slurm-conf")?;
        site_at(&installation.slurm_conf, version).await
    }

    pub fn journal(&self) -> Journal {
        Journal::at(self.state_dir.as_deref().unwrap_or(STATE_DIR.as_ref()))
    }

    pub fn names_state_dir(&self) -> bool {
        self.state_dir.is_some()
    }

    pub fn state_dir(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(self.state_dir.as_deref().unwrap_or(STATE_DIR.as_ref()))?)
    }

    /// With the billing service's state folder, unless the flag names one: a second outbox would bill twice.
    pub fn for_billing(&self) -> Result<Self> {
        let installed = Service::installed()?.map(|service| service.state_dir);
        Ok(Self { state_dir: self.state_dir.clone().or(installed), ..self.clone() })
    }

    /// With whichever of the usual folder and the billing service's holds the change that is to be undone next.
    pub fn for_rollback(self) -> Result<Self> {
        let next = |node: &Self| {
            let entries = node.journal().entries::<IgnoredAny>().ok()?;
            let pending = journal::pending(&entries);
            Some((pending.is_some(), pending.or(journal::standing(&entries))?.time))
        };
        let billing = self.for_billing()?;
        Ok(if next(&billing) > next(&self) { billing } else { self })
    }

    /// A dry run takes no lock, since that would create the state folder.
    pub fn lock(&self, dry_run: bool) -> Result<Option<Lock>> {
        match (!dry_run).then(|| self.journal().lock()).transpose() {
            Err(busy @ JournalError::Locked) => bail!(Stop::Temporary(busy.to_string())),
            other => Ok(other?),
        }
    }
}

pub async fn site_at(slurm_conf: &Path, version: Option<Version>) -> Result<Site> {
    let installation = Installation { slurm_conf: slurm_conf.to_owned() };
    let site = Site::gather(installation.clone(), version_of(&installation, version).await?).await;
    require_slurm_conf(&site)?;
    Ok(site)
}

pub async fn version_of(installation: &Installation, given: Option<Version>) -> Result<Version> {
    match given {
        Some(version) => Ok(version),
        None => installation
            .version()
            .await
            .context("failed to find Slurm's version, since neither slurmctld nor sinfo answers -V"),
    }
}

pub fn require_slurm_conf(site: &Site) -> Result<()> {
    match site.slurm.unread.first().filter(|_| !site.slurm.exists()) {
        Some(unread) => bail!("failed to read {}: {}", unread.path.display(), unread.reason),
        None => Ok(()),
    }
}

/// For commands that edit slurm.conf: what we cannot read might hold the very key that they look for.
pub fn require_sound_syntax(site: &Site) -> Result<()> {
    let failures = doctor::failures(&Facts::of_files(site), |check| check == "conf.syntax");
    failures.filter(|_| site.slurm.exists()).map_or(Ok(()), |failures| Err(Stop::Refused(failures).into()))
}

pub fn require_root() -> Result<()> {
    if !Machine::current().is_root {
        bail!(Stop::Refused("this needs root; run it with sudo".into()));
    }
    Ok(())
}
