//! What a seed chooses before its run begins.

use std::time::Duration;

use ringmill_wire::transaction::Protocol;

use super::faults::Fault;
use crate::harness::{NodePlan, Roles, Scenario, TWO_DIRS, millis};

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
const MEMBER_TIMEOUT_SESSIONS: u32 = 2;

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
    /// Only the group writes to it: one record for each that it reads from the plain topic.
    Output,
}

#[derive(Clone, Debug)]
pub struct TopicPlan {
    pub name: String,
    pub kind: Kind,
    pub partitions: i32,
    pub replicas: usize,
    pub configs: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupProtocol {
    Classic,
    /// KIP-848.
    Consumer,
}

/// A group that reads the plain topic.
#[derive(Clone, Debug)]
pub struct GroupPlan {
    /// The number of each member's transactional id and instance id. Two that share one fence each other.
    pub members: Vec<u64>,
    /// Each start of a member picks one.
    pub protocols: Vec<GroupProtocol>,
    pub is_static: bool,
    /// Otherwise its members write nothing, and commit their offsets outside transactions.
    pub has_output: bool,
}

#[derive(Debug)]
pub struct Plan {
    pub nodes: Vec<NodePlan>,
    pub settings: Vec<String>,
    pub promise: Promise,
    /// The first is plain.
    pub topics: Vec<TopicPlan>,
    /// The number of each transactional producer's id. Two that share one fence each other.
    pub writers: Vec<u64>,
    /// Each start of a transactional producer picks one.
    pub transaction_protocols: Vec<Protocol>,
    pub group: Option<GroupPlan>,
    /// Those of the coordinators' topics. With none, their segments are too large ever to be compacted.
    pub coordinator_configs: Vec<(&'static str, String)>,
    /// Whether replicas are moved between brokers, and between the two data directories that each then has.
    pub has_moves: bool,
    /// Whether requests are held against ACLs, which allow everything that the clients do.
    pub has_authorizer: bool,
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
        let group = (world.pick(0..5) < 2).then(|| GroupPlan::choose(world));
        let writers = match group {
            Some(_) => world.choose(&[vec![], vec![0]]),
            None => world.choose(&[vec![], vec![0], vec![0, 0], vec![0, 1]]),
        };
        let second = match group {
            Some(GroupPlan { has_output: true, .. }) => Kind::Output,
            _ if !writers.is_empty() && world.one_in(4) => Kind::Compacted,
            _ => world.choose(&[Kind::Compacted, Kind::Compacted, Kind::Trimmed, Kind::Expiring, Kind::Transient]),
        };
        let mut topics = Vec::from([Kind::Plain, second].map(|kind| TopicPlan::choose(world, kind, promise, brokers)));
        topics[0].partitions = if group.is_some() { 2 } else { world.choose(&[1, 1, 2]) };
        let session_timeout = millis(world.choose(&[300, 400, 600]));
        let (mut settings, has_moves) =
            (choose_settings(world, promise, brokers, session_timeout), world.pick(0..5) < 2);
        if has_moves {
            settings.extend(choose_move_settings(world));
            let throttled = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
            topics[0]
                .configs
                .extend(throttled.into_iter().filter(|_| world.one_in(2)).map(|key| (key, "*".to_owned())));
        }
        let has_authorizer = world.one_in(2);
        if has_authorizer {
            settings.push("authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".to_owned());
            settings.push("allow.everyone.if.no.acl.found=true".to_owned());
        }
        Self {
            settings,
            has_moves,
            has_authorizer,
            faults: Fault::choose_some(world),
            concurrent_faults: world.pick(2..4),
            fault_time: session_timeout * 8,
            pace: session_timeout / world.choose(&[2, 3, 5]),
            transaction_protocols: one_or_both(world, [Protocol::Explicit, Protocol::Implicit]),
            coordinator_configs: if world.one_in(2) { small_and_eager(world) } else { Vec::new() },
            nodes,
            promise,
            topics,
            writers,
            group,
            session_timeout,
        }
    }

    pub fn has_transactions(&self) -> bool {
        !self.writers.is_empty() || self.group.as_ref().is_some_and(|group| group.has_output)
    }

    /// How long a member may be silent, or keep a rebalance waiting.
    pub fn member_timeout(&self) -> Duration {
        self.session_timeout * MEMBER_TIMEOUT_SESSIONS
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
            Kind::Compacted => configs.extend(eager_compaction(world)),
            Kind::Expiring => configs.push(("retention.bytes", world.pick(0..2 * segment_bytes).to_string())),
            Kind::Plain | Kind::Trimmed | Kind::Transient | Kind::Output => {}
        }
        if world.one_in(6) {
            configs.push(("flush.messages", "1".to_owned()));
        }
        Self { name: format!("{kind:?}").to_lowercase(), kind, partitions: 1, replicas, configs }
    }
}

impl GroupPlan {
    fn choose(world: &Scenario) -> Self {
        Self {
            members: world.choose(&[vec![10, 11], vec![10, 11], vec![10, 11, 12], vec![10, 11, 10]]),
            protocols: one_or_both(world, [GroupProtocol::Classic, GroupProtocol::Consumer]),
            is_static: world.one_in(3),
            has_output: !world.one_in(5),
        }
    }
}

fn one_or_both<T: Copy>(world: &Scenario, [one, other]: [T; 2]) -> Vec<T> {
    world.choose(&[vec![one], vec![one], vec![other], vec![other], vec![one, other]])
}

fn eager_compaction(world: &Scenario) -> [(&'static str, String); 3] {
    [
        ("cleanup.policy", "compact".to_owned()),
        ("min.cleanable.dirty.ratio", "0.01".to_owned()),
        ("delete.retention.ms", world.choose(&[0, 0, 100]).to_string()),
    ]
}

fn small_and_eager(world: &Scenario) -> Vec<(&'static str, String)> {
    let segment_bytes = ("internal.segment.bytes", world.pick(2000..4000).to_string());
    eager_compaction(world).into_iter().chain([segment_bytes]).collect()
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
    let (transactions_replicas, transactions_min_isr) = choose_replicas(world, promise, brokers);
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
        format!("transaction.state.log.replication.factor={transactions_replicas}"),
        format!("transaction.state.log.min.isr={transactions_min_isr}"),
        "transaction.state.log.num.partitions=1".to_owned(),
        format!("offsets.commit.timeout.ms={}", world.choose(&[session_ms / 2, 5000])),
        format!("group.initial.rebalance.delay.ms={}", world.choose(&[0, 50])),
        format!("group.consumer.session.timeout.ms={}", (session_timeout * MEMBER_TIMEOUT_SESSIONS).as_millis()),
        "group.consumer.heartbeat.interval.ms=100".to_owned(),
        "group.consumer.min.heartbeat.interval.ms=1".to_owned(),
        "group.consumer.min.session.timeout.ms=1".to_owned(),
        "group.min.session.timeout.ms=1".to_owned(),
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

/// Rates at which a move takes about as long as a fault.
fn choose_move_settings(world: &Scenario) -> [String; 5] {
    [
        TWO_DIRS.to_owned(),
        format!("leader.imbalance.check.interval.seconds={}", world.choose(&[1, 300])),
        format!("leader.replication.throttled.rate={}", world.choose(&[30_000, 1 << 20])),
        format!("follower.replication.throttled.rate={}", world.choose(&[30_000, 1 << 20])),
        format!("replica.alter.log.dirs.io.max.bytes.per.second={}", world.choose(&[30_000, 1 << 30])),
    ]
}
