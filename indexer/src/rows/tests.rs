use std::collections::BTreeMap;
use std::fs::File;
use std::ops::ControlFlow;

use deltalake_core::arrow::array::{Array, AsArray};
use deltalake_core::arrow::datatypes::TimestampMicrosecondType;
use deltalake_core::arrow::util::display::array_value_to_string;
use deltalake_core::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringmill_wire::batch::{BatchBuilder, Codec, Header, RecordReader};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::input::{Outcome, Parser};
use crate::stream::MAX_RECORD_MIB;

const HOUR: i64 = 3_600_000;

/// A parser, its rows and a directory for their files.
pub(crate) struct Rig {
    parser: Parser,
    pub(crate) rows: Unpublished,
    directory: TempDir,
}

impl Rig {
    /// Each of `changes` replaces a part of a spec that reads JSON with the time in `t`, and discovers its columns.
    /// The task starts at time 0.
    pub(crate) fn new(changes: Value) -> Self {
        let mut spec = json!({
            "type": "kafka",
            "dataSchema": {
                "dataSource": "events",
                "timestampSpec": {"column": "t", "format": "auto"},
                "dimensionsSpec": {},
                "granularitySpec": {"segmentGranularity": "hour", "queryGranularity": "none", "rollup": false},
            },
            "ioConfig": {
                "topic": "events",
                "inputFormat": {"type": "json"},
                "consumerProperties": {"bootstrap.servers": "127.0.0.1:9092"},
            },
            "tuningConfig": {"type": "kafka"},
        });
        for (name, value) in changes.as_object().unwrap() {
            let part = match name.as_str() {
                name if name.ends_with("Spec") => "dataSchema",
                name if name.starts_with("max") => "tuningConfig",
                _ => "ioConfig",
            };
            spec[part][name] = value.clone();
        }
        let spec = Spec::from_value(spec).unwrap();
        let directory = tempfile::tempdir().unwrap();
        Self {
            parser: Parser::new(&spec, 0),
            rows: Unpublished::new(&spec, &directory.path().join("spill")),
            directory,
        }
    }

    pub(crate) fn feed(&mut self, value: impl AsRef<[u8]>) -> Vec<Outcome> {
        self.feed_record(None, Some(value.as_ref()), &[])
    }

    /// The record's timestamp is 7.
    pub(crate) fn feed_record(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> Vec<Outcome> {
        let batch = BatchBuilder::new(Codec::None).push_with_headers(7, key, value, headers).finish();
        let mut outcomes = Vec::new();
        let read = RecordReader::new(batch.freeze(), MAX_RECORD_MIB << 20).unwrap().read(|entry| {
            self.parser.parse("events", &entry, &mut self.rows, |outcome| outcomes.push(outcome));
            ControlFlow::Continue(())
        });
        assert_eq!(read, Ok(ControlFlow::Continue(())));
        outcomes
    }

    pub(crate) fn spill(&mut self) {
        let run = self.rows.write_run().unwrap();
        self.rows.replace_memory(run);
    }

    pub(crate) fn column_names(&self) -> Vec<String> {
        self.rows.columns().into_iter().map(|column| column.name).collect()
    }

    /// The rows as they are read back from Parquet: `time|value|value`, with `~` for null.
    pub(crate) fn written(&self) -> Vec<String> {
        self.files().concat()
    }

    fn files(&self) -> Vec<Vec<String>> {
        let files = self.rows.write_with(&SegmentWriter::new(self.directory.path()), |_| true).unwrap();
        files.iter().map(|file| read_rows(&self.directory.path().join(&file.file().path))).collect()
    }
}

fn read_rows(path: &Path) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap().build().unwrap() {
        let batch = batch.unwrap();
        for (index, time_us) in batch.column(0).as_primitive::<TimestampMicrosecondType>().values().iter().enumerate() {
            let values = batch.columns()[1..].iter().map(|column| match column.is_null(index) {
                true => "~".to_owned(),
                false => array_value_to_string(column, index).unwrap(),
            });
            rows.push([(time_us / 1000).to_string()].into_iter().chain(values).collect::<Vec<_>>().join("|"));
        }
    }
    rows
}

fn scan(view: &RowsView, fields: &[&str]) -> Vec<(i64, Vec<Option<Number>>)> {
    let mut rows = Vec::new();
    view.scan(fields, |time, values| rows.push((time, values.to_vec()))).unwrap();
    rows
}

