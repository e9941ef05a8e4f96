//! Topic keys. The messages and listings expected here are those of Kafka 4.4.0.

use ringmill_config::{TopicConfig, describe_created_topic, describe_topic, topic_keys, validate_topic_config};
use ringmill_wire::batch::{Codec, TimestampType};

use crate::{load, overrides, show};

fn resolve(file: &str, topic: &str) -> TopicConfig {
    TopicConfig::resolve(&load(file).config, &overrides(topic))
}

#[test]
fn a_topic_with_no_overrides_has_kafkas_defaults() {
    let topic = resolve("", "");
    assert_eq!((topic.segment_bytes, topic.segment_ms, topic.max_message_bytes), (1 << 30, 604_800_000, 1_048_588));
    assert_eq!((topic.flush_messages, topic.flush_ms, topic.compression), (None, None, None));
    assert_eq!((topic.delete, topic.compact), (true, false));
    assert_eq!((topic.retention_ms, topic.retention_bytes), (Some(604_800_000), None));
}

#[test]
fn the_topic_beats_the_broker_which_beats_the_default() {
    let file = "compression.type=lz4\nlog.flush.interval.messages=1\nlog.message.timestamp.type=LogAppendTime";
    let topic = resolve(file, "compression.type=uncompressed;cleanup.policy=compact, delete");
    assert_eq!((topic.compression, topic.flush_messages), (Some(Codec::None), Some(1)));
    assert_eq!((topic.timestamp_type, topic.compact, topic.delete), (TimestampType::LogAppendTime, true, true));
}

#[test]
fn milliseconds_beat_minutes_which_beat_hours() {
    let retention = |file| resolve(file, "").retention_ms;
    assert_eq!(retention("log.retention.hours=2"), Some(7_200_000));
    assert_eq!(retention("log.retention.minutes=3\nlog.retention.hours=2"), Some(180_000));
    assert_eq!(retention("log.retention.ms=4\nlog.retention.minutes=3"), Some(4));
    assert_eq!(retention("log.retention.hours=-5"), None);
}

#[test]
fn the_internal_segment_size_may_be_small_and_is_listed_only_when_set() {
    assert_eq!(resolve("", "internal.segment.bytes=500;segment.bytes=2097152").segment_bytes, 500);
    let count = |topic| describe_topic(&load("").config, &overrides(topic)).len();
    assert_eq!((count(""), count("internal.segment.bytes=500")), (37, 38));
}

#[test]
fn a_stored_override_that_is_not_valid_is_skipped() {
    assert_eq!(resolve("", "segment.bytes=-1;from.the.future=1;compression.type=brotli"), resolve("", ""));
}

#[test]
fn what_streams_connect_and_mirrors_send_is_accepted() {
    for topic in [
        "cleanup.policy=compact,delete;retention.ms=-1;segment.bytes=52428800;min.compaction.lag.ms=5",
        "cleanup.policy=;leader.replication.throttled.replicas=0:1, 1:2;follower.replication.throttled.replicas=*",
        "message.format.version=3.0-IV1;message.downconversion.enable=true;message.timestamp.difference.max.ms=5",
    ] {
        assert_eq!(validate_topic_config(&overrides(topic)), Ok(()));
    }
    let defaults = topic_keys().filter_map(|key| Some((key.name.to_owned(), key.default?.to_owned())));
    assert_eq!(validate_topic_config(&defaults.collect()), Ok(()));
}

#[test]
fn an_invalid_value_gets_kafkas_message() {
    for (name, value, shown, reason) in [
        ("retention.ms", "x", "x", "Not a number of type LONG"),
        ("retention.ms", "-2", "-2", "Value must be at least -1"),
        ("segment.bytes", "9999999999", "9999999999", "Not a number of type INT"),
        ("preallocate", "yes", "yes", "Expected value to be either true or false"),
        ("min.cleanable.dirty.ratio", "2", "2.0", "Value must be no more than 1"),
        ("compression.gzip.level", "0", "0", "Value must be between 1 and 9 or equal to -1"),
        ("compression.lz4.level", "18", "18", "Value must be no more than 17"),
        ("cleanup.policy", "compact,x", "x", "String must be one of: compact, delete"),
        ("message.timestamp.type", "createtime", "createtime", "String must be one of: CreateTime, LogAppendTime"),
    ] {
        let error = validate_topic_config(&overrides(&format!("{name}={value}"))).unwrap_err();
        assert_eq!(error.to_string(), format!("Invalid value {shown} for configuration {name}: {reason}"));
    }
}

#[test]
fn other_invalid_overrides_get_kafkas_message() {
    for (topic, message) in [
        ("no.such.key=1", "Unknown topic config name: no.such.key"),
        ("cleanup.policy=delete,", "Configuration 'cleanup.policy' values must not be empty."),
        ("leader.replication.throttled.replicas=*,0:1", "Invalid value [*, 0:1] for configuration leader."),
        (
            "min.compaction.lag.ms=5;max.compaction.lag.ms=4",
            "conflict topic config setting min.compaction.lag.ms (5) >",
        ),
        ("remote.storage.enable=true", "Tiered Storage functionality is disabled in the broker."),
    ] {
        let error = validate_topic_config(&overrides(topic)).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_huge_name_or_value_gets_a_short_message() {
    let huge = "é".repeat(16_000);
    for topic in [format!("{huge}=1"), format!("retention.ms={huge}"), format!("retention.ms={huge}{huge}")] {
        assert!(validate_topic_config(&overrides(&topic)).unwrap_err().to_string().len() < 5_000);
    }
}

#[test]
fn a_listing_gives_each_value_its_source_and_synonyms() {
    let broker = load("log.retention.ms=86400000\nlog.cleaner.min.cleanable.ratio=0.250").config;
    let entries = describe_topic(&broker, &overrides("min.cleanable.dirty.ratio=1e-4"));
    assert_eq!(show(&entries, "cleanup.policy"), "delete/5 log.cleanup.policy=delete/5");
    assert_eq!(show(&entries, "retention.ms"), "86400000/4 log.retention.ms=86400000/4 log.retention.hours=168/5");
    assert_eq!(show(&entries, "segment.ms"), "604800000/5");
    assert_eq!(
        show(&entries, "min.cleanable.dirty.ratio"),
        "1.0E-4/1 min.cleanable.dirty.ratio=1.0E-4/1 log.cleaner.min.cleanable.ratio=0.250/4 \
         log.cleaner.min.cleanable.ratio=0.5/5"
    );
}

#[test]
fn a_new_topic_is_listed_as_it_is_described() {
    let (broker, topic) = (load("log.retention.ms=86400000").config, overrides("retention.ms=3600000"));
    assert_eq!(describe_created_topic(&broker, &topic), describe_topic(&broker, &topic));
}

#[test]
fn only_the_listing_of_a_new_topic_credits_the_broker_with_a_value_in_hours() {
    let (broker, topic) = (load("log.roll.hours=2").config, overrides(""));
    assert_eq!(show(&describe_topic(&broker, &topic), "segment.ms"), "7200000/5");
    assert_eq!(show(&describe_created_topic(&broker, &topic), "segment.ms"), "7200000/4");
}
