//! A topic's configuration: its own overrides, then the broker's settings, then the defaults.

mod throttled;
mod validate;

use std::collections::BTreeMap;

use ringmill_wire::batch::{Codec, TimestampType};

pub use self::throttled::ThrottledReplicas;
pub use self::validate::{InvalidTopicConfig, validate_topic_config};
use crate::broker::{BrokerConfig, Setting};
use crate::key::{BrokerSynonym, Key};
use crate::keys::topic_key;
use crate::value::Value;

/// What one topic runs with. Times are milliseconds, like the timestamps that they are compared with.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    /// `segment.bytes`, or `internal.segment.bytes`. It is below 2 GiB.
    pub segment_bytes: u32,
    /// `segment.ms`.
    pub segment_ms: i64,
    /// `segment.jitter.ms`.
    pub segment_jitter_ms: i64,
    /// `segment.index.bytes`.
    pub segment_index_bytes: u32,
    /// `index.interval.bytes`.
    pub index_interval_bytes: u32,
    /// `flush.messages`. `None` means never by count.
    pub flush_messages: Option<u64>,
    /// `flush.ms`. `None` means never by time.
    pub flush_ms: Option<u64>,
    /// `preallocate`.
    pub preallocate: bool,
    /// `max.message.bytes`.
    pub max_message_bytes: usize,
    /// `max.decompressed.message.bytes`.
    pub max_decompressed_message_bytes: usize,
    /// `compression.type`. `None` keeps the producer's codec.
    pub compression: Option<Codec>,
    /// `compression.gzip.level`. -1 is the codec's default.
    pub gzip_level: i32,
    /// `compression.lz4.level`.
    pub lz4_level: i32,
    /// `compression.zstd.level`.
    pub zstd_level: i32,
    /// `message.timestamp.type`.
    pub timestamp_type: TimestampType,
    /// `message.timestamp.before.max.ms`.
    pub timestamp_before_max_ms: i64,
    /// `message.timestamp.after.max.ms`.
    pub timestamp_after_max_ms: i64,
    /// Whether `cleanup.policy` holds `delete`.
    pub delete: bool,
    /// Whether `cleanup.policy` holds `compact`.
    pub compact: bool,
    /// `retention.ms`. `None` means for ever.
    pub retention_ms: Option<i64>,
    /// `retention.bytes`. `None` means no limit.
    pub retention_bytes: Option<u64>,
    /// `file.delete.delay.ms`.
    pub file_delete_delay_ms: i64,
    /// `delete.retention.ms`.
    pub delete_retention_ms: i64,
    /// `min.compaction.lag.ms`.
    pub min_compaction_lag_ms: i64,
    /// `max.compaction.lag.ms`.
    pub max_compaction_lag_ms: i64,
    /// `min.cleanable.dirty.ratio`.
    pub min_cleanable_dirty_ratio: f64,
    /// `min.insync.replicas`, not yet capped at the replica count.
    pub min_insync_replicas: usize,
    /// `unclean.leader.election.enable`.
    pub unclean_leader_election: bool,
    /// This broker's part of `leader.replication.throttled.replicas`.
    pub throttled_leaders: ThrottledReplicas,
    /// This broker's part of `follower.replication.throttled.replicas`.
    pub throttled_followers: ThrottledReplicas,
}

