//! What a job or a step was given, and what its steps used.

use smallvec::SmallVec;

use super::name::Name;
use super::tres::GPU;

/// The trackable resources that reports read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tres {
    Cpu,
    Memory,
    Node,
    Billing,
    Gpu,
    GpuOfType(Name),
    GpuMemory,
    GpuUtilization,
}

impl Tres {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "cpu" => Self::Cpu,
            "mem" => Self::Memory,
            "node" => Self::Node,
            "billing" => Self::Billing,
            GPU => Self::Gpu,
            "gres/gpumem" => Self::GpuMemory,
            "gres/gpuutil" => Self::GpuUtilization,
            _ => Self::GpuOfType(name.strip_prefix(GPU)?.strip_prefix(':')?.into()),
        })
    }
}

/// Slurm marks "no value" and "infinite" with the largest numbers, and sums of them wrap to just below.
fn is_amount((_, count): &(Tres, u64)) -> bool {
    *count < 1 << 62
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    pub cpus: u32,
    pub nodes: u32,
    pub gpus: u32,
    pub memory_mib: u64,
    pub billing: u64,
    /// The same GPUs as `gpus`, as far as their types are tracked. By name.
    pub gpu_types: SmallVec<[(Name, u32); 1]>,
}

impl Resources {
    pub fn from_counts(counts: impl Iterator<Item = (Tres, u64)>) -> Self {
        let mut given = Self::default();
        for (tres, count) in counts.filter(is_amount) {
            match tres {
                Tres::Cpu => given.cpus = count as u32,
                Tres::Node => given.nodes = count as u32,
                Tres::Gpu => given.gpus = count as u32,
                Tres::Memory => given.memory_mib = count,
                Tres::Billing => given.billing = count,
                Tres::GpuOfType(name) if count > 0 => given.gpu_types.push((name, count as u32)),
                _ => {}
            }
        }
        if !given.gpu_types.is_empty() {
            given.gpu_types.sort_unstable();
            // A site may track the types alone.
            given.gpus = given.gpus.max(given.typed_gpus());
        }
        given
    }

    pub fn typed_gpus(&self) -> u32 {
        self.gpu_types.iter().fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }

    pub fn memory_bytes(&self) -> u64 {
        self.memory_mib.saturating_mul(1 << 20)
    }
}

/// One of a step's usage strings. Memory is in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub cpu_seconds: Option<u64>,
    pub memory: Option<u64>,
    pub gpu_memory: Option<u64>,
    pub gpu_utilization: Option<u64>,
}

impl Sample {
    /// The CPU's count is in milliseconds.
    pub fn from_counts(counts: impl Iterator<Item = (Tres, u64)>) -> Self {
        let mut sample = Self::default();
        for (tres, count) in counts.filter(is_amount) {
            match tres {
                Tres::Cpu => sample.cpu_seconds = Some(count / 1000),
                // No process runs in no memory: the step ended before it was sampled.
                Tres::Memory if count > 0 => sample.memory = Some(count),
                Tres::GpuMemory => sample.gpu_memory = Some(count),
                Tres::GpuUtilization => sample.gpu_utilization = Some(count),
                _ => {}
            }
        }
        sample
    }
}

/// What a job's finished steps used. `None` is "not measured".
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Used {
    pub cpu_micros: Option<u64>,
    /// Of the step that used most: the sum of its tasks' peaks.
    pub memory: Option<u64>,
    /// In that step, the largest task's peak as a percentage of the average task's.
    pub largest_task: Option<f64>,
    pub gpu_memory: Option<u64>,
    /// Of the busiest step: the sum of its tasks' peaks, divided by its GPUs.
    pub gpu_utilization: Option<f64>,
    /// The most that one step ran.
    pub tasks: u32,
}

/// What Slurm recorded of one step's use.
pub struct StepUse {
    pub cpu_micros: u64,
    pub total: Sample,
    pub largest: Sample,
    pub average: Sample,
    pub gpus: u32,
    pub tasks: u32,
}

impl Used {
    pub fn add(&mut self, step: &StepUse, job: &Resources) {
        self.tasks = self.tasks.max(step.tasks);
        // sacct shows no less than a millisecond, and some releases of 25.05 and 25.11 store only the sample.
        let timed = Some(step.cpu_micros).filter(|micros| *micros >= 1000);
        if let Some(micros) = timed.or(step.total.cpu_seconds.map(|seconds| seconds.saturating_mul(1_000_000))) {
            self.cpu_micros = Some(self.cpu_micros.unwrap_or(0).saturating_add(micros));
        }
        if step.total.memory > self.memory {
            self.memory = step.total.memory;
            let tasks = step.largest.memory.zip(step.average.memory);
            self.largest_task = tasks.map(|(largest, average)| largest as f64 / average as f64 * 100.0);
        }
        self.gpu_memory = self.gpu_memory.max(step.total.gpu_memory);
        let gpus = if step.gpus > 0 { step.gpus } else { job.gpus.max(1) };
        let per_gpu = step.total.gpu_utilization.map(|sum| sum as f64 / f64::from(gpus));
        if per_gpu > self.gpu_utilization {
            self.gpu_utilization = per_gpu;
        }
    }
}
