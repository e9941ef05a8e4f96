//! Turns rows into Arrow columns.

use std::sync::Arc;

use deltalake_core::arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, Float32Builder, Float64Builder, Int64Builder, StringArray,
};
use deltalake_core::arrow::error::ArrowError;

use super::encoding;
use crate::spec::{Column, ColumnType, Metric};

const MAX_BATCH_ROWS: usize = 8192;
const MAX_BATCH_BYTES: usize = 4 << 20;

enum Builder {
    String(BinaryBuilder),
    Long(Int64Builder),
    Float(Float32Builder),
    Double(Float64Builder),
}

impl Builder {
    fn new(kind: ColumnType, rows: usize, text_bytes: usize) -> Self {
        match kind {
            ColumnType::String => Self::String(BinaryBuilder::with_capacity(rows, text_bytes)),
            ColumnType::Long => Self::Long(Int64Builder::with_capacity(rows)),
            ColumnType::Float => Self::Float(Float32Builder::with_capacity(rows)),
            ColumnType::Double => Self::Double(Float64Builder::with_capacity(rows)),
        }
    }

    #[inline]
    fn push(&mut self, value: Option<&[u8]>) {
        match self {
            Self::String(builder) => builder.append_option(value),
            Self::Long(builder) => builder.append_option(value.map(encoding::long)),
            Self::Float(builder) => builder.append_option(value.map(|bytes| encoding::double(bytes) as f32)),
            Self::Double(builder) => builder.append_option(value.map(encoding::double)),
        }
    }

    /// Takes the values, and makes room for about as many again.
    fn finish(&mut self, kind: ColumnType) -> Result<ArrayRef, ArrowError> {
        let (array, text_bytes): (ArrayRef, _) = match self {
            Self::String(builder) => {
                let bytes = builder.values_slice().len();
                (Arc::new(StringArray::try_from_binary(builder.finish())?), bytes + bytes / 8)
            }
            Self::Long(builder) => (ArrayBuilder::finish(builder), 0),
            Self::Float(builder) => (ArrayBuilder::finish(builder), 0),
            Self::Double(builder) => (ArrayBuilder::finish(builder), 0),
        };
        *self = Self::new(kind, array.len(), text_bytes);
        Ok(array)
    }
}

/// Collects rows into batches that are bounded in rows and in bytes.
pub(super) struct BatchBuilder<'a> {
    /// The dimensions, then the metrics.
    columns: &'a [Column],
    metrics: &'a [Metric],
    times: Vec<i64>,
    builders: Vec<Builder>,
    bytes: usize,
}

impl<'a> BatchBuilder<'a> {
    pub(super) fn new(columns: &'a [Column], metrics: &'a [Metric]) -> Self {
        let builders = columns.iter().map(|column| Builder::new(column.kind, 0, 0)).collect();
        Self { columns, metrics, times: Vec::new(), builders, bytes: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.times.len() >= MAX_BATCH_ROWS || self.bytes >= MAX_BATCH_BYTES
    }

    pub(super) fn push(&mut self, row: &[u8]) {
        self.times.push(encoding::time(row));
        // A null takes room in Arrow, though not in the row.
        self.bytes += row.len() + 4 * self.builders.len();
        let (dimensions, metrics) = self.builders.split_at_mut(self.columns.len() - self.metrics.len());
        for (builder, value) in dimensions.iter_mut().zip(encoding::dimensions(row, self.metrics)) {
            builder.push(value);
        }
        for (builder, value) in metrics.iter_mut().zip(encoding::metrics(row, self.metrics)) {
            builder.push(value);
        }
    }

    /// Takes the times and the columns.
    pub(super) fn finish(&mut self) -> Result<(Vec<i64>, Vec<ArrayRef>), ArrowError> {
        self.bytes = 0;
        let arrays = self.builders.iter_mut().zip(self.columns).map(|(builder, column)| builder.finish(column.kind));
        let next_times = Vec::with_capacity(self.times.len());
        Ok((std::mem::replace(&mut self.times, next_times), arrays.collect::<Result<_, _>>()?))
    }
}
