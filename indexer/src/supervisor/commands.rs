//! The requests that change one supervisor. Those that are not `async` block on the disk, and on nothing else.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::health::RecentErrors;
use super::store::{Record, Revision};
use super::{CommandError, Posted, Supervisor, blocking, survey};
use crate::locking::lock;
use crate::spec::json::quote;
use crate::spec::{Spec, SpecError};
use crate::stream::Offsets;
use crate::table::{Compaction, Reset, TableError};
use crate::time;

const RESET_WAIT: Duration = Duration::from_secs(10);
/// How long a reset waits for reading to start again, so that what is produced after its answer is not skipped.
const RESTART_WAIT: Duration = Duration::from_secs(3);
const COMPACTION_WAIT: Duration = Duration::from_secs(60);
/// The size that a terminated supervisor's files are merged up to.
const DEFAULT_SEGMENT_ROWS: u64 = 5_000_000;

/// One entry of a `resetOffsets` request.
#[derive(Debug)]
pub(crate) struct NewOffset {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    /// Its path in the request.
    pub(crate) field: String,
}

impl Supervisor {
    /// Whether the spec differs from the one before.
    pub(super) fn submit(&self, posted: Arc<Posted>) -> Result<bool, CommandError> {
        let spec = posted.spec.clone();
        let mut record = lock(&self.record);
        if self.spec().is_ok_and(|current| current.stored() == spec.stored()) {
            return Ok(false);
        }
        self.table()?.check_columns(&spec.schema.columns()).map_err(|error| clash(&spec, error))?;
        self.put(&mut record, Some(posted))?;
        lock(&self.state).errors = RecentErrors::default();
        spec.warnings.iter().for_each(|warning| tracing::warn!(supervisor = %self.id, "{warning}"));
        Ok(true)
    }

    pub(crate) fn suspend(&self, suspended: bool) -> Result<Arc<Spec>, CommandError> {
        let mut record = lock(&self.record);
        let spec = self.spec()?;
        if spec.suspended == suspended {
            let state = if suspended { "suspended" } else { "running" };
            return Err(CommandError::Already { id: self.id.clone(), state });
        }
        self.put(&mut record, Some(Posted::new(spec.with_suspended(suspended))))?;
        self.spec()
    }

    pub(crate) fn terminate(&self) -> Result<(), CommandError> {
        let mut record = lock(&self.record);
        self.spec()?;
        self.put(&mut record, None)
    }

    /// Stores a spec or a tombstone, and only then acts on it.
    fn put(&self, record: &mut Record, posted: Option<Arc<Posted>>) -> Result<(), CommandError> {
        if lock(&self.state).is_closing {
            return Err(CommandError::Stopping);
        }
        let mut next = record.clone();
        next.push(Revision {
            version: time::iso(time::now()),
            spec: posted.as_ref().map(|posted| posted.spec.stored()),
        });
        next.awaited_stream.take_if(|stream| posted.as_ref().is_none_or(|new| new.spec.io.topics.as_str() != stream));
        self.store.save(&self.id, &next)?;
        *record = next;
        let change =
            posted.as_ref().map_or("terminated", |new| if new.spec.suspended { "suspended" } else { "started" });
        tracing::info!(supervisor = %self.id, "{change}");
        lock(&self.state).posted = posted;
        self.wake.notify_one();
        Ok(())
    }

    /// Stores that this topic or pattern was not there, or forgets it.
    pub(super) fn await_stream(&self, stream: Option<&str>) -> Result<(), CommandError> {
        let mut record = lock(&self.record);
        if record.awaited_stream.as_deref() != stream {
            let next = Record { awaited_stream: stream.map(str::to_owned), ..record.clone() };
            self.store.save(&self.id, &next)?;
            *record = next;
        }
        Ok(())
    }

