//! Rows into time buckets, and buckets into the answer.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::totals::Totals;
use super::{QueryError, Timeseries};
use crate::rows::Number;
use crate::time::iso;

const MAX_BUCKETS: usize = 100_000;
/// Buckets times aggregations.
const MAX_VALUES: usize = 500_000;
/// Every bucket repeats the aggregations' names.
const MAX_ALL_NAMES_BYTES: usize = 16 << 20;

/// An answer in the making.
pub(super) struct Buckets<'a> {
    query: &'a Timeseries,
    /// Those with rows, by their starts. Past the query's limit, the last in its order are dropped.
    filled: BTreeMap<i64, Totals>,
    /// The first and the last time in the data source, asked for or not. Only buckets within are filled in.
    span: Option<(i64, i64)>,
    most: usize,
}

impl<'a> Buckets<'a> {
    pub fn new(query: &'a Timeseries) -> Self {
        let name_bytes: usize = query.aggregations.iter().map(|it| json!(it.metric.name).to_string().len()).sum();
        let most = MAX_BUCKETS.min(MAX_VALUES / query.aggregations.len().max(1));
        let most = most.min(MAX_ALL_NAMES_BYTES / name_bytes.max(1));
        Self { query, filled: BTreeMap::new(), span: None, most }
    }

    /// Notes that the data source has rows at these two times.
    pub fn cover(&mut self, first: i64, last: i64) {
        self.span = Some(self.span.map_or((first, last), |(min, max)| (min.min(first), max.max(last))));
    }

    /// Refuses at once if the times covered so far already make too many buckets.
    pub fn check_size(&self) -> Result<(), QueryError> {
        self.starts().map(drop)
    }

    /// Adds a row of any time, which has a value for each of the query's fields.
    pub fn add(&mut self, time: i64, row: &[Option<Number>]) -> Result<(), QueryError> {
        let query = self.query;
        self.cover(time, time);
        if !query.overlaps(time, time) {
            return Ok(());
        }
        let totals = self.filled.entry(query.granularity.truncate(time));
        totals.or_insert_with(|| Totals::empty(&query.aggregations)).add_row(&query.aggregations, row);
        if self.filled.len() > query.limit {
            _ = if query.is_descending { self.filled.pop_first() } else { self.filled.pop_last() };
        }
        if self.filled.len() > self.most { Err(self.too_large()) } else { Ok(()) }
    }

    pub fn finish(self) -> Result<Value, QueryError> {
        let Timeseries { aggregations, granularity, intervals, .. } = self.query;
        // Druid dates the one bucket of `all` by the first time that is both asked for and within the data.
        let start_of_all = self.clipped().next().map_or(intervals[0].start, |(first, _)| first);
        let (empty, mut grand_total) = (Totals::empty(aggregations), Totals::null(aggregations));
        let mut answer = Vec::new();
        for start in self.starts()? {
            let totals = self.filled.get(&start).unwrap_or(&empty);
            grand_total.add(aggregations, totals);
            let timestamp = iso(if granularity.is_all() { start_of_all } else { start });
            answer.push(json!({"timestamp": timestamp, "result": totals.to_json(aggregations)}));
        }
        if self.query.has_grand_total {
            answer.push(json!({"timestamp": null, "result": grand_total.to_json(aggregations)}));
        }
        Ok(answer.into())
    }

