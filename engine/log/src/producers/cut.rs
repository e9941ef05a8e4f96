//! Takes the producers back to what they were at an earlier offset.

use ringmill_wire::{Offset, ProducerId};

use super::{ProducerState, Producers};

impl ProducerState {
    /// Forgets the batches from `end` on, among which is no marker. Says whether an earlier one must be looked for.
    ///
    /// One that keeps fewer than five needs no more: a producer had its answer to every batch before the five that were
    /// remembered.
    fn cut_at(&mut self, end: Offset) -> bool {
        let opened_in_cut = self.open_since.take_if(|first| *first >= end).is_some();
        let Some(&oldest) = self.batches.first() else { return false };
        self.batches.retain(|batch| batch.base_offset < end);
        if !self.batches.is_empty() {
            return false;
        }
        let fenced_epoch = self.marker.map(|marker| marker.producer_epoch);
        // A transactional producer's earlier epochs are of no interest, as its coordinator has ended them.
        let had_none_before = oldest.base_sequence == 0 && (opened_in_cut || self.epoch == fenced_epoch.unwrap_or(0));
        self.epoch = fenced_epoch.unwrap_or(self.epoch);
        !had_none_before || self.open_since.is_some()
    }

    fn is_blank(&self) -> bool {
        self.batches.is_empty() && self.marker.is_none() && self.open_since.is_none()
    }
}

impl Producers {
    /// Forgets the batches from `end` on. [`Endings::can_undo_from`](super::Endings::can_undo_from) must hold there.
    /// Returns the producers that are left with no batch, though they may have an earlier one.
    /// [`Producers::finish_cut`] follows the search for those.
    pub(crate) fn cut_at(&mut self, end: Offset) -> Vec<ProducerId> {
        assert!(self.endings.can_undo_from(end));
        for undo in self.endings.cut_at(end) {
            match undo.before {
                Some(before) => self.by_id.insert(undo.id, before),
                None => self.by_id.remove(&undo.id),
            };
        }
        self.by_id.iter_mut().filter_map(|(id, producer)| producer.cut_at(end).then_some(*id)).collect()
    }

    /// Takes over the last batches that `earlier` knows of a producer, and says whether it knew the producer.
    pub(crate) fn adopt(&mut self, earlier: &Self, id: ProducerId) -> bool {
        let Some((producer, found)) = self.by_id.get_mut(&id).zip(earlier.by_id.get(&id)) else { return false };
        if producer.marker.is_none_or(|marker| marker.producer_epoch <= found.epoch) {
            (producer.epoch, producer.batches) = (found.epoch, found.batches.clone());
        }
        true
    }

    pub(crate) fn finish_cut(mut self) -> Self {
        self.by_id.retain(|_, producer| !producer.is_blank());
        Self::new(self.by_id, self.endings)
    }

    /// For a cut that cannot be undone: the producers that a replay up to `end` has found, with what only these know.
    pub(crate) fn replace_by_replayed(mut self, mut replayed: Self, end: Offset) -> Self {
        for (id, producer) in &mut replayed.by_id {
            let Some(mut known) = self.by_id.remove(id) else { continue };
            producer.last_write_ms = known.last_write_ms;
            known.batches.retain(|batch| batch.base_offset < end);
            // A snapshot has only the last batch, and compaction may have left not even that.
            if known.epoch == producer.epoch && !known.batches.is_empty() {
                producer.batches = known.batches;
            }
        }
        drop(self.endings.cut_at(end));
        Self::new(replayed.by_id, self.endings)
    }

    /// Takes each open transaction to have no record yet.
    pub(crate) fn without_open_transactions(mut self) -> Self {
        self.by_id.values_mut().for_each(|producer| producer.open_since = None);
        self.finish_cut()
    }
}
