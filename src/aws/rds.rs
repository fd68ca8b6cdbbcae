//! RDS: engine versions, clusters and snapshots.

use std::collections::BTreeMap;

use aws_sdk_rds::Client;
use aws_sdk_rds::types::{DbClusterSnapshot, DbInstance};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use super::error::{AwsError, failed, found, once};
use super::session::Session;
use super::stacks::{text, time};
use crate::stack::engine::{Catalog, ENGINE, Engine};
use crate::stack::outputs::Outputs;

pub struct Rds(Client);

/// A cluster, or the lone instance of HyperPod's multi-head template.
pub struct Database {
    pub state: String,
    pub engine: String,
    pub engine_version: String,
    /// The least and the most ACU.
    pub capacity: Option<(f64, f64)>,
    pub protected: bool,
    password_pending: bool,
    pub writer: Option<String>,
}

impl Database {
    /// Whether it is in a state that passes by itself.
    pub fn is_busy(&self) -> bool {
        let passing = "backing-up backtracking configuring- creating failing-over maintenance modifying promoting \
                       rebooting renaming resetting- starting update-iam-db-auth upgrading";
        self.password_pending || passing.split(' ').any(|start| self.state.starts_with(start))
    }
}

pub struct Snapshot {
    pub id: String,
    pub state: String,
    pub engine: String,
    pub engine_version: String,
    pub user: String,
    pub encrypted: bool,
    pub taken: Option<Timestamp>,
}

impl Session {
    pub async fn rds(&self) -> Result<Rds, AwsError> {
        Ok(Rds(Client::new(self.config().await?)))
    }
}

impl Rds {
    pub async fn catalog(&self) -> Result<Catalog, AwsError> {
        let (engines, serverless) = tokio::try_join!(self.engines(ENGINE, None), self.serverless_versions())?;
        Ok(Catalog { engines, serverless })
    }

    /// Retired versions too, since a snapshot may have one, and RDS lists where each can go.
    pub async fn engines(&self, engine: &str, version: Option<String>) -> Result<Vec<Engine>, AwsError> {
        let request = self.0.describe_db_engine_versions().engine(engine).set_engine_version(version).include_all(true);
        let listed = request.into_paginator().items().send().try_collect().await;
        let engines = listed.map_err(failed("rds:DescribeDBEngineVersions"))?.into_iter().map(|engine| Engine {
            version: text(engine.engine_version()),
            family: text(engine.db_parameter_group_family()),
            available: engine.status().is_none_or(|status| status == "available"),
            upgrades_to: engine.valid_upgrade_target().iter().map(|target| text(target.engine_version())).collect(),
            capacity: engine
                .serverless_v2_features_support()
                .and_then(|acu| acu.min_capacity().zip(acu.max_capacity())),
        });
        Ok(engines.collect())
    }

    async fn serverless_versions(&self) -> Result<BTreeMap<String, Vec<String>>, AwsError> {
        let request = self.0.describe_orderable_db_instance_options().engine(ENGINE).db_instance_class("db.serverless");
        let listed = request.into_paginator().items().send().try_collect().await;
        let mut versions = BTreeMap::<String, Vec<String>>::new();
        for option in listed.map_err(failed("rds:DescribeOrderableDBInstanceOptions"))? {
            let zones = option.availability_zones().iter().map(|zone| text(zone.name()));
            versions.entry(text(option.engine_version())).or_default().extend(zones);
        }
        Ok(versions)
    }

    pub async fn cluster(&self, id: &str) -> Result<Option<Database>, AwsError> {
        let answer = self.0.describe_db_clusters().db_cluster_identifier(id).send().await;
        let answer = found(answer.map_err(failed("rds:DescribeDBClusters")))?;
        Ok(answer.as_ref().and_then(|answer| answer.db_clusters().first()).map(|cluster| {
            let writer = cluster.db_cluster_members().iter().find(|member| member.is_cluster_writer() == Some(true));
            let scaling = cluster.serverless_v2_scaling_configuration();
            Database {
                state: text(cluster.status()),
                engine: text(cluster.engine()),
                engine_version: text(cluster.engine_version()),
                capacity: scaling.and_then(|acu| acu.min_capacity().zip(acu.max_capacity())),
                protected: cluster.deletion_protection().unwrap_or(false),
                password_pending: cluster
                    .pending_modified_values()
                    .is_some_and(|new| new.master_user_password.is_some()),
                writer: writer.and_then(|member| member.db_instance_identifier.clone()),
            }
        }))
    }

