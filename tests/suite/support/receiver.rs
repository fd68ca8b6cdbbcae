//! A lab with a billing endpoint in its network: see tests/lab/receiver.py.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

use super::lab::Lab;
use super::run::{Ran, in_repository};

#[derive(Clone, Debug, Deserialize)]
pub struct Request {
    pub time: f64,
    pub request: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The requests under way, with this one.
    pub load: u32,
}

impl Request {
    pub fn key(&self) -> &str {
        &self.headers["idempotency-key"]
    }

    pub fn record(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn job(&self) -> u64 {
        self.record()["job_id"].as_u64().unwrap()
    }
}

/// The jobs of some requests, sorted, with repeats.
pub fn jobs(requests: &[Request]) -> Vec<u64> {
    let mut jobs: Vec<_> = requests.iter().map(Request::job).collect();
    jobs.sort_unstable();
    jobs
}

/// Each key with its body, which must be the same on every try.
#[track_caller]
pub fn bodies(requests: &[Request]) -> BTreeMap<&str, &str> {
    let mut bodies = BTreeMap::new();
    for request in requests {
        assert_eq!(*bodies.entry(request.key()).or_insert(request.body.as_str()), request.body);
    }
    bodies
}

pub struct BillingLab {
    pub lab: Lab,
    receiver: Child,
}

impl BillingLab {
    pub fn up(slurm: &str, accounting: &str) -> Self {
        let lab = Lab::up(slurm, accounting);
        std::fs::copy(in_repository("tests/lab/billing.sh"), lab.path("billing.sh")).unwrap();
        let mut command = lab.script("net");
        let command = command.arg(in_repository("tests/lab/receiver.py")).arg(lab.path("")).stdout(Stdio::piped());
        let (mut receiver, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(receiver.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "listening\n");
        Self { lab, receiver }
    }

    /// Runs a script on the controller, after tests/lab/billing.sh.
    pub fn sh(&self, script: &str) -> Ran {
        self.lab.sh(&format!(". /lab/billing.sh\n{script}"))
    }

    #[track_caller]
    pub fn out(&self, script: &str) -> String {
        self.sh(script).ok().stdout.trim().to_owned()
    }

    pub fn answers(&self, rules: &Value) {
        std::fs::write(self.lab.path("answers.new"), rules.to_string()).unwrap();
        std::fs::rename(self.lab.path("answers.new"), self.lab.path("answers")).unwrap();
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Request> {
        let text = std::fs::read_to_string(self.lab.path("received")).unwrap();
        std::fs::write(self.lab.path("received"), "").unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Those, once there are `count` of them.
    #[track_caller]
    pub fn expect(&self, count: usize) -> Vec<Request> {
        let started = Instant::now();
        while std::fs::read_to_string(self.lab.path("received")).unwrap().matches('\n').count() < count {
            assert!(started.elapsed() < Duration::from_secs(90), "{:?}\n{}", self.take(), self.sh("cat said").all());
            std::thread::sleep(Duration::from_millis(100));
        }
        self.take()
    }

    /// Sent, waiting and rejected.
    #[track_caller]
    pub fn counts(&self, flags: &str) -> [u64; 3] {
        let status = self.sh(&format!("slurmacct billing status --format json {flags}")).ok().json();
        ["sent", "waiting", "rejected"].map(|key| status[key].as_u64().unwrap())
    }
}

impl Drop for BillingLab {
    fn drop(&mut self) {
        // This is the script that entered the lab. The receiver is among the lab's processes, and ends with them.
        let _ = self.receiver.kill();
        let _ = self.receiver.wait();
    }
}
