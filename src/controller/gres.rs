//! Plans a change to one node's GPUs, or its undoing. Planning changes nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ControllerError::{self, Refused};
use super::node::{self, NodeChange, NodeStep};
use super::steps::Step;
use super::{Context, Operation, Switch, setup};
use crate::change::plan::Plan;
use crate::host::services::Activity;
use crate::site::{Daemon, Site, Units};
use crate::slurm::node_report::NodeReport;
use crate::slurm::{gres, tres};

const TOOL_LIMIT: Duration = Duration::from_secs(10);

/// The steps that put `plan` into effect for `node`; none if it is in effect.
pub async fn operation(site: &Site, node: &str, plan: Plan) -> Result<Operation, ControllerError> {
    let units = setup::controller_units(site)?;
    let wanted = site.with(&plan.outcome());
    setup::require_startable(&wanted, "those files")?;
    let mut notes = setup::reminders(site, units, &plan);
    let (change, steps) = if has_never_run(site, units) {
        (NodeChange::unobserved(node), if plan.is_empty() { Vec::new() } else { vec![Step::WriteFiles] })
    } else {
        on_running_cluster(site, &wanted, node, &plan, &mut notes).await?
    };
    let context = Context {
        slurm_conf: site.slurm.path.clone(),
        switch: Switch::None,
        from: None,
        to: None,
        node: Some(change),
        handback: None,
    };
    Ok(Operation { undoes: None, context, plan, steps, copy: None, notes })
}

/// `plan` holds the files as they were before the entry `id`.
pub(super) async fn undoing(site: &Site, node: &NodeChange, plan: Plan, id: u32) -> Result<Operation, ControllerError> {
    let mut undoing = Operation { undoes: Some(id), ..operation(site, &node.name, plan).await? };
    if node.repartitioned {
        let name = &node.name;
        undoing
            .notes
            .push(format!("The GPUs of {name} must be partitioned as they were: slurmd exits if a device is missing."));
    }
    Ok(undoing)
}

/// As in a lifecycle script. One that has run may have jobs, which it would kill when it starts.
fn has_never_run(site: &Site, units: &Units) -> bool {
    units.slurmctld.activity == Activity::Stopped && !site.identity_path().with_file_name("job_state").exists()
}

async fn on_running_cluster(
    site: &Site,
    wanted: &Site,
    name: &str,
    plan: &Plan,
    notes: &mut Vec<String>,
) -> Result<(NodeChange, Vec<Step>), ControllerError> {
    if !site.unit(Daemon::Slurmctld).is_some_and(|unit| unit.is_active()) {
        return Err(Refused(
            "the service slurmctld is not running, so the node's jobs cannot be checked; start it first".into(),
        ));
    }
    let report = node::report(site, name)
        .await
        .map_err(|error| Refused(format!("slurmctld does not show {name}, so its jobs cannot be checked: {error}")))?;
    let gpus = |site: &Site| {
        let declared =
            gres::node(&site.slurm, name).map(|node| gres::gpu_items(node.gres).into_iter().map(str::to_owned));
        (declared.into_iter().flatten().collect::<Vec<_>>(), gres::devices(&site.gres, name))
    };
    let is_out = node::is_out_for_gpus(&report);
    if plan.is_empty() && !is_out {
        return Ok((NodeChange::unobserved(name), Vec::new()));
    }
    let change = NodeChange::observe(site, name, &report, is_out || gpus(site) != gpus(wanted)).await;
    change.check_jobs(site, &report).await?;
    check_unread_edits(site, wanted).await?;
    if wanted.slurm.get(tres::KEY) != site.slurm.get(tres::KEY)
        && let Err(error) = site.tools().registered_clusters(TOOL_LIMIT).await
    {
        return Err(Refused(format!(
            "slurmctld would die of a new GPU type while slurmdbd does not answer ({error}). `slurmacct doctor` says why"
        )));
    }
    let running = site.tools().running_config(TOOL_LIMIT).await.unwrap_or_default();
    if running.get("HASH_VAL").is_some_and(|hash| hash.starts_with("Different")) {
        notes.push(
            "Warning: slurm.conf has been edited since slurmctld read it, and those edits take effect too.".into(),
        );
    }
    if !change.awaited {
        notes.push(format!("The slurmd of {name} is not running. It takes up the change when you start it."));
    }
    if let Some(reason) = report.reason().filter(|_| !is_out) {
        notes.push(format!("{name} is out of service ({}), and stays so until you resume it.", reason.escape_debug()));
    }
    let steps = [
        (change.repartitioned, Step::Node(NodeStep::Hold)),
        (!plan.is_empty(), Step::WriteFiles),
        // A restarted slurmctld asks the nodes to register within seconds, perhaps before they have reloaded.
        (!site.version.restarts_on_reconfigure(), Step::Restart(Daemon::Slurmctld)),
        (true, Step::ReloadNodes),
        (change.awaited, Step::Node(NodeStep::Await)),
        (change.held, Step::Node(NodeStep::Release)),
    ];
    Ok((change, steps.into_iter().filter(|(needed, _)| *needed).map(|(_, step)| step).collect()))
}

/// slurmctld reads the whole of slurm.conf, with any `Gres=` that someone else has edited since it last did.
async fn check_unread_edits(site: &Site, wanted: &Site) -> Result<(), ControllerError> {
    let listing =
        site.tools().run(&["scontrol", "--all", "--details", "--oneliner", "show", "nodes"], TOOL_LIMIT).await;
    let listing = listing.map_err(|error| Refused(format!("the nodes' jobs cannot be checked: {error}")))?;
    let declared: BTreeMap<String, u32> =
        gres::nodes(&wanted.slurm).into_iter().map(|node| (node.name, gres::gpu_count(node.gres))).collect();
    for report in listing.lines().map(|line| NodeReport::new(line.to_owned())).filter(NodeReport::has_gpus_in_use) {
        let (name, running) =
            (report.get("NodeName").unwrap_or_default(), gres::gpu_count(report.get("Gres").unwrap_or_default()));
        if let Some(count) = declared.get(name).filter(|&&count| count != running) {
            return Err(Refused(format!(
                "slurm.conf gives {name} {count} GPU(s), where slurmctld runs with {running}. Reading it would kill the jobs that \
                 have them; undo that edit, or wait until they have ended"
            )));
        }
    }
    Ok(())
}
