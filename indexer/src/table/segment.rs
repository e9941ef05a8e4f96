//! Writes a segment's rows to a Parquet file, which is deleted again unless it is committed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use deltalake_core::arrow::array::{Array, ArrayRef, RecordBatch, TimestampMicrosecondArray};
use deltalake_core::arrow::datatypes::SchemaRef;
use deltalake_core::kernel::Add;
use deltalake_core::parquet::arrow::ArrowWriter;
use deltalake_core::parquet::arrow::arrow_writer::ArrowWriterOptions;
use deltalake_core::parquet::basic::Compression;
use deltalake_core::parquet::file::metadata::KeyValue;
use deltalake_core::parquet::file::properties::{EnabledStatistics, WriterProperties};
use deltalake_core::parquet::schema::types::ColumnPath;
use rustc_hash::FxHashSet;

use super::durable::{create_directory, sync_directory};
use super::error::{Doing, TableError};
use super::layout::Segment;
use super::read::micros;
use super::schema::{TIME_RANGE, arrow_schema};
use super::snapshot::DataFile;
use crate::locking::lock;
use crate::spec::{Column, ColumnType, TIME_COLUMN};
use crate::time::{iso, now};

const ROW_GROUP_ROWS: usize = 1 << 20;
const ROW_GROUP_BYTES: usize = 8 << 20;
/// Small, so that a column of unique values soon gives up its dictionary.
const DICTIONARY_BYTES: usize = 128 << 10;
/// The footer's key for the decoded size of a row in the widest batch, by which a reader bounds its memory.
pub(super) const ROW_BYTES_KEY: &str = "ringmill.rowBytes";

/// Creates a table's data files, and knows which of them still wait for their commit.
#[derive(Clone, Debug)]
pub struct SegmentWriter {
    directory: Arc<Path>,
    pending: Arc<Mutex<FxHashSet<String>>>,
}

/// A data file that is being written.
pub struct SegmentFile {
    writer: ArrowWriter<File>,
    schema: SchemaRef,
    row_bytes: usize,
    new: NewFile,
}

/// A synced data file that no version has yet. Dropping it deletes it.
#[derive(Debug)]
pub struct NewFile {
    file: DataFile,
    segment: Segment,
    location: PathBuf,
    owner: SegmentWriter,
    is_kept: bool,
}

impl SegmentWriter {
    /// Writes below `directory`, which exists.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        Self { directory: directory.as_ref().into(), pending: Arc::default() }
    }

    /// Starts a file of the segment that starts at `segment_start`.
    pub fn create(&self, segment_start: i64, columns: &[Column]) -> Result<SegmentFile, TableError> {
        self.create_in(Segment::starting_at(segment_start), columns)
    }

    pub(super) fn create_in(&self, segment: Segment, columns: &[Column]) -> Result<SegmentFile, TableError> {
        let mut directory = self.directory.to_path_buf();
        for name in segment.directory().split('/') {
            directory.push(name);
            create_directory(&directory)?;
        }
        let path = segment.new_path();
        lock(&self.pending).insert(path.clone());
        let new = NewFile {
            location: self.directory.join(&path),
            file: DataFile { path, rows: 0, bytes: 0, min_time: i64::MAX, max_time: i64::MIN, written_at: 0 },
            segment,
            owner: self.clone(),
            is_kept: false,
        };
        let file = File::create_new(&new.location).doing("create", &new.location)?;
        let schema = arrow_schema(columns);
        let options = ArrowWriterOptions::new().with_properties(properties(columns)).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(file, schema.clone(), options).doing("write", &new.location)?;
        Ok(SegmentFile { writer, schema, row_bytes: 0, new })
    }

    /// Syncs every directory between the table's and these files, each once. Whoever created one may not have yet.
    pub(super) fn sync_directories(&self, files: &[NewFile]) -> Result<(), TableError> {
        let directories: BTreeSet<_> = files.iter().flat_map(|new| new.location.ancestors().skip(1).take(3)).collect();
        directories.into_iter().try_for_each(|directory| sync_directory(directory).doing("sync", directory))
    }

    pub(super) fn is_pending(&self, path: &str) -> bool {
        lock(&self.pending).contains(path)
    }
}

