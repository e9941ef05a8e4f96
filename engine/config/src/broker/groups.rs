//! What the group coordinator runs with.

use std::collections::BTreeMap;
use std::time::Duration;

use ringmill_wire::batch::Codec;
use ringmill_wire::{ApiError, ErrorCode};

use super::settings::Settings;
use crate::message::ConfigError;

const ASSIGNORS: &str = "group.consumer.assignors";

/// An assignor that the broker runs for groups of the consumer protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    /// Spreads all partitions evenly, and moves as few as it can.
    Uniform,
    /// Gives a member the same range of each topic.
    Range,
}

impl Assignor {
    /// The name that clients ask for it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Kafka also takes the Java classes behind the names.
    fn parse(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().trim_start_matches("org.apache.kafka.coordinator.group.assignor.") {
            "uniform" | "uniformassignor" => Some(Self::Uniform),
            "range" | "rangeassignor" => Some(Self::Range),
            _ => None,
        }
    }
}

/// A length of time that a group may set for itself, within the broker's limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSpan {
    /// The broker key is `group.consumer.NAME`, and the group key `consumer.NAME`.
    key: &'static str,
    default: Duration,
    min: Duration,
    max: Duration,
}

impl GroupSpan {
    fn new(settings: &Settings, key: &'static str) -> Self {
        let name = key.trim_start_matches("consumer.");
        let millis = |bound| Duration::from_millis(settings.value(&format!("group.consumer.{bound}{name}")).number());
        Self { key, default: millis(""), min: millis("min."), max: millis("max.") }
    }

    /// For a group with these overrides. The limits may have been narrowed since they were set.
    pub fn of(&self, overrides: &BTreeMap<String, String>) -> Duration {
        self.asked(overrides).map_or(self.default, |asked| asked.clamp(self.min, self.max))
    }

    fn asked(&self, overrides: &BTreeMap<String, String>) -> Option<Duration> {
        overrides.get(self.key)?.trim_matches(|c| c <= ' ').parse().ok().map(Duration::from_millis)
    }

    fn check(&self, overrides: &BTreeMap<String, String>) -> Result<(), String> {
        let (side, bound, limit) = match self.asked(overrides) {
            Some(asked) if asked < self.min => ("greater", "min", self.min),
            Some(asked) if asked > self.max => ("less", "max", self.max),
            _ => return Ok(()),
        };
        let (key, name, limit) = (self.key, self.key.trim_start_matches("consumer."), limit.as_millis());
        Err(format!("{key} must be {side} than or equal to group.consumer.{bound}.{name}, which is {limit}"))
    }
}

/// The settings of consumer groups and their offsets. The default is Kafka's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    /// `group.min.session.timeout.ms`.
    pub classic_min_session_timeout: Duration,
    /// `group.max.session.timeout.ms`.
    pub classic_max_session_timeout: Duration,
    /// `group.initial.rebalance.delay.ms`.
    pub classic_initial_rebalance_delay: Duration,
    /// `group.max.size`.
    pub classic_max_size: usize,
    /// Whether `group.coordinator.rebalance.protocols` holds `consumer`.
    pub consumer_enabled: bool,
    /// `group.consumer.session.timeout.ms`.
    pub consumer_session_timeout: GroupSpan,
    /// `group.consumer.heartbeat.interval.ms`.
    pub consumer_heartbeat_interval: GroupSpan,
    /// `group.consumer.max.size`.
    pub consumer_max_size: usize,
    /// `group.consumer.assignors`. There is at least one, and the first serves groups that ask for none.
    pub consumer_assignors: Vec<Assignor>,
    /// Whether `group.consumer.migration.policy` lets a classic group with members turn to the consumer protocol.
    pub may_upgrade: bool,
    /// Whether it lets a group of the consumer protocol turn classic once all its members are.
    pub may_downgrade: bool,
    /// `offset.metadata.max.bytes`.
    pub offset_metadata_max_bytes: usize,
    /// `offsets.retention.minutes`.
    pub offsets_retention: Duration,
    /// `offsets.retention.check.interval.ms`.
    pub offsets_retention_check_interval: Duration,
    /// `offsets.commit.timeout.ms`.
    pub offsets_commit_timeout: Duration,
    /// `offsets.topic.num.partitions`.
    pub offsets_topic_partitions: i32,
    /// `offsets.topic.replication.factor`, not yet capped at the number of brokers.
    pub offsets_topic_replication_factor: i16,
    /// `offsets.topic.segment.bytes`.
    pub offsets_topic_segment_bytes: u32,
    /// `offsets.topic.compression.codec`.
    pub offsets_topic_codec: Codec,
}

