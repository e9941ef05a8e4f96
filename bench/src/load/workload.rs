//! The flags that say what load to make.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, FromArgMatches};
use ringmill_wire::batch::Codec;
use serde::{Serialize, Serializer};

use super::quantity;

const DEFAULT_PRODUCERS: usize = 4;
const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// A broker remembers this many batches of an idempotent producer, for each partition.
const IDEMPOTENT_IN_FLIGHT: usize = 5;
/// Kafka's default for `socket.request.max.bytes`.
const MAX_REQUEST_BYTES: usize = 100 << 20;
const MAX_KEYED_BYTES: usize = 1 << 30;
/// Each pair of a producer and a partition has an account in the ledger.
const MAX_PAIRS: usize = 4_000_000;
/// About what a record takes besides its value.
const RECORD_OVERHEAD_BYTES: usize = 24;
/// About what a ready-made batch takes in memory besides its records.
const BATCH_OVERHEAD_BYTES: usize = 256;

/// What a producer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
pub(super) enum Acks {
    #[value(name = "0")]
    #[serde(rename = "0")]
    None = 0,
    #[value(name = "1")]
    #[serde(rename = "1")]
    Leader = 1,
    #[serde(rename = "all")]
    All = -1,
}

/// The load, and where it goes. It is serialized as the manifest's options.
#[derive(Clone, Debug, Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Workload {
    /// A broker of the cluster, or several with commas between.
    #[arg(short, long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    pub bootstrap_server: String,
    /// A Kafka client's properties, with the keys for TLS and SASL.
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "optional_path")]
    pub command_config: Option<PathBuf>,
    /// A process whose CPU time and memory are reported.
    #[arg(long, value_name = "PID", num_args = 1.., value_parser = clap::value_parser!(i32).range(1..))]
    pub broker_pid: Vec<i32>,
    /// Give up when the cluster has served nothing for this long.
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = quantity::positive_duration)]
    #[serde(serialize_with = "seconds")]
    pub timeout: Duration,

    /// One that exists is used as it is, and never deleted. [default: a fresh name]
    #[arg(long, value_name = "NAME", help_heading = "Topic", value_parser = topic)]
    pub topic: Option<String>,
    /// Do not delete the topic that the run created.
    #[arg(long, help_heading = "Topic")]
    pub keep_topic: bool,
    /// Partitions of a new topic.
    #[arg(long, value_name = "N", default_value_t = 16, help_heading = "Topic", value_parser = count(1, 100_000))]
    pub partitions: usize,
    /// Replicas of a new topic. [default: the broker's]
    #[arg(long, value_name = "N", help_heading = "Topic", value_parser = clap::value_parser!(i16).range(1..))]
    pub replication_factor: Option<i16>,
    /// A setting of a new topic.
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., help_heading = "Topic", value_parser = setting)]
    pub topic_config: Vec<String>,
    /// Sync each write before it is acknowledged: flush.messages=1.
    #[arg(long, help_heading = "Topic")]
    pub fsync: bool,

    /// Each has a connection to each leader.
    #[arg(long, value_name = "N", default_value_t = DEFAULT_PRODUCERS, help_heading = "Load")]
    #[arg(value_parser = count(0, 30_000))]
    pub producers: usize,
    /// They share out the partitions. With any, end-to-end latency is measured.
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Load", value_parser = count(0, 30_000))]
    pub consumers: usize,
    /// The size of a record's value.
    #[arg(long, value_name = "N", default_value_t = 1024, help_heading = "Load", value_parser = count(0, 1 << 30))]
    pub record_bytes: usize,
    /// Records in a batch.
    #[arg(long, value_name = "N", default_value_t = 15, help_heading = "Load", value_parser = count(1, 1_000_000))]
    pub batch_records: usize,
    /// Batches in a request, each for another partition.
    #[arg(long, value_name = "N", default_value_t = 4, help_heading = "Load", value_parser = count(1, 10_000))]
    pub request_batches: usize,
    /// Unanswered requests on a connection.
    #[arg(long, value_name = "N", default_value_t = 5, help_heading = "Load", value_parser = count(1, 10_000))]
    pub in_flight: usize,
    /// Distinct keys. [default: records have no key]
    #[arg(long, value_name = "N", help_heading = "Load", value_parser = count(1, 1 << 30))]
    pub keys: Option<usize>,
    /// none, gzip, snappy, lz4 or zstd.
    #[arg(long, default_value = "none", help_heading = "Load", value_parser = codec)]
    #[serde(serialize_with = "codec_name")]
    pub codec: Codec,
    /// What a producer waits for.
    #[arg(long, default_value = "all", help_heading = "Load")]
    pub acks: Acks,
    /// Give each producer an id, and retry what fails.
    #[arg(long, help_heading = "Load")]
    pub idempotent: bool,
    /// Each producer commits a transaction after this many records, and reads are read_committed.
    #[arg(long, value_name = "N", help_heading = "Load", value_parser = count(1, 1 << 30))]
    pub transaction_records: Option<usize>,
    /// Producer i writes only the partitions p with p % producers == i.
    #[arg(long, help_heading = "Load")]
    pub own_partitions: bool,
    /// Write this much before the window. Consumers start at its beginning.
    #[arg(long, value_name = "SIZE", help_heading = "Load", value_parser = quantity::size)]
    pub backlog: Option<u64>,
    /// Records a second in all, on a fixed schedule. [default: as fast as the broker answers]
    #[arg(long, value_name = "N", help_heading = "Load", value_parser = quantity::rate)]
    pub rate: Option<f64>,

    /// End after this long. [default: 10s, if nothing else ends the window]
    #[arg(long, value_name = "TIME", help_heading = "Window", value_parser = quantity::positive_duration)]
    #[serde(serialize_with = "optional_seconds")]
    pub duration: Option<Duration>,
    /// End after this many bytes of batches, as they are sent.
    #[arg(long, value_name = "SIZE", help_heading = "Window", value_parser = quantity::size)]
    pub bytes: Option<u64>,
    /// End after this many records.
    #[arg(long, value_name = "N", help_heading = "Window", value_parser = clap::value_parser!(u64).range(1..))]
    pub records: Option<u64>,
    /// Untimed load before the window. --bytes and --records end it too.
    #[arg(long, value_name = "TIME", default_value = "1s", help_heading = "Window", value_parser = quantity::duration)]
    #[serde(serialize_with = "seconds")]
    pub warm_up: Duration,
    /// The step of the time series and of the .hlog file.
    #[arg(long, value_name = "TIME", default_value = "1s", help_heading = "Window")]
    #[arg(value_parser = quantity::positive_duration)]
    #[serde(serialize_with = "seconds")]
    pub interval: Duration,
    /// Do not check that every record comes back.
    #[arg(long, help_heading = "Window")]
    pub no_verify: bool,
}

