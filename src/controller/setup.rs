//! Plans pointing this controller at a database. Planning changes nothing.

use std::time::Duration;

use super::ControllerError::{self, Refused};
use super::history::{History, Question};
use super::steps::{Action, Intent, Step};
use super::{Context, Operation, Switch, queue};
use crate::change::plan::Plan;
use crate::database::copy;
use crate::database::login::{Login, Tls};
use crate::database::marker::Source;
use crate::database::probe::Probe;
use crate::doctor::{self, DatabaseFacts, Facts};
use crate::finding::Status;
use crate::host::services::Activity;
use crate::site::live::Live;
use crate::site::{Daemon, Site, Units};
use crate::target::controller::{self, Settings};
use crate::templates::Templates;

pub(super) const BY_HAND: &str = "Write the files with --out DIR, and install them yourself";

pub struct Request<'a> {
    pub target: Login,
    pub migrate: bool,
    pub controller: Option<&'a str>,
    pub templates: &'a Templates,
}

pub struct Setup {
    pub operation: Operation,
    target: Login,
    needs_schema: bool,
    discard: Option<Source>,
}

impl Setup {
    /// To be done before the operation. It leaves the controller alone, so it is not journalled.
    pub async fn prepare_database(&self) -> Result<(), ControllerError> {
        match &self.discard {
            Some(source) => drop(copy::claim(&self.target, source).await?),
            None if self.needs_schema => self.target.prepare_schema().await?,
            None => {}
        }
        Ok(())
    }
}

pub async fn plan(site: &Site, request: Request<'_>) -> Result<Setup, ControllerError> {
    let Request { target, migrate, controller, templates } = request;
    let cluster = site.cluster();
    let (probe, live) = tokio::join!(target.probe(&cluster), Live::gather(site));
    let (probe, units) = (probe?, managed_units(site, &live)?);
    let mut notes = Vec::new();
    let history = Question { site, live: &live, target: &target, probe: &probe, migrate }.decide(&mut notes).await?;

    // The databases may have taken a while, and HyperPod's agent edits these files too.
    let site = &site.reread();
    let authorities = if let Tls::Verified(authorities) = &target.tls { Some(authorities.pem.as_str()) } else { None };
    let settings = Settings {
        address: &target.address,
        password: &target.password,
        uses_tls: authorities.is_some(),
        authorities,
        gpus: &site.gpus(Some(&live)),
        controller,
        folder: site.slurm.folder(),
        templates,
    };
    let mut files = controller::files(site, &settings)?;
    let (switch, destination) = match &history {
        History::Stays | History::Begins => (Switch::None, Some(&probe)),
        History::Moves(present) => (Switch::Moved, Some(&present.probe)),
        History::Left { discard } => (Switch::Swapped, discard.is_none().then_some(&probe)),
    };
    if has_wrong_id(site, destination) {
        files.extend(controller::identity_without_id(site));
    }
    let plan = Plan::new(files)?;
    let wanted = Site { hosts_slurmdbd: true, ..site.with(&plan.outcome()) };
    notes.extend(preflight(&wanted, &target, &probe, &live)?);

    let intent = intent(site, units, &live, &plan, switch, probe.schema.is_none());
    if let (Switch::Moved, Some(size), Ok(config)) = (switch, live.queue, &live.config)
        && queue::is_in_danger(size, config.queue_limit(), 0, Duration::ZERO)
    {
        return Err(Refused(format!(
            "slurmctld already has {size} records queued, too many to stop slurmdbd now. `slurmacct doctor` says why"
        )));
    }
    let mut steps = intent.steps();
    if !steps.is_empty() {
        steps.push(Step::Verify);
        notes.extend(reminders(site, units, &plan));
    }
    let context = Context {
        slurm_conf: site.slurm.path.clone(),
        switch,
        from: site.storage_address(),
        to: Some(target.address.clone()),
        node: None,
        handback: None,
    };
    let (copy, discard) = match history {
        History::Moves(present) => (Some((present.login, target.clone())), None),
        History::Left { discard } => (None, discard),
        History::Stays | History::Begins => (None, None),
    };
    let operation = Operation { undoes: None, context, plan, steps, copy, notes };
    Ok(Setup { operation, target, needs_schema: probe.tables().is_empty(), discard })
}

/// We can stop and start only what systemd runs.
pub(super) fn controller_units(site: &Site) -> Result<&Units, ControllerError> {
    let units = site.units.as_ref().filter(|units| units.slurmctld.exists);
    units.ok_or_else(|| Refused(format!("this machine has no systemd service named slurmctld. {BY_HAND}")))
}

