//! Reads what the probe's tasks printed: lines of `LAYOUT|STEP|RANK|FACT|VALUE`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Layout;

/// Seconds. Each task runs for three, and the nodes' clocks differ a little.
const LEAST_OVERLAP: f64 = 0.25;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Task {
    pub step: usize,
    pub rank: u32,
    pub host: String,
    /// Seconds since the epoch.
    pub start: f64,
    pub stop: f64,
    pub cpu_affinity: String,
    pub cuda_visible_devices: Option<String>,
    /// A UUID, or else the device files that only some of the node's tasks could open.
    pub gpu: Option<String>,
    #[serde(skip)]
    uuids: Vec<String>,
    #[serde(skip)]
    opens: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub layout: Layout,
    pub split: [u32; 2],
    /// `None` if a task did not report.
    pub overlapped: Option<bool>,
    /// Whether two tasks had one GPU at the same time. `None` if a task did not report, or does not know its GPU.
    pub same_gpu: Option<bool>,
    pub tasks: Vec<Task>,
    /// What srun said.
    pub messages: Vec<String>,
}

impl Outcome {
    pub fn shares(&self) -> bool {
        self.overlapped == Some(true) && self.same_gpu == Some(false)
    }
}

pub fn read(report: &str, gpus: u32) -> Vec<Outcome> {
    Layout::ALL.into_iter().map(|layout| outcome(report, layout, layout.split(gpus))).collect()
}

fn outcome(report: &str, layout: Layout, split: [u32; 2]) -> Outcome {
    let (mut tasks, mut messages) = (BTreeMap::<(usize, u32), Task>::new(), Vec::new());
    for line in report.lines() {
        let [name, step, rank, fact, value] = line.splitn(5, '|').collect::<Vec<_>>()[..] else { continue };
        match (step.parse(), rank.parse()) {
            _ if name != layout.name() => {}
            (Ok(step), Ok(rank)) => {
                tasks.entry((step, rank)).or_insert(Task { step, rank, ..Task::default() }).learn(fact, value)
            }
            _ if messages.iter().any(|known| known == value) => {}
            _ => messages.push(value.to_owned()),
        }
    }
    let mut tasks: Vec<Task> = tasks.into_values().filter(|task| task.start > 0.0 && task.stop > 0.0).collect();
    name_gpus(&mut tasks);
    let of_step = |step| tasks.iter().filter(move |task| task.step == step);
    let is_complete = (0..2).all(|step| of_step(step).count() == split[step] as usize);
    let overlapped = of_step(0).any(|first| of_step(1).any(|second| first.overlaps(second)));
    let clashes = |(place, task): (usize, &Task)| {
        tasks[..place].iter().any(|other| task.has_gpu_of(other) && task.overlaps(other))
    };
    let is_known = is_complete && tasks.iter().all(|task| task.gpu.is_some() || task.cuda_visible_devices.is_some());
    let same_gpu = if tasks.iter().enumerate().any(clashes) { Some(true) } else { is_known.then_some(false) };
    Outcome { layout, split, overlapped: is_complete.then_some(overlapped), same_gpu, tasks, messages }
}

fn name_gpus(tasks: &mut [Task]) {
    let mut open_to_all = BTreeMap::<String, BTreeSet<String>>::new();
    for task in &*tasks {
        open_to_all
            .entry(task.host.clone())
            .or_insert_with(|| task.opens.clone())
            .retain(|file| task.opens.contains(file));
    }
    for task in tasks {
        let own: Vec<&str> = task.opens.difference(&open_to_all[&task.host]).map(String::as_str).collect();
        task.gpu = task.uuid().map(str::to_owned).or((!own.is_empty()).then(|| own.join(",")));
    }
}

