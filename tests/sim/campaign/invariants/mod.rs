//! What must hold after every change on every node, checked through the nodes' watchers.

mod ledger;
mod lineage;
mod metadata;
mod served;
mod tests;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ringmill_cluster::Delta;
use ringmill_shard::ReplicaView;
use ringmill_wire::{BrokerId, PartitionId};

pub use self::ledger::Ledger;
use self::metadata::MetadataLog;
use super::moments::{Moment, Moments, State};
use crate::harness::Observer;

/// The rule that was broken.
pub type Verdict = Result<(), String>;

/// Ends the check with this message, unless the condition holds.
macro_rules! demand {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}
use demand;

pub struct Invariants {
    /// Whether the faults stay within what the cluster promises to survive.
    is_lossless: bool,
    moments: Moments,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    metadata: MetadataLog,
    ledgers: BTreeMap<PartitionId, Ledger>,
}

impl Invariants {
    pub fn new(is_lossless: bool, moments: Moments) -> Self {
        Self { is_lossless, moments, known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn ledger<T>(&self, id: PartitionId, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.known().ledgers[&id])
    }

    /// Fails the run unless something that a client was told passes `check`.
    pub fn check(&self, id: PartitionId, check: impl FnOnce(&Ledger) -> Verdict) {
        self.ledger(id, |ledger| ledger.enforce(check(ledger)));
    }

    /// The node that was first to learn of the latest metadata, which the active controller nearly always is.
    pub fn likely_controller(&self) -> BrokerId {
        self.known().metadata.first_to_know
    }

    fn publish(&self, id: PartitionId, ledger: &mut Ledger) {
        for (state, node, peer) in ledger.noticed.drain(..) {
            self.moments.push(Moment { state, node, peer, partition: Some(id) });
        }
    }
}

impl Observer for Invariants {
    fn replica(&self, node: BrokerId, view: &ReplicaView) {
        let Known { metadata, ledgers } = &mut *self.known();
        let ledger = ledgers.get_mut(&view.id).expect("a replica exists only once its partition is committed");
        if ledger.view(node) != Some(view) {
            tracing::info!("{} {}", ledger.name, ledger::describe(view));
            let verdict = ledger.handle_view(node, view);
            ledger.enforce(verdict.and_then(|()| ledger.check_members(|node| metadata.trusted_epoch(node))));
            self.publish(view.id, ledger);
        }
    }

    fn metadata(&self, node: BrokerId, delta: &Delta) {
        let Known { metadata, ledgers } = &mut *self.known();
        let mut note = |state: State, node| self.moments.note(state, node);
        metadata.handle_delta(node, delta, &mut note).unwrap_or_else(|broken| panic!("{broken}"));
        for &(id, _) in &delta.partitions {
            let (topic, partition) = (delta.image.topic_by_id(id.topic).unwrap(), delta.image.partition(id).unwrap());
            let name = format!("{}-{}", topic.name(), id.index);
            let is_compacted = topic.configs().get("cleanup.policy").is_some_and(|policy| policy == "compact");
            let ledger =
                ledgers.entry(id).or_insert_with(|| Ledger::new(name, partition, is_compacted, self.is_lossless));
            let verdict = ledger.handle_metadata(partition, |node| delta.image.broker(node).unwrap().epoch);
            ledger.enforce(verdict);
            self.publish(id, ledger);
        }
        for (id, ledger) in ledgers {
            ledger.is_deleted = metadata.newest().partition(*id).is_none();
            ledger.enforce(ledger.check_members(|node| metadata.trusted_epoch(node)));
        }
    }
}
