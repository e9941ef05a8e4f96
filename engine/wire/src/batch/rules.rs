//! What a topic, and the version of the request, ask of a producer's batch.

use super::{Codec, CompressionLevels};

/// `message.timestamp.type`: whose clock dates a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampType {
    /// The producer's.
    #[default]
    CreateTime,
    /// The broker's.
    LogAppendTime,
}

/// The rules for one batch. The default is Kafka's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProduceRules {
    /// `max.message.bytes`: the largest batch, as it is sent and as it is stored.
    pub max_message_bytes: usize,
    /// The most that a batch's records may decompress to, or `max_message_bytes` if that is more. It bounds how long
    /// one batch can hold a shard. The default is 64 MiB, where clients fill a batch with 1 MiB or less by default.
    pub max_decompressed_bytes: usize,
    /// `max.decompressed.message.bytes`: the largest single record of a compressed batch.
    pub max_decompressed_message_bytes: usize,
    /// Whether a null key is refused, as it is when `cleanup.policy` includes `compact`.
    pub require_key: bool,
    /// `message.timestamp.type`.
    pub timestamp_type: TimestampType,
    /// `message.timestamp.before.max.ms`: how old a record may be.
    pub timestamp_before_max_ms: i64,
    /// `message.timestamp.after.max.ms`: how far ahead a record may be dated.
    pub timestamp_after_max_ms: i64,
    /// `compression.type`: the codec to store batches in. `None` is `producer`, which keeps each batch's own.
    pub compression: Option<Codec>,
    /// The levels for a batch that is compressed anew.
    pub compression_levels: CompressionLevels,
    /// Whether the request may carry zstd, as Produce may from v7.
    pub zstd_allowed: bool,
}

impl Default for ProduceRules {
    fn default() -> Self {
        Self {
            max_message_bytes: 1_048_588,
            max_decompressed_bytes: 64 << 20,
            max_decompressed_message_bytes: i32::MAX as usize - 8,
            require_key: false,
            timestamp_type: TimestampType::CreateTime,
            timestamp_before_max_ms: i64::MAX,
            timestamp_after_max_ms: 3_600_000,
            compression: None,
            compression_levels: CompressionLevels::default(),
            zstd_allowed: true,
        }
    }
}
