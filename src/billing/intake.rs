//! Finds the runs that have not been queued yet, whenever they ended.
//!
//! A glance every few seconds covers the latest ends. That finds what an outage held back too, since slurmctld sends
//! its records in order. A sweep covers everything that the outbox remembers, as often as its cost allows.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::log::Log;
use super::origin::{IntakeError, Origin, within};
use super::outbox::{CAPACITY, Outbox, OutboxError, Queued};
use super::record::{Layout, Record};
use crate::analysis::cost::Factors;
use crate::slurm::job::Job;
use crate::slurm::name::Name;
use crate::source::tally::{Balance, SLOT, Tally};
use crate::source::{Filter, Query, Scope, Source};
use crate::window::Window;

const DAY: i64 = 86_400;
const GLANCE_EVERY: Duration = Duration::from_secs(3);
const SHORTEST_REST: Duration = Duration::from_secs(5);
/// The rest after a sweep, for each run that it counted or read: about 400 times what that costs the database.
const REST_FOR_COUNTED: Duration = Duration::from_micros(200);
const REST_FOR_LISTED: Duration = Duration::from_millis(4);
/// A call of sacct has a cost of its own, and each covers some days at most.
const REST_FOR_LISTED_DAY: Duration = Duration::from_secs(1);
/// A sweep that is called for early still leaves this share of its rest.
const EARLY_REST_DIVISOR: u32 = 50;
/// How long a connection, and a balance, are kept.
const RENEW_AFTER: Duration = Duration::from_secs(600);
/// For a server that has gone without closing its connections.
const QUESTION_LIMIT: Duration = Duration::from_secs(90);
const BATCH_LIMIT: Duration = Duration::from_secs(1000);
const ROOM_POLL: Duration = Duration::from_millis(100);
const NOTE_EVERY: Duration = Duration::from_secs(15);
/// slurmctld sends the starts that it owes every 5 s, once it has slurmdbd back. How long to wait for one without
/// `--follow`, and for how old a run to look for one.
const COMPLETION_SECONDS: i64 = 8;
const LONGEST_OUTAGE: i64 = 7 * DAY;
/// Progress through the database is stored after this many runs.
const PART_RUNS: i64 = 100_000;

/// What the intake and the delivery need to know of each other.
#[derive(Default)]
pub struct Relay {
    pub queued: Notify,
    /// The next glance is to be the last, and at once.
    pub last_call: Notify,
    /// From then on, waiting for room in the outbox is pointless.
    pub has_delivery_ended: Cell<bool>,
}

pub struct Intake<'a, O> {
    outbox: &'a Outbox,
    origin: O,
    layout: Layout,
    relay: &'a Relay,
    log: &'a Log<'a>,
    latest_end: Cell<i64>,
    noted: Cell<Option<Instant>>,
    sweep_now: Notify,
}

#[derive(Default)]
struct Read {
    runs: u32,
    /// The ends of runs that Slurm has not recorded in full.
    unfinished: BTreeSet<i64>,
}

struct Link {
    source: Source,
    cluster: Name,
    opened: Instant,
    revision: Option<SystemTime>,
    balance: Option<Balance>,
}

impl<'a, O: Origin> Intake<'a, O> {
    pub fn new(outbox: &'a Outbox, origin: O, layout: Layout, relay: &'a Relay, log: &'a Log<'a>) -> Self {
        Self { outbox, origin, layout, relay, log, latest_end: 0.into(), noted: None.into(), sweep_now: Notify::new() }
    }

    pub async fn once(&self, until: Option<i64>) -> Result<(), IntakeError> {
        let mut link = self.link(None).await?;
        self.sweep(&mut link, until).await?;
        while Timestamp::now().as_second() - self.outbox.latest_incomplete()? < COMPLETION_SECONDS
            && !self.relay.has_delivery_ended.get()
        {
            sleep(GLANCE_EVERY / 2).await;
            self.sweep(&mut link, until).await?;
        }
        link.source.close().await;
        Ok(())
    }

