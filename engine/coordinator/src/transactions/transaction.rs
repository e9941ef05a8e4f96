//! What is stored of one transactional id.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ringmill_wire::ProducerId;
use ringmill_wire::transaction::{Outcome, PartitionName, Producer, Protocol};

/// Where an id's latest transaction stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The producer has begun none in this epoch.
    Empty,
    Ongoing,
    /// Its end is decided, and some partition may lack the marker.
    Prepared(Outcome),
    Complete(Outcome),
}

impl State {
    /// In the order of their stored numbers, with Kafka's names.
    pub(super) const ALL: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepared(Outcome::Commit), "PrepareCommit"),
        (Self::Prepared(Outcome::Abort), "PrepareAbort"),
        (Self::Complete(Outcome::Commit), "CompleteCommit"),
        (Self::Complete(Outcome::Abort), "CompleteAbort"),
    ];

    pub(super) fn number(self) -> usize {
        Self::ALL.iter().position(|(state, _)| *state == self).expect("every state is listed")
    }

    pub(super) fn name(self) -> &'static str {
        Self::ALL[self.number()].1
    }

    /// Whether the id may be forgotten.
    pub(super) fn is_idle(self) -> bool {
        matches!(self, Self::Empty | Self::Complete(_))
    }
}

/// Whether ListTransactions may filter by this. Kafka has two more states, which it never stores.
pub fn is_known_state(name: &str) -> bool {
    matches!(name, "Dead" | "PrepareEpochFence") || State::ALL.iter().any(|(_, known)| *known == name)
}

/// A transaction's partitions, by topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Partitions(pub(super) BTreeMap<Arc<str>, BTreeSet<i32>>);

impl Partitions {
    pub(super) fn contains(&self, name: &PartitionName) -> bool {
        self.0.get(&name.topic).is_some_and(|indexes| indexes.contains(&name.index))
    }

    pub(super) fn insert(&mut self, name: &PartitionName) {
        self.0.entry(name.topic.clone()).or_default().insert(name.index);
    }

    pub(super) fn names(&self) -> impl Iterator<Item = PartitionName> {
        let name = |topic: &Arc<str>, index| PartitionName { topic: topic.clone(), index };
        self.0.iter().flat_map(move |(topic, indexes)| indexes.iter().map(move |index| name(topic, *index)))
    }
}

/// A transactional id's producer, and its latest transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Transaction {
    pub(super) producer: Producer,
    /// The producer's id before the last change. It differs just after the epochs of one id have run out.
    pub(super) previous_id: Option<ProducerId>,
    /// The id that the producer goes on with, once the markers of its last epoch are written.
    pub(super) next_id: Option<ProducerId>,
    /// The epoch that the producer had before it was last raised, unless a successor raised it.
    pub(super) last_epoch: Option<i16>,
    pub(super) timeout_ms: i32,
    pub(super) state: State,
    pub(super) partitions: Partitions,
    pub(super) protocol: Protocol,
    pub(super) updated_ms: i64,
    /// -1 while the state is empty.
    pub(super) started_ms: i64,
}

/// The last epoch that a client is given. The one above is kept to fence it with.
pub(super) const LAST_EPOCH: i16 = i16::MAX - 1;

impl Transaction {
    /// Who the producer is once the prepared transaction is complete.
    pub(super) fn next_producer(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    /// Whether `producer` held the last epoch of an id that has only just been replaced.
    pub(super) fn has_just_replaced(&self, producer: Producer) -> bool {
        self.previous_id == Some(producer.id)
            && self.producer.id != producer.id
            && (producer.epoch, self.producer.epoch) == (LAST_EPOCH, 0)
    }
}
