//! The records of the metadata log, and their binary form.
//!
//! A record is its type, its version and its fields. A new kind of record takes the next type. A new field goes at
//! the end of its record, under the next version of that type, and is defaulted when an older version is read.

use std::collections::BTreeMap;

use ringmill_wire::{BrokerId, ClusterId, LeaderEpoch, PartitionId, ProducerId, TopicId};

use super::{Broker, BrokerEpoch, Endpoint, Partition, PartitionEpoch, Slot};
use crate::encoding::{DecodeError, Field, fields, get_version};

/// One change to the metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// The cluster begins. It is the first record, and the only one of its kind.
    Founding(ClusterId),
    /// A broker has started.
    Broker(Broker),
    /// A new topic, with no partitions yet.
    Topic(TopicId, String),
    /// A topic's next partition.
    Partition(PartitionId, Partition),
    /// A partition's new leader and ISR.
    PartitionChange(PartitionId, PartitionChange),
    /// All the configs set on a topic, in place of those before.
    TopicConfigs(TopicId, BTreeMap<String, String>),
    /// A topic is deleted, with its partitions and configs.
    TopicRemoval(TopicId),
    /// A block of producer ids is given out: every id below this one is now taken.
    ProducerIds(ProducerId),
    /// All the dynamic configs of a broker, or with no id the defaults of all brokers, in place of those before.
    BrokerConfigs(Option<BrokerId>, BTreeMap<String, String>),
}

/// The part of a [`Partition`] that changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionChange {
    /// The in-sync replicas.
    pub isr: Vec<BrokerId>,
    /// The leader.
    pub leader: BrokerId,
    /// Never below the last one, and above it if the leader differs.
    pub leader_epoch: LeaderEpoch,
    /// One above the last.
    pub partition_epoch: PartitionEpoch,
}

fields! {
    Broker { id, epoch, directories, rack, endpoints }
    BrokerEpoch { 0 }
    Endpoint { host, port }
    Partition { replicas, isr, leader, leader_epoch, partition_epoch, slot }
    PartitionChange { isr, leader, leader_epoch, partition_epoch }
    PartitionEpoch { 0 }
    Slot { 0 }
}

/// Lists each record once, as `type, version => Variant(fields)`, so that writing and reading cannot disagree.
macro_rules! records {
    ($($kind:literal, $version:literal => $variant:ident($($field:ident),*);)*) => {
        impl Field for Record {
            fn put(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant($($field),*) => {
                        out.extend([$kind, $version]);
                        $($field.put(out);)*
                    }
                )*}
            }

            fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
                match u8::get(input)? {
                    $($kind => {
                        get_version(input, concat!("a ", stringify!($variant), " record"), $version)?;
                        $(let $field = Field::get(input)?;)*
                        Ok(Self::$variant($($field),*))
                    })*
                    kind => Err(DecodeError::UnknownRecord(kind)),
                }
            }
        }
    };
}

records! {
    1, 0 => Founding(cluster);
    2, 0 => Broker(broker);
    3, 0 => Topic(id, name);
    4, 0 => Partition(id, partition);
    5, 0 => PartitionChange(id, change);
    6, 0 => TopicConfigs(id, configs);
    7, 0 => TopicRemoval(id);
    8, 0 => ProducerIds(next);
    9, 0 => BrokerConfigs(broker, configs);
}
