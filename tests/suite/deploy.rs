//! `deploy`'s choices and refusals, against the scripted server.

use serde_json::json;

use crate::support::process::at_terminal;
use crate::support::run::{Run, slurmacct};
use crate::support::scripted::{CLUSTER, HOST, PASSWORD, Scripted, engine, version};

#[test]
fn a_new_stack_is_created_unprotected_and_then_protected() {
    let aws = Scripted::start();
    let ran = aws.create().run().ok().says("about $45 a month").says("CREATE_COMPLETE       Database");
    let ran = ran.says("sudo slurmacct render hyperpod --stack slurm-accounting-database --region us-east-1");
    assert!(ran.stdout.contains(HOST) && !ran.all().contains(['\x1b', '\r']));
    let sets = aws.calls("CreateChangeSet");
    let protection =
        sets.iter().map(|set| set.pairs("Parameters", "ParameterKey", "ParameterValue")["DeletionProtection"].clone());
    assert_eq!(protection.collect::<Vec<_>>(), ["false", "true"]);
    assert!(sets.iter().all(|set| !set.fields.keys().any(|field| field.starts_with("Capabilities"))));
    assert!(aws.world().cluster().protected);
}

#[test]
fn the_newest_version_that_is_available_and_orderable_is_found_on_any_page() {
    let aws = Scripted::start();
    aws.world().engines.extend([engine("3.12.0", "available"), engine("3.11.0", "deprecated")]);
    aws.world().orderable = ["3.04.0", "3.04.0", "3.9.0", "3.11.0", "8.4.7", "3.10.1"].map(version).into();
    aws.create().run().ok();
    assert_eq!(aws.parameter("EngineVersion"), version("3.10.1"));
    assert_eq!(aws.parameter("ParameterGroupFamily"), "aurora-mysql8.0");
}

#[test]
fn a_version_can_be_named_by_its_start_and_its_family_follows() {
    let aws = Scripted::start();
    aws.create()
        .args(["--engine-version", "8.1"])
        .run()
        .exits(4)
        .says("8.0.mysql_aurora.3.10.1, 8.4.mysql_aurora.8.4.7");
    assert!(aws.writes().is_empty());
    aws.create().args(["--engine-version", "8.4"]).run().ok();
    assert_eq!(aws.parameter("EngineVersion"), version("8.4.7"));
    assert_eq!(aws.parameter("ParameterGroupFamily"), "aurora-mysql8.4");
}

#[test]
fn values_beyond_the_limits_of_rds_are_refused_without_a_call() {
    let long = "a".repeat(53);
    let cases = [
        ("--admin-user", "a2345678901234567"),
        ("--admin-user", "rdsadmin"),
        ("--admin-user", "a\"b"),
        ("--db-identifier", "a--b"),
        ("--db-identifier", "ab-"),
        ("--db-identifier", &long),
        ("--min-capacity", "0.75"),
        ("--min-capacity", "NaN"),
        ("--max-capacity", "0.5"),
        ("--max-capacity", "257"),
        ("--backup-days", "36"),
        ("--tag", "novalue"),
        ("--tag", "aws:x=y"),
        ("--untag", "slurmacct"),
        ("--kms-key", "{{resolve:ssm:x}}"),
        ("--stack", "a b"),
        ("--subnets", "subnet-a,sg-b"),
    ];
    for (flag, value) in cases {
        slurmacct().args(["deploy", flag, value]).run().exits(2).says(flag);
    }
    let aws = Scripted::start();
    aws.run(&["deploy"]).exits(2).says("needs --vpc and --subnets");
    aws.create().args(["--min-capacity", "8"]).run().exits(2).says("above the most, 4 ACU");
    aws.create().arg("--allow-security-group").args((0..11).map(|n| format!("sg-{n}"))).run().exits(2).says("not 11");
    aws.world().engines[4]["ServerlessV2FeaturesSupport"] = json!({"MinCapacity": 0.5, "MaxCapacity": 128});
    aws.create().args(["--max-capacity", "256"]).run().exits(4).says("runs on 0.5 to 128 ACU");
    assert!(aws.writes().is_empty());
}

#[test]
fn subnets_are_checked_before_anything_is_made() {
    let aws = Scripted::start();
    let deploy = |subnets| aws.run(&["deploy", "--vpc", "vpc-1", "--subnets", subnets]);
    deploy("subnet-a,subnet-f").exits(4).says("subnet-f is in vpc-2, not in vpc-1");
    deploy("subnet-a,subnet-a2").exits(4).says("every subnet is in us-east-1a");
    deploy("subnet-a,subnet-0").exits(4).says("subnet-0 does not exist");
    deploy("subnet-a,subnet-a").exits(2).says("different subnets");
    assert!(aws.writes().is_empty());
    aws.world().deny("GetResource");
    deploy("subnet-a, subnet-b").ok().says("subnets not checked");
}

