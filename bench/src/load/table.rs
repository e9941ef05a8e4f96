//! A run's results, for people.

use crate::numbers::{bytes, grouped, time};
use crate::results::{Flow, Percentiles, Run, Transactions, Usage, Verification};

/// The whole table.
pub(super) fn table(run: &Run) -> String {
    let mode = run.manifest.target_rate.map_or("peak".to_owned(), |rate| format!("open loop at {rate} records/s"));
    let title = vec![format!("{}: {mode}, {:.2} s", run.label.escape_debug(), run.seconds)];
    let sections = [title, throughput(run), commits(run), latency(run), usage(run), outcome(run)];
    let sections: Vec<_> = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect();
    sections.join("\n\n") + "\n"
}

fn throughput(run: &Run) -> Vec<String> {
    let flow = |(name, flow): (&str, Flow)| {
        let (size, rate) = (flow.batch_bytes as f64, |sum: u64| grouped((sum as f64 / run.seconds).round() as u64));
        let rates = [rate(flow.records), rate(flow.requests), bytes(size / run.seconds)];
        row(name, rates.into_iter().chain([grouped(flow.records), bytes(size)]), 13)
    };
    let flows = [("produced", run.produced), ("consumed", run.consumed)];
    let heading = row("", ["records/s", "requests/s", "bytes/s", "records", "bytes"], 13);
    section(heading, flows.into_iter().filter(|(_, flow)| flow.requests > 0).map(flow))
}

fn commits(run: &Run) -> Vec<String> {
    let line = |done: &Transactions| {
        let rate = grouped(done.commits_per_second.round() as u64);
        row("committed", [rate, grouped(done.commits), done.version.to_string()], 13)
    };
    section(row("", ["commits/s", "commits", "version"], 13), run.transactions.iter().map(line))
}

fn latency(run: &Run) -> Vec<String> {
    let points = |(name, points): (&str, Option<Percentiles>)| {
        let Percentiles { p50_us, p90_us, p99_us, p99_9_us, p99_99_us, max_us } = points?;
        Some(row(name, [p50_us, p90_us, p99_us, p99_9_us, p99_99_us, max_us].map(time), 10))
    };
    let rows = [
        ("acknowledgement", run.acknowledgement.as_ref().map(|latency| latency.percentiles)),
        ("end to end", run.end_to_end.as_ref().map(|latency| latency.percentiles)),
        ("commit", run.transactions.as_ref().map(|transactions| transactions.commit.percentiles)),
        ("transaction", run.transactions.as_ref().map(|transactions| transactions.whole.percentiles)),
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
    let verified = run.verification.map_or("no".to_owned(), findings);
    vec![format!("{:16}{errors}", "errors"), format!("{:16}{verified}", "verified")]
}

fn findings(found: Verification) -> String {
    let Verification { missing, duplicated, damaged, reordered, .. } = found;
    let records = grouped(found.expected);
    match found.checksums_only {
        true => format!("only the checksums of {records} records: {damaged} damaged"),
        false => format!(
            "{records} records: {missing} missing, {duplicated} duplicated, {damaged} damaged, {reordered} reordered"
        ),
    }
}

fn section(heading: String, rows: impl Iterator<Item = String>) -> Vec<String> {
    let lines: Vec<_> = [heading].into_iter().chain(rows).collect();
    if lines.len() > 1 { lines } else { Vec::new() }
}

fn row(name: &str, cells: impl IntoIterator<Item: AsRef<str>>, width: usize) -> String {
    cells.into_iter().fold(format!("{name:15}"), |line, cell| format!("{line} {:>1$}", cell.as_ref(), width - 1))
}
