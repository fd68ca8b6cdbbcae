//! The fields to ask sacct for, and its answer as jobs.
//!
//! sacct escapes nothing, and a name may hold any byte. So each call has a delimiter of its own, made of random digits,
//! which no name can hold by design or by chance.

use std::hash::{BuildHasher, RandomState};

use memchr::memmem;

use crate::slurm::job::{Job, Part, Step, StepId};
use crate::slurm::job_id::{JobId, Tasks};
use crate::slurm::resources::{Resources, Sample, StepUse, Tres};
use crate::slurm::state::State;
use crate::slurm::units::parse_duration;
use crate::source::{Fields, SourceError};

fn is_read(fields: Fields, needs: Fields) -> bool {
    needs.is_empty() || fields.intersects(needs)
}

macro_rules! record {
    ($($field:ident $name:literal $needs:expr,)*) => {
        /// One line of sacct's. A field that was not asked for is empty.
        #[derive(Default)]
        struct Record<'a> {
            $($field: &'a str,)*
        }

        impl<'a> Record<'a> {
            fn names(fields: Fields) -> Vec<&'static str> {
                [$(($name, $needs)),*].into_iter().filter(|(_, needs)| is_read(fields, *needs)).map(|it| it.0).collect()
            }

            fn take(fields: Fields, values: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
                Some(Self { $($field: if is_read(fields, $needs) { values.next()? } else { "" },)* })
            }
        }
    };
}

record! {
    raw_id "JobIDRaw" Fields::empty(),
    cluster "Cluster" Fields::empty(),
    submit "Submit" Fields::empty(),
    eligible "Eligible" Fields::empty(),
    start "Start" Fields::empty(),
    end "End" Fields::empty(),
    state "State" Fields::empty(),
    time_limit "TimelimitRaw" Fields::empty(),
    allocated "AllocTRES" Fields::empty(),
    requested "ReqTRES" Fields::PART,
    id "JobID" Fields::PART,
    uid "UID" Fields::USER | Fields::UID,
    user "User" Fields::USER,
    account "Account" Fields::ACCOUNT,
    partition "Partition" Fields::PARTITION,
    qos "QOS" Fields::QOS,
    priority "Priority" Fields::PRIORITY,
    suspended "Suspended" Fields::SUSPENDED,
    cpu "TotalCPU" Fields::USED,
    total "TRESUsageInTot" Fields::USED,
    largest "TRESUsageInMax" Fields::DETAIL,
    average "TRESUsageInAve" Fields::DETAIL,
    gid "GID" Fields::DETAIL,
    exit_code "ExitCode" Fields::DETAIL,
    tasks "NTasks" Fields::USED,
    nodes "NodeList" Fields::STEPS,
    name "JobName" Fields::NAME,
}

pub struct Listing {
    fields: Fields,
    delimiter: String,
}

impl Listing {
    pub fn new(fields: Fields) -> Self {
        Self { fields, delimiter: format!("\x1f{:016x}", RandomState::new().hash_one(0)) }
    }

    pub fn options(&self) -> Vec<String> {
        let always = ["--noheader", "--parsable", "--noconvert", "--duplicates", "--allusers"];
        let without_steps = (!self.fields.contains(Fields::USED)).then_some("--allocations");
        let own =
            [format!("--delimiter={}", self.delimiter), format!("--format={}", Record::names(self.fields).join(","))];
        always.into_iter().chain(without_steps).map(str::to_owned).chain(own).collect()
    }

    /// `with_held` keeps the jobs that never became eligible.
    pub fn parse(&self, text: &str, with_held: bool) -> Result<Vec<Job>, SourceError> {
        let garbled = |what: &str| SourceError::Garbled(format!("{:?}", what.chars().take(60).collect::<String>()));
        let mut at = 0;
        let mut values = memmem::find_iter(text.as_bytes(), &self.delimiter)
            .map(|end| &text[std::mem::replace(&mut at, end + self.delimiter.len())..end])
            .peekable();
        let (mut jobs, mut totals, mut is_kept) = (Vec::<Job>::new(), Vec::new(), false);
        while values.peek().is_some() {
            let record = Record::take(self.fields, &mut values).ok_or_else(|| garbled("a line that is cut off"))?;
            let raw_id = record.raw_id.trim_start_matches('\n');
            if let Some((_, step)) = raw_id.split_once('.') {
                jobs.last_mut().filter(|_| is_kept).into_iter().for_each(|job| record.add_step(step, self.fields, job));
                continue;
            }
            let job = record.job(raw_id).ok_or_else(|| garbled(raw_id))?;
            let was_eligible = record.eligible.parse().is_ok_and(|eligible| job.end.is_none_or(|end| end >= eligible));
            is_kept = with_held || job.start.is_some() || was_eligible;
            if is_kept {
                jobs.push(job);
                totals.push(parse_duration(record.cpu).filter(|millis| *millis > 0).map(|millis| millis * 1000));
            }
        }
        if !text[at..].trim().is_empty() {
            return Err(garbled(&text[at..]));
        }
        // Each line loses its fraction of a second from an hour on, so the job's line is more exact than its steps' sum.
        jobs.iter_mut().zip(totals).for_each(|(job, total)| job.used.cpu_micros = job.used.cpu_micros.max(total));
        Ok(jobs)
    }
}

