//! Reading a query.

use std::collections::BTreeSet;

use serde_json::Value;

use super::QueryError;
use crate::spec::json::{Field, Object, quote, read_document};
use crate::spec::{Metric, SpecError, read_metric};
use crate::time::{Granularity, Interval};

const MAX_AGGREGATIONS: usize = 1_000;
const MAX_NAME_BYTES: usize = 255;

/// A `timeseries` query.
#[derive(Clone, Debug)]
pub struct Timeseries {
    data_source: String,
    /// At least one, in order, and apart.
    pub(super) intervals: Vec<Interval>,
    pub(super) granularity: Granularity,
    pub(super) aggregations: Vec<Aggregation>,
    /// The columns that the aggregations read, each once.
    pub(super) fields: Vec<String>,
    pub(super) is_descending: bool,
    pub(super) limit: usize,
    pub(super) skips_empty_buckets: bool,
    pub(super) has_grand_total: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Aggregation {
    pub metric: Metric,
    /// Its place in `fields`.
    pub input: Option<usize>,
}

impl Timeseries {
    /// Reads the body of a request. Whatever would change the answer and is not supported is an error.
    pub fn parse(bytes: &[u8]) -> Result<Self, QueryError> {
        Ok(Self::read(Field::root(&read_document(bytes)?).object()?)?)
    }

    /// The table that it asks about.
    pub fn data_source(&self) -> &str {
        &self.data_source
    }

    /// Whether it asks about any time from `first` to `last`, inclusive.
    pub(super) fn overlaps(&self, first: i64, last: i64) -> bool {
        let mut later = self.intervals[self.intervals.partition_point(|interval| interval.end <= first)..].iter();
        later.find(|interval| interval.start < interval.end).is_some_and(|interval| interval.start <= last)
    }

