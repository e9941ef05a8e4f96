//! The cluster, as a client of one listener is told of it.

use std::collections::BTreeMap;
use std::rc::Rc;

use ringmill_cluster::{Broker, BrokerState, Image, Partition, Topic};
use ringmill_shard::Shard;
use ringmill_wire::{BrokerId, NodeEndpoint, PartitionId, messages};

use super::{Client, text};

/// Topics and partitions exist once this node can serve them. Brokers, leaders and ISRs are the newest that it knows,
/// so that a disk which is slow to open a log holds back no news of a failover.
pub(super) struct View {
    pub(super) shown: Rc<Image>,
    pub(super) latest: Rc<Image>,
    /// The brokers that are not fenced and have the client's listener.
    live: BTreeMap<BrokerId, NodeEndpoint>,
}

impl View {
    pub(super) fn of(client: &Client<'_>) -> Self {
        Self::new(&client.server.shard, client.listener)
    }

    pub(super) fn new(shard: &Shard, listener: &str) -> Self {
        let latest = shard.latest_image();
        let live = latest.brokers().filter(|broker| is_live(broker)).filter_map(|broker| endpoint(broker, listener));
        let live = live.map(|endpoint| (endpoint.id, endpoint)).collect();
        Self { shown: shard.image(), latest, live }
    }

    pub(super) fn brokers(&self) -> impl Iterator<Item = &NodeEndpoint> {
        self.live.values()
    }

    pub(super) fn broker(&self, id: BrokerId) -> Option<&NodeEndpoint> {
        self.live.get(&id)
    }

    pub(super) fn reaches(&self, id: BrokerId) -> bool {
        self.live.contains_key(&id)
    }

    /// Where admin clients are to send their requests. Any broker passes them on; the active controller saves the hop.
    pub(super) fn controller(&self, shard: &Shard) -> BrokerId {
        let choices = shard.controller_id().into_iter().chain([shard.node_id()]).chain(self.live.keys().copied());
        let has_resigned = |id: &BrokerId| !self.latest.is_active(*id);
        choices.filter(|id| self.reaches(*id)).min_by_key(has_resigned).unwrap_or(BrokerId::NONE)
    }

    /// One partition of a topic that is shown.
    pub(super) fn partition<'a>(&'a self, topic: &'a Topic, index: i32) -> Option<&'a Partition> {
        let shown = topic.partition(index)?;
        Some(self.latest.partition(PartitionId { topic: topic.id(), index }).unwrap_or(shown))
    }

    /// All of them.
    pub(super) fn partitions<'a>(&'a self, topic: &'a Topic) -> impl Iterator<Item = (i32, &'a Partition)> {
        self.latest.topic_by_id(topic.id()).unwrap_or(topic).partitions().take(topic.partition_count() as usize)
    }

    /// The partition's leader, if the client can reach it.
    pub(super) fn leader(&self, partition: &Partition) -> BrokerId {
        if self.reaches(partition.leader) { partition.leader } else { BrokerId::NONE }
    }

    /// The replicas that the client cannot reach, or whose log has failed.
    pub(super) fn offline_replicas(&self, partition: &Partition) -> Vec<messages::BrokerId> {
        broker_ids(partition.replicas.iter().filter(|id| !self.reaches(**id) || partition.offline.contains(id)))
    }
}

/// A broker that has resigned still leads what no other can take, so it counts.
pub(super) fn is_live(broker: &Broker) -> bool {
    broker.state != BrokerState::Fenced
}

pub(super) fn endpoint(broker: &Broker, listener: &str) -> Option<NodeEndpoint> {
    let (id, endpoint) = (broker.id, broker.endpoints.get(listener)?);
    Some(NodeEndpoint { id, host: text(&endpoint.host), port: endpoint.port, rack: broker.rack.as_deref().map(text) })
}

pub(super) fn broker_ids<'a>(ids: impl IntoIterator<Item = &'a BrokerId>) -> Vec<messages::BrokerId> {
    ids.into_iter().map(|id| id.0.into()).collect()
}
