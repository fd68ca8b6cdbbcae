//! Submits the probe, and fetches its report.

use std::time::{Duration, Instant};

use super::FOLDER;
use crate::site::{ToolError, Tools};

const TOOL_LIMIT: Duration = Duration::from_secs(30);
/// Longer than the job's own limit.
const RUN_LIMIT: Duration = Duration::from_secs(420);

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error(transparent)]
    Tool(#[from] ToolError),
    #[error("job {job} did not start within {} s ({reason}), and was cancelled; try a longer --wait", patience.as_secs())]
    NeverStarted { job: String, patience: Duration, reason: String },
    #[error("job {job} ended before it had reported ({cause}); see `sacct --jobs {job}`")]
    Ended { job: String, cause: String },
}

/// What `Request::shape` takes.
pub async fn nodes(tools: Tools<'_>) -> Result<String, ToolError> {
    tools.run(&["sinfo", "--all", "--noheader", "--Node", "--format=%P|%G"], TOOL_LIMIT).await
}

pub struct ProbeJob<'a> {
    tools: Tools<'a>,
    pub id: String,
}

impl<'a> ProbeJob<'a> {
    pub async fn submit(tools: Tools<'a>, script: &str) -> Result<Self, ToolError> {
        Ok(Self { tools, id: tools.submit(&[], script, TOOL_LIMIT).await? })
    }

    /// `waiting` is told the job's state, or the reason why it is pending.
    pub async fn report(&self, patience: Duration, waiting: impl Fn(&str)) -> Result<String, ProbeError> {
        let host = self.first_node(patience, waiting).await?;
        let file = format!("{FOLDER}{}/report", self.id);
        let fetch = format!("until [ -e {file} ]; do sleep 0.2; done; cat {file}; rm {file}");
        let place = ["--jobid", &self.id, "--nodelist", &host, "--nodes=1", "--ntasks=1", "--chdir=/"];
        // With --overlap it takes nothing from the steps under test.
        let srun = [&["srun", "--job-name=report", "--overlap", "--gres=none"], &place[..], &["/bin/sh", "-c", &fetch]];
        let report = self.tools.run(&srun.concat(), RUN_LIMIT).await;
        report.map_err(|error| ProbeError::Ended { job: self.id.clone(), cause: error.to_string() })
    }

    async fn first_node(&self, patience: Duration, waiting: impl Fn(&str)) -> Result<String, ProbeError> {
        let (job, started) = (self.id.clone(), Instant::now());
        let squeue = ["squeue", "--noheader", "--states=all", "--format=%T|%B|%r", "--jobs", &self.id];
        loop {
            let listing = self.tools.run(&squeue, TOOL_LIMIT).await?;
            match listing.trim().splitn(3, '|').collect::<Vec<_>>()[..] {
                ["RUNNING", host, _] => {
                    waiting("running");
                    return Ok(host.to_owned());
                }
                ["PENDING" | "CONFIGURING", _, reason] if started.elapsed() > patience => {
                    return Err(ProbeError::NeverStarted { job, patience, reason: reason.to_owned() });
                }
                ["PENDING" | "CONFIGURING", _, reason] => waiting(&format!("pending ({reason})")),
                ref other => return Err(ProbeError::Ended { job, cause: other.first().unwrap_or(&"").to_string() }),
            }
            // The job waits half a minute for us, and slurmctld has others to serve.
            tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(250), Duration::from_secs(5)))
                .await;
        }
    }

    pub async fn cancel(&self) -> Result<(), ToolError> {
        self.tools.run(&["scancel", "--quiet", &self.id], TOOL_LIMIT).await.map(drop)
    }
}