impl Workload {
    /// The defaults, but for some flags of our own choosing.
    pub fn from_flags(flags: &[&str]) -> Self {
        let matches = Self::augment_args(clap::Command::new("run").no_binary_name(true)).get_matches_from(flags);
        Self::from_arg_matches(&matches).expect("the matches come from these very arguments")
    }

    /// Refuses flags that contradict each other, and fills in the default that depends on others.
    pub fn settle(&mut self) -> Result<(), &'static str> {
        let keyed_batches = self.keys.unwrap_or(0).div_ceil(self.batch_records);
        self.idempotent |= self.transaction_records.is_some();
        let refusals = [
            (self.producers == 0 && self.consumers == 0, "--producers 0 needs --consumers"),
            (self.only_reads() && self.topic.is_none(), "--producers 0 needs --backlog or an existing --topic to read"),
            (self.producers == 0 && self.rate.is_some(), "--rate paces producers, and there are none"),
            (self.idempotent && self.acks != Acks::All, "--idempotent and --transaction-records need --acks all"),
            (
                self.idempotent && self.in_flight > IDEMPOTENT_IN_FLIGHT,
                "--idempotent and --transaction-records need --in-flight 5 or less",
            ),
            (
                self.transaction_records.is_some_and(|records| !records.is_multiple_of(self.batch_records)),
                "--transaction-records must be a multiple of --batch-records",
            ),
            (
                self.transaction_records.is_some() && self.only_reads(),
                "--transaction-records is for producers, and there are none",
            ),
            (
                self.batch_bytes() > MAX_REQUEST_BYTES / self.request_batches,
                "--record-bytes, --batch-records and --request-batches come to a request of over 100 MiB",
            ),
            (
                keyed_batches.saturating_mul(self.batch_bytes() + BATCH_OVERHEAD_BYTES) > MAX_KEYED_BYTES,
                "--keys, --record-bytes and --batch-records come to over 1 GiB of ready-made batches",
            ),
        ];
        if let Some((_, refusal)) = refusals.into_iter().find(|(applies, _)| *applies) {
            return Err(refusal);
        }
        if self.producers > 0 && self.bytes.is_none() && self.records.is_none() {
            self.duration.get_or_insert(DEFAULT_DURATION);
        }
        Ok(())
    }

    /// Takes the topic's real count of partitions, which an existing topic decides.
    pub fn fit(&mut self, partitions: usize) -> Result<(), String> {
        self.partitions = partitions;
        if self.own_partitions && self.producers > partitions {
            return Err(format!("--own-partitions needs a partition for each producer, and there are {partitions}"));
        }
        if self.consumers > partitions {
            return Err(format!("--consumers needs a partition for each consumer, and there are {partitions}"));
        }
        if self.writers() * partitions > MAX_PAIRS {
            return Err(format!("--producers times the {partitions} partitions comes to over {MAX_PAIRS}"));
        }
        Ok(())
    }

    /// Whether the run reads what others wrote.
    pub fn only_reads(&self) -> bool {
        self.producers == 0 && self.backlog.is_none()
    }

    /// The producers there are. A backlog needs some even if the window has none.
    pub fn writers(&self) -> usize {
        if self.producers == 0 && !self.only_reads() { DEFAULT_PRODUCERS.min(self.partitions) } else { self.producers }
    }

    /// About the size of a batch before compression.
    pub fn batch_bytes(&self) -> usize {
        self.batch_records * (self.record_bytes + RECORD_OVERHEAD_BYTES)
    }

    /// The settings of a new topic.
    pub fn topic_settings(&self) -> Vec<(&str, &str)> {
        let given = self.topic_config.iter().filter_map(|setting| setting.split_once('='));
        given.chain(self.fsync.then_some(("flush.messages", "1"))).collect()
    }

    /// How long one request may go unanswered. It leaves time to try another broker before the run gives up.
    pub fn request_timeout(&self) -> Duration {
        self.timeout / 2
    }
}

fn count(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

fn topic(name: &str) -> Result<String, String> {
    ringmill_wire::topic::validate_name(name).map(|()| name.to_owned()).map_err(|invalid| invalid.message(name))
}

fn setting(text: &str) -> Result<String, &'static str> {
    text.contains('=').then(|| text.to_owned()).ok_or("expected KEY=VALUE")
}

fn codec(name: &str) -> Result<Codec, &'static str> {
    Codec::ALL.into_iter().find(|codec| codec.name() == name).ok_or("expected none, gzip, snappy, lz4 or zstd")
}

fn codec_name<S: Serializer>(codec: &Codec, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(codec.name())
}

fn optional_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    optional_seconds(&Some(*time), serializer)
}

fn optional_seconds<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| format!("{}s", time.as_secs_f64())).serialize(serializer)
}
