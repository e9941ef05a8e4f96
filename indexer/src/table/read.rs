//! Reads chosen columns of a data file, in batches of bounded size.

use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use deltalake_core::arrow::array::{Array, AsArray, RecordBatch};
use deltalake_core::arrow::datatypes::{DataType, Schema, TimeUnit, TimestampMicrosecondType};
use deltalake_core::parquet::arrow::ProjectionMask;
use deltalake_core::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use deltalake_core::parquet::basic::Type;
use rustc_hash::FxHashSet;

use super::error::{Doing, TableError};
use super::segment::ROW_BYTES_KEY;
use super::snapshot::{DataFile, Snapshot};
use crate::spec::TIME_COLUMN;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

type Reader = ParquetRecordBatchReaderBuilder<File>;

impl Snapshot {
    /// The rows of `file`, with those of `columns` that it has, in the file's order. The others are null in it.
    pub fn read(
        &self,
        file: &DataFile,
        columns: &[&str],
    ) -> Result<impl Iterator<Item = Result<RecordBatch, TableError>> + use<>, TableError> {
        let (reader, path) = self.open(&file.path)?;
        let wanted: FxHashSet<&str> = columns.iter().copied().collect();
        let fields = reader.schema().fields().iter().enumerate();
        let roots = fields.filter(|(_, field)| wanted.contains(field.name().as_str())).map(|(root, _)| root);
        let mask = ProjectionMask::roots(reader.parquet_schema(), roots);

        let footer = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let row_bytes =
            footer.filter(|pair| pair.key == ROW_BYTES_KEY).find_map(|pair| pair.value.as_ref()?.parse().ok());
        let rows = BATCH_BYTES.checked_div(row_bytes.unwrap_or(0)).unwrap_or(BATCH_ROWS).clamp(1, BATCH_ROWS);
        let batches = reader.with_projection(mask).with_batch_size(rows).build().doing("read", &path)?;
        Ok(batches.map(move |batch| batch.doing("read", &path)))
    }

    pub(super) fn column_names(&self, file: &DataFile) -> Result<Vec<String>, TableError> {
        Ok(self.open(&file.path)?.0.schema().fields().iter().map(|field| field.name().clone()).collect())
    }

    pub(super) fn count_rows(&self, path: &str) -> Option<u64> {
        self.open(path).ok()?.0.metadata().file_metadata().num_rows().try_into().ok()
    }

    fn open(&self, relative: &str) -> Result<(Reader, PathBuf), TableError> {
        if !Path::new(relative).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(TableError::refused(&self.directory, format!("its file {relative:?} lies outside it")));
        }
        let path = self.directory.join(relative);
        let file = File::open(&path).doing("open", &path)?;
        // An outside writer may have noted other Arrow types, such as string views. Parquet's own are the table's.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut metadata = ArrowReaderMetadata::load(&file, options).doing("read", &path)?;
        if let Some(schema) = without_int96(&metadata) {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
            metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).doing("read", &path)?;
        }
        Ok((Reader::new_with_metadata(file, metadata), path))
    }
}

/// Spark writes times as INT96, which is read as nanoseconds unless microseconds are asked for.
fn without_int96(metadata: &ArrowReaderMetadata) -> Option<Schema> {
    let columns = metadata.parquet_schema().columns();
    columns.iter().find(|column| column.name() == TIME_COLUMN && column.physical_type() == Type::INT96)?;
    let fields = metadata.schema().fields().iter().map(|field| match field.name().as_str() {
        TIME_COLUMN => {
            field.as_ref().clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
        }
        _ => field.as_ref().clone(),
    });
    Some(Schema::new(fields.collect::<Vec<_>>()))
}

/// The times of a batch that was read with [`TIME_COLUMN`], in milliseconds.
pub fn times(batch: &RecordBatch) -> Result<Vec<i64>, TableError> {
    Ok(micros(batch)?.iter().map(|time| time.div_euclid(1000)).collect())
}

pub(super) fn micros(batch: &RecordBatch) -> Result<&[i64], TableError> {
    let times =
        batch.column_by_name(TIME_COLUMN).and_then(|times| times.as_primitive_opt::<TimestampMicrosecondType>());
    match times {
        Some(times) if times.null_count() == 0 => Ok(times.values()),
        _ => Err(TableError::Invalid(format!("a data file has rows without a {TIME_COLUMN} in microseconds"))),
    }
}
