//! Kafka's broker keys for features that this version lacks. Their values are checked all the same.

use crate::key::{Condition, Family, class, ignored, int, string};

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
