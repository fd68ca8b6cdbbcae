//! Queues and delivers side by side, until nothing is left to do or the process is asked to end.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use super::courier::Courier;
use super::endpoint::Endpoint;
use super::intake::{Intake, Relay};
use super::log::Log;
use super::origin::{IntakeError, Origin};
use super::outbox::{Outbox, OutboxError};

/// After SIGTERM: for a last look and what it finds, and then for the answers that are still to come.
const LAST_ROUND: Duration = Duration::from_secs(8);
const LAST_ANSWERS: Duration = Duration::from_secs(3);
const DISK_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Mode {
    /// Gives up after `patience` of nothing but failures.
    Once {
        patience: Duration,
        until: Option<i64>,
    },
    Follow,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    /// Stop soon, and first send what has ended by now: the plugin may be about to take over.
    Terminate,
    Interrupt,
}

pub enum Ending {
    /// Records may still wait; the outbox knows.
    Finished,
    Signalled(Signal),
    /// The endpoint takes nothing, for this reason.
    Halted(String),
    Failed(IntakeError),
}

pub struct Sender<'a, O> {
    pub outbox: &'a Outbox,
    pub endpoint: Endpoint,
    pub origin: O,
    pub mode: Mode,
    /// For errors that do not end it.
    pub tell: &'a dyn Fn(&str),
}

impl<O: Origin> Sender<'_, O> {
    pub async fn run(self, signal: impl Future<Output = Signal>) -> Result<Ending, OutboxError> {
        let Self { outbox, endpoint, origin, mode, tell } = self;
        let (log, relay) = (Log::new(outbox, tell), Relay::default());
        let destination = outbox.status()?.destination;
        let mut courier = Courier::new(outbox, endpoint, destination.concurrency, &log)?;
        let intake = Intake::new(outbox, origin, destination.layout, &relay, &log);
        let signalled = Cell::new(None);
        let asked_to_end = async {
            signalled.set(Some(signal.await));
            if signalled.get() == Some(Signal::Terminate) && matches!(mode, Mode::Follow) {
                relay.last_call.notify_one();
                tokio::time::sleep(LAST_ROUND).await;
            }
        };
        let patience = || match mode {
            Mode::Once { patience, .. } => Some(patience),
            Mode::Follow => signalled.get().map(|_| Duration::from_secs(1)),
        };
        let take = async {
            match mode {
                Mode::Once { until, .. } => intake.once(until).await,
                Mode::Follow => intake.follow().await,
            }
        };
        let taken = tokio::select! {
            taken = work(take, &mut courier, &relay, &log, patience) => taken?,
            () = asked_to_end => Ok(()),
        };
        tokio::time::timeout(LAST_ANSWERS, courier.finish()).await.unwrap_or(Ok(()))?;
        outbox.shrink()?;
        let ending = match (signalled.get(), courier.halt, taken) {
            (Some(signal), ..) => Ending::Signalled(signal),
            (_, Some(why), _) => Ending::Halted(why),
            (.., Err(error)) => Ending::Failed(error),
            (.., Ok(())) => Ending::Finished,
        };
        // The error may be that the outbox cannot be written.
        let _ = match &ending {
            Ending::Halted(why) => outbox.note_error(why),
            Ending::Failed(error) => outbox.note_error(&error.to_string()),
            Ending::Finished | Ending::Signalled(_) => Ok(()),
        };
        Ok(ending)
    }
}

/// Returns when both have ended, with the intake's result. Neither stops because the other has failed: what is
/// queued can still be sent, and what is read now is priced at today's factor.
async fn work(
    intake: impl Future<Output = Result<(), IntakeError>>,
    courier: &mut Courier<'_>,
    relay: &Relay,
    log: &Log<'_>,
    patience: impl Fn() -> Option<Duration>,
) -> Result<Result<(), IntakeError>, OutboxError> {
    let (mut intake, mut taken) = (pin!(intake), None);
    loop {
        let gives_up = patience().map(|patience| courier.is_past(patience)).transpose()? == Some(true);
        if gives_up || (courier.halt.is_some() && courier.is_at_rest()) || (taken.is_some() && courier.is_done()?) {
            relay.has_delivery_ended.set(true);
            relay.last_call.notify_one();
            return Ok(match taken {
                Some(taken) => taken,
                None => intake.await,
            });
        }
        let step = async {
            match courier.step().await {
                Err(error @ OutboxError::Unavailable { .. }) if patience().is_none() => {
                    log.error(&error.to_string());
                    tokio::time::sleep(DISK_RETRY).await;
                    Ok(())
                }
                stepped => stepped,
            }
        };
        tokio::select! {
            result = &mut intake, if taken.is_none() => match result {
                // Answers that are stored in a file which is gone are as good as lost.
                Err(IntakeError::Outbox(error @ OutboxError::Removed(_))) => return Err(error),
                result => taken = Some(result),
            },
            stepped = step => stepped?,
            () = relay.queued.notified() => {}
        }
    }
}
