//! The record on the wire. Receivers depend on the spelling of its keys, mistakes included.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::analysis::cost::Factors;
use crate::slurm::job::Job;
use crate::source::Fields;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// As the plugin's manual shows it.
    #[default]
    V1,
    /// As the plugin's last release sends it.
    V2,
}

impl FromStr for Layout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::V1, Self::V2].into_iter().find(|layout| layout.to_string() == text).ok_or("it is v1 or v2")
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::V1 { "v1" } else { "v2" })
    }
}

/// A record as it is queued, never to change again.
pub struct Sealed {
    pub job_id: u32,
    pub submit: i64,
    pub end: i64,
    pub key: String,
    pub body: String,
    /// Before 24.11, slurmctld may report a job's end ahead of its start. Until the start follows, the run seems to be
    /// root's, with no partition and no QOS.
    pub is_incomplete: bool,
}

impl Layout {
    /// What its records need of a job.
    pub fn fields(self) -> Fields {
        let common = Fields::ID | Fields::USER | Fields::PARTITION | Fields::QOS | Fields::STATE;
        if self == Self::V1 { common } else { common | Fields::ACCOUNT | Fields::PRIORITY }
    }
}

/// A run that started and has ended, with its price.
pub struct Record<'a> {
    pub job: &'a Job,
    pub start: i64,
    pub end: i64,
    pub factor: f64,
    pub cost: u64,
}

impl<'a> Record<'a> {
    pub fn of(job: &'a Job, factors: &Factors) -> Option<Self> {
        let (factor, cost) = (factors.of(job.qos).get(), factors.cost(job)?);
        Some(Self { job, start: job.start?, end: job.end?, factor, cost })
    }

    /// With suspensions.
    pub fn duration(&self) -> i64 {
        (self.end - self.start).max(0)
    }

    /// Compact JSON, on one line.
    pub fn write(&self, layout: Layout, out: &mut Vec<u8>) {
        let Self { job, start, end, cost, .. } = *self;
        let resources = &job.resources;
        let (v1, v2) = (layout == Layout::V1, layout == Layout::V2);
        let factor =
            if self.factor.fract() == 0.0 { Number::Whole(self.factor as u64) } else { Number::Part(self.factor) };
        let wire = Wire {
            job_id: job.id,
            user_id: job.uid,
            account: v2.then(|| job.account.as_str()),
            cluster: &job.cluster,
            partition: &job.partition,
            state: job.state.name(),
            allocated_ressources: Allocated { cpu: resources.cpus, mem: resources.memory_mib, gpu: resources.gpus },
            time_start: v1.then_some(start),
            job_duration: v1.then(|| self.duration()),
            allocated_billing_factor: v2.then_some(resources.billing),
            start_time: v2.then_some(start),
            end_time: v2.then_some(end),
            billed_time: v2.then(|| self.duration()),
            cost_tier: if v1 {
                Tier::V1 { name: &job.qos, facotr: factor }
            } else {
                Tier::V2 { name: &job.qos, factor }
            },
            total_cost: cost,
            priority: v2.then_some(job.priority),
        };
        serde_json::to_writer(out, &wire).expect("numbers and strings can be written to memory");
    }

    pub fn seal(&self, layout: Layout) -> Sealed {
        let Job { cluster, id, submit, .. } = *self.job;
        let mut body = Vec::new();
        self.write(layout, &mut body);
        // Ids wrap and restart, and a requeued job keeps its id, but each run has a submit time of its own.
        let key = format!("{cluster}-{id}-{submit}");
        let is_incomplete = self.job.partition.is_empty() && self.job.qos.is_empty();
        Sealed {
            is_incomplete,
            job_id: id,
            submit,
            end: self.end,
            key,
            body: String::from_utf8_lossy(&body).into_owned(),
        }
    }
}

/// The keys of both layouts, in the plugin's order.
#[derive(Serialize)]
struct Wire<'a> {
    job_id: u32,
    user_id: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<&'a str>,
    cluster: &'a str,
    partition: &'a str,
    state: &'a str,
    allocated_ressources: Allocated,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_start: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_duration: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocated_billing_factor: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    billed_time: Option<i64>,
    cost_tier: Tier<'a>,
    total_cost: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<u32>,
}

#[derive(Serialize)]
struct Allocated {
    cpu: u32,
    mem: u64,
    gpu: u32,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tier<'a> {
    V1 { name: &'a str, facotr: Number },
    V2 { name: &'a str, factor: Number },
}

/// The plugin writes `1`, and a receiver that reads an integer would refuse `1.0`.
#[derive(Serialize)]
#[serde(untagged)]
enum Number {
    Whole(u64),
    Part(f64),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::resources::Resources;
    use crate::slurm::state::State;

    fn job() -> Job {
        Job {
            cluster: "ml".into(),
            id: 41,
            submit: 990,
            start: Some(1000),
            end: Some(1188),
            suspended: 60,
            uid: 1500,
            account: "a\"b".into(),
            partition: "gpu".into(),
            qos: "normal".into(),
            state: State::TIMEOUT,
            priority: 7,
            resources: Resources { cpus: 2, memory_mib: 4096, gpus: 1, billing: 4, ..Resources::default() },
            ..Job::default()
        }
    }

    fn sealed(job: &Job, factor: f64, layout: Layout) -> Option<Sealed> {
        Record::of(job, &Factors::from_iter([("normal".into(), factor)])).map(|record| record.seal(layout))
    }

    #[test]
    fn both_layouts_keep_the_plugins_keys_and_order() {
        assert_eq!(
            sealed(&job(), 1.0, Layout::V1).unwrap().body,
            r#"{"job_id":41,"user_id":1500,"cluster":"ml","partition":"gpu","state":"TIMEOUT","#.to_owned()
                + r#""allocated_ressources":{"cpu":2,"mem":4096,"gpu":1},"time_start":1000,"job_duration":188,"#
                + r#""cost_tier":{"name":"normal","facotr":1},"total_cost":13}"#
        );
        assert_eq!(
            sealed(&job(), 0.1, Layout::V2).unwrap().body,
            r#"{"job_id":41,"user_id":1500,"account":"a\"b","cluster":"ml","partition":"gpu","state":"TIMEOUT","#
                .to_owned()
                + r#""allocated_ressources":{"cpu":2,"mem":4096,"gpu":1},"allocated_billing_factor":4,"#
                + r#""start_time":1000,"end_time":1188,"billed_time":188,"cost_tier":{"name":"normal","factor":0.1},"#
                + r#""total_cost":1,"priority":7}"#
        );
    }

    #[test]
    fn the_key_names_the_run_and_only_a_finished_run_has_one() {
        let key = |job: Job| sealed(&job, 2.0, Layout::V2).map(|sealed| sealed.key);
        assert_eq!(key(job()).unwrap(), "ml-41-990");
        assert_eq!(key(Job { submit: 1189, ..job() }).unwrap(), "ml-41-1189");
        assert_eq!([key(Job { start: None, ..job() }), key(Job { end: None, ..job() })], [None, None]);
    }
}
