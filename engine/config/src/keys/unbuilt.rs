//! Kafka's broker keys for features that this version lacks. Their values are checked all the same.

use super::{NEVER, NO_REPLICATION, NO_RETENTION};
use crate::key::{Bounds, Condition, Family, boolean, class, double, ignored, int, list, long, short, string};

pub(super) const RETENTION: Family = Family {
    title: "Retention and compaction",
    keys: &ignored(
        NO_RETENTION,
        [
            long("log.cleaner.backoff.ms").default("15000").at_least(0).cluster_wide(),
            long("log.cleaner.dedupe.buffer.size").default("134217728").cluster_wide(),
            long("log.cleaner.delete.retention.ms").default("86400000").at_least(0).cluster_wide(),
            boolean("log.cleaner.enable").default("true"),
            double("log.cleaner.io.buffer.load.factor").default("0.9").cluster_wide(),
            int("log.cleaner.io.buffer.size").default("524288").at_least(0).cluster_wide(),
            double("log.cleaner.io.max.bytes.per.second").default("1.7976931348623157E308").cluster_wide(),
            long("log.cleaner.max.compaction.lag.ms").default(NEVER).at_least(1).cluster_wide(),
            double("log.cleaner.min.cleanable.ratio").default("0.5").within(Bounds::FractionUpTo(1.0)).cluster_wide(),
            long("log.cleaner.min.compaction.lag.ms").default("0").at_least(0).cluster_wide(),
            int("log.cleaner.threads").default("1").at_least(0).cluster_wide(),
            int("log.flush.start.offset.checkpoint.interval.ms").default("60000").at_least(0),
            long("log.initial.task.delay.ms").default("30000").at_least(0).internal(),
            long("log.retention.bytes").default("-1").cluster_wide(),
            long("log.retention.check.interval.ms").default("300000").at_least(1),
            int("log.retention.hours").default("168"),
            int("log.retention.minutes"),
            long("log.retention.ms").cluster_wide(),
            long("log.segment.delete.delay.ms").default("60000").at_least(0).cluster_wide(),
        ],
    ),
};

pub(super) const GROUPS: Family = Family {
    title: "Consumer groups",
    keys: &ignored(
        "this version has no consumer groups",
        [
            int("group.consumer.assignment.interval.ms").default("1000").at_least(0).cluster_wide(),
            boolean("group.consumer.assignor.offload.enable").default("true").cluster_wide().internal(),
            list("group.consumer.assignors").default("uniform,range"),
            int("group.consumer.heartbeat.interval.ms").default("5000").at_least(1),
            int("group.consumer.max.assignment.interval.ms").default("15000").at_least(0),
            int("group.consumer.max.heartbeat.interval.ms").default("15000").at_least(1),
            int("group.consumer.max.session.timeout.ms").default("60000").at_least(1),
            int("group.consumer.max.size").default("2147483647").at_least(1),
            string("group.consumer.migration.policy").default("bidirectional").one_of(&[
                "disabled",
                "downgrade",
                "upgrade",
                "bidirectional",
            ]),
            int("group.consumer.min.assignment.interval.ms").default("0").at_least(0),
            int("group.consumer.min.heartbeat.interval.ms").default("5000").at_least(1),
            int("group.consumer.min.session.timeout.ms").default("45000").at_least(1),
            int("group.consumer.regex.refresh.interval.ms").default("600000").at_least(10_000).internal(),
            int("group.consumer.session.timeout.ms").default("45000").at_least(1),
            int("group.coordinator.append.linger.ms").default("-1").at_least(-1),
            int("group.coordinator.cached.buffer.max.bytes").default("1048588").at_least(524_288).cluster_wide(),
            list("group.coordinator.rebalance.protocols")
                .default("classic,consumer,streams")
                .one_of(&["consumer", "classic", "share", "streams"]),
            int("group.initial.rebalance.delay.ms").default("3000"),
            int("group.max.session.timeout.ms").default("1800000"),
            int("group.max.size").default("2147483647").at_least(1),
            int("group.min.session.timeout.ms").default("6000"),
            int("offset.metadata.max.bytes").default("4096"),
            int("offsets.commit.timeout.ms").default("5000").at_least(1),
            int("offsets.load.buffer.size").default("5242880").at_least(1),
            long("offsets.retention.check.interval.ms").default("600000").at_least(1),
            int("offsets.retention.minutes").default("10080").at_least(1),
            int("offsets.topic.compression.codec").default("0").between(0, 4),
            int("offsets.topic.num.partitions").default("50").at_least(1),
            short("offsets.topic.replication.factor").default("3").at_least(1),
            int("offsets.topic.segment.bytes").default("104857600").at_least(1),
        ],
    ),
};

