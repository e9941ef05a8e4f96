//! Feeding buckets from a published file or from a task's rows.

use deltalake_core::arrow::array::{Array, AsArray, RecordBatch};
use deltalake_core::arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};

use super::QueryError;
use super::buckets::Buckets;
use crate::rows::{Number, RowsView};
use crate::spec::TIME_COLUMN;
use crate::table::{self, DataFile, Snapshot};

/// Reads the time and `fields`, a batch at a time.
pub(super) fn file(
    snapshot: &Snapshot,
    file: &DataFile,
    fields: &[String],
    buckets: &mut Buckets<'_>,
) -> Result<(), QueryError> {
    let unreadable = |cause: String| QueryError::Read(format!("cannot read {}: {cause}", file.path));
    let mut names: Vec<_> = fields.iter().map(String::as_str).filter(|name| *name != TIME_COLUMN).collect();
    names.push(TIME_COLUMN);
    let mut row = vec![None; fields.len()];
    for batch in snapshot.read(file, &names).map_err(|error| unreadable(error.to_string()))? {
        let batch = batch.map_err(|error| unreadable(error.to_string()))?;
        let times = table::times(&batch).map_err(|error| unreadable(error.to_string()))?;
        let columns = fields.iter().map(|name| column(&batch, &times, name));
        let columns: Vec<_> = columns.collect::<Result<_, _>>().map_err(unreadable)?;
        for (at, time) in times.iter().enumerate() {
            row.iter_mut().zip(&columns).for_each(|(value, column)| *value = column(at));
            buckets.add(*time, &row)?;
        }
    }
    Ok(())
}

pub(super) fn view(view: &RowsView, fields: &[String], buckets: &mut Buckets<'_>) -> Result<(), QueryError> {
    let names: Vec<_> = fields.iter().map(String::as_str).collect();
    let mut outcome = Ok(());
    let scanned = view.scan(&names, |time, row| {
        if outcome.is_ok() {
            outcome = buckets.add(time, row);
        }
    });
    outcome.and(scanned.map_err(|error| QueryError::Read(format!("cannot read a task's rows: {error}"))))
}

/// Gives the number in a row of a batch.
type Column<'a> = Box<dyn Fn(usize) -> Option<Number> + 'a>;

fn column<'a>(batch: &'a RecordBatch, times: &'a [i64], name: &str) -> Result<Column<'a>, String> {
    if name == TIME_COLUMN {
        return Ok(Box::new(|at| Some(Number::Long(times[at]))));
    }
    let Some(array) = batch.column_by_name(name) else { return Ok(Box::new(|_| None)) };
    Ok(match array.data_type() {
        DataType::Int64 => {
            let longs = array.as_primitive::<Int64Type>();
            Box::new(|at| longs.is_valid(at).then(|| Number::Long(longs.value(at))))
        }
        DataType::Float32 => {
            let floats = array.as_primitive::<Float32Type>();
            Box::new(|at| floats.is_valid(at).then(|| Number::Double(floats.value(at).into())))
        }
        DataType::Float64 => {
            let doubles = array.as_primitive::<Float64Type>();
            Box::new(|at| doubles.is_valid(at).then(|| Number::Double(doubles.value(at))))
        }
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            Box::new(|at| texts.is_valid(at).then(|| texts.value(at)).and_then(Number::from_text))
        }
        other => return Err(format!("column {name:?} has the type {other}, which the indexer never writes")),
    })
}
