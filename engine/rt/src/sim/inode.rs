//! One file's bytes: what reads see, what the disk holds, and what a power loss makes of the difference.

use std::collections::VecDeque;
use std::ops::Range;

use super::timeline::Timeline;

const SECTOR_BYTES: usize = 512;
const PAGE_BYTES: usize = 4096;

enum Change {
    Write {
        position: usize,
        bytes: Vec<u8>,
    },
    Truncate(usize),
    /// What is left of a write whose bytes will never reach their place on the disk.
    Grow(usize),
}

impl Change {
    fn apply(&self, image: &mut Vec<u8>) {
        match self {
            Self::Write { position, bytes } => overwrite(image, *position, bytes),
            Self::Truncate(length) => image.resize(*length, 0),
            Self::Grow(length) => image.resize(image.len().max(*length), 0),
        }
    }
}

fn overwrite(image: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    let end = position + bytes.len();
    image.resize(image.len().max(end), 0);
    image[position..end].copy_from_slice(bytes);
}

fn pages(range: Range<usize>) -> Range<usize> {
    range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES)
}

#[derive(Default)]
pub(super) struct Inode {
    visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: VecDeque<Change>,
    /// How many changes came before those in `unsynced`.
    synced_count: u64,
    /// Whether the cache shows bytes that the disk will never hold.
    misleading: bool,
    /// By page. Those past its end are cached.
    cold: Vec<bool>,
    /// How far its pages have been handed to sockets.
    pub(super) sent_end: usize,
    pub(super) reserved_bytes: usize,
    pub(super) locked: bool,
}