fn managed_units<'a>(site: &'a Site, live: &Live) -> Result<&'a Units, ControllerError> {
    let units = controller_units(site)?;
    let outside = [
        (Daemon::Slurmctld, live.config.is_ok() && site.controllers().len() == 1),
        (Daemon::Slurmdbd, live.clusters.is_ok() && site.uses_slurmdbd() && site.hosts_slurmdbd),
    ];
    if let Some((daemon, _)) = outside.into_iter().find(|(daemon, answers)| *answers && !units.of(*daemon).is_active())
    {
        return Err(Refused(format!("{daemon} is running, but not as the systemd service {daemon}. {BY_HAND}")));
    }
    if site.installation.program("slurmdbd").is_none() {
        return Err(Refused("slurmdbd is not installed; install it, in the same version as slurmctld".into()));
    }
    Ok(units)
}

/// `files` says which files `site` has, for the refusal.
pub(super) fn require_startable(site: &Site, files: &str) -> Result<(), ControllerError> {
    let is_fatal = |check: &str| ["conf.syntax", "conf.keys", "conf.tres"].contains(&check);
    match doctor::failures(&Facts::of_files(site), is_fatal) {
        Some(failures) => {
            Err(Refused(format!("slurmctld could not start with {files}, so nothing was changed:\n{failures}")))
        }
        None => Ok(()),
    }
}

/// Whether slurmctld would die of `CLUSTER ID MISMATCH` with this database.
fn has_wrong_id(site: &Site, destination: Option<&Probe>) -> bool {
    let Some(saved) = site.identity.as_ref().and_then(|identity| identity.id) else { return false };
    match destination.and_then(Probe::cluster) {
        Some(row) => row.id != Some(saved),
        None => !site.version.hands_cluster_id_to_new_database(),
    }
}

/// doctor's checks on the files as they will be. Failures refuse the change; warnings about the database are returned.
fn preflight(wanted: &Site, target: &Login, probe: &Probe, live: &Live) -> Result<Vec<String>, ControllerError> {
    let database = Some(Ok(DatabaseFacts { login: target.clone(), probe: Ok(probe.clone()) }));
    let facts = Facts { database, live: Some(live.clone()), ..Facts::of_files(wanted) };
    // We create the schema ourselves.
    let is_about_database = |check: &str| check.starts_with("database.") && check != "database.schema";
    let is_needed = |check: &str| {
        is_about_database(check)
            || check.starts_with("conf.")
            || check.starts_with("dbd.")
            || ["daemons.munge", "daemons.cluster-name"].contains(&check)
    };
    if let Some(failures) = doctor::failures(&facts, is_needed) {
        return Err(Refused(format!("accounting could not work like this, so nothing was changed:\n{failures}")));
    }
    let findings = doctor::examine(&facts, |check| {
        is_about_database(check) && (check != "database.charset" || !probe.tables().is_empty())
    });
    Ok(findings
        .into_iter()
        .filter(|finding| finding.verdict.status == Status::Warn)
        .map(|finding| format!("Warning: {}", finding.verdict))
        .collect())
}

fn intent(site: &Site, units: &Units, live: &Live, plan: &Plan, switch: Switch, creates_schema: bool) -> Intent {
    let facts = Facts { live: Some(live.clone()), ..Facts::of_files(site) };
    let fails = |checks: &[&str]| doctor::failures(&facts, |check| checks.contains(&check)).is_some();
    let slurmdbd = plan.affects(Daemon::Slurmdbd.name())
        || switch != Switch::None
        || creates_schema
        || !units.slurmdbd.is_active()
        || fails(&["daemons.slurmdbd", "daemons.slurmdbd-config"]);
    let slurmctld = plan.affects(Daemon::Slurmctld.name())
        || switch == Switch::Swapped
        || (creates_schema && switch != Switch::Moved)
        || live.config.is_err()
        || fails(&["daemons.slurmctld-config", "daemons.registered"]);
    let action = |restart| if restart { Action::Restart } else { Action::Leave };
    Intent {
        switch,
        slurmdbd: action(slurmdbd),
        // One that was stopped on purpose stays so: a lifecycle script still has to finish slurm.conf.
        slurmctld: action(slurmctld && units.slurmctld.activity != Activity::Stopped),
        enable: (!units.slurmdbd.enabled).then_some(true),
        writes_files: !plan.is_empty(),
    }
}

pub(super) fn reminders(site: &Site, units: &Units, plan: &Plan) -> Vec<String> {
    let edits_slurm_conf =
        plan.changes.iter().any(|change| change.wanted.service == Daemon::Slurmctld.name() && !change.wanted.volatile);
    let is_configless = site.slurm.lists("SlurmctldParameters", "enable_configless");
    let reminders = [
        (
            units.slurmctld.activity == Activity::Stopped,
            "slurmctld is stopped, and stays so. It registers when you start it.",
        ),
        (edits_slurm_conf && !is_configless, "Nodes that have their own copy of slurm.conf need the new one."),
        (
            edits_slurm_conf && site.controllers().len() > 1,
            "The backup controllers need the new slurm.conf too, and a restart.",
        ),
    ];
    reminders.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned()).collect()
}
