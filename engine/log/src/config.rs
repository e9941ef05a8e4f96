//! The settings of one log.

use ringmill_wire::Offset;

/// When a log rolls and how densely it is indexed. The defaults are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogConfig {
    /// `segment.bytes`: the largest segment, unless one batch alone is larger. Indexes cap it at 2 GiB.
    pub segment_bytes: u32,
    /// `segment.ms`: how far a batch's timestamp may lie past that of its segment's first batch.
    pub segment_ms: i64,
    /// `segment.jitter.ms`: each segment takes a random amount up to this off `segment_ms`.
    pub segment_jitter_ms: i64,
    /// `segment.index.bytes`: a segment rolls when one of its indexes is this large.
    pub segment_index_bytes: u32,
    /// `index.interval.bytes`: a batch is indexed when more than this was written since the last one that was.
    pub index_interval_bytes: u32,
    /// `preallocate`: whether a segment's space is reserved when it is created.
    pub preallocate: bool,
    /// `file.delete.delay.ms`: how long a removed segment stays on the disk, as `.log.deleted`. Unlike Kafka's, the
    /// default is no time at all.
    pub delete_delay_ms: u64,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self {
            segment_bytes: 1 << 30,
            segment_ms: 7 * 24 * 3600 * 1000,
            segment_jitter_ms: 0,
            segment_index_bytes: 10 << 20,
            index_interval_bytes: 4096,
            preallocate: false,
            delete_delay_ms: 0,
        }
    }
}

impl LogConfig {
    /// Index entries hold a position as a signed 32-bit number.
    pub(crate) fn max_segment_bytes(&self) -> u64 {
        self.segment_bytes.min(i32::MAX as u32).into()
    }
}

/// Which old segments a log gives up. The default keeps all that reach past the log start offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// `retention.ms`: a segment goes once its largest timestamp is older than this.
    pub max_age_ms: Option<i64>,
    /// `retention.bytes`: a segment goes if the log has at least this much without it.
    pub max_bytes: Option<u64>,
}

/// When a log is compacted, and how long its tombstones last. The defaults are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompactionPolicy {
    /// `min.cleanable.dirty.ratio`: compaction is due once more than this share of the log has never had it.
    pub min_dirty_ratio: f64,
    /// `min.compaction.lag.ms`: a segment with a younger record is left alone, and so are those after it.
    pub min_lag_ms: i64,
    /// `max.compaction.lag.ms`: a segment that starts with an older record is due, whatever the ratio.
    pub max_lag_ms: i64,
    /// `delete.retention.ms`: how long a tombstone outlives the compaction that first meets it, and a marker the one
    /// that leaves nothing else of its transaction.
    pub delete_retention_ms: i64,
    /// A tombstone or a marker is removed only below this offset, however old it is. Where the log has copies, it is
    /// the lowest [`Log::cleaned_offset`](crate::Log::cleaned_offset) among them, or one could keep a value and miss
    /// its deletion.
    pub clean_limit: Offset,
}

impl Default for CompactionPolicy {
    fn default() -> Self {
        Self {
            min_dirty_ratio: 0.5,
            min_lag_ms: 0,
            max_lag_ms: i64::MAX,
            delete_retention_ms: 24 * 3600 * 1000,
            clean_limit: Offset(i64::MAX),
        }
    }
}

/// What one compaction may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompactionLimits {
    /// `log.cleaner.dedupe.buffer.size`: the most memory for keys. Each takes about 23 bytes, whatever its length.
    pub key_map_bytes: usize,
    /// A step ends with the batch that brings it to this many bytes, read or decompressed.
    pub step_bytes: usize,
}

impl Default for CompactionLimits {
    fn default() -> Self {
        Self { key_map_bytes: 128 << 20, step_bytes: 4 << 20 }
    }
}
