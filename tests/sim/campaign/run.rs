//! What the parts of one run share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ringmill_net::client::Topic;
use ringmill_rt::Signal;
use ringmill_wire::topic::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use ringmill_wire::{BrokerId, LeaderEpoch, PartitionId};

use super::history::{PartitionHistory, Register, Tick, TransactionHistory};
use super::invariants::Invariants;
use super::moments::Moments;
use super::plan::{Kind, Plan, Promise};
use super::workload::{AclHistory, Group};
use crate::harness::{Cluster, Scenario, millis};

pub struct Run {
    pub world: Scenario,
    pub cluster: Cluster,
    pub plan: Plan,
    pub invariants: Arc<Invariants>,
    pub moments: Moments,
    /// Those of deleted topics too.
    pub subjects: RefCell<Vec<Rc<Subject>>>,
    /// A group with no members, for which anyone commits offsets.
    pub readers: Group,
    /// The group of the plan.
    pub workers: Group,
    pub transactions: RefCell<TransactionHistory>,
    /// A config of the plain topic.
    pub config_changes: RefCell<Register>,
    pub acl_changes: RefCell<Vec<AclHistory>>,
    /// Notified just before a fault, so that it finds requests in flight.
    pub stirred: Signal,
    pub is_healed: Cell<bool>,
    pub has_clock_jumped: Cell<bool>,
    clock: Cell<Tick>,
}

/// A partition that clients work on.
pub struct Subject {
    pub topic: Topic,
    pub id: PartitionId,
    pub kind: Kind,
    pub history: RefCell<PartitionHistory>,
    /// From the first attempt to delete its topic.
    pub is_deleted: Cell<bool>,
}

impl Run {
    pub fn new(world: &Scenario) -> Self {
        let plan = Plan::choose(world);
        tracing::info!("{plan:?}");
        let settings: Vec<_> = plan.settings.iter().map(String::as_str).collect();
        let (cluster, moments) = (Cluster::stopped(world, &plan.nodes, &settings), Moments::default());
        let invariants = Arc::new(Invariants::new(plan.promise != Promise::Nothing, moments.clone()));
        cluster.set_observer(invariants.clone());
        Self {
            world: world.clone(),
            cluster,
            plan,
            invariants,
            moments,
            subjects: RefCell::default(),
            readers: Group::new("readers"),
            workers: Group::new("workers"),
            transactions: RefCell::default(),
            config_changes: RefCell::default(),
            acl_changes: RefCell::default(),
            stirred: Signal::default(),
            is_healed: Cell::new(false),
            has_clock_jumped: Cell::new(false),
            clock: Cell::new(0),
        }
    }

    /// The partition of `__consumer_offsets`.
    pub fn offsets_log(&self) -> PartitionId {
        self.only_partition(CONSUMER_OFFSETS)
    }

    /// The partition of `__transaction_state`, which exists if the plan has transactions.
    pub fn transactions_log(&self) -> PartitionId {
        self.only_partition(TRANSACTION_STATE)
    }

    fn only_partition(&self, topic: &str) -> PartitionId {
        PartitionId { topic: self.cluster.image().topic(topic).unwrap().id(), index: 0 }
    }

    /// A partition of the plain topic.
    pub fn plain(&self, index: i32) -> Rc<Subject> {
        self.subjects.borrow()[index as usize].clone()
    }

    /// By the newest metadata of any node.
    pub fn leader_of(&self, id: PartitionId) -> Option<BrokerId> {
        Some(self.invariants.ledger(id, |ledger| ledger.metadata().leader)).filter(|leader| *leader != BrokerId::NONE)
    }

    pub fn leader_epoch_of(&self, id: PartitionId) -> LeaderEpoch {
        self.invariants.ledger(id, |ledger| ledger.metadata().leader_epoch)
    }

    /// Whether a client should now do something awkward. None does once the cluster has healed.
    pub fn misbehaves(&self, odds: usize) -> bool {
        !self.is_healed.get() && self.world.one_in(odds)
    }

    pub fn is_lossless(&self) -> bool {
        self.plan.promise != Promise::Nothing
    }

    /// A number above all before it. It orders the clients' events, and makes their values unique.
    pub fn tick(&self) -> Tick {
        self.clock.set(self.clock.get() + 1);
        self.clock.get()
    }

    /// Whether `condition` comes true within `limit`.
    pub async fn happens(&self, limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
        let (deadline, mut step) = (self.world.rt.now() + limit, millis(1));
        while !condition() {
            if self.world.rt.now() >= deadline {
                return false;
            }
            self.world.sleep(step).await;
            step = (step * 2).min(millis(32));
        }
        true
    }
}
