//! What the parts of one run share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ringmill_net::client::Topic;
use ringmill_rt::Signal;
use ringmill_wire::PartitionId;

use super::history::{PartitionHistory, Register, Tick};
use super::invariants::Invariants;
use super::moments::Moments;
use super::plan::{Kind, Plan, Promise};
use crate::harness::{Cluster, Scenario, millis};

pub struct Run {
    pub world: Scenario,
    pub cluster: Cluster,
    pub plan: Plan,
    pub invariants: Arc<Invariants>,
    pub moments: Moments,
    /// Those of deleted topics too.
    pub subjects: RefCell<Vec<Rc<Subject>>>,
    /// The group's committed offset.
    pub commits: RefCell<Register>,
    /// A config of the plain topic.
    pub config_changes: RefCell<Register>,
    /// Notified just before a fault, so that it finds requests in flight.
    pub stirred: Signal,
    pub is_healed: Cell<bool>,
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
        let (subjects, commits, config_changes, stirred, is_healed, clock) = Default::default();
        let world = world.clone();
        Self { world, cluster, plan, invariants, moments, subjects, commits, config_changes, stirred, is_healed, clock }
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