fn with_metrics(rollup: bool) -> Rig {
    Rig::new(json!({
        "granularitySpec": {"segmentGranularity": "hour", "queryGranularity": "thirty_minute", "rollup": rollup},
        "metricsSpec": [
            {"type": "count", "name": "n"},
            {"type": "longSum", "name": "sum", "fieldName": "v"},
            {"type": "longMin", "name": "least", "fieldName": "v"},
            {"type": "doubleMax", "name": "most", "fieldName": "v"},
        ],
    }))
}

#[derive(Clone, Debug)]
struct Event {
    time: i64,
    dimensions: [Option<String>; 3],
    value: Option<i64>,
}

#[derive(Clone, Debug)]
enum Step {
    Add(Event),
    Spill,
    View,
}

fn step() -> impl Strategy<Value = Step> {
    // The lengths lie on each side of the long tag, and beyond a read buffer and a chunk.
    let length = prop_oneof![60 => 0..2usize, 3 => 252..256usize, 1 => Just(70_000), 1 => Just(300_000)];
    let text = || proptest::option::weighted(0.3, length.clone().prop_map(|length| "x".repeat(length)));
    let event = (-HOUR..HOUR, [text(), text(), text()], proptest::option::of(-99..99i64));
    prop_oneof![
        12 => event.prop_map(|(time, dimensions, value)| Step::Add(Event { time, dimensions, value })),
        2 => Just(Step::Spill),
        1 => Just(Step::View),
    ]
}

/// The events that make up each row, with the row's time.
fn group(events: &[Event], rollup: bool) -> Vec<(i64, Vec<&Event>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, event) in events.iter().enumerate() {
        let time = event.time - event.time.rem_euclid(HOUR / 2);
        groups.entry((time, &event.dimensions, (!rollup).then_some(index))).or_default().push(event);
    }
    groups.into_iter().map(|((time, ..), events)| (time, events)).collect()
}

fn metrics_of(events: &[&Event]) -> Vec<Option<Number>> {
    let values = || events.iter().filter_map(|event| event.value);
    vec![
        Some(Number::Long(events.len() as i64)),
        values().reduce(|a, b| a + b).map(Number::Long),
        values().min().map(Number::Long),
        values().max().map(|most| Number::Double(most as f64)),
    ]
}

fn line(time: i64, dimensions: impl Iterator<Item = Option<String>>, metrics: &[Option<Number>]) -> String {
    let metrics = metrics.iter().map(|metric| {
        metric.map(|number| match number {
            Number::Long(long) => long.to_string(),
            Number::Double(double) => format!("{double:?}"),
        })
    });
    dimensions.chain(metrics).fold(time.to_string(), |line, value| line + "|" + value.as_deref().unwrap_or("~"))
}

fn sorted(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort();
    lines
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn segments_and_views_match_a_naive_model_wherever_the_spills_fall(
        rollup: bool,
        steps in proptest::collection::vec(step(), 0..80),
    ) {
        let mut rig = with_metrics(rollup);
        let (mut events, mut views) = (Vec::new(), Vec::new());
        for step in steps.into_iter().chain([Step::View]) {
            match step {
                Step::Add(event) => {
                    let [a, b, c] = &event.dimensions;
                    let text = json!({"t": crate::time::iso(event.time), "0": a, "1": b, "2": c, "v": event.value});
                    prop_assert_eq!(rig.feed(text.to_string()), [Outcome::Processed]);
                    events.push(event);
                }
                Step::Spill => rig.spill(),
                Step::View => views.push((rig.rows.view(), events.len())),
            }
        }

        let order: Vec<usize> = rig.column_names().iter().filter_map(|name| name.parse().ok()).collect();
        let expected = group(&events, rollup).into_iter().map(|(time, events)| {
            line(time, order.iter().map(|&index| events[0].dimensions[index].clone()), &metrics_of(&events))
        });
        let files = rig.files();
        prop_assert!(sorted(files.concat()) == sorted(expected));
        for file in &files {
            let times: Vec<i64> = file.iter().map(|row| row.split('|').next().unwrap().parse().unwrap()).collect();
            prop_assert!(times.is_sorted());
            prop_assert_eq!(times[0].div_euclid(HOUR), times[times.len() - 1].div_euclid(HOUR));
        }

        rig.rows.clear();
        for (view, count) in views {
            let seen = scan(&view, &["n", "sum", "least", "most"]).into_iter();
            let expected = group(&events[..count], rollup).into_iter().map(|(time, events)| (time, metrics_of(&events)));
            let text = |(time, metrics): (i64, Vec<_>)| line(time, [].into_iter(), &metrics);
            prop_assert_eq!(sorted(seen.map(text)), sorted(expected.map(text)));
        }
    }
}

