//! Classic groups and offsets, as scenarios played against one partition's state machine.

mod admin;
mod offsets;
mod rebalance;
mod records;
mod replay;
mod scenario;
mod static_members;
mod transactions;
mod versions;

use ringmill_cluster::{Broker, BrokerEpoch, BrokerState, Image, Record, Registration};
use ringmill_wire::{BrokerId, ClusterId};

pub(super) use self::transactions::offset_in_transaction;

/// A cluster with no topics, whose one broker has the id 1.
pub(super) fn empty_cluster() -> Image {
    let registration = Registration { id: BrokerId(1), shards: 1, ..Registration::default() };
    let records = [
        Record::Founding(ClusterId::from_random(1)),
        Record::Broker(Broker::new(registration, BrokerEpoch(1))),
        Record::BrokerState(BrokerId(1), BrokerState::Active),
    ];
    let mut image = Image::default();
    records.iter().for_each(|record| image.apply(record).expect("it follows from the last"));
    image
}
