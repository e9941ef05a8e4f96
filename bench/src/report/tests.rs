use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};
use serde_json::{Value, json};

use super::figures::{self, Span};
use super::legend::Legend;
use super::{PlotArguments, ReportArguments, html, text};
use crate::results::Run;

fn histogram(microseconds: impl IntoIterator<Item = u64>) -> Histogram<u64> {
    let mut histogram = Histogram::new(3).unwrap();
    microseconds.into_iter().for_each(|sample| histogram.record(sample * 1000).unwrap());
    histogram
}

/// A run of three intervals with no consumer, whose samples are 1, 2, 3 and so on microseconds.
fn document(label: &str, rate: Option<f64>, samples: u64) -> Value {
    let mut encoded = Vec::new();
    V2DeflateSerializer::new().serialize(&histogram(1..=samples), &mut encoded).unwrap();
    let latency = json!({
        "count": samples, "mean_us": samples / 2, "p50_us": samples / 2, "p90_us": samples, "p99_us": samples,
        "p99_9_us": samples, "p99_99_us": samples, "max_us": samples, "histogram": BASE64_STANDARD.encode(encoded),
    });
    let flow = |records: u64| json!({ "records": records, "requests": records, "batch_bytes": records * 1000 });
    let usage = json!({ "cpu_seconds": 0.5, "peak_resident_bytes": 8_000_000 });
    let interval = |start: u64| {
        json!({
            "start_seconds": start, "seconds": 1, "produced": flow(samples / 3), "consumed": flow(0),
            "acknowledgement": latency, "broker": usage,
        })
    };
    json!({
        "format_version": 1, "label": label, "seconds": 3, "produced": flow(samples), "consumed": flow(0),
        "acknowledgement": latency, "errors": {}, "broker": usage, "generator": usage, "warnings": [],
        "intervals": [interval(0), interval(1), interval(2)],
        "manifest": {
            "version": "0.1.0", "started_unix_ms": 0, "arguments": ["ringmill-bench", "run", "--label", label],
            "target_rate": rate, "options": { "label": label }, "environment": { label: label },
        },
    })
}

fn run(label: &str, rate: Option<f64>, samples: u64) -> Run {
    serde_json::from_value(document(label, rate, samples)).unwrap()
}

fn saved(dir: &Path, contents: &str) -> PathBuf {
    fs::write(dir.join("run.json"), contents).unwrap();
    dir.join("run.json")
}

/// The page that `report` makes of a file, or its complaint.
fn report(contents: &str) -> Result<String, String> {
    let dir = tempfile::tempdir().unwrap();
    let output = dir.path().join("page.html");
    let arguments = ReportArguments { runs: vec![saved(dir.path(), contents)], output: output.clone() };
    arguments.run().map(|()| fs::read_to_string(output).unwrap()).map_err(|error| error.to_string())
}

fn plot(document: &Value, latency: Option<Span>) -> Result<String, String> {
    let dir = tempfile::tempdir().unwrap();
    let (runs, output) = (vec![saved(dir.path(), &document.to_string())], dir.path().join("plot.svg"));
    let arguments = PlotArguments { runs, output: output.clone(), latency };
    arguments.run().map(|()| fs::read_to_string(output).unwrap()).map_err(|error| error.to_string())
}

#[test]
fn a_curve_passes_through_the_percentiles_and_ends_at_the_slowest_record() {
    let curve = figures::curve(&histogram((1..1000).chain([50_000])));

    for (nines, expected) in [(0.0, 1.0), (1.0, 900.0), (2.0, 990.0), (3.0, 50_000.0)] {
        let (_, drawn) = curve.iter().find(|(x, _)| *x == nines).unwrap();
        assert!((drawn / expected - 1.0).abs() < 0.003, "{drawn} at {nines} nines");
    }
    assert_eq!(curve.last().unwrap().0, 3.0);
}

#[test]
fn runs_of_one_label_are_joined_by_rate_through_their_medians() {
    let at = |rate, p99| run("a", Some(rate), p99);
    let runs =
        [at(200.0, 50), at(100.0, 90), run("b", Some(100.0), 7), at(100.0, 10), at(100.0, 20), run("a", None, 5)];
    let chart = |runs| figures::against_rate(&Legend::new(runs), Span::Acknowledgement, "p99", |it| it.p99_us);

    let series = chart(&runs).unwrap().series;
    assert_eq!(series[0].lines.last().unwrap(), &[(100.0, 20.0), (200.0, 50.0)]);
    assert_eq!(series[1].lines, [[(100.0, 7.0)]]);
    assert!(chart(&runs[1..]).is_none(), "one rate is no curve");
}

#[test]
fn every_run_has_a_name_of_its_own() {
    let runs = [run("a", None, 1), run("", None, 1), run("a", Some(2000.0), 1), run("a", Some(2000.0), 1)];
    let names: Vec<_> = Legend::new(&runs).entries().map(|entry| entry.name).collect();
    assert_eq!(names, ["a at 2,000/s #1", "a at 2,000/s #2", "a at peak", "unlabelled"]);
}

