//! Cuts a stream of sorted rows into segment files.

use std::io;

use deltalake_core::arrow::error::ArrowError;

use super::batch::BatchBuilder;
use super::encoding;
use crate::spec::{Column, Metric};
use crate::table::{NewFile, SegmentFile, SegmentWriter, TableError};
use crate::time::{Granularity, MIN_TIME};

/// Why the segments were not written. The files that were finished are deleted, and the rows are still held.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// A run could not be read back.
    #[error("cannot read spilled rows: {0}")]
    Spill(#[from] io::Error),
    /// A run came back with text that is not UTF-8.
    #[error("spilled rows are damaged: {0}")]
    Damaged(#[from] ArrowError),
    /// A segment could not be written.
    #[error(transparent)]
    Table(#[from] TableError),
    /// The caller asked to stop.
    #[error("the publish was cancelled")]
    Cancelled,
}

struct OpenFile {
    file: SegmentFile,
    /// The start of the next segment.
    end: i64,
    rows: u64,
}

/// Has one file open at a time.
pub(super) struct Cutter<'a, F> {
    writer: &'a SegmentWriter,
    granularity: &'a Granularity,
    max_rows: u64,
    columns: &'a [Column],
    written: F,
    batch: BatchBuilder<'a>,
    open: Option<OpenFile>,
    finished: Vec<NewFile>,
}

impl<'a, F: FnMut(usize) -> bool> Cutter<'a, F> {
    pub(super) fn new(
        writer: &'a SegmentWriter,
        granularity: &'a Granularity,
        max_rows: u64,
        columns: &'a [Column],
        metrics: &'a [Metric],
        written: F,
    ) -> Self {
        let batch = BatchBuilder::new(columns, metrics);
        Self { writer, granularity, max_rows, columns, written, batch, open: None, finished: Vec::new() }
    }

    pub(super) fn push(&mut self, row: &[u8]) -> Result<(), WriteError> {
        let time = encoding::time(row);
        if self.open.as_ref().is_some_and(|open| time >= open.end || open.rows >= self.max_rows) {
            self.close()?;
        }
        let open = match &mut self.open {
            Some(open) => open,
            None => {
                let file = self.writer.create(self.granularity.truncate(time).max(MIN_TIME), self.columns)?;
                self.open.insert(OpenFile { file, end: self.granularity.next(time), rows: 0 })
            }
        };
        open.rows += 1;
        self.batch.push(row);
        if self.batch.is_full() { flush(&mut self.batch, &mut open.file) } else { Ok(()) }
    }

    pub(super) fn finish(mut self) -> Result<Vec<NewFile>, WriteError> {
        self.close()?;
        Ok(self.finished)
    }

    fn close(&mut self) -> Result<(), WriteError> {
        let Some(OpenFile { mut file, .. }) = self.open.take() else {
            return Ok(());
        };
        if !self.batch.is_empty() {
            flush(&mut self.batch, &mut file)?;
        }
        self.finished.push(file.finish()?);
        if (self.written)(self.finished.len()) { Ok(()) } else { Err(WriteError::Cancelled) }
    }
}

fn flush(batch: &mut BatchBuilder<'_>, file: &mut SegmentFile) -> Result<(), WriteError> {
    let (times, arrays) = batch.finish()?;
    Ok(file.write(times, arrays)?)
}
