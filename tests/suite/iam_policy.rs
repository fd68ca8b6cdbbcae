//! `render iam-policy`. Besides these, every test with the scripted server checks its calls against the policy.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::run::{Run, cached, in_repository, slurmacct};
use crate::support::scripted::iam::{allows, allows_on};
use crate::support::scripted::{JSON_SECRET, SECRET, STACK, Scripted};

fn deployer(flags: &[&str]) -> Value {
    slurmacct().args(["render", "iam-policy", "--for", "deployer"]).args(flags).run().ok().json()
}

/// This finds the calls that no other test reaches: each `send` needs `failed` with the action's name.
#[test]
fn the_deployer_may_make_every_call_in_the_source() {
    let policy = deployer(&[]);
    let mut count = 0;
    for file in std::fs::read_dir(in_repository("src/aws")).unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        for action in source.split("failed(\"").skip(1).map(|rest| rest.split('"').next().unwrap()) {
            assert!(allows_on(&policy, action, None), "the deployer's policy lacks {action}");
            count += 1;
        }
    }
    assert!(count >= 20, "only {count} calls were found");
}

#[test]
fn the_deployer_may_make_and_delete_this_stacks_resources_and_no_others() {
    let policy = deployer(&["--stack", "Lab", "--account", "123456789012", "--region", "cn-north-1"]);
    let arn = |service: &str, name: &str| format!("arn:aws-cn:{service}:cn-north-1:123456789012:{name}");
    for (action, own, other) in [
        ("cloudformation:DeleteStack", "stack/Lab/1", "stack/Lab2/1"),
        ("rds:DeleteDBCluster", "cluster:lab-database-x1", "cluster:lab-two-database-x1"),
        ("rds:CreateDBInstance", "db:lab-reader-x1", "db:shop"),
        ("rds:DeleteDBSubnetGroup", "subgrp:lab-subnetgroup-x1", "subgrp:default"),
        ("rds:ModifyDBClusterParameterGroup", "cluster-pg:lab-parametergroup-x1", "cluster-pg:shop"),
        ("rds:DeleteDBClusterSnapshot", "cluster-snapshot:lab-snapshot-database-x1", "cluster-snapshot:shop"),
        ("secretsmanager:CreateSecret", "secret:SlurmLogin-x1-AbCdEf", "secret:shop-AbCdEf"),
    ] {
        let service = action.split(':').next().unwrap();
        assert!(allows_on(&policy, action, Some(&arn(service, own))), "{action} on {own}");
        assert!(!allows_on(&policy, action, Some(&arn(service, other))), "{action} on {other}");
    }
    for action in ["secretsmanager:GetSecretValue", "secretsmanager:DeleteSecret", "ec2:DeleteSecurityGroup"] {
        let statements = policy["Statement"].as_array().unwrap().iter();
        let granting: Vec<_> = statements.filter(|one| allows_on(&json!({"Statement": [one]}), action, None)).collect();
        let tags: Vec<_> = granting.iter().map(|one| &one["Condition"]["StringEquals"]).collect();
        assert_eq!(tags, [&json!({"aws:ResourceTag/aws:cloudformation:stack-name": "Lab"})], "{action}");
    }
}

#[test]
fn with_every_option_it_fits_a_managed_policy() {
    let key = "arn:aws-us-gov:kms:us-gov-west-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab";
    let flags =
        ["--region", "us-gov-west-1", "--account", "123456789012", "--db-identifier", "Mine", "--from-snapshot", "old"];
    let policy = deployer(&[&flags[..], &["--kms-key", key]].concat());
    let long = "a".repeat(63);
    let longest = deployer(&[&flags[..4], &["--stack", &long, "--from-snapshot", &long, "--kms-key", key]].concat());
    for size in [&policy, &longest].map(|policy| policy.to_string().len()) {
        assert!(size <= 6144, "{size}");
    }
    let rds = |name: &str| format!("arn:aws-us-gov:rds:us-gov-west-1:123456789012:{name}");
    assert!(allows_on(&policy, "kms:CreateGrant", Some(key)));
    assert!(allows_on(&policy, "rds:CreateDBCluster", Some(&rds("cluster:mine"))));
    assert!(allows_on(&policy, "rds:RestoreDBClusterFromSnapshot", Some(&rds("cluster-snapshot:old"))));
    assert!(!allows_on(&policy, "rds:DeleteDBClusterSnapshot", Some(&rds("cluster-snapshot:old"))));
}