#[test]
fn thirty_runs_get_thirty_different_lines() {
    let runs: Vec<_> = (0..30).map(|index| run(&(index / 3).to_string(), Some(f64::from(index)), 1)).collect();
    let pens: BTreeSet<_> = Legend::new(&runs).entries().map(|entry| entry.pen.to_string()).collect();
    assert_eq!(pens.len(), 30);
}

#[test]
fn an_interval_with_no_sample_breaks_the_line() {
    let mut runs = [run("a", None, 300)];
    runs[0].intervals[1].acknowledgement = None;

    let charts = figures::over_time(&Legend::new(&runs));
    let titles: Vec<_> = charts.iter().map(|chart| chart.title.as_str()).collect();
    assert_eq!(titles, ["Produced", "Acknowledgement p99", "Broker CPU", "Broker memory"]);
    assert_eq!(charts[1].series[0].lines, [[(0.5, 300.0)], [(2.5, 300.0)]]);
    assert_eq!(charts[2].series[0].lines, [[(0.5, 50.0), (1.5, 50.0), (2.5, 50.0)]]);
}

#[test]
fn runs_with_next_to_no_data_are_drawn_with_real_numbers() {
    let (mut instant, mut single) = (run("instant", Some(0.0), 0), run("single", Some(1.0), 1));
    instant.seconds = 0.0;
    instant.intervals.iter_mut().for_each(|interval| interval.seconds = 0.0);
    single.intervals.truncate(1);

    for runs in [&[][..], &[instant.clone()], &[single.clone()], &[instant, single]] {
        let page = html(runs);
        assert!(!page.contains("NaN") && !page.contains("inf"), "{page}");
        assert_eq!(page.matches("<details").count(), runs.len());
    }
}

#[test]
fn losses_errors_and_warnings_are_listed() {
    let mut document = document("a", None, 10);
    document["verification"] = json!({ "expected": 5000, "missing": 1200, "duplicated": 0, "damaged": 0 });
    document["errors"] = json!({ "REQUEST_TIMED_OUT": 3 });
    document["warnings"] = json!(["the generator was saturated"]);

    let page = report(&document.to_string()).unwrap();
    for doubt in ["missing records: 1,200", "REQUEST_TIMED_OUT errors: 3", "the generator was saturated"] {
        assert!(page.contains(&format!("<li><b>a:</b> {doubt}</li>")), "{doubt}");
    }
}

#[test]
fn a_label_stays_text() {
    let label = "<script>\"'&\n\u{1b}";
    let mut document = document(label, None, 10);
    document["warnings"] = json!([label]);
    document["errors"] = json!({ label: 1 });
    document["manifest"]["version"] = json!(label);

    for output in [report(&document.to_string()).unwrap(), plot(&document, None).unwrap()] {
        assert!(!output.contains("<script") && !output.contains('\u{1b}'));
        assert!(output.contains("&#60;script&#62;&#34;&#39;&#38;&#10;\u{fffd}"));
    }
}

#[test]
fn a_byte_order_mark_crlf_and_unknown_fields_change_nothing() {
    let mut document = document("a", None, 10);
    let clean = report(&document.to_string()).unwrap();
    document["added_later"] = json!(true);
    assert_eq!(report(&format!("\u{feff}{document:#}\n").replace('\n', "\r\n")), Ok(clean));
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let mut damaged = document("a", None, 10);
    damaged["acknowledgement"]["histogram"] = json!("HISTFAAA");

    for (contents, cause) in [
        ("", "it is not what `ringmill-bench run --json` writes"),
        ("{}", "missing field `format_version`"),
        (r#"{"format_version": 1}"#, "missing field `label`"),
        (r#"{"format_version": 2, "label": []}"#, "its format_version is 2, and this ringmill-bench reads up to 1"),
        (&damaged.to_string(), "its histogram of acknowledgement latency is damaged"),
    ] {
        let message = report(contents).unwrap_err();
        assert!(message.contains("run.json: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_run_is_not_overwritten_by_its_report() {
    let (dir, contents) = (tempfile::tempdir().unwrap(), document("a", None, 10).to_string());
    let path = saved(dir.path(), &contents);
    assert!(ReportArguments { runs: vec![path.clone()], output: dir.path().join("./run.json") }.run().is_err());
    assert_eq!(fs::read_to_string(path).unwrap(), contents);
}

#[test]
fn a_plot_is_of_a_latency_that_was_measured() {
    let document = document("a", None, 10);
    assert!(plot(&document, None).unwrap().contains("Acknowledgement latency by percentile"));
    assert_eq!(plot(&document, Some(Span::EndToEnd)).unwrap_err(), "none of these runs measured end-to-end latency");
}

#[test]
fn dates_follow_the_leap_years() {
    assert_eq!(text::utc(951_868_799_000), "2000-02-29 23:59:59 UTC");
    assert_eq!(text::utc(4_107_542_400_000), "2100-03-01 00:00:00 UTC");
}
