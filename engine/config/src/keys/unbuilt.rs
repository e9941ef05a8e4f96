//! Kafka's broker keys for features that this version lacks. Their values are checked all the same.

use crate::key::{Condition, Family, boolean, class, ignored, int, short, string};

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
