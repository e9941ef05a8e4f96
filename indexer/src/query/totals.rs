//! The aggregators' arithmetic.

use serde_json::{Map, Value};

use super::request::Aggregation;
use crate::rows::Number;
use crate::spec::{ColumnType, Fold, Metric};

/// One value for each aggregation, null until it has seen one.
#[derive(Clone, Debug)]
pub(super) struct Totals(Box<[Option<Number>]>);

impl Totals {
    /// Those of a bucket with no row.
    pub fn empty(aggregations: &[Aggregation]) -> Self {
        Self(aggregations.iter().map(|it| (it.metric.fold == Fold::Count).then_some(Number::Long(0))).collect())
    }

    /// Those of no bucket at all, where even a count is null.
    pub fn null(aggregations: &[Aggregation]) -> Self {
        Self(vec![None; aggregations.len()].into())
    }

    /// Adds a row, which has a value for each of the query's fields.
    pub fn add_row(&mut self, aggregations: &[Aggregation], row: &[Option<Number>]) {
        for (total, Aggregation { metric, input }) in self.0.iter_mut().zip(aggregations) {
            fold(metric, total, input.map_or(Some(Number::Long(1)), |at| row[at]));
        }
    }

    pub fn add(&mut self, aggregations: &[Aggregation], other: &Self) {
        for ((total, aggregation), value) in self.0.iter_mut().zip(aggregations).zip(&other.0) {
            fold(&aggregation.metric, total, *value);
        }
    }

    pub fn to_json(&self, aggregations: &[Aggregation]) -> Map<String, Value> {
        let named = aggregations.iter().map(|it| &it.metric).zip(&self.0);
        named.map(|(metric, total)| (metric.name.clone(), total.map_or(Value::Null, |it| json(metric, it)))).collect()
    }
}

fn fold(metric: &Metric, total: &mut Option<Number>, value: Option<Number>) {
    use Number::{Double, Long};
    let Some(value) = value else { return };
    let value = match (metric.kind, value) {
        (ColumnType::Long, Long(long)) => Long(long),
        (ColumnType::Long, Double(double)) => Long(double as i64),
        // A sum of floats is kept as a double, so that it hardly depends on the order of the rows.
        (ColumnType::Float, value) => Double(f64::from(value.to_double() as f32)),
        (_, value) => Double(value.to_double()),
    };
    *total = Some(total.map_or(value, |total| total.fold(value, metric.fold)));
}

fn json(metric: &Metric, total: Number) -> Value {
    let double = match total {
        Number::Long(long) => return long.into(),
        // By way of text, so that the float 0.1 is not shown as 0.10000000149011612.
        Number::Double(double) if metric.kind == ColumnType::Float => {
            (double as f32).to_string().parse().unwrap_or(double)
        }
        Number::Double(double) => double,
    };
    // JSON has no such numbers, and Druid writes them as strings.
    match double {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if double.is_nan() => "NaN".into(),
        _ => double.into(),
    }
}
