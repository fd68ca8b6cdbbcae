//! `deploy` when AWS is slow, fails, or has the stack in an awkward state.

use std::time::Duration;

use crate::support::process::interrupted;
use crate::support::run::{Run, slurmacct};
use crate::support::scripted::{HOST, STACK, Scripted, Step};

const FAILED_CREATE: [Step; 8] = [
    ("ClientGroup", "CREATE_COMPLETE", ""),
    ("SlurmPassword", "CREATE_FAILED", "Resource creation cancelled"),
    ("Database", "CREATE_FAILED", "The quota of clusters is used up"),
    ("Writer", "CREATE_FAILED", "Resource creation cancelled"),
    (STACK, "CREATE_IN_PROGRESS", "Eventual consistency check initiated"),
    (STACK, "ROLLBACK_IN_PROGRESS", "The following resource(s) failed to create: [Writer, Database]"),
    ("ClientGroup", "DELETE_COMPLETE", ""),
    (STACK, "ROLLBACK_COMPLETE", ""),
];

#[test]
fn a_failed_create_names_its_cause_and_the_next_run_starts_afresh() {
    let aws = Scripted::start();
    aws.world().script = FAILED_CREATE.into();
    let cause = "Database (AWS::RDS::DBCluster) failed: The quota of clusters is used up";
    aws.create().run().exits(1).says(cause).never_says("cancelled");
    aws.create().arg("--dry-run").run().ok().says(cause);
    assert!(aws.calls("DeleteStack").is_empty());
    aws.create().run().ok().says(HOST);
    assert_eq!(aws.calls("DeleteStack").len(), 1);
}

#[test]
fn a_failed_update_is_not_blamed_on_an_older_failure_nor_taken_for_done_too_soon() {
    let aws = Scripted::deployed(&[]);
    for (days, reason) in [("8", "the first reason"), ("9", "the second reason")] {
        aws.world().lag = 3;
        aws.world().script = vec![
            ("Database", "UPDATE_FAILED", reason),
            (STACK, "UPDATE_ROLLBACK_IN_PROGRESS", ""),
            (STACK, "UPDATE_ROLLBACK_COMPLETE", ""),
        ];
        let ran = aws.run(&["deploy", "--backup-days", days]).exits(1).says(&format!("failed: {reason}"));
        assert_eq!(ran.stderr.contains("the first reason"), days == "8");
    }
    aws.run(&["deploy", "--backup-days", "10"]).ok();
}

#[test]
fn a_change_set_whose_answer_was_lost_is_followed_all_the_same() {
    let aws = Scripted::start();
    aws.world().unanswered = Some("ExecuteChangeSet");
    aws.create().run().ok().says(HOST);
    let calls = aws.calls("ExecuteChangeSet");
    assert_eq!(calls[0].fields, calls[1].fields);
    assert_eq!(calls[0].get("DisableRollback"), "false");
}

#[test]
fn a_rejected_change_set_gives_the_validations_reason_and_is_removed() {
    let aws = Scripted::start();
    aws.world().change_set_failure = Some("The following hook(s)/validation failed");
    aws.create().run().exits(1).says("validation failed").says("Database: that identifier is taken");
    assert_eq!(aws.writes(), ["CreateChangeSet", "DeleteStack"]);
}

#[test]
fn a_stuck_stack_gets_its_cause_and_the_command_that_frees_it() {
    let aws = Scripted::deployed(&[]);
    for (start, state, command) in [
        ("UPDATE_IN_PROGRESS", "UPDATE_ROLLBACK_FAILED", "aws cloudformation continue-update-rollback --stack-name"),
        ("UPDATE_IN_PROGRESS", "UPDATE_FAILED", "aws cloudformation rollback-stack --stack-name"),
        ("CREATE_IN_PROGRESS", "ROLLBACK_FAILED", "slurmacct destroy --stack"),
        ("CREATE_IN_PROGRESS", "CREATE_FAILED", "slurmacct destroy --stack"),
        ("DELETE_IN_PROGRESS", "DELETE_FAILED", "slurmacct destroy --stack"),
    ] {
        for step in [(STACK, start, ""), ("Writer", "UPDATE_FAILED", state), (STACK, state, "")] {
            aws.world().record(step);
        }
        aws.create()
            .run()
            .exits(1)
            .says(&format!("Writer (AWS::RDS::DBInstance) failed: {state}"))
            .says(&format!("{command} {STACK}"));
    }
    assert!(aws.writes().is_empty());
}