#[test]
fn a_second_run_changes_nothing_even_when_a_newer_engine_is_out() {
    let aws = Scripted::deployed(&["--engine-version", "8.0"]);
    aws.world().engines = vec![engine("3.14.0", "available")];
    aws.run(&["deploy"]).ok().says("No changes").says(HOST);
    aws.run(&["deploy", "--vpc", "vpc-1", "--subnets", "subnet-b,", "subnet-a", "--engine-version", "8.0"])
        .ok()
        .says("No changes");
    assert_eq!(aws.writes(), ["CreateChangeSet", "DeleteChangeSet", "CreateChangeSet", "DeleteChangeSet"]);

    aws.world().cluster().protected = false;
    aws.run(&["deploy"]).ok().says("turning it on again");
    assert!(aws.world().cluster().protected);
}

#[test]
fn an_update_keeps_all_that_was_not_given() {
    let flags =
        ["--admin-user", "slurm", "--backup-days", "30", "--replica", "--tag", "a=1", "--allow-security-group", "sg-1"];
    let aws = Scripted::deployed(&flags);
    aws.world().engines.push(engine("3.14.0", "available"));
    let mut expected = aws.world().stack().clone();
    aws.run(&["deploy", "--max-capacity", "16.0", "--tag", "b=2", "--allow-security-group", "sg-2"])
        .ok()
        .says("4 -> 16");
    expected.parameters.extend([("MaxCapacity".into(), "16".into()), ("AllowedGroup2".into(), "sg-2".into())]);
    expected.tags.insert("b".into(), "2".into());
    let stack = aws.world().stack().clone();
    assert_eq!((stack.parameters, stack.tags), (expected.parameters, expected.tags));

    aws.run(&["deploy", "--revoke-security-group", "sg-1", "--untag", "a"]).ok();
    assert_eq!([aws.parameter("AllowedGroup1"), aws.parameter("AllowedGroup2")], ["sg-2", ""]);
    assert_eq!(aws.world().stack().tags.keys().collect::<Vec<_>>(), ["b", "slurmacct"]);
}

#[test]
fn nothing_may_replace_the_cluster_or_a_secret() {
    let aws = Scripted::deployed(&[]);
    for flag in [
        ["--admin-user", "other"],
        ["--db-identifier", "other"],
        ["--vpc", "vpc-2"],
        ["--from-snapshot", "old"],
        ["--kms-key", "alias/k"],
    ] {
        aws.slurmacct().args(["deploy", "--yes"]).args(flag).run().exits(4).says("would replace the database");
    }
    let harmless = ["Modify", "ServerGroup", "AWS::EC2::SecurityGroup", "False"];
    for change in [
        ["Modify", "Database", "AWS::RDS::DBCluster", "True"],
        ["Modify", "Database", "AWS::RDS::DBCluster", "Conditional"],
        ["Remove", "SlurmLogin", "AWS::SecretsManager::Secret", ""],
    ] {
        aws.world().changes = vec![harmless, harmless, harmless, change];
        aws.run(&["deploy", "--yes", "--backup-days", "9"]).exits(4).says(&format!("replace or remove {}", change[1]));
    }
    assert!(aws.calls("ExecuteChangeSet").is_empty() && aws.world().change_sets.is_empty());
}

#[test]
fn an_upgrade_needs_yes_and_a_downgrade_is_refused() {
    let aws = Scripted::deployed(&["--engine-version", "3.08"]);
    aws.world().cluster().version = version("3.9.0");
    aws.run(&["deploy", "--yes", "--engine-version", "3.04"]).exits(4).says("3.9.0 cannot move to 3.04");
    aws.run(&["deploy", "--engine-version", "8.4"]).exits(4).says("restarts the database");
    assert!(aws.calls("ExecuteChangeSet").is_empty());
    aws.run(&["deploy", "--engine-version", "8.4", "--yes"]).ok().says("cannot be undone");
    assert_eq!(aws.parameter("ParameterGroupFamily"), "aurora-mysql8.4");
}

#[test]
fn the_reader_and_the_endpoint_are_placed_by_zone() {
    let aws = Scripted::start();
    aws.run(&[
        "deploy",
        "--vpc",
        "vpc-1",
        "--subnets",
        "subnet-a,subnet-a2,subnet-b",
        "--replica",
        "--secrets-endpoint",
    ])
    .ok()
    .says("$103");
    assert_eq!([aws.parameter("WriterZone"), aws.parameter("ReaderZone")], ["us-east-1a", "us-east-1b"]);
    assert_eq!(aws.parameter("SecretsEndpointSubnetIds"), "subnet-a,subnet-b");

    // Here RDS chose the writer's zone, us-east-1b.
    let aws = Scripted::deployed(&[]);
    aws.run(&["deploy", "--replica"]).ok();
    assert_eq!([aws.parameter("WriterZone"), aws.parameter("ReaderZone")], ["", "us-east-1a"]);
    aws.world().changes = vec![["Remove", "Reader", "AWS::RDS::DBInstance", ""]];
    aws.run(&["deploy", "--no-replica"]).exits(4).says("--yes");
}

