//! The .deb, made from the binary under test.

use std::process::Command;

use crate::support::lab::Lab;
use crate::support::run::{BINARY, Run, in_repository};

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn the_package_installs_sets_up_accounting_and_goes_without_a_trace() {
    let lab = Lab::up("24.11", "local");
    let mut pack = Command::new(in_repository("packaging/deb.sh"));
    pack.arg(BINARY).arg(lab.path("dist")).env("DEB_COMPRESSION", "none").run().ok();
    lab.out("rm /lab/slurmacct; run_job before; dpkg --install dist/*.deb; dpkg --verify slurmacct");
    assert_eq!(lab.out("dpkg --listfiles slurmacct | grep /bin/"), "/usr/bin/slurmacct");

    lab.sh("cd /; env PATH=$SUDO_PATH slurmacct render hyperpod $DB").ok().says("records to db.test");
    lab.out("run_job after --gres=gpu:1; recorded before; env slurmacct doctor");

    lab.sh("zcat /usr/share/man/man1/slurmacct-render-hyperpod.1.gz").ok().says(r"no\-migrate").says("Example");
    let complete = ". /usr/share/bash-completion/completions/slurmacct
        COMP_WORDS=(slurmacct render paral) COMP_CWORD=2; _slurmacct slurmacct paral render; echo $COMPREPLY";
    assert_eq!(lab.out(complete), "parallelcluster");

    assert_eq!(lab.out("dpkg --purge slurmacct >/dev/null; find /usr -name '*slurmacct*'"), "");
    lab.out("restart slurmdbd; run_job without");
}
