//! The report, from top to bottom.

use std::fmt::{self, Formatter};

use super::chart::{Chart, Frame};
use super::figures::{self, Span};
use super::legend::Legend;
use super::text::{Escaped, utc};
use super::{manifest, tables};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;
const MOST_LABELS_IN_TITLE: usize = 3;

const SUMMARY: &str = "Figures cover the timed window alone. Bytes are those of whole batches as they travel, and a \
    MB is a million. CPU % is of one core. The broker's cost is for each GB and record produced, or consumed if none \
    was produced.";
const LATENCY: &str = "Each record is timed from its intended send. Each step to the right is ten times rarer, up to \
    the slowest record. Point at a line to pick it out.";
const RATE: &str =
    "Each dot is a run at a fixed rate. A line joins the runs of one label, through the median of any repeats.";
const TIME: &str = "Each point is one interval. A gap is an interval with no sample.";

pub(super) struct Page<'a>(pub &'a Legend<'a>);

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let legend = self.0;
        header(f, legend)?;

        writeln!(f, "<h2>Summary</h2><p>{SUMMARY}</p>")?;
        tables::summary(f, legend)?;
        tables::warnings(f, legend)?;

        let curves = Span::BOTH.into_iter().filter_map(|span| figures::percentiles(legend, span));
        section(f, "Latency", LATENCY, curves.collect())?;
        tables::latencies(f, legend)?;

        let medians = Span::BOTH.map(|span| figures::against_rate(legend, span, "p50", |it| it.p50_us));
        let tails = Span::BOTH.map(|span| figures::against_rate(legend, span, "p99", |it| it.p99_us));
        section(f, "Latency against rate", RATE, medians.into_iter().chain(tails).flatten().collect())?;
        section(f, "Over time", TIME, figures::over_time(legend))?;

        writeln!(f, "<h2>Manifests</h2>")?;
        let is_alone = legend.entries().count() == 1;
        legend.entries().try_for_each(|entry| manifest::details(f, &entry, is_alone))?;
        writeln!(f, "</main></html>")
    }
}

fn header(f: &mut Formatter<'_>, legend: &Legend<'_>) -> fmt::Result {
    let labels: Vec<_> = legend.labels.iter().map(|label| label.name.as_str()).collect();
    let title = match labels.len() {
        1..=MOST_LABELS_IN_TITLE => labels.join(" · "),
        _ => "Benchmark report".to_owned(),
    };
    let title = Escaped(&title);
    writeln!(f, "{HEAD}\n<title>{title}</title>\n<style>\n{}</style>", include_str!("page.css"))?;
    writeln!(f, "<main><h1>{title}</h1>")?;
    let starts: Vec<_> = legend.entries().map(|entry| entry.run.manifest.started_unix_ms).collect();
    match (starts.len(), starts.iter().min()) {
        (_, None) => writeln!(f, "<p>There is no run.</p>"),
        (1, Some(start)) => writeln!(f, "<p>One run of ringmill-bench, at {}.</p>", utc(*start)),
        (count, Some(start)) => writeln!(f, "<p>{count} runs of ringmill-bench, the first at {}.</p>", utc(*start)),
    }
}

fn section(f: &mut Formatter<'_>, title: &str, explanation: &str, charts: Vec<Chart>) -> fmt::Result {
    if charts.is_empty() {
        return Ok(());
    }
    writeln!(f, r#"<h2>{title}</h2><p>{explanation}</p><div class="pair">"#)?;
    charts.iter().try_for_each(|chart| writeln!(f, "<figure>{}</figure>", chart.svg(Frame::InPage)))?;
    writeln!(f, "</div>")
}