    /// The first and last time of each part of the query's intervals that lies within the data.
    fn clipped(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> {
        let clipped = self.query.intervals.iter().filter_map(|interval| {
            let (min, max) = self.span?;
            Some((interval.start.max(min), interval.end.saturating_sub(1).min(max)))
        });
        clipped.filter(|(first, last)| first <= last)
    }

    /// The starts of the answer's buckets, in its order.
    fn starts(&self) -> Result<Vec<i64>, QueryError> {
        let Timeseries { granularity, is_descending, limit, skips_empty_buckets, .. } = self.query;
        let starts: Box<dyn Iterator<Item = i64>> = match (skips_empty_buckets, is_descending) {
            (true, false) => Box::new(self.filled.keys().copied()),
            (true, true) => Box::new(self.filled.keys().rev().copied()),
            (false, _) if granularity.is_all() => Box::new([granularity.truncate(0)].into_iter()),
            (false, false) => Box::new(self.clipped().flat_map(|(first, last)| {
                let next =
                    move |start: &i64| Some(granularity.next(*start)).filter(|next| start < next && *next <= last);
                std::iter::successors(Some(granularity.truncate(first)), next)
            })),
            (false, true) => Box::new(self.clipped().rev().flat_map(|(first, last)| {
                let previous = move |start: &i64| (*start > first).then(|| granularity.truncate(start - 1));
                std::iter::successors(Some(granularity.truncate(last)), previous)
            })),
        };
        // Two intervals may share a bucket.
        let mut previous = None;
        let starts = starts.filter(|start| previous.replace(*start) != Some(*start));
        let starts: Vec<_> = starts.take((*limit).min(self.most + 1)).collect();
        if starts.len() > self.most { Err(self.too_large()) } else { Ok(starts) }
    }

    fn too_large(&self) -> QueryError {
        let skip = if self.query.skips_empty_buckets { "" } else { ", or set context.skipEmptyBuckets" };
        QueryError::TooLarge(format!(
            "granularity: the answer would have more than {} buckets; use a coarser granularity, shorter intervals or \
             a limit{skip}",
            self.most
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::super::request::tests::query;
    use super::*;
    use crate::time::parse_iso;

    /// Each row is a time on 2020-01-01, and the value of `x`.
    fn answer(fields: Value, rows: &[(&str, Option<Number>)]) -> Result<Value, QueryError> {
        let query = query(fields).unwrap();
        let mut buckets = Buckets::new(&query);
        for (time, x) in rows {
            buckets.add(parse_iso(&format!("2020-01-01T{time}:00Z")).unwrap(), &[*x])?;
        }
        buckets.finish()
    }

    /// Each bucket's time of day and count, by the hour unless `fields` says otherwise.
    fn counts(mut fields: Value, times: &[&str]) -> Vec<String> {
        fields["aggregations"] = json!([{"type": "count", "name": "n"}]);
        fields.as_object_mut().unwrap().entry("granularity").or_insert("hour".into());
        let answer = answer(fields, &times.iter().map(|time| (*time, None)).collect::<Vec<_>>()).unwrap();
        let brief = |it: &Value| {
            format!("{} {}", it["timestamp"].as_str().map_or("total", |at| &at[11..16]), it["result"]["n"])
        };
        answer.as_array().unwrap().iter().map(brief).collect()
    }

    const TIMES: [&str; 4] = ["05:10", "01:30", "03:00", "01:59"];

    #[test]
    fn only_buckets_within_the_data_are_filled_in() {
        assert_eq!(counts(json!({}), &TIMES), ["01:00 2", "02:00 0", "03:00 1", "04:00 0", "05:00 1"]);
        assert_eq!(counts(json!({"context": {"skipEmptyBuckets": true}}), &TIMES), ["01:00 2", "03:00 1", "05:00 1"]);
        assert!(counts(json!({}), &[]).is_empty());
    }

    #[test]
    fn an_interval_holds_its_start_and_not_its_end_and_two_may_share_a_bucket() {
        let intervals = ["2020-01-01T01:30/PT1M", "2020-01-01T01:45/2020-01-01T03:00", "2020-01-01T05:00/P1D"];
        assert_eq!(counts(json!({"intervals": intervals}), &TIMES), ["01:00 2", "02:00 0", "05:00 1"]);
        assert_eq!(
            counts(json!({"intervals": intervals, "descending": true}), &TIMES),
            ["05:00 1", "02:00 0", "01:00 2"]
        );
    }

    #[test]
    fn the_limit_follows_the_order_and_the_grand_total_follows_the_limit() {
        let context = json!({"grandTotal": true});
        assert_eq!(counts(json!({"limit": 1, "context": context}), &TIMES), ["01:00 2", "total 2"]);
        let descending = json!({"limit": 3, "descending": true, "context": context});
        assert_eq!(counts(descending, &TIMES), ["05:00 1", "04:00 0", "03:00 1", "total 2"]);
    }

    #[test]
    fn granularity_all_has_one_bucket_even_with_no_row() {
        assert_eq!(counts(json!({"granularity": "all"}), &TIMES), ["01:30 4"]);
        assert_eq!(counts(json!({"granularity": "all", "intervals": "2020-01-01T07:00/P1D"}), &TIMES), ["07:00 0"]);
        assert!(counts(json!({"granularity": "all", "context": {"skipEmptyBuckets": true}}), &[]).is_empty());
    }

    #[test]
    fn too_many_buckets_are_refused_unless_a_limit_or_skipping_cuts_them() {
        let rows = TIMES.map(|time| (time, None));
        assert!(matches!(answer(json!({"granularity": "none"}), &rows), Err(QueryError::TooLarge(_))));
        assert_eq!(counts(json!({"granularity": "none", "limit": 2}), &TIMES), ["01:30 1", "01:30 0"]);
        assert_eq!(counts(json!({"granularity": "none", "context": {"skipEmptyBuckets": true}}), &TIMES).len(), 4);
    }

    #[test]
    fn long_names_leave_room_for_fewer_buckets() {
        let by_the_second = |name: &str| {
            let fields = json!({"granularity": "second", "aggregations": [{"type": "count", "name": name}]});
            answer(fields, &TIMES.map(|time| (time, None))).map(|answer| answer.as_array().unwrap().len())
        };
        assert_eq!(by_the_second(&"n".repeat(255)), Ok(13_201));
        assert!(matches!(by_the_second(&"\u{1}".repeat(255)), Err(QueryError::TooLarge(_))));
    }

    #[test]
    fn aggregators_pass_over_nulls_and_cast_to_their_own_type() {
        let kinds = ["longSum", "longMin", "longMax", "doubleSum", "doubleMin", "floatMax"];
        let aggregations = kinds.map(|kind| json!({"type": kind, "name": kind, "fieldName": "x"}));
        let results = |values: &[Option<Number>]| {
            let rows: Vec<_> = values.iter().map(|x| ("00:00", *x)).collect();
            let answer = answer(json!({"aggregations": aggregations}), &rows).unwrap();
            json!(kinds.map(|kind| &answer[0]["result"][kind]))
        };
        let values = [Some(Number::Double(-2.5)), None, Some(Number::Long(-1)), Some(Number::Double(0.1))];
        assert_eq!(results(&values), json!([-3, -2, 0, -3.4, -2.5, 0.1]));
        assert_eq!(results(&[None]), json!([null, null, null, null, null, null]));
        assert_eq!(results(&[Some(Number::Long(i64::MAX - 1))])[0], json!(i64::MAX - 1));
        assert_eq!(results(&[Some(Number::Double(f64::MAX)); 2])[3], json!("Infinity"));
    }
}
