//! Kafka's topic keys.

use super::{CLEANUP_POLICIES, COMPRESSION_TYPES, NEVER, NO_TIERED_STORAGE, TIMESTAMP_TYPES};
use crate::key::{Bounds, BrokerSynonym, Condition, Family, boolean, double, ignored, int, list, long, string};

const fn same(name: &'static str) -> BrokerSynonym {
    BrokerSynonym { name, factor: 1 }
}

const fn minutes(name: &'static str) -> BrokerSynonym {
    BrokerSynonym { name, factor: 60_000 }
}

const fn hours(name: &'static str) -> BrokerSynonym {
    BrokerSynonym { name, factor: 3_600_000 }
}

pub(super) const APPLIED: Family = Family {
    title: "Writing",
    keys: &[
        int("segment.bytes")
            .default("1073741824")
            .at_least(1_048_576)
            .inherits(&[same("log.segment.bytes")])
            .about("A new segment is started before the current one would pass this size."),
        int("internal.segment.bytes")
            .at_least(1)
            .internal()
            .about("Takes the place of `segment.bytes`, with no 1 MiB minimum. It is meant for tests."),
        long("segment.ms")
            .default("604800000")
            .at_least(1)
            .inherits(&[same("log.roll.ms"), hours("log.roll.hours")])
            .about("A new segment is started once the current one spans this much time."),
        long("segment.jitter.ms")
            .default("0")
            .at_least(0)
            .inherits(&[same("log.roll.jitter.ms"), hours("log.roll.jitter.hours")])
            .about("Up to this much is taken off `segment.ms` at random, so that partitions do not roll together."),
        int("segment.index.bytes")
            .default("10485760")
            .at_least(4)
            .inherits(&[same("log.index.size.max.bytes")])
            .about("A new segment is started when an index of the current one reaches this size."),
        int("index.interval.bytes")
            .default("4096")
            .at_least(0)
            .inherits(&[same("log.index.interval.bytes")])
            .about("How many bytes of records lie between two index entries."),
        boolean("preallocate")
            .default("false")
            .inherits(&[same("log.preallocate")])
            .about("Whether a segment's disk space is reserved when the segment is created."),
        long("flush.messages")
            .default(NEVER)
            .at_least(1)
            .inherits(&[same("log.flush.interval.messages")])
            .about("The log is synced to disk after this many records. With 1, before every acknowledgement."),
        long("flush.ms")
            .default(NEVER)
            .at_least(0)
            .inherits(&[same("log.flush.interval.ms"), same("log.flush.scheduler.interval.ms")])
            .about("The log is synced to disk once a record has waited this long."),
        int("max.message.bytes")
            .default("1048588")
            .at_least(0)
            .inherits(&[same("message.max.bytes")])
            .about("The largest record batch, as compressed."),
        int("max.decompressed.message.bytes")
            .default("2147483639")
            .between(1, 2_147_483_639)
            .inherits(&[same("max.decompressed.message.bytes")])
            .about("The largest single record of a compressed batch, once decompressed."),
        string("compression.type")
            .default("producer")
            .one_of(COMPRESSION_TYPES)
            .inherits(&[same("compression.type")])
            .about("The codec that batches are stored in. `producer` keeps each batch as it came."),
        int("compression.gzip.level")
            .default("-1")
            .within(Bounds::GzipLevel)
            .inherits(&[same("compression.gzip.level")])
            .about("The level when the broker compresses with gzip. -1 is the codec's default."),
        int("compression.lz4.level")
            .default("9")
            .between(1, 17)
            .inherits(&[same("compression.lz4.level")])
            .about("The level when the broker compresses with lz4."),
        int("compression.zstd.level")
            .default("3")
            .between(-131_072, 22)
            .inherits(&[same("compression.zstd.level")])
            .about("The level when the broker compresses with zstd."),
        string("message.timestamp.type")
            .default("CreateTime")
            .one_of(TIMESTAMP_TYPES)
            .inherits(&[same("log.message.timestamp.type")])
            .about("Whether records keep the producer's timestamp, or take the broker's clock."),
        long("message.timestamp.before.max.ms")
            .default(NEVER)
            .at_least(0)
            .inherits(&[same("log.message.timestamp.before.max.ms")])
            .about("How far a producer's timestamp may lie behind the broker's clock."),
        long("message.timestamp.after.max.ms")
            .default("3600000")
            .at_least(0)
            .inherits(&[same("log.message.timestamp.after.max.ms")])
            .about("How far a producer's timestamp may lie ahead of the broker's clock."),
        list("cleanup.policy")
            .default("delete")
            .one_of(CLEANUP_POLICIES)
            .inherits(&[same("log.cleanup.policy")])
            .about(
                "With `delete`, segments go once they are past their retention. With `compact`, only the newest record \
                 of each key is kept, and a record without a key is refused.",
            ),
    ],
};

