//! A controller's files, written to a folder or printed: `--out`, `render slurmdbd` and `render slurm-conf`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::cli::changes::RenderArgs;
use crate::cli::database::DatabaseArgs;
use crate::cli::exit::Stop;
use crate::cli::login;
use crate::cli::node::{self, NodeArgs};
use crate::database::address::is_host;
use crate::database::authorities::{self, Authorities};
use crate::shell::quote;
use crate::site::{Installation, Site};
use crate::slurm::syntax;
use crate::slurm::version::Version;
use crate::target::accounting::{self, Placement};
use crate::target::controller::{self, AUTHORITIES_FILE, Settings};
use crate::ui::terminal;

#[derive(clap::Args)]
pub struct FileArgs {
    #[command(flatten)]
    pub database: DatabaseArgs,
    #[command(flatten)]
    pub node: NodeArgs,
    /// The controller's Slurm release, such as 24.11 [default: the one installed here]
    #[arg(long, value_name = "VERSION", help_heading = "Node")]
    pub slurm_version: Option<Version>,
    /// The name by which nodes reach the controller [default: from SlurmctldHost]
    #[arg(long, value_name = "HOST", value_parser = host, help_heading = "Node")]
    pub controller: Option<String>,
    #[command(flatten)]
    pub render: RenderArgs,
}

#[derive(clap::Args)]
pub struct SlurmdbdArgs {
    /// Print the password. Needed unless the output goes to a terminal or to --out
    #[arg(long)]
    show_password: bool,
    #[command(flatten)]
    files: FileArgs,
}

fn host(text: &str) -> Result<String, &'static str> {
    is_host(text).then(|| text.to_owned()).ok_or("it is not a host name or an IP address")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    All,
    Slurmdbd { masked: bool },
}

/// Without a slurm.conf to go by, files are made for the layout of HyperPod and ParallelCluster.
pub const USUAL_FOLDER: &str = "/opt/slurm/etc";

pub async fn slurmdbd(args: SlurmdbdArgs) -> Result<()> {
    let masked = args.files.render.out.is_none() && !args.show_password;
    if masked && !std::io::stdout().is_terminal() {
        bail!(Stop::Refused(
            "slurmdbd.conf holds the password, and a masked one would not work. Pass --show-password, or --out DIR"
                .into()
        ));
    }
    write(&args.files, Wanted::Slurmdbd { masked }, USUAL_FOLDER).await
}

pub async fn slurm_conf(args: FileArgs) -> Result<()> {
    let site = site(&args, USUAL_FOLDER).await?;
    let block = accounting::block(
        &site,
        Placement::ByHand,
        &site.gpus(None),
        args.controller.as_deref(),
        &args.render.templates()?,
    )?;
    let replaced = block.settings().flat_map(|pair| site.slurm.definitions(&pair.key)).map(|placed| placed.to_string());
    if let replaced @ [_, ..] = &replaced.collect::<Vec<_>>()[..] {
        terminal::note(format_args!("This replaces the lines at {}.", replaced.join(", ")));
    }
    args.render.emit("accounting.conf", &block.bytes(), 0o644)
}

async fn site(args: &FileArgs, usual_folder: &str) -> Result<Site> {
    let found = args.node.installation()?;
    let installation = found.clone().unwrap_or(Installation { slurm_conf: Path::new(usual_folder).join("slurm.conf") });
    let away = |flag: &str| Stop::Usage(format!("this machine is not a Slurm controller, so pass {flag}"));
    if found.is_none() && args.controller.is_none() {
        bail!(away("--controller HOST and --slurm-version VERSION, or --slurm-conf FILE"));
    }
    let version =
        node::version_of(&installation, args.slurm_version).await.map_err(|_| away("--slurm-version VERSION"))?;
    let site = Site::elsewhere(installation, version);
    if found.is_some() {
        node::require_slurm_conf(&site)?;
        node::require_sound_syntax(&site)?;
        // A GPU type on such a line would go untracked.
        if let Some(fault) = syntax::first_fault(&site.gres) {
            bail!(Stop::Refused(fault));
        }
    }
    let is_for_here = args.controller.as_deref().map_or(site.controller_rank().is_some(), |host| site.machine.is(host));
    Ok(if is_for_here && found.is_some() { site.refreshed().await } else { site })
}

/// Neither logs in nor downloads.
pub async fn write(args: &FileArgs, wanted: Wanted, usual_folder: &str) -> Result<()> {
    let FileArgs { database, render, .. } = args;
    let site = site(args, usual_folder).await?;
    if site.dbd.is_denied() && site.units.is_some() {
        bail!(Stop::Refused(format!(
            "{} may not be read, and its settings would be lost; run this with sudo",
            site.dbd.path.display()
        )));
    }
    let located = database.locate().await?;
    let source = login::authorities_source(database, &located, &site)?;
    let is_given = |source: &&String| !authorities::is_url(source);
    let authorities = source.as_ref().filter(is_given).map(|file| Authorities::read(Path::new(file))).transpose()?;
    let folder = if site.slurm.exists() { site.slurm.folder() } else { Path::new(usual_folder) };
    let settings = Settings {
        address: &login::address(database, &located, &site),
        password: &located.password().await?,
        uses_tls: source.is_some(),
        authorities: authorities.as_ref().filter(|_| render.out.is_some()).map(|authorities| authorities.pem.as_str()),
        gpus: &site.gpus(None),
        controller: args.controller.as_deref(),
        folder,
        templates: &render.templates()?,
    };
    let files = if wanted == Wanted::All {
        controller::files(&site, &settings)?
    } else {
        controller::slurmdbd_files(&site, &settings)?
    };
    let names: BTreeSet<_> = files.iter().filter_map(|file| file.path.file_name()).collect();
    if names.len() < files.len() || (render.out.is_none() && files.len() > 1) {
        let paths: Vec<_> = files.iter().map(|file| file.path.display().to_string()).collect();
        bail!(Stop::Refused(format!(
            "the settings are spread over {}, which need --out DIR and different names",
            paths.join(", ")
        )));
    }
    let Site { dbd, secrets, .. } =
        site.with(&files.iter().map(|file| (file.path.clone(), file.content.clone())).collect());
    // A broken line that we replace does no harm. One that stays would stop slurmdbd, and may hide a password.
    if let Some(fault) = syntax::first_fault(&dbd) {
        bail!(Stop::Refused(fault));
    }
    for file in &files {
        let (name, content) = file.path.file_name().zip(file.content.as_ref()).context("a file has no name")?;
        match wanted {
            Wanted::Slurmdbd { masked: true } => terminal::print(secrets.mask_file(&content.bytes, None))?,
            _ => render.emit(name, &content.bytes, content.access.mode)?,
        }
    }
    let (user, installed) = (site.dbd_user(), quote(folder.join(AUTHORITIES_FILE).to_string_lossy()));
    terminal::note(format_args!(
        "On the controller, slurmdbd.conf goes in {}, owned by {user}, with mode 600.",
        folder.display()
    ));
    match source {
        Some(url) if authorities.is_none() => {
            terminal::note(format_args!("Fetch the CA bundle there: curl -fsSL -o {installed} {}", quote(&url)))
        }
        Some(file) if render.out.is_none() => {
            terminal::note(format_args!("Install the CA there: install -m 644 {} {installed}", quote(&file)))
        }
        _ => {}
    }
    Ok(())
}
