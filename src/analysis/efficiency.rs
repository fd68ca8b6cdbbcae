//! How much of what it was given a run used, by the formulas of Slurm's seff.

use std::borrow::Cow;

use crate::slurm::job::Job;
use crate::slurm::resources::Resources;
use crate::slurm::tres;

/// AWS's P4d nodes have this many CPUs for each GPU.
const CPUS_PER_GPU: f64 = 12.0;

/// Shares are percentages. `None` is "not measured".
#[derive(Clone, Copy, Debug, Default)]
pub struct Efficiency {
    pub elapsed: i64,
    pub cpus: u32,
    pub gpus: u32,
    pub cpu_seconds: Option<u64>,
    pub cpu: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub memory: Option<f64>,
    pub time: Option<f64>,
    /// A peak, and so an upper bound.
    pub gpu: Option<f64>,
    pub gpu_memory_bytes: Option<u64>,
    /// Slurm records a step's use when it ends, so the figures of a run that goes on are too low.
    pub is_final: bool,
}

impl Efficiency {
    pub fn of(job: &Job, now: i64) -> Self {
        let (given, used, elapsed) = (&job.resources, &job.used, job.elapsed(now));
        let share = |part: u64, whole: u64| if whole == 0 { 0.0 } else { part as f64 / whole as f64 * 100.0 };
        let cpus = given.cpus.max(1);
        let cpu_seconds = used.cpu_micros.map(|micros| micros.saturating_add(500_000) / 1_000_000);
        // The driver answers for a MIG slice with zeros, and a GPU whose type is not tracked may be one.
        let is_whole = given.gpus > 0 && given.typed_gpus() == given.gpus && !has_mig(given);
        let is_opened = used.gpu_memory > Some(0) && !has_mig(given);
        let gpu = used.gpu_utilization.filter(|peak| given.gpus > 0 && (*peak > 0.0 || is_whole || is_opened));
        Self {
            elapsed,
            cpus,
            gpus: given.gpus,
            cpu_seconds,
            cpu: cpu_seconds.map(|seconds| share(seconds, (elapsed as u64).saturating_mul(cpus.into()))),
            memory_bytes: used.memory,
            memory: used.memory.filter(|_| given.memory_mib > 0).map(|bytes| share(bytes, given.memory_bytes())),
            time: job.start.and(job.time_limit).map(|minutes| share(elapsed as u64, u64::from(minutes) * 60)),
            gpu: gpu.map(|peak| peak.min(100.0)),
            gpu_memory_bytes: used.gpu_memory.filter(|bytes| given.gpus > 0 && (*bytes > 0 || is_whole)),
            is_final: job.end.is_some(),
        }
    }

    pub fn idle_cpu_hours(&self) -> Option<f64> {
        self.idle_hours(self.cpus, self.cpu)
    }

    /// At least this many, since `gpu` is a peak.
    pub fn idle_gpu_hours(&self) -> Option<f64> {
        self.idle_hours(self.gpus, self.gpu)
    }

    fn idle_hours(&self, count: u32, share: Option<f64>) -> Option<f64> {
        let idle = (1.0 - share.filter(|_| self.is_final)? / 100.0).max(0.0);
        Some(f64::from(count) * self.elapsed as f64 / 3600.0 * idle)
    }

    /// One number to rank runs by, in CPU-hours.
    pub fn waste(&self) -> Option<f64> {
        let gpus = self.idle_gpu_hours().map(|hours| hours * CPUS_PER_GPU);
        self.idle_cpu_hours().into_iter().chain(gpus).reduce(|cpus, gpus| cpus + gpus)
    }
}

pub fn has_mig(given: &Resources) -> bool {
    given.gpu_types.iter().any(|(name, _)| tres::is_mig(name))
}

/// Empty if no type is tracked.
pub fn gpu_type(given: &Resources) -> Cow<'static, str> {
    match &given.gpu_types[..] {
        [] => "".into(),
        [(only, _)] => only.as_str().into(),
        several => several.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(",").into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::resources::Used;

    #[test]
    fn zeros_count_only_where_they_were_measured() {
        for (gpu_type, peak, bytes, shown) in [
            ("a100", 0.0, 0, (Some(0.0), Some(0))),
            ("a100", 130.0, 9, (Some(100.0), Some(9))),
            ("1g.10gb", 0.0, 0, (None, None)),
            ("1g.10gb", 0.0, 9, (None, Some(9))),
            ("", 0.0, 0, (None, None)),
            ("", 0.0, 9, (Some(0.0), Some(9))),
        ] {
            let gpu_types = [(gpu_type.into(), 1)].into_iter().filter(|_| !gpu_type.is_empty()).collect();
            let used = Used { gpu_utilization: Some(peak), gpu_memory: Some(bytes), ..Used::default() };
            let job =
                Job { resources: Resources { gpus: 1, gpu_types, ..Resources::default() }, used, ..Job::default() };
            let found = Efficiency::of(&job, 0);
            assert_eq!((found.gpu, found.gpu_memory_bytes), shown, "{gpu_type} {peak} {bytes}");
        }
    }
}
