//! Whether a job's steps ran side by side, and if not, what each held that the next one needed.

use serde::Serialize;

use crate::slurm::job::{Job, Step, StepId};
use crate::slurm::resources::Resources;

/// A waiting srun is woken when a step ends, and times are whole seconds.
const HANDOVER: i64 = 2;
/// One that misses that asks again about this much later, which is no pause beside a step a hundred times as long.
const RETRY: i64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Cpu,
    Memory,
    Gpu,
}

impl Resource {
    fn of(self, resources: &Resources) -> u64 {
        match self {
            Self::Cpu => resources.cpus.into(),
            Self::Memory => resources.memory_mib,
            Self::Gpu => resources.gpus.into(),
        }
    }
}

/// A step that srun started. One that still runs ends now.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub step: &'a Step,
    pub start: i64,
    pub end: i64,
}

impl Span<'_> {
    pub fn seconds(&self) -> i64 {
        self.end - self.start
    }
}

pub struct Overlap<'a> {
    /// By their start.
    pub spans: Vec<Span<'a>>,
    pub max_concurrent: usize,
    pub serial: Option<Serial>,
}

/// Steps that ran back to back, each with all of a resource. Slurm does not record whether they waited for it.
#[derive(Debug, PartialEq)]
pub struct Serial {
    pub steps: usize,
    pub by: Vec<Resource>,
    /// `None` if the job is too small to divide.
    pub remedy: Option<Remedy>,
}

#[derive(Debug, PartialEq)]
pub struct Remedy {
    pub at_once: u32,
    pub srun_options: String,
    /// At most: if each step runs as fast on its share. The job pays for all its GPUs meanwhile.
    pub seconds: i64,
    pub gpu_seconds: i64,
}

/// Without `schedules_memory`, Slurm lets any number of steps have all of it.
pub fn analyse(job: &Job, schedules_memory: bool, now: i64) -> Overlap<'_> {
    let started = job.steps.iter().filter(|step| matches!(step.id, StepId::Numbered(_)));
    let mut spans: Vec<Span> = started
        .filter_map(|step| {
            Some(Span { step, start: step.start?, end: step.end.or(job.end).unwrap_or(now).max(step.start?) })
        })
        .collect();
    spans.sort_by_key(|span| (span.start, span.step.id));
    let scheduled: &[Resource] = if schedules_memory {
        &[Resource::Cpu, Resource::Memory, Resource::Gpu]
    } else {
        &[Resource::Cpu, Resource::Gpu]
    };
    Overlap { max_concurrent: max_concurrent(&spans), serial: serial(&job.resources, &spans, scheduled), spans }
}

fn max_concurrent(spans: &[Span]) -> usize {
    let lasting = spans.iter().filter(|span| span.seconds() > 0);
    // Within one second, ends come before starts.
    let mut events: Vec<(i64, isize)> = lasting.flat_map(|span| [(span.start, 1), (span.end, -1)]).collect();
    events.sort_unstable();
    let (mut running, mut most) = (0, spans.len().min(1));
    for (_, change) in events {
        running += change;
        most = most.max(running.unsigned_abs());
    }
    most
}

/// The steps that lasted, and that had the job to themselves.
fn solitary<'a>(spans: &[Span<'a>]) -> Vec<Span<'a>> {
    let lasting: Vec<Span> = spans.iter().copied().filter(|span| span.seconds() > 0).collect();
    let (mut alone, mut busy_until) = (Vec::new(), i64::MIN);
    for (place, span) in lasting.iter().enumerate() {
        if span.start >= busy_until && lasting.get(place + 1).is_none_or(|next| next.start >= span.end) {
            alone.push(*span);
        }
        busy_until = busy_until.max(span.end);
    }
    alone
}

