//! What a log tells of its producers and their transactions. The answers count the appends that are in flight.

use ringmill_rt::Queue;
use ringmill_wire::transaction::{Marker, Producer, Protocol};
use ringmill_wire::{Offset, ProducerId};

use super::Log;
use crate::producers::ProducerState;
use crate::{AppendError, MarkerCheck, Permit};

/// Whether a producer's transactional batch would open a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It would join the one that is open.
    Open,
    /// It would. Ask the coordinator, and then append it with this.
    Unopened(Permit),
}

/// What is known of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerSummary {
    /// Its id and its latest epoch.
    pub producer: Producer,
    /// Of its last record in that epoch, or -1.
    pub last_sequence: i32,
    /// Of its last batch or marker.
    pub last_timestamp: i64,
    /// Of its last marker, or -1.
    pub coordinator_epoch: i32,
    /// The first offset of its open transaction.
    pub open_since: Option<Offset>,
}

impl Log {
    /// Where a producer stands that has a transactional batch to append, which starts at `first_sequence`.
    pub fn standing(
        &self,
        producer: Producer,
        first_sequence: i32,
        protocol: Protocol,
    ) -> Result<Standing, AppendError> {
        if self.0.state.borrow().producers.is_open(producer)? {
            return Ok(Standing::Open);
        }
        let (unused, now_ms) = (self.0.store.new_permit(), self.rt().unix_ms());
        let permit = self.0.state.borrow_mut().permits.issue(producer, first_sequence, protocol, unused, now_ms);
        self.count_producers();
        Ok(Standing::Unopened(permit))
    }

    /// Whether the producer's transaction is open, or `permit` still lets it be opened.
    pub fn check_permit(&self, producer: Producer, permit: Option<Permit>) -> Result<(), AppendError> {
        let state = self.0.state.borrow();
        state.producers.check_permit(producer, permit, &state.permits)
    }

    /// What appending `marker` would do.
    pub fn check_marker(&self, marker: &Marker) -> Result<MarkerCheck, AppendError> {
        self.0.state.borrow().producers.check_marker(marker)
    }

    /// The last stable offset: every transaction that starts below it has its marker below `high_watermark`.
    /// It is never below the log's start.
    ///
    /// The log keeps a little for each marker until this or [`Log::set_marks`] tells of a high watermark past it. From
    /// then on that transaction counts as ended, even for a lower one.
    pub fn stable_offset(&self, high_watermark: Offset) -> Offset {
        let state = &mut *self.0.state.borrow_mut();
        let first_unstable = state.producers.first_unstable(high_watermark);
        first_unstable.map_or(high_watermark, |first| first.min(high_watermark)).max(state.start)
    }

    /// For a copy of a compacted log that has reached its source's high watermark: takes the open transactions that lie
    /// wholly below the [clean limit](crate::CompactionPolicy::clean_limit) for committed. Returns how many there were.
    ///
    /// A copy that is begun below the limit can get a record, and find that its marker has gone by the time it gets
    /// there. No aborted record is left below the limit.
    pub fn end_transactions_below(&self, clean_limit: Offset) -> usize {
        let ended = self.0.state.borrow_mut().producers.end_transactions_below(clean_limit);
        if ended > 0 {
            self.0.state.borrow_mut().upkeep.note_change();
            self.count_producers();
            // Only the recovery point can tell of it.
            let log = self.clone();
            self.rt().spawn(Queue::Background, async move { drop(log.checkpoint().await) });
        }
        ended
    }

    /// Every producer that the log remembers, by id.
    pub fn producers(&self) -> Vec<ProducerSummary> {
        let summarise = |(&id, known): (&ProducerId, &ProducerState)| ProducerSummary {
            producer: Producer { id, epoch: known.epoch },
            last_sequence: known.batches.last().map_or(-1, |batch| batch.last_sequence()),
            last_timestamp: known.last_timestamp(),
            coordinator_epoch: known.coordinator_epoch(),
            open_since: known.open_since,
        };
        self.0.state.borrow().producers.iter().map(summarise).collect()
    }
}