impl Inode {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.visible
    }

    /// The part of a range that lies within the file.
    pub(super) fn clamp(&self, position: u64, length: usize) -> Range<usize> {
        let start = (position as usize).min(self.visible.len());
        start..start.saturating_add(length).min(self.visible.len())
    }

    pub(super) fn allocated_bytes(&self) -> usize {
        self.visible.len().max(self.reserved_bytes)
    }

    pub(super) fn change_count(&self) -> u64 {
        self.synced_count + self.unsynced.len() as u64
    }

    pub(super) fn write(&mut self, position: usize, bytes: Vec<u8>) {
        self.warm(position..position + bytes.len());
        overwrite(&mut self.visible, position, &bytes);
        self.unsynced.push_back(Change::Write { position, bytes });
    }

    /// The cache takes the write where it belongs, and the disk at some earlier sector, if there is one.
    pub(super) fn write_misdirected(&mut self, timeline: &mut Timeline, position: usize, bytes: Vec<u8>) {
        self.warm(position..position + bytes.len());
        overwrite(&mut self.visible, position, &bytes);
        self.misleading = true;
        self.unsynced.push_back(Change::Grow(position + bytes.len()));
        if position > 0 {
            let position = timeline.pick(0..position) / SECTOR_BYTES * SECTOR_BYTES;
            self.unsynced.push_back(Change::Write { position, bytes });
        }
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.visible.resize(length, 0);
        self.cold.truncate(length.div_ceil(PAGE_BYTES));
        self.reserved_bytes = 0;
        self.unsynced.push_back(Change::Truncate(length));
    }

    /// Makes the first `count` changes ever made durable.
    pub(super) fn sync(&mut self, count: u64) {
        let covered = count.saturating_sub(self.synced_count);
        self.unsynced.drain(..covered as usize).for_each(|change| change.apply(&mut self.durable));
        self.synced_count += covered;
    }

    /// As Linux does, marks the pages clean without having written them.
    pub(super) fn fail_sync(&mut self, count: u64) {
        for change in self.unsynced.iter_mut().take(count.saturating_sub(self.synced_count) as usize) {
            if let Change::Write { position, bytes } = change {
                *change = Change::Grow(*position + bytes.len());
                self.misleading = true;
            }
        }
    }

    pub(super) fn is_cached(&self, range: Range<usize>) -> bool {
        range.is_empty() || pages(range).all(|page| self.cold.get(page) != Some(&true))
    }

    pub(super) fn warm(&mut self, range: Range<usize>) {
        let pages = pages(range);
        self.cold.iter_mut().take(pages.end).skip(pages.start).for_each(|cold| *cold = false);
    }

    /// Forgets every page from `position` on. Dirty ones go to the drive's own cache, so they are no safer.
    pub(super) fn evict(&mut self, position: usize) {
        let start = position.min(self.visible.len()) / PAGE_BYTES * PAGE_BYTES;
        if self.misleading {
            let mut image = self.durable.clone();
            self.unsynced.iter().for_each(|change| change.apply(&mut image));
            self.visible[start..].copy_from_slice(&image[start..]);
            self.misleading = start > 0;
            self.sent_end = self.sent_end.min(start);
        }
        self.cold.resize(start / PAGE_BYTES, false);
        self.cold.resize(self.visible.len().div_ceil(PAGE_BYTES), true);
    }

    pub(super) fn evict_clean(&mut self, position: usize) {
        self.evict(position);
        let dirty = |change: &Change| match change {
            Change::Write { position, bytes } => Some(*position..position + bytes.len()),
            _ => None,
        };
        let dirty: Vec<_> = self.unsynced.iter().filter_map(dirty).collect();
        dirty.into_iter().for_each(|range| self.warm(range));
    }

    /// Damages every copy of one byte.
    pub(super) fn flip_bit(&mut self, at: usize, bit: u8) {
        let pending = self.unsynced.iter_mut().filter_map(|change| match change {
            Change::Write { position, bytes } => bytes.get_mut(at.checked_sub(*position)?),
            _ => None,
        });
        pending.chain(self.visible.get_mut(at)).chain(self.durable.get_mut(at)).for_each(|byte| *byte ^= 1 << bit);
    }

    pub(super) fn lose_power(&mut self, timeline: &mut Timeline) {
        if !self.unsynced.is_empty() {
            self.keep_some_changes(timeline);
        }
        self.visible.clone_from(&self.durable);
        (self.misleading, self.sent_end) = (false, 0);
        self.evict(0);
    }

    /// Only bytes that a change names are touched, so synced bytes in the same sector are safe.
    fn keep_some_changes(&mut self, timeline: &mut Timeline) {
        // Nothing and everything are as likely as a mixture, since each hides bugs of its own.
        let kept_in_eight = [0, 1, 4, 7, 8][timeline.pick(0..5usize)];
        let (garbage, mut old_length) = (timeline.one_in(2), self.durable.len());
        let extend = |image: &mut Vec<u8>, length: usize, timeline: &mut Timeline| {
            let start = image.len();
            image.resize(start.max(length), 0);
            if garbage {
                timeline.fill(&mut image[start..]);
            }
        };
        self.synced_count = self.change_count();
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write { mut position, bytes } => {
                    extend(&mut self.durable, position + bytes.len(), timeline);
                    let (head, rest) = bytes.split_at(bytes.len().min(SECTOR_BYTES - position % SECTOR_BYTES));
                    for sector in [head].into_iter().chain(rest.chunks(SECTOR_BYTES)) {
                        if timeline.pick(0..8) < kept_in_eight {
                            overwrite(&mut self.durable, position, sector);
                        }
                        position += sector.len();
                    }
                }
                Change::Truncate(length) if timeline.one_in(2) => {
                    self.durable.resize(length, 0);
                    old_length = length;
                }
                Change::Truncate(_) | Change::Grow(_) => {}
            }
        }
        let new_length = self.visible.len();
        let between = timeline.pick(old_length.min(new_length)..=old_length.max(new_length));
        let length = [old_length, between, new_length][timeline.pick(0..3usize)];
        extend(&mut self.durable, length, timeline);
        self.durable.truncate(length);
    }
}
