//! Submits a tiny job and follows it into the database.

use std::time::{Duration, Instant};

use crate::finding::Verdict;
use crate::site::live::Live;
use crate::site::{Site, ToolError};
use crate::slurm::config::items;
use crate::slurm::tres::{self, Gpus};

const TOOL_LIMIT: Duration = Duration::from_secs(10);

pub async fn fly(site: &Site, live: &Live, patience: Duration) -> Verdict {
    let has_gpus = |gres: &str| {
        let mut gpus = Gpus::default();
        gpus.add_gres_list(gres);
        gpus.any
    };
    let gpu_partition =
        live.partitions.iter().find(|(_, gres)| has_gpus(gres)).map(|(name, _)| format!("--partition={name}"));
    let mut sbatch = vec!["--job-name=slurmacct-canary", "--time=1", "--no-requeue"];
    sbatch.extend(gpu_partition.iter().flat_map(|partition| [partition.as_str(), "--gres=gpu:1"]));
    let job = match site.tools().submit(&sbatch, "#!/bin/sh\nexit 0\n", TOOL_LIMIT).await {
        Ok(job) => job,
        Err(error) => {
            return Verdict::fail(error.to_string(), "run `slurmacct doctor --canary` as a user who may submit jobs");
        }
    };
    let verdict = tokio::select! {
        verdict = follow(site, &job, gpu_partition.is_some(), patience) => verdict,
        _ = tokio::signal::ctrl_c() => Ok(Verdict::skipped(format!("interrupted; job {job} was cancelled"))),
    };
    // It fails for a job that has ended, which is the usual case.
    let _ = site.tools().run(&["scancel", "--quiet", &job], TOOL_LIMIT).await;
    verdict.unwrap_or_else(|error| {
        Verdict::fail(format!("job {job} could not be followed: {error}"), "run `slurmacct doctor` again")
    })
}

async fn follow(site: &Site, job: &str, wants_gpu: bool, patience: Duration) -> Result<Verdict, ToolError> {
    let (tools, started) = (site.tools(), Instant::now());
    while started.elapsed() < patience {
        // Without a start time, sacct would show an older job of the same id until ours arrives.
        let sacct = [
            "sacct",
            "-nPX",
            "--jobs",
            job,
            "--starttime=now-1hour",
            "--name=slurmacct-canary",
            "--format=state,alloctres",
        ];
        let record = tools.run(&sacct, TOOL_LIMIT).await?;
        match record.lines().last().and_then(|line| line.split_once('|')) {
            None | Some(("PENDING" | "RUNNING", _)) => tokio::time::sleep(Duration::from_millis(250)).await,
            Some((state, resources)) => return Ok(judge(job, state, resources, wants_gpu)),
        }
    }
    let waiting = tools
        .run(&["squeue", "--noheader", "--states=PENDING,CONFIGURING", "--format=%r", "--jobs", job], TOOL_LIMIT)
        .await;
    let seconds = patience.as_secs();
    Ok(match waiting.unwrap_or_default().trim() {
        "" => Verdict::fail(
            format!("job {job} was not in the database as finished after {seconds} s"),
            "look for errors with: journalctl -u slurmdbd -u slurmctld",
        ),
        reason => Verdict::warn(
            format!("job {job} did not start within {seconds} s ({reason}), and was cancelled"),
            "try again when a node is free, or with a longer --canary-wait",
        ),
    })
}

fn judge(job: &str, state: &str, resources: &str, wants_gpu: bool) -> Verdict {
    let detail = format!("job {job} was recorded as {state} with {resources}");
    if wants_gpu && !items(resources).any(|item| item.starts_with(tres::GPU)) {
        Verdict::fail(
            format!("{detail}, without its GPU"),
            "add gres/gpu to AccountingStorageTRES, and restart slurmctld",
        )
    } else if state == "COMPLETED" {
        Verdict::ok(detail)
    } else {
        Verdict::warn(detail, format!("accounting works; see why the job failed with: scontrol show job {job}"))
    }
}
