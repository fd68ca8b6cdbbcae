//! `slurmacct rollback`.

use anyhow::Result;

use super::changes::ChangeArgs;
use super::node::{NodeArgs, require_root, site_at};
use super::operation::{self, WaitArgs, stop};
use crate::change::journal::{self, State};
use crate::controller::runner::{Recovered, Retreat};
use crate::controller::{self, Context, Entry, rollback};
use crate::ui::terminal;

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// List the recorded changes, and undo nothing
    #[arg(long)]
    list: bool,
    /// Leave files that were edited since as they are, and undo the rest
    #[arg(long, conflicts_with = "list")]
    keep_edited: bool,
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    wait: WaitArgs,
}

pub async fn run(RollbackArgs { list, keep_edited, node, change, wait }: RollbackArgs) -> Result<()> {
    let node = node.for_rollback()?;
    let journal = node.journal();
    if list {
        return Ok(terminal::print(listing(&journal.entries()?))?);
    }
    require_root()?;
    let _lock = node.lock(change.dry_run)?;
    if let Some(entry) = journal::pending(&journal.entries::<Context>()?) {
        let site = site_at(&entry.context.slurm_conf, None).await?;
        terminal::print(format_args!("{}, and is undone.\n", operation::cut_short(entry)))?;
        if let Some(records) = rollback::left_behind(&site, entry).await {
            terminal::print(records + "\n")?;
        }
        if change.dry_run {
            return Ok(());
        }
        change.confirm("Undo it?")?;
        // A rollback that was cut short is undone like any change, and then made again.
        let retreat = if entry.undoes.is_some() { Retreat::Automatic } else { Retreat::Requested { keep_edited } };
        let recovered = wait.recover(&journal, &site, entry, retreat).await?;
        if entry.undoes.is_none() || recovered == Recovered::OnNewDatabase {
            return Ok(());
        }
    }
    let entries = journal.entries()?;
    let Some(entry): Option<&Entry> = journal::standing(&entries) else {
        terminal::note("There is no change to undo.");
        return Ok(());
    };
    let site = site_at(&entry.context.slurm_conf, None).await?;
    let operation = rollback::plan(&journal, &site, entry, keep_edited).await.map_err(stop)?;
    terminal::print(format_args!(
        "Undo change {} ({}, {}).\n\n",
        entry.id,
        entry.command,
        controller::shown(entry.time)
    ))?;
    operation::show(&site, &operation)?;
    if change.dry_run {
        return Ok(());
    }
    change.confirm("Apply this?")?;
    wait.apply(&journal, &site, "rollback", &operation).await?;
    terminal::note(format_args!("Change {} is undone.", entry.id));
    Ok(())
}

fn listing(entries: &[Entry]) -> String {
    let describe = |entry: &Entry| {
        let state = match entry.state {
            State::Pending => "cut short",
            State::Reverted => "reverted",
            State::Applied if entry.is_undone(entries) => "undone",
            State::Applied => "applied",
        };
        let undoes = entry.undoes.map(|id| format!(" of {id}")).unwrap_or_default();
        let database = entry.context.to.as_ref().map(|address| format!(", to {address}")).unwrap_or_default();
        let node = entry.context.node.as_ref().map(|node| format!(", for {}", node.name)).unwrap_or_default();
        let files: String = entry.files.iter().map(|file| format!("        {}\n", file.path.display())).collect();
        format!(
            "{:>4}  {}  {state:9}  {}{undoes}{database}{node}\n{files}",
            entry.id,
            controller::shown(entry.time),
            entry.command
        )
    };
    if entries.is_empty() { "No changes are recorded.\n".into() } else { entries.iter().map(describe).collect() }
}
