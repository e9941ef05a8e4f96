//! Kafka's keys for groups, and for subscriptions to client metrics. The latter are listed, and cannot be set.

use super::declared;
use crate::key::{Key, boolean, ignored, int, list, string};

/// Each group key that takes its value from a broker key, and that key.
pub(crate) const GROUP_SYNONYMS: &[(&str, &str)] = &[
    ("consumer.assignment.interval.ms", "group.consumer.assignment.interval.ms"),
    ("consumer.heartbeat.interval.ms", "group.consumer.heartbeat.interval.ms"),
    ("consumer.session.timeout.ms", "group.consumer.session.timeout.ms"),
    ("share.assignment.interval.ms", "group.share.assignment.interval.ms"),
    ("share.delivery.count.limit", "group.share.delivery.count.limit"),
    ("share.heartbeat.interval.ms", "group.share.heartbeat.interval.ms"),
    ("share.partition.max.record.locks", "group.share.partition.max.record.locks"),
    ("share.record.lock.duration.ms", "group.share.record.lock.duration.ms"),
    ("share.session.timeout.ms", "group.share.session.timeout.ms"),
    ("streams.assignment.interval.ms", "group.streams.assignment.interval.ms"),
    ("streams.assignor.name", "group.streams.assignors"),
    ("streams.heartbeat.interval.ms", "group.streams.heartbeat.interval.ms"),
    ("streams.initial.rebalance.delay.ms", "group.streams.initial.rebalance.delay.ms"),
    ("streams.num.standby.replicas", "group.streams.num.standby.replicas"),
    ("streams.rack.aware.assignment.tags", "group.streams.rack.aware.assignment.tags"),
    ("streams.session.timeout.ms", "group.streams.session.timeout.ms"),
];

/// The group keys with no broker key behind them.
pub(crate) static GROUP_KEYS: &[Key] = &ignored(
    "Ringmill has no share groups",
    [
        boolean("errors.deadletterqueue.copy.record.enable").default("false"),
        string("errors.deadletterqueue.topic.name").default(""),
        string("share.auto.offset.reset").default("latest"),
        string("share.isolation.level").default("read_uncommitted"),
        boolean("share.renew.acknowledge.enable").default("true"),
    ],
);

/// The declaration that a group's key goes by.
pub(crate) fn group_key(name: &str) -> Option<&'static Key> {
    let inherited = GROUP_SYNONYMS.iter().find(|(own, _)| *own == name).map(|(_, synonym)| declared(synonym));
    inherited.or_else(|| GROUP_KEYS.iter().find(|key| key.name == name))
}

pub(crate) static CLIENT_METRICS_KEYS: &[Key] = &ignored(
    "Ringmill has no client telemetry",
    [int("interval.ms").default("300000"), list("match").default(""), list("metrics").default("")],
);
