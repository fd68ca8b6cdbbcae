//! IAM policies for whoever deploys the stack, and for the controller that uses it.

use serde_json::{Value, json};

use crate::stack::outputs::Outputs;
use crate::stack::region;
use crate::stack::resources::name_prefix;

/// CloudFormation puts this tag on what it makes, and nobody else can.
const STACK_TAG: &str = "aws:ResourceTag/aws:cloudformation:stack-name";

/// What is known of the stack's resources. `None` widens a name to a wildcard, or to the stack's own pattern.
#[derive(Default)]
pub struct Scope {
    pub stack: String,
    pub region: Option<String>,
    pub account: Option<String>,
    pub db_identifier: Option<String>,
    /// Empty until the stack exists.
    pub outputs: Outputs,
    pub secret_arns: Vec<String>,
    pub kms_key: Option<String>,
    pub snapshot: Option<String>,
}

impl Scope {
    fn arn(&self, service: &str, resource: &str) -> String {
        self.arn_in(self.account.as_deref().unwrap_or("*"), service, resource)
    }

    fn arn_in(&self, account: &str, service: &str, resource: &str) -> String {
        let region = self.region.as_deref().unwrap_or("*");
        format!("arn:{}:{service}:{region}:{account}:{resource}", region::partition(self.region.as_deref()))
    }

    fn arns(&self, service: &str, resources: &[&str]) -> Vec<String> {
        resources.iter().map(|resource| self.arn(service, resource)).collect()
    }

    fn stack_arn(&self) -> String {
        self.arn("cloudformation", &format!("stack/{}/*", self.stack))
    }

    /// What CloudFormation names after the stack: the stack's name, the logical id, and something random.
    fn generated(&self, kind: &str, logical_id: &str) -> String {
        let prefix = name_prefix(&self.stack);
        let rest = if prefix.len() == self.stack.len() { format!("-{logical_id}-*") } else { "*".to_owned() };
        self.arn("rds", &format!("{kind}:{prefix}{rest}"))
    }

    fn cluster_and_instances(&self) -> Vec<String> {
        match &self.db_identifier {
            Some(id) => self.arns("rds", &[&format!("cluster:{id}"), &format!("db:{id}-instance-?")]),
            None => vec![
                self.generated("cluster", "database"),
                self.generated("db", "writer"),
                self.generated("db", "reader"),
            ],
        }
    }

    fn made_by_stack(&self, mut statement: Value) -> Value {
        statement["Condition"] = json!({"StringEquals": {STACK_TAG: self.stack}});
        statement
    }

    /// A key that is only ever used on the caller's behalf by one service.
    fn key(&self, actions: &str, service: &str) -> Option<Value> {
        let key = self.kms_key.as_ref()?;
        let mut statement = allow("UseKey", "kms", actions, [key.clone()]);
        let via = format!("{service}.{}.amazonaws.com", self.region.as_deref().unwrap_or("*"));
        statement["Condition"] = json!({"StringLike": {"kms:ViaService": via}});
        Some(statement)
    }
}

fn allow(sid: &str, service: &str, actions: &str, resources: impl IntoIterator<Item = String>) -> Value {
    let actions: Vec<_> = actions.split_whitespace().map(|action| format!("{service}:{action}")).collect();
    json!({"Sid": sid, "Effect": "Allow", "Action": actions, "Resource": Vec::from_iter(resources)})
}

/// For actions that AWS does not let a policy narrow, or that CloudFormation calls with no name.
fn anywhere(sid: &str, service: &str, actions: &str) -> Value {
    allow(sid, service, actions, ["*".to_owned()])
}

fn policy(statements: impl IntoIterator<Item = Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": Vec::from_iter(statements)})
}

/// Finds the database, reads the password, and lets `doctor` look at the engine.
pub fn controller(scope: &Scope) -> Value {
    let read = |resources| allow("ReadPassword", "secretsmanager", "GetSecretValue", resources);
    let secrets = match scope.secret_arns.as_slice() {
        [] => scope.made_by_stack(read(scope.arns("secretsmanager", &["secret:*"]))),
        known => read(known.to_vec()),
    };
    let database = match (&scope.outputs.db_identifier, scope.outputs.lone_instance()) {
        (Some(id), _) => ("DescribeDBClusters", scope.arn("rds", &format!("cluster:{id}"))),
        (None, Some(id)) => ("DescribeDBInstances", scope.arn("rds", &format!("db:{id}"))),
        (None, None) => ("DescribeDBClusters", scope.cluster_and_instances().swap_remove(0)),
    };
    let statements = [
        allow("FindDatabase", "cloudformation", "DescribeStacks", [scope.stack_arn()]),
        secrets,
        allow("ReadDatabase", "rds", database.0, [database.1]),
        anywhere("ListVersions", "rds", "DescribeDBEngineVersions"),
    ];
    policy(statements.into_iter().chain(scope.key("Decrypt", "secretsmanager")))
}

/// `deploy`, `status` and `destroy`, and all that CloudFormation does for them with the caller's credentials.
pub fn deployer(scope: &Scope) -> Value {
    // Here and below, a wildcard stands for several actions where a managed policy has no room to list them.
    let stack_actions =
        "CreateChangeSet DeleteChangeSet DeleteStack Describe* ExecuteChangeSet GetTemplate ListChangeSets
        ListStackResources TagResource UntagResource";
    let stack = [
        allow(
            "Stack",
            "cloudformation",
            stack_actions,
            [scope.stack_arn(), scope.arn("cloudformation", "changeSet/slurmacct-*")],
        ),
        anywhere("CloudControl", "cloudformation", "GetResource ListResources"),
    ];
    let parts = [database(scope), secrets(scope), network(scope)].into_iter().flatten();
    policy(stack.into_iter().chain(parts).chain(scope.key("CreateGrant DescribeKey", "rds")))
}

