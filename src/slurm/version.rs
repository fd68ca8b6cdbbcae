//! A Slurm release series.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8, pub u8);

impl Version {
    pub const OLDEST: Self = Self(22, 5);

    /// Whether we have this release's list of keys.
    pub fn is_known(self) -> bool {
        (Self::OLDEST..=Self(26, 5)).contains(&self)
    }

    pub fn gathers_gpu_usage(self) -> bool {
        self >= Self(23, 2)
    }

    pub fn checks_mode_of_includes(self) -> bool {
        self >= Self(23, 2)
    }

    /// Whether `scontrol reconfigure` has the daemons start afresh, so that any setting can change.
    pub fn restarts_on_reconfigure(self) -> bool {
        self >= Self(23, 11)
    }

    /// Before this, an id in slurmctld's state is fatal with a database that has never seen the cluster.
    pub fn hands_cluster_id_to_new_database(self) -> bool {
        self >= Self(25, 11)
    }

    /// Whether slurmdbd.conf may be root's, and 0640.
    pub fn relaxes_dbd_conf_access(self) -> bool {
        self >= Self(25, 11)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a Slurm version such as 24.11")]
pub struct NotAVersion(String);

impl FromStr for Version {
    type Err = NotAVersion;

    /// Takes `24.11`, `24.11.5`, or what `slurmctld -V` prints.
    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        let mut numbers = text.split_whitespace().last().unwrap_or_default().split('.').map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(year)), Some(Ok(month @ 1..=12))) => Ok(Self(year, month)),
            _ => Err(NotAVersion(text.trim().to_owned())),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:02}", self.0, self.1)
    }
}
