//! A test's turn with a cluster: its nodes, and their starts and ends.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use nix::sys::signal::Signal;

use super::broker::{Turn, empty_turn};
use super::eventually;
use super::node::{MachineLock, Node};

/// No timeout ends within a test, so a busy machine causes no failover, and each one that happens has another cause.
const SETTINGS: &[(&str, &str)] = &[
    ("ringmill.shards", "2"),
    ("broker.session.timeout.ms", "120000"),
    ("replica.lag.time.max.ms", "120000"),
    ("ringmill.hang.timeout.ms", "120000"),
    ("offsets.topic.num.partitions", "3"),
];

/// Nodes by their ids, each of two shards. Dropping this kills them and removes their files.
pub struct Cluster {
    nodes: BTreeMap<i32, Node>,
    brokers: Vec<i32>,
    voters: Vec<i32>,
    paused: BTreeSet<i32>,
    lock: MachineLock,
    _turn: Turn,
}

impl Cluster {
    /// The id of a dedicated controller.
    pub const CONTROLLER: i32 = 100;

    /// Nodes 1 to 3, running, each both a broker and a voter.
    pub fn combined(settings: &[(&str, &str)]) -> Self {
        Self::stopped(&[1, 2, 3], &[1, 2, 3], settings).started()
    }

    /// Running brokers numbered from 1, and a dedicated controller.
    pub fn of_brokers(count: i32, settings: &[(&str, &str)]) -> Self {
        Self::stopped(&Vec::from_iter(1..=count), &[Self::CONTROLLER], settings).started()
    }

    /// A cluster that has never run.
    pub fn stopped(brokers: &[i32], voters: &[i32], settings: &[(&str, &str)]) -> Self {
        let (turn, lock) = (empty_turn(), MachineLock::take());
        let nodes = brokers.iter().chain(voters).map(|id| (*id, Node::new(lock.clone()))).collect();
        let (brokers, voters) = (brokers.to_vec(), voters.to_vec());
        let mut cluster = Self { nodes, brokers, voters, paused: BTreeSet::new(), lock, _turn: turn };
        let founders = cluster.founders();
        for (id, node) in &mut cluster.nodes {
            enrol(node, *id, cluster.brokers.contains(id), cluster.voters.contains(id), &founders);
            node.set_all(settings);
        }
        cluster
    }

    #[track_caller]
    pub fn started(mut self) -> Self {
        self.boot(&Vec::from_iter(self.nodes.keys().copied()));
        self
    }

    /// One more broker, and a controller too if a voter has that id. It has never run, and the test looks after it.
    pub fn newcomer(&self, id: i32) -> Node {
        let mut node = Node::new(self.lock.clone());
        enrol(&mut node, id, true, self.voters.contains(&id), &self.founders());
        node
    }

    fn founders(&self) -> String {
        let founders = self.voters.iter().map(|id| format!("{id}@{}", self[*id].controller_address));
        founders.collect::<Vec<_>>().join(",")
    }

    /// Starts nodes together, and waits until they serve.
    #[track_caller]
    pub fn boot(&mut self, ids: &[i32]) {
        for id in ids {
            let command = self[*id].command();
            self[*id].launch(command);
        }
        for id in ids {
            self[*id].wait_until_ready();
        }
    }

    /// `kill -9` of nodes together.
    #[track_caller]
    pub fn kill(&mut self, ids: &[i32]) {
        for id in ids {
            self[*id].signal(Signal::SIGKILL);
        }
        for id in ids {
            self[*id].take_process().wait();
            self.paused.remove(id);
        }
    }

    /// Kills a broker, and empties its disk once the others have noticed.
    #[track_caller]
    pub fn wipe(&mut self, id: i32) {
        self.kill(&[id]);
        eventually("the broker is fenced", || !self.client().brokers().contains(&id));
        std::fs::remove_dir_all(self[id].data()).unwrap();
    }

    /// Freezes a node, whose connections stay open.
    #[track_caller]
    pub fn pause(&mut self, id: i32) {
        self[id].signal(Signal::SIGSTOP);
        self[id].process().wait_until_frozen();
        self.paused.insert(id);
    }

    #[track_caller]
    pub fn resume(&mut self, id: i32) {
        self[id].signal(Signal::SIGCONT);
        self.paused.remove(&id);
    }

    /// The brokers that can answer.
    pub fn live_brokers(&self) -> Vec<i32> {
        self.brokers.iter().copied().filter(|id| self[*id].is_running() && !self.paused.contains(id)).collect()
    }

    /// Where clients connect to each broker, whether it runs or not.
    pub fn addresses(&self) -> BTreeMap<i32, SocketAddr> {
        self.brokers.iter().map(|id| (*id, self[*id].address)).collect()
    }
}

fn enrol(node: &mut Node, id: i32, is_broker: bool, is_voter: bool, founders: &str) {
    let broker = is_broker.then(|| ("broker", format!("PLAINTEXT://{}", node.address)));
    let controller = is_voter.then(|| ("controller", format!("CONTROLLER://{}", node.controller_address)));
    let (roles, listeners): (Vec<_>, Vec<_>) = broker.into_iter().chain(controller).unzip();
    node.set("node.id", id).set("process.roles", roles.join(",")).set("controller.quorum.voters", founders);
    node.set("listeners", listeners.join(",")).unset("advertised.listeners").set_all(SETTINGS);
}

impl Index<i32> for Cluster {
    type Output = Node;

    #[track_caller]
    fn index(&self, id: i32) -> &Node {
        self.nodes.get(&id).expect("the cluster has that node")
    }
}

impl IndexMut<i32> for Cluster {
    #[track_caller]
    fn index_mut(&mut self, id: i32) -> &mut Node {
        self.nodes.get_mut(&id).expect("the cluster has that node")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.nodes.values_mut().for_each(Node::assert_not_dead);
        }
    }
}