fn serial(job: &Resources, spans: &[Span], scheduled: &[Resource]) -> Option<Serial> {
    let both_hold = |resource: Resource, pair: [&Span; 2]| {
        resource.of(job) > 0 && pair.iter().all(|span| resource.of(&span.step.resources) >= resource.of(job))
    };
    let is_handover = |first: &Span, second: &Span| {
        second.start - first.end <= (first.seconds().min(second.seconds()) / 100).clamp(HANDOVER, RETRY)
            && scheduled.iter().any(|&resource| both_hold(resource, [first, second]))
    };
    let alone = solitary(spans);
    let chains: Vec<&[Span]> = alone.chunk_by(is_handover).filter(|chain| chain.len() > 1).collect();
    let longest = chains.iter().max_by_key(|chain| total(chain))?;
    let pairs = || chains.iter().flat_map(|chain| chain.windows(2));
    let by =
        scheduled.iter().copied().filter(|&resource| pairs().any(|pair| both_hold(resource, [&pair[0], &pair[1]])));
    let remedy = at_once(job, longest).map(|at_once| {
        let together =
            |chain: &[Span]| chain.iter().map(Span::seconds).fold(total(chain) / i64::from(at_once), i64::max);
        let seconds = chains.iter().map(|chain| total(chain) - together(chain)).sum();
        let srun_options = srun_options(job, longest, at_once, scheduled.contains(&Resource::Memory));
        Remedy { at_once, srun_options, seconds, gpu_seconds: seconds.saturating_mul(job.gpus.into()) }
    });
    Some(Serial { steps: chains.iter().map(|chain| chain.len()).sum(), by: by.collect(), remedy })
}

fn total(chain: &[Span]) -> i64 {
    chain.iter().map(Span::seconds).sum()
}

fn most(chain: &[Span], amount: impl Fn(&Step) -> u64) -> u64 {
    chain.iter().map(|span| amount(span.step)).max().unwrap_or(0)
}

/// How many of these steps could run together: two at least, and more if what they asked for leaves room.
fn at_once(job: &Resources, chain: &[Span]) -> Option<u32> {
    let tasks = most(chain, |step| step.tasks.into()).max(1);
    let mut room = chain.len() as u64;
    for resource in [Resource::Cpu, Resource::Memory, Resource::Gpu] {
        match (resource.of(job), most(chain, |step| resource.of(&step.resources))) {
            (0, _) | (_, 0) => {}
            (1, _) => return None,
            (all, held) if held < all => room = room.min(all / held),
            // A step has everything unless it asks for less, so its tasks say more about its needs.
            (all, _) if resource != Resource::Memory => room = room.min(all / tasks),
            _ => {}
        }
    }
    Some(room.max(2) as u32)
}

