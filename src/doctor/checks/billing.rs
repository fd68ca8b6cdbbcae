//! Whether finished jobs reach the billing endpoint.

use super::{Check, Facts, Outcome, Skip, check, judge, skip};
use crate::billing::outbox::Status;
use crate::billing::service::{self, NAME};
use crate::billing::shown;
use crate::doctor::billing::{BillingFacts, OutboxFacts};
use crate::finding::Verdict;

/// How long a record may wait, or the sender go without an answer from its source. Each is a matter of seconds.
const WARN_SECONDS: i64 = 60;
const FAIL_SECONDS: i64 = 900;

pub const CHECKS: &[Check] = &[
    check("billing.service", &[], service),
    check("billing.source", &["billing.service"], source),
    check("billing.backlog", &[], backlog),
];

impl Facts<'_> {
    fn billing(&self) -> Result<&BillingFacts, Skip> {
        self.billing.as_ref().map_or(skip("billing is not set up"), Ok)
    }

    fn outbox(&self) -> Result<&Status, Skip> {
        match &self.billing()?.outbox {
            OutboxFacts::Read(status) => Ok(status),
            OutboxFacts::Missing => skip("there is no outbox yet"),
            OutboxFacts::Denied => skip("only root may read the outbox; run with sudo"),
            OutboxFacts::Broken(why) => skip(why),
        }
    }
}

fn service(facts: &Facts) -> Outcome {
    let billing = facts.billing()?;
    let Some(unit) = &billing.unit else { return skip(format!("{NAME} is not installed")) };
    let logged = billing.complaint.as_ref().map(|line| format!("; it last said: {line}")).unwrap_or_default();
    let problems = [
        (!unit.is_active()).then(|| {
            Verdict::fail(
                format!("{NAME} is not running, so no job is billed{logged}"),
                format!("mend what `journalctl -u {NAME}` shows, then: systemctl restart {NAME}"),
            )
        }),
        service::has_plugin(&facts.site.slurm).then(|| {
            Verdict::fail(
                "slurm.conf has JobCompType=jobcomp/report beside the service, so every job is billed twice",
                "slurmacct render billing",
            )
        }),
        (!unit.enabled)
            .then(|| Verdict::warn(format!("{NAME} will not start at boot"), format!("systemctl enable {NAME}"))),
    ];
    judge(problems.into_iter().flatten(), format!("{NAME} is running"))
}

/// A warning or a failure, by how long something has lasted, with the error that came up meanwhile.
fn overdue(facts: &Facts, status: &Status, since: i64, detail: &str, fix: &str) -> Option<Verdict> {
    let error = status.last_error.as_ref().filter(|error| error.time >= since);
    let detail = format!("{detail} since {}{}", shown(since), error.map_or(String::new(), |e| format!(": {}", e.text)));
    match facts.now.as_second() - since {
        ..WARN_SECONDS => None,
        WARN_SECONDS..FAIL_SECONDS => Some(Verdict::warn(detail, fix)),
        _ => Some(Verdict::fail(detail, fix)),
    }
}

fn source(facts: &Facts) -> Outcome {
    if facts.billing()?.unit.is_none() {
        return skip(format!("{NAME} is not installed"));
    }
    let (status, fix) = (facts.outbox()?, "mend the database or slurmdbd; the service then catches up by itself");
    let problem = match status.looked_at {
        Some(time) => overdue(facts, status, time, "the service has not been able to read finished jobs", fix),
        None => Some(Verdict::warn("the service has not read any finished jobs yet", fix)),
    };
    judge(problem, "the service reads finished jobs")
}

fn backlog(facts: &Facts) -> Outcome {
    if let OutboxFacts::Broken(why) = &facts.billing()?.outbox {
        return Ok(Verdict::fail(why, "mend that; if the outbox is moved away, the service sends everything again"));
    }
    let status = facts.outbox()?;
    let waiting = status.oldest_waiting.as_ref().and_then(|oldest| {
        let detail = format!("{} record(s) wait for {}, the oldest", status.waiting, status.destination.endpoint);
        overdue(facts, status, oldest.time, &detail, "mend the endpoint or the way to it; the records are kept")
    });
    let rejected = (status.rejected > 0).then(|| {
        let (detail, fix) = (
            format!("the endpoint rejected {} record(s)", status.rejected),
            "`slurmacct billing status --rejected` says why; then `slurmacct billing send --retry-rejected`",
        );
        if status.is_full() && status.waiting == 0 {
            Verdict::fail(detail + ", which fill the outbox, so nothing more is sent", fix)
        } else {
            Verdict::warn(detail, fix)
        }
    });
    judge(waiting.into_iter().chain(rejected), format!("{} record(s) sent, and none is overdue", status.sent))
}
