//! The checks: pure functions of the facts.

mod billing;
mod daemons;
mod database;
mod gpus;
mod grammar;
mod records;
mod slurm_conf;
mod slurmdbd_conf;
mod stack;

pub use database::login_verdict;

use super::facts::{DatabaseFacts, Facts};
use crate::database::probe::{Probe, Schema};
use crate::finding::Verdict;
use crate::site::live::Live;
use crate::slurm::config::Config;

pub struct Check {
    pub name: &'static str,
    /// Earlier checks whose failure would make this one meaningless.
    pub needs: &'static [&'static str],
    pub run: fn(&Facts) -> Outcome,
}

/// Why a check could not be made.
pub struct Skip(pub String);

pub type Outcome = Result<Verdict, Skip>;

const fn check(name: &'static str, needs: &'static [&'static str], run: fn(&Facts) -> Outcome) -> Check {
    Check { name, needs, run }
}

pub fn all() -> impl Iterator<Item = &'static Check> {
    let groups = [
        slurm_conf::CHECKS,
        slurmdbd_conf::CHECKS,
        database::CHECKS,
        gpus::CHECKS,
        daemons::CHECKS,
        records::CHECKS,
        billing::CHECKS,
        stack::CHECKS,
    ];
    groups.into_iter().flatten()
}

fn skip<T>(why: impl Into<String>) -> Result<T, Skip> {
    Err(Skip(why.into()))
}

/// The problems as one verdict, or `healthy` if there are none.
fn judge(problems: impl IntoIterator<Item = Verdict>, healthy: impl Into<String>) -> Outcome {
    Ok(Verdict::combined(problems).unwrap_or_else(|| Verdict::ok(healthy)))
}

impl Facts<'_> {
    fn slurmdbd_here(&self) -> Result<(), Skip> {
        match self.site.slurm.get("AccountingStorageHost") {
            Some(host) if !self.site.hosts_slurmdbd => {
                skip(format!("AccountingStorageHost is {host}, not this machine"))
            }
            _ => Ok(()),
        }
    }

    fn dbd(&self) -> Result<&Config, Skip> {
        self.slurmdbd_here()?;
        if self.site.dbd.is_denied() {
            skip("only root may read slurmdbd.conf; run with sudo")
        } else {
            Ok(&self.site.dbd)
        }
    }

    fn login(&self) -> Result<&DatabaseFacts, Skip> {
        self.dbd()?;
        self.database.as_ref().and_then(|facts| facts.as_ref().ok()).map_or(skip("no login was tried"), Ok)
    }

    fn server(&self) -> Result<&Probe, Skip> {
        self.login()?.probe.as_ref().or(skip("the login did not get that far"))
    }

    fn schema(&self) -> Result<&Schema, Skip> {
        self.server()?.schema.as_ref().map_or(skip("the schema does not exist"), Ok)
    }

    fn daemons(&self) -> Result<&Live, Skip> {
        self.live.as_ref().map_or(skip("the daemons were not asked"), Ok)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_check_needs_only_earlier_ones_and_is_documented() {
        let mut earlier = Vec::new();
        for check in super::all() {
            assert!(check.needs.iter().all(|need| earlier.contains(need)), "{}", check.name);
            assert!(include_str!("../../../docs/doctor.md").contains(&format!("`{}`", check.name)), "{}", check.name);
            earlier.push(check.name);
        }
    }
}
