//! A task's rows since its last publish: rolled up in bounded memory, spilled to sorted runs, and merged into segments.
//!
//! It knows nothing of offsets, input formats or commits.

mod batch;
mod encoding;
mod memory;
mod merge;
mod number;
mod run;
mod schema;
mod segments;
#[cfg(test)]
pub(crate) mod tests;
mod view;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

pub(crate) use self::encoding::Encoder;
use self::memory::Memory;
pub(crate) use self::memory::ROW_OVERHEAD_BYTES;
pub use self::number::Number;
pub use self::run::Run;
pub(crate) use self::schema::{Role, Schema, Slot, TIMESTAMP_SLOT};
use self::segments::Cutter;
pub use self::segments::WriteError;
pub use self::view::RowsView;
use crate::spec::{Column, DataSchema, Metric, Spec, Tuning};
use crate::table::{NewFile, SegmentWriter, Table};

/// A merge holds a buffer for each run. This is room for 256 runs of ordinary rows.
const MAX_MERGE_BYTES: usize = 4 << 20;
/// Each segment is a file to sync and an entry in the commit.
const MAX_SEGMENTS: usize = 1024;

/// The rows that a task has read and not yet published. [`crate::input::Parser`] adds them.
pub struct Unpublished {
    spec: DataSchema,
    tuning: Tuning,
    spill_directory: PathBuf,
    schema: Schema,
    memory: Memory,
    runs: Vec<Run>,
    merge_bytes: usize,
    spilled_rows: u64,
    /// By the segment's start.
    segment_rows: HashMap<i64, u64>,
    most_segment_rows: u64,
    /// Every row ever added, whether or not it was rolled up.
    added: u64,
}

impl Unpublished {
    /// Holds no rows. The directory is first touched by a spill.
    pub fn new(spec: &Spec, spill_directory: &Path) -> Self {
        Self::empty(spec.schema.clone(), spec.tuning.clone(), spill_directory.to_owned())
    }

    fn empty(spec: DataSchema, tuning: Tuning, spill_directory: PathBuf) -> Self {
        Self {
            schema: Schema::new(&spec),
            spec,
            tuning,
            spill_directory,
            memory: Memory::default(),
            runs: Vec::new(),
            merge_bytes: 0,
            spilled_rows: 0,
            segment_rows: HashMap::new(),
            most_segment_rows: 0,
            added: 0,
        }
    }

    /// Forgets the rows, and the discovered and adopted columns.
    pub fn clear(&mut self) {
        *self = Self::empty(self.spec.clone(), self.tuning.clone(), self.spill_directory.clone());
    }

    /// Tells it the table's columns, so that a field discovered from now on takes the spelling and type it has there.
    pub fn adopt_columns(&mut self, columns: &[Column]) {
        self.schema.adopt(columns);
    }

    /// The listed dimensions, the discovered ones, then the metrics.
    pub fn columns(&self) -> Vec<Column> {
        self.schema.columns()
    }

    pub(crate) fn schema(&mut self) -> &mut Schema {
        &mut self.schema
    }

    /// Adds a row that an [`Encoder`] built for [`Self::schema`].
    pub(crate) fn add(&mut self, segment_start: i64, row: &[u8]) {
        self.added += 1;
        if !self.spec.rollup {
            self.memory.append(row);
        } else if !self.memory.roll_up(row, &self.schema.metrics) {
            return;
        }
        let rows = self.segment_rows.entry(segment_start).or_default();
        *rows += 1;
        self.most_segment_rows = self.most_segment_rows.max(*rows);
    }

    /// How many segments have rows.
    pub(crate) fn segments(&self) -> usize {
        self.segment_rows.len()
    }

    pub(crate) fn has_segment(&self, start: i64) -> bool {
        self.segment_rows.contains_key(&start)
    }

    /// The rows held. Equal keys in different runs are not yet one, so a publish may write fewer.
    pub fn rows(&self) -> u64 {
        self.spilled_rows + self.memory.rows()
    }

    /// Whether there is no row to publish.
    pub fn is_empty(&self) -> bool {
        self.rows() == 0
    }

    /// Whether the rows in memory have reached `maxRowsInMemory` or `maxBytesInMemory`, and should be spilled.
    pub fn is_full(&self) -> bool {
        self.memory.rows() >= self.tuning.max_rows_in_memory as u64
            || self.memory.bytes() >= self.tuning.max_bytes_in_memory as u64
    }

    /// Whether `maxRowsPerSegment` or `maxTotalRows` is reached, or more runs or segments would make a publish too large.
    pub fn wants_publishing(&self) -> bool {
        self.most_segment_rows >= self.tuning.max_rows_per_segment
            || self.rows() >= self.tuning.max_total_rows
            || self.merge_bytes >= MAX_MERGE_BYTES
            || self.segment_rows.len() >= MAX_SEGMENTS
    }

    /// The long first step of a spill, during which queries can go on. If it fails, nothing has changed.
    pub fn write_run(&self) -> io::Result<Run> {
        let rows = self.memory.chunks().sorted(self.rollup()).into_iter().map(|(_, row)| row);
        Run::write(&self.spill_directory, self.runs.last(), rows, self.added).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot spill rows to {}: {error}", self.spill_directory.display()))
        })
    }

    /// The brief second step. No row may have been added since [`Self::write_run`].
    pub fn replace_memory(&mut self, run: Run) {
        assert_eq!(run.added, self.added, "a row was added during a spill");
        self.spilled_rows += self.memory.rows();
        self.merge_bytes += run.buffer_bytes;
        self.runs.push(run);
        self.memory.recycle();
    }

    /// Whether some rows are in runs, and others in memory.
    pub fn is_partly_spilled(&self) -> bool {
        !self.runs.is_empty() && self.memory.rows() > 0
    }

    /// Gives back the room that a spill has kept for further rows.
    pub fn release_spare_memory(&mut self) {
        if self.memory.rows() == 0 {
            self.memory = Memory::default();
        }
    }

    /// Writes all the rows into the table's directory, for a publish.
    ///
    /// After each file it calls `written` with their number so far, and stops if that returns false.
    pub fn write_segments(
        &self,
        table: &Table,
        written: impl FnMut(usize) -> bool,
    ) -> Result<Vec<NewFile>, WriteError> {
        self.write_with(&table.segments(), written)
    }

    fn write_with(
        &self,
        writer: &SegmentWriter,
        written: impl FnMut(usize) -> bool,
    ) -> Result<Vec<NewFile>, WriteError> {
        let columns = self.columns();
        let (granularity, max_rows) = (&self.spec.segment_granularity, self.tuning.max_rows_per_segment);
        let mut cutter = Cutter::new(writer, granularity, max_rows, &columns, &self.schema.metrics, written);
        merge::merge(&self.runs, self.memory.chunks(), self.rollup(), |row| cutter.push(row))?;
        cutter.finish()
    }

    /// The rows as they are now, for a query. No row is copied.
    pub fn view(&self) -> RowsView {
        RowsView {
            dimensions: self.schema.dimensions.clone(),
            metrics: Arc::clone(&self.schema.metrics),
            rollup: self.spec.rollup,
            runs: self.runs.clone(),
            memory: self.memory.chunks().clone(),
            rows: self.rows(),
        }
    }

    fn rollup(&self) -> Option<&[Metric]> {
        self.spec.rollup.then_some(&self.schema.metrics)
    }
}