impl Default for GroupConfig {
    fn default() -> Self {
        Self::from_settings(&Settings::default()).expect("the defaults are valid")
    }
}

impl GroupConfig {
    /// Holds a group's overrides, which have passed [`crate::alter_group_configs`], to this broker's limits.
    pub fn check(&self, overrides: &BTreeMap<String, String>) -> Result<(), ApiError> {
        let (session, heartbeat) = (&self.consumer_session_timeout, &self.consumer_heartbeat_interval);
        let invalid = |message| ApiError::new(ErrorCode::InvalidConfig, message);
        heartbeat.check(overrides).and_then(|()| session.check(overrides)).map_err(invalid)?;
        if session.of(overrides) <= heartbeat.of(overrides) {
            return Err(invalid(format!("{} must be greater than {}", session.key, heartbeat.key)));
        }
        Ok(())
    }

    pub(super) fn from_settings(settings: &Settings) -> Result<Self, ConfigError> {
        let value = |name| settings.value(name);
        // Kafka lets a few of these be negative, which acts as zero.
        let count = |name| u64::try_from(value(name).number::<i64>()).unwrap_or(0);
        let millis = |name| Duration::from_millis(count(name));
        let protocols = value("group.coordinator.rebalance.protocols");
        let enabled = |name| protocols.list().iter().any(|protocol| protocol == name);
        let migration = value("group.consumer.migration.policy").text().to_ascii_lowercase();
        Ok(Self {
            classic_min_session_timeout: millis("group.min.session.timeout.ms"),
            classic_max_session_timeout: millis("group.max.session.timeout.ms"),
            classic_initial_rebalance_delay: millis("group.initial.rebalance.delay.ms"),
            classic_max_size: value("group.max.size").number(),
            consumer_enabled: enabled("consumer"),
            consumer_session_timeout: GroupSpan::new(settings, "consumer.session.timeout.ms"),
            consumer_heartbeat_interval: GroupSpan::new(settings, "consumer.heartbeat.interval.ms"),
            consumer_max_size: value("group.consumer.max.size").number(),
            consumer_assignors: assignors(settings)?,
            may_upgrade: matches!(migration.as_str(), "upgrade" | "bidirectional"),
            may_downgrade: matches!(migration.as_str(), "downgrade" | "bidirectional"),
            offset_metadata_max_bytes: usize::try_from(value("offset.metadata.max.bytes").number::<i64>()).unwrap_or(0),
            offsets_retention: Duration::from_secs(count("offsets.retention.minutes") * 60),
            offsets_retention_check_interval: millis("offsets.retention.check.interval.ms"),
            offsets_commit_timeout: millis("offsets.commit.timeout.ms"),
            offsets_topic_partitions: value("offsets.topic.num.partitions").number(),
            offsets_topic_replication_factor: value("offsets.topic.replication.factor").number(),
            offsets_topic_segment_bytes: value("offsets.topic.segment.bytes").number(),
            offsets_topic_codec: [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd]
                [value("offsets.topic.compression.codec").number::<usize>()],
        })
    }
}

fn assignors(settings: &Settings) -> Result<Vec<Assignor>, ConfigError> {
    let assignors: Option<Vec<_>> = settings.value(ASSIGNORS).list().iter().map(|word| Assignor::parse(word)).collect();
    assignors.filter(|assignors| !assignors.is_empty()).ok_or_else(|| {
        settings.error(ASSIGNORS, "Ringmill runs only its built-in assignors", "list uniform, range or both")
    })
}
