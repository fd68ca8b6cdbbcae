//! `render gres` on a running cluster.

use std::process::Command;

use crate::support::lab::Lab;
use crate::support::run::{Run, in_repository};

const NODE: &str = "sinfo -hN -n n1 -o '%T %G'";
const A30: &str = "render gres --from gpus/a30 --node n1";
const MIXED: &str = "render gres --from gpus/mixed --node n1";

/// n1 and n2 share their lines, as nodes usually do.
fn cluster(slurm: &str) -> Lab {
    let lab = Lab::fenced(slurm);
    Command::new("cp").arg("-r").arg(in_repository("tests/fixtures/gpus")).arg(lab.path("")).run().ok();
    lab.out(
        "make_devices; cd $ETC; systemctl stop slurmd@n1 slurmd@n2
         sed -i '/^NodeName=n2/d; s/^NodeName=n1.*/NodeName=n[1-2] NodeHostname=ctl,ctl Port=[16001-16002] Gres=gpu:a100:4/' slurm.conf
         sed -i '/^NodeName=n2/d; s/=n1/=n[1-2]/' gres.conf
         restart slurmctld; eventually sinfo; restart slurmd@n1 slurmd@n2
         eventually \"sinfo -h -o '%t %D' | grep -x 'idle 2'\"",
    );
    lab
}

/// The devices that a job with these GPUs may open. Those of the stand-ins have no driver, which is another error.
fn opens(lab: &Lab, gres: &str) -> String {
    let each = "for file in /dev/nvidia[0-3] /dev/nvidia-caps/*; do cat $file 2>&1 | grep -q 'not permitted' || echo ${file##*nvidia}; done";
    let opened = lab.out(&format!("cat >/lab/opens <<'END'\n{each}\nEND\nsrun -w n1 --gres={gres} sh /lab/opens"));
    let is_configured =
        |name: &&str| lab.sh(&format!("grep -qE '^NodeName=n1 .*nvidia{name}(,|$)' $ETC/gres.conf")).code == Some(0);
    opened.lines().filter(is_configured).collect::<Vec<_>>().join(" ")
}

