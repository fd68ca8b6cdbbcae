//! Takes one node through a change of its GPUs: out of service, back with the new devices, and into service.

use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::ControllerError::{self, Failed, Refused};
use super::steps::Step;
use crate::site::{Site, ToolError};
use crate::slurm::node_report::{NodeReport, blames_gpus};

const REASON: &str = "slurmacct is changing its GPUs";
const POLL: Duration = Duration::from_millis(200);
const TOOL_LIMIT: Duration = Duration::from_secs(10);
const DEFAULT_PORT: u16 = 6818;
/// A slurmd that registers just before it reloads is invalid for a moment.
const INVALID_PATIENCE: Duration = Duration::from_secs(10);
/// slurmd keeps its port through a reload, and logs an error for each connection that says nothing.
const KNOCK_INTERVAL: Duration = Duration::from_secs(5);
/// slurmd waits 20 s for a device file that is missing, and registers soon after or never.
const SILENCE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeStep {
    Hold,
    Await,
    Release,
}

impl fmt::Display for NodeStep {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Hold => "keep new jobs off the node, and check again that none has its GPUs",
            Self::Await => "wait until slurmctld has accepted the node",
            Self::Release => "return the node to service",
        })
    }
}

/// The part of a journal entry that is about a node.
#[derive(Clone, Serialize, Deserialize)]
pub struct NodeChange {
    pub name: String,
    /// Its devices change, so no job may have one.
    pub repartitioned: bool,
    /// We drain it meanwhile. One that an administrator drained stays so.
    pub held: bool,
    /// Its slurmd was running, so it must register again.
    pub awaited: bool,
    /// When that slurmd had started, where a reload starts another.
    slurmd_started: Option<String>,
}

impl NodeChange {
    /// For a controller that has never run.
    pub fn unobserved(name: &str) -> Self {
        Self { name: name.to_owned(), repartitioned: false, held: false, awaited: false, slurmd_started: None }
    }

    pub async fn observe(site: &Site, name: &str, report: &NodeReport, repartitioned: bool) -> Self {
        let is_out_for_gpus = is_out_for_gpus(report);
        Self {
            name: name.to_owned(),
            repartitioned,
            held: is_out_for_gpus || (repartitioned && report.reason().is_none()),
            awaited: is_listening(site, report).await,
            slurmd_started: report
                .get("SlurmdStartTime")
                .filter(|_| site.version.restarts_on_reconfigure())
                .map(str::to_owned),
        }
    }

    /// Returns a note for the administrator, if there is one.
    pub(super) async fn perform(
        &self,
        step: NodeStep,
        site: &Site,
        patience: Duration,
    ) -> Result<Option<String>, ControllerError> {
        match step {
            NodeStep::Hold => self.hold(site).await.map(|()| None),
            NodeStep::Await => self.await_registration(site, patience).await.map(|()| None),
            NodeStep::Release => self.release(site).await,
        }
    }

    /// `steps`, which go back on a change that did not finish, and what the node needs after them.
    pub(super) fn going_back(&self, mut steps: Vec<Step>, controller_runs: bool) -> Vec<Step> {
        // A reload leaves no trace in systemd, so there may have been one whenever the files were written.
        if controller_runs && steps.contains(&Step::WriteFiles) && !steps.contains(&Step::ReloadNodes) {
            steps.push(Step::ReloadNodes);
        }
        let awaits = self.awaited && steps.contains(&Step::ReloadNodes);
        steps.extend(awaits.then_some(Step::Node(NodeStep::Await)));
        steps.extend(self.held.then_some(Step::Node(NodeStep::Release)));
        steps
    }

