//! What a seed chooses before its run begins.

use std::time::Duration;

use super::faults::Fault;
use crate::harness::{NodePlan, Roles, Scenario, millis};

/// How many nodes are combined, dedicated controllers, and observing brokers.
const TOPOLOGIES: [(usize, usize, usize); 16] = [
    (3, 0, 0),
    (3, 0, 0),
    (3, 0, 0),
    (3, 0, 0),
    (3, 0, 1),
    (0, 1, 2),
    (0, 1, 2),
    (0, 1, 3),
    (0, 1, 3),
    (0, 1, 3),
    (0, 1, 4),
    (0, 3, 2),
    (2, 1, 1),
    (1, 0, 2),
    (5, 0, 0),
    (1, 0, 0),
];
const RACKS: [&str; 2] = ["east", "west"];

/// What the cluster is configured to survive with no loss. The faults stay within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Any number of dead processes.
    Crashes,
    /// Also the loss of data on this many brokers at a time, which is one below every minimum ISR.
    Losses(usize),
    /// Also the loss of power everywhere, since `flush.messages` is 1.
    PowerCuts,
    /// Elections are unclean and power fails freely. Records may be lost, but the replicas must still converge.
    Nothing,
}

/// What happens to a topic's records once they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Compacted,
    /// DeleteRecords moves its start.
    Trimmed,
    /// Retention moves its start.
    Expiring,
    /// It is deleted and created again, over and over.
    Transient,
}

#[derive(Clone, Debug)]
pub struct TopicPlan {
    pub name: String,
    pub kind: Kind,
    pub partitions: i32,
    pub replicas: usize,
    pub configs: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Plan {
    pub nodes: Vec<NodePlan>,
    pub settings: Vec<String>,
    pub promise: Promise,
    /// The first is plain.
    pub topics: Vec<TopicPlan>,
    /// A run with few kinds of fault gets deeper into each than one with all.
    pub faults: Vec<Fault>,
    /// How many go on at once, at most.
    pub concurrent_faults: usize,
    pub fault_time: Duration,
    pub session_timeout: Duration,
    /// A producer's longest pause.
    pub pace: Duration,
}

impl Plan {
    pub fn choose(world: &Scenario) -> Self {
        let nodes = choose_nodes(world);
        let brokers = nodes.iter().filter(|node| node.roles != Roles::Controller).count();
        let promise = match world.pick(0..12) {
            0 => Promise::Nothing,
            1..4 => Promise::PowerCuts,
            4 if brokers > 2 => Promise::Losses(2),
            4..8 if brokers > 1 => Promise::Losses(1),
            _ => Promise::Crashes,
        };
        let second = world.choose(&[Kind::Compacted, Kind::Compacted, Kind::Trimmed, Kind::Expiring, Kind::Transient]);
        let topics = [Kind::Plain, second].map(|kind| TopicPlan::choose(world, kind, promise, brokers)).into();
        let session_timeout = millis(world.choose(&[300, 400, 600]));
        Self {
            settings: choose_settings(world, promise, brokers, session_timeout),
            faults: Fault::choose_some(world),
            concurrent_faults: world.pick(2..4),
            fault_time: session_timeout * 8,
            pace: session_timeout / world.choose(&[2, 3, 5]),
            nodes,
            promise,
            topics,
            session_timeout,
        }
    }

    pub fn any_rack(world: &Scenario) -> &'static str {
        world.choose(&RACKS)
    }
}

