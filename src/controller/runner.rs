//! Carries out an operation under the journal, and goes back if it fails.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::billing::{self, BillingStep};
use super::steps::{Action, Intent, Step};
use super::{ControllerError, Entry, Operation, Switch, daemons, queue, rollback};
use crate::change::journal::{Journal, ServiceRecord, State};
use crate::change::plan::Plan;
use crate::database::copy::{self, Copied, Progress};
use crate::database::history::was_written_since;
use crate::database::login::Login;
use crate::database::marker;
use crate::host::files;
use crate::host::services::{self, Activity};
use crate::site::{Daemon, Site};

/// Going back must not wait long for a slurmdbd that may have been broken before we began.
const PATIENCE_GOING_BACK: Duration = Duration::from_secs(90);

pub enum Event<'a> {
    Step(Step),
    Copying(Progress),
    Copied(Copied),
    Note(&'a str),
}

pub struct Runner<'a> {
    pub journal: &'a Journal,
    pub site: &'a Site,
    /// How long a daemon may take to answer.
    pub patience: Duration,
    pub report: &'a dyn Fn(Event),
}

/// Why we go back, which decides whether a database that has taken records may be left.
#[derive(Clone, Copy, PartialEq)]
pub enum Retreat {
    Automatic,
    /// And the new slurmdbd is known to have written nothing.
    AutomaticUnserved,
    Requested {
        keep_edited: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Recovered {
    Wholly,
    /// slurm.conf is as it was, but slurmdbd stays on the new database.
    OnNewDatabase,
}

pub struct Failure {
    pub error: ControllerError,
    /// `None` if nothing had been touched.
    pub recovery: Option<Result<Recovered, ControllerError>>,
}

impl Runner<'_> {
    pub async fn apply(&self, command: &str, operation: &Operation) -> Result<(), Failure> {
        let untouched = |error| Failure { error, recovery: None };
        let interruption = interruption().map_err(untouched)?;
        let mut entry = self.begin(command, operation).await.map_err(untouched)?;
        let work = async {
            let mut plan = operation.plan.clone();
            for &step in &operation.steps {
                if step == Step::Verify {
                    self.revive_controller(&entry).await?;
                }
                self.perform(&entry, step, &plan, operation.copy.as_ref(), self.patience).await?;
                if step == Step::Billing(BillingStep::Stamp) {
                    billing::stamp(&mut plan, &mut entry.context);
                    self.journal.amend(&mut entry, &plan)?;
                }
            }
            self.revive_controller(&entry).await?;
            Ok(self.journal.record(&mut entry, State::Applied)?)
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = interruption => Err(ControllerError::Interrupted),
        };
        let Err(error) = outcome else { return Ok(()) };
        (self.report)(Event::Note("That did not finish. Going back:"));
        let unserved = matches!(error, ControllerError::SlurmdbdNeverServed(_));
        let retreat = if unserved { Retreat::AutomaticUnserved } else { Retreat::Automatic };
        Err(Failure { error, recovery: Some(self.go_back(entry, retreat).await) })
    }

    async fn begin(&self, command: &str, operation: &Operation) -> Result<Entry, ControllerError> {
        operation.plan.check_current()?;
        let mut services = Vec::new();
        for name in [Daemon::Slurmdbd.name(), Daemon::Slurmctld.name()].into_iter().chain(billing::touched(operation)) {
            services.push(ServiceRecord::new(name, &services::unit(name).await?));
        }
        Ok(self.journal.begin(command, operation.undoes, &operation.plan, services, operation.context.clone())?)
    }

    async fn perform(
        &self,
        entry: &Entry,
        step: Step,
        plan: &Plan,
        copy: Option<&(Login, Login)>,
        patience: Duration,
    ) -> Result<(), ControllerError> {
        (self.report)(Event::Step(step));
        let site = &self.site.reread();
        match step {
            Step::Drain => drop(queue::drain(site).await),
            Step::Stop(daemon) => services::stop(daemon.name()).await?,
            Step::CopyHistory => {
                if let Some((from, to)) = copy {
                    self.copy_history(site, from, to).await?;
                }
            }
            Step::WriteFiles => {
                plan.write()?;
                services::reload_units().await?;
            }
            Step::Enable(enabled) => services::set_enabled(Daemon::Slurmdbd.name(), enabled).await?,
            Step::Restart(daemon @ Daemon::Slurmdbd) if copy.is_some() => tokio::select! {
                started = daemons::restart(site, daemon, patience) => started?,
                danger = queue::guard(site) => return Err(danger),
            },
            Step::Restart(daemon) => daemons::restart(site, daemon, patience).await?,
            Step::ReloadNodes => {
                if let Some(node) = &entry.context.node {
                    node.before_reload().await;
                }
                daemons::reload_nodes(site, patience).await?;
            }
            Step::Node(step) => {
                if let Some(node) = &entry.context.node
                    && let Some(note) = node.perform(step, site, patience).await?
                {
                    (self.report)(Event::Note(&note));
                }
            }
            Step::Billing(step) => {
                if let Some(note) = step.perform(&entry.context).await? {
                    (self.report)(Event::Note(&note));
                }
            }
            Step::Verify => {
                let runs = services::unit(Daemon::Slurmctld.name()).await?.activity != Activity::Stopped;
                daemons::verify(&site.refreshed().await, runs).await?;
                if runs && let waiting @ 1.. = queue::drain(site).await {
                    (self.report)(Event::Note(&format!("slurmctld is still sending {waiting} queued records.")));
                }
            }
        }
        Ok(())
    }

    /// Where slurmctld's unit requires slurmdbd's, systemd stops both together and starts only the one.
    async fn revive_controller(&self, entry: &Entry) -> Result<(), ControllerError> {
        let name = Daemon::Slurmctld.name();
        let was_active = entry.service(name).is_some_and(|before| before.activity == Activity::Active);
        if was_active && !services::unit(name).await?.is_active() {
            self.perform(entry, Step::Restart(Daemon::Slurmctld), &Plan::default(), None, self.patience).await?;
        }
        Ok(())
    }

    async fn copy_history(&self, site: &Site, from: &Login, to: &Login) -> Result<(), ControllerError> {
        let name = Daemon::Slurmdbd.name();
        let stopped = services::unit(name).await?;
        let (cluster, report) = (site.cluster(), |progress| (self.report)(Event::Copying(progress)));
        let copied = tokio::select! {
            copied = copy::copy(from, to, &cluster, &report) => copied?,
            danger = queue::guard(site) => return Err(danger),
        };
        let now = services::unit(name).await?;
        if now.is_active() || now.invocation != stopped.invocation {
            return Err(ControllerError::Failed(
                "something started slurmdbd during the copy, which therefore lacks records".into(),
            ));
        }
        (self.report)(Event::Copied(copied));
        Ok(())
    }

    /// Undoes a pending entry. What it had done is read off the machine, so it may have stopped anywhere.
    pub async fn go_back(&self, mut entry: Entry, retreat: Retreat) -> Result<Recovered, ControllerError> {
        let site = &self.site.reread();
        let has_switched = entry.context.switch != Switch::None && site.storage_address() == entry.context.to;
        let reversal = self.journal.reversal(&entry)?;
        // Before we have written anything, an edit by someone else must not keep the daemons down.
        let is_unwritten = !has_switched && Plan::new(reversal.files.clone())?.is_empty();
        let keep_edited = is_unwritten || retreat == Retreat::Requested { keep_edited: true };
        for (path, _) in reversal.edited.iter().filter(|_| keep_edited) {
            (self.report)(Event::Note(&format!("{} was edited in the meantime, and stays as it is.", path.display())));
        }
        let mut restored = rollback::restorable(&entry, reversal, keep_edited)?;
        let stays = has_switched && !matches!(retreat, Retreat::Requested { .. }) && {
            // First, so that the answer stays true.
            self.perform(&entry, Step::Stop(Daemon::Slurmdbd), &Plan::default(), None, PATIENCE_GOING_BACK).await?;
            has_taken_records(site, &entry).await.unwrap_or(retreat == Retreat::Automatic)
        };
        if stays {
            restored.retain(|file| file.service == Daemon::Slurmctld.name() && !file.volatile);
        }
        entry.files.iter().try_for_each(|file| files::remove_staged(&file.path))?;
        let plan = Plan::new(restored)?;
        let (slurmdbd, slurmctld) =
            tokio::try_join!(services::unit(Daemon::Slurmdbd.name()), services::unit(Daemon::Slurmctld.name()))?;
        let action = |daemon: Daemon, now| match entry.service(daemon.name()) {
            Some(before) if before.was_disturbed(now) && before.activity == Activity::Active => Action::Restart,
            Some(before) if before.was_disturbed(now) && !stays => Action::Stop,
            _ => Action::Leave,
        };
        let was_enabled = entry.service(Daemon::Slurmdbd.name()).is_some_and(|before| before.enabled);
        let intent = Intent {
            switch: if has_switched && !stays { Switch::Swapped } else { Switch::None },
            slurmdbd: if stays { Action::Restart } else { action(Daemon::Slurmdbd, &slurmdbd) },
            slurmctld: action(Daemon::Slurmctld, &slurmctld),
            enable: (!stays && slurmdbd.enabled != was_enabled).then_some(was_enabled),
            writes_files: !plan.is_empty(),
        };
        let mut steps = billing::restoring(&entry, intent.steps(), &plan).await?;
        if let Some(node) = &entry.context.node {
            steps = node.going_back(steps, slurmctld.is_active());
        }
        for step in steps.into_iter().filter(|step| *step != Step::Drain) {
            match self.perform(&entry, step, &plan, None, PATIENCE_GOING_BACK).await {
                Err(error) if matches!(step, Step::WriteFiles | Step::Restart(Daemon::Slurmctld)) => return Err(error),
                // Nothing else may keep slurmctld down.
                Err(error) => (self.report)(Event::Note(&format!("warning: {error}"))),
                Ok(()) => {}
            }
        }
        self.revive_controller(&entry).await?;
        self.journal.record(&mut entry, if stays { State::Applied } else { State::Reverted })?;
        Ok(if stays { Recovered::OnNewDatabase } else { Recovered::Wholly })
    }
}

/// `None` if the database cannot be asked.
async fn has_taken_records(site: &Site, entry: &Entry) -> Option<bool> {
    let (login, cluster) = (site.storage_login().await.ok()?, site.cluster());
    let ask = async |conn: &mut _| match entry.context.switch {
        Switch::Moved => marker::has_taken_records(conn).await,
        _ => was_written_since(conn, &cluster, entry.time).await,
    };
    login.run("inspect", ask).await.ok()
}

/// Completes at Ctrl-C, a kill or a lost terminal. From this call on, none of those ends the process.
pub fn interruption() -> Result<impl Future<Output = ()>, ControllerError> {
    let listen =
        |kind| signal(kind).map_err(|error| ControllerError::Failed(format!("failed to listen for signals: {error}")));
    let (mut interrupt, mut terminate, mut hangup) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
