//! Several nodes that form one cluster, and what can be seen of it from outside the protocol.

use std::rc::Rc;
use std::sync::Arc;

use ringmill_cluster::{Image, Partition};
use ringmill_net::client::Topic;
use ringmill_shard::ReplicaView;
use ringmill_wire::{BrokerId, PartitionId};

use super::broker::PORT;
use super::observations::Observations;
use super::{Broker, ClusterClient, Observer, Scenario};

const CONTROLLER_PORT: u16 = 9093;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roles {
    Combined,
    Controller,
    Broker,
}

/// One node of a cluster to be. Those with the controller role are its founders.
#[derive(Clone, Debug)]
pub struct NodePlan {
    pub roles: Roles,
    pub shards: usize,
    /// Each is `key=value`, such as `broker.rack=a`. They win over the cluster's.
    pub settings: Vec<String>,
}

impl NodePlan {
    pub fn new(roles: Roles, shards: usize) -> Self {
        Self { roles, shards, settings: Vec::new() }
    }

    pub fn with(mut self, setting: &str) -> Self {
        self.settings.push(setting.to_owned());
        self
    }
}

/// Nodes are numbered from 1, in the order of their plans. Clones are the same cluster.
#[derive(Clone)]
pub struct Cluster {
    pub world: Scenario,
    nodes: Rc<[(Broker, Roles)]>,
    observations: Observations,
}

impl Cluster {
    /// A ready cluster whose nodes are all both broker and controller. The seed picks their shard counts.
    pub async fn combined(world: &Scenario, nodes: usize, settings: &[&str]) -> Self {
        Self::of_roles(world, vec![Roles::Combined; nodes], settings).await
    }

    /// A ready cluster in which the brokers come first, and the controllers after them.
    pub async fn dedicated(world: &Scenario, brokers: usize, controllers: usize, settings: &[&str]) -> Self {
        let roles = [vec![Roles::Broker; brokers], vec![Roles::Controller; controllers]].concat();
        Self::of_roles(world, roles, settings).await
    }

    async fn of_roles(world: &Scenario, roles: Vec<Roles>, settings: &[&str]) -> Self {
        let plans: Vec<_> = roles.into_iter().map(|roles| NodePlan::new(roles, world.pick(1..4))).collect();
        let cluster = Self::stopped(world, &plans, settings);
        cluster.start().await;
        cluster
    }

    /// Machines whose nodes are yet to be started. They must be the first in their world.
    pub fn stopped(world: &Scenario, plans: &[NodePlan], settings: &[&str]) -> Self {
        let founders = plans.iter().zip(1..).filter(|(plan, _)| plan.roles != Roles::Broker);
        let voters: Vec<_> = founders.map(|(_, id)| format!("{id}@broker-{id}:{CONTROLLER_PORT}")).collect();
        let brokers = plans.iter().filter(|plan| plan.roles != Roles::Controller).count();
        let observations = Observations::default();
        let node = |(plan, id): (&NodePlan, i32)| {
            let clients = format!("PLAINTEXT://broker-{id}:{PORT}");
            let peers = format!("CONTROLLER://broker-{id}:{CONTROLLER_PORT}");
            let (roles, listeners) = match plan.roles {
                Roles::Combined => ("broker,controller", format!("{clients},{peers}")),
                Roles::Controller => ("controller", peers),
                Roles::Broker => ("broker", clients),
            };
            let own = [
                format!("process.roles={roles}"),
                format!("listeners={listeners}"),
                "controller.listener.names=CONTROLLER".to_owned(),
                format!("controller.quorum.voters={}", voters.join(",")),
                "offsets.topic.num.partitions=2".to_owned(),
                format!("offsets.topic.replication.factor={}", brokers.clamp(1, 3)),
                "transaction.state.log.num.partitions=2".to_owned(),
                format!("transaction.state.log.replication.factor={}", brokers.clamp(1, 3)),
                format!("transaction.state.log.min.isr={}", brokers.div_ceil(2).clamp(1, 2)),
            ];
            let all = own.iter().map(String::as_str).chain(settings.iter().copied());
            let all: Vec<_> = all.chain(plan.settings.iter().map(String::as_str)).collect();
            let node = world.stopped_broker(plan.shards, &all);
            assert_eq!(node.id, BrokerId(id), "the world has other nodes");
            node.set_watcher(observations.watcher(node.id));
            (node, plan.roles)
        };
        Self { world: world.clone(), nodes: plans.iter().zip(1..).map(node).collect(), observations }
    }

    /// Starts every node that does not run, all at once, and waits until they are ready.
    pub async fn start(&self) {
        self.nodes().filter(|node| !node.is_running()).for_each(Broker::launch);
        for node in self.nodes() {
            assert!(node.becomes_ready().await, "the machine died while node {} started", node.id);
        }
    }

    pub fn node(&self, id: BrokerId) -> &Broker {
        &self.nodes[id.0 as usize - 1].0
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Broker> {
        self.nodes.iter().map(|(node, _)| node)
    }

    /// The nodes with the broker role.
    pub fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.nodes.iter().filter(|(_, roles)| *roles != Roles::Controller).map(|(node, _)| node)
    }

    /// The nodes with the controller role.
    pub fn voters(&self) -> impl Iterator<Item = &Broker> {
        self.nodes.iter().filter(|(_, roles)| *roles != Roles::Broker).map(|(node, _)| node)
    }

    /// Silences the links between a node and every other. Clients still reach it.
    pub fn isolate(&self, id: BrokerId) {
        let others = self.nodes().filter(|other| other.id != id);
        others.for_each(|other| self.world.sim.partition(&self.node(id).machine, &other.machine));
    }

    pub fn client(&self) -> ClusterClient {
        ClusterClient::new(&self.world, self.brokers().cloned().collect())
    }

    pub fn set_observer(&self, observer: Arc<dyn Observer>) {
        self.observations.lock().observer = Some(observer);
    }

    /// The newest metadata that any node has published.
    pub fn image(&self) -> Image {
        self.observations.lock().newest.as_ref().map(|delta| delta.image.clone()).unwrap_or_default()
    }

    /// The metadata that one node published last.
    pub fn image_at(&self, id: BrokerId) -> Image {
        self.observations.lock().images.get(&id).cloned().unwrap_or_default()
    }

    /// A partition as the newest metadata has it: its leader, ISR, ELR and epochs.
    pub fn partition(&self, topic: &Topic, index: i32) -> Partition {
        self.image().partition(PartitionId { topic: topic.id, index }).expect("the partition exists").clone()
    }

    /// What a node's replica last said of itself. A node's death leaves this as it was.
    pub fn replica(&self, id: BrokerId, topic: &Topic, index: i32) -> Option<ReplicaView> {
        self.observations.lock().replicas.get(&(id, PartitionId { topic: topic.id, index })).cloned()
    }

    /// Waits until every replica of a partition is in its ISR.
    pub async fn until_in_sync(&self, topic: &Topic, index: i32) {
        self.until("the ISR is full", topic, index, |partition| partition.isr.len() == partition.replicas.len()).await;
    }

    /// Waits until the newest metadata of a partition meets `condition`.
    pub async fn until(&self, what: &str, topic: &Topic, index: i32, condition: impl Fn(&Partition) -> bool) {
        self.world.until(what, || condition(&self.partition(topic, index))).await;
    }
}
