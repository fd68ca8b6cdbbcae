//! `slurmacct render gres`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};

use crate::change::plan::Plan;
use crate::cli::changes::RenderArgs;
use crate::cli::exit::Stop;
use crate::cli::node::{NodeArgs, require_root, require_slurm_conf};
use crate::cli::operation::{self, WaitArgs, stop};
use crate::controller;
use crate::database::address::is_host;
use crate::gpu::{Capture, Inventory};
use crate::host::machine::Machine;
use crate::shell::quote;
use crate::site::Site;
use crate::slurm::tres::{self, Gpus};
use crate::slurm::version::Version;
use crate::slurm::{gres, syntax};
use crate::target::controller::read_by_slurmctld;
use crate::target::gres::merge::{self, Configs};
use crate::target::gres::{GresError, NodeGres, weights};
use crate::ui::terminal;

const DRIVER_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slurmacct render gres --capture gpu34            # on the GPU node\n  \
                        sudo slurmacct render gres --from gpu34 --isolate  # on the controller")]
pub struct Args {
    /// Read nvidia-smi.xml, nvidia-smi-L.txt and mig-minors from this folder, and not from the driver
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Save what the driver says into this folder, for --from, and change nothing
    #[arg(long, value_name = "DIR", conflicts_with = "from")]
    capture: Option<PathBuf>,
    /// The node's name in Slurm [default: the one that --capture saved, or this machine's]
    #[arg(long, value_name = "NAME", value_parser = node_name)]
    node: Option<String>,
    /// Rename a type, as in 1g.10gb=small. May be repeated
    #[arg(long = "type", value_name = "OLD=NEW", value_parser = rename)]
    renames: Vec<(String, String)>,
    /// Give each slice one File=, which leaves the devices of other slices open
    #[arg(long)]
    single_file: bool,
    /// Also have cgroups keep each job to its own devices, on every node
    #[arg(long)]
    isolate: bool,
    #[command(flatten)]
    slurm: NodeArgs,
    #[command(flatten)]
    render: RenderArgs,
    #[command(flatten)]
    wait: WaitArgs,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    let is_name = is_host(text) && !["DEFAULT", "ALL"].iter().any(|word| word.eq_ignore_ascii_case(text));
    is_name.then(|| text.to_owned()).ok_or("it is not the name of one node")
}

fn rename(text: &str) -> Result<(String, String), String> {
    match text.split_once('=').map(|(old, new)| (old.trim(), new.trim())) {
        Some((old, new)) if tres::is_type_name(new) => Ok((old.to_owned(), new.to_owned())),
        Some((_, new)) => Err(GresError::BadType(new.to_owned()).to_string()),
        None => Err("it is not OLD=NEW".into()),
    }
}

fn explained(error: GresError) -> Error {
    match error {
        GresError::NoSuchType { .. } => Stop::Usage(error.to_string()).into(),
        GresError::Unsupported(why) => Stop::Refused(why).into(),
        other => other.into(),
    }
}

pub async fn run(args: Args) -> Result<()> {
    let (capture, saved_name) = match &args.from {
        Some(folder) => Capture::load(folder)?,
        None => (Capture::take(DRIVER_LIMIT).await?, None),
    };
    let inventory = Inventory::read(&capture)?;
    if args.from.is_none() && std::env::var_os("SLURM_JOB_ID").is_some() {
        terminal::warn("inside a job, the driver shows only that job's GPUs if devices are fenced");
    }
    if inventory.has_derived_names {
        terminal::warn(
            "without nvidia-smi-L.txt, the types are derived from the slices' sizes; --type OLD=NEW corrects one",
        );
    }
    // Nothing that is read from it here depends on the release.
    let site = args.slurm.installation()?.map(|installation| Site::elsewhere(installation, Version::OLDEST));
    site.iter().try_for_each(require_slurm_conf)?;
    let name = match (&args.node, saved_name) {
        (Some(name), _) => name.clone(),
        (None, Some(name)) => {
            node_name(&name).map_err(Error::msg).context("the capture's file `node` is wrong; pass --node NAME")?
        }
        (None, None) => own_name(site.as_ref())?,
    };
    let wanted = NodeGres::new(&name, &inventory, &args.renames, args.single_file).map_err(explained)?;
    if args.single_file && wanted.has_slices() {
        terminal::warn(
            "with --single-file, cgroups leave each slice's parent GPU and compute instance open to every job",
        );
    }
    match &args.capture {
        Some(folder) if args.render.change.dry_run => {
            terminal::note(format_args!("Would save the capture in {}", folder.display()))
        }
        Some(folder) => {
            capture.save(folder, &name)?;
            terminal::note(format_args!("Saved the capture of {name} in {}", folder.display()));
        }
        None => {}
    }
    let is_controller = site.as_ref().is_some_and(|site| site.controller_rank() == Some(0));
    let files = wanted.entries.iter().flat_map(|entry| &entry.files);
    if let Some(file) = files.filter(|_| args.from.is_none()).find(|file| !Path::new(file).exists()) {
        let missing =
            format!("{file} does not exist, and slurmd would exit over it; `sudo nvidia-smi` creates the devices");
        if is_controller && args.capture.is_none() && args.render.out.is_none() {
            bail!(Stop::Refused(missing));
        }
        terminal::warn(missing);
    }
    if args.render.out.is_some() {
        write(&args, &wanted, site.as_ref())
    } else if is_controller && args.capture.is_none() {
        apply(&args, &wanted).await
    } else {
        advise(&args, &wanted, site.as_ref())
    }
}