impl TopicPlan {
    fn choose(world: &Scenario, kind: Kind, promise: Promise, brokers: usize) -> Self {
        let (replicas, min_isr) = choose_replicas(world, promise, brokers);
        let segment_bytes = if kind == Kind::Compacted { world.pick(400..700) } else { world.pick(1000..8000) };
        let mut configs = vec![
            ("min.insync.replicas", min_isr.to_string()),
            ("internal.segment.bytes", segment_bytes.to_string()),
            ("index.interval.bytes", world.choose(&[0, 300, 4096]).to_string()),
            ("file.delete.delay.ms", world.choose(&[0, 60_000]).to_string()),
        ];
        match kind {
            Kind::Compacted => configs.extend([
                ("cleanup.policy", "compact".to_owned()),
                ("min.cleanable.dirty.ratio", "0.01".to_owned()),
                ("delete.retention.ms", world.choose(&[0, 0, 100]).to_string()),
            ]),
            Kind::Expiring => configs.push(("retention.bytes", world.pick(0..2 * segment_bytes).to_string())),
            Kind::Plain | Kind::Trimmed | Kind::Transient => {}
        }
        if world.one_in(6) {
            configs.push(("flush.messages", "1".to_owned()));
        }
        let partitions = if kind == Kind::Plain { world.choose(&[1, 1, 2]) } else { 1 };
        Self { name: format!("{kind:?}").to_lowercase(), kind, partitions, replicas, configs }
    }
}

fn choose_nodes(world: &Scenario) -> Vec<NodePlan> {
    let (combined, controllers, observers) = world.choose(&TOPOLOGIES);
    let roles = [vec![Roles::Combined; combined], vec![Roles::Broker; observers], vec![Roles::Controller; controllers]];
    let node = |roles| {
        NodePlan::new(roles, world.choose(&[1, 1, 2, 3])).with(&format!("broker.rack={}", Plan::any_rack(world)))
    };
    roles.concat().into_iter().map(node).collect()
}

/// A replication factor, and a minimum ISR that keeps the promise.
fn choose_replicas(world: &Scenario, promise: Promise, brokers: usize) -> (usize, usize) {
    let least = if let Promise::Losses(losses) = promise { losses + 1 } else { 1 };
    let replicas = world.choose(&[1, 2, 2, 3, 3, 3, 3, 4, 4]).clamp(least, brokers);
    (replicas, world.choose(&[1, 1, 2, 2, 2, 3]).clamp(least, replicas))
}

/// Short timeouts, so that a few seconds hold many elections, and tiny limits.
fn choose_settings(world: &Scenario, promise: Promise, brokers: usize, session_timeout: Duration) -> Vec<String> {
    let (offsets_replicas, min_isr) = choose_replicas(world, promise, brokers);
    let session_ms = session_timeout.as_millis();
    let mut settings = vec![
        format!("broker.session.timeout.ms={session_ms}"),
        format!("broker.heartbeat.interval.ms={}", session_ms / 3),
        format!("controller.quorum.election.timeout.ms={session_ms}"),
        format!("replica.lag.time.max.ms={}", session_ms * world.choose(&[1, 2, 4]) / 2),
        format!("replica.socket.timeout.ms={}", session_ms * world.choose(&[2, 6])),
        format!("replica.fetch.max.bytes={}", world.choose(&[0, 500, 1 << 20])),
        format!("replica.fetch.response.max.bytes={}", world.choose(&[300, 1 << 20])),
        format!("ringmill.hang.timeout.ms={}", world.choose(&[session_ms, 5000, 5000, 5000])),
        format!("ringmill.move.interval.ms={}", world.choose(&[-1, 200, 1000])),
        format!("log.flush.offset.checkpoint.interval.ms={}", world.choose(&[700, 60_000])),
        format!("min.insync.replicas={min_isr}"),
        format!("offsets.topic.replication.factor={offsets_replicas}"),
        "offsets.topic.num.partitions=1".to_owned(),
        "log.retention.check.interval.ms=200".to_owned(),
        "log.cleaner.backoff.ms=100".to_owned(),
        "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector".to_owned(),
    ];
    match promise {
        Promise::PowerCuts => settings.push("log.flush.interval.messages=1".to_owned()),
        Promise::Nothing => settings.push("unclean.leader.election.enable=true".to_owned()),
        Promise::Crashes | Promise::Losses(_) => {}
    }
    settings
}