    async fn instance(&self, id: &str) -> Result<Option<DbInstance>, AwsError> {
        let answer = self.0.describe_db_instances().db_instance_identifier(id).send().await;
        let answer = found(answer.map_err(failed("rds:DescribeDBInstances")))?;
        Ok(answer.and_then(|answer| answer.db_instances?.into_iter().next()))
    }

    pub async fn zone_of(&self, instance: &str) -> Result<Option<String>, AwsError> {
        Ok(self.instance(instance).await?.and_then(|instance| instance.availability_zone))
    }

    /// The database that a stack's outputs point to.
    pub async fn database(&self, outputs: &Outputs) -> Result<Option<Database>, AwsError> {
        if let Some(id) = &outputs.db_identifier {
            return self.cluster(id).await;
        }
        let Some(id) = outputs.lone_instance() else { return Ok(None) };
        Ok(self.instance(id).await?.map(|instance| Database {
            state: text(instance.db_instance_status()),
            engine: text(instance.engine()),
            engine_version: text(instance.engine_version()),
            capacity: None,
            protected: instance.deletion_protection().unwrap_or(false),
            password_pending: false,
            writer: None,
        }))
    }

    pub async fn set_protection(&self, cluster: &str, on: bool) -> Result<(), AwsError> {
        // Protection changes at once; "apply immediately" would also set off any changes that wait for maintenance.
        let request = self.0.modify_db_cluster().db_cluster_identifier(cluster).deletion_protection(on);
        request.send().await.map_err(failed("rds:ModifyDBCluster"))?;
        Ok(())
    }

    pub async fn set_password(&self, cluster: &str, password: &SecretString) -> Result<(), AwsError> {
        let request = self.0.modify_db_cluster().db_cluster_identifier(cluster).apply_immediately(true);
        request.master_user_password(password.expose_secret()).send().await.map_err(failed("rds:ModifyDBCluster"))?;
        Ok(())
    }

    pub async fn snapshot(&self, id: &str) -> Result<Option<Snapshot>, AwsError> {
        // Another account's snapshot goes by its ARN, and is listed only on request.
        let shared = id.starts_with("arn:").then_some(true);
        // So is an automatic one, whose name starts with `rds:`.
        let kind = (id.rsplit(':').nth(1) == Some("rds")).then(|| "automated".to_owned());
        let request = self.0.describe_db_cluster_snapshots().db_cluster_snapshot_identifier(id);
        let request = request.set_include_shared(shared).set_snapshot_type(kind);
        let answer = found(request.send().await.map_err(failed("rds:DescribeDBClusterSnapshots")))?;
        Ok(answer.and_then(|answer| answer.db_cluster_snapshots().first().map(snapshot)))
    }

    /// The snapshots that outlive a cluster. Those of an earlier cluster with the same name are among them.
    pub async fn manual_snapshots(&self, cluster: &str) -> Result<Vec<Snapshot>, AwsError> {
        let request = self.0.describe_db_cluster_snapshots().db_cluster_identifier(cluster).snapshot_type("manual");
        let listed = request.into_paginator().items().send().try_collect().await;
        Ok(listed.map_err(failed("rds:DescribeDBClusterSnapshots"))?.iter().map(snapshot).collect())
    }

    pub async fn start_snapshot(&self, cluster: &str, id: &str) -> Result<(), AwsError> {
        let request = self.0.create_db_cluster_snapshot().db_cluster_identifier(cluster);
        once(request.db_cluster_snapshot_identifier(id).send().await.map_err(failed("rds:CreateDBClusterSnapshot")))
    }

    pub async fn delete_snapshot(&self, id: &str) -> Result<(), AwsError> {
        let answer = self.0.delete_db_cluster_snapshot().db_cluster_snapshot_identifier(id).send().await;
        found(answer.map_err(failed("rds:DeleteDBClusterSnapshot")))?;
        Ok(())
    }
}

fn snapshot(listed: &DbClusterSnapshot) -> Snapshot {
    Snapshot {
        id: text(listed.db_cluster_snapshot_identifier()),
        state: text(listed.status()),
        engine: text(listed.engine()),
        engine_version: text(listed.engine_version()),
        user: text(listed.master_username()),
        encrypted: listed.storage_encrypted().unwrap_or(false),
        taken: time(listed.snapshot_create_time()),
    }
}
