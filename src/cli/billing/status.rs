//! `slurmacct billing status`.

use anyhow::Result;
use serde_json::{Value, json};

use super::stop;
use crate::billing::outbox::{self, Incident, Outbox, Rejected, Status};
use crate::billing::shown;
use crate::cli::doctor::Format;
use crate::cli::node::NodeArgs;
use crate::ui::{fields, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// List the rejected records, each with the endpoint's answer, as JSON lines
    #[arg(long)]
    rejected: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = args.node.for_billing()?.state_dir()?;
    let outbox = Outbox::existing(&folder).map_err(stop)?;
    let status = outbox.as_ref().map(Outbox::status).transpose().map_err(stop)?;
    if status.is_none() {
        terminal::note(format_args!("There is no outbox in {}.", outbox::folder(&folder).display()));
    }
    Ok(terminal::print(match (args.format, outbox) {
        (_, Some(outbox)) if args.rejected => outbox.rejected().map_err(stop)?.iter().map(line).collect(),
        _ if args.rejected => String::new(),
        (Format::Json, _) => format!("{:#}\n", as_json(status.as_ref())),
        (Format::Text, _) => status.as_ref().map(as_text).unwrap_or_default(),
    })?)
}

fn line(Rejected { key, body, answer }: &Rejected) -> String {
    format!("{{\"key\":{},\"answer\":{},\"record\":{body}}}\n", json!(key), json!(answer))
}

fn as_text(status: &Status) -> String {
    let incident = |incident: &Option<Incident>, link: &str| match incident {
        Some(Incident { time, text }) => format!("{text} ({link} {})", shown(*time)),
        None => "none".to_owned(),
    };
    let more = if status.is_full() { " (the outbox is full; further runs wait in Slurm's database)" } else { "" };
    let fields = [
        ("Endpoint", status.destination.endpoint.to_string()),
        ("Cluster", status.cluster.clone().unwrap_or("unknown".into())),
        ("Since", shown(status.start)),
        ("Jobs last read", status.looked_at.map_or("never".into(), shown)),
        ("Sent", status.sent.to_string()),
        ("Waiting", format!("{}{more}", status.waiting)),
        ("Rejected", status.rejected.to_string()),
        ("Incomplete", status.incomplete.to_string()),
        ("Oldest waiting", incident(&status.oldest_waiting, "queued")),
        ("Last error", incident(&status.last_error, "at")),
    ];
    fields::aligned("", &fields) + "\n"
}

fn as_json(status: Option<&Status>) -> Value {
    let oldest = status.and_then(|status| status.oldest_waiting.as_ref());
    let error = status.and_then(|status| status.last_error.as_ref());
    json!({
        "endpoint": status.map(|status| status.destination.endpoint.to_string()),
        "cluster": status.and_then(|status| status.cluster.as_ref()),
        "since": status.map(|status| shown(status.start)),
        "last_read": status.and_then(|status| status.looked_at.map(shown)),
        "sent": status.map_or(0, |status| status.sent),
        "waiting": status.map_or(0, |status| status.waiting),
        "rejected": status.map_or(0, |status| status.rejected),
        "incomplete": status.map_or(0, |status| status.incomplete),
        "full": status.is_some_and(Status::is_full),
        "oldest_waiting": oldest.map(|oldest| json!({"key": oldest.text, "queued": shown(oldest.time)})),
        "last_error": error.map(|error| &error.text),
        "last_error_time": error.map(|error| shown(error.time)),
    })
}
