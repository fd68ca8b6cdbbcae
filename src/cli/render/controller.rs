//! `slurmacct render hyperpod` and `render controller`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

use super::files::{self, FileArgs, Wanted};
use crate::cli::exit::Stop;
use crate::cli::login;
use crate::cli::node::require_root;
use crate::cli::operation::{self, WaitArgs, stop};
use crate::controller::setup::{self, Request};
use crate::host::files::read_text;
use crate::host::machine::Machine;
use crate::site::Site;
use crate::target::hyperpod::{self, Description, Role};
use crate::ui::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Do not copy the present database; its history stays where it is
    #[arg(long)]
    no_migrate: bool,
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn hyperpod(args: Args) -> Result<()> {
    if args.files.render.out.is_some() {
        return files::write(&args.files, Wanted::All, files::USUAL_FOLDER).await;
    }
    let description = read_description()?;
    let leave = |why: &str| {
        terminal::note(format_args!("{why}; nothing to do."));
        Ok(())
    };
    let role = description.as_ref().map(|description| description.role(&Machine::current()));
    match &role {
        Some(Role::Other(group)) => {
            return leave(&format!("This node is in the instance group {group}, not the controller"));
        }
        Some(Role::Unknown) if args.files.node.installation()?.is_none() => {
            return leave("This node has no slurm.conf, so it is not the controller");
        }
        _ => {}
    }
    let site = args.files.node.site(args.files.slurm_version).await?;
    if role == Some(Role::Unknown) && site.controller_rank().is_none() {
        return leave("This node is not the controller that slurm.conf names");
    }
    if role == Some(Role::OneOfSeveralControllers) || site.controllers().len() > 1 {
        bail!(Stop::Refused(
            "this cluster has several head nodes, whose shared files HyperPod's own script writes. Use the \
             slurm_configurations block from `slurmacct render hyperpod-lifecycle --out DIR`"
                .into()
        ));
    }
    if description.is_some_and(|description| description.manages_database(&site)) {
        return leave(
            "HyperPod seems to manage this database through its API (`slurmacct render hyperpod-api` changes that, \
             and `render controller` overrides this guess)",
        );
    }
    configure(&args, site, "render hyperpod", role == Some(Role::Controller)).await
}

pub async fn controller(args: Args) -> Result<()> {
    if args.files.render.out.is_some() {
        return files::write(&args.files, Wanted::All, "/etc/slurm").await;
    }
    let site = args.files.node.site(args.files.slurm_version).await?;
    configure(&args, site, "render controller", false).await
}

fn read_description() -> Result<Option<Description>> {
    fn read<T: DeserializeOwned>(name: &str) -> Result<Option<T>> {
        let path = Path::new(hyperpod::FOLDER).join(name);
        let parse =
            || serde_json::from_str(&read_text(&path)?).with_context(|| format!("failed to read {}", path.display()));
        path.exists().then(parse).transpose()
    }
    let Some(resources) = read("resource_config.json")? else { return Ok(None) };
    Ok(Some(Description { resources, parameters: read("provisioning_parameters.json")? }))
}

async fn configure(args: &Args, site: Site, command: &str, is_known_controller: bool) -> Result<()> {
    let FileArgs { database, node, render, controller, .. } = &args.files;
    require_root()?;
    if !is_known_controller && site.controller_rank() != Some(0) {
        bail!(Stop::Refused(format!(
            "this machine ({}) is not the first SlurmctldHost in {}. Run this there, or write the files with --out DIR",
            site.machine.hostname,
            site.slurm.path.display()
        )));
    }
    let (templates, journal, change) = (render.templates()?, node.journal(), render.change);
    let _lock = node.lock(change.dry_run)?;
    let Some(site) = args.wait.settle(&journal, site, change).await? else { return Ok(()) };
    let target = login::login(database, &site).await?;
    let address = target.address.clone();
    let request =
        Request { target, migrate: !args.no_migrate, controller: controller.as_deref(), templates: &templates };
    let setup = setup::plan(&site, request).await.map_err(stop)?;
    if setup.operation.steps.is_empty() {
        terminal::note(format_args!("No changes: the cluster {} already records to {address}.", site.cluster()));
        return Ok(());
    }
    operation::show(&site, &setup.operation)?;
    if change.dry_run {
        return Ok(());
    }
    change.confirm("Apply this?")?;
    setup.prepare_database().await.map_err(stop)?;
    args.wait.apply(&journal, &site, command, &setup.operation).await?;
    terminal::note(format_args!(
        "The cluster {} records to {address}.\nNext: `slurmacct doctor --canary` follows a job there; `slurmacct rollback` undoes this.",
        site.cluster()
    ));
    Ok(())
}