#[test]
fn the_deployer_may_use_a_vpc_that_another_account_shares_in_any_partition() {
    let policy = deployer(&["--account", "123456789012", "--region", "eusc-de-east-1"]);
    let theirs = |name: &str| format!("arn:aws-eusc:ec2:eusc-de-east-1:999999999999:{name}");
    assert!(allows_on(&policy, "ec2:CreateSecurityGroup", Some(&theirs("vpc/vpc-1"))));
    assert!(allows_on(&policy, "ec2:CreateVpcEndpoint", Some(&theirs("subnet/subnet-a"))));
    assert!(!allows_on(&policy, "ec2:DeleteSecurityGroup", Some(&theirs("security-group/sg-1"))));
}

#[test]
#[ignore = "needs cfn-lint; run tests/run.sh"]
fn the_deployer_has_what_cloudformations_own_schemas_ask_for() {
    let validate = |policy: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, policy).unwrap();
        let mut python = Command::new(cached("lint/bin/python"));
        python.arg(in_repository("tests/validators/iam.py")).arg(file.path());
        python.arg(in_repository("cloudformation/accounting-database.yaml")).run()
    };
    let policy = deployer(&["--kms-key", "arn:aws:kms:us-east-1:123456789012:key/1"]).to_string();
    validate(&policy).ok();
    validate(&policy.replace("rds:RebootDBInstance", "rds:Reboot"))
        .exits(1)
        .says("rds:Reboot is no action")
        .says("needs rds:RebootDBInstance");
}

#[test]
fn the_controller_may_read_its_database_and_nothing_more() {
    let controller = |aws: &Scripted| aws.run(&["render", "iam-policy", "--for", "controller"]).ok();
    let early = controller(&Scripted::start()).says("by the stack's name and tag").json();
    let aws = Scripted::deployed(&[]);
    let exact = controller(&aws).json();
    assert_eq!(exact["Statement"][1]["Resource"], json!([SECRET, JSON_SECRET]));

    let before = aws.world().calls.len();
    aws.run(&["status"]).ok();
    // doctor asks AWS only once it has found Slurm's version.
    let slurm = tempfile::tempdir().unwrap();
    let (conf, slurmctld) = (slurm.path().join("slurm.conf"), slurm.path().join("slurmctld"));
    std::fs::write(&conf, "ClusterName=c\nSlurmctldHost=localhost\n").unwrap();
    std::fs::write(&slurmctld, "#!/bin/sh\necho slurm 24.11.5\n").unwrap();
    std::fs::set_permissions(&slurmctld, PermissionsExt::from_mode(0o755)).unwrap();
    let on_controller =
        |line: &[&str]| aws.slurmacct().env("PATH", slurm.path()).env("SLURM_CONF", &conf).args(line).run();
    on_controller(&["render", "slurmdbd", "--show-password", "--controller", "head"]).ok();
    on_controller(&["doctor", "--stack", STACK]).exits(3);
    let calls = aws.world().calls[before..].to_vec();
    assert_eq!(calls.iter().map(|call| &call.action).collect::<std::collections::BTreeSet<_>>().len(), 4);
    for policy in [early, exact] {
        calls.iter().for_each(|call| assert!(allows(&policy, call), "the controller's policy lacks {call:?}"));
        assert!(
            !allows_on(&policy, "cloudformation:DeleteStack", None) && !allows_on(&policy, "rds:ModifyDBCluster", None)
        );
    }
}
