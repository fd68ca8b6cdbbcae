//! Reads slices on several threads, and hands on what is made of them in order.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::sync::{Mutex, mpsc, oneshot};

use super::SourceError;
use super::query::{EARLIEST, Fields, Query, Slice};
use crate::slurm::job::Job;
use crate::slurm::name::Name;

/// One thread's way to the records.
pub(super) trait Reader: Sized + 'static {
    const THREADS: usize;
    type Origin: Send + Sync;
    /// What one slice tells the next. It starts anew with each cluster.
    type Progress: Default + Send;
    type Hint;

    async fn open(origin: &Self::Origin) -> Result<Self, SourceError>;
    /// Chooses the slice that begins at `start`.
    async fn cut(
        &mut self,
        cluster: Name,
        start: i64,
        progress: &mut Self::Progress,
        query: &Query,
    ) -> Result<(Slice, Self::Hint), SourceError>;
    /// Fills `jobs` with the slice's runs that the query admits.
    async fn fetch(
        &mut self,
        cluster: Name,
        slice: (Slice, Self::Hint),
        query: &Query,
        jobs: &mut Vec<Job>,
    ) -> Result<(), SourceError>;
    async fn close(self) {}
}

type Outcome<T> = Result<T, SourceError>;
type Threads = Arc<std::sync::Mutex<Vec<JoinHandle<()>>>>;

/// Dropping it stops the reading.
pub struct Batches<T> {
    order: mpsc::Receiver<oneshot::Receiver<Outcome<T>>>,
    threads: Threads,
}

impl<T> Batches<T> {
    pub async fn next(&mut self) -> Result<Option<T>, SourceError> {
        if let Some(batch) = self.order.recv().await {
            return batch.await.map_err(|_| SourceError::Abandoned)?.map(Some);
        }
        // The channel closes only when every thread has closed its connection, or has panicked.
        let threads = std::mem::take(&mut *self.threads.lock().map_err(|_| SourceError::Abandoned)?);
        threads.into_iter().try_for_each(JoinHandle::join).map(|()| None).map_err(|_| SourceError::Abandoned)
    }
}

struct Plan<P> {
    /// Those still to be read, the next one last.
    clusters: Vec<Name>,
    start: i64,
    progress: P,
    threads: usize,
}

struct Work<R: Reader, T, F> {
    origin: R::Origin,
    query: Query,
    map: F,
    plan: Mutex<Plan<R::Progress>>,
    order: mpsc::Sender<oneshot::Receiver<Outcome<T>>>,
    threads: Threads,
}

pub(super) fn start<R: Reader, T: Send + 'static>(
    origin: R::Origin,
    clusters: &[Name],
    mut query: Query,
    map: impl Fn(&[Job]) -> T + Send + Sync + 'static,
) -> Batches<T> {
    query.window.start = query.window.start.max(EARLIEST);
    query.fields |= query.filter.fields();
    query.fields.set(Fields::SUSPENDED, query.fields.contains(Fields::SUSPENDED) || !query.cuts.is_empty());
    // The bound keeps memory level when the output is read slowly.
    let (sender, order) = mpsc::channel(R::THREADS + 1);
    let clusters = clusters.iter().rev().copied().filter(|_| !query.window.is_empty()).collect();
    let plan = Mutex::new(Plan { clusters, start: query.window.start, progress: R::Progress::default(), threads: 1 });
    let threads = Threads::default();
    Arc::new(Work::<R, T, _> { origin, query, map, plan, order: sender, threads: threads.clone() }).add_thread();
    Batches { order, threads }
}

impl<R: Reader, T: Send + 'static, F: Fn(&[Job]) -> T + Send + Sync + 'static> Work<R, T, F> {
    fn add_thread(self: &Arc<Self>) {
        let work = Arc::clone(self);
        // Each thread has a runtime of its own, so that its rows never wait for another core.
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a thread can have a runtime").block_on(async {
                if let Err(error) = work.read().await {
                    let (sender, receiver) = oneshot::channel();
                    let _ = (sender.send(Err(error)), work.order.send(receiver).await);
                }
            });
        });
        self.threads.lock().expect("nothing panics while it holds the list").push(thread);
    }

    async fn read(self: &Arc<Self>) -> Outcome<()> {
        let mut reader = R::open(&self.origin).await?;
        let mut jobs = Vec::new();
        loop {
            let mut plan = self.plan.lock().await;
            let Some(&cluster) = plan.clusters.last() else { break };
            let (slice, hint) = reader.cut(cluster, plan.start, &mut plan.progress, &self.query).await?;
            plan.start = slice.ends.end;
            if slice.is_last {
                plan.clusters.pop();
                (plan.start, plan.progress) = (self.query.window.start, R::Progress::default());
            }
            let (sender, receiver) = oneshot::channel();
            if self.order.send(receiver).await.is_err() {
                break;
            }
            // A short window needs one connection only.
            if plan.threads < R::THREADS && !plan.clusters.is_empty() {
                plan.threads += 1;
                self.add_thread();
            }
            drop(plan);
            jobs.clear();
            let fetched = reader.fetch(cluster, (slice, hint), &self.query, &mut jobs).await;
            if self.query.fields.contains(Fields::ID) {
                jobs.sort_by_cached_key(|job| (job.end.unwrap_or(i64::MAX), job.id, job.submit));
            }
            let _ = sender.send(fetched.map(|()| (self.map)(&jobs)));
        }
        reader.close().await;
        Ok(())
    }
}
