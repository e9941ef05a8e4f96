//! What `engine` measured, as JSON and as a table. Within a format version, fields are only ever added.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::Arguments;
use crate::histogram;
use crate::results::Percentiles;

const FORMAT_VERSION: u32 = 1;

/// What one shard did in one phase.
pub(super) struct Tally {
    pub elapsed: Duration,
    records: u64,
    batch_bytes: u64,
    nanoseconds: Histogram<u64>,
}

impl Default for Tally {
    fn default() -> Self {
        Self { elapsed: Duration::ZERO, records: 0, batch_bytes: 0, nanoseconds: histogram::empty() }
    }
}

impl Tally {
    pub fn add(&mut self, took: Duration, records: u64, batch_bytes: usize) {
        self.nanoseconds.saturating_record(took.as_nanos() as u64);
        self.records += records;
        self.batch_bytes += batch_bytes as u64;
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Outcome {
    format_version: u32,
    /// The version of `ringmill-bench`.
    version: &'static str,
    options: Arguments,
    /// The CPU of each shard.
    cpus: Vec<usize>,
    pub append: Phase,
    pub read: Phase,
}

#[derive(Debug, Serialize)]
pub(super) struct Phase {
    /// All shards together, over the time of the slowest.
    pub all: Figures,
    pub shards: Vec<Figures>,
}

#[derive(Debug, Serialize)]
pub(super) struct Figures {
    seconds: f64,
    pub calls: u64,
    pub records: u64,
    pub batch_bytes: u64,
    /// Of one call.
    latency: Percentiles,
}

impl Outcome {
    pub fn new(options: Arguments, cpus: &[usize], appended: &[Tally], read: &[Tally]) -> Self {
        let phase = |tallies: &[Tally]| Phase {
            all: Figures::of(tallies),
            shards: tallies.chunks(1).map(Figures::of).collect(),
        };
        let (version, cpus) = (env!("CARGO_PKG_VERSION"), cpus.to_vec());
        Self { format_version: FORMAT_VERSION, version, options, cpus, append: phase(appended), read: phase(read) }
    }
}

impl Figures {
    fn of(tallies: &[Tally]) -> Self {
        let mut sum = Tally::default();
        for tally in tallies {
            sum.elapsed = sum.elapsed.max(tally.elapsed);
            sum.records += tally.records;
            sum.batch_bytes += tally.batch_bytes;
            sum.nanoseconds += &tally.nanoseconds;
        }
        Self {
            seconds: sum.elapsed.as_secs_f64(),
            calls: sum.nanoseconds.len(),
            records: sum.records,
            batch_bytes: sum.batch_bytes,
            latency: histogram::percentiles(&sum.nanoseconds).unwrap_or_default(),
        }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rates =
            [self.batch_bytes as f64 / 1e6, self.records as f64, self.calls as f64].map(|sum| sum / self.seconds);
        write!(f, " {:>9.1} {:>10.0} {:>9.0}", rates[0], rates[1], rates[2])?;
        let Percentiles { p50_us, p90_us, p99_us, p99_9_us, p99_99_us, max_us } = self.latency;
        [p50_us, p90_us, p99_us, p99_9_us, p99_99_us, max_us].iter().try_for_each(|time| write!(f, " {time:>9.1}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, phase) in
            [(if self.options.fsync { "append and sync" } else { "append" }, &self.append), ("read", &self.read)]
        {
            write!(f, "{name:<18} {:>9} {:>10} {:>9}", "MB/s", "records/s", "calls/s")?;
            ["p50", "p90", "p99", "p99.9", "p99.99", "max"]
                .iter()
                .try_for_each(|column| write!(f, " {column:>6} µs"))?;
            writeln!(f)?;
            for (number, (figures, cpu)) in phase.shards.iter().zip(&self.cpus).enumerate() {
                writeln!(f, "{:<18}{figures}", format!("  shard {number}, CPU {cpu}"))?;
            }
            if phase.shards.len() > 1 {
                writeln!(f, "{:<18}{}", "  all", phase.all)?;
            }
            writeln!(f)?;
        }
        let Figures { records, batch_bytes, .. } = self.read.all;
        writeln!(f, "{records} records, {:.1} MB, were read back as written.", batch_bytes as f64 / 1e6)
    }
}
