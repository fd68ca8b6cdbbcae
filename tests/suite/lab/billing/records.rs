//! Real jobs, on each Slurm and through both sources.

use serde_json::{Value, json};

use crate::support::receiver::{BillingLab, bodies};

const JOBS: &str = "
    sacctmgr -iQ add qos dear usagefactor=1.5; sacctmgr -iQ add account '@team'
    sacctmgr -iQ add user root account='@team' qos=normal,dear; sacctmgr -iQ modify user root set qos=normal,dear
    sed -i '/^PartitionName/s/$/ TRESBillingWeights=CPU=60/' $ETC/slurm.conf
    printf 'AccountingStorageEnforce=associations,qos\n' >>$ETC/slurm.conf; restart slurmctld; eventually sinfo
    follow
    start_job gpu -A '@team' --qos dear --gres gpu:a100:2 -c 2 --mem 1500; start_job again; start_job paused
    id() { squeue -h -n $1 -o %i; }
    sbatch -Q --array 1-2 --wrap 'exit 3'; sbatch -Q -H -J never --wrap true; scancel -n never
    scontrol suspend $(id paused); sleep 2; scontrol resume $(id paused)
    scontrol requeue $(id again); eventually 'squeue -h -n again -t PD | grep .'
    scontrol update job $(id again) StartTime=now; finish gpu; finish paused; finish again";

fn bills_real_jobs(slurm: &str, accounting: &str) {
    let lab = BillingLab::up(slurm, accounting);
    lab.out(JOBS);
    let requests = lab.expect(6);
    lab.out("end_sender TERM");
    assert_eq!((bodies(&requests).len(), lab.take().len()), (6, 0));

    let exported = lab.out("slurmacct billing export --since 1h --source database");
    assert_eq!(lab.out("slurmacct billing export --since 1h --source sacct"), exported);
    let (mut lines, mut posted) = (Vec::from_iter(exported.lines()), Vec::from_iter(bodies(&requests).into_values()));
    lines.sort_unstable();
    posted.sort_unstable();
    assert_eq!(lines, posted);
    lab.sh("send --since 1h --source sacct --state-dir other").ok();
    assert_eq!(bodies(&lab.take()), bodies(&requests));

    let records: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let states: Vec<_> = records.iter().map(|record| format!("{} {}", record["job_id"], record["state"])).collect();
    let expected = ["1 COMPLETED", "2 COMPLETED", "2 REQUEUED", "3 COMPLETED", "4 FAILED"];
    assert_eq!(states.iter().take(5).map(|state| state.replace('"', "")).collect::<Vec<_>>(), expected);
    let times = lab.out("SLURM_TIME_FORMAT=%s sacct -nXP -j 1,3 -o start,end | tr '|\n' '  '");
    let times: Vec<u64> = times.split(' ').map(|time| time.parse().unwrap()).collect();
    let seconds = times[1] - times[0];
    let gpu = json!({"job_id": 1, "user_id": 0, "cluster": "lab", "partition": "main", "state": "COMPLETED",
        "allocated_ressources": {"cpu": 2, "mem": 1500, "gpu": 2}, "time_start": times[0], "job_duration": seconds,
        "cost_tier": {"name": "dear", "facotr": 1.5}, "total_cost": 3 * seconds});
    assert_eq!(lines[0], gpu.to_string());
    assert_eq!(records[3]["job_duration"], times[3] - times[2]);

    let total: u64 = records.iter().map(|record| record["total_cost"].as_u64().unwrap()).sum();
    let column = |csv: &str, name: &str| -> Vec<String> {
        let place = csv.lines().next().unwrap().split(',').position(|heading| heading == name).unwrap();
        csv.lines().skip(1).map(|line| line.split(',').nth(place).unwrap().to_owned()).collect()
    };
    let sum = |cells: Vec<String>| cells.iter().map(|cell| cell.parse::<u64>().unwrap()).sum::<u64>();
    assert_eq!(sum(column(&lab.out("slurmacct usage --since 1h --format csv"), "cost")), total);
    for layout in ["v1", "v2"] {
        let csv = lab.out(&format!("slurmacct billing export --since 1h --format csv --layout {layout}"));
        assert_eq!(sum(column(&csv, "total_cost")), total);
        assert!(column(&csv, "factor").contains(&"1.5".into()) && column(&csv, "factor").contains(&"1".into()));
        assert_eq!(csv.contains(",'@team,"), layout == "v2", "{csv}");
    }
    lab.sh("slurmacct billing export --since 1h --layout v2").ok().says(r#""user_id":0,"account":"@team","#);

    let as_user = "setpriv --reuid nobody --regid nogroup --clear-groups /lab/slurmacct billing";
    assert_eq!(lab.out(&format!("{as_user} export --since 1h")), exported);
    lab.out("echo PrivateData=jobs >>$ETC/slurmdbd.conf; restart slurmdbd; eventually 'sacctmgr show cluster'");
    lab.sh(&format!("{as_user} export --since 1h")).exits(4).says("PrivateData");
    lab.sh(&format!("{as_user} send --endpoint $ENDPOINT --since 1h --state-dir own")).exits(4).says("PrivateData");
    lab.sh(&format!("{as_user} status")).exits(1).says("sudo");
    assert_eq!(lab.out("slurmacct billing export --since 1h --source sacct"), exported);
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn bills_real_jobs_on_22_05() {
    bills_real_jobs("22.05", "local");
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn bills_real_jobs_on_26_05_with_mysql() {
    bills_real_jobs("26.05", "remote");
}