impl Task {
    fn learn(&mut self, fact: &str, value: &str) {
        match fact {
            "start" => self.start = value.parse().unwrap_or_default(),
            "stop" => self.stop = value.parse().unwrap_or_default(),
            "host" => self.host = value.to_owned(),
            "cpus" => self.cpu_affinity = value.to_owned(),
            "visible" => self.cuda_visible_devices = Some(value.to_owned()).filter(|list| !list.is_empty()),
            "uuid" => self.uuids.push(value.to_owned()),
            "opens" => drop(self.opens.insert(value.to_owned())),
            _ => {}
        }
    }

    /// nvidia-smi ignores CUDA_VISIBLE_DEVICES, and lists all that the task may open, each slice after its GPU.
    fn uuid(&self) -> Option<&str> {
        let visible = self.cuda_visible_devices.as_deref().unwrap_or_default();
        let is_slice = |uuid: &String| uuid.starts_with("MIG-");
        match &self.uuids[..] {
            _ if visible.starts_with("GPU-") || visible.starts_with("MIG-") => Some(visible),
            [only] => Some(only),
            [_, slice] if is_slice(slice) => Some(slice),
            all if all.iter().any(is_slice) => None,
            all => all.get(visible.parse::<usize>().ok()?).map(String::as_str),
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.stop.min(other.stop) - self.start.max(other.start) > LEAST_OVERLAP
    }

    /// Tasks that can open the same devices number them alike.
    fn has_gpu_of(&self, other: &Self) -> bool {
        let listed = |task: &Self| {
            task.cuda_visible_devices
                .iter()
                .flat_map(|list| list.split(','))
                .map(str::to_owned)
                .collect::<BTreeSet<_>>()
        };
        self.host == other.host
            && match (self.uuid(), other.uuid()) {
                (Some(own), Some(others)) => own == others,
                _ => self.opens == other.opens && !listed(self).is_disjoint(&listed(other)),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two tasks on one node, the second starting at `second`, each with facts such as `visible=0`.
    fn pair(second: u32, facts: [&str; 2]) -> Outcome {
        let mut report = String::from("even|1||said|srun: waiting | again\n");
        for (step, start) in [(0, 100), (1, second)] {
            for fact in format!("host=n1 start={start} stop={} {}", start + 3, facts[step]).split_whitespace() {
                report += &format!("even|{step}|0|{}\n", fact.replace('=', "|"));
            }
        }
        read(&report, 2).remove(0)
    }

    #[test]
    fn tells_the_same_gpu_from_the_same_number() {
        for (facts, same_gpu, named) in [
            (["visible=0 uuid=GPU-a", "visible=0 uuid=GPU-b"], Some(false), Some("GPU-b")),
            (["visible=0 uuid=GPU-a", "visible=0 uuid=GPU-a"], Some(true), Some("GPU-a")),
            (["visible=0 uuid=GPU-a uuid=GPU-b", "visible=1 uuid=GPU-a uuid=GPU-b"], Some(false), Some("GPU-b")),
            (["visible=0 uuid=GPU-a uuid=MIG-1", "visible=0 uuid=GPU-a uuid=MIG-2"], Some(false), Some("MIG-2")),
            (["visible=0 opens=a opens=z", "visible=0 opens=b opens=z"], Some(false), Some("b")),
            (["visible=0,1 opens=a opens=b", "visible=1 opens=a opens=b"], Some(true), None),
            (["visible=0", "visible=1"], Some(false), None),
            (["visible=0", "visible="], None, None),
        ] {
            let outcome = pair(101, facts);
            assert_eq!((outcome.overlapped, outcome.same_gpu), (Some(true), same_gpu), "{facts:?}");
            assert_eq!(outcome.tasks[1].gpu.as_deref(), named, "{facts:?}");
        }
    }

    #[test]
    fn a_gpu_used_in_turn_is_not_shared_and_a_lost_task_leaves_it_unknown() {
        let in_turn = pair(103, ["visible=0"; 2]);
        assert_eq!((in_turn.overlapped, in_turn.same_gpu), (Some(false), Some(false)));
        let lost = pair(100, ["visible=0", "stop="]);
        assert_eq!((lost.overlapped, lost.same_gpu, &lost.messages[0][..]), (None, None, "srun: waiting | again"));
    }
}
