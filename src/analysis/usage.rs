//! Hours and cost, added up by keys.

use std::ops::AddAssign;

use foldhash::HashMap;
use jiff::tz::TimeZone;

use super::cost::Factors;
use crate::slurm::job::Job;
use crate::slurm::name::Name;
use crate::window::{self, Period, Window};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Key {
    Account,
    User,
    Partition,
    Qos,
    #[value(alias = "gpu_type")]
    GpuType,
    State,
    Cluster,
    Day,
    Month,
}

impl Key {
    pub fn name(self) -> &'static str {
        ["account", "user", "partition", "qos", "gpu-type", "state", "cluster", "day", "month"][self as usize]
    }
}

/// The type of GPUs that AccountingStorageTRES does not list by type.
pub const UNTYPED: &str = "untyped";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// Runs that ended.
    pub jobs: u64,
    pub cpu_seconds: u64,
    pub gpu_seconds: u64,
    pub billing_seconds: u64,
    pub cost: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        self.jobs += more.jobs;
        self.cpu_seconds = self.cpu_seconds.saturating_add(more.cpu_seconds);
        self.gpu_seconds = self.gpu_seconds.saturating_add(more.gpu_seconds);
        self.billing_seconds = self.billing_seconds.saturating_add(more.billing_seconds);
        self.cost = self.cost.saturating_add(more.cost);
    }
}

/// Totals by the values of a grouping's keys. An empty value is "none".
#[derive(Default)]
pub struct Usage(HashMap<Box<[Name]>, Totals>);

impl Usage {
    fn add(&mut self, values: &[Name], totals: Totals) {
        match self.0.get_mut(values) {
            Some(sum) => *sum += totals,
            None if totals == Totals::default() => {}
            None => drop(self.0.insert(values.into(), totals)),
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(values, totals)| *self.0.entry(values).or_default() += totals);
    }

    pub fn total(&self) -> Totals {
        let mut sum = Totals::default();
        self.0.values().for_each(|totals| sum += *totals);
        sum
    }

    /// In the order of their values.
    pub fn rows(&self) -> Vec<(&[Name], Totals)> {
        let mut rows: Vec<_> = self.0.iter().map(|(values, totals)| (&**values, *totals)).collect();
        rows.sort_unstable_by_key(|(values, _)| *values);
        rows
    }
}

pub struct Stretch {
    pub window: Window,
    pub day: Name,
    pub month: Name,
}

pub struct Grouping {
    pub keys: Vec<Key>,
    /// The window in days or months if the keys ask for that, else whole.
    pub stretches: Vec<Stretch>,
    now: i64,
}

impl Grouping {
    pub fn new(keys: &[Key], window: &Window, now: i64, zone: &TimeZone) -> Self {
        let period =
            [(Key::Day, Period::Day), (Key::Month, Period::Month)].into_iter().find(|(key, _)| keys.contains(key));
        let dated = |(date, window): (jiff::civil::Date, Window)| Stretch {
            window,
            day: date.to_string().into(),
            month: date.strftime("%Y-%m").to_string().into(),
        };
        let stretches = match period {
            Some((_, period)) => window::periods(window, period, zone).into_iter().map(dated).collect(),
            None => vec![dated((window::local(window.start, zone).date(), window.clone()))],
        };
        Self { keys: keys.to_vec(), stretches, now }
    }

    /// The times at which hours are cut.
    pub fn cuts(&self) -> impl Iterator<Item = i64> {
        self.stretches.iter().flat_map(|stretch| [stretch.window.start, stretch.window.end])
    }

    pub fn fold(&self, jobs: &[Job], factors: &Factors) -> Usage {
        let (mut usage, none, untyped) = (Usage::default(), Name::default(), Name::from(UNTYPED));
        let mut values = vec![none; self.keys.len()];
        let type_place = self.keys.iter().position(|key| *key == Key::GpuType);
        for job in jobs {
            let Some(start) = job.start else { continue };
            let (given, end) = (&job.resources, job.end.unwrap_or(self.now).max(start));
            let first = self.stretches.partition_point(|stretch| stretch.window.end <= start);
            for stretch in self.stretches[first..].iter().take_while(|stretch| stretch.window.start <= end) {
                let held = start.max(stretch.window.start)..end.min(stretch.window.end);
                let length = |from: i64, to: i64| (to.min(held.end) - from.max(held.start)).max(0) as u64;
                let seconds = length(held.start, held.end);
                // As in Slurm's own roll-up, a suspension frees the CPUs and nothing else.
                let paused: u64 = job.pauses.iter().map(|pause| length(pause.start, pause.end)).sum();
                let cost = factors.cost(job).filter(|_| stretch.window.contains(&end));
                let mut totals = Totals {
                    jobs: cost.is_some().into(),
                    cpu_seconds: seconds.saturating_sub(paused) * u64::from(given.cpus),
                    gpu_seconds: seconds * u64::from(given.gpus),
                    billing_seconds: seconds.saturating_mul(given.billing),
                    cost: cost.unwrap_or(0),
                };
                for (value, key) in values.iter_mut().zip(&self.keys) {
                    *value = match key {
                        Key::Account => job.account,
                        Key::User => job.user,
                        Key::Partition => job.partition,
                        Key::Qos => job.qos,
                        Key::GpuType => none,
                        Key::State => job.state.name().into(),
                        Key::Cluster => job.cluster,
                        Key::Day => stretch.day,
                        Key::Month => stretch.month,
                    };
                }
                if let Some(place) = type_place.filter(|_| given.gpus > 0) {
                    // Each type gets its own GPU hours, and the type with most GPUs gets all else.
                    let types = given.gpu_types.iter().copied().chain([(untyped, given.gpus - given.typed_gpus())]);
                    for (name, count) in types.clone() {
                        values[place] = name;
                        usage.add(&values, Totals { gpu_seconds: seconds * u64::from(count), ..Totals::default() });
                    }
                    values[place] = types.max_by_key(|(_, count)| *count).map_or(untyped, |(name, _)| name);
                    totals.gpu_seconds = 0;
                }
                usage.add(&values, totals);
            }
        }
        usage
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::slurm::resources::Resources;

    proptest! {
        #![proptest_config(crate::slurm::seeded())]

        #[test]
        fn any_grouping_and_adjacent_windows_add_up(
            runs in prop::collection::vec((0i64..40, 0i64..40, 0u32..3, any::<bool>()), 0..8),
            middle in 11i64..30,
        ) {
            const STRIDE: i64 = 21_600;
            let job = |&(start, length, gpus, has_ended): &(i64, i64, u32, bool)| Job {
                start: Some(start * STRIDE),
                end: has_ended.then_some((start + length) * STRIDE),
                pauses: std::iter::once(start * STRIDE..(start + length / 2) * STRIDE).collect(),
                resources: Resources {
                    cpus: 3,
                    billing: 7,
                    gpus: gpus * 2,
                    gpu_types: [("a100".into(), gpus)].into_iter().collect(),
                    ..Resources::default()
                },
                ..Job::default()
            };
            let jobs: Vec<Job> = runs.iter().map(job).collect();
            let total = |keys: &[Key], from: i64, to: i64| {
                let grouping = Grouping::new(keys, &(from * STRIDE..to * STRIDE), 90 * STRIDE, &TimeZone::UTC);
                grouping.fold(&jobs, &Factors::default()).total()
            };
            let mut halves = total(&[Key::Day, Key::GpuType], 10, middle);
            halves += total(&[Key::Month], middle, 30);
            prop_assert_eq!(halves, total(&[Key::Account], 10, 30));
        }
    }
}
