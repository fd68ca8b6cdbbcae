//! `slurmacct render parallelcluster`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::config_file::ConfigFile;
use crate::cli::changes::RenderArgs;
use crate::cli::database::DatabaseArgs;
use crate::cli::exit::Stop;
use crate::target::parallelcluster::{self, ScriptError, Settings};
use crate::ui::terminal;

const CA_SCRIPT: &str = "install-slurmdbd-ca.sh";

#[derive(clap::Args)]
pub struct Args {
    /// Merge the settings into this cluster configuration, keeping its comments and order
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    render: RenderArgs,
}

pub async fn run(Args { config, database, render }: Args) -> Result<()> {
    let file = config.as_deref().map(ConfigFile::read).transpose()?;
    let located = database.locate().await?;
    let Some(secret_arn) = &located.secret_arn else {
        bail!(Stop::Usage("ParallelCluster reads the password from Secrets Manager; pass --db-secret".into()));
    };
    if located.is_known_as_json {
        bail!(Stop::Refused(
            "that secret is JSON, and ParallelCluster would take all of it as the password; pass --db-secret with a \
             secret that holds the password alone"
                .into()
        ));
    }
    let settings = Settings {
        address: &located.address,
        names_schema: database.db_name.is_some(),
        secret_arn,
        client_group: located.client_security_group.as_deref(),
    };
    let ca = database.authorities(&located)?;
    let script = parallelcluster::ca_script(&render.templates()?, &ca).map_err(|error| match error {
        ScriptError::Source(_) => Stop::Usage(error.to_string()).into(),
        ScriptError::Template(_) => anyhow::Error::new(error),
    })?;
    let edited = match &file {
        Some(file) => parallelcluster::merge(&file.text(), &settings).map_err(|error| file.refusal(error))?,
        None => parallelcluster::sections(&settings).map_err(|error| Stop::Usage(error.to_string()))?,
    };
    match &file {
        Some(file) => file.save(&edited.text, &render)?,
        None => render.emit("parallelcluster.yaml", edited.text.as_bytes(), 0o644)?,
    }
    edited.warnings.iter().for_each(terminal::warn);

    let why = "ParallelCluster gives slurmdbd no certificate authority, so it fails to connect, or does not verify the server.";
    if render.out.is_some() {
        render.emit(CA_SCRIPT, script.as_bytes(), 0o755)?;
        terminal::note(format_args!("\n{why}\nRun {CA_SCRIPT} as root on the head node."));
    } else {
        terminal::note(format_args!(
            "\n{why}\nRun this as root on the head node (--out saves it as {CA_SCRIPT}):\n\n{script}"
        ));
    }
    terminal::note("For a running cluster, stop the compute fleet before `pcluster update-cluster`.");
    Ok(())
}
