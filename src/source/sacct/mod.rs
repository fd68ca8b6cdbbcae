//! Reads the records through Slurm's own tools, which need no login and obey PrivateData.

mod records;
mod slices;

use std::sync::Arc;
use std::time::Duration;

use records::Listing;

use super::{Fields, SourceError, View};
use crate::host::machine;
use crate::site::Site;
use crate::slurm::config::items;
use crate::slurm::job::Job;
use crate::slurm::job_id::JobId;
use crate::slurm::name::Name;
use crate::slurm::reports::RunningConfig;
use crate::slurm::state::State;

const LISTING_LIMIT: Duration = Duration::from_secs(900);
const QUESTION_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Sacct {
    site: Arc<Site>,
}

impl Sacct {
    pub fn new(site: Arc<Site>) -> Self {
        Self { site }
    }

    async fn show(&self, what: &[&str]) -> Result<String, SourceError> {
        Ok(self.site.tools().run(&[&["sacctmgr", "-nP", "show"], what].concat(), QUESTION_LIMIT).await?)
    }

    pub async fn clusters(&self) -> Result<Vec<Name>, SourceError> {
        Ok(self.show(&["cluster", "format=cluster"]).await?.lines().map(Name::from).collect())
    }

    pub async fn usage_factors(&self) -> Result<Vec<(Name, f64)>, SourceError> {
        let listing = self.show(&["qos", "withdeleted", "format=usagefactor,name"]).await?;
        let rows = listing.lines().filter_map(|line| line.split_once('|'));
        Ok(rows.filter_map(|(factor, name)| Some((name.into(), factor.parse().ok()?))).collect())
    }

    pub async fn view(&self) -> Result<View, SourceError> {
        if self.site.machine.is_root {
            return Ok(View::Whole);
        }
        let user = machine::user_name(nix::unistd::geteuid().as_raw());
        let about = ["user", &format!("name={user}"), "format=adminlevel"];
        let (config, level) = tokio::try_join!(self.show(&["config"]), self.show(&about))?;
        let config = RunningConfig::parse(&config);
        let hides_jobs = config.get("PrivateData").is_some_and(|list| items(list).any(|item| item == "jobs"));
        let is_slurm = config.get("SlurmUser").is_some_and(|named| named.split('(').next() == Some(&user));
        Ok(match () {
            () if is_slurm || matches!(level.trim(), "Operator" | "Administrator") => View::Whole,
            () if hides_jobs => View::Narrowed,
            () if config.is_slurmdbds() => View::Whole,
            () => View::Unknown,
        })
    }

    /// Whether the caller is shown a recent job that is not theirs, without being a coordinator.
    pub async fn shows_strangers(&self) -> Result<bool, SourceError> {
        let uid = nix::unistd::geteuid().as_raw();
        let about = ["user", "withcoord", &format!("name={}", machine::user_name(uid)), "format=coordinators"];
        if !self.show(&about).await?.trim().is_empty() {
            return Ok(false);
        }
        for since in ["--starttime=now-1hours", "--starttime=now-7days"] {
            let uids = self.site.tools().run(&["sacct", "-anXP", "--format=uid", since], QUESTION_LIMIT).await?;
            if uids.lines().any(|listed| listed.parse().is_ok_and(|listed: u32| listed != uid)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn find(&self, cluster: Name, ids: &[JobId], fields: Fields) -> Result<Vec<Job>, SourceError> {
        let mut jobs = self.list_ids(cluster, ids, fields, &[]).await?;
        // A task that has not started has no row of its own, only a place in its array's.
        let lacks_row = |id: &&JobId| matches!(id, JobId::Task { .. }) && !jobs.iter().any(|job| job.answers_to(**id));
        let arrays: Vec<JobId> = ids.iter().filter(lacks_row).map(|id| JobId::Whole(id.family())).collect();
        jobs.extend(self.list_ids(cluster, &arrays, fields.difference(Fields::USED), &[]).await?);
        jobs.retain(|job| job.state != State::REVOKED && ids.iter().any(|id| job.answers_to(*id)));
        Ok(jobs)
    }

    async fn list_ids(
        &self,
        cluster: Name,
        ids: &[JobId],
        fields: Fields,
        options: &[String],
    ) -> Result<Vec<Job>, SourceError> {
        let mut jobs = Vec::new();
        for list in super::lists(ids) {
            jobs.extend(self.list(cluster, fields, [options, &[format!("--jobs={list}")]].concat(), true).await?);
        }
        Ok(jobs)
    }

    /// A cluster without a name is the one that Slurm's tools choose by themselves.
    async fn list(
        &self,
        cluster: Name,
        fields: Fields,
        options: Vec<String>,
        with_held: bool,
    ) -> Result<Vec<Job>, SourceError> {
        let listing = Listing::new(fields);
        let is_local = cluster.is_empty() || *cluster == self.site.cluster();
        let place = if is_local { "--local".to_owned() } else { format!("--clusters={cluster}") };
        let words = [vec!["sacct".to_owned(), place], listing.options(), options].concat();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        listing.parse(&self.site.tools().run(&words, LISTING_LIMIT).await?, with_held)
    }
}
