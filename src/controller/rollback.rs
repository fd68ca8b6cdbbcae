//! Plans undoing a change that was applied.

use super::ControllerError::{self, Refused};
use super::steps::{Action, Intent};
use super::{Context, Entry, Operation, Switch};
use crate::change::journal::{Journal, Reversal};
use crate::change::plan::{Plan, Wanted};
use crate::database::history::{Records, records_since};
use crate::host::services::Activity;
use crate::site::{Daemon, Site};

/// The files that undo `entry`. One that was edited since is refused, or with `keep_edited` left alone.
pub fn restorable(entry: &Entry, reversal: Reversal, keep_edited: bool) -> Result<Vec<Wanted>, ControllerError> {
    let Reversal { files, edited } = reversal;
    if edited.is_empty() || keep_edited {
        return Ok(files);
    }
    let describe = |(path, backup): &(std::path::PathBuf, Option<std::path::PathBuf>)| match backup {
        Some(backup) => format!("\n  {} (the earlier version is {})", path.display(), backup.display()),
        None => format!("\n  {}", path.display()),
    };
    Err(Refused(format!(
        "these files have been edited since change {}, and restoring them would lose the edits:{}\n\
         Undo the edits, or put those files right yourself and run `slurmacct rollback --keep-edited`",
        entry.id,
        edited.iter().map(describe).collect::<String>()
    )))
}

pub async fn plan(
    journal: &Journal,
    site: &Site,
    entry: &Entry,
    keep_edited: bool,
) -> Result<Operation, ControllerError> {
    let plan = Plan::new(restorable(entry, journal.reversal(entry)?, keep_edited)?)?;
    if let Some(node) = &entry.context.node {
        return super::gres::undoing(site, node, plan, entry.id).await;
    }
    let restored = site.with(&plan.outcome());
    super::setup::require_startable(&restored, "the restored files")?;
    if let Some(operation) = super::billing::undoing(site, entry, &plan).await? {
        return Ok(operation);
    }
    let (from, to) = (site.storage_address(), restored.storage_address());
    let switch = if entry.context.switch == Switch::None || from == to { Switch::None } else { Switch::Swapped };
    let (Some(units), Some(before)) = (&site.units, entry.service(Daemon::Slurmdbd.name())) else {
        return Err(Refused("systemd is not running".into()));
    };
    let slurmdbd = match before.activity {
        Activity::Active if plan.affects(Daemon::Slurmdbd.name()) || !units.slurmdbd.is_active() => Action::Restart,
        Activity::Active => Action::Leave,
        Activity::Stopped | Activity::Failed => Action::Stop,
    };
    if slurmdbd == Action::Restart && restored.uses_slurmdbd() {
        let unreachable =
            |why: String| Refused(format!("the restored settings do not work any more, so nothing was changed: {why}"));
        let login = restored.storage_login().await.map_err(|error| unreachable(error.to_string()))?;
        login.probe(&site.cluster()).await.map_err(|error| unreachable(error.to_string()))?;
    }
    let restarts = plan.affects(Daemon::Slurmctld.name()) || switch == Switch::Swapped;
    let intent = Intent {
        switch,
        slurmdbd,
        slurmctld: if restarts && units.slurmctld.activity != Activity::Stopped {
            Action::Restart
        } else {
            Action::Leave
        },
        enable: (before.enabled != units.slurmdbd.enabled).then_some(before.enabled),
        writes_files: !plan.is_empty(),
    };
    let notes =
        if switch == Switch::Swapped || slurmdbd == Action::Stop { left_behind(site, entry).await } else { None };
    let context = Context { slurm_conf: site.slurm.path.clone(), switch, from, to, node: None, handback: None };
    Ok(Operation {
        undoes: Some(entry.id),
        context,
        plan,
        steps: intent.steps(),
        copy: None,
        notes: notes.into_iter().collect(),
    })
}

/// What the database that `entry` switched to has recorded since; `None` if the controller does not use it.
pub async fn left_behind(site: &Site, entry: &Entry) -> Option<String> {
    let address = site.storage_address().filter(|address| Some(address) == entry.context.to.as_ref())?;
    let (since, cluster) = (super::shown(entry.time), site.cluster());
    let count = async {
        let login = site.storage_login().await.ok()?;
        login.run("read", async |conn| records_since(conn, &cluster, entry.time).await).await.ok()
    };
    Some(match count.await {
        None => format!("{address} cannot be read. Whatever it has recorded since {since} stays behind there."),
        Some(records) if records == Records::default() => {
            format!("No records stay behind: {address} has taken none since {since}.")
        }
        Some(Records { jobs, first_job, last_job, steps, entities }) => {
            let ids = if jobs > 0 { format!(" (ids {first_job} to {last_job})") } else { String::new() };
            format!(
                "These records stay behind in {address}, from {since} on: {jobs} job(s){ids}, {steps} step(s), and {entities} \
                 changed account(s), user(s) or QOS. An older database shows jobs that ended in between as runaway jobs."
            )
        }
    })
}
