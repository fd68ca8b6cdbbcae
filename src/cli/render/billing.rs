//! `slurmacct render billing`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};
use clap::{Args as _, FromArgMatches, ValueEnum};
use jiff::Timestamp;

use crate::billing::outbox::Outbox;
use crate::billing::service::{self, Service};
use crate::billing::shown;
use crate::cli::billing::destination::{self, DestinationArgs};
use crate::cli::billing::{self, origin};
use crate::cli::changes::RenderArgs;
use crate::cli::exit::Stop;
use crate::cli::jobs::{SourceArgs, SourceKind, moment};
use crate::cli::node::{NodeArgs, require_root, require_sound_syntax};
use crate::cli::operation::{self, WaitArgs, stop};
use crate::controller;
use crate::site::Site;
use crate::target::{self, hyperpod};
use crate::ui::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Bill the runs that end from this local time on [default: as before; else now, or when the plugin stops]
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    since: Option<i64>,
    /// Where the service reads the jobs [default: as before; else auto]
    #[arg(long, value_enum)]
    source: Option<SourceKind>,
    #[command(flatten)]
    destination: DestinationArgs,
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    render: RenderArgs,
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (templates, change) = (args.render.templates()?, args.render.change);
    if args.render.out.is_some() {
        let site = Site::for_reading(args.node.installation()?);
        require_sound_syntax(&site)?;
        let mut service = service(&args, &site, None, service::has_plugin(&site.slurm))?;
        service.since.get_or_insert(Timestamp::now().as_second());
        for file in target::billing::files(&site, &service, &templates)? {
            let (name, content) = (file.path.file_name().unwrap_or_default(), file.content.as_ref());
            content.map(|content| args.render.emit(name, &content.bytes, content.access.mode)).transpose()?;
        }
        return Ok(());
    }
    require_root()?;
    let site = args.node.site(None).await?;
    let node = args.node.for_billing()?;
    let is_hyperpod = Path::new(hyperpod::FOLDER).join("resource_config.json").exists();
    if is_hyperpod && !node.names_state_dir() {
        bail!(Stop::Refused(
            "a HyperPod update wipes the root volume, and the outbox with it. Pass --state-dir with a folder on \
             lasting storage, such as /fsx/slurmacct"
                .into()
        ));
    }
    let (args, journal) = (Args { node: node.clone(), ..args }, node.journal());
    let _lock = node.lock(change.dry_run)?;
    let Some(site) = args.wait.settle(&journal, site, change).await? else { return Ok(()) };
    require_sound_syntax(&site)?;
    let replaces_plugin = controller::billing::uses_plugin(&site).await;
    let installed = Service::installed()?;
    let service = service(&args, &site, installed.clone(), replaces_plugin)?;
    preflight(&service, &node).await?;

    let mut operation = controller::billing::plan(&site, &service, replaces_plugin, &templates).await.map_err(stop)?;
    let endpoint = &service.destination.endpoint;
    if operation.steps.is_empty() {
        terminal::note(format_args!("No changes: {} already sends to {endpoint}.", service::NAME));
        return Ok(());
    }
    operation.notes.extend(notes(&args, &service, replaces_plugin, is_hyperpod));
    if let Some(Service { state_dir, .. }) = installed.filter(|installed| installed.state_dir != service.state_dir) {
        operation.notes.push(format!(
            "Warning: the outbox is in {} now. Unless you stop the service and move it first, every record is sent again.",
            state_dir.display()
        ));
    }
    operation::show(&site, &operation)?;
    if change.dry_run {
        return Ok(());
    }
    change.confirm("Apply this?")?;
    args.wait.apply(&journal, &site, "render billing", &operation).await?;
    let since = Service::installed()?.and_then(|service| service.since).map(shown).unwrap_or_default();
    terminal::note(format_args!(
        "Each run that ends from {since} on is sent to {endpoint}.\n\
         Next: `slurmacct billing status` shows the count; `slurmacct rollback` undoes this."
    ));
    Ok(())
}

fn service(args: &Args, site: &Site, installed: Option<Service>, replaces_plugin: bool) -> Result<Service> {
    let state_dir = args.node.state_dir()?;
    // Files that are meant for another machine owe nothing to this one's outbox.
    let outbox = if args.render.out.is_none() { Outbox::status_in(&state_dir).map_err(billing::stop)? } else { None };
    let offered = site.slurm.get("JobCompLoc").filter(|_| replaces_plugin && !args.destination.names_endpoint());
    let earlier = match (&installed, offered) {
        (Some(installed), _) => Some(installed.destination.clone()),
        (None, Some(url)) => Some(destination::plain("JobCompLoc", url)?),
        (None, None) => outbox.as_ref().map(|status| status.destination.clone()),
    };
    let installed_since = installed.as_ref().and_then(|service| service.since);
    // Where the service has run beside the plugin, it has missed nothing and must skip nothing.
    let (since, skips_earlier) = match args.since {
        Some(since) if Some(since) != installed_since => (Some(since), false),
        _ if installed_since.is_some() => (installed_since, installed.as_ref().is_some_and(|it| it.skips_earlier)),
        _ if replaces_plugin => (None, true),
        _ => (Some(outbox.map_or(Timestamp::now().as_second(), |status| status.start)), false),
    };
    let source = args.source.and_then(|kind| Some(kind.to_possible_value()?.get_name().to_owned()));
    Ok(Service {
        program: std::env::current_exe()?,
        slurm_conf: site.slurm.path.clone(),
        state_dir,
        since,
        skips_earlier,
        source: source.or(installed.map(|service| service.source)).unwrap_or("auto".into()),
        destination: args.destination.resolve(earlier)?,
    })
}

/// What would keep the service from working, found out before slurmctld is stopped.
async fn preflight(service: &Service, node: &NodeArgs) -> Result<()> {
    destination::endpoint(&service.destination)?;
    let flags = SourceArgs::augment_args(clap::Command::new("send")).try_get_matches_from([
        "send",
        "--source",
        &service.source,
    ])?;
    let mut source = origin::open_whole(&SourceArgs::from_arg_matches(&flags)?, node.installation()?).await?.source;
    source.usage_factors().await?;
    source.close().await;
    Ok(())
}

fn notes(args: &Args, service: &Service, replaces_plugin: bool, is_hyperpod: bool) -> Vec<String> {
    let device = |path: &Path| path.ancestors().find_map(|folder| folder.metadata().ok()).map(|found| found.dev());
    let Service { state_dir, destination, .. } = service;
    let notes = [
        replaces_plugin.then(|| {
            format!(
                "The service takes over from the plugin, and posts to {} in layout {}. The plugin's last release \
                 posts v2; check which your receiver reads.",
                destination.endpoint, destination.layout
            )
        }),
        args.since.filter(|_| replaces_plugin).map(|since| {
            format!(
                "Warning: the service starts at {}, not when the plugin stops. Jobs that end between the two are \
                 billed twice, or not at all; leave out --since to avoid that.",
                shown(since)
            )
        }),
        (is_hyperpod && device(state_dir) == device(Path::new("/")))
            .then(|| format!("Warning: {} is on the root volume, which a HyperPod update wipes.", state_dir.display())),
        is_hyperpod.then(|| {
            "An update also removes the unit. Have the lifecycle script run this command, with the same --state-dir."
                .to_owned()
        }),
    ];
    notes.into_iter().flatten().collect()
}
