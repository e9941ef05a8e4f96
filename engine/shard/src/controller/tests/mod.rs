//! Controller shards on simulated machines. Each node has just enough of a broker to be registered and fenced.

mod damage;
mod failover;
mod faults;
mod founding;
mod node;
mod serving;
mod snapshots;
mod storms;
mod strangers;
mod voters;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use ringmill_cluster::{
    BrokerState, ControllerRequest, ControllerResponse, Image, NewTopic, QuorumRequest, QuorumResponse, QuorumStatus,
};
use ringmill_rt::sim::Sim;
use ringmill_wire::{BrokerId, ErrorCode};

use self::node::{DIR, History, LOG, Node};
use super::{ControllerError, store};

const COMBINED: &str = "broker,controller";
const CONTROLLER: &str = "controller";
const BROKER: &str = "broker";

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Nodes that are numbered from 1, and live on the machines `n1`, `n2` and so on.
struct Cluster {
    sim: Rc<Sim>,
    nodes: Vec<Node>,
    /// The founders, as `controller.quorum.bootstrap.servers` gives them.
    servers: String,
    history: History,
}

impl Cluster {
    /// Those with the controller role are the founders.
    fn stopped(seed: u64, roles: &[&str]) -> Self {
        let founders = roles.iter().zip(1..).filter(|(role, _)| **role != BROKER);
        let servers = founders.map(|(_, id)| format!("n{id}:9093")).collect::<Vec<_>>().join(",");
        let mut cluster = Self { sim: Sim::new(seed).into(), nodes: Vec::new(), servers, history: History::default() };
        roles.iter().for_each(|role| _ = cluster.add(role));
        cluster
    }

    fn running(seed: u64, roles: &[&str]) -> Self {
        let cluster = Self::stopped(seed, roles);
        cluster.nodes.iter().for_each(Node::launch);
        cluster.until_whole();
        cluster
    }

    /// A machine whose node is no founder, and is yet to be launched.
    fn add(&mut self, role: &str) -> Node {
        let node = Node::new(&self.sim, self.nodes.len() as u8 + 1, role, &self.servers, self.history.clone());
        self.nodes.push(node.clone());
        node
    }

    fn running_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_running())
    }

    fn others<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(|other| other.machine.ip() != node.machine.ip())
    }

    fn isolate(&self, node: &Node) {
        self.others(node).for_each(|other| self.sim.partition(&node.machine, &other.machine));
    }

    /// How long it took.
    #[track_caller]
    fn until(&self, what: &str, condition: impl FnMut() -> bool) -> Duration {
        let start = self.sim.elapsed();
        assert!(self.sim.run_until(secs(60), condition), "seed {}: waited in vain until {what}", self.sim.seed());
        self.sim.elapsed() - start
    }

    /// Waits until every running node serves, follows the same controller, and shows the others as active.
    #[track_caller]
    fn until_whole(&self) {
        self.until("the cluster is whole", || {
            let controller = self.running_nodes().next().and_then(Node::controller);
            let is_active = |at: &Node, of: &Node| !of.is_broker() || at.state_of(of) == Some(BrokerState::Active);
            self.running_nodes().all(|node| node.is_ready() && node.controller() == controller && controller.is_some())
                && self.running_nodes().all(|at| self.running_nodes().all(|of| is_active(at, of)))
        });
    }

    /// The node that is the controller by its own account.
    #[track_caller]
    fn controller(&self) -> &Node {
        let find = || self.running_nodes().find(|node| node.controller() == Some(node.id()));
        self.until("there is a controller", || find().is_some());
        find().unwrap()
    }

    fn follower(&self) -> &Node {
        self.others(self.controller()).find(|node| node.is_running() && node.has_vote()).unwrap()
    }

    fn describe(&self) -> QuorumStatus {
        match self.running_nodes().last().unwrap().ask_quorum(QuorumRequest::Describe) {
            QuorumResponse::Describe(status) => status,
            other => panic!("nobody asked for {other:?}"),
        }
    }

    fn voters(&self) -> Vec<i32> {
        self.describe().voters.iter().map(|voter| voter.node.0).collect()
    }

    /// Creates a topic through one node, and waits until all show it.
    #[track_caller]
    fn assert_works(&self, name: &str) {
        self.running_nodes().last().unwrap().create(name);
        self.until("all show the topic", || self.running_nodes().all(|node| node.image().topic(name).is_some()));
    }

    /// How long it takes until every other running node shows `broker` as fenced.
    #[track_caller]
    fn until_fenced(&self, broker: &Node) -> Duration {
        let shows = |node: &Node| !node.is_running() || node.state_of(broker) == Some(BrokerState::Fenced);
        self.until("the broker is fenced", || self.others(broker).all(shows))
    }
}

fn create(name: &str) -> ControllerRequest {
    ControllerRequest::CreateTopics { topics: vec![NewTopic::with_defaults(name)], validate_only: false }
}

/// A request whose records make a checkpoint due.
fn create_bulky(prefix: &str) -> ControllerRequest {
    let value = "0".repeat(32_000);
    let topic = |n| NewTopic {
        configs: vec![("retention.ms".into(), Some(value.clone()))],
        ..NewTopic::with_defaults(format!("{prefix}-{n}"))
    };
    let topics = (0..=store::MIN_APPENDED_BYTES / value.len()).map(topic).collect();
    ControllerRequest::CreateTopics { topics, validate_only: false }
}

fn is_created(response: &ControllerResponse) -> bool {
    matches!(response, ControllerResponse::CreateTopics(topics) if topics.iter().all(|topic| topic.result.is_ok()))
}

#[track_caller]
fn assert_explains(error: &ControllerError, cause: &str, cure: &str) {
    assert!(error.to_string().contains(cause) && error.help().contains(cure), "{error}\n  help: {}", error.help());
}