#[test]
fn a_stack_that_is_not_ours_is_never_touched() {
    let aws = Scripted::start();
    aws.world().foreign_stack(&[("DatabaseHost", HOST)], &[]);
    for state in ["CREATE_COMPLETE", "ROLLBACK_COMPLETE", "UPDATE_IN_PROGRESS"] {
        aws.world().stack().state = state.into();
        aws.create().arg("--yes").run().exits(4).says("not created by slurmacct");
    }
    aws.world().stack().state = "REVIEW_IN_PROGRESS".into();
    aws.world().change_sets = vec!["theirs".into()];
    aws.create().run().exits(4).says("someone else's change set, theirs");
    aws.run(&["destroy", "--yes"]).exits(4).says("someone else's change set, theirs");
    assert!(aws.writes().is_empty());

    aws.world().change_sets = vec!["slurmacct-1".into()];
    aws.create().run().ok();
    aws.world().stack().outputs.insert("SlurmacctRevision".into(), "2".into());
    aws.create().run().exits(4).says("a newer slurmacct");
}

#[test]
fn after_ctrl_c_the_next_run_picks_the_create_up_and_finishes_it() {
    let aws = Scripted::start();
    aws.world().held = true;
    interrupted(&mut aws.create(), || aws.wait_for("ExecuteChangeSet", 1))
        .exits(130)
        .says("run the same command again");
    aws.create().arg("--dry-run").run().exits(75).says("CREATE_IN_PROGRESS");

    let looks = aws.calls("DescribeStacks").len();
    std::thread::scope(|scope| {
        let again = scope.spawn(|| aws.create().run());
        aws.wait_for("DescribeStacks", looks + 3);
        aws.world().held = false;
        again.join().unwrap().ok().says("following it").says(HOST);
    });
    assert_eq!(aws.calls("CreateChangeSet").iter().filter(|call| call.get("ChangeSetType") == "CREATE").count(), 1);
    assert!(aws.world().cluster().protected);
}

#[test]
fn throttling_outages_and_slow_answers_are_ridden_out() {
    let aws = Scripted::start();
    aws.world().delay = Duration::from_millis(20);
    aws.world().fail("CreateChangeSet", 3, 400, "Throttling");
    aws.world().fail("DescribeDBEngineVersions", 2, 503, "ServiceUnavailable");
    aws.create().run().ok();

    // While it follows an operation, it outlasts the SDK's own retries.
    aws.world().held = true;
    std::thread::scope(|scope| {
        let update =
            scope.spawn(|| aws.slurmacct().env("AWS_MAX_ATTEMPTS", "1").args(["deploy", "--backup-days", "9"]).run());
        aws.wait_for("ExecuteChangeSet", 3);
        aws.world().fail("DescribeStacks", 3, 400, "Throttling");
        aws.world().held = false;
        update.join().unwrap().ok();
    });

    aws.world().fail("DescribeStacks", usize::MAX, 400, "Throttling");
    aws.slurmacct()
        .env("AWS_MAX_ATTEMPTS", "2")
        .arg("deploy")
        .run()
        .exits(75)
        .says("throttling cloudformation:DescribeStacks");
    slurmacct().env("AWS_MAX_ATTEMPTS", "1").arg("status").run().exits(75).says("did not answer");
}

#[test]
fn access_denied_names_the_action_and_is_never_taken_for_no_stack() {
    for (name, action) in [
        ("DescribeStacks", "cloudformation:DescribeStacks"),
        ("DescribeDBEngineVersions", "rds:DescribeDBEngineVersions"),
        ("CreateChangeSet", "cloudformation:CreateChangeSet"),
        ("ExecuteChangeSet", "cloudformation:ExecuteChangeSet"),
    ] {
        let aws = Scripted::start();
        aws.world().deny(name);
        aws.create().run().exits(1).says(&format!("may not call {action}")).says("render iam-policy");
        assert!(aws.world().cluster.is_none());
    }
    let aws = Scripted::deployed(&[]);
    aws.world().deny("DescribeStacks");
    aws.run(&["destroy", "--yes"]).exits(1).says("cloudformation:DescribeStacks");
}

#[test]
fn missing_or_expired_credentials_and_a_missing_region_say_what_to_do() {
    let aws = Scripted::start();
    aws.create().env_remove("AWS_REGION").run().exits(1).says("pass --region");
    aws.create().env_remove("AWS_ACCESS_KEY_ID").run().exits(1).says("no usable AWS credentials");
    aws.create().args(["--profile", "nobody"]).run().exits(1).says("no usable AWS credentials");
    assert!(aws.world().calls.is_empty());
    aws.world().fail("DescribeStacks", usize::MAX, 403, "ExpiredToken");
    aws.create().run().exits(1).says("expired").says("renew them");
}

#[test]
fn a_named_profile_outranks_keys_in_the_environment() {
    let aws = Scripted::deployed(&[]);
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "[profile lab]\nregion = us-east-1\naws_access_key_id = lab\naws_secret_access_key = x\n")
        .unwrap();
    let mut status = aws.slurmacct();
    status
        .env_remove("AWS_REGION")
        .env("AWS_CONFIG_FILE", config.path())
        .args(["status", "--profile", "lab"])
        .run()
        .ok();
    assert_eq!(aws.calls("DescribeStacks")[0].access_key, "lab");
}
