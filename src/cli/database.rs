//! The flags that say where the database is: a stack, its saved outputs, or the values themselves.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use secrecy::{ExposeSecret, SecretString};

use super::aws::{AwsArgs, mark_temporary};
use super::exit::Stop;
use crate::aws::Session;
use crate::database::address::{Address, DEFAULT_PORT, DEFAULT_SCHEMA};
use crate::host::files;
use crate::stack::outputs::Outputs;
use crate::stack::{ca_bundle_url, region, secret};
use crate::ui::terminal;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Database")]
pub struct DatabaseArgs {
    /// Read the stack's outputs from a file: `slurmacct status --format json`, or `aws cloudformation describe-stacks`
    #[arg(long, value_name = "FILE")]
    pub outputs: Option<PathBuf>,
    /// The database server. With --db-user and a password's source, no stack is needed
    #[arg(long, value_name = "HOST")]
    pub db_host: Option<String>,
    /// The server's port [default: the stack's, or 3306]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub db_port: Option<u16>,
    /// The user to log in as
    #[arg(long, value_name = "USER")]
    pub db_user: Option<String>,
    /// The Secrets Manager secret that holds the password, plain or as JSON
    #[arg(long, value_name = "ARN", conflicts_with = "db_password_file")]
    pub db_secret: Option<String>,
    /// A file that holds the password
    #[arg(long, value_name = "FILE")]
    pub db_password_file: Option<PathBuf>,
    /// The schema [default: slurm_acct_db]
    #[arg(long, value_name = "NAME")]
    pub db_name: Option<String>,
    /// The certificate authorities to trust [default: the RDS bundle for the region]
    #[arg(long, value_name = "FILE_OR_URL")]
    pub db_ca: Option<String>,
    #[command(flatten)]
    pub aws: AwsArgs,
}

pub struct Located {
    pub address: Address,
    /// Plain or JSON.
    pub secret_arn: Option<String>,
    /// A `--db-secret` that the stack does not know is taken on trust, so it appears here too.
    pub json_secret_arn: Option<String>,
    /// Whether the stack says that `secret_arn` is JSON.
    pub is_known_as_json: bool,
    pub client_security_group: Option<String>,
    pub region: Option<String>,
    password_file: Option<PathBuf>,
    session: Session,
}

impl DatabaseArgs {
    pub async fn locate(&self) -> Result<Located> {
        let session = self.aws.session();
        let outputs = self.read_outputs(&session).await.map_err(mark_temporary)?;
        let missing = |what| Stop::Usage(format!("the outputs name no {what}; pass --db-{what}"));
        let address = Address {
            host: self.db_host.clone().or(outputs.host).ok_or_else(|| missing("host"))?,
            port: self.db_port.or(outputs.port).unwrap_or(DEFAULT_PORT),
            user: self.db_user.clone().or(outputs.user).ok_or_else(|| missing("user"))?,
            schema: self.db_name.as_deref().unwrap_or(DEFAULT_SCHEMA).to_owned(),
        };
        let address = address.checked().map_err(|error| Stop::Usage(error.to_string()))?;
        let stack_json_arn = outputs.json_secret_arn.clone();
        let (secret_arn, json_secret_arn) = if self.db_secret.is_some() && self.db_secret != outputs.secret_arn {
            (self.db_secret.clone(), self.db_secret.clone())
        } else {
            (outputs.secret_arn.or(outputs.json_secret_arn.clone()), outputs.json_secret_arn)
        };
        if let Some(arn) = secret_arn.iter().chain(&json_secret_arn).find(|arn| !secret::is_arn(arn)) {
            // Not repeated, since someone may have typed the password here.
            let source = if self.db_secret.as_ref() == Some(arn) { "--db-secret" } else { "the secret in the outputs" };
            bail!(Stop::Usage(format!("{source} is not {}", secret::ARN_FORM)));
        }
        let named = region::of_host(&address.host).or(secret_arn.as_deref().and_then(region::of_arn));
        Ok(Located {
            region: self.aws.region.as_deref().or(named).map(str::to_owned),
            is_known_as_json: secret_arn.is_some() && secret_arn == stack_json_arn,
            address,
            secret_arn,
            json_secret_arn,
            client_security_group: outputs.client_security_group,
            password_file: self.db_password_file.clone(),
            session,
        })
    }

    /// `--db-ca`, or else the RDS bundle for the database's region.
    pub fn authorities(&self, located: &Located) -> Result<String, Stop> {
        let region = located.region.as_deref();
        self.db_ca.clone().or_else(|| ca_bundle_url(region)).ok_or_else(|| {
            let partition = region::partition(region);
            Stop::Usage(format!("the address of RDS's CA bundle in {partition} is not known; pass it with --db-ca"))
        })
    }

    async fn read_outputs(&self, session: &Session) -> Result<Outputs> {
        if let Some(path) = &self.outputs {
            return saved_outputs(path, &self.aws);
        }
        let has_password = self.db_secret.is_some() || self.db_password_file.is_some();
        if self.db_host.is_some() && self.db_user.is_some() && has_password && self.aws.stack.is_none() {
            return Ok(Outputs::default());
        }
        let (stack, outputs) = self.aws.read_stack(session).await.context(
            "failed to find the database in a stack (without one, pass --outputs, or --db-host and --db-user with \
             --db-secret or --db-password-file)",
        )?;
        match outputs.host {
            None if stack.is_busy() => {
                bail!(Stop::Temporary(format!(
                    "the stack {} is {}; try again when it is done",
                    stack.name, stack.state
                )))
            }
            None => bail!("the stack {} is {}, and its outputs name no accounting database", stack.name, stack.state),
            Some(_) => Ok(outputs),
        }
    }
}

pub fn saved_outputs(path: &Path, aws: &AwsArgs) -> Result<Outputs> {
    let outputs = Outputs::from_saved(&files::read_text(path)?, aws.stack_name());
    outputs.with_context(|| format!("failed to read the outputs in {}", path.display()))
}

impl Located {
    pub async fn password(&self) -> Result<SecretString> {
        match (&self.password_file, &self.secret_arn) {
            (Some(path), _) => {
                let password = secret::plain(&files::read_text(path)?)
                    .with_context(|| format!("failed to read the password in {}", path.display()))?;
                if password.expose_secret().trim() != password.expose_secret() {
                    terminal::warn(format_args!(
                        "the spaces at the ends of the line in {} count as part of the password",
                        path.display()
                    ));
                }
                Ok(password)
            }
            (None, Some(arn)) => self.session.password(arn).await.map_err(|error| mark_temporary(error.into())),
            (None, None) => {
                bail!(Stop::Usage("the outputs name no secret; pass --db-secret or --db-password-file".into()))
            }
        }
    }
}
