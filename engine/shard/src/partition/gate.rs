//! The batches that a partition holds back. None may overtake an earlier one of its producer or of its connection, and
//! none waits for any other.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::ProducerId;

use crate::Sender;

/// A batch's place in the order of arrival. None is given twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn(u64);

/// What the batches that keep their order have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Producer(ProducerId),
    Sender(Sender),
}

/// Where a batch comes from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    pub(super) producer: Option<ProducerId>,
    pub(super) sender: Sender,
}

impl Source {
    fn lanes(self) -> impl Iterator<Item = Lane> {
        self.producer.map(Lane::Producer).into_iter().chain([Lane::Sender(self.sender)])
    }
}

pub(super) struct Gate<T> {
    held: BTreeMap<Turn, (Source, T)>,
    lanes: BTreeSet<(Lane, Turn)>,
    last_turn: Turn,
}

impl<T> Gate<T> {
    pub(super) fn new() -> Self {
        Self { held: BTreeMap::new(), lanes: BTreeSet::new(), last_turn: Turn::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn next_turn(&mut self) -> Turn {
        self.last_turn.0 += 1;
        self.last_turn
    }

    /// Whether a batch must wait for an earlier one.
    pub(super) fn blocks(&self, turn: Turn, source: Source) -> bool {
        source.lanes().any(|lane| self.first_in(lane).is_some_and(|first| first < turn))
    }

    pub(super) fn hold(&mut self, turn: Turn, source: Source, batch: T) {
        self.lanes.extend(source.lanes().map(|lane| (lane, turn)));
        self.held.insert(turn, (source, batch));
    }

    /// Takes a batch out. If it is held again, it keeps its turn.
    pub(super) fn release(&mut self, turn: Turn) -> Option<(Source, T)> {
        let (source, batch) = self.held.remove(&turn)?;
        source.lanes().for_each(|lane| _ = self.lanes.remove(&(lane, turn)));
        if self.is_empty() {
            // An emptied tree keeps a node, and most partitions hold nothing most of the time.
            (self.held, self.lanes) = Default::default();
        }
        Some((source, batch))
    }

    /// The batches that waited only for the one that was released from this turn.
    pub(super) fn freed_by(&self, turn: Turn, source: Source) -> impl Iterator<Item = Turn> {
        let next = source.lanes().filter_map(|lane| self.first_in(lane));
        next.filter(move |next| *next > turn && !self.blocks(*next, self.held[next].0))
    }

    pub(super) fn release_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        self.lanes.clear();
        std::mem::take(&mut self.held).into_values().map(|(_, batch)| batch)
    }

    fn first_in(&self, lane: Lane) -> Option<Turn> {
        self.lanes.range((lane, Turn::default())..).next().filter(|(found, _)| *found == lane).map(|(_, turn)| *turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(producer: Option<i64>, sender: u64) -> Source {
        Source { producer: producer.map(ProducerId), sender: Sender(sender) }
    }

    fn arrive(gate: &mut Gate<()>, source: Source) -> Turn {
        let turn = gate.next_turn();
        gate.hold(turn, source, ());
        turn
    }

    fn leave(gate: &mut Gate<()>, turn: Turn) -> Vec<Turn> {
        let (source, ()) = gate.release(turn).unwrap();
        Vec::from_iter(gate.freed_by(turn, source).collect::<BTreeSet<_>>())
    }

    #[test]
    fn a_held_batch_blocks_only_its_producer_and_its_connection() {
        let mut gate = Gate::new();
        arrive(&mut gate, source(Some(7), 1));
        arrive(&mut gate, source(None, 1));
        let turn = gate.next_turn();

        let sources = [source(Some(7), 2), source(Some(8), 1), source(Some(8), 2), source(None, 2)];
        assert_eq!(sources.map(|source| gate.blocks(turn, source)), [true, true, false, false]);
    }

    #[test]
    fn a_batch_behind_two_others_is_freed_by_the_last_to_leave() {
        let mut gate = Gate::new();
        let sources = [source(Some(7), 1), source(Some(8), 2), source(Some(7), 2), source(None, 2)];
        let [of_producer, of_connection, behind_both, last] = sources.map(|source| arrive(&mut gate, source));

        assert_eq!(leave(&mut gate, of_connection), []);
        assert_eq!(leave(&mut gate, of_producer), [behind_both]);
        assert_eq!(leave(&mut gate, behind_both), [last]);
        assert_eq!(leave(&mut gate, last), []);
        assert!(gate.is_empty() && gate.lanes.is_empty());
    }

    #[test]
    fn a_batch_that_is_held_again_frees_none() {
        let (mut gate, source) = (Gate::new(), source(Some(7), 1));
        let [first, second] = [source; 2].map(|source| arrive(&mut gate, source));
        gate.release(first).unwrap();
        gate.hold(first, source, ());

        assert_eq!(gate.freed_by(first, source).count(), 0);
        assert_eq!(leave(&mut gate, first), [second]);
    }

    #[test]
    fn a_turn_from_before_all_were_released_names_no_later_batch() {
        let mut gate = Gate::new();
        let old = arrive(&mut gate, source(Some(7), 1));
        assert_eq!(gate.release_all().count(), 1);
        let new = arrive(&mut gate, source(Some(7), 1));

        assert!(!gate.blocks(new, source(Some(7), 1)));
        assert!(gate.release(old).is_none());
    }
}
