//! What each kind of answer leads to.

use serde_json::json;

use crate::support::receiver::{BillingLab, Request, bodies, jobs};
use crate::support::run::in_repository;

const TOKEN: &str = "s3cret/T0ken+value";

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn each_answer_is_handled_as_promised() {
    let lab = BillingLab::up("24.11", "local");
    starts_from_now(&lab);
    retries(&lab);
    stops_and_keeps_the_queue(&lab);
    sets_aside(&lab);
    guards_the_token(&lab);
    bounds_the_load(&lab);
    outlasts_an_outage(&lab);
}

fn starts_from_now(lab: &BillingLab) {
    lab.sh("ended 1 2 $((NOW - 3600)); send").ok().says("Sent 0 record(s)");
    lab.sh("send --since 2h; send --since 1m; slurmacct billing send").ok();
    let requests = lab.take();
    assert_eq!(jobs(&requests), [1, 2]);
    let Request { request, headers, .. } = &requests[0];
    assert_eq!((request.as_str(), headers["content-type"].as_str()), ("POST /jobs HTTP/1.1", "application/json"));
    assert_eq!((&requests[0].record()["total_cost"], headers.get("authorization")), (&json!(13), None));
    assert_eq!(lab.counts(""), [2, 0, 0]);
}

fn retries(lab: &BillingLab) {
    lab.answers(&json!({"10": ["500", "502", "503", "200"], "11": ["408", "201"], "12": ["429", "204"],
        "13": ["hang", "200"], "14": ["drop", "200"]}));
    lab.sh("ended 10 15 $((NOW - 60)); send --timeout 1").ok().says("timed out");
    let requests = lab.take();
    assert_eq!(jobs(&requests), [10, 10, 10, 10, 11, 11, 12, 12, 13, 13, 14, 14, 15]);
    assert_eq!(bodies(&requests).len(), 6);
    let times: Vec<f64> = requests.iter().filter(|request| request.job() == 10).map(|request| request.time).collect();
    assert!(times.windows(2).zip([0.25, 0.5, 1.0]).all(|(pair, least)| pair[1] - pair[0] >= least), "{times:?}");

    // The pause holds for the other records too, and for the next process.
    lab.answers(&json!({"16": ["429 Retry-After: 3", "200"]}));
    lab.sh("ended 16 17 $((NOW - 60)); send --retry-for 1").exits(75).says("2 record(s) wait").says("429");
    lab.sh("send").ok();
    let requests = lab.take();
    assert_eq!(jobs(&requests), [16, 16, 17]);
    assert!(requests[1].time - requests[0].time >= 3.0, "{requests:?}");

    lab.answers(&json!({"18": ["500"]}));
    lab.sh("ended 18 21 $((NOW - 60)); send --retry-for 1").exits(75).says("Sent 3 record(s); 1 waiting");
    let first = lab.take();
    lab.sh("slurmacct billing status").ok().says("lab-18-").says("answered 500");
    lab.answers(&json!({}));
    lab.sh("sacctmgr -iQ modify qos normal set usagefactor=2.5; ended 22 22 $((NOW - 60)); send").ok();
    let second = lab.take();
    let price =
        |request: &Request| (request.record()["cost_tier"]["facotr"].clone(), request.record()["total_cost"].clone());
    assert_eq!(second.iter().map(price).collect::<Vec<_>>(), [(json!(1), json!(13)), (json!(2.5), json!(31))]);
    assert_eq!(bodies(&[first, second].concat()).len(), 5);
}

fn stops_and_keeps_the_queue(lab: &BillingLab) {
    lab.out("ended 30 39 $((NOW - 60))");
    for answer in ["401", "403", "404", "301 Location: /elsewhere", "307 Location: /elsewhere"] {
        lab.answers(&json!({"*": [answer]}));
        lab.sh("send").exits(1).says(&format!("answered {}", &answer[..3])).says("10 waiting, 0 rejected");
        assert_eq!(jobs(&lab.take()), [30]);
    }
    lab.sh("send --follow").exits(1).says("/elsewhere");
    lab.sh("slurmacct billing send --endpoint http://127.0.0.1:1/ --retry-for 1").exits(75).says("refused");
    lab.take();
    lab.answers(&json!({}));
    lab.sh("send").ok();
    assert_eq!(jobs(&lab.take()), Vec::from_iter(30..40));
}

