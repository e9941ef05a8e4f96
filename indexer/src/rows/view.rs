//! What a query sees of a task's rows.

use std::io;
use std::sync::Arc;

use super::memory::Chunks;
use super::run::Run;
use super::{Number, encoding, merge};
use crate::spec::{Column, ColumnType, Metric, TIME_COLUMN};

/// A task's rows at one moment. It shares their memory and files, and later rows, spills and clears do not change it.
#[derive(Clone, Default)]
pub struct RowsView {
    pub(super) dimensions: Vec<Column>,
    pub(super) metrics: Arc<[Metric]>,
    pub(super) rollup: bool,
    pub(super) runs: Vec<Run>,
    pub(super) memory: Chunks,
    pub(super) rows: u64,
}

impl RowsView {
    /// The rows held. Equal keys in different runs are not yet one, so a scan may give fewer.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Gives the time and the named fields of each row that a publish would write, in no promised order.
    ///
    /// An unknown field is null, and so is a string that is not a number.
    pub fn scan(&self, fields: &[&str], mut each: impl FnMut(i64, &[Option<Number>])) -> io::Result<()> {
        let mut projection = Projection::new(self, fields);
        let mut visit = |row: &[u8]| each(encoding::time(row), projection.of(row));
        if self.rollup && !self.runs.is_empty() {
            return merge::merge(&self.runs, &self.memory, Some(&self.metrics), |row| {
                visit(row);
                Ok(())
            });
        }
        for run in &self.runs {
            let mut reader = run.reader();
            while reader.advance()? {
                visit(reader.row());
            }
        }
        self.memory.rows().for_each(visit);
        Ok(())
    }
}

impl std::fmt::Debug for RowsView {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RowsView").field("rows", &self.rows).field("runs", &self.runs.len()).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
enum Origin {
    Time,
    Dimension(usize, ColumnType),
    Metric(usize, ColumnType),
    Unknown,
}

/// Picks a query's fields out of rows.
struct Projection<'a> {
    metrics: &'a [Metric],
    origins: Vec<Origin>,
    values: Vec<Option<Number>>,
}

impl<'a> Projection<'a> {
    fn new(view: &'a RowsView, fields: &[&str]) -> Self {
        let origin = |&field: &&str| {
            if field == TIME_COLUMN {
                Origin::Time
            } else if let Some(index) = view.dimensions.iter().position(|column| column.name == field) {
                Origin::Dimension(index, view.dimensions[index].kind)
            } else if let Some(index) = view.metrics.iter().position(|metric| metric.name == field) {
                Origin::Metric(index, view.metrics[index].kind)
            } else {
                Origin::Unknown
            }
        };
        Self { metrics: &view.metrics, origins: fields.iter().map(origin).collect(), values: vec![None; fields.len()] }
    }

    fn of(&mut self, row: &[u8]) -> &[Option<Number>] {
        for (value, origin) in self.values.iter_mut().zip(&self.origins) {
            *value = match *origin {
                Origin::Time => Some(Number::Long(encoding::time(row))),
                Origin::Dimension(index, kind) => number(encoding::dimensions(row, self.metrics).nth(index), kind),
                Origin::Metric(index, kind) => number(encoding::metrics(row, self.metrics).nth(index), kind),
                Origin::Unknown => None,
            };
        }
        &self.values
    }
}

fn number(value: Option<Option<&[u8]>>, kind: ColumnType) -> Option<Number> {
    let bytes = value??;
    match kind {
        ColumnType::String => Number::from_text(std::str::from_utf8(bytes).ok()?),
        ColumnType::Long => Some(Number::Long(encoding::long(bytes))),
        ColumnType::Float => Some(Number::Double(f64::from(encoding::double(bytes) as f32))),
        ColumnType::Double => Some(Number::Double(encoding::double(bytes))),
    }
}