#[test]
fn rows_survive_many_chunks_buffers_and_batches() {
    let mut rig = Rig::new(json!({"maxRowsInMemory": 9000}));
    let padding = "p".repeat(50);
    for time in (0..20_000).rev() {
        rig.feed(format!(r#"{{"t":{time},"a":"{padding}{time}"}}"#));
        if rig.rows.is_full() {
            rig.spill();
        }
    }
    assert_eq!((rig.rows.runs.len(), rig.rows.rows()), (2, 20_000));
    assert!(rig.written().into_iter().eq((0..20_000).map(|time| format!("{time}|{padding}{time}"))));
}

#[test]
fn a_long_sum_wraps() {
    let mut rig = with_metrics(true);
    rig.feed(format!(r#"{{"t":0,"v":{}}} {{"t":0,"v":1}}"#, i64::MAX));
    assert_eq!(scan(&rig.rows.view(), &["sum"]), [(0, vec![Some(Number::Long(i64::MIN))])]);
}

#[test]
fn a_view_reads_dimensions_and_the_time_as_numbers() {
    let mut rig = Rig::new(json!({"dimensionsSpec": {"dimensions": ["a", "b", {"type": "float", "name": "f"}]}}));
    rig.feed(r#"{"t":5,"a":"12","b":"x","f":0.1}"#);
    let expected = vec![Some(Number::Long(12)), None, Some(Number::Double(0.1f32.into())), Some(Number::Long(5)), None];
    assert_eq!(scan(&rig.rows.view(), &["a", "b", "f", "__time", "other"]), [(5, expected)]);
}

#[test]
fn a_full_segment_asks_for_a_publish_and_is_split() {
    let mut rig = Rig::new(json!({"maxRowsPerSegment": 2}));
    rig.feed(r#"{"t":1} {"t":3600000}"#);
    assert!(!rig.rows.wants_publishing());
    rig.feed(r#"{"t":2} {"t":3}"#);
    assert!(rig.rows.wants_publishing());
    assert_eq!(rig.files(), [vec!["1", "2"], vec!["3"], vec!["3600000"]]);
}

#[test]
fn many_segments_or_many_runs_ask_for_a_publish() {
    let mut rig = Rig::new(json!({}));
    while !rig.rows.wants_publishing() {
        rig.feed(format!(r#"{{"t":{}}}"#, rig.rows.rows() as i64 * HOUR));
    }
    assert_eq!(rig.rows.rows(), 1024);

    rig.rows.clear();
    while !rig.rows.wants_publishing() {
        rig.feed(r#"{"t":0}"#);
        rig.spill();
    }
    assert_eq!(rig.rows.rows(), 256);
}

#[test]
fn memory_is_full_by_bytes_too() {
    let mut rig = Rig::new(json!({"maxBytesInMemory": 2_000_000}));
    while !rig.rows.is_full() {
        rig.feed(json!({"t": 0, "a": "x".repeat(500_000)}).to_string());
    }
    assert_eq!(rig.rows.rows(), 4);
}

#[test]
fn a_failed_spill_names_the_directory_and_keeps_the_rows() {
    let mut rig = Rig::new(json!({}));
    std::fs::write(rig.directory.path().join("spill"), "").unwrap();
    rig.feed(r#"{"t":1}"#);
    assert!(rig.rows.write_run().unwrap_err().to_string().contains(rig.directory.path().to_str().unwrap()));
    assert_eq!(rig.written(), ["1"]);
}

#[test]
fn a_cancelled_write_stops_and_keeps_the_rows() {
    let mut rig = Rig::new(json!({}));
    rig.feed(r#"{"t":1} {"t":3600000}"#);
    let mut counts = Vec::new();
    let result = rig.rows.write_with(&SegmentWriter::new(rig.directory.path()), |count| {
        counts.push(count);
        false
    });
    assert!(matches!(result, Err(WriteError::Cancelled)));
    assert_eq!((counts, rig.written().len()), (vec![1], 2));
}

#[test]
fn truncation_keeps_a_row_in_its_segment() {
    let mut rig = Rig::new(json!({"granularitySpec": {"segmentGranularity": "month", "queryGranularity": "week"}}));
    // A Sunday, whose week began in January.
    rig.feed(r#"{"t":"1970-02-01T12:00:00Z"}"#);
    assert_eq!(rig.written(), [(31 * 24 * HOUR).to_string()]);
}
