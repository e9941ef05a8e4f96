//! Kafka's broker keys for consumer groups and their offsets.

use crate::key::{Family, boolean, ignored, int, list, long, short, string};

pub(super) const GROUPS: Family = Family {
    title: "Consumer groups",
    keys: &[
        list("group.coordinator.rebalance.protocols")
            .default("classic,consumer,streams")
            .one_of(&["consumer", "classic", "share", "streams"])
            .about("The protocols that groups may use. It must hold `classic`; `share` and `streams` add nothing."),
        int("group.min.session.timeout.ms")
            .default("6000")
            .about("The shortest session timeout that a member of a classic group may ask for."),
        int("group.max.session.timeout.ms")
            .default("1800000")
            .about("The longest session timeout that a member of a classic group may ask for."),
        int("group.initial.rebalance.delay.ms")
            .default("3000")
            .about("How long an empty classic group waits for more members before its first rebalance."),
        int("group.max.size").default("2147483647").at_least(1).about("The most members of a classic group."),
        int("group.consumer.session.timeout.ms")
            .default("45000")
            .at_least(1)
            .about("Under the consumer protocol, a member that is silent for this long is removed."),
        int("group.consumer.min.session.timeout.ms")
            .default("45000")
            .at_least(1)
            .about("The least that `group.consumer.session.timeout.ms`, or a group's own, may be."),
        int("group.consumer.max.session.timeout.ms")
            .default("60000")
            .at_least(1)
            .about("The most that `group.consumer.session.timeout.ms`, or a group's own, may be."),
        int("group.consumer.heartbeat.interval.ms")
            .default("5000")
            .at_least(1)
            .about("Under the consumer protocol, how often members are told to send a heartbeat."),
        int("group.consumer.min.heartbeat.interval.ms")
            .default("5000")
            .at_least(1)
            .about("The least that `group.consumer.heartbeat.interval.ms`, or a group's own, may be."),
        int("group.consumer.max.heartbeat.interval.ms")
            .default("15000")
            .at_least(1)
            .about("The most that `group.consumer.heartbeat.interval.ms`, or a group's own, may be."),
        int("group.consumer.max.size")
            .default("2147483647")
            .at_least(1)
            .about("The most members of a group under the consumer protocol."),
        list("group.consumer.assignors").default("uniform,range").about(
            "The assignors that members may ask for under the consumer protocol: `uniform`, `range` or both. The \
             first is the default.",
        ),
        string("group.consumer.migration.policy")
            .default("bidirectional")
            .one_of(&["disabled", "downgrade", "upgrade", "bidirectional"])
            .about(
                "Which way a group that has members may change between the classic and the consumer protocol. With \
                 `disabled`, classic members cannot join a group of the consumer protocol either.",
            ),
        int("offset.metadata.max.bytes").default("4096").about("The longest metadata of a committed offset."),
        int("offsets.commit.timeout.ms")
            .default("5000")
            .at_least(1)
            .about("How long a write to the offsets topic may wait for its replicas."),
        int("offsets.retention.minutes")
            .default("10080")
            .at_least(1)
            .about("How long an offset is kept once its group is empty, or no longer reads the topic."),
        long("offsets.retention.check.interval.ms")
            .default("600000")
            .at_least(1)
            .about("How often offsets are checked for expiry."),
        int("offsets.topic.num.partitions")
            .default("50")
            .at_least(1)
            .about("The partitions that the offsets topic is created with."),
        short("offsets.topic.replication.factor")
            .default("3")
            .at_least(1)
            .about("The replicas that the offsets topic is created with. In a cluster of one node it gets one."),
        int("offsets.topic.segment.bytes")
            .default("104857600")
            .at_least(1)
            .about("The `segment.bytes` that the offsets topic is created with, raised to 1 MiB if it is less."),
        int("offsets.topic.compression.codec")
            .default("0")
            .between(0, 4)
            .about("The codec of the offsets topic's batches: 0 for none, then gzip, snappy, lz4 and zstd."),
    ],
};

pub(super) const TUNING: Family = Family {
    title: "The group coordinator's tuning",
    keys: &ignored(
        "it tunes a part of Kafka's group coordinator that Ringmill's does not have",
        [
            int("group.consumer.assignment.interval.ms").default("1000").at_least(0).cluster_wide(),
            boolean("group.consumer.assignor.offload.enable").default("true").cluster_wide().internal(),
            int("group.consumer.max.assignment.interval.ms").default("15000").at_least(0),
            int("group.consumer.min.assignment.interval.ms").default("0").at_least(0),
            int("group.consumer.regex.refresh.interval.ms").default("600000").at_least(10_000).internal(),
            int("group.coordinator.append.linger.ms").default("-1").at_least(-1),
            int("group.coordinator.cached.buffer.max.bytes").default("1048588").at_least(524_288).cluster_wide(),
            int("offsets.load.buffer.size").default("5242880").at_least(1),
        ],
    ),
};