fn srun_options(job: &Resources, chain: &[Span], at_once: u32, schedules_memory: bool) -> String {
    let cpus = (job.cpus / at_once).max(1);
    let gpus = (most(chain, |step| step.resources.gpus.into()) as u32).min(job.gpus / at_once);
    let tasks = (most(chain, |step| step.tasks.into()) as u32).clamp(1, cpus);
    let most_nodes = if job.nodes.is_multiple_of(at_once) { job.nodes / at_once } else { job.nodes };
    let nodes = (1..=most_nodes.min(tasks)).rfind(|&nodes| gpus.is_multiple_of(nodes)).unwrap_or(1);
    let mut options = vec!["--exact".to_owned()];
    options.extend((job.nodes > 1).then(|| format!("--nodes={nodes}")));
    options.push(format!("--ntasks={tasks} --cpus-per-task={}", cpus / tasks));
    if gpus > 0 {
        // A step inherits whichever of these the job was submitted with, and the records do not say which.
        options.push(format!("--gpus={gpus} --gpus-per-node={}", gpus / nodes));
        options.extend(gpus.is_multiple_of(tasks).then(|| format!("--gpus-per-task={}", gpus / tasks)));
    } else if job.gpus > 0 {
        options.push("--gres=none".into());
    }
    if schedules_memory && job.memory_mib > 0 {
        options.push(match job.nodes {
            0 | 1 => format!("--mem={}M", (job.memory_mib / u64::from(at_once)).max(1)),
            _ => format!("--mem-per-cpu={}M", (job.memory_mib / u64::from(job.cpus.max(1))).max(1)),
        });
    }
    options.join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Resource::{Cpu, Gpu, Memory};
    use super::*;

    const ALL: [u32; 3] = [4, 4096, 4];
    const HALF: [u32; 3] = [2, 2048, 2];

    fn resources([cpus, memory, gpus]: [u32; 3]) -> Resources {
        Resources { cpus, memory_mib: memory.into(), gpus, nodes: 1, ..Resources::default() }
    }

    fn job(steps: &[(i64, i64, [u32; 3])]) -> Job {
        let step = |id, (start, end, held): (i64, i64, _)| Step {
            id,
            component: None,
            name: String::new(),
            nodes: "n1".into(),
            state: Default::default(),
            start: Some(start),
            end: Some(end),
            tasks: 2,
            resources: resources(held),
        };
        let spanning = [StepId::Batch, StepId::Extern].map(|id| step(id, (0, 9999, ALL)));
        let steps = steps.iter().zip(0..).map(|(times, id)| step(StepId::Numbered(id), *times)).chain(spanning);
        Job { resources: resources(ALL), steps: steps.collect(), ..Job::default() }
    }

    fn found(steps: &[(i64, i64, [u32; 3])]) -> (usize, Vec<Resource>) {
        let job = job(steps);
        let overlap = analyse(&job, true, 0);
        (overlap.max_concurrent, overlap.serial.map(|serial| serial.by).unwrap_or_default())
    }

    #[test]
    fn names_a_resource_only_where_it_could_have_held_a_step_back() {
        assert_eq!(found(&[(0, 10, ALL), (10, 20, ALL)]), (1, vec![Cpu, Memory, Gpu]));
        assert_eq!(found(&[(0, 10, [2, 2048, 4]), (11, 20, [2, 2048, 4])]), (1, vec![Gpu]));
        assert_eq!(found(&[(0, 10, ALL), (0, 10, ALL)]), (2, vec![]));
        assert_eq!(found(&[(0, 10, HALF), (10, 20, HALF)]), (1, vec![]), "both would have fitted");
        assert_eq!(found(&[(0, 10, ALL), (13, 20, ALL)]), (1, vec![]), "a pause");
        assert_eq!(found(&[(0, 0, ALL), (0, 10, ALL)]), (1, vec![]), "nothing to wait for");
        assert_eq!(found(&[(0, 5, ALL), (5, 9, HALF), (5, 9, HALF)]), (2, vec![]));
        assert_eq!(found(&[]), (0, vec![]));
        let memory = job(&[(0, 10, [2, 4096, 2]), (10, 20, [2, 4096, 2])]);
        assert_eq!(analyse(&memory, false, 0).serial, None);
    }

    #[test]
    fn saves_no_more_than_what_fits_side_by_side() {
        let remedy = |job: &Job| analyse(job, true, 0).serial.unwrap().remedy;
        let srun_options =
            "--exact --ntasks=2 --cpus-per-task=1 --gpus=2 --gpus-per-node=2 --gpus-per-task=1 --mem=2048M".into();
        let expected = Remedy { at_once: 2, srun_options, seconds: 10, gpu_seconds: 40 };
        assert_eq!(remedy(&job(&[(0, 10, ALL), (10, 40, ALL)])), Some(expected));
        let many: Vec<_> = (0..100).map(|place| (place * 10, place * 10 + 10, ALL)).collect();
        assert_eq!(remedy(&job(&many)).unwrap().seconds, 500);
        let one_gpu = [4, 4096, 1];
        assert_eq!(remedy(&Job { resources: resources(one_gpu), ..job(&[(0, 9, one_gpu), (9, 20, one_gpu)]) }), None);
    }

    proptest! {
        #![proptest_config(crate::slurm::seeded())]

        #[test]
        fn agrees_with_counting_second_by_second(times in prop::collection::vec((0..40i64, 1..6i64), 1..9)) {
            let job = job(&times.iter().map(|&(start, seconds)| (start, start + seconds, ALL)).collect::<Vec<_>>());
            let running = |second: i64| times.iter().filter(|&&(start, seconds)| (start..start + seconds).contains(&second)).count();
            let overlap = analyse(&job, true, 0);
            prop_assert_eq!(Some(overlap.max_concurrent), (0..50).map(running).max());
            let saved = overlap.serial.and_then(|serial| serial.remedy).map_or(0, |remedy| remedy.seconds);
            prop_assert!(saved < (0..50).filter(|&second| running(second) == 1).count().max(1) as i64);
        }
    }
}
