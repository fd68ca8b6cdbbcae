//! The billing service's part in a change.
//!
//! The plugin bills a job if slurmctld ends it while the plugin is loaded, and no job ends while slurmctld is down.
//! So the two take over from each other, in either direction, between a stop of slurmctld and its start.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ControllerError::{self, Failed, Refused};
use super::setup::{self, BY_HAND};
use super::steps::{Action, Intent, Step};
use super::{Context, Entry, Operation, Switch};
use crate::billing::outbox::Outbox;
use crate::billing::service::{self, NAME, SWITCH, Service, UNIT_PATH};
use crate::billing::shown;
use crate::change::journal::ServiceRecord;
use crate::change::plan::Plan;
use crate::host::process::{self, Command};
use crate::host::services::{self, Activity};
use crate::site::{Daemon, Site};
use crate::templates::Templates;
use crate::{shell, target};

const POLL: Duration = Duration::from_millis(100);
const TOOL_LIMIT: Duration = Duration::from_secs(6);
const FINISH_LIMIT: Duration = Duration::from_secs(120);
/// slurmctld may be down meanwhile.
const START_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BillingStep {
    /// The service sends what it can before it stops.
    Stop,
    /// Takes the time of the switch.
    Stamp,
    Enable(bool),
    Start,
    /// Sends the runs that ended before the plugin came back, and reached the database only afterwards.
    Finish,
}

impl fmt::Display for BillingStep {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stop => write!(out, "stop {NAME}"),
            Self::Stamp => write!(out, "take the time, which parts the plugin's jobs from the service's"),
            Self::Enable(true) => write!(out, "enable {NAME}"),
            Self::Enable(false) => write!(out, "disable {NAME}"),
            Self::Finish => write!(out, "send the last records from before that time"),
            Self::Start => write!(out, "start {NAME}, and wait until it reads finished jobs"),
        }
    }
}

impl BillingStep {
    /// Returns a note for the administrator, if there is one.
    pub(super) async fn perform(self, context: &Context) -> Result<Option<String>, ControllerError> {
        match self {
            Self::Stop => services::stop(NAME).await?,
            // A job's end is in whole seconds, so the one in which slurmctld stopped must be over.
            Self::Stamp => tokio::time::sleep(Duration::from_secs(1)).await,
            Self::Enable(enabled) => services::set_enabled(NAME, enabled).await?,
            Self::Start => start().await?,
            Self::Finish => return Ok(finish(context).await),
        }
        Ok(None)
    }
}

/// What sending the service's last records takes, once its unit is gone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handback {
    state_dir: PathBuf,
    source: String,
    /// Epoch seconds.
    until: Option<i64>,
}

/// Returns what is left to do if it fails, which is no reason to undo the rollback.
async fn finish(context: &Context) -> Option<String> {
    let Handback { state_dir, source, until } = context.handback.as_ref()?;
    let (until, state_dir, slurm_conf) = (shown((*until)?), state_dir.to_str()?, context.slurm_conf.to_str()?);
    let words = [
        "billing",
        "send",
        "--until",
        &until,
        "--state-dir",
        state_dir,
        "--source",
        source,
        "--slurm-conf",
        slurm_conf,
    ];
    let error = process::run(Command::new("/proc/self/exe").arg0("slurmacct").args(words), "", FINISH_LIMIT)
        .await
        .err()?
        .to_string();
    let (why, command) = (error.lines().last().unwrap_or_default(), words.map(shell::quote).join(" "));
    Some(format!("warning: not all were sent ({why}). Run this until it succeeds:\n  slurmacct {command}"))
}

/// Makes the present time the service's start, or its end.
pub(super) fn stamp(plan: &mut Plan, context: &mut Context) {
    let now = Timestamp::now().as_second();
    if let Some(handback) = &mut context.handback {
        handback.until = Some(now);
    }
    let units = plan.changes.iter_mut().filter(|change| change.wanted.service == NAME);
    for content in units.filter_map(|change| change.wanted.content.as_mut()) {
        content.bytes = String::from_utf8_lossy(&content.bytes).replace(SWITCH, &shown(now)).into();
    }
}