    fn read(mut query: Object<'_>) -> Result<Self, SpecError> {
        query.required("queryType")?.choice(&[("timeseries", ())])?;
        for name in ["filter", "postAggregations", "virtualColumns"] {
            query.refuse(
                name,
                "is not supported; for more than sums, minima and maxima by time, read the Delta table",
            )?;
        }
        let (aggregations, fields) = query.read("aggregations", aggregations)?.unwrap_or_default();
        let (skips_empty_buckets, has_grand_total) = query.read("context", context)?.unwrap_or_default();
        let read = Self {
            data_source: data_source(&query.required("dataSource")?)?,
            intervals: intervals(&query.required("intervals")?)?,
            granularity: query.read("granularity", Granularity::read)?.unwrap_or(Granularity::ALL),
            aggregations,
            fields,
            is_descending: query.boolean("descending", false)?,
            limit: match query.integer("limit", 0..=i64::MAX, 0)? {
                0 => usize::MAX,
                limit => usize::try_from(limit).unwrap_or(usize::MAX),
            },
            skips_empty_buckets,
            has_grand_total,
        };
        query.finish().map(|()| read)
    }
}

fn data_source(field: &Field<'_>) -> Result<String, SpecError> {
    if !field.value.is_object() {
        return field.text().map(str::to_owned);
    }
    let mut source = field.object()?;
    source.read("type", |kind| kind.choice(&[("table", ())]))?;
    let name = source.required("name")?.text()?;
    source.finish().map(|()| name.to_owned())
}

fn intervals(field: &Field<'_>) -> Result<Vec<Interval>, SpecError> {
    let mut field = field.clone();
    if field.value.is_object() {
        let mut wrapper = field.object()?;
        wrapper.read("type", |kind| kind.choice(&[("intervals", ()), ("LegacySegmentSpec", ())]))?;
        field = wrapper.required("intervals")?;
        wrapper.finish()?;
    }
    let mut intervals: Vec<Interval> = match field.value {
        Value::String(_) => field.parsed(|text| text.split(',').map(str::trim).map(Interval::parse).collect())?,
        _ => field.list()?.iter().map(|item| item.parsed(Interval::parse)).collect::<Result<_, _>>()?,
    };
    let first =
        *intervals.first().ok_or_else(|| field.error("needs an interval, such as \"2020-01-01/2030-01-01\""))?;
    intervals.retain(|interval| interval.start < interval.end);
    intervals.sort_by_key(|interval| interval.start);
    intervals.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    Ok(if intervals.is_empty() { vec![first] } else { intervals })
}

fn aggregations(field: &Field<'_>) -> Result<(Vec<Aggregation>, Vec<String>), SpecError> {
    let items = field.list()?;
    if items.len() > MAX_AGGREGATIONS {
        return Err(field.error(format!("has {} aggregators, and the limit is {MAX_AGGREGATIONS}", items.len())));
    }
    let (mut aggregations, mut fields, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
    for item in &items {
        let metric = read_metric(item)?;
        if metric.name.len() > MAX_NAME_BYTES {
            let cause = format!("has {} bytes, and the limit is {MAX_NAME_BYTES}", metric.name.len());
            return Err(item.object()?.error("name", cause));
        }
        if !names.insert(metric.name.clone()) {
            return Err(item.object()?.error("name", format!("{} is used twice", quote(&metric.name))));
        }
        let input = metric.field.as_ref().map(|name| {
            fields.iter().position(|field| field == name).unwrap_or_else(|| {
                fields.push(name.clone());
                fields.len() - 1
            })
        });
        aggregations.push(Aggregation { metric, input });
    }
    Ok((aggregations, fields))
}

fn context(field: &Field<'_>) -> Result<(bool, bool), SpecError> {
    let mut context = field.object()?;
    Ok((context.boolean("skipEmptyBuckets", false)?, context.boolean("grandTotal", false)?))
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    /// A query of all time, with these fields added or replaced.
    pub fn query(fields: Value) -> Result<Timeseries, QueryError> {
        let mut query = json!({"queryType": "timeseries", "dataSource": "wiki", "intervals": "1000-01-01/3000-01-01"});
        query.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        Timeseries::parse(query.to_string().as_bytes())
    }

    #[test]
    fn intervals_are_merged_in_every_form() {
        let list = ["2020-01-05/P1D", "2020-01-01/2020-01-03", "2020-01-02/2020-01-04", "2020-01-02/PT1H"];
        let merged = ["2020-01-01/2020-01-04", "2020-01-05/2020-01-06"].map(|text| Interval::parse(text).unwrap());
        for form in [json!(list), json!(list.join(", ")), json!({"type": "intervals", "intervals": list})] {
            let query = query(json!({"intervals": form})).unwrap();
            assert_eq!(query.intervals, merged);
            assert!(query.overlaps(0, merged[0].start) && !query.overlaps(merged[0].end, merged[1].start - 1));
        }
    }

    #[test]
    fn a_query_as_druids_sql_planner_writes_it_is_taken() {
        let eternity = "-146136543-09-08T08:23:32.096Z/146140482-04-24T15:36:27.903Z";
        let query = query(json!({
            "dataSource": {"type": "table", "name": "edits"},
            "intervals": {"type": "intervals", "intervals": [eternity]},
            "descending": "false", "virtualColumns": [], "filter": null, "granularity": {"type": "all"},
            "aggregations": [{"type": "longSum", "name": "a0", "fieldName": "added", "expression": null}],
            "postAggregations": [], "limit": 2147483647, "context": {"skipEmptyBuckets": "true", "sqlQueryId": "x"},
        }))
        .unwrap();
        assert_eq!((query.data_source(), query.skips_empty_buckets, query.overlaps(0, 0)), ("edits", true, true));
    }

    #[test]
    fn what_would_change_the_answer_is_refused_by_name() {
        let count = json!({"type": "count", "name": "n"});
        for (fields, name) in [
            (json!({"queryType": "topN"}), "queryType"),
            (json!({"filter": {"type": "true"}}), "filter"),
            (json!({"postAggregations": [{}]}), "postAggregations"),
            (json!({"virtualColumns": [{}]}), "virtualColumns"),
            (json!({"granularty": "day"}), "granularty"),
            (json!({"dataSource": {"type": "union"}}), "dataSource.type"),
            (json!({"intervals": []}), "intervals"),
            (json!({"intervals": ["yesterday"]}), "intervals[0]"),
            (json!({"limit": -1}), "limit"),
            (json!({"aggregations": [{"type": "hyperUnique", "name": "n"}]}), "aggregations[0].type"),
            (json!({"aggregations": [count, count]}), "aggregations[1].name"),
            (json!({"aggregations": [{"type": "count", "name": "n".repeat(256)}]}), "aggregations[0].name"),
        ] {
            let error = query(fields).unwrap_err();
            assert!(matches!(&error, QueryError::Invalid { field, .. } if field == name), "{name}: {error}");
        }
    }
}
