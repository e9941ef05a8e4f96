//! The node's place in its cluster, and the clocks of failure detection and replication.

use std::time::Duration;

use super::listeners::CONTROLLER_NAMES;
use super::quorum::{QuorumAddress, Roles};
use super::settings::Settings;
use crate::keys::RACK_AWARE_SELECTOR;
use crate::message::Notice;

pub(crate) const HEARTBEAT_INTERVAL: &str = "broker.heartbeat.interval.ms";
pub(crate) const SESSION_TIMEOUT: &str = "broker.session.timeout.ms";
pub(super) const OFFSETS_REPLICAS: &str = "offsets.topic.replication.factor";
pub(super) const ONE_OFFSETS_REPLICA: &str =
    "while there is one node, the offsets topic gets one replica; Kafka would serve no group";
const DEFAULT_REPLICAS: &str = "default.replication.factor";
const MIN_ISR: &str = "min.insync.replicas";

/// What a node is to its cluster, and how it deals with the other nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterConfig {
    /// Whether `process.roles` holds `broker`.
    pub is_broker: bool,
    /// Whether `process.roles` holds `controller`.
    pub is_controller: bool,
    /// `controller.quorum.voters`, or else `controller.quorum.bootstrap.servers`. Empty if the node founds its cluster
    /// alone: neither key is set, or the list names this node and no other.
    pub founders: Vec<QuorumAddress>,
    /// The name of the listener that followers connect to. `None` only without the broker role.
    pub inter_broker_listener: Option<String>,
    /// The name of the listener that the quorum uses: the first of `controller.listener.names`, or else `CONTROLLER`.
    pub controller_listener: String,
    /// Whether the offsets topic gets one replica, whatever it should have, if no other broker has joined by then.
    pub may_have_one_offsets_replica: bool,
    /// `controller.quorum.auto.join.enable`.
    pub auto_join: bool,
    /// `broker.heartbeat.interval.ms`.
    pub heartbeat_interval: Duration,
    /// `broker.session.timeout.ms`.
    pub session_timeout: Duration,
    /// `controller.quorum.election.timeout.ms`.
    pub election_timeout: Duration,
    /// `initial.broker.registration.timeout.ms`.
    pub registration_timeout: Duration,
    /// `request.timeout.ms`.
    pub request_timeout: Duration,
    /// `controlled.shutdown.enable`.
    pub controlled_shutdown: bool,
    /// `leader.imbalance.check.interval.seconds`, unless `auto.leader.rebalance.enable` is false.
    pub leader_rebalance_interval: Option<Duration>,
    /// `leader.imbalance.per.broker.percentage`.
    pub leader_imbalance_percent: u32,
    /// `replica.lag.time.max.ms`.
    pub replica_lag_time_max: Duration,
    /// `replica.fetch.max.bytes`. It may be zero.
    pub replica_fetch_max_bytes: usize,
    /// `replica.fetch.response.max.bytes`. It may be zero.
    pub replica_fetch_response_max_bytes: usize,
    /// `replica.socket.timeout.ms`.
    pub replica_socket_timeout: Duration,
    /// Whether `replica.selector.class` is Kafka's `RackAwareReplicaSelector`.
    pub rack_aware_reads: bool,
    /// `ringmill.hang.timeout.ms`.
    pub hang_timeout: Duration,
}

