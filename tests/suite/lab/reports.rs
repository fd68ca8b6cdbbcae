//! `seff` and `usage` on real jobs, through both sources.

use serde_json::{Value, json};

use crate::support::lab::Lab;

/// Every id that is asked for later is kept in /lab/ids.
const JOBS: &str = r#"
submit() { local name=$1; shift; eval "$name=$(sbatch --parsable -J "$name" "$@")"; echo "$name=${!name}" >>ids; }
# Slurm 22.05 can mix up the records of a job that changes before its start is stored.
hold='until [ -e /lab/go ]; do sleep 0.2; done'
submit gpu -n2 --gres=gpu:a100:2 --mem=2G -t 60 --wrap "$hold; srun true"
submit mig --gres=gpu:1g.10gb:1 --wrap "$hold"
submit array -a 0-3 -t 5 --wrap "$hold"'; exit $((SLURM_ARRAY_TASK_ID == 2))'
submit het -n1 : -n2 --wrap "$hold; srun true : true"
submit failed --wrap "$hold; exit 3"
submit held -H -a 1-29:2 --wrap true
submit cancelled --begin=now+1hour --wrap true; scancel $cancelled
submit odd -J $'=a|b\x1f\n1|2|3\n<b>\e[2J,é日本 ' --wrap "$hold"
submit requeued --wrap '[ -n "$SLURM_RESTART_COUNT" ] || sleep 600'
submit paused --wrap 'until [ -e /lab/finish-paused ]; do sleep 0.1; done'
submit running -a 1-4%1 --wrap 'sleep 600'
eventually "sacct -nXP -S now-1hour -o state | grep -c RUNNING | grep -x 13"
touch go
scontrol suspend $paused; sleep 2; scontrol resume $paused; finish paused
# A run that starts in the second in which the last one ended is refused by slurmd.
scontrol requeue $requeued; eventually "squeue -h -t PD -n requeued | grep ."; sleep 2
eventually "scontrol update job=$requeued starttime=now; ! squeue -h -n requeued | grep ."
eventually "sacct -nXP -S now-1hour -o state | grep -cE 'COMPLETED|FAILED' | grep -x 12" || { sacct -XD >&2; exit 1; }
eventually "sacct -nXP -j $held,$running | grep -c PENDING | grep 2"
"#;

/// The output of a report, which must be the same from both sources. Running jobs age, so they are asked together.
#[track_caller]
pub fn same(lab: &Lab, arguments: &str) -> String {
    lab.out(&format!(
        "touch ids; . ./ids
        for try in $(seq 10); do
          slurmacct {arguments} --source sacct >by-sacct & slurmacct {arguments} --source database >by-database
          wait $!; cmp -s by-sacct by-database && break
        done
        diff by-sacct by-database >&2; cat by-database"
    ))
}

fn runs(lab: &Lab, ids: &str) -> Value {
    serde_json::from_str(&same(lab, &format!("seff {ids} --format json"))).unwrap()
}

fn column(report: &Value, key: &str) -> Value {
    report["jobs"].as_array().unwrap().iter().map(|job| job[key].clone()).collect()
}

