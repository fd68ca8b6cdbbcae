//! tests/live.sh, against the emulator.

use std::process::Command;

use crate::support::emulator::Emulator;
use crate::support::run::{BINARY, Run, SAFE_AWS, cached, in_repository};

#[test]
#[ignore = "needs ministack; run tests/run.sh"]
fn the_live_test_passes_cleans_up_and_spares_a_stack_that_it_did_not_make() {
    let aws = Emulator::start();
    let live = || {
        let mut script = Command::new(in_repository("tests/live.sh"));
        script.env_clear().envs(SAFE_AWS).env("AWS_ENDPOINT_URL", &aws.endpoint).env("SLURMACCT", BINARY);
        script.env("PATH", format!("{}:/usr/bin:/bin", cached("awscli/bin").display()));
        script.args([&aws.vpc, &aws.subnets]).run()
    };
    live().ok().says("PASSED");
    let listed = |line: &str| aws.aws_cli().args(line.split(' ')).args(["--output", "json"]).run().ok().json();
    assert_eq!(listed("rds describe-db-cluster-snapshots --query length(DBClusterSnapshots)"), 0);
    assert_eq!(listed("rds describe-db-clusters --query length(DBClusters)"), 0);

    aws.deploy().args(["--stack", "slurmacct-live-test"]).run().ok();
    live().exits(1).says("exists already").never_says("Cleaning up");
    assert_eq!(listed("rds describe-db-clusters --query length(DBClusters)"), 1);
}
