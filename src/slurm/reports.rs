//! Reads what Slurm's tools print and what its daemons keep.

use std::collections::BTreeMap;

/// The output of `scontrol show config` or `sacctmgr show config`.
#[derive(Clone, Default)]
pub struct RunningConfig(BTreeMap<String, String>);

impl RunningConfig {
    pub fn parse(text: &str) -> Self {
        let mut values = BTreeMap::new();
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            // sacctmgr prints the daemon's own settings last.
            values.insert(key.trim().to_owned(), value.trim().to_owned());
        }
        Self(values)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !matches!(*value, "" | "(null)"))
    }

    /// In place of slurmdbd's settings, Slurm 26.05 prints the client's own.
    pub fn is_slurmdbds(&self) -> bool {
        self.get("StorageType") == Some("accounting_storage/mysql")
    }

    /// How many records slurmctld holds for slurmdbd before it drops some.
    pub fn queue_limit(&self) -> u32 {
        const SLURMS_MINIMUM: u32 = 10_000;
        self.get("MaxDBDMsgs").and_then(|limit| limit.parse().ok()).unwrap_or(SLURMS_MINIMUM)
    }
}

/// The number of records waiting for slurmdbd, from `sdiag`.
pub fn queue_size(sdiag: &str) -> Option<u32> {
    sdiag.lines().find_map(|line| line.strip_prefix("DBD Agent queue size:"))?.trim().parse().ok()
}

/// The clusters whose slurmctld has announced itself, from `sacctmgr -nP show cluster format=cluster,controlport`.
pub fn registered_clusters(listing: &str) -> Vec<String> {
    let rows = listing.lines().filter_map(|line| line.split_once('|'));
    rows.filter(|(_, port)| !matches!(*port, "" | "0")).map(|(name, _)| name.to_owned()).collect()
}

/// Job ids from `sacctmgr -nP show runawayjobs`, which wraps them in a notice and a question.
pub fn runaway_jobs(listing: &str) -> Vec<u32> {
    listing.lines().filter_map(|line| line.split_once('|')?.0.parse().ok()).collect()
}

/// The file `clustername` in slurmctld's state: `name`, or `name|id` from 24.11.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedIdentity {
    pub name: String,
    pub id: Option<u16>,
}

impl SavedIdentity {
    pub fn parse(text: &str) -> Self {
        let (name, id) = text.split_once('|').unwrap_or((text, ""));
        Self { name: name.trim().to_owned(), id: id.trim().parse().ok().filter(|&id| id != 0) }
    }
}

/// The line of a daemon's log that best explains why it is not serving.
pub fn last_complaint(log: &str) -> Option<&str> {
    let is_error = |line: &&str| line.contains("error:") && !line.contains("not recommended values");
    let newest_first = || log.lines().rev();
    newest_first()
        .find(|line| line.contains("fatal:"))
        .or_else(|| newest_first().find(|line| is_login_failure(line)))
        .or_else(|| newest_first().find(is_error))
        .or_else(|| newest_first().next())
}

/// slurmdbd stays up and retries for ever after this.
pub fn is_login_failure(line: &str) -> bool {
    line.contains("mysql_real_connect failed")
}
