//! `slurmacct render hyperpod-lifecycle`.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::cli::changes::RenderArgs;
use crate::cli::database::DatabaseArgs;
use crate::cli::exit::Stop;
use crate::database::authorities::{self, Authorities};
use crate::target::controller::AUTHORITIES_FILE;
use crate::target::lifecycle::{self, PasswordSource, Settings};
use crate::ui::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// With several head nodes: the file system that they share
    #[arg(long, value_name = "DIR", default_value = "/fsx")]
    shared_dir: String,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    render: RenderArgs,
}

pub async fn run(Args { shared_dir, database, render }: Args) -> Result<()> {
    if render.out.is_none() {
        bail!(Stop::Usage("this writes several files, so it needs --out DIR".into()));
    }
    if !shared_dir.starts_with('/') || shared_dir.contains(|c: char| c.is_whitespace() || "\"\\".contains(c)) {
        bail!(Stop::Usage("--shared-dir must be an absolute path, without spaces or quotes".into()));
    }
    let located = database.locate().await?;
    let password_file = database.db_password_file.as_ref().map(std::path::absolute).transpose()?;
    let password = password_file
        .as_deref()
        .map(PasswordSource::File)
        .or(located.secret_arn.as_deref().map(PasswordSource::Secret));
    let source = database.authorities(&located)?;
    let authorities = (!authorities::is_url(&source)).then(|| Authorities::read(Path::new(&source))).transpose()?;
    let settings = Settings {
        address: &located.address,
        password: password.ok_or(Stop::Usage("the outputs name no secret; pass --db-secret".into()))?,
        json_secret: located.json_secret_arn.as_deref(),
        authorities_url: authorities.is_none().then_some(&source),
        shared_folder: &shared_dir,
        templates: &render.templates()?,
    };
    let mut files = vec![lifecycle::single_head(&settings)?];
    match (settings.json_secret, &lifecycle::multi_head_obstacles(&settings)[..]) {
        (Some(secret), []) => files.extend(lifecycle::multi_head(&settings, secret)?),
        (_, obstacles) => terminal::warn(format_args!(
            "nothing is written for several head nodes: HyperPod's script for them {}",
            obstacles.join(", and ")
        )),
    }
    for file in files {
        render.emit(file.name, file.text.as_bytes(), file.mode)?;
    }
    if let Some(authorities) = authorities {
        render.emit(AUTHORITIES_FILE, authorities.pem.as_bytes(), 0o644)?;
    }
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        let program = std::env::current_exe().and_then(std::fs::read).context("failed to read this program")?;
        render.emit("slurmacct", &program, 0o755)?;
    } else {
        terminal::warn("add a slurmacct that is built for the controller to that folder");
    }
    if let Some(path) = password_file {
        terminal::warn(format_args!(
            "a new controller must find the password at {}, so keep that on shared storage",
            path.display()
        ));
    }
    terminal::note(
        "Upload these beside lifecycle_script.py. The cluster's role needs `slurmacct render iam-policy --for controller`.",
    );
    Ok(())
}
