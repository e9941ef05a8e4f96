//! Moves records between the replicas of this shard's partitions and those of other nodes.
//!
//! A follower's shard opens one [`Link`] to each shard that leads any of its partitions, and that shard serves it as a
//! [`Feed`]. Positions flow one way and answers the other, and neither waits for the other. The decisions are those of
//! [`ringmill_cluster::replication`].

mod feed;
mod isr;
mod link;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use ringmill_cluster::Delta;
use ringmill_net::server::Budget;
use ringmill_rt::{Queue, Signal};
use ringmill_wire::{BrokerId, CurrentLeader, ErrorCode, PartitionId};

pub(crate) use self::feed::{Feed, Urgency};
pub(crate) use self::link::Link;
use self::link::Target;
use crate::Shard;
use crate::partition::Partition;

/// The links' own memory on each shard, so that a flood of client requests never holds replication up.
const RESERVE_BYTES: usize = 32 << 20;
/// How long a planned stop waits for followers to catch up. A follower that has died is fenced well within it.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(4);

pub(crate) struct Replication {
    budget: Budget,
    feeds: RefCell<Vec<Rc<Feed>>>,
    links: RefCell<BTreeMap<Target, Rc<Link>>>,
    /// The partitions that may have an ISR to propose.
    proposing: RefCell<BTreeMap<PartitionId, Weak<Partition>>>,
    proposed: Signal,
    /// A shard that has no replicated partition keeps no timer.
    has_begun: Cell<bool>,
    is_handing_over: Cell<bool>,
}

impl Default for Replication {
    fn default() -> Self {
        Self {
            budget: Budget::new(RESERVE_BYTES),
            feeds: RefCell::default(),
            links: RefCell::default(),
            proposing: RefCell::default(),
            proposed: Signal::default(),
            has_begun: Cell::new(false),
            is_handing_over: Cell::new(false),
        }
    }
}

impl Replication {
    pub(crate) fn is_handing_over(&self) -> bool {
        self.is_handing_over.get()
    }
}

impl Shard {
    fn begin_replication(self: &Rc<Self>) {
        if !self.replication.has_begun.replace(true) {
            self.rt().spawn(Queue::Replication, self.clone().review_periodically());
            self.rt().spawn(Queue::Replication, self.clone().send_proposals());
        }
    }

    /// How often each end of a link shows that it is alive.
    fn ping_interval(&self) -> Duration {
        (self.static_config().cluster.session_timeout.min(self.static_config().cluster.replica_socket_timeout) / 3)
            .max(Duration::from_millis(1))
    }

    /// Has the partitions that `delta` may concern take their roles from the latest metadata.
    pub(crate) async fn follow_roles(&self, delta: &Delta) {
        let follow = |id: PartitionId| {
            let hosted = self.partitions.borrow().get(&id).cloned();
            hosted.map(|hosted| hosted.into_iter().for_each(|partition| partition.follow_metadata())).is_some()
        };
        for id in self.own_changes(delta) {
            if follow(id) {
                self.report_soon(id);
            }
            self.rt().yield_if_needed().await;
        }
        for topic in &delta.removed {
            for index in 0..topic.partition_count {
                follow(PartitionId { topic: topic.id, index });
                self.rt().yield_if_needed().await;
            }
        }
        // A follower that has caught up may have been waiting for its broker to be let in.
        if delta.brokers_changed {
            for partition in self.online_partitions() {
                partition.follow_metadata();
                self.rt().yield_if_needed().await;
            }
        }
    }

    /// Holds appends back on every partition that another replica could lead, now and from now on. Ends once the ISRs
    /// have all that was written, or have been given long enough.
    pub(crate) async fn hand_over(&self) {
        self.replication.is_handing_over.set(true);
        let partitions = self.online_partitions();
        for partition in &partitions {
            partition.consider_handing_over(self);
            self.rt().yield_if_needed().await;
        }
        let replicated = async {
            for partition in &partitions {
                partition.handed_over().await;
                self.rt().yield_if_needed().await;
            }
        };
        if self.rt().timeout(HANDOVER_PATIENCE, replicated).await.is_none() {
            tracing::warn!(
                "some followers have not caught up in {HANDOVER_PATIENCE:?}, so records written with acks=1 may be lost"
            );
        }
    }

    /// What a client is told of a partition that this shard does not lead.
    pub(crate) fn absence(&self, id: PartitionId) -> ErrorCode {
        match self.latest_image().partition(id) {
            Some(_) => ErrorCode::NotLeaderOrFollower,
            None => ErrorCode::UnknownTopicOrPartition,
        }
    }

    /// Who leads, for an error that sends a client elsewhere. The client's own shard may not know yet.
    pub(crate) fn hint(&self, id: PartitionId, error: ErrorCode) -> Option<CurrentLeader> {
        if !matches!(error, ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch) {
            return None;
        }
        let image = self.latest_image();
        let state = image.partition(id).filter(|state| state.leader != BrokerId::NONE)?;
        Some(CurrentLeader { id: state.leader, epoch: state.leader_epoch })
    }
}
