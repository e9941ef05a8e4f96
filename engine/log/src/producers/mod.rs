//! What a log remembers of each producer: enough to refuse gaps, recognise retries, and follow its transactions.
//!
//! All of it but the markers' serials follows from the batches, so appends, copies and recovery share one `record`.

mod cut;
mod endings;
mod permits;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::batch::{BatchHeader, MarkerRecord};
use ringmill_wire::transaction::Outcome;
use ringmill_wire::{Offset, ProducerId};
use smallvec::SmallVec;

pub(crate) use self::endings::Endings;
pub use self::permits::Permit;
pub(crate) use self::permits::Permits;
pub use self::rules::MarkerCheck;
use crate::format::is_possible;
use crate::index::AbortedEntry;

/// A producer may have this many requests in flight, so any of its last five batches can come again.
pub(crate) const REMEMBERED_BATCHES: usize = 5;
/// The most producers with no open transaction that one log remembers. Each roll and checkpoint writes them all out.
const MAX_IDLE_PRODUCERS: usize = 100_000;

/// When a producer was last heard of, and a number that orders those of the same millisecond.
pub(crate) type LastHeard = (i64, i64);

/// The latest of those that must be forgotten, if there are `limit` or more. An eighth go at once, so that this is rare.
pub(crate) fn eviction_cutoff(mut all: Vec<LastHeard>, limit: usize) -> Option<LastHeard> {
    let last_to_go = all.len().checked_sub(limit.max(1))? + limit / 8;
    Some(*all.select_nth_unstable(last_to_go).1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProducedBatch {
    pub(crate) base_offset: Offset,
    pub(crate) last_offset_delta: i32,
    pub(crate) base_sequence: i32,
    pub(crate) max_timestamp: i64,
}

impl ProducedBatch {
    pub(crate) fn last_offset(&self) -> Offset {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    pub(crate) fn last_sequence(&self) -> i32 {
        self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
    }
}

/// A producer's latest marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LastMarker {
    /// [`LastMarker::UNKNOWN_OFFSET`] if only a snapshot tells of it.
    pub(crate) offset: Offset,
    pub(crate) timestamp: i64,
    pub(crate) producer_epoch: i16,
    pub(crate) coordinator_epoch: i32,
    /// The largest of this coordinator epoch. Only the leader that wrote the marker knows it.
    pub(crate) serial: Option<u64>,
}

impl LastMarker {
    pub(crate) const UNKNOWN_OFFSET: Offset = Offset(-1);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProducerState {
    pub(crate) epoch: i16,
    /// By the broker's clock. Records' own dates would expire a producer that is copying old data.
    pub(crate) last_write_ms: i64,
    /// Those of this epoch, oldest first. A short-lived producer has one, and allocates nothing.
    pub(crate) batches: SmallVec<[ProducedBatch; 1]>,
    /// The first offset of its open transaction.
    pub(crate) open_since: Option<Offset>,
    pub(crate) marker: Option<LastMarker>,
}

impl ProducerState {
    fn new(epoch: i16, now_ms: i64) -> Self {
        Self { epoch, last_write_ms: now_ms, batches: SmallVec::new(), open_since: None, marker: None }
    }

    fn next_sequence(&self) -> i32 {
        self.batches.last().map_or(0, |last| last.last_sequence().wrapping_add(1) & i32::MAX)
    }

    pub(crate) fn coordinator_epoch(&self) -> i32 {
        self.marker.map_or(-1, |marker| marker.coordinator_epoch)
    }

    /// Of its last batch or marker, whichever came later.
    pub(crate) fn last_timestamp(&self) -> i64 {
        let batch = self.batches.last().map(|batch| (batch.base_offset, batch.max_timestamp));
        batch.max(self.marker.map(|marker| (marker.offset, marker.timestamp))).map_or(-1, |(_, timestamp)| timestamp)
    }

    /// The batch that tells a replay of its epoch and its sequence number.
    pub(crate) fn witness(&self) -> Option<Offset> {
        self.batches.last().map(|batch| batch.base_offset).or(self.marker.map(|marker| marker.offset))
    }

    /// `None` while its transaction is open, as it is never forgotten then.
    fn last_heard(&self) -> Option<LastHeard> {
        self.open_since.is_none().then(|| (self.last_write_ms, self.witness().unwrap_or_default().0))
    }

    fn enter_epoch(&mut self, epoch: i16) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.batches.clear();
        }
    }

    fn push_batch(&mut self, header: &BatchHeader) {
        // Recovery meets a jump where the producer had expired. Its older batches would pass new ones off as retries.
        if self.next_sequence() != header.base_sequence {
            self.batches.clear();
        } else if self.batches.len() == REMEMBERED_BATCHES {
            self.batches.remove(0);
        } else if !self.batches.is_empty() {
            self.batches.reserve_exact(REMEMBERED_BATCHES - self.batches.len());
        }
        self.batches.push(ProducedBatch {
            base_offset: header.base_offset,
            last_offset_delta: header.last_offset_delta,
            base_sequence: header.base_sequence,
            max_timestamp: header.max_timestamp,
        });
    }

    /// `record` is `None` if compaction has emptied the marker.
    fn push_marker(&mut self, header: &BatchHeader, record: Option<MarkerRecord>) {
        let coordinator_epoch = record.map_or(self.coordinator_epoch(), |record| record.coordinator_epoch);
        let earlier = self.marker.filter(|earlier| earlier.coordinator_epoch == coordinator_epoch);
        self.marker = Some(LastMarker {
            offset: header.base_offset,
            timestamp: header.max_timestamp,
            producer_epoch: header.producer_epoch,
            coordinator_epoch,
            serial: earlier.and_then(|earlier| earlier.serial),
        });
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Producers {
    by_id: BTreeMap<ProducerId, ProducerState>,
    /// The first offset of each open transaction.
    open: BTreeSet<Offset>,
    pub(crate) endings: Endings,
}

impl Producers {
    pub(crate) fn new(by_id: BTreeMap<ProducerId, ProducerState>, endings: Endings) -> Self {
        Self { open: by_id.values().filter_map(|producer| producer.open_since).collect(), by_id, endings }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&ProducerId, &ProducerState)> {
        self.by_id.iter()
    }

    /// For those that were read from a file.
    pub(crate) fn has_possible_offsets(&self) -> bool {
        let mut batches = self.by_id.values().flat_map(|producer| &producer.batches);
        batches.all(|batch| is_possible(batch.base_offset) && batch.last_offset_delta >= 0)
            && self.open.iter().copied().all(is_possible)
    }

    pub(crate) fn has_open_transaction(&self) -> bool {
        !self.open.is_empty()
    }

    /// The first offset of a transaction that is open, or whose marker is not below `high_watermark`.
    pub(crate) fn first_unstable(&mut self, high_watermark: Offset) -> Option<Offset> {
        self.endings.settle(high_watermark);
        self.open.first().copied().into_iter().chain(self.endings.first_unsettled()).min()
    }

    /// Takes in a stamped batch, and the marker that it holds. Returns the transaction that it aborts.
    pub(crate) fn record(
        &mut self,
        header: &BatchHeader,
        marker: Option<MarkerRecord>,
        now_ms: i64,
    ) -> Option<AbortedEntry> {
        if !header.has_producer_id() {
            return None;
        }
        if self.idle_count() >= MAX_IDLE_PRODUCERS {
            let cutoff = eviction_cutoff(self.last_heard().collect(), MAX_IDLE_PRODUCERS);
            self.forget_up_to(cutoff.expect("there are as many as were counted"));
        }
        let (id, offset) = (header.producer_id, header.base_offset);
        if header.is_control() {
            self.endings.note(offset, id, self.by_id.get(&id));
        }
        let producer = self.by_id.entry(id).or_insert_with(|| ProducerState::new(header.producer_epoch, now_ms));
        producer.last_write_ms = now_ms;
        producer.enter_epoch(header.producer_epoch);
        if !header.is_control() {
            producer.push_batch(header);
            if header.is_transactional() && producer.open_since.is_none() {
                producer.open_since = Some(offset);
                self.open.insert(offset);
            }
            return None;
        }
        producer.push_marker(header, marker);
        let first_offset = producer.open_since.take()?;
        self.open.remove(&first_offset);
        let stable_offset = self.open.first().copied().unwrap_or(offset + 1);
        let is_abort = marker.is_some_and(|marker| marker.outcome == Outcome::Abort);
        is_abort.then_some(AbortedEntry { producer: id, first_offset, last_offset: offset, stable_offset })
    }

    /// Ends the open transactions whose batches all lie below `limit`, and returns how many there were.
    pub(crate) fn end_transactions_below(&mut self, limit: Offset) -> usize {
        let before = self.open.len();
        if self.open.first().is_some_and(|first| *first < limit) {
            for producer in self.by_id.values_mut() {
                let is_over = producer.batches.last().is_some_and(|last| last.last_offset() < limit);
                producer.open_since.take_if(|_| is_over).map(|first| self.open.remove(&first));
            }
        }
        before - self.open.len()
    }

    /// Remembers the serial of the marker that was just recorded.
    pub(crate) fn note_serial(&mut self, id: ProducerId, serial: Option<u64>) {
        if let Some(marker) = self.by_id.get_mut(&id).and_then(|producer| producer.marker.as_mut()) {
            marker.serial = marker.serial.max(serial);
        }
    }

    /// How many have no open transaction.
    pub(crate) fn idle_count(&self) -> usize {
        self.by_id.len() - self.open.len()
    }

    pub(crate) fn last_heard(&self) -> impl Iterator<Item = LastHeard> {
        self.by_id.values().filter_map(ProducerState::last_heard)
    }

    /// Forgets the idle producers that have not written since `cutoff`, and says whether there were any.
    pub(crate) fn forget_up_to(&mut self, cutoff: LastHeard) -> bool {
        let before = self.by_id.len();
        self.by_id.retain(|_, producer| producer.last_heard().is_none_or(|heard| heard > cutoff));
        self.by_id.len() < before
    }
}
