//! The records of the metadata log, and their binary form.
//!
//! A record is its type, its version and its fields. A new kind of record takes the next type. A new field goes at
//! the end of its record, under the next version of that type, and is defaulted when an older version is read.

use std::collections::BTreeMap;

use ringmill_wire::{BrokerId, ClusterId, PartitionId, ProducerId, ScramCredential, ScramMechanism, TopicId};

use super::{
    Broker, BrokerDefaults, BrokerEpoch, BrokerState, DeletedReplicas, DynamicConfigs, Endpoint, Partition,
    PartitionEpoch, Reassignment, Slot, Voter,
};
use crate::acl::Acl;
use crate::encoding::{DecodeError, Field, fields, get_version, variants};
use crate::quota::{Limits, QuotaEntity};

/// One change to the metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// The cluster begins. It is the first record, and the only one of its kind.
    Founding(ClusterId),
    /// A broker has started. If it replaces an earlier start, that has left every ISR, and this one is fenced.
    Broker(Broker),
    /// A new topic, with no partitions yet.
    Topic(TopicId, String),
    /// A topic's next partition.
    Partition(PartitionId, Partition),
    /// A partition's next state.
    PartitionChange(PartitionId, Partition),
    /// All the configs set on a topic, in place of those before.
    TopicConfigs(TopicId, BTreeMap<String, String>),
    /// A topic is deleted, with its partitions and configs. The brokers that held it now owe a deletion.
    TopicRemoval(TopicId),
    /// A block of producer ids is given out: every id below this one is now taken.
    ProducerIds(ProducerId),
    /// All the dynamic configs of a broker, or with no id the defaults of all brokers, in place of those before.
    BrokerConfigs(Option<BrokerId>, DynamicConfigs),
    /// A registered broker's new state. It is fenced only after it has left every ISR.
    BrokerState(BrokerId, BrokerState),
    /// All the members of the quorum, in place of those before.
    Voters(Vec<Voter>),
    /// A broker has deleted its replicas of a deleted topic.
    ReplicasDeleted(TopicId, BrokerId),
    /// In a snapshot, what is left of a topic that was deleted before it.
    DeletedTopic(TopicId, DeletedReplicas),
    /// All the configs set on a group, which need not exist, in place of those before.
    GroupConfigs(String, BTreeMap<String, String>),
    /// A fenced broker that has no replica is forgotten, with any deletions that it owed.
    BrokerRemoval(BrokerId),
    /// In a snapshot, the highest broker epoch that has been given out, as its broker may have been forgotten.
    BrokerEpochs(BrokerEpoch),
    /// What clients are told that the cluster's id is. Kafka takes any text for one, and an adopted cluster keeps its own.
    ClusterName(String),
    /// A new ACL.
    Acl(Acl),
    /// An ACL is deleted.
    AclRemoval(Acl),
    /// A user's SCRAM credential for one mechanism, in place of the one before. With none, that is deleted.
    Credential(String, ScramMechanism, Option<ScramCredential>),
    /// All the quotas of an entity, in place of those before.
    Quotas(QuotaEntity, Limits),
}

fields! {
    Broker { id, epoch, incarnation, state, directories, rack, endpoints, peer_listener, shards, defaults }
    BrokerDefaults { min_isr, unclean_election }
    BrokerEpoch { 0 }
    DeletedReplicas { name, brokers }
    DynamicConfigs { 0 }
    Endpoint { host, port }
    Partition {
        replicas, isr, elr, last_known, offline, leader, leader_epoch, partition_epoch, min_isr, slot, heir, reassignment
    }
    PartitionEpoch { 0 }
    Reassignment { origin, target }
    Slot { 0 }
    Voter { node, directory, endpoint }
}

variants! {
    BrokerState {
        0 => Fenced,
        1 => Active,
        2 => Resigned,
    }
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
    10, 0 => BrokerState(broker, state);
    11, 0 => Voters(voters);
    12, 0 => ReplicasDeleted(topic, broker);
    13, 0 => DeletedTopic(id, replicas);
    14, 0 => GroupConfigs(group, configs);
    15, 0 => BrokerRemoval(broker);
    16, 0 => BrokerEpochs(last);
    17, 0 => ClusterName(name);
    18, 0 => Acl(acl);
    19, 0 => AclRemoval(acl);
    20, 0 => Credential(user, mechanism, credential);
    21, 0 => Quotas(entity, limits);
}
