//! What a supervisor spec means, with every default filled in.

use std::{collections::BTreeMap, fmt, time::Duration};

use regex::Regex;

use crate::time::{Granularity, TimestampFormat};

/// The name of the column that holds each row's time.
pub const TIME_COLUMN: &str = "__time";

/// The name of the partition column that holds the day on which a row's segment starts.
pub const DATE_COLUMN: &str = "segment_date";
/// The same for the hour.
pub const HOUR_COLUMN: &str = "segment_hour";

/// The most dimensions and metrics that a spec may have, together.
pub const MAX_COLUMNS: usize = 1000;

/// `dataSchema`: how events become rows.
#[derive(Clone, Debug)]
pub struct DataSchema {
    /// Where an event's time is.
    pub timestamp: TimestampSpec,
    /// The listed dimensions, without `__time`.
    pub dimensions: Vec<Column>,
    /// Whether other fields of an event become dimensions too.
    pub discovers: bool,
    /// Whether discovered dimensions take their values' type (`useSchemaDiscovery`). Otherwise they are strings.
    pub discovers_types: bool,
    /// Fields that are never discovered: `dimensionExclusions`, the timestamp column, `__time`, metrics and their fields.
    pub exclusions: Vec<String>,
    /// `metricsSpec`.
    pub metrics: Vec<Metric>,
    /// The time that one segment covers. Never finer than a second, and never `all`.
    pub segment_granularity: Granularity,
    /// What each row's time is truncated to. Its raw time picks the segment, and it never goes before that one's start.
    pub query_granularity: Granularity,
    /// Whether rows with the same time and dimensions are folded into one.
    pub rollup: bool,
}

/// `timestampSpec`.
#[derive(Clone, Debug)]
pub struct TimestampSpec {
    /// The field that holds the time.
    pub column: String,
    /// How it is written.
    pub format: TimestampFormat,
    /// The time of an event that has none. Without it, such an event is unparsable.
    pub missing_value: Option<i64>,
}

/// A dimension or a metric, as the table has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type.
    pub kind: ColumnType,
}

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnType {
    /// UTF-8 text.
    String,
    /// A signed integer of 64 bits.
    Long,
    /// A floating-point number of 32 bits.
    Float,
    /// A floating-point number of 64 bits.
    Double,
}

impl fmt::Display for ColumnType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::String => "string",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
        })
    }
}

/// One aggregator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    /// The name of its result.
    pub name: String,
    /// The field that it reads. Only a count has none.
    pub field: Option<String>,
    /// The type of its result; never `String`.
    pub kind: ColumnType,
    /// How two values become one.
    pub fold: Fold,
}

/// How a metric folds values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// The number of events.
    Count,
    /// Their sum.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

impl DataSchema {
    /// The listed dimensions, then the metrics.
    pub fn columns(&self) -> Vec<Column> {
        let metrics = self.metrics.iter().map(|metric| Column { name: metric.name.clone(), kind: metric.kind });
        self.dimensions.iter().cloned().chain(metrics).collect()
    }
}

/// `ioConfig`: what is read, and by how many tasks.
#[derive(Clone, Debug)]
pub struct IoConfig {
    /// `topic` or `topicPattern`.
    pub topics: Topics,
    /// `inputFormat`, or the older `parser`.
    pub input_format: InputFormat,
    /// `consumerProperties`, with secrets.
    pub consumer_properties: ConsumerProperties,
    /// Whether a first run starts at the earliest offsets rather than the latest.
    pub use_earliest_offset: bool,
    /// The number of task groups; at least 1.
    pub task_count: usize,
    /// The number of tasks in each group; at least 1.
    pub replicas: usize,
    /// How long a task reads.
    pub task_duration: Duration,
    /// How long a task may take to publish.
    pub completion_timeout: Duration,
    /// The time between the supervisor's runs.
    pub period: Duration,
    /// The wait before the supervisor's first run.
    pub start_delay: Duration,
    /// Events older than the task's start by more than this are dropped.
    pub late_message_rejection_period: Option<Duration>,
    /// Events before this time are dropped.
    pub late_message_rejection_start: Option<i64>,
    /// Events later than the task's planned end by more than this are dropped.
    pub early_message_rejection_period: Option<Duration>,
}