impl ClusterConfig {
    pub(super) fn new(
        settings: &Settings,
        roles: Roles,
        founders: Vec<QuorumAddress>,
        inter_broker_listener: Option<String>,
        has_controller_listener: bool,
    ) -> Self {
        let value = |name| settings.value(name);
        let millis = |name| Duration::from_millis(value(name).number());
        let (mut heartbeat_interval, mut session_timeout) = (millis(HEARTBEAT_INTERVAL), millis(SESSION_TIMEOUT));
        // A file written for Kafka may set one of the two and count on Kafka's default for the other.
        match (settings.get(HEARTBEAT_INTERVAL), settings.get(SESSION_TIMEOUT)) {
            (Some(_), None) => session_timeout = session_timeout.max(heartbeat_interval * 9 / 2),
            (None, Some(_)) => {
                heartbeat_interval = (session_timeout / 5).clamp(Duration::from_millis(1), heartbeat_interval);
            }
            _ => {}
        }
        let controller_name = value(CONTROLLER_NAMES).list().first().map(|name| name.to_ascii_uppercase());
        let selector = settings.explicit("replica.selector.class");
        // Others can join a node that has a controller listener, and a file that asks for replicas expects them to.
        let awaits_others = has_controller_listener && settings.get(OFFSETS_REPLICAS).is_some();
        Self {
            may_have_one_offsets_replica: roles.is_broker && founders.is_empty() && !awaits_others,
            is_broker: roles.is_broker,
            is_controller: roles.is_controller,
            founders,
            inter_broker_listener,
            controller_listener: controller_name.unwrap_or_else(|| "CONTROLLER".to_owned()),
            auto_join: value("controller.quorum.auto.join.enable").boolean(),
            heartbeat_interval,
            session_timeout,
            election_timeout: millis("controller.quorum.election.timeout.ms"),
            registration_timeout: millis("initial.broker.registration.timeout.ms"),
            request_timeout: millis("request.timeout.ms"),
            controlled_shutdown: value("controlled.shutdown.enable").boolean(),
            leader_rebalance_interval: value("auto.leader.rebalance.enable").boolean().then(|| {
                Duration::from_secs(
                    value("leader.imbalance.check.interval.seconds").number::<u64>().min(u32::MAX.into()),
                )
            }),
            leader_imbalance_percent: value("leader.imbalance.per.broker.percentage").number(),
            replica_lag_time_max: millis("replica.lag.time.max.ms"),
            replica_fetch_max_bytes: value("replica.fetch.max.bytes").number(),
            replica_fetch_response_max_bytes: value("replica.fetch.response.max.bytes").number(),
            replica_socket_timeout: millis("replica.socket.timeout.ms"),
            rack_aware_reads: selector.is_some_and(|class| class.text() == RACK_AWARE_SELECTOR),
            hang_timeout: millis("ringmill.hang.timeout.ms"),
        }
    }

    /// Whether the file describes a whole cluster by itself. Other nodes may still join it.
    pub(super) fn is_cluster_of_one(&self) -> bool {
        self.is_broker && self.founders.is_empty()
    }

    /// Settings that work, but protect less than they seem to.
    pub(super) fn cautions(&self, settings: &Settings) -> Vec<Notice> {
        let number = |name| settings.value(name).number::<i64>();
        let mut cautions = Vec::new();
        if self.heartbeat_interval * 3 > self.session_timeout {
            let message = format_args!(
                "{SESSION_TIMEOUT} is {}, so a late heartbeat or two make a healthy broker pass for dead; keep the \
                 interval under a third of it",
                self.session_timeout.as_millis()
            );
            cautions.extend(settings.caution(HEARTBEAT_INTERVAL, message));
        }
        if self.is_cluster_of_one() {
            if number(DEFAULT_REPLICAS) > 1 {
                let message = "while there is one node, only a topic that asks for one replica can be created";
                cautions.extend(settings.caution(DEFAULT_REPLICAS, message));
            }
            if number(OFFSETS_REPLICAS) > 1 && self.may_have_one_offsets_replica {
                cautions.extend(settings.caution(OFFSETS_REPLICAS, ONE_OFFSETS_REPLICA));
            }
        } else if number(DEFAULT_REPLICAS) >= 3 && number(MIN_ISR) == 1 {
            let message = format_args!(
                "with {MIN_ISR} at 1, acks=all is answered when the leader alone has the records; set it to 2"
            );
            cautions.extend(settings.caution(MIN_ISR, message).or(settings.caution(DEFAULT_REPLICAS, message)));
        }
        cautions
    }
}