    /// Ends after the last call, or with an error that does not pass.
    pub async fn follow(&self) -> Result<(), IntakeError> {
        let glances = async {
            let (mut kept, mut is_last) = (None, false);
            loop {
                self.outbox.check_present()?;
                self.attempt(&mut kept, async |link| self.glance(link).await).await?;
                if is_last {
                    return Ok(());
                }
                is_last = tokio::time::timeout(GLANCE_EVERY, self.relay.last_call.notified()).await.is_ok();
            }
        };
        let sweeps = async {
            let mut kept = None;
            loop {
                let rest = self.attempt(&mut kept, async |link| self.sweep(link, None).await).await?;
                let rest = rest.unwrap_or_default().max(SHORTEST_REST);
                sleep(rest / EARLY_REST_DIVISOR).await;
                let _ = tokio::time::timeout(rest, self.sweep_now.notified()).await;
            }
        };
        tokio::select! { ended = glances => ended, ended = sweeps => ended }
    }

    /// `None` after an error that may pass; the link is then dropped, and opened afresh next time.
    async fn attempt<T>(
        &self,
        kept: &mut Option<Link>,
        work: impl AsyncFnOnce(&mut Link) -> Result<T, IntakeError>,
    ) -> Result<Option<T>, IntakeError> {
        let attempt = async {
            let mut link = self.link(kept.take()).await?;
            let result = work(&mut link).await?;
            *kept = Some(link);
            Ok(Some(result))
        };
        match attempt.await {
            Err(error @ (IntakeError::Unavailable(_) | IntakeError::Outbox(OutboxError::Unavailable { .. }))) => {
                self.log.error(&error.to_string());
                Ok(None)
            }
            other => other,
        }
    }

    async fn link(&self, kept: Option<Link>) -> Result<Link, IntakeError> {
        let revision = self.origin.revision();
        match kept {
            Some(link) if link.revision == revision && link.opened.elapsed() < RENEW_AFTER => return Ok(link),
            Some(link) => drop(tokio::time::timeout(GLANCE_EVERY, link.source.close()).await),
            None => {}
        }
        let (source, cluster) = within(QUESTION_LIMIT, self.origin.open()).await?;
        self.outbox.belong_to(&cluster)?;
        Ok(Link { source, cluster, opened: Instant::now(), revision, balance: None })
    }

    async fn glance(&self, link: &mut Link) -> Result<(), IntakeError> {
        let now = Timestamp::now().as_second();
        let mut recent = (self.latest_end.get().clamp(now - DAY, now) / SLOT - 1) * SLOT;
        if let Source::Database(database) = &mut link.source {
            match &link.balance {
                Some(balance) if within(QUESTION_LIMIT, database.holds(link.cluster, balance)).await? => {
                    recent = balance.recent;
                }
                _ => {
                    link.balance = Some(within(QUESTION_LIMIT, database.balance(link.cluster, recent)).await?);
                    self.sweep_now.notify_one();
                }
            }
        }
        self.take(link, recent.max(self.outbox.floor()?), None).await.map(drop)
    }

    /// Returns how long to rest.
    async fn sweep(&self, link: &mut Link, until: Option<i64>) -> Result<Duration, IntakeError> {
        let rest = self.take(link, self.outbox.floor()?, until).await?;
        if until.is_none() && !self.outbox.is_full()? {
            self.outbox.tidy()?;
        }
        Ok(rest)
    }

