//! The settings of one log.

/// When a log rolls and how densely it is indexed. The defaults are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogConfig {
    /// `segment.bytes`: the largest segment, and so the largest batch. Indexes cap it at 2 GiB.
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
        }
    }
}

impl LogConfig {
    /// Index entries hold a position as a signed 32-bit number.
    pub(crate) fn max_segment_bytes(&self) -> u64 {
        self.segment_bytes.min(i32::MAX as u32).into()
    }
}
