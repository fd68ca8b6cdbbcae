//! Gathers what the checks need, side by side and within a time limit, and changes nothing.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::billing::BillingFacts;
use super::devices::DeviceFacts;
use crate::database::login::{Login, LoginError};
use crate::database::probe::Probe;
use crate::site::live::Live;
use crate::site::storage::StorageError;
use crate::site::{Daemon, Plugins, Site, ToolError};
use crate::stack;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const TOOL_LIMIT: Duration = Duration::from_secs(5);
/// slurmctld waits 10 s before it sends again after a failure.
const QUEUE_PATIENCE: Duration = Duration::from_secs(11);

pub struct DatabaseFacts {
    pub login: Login,
    pub probe: Result<Probe, LoginError>,
}

/// `None` marks what was not looked at.
pub struct Facts<'a> {
    pub site: &'a Site,
    pub now: Timestamp,
    pub plugins: Option<Plugins>,
    pub devices: Option<DeviceFacts>,
    pub database: Option<Result<DatabaseFacts, StorageError>>,
    pub live: Option<Live>,
    pub complaints: Vec<(Daemon, String)>,
    /// The queue's size after some seconds of watching; 0 if it was seen to shrink.
    pub stuck_records: Option<u32>,
    pub runaway_jobs: Option<Result<Vec<u32>, ToolError>>,
    /// Users who have an association on this cluster.
    pub users: Option<Result<Vec<String>, ToolError>>,
    pub billing: Option<BillingFacts>,
    pub stack: Option<Result<stack::Facts, String>>,
}

impl<'a> Facts<'a> {
    /// The files alone.
    pub fn of_files(site: &'a Site) -> Self {
        Self {
            site,
            now: Timestamp::now(),
            plugins: None,
            devices: None,
            database: None,
            live: None,
            complaints: Vec::new(),
            stuck_records: None,
            runaway_jobs: None,
            users: None,
            billing: None,
            stack: None,
        }
    }

    pub async fn gather(site: &'a Site) -> Self {
        let started = Instant::now();
        // With an Include missing, each of Slurm's tools would wait a minute for it.
        let live = async { if site.slurm.unread.is_empty() { Some(Live::gather(site).await) } else { None } };
        let (database, live, devices) = tokio::join!(database(site), live, DeviceFacts::gather(site));
        let mut facts =
            Self { database, devices, plugins: site.installation.plugins(&site.slurm), ..Self::of_files(site) };
        let Some(live) = live else { return facts };
        for (daemon, silent) in [(Daemon::Slurmdbd, live.clusters.is_err()), (Daemon::Slurmctld, live.config.is_err())]
        {
            if silent && let Some(complaint) = site.complaint(daemon).await {
                facts.complaints.push((daemon, complaint));
            }
        }
        let database_failed = matches!(&facts.database, Some(Err(_) | Ok(DatabaseFacts { probe: Err(_), .. })));
        if live.clusters.is_ok() && live.config.is_ok() && !database_failed {
            let is_read_only = facts.probe().is_some_and(|probe| probe.read_only_setting().is_some());
            let queue = watch_queue(site, live.queue.filter(|_| !is_read_only), started + QUEUE_PATIENCE);
            let (stuck_records, runaway_jobs, users) =
                tokio::join!(queue, site.tools().runaway_jobs(TOOL_LIMIT), users(site));
            facts = Self { stuck_records, runaway_jobs: Some(runaway_jobs), users, ..facts };
        }
        Self { live: Some(live), ..facts }
    }

    pub(super) fn probe(&self) -> Option<&Probe> {
        self.database.as_ref()?.as_ref().ok()?.probe.as_ref().ok()
    }
}

async fn database(site: &Site) -> Option<Result<DatabaseFacts, StorageError>> {
    if !site.dbd.exists() || site.dbd.is_denied() || !site.hosts_slurmdbd {
        return None;
    }
    let probe = async {
        let login = site.storage_login().await?;
        Ok(DatabaseFacts { probe: login.probe_within(&site.cluster(), CONNECT_LIMIT).await, login })
    };
    Some(probe.await)
}

/// A busy controller always has a few records on their way, so only a queue that never shrinks counts.
async fn watch_queue(site: &Site, first: Option<u32>, deadline: Instant) -> Option<u32> {
    let mut last = first?;
    while last > 0 && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let size = site.tools().queue_size(TOOL_LIMIT / 2).await.ok()?;
        if size < last {
            return Some(0);
        }
        last = size;
    }
    Some(last)
}

async fn users(site: &Site) -> Option<Result<Vec<String>, ToolError>> {
    site.slurm.get("AccountingStorageEnforce")?;
    let cluster = format!("cluster={}", site.cluster());
    let listing =
        site.tools().run(&["sacctmgr", "-nP", "show", "association", &cluster, "format=user"], TOOL_LIMIT).await;
    Some(listing.map(|listing| listing.split_whitespace().map(str::to_owned).collect()))
}
