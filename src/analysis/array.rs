//! An array as a whole.

use super::advice::Advice;
use super::efficiency::Efficiency;
use super::runs;
use crate::slurm::job::Job;
use crate::slurm::state::State;

const WORST: usize = 5;

/// How one percentage is spread over the tasks in which it was measured.
#[derive(Default)]
pub struct Spread {
    /// By tens of percent. The last also takes those above 100.
    pub bins: [u64; 10],
    sum: f64,
}

impl Spread {
    fn of(shares: impl Iterator<Item = f64>) -> Self {
        shares.fold(Self::default(), |mut spread, share| {
            spread.bins[((share / 10.0) as usize).min(9)] += 1;
            spread.sum += share;
            spread
        })
    }

    pub fn count(&self) -> u64 {
        self.bins.iter().sum()
    }

    pub fn average(&self) -> Option<f64> {
        Some(self.count()).filter(|count| *count > 0).map(|count| self.sum / count as f64)
    }
}

/// Of the last run of each task, if it has run and ended.
pub struct Summary<'a> {
    pub finished: Vec<(&'a Job, Efficiency)>,
    pub cpu: Spread,
    pub memory: Spread,
    pub time: Spread,
    pub gpu: Spread,
}

impl<'a> Summary<'a> {
    pub fn of(runs: &'a [Job], now: i64) -> Self {
        let ended = runs::latest(runs).into_iter().filter(|run| run.start.is_some() && run.end.is_some());
        let finished: Vec<_> = ended.map(|run| (run, Efficiency::of(run, now))).collect();
        let spread =
            |share: fn(&Efficiency) -> Option<f64>| Spread::of(finished.iter().filter_map(|(_, used)| share(used)));
        let [cpu, memory, time, gpu] =
            [spread(|it| it.cpu), spread(|it| it.memory), spread(|it| it.time), spread(|it| it.gpu)];
        Self { finished, cpu, memory, time, gpu }
    }

    pub fn average(&self, amount: impl Fn(&Efficiency) -> Option<u64>) -> Option<u64> {
        let amounts = self.finished.iter().filter_map(|(_, used)| amount(used));
        let (sum, count) = amounts.fold((0u128, 0), |(sum, count), amount| (sum + u128::from(amount), count + 1));
        sum.checked_div(count).map(|average| average as u64)
    }

    /// The most wasteful first.
    pub fn worst(&self) -> Vec<&'a Job> {
        let mut ranked: Vec<_> = self.finished.iter().filter_map(|(run, used)| Some((used.waste()?, *run))).collect();
        ranked.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        ranked.into_iter().take(WORST).map(|(_, run)| run).collect()
    }

    /// What would have suited every task. There is none if one ran out of memory.
    pub fn advice(&self) -> Option<Advice> {
        let telling = [State::COMPLETED, State::TIMEOUT, State::OUT_OF_MEMORY];
        let runs = self.finished.iter().filter(|(run, used)| telling.contains(&run.state) && used.elapsed > 0);
        runs.map(|(run, used)| Advice::of(run, used)).reduce(|all, one| all?.and(one?))?
    }
}
