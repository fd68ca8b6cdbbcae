//! Tells apart the runs that share a job id.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::slurm::job::{Job, Part};
use crate::slurm::job_id::JobId;
use crate::slurm::state::State;

/// A requeue is submitted when the run before it ends, or while slurmctld still remembers that run.
const REQUEUE_GAP: i64 = 3600;

/// The runs of the newest job that had this id, and how many runs of older ones are left out: ids wrap, and start
/// again when a controller loses its state. `found` is ordered by submit time.
pub fn of_newest(found: &[Job], id: JobId) -> (Vec<Job>, usize) {
    let runs: Vec<&Job> = found.iter().filter(|job| job.answers_to(id)).collect();
    let (mut first, mut last_seen) = (0, i64::MAX);
    for (place, run) in runs.iter().enumerate() {
        let is_another = run.family() != runs[first].family() || run.uid != runs[first].uid;
        // Tasks of an array can wait for days, and are recorded with the time at which the array was submitted.
        let is_later = |before: &Job| run.submit > last_seen + REQUEUE_GAP && before.state != State::REQUEUED;
        if place > 0 && (is_another || is_later(runs[place - 1])) {
            first = place;
        }
        let seen = run.end.or(run.start).unwrap_or(run.submit);
        last_seen = if first == place { seen } else { last_seen.max(seen) };
    }
    let mut newest: Vec<Job> = runs[first..].iter().copied().cloned().collect();
    if let JobId::Task { array, index } = id {
        // The row of waiting tasks can still list one that has a row of its own.
        let has_own_row = newest.iter().any(|run| matches!(run.part, Part::Task { .. }));
        newest.retain(|run| !has_own_row || matches!(run.part, Part::Task { .. }));
        newest.iter_mut().for_each(|run| run.part = Part::Task { array, index });
    }
    newest.sort_by_key(Job::place);
    (newest, first)
}

/// The last run of each task, in the order given.
pub fn latest(runs: &[Job]) -> Vec<&Job> {
    let submits: HashMap<_, i64> = runs.iter().map(|run| ((run.cluster, run.id), run.submit)).collect();
    runs.iter().filter(|run| submits[&(run.cluster, run.id)] == run.submit).collect()
}

/// How many tasks are in each state now.
pub fn states(runs: &[Job]) -> BTreeMap<State, u64> {
    let latest = latest(runs);
    let own_rows: HashSet<(u32, u32)> = latest
        .iter()
        .filter_map(|run| if let Part::Task { array, index } = run.part { Some((array, index)) } else { None })
        .collect();
    let mut states = BTreeMap::new();
    for run in latest {
        *states.entry(run.state).or_default() += match &run.part {
            Part::Tasks { array, tasks } => {
                tasks.indexes().filter(|index| !own_rows.contains(&(*array, *index))).count() as u64
            }
            _ => 1,
        };
    }
    states.retain(|_, count| *count > 0);
    states
}

/// Of runs that have no end in the records, those that have ended all the same. `known` is what slurmctld knows: each
/// raw id with its submit time. Without it, a run counts once it is well past its time limit.
pub fn is_runaway(run: &Job, known: Option<&HashMap<u32, i64>>, now: i64) -> bool {
    const GRACE: i64 = 24 * 3600;
    match known {
        // A resize gives the record a later submit time than the job's.
        Some(known) => known.get(&run.id).is_none_or(|submit| *submit > run.submit),
        None => run.time_limit.is_some_and(|minutes| run.elapsed(now) > i64::from(minutes) * 60 + GRACE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requeue_belongs_to_its_job_and_a_reused_id_does_not() {
        let run = |submit, end, uid| Job { id: 7, submit, start: Some(submit), end: Some(end), uid, ..Job::default() };
        let found = [run(0, 50, 1), run(900_000, 990_000, 1), run(990_001, 990_500, 1)];
        assert_eq!(of_newest(&found, JobId::Whole(7)), (found[1..].to_vec(), 1));
        assert_eq!(of_newest(&[run(0, 50, 1), run(60, 70, 2)], JobId::Whole(7)).1, 1);
        // A run that was requeued while suspended ends when its suspension began.
        let requeued = Job { state: State::REQUEUED, ..found[0].clone() };
        assert_eq!(of_newest(&[requeued, found[1].clone()], JobId::Whole(7)).1, 0);
        assert_eq!(of_newest(&found, JobId::Whole(8)), (vec![], 0));
        assert_eq!(states(&found).values().sum::<u64>(), 1);
    }
}
