//! What the running daemons say.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use super::{Daemon, Site, ToolError};
use crate::host::process::{self, Command};
use crate::host::services;
use crate::slurm::reports::{self, RunningConfig};
use crate::slurm::tres::Gpus;

/// A daemon whose unit is stopped may still have been started by hand, but clients retry for long before giving up.
const STOPPED_LIMIT: Duration = Duration::from_millis(1500);
const RUNNING_LIMIT: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub struct Live {
    /// `None` if Slurm does not use munge.
    pub munge: Option<Result<(), String>>,
    /// slurmdbd's answer: the registered clusters.
    pub clusters: Result<Vec<String>, ToolError>,
    pub dbd_config: Option<RunningConfig>,
    pub sacct: Result<(), ToolError>,
    /// slurmctld's answer.
    pub config: Result<RunningConfig, ToolError>,
    pub queue: Option<u32>,
    /// Names, and their nodes' generic resources.
    pub partitions: Vec<(String, String)>,
}

impl Live {
    pub async fn gather(site: &Site) -> Self {
        let limit = |daemon| {
            if site.unit(daemon).is_some_and(|unit| !unit.is_active()) { STOPPED_LIMIT } else { RUNNING_LIMIT }
        };
        let (tools, dbd, ctld) = (site.tools(), limit(Daemon::Slurmdbd), limit(Daemon::Slurmctld));
        let (munge, clusters, dbd_config, sacct, config, queue, partitions) = tokio::join!(
            munge(site),
            tools.registered_clusters(dbd),
            tools.run(&["sacctmgr", "show", "config"], dbd),
            tools.run(&["sacct", "--noheader", "--allocations", "--jobs=1", "--format=jobid"], dbd),
            tools.running_config(ctld),
            tools.queue_size(ctld),
            tools.partitions(ctld),
        );
        Self {
            munge,
            clusters,
            dbd_config: dbd_config.ok().map(|text| RunningConfig::parse(&text)).filter(RunningConfig::is_slurmdbds),
            sacct: sacct.map(drop),
            config,
            queue: queue.ok(),
            partitions: partitions.unwrap_or_default(),
        }
    }
}

impl Site {
    /// From the files, and from the running controller, which also knows nodes that joined by themselves.
    pub fn gpus(&self, live: Option<&Live>) -> Gpus {
        let mut gpus = Gpus::declared(&self.slurm, &self.gres);
        for (_, gres) in live.iter().flat_map(|live| &live.partitions) {
            gpus.add_gres_list(gres);
        }
        gpus
    }

    /// What the daemon last complained of, from systemd's journal or else its log file.
    pub async fn complaint(&self, daemon: Daemon) -> Option<String> {
        let mut log = services::log(daemon.name()).await;
        if !log.contains("fatal:") && !log.contains("error:") {
            let file = match daemon {
                Daemon::Slurmdbd => self.dbd.get("LogFile"),
                Daemon::Slurmctld => self.slurm.get("SlurmctldLogFile"),
            };
            log += &file.and_then(|file| last_lines(Path::new(file))).unwrap_or_default();
        }
        reports::last_complaint(&log).map(|line| self.secrets.scrub(line.trim()))
    }
}

fn last_lines(path: &Path) -> Option<String> {
    let mut file = std::fs::File::open(path).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(1024))).ok()?;
    let mut bytes = Vec::new();
    file.take(4096).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

async fn munge(site: &Site) -> Option<Result<(), String>> {
    if !site.slurm.get("AuthType").is_none_or(|plugin| plugin.ends_with("munge")) {
        return None;
    }
    let mut command = Command::new(site.installation.program("munge")?);
    let socket =
        site.slurm.get("AuthInfo").and_then(|info| info.split(',').find_map(|item| item.strip_prefix("socket=")));
    command.arg("--no-input").args(socket.map(|path| format!("--socket={path}")));
    Some(process::run(&mut command, "", RUNNING_LIMIT).await.map(drop).map_err(|error| error.to_string()))
}
