//! A data source's Delta table: its segments, and the offsets that they were read up to.
//!
//! The creation of a log entry is the only commit point. Every method but [`Table::snapshot`] may block.

mod checkpoint;
mod commit;
mod compact;
mod durable;
mod error;
mod layout;
mod log;
mod merge_plan;
mod offsets;
mod read;
mod schema;
mod segment;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod tidy;

use std::path::Path;
use std::sync::{Arc, Mutex};

use deltalake_core::kernel::Action;

use self::commit::{Change, Operation};
pub use self::compact::Compacted;
pub(crate) use self::durable::sync_directory;
pub use self::error::TableError;
use self::log::Log;
pub use self::merge_plan::Compaction;
pub use self::offsets::{Loss, Offsets, Reset};
pub use self::read::times;
pub use self::schema::{TIME_RANGE, arrow_schema};
pub use self::segment::{NewFile, SegmentFile, SegmentWriter};
pub use self::snapshot::{DataFile, Files, Snapshot};
use crate::locking::lock;
use crate::pauses::Pauses;
use crate::spec::Column;
use crate::stream::LeaderEpochs;

/// One table. A process keeps one of these for each data source, and no other indexer may write to it.
#[derive(Debug)]
pub struct Table {
    log: Log,
    segments: SegmentWriter,
    pauses: Pauses,
    /// Held only to copy or swap the pointer, so that a reader never waits for the disk.
    current: Mutex<Arc<Snapshot>>,
    /// Held by whoever may swap `current`.
    committing: Mutex<()>,
    compacting: Mutex<()>,
    tidied: Mutex<tidy::Tidied>,
}

/// What a task has to commit.
pub struct Publication<'a> {
    /// The table's epoch when the task started.
    pub epoch: i64,
    /// The first offsets that these rows cover, for all of the task's partitions.
    pub start: &'a Offsets,
    /// The next offsets to read.
    pub end: &'a Offsets,
    /// Those of `end`.
    pub leader_epochs: &'a LeaderEpochs,
    /// The columns of `files`. Those that the table lacks are added in the same commit.
    pub columns: &'a [Column],
    /// The rows. There may be none.
    pub files: Vec<NewFile>,
    /// Asked just before the commit point.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// How a publish ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The rows and offsets are in the table, and in its snapshot.
    Published {
        /// The first version that has them.
        version: u64,
    },
    /// Nothing was committed, and the files are deleted.
    Lost(Loss),
}

impl Table {
    /// Opens the table in `root/data_source`, or creates it. Anything else at that path is refused untouched.
    pub fn open(root: &Path, data_source: &str, pauses: Pauses) -> Result<Self, TableError> {
        let directory = layout::table_directory(root, data_source)?;
        let log = Log::new(directory.clone(), data_source);
        let snapshot = match log.load()? {
            Some(snapshot) => snapshot,
            None => log.create()?,
        };
        Ok(Self {
            log,
            segments: SegmentWriter::new(&directory),
            pauses,
            current: Mutex::new(Arc::new(snapshot)),
            committing: Mutex::default(),
            compacting: Mutex::default(),
            tidied: Mutex::default(),
        })
    }

    /// The table as of the last commit that this process made or read.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        lock(&self.current).clone()
    }

    /// The table with the commits of outside writers too.
    pub fn refresh(&self) -> Result<Arc<Snapshot>, TableError> {
        self.catch_up(&lock(&self.committing))
    }

    /// Writes files for this table.
    pub fn segments(&self) -> SegmentWriter {
        self.segments.clone()
    }

    /// Commits files and offsets in one step, if the epoch and every start offset are still the table's.
    ///
    /// After [`TableError::UnknownOutcome`] the files are kept, and the next look at the log settles it.
    pub fn publish(&self, publication: Publication<'_>) -> Result<Outcome, TableError> {
        let Publication { epoch, start, end, leader_epochs, columns, files, is_cancelled } = publication;
        offsets::check_progress(start, end, !files.is_empty())?;
        self.segments.sync_directories(&files)?;
        self.pauses.at("written");
        let change = Change { operation: Operation::Publish, files, is_cancelled };
        self.commit(change, |snapshot| {
            if let Some(loss) = offsets::conflict(snapshot, epoch, start) {
                return Ok(Err(loss));
            }
            let mut actions = offsets::advance(snapshot, end, leader_epochs);
            actions.extend(schema::with_columns(&snapshot.metadata, columns)?.map(Action::Metadata));
            Ok(Ok(actions))
        })
    }

    /// Commits the first offsets of the partitions that have none. False if `epoch` is no longer the table's.
    pub fn begin(&self, epoch: i64, first: &Offsets) -> Result<bool, TableError> {
        offsets::check_signs(first)?;
        let outcome = self.commit(Change::without_files(Operation::Begin), |snapshot| {
            match offsets::conflict(snapshot, epoch, &Offsets::new()) {
                Some(loss) => Ok(Err(loss)),
                None => Ok(Ok(offsets::begin(snapshot, first))),
            }
        })?;
        Ok(matches!(outcome, Outcome::Published { .. }))
    }

    /// Forgets or sets offsets, and raises the epoch so that no earlier task can publish.
    pub fn reset(&self, reset: Reset) -> Result<(), TableError> {
        if let Reset::Set(offsets) = &reset {
            offsets::check_signs(offsets)?;
        }
        self.commit(Change::without_files(Operation::Reset), |snapshot| Ok(Ok(offsets::reset(snapshot, &reset))))?;
        Ok(())
    }

    /// Refuses a column that the table has with another type, or in another letter case.
    pub fn check_columns(&self, columns: &[Column]) -> Result<(), TableError> {
        schema::with_columns(&self.snapshot().metadata, columns).map(drop)
    }

    /// Adds those of `columns` that the table lacks.
    pub fn add_columns(&self, columns: &[Column]) -> Result<(), TableError> {
        self.commit(Change::without_files(Operation::AddColumns), |snapshot| {
            Ok(Ok(schema::with_columns(&snapshot.metadata, columns)?.map(Action::Metadata).into_iter().collect()))
        })?;
        Ok(())
    }
}
