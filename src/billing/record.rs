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
        let common = Fields::ID | Fields::UID | Fields::PARTITION | Fields::QOS | Fields::STATE;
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

    /// Compact JSON, on one line, with the keys in the plugin's order.
    pub fn write(&self, layout: Layout, out: &mut Vec<u8>) {
        let Self { job, start, end, factor, cost } = *self;
        let is_v2 = layout == Layout::V2;
        let mut json = Json(out);
        json.number(r#"{"job_id":"#, job.id).number(r#","user_id":"#, job.uid);
        if is_v2 {
            json.value(r#","account":"#, job.account.as_str());
        }
        json.value(r#","cluster":"#, job.cluster.as_str())
            .value(r#","partition":"#, job.partition.as_str())
            .value(r#","state":"#, job.state.name())
            .number(r#","allocated_ressources":{"cpu":"#, job.resources.cpus)
            .number(r#","mem":"#, job.resources.memory_mib)
            .number(r#","gpu":"#, job.resources.gpus);
        if is_v2 {
            json.number(r#"},"allocated_billing_factor":"#, job.resources.billing)
                .number(r#","start_time":"#, start)
                .number(r#","end_time":"#, end)
                .number(r#","billed_time":"#, self.duration());
        } else {
            json.number(r#"},"time_start":"#, start).number(r#","job_duration":"#, self.duration());
        }
        json.value(r#","cost_tier":{"name":"#, job.qos.as_str());
        let key = if is_v2 { r#","factor":"# } else { r#","facotr":"# };
        // The plugin writes `1`, and a receiver that reads an integer would refuse `1.0`.
        let json = if factor.fract() == 0.0 { json.number(key, factor as u64) } else { json.value(key, factor) };
        json.number(r#"},"total_cost":"#, cost);
        if is_v2 {
            json.number(r#","priority":"#, job.priority);
        }
        out.push(b'}');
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

/// Appends values, each after the fixed text that leads up to it. A derived serializer would escape every key anew
/// for every record, which shows in an export of a million.
struct Json<'a>(&'a mut Vec<u8>);

impl Json<'_> {
    fn number(&mut self, lead: &str, number: impl itoa::Integer) -> &mut Self {
        self.0.extend(lead.as_bytes());
        self.0.extend(itoa::Buffer::new().format(number).as_bytes());
        self
    }

    fn value(&mut self, lead: &str, value: impl Serialize) -> &mut Self {
        self.0.extend(lead.as_bytes());
        serde_json::to_writer(&mut *self.0, &value).expect("a name or a number can be written to memory");
        self
    }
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
