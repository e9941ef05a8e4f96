//! Which slots are in use, and where a new topic's slots begin.
//!
//! A topic's slots are always consecutive, so it is spread evenly over any number of shards. New topics fill the gaps
//! that deleted ones left, which keeps the slots in use close to `0..n`, and so spreads the whole evenly too. A topic
//! that grows runs on into whatever follows it, sharing those slots: it is usually grown to use more cores.

use std::collections::{BTreeMap, BTreeSet};

use crate::Slot;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Slots {
    /// How many partitions have each slot. The last is never 0.
    users: Vec<u32>,
    /// Each longest run of unused slots within `users`, from its start to its end.
    gaps: BTreeMap<usize, usize>,
    /// The same gaps, as length and start.
    gaps_by_length: BTreeSet<(usize, usize)>,
}

impl Slots {
    /// The start of the tightest gap that has room, or else the end of all.
    pub(super) fn first_for(&self, partitions: usize) -> Slot {
        let gap = self.gaps_by_length.range((partitions, 0)..).next();
        Slot(gap.map_or(self.users.len(), |&(_, start)| start) as u32)
    }

    pub(super) fn take(&mut self, slot: Slot) {
        let slot = slot.0 as usize;
        if slot >= self.users.len() {
            self.add_gap(self.users.len(), slot);
            self.users.resize(slot + 1, 0);
        } else if let Some((start, end)) = self.remove_gap_at(slot) {
            self.add_gap(start, slot);
            self.add_gap(slot + 1, end);
        }
        self.users[slot] += 1;
    }

    pub(super) fn release(&mut self, slot: Slot) {
        let slot = slot.0 as usize;
        self.users[slot] -= 1;
        if self.users[slot] > 0 {
            return;
        }
        let start = slot.checked_sub(1).and_then(|below| self.remove_gap_at(below)).map_or(slot, |(start, _)| start);
        let end = self.remove_gap_at(slot + 1).map_or(slot + 1, |(_, end)| end);
        if end == self.users.len() { self.users.truncate(start) } else { self.add_gap(start, end) }
    }

    fn add_gap(&mut self, start: usize, end: usize) {
        if start < end {
            self.gaps.insert(start, end);
            self.gaps_by_length.insert((end - start, start));
        }
    }

    fn remove_gap_at(&mut self, slot: usize) -> Option<(usize, usize)> {
        let (&start, &end) = self.gaps.range(..=slot).next_back().filter(|&(_, &end)| slot < end)?;
        self.gaps.remove(&start);
        self.gaps_by_length.remove(&(end - start, start));
        Some((start, end))
    }
}
