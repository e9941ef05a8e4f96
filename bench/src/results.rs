//! What a run measured: the JSON file that `run` writes and `report` reads.
//!
//! Within a format version, fields are only ever added, and a reader ignores those that it does not know.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The version that this program writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// One run. Its figures cover the timed window alone: no set-up, warm-up or reading back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// [`FORMAT_VERSION`], as of the program that wrote it.
    pub format_version: u32,
    /// What the user calls it. Runs of one label make one line in the chart of latency against rate.
    pub label: String,
    /// How it was made.
    pub manifest: Manifest,
    /// The length of the timed window.
    pub seconds: f64,
    /// What the broker acknowledged.
    pub produced: Flow,
    /// What consumers received.
    pub consumed: Flow,
    /// From each record's intended send to its acknowledgement.
    pub acknowledgement: Option<Latency>,
    /// From each record's intended send to its arrival at a consumer.
    pub end_to_end: Option<Latency>,
    /// In an open loop, how late the generator woke for requests that nothing else held back. The latencies include it.
    pub send_delay: Option<Percentiles>,
    /// What was committed, if the producers had transactions.
    pub transactions: Option<Transactions>,
    /// How often each error came, by its name. Those outside the window count too.
    pub errors: BTreeMap<String, u64>,
    /// The broker's processes together, if they were named.
    pub broker: Option<Usage>,
    /// The load generator itself.
    pub generator: Usage,
    /// Whether every record came back, unless that was not checked.
    pub verification: Option<Verification>,
    /// Reasons to doubt the figures, such as a saturated generator.
    pub warnings: Vec<String>,
    /// The window, interval by interval.
    pub intervals: Vec<Interval>,
}

/// All that it takes to repeat a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of `ringmill-bench`.
    pub version: String,
    /// When the timed window began.
    pub started_unix_ms: u64,
    /// The command line.
    pub arguments: Vec<String>,
    /// Records a second in an open-loop run. A peak run has none.
    pub target_rate: Option<f64>,
    /// Every option by its flag's name, defaults included.
    pub options: BTreeMap<String, serde_json::Value>,
    /// The generator's machine and the cluster: kernel, CPU model, allowed CPUs, cluster id, brokers and so on.
    pub environment: BTreeMap<String, String>,
}

/// What moved in one direction.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Flow {
    /// Records.
    pub records: u64,
    /// Produce or Fetch requests.
    pub requests: u64,
    /// The bytes of whole batches as they travel, so after compression.
    pub batch_bytes: u64,
}

/// The transactions that were committed. Their latencies have a sample for each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transactions {
    /// 2 if writes added their partitions and each commit raised the epoch, as in KIP-890, or else 1.
    pub version: u8,
    /// How many there were.
    pub commits: u64,
    /// That, over the length of the window.
    pub commits_per_second: f64,
    /// From the sending of EndTxn to its answer.
    pub commit: Latency,
    /// From the intended send of the first record to that answer. It includes any wait for the last one's markers.
    pub whole: Latency,
}

/// A distribution of times, with a sample for each record unless it is of [`Transactions`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Latency {
    /// How many samples there are.
    pub count: u64,
    /// Their mean.
    pub mean_us: f64,
    /// Their percentiles.
    #[serde(flatten)]
    pub percentiles: Percentiles,
    /// All of them in nanoseconds, as a compressed HdrHistogram (V2) in base64.
    pub histogram: String,
}

/// The usual points of a distribution.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Percentiles {
    pub p50_us: f64,
    pub p90_us: f64,
    pub p99_us: f64,
    pub p99_9_us: f64,
    pub p99_99_us: f64,
    pub max_us: f64,
}

/// What processes used.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// User and system time, of all threads.
    pub cpu_seconds: f64,
    /// The largest resident size that was seen.
    pub peak_resident_bytes: u64,
}

/// The outcome of reading every record back.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Verification {
    /// Records that must be there.
    pub expected: u64,
    /// Of those, how many were not.
    pub missing: u64,
    /// Records that came more than once.
    pub duplicated: u64,
    /// Records whose batch failed its checksum, or is not one that was sent.
    pub damaged: u64,
    /// Records that came after later ones of their producer and partition. A run with errors and no idempotence has no
    /// order to keep, and gives 0.
    #[serde(default)]
    pub reordered: u64,
    /// Records that left the log before they were read, as by retention. They are not among those expected.
    #[serde(default)]
    pub expired: u64,
    /// The run read what others wrote, so `expected` is what it read, and only `damaged` could show a fault.
    #[serde(default)]
    pub checksums_only: bool,
}

/// A slice of the timed window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interval {
    /// When it began, from the window's start.
    pub start_seconds: f64,
    /// How long it lasted.
    pub seconds: f64,
    /// As in [`Run`].
    pub produced: Flow,
    /// As in [`Run`].
    pub consumed: Flow,
    /// As in [`Run`].
    pub acknowledgement: Option<Percentiles>,
    /// As in [`Run`].
    pub end_to_end: Option<Percentiles>,
    /// As in [`Run`].
    pub broker: Option<Usage>,
}
