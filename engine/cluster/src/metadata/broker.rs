//! A broker, as the cluster knows it.

use std::collections::BTreeMap;
use std::fmt;

use ringmill_wire::{BrokerId, DirectoryId};

/// Names one start of a broker. Each registration gets a higher epoch than any before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BrokerEpoch(pub i64);

/// Where a listener is to be found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// A host name, or an address without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The topic defaults in a broker's own file that the controller needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BrokerDefaults {
    /// `min.insync.replicas`.
    pub min_isr: u32,
    /// `unclean.leader.election.enable`.
    pub unclean_election: bool,
}

impl Default for BrokerDefaults {
    fn default() -> Self {
        Self { min_isr: 1, unclean_election: false }
    }
}

/// The configs that are set on brokers while they run.
#[derive(Clone, PartialEq, Eq)]
pub struct DynamicConfigs(pub BTreeMap<String, String>);

/// Some values are passwords, so only the keys are shown.
impl fmt::Debug for DynamicConfigs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// What a broker may be trusted with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerState {
    /// Starting, stopped or out of touch. It is in no ISR, and clients are not told of it.
    Fenced,
    /// It may lead, and join ISRs.
    Active,
    /// Stopping or hung. It leads only what no other replica can take, and is in no other ISR.
    Resigned,
}

impl BrokerState {
    /// Whether one registration can go from this state to `next`.
    pub fn may_become(self, next: Self) -> bool {
        use BrokerState::{Active, Fenced, Resigned};
        matches!((self, next), (Fenced, Active) | (Active, Fenced | Resigned) | (Resigned, Fenced | Active))
    }
}

/// What a broker says of itself when it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registration {
    /// Its `node.id`.
    pub id: BrokerId,
    /// Drawn at random by each start, which tells a repeated request from a restart.
    pub incarnation: u128,
    /// The ids of its `log.dirs`.
    pub directories: Vec<DirectoryId>,
    /// Its `broker.rack`.
    pub rack: Option<String>,
    /// Its advertised endpoints, by listener name.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// The name of the listener that other brokers replicate from.
    pub peer_listener: String,
    /// How many shards it runs.
    pub shards: u32,
    /// The topic defaults in its file.
    pub defaults: BrokerDefaults,
    /// The epoch under which it last stopped with every log synced, if it did.
    pub clean_epoch: Option<BrokerEpoch>,
    /// The epoch that the metadata shows for its id, if any. It keeps the delayed request of a start that has since
    /// died from displacing a later one.
    pub replaces: Option<BrokerEpoch>,
}

/// A registered broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    /// Its `node.id`.
    pub id: BrokerId,
    /// The epoch of its latest start.
    pub epoch: BrokerEpoch,
    /// What that start drew at random.
    pub incarnation: u128,
    /// What it may be trusted with.
    pub state: BrokerState,
    /// The ids of its `log.dirs`.
    pub directories: Vec<DirectoryId>,
    /// Its `broker.rack`.
    pub rack: Option<String>,
    /// Its advertised endpoints, by listener name.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// The name of the listener that other brokers replicate from.
    pub peer_listener: String,
    /// How many shards it runs.
    pub shards: u32,
    /// The topic defaults in its file.
    pub defaults: BrokerDefaults,
}

impl Broker {
    /// A broker that has just registered, and so is fenced.
    pub fn new(registration: Registration, epoch: BrokerEpoch) -> Self {
        let Registration { id, incarnation, directories, rack, endpoints, peer_listener, shards, defaults, .. } =
            registration;
        let state = BrokerState::Fenced;
        Self { id, epoch, incarnation, state, directories, rack, endpoints, peer_listener, shards, defaults }
    }

    /// Where other brokers replicate from it.
    pub fn peer_endpoint(&self) -> Option<&Endpoint> {
        self.endpoints.get(&self.peer_listener)
    }
}

/// A member of the quorum that keeps the metadata log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voter {
    /// Its `node.id`.
    pub node: BrokerId,
    /// The data directory that holds its metadata log.
    pub directory: DirectoryId,
    /// Its controller listener. A cluster of one may have none.
    pub endpoint: Option<Endpoint>,
}