    /// Queues what ended from `since` on, and returns the rest that this has earned the source.
    async fn take(&self, link: &mut Link, since: i64, until: Option<i64>) -> Result<Duration, IntakeError> {
        let Source::Database(database) = &mut link.source else {
            let window = since..until.unwrap_or(i64::MAX).min(Timestamp::now().as_second() + 1);
            let days = u32::try_from((window.end - window.start) / DAY).unwrap_or(0);
            let runs = self.read(link, window).await?.map_or(0, |read| read.runs);
            return Ok(REST_FOR_LISTED * runs + REST_FOR_LISTED_DAY * days);
        };
        let ends = since..until.unwrap_or(i64::MAX);
        // Counted before they are read, so that a run which arrives in between makes the next count differ.
        let tallies = within(QUESTION_LIMIT, database.tallies(link.cluster, ends.clone())).await?;
        self.note_look(tallies.last().map(|tally| tally.start))?;
        let runs: i64 = tallies.iter().map(|tally| tally.runs).sum();
        for part in parts(&self.outbox.unread(tallies)?) {
            let window = part[0].start.max(ends.start)..(part[part.len() - 1].start + SLOT).min(ends.end);
            let Some(Read { unfinished, .. }) = self.read(link, window).await? else { break };
            let is_finished = |tally: &&Tally| unfinished.range(tally.start..tally.start + SLOT).next().is_none();
            self.outbox.mark_read(part.iter().filter(is_finished).copied())?;
        }
        Ok(REST_FOR_COUNTED * u32::try_from(runs).unwrap_or(u32::MAX))
    }

    /// `None` if the outbox had no room for all of the runs.
    async fn read(&self, link: &mut Link, window: Window) -> Result<Option<Read>, IntakeError> {
        let (layout, now, mut read) = (self.layout, Timestamp::now().as_second(), Read::default());
        if let Source::Database(database) = &mut link.source {
            within(QUESTION_LIMIT, database.refresh_names()).await?;
            let lately = window.start.max(now - LONGEST_OUTAGE)..window.end;
            read.unfinished.extend(within(QUESTION_LIMIT, database.unstarted(link.cluster, lately)).await?);
        }
        let factors = Factors::from_iter(within(QUESTION_LIMIT, link.source.usage_factors()).await?);
        let seal = move |jobs: &[Job]| -> Vec<_> {
            jobs.iter().filter_map(|job| Some(Record::of(job, &factors)?.seal(layout))).collect()
        };
        let (filter, fields) = (Filter::default(), layout.fields());
        let query = Query { window, scope: Scope::Ended, filter, fields, cuts: Vec::new(), now };
        let mut batches = link.source.read(&[link.cluster], query, seal);
        while let Some(records) = within(BATCH_LIMIT, batches.next()).await? {
            self.note_look(records.last().map(|record| record.end))?;
            // Short transactions, since answers wait meanwhile.
            for chunk in records.chunks(1000) {
                if !self.await_room().await? {
                    return Ok(None);
                }
                let Queued { added, held_back } = self.outbox.queue(chunk)?;
                read.unfinished.extend(held_back);
                if added > 0 {
                    self.relay.queued.notify_one();
                }
                tokio::task::yield_now().await;
            }
            read.runs += records.len() as u32;
        }
        self.note_look(None)?;
        Ok(Some(read))
    }

    async fn await_room(&self) -> Result<bool, IntakeError> {
        while self.outbox.is_full()? {
            if self.outbox.waiting_from(0)?.is_none() {
                return Err(IntakeError::Unavailable(format!(
                    "{CAPACITY} rejected records fill the outbox; pass --retry-rejected or --discard-rejected"
                )));
            } else if self.relay.has_delivery_ended.get() {
                return Ok(false);
            }
            self.outbox.check_present()?;
            self.note_look(None)?;
            sleep(ROOM_POLL).await;
        }
        Ok(true)
    }

    fn note_look(&self, end: Option<i64>) -> Result<(), OutboxError> {
        self.latest_end.set(self.latest_end.get().max(end.unwrap_or(0)));
        if self.noted.get().is_none_or(|noted| noted.elapsed() > NOTE_EVERY) {
            self.outbox.note_look()?;
            self.noted.set(Some(Instant::now()));
        }
        Ok(())
    }
}

/// Slots that lie close enough together to be read as one window.
fn parts(tallies: &[Tally]) -> impl Iterator<Item = &[Tally]> {
    let mut runs = 0;
    tallies.chunk_by(move |last, next| {
        let goes_on = next.start - last.start < DAY && runs + last.runs < PART_RUNS;
        runs = if goes_on { runs + last.runs } else { 0 };
        goes_on
    })
}
