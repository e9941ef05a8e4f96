//! Kafka's rules that span several keys, listeners and the quorum aside.

use super::settings::Settings;
use crate::message::ConfigError;

/// In each row, no key may exceed the next.
const ASCENDING: &[&[&str]] = &[
    &[
        "group.consumer.min.heartbeat.interval.ms",
        "group.consumer.heartbeat.interval.ms",
        "group.consumer.max.heartbeat.interval.ms",
    ],
    &[
        "group.consumer.min.session.timeout.ms",
        "group.consumer.session.timeout.ms",
        "group.consumer.max.session.timeout.ms",
    ],
    &[
        "group.consumer.min.assignment.interval.ms",
        "group.consumer.assignment.interval.ms",
        "group.consumer.max.assignment.interval.ms",
    ],
];

/// Every rule that the settings break.
pub(super) fn conflicts(settings: &Settings) -> Vec<ConfigError> {
    let number = |name| settings.value(name).number::<i64>();
    let ascending = ASCENDING.iter().flat_map(|row| row.windows(2));
    let mut orders: Vec<_> = ascending.map(|pair| (pair[0], pair[1], Order::AtMost)).collect();
    orders.push(("group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms", Order::Below));
    if number("queued.max.request.bytes") > 0 {
        orders.push(("socket.request.max.bytes", "queued.max.request.bytes", Order::AtMost));
    }
    if number("connections.max.idle.ms") >= 0 {
        orders.push(("connection.failed.authentication.delay.ms", "connections.max.idle.ms", Order::Below));
    }
    let broken = |(lower, upper, order)| check_order(settings, lower, upper, order).err();
    let mut errors: Vec<_> = orders.into_iter().filter_map(broken).collect();

    let mut retention = ["log.retention.ms", "log.retention.minutes", "log.retention.hours"].into_iter();
    if let Some(name) = retention.find(|name| settings.explicit(name).is_some()).filter(|name| number(name) == 0) {
        errors.push(settings.error(name, "records cannot be kept for no time", "write 1 or more, or -1 for no limit"));
    }
    let protocols = "group.coordinator.rebalance.protocols";
    if !settings.value(protocols).list().iter().any(|protocol| protocol == "classic") {
        errors.push(settings.error(protocols, "the classic protocol cannot be turned off", "add classic to the list"));
    }
    errors
}

#[derive(Clone, Copy)]
enum Order {
    AtMost,
    Below,
}

fn check_order(settings: &Settings, lower: &str, upper: &str, order: Order) -> Result<(), ConfigError> {
    let (low, high): (i64, i64) = (settings.value(lower).number(), settings.value(upper).number());
    let (holds, lower_must_be, upper_must_be) = match order {
        Order::AtMost => (low <= high, "at most", "at least"),
        Order::Below => (low < high, "less than", "more than"),
    };
    if holds {
        return Ok(());
    }
    // Blame a key that the operator wrote.
    let (blamed, cause) = match settings.get(lower) {
        Some(_) => (lower, format!("it must be {lower_must_be} {upper}, which is {high}")),
        None => (upper, format!("it must be {upper_must_be} {lower}, which is {low}")),
    };
    Err(settings.error(blamed, cause, format!("lower {lower}, or raise {upper}")))
}
