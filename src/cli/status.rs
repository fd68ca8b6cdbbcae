//! `slurmacct status`.

use anyhow::{Result, bail};
use serde::Serialize;

use super::aws::{AwsArgs, mark_temporary};
use super::exit::Stop;
use crate::aws::Session;
use crate::shell::quote;
use crate::stack::outputs::Outputs;
use crate::stack::region;
use crate::stack::state::Stack;
use crate::ui::{fields, terminal};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    aws: AwsArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    /// Also what --outputs reads
    Json,
    /// DATABASE_URI, DATABASE_ADMIN and DATABASE_SECRET_ARN, for a shell's eval
    Env,
}

#[derive(Serialize)]
pub struct Status {
    stack: String,
    region: Option<String>,
    state: String,
    database_state: Option<String>,
    engine_version: Option<String>,
    min_capacity: Option<f64>,
    max_capacity: Option<f64>,
    deletion_protection: Option<bool>,
    #[serde(flatten)]
    outputs: Outputs,
}

pub async fn run(args: StatusArgs) -> Result<()> {
    let session = args.aws.session();
    let (stack, outputs) = args.aws.read_stack(&session).await.map_err(mark_temporary)?;
    if outputs.host.is_none() && stack.has_succeeded() {
        bail!("the stack {} has no accounting database among its outputs; check --stack", stack.name);
    }
    let text = match args.format {
        Format::Text => Status::gather(&session, &stack, outputs).await?.text(),
        Format::Json => serde_json::to_string_pretty(&Status::gather(&session, &stack, outputs).await?)?,
        Format::Env => variables(&stack, outputs)?,
    };
    Ok(terminal::print(text + "\n")?)
}

fn variables(stack: &Stack, outputs: Outputs) -> Result<String> {
    let Outputs { host: Some(host), user: Some(user), secret_arn: Some(secret), .. } = outputs else {
        let problem = format!("the stack {} is {}, and its outputs name no database yet", stack.name, stack.state);
        return Err(if stack.is_busy() { Stop::Temporary(problem).into() } else { anyhow::anyhow!(problem) });
    };
    let values = [("DATABASE_URI", host), ("DATABASE_ADMIN", user), ("DATABASE_SECRET_ARN", secret)];
    Ok(values.map(|(name, value)| format!("export {name}={}", quote(&value))).join("\n"))
}

impl Status {
    /// Asks RDS and not the stack's parameters, which a minor upgrade leaves behind.
    pub async fn gather(session: &Session, stack: &Stack, outputs: Outputs) -> Result<Self> {
        let database = session.rds().await?.database(&outputs).await.unwrap_or_else(|error| {
            terminal::warn(format_args!("the engine version and the capacity are unknown: {error}"));
            None
        });
        let (min_capacity, max_capacity) = database.as_ref().and_then(|database| database.capacity).unzip();
        Ok(Self {
            stack: stack.name.clone(),
            region: region::of_arn(&stack.id).map(str::to_owned),
            state: stack.state.clone(),
            database_state: database.as_ref().map(|database| database.state.clone()),
            deletion_protection: database.as_ref().map(|database| database.protected),
            engine_version: database.map(|database| database.engine_version),
            min_capacity,
            max_capacity,
            outputs,
        })
    }

    pub fn text(self) -> String {
        let unknown = |value: Option<String>| value.or(Some("unknown".into()));
        let capacity = self.min_capacity.zip(self.max_capacity).map(|(least, most)| format!("{least} to {most} ACU"));
        let lines = [
            ("Stack", Some(self.stack)),
            ("Region", self.region),
            ("State", Some(self.state)),
            ("Database", unknown(self.database_state)),
            ("Engine version", unknown(self.engine_version)),
            ("Capacity", capacity),
            ("Deletion protection", self.deletion_protection.map(|on| if on { "on" } else { "off" }.into())),
            ("RDS identifier", self.outputs.db_identifier),
            ("Host", self.outputs.host),
            ("Port", self.outputs.port.map(|port| port.to_string())),
            ("User", self.outputs.user),
            ("Secret", self.outputs.secret_arn),
            ("JSON secret", self.outputs.json_secret_arn),
            ("Client security group", self.outputs.client_security_group),
            ("Database security group", self.outputs.database_security_group),
        ];
        fields::aligned("", &lines.into_iter().filter_map(|(label, value)| Some((label, value?))).collect::<Vec<_>>())
    }
}