fn own_name(site: Option<&Site>) -> Result<String> {
    match &site.map(Site::own_nodes).unwrap_or_default()[..] {
        [] => Ok(Machine::current().short_name().to_owned()),
        [only] => Ok(only.clone()),
        several => bail!(Stop::Usage(format!("this machine is the nodes {}; pass --node NAME", several.join(", ")))),
    }
}

/// What the other files need, with the billing weights.
fn settings(args: &Args, wanted: &NodeGres, site: Option<&Site>) -> Result<String> {
    let proposal = weights::proposal(wanted, site.map(|site| &site.slurm)).map(|text| format!("\n{text}"));
    Ok(wanted.settings(&args.render.templates()?)? + &proposal.unwrap_or_default())
}

fn write(args: &Args, wanted: &NodeGres, site: Option<&Site>) -> Result<()> {
    let (templates, settings) = (args.render.templates()?, settings(args, wanted, site)?);
    let mut files = vec![
        ("gres.conf", wanted.conf(&templates)?.into_bytes()),
        ("gres.yml", wanted.yaml(&templates)?.into_bytes()),
        ("gres-settings.txt", settings.clone().into_bytes()),
    ];
    if args.isolate {
        let merged = site.map(|site| merge::constrained(&site.cgroup)).transpose().map_err(explained)?;
        let main = merged.and_then(|mut files| files.pop());
        files.push(("cgroup.conf", main.map_or(b"ConstrainDevices=yes\n".into(), |(_, bytes)| bytes)));
    }
    files.iter().try_for_each(|(name, bytes)| args.render.emit(name, bytes, 0o644))?;
    terminal::print(settings)?;
    fencing_notes(args, wanted, site).into_iter().for_each(terminal::note);
    Ok(())
}

fn advise(args: &Args, wanted: &NodeGres, site: Option<&Site>) -> Result<()> {
    let (node, conf) = (wanted.node, wanted.conf(&args.render.templates()?)?);
    let usual = PathBuf::from(format!("gres-{node}"));
    let folder: &Path = args.capture.as_ref().or(args.from.as_ref()).unwrap_or(&usual);
    let folder = quote(folder.display());
    let mut flags: String = args.renames.iter().map(|(old, new)| format!(" --type {old}={new}")).collect();
    flags.extend(
        [(args.single_file, " --single-file"), (args.isolate, " --isolate")]
            .iter()
            .filter(|flag| flag.0)
            .map(|flag| flag.1),
    );
    let mut text = format!("# gres.conf\n{conf}\n{}\n", settings(args, wanted, site)?);
    if args.capture.is_none() {
        text += &format!(
            "This machine is not the controller, so nothing was written. To apply this, run on {node}:\n  \
             slurmacct render gres --capture {folder} --node {node}\n"
        );
    }
    text += &format!(
        "Copy that folder to the controller, and run there:\n  sudo slurmacct render gres --from {folder} --node {node}{flags}\n"
    );
    terminal::print(text)?;
    fencing_notes(args, wanted, site).into_iter().for_each(terminal::note);
    Ok(())
}

