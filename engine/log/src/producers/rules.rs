//! Which batches and markers a leader takes. The refusals, and their order, are Kafka's.

use ringmill_wire::Offset;
use ringmill_wire::batch::BatchHeader;
use ringmill_wire::transaction::{Marker, Producer, Protocol};

use super::{Permit, Permits, ProducedBatch, ProducerState, Producers};
use crate::AppendError;

/// What becomes of a marker that is not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkerCheck {
    /// It is written.
    Fresh,
    /// It is not, as it was written before. That one lies below this offset.
    Repeat(Offset),
}

impl ProducerState {
    fn stale(&self, sent: Producer) -> AppendError {
        AppendError::StaleProducerEpoch { producer: sent.id, sent: sent.epoch, current: self.epoch }
    }

    fn is_open_at(&self, epoch: i16) -> bool {
        self.epoch == epoch && self.open_since.is_some()
    }

    fn original_of(&self, header: &BatchHeader) -> Option<ProducedBatch> {
        let is_same = |batch: &&ProducedBatch| {
            batch.base_sequence == header.base_sequence && batch.last_offset_delta == header.last_offset_delta
        };
        self.batches.iter().find(is_same).filter(|_| self.epoch == header.producer_epoch).copied()
    }
}

impl Producers {
    fn unless_fenced(&self, producer: Producer) -> Result<Option<&ProducerState>, AppendError> {
        match self.by_id.get(&producer.id) {
            Some(known) if producer.epoch < known.epoch => Err(known.stale(producer)),
            known => Ok(known),
        }
    }

    /// Whether the producer has a transaction open, in the epoch that it names.
    pub(crate) fn is_open(&self, producer: Producer) -> Result<bool, AppendError> {
        Ok(self.unless_fenced(producer)?.is_some_and(|known| known.is_open_at(producer.epoch)))
    }

    pub(crate) fn check_permit(
        &self,
        producer: Producer,
        permit: Option<Permit>,
        permits: &Permits,
    ) -> Result<(), AppendError> {
        let may_write = self.is_open(producer)? || permits.honoured(producer.id, permit).is_some();
        if may_write { Ok(()) } else { Err(AppendError::NotEnrolled { producer: producer.id }) }
    }

    /// `None` if a client's batch is to be appended, or the stored batch that it repeats.
    pub(crate) fn check(
        &self,
        header: &BatchHeader,
        permit: Option<Permit>,
        permits: &Permits,
    ) -> Result<Option<ProducedBatch>, AppendError> {
        if !header.has_producer_id() {
            return Ok(None);
        }
        let (producer, sent) =
            (Producer { id: header.producer_id, epoch: header.producer_epoch }, header.base_sequence);
        let known = self.unless_fenced(producer)?;
        if let Some(original) = known.and_then(|known| known.original_of(header)) {
            return Ok(Some(original));
        }
        if header.is_transactional() {
            self.check_permit(producer, permit, permits)?;
        }
        let expected = match known {
            Some(known) if known.epoch == producer.epoch => known.next_sequence(),
            Some(_) => 0,
            // Its earlier batches may have expired.
            None => permits.honoured(producer.id, permit).map_or(sent, |entry| entry.due_sequence(sent)),
        };
        if sent != expected {
            Err(AppendError::OutOfOrderSequence { producer: producer.id, sent, expected })
        } else if !header.is_transactional() && known.is_some_and(|known| known.open_since.is_some()) {
            Err(AppendError::TransactionOpen { producer: producer.id })
        } else {
            Ok(None)
        }
    }

    pub(crate) fn check_marker(&self, marker: &Marker) -> Result<MarkerCheck, AppendError> {
        let Marker { producer, coordinator_epoch, protocol, serial, .. } = *marker;
        let Some(known) = self.by_id.get(&producer.id) else { return Ok(MarkerCheck::Fresh) };
        let last = known.marker.filter(|last| last.coordinator_epoch == coordinator_epoch);
        if let Some(last) = last.filter(|last| serial.is_some() && serial <= last.serial) {
            return Ok(MarkerCheck::Repeat(last.offset + 1));
        }
        // An end raises the epoch, so this transaction is the next one. The last epoch cannot be raised.
        let is_late = protocol == Protocol::Implicit && known.is_open_at(producer.epoch) && producer.epoch < i16::MAX;
        let current = known.coordinator_epoch();
        if producer.epoch < known.epoch || is_late {
            Err(known.stale(producer))
        } else if coordinator_epoch < current {
            Err(AppendError::StaleCoordinatorEpoch { producer: producer.id, sent: coordinator_epoch, current })
        } else {
            Ok(MarkerCheck::Fresh)
        }
    }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::batch::{BatchBuilder, Codec};
    use ringmill_wire::{LeaderEpoch, ProducerId};

    use super::*;

    #[derive(Default)]
    struct Partition {
        producers: Producers,
        end: Offset,
    }

    impl Partition {
        /// The base offset that the producer is told.
        fn send(&mut self, epoch: i16, sequence: i32, records: i64) -> Result<i64, AppendError> {
            let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(7), epoch, sequence);
            (0..records).for_each(|_| _ = builder.push(1, None, None));
            let mut batch = builder.finish_valid();
            if let Some(original) = self.producers.check(batch.header(), None, &Permits::default())? {
                return Ok(original.base_offset.0);
            }
            batch.stamp(self.end, LeaderEpoch(0));
            self.producers.record(batch.header(), None, 1000);
            self.end = self.end + records;
            Ok(batch.header().base_offset.0)
        }
    }

    #[test]
    fn only_the_last_five_batches_are_recognised() {
        let mut partition = Partition::default();
        (0..6).for_each(|sequence| assert_eq!(partition.send(0, sequence, 1).unwrap(), i64::from(sequence)));
        (1..6).for_each(|sequence| assert_eq!(partition.send(0, sequence, 1).unwrap(), i64::from(sequence)));
        assert!(matches!(partition.send(0, 0, 1), Err(AppendError::OutOfOrderSequence { expected: 6, .. })));
        assert!(matches!(partition.send(0, 5, 2), Err(AppendError::OutOfOrderSequence { .. })));
        assert_eq!(partition.end, Offset(6));
    }

    #[test]
    fn sequences_wrap_to_zero() {
        let mut partition = Partition::default();
        assert_eq!(partition.send(0, i32::MAX - 1, 2).unwrap(), 0);
        assert_eq!(partition.send(0, 0, 1).unwrap(), 2);

        let mut partition = Partition::default();
        assert_eq!(partition.send(0, i32::MAX - 1, 4).unwrap(), 0);
        assert_eq!(partition.send(0, 2, 1).unwrap(), 4);
    }

    #[test]
    fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
        let mut partition = Partition::default();
        partition.send(0, 0, 1).unwrap();
        assert!(matches!(partition.send(1, 1, 1), Err(AppendError::OutOfOrderSequence { expected: 0, .. })));
        assert_eq!(partition.send(1, 0, 1).unwrap(), 1);
        assert!(matches!(partition.send(0, 1, 1), Err(AppendError::StaleProducerEpoch { current: 1, .. })));
    }

    #[test]
    fn an_expired_producer_may_start_anywhere() {
        let mut partition = Partition::default();
        partition.send(0, 0, 1).unwrap();
        assert!(!partition.producers.forget_up_to((999, i64::MAX)));
        assert!(partition.producers.forget_up_to((1000, i64::MAX)));
        assert_eq!(partition.send(0, 40, 1).unwrap(), 1);
    }
}
