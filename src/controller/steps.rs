//! The order in which daemons and files change. Setting up, rolling back and recovering all use this one.

use std::fmt;

use super::Switch;
use super::billing::BillingStep;
use super::node::NodeStep;
use crate::site::Daemon::{self, Slurmctld, Slurmdbd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Leave,
    Stop,
    /// Also starts one that is not running.
    Restart,
}

pub struct Intent {
    pub switch: Switch,
    pub slurmdbd: Action,
    pub slurmctld: Action,
    /// Whether slurmdbd should start at boot, if that is to change.
    pub enable: Option<bool>,
    pub writes_files: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Lets slurmctld's queue empty, so that records reach the database they belong to.
    Drain,
    Stop(Daemon),
    CopyHistory,
    WriteFiles,
    Enable(bool),
    Restart(Daemon),
    ReloadNodes,
    Verify,
    /// For the node in the entry's context.
    Node(NodeStep),
    Billing(BillingStep),
}

impl Intent {
    pub fn steps(&self) -> Vec<Step> {
        let restarts_controller = self.slurmctld == Action::Restart;
        // A running slurmctld would send ids of accounts and resources that mean other things in another database.
        let parts_with_database = self.switch == Switch::Swapped || self.slurmdbd == Action::Stop;
        let stops_first = restarts_controller && parts_with_database;
        let steps = [
            (stops_first, Step::Drain),
            (stops_first || self.slurmctld == Action::Stop, Step::Stop(Slurmctld)),
            (self.switch != Switch::None || self.slurmdbd == Action::Stop, Step::Stop(Slurmdbd)),
            (self.switch == Switch::Moved, Step::CopyHistory),
            // Before its unit is removed.
            (self.enable == Some(false), Step::Enable(false)),
            (self.writes_files, Step::WriteFiles),
            (self.enable == Some(true), Step::Enable(true)),
            // slurmctld dies if it has a new resource and no slurmdbd to tell.
            (self.slurmdbd == Action::Restart, Step::Restart(Slurmdbd)),
            (restarts_controller, Step::Restart(Slurmctld)),
            (restarts_controller, Step::ReloadNodes),
        ];
        steps.into_iter().filter(|(needed, _)| *needed).map(|(_, step)| step).collect()
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drain => write!(out, "let slurmctld send its queued records"),
            Self::Stop(daemon) => write!(out, "stop {daemon}"),
            Self::CopyHistory => write!(out, "copy the history and verify every table, while slurmctld queues records"),
            Self::WriteFiles => write!(out, "write the files"),
            Self::Enable(true) => write!(out, "enable slurmdbd"),
            Self::Enable(false) => write!(out, "disable slurmdbd"),
            Self::Restart(Slurmdbd) => write!(out, "start slurmdbd afresh, and wait for it"),
            Self::Restart(Slurmctld) => write!(out, "restart slurmctld; running jobs go on"),
            Self::ReloadNodes => write!(out, "have the nodes reload"),
            Self::Verify => write!(out, "check that accounting works"),
            Self::Node(step) => step.fmt(out),
            Self::Billing(step) => step.fmt(out),
        }
    }
}
