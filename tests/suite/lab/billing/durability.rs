//! No record is lost, whatever happens to the sender, its disk or the database.

use serde_json::json;

use crate::support::receiver::{BillingLab, bodies, jobs};

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn every_record_arrives_through_kills_a_full_disk_and_a_full_outbox() {
    let lab = BillingLab::up("22.05", "local");
    kills(&lab);
    full_disk(&lab);
    full_outbox(&lab);
    half_recorded(&lab);
}

fn kills(lab: &BillingLab) {
    // The first kills come while the outbox is being made, the later ones among the requests.
    let script = "ended 1 3000 $((NOW - 60)) 60
        start() { PATH=$SUDO_PATH /lab/slurmacct billing send --endpoint $ENDPOINT --since 7d --concurrency 4 & }
        for pause in 005 010 015 020 030 045 070 100; do start; sleep 0.$pause; kill -9 $!; wait $! || true; done
        for round in 1 2 3 4 5 6 7 8; do
          enough=$(($(received) + 20)); start; eventually \"((\\$(received) > $enough))\"; kill -9 $! || true; wait $! || true
        done
        send";
    lab.sh(script).ok();
    let requests = lab.take();
    assert_eq!(bodies(&requests).len(), 3000);
    assert!(requests.len() <= 3000 + 16 * 4, "{} requests", requests.len());
    assert_eq!(lab.counts(""), [3000, 0, 0]);
}

fn full_disk(lab: &BillingLab) {
    let fill = "cat /dev/zero >small/filler 2>/dev/null || true";
    lab.sh(&format!(
        "mkdir small; mount -t tmpfs -o size=24m none small; {fill}; send --since 7d --state-dir small/state"
    ))
    .exits(75)
    .says("disk");
    assert!(lab.take().is_empty());

    lab.out(&format!(
        "rm small/filler; follow --since 7d --state-dir small/state --concurrency 2
         eventually '(($(received) > 10))'; {fill}; eventually 'grep disk said'; sleep 0.5"
    ));
    // It sends no more while it cannot store the answers.
    let stalled = lab.out("received; ended 5001 5100 $NOW; sleep 4; received");
    assert!(matches!(stalled.split_once('\n'), Some((before, after)) if before == after), "{stalled}");
    lab.out("rm small/filler");
    assert_eq!(jobs(&lab.expect(3100)), Vec::from_iter((1..=3000).chain(5001..=5100)));
    lab.out("end_sender TERM");
    assert_eq!(lab.counts("--state-dir small/state"), [3100, 0, 0]);
}

fn full_outbox(lab: &BillingLab) {
    // Rejected records take most of the room, since sending 100,000 would be slow.
    lab.out("send --state-dir full");
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 99500)
        INSERT INTO rejected SELECT -i, i, printf('%250d', i), '400' FROM n; UPDATE state SET held = 99500";
    rusqlite::Connection::open(lab.lab.path("full/billing/outbox.db")).unwrap().execute_batch(fill).unwrap();
    lab.answers(&json!({"*": ["503"]}));
    lab.sh("send --state-dir full --since 7d --retry-for 0").exits(75);
    assert!(matches!(lab.counts("--state-dir full"), [0, 500..=1500, 99_500]));
    lab.sh("slurmacct billing status --state-dir full").ok().says("the outbox is full");
    lab.answers(&json!({}));
    lab.sh("send --state-dir full").ok();
    assert_eq!((bodies(&lab.take()).len(), lab.counts("--state-dir full")), (3100, [3100, 0, 99_500]));
    let kibibytes: u32 = lab.out("send --state-dir full --discard-rejected; du -sk full | cut -f1").parse().unwrap();
    assert!(kibibytes < 300, "{kibibytes}");
}

/// What Slurm before 24.11 leaves when a job's end is reported ahead of its start.
fn half_recorded(lab: &BillingLab) {
    lab.out(
        "send; : >received; ended 6001 6002 $((NOW - 7200)) 3600
         sql \"update lab_job_table set id_user = 0, id_qos = 0, \\`partition\\` = '' where id_job = 6001;
           update lab_job_table set time_start = 0 where id_job = 6002\"",
    );
    lab.sh("send").exits(75).says("not yet recorded the owner of 1 run(s)");
    assert!(lab.take().is_empty());
    lab.out(
        "sql \"update lab_job_table set id_user = 7, id_qos = 1, \\`partition\\` = 'main', time_start = time_end - 188
           where id_job > 6000\"; send",
    );
    let requests = lab.take();
    assert_eq!(jobs(&requests), [6001, 6002]);
    assert!(requests.iter().all(|request| request.record()["user_id"] == 7), "{requests:?}");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn following_finds_late_records_and_reused_ids_and_outlasts_the_database() {
    let lab = BillingLab::up("24.11", "local");
    for (source, first) in [("database", 100), ("sacct", 200)] {
        let flags = format!("--source {source} --state-dir {source}");
        lab.out(&format!(
            "sql 'delete from lab_job_table'; ended {first} {first} $((NOW - 5)); follow --since 5d {flags}"
        ));
        assert_eq!(jobs(&lab.expect(1)), [first]);
        lab.sh(&format!("send {flags}")).exits(75).says("another `slurmacct billing send`");

        // A new row with an old end; an old row that gets its end; an id that comes again; a run from before the start.
        let [late, open, early] = [first + 1, first + 2, first + 3];
        lab.out(&format!(
            "ended {late} {late} $((NOW - 4 * 86400)); ended {first} {first} $((NOW - 1))
             ended {early} {early} $((NOW - 6 * 86400)); ended {open} {open} $((NOW - 6 * 86400))
             sql 'update lab_job_table set time_end = 0, state = 1 where id_job = {open}'"
        ));
        assert_eq!(jobs(&lab.expect(2)), [first, late]);
        lab.out(&format!(
            "sql \"update lab_job_table set time_end = $((NOW - 86400 * 2)), state = 7 where id_job = {open}\""
        ));
        assert_eq!(lab.expect(1)[0].record()["state"], "NODE_FAIL");

        // A job runs and ends while the database is down.
        let job = lab.out("systemctl stop mariadb; sbatch --parsable --wait -o /dev/null --wrap true");
        lab.out(&format!("eventually 'slurmacct billing status --state-dir {source} | grep \"Last error.*(at\"'"));
        lab.out("systemctl start mariadb");
        assert_eq!(jobs(&lab.expect(1)), [job.parse::<u64>().unwrap()]);
        lab.out("end_sender INT");
        assert_eq!((lab.take().len(), lab.counts(&format!("--state-dir {source}"))), (0, [5, 0, 0]));
    }

    // The start is stored even though the first run never reaches the database.
    lab.sh("sql 'delete from lab_job_table'; systemctl stop mariadb; send --since 1h").exits(75);
    lab.sh("systemctl start mariadb; ended 300 300 $((NOW - 1800)); send").ok();
    assert_eq!(jobs(&lab.take()), [300]);
}
