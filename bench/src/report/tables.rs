//! The runs' figures side by side, and the reasons to doubt them.

use std::fmt::{self, Formatter};

use super::figures::Span;
use super::legend::{Entry, Legend};
use super::text::Escaped;
use crate::numbers::{figure, grouped, plain, time};
use crate::results::{Flow, Percentiles, Run, Verification};

/// Columns under one heading. They are left out if no run has a figure for them.
struct Block {
    heading: &'static str,
    columns: &'static [&'static str],
    /// The cells of each run.
    rows: Vec<Option<Vec<String>>>,
}

impl Block {
    fn new<const N: usize>(
        legend: &Legend<'_>,
        heading: &'static str,
        columns: &'static [&'static str; N],
        cells: impl Fn(&Run) -> Option<[String; N]>,
    ) -> Option<Self> {
        let rows: Vec<_> = legend.entries().map(|entry| cells(entry.run).map(Vec::from)).collect();
        rows.iter().any(Option::is_some).then_some(Self { heading, columns, rows })
    }
}

const NO_FIGURE: &str = "–";

pub(super) fn summary(f: &mut Formatter<'_>, legend: &Legend<'_>) -> fmt::Result {
    let flow = |flow: Flow, seconds| {
        (flow.records > 0).then(|| [ratio(flow.records as f64, seconds), ratio(flow.batch_bytes as f64 / 1e6, seconds)])
    };
    let load = |run: &Run| {
        let target = run.manifest.target_rate.map_or("peak".to_owned(), plain);
        Some([target, figure(run.seconds), ratio(100.0 * run.generator.cpu_seconds, run.seconds)])
    };
    let broker = |run: &Run| {
        let usage = run.broker?;
        let moved = if run.produced.records > 0 { run.produced } else { run.consumed };
        Some([
            ratio(100.0 * usage.cpu_seconds, run.seconds),
            ratio(usage.cpu_seconds, moved.batch_bytes as f64 / 1e9),
            ratio(usage.cpu_seconds * 1e6, moved.records as f64),
            figure(usage.peak_resident_bytes as f64 / 1e6),
        ])
    };
    let missing = |run: &Run| {
        run.verification
            .filter(|check| !check.checksums_only)
            .map_or("unchecked".to_owned(), |check| grouped(check.missing))
    };
    let errors = |run: &Run| grouped(run.errors.values().fold(0, |sum, count| count.saturating_add(sum)));
    let blocks = [
        Block::new(legend, "Generator", &["target/s", "seconds", "CPU %"], load),
        Block::new(legend, "Produced", &["records/s", "MB/s"], |run| flow(run.produced, run.seconds)),
        Block::new(legend, "Consumed", &["records/s", "MB/s"], |run| flow(run.consumed, run.seconds)),
        Block::new(legend, "Broker", &["CPU %", "CPU s/GB", "µs/record", "peak MB"], broker),
        Block::new(legend, "Faults", &["errors", "missing"], |run| Some([errors(run), missing(run)])),
    ];
    table(f, legend, blocks.into_iter().flatten().collect())
}

pub(super) fn latencies(f: &mut Formatter<'_>, legend: &Legend<'_>) -> fmt::Result {
    let block = |span: Span| {
        Block::new(legend, span.name(), &["p50", "p90", "p99", "p99.9", "p99.99", "max"], |run| {
            let Percentiles { p50_us, p90_us, p99_us, p99_9_us, p99_99_us, max_us } = span.of(run)?.percentiles;
            Some([p50_us, p90_us, p99_us, p99_9_us, p99_99_us, max_us].map(time))
        })
    };
    table(f, legend, Span::BOTH.into_iter().filter_map(block).collect())
}

pub(super) fn warnings(f: &mut Formatter<'_>, legend: &Legend<'_>) -> fmt::Result {
    if legend.entries().all(|entry| doubts(entry.run).is_empty()) {
        return Ok(());
    }
    writeln!(f, r#"<ul class="warnings" id="warnings">"#)?;
    for Entry { name, run, .. } in legend.entries() {
        doubts(run)
            .iter()
            .try_for_each(|doubt| writeln!(f, "<li><b>{}:</b> {}</li>", Escaped(&name), Escaped(doubt)))?;
    }
    writeln!(f, "</ul>")
}

/// A run's name after a sample of its line.
pub(super) fn name(f: &mut Formatter<'_>, entry: &Entry<'_>) -> fmt::Result {
    let sample = r#"<svg class="sample" viewBox="0 0 28 8" aria-hidden="true"><path d="M0 4h28""#;
    write!(f, "{sample} {}/></svg>{}", entry.pen, Escaped(&entry.name))
}

fn doubts(run: &Run) -> Vec<String> {
    let Verification { missing, duplicated, damaged, reordered, .. } = run.verification.unwrap_or_default();
    let records = [("missing", missing), ("duplicated", duplicated), ("damaged", damaged), ("reordered", reordered)];
    let records = records.into_iter().filter(|(_, count)| *count > 0);
    let records = records.map(|(fault, count)| format!("{fault} records: {}", grouped(count)));
    let errors = run.errors.iter().map(|(name, count)| format!("{name} errors: {}", grouped(*count)));
    records.chain(errors).chain(run.warnings.iter().cloned()).collect()
}

fn ratio(amount: f64, per: f64) -> String {
    if per > 0.0 { figure(amount / per) } else { NO_FIGURE.to_owned() }
}

fn table(f: &mut Formatter<'_>, legend: &Legend<'_>, blocks: Vec<Block>) -> fmt::Result {
    if blocks.is_empty() {
        return Ok(());
    }
    let class = |column: usize| if column == 0 { r#" class="first""# } else { "" };
    write!(f, r#"<div class="table"><table><thead><tr><th rowspan="2" class="run">Run</th>"#)?;
    for block in &blocks {
        write!(f, r#"<th colspan="{}" class="first heading">{}</th>"#, block.columns.len(), block.heading)?;
    }
    write!(f, "</tr><tr>")?;
    for (column, title) in blocks.iter().flat_map(|block| block.columns.iter().enumerate()) {
        write!(f, "<th{}>{title}</th>", class(column))?;
    }
    writeln!(f, "</tr></thead><tbody>")?;
    for (row, entry) in legend.entries().enumerate() {
        write!(f, r#"<tr><th scope="row" class="run">"#)?;
        name(f, &entry)?;
        if !doubts(entry.run).is_empty() {
            write!(f, r##" <a class="mark" href="#warnings" title="This run has warnings">!</a>"##)?;
        }
        write!(f, "</th>")?;
        for block in &blocks {
            for column in 0..block.columns.len() {
                let cell = block.rows[row].as_ref().map_or(NO_FIGURE, |cells| &cells[column]);
                write!(f, "<td{}>{cell}</td>", class(column))?;
            }
        }
        writeln!(f, "</tr>")?;
    }
    writeln!(f, "</tbody></table></div>")
}
