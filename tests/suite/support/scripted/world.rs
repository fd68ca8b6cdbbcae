//! The account that the scripted server plays. Tests set its fields.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde_json::{Value, json};

use super::Call;

pub const STACK: &str = "slurm-accounting-database";
pub const STACK_ID: &str = "arn:aws:cloudformation:us-east-1:123456789012:stack/slurm-accounting-database/1";
pub const CLUSTER: &str = "slurm-accounting-database-database-x1";
pub const WRITER: &str = "slurm-accounting-database-writer-x1";
pub const POLICY_SNAPSHOT: &str = "slurm-accounting-database-snapshot-database-x1";
pub const HOST: &str = "accounting.cluster-x1.us-east-1.rds.amazonaws.com";
pub const SECRET: &str = "arn:aws:secretsmanager:us-east-1:123456789012:secret:SlurmPassword-x1-AbCdEf";
pub const JSON_SECRET: &str = "arn:aws:secretsmanager:us-east-1:123456789012:secret:SlurmLogin-x1-AbCdEf";
pub const PASSWORD: &str = "Xq7Zk2Vw9Rt4Yb6Nm1Lp8Hs3Dg5Fc0Ja";

pub type Pairs = BTreeMap<String, String>;

pub fn pairs(items: &[(&str, &str)]) -> Pairs {
    items.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[derive(Clone)]
pub struct Fault {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

/// A resource's logical id, or `STACK`; its new state; and the reason.
pub type Step = (&'static str, &'static str, &'static str);

#[derive(Clone, Default)]
pub struct FakeStack {
    pub state: String,
    pub parameters: Pairs,
    pub tags: Pairs,
    pub outputs: Pairs,
    pub template: String,
    /// Logical id, type and physical id.
    pub resources: Vec<(&'static str, &'static str, &'static str)>,
    pub termination_protection: bool,
}

#[derive(Clone)]
pub struct FakeCluster {
    pub state: &'static str,
    pub version: String,
    pub protected: bool,
}

pub struct World {
    pub stack: Option<FakeStack>,
    pub cluster: Option<FakeCluster>,
    pub engines: Vec<Value>,
    /// The versions that can be ordered as db.serverless.
    pub orderable: Vec<String>,
    pub snapshots: Vec<Value>,
    /// The state that a new snapshot ends in.
    pub snapshots_end: &'static str,
    /// Cloud Control's resources by id.
    pub network: BTreeMap<&'static str, Value>,
    pub secrets: Pairs,
    /// The names of change sets.
    pub change_sets: Vec<String>,
    /// What the next change sets list: action, logical id, type and replacement.
    pub changes: Vec<[&'static str; 4]>,
    pub change_set_failure: Option<&'static str>,
    /// How the next operation goes, if not smoothly.
    pub script: Vec<Step>,
    /// While set, the operation in progress stays so.
    pub held: bool,
    /// How many more times the stack is described before an operation shows.
    pub lag: usize,
    pub delay: Duration,
    /// The next call to this action takes effect, but its answer is lost.
    pub unanswered: Option<&'static str>,
    pub(super) faults: Vec<(&'static str, usize, Fault)>,
    pub(super) proposal: Option<Call>,
    pub(super) pending: VecDeque<Step>,
    /// Oldest first.
    pub(super) events: Vec<Value>,
    pub(super) clock: i64,
    pub(super) forgotten: usize,
    pub calls: Vec<Call>,
}

pub fn version(own: &str) -> String {
    format!("{}.mysql_aurora.{own}", if own.starts_with('3') { "8.0" } else { "8.4" })
}

pub fn engine(own: &str, status: &str) -> Value {
    let family = format!("aurora-mysql{}", &version(own)[..3]);
    json!({"EngineVersion": version(own), "DBParameterGroupFamily": family, "Status": status})
}

impl Default for World {
    fn default() -> Self {
        let subnet = |vpc: &str, zone: &str| json!({"VpcId": vpc, "AvailabilityZone": zone});
        Self {
            stack: None,
            cluster: None,
            engines: ["3.08.2", "8.4.7", "3.9.0", "3.04.0", "3.10.1"].map(|own| engine(own, "available")).into(),
            orderable: Vec::new(),
            snapshots: Vec::new(),
            snapshots_end: "available",
            network: BTreeMap::from([
                ("subnet-a", subnet("vpc-1", "us-east-1a")),
                ("subnet-a2", subnet("vpc-1", "us-east-1a")),
                ("subnet-b", subnet("vpc-1", "us-east-1b")),
                ("subnet-f", subnet("vpc-2", "us-east-1b")),
            ]),
            secrets: pairs(&[
                (SECRET, PASSWORD),
                (JSON_SECRET, &json!({"username": "u", "password": PASSWORD}).to_string()),
            ]),
            change_sets: Vec::new(),
            changes: vec![["Modify", "Database", "AWS::RDS::DBCluster", "False"]],
            change_set_failure: None,
            script: Vec::new(),
            held: false,
            lag: 0,
            delay: Duration::ZERO,
            unanswered: None,
            faults: Vec::new(),
            proposal: None,
            pending: VecDeque::new(),
            events: Vec::new(),
            clock: 1_800_000_000,
            forgotten: 0,
            calls: Vec::new(),
        }
    }
}

impl World {
    pub fn stack(&mut self) -> &mut FakeStack {
        self.stack.as_mut().unwrap()
    }

    pub fn cluster(&mut self) -> &mut FakeCluster {
        self.cluster.as_mut().unwrap()
    }

    /// Fails the next calls to an action, in place of any earlier fault of its.
    pub fn fail(&mut self, action: &'static str, times: usize, status: u16, code: &'static str) {
        self.faults.retain(|(name, ..)| *name != action);
        self.faults.push((action, times, Fault { status, code, message: "scripted failure".into() }));
    }

    pub fn deny(&mut self, action: &'static str) {
        self.fail(action, usize::MAX, 403, "AccessDenied");
    }

    pub(super) fn take_fault(&mut self, action: &str) -> Option<Fault> {
        let (_, left, fault) = self.faults.iter_mut().find(|(name, left, _)| *name == action && *left > 0)?;
        *left -= 1;
        Some(fault.clone())
    }

    fn now(&mut self) -> String {
        self.clock += 10;
        jiff::Timestamp::from_second(self.clock).unwrap().to_string()
    }

    pub fn add_snapshot(&mut self, id: &str, own_version: &str) -> &mut Value {
        let taken = self.now();
        self.snapshots.push(json!({
            "DBClusterSnapshotIdentifier": id, "Status": "available", "SnapshotCreateTime": taken, "Engine": "aurora-mysql",
            "EngineVersion": version(own_version), "MasterUsername": "old_admin", "StorageEncrypted": true,
        }));
        self.snapshots.last_mut().unwrap()
    }

    pub fn snapshot_ids(&self) -> Vec<&str> {
        self.snapshots.iter().map(|snapshot| snapshot["DBClusterSnapshotIdentifier"].as_str().unwrap()).collect()
    }

    /// Lets a step happen now.
    pub fn record(&mut self, (resource, state, reason): Step) {
        let known = self.stack().resources.iter().find(|(id, ..)| *id == resource).map(|(_, kind, _)| *kind);
        let kind = known.unwrap_or("AWS::CloudFormation::Stack");
        if resource == STACK {
            self.stack().state = state.into();
        } else if kind == "AWS::RDS::DBCluster" && state == "DELETE_COMPLETE" {
            assert!(
                !self.cluster.take().is_some_and(|cluster| cluster.protected),
                "a protected cluster cannot be deleted"
            );
            if self.stack().template.contains("DeletionPolicy: Snapshot") {
                self.add_snapshot(POLICY_SNAPSHOT, "3.10.1");
            }
        }
        let event = json!({
            "EventId": self.events.len().to_string(), "Timestamp": self.now(), "LogicalResourceId": resource,
            "ResourceType": kind, "ResourceStatus": state, "ResourceStatusReason": reason,
            "DetailedStatus": reason.starts_with("Eventual consistency").then_some("CONFIGURATION_COMPLETE"),
        });
        self.events.push(event);
    }

    /// A stack from another template, with a running cluster.
    pub fn foreign_stack(
        &mut self,
        outputs: &[(&str, &str)],
        resources: &[(&'static str, &'static str, &'static str)],
    ) {
        let (state, template) = ("CREATE_COMPLETE".into(), "Resources: {}".into());
        self.stack = Some(FakeStack {
            state,
            template,
            outputs: pairs(outputs),
            resources: resources.into(),
            ..FakeStack::default()
        });
        self.cluster = Some(FakeCluster { state: "available", version: version("3.04.0"), protected: false });
    }
}