fn repartitions(slurm: &str) {
    let lab = cluster(slurm);
    let before = lab.out(
        "start_job other -w n2 --gres=gpu:2; start_job plain -w n1; start_job own -w n1 --gres=gpu:1; files_digest",
    );
    lab.sh(&format!("slurmacct {A30}")).exits(4).says("would kill them");
    lab.sh(&format!("finish own; slurmacct {A30} --dry-run")).ok().says("+NodeName=n2 Name=gpu Type=a100");
    let edited = format!("sed -i s/a100:4/a100:3/ $ETC/slurm.conf; slurmacct {A30}");
    lab.sh(&edited).exits(4).says("gives n2 3 GPU(s), where slurmctld runs with 4");
    assert_eq!(lab.out("sed -i s/a100:3/a100:4/ $ETC/slurm.conf; files_digest"), before);

    lab.sh(&format!("slurmacct {A30}")).ok().says("slices are not fenced").says("TRESBillingWeights");
    assert!(lab.out("scontrol show node n1").contains("Gres=gpu:1g.6gb:3,gpu:4g.24gb:1\n"));
    assert_eq!(lab.out("srun -J pair --gres=gpu:1g.6gb:2 printenv CUDA_VISIBLE_DEVICES"), "0,1");
    assert!(lab.out("recorded pair; sacct -nXP --name pair -o alloctres").contains("gres/gpu:1g.6gb=2"));
    lab.sh(&format!("grep -q task/none $ETC/slurm.conf; slurmacct {A30}")).ok().says("No changes");

    // Fencing changes no device, so a job may keep its slice meanwhile.
    lab.sh(&format!("start_job slice --gres=gpu:4g.24gb:1; slurmacct {A30} --isolate")).ok().says("auto-resume");
    assert_eq!(opens(&lab, "gpu:1g.6gb:1"), "0 -cap30 -cap31");
    lab.sh(&format!("slurmacct {MIXED}")).exits(4).says("would kill them");
    lab.out(&format!("finish slice; recorded slice; slurmacct {MIXED}"));
    assert_eq!(opens(&lab, "gpu:1g.20gb:1"), "1 -cap165 -cap166");
    assert_eq!(opens(&lab, "gpu:h100:2"), "0 3");

    lab.sh("start_job whole --gres=gpu:t4:1; slurmacct rollback").exits(4).says("would kill them");
    lab.out("finish whole; slurmacct rollback; slurmacct rollback; slurmacct rollback");
    assert_eq!((lab.out("files_digest"), lab.out(NODE)), (before, "mixed gpu:a100:4".into()));
    lab.out("finish other; finish plain; recorded other; recorded plain");
    assert_eq!(lab.sh("grep INVAL /var/log/slurm/slurmctld.log").stdout, "");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn repartitions_fences_and_rolls_back_on_22_05() {
    repartitions("22.05");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn repartitions_fences_and_rolls_back_on_26_05() {
    repartitions("26.05");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn a_node_comes_back_whatever_state_it_was_in() {
    let lab = cluster("24.11");
    let before = lab.out("files_digest");
    let marked = r"sed -i '1s/^/\xef\xbb\xbf/' $ETC/gres.conf; trap 'sed -i 1s/^[^A-Z#]*// $ETC/gres.conf' EXIT";
    lab.sh(&format!("{marked}; slurmacct {A30}")).exits(4).says("gres.conf:1: a byte order mark");
    lab.sh(&format!("systemctl stop slurmdbd; slurmacct {A30}")).exits(4).says("slurmdbd does not answer");
    lab.out("restart slurmdbd; eventually 'sacctmgr -n show cluster'");

    for step in ["write the files", "wait until slurmctld"] {
        lab.out(&format!("slurmacct_until '- {step}' {A30}; kill -9 $pid; wait; slurmacct rollback"));
        assert_eq!((lab.out("files_digest"), lab.out(NODE)), (before.clone(), "idle gpu:a100:4".into()), "{step}");
    }

    // An administrator's drain stays, and a stopped slurmd is not waited for.
    let by_hand = "scontrol update nodename=n1 state=drain reason=mine; systemctl stop slurmd@n1";
    lab.sh(&format!("{by_hand}; slurmacct render gres --from gpus/a100 --node n1"))
        .ok()
        .says("is not running")
        .says("(mine)");
    lab.out("restart slurmd@n1; eventually 'scontrol show node n1 | grep SlurmdStartTime=2'; sinfo -R | grep mine");
    lab.out("scontrol update nodename=n1 state=resume; srun -J media --gres=gpu:1g.5gb+me:1 true; recorded media");
    assert!(lab.out("sacct -nXP --name media -o alloctres").contains("gres/gpu:1g.5gb+me=1"));

    // The node reports a slice fewer, so slurmctld drains it.
    lab.out("sed -i '/Type=3g.20gb/d' $ETC/gres.conf; scontrol reconfigure; eventually 'sinfo | grep inval'");
    lab.sh("slurmacct doctor").exits(3).says("gpu.devices: slurmctld does not accept the GPUs of n1");
    lab.out("slurmacct render gres --from gpus/h100 --node n1");
    assert_eq!(lab.out(NODE), "idle gpu:h100:4");
    lab.is_healthy();

    // A driver that has been repartitioned since; and then the same node without --from.
    lab.out(
        "install /dev/stdin /usr/bin/nvidia-smi <<'END'
#!/bin/sh
case $1 in -L) cat /lab/gpus/h100/nvidia-smi-L.txt ;; *) sed s/minor_number.3/minor_number\\>5/ /lab/gpus/h100/nvidia-smi.xml ;; esac
END",
    );
    lab.sh("slurmacct doctor").exits(3).says("gone or have changed: /dev/nvidia3").says("gres.conf lacks GPU 2");
    lab.sh("slurmacct render gres").exits(2).says("n1, n2; pass --node");
    lab.sh("mv /dev/nvidia5 /dev/aside; slurmacct render gres --node n1").exits(4).says("/dev/nvidia5 does not exist");
    lab.out("mv /dev/aside /dev/nvidia5; slurmacct render gres --node n1; slurmacct render gres --node n2");
    lab.sh("slurmacct render gres --node n2").ok().says("No changes");
    lab.is_healthy();

    // From the controller, a missing device shows only when slurmd has exited over it.
    let before = lab.out("rm /dev/nvidia-caps/nvidia-cap139; files_digest");
    lab.sh(&format!("slurmacct {A30}"))
        .exits(1)
        .says("the slurmd of n1 did not come back")
        .never_says("scontrol failed");
    assert_eq!(lab.out("files_digest"), before);
    lab.out(&format!("slurmacct {MIXED}; restart slurmd@n1; timeout 60 srun --gres=gpu:t4:1 true"));
}
