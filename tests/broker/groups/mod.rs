//! Groups of both protocols, and their offsets.

pub mod classic_member;
pub mod consumer_member;
pub mod group;
pub mod sending;

mod administration;
mod classic;
mod consumer;
mod coordinator;
mod expiry;
mod limits;
mod migration;
mod offsets;
mod restarts;
mod static_members;
mod transactions;

use crate::harness::Broker;

const OFFSETS_TOPIC: &str = "__consumer_offsets";
/// A version above any that a group API has, which stands for the newest of each.
const NEWEST: i16 = i16::MAX;
/// Sent at its version nearest to each of these in turn, any group API goes through all of its versions.
const EVERY_VERSION: std::ops::RangeInclusive<i16> = 0..=9;

const SETTINGS: &[(&str, &str)] = &[
    ("offsets.topic.replication.factor", "1"),
    ("offsets.topic.num.partitions", "3"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "100"),
    ("group.max.size", "3"),
    ("group.consumer.max.size", "3"),
];

fn shared_broker() -> Broker {
    Broker::shared_with(SETTINGS)
}