#[test]
fn a_dry_run_or_a_no_leaves_nothing_behind() {
    let aws = Scripted::start();
    aws.create().arg("--dry-run").run().ok().says("Create the stack slurm-accounting-database in us-east-1");
    at_terminal(&aws.create(), "[y/N]", "n\n").exits(4).says("declined");
    assert_eq!(aws.writes(), ["CreateChangeSet", "DeleteStack", "CreateChangeSet", "DeleteStack"]);
    at_terminal(&aws.create(), "[y/N]", "\x03").exits(130);
    at_terminal(&aws.create(), "[y/N]", "y\n").ok().says(HOST);
}

#[test]
fn a_restore_takes_the_snapshots_user_and_version_and_gets_the_new_password() {
    let aws = Scripted::start();
    aws.world().add_snapshot("kept", "3.08.2");
    aws.create().args(["--from-snapshot", "kept"]).run().ok().says("old_admin").never_says(PASSWORD);
    assert_eq!(aws.parameter("EngineVersion"), version("3.08.2"));
    let reset = &aws.calls("ModifyDBCluster")[0];
    assert_eq!([reset.get("DBClusterIdentifier"), reset.get("MasterUserPassword")], [CLUSTER, PASSWORD]);

    aws.world().snapshots.clear();
    aws.run(&["deploy", "--backup-days", "9"]).ok();
    aws.create().args(["--from-snapshot", "kept"]).run().ok().says("No changes");
    assert_eq!([aws.parameter("SnapshotId"), aws.parameter("AdminUser")], ["kept", "old_admin"]);
    assert_eq!(aws.calls("ModifyDBCluster").len(), 1);
}

#[test]
fn an_automatic_snapshot_or_one_from_aws_backup_can_be_restored() {
    for (id, kind) in [("rds:old-2027-01-02-03-04", "automated"), ("awsbackup:job-0a1b", "")] {
        let aws = Scripted::start();
        aws.world().add_snapshot(id, "3.08.2");
        aws.create().args(["--from-snapshot", id]).run().ok();
        assert_eq!(aws.calls("DescribeDBClusterSnapshots")[0].get("SnapshotType"), kind);
    }
}

#[test]
fn subnets_may_come_with_commas_spaces_or_repeats() {
    let aws = Scripted::deployed(&[]);
    for subnets in [
        &["subnet-a subnet-b"][..],
        &["subnet-a\tsubnet-b\r\n"],
        &["subnet-a", "subnet-b"],
        &["subnet-a", "--subnets", "subnet-b,subnet-a"],
    ] {
        aws.slurmacct().args(["deploy", "--subnets"]).args(subnets).run().ok().says("No changes");
    }
}

#[test]
fn a_restore_of_a_retired_version_follows_its_upgrade_path() {
    let aws = Scripted::start();
    let mut retired = engine("3.02.0", "deprecated");
    retired["ValidUpgradeTarget"] =
        json!({"UpgradeTarget": [{"EngineVersion": version("3.04.0")}, {"EngineVersion": version("3.08.2")}]});
    aws.world().engines.push(retired);
    aws.world().add_snapshot("kept", "3.02.0");
    aws.create().args(["--from-snapshot", "kept", "--engine-version", "8.4"]).run().exits(4).says("cannot move to 8.4");
    aws.create().args(["--from-snapshot", "kept"]).run().ok();
    assert_eq!(aws.parameter("EngineVersion"), version("3.08.2"));
}

#[test]
fn a_snapshot_that_will_not_do_is_refused() {
    let aws = Scripted::start();
    aws.world().add_snapshot("kept", "3.08.2");
    aws.world().add_snapshot("clear", "3.08.2")["StorageEncrypted"] = false.into();
    aws.world().add_snapshot("postgres", "3.08.2")["Engine"] = "aurora-postgresql".into();
    aws.world().add_snapshot("young", "3.08.2")["Status"] = "creating".into();
    let restore = |flags: &[&str]| aws.create().arg("--from-snapshot").args(flags).run();
    restore(&["nowhere"]).exits(4).says("does not exist");
    restore(&["kept", "--admin-user", "other"]).exits(4).says("keeps its own user, old_admin");
    restore(&["clear"]).exits(4).says("--kms-key");
    restore(&["postgres"]).exits(4).says("aurora-postgresql");
    restore(&["young"]).exits(75).says("still creating");
    assert!(aws.writes().is_empty());
}
