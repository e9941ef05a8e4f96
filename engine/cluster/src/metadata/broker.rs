//! A broker, as the cluster knows it.

use std::collections::BTreeMap;

use ringmill_wire::{BrokerId, DirectoryId};

/// Names one start of a broker. Each registration gets a higher epoch than any before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BrokerEpoch(pub i64);

/// Where clients are told to find a listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// A host name, or an address without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

/// What a broker says of itself when it starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    /// Its `node.id`.
    pub id: BrokerId,
    /// The ids of its `log.dirs`.
    pub directories: Vec<DirectoryId>,
    /// Its `broker.rack`.
    pub rack: Option<String>,
    /// Its advertised endpoints, by listener name.
    pub endpoints: BTreeMap<String, Endpoint>,
}

/// A registered broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    /// Its `node.id`.
    pub id: BrokerId,
    /// The epoch of its latest start.
    pub epoch: BrokerEpoch,
    /// The ids of its `log.dirs`.
    pub directories: Vec<DirectoryId>,
    /// Its `broker.rack`.
    pub rack: Option<String>,
    /// Its advertised endpoints, by listener name.
    pub endpoints: BTreeMap<String, Endpoint>,
}