    /// As in Druid, groups that do not exist are passed over. It is a mistake only if none does.
    pub(crate) fn hand_off(&self, groups: &[usize]) -> Result<(), CommandError> {
        let state = lock(&self.state);
        let count = self.posted(&state)?.spec.io.task_count;
        if groups.iter().all(|group| *group >= count) {
            return Err(SpecError::new("taskGroupIds", format!("the task groups are 0 to {}", count - 1)).into());
        }
        let tasks = state.term.iter().flat_map(|term| &term.tasks);
        tasks.filter(|task| groups.contains(&task.group)).for_each(|task| task.hand_off());
        Ok(())
    }

    pub(crate) async fn reset(self: Arc<Self>) -> Result<(), CommandError> {
        self.apply(Reset::All).await
    }

    pub(crate) async fn reset_offsets(self: Arc<Self>, offsets: Vec<NewOffset>) -> Result<(), CommandError> {
        let posted = self.posted(&lock(&self.state))?;
        let topics = &posted.spec.io.topics;
        if let Some(new) = offsets.iter().find(|new| !topics.matches(&new.topic)) {
            let cause = format!("the supervisor reads {}, not the topic {}", quote(topics.as_str()), quote(&new.topic));
            return Err(SpecError::new(&new.field, cause).into());
        }
        // Offsets are stored by topic id, and the topic may have a new one.
        let listed = survey::list(&posted.clone().admin().await?, topics).await?;
        let resolve = |NewOffset { topic, partition, offset, field }| {
            let at = listed.binary_search_by(|key| (&*key.topic, key.partition).cmp(&(&topic, partition)));
            let unknown = |_| SpecError::new(field, format!("topic {} has no partition {partition}", quote(&topic)));
            at.map(|at| (listed[at].clone(), offset)).map_err(unknown)
        };
        let offsets = offsets.into_iter().map(resolve).collect::<Result<Offsets, _>>()?;
        self.apply(Reset::Set(offsets)).await
    }

    async fn apply(self: Arc<Self>, reset: Reset) -> Result<(), CommandError> {
        let suspended = self.spec()?.suspended;
        let this = self.clone();
        let work = blocking(move || {
            let table = this.table()?;
            let _turn = lock(&this.offsets_turn);
            if matches!(reset, Reset::All) {
                this.await_stream(None)?;
            }
            table.reset(reset)?;
            tracing::info!(supervisor = %this.id, "offsets were reset");
            this.wake.notify_one();
            Ok::<_, CommandError>(table.snapshot().epoch)
        });
        let slow = |_| CommandError::Slow("the table is busy with a commit; the reset takes effect when that ends");
        let epoch = timeout(RESET_WAIT, work).await.map_err(slow)??;
        let restarted = async {
            while !suspended && lock(&self.state).term.as_ref().is_some_and(|term| term.surveyed_epoch < Some(epoch)) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        // With no broker to ask, the reset stands all the same.
        let _ = timeout(RESTART_WAIT, restarted).await;
        Ok(())
    }

    pub(crate) async fn compact(self: Arc<Self>) -> Result<Value, CommandError> {
        let work = blocking(move || {
            let table = self.table()?;
            let before = table.snapshot().files.len();
            let max_rows = self.spec().map_or(DEFAULT_SEGMENT_ROWS, |spec| spec.tuning.max_rows_per_segment);
            table.compact(Compaction::Force, max_rows, &|| lock(&self.state).is_closing)?;
            let after = table.snapshot();
            Ok(json!({"id": self.id, "version": after.version, "filesBefore": before, "filesAfter": after.files.len()}))
        });
        let slow = |_| CommandError::Slow("the merge is taking over a minute, and goes on in the background");
        timeout(COMPACTION_WAIT, work).await.map_err(slow)?
    }
}

/// Names the spec's field that the table's column is at odds with.
fn clash(spec: &Spec, error: TableError) -> CommandError {
    let TableError::Column { name, .. } = &error else { return error.into() };
    let field = match spec.schema.metrics.iter().position(|metric| metric.name.eq_ignore_ascii_case(name)) {
        Some(at) => format!("spec.dataSchema.metricsSpec[{at}]"),
        None => "spec.dataSchema.dimensionsSpec.dimensions".to_owned(),
    };
    SpecError::new(field, error.to_string()).into()
}