impl IoConfig {
    /// The event times that a task started at `started` keeps. Both ends are included.
    pub fn accepted_times(&self, started: i64) -> std::ops::RangeInclusive<i64> {
        let ms = |duration: Duration| i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        let late = self.late_message_rejection_period.map(|period| started.saturating_sub(ms(period)));
        let early = self.early_message_rejection_period;
        let last = early.map(|period| started.saturating_add(ms(self.task_duration.saturating_add(period))));
        self.late_message_rejection_start.or(late).unwrap_or(i64::MIN)..=last.unwrap_or(i64::MAX)
    }
}

/// The topics that a supervisor reads.
#[derive(Clone, Debug)]
pub enum Topics {
    /// One topic.
    Name(String),
    /// Every topic whose whole name matches.
    Pattern {
        /// The pattern as the spec has it.
        text: String,
        /// The pattern, anchored at both ends.
        regex: Regex,
    },
}

impl Topics {
    /// Whether this topic is one of them.
    pub fn matches(&self, topic: &str) -> bool {
        match self {
            Self::Name(name) => name == topic,
            Self::Pattern { regex, .. } => regex.is_match(topic),
        }
    }

    /// The name or the pattern.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Name(text) | Self::Pattern { text, .. } => text,
        }
    }
}

/// Java's consumer settings by name. `Debug` prints the names alone.
#[derive(Clone, PartialEq, Eq)]
pub struct ConsumerProperties(pub BTreeMap<String, String>);

impl std::ops::Deref for ConsumerProperties {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Debug for ConsumerProperties {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

/// How a record becomes events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputFormat {
    /// The format of the record's value.
    pub value: TextFormat,
    /// With the `kafka` wrapper, the fields that come from the rest of the record.
    pub kafka: Option<KafkaFields>,
}

/// The format of a record's value or key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TextFormat {
    /// One or more JSON objects.
    Json {
        /// `assumeNewlineDelimited`: each line stands alone, so a bad one does not spoil the others.
        newline_delimited: bool,
        /// `useJsonNodeReader`: objects before a syntax error are kept.
        keeps_leading_objects: bool,
    },
    /// CSV or TSV.
    Delimited(Delimited),
}

/// The settings of CSV and TSV.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delimited {
    /// Whether fields may be quoted: true of CSV, and not of TSV.
    pub quoted: bool,
    /// What stands between fields; not empty. One byte if `quoted`.
    pub delimiter: String,
    /// What stands between the values of a list in one field; U+0001 by default.
    pub list_delimiter: String,
    /// The fields' names. Empty if, and only if, `columns_from_header`.
    pub columns: Vec<String>,
    /// Whether each record's first line, after the skipped ones, names the fields.
    pub columns_from_header: bool,
    /// The lines to skip at the start of each record.
    pub skip_header_rows: usize,
    /// `tryParseNumbers`: fields that look like numbers are numbers.
    pub parses_numbers: bool,
}

/// The fields that the `kafka` input format adds. A field of the value wins over one of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KafkaFields {
    /// The key's format, if the key is read. The first field of its first event is the key.
    pub key_format: Option<TextFormat>,
    /// The headers' encoding, if headers are read.
    pub header_encoding: Option<HeaderEncoding>,
    /// What each header's field name starts with.
    pub header_prefix: String,
    /// The field for the key.
    pub key_column: String,
    /// The field for the record's timestamp, in milliseconds.
    pub timestamp_column: String,
    /// The field for the topic's name.
    pub topic_column: String,
}

/// How a header's bytes become text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderEncoding {
    /// UTF-8, or its subset US-ASCII.
    Utf8,
    /// ISO-8859-1.
    Latin1,
}

/// `tuningConfig`. Every limit is at least 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// A task spills when it holds this many rows in memory.
    pub max_rows_in_memory: usize,
    /// A task spills when its rows take this many bytes.
    pub max_bytes_in_memory: usize,
    /// A task publishes when one segment has this many rows.
    pub max_rows_per_segment: u64,
    /// A task publishes when it has this many rows.
    pub max_total_rows: u64,
    /// A task publishes at least this often.
    pub intermediate_handoff_period: Duration,
    /// Whether an offset that the topic no longer has is skipped over.
    pub reset_offset_automatically: bool,
    /// A task fails when it has met more unparsable events than this. It may be 0.
    pub max_parse_exceptions: u64,
    /// How many of the latest parse errors the stats show. It may be 0.
    pub max_saved_parse_exceptions: usize,
    /// Whether each parse error is logged.
    pub log_parse_exceptions: bool,
}
