//! The sbatch options that would have suited a run.

use std::fmt;

use super::efficiency::Efficiency;
use crate::slurm::job::Job;
use crate::slurm::state::State;
use crate::slurm::units::duration;

/// In percent. Below it, a run used far less than it asked for.
const FAR_LESS: f64 = 30.0;
const HEADROOM: f64 = 1.5;
/// Memory is sampled, so a short peak can go unseen.
const LEAST_MEMORY_MIB: u64 = 256;
const LEAST_MINUTES: u32 = 10;

/// What to ask for instead. `None` is "as before".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Advice {
    /// Tasks, and CPUs for each.
    cpus: Option<(u32, u32)>,
    /// For each node.
    memory_mib: Option<u64>,
    gpus: Option<u32>,
    minutes: Option<u32>,
}

impl Advice {
    /// A run that failed or was cancelled says little about its needs.
    pub fn of(job: &Job, used: &Efficiency) -> Option<Self> {
        let given = &job.resources;
        let needed = |share: Option<f64>, asked: f64| {
            Some((share.filter(|share| *share < FAR_LESS)? / 100.0 * asked * HEADROOM).ceil() as u64)
        };
        if ![State::COMPLETED, State::TIMEOUT].contains(&job.state) || used.elapsed == 0 {
            return None;
        }
        let nodes = given.nodes.max(1);
        let cpus = needed(used.cpu, given.cpus.into()).map(|cpus| (cpus as u32).max(nodes)).and_then(|cpus| {
            // Fewer tasks would change the work itself, so that comes second.
            let tasks = job.used.tasks.max(nodes);
            let tasks = if tasks < given.cpus { tasks } else { cpus };
            Some((tasks, cpus.div_ceil(tasks))).filter(|(tasks, each)| tasks * each < given.cpus)
        });
        // The sum over several nodes may all lie on one of them.
        let memory = needed(used.memory, given.memory_mib as f64)
            .map(|mib| mib.next_multiple_of(if mib > 4096 { 1024 } else { LEAST_MEMORY_MIB }).max(LEAST_MEMORY_MIB));
        let gpus = needed(used.gpu, given.gpus.into()).map(|gpus| match used.gpu_memory_bytes {
            Some(0) if gpus == 0 => 0,
            _ => (gpus as u32).max(1).next_multiple_of(nodes),
        });
        let limit = job.time_limit.unwrap_or(0);
        let minutes =
            needed(used.time, limit.into()).map(|minutes| (minutes as u32).next_multiple_of(5).max(LEAST_MINUTES));
        Self {
            cpus,
            memory_mib: memory.filter(|mib| mib * 2 <= given.memory_mib / u64::from(nodes)),
            gpus: gpus.filter(|gpus| *gpus < given.gpus),
            minutes: minutes.filter(|minutes| minutes * 2 <= limit),
        }
        .unless_empty()
    }

    /// What would have suited both runs.
    pub fn and(self, other: Self) -> Option<Self> {
        fn larger<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
            Some(one?.max(other?))
        }
        Self {
            cpus: larger(self.cpus, other.cpus),
            memory_mib: larger(self.memory_mib, other.memory_mib),
            gpus: larger(self.gpus, other.gpus),
            minutes: larger(self.minutes, other.minutes),
        }
        .unless_empty()
    }

    fn unless_empty(self) -> Option<Self> {
        Some(self).filter(|advice| *advice != Self { cpus: None, memory_mib: None, gpus: None, minutes: None })
    }

    /// Such as "CPUs and memory".
    pub fn subjects(&self) -> String {
        let all = [
            self.cpus.map(|_| "CPUs"),
            self.memory_mib.map(|_| "memory"),
            self.gpus.map(|_| "GPUs"),
            self.minutes.map(|_| "time"),
        ];
        match &all.into_iter().flatten().collect::<Vec<_>>()[..] {
            [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
            one => one.concat(),
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("sbatch")?;
        if let Some((tasks, each)) = self.cpus {
            write!(out, " --ntasks={tasks} --cpus-per-task={each}")?;
        }
        match self.memory_mib {
            Some(mib) if mib % 1024 == 0 => write!(out, " --mem={}G", mib / 1024)?,
            Some(mib) => write!(out, " --mem={mib}M")?,
            None => {}
        }
        if let Some(minutes) = self.minutes {
            write!(out, " --time={}", duration(i64::from(minutes) * 60))?;
        }
        match self.gpus {
            Some(0) => out.write_str(" --gres=none"),
            Some(gpus) => write!(out, " --gpus={gpus}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::resources::{Resources, Used};

    fn advice(cpu_share: u64, memory_mib: u64, tasks: u32, state: State) -> Option<String> {
        let job = Job {
            start: Some(0),
            end: Some(3600),
            state,
            time_limit: Some(120),
            resources: Resources { cpus: 16, nodes: 1, memory_mib: 32768, ..Resources::default() },
            used: Used {
                cpu_micros: Some(576_000_000 * cpu_share),
                memory: Some(memory_mib << 20),
                tasks,
                ..Used::default()
            },
            ..Job::default()
        };
        Advice::of(&job, &Efficiency::of(&job, 0)).map(|advice| advice.to_string())
    }

    #[test]
    fn advises_only_where_far_less_was_used() {
        assert_eq!(advice(90, 30000, 1, State::COMPLETED), None);
        assert_eq!(advice(10, 30000, 1, State::COMPLETED).unwrap(), "sbatch --ntasks=1 --cpus-per-task=3");
        assert_eq!(advice(10, 600, 16, State::COMPLETED).unwrap(), "sbatch --ntasks=3 --cpus-per-task=1 --mem=1G");
        assert_eq!(advice(10, 600, 1, State::OUT_OF_MEMORY), None);
    }
}
