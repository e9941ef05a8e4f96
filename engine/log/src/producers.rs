//! What a log remembers of each idempotent producer, to refuse gaps and to recognise retries.

use std::collections::BTreeMap;

use ringmill_wire::batch::BatchHeader;
use ringmill_wire::{Offset, ProducerId};
use smallvec::SmallVec;

use crate::AppendError;

/// A producer may have this many requests in flight, so any of its last five batches can come again.
pub(crate) const REMEMBERED_BATCHES: usize = 5;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Producer {
    pub(crate) epoch: i16,
    /// By the broker's clock. Records' own dates would expire a producer that is copying old data.
    pub(crate) last_write_ms: i64,
    /// Oldest first, and never empty.
    pub(crate) batches: SmallVec<[ProducedBatch; REMEMBERED_BATCHES]>,
}

impl Producer {
    pub(crate) fn last_batch(&self) -> &ProducedBatch {
        self.batches.last().expect("a producer is known by a batch")
    }

    fn next_sequence(&self) -> i32 {
        self.last_batch().last_sequence().wrapping_add(1) & i32::MAX
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Producers(pub(crate) BTreeMap<ProducerId, Producer>);

impl Producers {
    /// `None` if the batch is to be appended, or the stored batch that it repeats.
    pub(crate) fn check(&self, header: &BatchHeader) -> Result<Option<ProducedBatch>, AppendError> {
        // An unknown producer may start anywhere: its earlier batches may have expired.
        let Some(known) = self.0.get(&header.producer_id) else { return Ok(None) };
        let (producer, sent) = (header.producer_id, header.base_sequence);
        if header.producer_epoch < known.epoch {
            return Err(AppendError::StaleProducerEpoch {
                producer,
                sent: header.producer_epoch,
                current: known.epoch,
            });
        }
        let mut expected = 0;
        if header.producer_epoch == known.epoch {
            let is_same = |batch: &&ProducedBatch| {
                batch.base_sequence == sent && batch.last_offset_delta == header.last_offset_delta
            };
            if let Some(original) = known.batches.iter().find(is_same) {
                return Ok(Some(*original));
            }
            expected = known.next_sequence();
        }
        if sent == expected { Ok(None) } else { Err(AppendError::OutOfOrderSequence { producer, sent, expected }) }
    }

    /// Takes in a stamped batch, live or on recovery.
    pub(crate) fn record(&mut self, header: &BatchHeader, now_ms: i64) {
        if !header.has_producer_id() {
            return;
        }
        let fresh = || Producer { epoch: header.producer_epoch, last_write_ms: now_ms, batches: SmallVec::new() };
        let producer = self.0.entry(header.producer_id).or_insert_with(fresh);
        // Recovery meets a jump where the producer had expired. Its older batches would pass new ones off as retries.
        let jumps = !producer.batches.is_empty() && producer.next_sequence() != header.base_sequence;
        if producer.epoch != header.producer_epoch || jumps {
            *producer = fresh();
        } else if producer.batches.len() == REMEMBERED_BATCHES {
            producer.batches.remove(0);
        }
        producer.last_write_ms = now_ms;
        producer.batches.push(ProducedBatch {
            base_offset: header.base_offset,
            last_offset_delta: header.last_offset_delta,
            base_sequence: header.base_sequence,
            max_timestamp: header.max_timestamp,
        });
    }

    /// Forgets the batches from `end` on. Returns the producers that are left with none, though they may have an
    /// earlier one, each with the time of its last write.
    ///
    /// The others remember fewer than five, and need no more: a producer had its answer to every batch before the
    /// five that were remembered.
    pub(crate) fn cut_at(&mut self, end: Offset) -> Vec<(ProducerId, i64)> {
        let mut emptied = Vec::new();
        self.0.retain(|id, producer| {
            let was_new = producer.epoch == 0 && producer.batches[0].base_sequence == 0;
            producer.batches.retain(|batch| batch.base_offset < end);
            if producer.batches.is_empty() && !was_new {
                emptied.push((*id, producer.last_write_ms));
            }
            !producer.batches.is_empty()
        });
        emptied
    }

    /// Takes over what `others` knows of a producer, and says whether that was anything.
    pub(crate) fn adopt(&mut self, others: &Self, id: ProducerId, last_write_ms: i64) -> bool {
        let found = others.0.get(&id).map(|producer| Producer { last_write_ms, ..producer.clone() });
        found.map(|producer| self.0.insert(id, producer)).is_some()
    }

    /// Forgets the producers that have not written since `cutoff_ms`, and says whether there were any.
    pub(crate) fn expire(&mut self, cutoff_ms: i64) -> bool {
        let before = self.0.len();
        self.0.retain(|_, producer| producer.last_write_ms > cutoff_ms);
        self.0.len() < before
    }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::LeaderEpoch;
    use ringmill_wire::batch::{BatchBuilder, Codec};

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
            if let Some(original) = self.producers.check(batch.header())? {
                return Ok(original.base_offset.0);
            }
            batch.stamp(self.end, LeaderEpoch(0));
            self.producers.record(batch.header(), 1000);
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
        assert!(!partition.producers.expire(999));
        assert!(partition.producers.expire(1000));
        assert_eq!(partition.send(0, 40, 1).unwrap(), 1);
    }
}
