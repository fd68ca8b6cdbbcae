//! `render billing`, its rollback, and doctor's checks.

use serde_json::{Value, json};

use crate::support::receiver::{BillingLab, Request, bodies, jobs};

const RENDER: &str = "slurmacct render billing --state-dir '/lab/lasting state'";

#[track_caller]
fn doctor_finds(lab: &BillingLab, check: &str, status: &str, words: &str) {
    let report = lab.sh("slurmacct doctor --format json").json();
    let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == check).unwrap();
    assert!(finding["status"] == status && finding["detail"].as_str().unwrap().contains(words), "{finding:#}");
}

/// Each job that has run was billed once, by the plugin or by the service.
#[track_caller]
fn each_is_billed_once(lab: &BillingLab, requests: &[Request]) {
    let ids = |script| lab.out(script).lines().map(|id| id.parse().unwrap()).collect::<Vec<u64>>();
    let mut billed = [ids("sed 's/^JobId=//; s/ .*//' plugin-billed"), jobs(requests)].concat();
    billed.sort_unstable();
    assert_eq!(billed, ids("sacct -nXPa -S now-1day -o jobidraw | sort -n"));
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn the_service_takes_over_from_the_plugin_and_hands_back() {
    let lab = BillingLab::up("22.05", "local");
    let digest = lab.out("install_plugin; files_digest");
    lab.sh("slurmacct render billing").exits(4).says("--state-dir");
    lab.sh(&format!("{RENDER} --dry-run"))
        .ok()
        .says("-JobCompType=jobcomp/report")
        .says("--endpoint http://127.0.0.1:8080/jobs");

    // A service that cannot start, and a kill halfway, leave the plugin in charge.
    lab.out("keep_jobs_ending; sabotage slurmacct-billing root /etc/passwd");
    lab.sh(RENDER).exits(1).says("back as they were");
    assert_eq!(lab.out("mend slurmacct-billing; files_digest"), digest);
    lab.out("slurmacct_until '- enable' render billing --state-dir '/lab/lasting state'; kill -9 $pid");
    lab.sh(&format!("{RENDER}; sleep 2")).ok().says("cut short").says("Each run that ends from");
    lab.sh("scontrol show config").ok().never_says("jobcomp/report");
    lab.sh(RENDER).ok().says("No changes");
    doctor_finds(&lab, "billing.service", "ok", "running");
    doctor_finds(&lab, "billing.source", "ok", "reads");

    lab.sh("slurmacct rollback; sleep 2; stop_jobs").ok().says("render billing").never_says("warning");
    assert_eq!(lab.out("files_digest"), digest);
    lab.sh("systemctl is-active slurmacct-billing || systemctl is-enabled slurmacct-billing").says("inactive");
    let mut requests = lab.take();
    assert!(requests.len() > 3, "{requests:?}");
    each_is_billed_once(&lab, &requests);

    // The outbox from the first time must not bill what the plugin has billed since.
    lab.out(&format!("{RENDER}; run_job after"));
    requests.extend(lab.expect(1));
    lab.out("systemctl restart slurmacct-billing; systemctl stop slurmacct-billing");
    requests.extend(lab.take());
    each_is_billed_once(&lab, &requests);
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn the_service_is_confined_survives_the_loss_of_its_state_and_is_checked() {
    let lab = BillingLab::up("24.11", "local");
    let before = lab.out("ended 900 900 $((NOW - 60)); printf 'abcd1234' >/root/token; invocations");
    lab.sh(RENDER).exits(2).says("--endpoint");
    lab.sh(&format!("{RENDER} --endpoint https://db.test:8443/a%20b?c=\\$d --ca ca.pem --token-file /root/token")).ok();
    assert_eq!(lab.out("invocations"), before);
    lab.sh("systemd-analyze security --threshold=30 slurmacct-billing").ok();
    let inside = "nsenter -m -t $(systemctl show -P MainPID slurmacct-billing)";
    lab.sh(&format!("{inside} touch $ETC/written")).exits(1).says("Read-only");
    lab.out("run_job one; run_job two");
    let first = lab.expect(2);
    assert_eq!((jobs(&first), first[0].request.as_str()), (vec![1, 2], "POST /a%20b?c=$d HTTP/1.1"));
    assert_eq!(first[0].headers["authorization"], "Bearer abcd1234");

    lab.out("sleep 1; rm -r '/lab/lasting state/billing'");
    assert_eq!(bodies(&lab.expect(2)), bodies(&first));

    // It follows the history to another database, and a later change keeps the start and the other settings.
    let since = || lab.out("grep -o -- '--since [^ ]*' /etc/systemd/system/slurmacct-billing.service");
    let start = since();
    lab.out("slurmacct render controller $DB; run_job three");
    assert_eq!(jobs(&lab.expect(1)), [3]);
    lab.answers(&json!({"4": ["400"], "5": ["401"]}));
    lab.out("slurmacct render billing --source sacct --layout v2; run_job four");
    assert_eq!((since(), lab.expect(1)[0].record().get("priority").map(Value::is_u64)), (start, Some(true)));
    doctor_finds(&lab, "billing.backlog", "warn", "rejected 1");

    lab.out("run_job five; eventually '! systemctl is-active slurmacct-billing'");
    doctor_finds(&lab, "billing.service", "fail", "answered 401");
    let outbox = rusqlite::Connection::open(lab.lab.path("lasting state/billing/outbox.db")).unwrap();
    outbox.execute("UPDATE waiting SET queued = queued - 900", []).unwrap();
    drop(outbox);
    doctor_finds(&lab, "billing.backlog", "fail", "1 record(s) wait");
    lab.sh("journalctl -u slurmacct-billing").ok().never_says("abcd1234");
    assert_eq!(lab.counts(""), [3, 1, 1]);
    lab.answers(&json!({}));
    lab.sh("slurmacct rollback; grep -- '--layout v1' /etc/systemd/system/slurmacct-billing.service").ok();
    lab.out("eventually 'slurmacct billing status | grep \"Waiting  *0\"'");
    lab.out("echo JobCompType=jobcomp/report >>$ETC/slurm.conf");
    doctor_finds(&lab, "billing.service", "fail", "billed twice");
}
