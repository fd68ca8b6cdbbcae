//! `steps` on real jobs, and the probe.

use serde_json::{Value, json};

use crate::support::lab::Lab;

/// The job's options, those of its two steps, and what keeps them apart.
const ROWS: [(&str, &str, &[&str]); 8] = [
    ("", "-n2", &["cpu", "memory", "gpu"]),
    ("", "-n2 --gpus=2 --gpus-per-task=1", &["cpu", "memory"]),
    ("", "-n2 --gpus=2 --gpus-per-task=1 --cpus-per-task=1", &[]),
    ("", "-n2 --exact", &["gpu"]),
    ("", "-n2 --exact --gpus=2", &[]),
    ("--mem=4G", "-n2 --exact --gpus=2", &["memory"]),
    ("--mem=4G", "-n2 --exact --gpus=2 --mem=2G", &[]),
    ("", "-n2 --overlap", &[]),
];

fn submit(lab: &Lab, options: &str, script: &str) -> String {
    lab.out(&format!("sbatch --parsable -o /dev/null -n4 --gpus=4 {options} --wrap '{script}'"))
}

fn side_by_side(lab: &Lab, job: &str, step: &str) -> String {
    submit(lab, &format!("-N1 {job}"), &format!("srun {step} sleep 3 & srun {step} sleep 3 & wait"))
}

/// The same from both sources.
fn report(lab: &Lab, job: &str) -> Value {
    lab.out(&format!("eventually 'sacct -nXP -j {job} -o state | grep COMPLETED'"));
    let [sacct, database] = ["sacct", "database"]
        .map(|source| lab.sh(&format!("slurmacct steps {job} --source {source} --format json")).ok().json());
    assert_eq!(sacct, database);
    sacct
}

