use std::ops::Range;

use tempfile::TempDir;

use super::*;
use crate::billing::record::{Layout, Sealed};
use crate::source::tally::Tally;

fn open(folder: &TempDir, start: Start) -> Result<Outbox, OutboxError> {
    let destination = Destination {
        endpoint: "https://example.com/jobs".parse().unwrap(),
        layout: Layout::V1,
        ca: None,
        token_file: None,
        concurrency: 1,
        timeout_seconds: 1,
    };
    Outbox::for_sending(folder.path(), &SenderLock::take(folder.path())?, start, &destination)
}

/// One run a second.
fn runs(ids: Range<u32>) -> Vec<Sealed> {
    let run = |job_id: u32| {
        let (key, body) = (format!("lab-{job_id}"), format!("{job_id:250}"));
        Sealed { job_id, submit: job_id.into(), end: i64::from(job_id) + 5, key, body, is_incomplete: false }
    };
    ids.map(run).collect()
}

fn accept_all(outbox: &Outbox) {
    let next = |id: &i64| outbox.waiting_from(id + 1).unwrap().map(|record| record.id);
    let answers: Vec<_> = std::iter::successors(next(&0), next).map(|id| Answer { id, rejection: None }).collect();
    outbox.settle(&answers).unwrap();
}

#[test]
fn an_outbox_of_format_1_opens_and_goes_on() {
    let state = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder(state.path())).unwrap();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/outbox-1.db");
    std::fs::copy(fixture, folder(state.path()).join(FILE)).unwrap();
    let status = Outbox::existing(state.path()).unwrap().unwrap().status().unwrap();
    assert_eq!((status.cluster.as_deref(), status.sent, status.waiting, status.rejected), (Some("lab"), 1, 1, 1));
    assert_eq!(status.destination.endpoint.to_string(), "http://127.0.0.1:8080/jobs");
    assert!(status.last_error.unwrap().text.contains("503"));

    let outbox = open(&state, Start::Default(0)).unwrap();
    assert_eq!(outbox.floor().unwrap(), 1_767_225_600);
    let waiting = outbox.waiting_from(0).unwrap().unwrap();
    assert_eq!((waiting.key.as_str(), &waiting.body[..12]), ("lab-3-1767226000", "{\"job_id\":3,"));
    let again = Sealed { job_id: 1, submit: 1_767_226_000, ..runs(0..1).remove(0) };
    assert_eq!((outbox.queue(&[again]).unwrap().added, outbox.retry_rejected().unwrap()), (0, 1));
    assert_eq!(outbox.waiting_from(waiting.id + 1).unwrap().unwrap().key, "lab-2-1767226000");
}

#[test]
fn a_newer_or_damaged_file_is_refused_and_left_alone() {
    let state = tempfile::tempdir().unwrap();
    open(&state, Start::Default(0)).unwrap().db.pragma_update(None, "user_version", 2).unwrap();
    assert!(matches!(open(&state, Start::Default(0)), Err(OutboxError::Newer { format: 2, .. })));
    let path = folder(state.path()).join(FILE);
    std::fs::write(&path, [7; 8192]).unwrap();
    assert!(matches!(open(&state, Start::Default(0)), Err(OutboxError::Damaged { .. })));
    assert_eq!(std::fs::read(&path).unwrap(), [7; 8192]);
}

#[test]
fn the_start_moves_later_only_when_that_is_demanded() {
    let state = tempfile::tempdir().unwrap();
    let starts =
        [Start::Default(50), Start::Default(70), Start::NoLaterThan(60), Start::NoLaterThan(40), Start::Exactly(90)];
    assert_eq!(starts.map(|start| open(&state, start).unwrap().floor().unwrap()), [50, 50, 50, 40, 90]);
}

#[test]
fn it_stops_growing_and_never_takes_a_forgotten_run_for_a_new_one() {
    let state = tempfile::tempdir().unwrap();
    let outbox = open(&state, Start::Default(1)).unwrap();
    let mut pages = Vec::new();
    for round in 0..12 {
        let first = 1 + round * 2000;
        assert_eq!(outbox.queue(&runs(first..first + 2000)).unwrap().added, 2000);
        outbox.mark_read([Tally { start: first.into(), runs: 2000, digest: 0 }]).unwrap();
        accept_all(&outbox);
        outbox.forget(3000, i64::MAX).unwrap();
        pages.push(outbox.db.pragma_query_value(None, "page_count", |row| row.get::<_, u32>(0)).unwrap());
        let mut again = runs(1..first + 2000);
        again.retain(|run| run.end >= outbox.floor().unwrap());
        assert!(again.len() >= 2000);
        assert_eq!(outbox.queue(&again).unwrap().added, 0);
    }
    assert!(pages.iter().all(|pages| *pages < 30), "{pages:?}");
    assert_eq!(outbox.status().unwrap().sent, 24_000);
    assert!(matches!(open(&state, Start::NoLaterThan(0)), Err(OutboxError::Refused(_))));
}

#[test]
fn recent_runs_are_remembered_however_many_they_are() {
    let state = tempfile::tempdir().unwrap();
    let outbox = open(&state, Start::Default(0)).unwrap();
    outbox.queue(&runs(0..100)).unwrap();
    outbox.forget(10, 30).unwrap();
    assert_eq!((outbox.floor().unwrap(), outbox.queue(&runs(25..100)).unwrap().added), (30, 0));
}

#[test]
fn an_incomplete_run_is_held_back_for_an_hour_from_its_first_sight() {
    let state = tempfile::tempdir().unwrap();
    let outbox = open(&state, Start::Default(0)).unwrap();
    let yesterday = jiff::Timestamp::now().as_second() - 86_400;
    let incomplete = |id: u32, end| [Sealed { is_incomplete: true, end, ..runs(id..id + 1).remove(0) }];
    assert_eq!(outbox.queue(&incomplete(1, yesterday)).unwrap().held_back, [yesterday]);
    assert_eq!(outbox.status().unwrap().incomplete, 1);
    outbox.db.execute("UPDATE incomplete SET since = since - 3600", []).unwrap();
    let added = |records: [Sealed; 1]| outbox.queue(&records).unwrap().added;
    assert_eq!([added(incomplete(1, yesterday)), added(incomplete(1, yesterday)), added(incomplete(2, 5))], [1, 0, 1]);
    assert_eq!(outbox.latest_incomplete().unwrap(), 0);
}
