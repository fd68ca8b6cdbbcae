//! Takes waiting records to the endpoint, several at a time, and stores each answer before it sends more.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::task::JoinSet;

use super::endpoint::{Endpoint, LONGEST_PAUSE, Outcome};
use super::log::Log;
use super::outbox::{Answer, Outbox, OutboxError, Waiting};
use super::pace::{self, Pace, Round};

/// How often to look for records that another process has put back.
const IDLE_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    id: i64,
    failures: u32,
}

struct Reply {
    ticket: Ticket,
    round: Round,
    key: String,
    outcome: Outcome,
}

pub struct Courier<'a> {
    outbox: &'a Outbox,
    endpoint: Endpoint,
    log: &'a Log<'a>,
    pace: Pace,
    under_way: JoinSet<Reply>,
    /// Records from this id on have not been tried yet.
    untried: i64,
    retries: BTreeSet<(Instant, Ticket)>,
    unstored: Vec<Answer>,
    /// The first failure since the last answer.
    failing_since: Option<Instant>,
    /// Why the endpoint takes no more.
    pub halt: Option<String>,
}

impl<'a> Courier<'a> {
    pub fn new(outbox: &'a Outbox, endpoint: Endpoint, limit: u16, log: &'a Log<'a>) -> Result<Self, OutboxError> {
        let asked = (outbox.paused_until()? - Timestamp::now().as_second()).try_into().unwrap_or(0);
        let now = Instant::now();
        Ok(Self {
            outbox,
            endpoint,
            log,
            pace: Pace::new(limit.into(), now + Duration::from_secs(asked).min(LONGEST_PAUSE)),
            under_way: JoinSet::new(),
            untried: 0,
            retries: BTreeSet::new(),
            unstored: Vec::new(),
            failing_since: (asked > 0).then_some(now),
            halt: None,
        })
    }

    /// When the next request could start; `None` if no record is left to try.
    fn next_start(&self) -> Result<Option<Instant>, OutboxError> {
        let resumes = self.pace.resumes();
        Ok(match self.outbox.waiting_from(self.untried)? {
            _ if self.halt.is_some() => None,
            Some(_) => Some(resumes),
            None => self.retries.first().map(|(due, _)| resumes.max(*due)),
        })
    }

    pub fn is_at_rest(&self) -> bool {
        self.under_way.is_empty() && self.unstored.is_empty()
    }

    pub fn is_done(&self) -> Result<bool, OutboxError> {
        Ok(self.is_at_rest() && self.next_start()?.is_none())
    }

    /// Whether the next request would come after `patience` of nothing but failures.
    pub fn is_past(&self, patience: Duration) -> Result<bool, OutboxError> {
        let Some(since) = self.failing_since.filter(|_| self.is_at_rest()) else { return Ok(false) };
        Ok(self.next_start()?.is_some_and(|start| start.max(Instant::now()) > since + patience))
    }

    /// Starts the requests that are due, and waits for an answer or for more to be due. It can be dropped at any time.
    pub async fn step(&mut self) -> Result<(), OutboxError> {
        // While answers cannot be stored, whatever is sent might be sent again.
        self.store()?;
        while self.has_room() && self.pace.resumes() <= Instant::now() {
            let Some((failures, Waiting { id, key, body })) = self.take_next()? else { break };
            let (endpoint, ticket, round) = (self.endpoint.clone(), Ticket { id, failures }, self.pace.round());
            self.under_way.spawn(async move { Reply { ticket, round, outcome: endpoint.post(&key, body).await, key } });
        }
        let poll = Instant::now() + IDLE_POLL;
        let due = if self.has_room() { self.next_start()? } else { None };
        tokio::select! {
            Some(Ok(reply)) = self.under_way.join_next() => self.receive(reply),
            () = tokio::time::sleep_until(due.map_or(poll, |due| due.min(poll)).into()) => {}
        }
        while let Some(Ok(reply)) = self.under_way.try_join_next() {
            self.receive(reply);
        }
        self.store()
    }

    /// Waits for the requests that are under way, and starts no more.
    pub async fn finish(&mut self) -> Result<(), OutboxError> {
        while let Some(Ok(reply)) = self.under_way.join_next().await {
            self.receive(reply);
            self.store()?;
        }
        self.store()
    }

    fn has_room(&self) -> bool {
        self.halt.is_none() && self.under_way.len() < self.pace.width()
    }

    /// With the number of times that it has failed.
    fn take_next(&mut self) -> Result<Option<(u32, Waiting)>, OutboxError> {
        let due = self.retries.first().copied().filter(|(due, _)| *due <= Instant::now());
        // After a failure an untried record goes first, so that some which always fail hold up no others.
        if (due.is_none() || self.pace.is_failing())
            && let Some(record) = self.outbox.waiting_from(self.untried)?
        {
            self.untried = record.id + 1;
            return Ok(Some((0, record)));
        }
        let Some((_, Ticket { id, failures })) = due else { return Ok(None) };
        let record = self.outbox.waiting_from(id)?;
        self.retries.pop_first();
        Ok(record.filter(|record| record.id == id).map(|record| (failures, record)))
    }

    fn receive(&mut self, Reply { ticket: Ticket { id, failures }, round, key, outcome }: Reply) {
        let now = Instant::now();
        let rejection = match outcome {
            Outcome::Accepted => None,
            Outcome::Rejected(answer) => {
                self.log.error(&format!("the record {key} is set aside: {answer}"));
                Some(answer)
            }
            Outcome::Deferred(why, retry_after) => {
                self.log.error(&why);
                self.pace.failed(round, retry_after, now);
                self.failing_since.get_or_insert(now);
                self.retries.insert((now + pace::backoff(failures + 1), Ticket { id, failures: failures + 1 }));
                if let Some(pause) = retry_after.filter(|pause| !pause.is_zero()) {
                    // For the next sender. This one keeps the pause even if the disk does not.
                    let _ = self.outbox.pause_until(Timestamp::now().as_second() + pause.as_secs() as i64);
                }
                return;
            }
            Outcome::Halted(why) => {
                self.halt = Some(why);
                return;
            }
        };
        self.pace.answered(now);
        self.failing_since = None;
        self.unstored.push(Answer { id, rejection });
    }

    fn store(&mut self) -> Result<(), OutboxError> {
        if !self.unstored.is_empty() {
            self.outbox.settle(&self.unstored)?;
            self.unstored.clear();
        }
        Ok(())
    }
}
