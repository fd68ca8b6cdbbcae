//! Reports over a generated year, which takes many slices to read.

use std::process::Command;

use serde_json::Value;

use super::reports::same;
use crate::support::lab::Lab;
use crate::support::run::{Run, in_repository};

const YEAR: &str = "--since 2024 --until 2025";

fn total(lab: &Lab, window: &str) -> Value {
    lab.sh(&format!("slurmacct usage {window} --format json")).ok().json()["total"].clone()
}

#[test]
#[ignore = "needs the lab; run tests/run.sh"]
fn a_year_adds_up() {
    let lab = Lab::up("24.11", "remote");
    let mut fill = Command::new(in_repository("benches/history.py"));
    fill.arg(lab.path("..")).args(["lab", "12000", "--year", "2024"]).run().ok();
    // More suspensions, so that some span midnight, and rows out of order, as after a held job or an upgrade.
    lab.sql(
        "USE slurm_acct_db;
        INSERT INTO lab_suspend_table (job_db_inx, id_assoc, time_start, time_end)
          SELECT job_db_inx, id_assoc, time_start + 600, time_end - 600 FROM lab_job_table
          WHERE time_start > 0 AND time_suspended = 0 AND time_end - time_start > 9000;
        UPDATE lab_job_table SET time_suspended = time_end - time_start - 1200
          WHERE time_start > 0 AND time_suspended = 0 AND time_end - time_start > 9000;
        UPDATE lab_job_table SET job_db_inx = job_db_inx + (1 << 61) WHERE job_db_inx % 50 = 0 OR job_db_inx > 9000;
        UPDATE lab_step_table SET job_db_inx = job_db_inx + (1 << 61) WHERE job_db_inx % 50 = 0 OR job_db_inx > 9000;
        UPDATE lab_suspend_table SET job_db_inx = job_db_inx + (1 << 61) WHERE job_db_inx % 50 = 0 OR job_db_inx > 9000;
        UPDATE lab_step_table SET user_usec = 0, sys_usec = 0;
        UPDATE lab_job_table SET job_name = CONCAT('<script>', job_name);
        UPDATE lab_job_table SET id_assoc = 0, account = '<i>&amp;' WHERE id_user = 20000",
    );

    let listed = same(&lab, &format!("seff {YEAR} --format csv"));
    assert_eq!(listed.lines().count(), 1 + 12000);
    let by_day = same(&lab, "usage --since 2024-03 --until 2024-05 --by day,user,gpu-type --format csv");
    assert!(by_day.starts_with("day,user,gpu-type,jobs,cpu_hours,gpu_hours,billing_hours,cost\n2024-03-01,"));
    let chosen = same(&lab, &format!("seff {YEAR} --user u001,u002 --partition gpu --state failed,cd --format csv"));
    let is_chosen = |line: &&str| {
        [[",u001,", ",u002,"], [",gpu,"; 2], [",FAILED,", ",COMPLETED,"]]
            .iter()
            .all(|any| any.iter().any(|it| line.contains(it)))
    };
    assert_eq!(chosen.lines().skip(1).collect::<Vec<_>>(), listed.lines().filter(is_chosen).collect::<Vec<_>>());

    let year = total(&lab, YEAR);
    let halves = [total(&lab, "-S 2024 -E '2024-04-17 13:07'"), total(&lab, "-S '2024-04-17 13:07' -E 2025")];
    let in_sql = lab.sql(
        "SELECT COUNT(*), SUM(ROUND(CAST(SUBSTRING_INDEX(SUBSTRING_INDEX(tres_alloc, ',5=', -1), ',', 1) AS DECIMAL)
          * (time_end - time_start) * CAST(usage_factor AS DECIMAL(9, 6)) / 60))
        FROM slurm_acct_db.lab_job_table JOIN slurm_acct_db.qos_table ON id = id_qos WHERE time_start > 0",
    );
    assert_eq!(format!("{}\t{}", year["jobs"], year["cost"]), in_sql);
    for key in ["jobs", "cost"] {
        assert_eq!(year[key], halves.iter().map(|half| half[key].as_u64().unwrap()).sum::<u64>());
    }
    let amount = total(&lab, &format!("{YEAR} --price 0.01"))["amount"].as_f64().unwrap();
    assert_eq!(year["cost"], (amount * 100.0).round() as u64);

    hours_equal_sreports(&lab);
    tables_are_sorted_and_cut(&lab);
    let page = lab.out(&format!("slurmacct usage {YEAR} --html page.html >/dev/null; cat page.html"));
    for text in ["Top accounts", "h100", "2024-12", "&lt;i&gt;&amp;amp;", "&lt;script&gt;"] {
        assert!(page.contains(text), "{text} is not in {page}");
    }
    assert!(!page.contains("<script") && !page.contains("<i>") && !page.contains("://"), "{page}");
}

fn hours_equal_sreports(lab: &Lab) {
    let (since, until) = ("2024-04-10", "2024-04-14");
    let rolled_up = lab.out(&format!(
        "sacctmgr -i rollup {since} {until} >/dev/null
        sreport -nP -t seconds -T cpu,gres/gpu,billing cluster UserUtilizationByAccount start={since} end={until} \
          format=login,tresname,used | grep -v '|0$' | sort"
    ));
    let report: Value =
        serde_json::from_str(&same(lab, &format!("usage -S {since} -E {until} --by user --format json"))).unwrap();
    let mut ours = Vec::new();
    // sreport knows only the jobs that have an association.
    for row in report["rows"].as_array().unwrap().iter().filter(|row| row["user"] != "20000") {
        for (name, key) in [("billing", "billing_hours"), ("cpu", "cpu_hours"), ("gres/gpu", "gpu_hours")] {
            let seconds = (row[key].as_f64().unwrap() * 3600.0).round();
            ours.extend((seconds > 0.0).then(|| format!("{}|{name}|{seconds}", row["user"].as_str().unwrap())));
        }
    }
    assert!(ours.len() > 50);
    assert_eq!(ours.join("\n"), rolled_up);
}

fn tables_are_sorted_and_cut(lab: &Lab) {
    let shares = |flags: &str| {
        let report = lab.sh(&format!("slurmacct seff {YEAR} --format json {flags}")).ok().json();
        let jobs = report["jobs"].as_array().unwrap().iter();
        jobs.map(|job| job["memory_efficiency"].as_f64().unwrap_or(f64::MAX)).collect::<Vec<_>>()
    };
    let mut all = shares("");
    assert_eq!(shares("--limit 7"), all[..7]);
    all.sort_by(f64::total_cmp);
    assert_eq!(shares("--sort memory"), all);
    assert_eq!(shares("--sort memory --limit 7"), all[..7]);
    assert_eq!(shares("--sort memory --reverse --limit 1"), [*all.iter().rfind(|share| **share < f64::MAX).unwrap()]);
    let wasteful = lab.out(&format!("slurmacct seff {YEAR} --sort waste --limit 3"));
    assert!(wasteful.contains("TIMEOUT") && wasteful.contains("Advice for "), "{wasteful}");
    lab.sh(&format!("set -o pipefail; slurmacct seff {YEAR} | head -n 2")).ok().never_says("error");
    assert_eq!(lab.sh("slurmacct seff -S 2020 -E 2021 --format json").ok().json()["jobs"], serde_json::json!([]));
}