    /// A slurmd's start is in whole seconds, so a reload right after another could not be told from it.
    pub(super) async fn before_reload(&self) {
        if self.awaited && self.slurmd_started.is_some() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Draining first means that no job can start between the check and the restart.
    async fn hold(&self, site: &Site) -> Result<(), ControllerError> {
        if self.held {
            self.set_drained(site, true).await?;
        }
        self.check_jobs(site, &self.report(site).await?).await
    }

    /// slurmctld kills a job whose GPUs it cannot find again, and gives away those whose numbers have moved.
    pub async fn check_jobs(&self, site: &Site, report: &NodeReport) -> Result<(), ControllerError> {
        if !self.repartitioned || !report.has_gpus_in_use() {
            return Ok(());
        }
        let name = &self.name;
        let jobs =
            site.tools().run(&["squeue", "--all", "--noheader", "--format=%i", "--nodelist", name], TOOL_LIMIT).await;
        let jobs = jobs.unwrap_or_default().split_whitespace().take(20).collect::<Vec<_>>().join(", ");
        Err(Refused(format!(
            "running jobs have GPUs of {name}, and changing those would kill them (jobs on the node: {jobs}). Drain it with \
             `scontrol update NodeName={name} State=DRAIN Reason=repartition`, and run this again when they have ended"
        )))
    }

    /// Waits until its slurmd has registered, and slurmctld has accepted what it reported.
    async fn await_registration(&self, site: &Site, patience: Duration) -> Result<(), ControllerError> {
        let (name, started, mut knocked) = (&self.name, Instant::now(), Instant::now());
        loop {
            let report = self.report(site).await?;
            let mut has_exited = false;
            if knocked.elapsed() > KNOCK_INTERVAL {
                (has_exited, knocked) = (!is_listening(site, &report).await, Instant::now());
            }
            let is_new = report.get("SlurmdStartTime").is_some_and(|time| Some(time) != self.slurmd_started.as_deref());
            if report.is("INVALID_REG") && started.elapsed() > INVALID_PATIENCE.min(patience) {
                return Err(Failed(format!(
                    "slurmctld does not accept what {name} reports: {}. If the node has its own copy of Slurm's files, stop \
                     its slurmd, run this again, copy the files there, and start it",
                    report.reason().unwrap_or("no reason is given")
                )));
            } else if is_new && !report.is("INVALID_REG") {
                return Ok(());
            } else if has_exited || started.elapsed() > SILENCE_PATIENCE.min(patience) {
                return Err(Failed(format!(
                    "the slurmd of {name} did not come back, as happens when a device file or a cgroup controller is \
                     missing there. Its log says why; start it again if it has exited"
                )));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Returns what keeps it out of service, if anything does.
    async fn release(&self, site: &Site) -> Result<Option<String>, ControllerError> {
        let (name, report) = (&self.name, self.report(site).await?);
        if !is_out_for_gpus(&report) {
            return Ok(None);
        }
        if report.is("INVALID_REG") {
            return Ok(Some(format!(
                "{name} stays drained. When its slurmd has been restarted, run: scontrol update NodeName={name} State=RESUME"
            )));
        }
        self.set_drained(site, false).await?;
        // slurmctld gives it no job until it has answered once more.
        let started = Instant::now();
        let has_registered = report.get("SlurmdStartTime").is_some();
        while self.awaited
            && has_registered
            && started.elapsed() < TOOL_LIMIT
            && self.report(site).await?.is("NOT_RESPONDING")
        {
            tokio::time::sleep(POLL).await;
        }
        Ok(None)
    }

    async fn report(&self, site: &Site) -> Result<NodeReport, ControllerError> {
        report(site, &self.name).await.map_err(|error| Failed(error.to_string()))
    }

    async fn set_drained(&self, site: &Site, drained: bool) -> Result<(), ControllerError> {
        let (node, reason) = (format!("NodeName={}", self.name), format!("Reason={REASON}"));
        let settings: &[&str] = if drained { &["State=DRAIN", &reason] } else { &["State=UNDRAIN"] };
        match site.tools().run(&[&["scontrol", "update", &node], settings].concat(), TOOL_LIMIT).await {
            // For a node that has not registered, scontrol does it and then reports an error.
            Err(error) if self.report(site).await?.is("DRAIN") != drained => Err(Failed(error.to_string())),
            _ => Ok(()),
        }
    }
}

pub async fn report(site: &Site, name: &str) -> Result<NodeReport, ToolError> {
    site.tools().run(&["scontrol", "--all", "--details", "show", "node", name], TOOL_LIMIT).await.map(NodeReport::new)
}

/// Whether it was drained by us, or by slurmctld over its GPUs.
pub fn is_out_for_gpus(report: &NodeReport) -> bool {
    report.reason().is_some_and(|reason| reason == REASON || blames_gpus(reason))
}

/// slurmctld takes minutes to notice that a slurmd was stopped, as it often is for repartitioning.
async fn is_listening(site: &Site, report: &NodeReport) -> bool {
    let Some(address) = report.get("NodeAddr").filter(|_| !report.is("POWERED_DOWN") && !report.is("FUTURE")) else {
        return false;
    };
    let port = report.get("Port").and_then(|port| port.parse().ok()).or(site.slurm.number("SlurmdPort"));
    let connect = tokio::net::TcpStream::connect((address, port.unwrap_or(DEFAULT_PORT)));
    tokio::time::timeout(Duration::from_secs(3), connect).await.is_ok_and(|connected| connected.is_ok())
}
