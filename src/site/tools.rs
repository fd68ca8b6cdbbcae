//! Runs Slurm's own commands.

use std::time::Duration;

use super::Installation;
use crate::host::process::{self, Command, ProcessError};
use crate::slurm::reports::{self, RunningConfig};
use crate::slurm::secrets::Secrets;

/// Times in seconds and ranges in full. Without a zone, the tools look at /etc/localtime for each time that they print.
const SET_VARIABLES: [(&str, &str); 3] = [("SLURM_TIME_FORMAT", "%s"), ("SLURM_BITSTR_LEN", "0"), ("TZ", "UTC0")];
const KEPT_VARIABLES: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "SLURM_CONF_SERVER"];

#[derive(Clone, Copy)]
pub struct Tools<'a> {
    pub(super) installation: &'a Installation,
    pub(super) secrets: &'a Secrets,
}

/// Free of passwords, which Slurm's messages can quote.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(String);

impl Tools<'_> {
    pub async fn run(self, words: &[&str], limit: Duration) -> Result<String, ToolError> {
        self.answering("", words, limit).await?.map_err(|error| self.scrubbed(&error))
    }

    /// Submits a batch job whose output is of no interest, and returns its id.
    pub async fn submit(self, options: &[&str], script: &str, limit: Duration) -> Result<String, ToolError> {
        let sbatch = [&["sbatch", "--parsable", "--output=/dev/null", "--chdir=/"], options].concat();
        let printed = self.answering(script, &sbatch, limit).await?.map_err(|error| self.scrubbed(&error))?;
        Ok(printed.trim().split(';').next().unwrap_or_default().to_owned())
    }

    async fn answering(
        self,
        input: &str,
        words: &[&str],
        limit: Duration,
    ) -> Result<Result<String, ProcessError>, ToolError> {
        let program =
            self.installation.program(words[0]).ok_or_else(|| ToolError(format!("{} was not found", words[0])))?;
        let mut command = Command::new(program);
        // Variables such as SACCT_FORMAT and SLURM_CLUSTERS would change the answers.
        let kept = std::env::vars_os().filter(|(name, _)| KEPT_VARIABLES.iter().any(|kept| name == kept));
        command.args(&words[1..]).env_clear().envs(kept).envs(SET_VARIABLES);
        // Without the file, the tools ask the controller for it.
        if self.installation.slurm_conf.exists() {
            command.env("SLURM_CONF", &self.installation.slurm_conf);
        }
        Ok(process::run(&mut command, input, limit).await)
    }

    fn scrubbed(self, error: &ProcessError) -> ToolError {
        let said = self.secrets.scrub(&error.to_string());
        ToolError(said.lines().take(2).collect::<Vec<_>>().join("; "))
    }

    /// A real query, since `sacctmgr ping` says UP even with no database behind it.
    pub async fn registered_clusters(self, limit: Duration) -> Result<Vec<String>, ToolError> {
        let listing = self.run(&["sacctmgr", "-nP", "show", "cluster", "format=cluster,controlport"], limit).await?;
        Ok(reports::registered_clusters(&listing))
    }

    pub async fn running_config(self, limit: Duration) -> Result<RunningConfig, ToolError> {
        Ok(RunningConfig::parse(&self.run(&["scontrol", "show", "config"], limit).await?))
    }

    pub async fn queue_size(self, limit: Duration) -> Result<u32, ToolError> {
        reports::queue_size(&self.run(&["sdiag"], limit).await?)
            .ok_or_else(|| ToolError("sdiag shows no queue size".into()))
    }

    /// Each partition that is up, with the generic resources of one kind of its nodes.
    pub async fn partitions(self, limit: Duration) -> Result<Vec<(String, String)>, ToolError> {
        let listing = self.run(&["sinfo", "--all", "--noheader", "--format=%R|%G"], limit).await?;
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once('|'))
            .map(|(name, gres)| (name.into(), gres.into()))
            .collect())
    }

    /// The raw id and the submit time of each job that slurmctld knows, also those that have just ended.
    pub async fn known_jobs(self, limit: Duration) -> Result<Vec<(u32, i64)>, ToolError> {
        let listing = self.run(&["squeue", "--all", "--noheader", "--states=all", "--format=%A %V"], limit).await?;
        let rows = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(rows.filter_map(|(id, submit)| Some((id.parse().ok()?, submit.parse().ok()?))).collect())
    }

    pub async fn runaway_jobs(self, limit: Duration) -> Result<Vec<u32>, ToolError> {
        // It offers to repair them, and may count the refusal as a failure.
        match self.answering("n\n", &["sacctmgr", "-nP", "show", "runawayjobs", "format=id,state"], limit).await? {
            Ok(listing) => Ok(reports::runaway_jobs(&listing)),
            Err(ProcessError::Failed { stdout, .. }) if stdout.contains('|') => Ok(reports::runaway_jobs(&stdout)),
            Err(error) => Err(self.scrubbed(&error)),
        }
    }
}
