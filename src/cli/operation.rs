//! Shows a change to the controller, and reports on it as it runs.

use std::time::Duration;

use anyhow::{Error, Result, anyhow};

use super::changes::ChangeArgs;
use super::exit::Stop;
use crate::change::diff;
use crate::change::journal::{self, Journal};
use crate::change::plan::FileChange;
use crate::controller::runner::{Event, Failure, Recovered, Retreat, Runner};
use crate::controller::{self, ControllerError, Entry, Operation};
use crate::database::copy::{Copied, Phase, Progress};
use crate::host::files::Content;
use crate::site::Site;
use crate::slurm::secrets::Secrets;
use crate::ui::progress::RowProgress;
use crate::ui::terminal;

#[derive(clap::Args, Clone, Copy)]
pub struct WaitArgs {
    /// How long a daemon may take to answer after it starts
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..=86_400), help_heading = "Changes")]
    wait: u64,
}

/// Gives refusals and interruptions their exit codes.
pub fn stop(error: ControllerError) -> Error {
    match error {
        ControllerError::Refused(why) => Stop::Refused(why).into(),
        ControllerError::Interrupted => Stop::Interrupted(error.to_string()).into(),
        other => other.into(),
    }
}

pub fn show(site: &Site, operation: &Operation) -> Result<()> {
    let secrets = site.with(&operation.plan.outcome()).secrets;
    let mut text: String = operation.plan.changes.iter().map(|change| describe(change, &secrets) + "\n").collect();
    text.extend(operation.notes.iter().map(|note| format!("{note}\n")));
    text.push_str("Steps:\n");
    text.extend(operation.steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {step}\n")));
    Ok(terminal::print(text)?)
}

fn describe(FileChange { before, wanted }: &FileChange, secrets: &Secrets) -> String {
    let path = wanted.path.display();
    let access = |content: &Content| format!("mode {:o}, user {}", content.access.mode, content.access.uid);
    let Some(after) = &wanted.content else { return format!("Remove {path}\n") };
    let heading = match before {
        _ if wanted.volatile => {
            return format!("Reset the cluster id in {path}, so that slurmctld accepts the database's\n");
        }
        None => format!("Create {path} ({})\n", access(after)),
        Some(before) if before.access != after.access => {
            format!("Change {path} ({}; was {})\n", access(after), access(before))
        }
        Some(_) => format!("Change {path}\n"),
    };
    if wanted.path.extension().is_some_and(|extension| extension == "pem") {
        return heading;
    }
    let old = before.as_ref().map(|before| before.bytes.as_slice());
    let diff = diff::unified(
        &wanted.path,
        &secrets.mask_file(old.unwrap_or_default(), None),
        &secrets.mask_file(&after.bytes, old),
    );
    // The heading has named the file.
    heading + &terminal::colour_diff(&diff.split_inclusive('\n').skip(2).collect::<String>())
}

pub fn show_progress(bar: &RowProgress, Progress { phase, rows, total }: Progress) {
    bar.show(if phase == Phase::Copying { "copying" } else { "verifying" }, rows, total);
}

pub fn summary(Copied { tables, rows }: Copied) -> String {
    format!("Copied and verified {rows} rows in {tables} tables.")
}

fn report(bar: &RowProgress, event: Event) {
    let line = match event {
        Event::Copying(progress) => return show_progress(bar, progress),
        Event::Step(step) => format!("- {step}"),
        Event::Copied(copied) => format!("  {}", summary(copied)),
        Event::Note(note) => note.to_owned(),
    };
    bar.clear();
    terminal::note(line);
}

impl WaitArgs {
    async fn with_runner<T>(self, journal: &Journal, site: &Site, work: impl AsyncFnOnce(Runner) -> T) -> T {
        let bar = RowProgress::default();
        work(Runner { journal, site, patience: Duration::from_secs(self.wait), report: &|event| report(&bar, event) })
            .await
    }

    pub async fn apply(self, journal: &Journal, site: &Site, command: &str, operation: &Operation) -> Result<()> {
        let applied = self.with_runner(journal, site, async |runner| runner.apply(command, operation).await).await;
        let Err(Failure { error, recovery }) = applied else { return Ok(()) };
        let outcome = match recovery {
            None => return Err(stop(error)),
            Some(Ok(recovered)) => describe_recovery(recovered).to_owned(),
            Some(Err(second)) => {
                format!("Going back failed too: {:#}\nWhen that is mended, run `slurmacct rollback`.", anyhow!(second))
            }
        };
        let was_interrupted = matches!(error, ControllerError::Interrupted);
        let message = format!("{:#}\n{outcome}", anyhow!(error));
        Err(if was_interrupted { Stop::Interrupted(message).into() } else { anyhow!(message) })
    }

    /// Undoes a change that was cut short, if there is one, and returns the site as it then is. `None` ends a dry run.
    pub async fn settle(self, journal: &Journal, site: Site, change: ChangeArgs) -> Result<Option<Site>> {
        let entries = journal.entries()?;
        let Some(entry) = journal::pending(&entries) else { return Ok(Some(site)) };
        terminal::note(format_args!("{}, and is undone first.", cut_short(entry)));
        if change.dry_run {
            return Ok(None);
        }
        change.confirm("Undo it?")?;
        self.recover(journal, &site, entry, Retreat::Automatic).await?;
        Ok(Some(site.refreshed().await))
    }

    pub async fn recover(self, journal: &Journal, site: &Site, entry: &Entry, retreat: Retreat) -> Result<Recovered> {
        let recovered =
            self.with_runner(journal, site, async |runner| runner.go_back(entry.clone(), retreat).await).await;
        let recovered = recovered.map_err(stop)?;
        terminal::note(describe_recovery(recovered));
        Ok(recovered)
    }
}

fn describe_recovery(recovered: Recovered) -> &'static str {
    match recovered {
        Recovered::Wholly => "The files and the daemons are back as they were.",
        Recovered::OnNewDatabase => {
            "slurmdbd stays on the new database, which has taken records or cannot be asked; slurm.conf is back as it was. \
             Running the command again finishes the job, and `slurmacct rollback` returns to the old database."
        }
    }
}

pub fn cut_short(entry: &Entry) -> String {
    format!("Change {} ({}, {}) was cut short", entry.id, entry.command, controller::shown(entry.time))
}