impl TopicConfig {
    /// The configuration of a topic with these `overrides` on this broker.
    ///
    /// Overrides pass [`validate_topic_config`] before they are stored. One that does not pass now, because another
    /// version stored it, is skipped: a topic must stay readable.
    pub fn resolve(broker: &BrokerConfig, overrides: &BTreeMap<String, String>) -> Self {
        let optional = |name| effective(topic_key(name).expect("the key is declared"), broker, overrides);
        let value = |name| optional(name).expect("the key has a default");
        let finite = |name| Some(value(name).number::<u64>()).filter(|&limit| limit < i64::MAX.unsigned_abs());
        let throttled = |name| ThrottledReplicas::new(value(name).list(), broker.node_id);
        let policy = value("cleanup.policy");
        Self {
            segment_bytes: optional("internal.segment.bytes").unwrap_or_else(|| value("segment.bytes")).number(),
            segment_ms: value("segment.ms").number(),
            segment_jitter_ms: value("segment.jitter.ms").number(),
            segment_index_bytes: value("segment.index.bytes").number(),
            index_interval_bytes: value("index.interval.bytes").number(),
            flush_messages: finite("flush.messages"),
            flush_ms: finite("flush.ms"),
            preallocate: value("preallocate").boolean(),
            max_message_bytes: value("max.message.bytes").number(),
            max_decompressed_message_bytes: value("max.decompressed.message.bytes").number(),
            compression: codec(value("compression.type").text()),
            gzip_level: value("compression.gzip.level").number(),
            lz4_level: value("compression.lz4.level").number(),
            zstd_level: value("compression.zstd.level").number(),
            timestamp_type: timestamp_type(value("message.timestamp.type").text()),
            timestamp_before_max_ms: value("message.timestamp.before.max.ms").number(),
            timestamp_after_max_ms: value("message.timestamp.after.max.ms").number(),
            delete: policy.list().iter().any(|word| word == "delete"),
            compact: policy.list().iter().any(|word| word == "compact"),
            retention_ms: Some(value("retention.ms").number()).filter(|&ms| ms >= 0),
            retention_bytes: u64::try_from(value("retention.bytes").number::<i64>()).ok(),
            file_delete_delay_ms: value("file.delete.delay.ms").number(),
            delete_retention_ms: value("delete.retention.ms").number(),
            min_compaction_lag_ms: value("min.compaction.lag.ms").number(),
            max_compaction_lag_ms: value("max.compaction.lag.ms").number(),
            min_cleanable_dirty_ratio: value("min.cleanable.dirty.ratio").fraction(),
            min_insync_replicas: value("min.insync.replicas").number(),
            unclean_leader_election: value("unclean.leader.election.enable").boolean(),
            throttled_leaders: throttled("leader.replication.throttled.replicas"),
            throttled_followers: throttled("follower.replication.throttled.replicas"),
        }
    }
}

fn codec(word: &str) -> Option<Codec> {
    match word {
        "producer" => None,
        "uncompressed" => Some(Codec::None),
        "gzip" => Some(Codec::Gzip),
        "snappy" => Some(Codec::Snappy),
        "lz4" => Some(Codec::Lz4),
        "zstd" => Some(Codec::Zstd),
        other => unreachable!("{other} is not a declared compression type"),
    }
}

fn timestamp_type(word: &str) -> TimestampType {
    match word {
        "CreateTime" => TimestampType::CreateTime,
        "LogAppendTime" => TimestampType::LogAppendTime,
        other => unreachable!("{other} is not a declared timestamp type"),
    }
}

pub(crate) fn effective(key: &Key, broker: &BrokerConfig, overrides: &BTreeMap<String, String>) -> Option<Value> {
    let own = overridden(key, overrides).map(|(_, value)| value);
    own.or_else(|| inherited(key, broker).map(|(_, value)| value)).or_else(|| Value::default_of(key))
}

/// The topic's own value, as text and as read.
pub(crate) fn overridden<'a>(key: &Key, overrides: &'a BTreeMap<String, String>) -> Option<(&'a str, Value)> {
    let text = overrides.get(key.name)?;
    Some((text, Value::parse(key, text).ok()?))
}

/// The strongest broker synonym that is set, and its value in the topic key's unit.
pub(crate) fn inherited<'a>(key: &Key, broker: &'a BrokerConfig) -> Option<(&'a Setting, Value)> {
    key.synonyms.iter().find_map(|BrokerSynonym { name, factor }| {
        let setting = broker.settings.get(name)?;
        let value = match setting.value.as_ref()? {
            // At the broker, every negative retention time means "for ever". The topic key has only -1 for that.
            Value::Number(..0) if key.name == "retention.ms" => Value::Number(-1),
            Value::Number(number) => Value::Number(number.saturating_mul(*factor)),
            other => other.clone(),
        };
        Some((setting, value))
    })
}
