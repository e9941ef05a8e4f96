//! Kafka's broker keys for quotas and for limits on connections.

use crate::key::{Family, class, ignored, int, string};

pub(super) const LIMITS: Family = Family {
    title: "Quotas and limits",
    keys: &[
        int("max.connections.per.ip").default("2147483647").at_least(0).cluster_wide().about(
            "How many connections one address may have open. With 0, only the addresses in the overrides may connect.",
        ),
        string("max.connections.per.ip.overrides")
            .default("")
            .cluster_wide()
            .about("Other limits for some hosts or addresses, like `gateway:500,10.0.0.9:0`."),
        int("max.connection.creation.rate")
            .default("2147483647")
            .at_least(0)
            .cluster_wide()
            .about("How many connections are accepted in a second. With a listener's prefix, on that listener."),
        int("quota.window.num")
            .default("11")
            .at_least(1)
            .about("Over how many windows a client's byte rate is measured."),
        int("quota.window.size.seconds").default("1").at_least(1).about("The length of one of those windows."),
    ],
};

pub(super) const OTHER_QUOTAS: Family = Family {
    title: "Other quotas",
    keys: &ignored(
        "Ringmill loads no quota callback, has no quota on topic changes, and paces replica moves without windows",
        [
            int("alter.log.dirs.replication.quota.window.num").default("11").at_least(1),
            int("alter.log.dirs.replication.quota.window.size.seconds").default("1").at_least(1),
            class("client.quota.callback.class"),
            int("controller.quota.window.num").default("11").at_least(1),
            int("controller.quota.window.size.seconds").default("1").at_least(1),
            int("replication.quota.window.num").default("11").at_least(1),
            int("replication.quota.window.size.seconds").default("1").at_least(1),
        ],
    ),
};
