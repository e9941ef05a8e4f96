//! Turns what was measured into a run's results.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};
use ringmill_wire::transaction::Protocol;

use super::meter::Meter;
use super::phases::Measured;
use super::stage::Stage;
use super::window::{Packed, Slice, Window};
use crate::histogram::{self, percentiles};
use crate::numbers::time;
use crate::results::{FORMAT_VERSION, Flow, Interval, Latency, Manifest, Run, Transactions};

/// The share of its one core above which the generator may be what limits a run.
const SATURATED: f64 = 0.9;
/// A p99 of the generator's own lateness above this spoils the tail that it reports.
const LATE_US: f64 = 1_000.0;
/// The share of the window that may go on finishing up before the rates are misleading.
const OVERRUN: f64 = 0.05;
const SHORTEST_OVERRUN: Duration = Duration::from_millis(50);

/// The results. `environment` has the facts about the cluster.
pub(super) fn summarize(stage: &Stage, measured: &Measured, label: &str, environment: BTreeMap<String, String>) -> Run {
    let (workload, window) = (&stage.workload, &measured.window);
    let (meter, has_broker) = (stage.meter.borrow(), !workload.broker_pid.is_empty());
    let total = |of: fn(&Slice) -> &Option<Packed>| {
        let packed = window.slices.iter().filter_map(|slice| of(slice).as_ref());
        latency(&packed.fold(histogram::empty(), |sum, packed| sum + packed.unpack()))
    };
    // A request on a connection that was given up may still be appended, after later ones.
    let judges_order = workload.idempotent || meter.errors.is_empty();
    let seconds = window.offset(&window.end()).as_secs_f64();
    let mut run = Run {
        format_version: FORMAT_VERSION,
        label: label.to_owned(),
        manifest: manifest(stage, window, environment),
        seconds,
        produced: window.end().produced,
        consumed: window.end().consumed,
        acknowledgement: total(|slice| &slice.acknowledgement),
        end_to_end: total(|slice| &slice.end_to_end),
        send_delay: percentiles(&meter.send_delay),
        transactions: transactions(&meter, seconds),
        errors: meter.errors.iter().map(|(name, count)| ((*name).to_owned(), *count)).collect(),
        broker: has_broker.then(|| window.usage(|mark| mark.broker)),
        generator: window.usage(|mark| mark.generator),
        verification: (!workload.no_verify).then(|| stage.ledger.borrow().verification(judges_order)),
        warnings: Vec::new(),
        intervals: window.slices.iter().map(|slice| interval(window, slice, has_broker)).collect(),
    };
    run.warnings = warnings(stage, measured, &run);
    run
}

fn transactions(meter: &Meter, seconds: f64) -> Option<Transactions> {
    Some(Transactions {
        version: if meter.protocol? == Protocol::Implicit { 2 } else { 1 },
        commits: meter.commit.len(),
        commits_per_second: meter.commit.len() as f64 / seconds,
        commit: latency(&meter.commit)?,
        whole: latency(&meter.transaction)?,
    })
}

fn warnings(stage: &Stage, measured: &Measured, run: &Run) -> Vec<String> {
    let mut warnings = Vec::new();
    let is_long = |overrun: Duration| overrun > SHORTEST_OVERRUN && overrun.as_secs_f64() > OVERRUN * run.seconds;
    let busy = run.generator.cpu_seconds / run.seconds;
    if busy > SATURATED {
        warnings.push(format!("the generator used {:.0}% of its one core, so it may be the bottleneck", busy * 100.0));
    }
    if !measured.longest_throttle.is_zero() {
        let longest = measured.longest_throttle;
        warnings.push(format!("a quota held the load back, for up to {longest:.2?} at a time"));
    }
    if let Some(delay) = run.send_delay.filter(|delay| delay.p99_us > LATE_US) {
        let late = time(delay.p99_us);
        warnings.push(format!("the generator itself was late by {late} at p99, and the latencies include that"));
    }
    if let Some(rate) = run.manifest.target_rate {
        let producing = run.seconds - measured.consumer_tail.as_secs_f64();
        // A producer learns that there have been enough records only when its next turn comes.
        let workload = &stage.workload;
        let round = workload.producers * workload.request_batches * workload.batch_records;
        let scheduled = (run.produced.records + round as u64) as f64 / rate;
        let behind = Duration::from_secs_f64((producing - scheduled).max(0.0));
        if is_long(behind) {
            warnings.push(format!("the rate was not kept up: the last records were {behind:.2?} behind the schedule"));
        }
    }
    if is_long(measured.consumer_tail) {
        let tail = measured.consumer_tail;
        warnings.push(format!("the window includes {tail:.2?} in which only consumers were still at work"));
    }
    if let expired @ 1.. = stage.ledger.borrow().verification(false).expired {
        warnings.push(format!("{expired} records left the log unread, as by retention, so they are not verified"));
    }
    if measured.window.broker.has_lost_one {
        warnings.push("a process of --broker-pid ended, so the broker's CPU time and memory are too low".to_owned());
    }
    warnings
}

fn manifest(stage: &Stage, window: &Window, mut environment: BTreeMap<String, String>) -> Manifest {
    let field = |path: &str, name: &str| {
        let text = std::fs::read_to_string(path).ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix(name))?;
        Some(line.trim_start_matches([':', ' ', '\t']).to_owned())
    };
    let broker_cpus: Vec<_> = (stage.workload.broker_pid.iter())
        .filter_map(|pid| field(&format!("/proc/{pid}/status"), "Cpus_allowed_list"))
        .collect();
    let facts = [
        ("kernel", field("/proc/sys/kernel/osrelease", "")),
        ("cpu_model", field("/proc/cpuinfo", "model name")),
        ("memory", field("/proc/meminfo", "MemTotal")),
        ("allowed_cpus", field("/proc/self/status", "Cpus_allowed_list")),
        ("broker_allowed_cpus", (!broker_cpus.is_empty()).then(|| broker_cpus.join(" "))),
    ];
    environment.extend(facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    let options = serde_json::to_value(&stage.workload).and_then(serde_json::from_value);
    Manifest {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        started_unix_ms: window.started_unix_ms,
        arguments: std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect(),
        target_rate: stage.workload.rate,
        options: options.expect("a workload is a map from names to plain values"),
        environment,
    }
}

fn interval(window: &Window, slice: &Slice, has_broker: bool) -> Interval {
    let (start, end) = (&slice.start, &slice.end);
    let between = |start: Flow, end: Flow| Flow {
        records: end.records - start.records,
        requests: end.requests - start.requests,
        batch_bytes: end.batch_bytes - start.batch_bytes,
    };
    let points = |packed: &Option<Packed>| percentiles(&packed.as_ref()?.unpack());
    Interval {
        start_seconds: window.offset(start).as_secs_f64(),
        seconds: (window.offset(end) - window.offset(start)).as_secs_f64(),
        produced: between(start.produced, end.produced),
        consumed: between(start.consumed, end.consumed),
        acknowledgement: points(&slice.acknowledgement),
        end_to_end: points(&slice.end_to_end),
        broker: has_broker.then(|| end.broker.since(start.broker)),
    }
}

fn latency(histogram: &Histogram<u64>) -> Option<Latency> {
    let (percentiles, mut bytes) = (percentiles(histogram)?, Vec::new());
    V2DeflateSerializer::new()
        .serialize(histogram, &mut bytes)
        .expect("counts fit 63 bits, and memory takes any write");
    Some(Latency {
        count: histogram.len(),
        mean_us: histogram.mean() / 1e3,
        percentiles,
        histogram: STANDARD.encode(bytes),
    })
}