impl Record<'_> {
    fn job(&self, raw_id: &str) -> Option<Job> {
        let start = self.start.parse().ok().filter(|_| !self.allocated.is_empty());
        let resources = if self.allocated.is_empty() { self.requested } else { self.allocated };
        Some(Job {
            cluster: self.cluster.into(),
            id: raw_id.parse().ok()?,
            submit: self.submit.parse().ok()?,
            part: self.part()?,
            start,
            end: self.end.parse().ok(),
            suspended: parse_duration(self.suspended).map_or(0, |millis| (millis / 1000) as i64),
            name: self.name.to_owned(),
            uid: self.uid.parse().unwrap_or(0),
            gid: self.gid.parse().unwrap_or(0),
            user: self.user.into(),
            account: self.account.into(),
            partition: self.partition.into(),
            qos: self.qos.into(),
            state: self.state(),
            exit_code: self.exit_code.split(':').next()?.parse().unwrap_or(0),
            priority: self.priority.parse().unwrap_or(0),
            time_limit: self.time_limit.parse().ok(),
            resources: Resources::from_counts(counts(resources)),
            ..Job::default()
        })
    }

    fn part(&self) -> Option<Part> {
        if let Some((array, tasks)) = self.id.split_once("_[") {
            let tasks = Box::new(Tasks::parse(tasks.strip_suffix(']')?)?);
            return Some(Part::Tasks { array: array.parse().ok()?, tasks });
        }
        Some(match self.id.parse() {
            Ok(JobId::Task { array, index }) => Part::Task { array, index },
            Ok(JobId::Component { leader, offset }) => Part::Component { leader, offset },
            _ => Part::Whole,
        })
    }

    /// Without the "by 1000" of a cancelled job.
    fn state(&self) -> State {
        self.state.split(' ').next().and_then(|name| name.parse().ok()).unwrap_or(State::UNKNOWN)
    }

    fn add_step(&self, id: &str, fields: Fields, job: &mut Job) {
        let resources = Resources::from_counts(counts(self.allocated));
        let [total, largest, average] = [self.total, self.largest, self.average].map(counts).map(Sample::from_counts);
        let (cpu_micros, tasks) = (parse_duration(self.cpu).unwrap_or(0) * 1000, self.tasks.parse().unwrap_or(0));
        job.used.add(&StepUse { cpu_micros, total, largest, average, gpus: resources.gpus, tasks }, &job.resources);
        if fields.contains(Fields::STEPS) {
            let (id, component) = id.split_once('+').unwrap_or((id, ""));
            let named =
                [StepId::Batch, StepId::Extern, StepId::Interactive].into_iter().find(|it| it.to_string() == id);
            job.steps.push(Step {
                id: named.or(id.parse().ok().map(StepId::Numbered)).unwrap_or(StepId::Pending),
                component: component.parse().ok(),
                name: self.name.to_owned(),
                nodes: self.nodes.to_owned(),
                state: self.state(),
                start: self.start.parse().ok(),
                end: self.end.parse().ok(),
                tasks,
                resources,
            });
        }
    }
}

/// From `cpu=4,mem=1024M`, or in a usage string `cpu=00:01:02,mem=1622016`: in the units of the tables.
fn counts(text: &str) -> impl Iterator<Item = (Tres, u64)> {
    text.split(',').filter_map(|item| {
        let (name, count) = item.split_once('=')?;
        let tres = Tres::named(name)?;
        Some((
            tres,
            if count.contains(':') { parse_duration(count)? } else { count.trim_end_matches('M').parse().ok()? },
        ))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn line(listing: &Listing, id: &str, name: &str) -> String {
        let values = [id, "lab", "10", "10", "20", "30", "CANCELLED by 0", "UNLIMITED", "cpu=2,mem=500M", name];
        values.map(|value| format!("{value}{}", listing.delimiter)).concat() + "\n"
    }

    proptest! {
        #![proptest_config(crate::slurm::seeded())]

        #[test]
        fn no_name_shifts_drops_or_forges_a_job(names in prop::collection::vec("[\x1f\n|0-9a-f.é ]{0,40}", 0..5)) {
            let listing = Listing::new(Fields::NAME);
            let forged = line(&Listing::new(Fields::NAME), "9", "forged");
            let names: Vec<String> = names.iter().map(|name| format!("{name}\n{forged}{name}")).collect();
            let text: String = names.iter().map(|name| line(&listing, "7", name)).collect();
            let jobs = listing.parse(&text, true).unwrap();
            prop_assert!(jobs.iter().all(|job| job.id == 7 && job.resources.memory_mib == 500));
            prop_assert_eq!(jobs.into_iter().map(|job| job.name).collect::<Vec<_>>(), names);
        }

        #[test]
        fn an_answer_that_is_cut_off_is_refused(length in 1usize..150) {
            let listing = Listing::new(Fields::NAME);
            prop_assert!(listing.parse(&line(&listing, "7", "name")[..length], true).is_err());
        }
    }
}
