//! A run's results, for people.

use crate::results::{Flow, Percentiles, Run, Usage, Verification};

/// The whole table.
pub(super) fn table(run: &Run) -> String {
    let mode = run.manifest.target_rate.map_or("peak".to_owned(), |rate| format!("open loop at {rate} records/s"));
    let title = vec![format!("{}: {mode}, {:.2} s", run.label.escape_debug(), run.seconds)];
    let sections = [title, throughput(run), latency(run), usage(run), outcome(run)];
    let sections: Vec<_> = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect();
    sections.join("\n\n") + "\n"
}

fn throughput(run: &Run) -> Vec<String> {
    let flow = |(name, flow): (&str, Flow)| {
        let [records, requests, size] = [flow.records, flow.requests, flow.batch_bytes].map(|sum| sum as f64);
        let rates = [grouped(records / run.seconds), grouped(requests / run.seconds), bytes(size / run.seconds)];
        row(name, rates.into_iter().chain([grouped(records), bytes(size)]), 13)
    };
    let flows = [("produced", run.produced), ("consumed", run.consumed)];
    let heading = row("", ["records/s", "requests/s", "bytes/s", "records", "bytes"], 13);
    section(heading, flows.into_iter().filter(|(_, flow)| flow.requests > 0).map(flow))
}

fn latency(run: &Run) -> Vec<String> {
    let points = |(name, points): (&str, Option<Percentiles>)| {
        let Percentiles { p50_us, p90_us, p99_us, p99_9_us, p99_99_us, max_us } = points?;
        Some(row(name, [p50_us, p90_us, p99_us, p99_9_us, p99_99_us, max_us].map(time), 10))
    };
    let rows = [
        ("acknowledgement", run.acknowledgement.as_ref().map(|latency| latency.percentiles)),
        ("end to end", run.end_to_end.as_ref().map(|latency| latency.percentiles)),
        ("own send delay", run.send_delay),
    ];
    section(row("", ["p50", "p90", "p99", "p99.9", "p99.99", "max"], 10), rows.into_iter().filter_map(points))
}

/// Costs are for each unit produced, or for each one consumed if none was.
fn usage(run: &Run) -> Vec<String> {
    let flow = if run.produced.records > 0 { run.produced } else { run.consumed };
    let costs = |(name, usage): (&str, Option<Usage>)| {
        let Usage { cpu_seconds, peak_resident_bytes } = usage?;
        let per = |count: u64, scale: f64| match count {
            0 => "-".to_owned(),
            _ => time(cpu_seconds * 1e6 * scale / count as f64),
        };
        let (cores, memory) = (format!("{:.2}", cpu_seconds / run.seconds), bytes(peak_resident_bytes as f64));
        Some(row(
            name,
            [cores, per(flow.batch_bytes, 1e9), per(flow.requests, 1.0), per(flow.records, 1.0), memory],
            13,
        ))
    };
    let heading = row("", ["cores", "CPU/GB", "CPU/request", "CPU/record", "memory"], 13);
    section(heading, [("broker", run.broker), ("generator", Some(run.generator))].into_iter().filter_map(costs))
}

fn outcome(run: &Run) -> Vec<String> {
    let errors: Vec<_> = run.errors.iter().map(|(name, count)| format!("{count} {name}")).collect();
    let errors = if errors.is_empty() { "none".to_owned() } else { errors.join(", ") };
    let verified =
        run.verification.map_or("no".to_owned(), |Verification { expected, missing, duplicated, damaged }| {
            format!(
                "{} records: {missing} missing, {duplicated} duplicated, {damaged} damaged",
                grouped(expected as f64)
            )
        });
    vec![format!("{:16}{errors}", "errors"), format!("{:16}{verified}", "verified")]
}

fn section(heading: String, rows: impl Iterator<Item = String>) -> Vec<String> {
    let lines: Vec<_> = [heading].into_iter().chain(rows).collect();
    if lines.len() > 1 { lines } else { Vec::new() }
}

fn row(name: &str, cells: impl IntoIterator<Item: AsRef<str>>, width: usize) -> String {
    cells.into_iter().fold(format!("{name:15}"), |line, cell| format!("{line} {:>1$}", cell.as_ref(), width - 1))
}

/// A whole number with its thousands set apart.
pub(super) fn grouped(number: f64) -> String {
    indicatif::HumanCount(number.round() as u64).to_string()
}

/// A size in decimal units.
pub(super) fn bytes(bytes: f64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB"])
}

/// A time, given in microseconds.
pub(super) fn time(microseconds: f64) -> String {
    scaled(microseconds * 1e3, &["ns", "µs", "ms", "s"])
}

/// Three digits, in the largest of `units` that leaves one before the point. Each is a thousand of the last.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1e3, unit + 1);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_across_units() {
        let times = [0.25, 130.4, 999.7, 12_340.0, 2e9].map(time);
        assert_eq!(times, ["250 ns", "130 µs", "1.00 ms", "12.3 ms", "2000 s"]);
        assert_eq!((bytes(750e6), grouped(1_234_567.8)), ("750 MB".to_owned(), "1,234,568".to_owned()));
    }
}
