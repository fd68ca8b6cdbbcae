//! Reads slurmdbd's tables, and changes nothing.

mod columns;
mod names;
mod slices;
mod steps;
pub mod tally;

use std::ops::Range;
use std::sync::Arc;

use columns::{Cells, Links};
use foldhash::HashMap;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};
use names::Names;

use super::{Fields, SourceError, listed, lists};
use crate::database::login::Login;
use crate::database::{SqlError, quoted};
use crate::host::machine;
use crate::slurm::job::Job;
use crate::slurm::job_id::JobId;
use crate::slurm::name::Name;
use crate::slurm::state::State;

pub struct Database {
    login: Login,
    conn: Conn,
    names: Arc<Names>,
    /// The user and the account of each association met so far, by cluster and id.
    associations: HashMap<(Name, u64), (Option<Name>, Option<Name>)>,
    /// For jobs whose association names no user.
    users: HashMap<u32, Name>,
}

struct Reading {
    cluster: Name,
    fields: Fields,
    with_requests: bool,
    dense: Range<u64>,
    now: i64,
}

fn table(cluster: Name, kind: &str) -> String {
    quoted(&format!("{cluster}_{kind}_table"))
}

impl Database {
    pub async fn open(login: Login) -> Result<Self, SourceError> {
        let mut database = Self::connect(login).await?;
        let names = Names::read(&mut database.conn).await;
        database.names = Arc::new(names.map_err(database.login.failed("find slurmdbd's tables in"))?);
        Ok(database)
    }

    async fn connect(login: Login) -> Result<Self, SourceError> {
        let mut conn = login.open().await?;
        conn.query_drop("SET SESSION TRANSACTION READ ONLY").await.map_err(login.failed("open"))?;
        Ok(Self { login, conn, names: Arc::default(), associations: HashMap::default(), users: HashMap::default() })
    }

    pub(super) fn origin(&self) -> (Login, Arc<Names>) {
        (self.login.clone(), self.names.clone())
    }

    pub async fn clusters(&mut self) -> Result<Vec<Name>, SourceError> {
        let names = self.conn.query_map("SELECT name FROM cluster_table WHERE deleted = 0", |name: String| name.into());
        Ok(names.await.map_err(self.login.failed("list the clusters in"))?)
    }

    pub async fn usage_factors(&mut self) -> Result<Vec<(Name, f64)>, SourceError> {
        let factor = |(name, factor): (String, f64)| (name.into(), factor);
        let factors = self.conn.query_map("SELECT name, usage_factor FROM qos_table", factor);
        Ok(factors.await.map_err(self.login.failed("read the QOS in"))?)
    }

    pub async fn find(
        &mut self,
        cluster: Name,
        ids: &[JobId],
        fields: Fields,
        now: i64,
    ) -> Result<Vec<Job>, SourceError> {
        let select = |list: &String| {
            [
                format!("WHERE id_array_job IN ({list})"),
                format!("WHERE (id_job IN ({list}) OR het_job_id IN ({list})) AND id_array_job + 0 NOT IN ({list})"),
            ]
        };
        let selections: Vec<String> = lists(ids.iter().map(|id| id.family())).iter().flat_map(select).collect();
        let (reading, mut jobs) = (Reading { cluster, fields, with_requests: true, dense: 0..0, now }, Vec::new());
        let is_wanted = |job: &Job| job.state != State::REVOKED && ids.iter().any(|id| job.answers_to(*id));
        let read = self.jobs(&selections, &reading, is_wanted, &mut jobs).await;
        read.map_err(self.login.failed("read the jobs in"))?;
        Ok(jobs)
    }

    /// Runs a statement in the binary protocol, which spares both sides the digits.
    async fn each(&mut self, select: &str, mut take: impl FnMut(&Row)) -> Result<(), SqlError> {
        let mut rows = self.conn.exec_iter(select, ()).await?;
        while let Some(row) = rows.next().await? {
            take(&row);
        }
        Ok(())
    }

    /// Reads into `jobs`, which is empty. Each selection is what follows the job table's name in a statement.
    async fn jobs(
        &mut self,
        selections: &[String],
        reading: &Reading,
        is_wanted: impl Fn(&Job) -> bool,
        jobs: &mut Vec<Job>,
    ) -> Result<Vec<Links>, SqlError> {
        let Reading { cluster, fields, with_requests, now, .. } = *reading;
        let (columns, table) = (columns::select(fields, with_requests), table(cluster, "job"));
        let (names, blank, mut links) = (self.names.clone(), Job { cluster, ..Job::default() }, Vec::new());
        for selection in selections {
            self.each(&format!("SELECT {columns} FROM {table} {selection}"), |row| {
                links.push(columns::read(row, fields, with_requests, &names, now, jobs.push_mut(blank.clone())));
            })
            .await?;
        }
        if fields.intersects(Fields::USER | Fields::ACCOUNT) {
            self.add_owners(cluster, jobs, &links, fields).await?;
        }
        let (mut read, mut kept) = (links.into_iter(), Vec::with_capacity(jobs.len()));
        jobs.retain(|job| read.next().filter(|_| is_wanted(job)).map(|links| kept.push(links)).is_some());
        if fields.contains(Fields::USED) {
            self.add_steps(jobs, &kept, fields, reading.dense.clone()).await?;
        }
        Ok(kept)
    }

    /// As in sacct, the association names the user and the account, and the job's own row counts only without one.
    async fn add_owners(
        &mut self,
        cluster: Name,
        jobs: &mut [Job],
        links: &[Links],
        fields: Fields,
    ) -> Result<(), SqlError> {
        let keys = links.iter().map(|links| (cluster, links.association));
        let mut found: HashMap<_, _> =
            keys.filter(|key| !self.associations.contains_key(key)).map(|key| (key, (None, None))).collect();
        if !found.is_empty() {
            let (table, ids) = (table(cluster, "assoc"), listed(found.keys().map(|(_, id)| id)));
            self.each(&format!("SELECT id_assoc, user, acct FROM {table} WHERE id_assoc IN ({ids})"), |row| {
                let mut cells = Cells::of(row);
                found.insert((cluster, cells.number()), (cells.name(), cells.name()));
            })
            .await?;
            self.associations.extend(found);
        }
        for (job, links) in jobs.iter_mut().zip(links) {
            let (user, account) = self.associations[&(cluster, links.association)];
            job.account = account.unwrap_or(job.account);
            if fields.contains(Fields::USER) {
                let by_uid = || *self.users.entry(job.uid).or_insert_with(|| machine::user_name(job.uid).into());
                job.user = user.unwrap_or_else(by_uid);
            }
        }
        Ok(())
    }
}
