//! A task: one thread that reads some partitions and publishes their rows.
//!
//! This file is what other threads see of it. `worker` is the thread itself.

mod meters;
mod replicas;
mod worker;

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

pub(crate) use self::meters::{Counts, Rates, Totals};
pub(crate) use self::replicas::Replicas;
use self::worker::Worker;
use crate::locking::lock;
use crate::pauses::Pauses;
use crate::query::LiveRows;
use crate::rows::Unpublished;
use crate::spec::Spec;
use crate::stream::{Offsets, PartitionKey, Settings, StreamError};
use crate::table::{Snapshot, Table};
use crate::time;

/// What a task works with.
pub(crate) struct Context {
    pub(crate) spec: Arc<Spec>,
    pub(crate) settings: Settings,
    pub(crate) table: Arc<Table>,
    pub(crate) spill_dir: PathBuf,
    pub(crate) pauses: Pauses,
    pub(crate) totals: Arc<Mutex<Totals>>,
    pub(crate) replicas: Arc<Replicas>,
    /// Told of each publish, and of the task's end.
    pub(crate) supervisor: Arc<Notify>,
}

/// How a task ended.
#[derive(Clone, Debug)]
pub(crate) enum End {
    /// It ran its course or was told to stop, and all that it read is published.
    Succeeded,
    /// It was cancelled, or the offsets were reset.
    Superseded,
    /// The stream cannot be read any further. What was read before is published.
    Stream(StreamError),
    Failed(String),
}

/// The rows of the records from `start` up to `current`. The three change together.
struct Progress {
    start: Offsets,
    current: Offsets,
    rows: Unpublished,
}

/// A task's state, for those who must not wait while it parses.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) start: Offsets,
    pub(crate) current: Offsets,
    pub(crate) counts: Counts,
    pub(crate) rates: Rates,
    /// Since the supervisor last looked.
    pub(crate) has_published: bool,
    pub(crate) publishing_since: Option<Instant>,
    /// How long its replicas stand still for that publish.
    patience: Duration,
    pub(crate) stopping_since: Option<Instant>,
    pub(crate) end: Option<End>,
}

pub(crate) struct Task {
    pub(crate) id: String,
    pub(crate) group: usize,
    pub(crate) epoch: i64,
    pub(crate) partitions: Vec<PartitionKey>,
    pub(crate) started: Instant,
    pub(crate) start_time: i64,
    progress: RwLock<Progress>,
    report: Mutex<Report>,
    wants_handoff: AtomicBool,
    is_cancelled: AtomicBool,
}

/// The table's offsets of these partitions, if it has them all.
pub(crate) fn stored_offsets(snapshot: &Snapshot, partitions: &[PartitionKey]) -> Option<Offsets> {
    partitions.iter().map(|partition| Some((partition.clone(), *snapshot.offsets.get(partition)?))).collect()
}

/// Whether the table has left `start` behind.
pub(crate) fn has_moved(snapshot: &Snapshot, start: &Offsets) -> bool {
    start.iter().any(|(partition, offset)| snapshot.offsets.get(partition) != Some(offset))
}

impl Task {
    /// Starts to read from `start`, which are the table's offsets in `epoch`.
    pub(crate) fn spawn(context: Context, group: usize, epoch: i64, start: Offsets) -> io::Result<Arc<Self>> {
        let unique = uuid::Uuid::new_v4().as_fields().0;
        let rows = Unpublished::new(&context.spec, &context.spill_dir);
        let task = Arc::new(Self {
            id: format!("index_kafka_{}_{group}_{unique:08x}", context.spec.data_source),
            group,
            epoch,
            partitions: start.keys().cloned().collect(),
            started: Instant::now(),
            start_time: time::now(),
            report: Mutex::new(Report { start: start.clone(), current: start.clone(), ..Report::default() }),
            progress: RwLock::new(Progress { current: start.clone(), start, rows }),
            wants_handoff: AtomicBool::new(false),
            is_cancelled: AtomicBool::new(false),
        });
        context.replicas.join(&task);
        let own = task.clone();
        std::thread::Builder::new().name(format!("task-{group}")).spawn(move || {
            let end = Worker::run(&own, &context);
            own.report().end = Some(end);
            context.supervisor.notify_one();
        })?;
        Ok(task)
    }

    pub(crate) fn report(&self) -> MutexGuard<'_, Report> {
        lock(&self.report)
    }

    /// Has it publish now, and read on.
    pub(crate) fn hand_off(&self) {
        self.wants_handoff.store(true, Ordering::SeqCst);
    }

    /// Has it publish now, and end.
    pub(crate) fn stop(&self) {
        self.report().stopping_since.get_or_insert_with(Instant::now);
    }

    /// Hides its rows and keeps it from committing, however late it wakes.
    pub(crate) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::SeqCst)
    }

    /// The rows that it has not seen published. It waits while one response is parsed, and for nothing longer.
    pub(crate) fn live(&self) -> Option<LiveRows> {
        let progress = self.read();
        (!self.is_cancelled()).then(|| LiveRows {
            group: self.group,
            epoch: self.epoch,
            start: progress.start.clone(),
            current: progress.current.clone(),
            view: progress.rows.view(),
        })
    }

    fn read(&self) -> RwLockReadGuard<'_, Progress> {
        self.progress.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Progress> {
        self.progress.write().unwrap_or_else(PoisonError::into_inner)
    }
}
