//! The markers that the high watermark has not passed. Their transactions still hold the stable offset back, and a
//! truncation may take them away.

use std::collections::VecDeque;

use ringmill_wire::{Offset, ProducerId};

use super::ProducerState;

/// Only a long replay, or a user that never tells of a high watermark, reaches these.
const MAX_UNSETTLED: usize = 65_536;
const MAX_UNDOS: usize = 1024;

/// A producer as it was before one of its markers.
#[derive(Clone, Debug)]
pub(super) struct Undo {
    marker: Offset,
    pub(super) id: ProducerId,
    pub(super) before: Option<ProducerState>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Endings {
    /// The first offsets and markers of ended transactions. Both rise, as one that lies within another is left out.
    unsettled: VecDeque<(Offset, Offset)>,
    undos: VecDeque<Undo>,
    /// Every marker from this offset on has an undo.
    undone_from: Offset,
}

impl Endings {
    /// For a log whose markers all lie below `markers_below`.
    pub(crate) fn stored(unsettled: VecDeque<(Offset, Offset)>, markers_below: Offset) -> Self {
        Self { unsettled, undos: VecDeque::new(), undone_from: markers_below }
    }

    pub(crate) fn unsettled(&self) -> impl ExactSizeIterator<Item = &(Offset, Offset)> {
        self.unsettled.iter()
    }

    pub(crate) fn markers_below(&self) -> Offset {
        self.undos.back().map_or(self.undone_from, |undo| undo.marker + 1)
    }

    pub(super) fn first_unsettled(&self) -> Option<Offset> {
        self.unsettled.front().map(|(first, _)| *first)
    }

    pub(super) fn note(&mut self, marker: Offset, id: ProducerId, before: Option<&ProducerState>) {
        if self.undos.len() == MAX_UNDOS {
            self.drop_oldest_undo();
        }
        self.undos.push_back(Undo { marker, id, before: before.cloned() });
        let Some(first) = before.and_then(|before| before.open_since) else { return };
        self.unsettled.truncate(self.unsettled.partition_point(|(other, _)| *other < first));
        if self.unsettled.len() == MAX_UNSETTLED {
            // Two that are taken for one hold the stable offset back for longer, and never for too short a time.
            self.unsettled[1].0 = self.unsettled[0].0;
            self.unsettled.pop_front();
        }
        self.unsettled.push_back((first, marker));
    }

    pub(crate) fn settle(&mut self, high_watermark: Offset) {
        const SPARE_PLACES: usize = 16;
        if self.undos.is_empty() && self.unsettled.is_empty() {
            return;
        }
        self.unsettled.drain(..self.unsettled.partition_point(|(_, marker)| *marker < high_watermark));
        while self.undos.front().is_some_and(|undo| undo.marker < high_watermark) {
            self.drop_oldest_undo();
        }
        if self.undos.is_empty() {
            self.undos.shrink_to(SPARE_PLACES);
            self.unsettled.shrink_to(SPARE_PLACES);
        }
    }

    fn drop_oldest_undo(&mut self) {
        self.undone_from = self.undos.pop_front().map_or(self.undone_from, |undo| undo.marker + 1);
    }

    pub(crate) fn can_undo_from(&self, end: Offset) -> bool {
        end >= self.undone_from
    }

    /// Forgets the markers from `end` on, and returns the undos that it has for them, newest first.
    pub(super) fn cut_at(&mut self, end: Offset) -> impl Iterator<Item = Undo> {
        self.unsettled.retain(|(first, _)| *first < end);
        // It may stand for others, which ended before the cut.
        self.unsettled.iter_mut().for_each(|(_, marker)| *marker = (*marker).min(end + -1));
        self.undone_from = self.undone_from.min(end);
        self.undos.split_off(self.undos.partition_point(|undo| undo.marker < end)).into_iter().rev()
    }
}