/// The service's name, if the operation is about it.
pub(super) fn touched(operation: &Operation) -> Option<&'static str> {
    let has_steps = operation.steps.iter().any(|step| matches!(step, Step::Billing(_)));
    (has_steps || operation.plan.affects(NAME)).then_some(NAME)
}

async fn start() -> Result<(), ControllerError> {
    let state_dir = Service::installed()?.map(|service| service.state_dir);
    let looked_at = || Outbox::status_in(state_dir.as_ref()?).ok()??.looked_at;
    let (started, before) = (Instant::now(), looked_at());
    if before == Some(Timestamp::now().as_second()) {
        // Or the new process's first look could not be told from the old one's last.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    services::start(NAME).await?;
    loop {
        tokio::time::sleep(POLL).await;
        let has_looked = state_dir.is_none() || looked_at() != before;
        let fault = match services::unit(NAME).await?.is_active() {
            true if has_looked => return Ok(()),
            true if started.elapsed() < START_PATIENCE => continue,
            true => "cannot read finished jobs",
            false => "did not start",
        };
        let log = services::log(NAME).await;
        return Err(Failed(format!("{NAME} {fault}. Its log ends: {}", log.lines().last().unwrap_or_default())));
    }
}

/// What is to become of the service.
struct Goal {
    runs: bool,
    enabled: bool,
    stamps: bool,
}

impl Goal {
    fn as_before(before: &ServiceRecord) -> Self {
        Self { runs: before.activity != Activity::Stopped, enabled: before.enabled, stamps: false }
    }

    /// Weaves the service's steps into those for the files and Slurm's daemons.
    async fn around(self, mut steps: Vec<Step>, plan: &Plan) -> Result<Vec<Step>, ControllerError> {
        let unit = services::unit(NAME).await?;
        let renews = plan.affects(NAME) || unit.is_active() != self.runs;
        let stops = renews && unit.activity != Activity::Stopped;
        let hands_over = steps.contains(&Step::Restart(Daemon::Slurmctld));
        let restarts =
            steps.split_off(steps.iter().position(|step| matches!(step, Step::Restart(_))).unwrap_or(steps.len()));
        steps.retain(|step| ![Step::Drain, Step::Stop(Daemon::Slurmctld)].contains(step) || !hands_over);
        let needed =
            |steps: &[(bool, Step)]| steps.iter().filter(|(needed, _)| *needed).map(|(_, step)| *step).collect();
        let first: Vec<_> = needed(&[
            (hands_over && stops, Step::Drain),
            (hands_over, Step::Stop(Daemon::Slurmctld)),
            (stops, Step::Billing(BillingStep::Stop)),
            (unit.enabled && !self.enabled, Step::Billing(BillingStep::Enable(false))),
            (self.stamps, Step::Billing(BillingStep::Stamp)),
        ]);
        // Before slurmctld, so that if the service fails, no job has ended with neither it nor the plugin there.
        let then = needed(&[
            (self.enabled && !unit.enabled, Step::Billing(BillingStep::Enable(true))),
            (renews && self.runs, Step::Billing(BillingStep::Start)),
        ]);
        Ok([first, steps, then, restarts].concat())
    }
}

/// `steps`, and those that put the service back as it was before `entry`, if that was a change to it.
pub(super) async fn restoring(entry: &Entry, steps: Vec<Step>, plan: &Plan) -> Result<Vec<Step>, ControllerError> {
    let Some(before) = entry.service(NAME) else { return Ok(steps) };
    Goal::as_before(before).around(steps, plan).await
}

/// `None` if `entry` was no change to the service. `plan` holds the files as they were before it.
pub(super) async fn undoing(site: &Site, entry: &Entry, plan: &Plan) -> Result<Option<Operation>, ControllerError> {
    let Some(before) = entry.service(NAME) else { return Ok(None) };
    let restores_plugin = plan.affects(Daemon::Slurmctld.name());
    let removes_unit = plan.outcome().get(Path::new(UNIT_PATH)).is_some_and(Option::is_none);
    let removed = Service::installed()?.filter(|_| removes_unit);
    let notes = removed.as_ref().map(|service| {
        let waiting = Outbox::status_in(&service.state_dir).ok().flatten().map_or(0, |status| status.waiting);
        format!("The outbox stays in {}. It has {waiting} record(s) waiting.", service.state_dir.display())
    });
    let handback = removed.filter(|_| restores_plugin).map(|Service { state_dir, source, .. }| Handback {
        state_dir,
        source,
        until: None,
    });
    let goal = Goal { stamps: handback.is_some(), ..Goal::as_before(before) };
    let mut steps = goal.around(daemon_steps(site, plan, restores_plugin), plan).await?;
    if handback.is_some() {
        steps.extend([Step::Drain, Step::Billing(BillingStep::Finish)]);
    }
    let mut operation = Operation { undoes: Some(entry.id), ..operation(site, plan.clone(), steps) };
    operation.context.handback = handback;
    operation.notes.extend(notes);
    Ok(Some(operation))
}

/// Whether the plugin is in the files, or still in a slurmctld that has not read them since.
pub async fn uses_plugin(site: &Site) -> bool {
    let is_loaded = async || {
        let running = site.tools().running_config(TOOL_LIMIT).await;
        running.is_ok_and(|config| config.get("JobCompType").is_some_and(service::is_plugin))
    };
    service::has_plugin(&site.slurm)
        || (site.unit(Daemon::Slurmctld).is_some_and(|unit| unit.is_active()) && is_loaded().await)
}

/// Plans installing the service. Planning changes nothing.
pub async fn plan(
    site: &Site,
    service: &Service,
    replaces_plugin: bool,
    templates: &Templates,
) -> Result<Operation, ControllerError> {
    if site.units.is_none() {
        return Err(Refused(format!("systemd is not running. {BY_HAND}")));
    }
    let plan = Plan::new(target::billing::files(site, service, templates)?)?;
    if replaces_plugin {
        let is_stopped = setup::controller_units(site)?.slurmctld.activity == Activity::Stopped;
        if site.controller_rank() > Some(0) || (is_stopped && site.tools().running_config(TOOL_LIMIT / 4).await.is_ok())
        {
            return Err(Refused(format!(
                "the plugin can be taken out only where systemd runs the slurmctld that is in charge. {BY_HAND}"
            )));
        }
        setup::require_startable(&site.with(&plan.outcome()), "its files")?;
    }
    let goal = Goal { runs: true, enabled: true, stamps: service.since.is_none() };
    let steps = goal.around(daemon_steps(site, &plan, replaces_plugin), &plan).await?;
    Ok(operation(site, plan, steps))
}

fn daemon_steps(site: &Site, plan: &Plan, restarts: bool) -> Vec<Step> {
    let runs = site.unit(Daemon::Slurmctld).is_some_and(|unit| unit.activity != Activity::Stopped);
    let slurmctld = if restarts && runs { Action::Restart } else { Action::Leave };
    Intent { switch: Switch::None, slurmdbd: Action::Leave, slurmctld, enable: None, writes_files: !plan.is_empty() }
        .steps()
}

fn operation(site: &Site, plan: Plan, steps: Vec<Step>) -> Operation {
    let units = site.units.as_ref().filter(|_| plan.affects(Daemon::Slurmctld.name()));
    let notes = units.map(|units| setup::reminders(site, units, &plan)).unwrap_or_default();
    let context = Context {
        slurm_conf: site.slurm.path.clone(),
        switch: Switch::None,
        from: None,
        to: None,
        node: None,
        handback: None,
    };
    Operation { undoes: None, context, plan, steps, copy: None, notes }
}