fn properties(columns: &[Column]) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_column_dictionary_enabled(ColumnPath::from(TIME_COLUMN), false);
    for Column { name, kind } in columns {
        let path = ColumnPath::new(vec![name.clone()]);
        properties = match kind {
            // Rows are in the order of time, so the least and greatest string would rule out no row group.
            ColumnType::String => properties.set_column_statistics_enabled(path, EnabledStatistics::None),
            ColumnType::Float | ColumnType::Double => properties.set_column_dictionary_enabled(path, false),
            ColumnType::Long => properties,
        };
    }
    properties.build()
}

impl SegmentFile {
    /// Appends rows: their times in milliseconds, and an array for each of the file's columns.
    pub fn write(&mut self, mut times: Vec<i64>, columns: Vec<ArrayRef>) -> Result<(), TableError> {
        times.iter_mut().for_each(|time| *time = time.saturating_mul(1000));
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from(times).with_timezone("UTC"));
        self.write_arrays([times].into_iter().chain(columns).collect())
    }

    /// Appends rows that have the types of [`arrow_schema`], in its order.
    pub(super) fn write_arrays(&mut self, arrays: Vec<ArrayRef>) -> Result<(), TableError> {
        let NewFile { file, location, .. } = &mut self.new;
        let batch = RecordBatch::try_new(self.schema.clone(), arrays).doing("write", location)?;
        let times = micros(&batch)?;
        let (Some(min), Some(max)) = (times.iter().min(), times.iter().max()) else { return Ok(()) };
        let (min, max) = (min.div_euclid(1000), max.div_euclid(1000));
        if let Some(time) = [min, max].into_iter().find(|time| !TIME_RANGE.contains(time)) {
            return Err(TableError::Invalid(format!("the time {time} ms is outside the years 1 to 9999")));
        }
        file.min_time = file.min_time.min(min);
        file.max_time = file.max_time.max(max);
        file.rows += batch.num_rows() as u64;

        let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0);
        self.row_bytes = self.row_bytes.max(batch.columns().iter().map(size).sum::<usize>() / batch.num_rows());
        self.writer.write(&batch).doing("write", location)?;
        if self.writer.memory_size() >= ROW_GROUP_BYTES && self.writer.in_progress_size() >= ROW_GROUP_BYTES / 4 {
            self.writer.flush().doing("write", location)?;
        }
        Ok(())
    }

    /// How many rows it has so far.
    pub fn rows(&self) -> u64 {
        self.new.file.rows
    }

    /// Ends and syncs the file, which must have a row.
    pub fn finish(self) -> Result<NewFile, TableError> {
        let Self { mut writer, row_bytes, mut new, .. } = self;
        if new.file.rows == 0 {
            return Err(TableError::Invalid("a segment's file cannot be empty".to_owned()));
        }
        writer.append_key_value_metadata(KeyValue::new(ROW_BYTES_KEY.to_owned(), row_bytes.to_string()));
        let file = writer.into_inner().doing("write", &new.location)?;
        file.sync_all().doing("sync", &new.location)?;
        new.file.bytes = file.metadata().doing("measure", &new.location)?.len();
        new.file.written_at = now();
        Ok(new)
    }
}

impl NewFile {
    /// What the table will know of it.
    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// Times are whole milliseconds, as Delta's statistics are, so the bounds are exact.
    pub(super) fn add_action(&self, data_change: bool) -> Add {
        let stats = serde_json::json!({
            "numRecords": self.file.rows,
            "minValues": {TIME_COLUMN: iso(self.file.min_time)},
            "maxValues": {TIME_COLUMN: iso(self.file.max_time)},
            "nullCount": {TIME_COLUMN: 0},
        });
        Add {
            path: self.file.path.clone(),
            partition_values: self.segment.partition_values(),
            size: self.file.bytes as i64,
            modification_time: self.file.written_at,
            data_change,
            stats: Some(stats.to_string()),
            ..Add::default()
        }
    }

    /// Leaves the file to the log, which has or may have it.
    pub(super) fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.is_kept
            && let Err(error) = fs::remove_file(&self.location)
        {
            tracing::debug!("{:?} is left for the sweep of orphans: {error}", self.location);
        }
        lock(&self.owner.pending).remove(&self.file.path);
    }
}