fn both_sources_agree(slurm: &str, server: &str) {
    let lab = Lab::with(slurm, "remote", server, "utf8mb4");
    lab.out(JOBS);
    let id = |name: &str| lab.out(&format!(". ./ids; echo ${name}"));

    assert_eq!(runs(&lab, "$array")["summary"]["states"], json!({"COMPLETED": 3, "FAILED": 1}));
    assert_eq!(column(&runs(&lab, "${array}_2"), "state"), json!(["FAILED"]));
    assert_eq!(column(&runs(&lab, "$het"), "cpus"), json!([1, 2]));
    assert_eq!(column(&runs(&lab, "$het+1"), "id"), json!([format!("{}+1", id("het"))]));
    assert_eq!(column(&runs(&lab, "$requeued"), "state"), json!(["REQUEUED", "COMPLETED"]));
    assert_eq!(runs(&lab, "$held")["summary"]["states"], json!({"PENDING": 15}));
    assert_eq!(runs(&lab, "$running")["summary"]["states"], json!({"PENDING": 3, "RUNNING": 1}));
    assert_eq!(column(&runs(&lab, "${running}_1 ${held}_3 $cancelled"), "cpu_efficiency"), json!([null, null, null]));
    assert_eq!(column(&runs(&lab, "$odd"), "name"), json!(["=a|b\x1f\n1|2|3\n<b>\x1b[2J,é日本 "]));
    let paused = &runs(&lab, "$paused")["jobs"][0];
    let seconds = |key: &str| paused[key].as_i64().unwrap();
    assert!(seconds("end") - seconds("start") - seconds("elapsed_seconds") >= 2, "{paused}");

    let text = same(&lab, "seff $(cut -d= -f2 ids) ${held}_3 ${running}_1");
    for line in ["FAILED (exit code 3)", "Run 2 of 2", "jobs that never started", "in the PENDING state", "WARNING: "] {
        assert!(text.contains(line), "{line} is not in {text}");
    }
    assert!(text.contains("Max GPU Utilization: not measured") && text.contains("MIG slices"), "{text}");
    assert!(text.contains(if slurm == "22.05" { "and this is 22.05" } else { "NVML" }), "{text}");
    assert!(!same(&lab, "seff --since 1h").contains('\x1b'));
    let table = same(&lab, "seff --since 1h --format csv");
    assert_eq!(table.lines().count(), 1 + 14, "{table}");
    assert!(table.contains(r#","'=a|b\u{1f}\n1|2|3\n<b>\u{1b}[2J,é日本 ","#), "{table}");
    let usage = same(&lab, "usage --since 1h --by cluster,account,user,partition,qos,gpu-type,state,day --format csv");
    let ended = usage.lines().skip(1).map(|line| line.split(',').nth(8).unwrap().parse::<u32>().unwrap());
    assert_eq!(ended.sum::<u32>(), 13, "{usage}");
    gpu_figures_are_read_back(&lab, &id("gpu"), &id("mig"));
}

/// The lab gathers no GPU usage, so it is written into the rows of real steps.
fn gpu_figures_are_read_back(lab: &Lab, gpu: &str, mig: &str) {
    lab.sql(&format!(
        "USE slurm_acct_db;
        INSERT IGNORE INTO tres_table (creation_time, type, name) VALUES (0, 'gres', 'gpumem'), (0, 'gres', 'gpuutil');
        SET @memory = (SELECT id FROM tres_table WHERE name = 'gpumem'), @use = (SELECT id FROM tres_table WHERE name = 'gpuutil');
        UPDATE lab_job_table SET time_start = time_end - 200 WHERE id_job = {gpu};
        UPDATE lab_step_table s JOIN lab_job_table USING (job_db_inx)
          SET user_sec = 0, user_usec = 0, sys_sec = 0, sys_usec = 0,
            tres_usage_in_tot = CONCAT('1=0,2=1024,', @memory, '=0,', @use, '=0') WHERE id_job IN ({gpu}, {mig});
        UPDATE lab_step_table s JOIN lab_job_table USING (job_db_inx)
          SET user_sec = 290, user_usec = 900000, sys_sec = 9, sys_usec = 700000, tres_usage_in_max = '2=201326592',
            tres_usage_in_ave = '2=134217728', tres_usage_in_tot = CONCAT('2=268435456,', @memory, '=916455424,', @use, '=82')
          WHERE id_job = {gpu} AND id_step = 0"
    ));
    lab.out("restart slurmdbd; eventually 'sacctmgr -n show cluster'");
    let expected = format!(
        "Job ID: {gpu}
Cluster: lab
User/Group: root/root
State: COMPLETED (exit code 0)
Nodes: 1
Cores per node: 2

──────── CPU Metrics ────────
CPU Utilized: 00:05:01
CPU Efficiency: 75.25% of 00:06:40 core-walltime
Job Wall-clock time: 00:03:20
Memory Utilized: 256.00 MiB
Memory Efficiency: 12.50% of 2.00 GiB (2.00 GiB/node)
The task which had the largest memory consumption differs by 150.00% from the average task max memory consumption

──────── GPU Metrics ────────
Number of GPUs: 2
GPU Type: a100
Max GPU Utilization: 41%
Max GPU Memory Utilized: 874.00 MiB
NOTE: These are peaks, not averages. Utilization is per GPU, and memory is for all of them.

Advice: far less was used of the memory and time asked for; try sbatch --mem=512M --time=00:10:00"
    );
    assert_eq!(same(lab, "seff $gpu"), expected);
    let report = runs(lab, "$gpu $mig");
    assert_eq!(column(&report, "gpu_utilization"), json!([41.0, null]));
    assert_eq!(column(&report, "gpu_memory_bytes"), json!([916455424, null]));
    assert_eq!(column(&report, "gpus"), json!([2, 1]));
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn both_sources_agree_on_22_05() {
    both_sources_agree("22.05", "mysql-8.0");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn both_sources_agree_on_24_11() {
    both_sources_agree("24.11", "mariadb");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn both_sources_agree_on_26_05() {
    both_sources_agree("26.05", "mysql-8.4");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn the_source_is_chosen_safely_and_a_partial_view_is_pointed_out() {
    let lab = Lab::up("24.11", "remote");
    lab.out(
        "useradd ada; sacctmgr -i add account vision; sacctmgr -i add user ada account=vision
        run_job roots; run_job adas --uid=ada -o /dev/null; start_job long -o /dev/null
        ln -s slurmacct seff; ln -s slurmacct seff-array",
    );
    let as_ada = |command: &str| lab.sh(&format!("setpriv --reuid ada --regid ada --clear-groups /lab/{command}"));
    as_ada("seff 1").ok().says("Job ID: 1\nCluster: lab\n");
    as_ada("seff-array -c lab 1").ok().says("Job ID: 1\n");
    assert_eq!(as_ada("seff 999").exits(2).all(), "Job not found.\n");
    as_ada("seff").exits(1).says("Usage: seff");
    as_ada("seff 1x").exits(1).says("a job id looks like");
    as_ada("slurmacct seff 1 --source database").exits(1).says("slurmdbd.conf");
    as_ada("slurmacct usage --since 1h").ok().says("vision").says("root").never_says("warning");
    lab.sh("slurmacct seff 1 999").exits(1).says("Job ID: 1\n").says("job 999 was not found");
    lab.sh("slurmacct usage --slurm-conf /nowhere").exits(1).says("failed to read /nowhere");
    for source in ["sacct", "database"] {
        lab.sh(&format!("slurmacct usage -M nowhere --source {source}")).exits(1).says("no cluster named nowhere");
    }

    lab.out("echo PrivateData=jobs >>$ETC/slurmdbd.conf; restart slurmdbd; eventually 'sacctmgr -n show cluster'");
    as_ada("slurmacct usage --since 1h").ok().says("vision").never_says("root").says("PrivateData");
    as_ada("slurmacct seff").ok().says("adas").never_says("roots").says("PrivateData");
    as_ada("slurmacct seff 1").exits(1).says("PrivateData");
    lab.out("sacctmgr -i modify user ada set adminlevel=operator");
    as_ada("slurmacct usage --since 1h").ok().says("root").never_says("PrivateData");

    lab.sql(
        "USE slurm_acct_db;
        UPDATE lab_job_table SET id_job = 77, state = 1, time_end = 0, time_start = time_start - 7200 WHERE id_job = 1;
        UPDATE lab_job_table SET time_submit = time_submit - 90000, time_eligible = time_submit, time_start = time_submit,
          time_end = time_submit + 9, id_job = 3 WHERE id_job = 2",
    );
    lab.sh("slurmacct usage --since 1h").ok().says("for ever: 77. ");
    lab.sh("slurmacct seff 3").ok().says("An older job").says("RUNNING").never_says("ada");
    lab.sh("slurmacct seff 3 --until 2h").ok().says("Group: ada/").never_says("RUNNING");

    // A login that may only read, from a machine without Slurm, through the reader endpoint.
    let reader = "acct.cluster-ro-c1.us-east-1.rds.amazonaws.com";
    lab.script("serve").args([reader, "clusteradmin", crate::support::lab::PASSWORD]).output().unwrap();
    lab.sql("CREATE USER reader IDENTIFIED BY 'Lab0nlyPassw0rd'; GRANT SELECT ON slurm_acct_db.* TO reader");
    let remote = |flags: &str| {
        lab.sh(&format!(
            "mv $ETC/slurm.conf /lab; trap 'mv /lab/slurm.conf $ETC' EXIT
            slurmacct seff 77 --db-user reader --db-password-file password --db-ca ca.pem {flags}"
        ))
    };
    remote(&format!("--reader --db-host {}", reader.replace("-ro-", "-"))).ok().says("Job ID: 77");
    remote("--reader --db-host db.test").exits(2).says("Aurora");
    remote("--db-host wrong.test").exits(1).says("not valid for the host name");

    lab.out("sed -i /StorageParameters/d $ETC/slurmdbd.conf");
    lab.sh("slurmacct seff 77 --source database").exits(1).says("--db-ca");
    lab.sh("slurmacct seff 77 --db-ca ca.pem").ok().never_says("sacct,");
    lab.sh("slurmacct seff 77").ok().says("Reading through sacct").says("Job ID: 77");
}
