//! What a run costs.

use foldhash::HashMap;

use crate::slurm::job::Job;
use crate::slurm::name::Name;

/// A QOS's usage factor in millionths, which is as exactly as sacctmgr shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor(u64);

const MILLION: u64 = 1_000_000;

impl Factor {
    /// Slurm stores "not set" as one of its largest 32-bit numbers.
    fn new(factor: f64) -> Self {
        Self(if (0.0..4e9).contains(&factor) { (factor * MILLION as f64).round() as u64 } else { MILLION })
    }

    /// `Display` shows the result without a fraction if it is whole.
    pub fn get(self) -> f64 {
        self.0 as f64 / MILLION as f64
    }
}

/// Today's usage factors, by QOS.
#[derive(Clone, Default)]
pub struct Factors(HashMap<Name, Factor>);

impl FromIterator<(Name, f64)> for Factors {
    fn from_iter<I: IntoIterator<Item = (Name, f64)>>(factors: I) -> Self {
        Self(factors.into_iter().map(|(qos, factor)| (qos, Factor::new(factor))).collect())
    }
}

impl Factors {
    pub fn of(&self, qos: Name) -> Factor {
        self.0.get(&qos).copied().unwrap_or(Factor(MILLION))
    }

    /// In billing-minutes, with suspensions counted and halves rounded up. `None` unless the run started and ended.
    pub fn cost(&self, job: &Job) -> Option<u64> {
        let seconds = (job.end? - job.start?).max(0) as u64;
        let factor = self.of(job.qos).0;
        let scaled = u128::from(job.resources.billing.saturating_mul(seconds)) * u128::from(factor);
        Some(((scaled + u128::from(30 * MILLION)) / u128::from(60 * MILLION)).try_into().unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::resources::Resources;

    #[test]
    fn halves_round_away_from_zero() {
        for (billing, seconds, factor, cost) in
            [(4, 188, 1.0, 13), (1, 30, 1.0, 1), (1, 150, 1.0, 3), (1, 29, 1.0, 0), (5, 180, 0.7, 11), (9, 99, 0.0, 0)]
        {
            let resources = Resources { billing, ..Resources::default() };
            let job = Job { start: Some(10), end: Some(10 + seconds), qos: "q".into(), resources, ..Job::default() };
            assert_eq!(Factors::from_iter([("q".into(), factor)]).cost(&job), Some(cost));
            assert_eq!(Factors::default().cost(&Job { start: None, ..job }), None);
        }
    }
}