pub(super) const TRANSACTIONS: Family = Family {
    title: "Transactions",
    keys: &ignored(
        "this version has no transactions",
        [
            int("add.partitions.to.txn.retry.backoff.max.ms").default("100").at_least(0),
            int("add.partitions.to.txn.retry.backoff.ms").default("20").at_least(1),
            int("transaction.abort.timed.out.transaction.cleanup.interval.ms").default("10000").at_least(1),
            int("transaction.max.timeout.ms").default("900000").at_least(1),
            boolean("transaction.partition.verification.enable").default("true").cluster_wide(),
            int("transaction.remove.expired.transaction.cleanup.interval.ms").default("3600000").at_least(1),
            int("transaction.state.log.load.buffer.size").default("5242880").at_least(1),
            int("transaction.state.log.min.isr").default("2").at_least(1),
            int("transaction.state.log.num.partitions").default("50").at_least(1),
            short("transaction.state.log.replication.factor").default("3").at_least(1),
            int("transaction.state.log.segment.bytes").default("104857600").at_least(1),
            boolean("transaction.two.phase.commit.enable").default("false"),
            int("transactional.id.expiration.ms").default("604800000").at_least(1),
        ],
    ),
};

pub(super) const QUOTAS: Family = Family {
    title: "Quotas",
    keys: &ignored(
        "this version has no quotas, and limits connections by `max.connections` alone",
        [
            int("alter.log.dirs.replication.quota.window.num").default("11").at_least(1),
            int("alter.log.dirs.replication.quota.window.size.seconds").default("1").at_least(1),
            class("client.quota.callback.class"),
            int("controller.quota.window.num").default("11").at_least(1),
            int("controller.quota.window.size.seconds").default("1").at_least(1),
            int("max.connection.creation.rate").default("2147483647").at_least(0).cluster_wide(),
            int("max.connections.per.ip").default("2147483647").at_least(0).cluster_wide().refused(
                Condition::Zero,
                "this version has no limit per address, so the clients to be shut out would be let in",
            ),
            string("max.connections.per.ip.overrides").default("").cluster_wide().refused(
                Condition::Zero,
                "this version has no limit per address, so the clients to be shut out would be let in",
            ),
            int("quota.window.num").default("11").at_least(1),
            int("quota.window.size.seconds").default("1").at_least(1),
            int("replication.quota.window.num").default("11").at_least(1),
            int("replication.quota.window.size.seconds").default("1").at_least(1),
        ],
    ),
};

pub(super) const REPLICATION: Family = Family {
    title: "Replication and the quorum",
    keys: &ignored(
        NO_REPLICATION,
        [
            boolean("auto.leader.rebalance.enable").default("true"),
            int("broker.heartbeat.interval.ms").default("2000"),
            int("broker.session.timeout.ms").default("9000"),
            boolean("controlled.shutdown.enable").default("true"),
            int("controller.quorum.append.linger.ms").default("25").at_least(0),
            boolean("controller.quorum.auto.join.enable").default("false"),
            int("controller.quorum.election.backoff.max.ms").default("1000").at_least(0),
            int("controller.quorum.election.timeout.ms").default("1000").at_least(0),
            int("controller.quorum.fetch.max.bytes").default("1048576").at_least(1),
            int("controller.quorum.fetch.snapshot.max.bytes").default("1048576").at_least(1),
            int("controller.quorum.fetch.timeout.ms").default("2000").at_least(0),
            int("controller.quorum.request.timeout.ms").default("2000").at_least(0),
            int("controller.quorum.retry.backoff.ms").default("20").at_least(0),
            int("controller.socket.timeout.ms").default("30000"),
            int("initial.broker.registration.timeout.ms").default("60000"),
            long("leader.imbalance.check.interval.seconds").default("300").at_least(1),
            int("replica.fetch.backoff.ms").default("1000").at_least(0),
            int("replica.fetch.max.bytes").default("1048576").at_least(0),
            int("replica.fetch.min.bytes").default("1"),
            int("replica.fetch.response.max.bytes").default("10485760").at_least(0),
            int("replica.fetch.wait.max.ms").default("500"),
            long("replica.high.watermark.checkpoint.interval.ms").default("5000"),
            long("replica.lag.time.max.ms").default("30000"),
            string("replica.selector.class"),
            int("replica.socket.receive.buffer.bytes").default("65536"),
            int("replica.socket.timeout.ms").default("30000"),
            int("request.timeout.ms").default("30000"),
            long("socket.connection.setup.timeout.max.ms").default("30000"),
            long("socket.connection.setup.timeout.ms").default("10000"),
            boolean("unclean.leader.election.enable").default("false").cluster_wide().critical(),
            long("unclean.leader.election.interval.ms").default("300000").at_least(1).internal(),
        ],
    ),
};