fn fencing_notes(args: &Args, wanted: &NodeGres, site: Option<&Site>) -> Vec<String> {
    let what = if wanted.has_slices() { "slices" } else { "GPUs" };
    if site.is_some_and(|site| gres::fencing_lacks(&site.slurm, &site.cgroup).is_empty()) {
        return Vec::new();
    } else if !args.isolate {
        let unless = if site.is_some() { "" } else { ", unless cgroups are set up already" };
        return vec![format!(
            "The {what} are not fenced{unless}: a job can open those of others. --isolate sets that up."
        )];
    }
    let mut notes = vec![
        "--isolate sets ProctrackType, TaskPlugin and ConstrainDevices for every node. HyperPod's auto-resume may depend \
         on its TaskPlugin: test it afterwards."
            .to_owned(),
    ];
    if let Some(site) = site.filter(|site| !gres::has_cgroup_task_plugin(&site.slurm)) {
        let waiting = ["ConstrainCores", "ConstrainRAMSpace", "ConstrainSwapSpace"]
            .into_iter()
            .filter(|key| gres::is_on(&site.cgroup, key));
        notes.extend(
            waiting.map(|key| format!("Warning: with task/cgroup, the {key} in cgroup.conf takes effect too.")),
        );
    }
    notes
}

async fn apply(args: &Args, wanted: &NodeGres<'_>) -> Result<()> {
    let (node, change, journal) = (wanted.node, args.render.change, args.slurm.journal());
    require_root()?;
    let _lock = args.slurm.lock(change.dry_run)?;
    let Some(site) = args.wait.settle(&journal, args.slurm.site(None).await?, change).await? else { return Ok(()) };
    if args.from.is_none() && !site.own_nodes().iter().any(|own| own == node) {
        bail!(Stop::Refused(format!(
            "the GPUs are this machine's, and slurm.conf has no node {node} here. For another node, run \
             `slurmacct render gres --capture DIR` there, and pass --from DIR"
        )));
    }
    // Only a main file that does not exist yet may be unread: anything else might hold the node's lines.
    let mut unread = site.gres.unread.iter().chain(&site.cgroup.unread).chain(&site.slurm.unread);
    if let Some(file) = unread.find(|file| file.named_at.is_some() || file.kind != std::io::ErrorKind::NotFound) {
        bail!(Stop::Refused(format!("{} cannot be read: {}", file.path.display(), file.reason)));
    }
    // A line that cannot be parsed might be one of them too.
    if let Some(fault) = [&site.slurm, &site.gres, &site.cgroup].into_iter().find_map(syntax::first_fault) {
        bail!(Stop::Refused(fault));
    }
    let configs = Configs { slurm: &site.slurm, gres: &site.gres, cgroup: &site.cgroup };
    let merged = merge::merge(&configs, wanted, site.uses_slurmdbd(), args.isolate, &args.render.templates()?)
        .map_err(explained)?;
    let plan =
        Plan::new(merged.files.into_iter().map(|(path, bytes)| read_by_slurmctld(&site, path, bytes)).collect())?;
    let mut operation = controller::gres::operation(&site, node, plan).await.map_err(stop)?;
    let advice = site_notes(&site, wanted).into_iter().chain(fencing_notes(args, wanted, Some(&site)));
    if operation.steps.is_empty() {
        terminal::note(format_args!("No changes: {node} already has Gres={}.", wanted.gres()));
        advice.for_each(terminal::note);
    } else {
        operation.notes.extend(merged.notes.into_iter().chain(advice));
        operation::show(&site, &operation)?;
        if !change.dry_run {
            change.confirm("Apply this?")?;
            args.wait.apply(&journal, &site, "render gres", &operation).await?;
            terminal::note(format_args!("{node} has Gres={}. `slurmacct rollback` undoes this.", wanted.gres()));
        }
    }
    Ok(weights::proposal(wanted, Some(&site.slurm))
        .iter()
        .try_for_each(|text| terminal::print(format_args!("\n{text}")))?)
}

fn site_notes(site: &Site, wanted: &NodeGres) -> Vec<String> {
    let mut before = Gpus::default();
    gres::node(&site.slurm, wanted.node).iter().for_each(|node| before.add_gres_list(node.gres));
    let lost = before.types.iter().filter(|name| !wanted.counts().contains_key(name.as_str()));
    let mut notes: Vec<String> = lost
        .map(|name| {
            format!("Jobs that ask for the type {name} can no longer run on {}; --type keeps a name.", wanted.node)
        })
        .collect();
    if !site.uses_slurmdbd() {
        notes.push(
            "Accounting is off, so AccountingStorageTRES is left alone. `render controller` lists the types.".into(),
        );
    }
    notes
}
