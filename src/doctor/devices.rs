//! Gathers what tells whether nodes still have the GPUs of gres.conf.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use crate::gpu::capture::CaptureError;
use crate::gpu::{Capture, GpuError, Inventory};
use crate::site::{Daemon, Site};
use crate::slurm::gres::{self, Device};
use crate::slurm::node_report::blames_gpus;

const DRIVER_LIMIT: Duration = Duration::from_secs(20);
const TOOL_LIMIT: Duration = Duration::from_secs(5);

pub struct DeviceFacts {
    /// Nodes that slurmctld has drained over their GPUs, with its reason.
    pub refused: Vec<(String, String)>,
    /// The nodes on this machine, and what gres.conf gives them.
    pub nodes: Vec<String>,
    pub configured: BTreeSet<Device>,
    pub missing_files: Vec<String>,
    /// `None` if there is no NVIDIA driver to ask, or nothing to compare its answer with.
    pub driver: Option<Result<Inventory, CaptureError>>,
}

impl DeviceFacts {
    pub async fn gather(site: &Site) -> Option<Self> {
        if !site.slurm.unread.is_empty() {
            return None;
        }
        let nodes = site.own_nodes();
        let configured: BTreeSet<Device> = nodes.iter().flat_map(|node| gres::devices(&site.gres, node)).collect();
        let files = || configured.iter().flat_map(|device| &device.files);
        let missing_files = files().filter(|file| !Path::new(file).exists()).cloned().collect();
        // In a job, the driver may show only that job's GPUs.
        let asks = files().any(|file| file.starts_with("/dev/nvidia")) && std::env::var_os("SLURM_JOB_ID").is_none();
        let (refused, driver) = tokio::join!(refused(site), async { if asks { driver().await } else { None } });
        Some(Self { refused, nodes, missing_files, configured, driver })
    }
}

async fn driver() -> Option<Result<Inventory, CaptureError>> {
    match Capture::take(DRIVER_LIMIT).await {
        Err(CaptureError::Gpu(GpuError::NotInstalled)) => None,
        taken => Some(taken.and_then(|capture| Ok(Inventory::read(&capture)?))),
    }
}

async fn refused(site: &Site) -> Vec<(String, String)> {
    if site.unit(Daemon::Slurmctld).is_some_and(|unit| !unit.is_active()) && site.controller_rank().is_some() {
        return Vec::new();
    }
    let listing =
        site.tools().run(&["sinfo", "--all", "--noheader", "--list-reasons", "--format=%N|%E"], TOOL_LIMIT).await;
    let listing = listing.unwrap_or_default();
    let rows = listing.lines().filter_map(|line| line.split_once('|')).filter(|(_, reason)| blames_gpus(reason));
    rows.map(|(nodes, reason)| (nodes.to_owned(), reason.to_owned())).collect()
}
