//! Checkpoints of the log. delta-rs writes them, and deletes the entries that they have made needless.

use std::error::Error;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use deltalake_core::arrow::array::RecordBatch;
use deltalake_core::arrow::json::LineDelimitedWriter;
use deltalake_core::checkpoints::{cleanup_expired_logs_for, create_checkpoint};
use deltalake_core::kernel::Action;
use deltalake_core::logstore::{StorageConfig, default_logstore};
use deltalake_core::parquet::arrow::ProjectionMask;
use deltalake_core::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use deltalake_core::{DeltaTable, DeltaTableConfig};
use url::Url;

use super::error::{Doing, TableError};
use super::store::SyncedStore;
use crate::pauses::Pauses;

type AnyError = Box<dyn Error + Send + Sync>;

/// Writes the checkpoint of `version`, then deletes the log entries from before `expired_before` that it can.
pub(super) fn write(
    table: &Path,
    version: u64,
    expired_before: Option<i64>,
    pauses: &Pauses,
) -> Result<(), TableError> {
    let work = async {
        let store = Arc::new(SyncedStore::new(table, pauses.clone())?);
        // The store's root is the table, so the table's path never has to survive being a URL.
        let log = default_logstore(store.clone(), store, &Url::parse("file:///")?, &StorageConfig::default());
        let mut delta = DeltaTable::new(log.clone(), DeltaTableConfig { require_files: false, ..Default::default() });
        delta.load_version(version).await?;
        create_checkpoint(&delta, None).await?;
        if let Some(cutoff) = expired_before {
            cleanup_expired_logs_for(version, log.as_ref(), cutoff, None).await?;
        }
        Ok::<(), AnyError>(())
    };
    // delta-rs blocks inside its futures, so they get threads of their own for the while.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("checkpoint").build();
    runtime.map_err(AnyError::from).and_then(|runtime| runtime.block_on(work)).doing("write a checkpoint of", table)
}

/// Gives `each` the actions of one checkpoint file, a batch at a time.
pub(super) fn read(path: &Path, mut each: impl FnMut(Vec<Action>) -> Result<(), TableError>) -> Result<(), TableError> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).doing("open", path)?).doing("read", path)?;
    let leaves = reader.parquet_schema().columns().iter().enumerate().filter(|(_, leaf)| match leaf.path().parts() {
        [action, field, ..] => {
            matches!(action.as_str(), "protocol" | "metaData" | "txn" | "add" | "remove") && !field.ends_with("_parsed")
        }
        _ => false,
    });
    let mask = ProjectionMask::leaves(reader.parquet_schema(), leaves.map(|(index, _)| index));
    for batch in reader.with_projection(mask).build().doing("read", path)? {
        each(actions(&batch.doing("read", path)?).doing("read", path)?)?;
    }
    Ok(())
}

/// A checkpoint's row has the shape of a log entry's line.
fn actions(batch: &RecordBatch) -> Result<Vec<Action>, AnyError> {
    let mut writer = LineDelimitedWriter::new(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    let json = writer.into_inner();
    let lines = json.split(|byte| *byte == b'\n').filter(|line| !matches!(*line, b"" | b"{}"));
    Ok(lines.map(serde_json::from_slice).collect::<Result<_, _>>()?)
}
