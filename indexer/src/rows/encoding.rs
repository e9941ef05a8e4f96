//! A row as bytes, the same in memory and in a run.
//!
//! ```text
//! time: i64 | dimensions: (tag, bytes)* | metrics: (is_present: u8, value: 8 bytes)*
//! ```
//!
//! Everything before the metrics is the rollup key. Null dimensions at the end are left out, so a key stays the same
//! when a column is discovered later. These bytes never outlive the process.

use super::Number;
use crate::spec::{ColumnType, Metric};

const TIME_BYTES: usize = 8;
const METRIC_BYTES: usize = 9;
/// The length that precedes each row where rows lie end to end.
pub(super) const PREFIX_BYTES: usize = 4;

const NULL_TAG: u8 = 0;
/// A `u32` length follows. Any other tag is the length plus one.
const LONG_TAG: u8 = u8::MAX;

/// Builds one row after another in the same buffer: the time, every dimension, `end_key`, then every metric.
#[derive(Default)]
pub(crate) struct Encoder {
    bytes: Vec<u8>,
    key_bytes: usize,
}

impl Encoder {
    pub(crate) fn begin(&mut self, time: i64) {
        self.bytes.clear();
        self.bytes.extend_from_slice(&time.to_le_bytes());
        self.key_bytes = TIME_BYTES;
    }

    /// Takes UTF-8 for a string column, and [`Number::to_bytes`] for the others.
    #[inline]
    pub(crate) fn dimension(&mut self, value: Option<&[u8]>) {
        let Some(value) = value else {
            return self.bytes.push(NULL_TAG);
        };
        if value.len() + 1 < usize::from(LONG_TAG) {
            self.bytes.push(value.len() as u8 + 1);
        } else {
            self.bytes.push(LONG_TAG);
            self.bytes.extend_from_slice(&prefix(value));
        }
        self.bytes.extend_from_slice(value);
        self.key_bytes = self.bytes.len();
    }

    pub(crate) fn end_key(&mut self) {
        self.bytes.truncate(self.key_bytes);
    }

    pub(crate) fn metric(&mut self, value: Option<Number>) {
        self.bytes.push(u8::from(value.is_some()));
        self.bytes.extend_from_slice(&value.map_or([0; 8], Number::to_bytes));
    }

    pub(crate) fn row(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) fn prefix(bytes: &[u8]) -> [u8; PREFIX_BYTES] {
    u32::try_from(bytes.len()).expect("the parser bounds a row's size").to_le_bytes()
}

/// The bytes that follow the length at the start of `bytes`, and what is left. `None` if they are not all there.
#[inline]
pub(super) fn split_prefixed(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

#[inline]
fn eight(bytes: &[u8]) -> [u8; 8] {
    *bytes.first_chunk().expect("a number has eight bytes")
}

#[inline]
pub(super) fn long(bytes: &[u8]) -> i64 {
    i64::from_le_bytes(eight(bytes))
}

#[inline]
pub(super) fn double(bytes: &[u8]) -> f64 {
    f64::from_le_bytes(eight(bytes))
}

#[inline]
pub(super) fn time(row: &[u8]) -> i64 {
    long(row)
}

#[inline]
pub(super) fn key<'a>(row: &'a [u8], metrics: &[Metric]) -> &'a [u8] {
    &row[..row.len() - metrics.len() * METRIC_BYTES]
}

/// The row's dimensions, followed by nulls without end.
#[inline]
pub(super) fn dimensions<'a>(row: &'a [u8], metrics: &[Metric]) -> impl Iterator<Item = Option<&'a [u8]>> + use<'a> {
    let mut rest = &key(row, metrics)[TIME_BYTES..];
    std::iter::repeat_with(move || {
        let (&tag, after_tag) = rest.split_first()?;
        rest = after_tag;
        let value;
        (value, rest) = match tag {
            NULL_TAG => return None,
            LONG_TAG => split_prefixed(rest).expect("a dimension is whole"),
            _ => rest.split_at(usize::from(tag) - 1),
        };
        Some(value)
    })
}

#[inline]
pub(super) fn metrics<'a>(row: &'a [u8], metrics: &[Metric]) -> impl Iterator<Item = Option<&'a [u8]>> + use<'a> {
    row[key(row, metrics).len()..].chunks_exact(METRIC_BYTES).map(|metric| (metric[0] != 0).then(|| &metric[1..]))
}

/// Rolls `row` into `total`, which has the same key. Nulls take no part.
pub(super) fn fold(total: &mut [u8], row: &[u8], metrics: &[Metric]) {
    let start = key(row, metrics).len();
    let pairs = total[start..].chunks_exact_mut(METRIC_BYTES).zip(row[start..].chunks_exact(METRIC_BYTES));
    for (metric, (total, next)) in metrics.iter().zip(pairs) {
        if total[0] == 0 {
            total.copy_from_slice(next);
        } else if next[0] != 0 {
            let folded = fold_values(metric, &total[1..], &next[1..]);
            total[1..].copy_from_slice(&folded);
        }
    }
}

fn fold_values(metric: &Metric, a: &[u8], b: &[u8]) -> [u8; 8] {
    match metric.kind {
        ColumnType::Long => Number::Long(long(a)).fold(Number::Long(long(b)), metric.fold).to_bytes(),
        _ => Number::Double(double(a)).fold(Number::Double(double(b)), metric.fold).to_bytes(),
    }
}