pub(super) const RETENTION: Family = Family {
    title: "Retention and compaction",
    keys: &[
        long("retention.ms")
            .default("604800000")
            .at_least(-1)
            .inherits(&[same("log.retention.ms"), minutes("log.retention.minutes"), hours("log.retention.hours")])
            .about("How long records are kept. -1 means for ever."),
        long("retention.bytes")
            .default("-1")
            .inherits(&[same("log.retention.bytes")])
            .about("How large a partition may grow before its oldest segments go. Negative means no limit."),
        long("file.delete.delay.ms")
            .default("60000")
            .at_least(0)
            .inherits(&[same("log.segment.delete.delay.ms")])
            .about("How long a removed segment stays on the disk, as `.log.deleted`."),
        long("delete.retention.ms")
            .default("86400000")
            .at_least(0)
            .inherits(&[same("log.cleaner.delete.retention.ms")])
            .about("How long compaction keeps a tombstone."),
        long("min.compaction.lag.ms")
            .default("0")
            .at_least(0)
            .inherits(&[same("log.cleaner.min.compaction.lag.ms")])
            .about("How old a record must be before it is compacted."),
        long("max.compaction.lag.ms")
            .default(NEVER)
            .at_least(1)
            .inherits(&[same("log.cleaner.max.compaction.lag.ms")])
            .about("How long a record may wait for compaction."),
        double("min.cleanable.dirty.ratio")
            .default("0.5")
            .within(Bounds::FractionUpTo(1.0))
            .inherits(&[same("log.cleaner.min.cleanable.ratio")])
            .about("The share of a log that must be uncompacted before compaction runs."),
    ],
};

pub(super) const REPLICATION: Family = Family {
    title: "Replication",
    keys: &[
        int("min.insync.replicas").default("1").at_least(1).inherits(&[same("min.insync.replicas")]).about(
            "How many replicas must be in sync for an `acks=all` write, and for consumers to be shown new records. It \
             is capped at the partition's replica count.",
        ),
        boolean("unclean.leader.election.enable")
            .default("false")
            .inherits(&[same("unclean.leader.election.enable")])
            .about("Whether a replica that is out of sync may lead when no other can, at the cost of records."),
    ],
};

pub(super) const THROTTLES: Family = Family {
    title: "Replication throttles",
    keys: &[
        list("leader.replication.throttled.replicas")
            .default("")
            .within(Bounds::Replicas)
            .about("The replicas whose sending counts against `leader.replication.throttled.rate`."),
        list("follower.replication.throttled.replicas")
            .default("")
            .within(Bounds::Replicas)
            .about("The replicas whose fetching counts against `follower.replication.throttled.rate`."),
    ],
};

pub(super) const SHARE_GROUPS: Family = Family {
    title: "Share groups",
    keys: &ignored(
        "Ringmill has no share groups",
        [boolean("errors.deadletterqueue.group.enable")
            .default("false")
            .refused(Condition::Changed, "Ringmill has no share groups, so a topic cannot be a dead-letter queue.")],
    ),
};

pub(super) const TIERED_STORAGE: Family = Family {
    title: "Tiered storage",
    keys: &ignored(
        NO_TIERED_STORAGE,
        [
            long("local.retention.bytes").default("-2").at_least(-2).inherits(&[same("log.local.retention.bytes")]),
            long("local.retention.ms").default("-2").at_least(-2).inherits(&[same("log.local.retention.ms")]),
            long("remote.copy.lag.bytes").default("-1").at_least(-1).inherits(&[same("log.remote.copy.lag.bytes")]),
            long("remote.copy.lag.ms").default("0").at_least(-1).inherits(&[same("log.remote.copy.lag.ms")]),
            boolean("remote.log.copy.disable").default("false"),
            boolean("remote.log.delete.on.disable").default("false"),
            boolean("remote.storage.enable").default("false").refused(
                Condition::Changed,
                "Tiered Storage functionality is disabled in the broker. Topic cannot be configured with remote log \
                 storage.",
            ),
        ],
    ),
};

pub(super) const REMOVED: Family = Family {
    title: "Removed from Kafka",
    keys: &ignored(
        "Kafka 4 removed it, and it is accepted only for the sake of older scripts and mirrors",
        [
            string("message.format.version").internal(),
            boolean("message.downconversion.enable").internal(),
            long("message.timestamp.difference.max.ms").internal(),
        ],
    ),
};