fn sets_aside(lab: &BillingLab) {
    let [sent, ..] = lab.counts("");
    lab.answers(&json!({"40": ["400"], "42": ["422"]}));
    lab.sh("ended 40 44 $((NOW - 60)); send; send").ok().says("lab-42-").never_says("\x1b");
    assert_eq!((jobs(&lab.take()), lab.counts("")), (Vec::from_iter(40..45), [sent + 3, 0, 2]));
    let listed = lab.out("slurmacct billing status --rejected");
    let first: serde_json::Value = serde_json::from_str(listed.lines().next().unwrap()).unwrap();
    assert!(first["record"]["job_id"] == 40 && first["answer"].as_str().unwrap().contains("400"), "{first}");

    lab.answers(&json!({"42": ["422"]}));
    lab.sh("slurmacct billing send --retry-rejected").ok();
    assert_eq!((jobs(&lab.take()), lab.counts("")), (vec![40, 42], [sent + 4, 0, 1]));
    lab.sh("follow; slurmacct billing send --retry-rejected").ok().says("A sender is running");
    assert_eq!(jobs(&lab.expect(1)), [42]);
    lab.sh("end_sender TERM; slurmacct billing send --discard-rejected").ok().says("1 rejected record(s) are deleted");
    assert_eq!((lab.take().len(), lab.counts("")), (0, [sent + 4, 0, 0]));
}

fn guards_the_token(lab: &BillingLab) {
    std::fs::write(lab.lab.path("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    let send = |flags: &str| lab.sh(&format!("slurmacct billing send --token-file token {flags}")).never_says("s3cret");
    std::fs::copy(in_repository("examples/ca.pem"), lab.lab.path("other.pem")).unwrap();
    lab.out("ended 50 50 $((NOW - 60)); mkdir -p /etc/ssl/certs; cp other.pem /etc/ssl/certs/ca-certificates.crt");
    send("--endpoint http://db.test:8080/").exits(4).says("plain text");
    send("--endpoint https://db.test:8443/").exits(1).says("certificate");
    send("--endpoint https://db.test:8443/ --ca other.pem").exits(1).says("certificate");
    send("--endpoint https://wrong.test:8443/ --ca ca.pem").exits(1).says("certificate");
    assert!(lab.take().is_empty());

    // This endpoint quotes the token in its errors.
    lab.answers(&json!({"*": ["503", "400", "401", "200"]}));
    send("--endpoint https://db.test:8443/ --ca ca.pem").ok().says("answered 503").says("answered 400");
    lab.sh("slurmacct billing status; slurmacct billing status --rejected").ok().never_says("s3cret");
    send("--retry-rejected").exits(1).says("answered 401");
    lab.sh("grep -rc s3cret /var/lib/slurmacct").exits(1);
    lab.sh("http_proxy=http://127.0.0.1:1 send --token-file token").ok();
    let tokens: Vec<_> = lab.take().into_iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(tokens, vec![format!("Bearer {TOKEN}"); 4]);
}

fn outlasts_an_outage(lab: &BillingLab) {
    lab.answers(&json!({"*": ["503"]}));
    lab.out("ended 2000 2099 $((NOW - 60)); follow");
    let during = lab.expect(6);
    assert!(during[5].time - during[0].time >= 0.25 + 0.5 + 1.0, "{during:?}");
    lab.answers(&json!({}));
    lab.out("eventually 'slurmacct billing status | grep \"Waiting  *0\"'; end_sender TERM");
    assert_eq!(bodies(&lab.take()).len(), 100);
    assert_eq!(lab.out("grep -c 'answered 503' said"), "1");
}

fn bounds_the_load(lab: &BillingLab) {
    lab.answers(&json!({}));
    lab.sh("ended 1000 1299 $((NOW - 60)); send --concurrency 3").ok();
    let requests = lab.take();
    assert_eq!(jobs(&requests), Vec::from_iter(1000..1300));
    assert_eq!(requests.iter().map(|request| request.load).max(), Some(3));
}