fn database(scope: &Scope) -> Vec<Value> {
    let mut own = scope.cluster_and_instances();
    own.extend([scope.generated("subgrp", "subnetgroup"), scope.generated("cluster-pg", "parametergroup")]);
    // CloudFormation's snapshots, and those that destroy takes.
    own.extend([scope.generated("cluster-snapshot", "snapshot"), scope.generated("cluster-snapshot", "final")]);
    own.dedup();
    let changes = "AddTagsToResource CreateDBCluster CreateDBClusterParameterGroup CreateDBClusterSnapshot CreateDBInstance
        CreateDBSubnetGroup DeleteDBCluster DeleteDBClusterParameterGroup DeleteDBClusterSnapshot DeleteDBInstance
        DeleteDBSubnetGroup ListTagsForResource ModifyDBCluster ModifyDBClusterParameterGroup ModifyDBInstance
        ModifyDBSubnetGroup RebootDBInstance RemoveTagsFromResource ResetDBClusterParameterGroup RestoreDBClusterFromSnapshot";
    let reads = "DescribeDB* DescribeEngineDefaultClusterParameters DescribeEvents DescribeGlobalClusters
        DescribeOrderableDBInstanceOptions";
    let mut used = scope.arns("rds", &["og:default*", "pg:default*", "secgrp:default"]);
    used.extend(scope.snapshot.iter().map(|id| match id.starts_with("arn:") {
        true => id.clone(),
        false => scope.arn("rds", &format!("cluster-snapshot:{}", id.to_lowercase())),
    }));
    let uses = "CreateDBCluster CreateDBInstance ModifyDBCluster ModifyDBInstance RestoreDBClusterFromSnapshot";
    let (partition, account) = (region::partition(scope.region.as_deref()), scope.account.as_deref().unwrap_or("*"));
    let role = format!("arn:{partition}:iam::{account}:role/aws-service-role/rds.amazonaws.com/AWSServiceRoleForRDS");
    vec![
        allow("Database", "rds", changes, own),
        allow("DatabaseInputs", "rds", uses, used),
        anywhere("ReadDatabases", "rds", reads),
        allow("FirstUseOfRds", "iam", "CreateServiceLinkedRole", [role]),
    ]
}

/// A secret's generated name has its logical id, but not its stack's name, so its tag narrows the rest.
fn secrets(scope: &Scope) -> Vec<Value> {
    let named = scope.arns("secretsmanager", &["secret:*SlurmPassword-*", "secret:*SlurmLogin-*"]);
    let uses = "DeleteSecret GetSecretValue UntagResource UpdateSecret";
    vec![
        allow("CreateSecrets", "secretsmanager", "CreateSecret DescribeSecret TagResource", named),
        scope.made_by_stack(allow("OwnSecrets", "secretsmanager", uses, scope.arns("secretsmanager", &["secret:*"]))),
        anywhere("GeneratePassword", "secretsmanager", "GetRandomPassword"),
    ]
}

/// EC2's ids are random, so tags tell the stack's groups and endpoint from others.
fn network(scope: &Scope) -> Vec<Value> {
    let reads = "DescribeAccountAttributes DescribeAvailabilityZones DescribeInstances DescribeInternetGateways
        DescribeNetworkAcls DescribeNetworkInterfaces DescribeSecurityGroups DescribeSubnets DescribeVpcAttribute
        DescribeVpcEndpoints DescribeVpcs";
    let changes = "AuthorizeSecurityGroup* CreateTags DeleteSecurityGroup DeleteTags DeleteVpcEndpoints ModifyVpcEndpoint RevokeSecurityGroup*";
    let made = scope.arns("ec2", &["security-group/*", "vpc-endpoint/*"]);
    // A VPC that another account shares has that account in its ARN, and so have its subnets.
    let inputs = ["vpc/*", "subnet/*"].map(|resource| scope.arn_in("*", "ec2", resource));
    let rules = scope.arns("ec2", &["security-group-rule/*"]);
    let mut tag_on_create = allow("TagOnCreate", "ec2", "CreateTags", made.clone());
    tag_on_create["Condition"] =
        json!({"StringEquals": {"ec2:CreateAction": ["CreateSecurityGroup", "CreateVpcEndpoint"]}});
    vec![
        anywhere("ReadNetwork", "ec2", reads),
        allow("CreateNetwork", "ec2", "CreateSecurityGroup CreateVpcEndpoint", made.iter().chain(&inputs).cloned()),
        tag_on_create,
        scope.made_by_stack(allow("OwnNetwork", "ec2", changes, made)),
        // These have no tag of ours. Each call also needs the permission above, on its group or endpoint.
        allow("NewRules", "ec2", "AuthorizeSecurityGroup*", rules),
        allow("EndpointSubnets", "ec2", "ModifyVpcEndpoint", [scope.arn_in("*", "ec2", "subnet/*")]),
        anywhere("EndpointDns", "route53", "AssociateVPCWithHostedZone"),
    ]
}
