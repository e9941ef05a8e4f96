//! Kafka's broker keys for features that this version lacks. Their values are checked all the same.

use super::NO_REPLICATION;
use crate::key::{Condition, Family, boolean, class, ignored, int, long, short, string};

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
            long("follower.replication.throttled.rate").at_least(0).cluster_wide().internal(),
            int("initial.broker.registration.timeout.ms").default("60000"),
            long("leader.imbalance.check.interval.seconds").default("300").at_least(1),
            long("leader.replication.throttled.rate").at_least(0).cluster_wide().internal(),
            long("replica.alter.log.dirs.io.max.bytes.per.second").at_least(0).cluster_wide().internal(),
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