fn finds_what_keeps_steps_apart(slurm: &str) {
    let lab = Lab::up(slurm, "local");
    let jobs = ROWS.map(|(job, step, _)| side_by_side(&lab, job, step));
    let in_turn = submit(&lab, "-N1", "for i in 1 2; do srun -n2 --exact --gpus=2 sleep 2; done");
    let paused = submit(&lab, "-N1", "srun sleep 1; sleep 4; srun sleep 1");
    let mut remedied = Vec::new();
    for ((options, step, by), job) in ROWS.iter().zip(&jobs) {
        let found = report(&lab, job);
        assert_eq!(found["serialized_by"], json!(by), "{step}: {found}");
        assert_eq!(found["max_concurrent"], if by.is_empty() { 2 } else { 1 }, "{step}: {found}");
        assert_eq!(found["steps"].as_array().unwrap().len(), 2);
        if let Some(advice) = found["srun_options"].as_str() {
            assert!(found["gpu_seconds_to_save"].as_u64().unwrap() >= 12, "{found}");
            remedied.push((*options, advice.to_owned()));
        }
    }
    remedied.push(("--gpus-per-node=4", remedied[0].1.clone()));
    remedied.dedup();
    for job in remedied.iter().map(|(options, advice)| side_by_side(&lab, options, advice)).collect::<Vec<_>>() {
        assert_eq!(report(&lab, &job)["max_concurrent"], 2, "{remedied:?}");
    }
    for job in [in_turn, paused] {
        assert_eq!(report(&lab, &job)["serialized_by"], json!([]));
        lab.sh(&format!("slurmacct steps {job}")).ok().says("may simply have started them in turn").never_says("saves");
    }
    lab.sh(&format!("slurmacct steps {}", jobs[3]))
        .ok()
        .says("all of the job's GPUs.")
        .says("--gpus=2")
        .says("of GPU time")
        .says("█");
    lab.sh(&format!("slurmacct steps {}", jobs[4])).ok().says("ran together").never_says("batch");
    lab.sh("slurmacct steps 999").exits(1).says("not found");
    let array = lab.out("sbatch --parsable -o /dev/null --array=1-2 --wrap true");
    assert_eq!(report(&lab, &format!("{array}_2"))["max_concurrent"], 0);
    lab.sh(&format!("slurmacct steps {array}")).exits(2).says(&format!("such as {array}_1"));

    let many = lab.out("many_steps 10000; sacct -nXP -S now-2days --name many -o jobid");
    let found = report(&lab, &many);
    assert_eq!((found["steps"].as_array().unwrap().len(), &found["gpu_seconds_to_save"]), (10_000, &json!(300_000)));
    assert!(lab.sh(&format!("slurmacct steps {many}")).ok().says("9686-9999").stdout.lines().count() < 50);
    assert_eq!(
        lab.out(&format!("slurmacct steps {many} --all | grep -c █; slurmacct steps {many} --format csv | wc -l")),
        "10000\n10001"
    );
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn finds_what_keeps_steps_apart_on_22_05() {
    finds_what_keeps_steps_apart("22.05");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn finds_what_keeps_steps_apart_on_26_05() {
    finds_what_keeps_steps_apart("26.05");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn the_probe_tells_sharing_from_waiting_and_leaves_no_job() {
    let lab = Lab::fenced("24.11");
    lab.sh("slurmacct steps --probe --dry-run | tee script; bash -n script")
        .ok()
        .says("#SBATCH --nodes=2")
        .says("even 4 4")
        .says("uneven 2 6");
    lab.sh("slurmacct steps --probe --gpus-per-node 5").exits(4).says("0 node(s) with at least 5");
    assert_eq!(lab.out("squeue -h -t all"), "");

    lab.out("start_job busy -N2 --gres=gpu:1");
    lab.sh("slurmacct steps --probe --wait 1").exits(75).says("did not start");
    lab.sh("slurmacct_until Submitted steps --probe; kill -INT $pid; slurmacct_ends").exits(130).says("was cancelled");
    assert_eq!(lab.out("squeue -h -o %j; finish busy"), "busy");
    let running =
        "slurmacct_until Submitted steps --probe; eventually 'squeue -s | grep even'; kill $pid; slurmacct_ends";
    lab.sh(running).exits(130);
    lab.out("eventually '! squeue -h | grep .'");

    // This srun gives a step of the uneven layout all memory, and tells every task of the block layout of GPU 0.
    let wrapper = r#"mkdir /lab/bin; install /dev/stdin /lab/bin/srun <<'END'
#!/bin/bash
case $1 in
*=uneven-*) set -- "${@/--mem-per-cpu=100M/--mem=400M}" ;;
*=block-*) set -- "${@/task block/CUDA_VISIBLE_DEVICES=0 task block}" ;;
esac
exec /opt/slurm/bin/srun "$@"
END
PATH=/lab/bin:$SUDO_PATH /lab/slurmacct steps --probe --nodes 1 --format json"#;
    let found = lab.sh(wrapper).exits(3).json();
    let facts =
        |key: &str| found["layouts"].as_array().unwrap().iter().map(|layout| layout[key].clone()).collect::<Value>();
    assert_eq!(facts("overlapped"), json!([true, false, true, true]), "{found}");
    assert_eq!(facts("same_gpu"), json!([false, false, false, true]), "{found}");

    lab.out(
        "sed -i 's,proctrack/linuxproc,proctrack/cgroup,; s,task/none,task/cgroup,' $ETC/slurm.conf
         echo ConstrainDevices=yes >>$ETC/cgroup.conf; eventually '! squeue -h | grep .'; scontrol reconfigure
         useradd ada",
    );
    lab.sh("setpriv --reuid=ada --regid=ada --clear-groups /lab/slurmacct steps --probe")
        .ok()
        .says("Yes, in all four layouts")
        .says("Every task sees \"GPU 0\". That is only renumbering")
        .says("block 2+6, from host files: the steps overlapped")
        .says("/dev/nvidia3");
    lab.out("eventually '! ls /tmp | grep slurmacct-probe'");
}
