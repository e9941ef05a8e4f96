//! Which of the fetched batches count, and handing out their records.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use bytes::Bytes;
use ringmill_wire::batch::{BatchError, Entry, RecordReader, StoredBatch, batches, read_marker, verify_crc};
use ringmill_wire::messages::fetch_response::AbortedTransaction;
use ringmill_wire::transaction::Outcome;
use rustc_hash::FxHashSet;

use super::{LeaderEpochs, Offsets, PartitionKey, StreamError};

/// A larger record is never held, however well it compresses. Its key and headers count too.
pub const MAX_RECORD_MIB: usize = 32;

/// Follows the aborted transactions of one response through its batches, which it must see in order.
struct Aborts {
    /// First offsets and producers, with the earliest last.
    coming: Vec<(i64, i64)>,
    open: FxHashSet<i64>,
}

impl Aborts {
    fn new(aborted: &[AbortedTransaction]) -> Self {
        let mut coming: Vec<_> = aborted.iter().map(|it| (it.first_offset, it.producer_id.0)).collect();
        coming.sort_unstable_by(|a, b| b.cmp(a));
        Self { coming, open: FxHashSet::default() }
    }

    /// Whether the batch holds a producer's records that were not aborted.
    fn admits(&mut self, batch: &StoredBatch<'_>) -> bool {
        let header = &batch.header;
        while let Some((_, producer)) = self.coming.pop_if(|(first, _)| *first <= header.last_offset().0) {
            self.open.insert(producer);
        }
        if header.is_control() {
            if read_marker(batch.bytes).is_some_and(|marker| marker.outcome == Outcome::Abort) {
                self.open.remove(&header.producer_id.0);
            }
            return false;
        }
        !(header.is_transactional() && self.open.contains(&header.producer_id.0))
    }
}

/// A stretch of one partition's offsets, with the batches in it that count.
pub(super) struct Stretch {
    key: PartitionKey,
    /// The next offset to hand out. The first batch may start before it.
    next: i64,
    pub end: i64,
    /// The leader epoch of the last batch, whether that counts or not.
    pub last_epoch: i32,
    /// The leader epoch of the last record handed out.
    shown_epoch: Option<i32>,
    /// Slices of the response, with their leader epochs.
    batches: VecDeque<(Bytes, i32)>,
    /// Of the first batch, once that is begun.
    reader: Option<RecordReader>,
}

impl Stretch {
    /// Sifts what a fetch from `from` gave. If a batch is corrupt, the stretch ends before it, and the error comes too.
    pub fn sift(
        key: &PartitionKey,
        from: i64,
        bytes: &Bytes,
        aborted: &[AbortedTransaction],
    ) -> (Self, Option<StreamError>) {
        let mut stretch = Self {
            key: key.clone(),
            next: from,
            end: from,
            last_epoch: -1,
            shown_epoch: None,
            batches: VecDeque::new(),
            reader: None,
        };
        let cause = stretch.extend(bytes, Aborts::new(aborted)).err();
        let error = cause.map(|cause| StreamError::Corrupt { partition: key.clone(), offset: stretch.end, cause });
        (stretch, error)
    }

    fn extend(&mut self, bytes: &Bytes, mut aborts: Aborts) -> Result<(), String> {
        let mut previous_end = 0;
        for batch in batches(bytes) {
            let batch = batch.map_err(|error| error.to_string())?;
            if !verify_crc(batch.bytes) {
                return Err("it fails its checksum".to_owned());
            }
            // The checksum does not cover the base offset.
            let base = batch.header.base_offset.0;
            let end = base.checked_add(i64::from(batch.header.last_offset_delta) + 1);
            let end = end.filter(|end| previous_end <= base && base < *end).ok_or("its offsets are out of order")?;
            previous_end = end;
            let counts = aborts.admits(&batch) && batch.header.record_count != 0;
            if end > self.end {
                (self.end, self.last_epoch) = (end, batch.header.leader_epoch.0);
                self.batches.extend(counts.then(|| (bytes.slice_ref(batch.bytes), self.last_epoch)));
            }
        }
        Ok(())
    }

    fn visit(
        &mut self,
        visit: &mut impl FnMut(&PartitionKey, &Entry<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, String> {
        let describe = |error: BatchError| error.to_string();
        while let Some((batch, epoch)) = self.batches.front() {
            let mut reader = match self.reader.take() {
                Some(reader) => reader,
                None => RecordReader::new(batch.clone(), MAX_RECORD_MIB << 20).map_err(describe)?,
            };
            let mut is_outside = false;
            let flow = reader.read(|entry| {
                let offset = entry.offset().0;
                if offset < self.next {
                    return ControlFlow::Continue(());
                }
                if offset >= self.end {
                    is_outside = true;
                    return ControlFlow::Break(());
                }
                (self.next, self.shown_epoch) = (offset + 1, Some(*epoch));
                visit(&self.key, &entry)
            });
            let flow = flow.map_err(describe)?;
            if is_outside {
                return Err("a record's offset lies outside it".to_owned());
            }
            if reader.is_done() {
                self.batches.pop_front();
            } else {
                self.reader = Some(reader);
            }
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// What one poll gave. It must be used up before the next poll's records are.
#[derive(Default)]
pub struct Polled {
    pub(super) stretches: VecDeque<Stretch>,
}

impl Polled {
    /// Whether no record is left, and no position is left to move.
    pub fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    /// Shows `visit` each committed record, and moves `positions` past those shown and past all that holds none:
    /// markers, aborted records and gaps. Even after an error, `positions` covers exactly the records shown.
    ///
    /// `leader_epochs` moves with them. If `visit` breaks, its record counts as read, and another call goes on after
    /// it, with nothing decompressed twice.
    pub fn each_record(
        &mut self,
        positions: &mut Offsets,
        leader_epochs: &mut LeaderEpochs,
        mut visit: impl FnMut(&PartitionKey, &Entry<'_>) -> ControlFlow<()>,
    ) -> Result<(), StreamError> {
        while let Some(stretch) = self.stretches.front_mut() {
            let flow = stretch.visit(&mut visit);
            let (key, is_done) = (&stretch.key, stretch.batches.is_empty());
            let (offset, epoch) =
                if is_done { (stretch.end, Some(stretch.last_epoch)) } else { (stretch.next, stretch.shown_epoch) };
            positions.insert(key.clone(), offset);
            match epoch {
                Some(epoch @ 0..) => _ = leader_epochs.insert(key.clone(), epoch),
                Some(_) => _ = leader_epochs.remove(key),
                None => {}
            }
            let flow = flow.map_err(|cause| StreamError::Corrupt { partition: key.clone(), offset, cause });
            if is_done {
                self.stretches.pop_front();
            }
            if flow?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use ringmill_wire::batch::{BatchBuilder, BatchHeader, Codec, marker_batch};
    use ringmill_wire::transaction::{Marker, Producer, Protocol};
    use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

    use super::*;

    fn resealed(mut batch: Vec<u8>, change: impl FnOnce(&mut BatchHeader)) -> Vec<u8> {
        let mut header = BatchHeader::parse(&batch).unwrap();
        change(&mut header);
        header.seal(&mut batch);
        batch
    }

    fn at(offset: i64, batch: &[u8]) -> Vec<u8> {
        resealed(batch.to_vec(), |header| (header.base_offset, header.leader_epoch) = (Offset(offset), LeaderEpoch(3)))
    }

    fn filled(mut builder: BatchBuilder, offset: i64, records: usize) -> Vec<u8> {
        (0..records).for_each(|_| _ = builder.push(0, None, Some(b"{}")));
        at(offset, &builder.finish())
    }

    /// A batch of leader epoch 3.
    pub fn plain(offset: i64, records: usize) -> Vec<u8> {
        filled(BatchBuilder::new(Codec::None), offset, records)
    }

    fn transactional(offset: i64, producer: i64) -> Vec<u8> {
        filled(BatchBuilder::new(Codec::Zstd).producer(ProducerId(producer), 0, 0).transactional(), offset, 1)
    }

    fn marker(offset: i64, producer: i64, outcome: Outcome) -> Vec<u8> {
        let producer = Producer { id: ProducerId(producer), epoch: 0 };
        let marker = Marker { producer, outcome, coordinator_epoch: 0, protocol: Protocol::default(), serial: None };
        at(offset, &marker_batch(&marker, 0).into_bytes())
    }

    fn polled(from: i64, log: &[Vec<u8>], aborted: &[(i64, i64)]) -> (Polled, Option<StreamError>) {
        let aborted = aborted.iter().map(|&(producer, first)| {
            AbortedTransaction::default().with_producer_id(producer.into()).with_first_offset(first)
        });
        let aborted: Vec<_> = aborted.collect();
        let (stretch, error) = Stretch::sift(&PartitionKey::of_events(0), from, &log.concat().into(), &aborted);
        (Polled { stretches: [stretch].into() }, error)
    }

    /// The offsets of up to `most` records, the position after them, and whether that went well.
    fn take(polled: &mut Polled, most: usize) -> (Vec<i64>, i64, bool) {
        let (mut offsets, mut positions) = (Vec::new(), Offsets::new());
        let outcome = polled.each_record(&mut positions, &mut LeaderEpochs::new(), |_, entry| {
            offsets.push(entry.offset().0);
            if offsets.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        (offsets, positions[&PartitionKey::of_events(0)], outcome.is_ok())
    }

    #[test]
    fn only_the_aborted_transactions_of_a_producer_are_dropped() {
        let log = [
            transactional(0, 7),
            transactional(1, 8),
            plain(2, 1),
            marker(3, 7, Outcome::Abort),
            transactional(4, 7),
            marker(5, 8, Outcome::Commit),
            marker(6, 7, Outcome::Commit),
            transactional(7, 7),
            marker(8, 7, Outcome::Abort),
        ];
        assert_eq!(take(&mut polled(0, &log, &[(7, 7), (7, 0)]).0, 99), (vec![1, 2, 4], 9, true));
    }

    #[test]
    fn a_transaction_that_began_before_the_fetch_is_dropped_too() {
        assert_eq!(take(&mut polled(5, &[transactional(5, 7)], &[(7, 0)]).0, 99), (vec![], 6, true));
    }

    #[test]
    fn the_position_passes_gaps_and_emptied_batches_but_not_a_partial_one() {
        let emptied = resealed(plain(20, 5)[..BatchHeader::SIZE].to_vec(), |header| header.record_count = 0);
        let log = [plain(0, 3), plain(10, 1), emptied, plain(25, 9)[..70].to_vec()];
        assert_eq!(take(&mut polled(2, &log, &[]).0, 99), (vec![2, 10], 25, true));
    }

    #[test]
    fn a_reader_that_breaks_off_goes_on_at_the_next_record() {
        let (mut polled, _) = polled(0, &[plain(0, 3), plain(3, 2), marker(5, 7, Outcome::Commit)], &[]);
        assert_eq!(take(&mut polled, 2), (vec![0, 1], 2, true));
        assert_eq!(take(&mut polled, 1), (vec![2], 3, true));
        assert_eq!(take(&mut polled, 2), (vec![3, 4], 6, true));
        assert!(polled.is_empty());
    }

    #[test]
    fn reading_stops_before_a_batch_that_fails_its_checksum() {
        let mut damaged = plain(2, 2);
        *damaged.last_mut().unwrap() ^= 1;
        let (mut polled, error) = polled(0, &[plain(0, 2), damaged, plain(4, 1)], &[]);
        assert!(matches!(error, Some(StreamError::Corrupt { offset: 2, .. })), "{error:?}");
        assert_eq!(take(&mut polled, 99), (vec![0, 1], 2, true));
    }

    #[test]
    fn offsets_that_go_back_or_overflow_are_corrupt() {
        for base in [1, -5, i64::MAX] {
            let (_, error) = polled(0, &[plain(0, 2), plain(base, 1)], &[]);
            assert!(matches!(error, Some(StreamError::Corrupt { offset: 2, .. })), "{error:?}");
        }
    }

    #[test]
    fn a_malformed_batch_leaves_the_position_after_the_last_record_shown() {
        let short = resealed(plain(0, 2), |header| (header.record_count, header.last_offset_delta) = (3, 2));
        let (mut polled, _) = polled(0, &[short, plain(3, 1)], &[]);
        assert_eq!(take(&mut polled, 99), (vec![0, 1], 2, false));
        assert_eq!(take(&mut polled, 99), (vec![], 2, false));
    }

    #[test]
    fn an_oversized_record_is_passed_over_and_its_neighbours_are_read() {
        let large = vec![0; MAX_RECORD_MIB << 20];
        for codec in [Codec::None, Codec::Zstd] {
            let mut builder = BatchBuilder::new(codec);
            builder.push(0, None, Some(b"a")).push(0, None, Some(&large)).push(0, None, Some(b"bc"));
            let (mut polled, _) = polled(0, &[at(0, &builder.finish())], &[]);
            let mut seen = Vec::new();
            let read = polled.each_record(&mut Offsets::new(), &mut LeaderEpochs::new(), |_, entry| {
                seen.push(match entry {
                    Entry::Whole(record) => Ok(record.value.unwrap().len()),
                    Entry::Oversized { offset, size } => Err((offset.0, size - large.len())),
                });
                ControlFlow::Continue(())
            });
            assert_eq!((read, seen), (Ok(()), vec![Ok(1), Err((1, 9)), Ok(2)]));
        }
    }

    #[test]
    fn breaking_off_decompresses_nothing_early_and_nothing_twice() {
        // Over the size at which a finished stream gives up its context.
        const RECORDS: u8 = 40;
        const SIZE: usize = 100_000;
        for codec in Codec::ALL.into_iter().filter(|codec| *codec != Codec::None) {
            let mut builder = BatchBuilder::new(codec);
            (0..RECORDS).for_each(|index| _ = builder.push(0, None, Some(&vec![index; SIZE])));
            let (mut polled, _) = polled(0, &[at(0, &builder.finish())], &[]);
            for index in 0..RECORDS {
                let mut value = Vec::new();
                let read = polled.each_record(&mut Offsets::new(), &mut LeaderEpochs::new(), |_, entry| {
                    let Entry::Whole(record) = entry else { panic!("{entry:?}") };
                    value = record.value.unwrap().to_vec();
                    ControlFlow::Break(())
                });
                assert!(read.is_ok() && value == vec![index; SIZE], "{codec} {index}");
                if let Some(stretch) = polled.stretches.front() {
                    let decompressed = stretch.reader.as_ref().unwrap().decompressed_bytes() as usize;
                    assert_eq!(decompressed / SIZE, usize::from(index) + 1, "{codec}");
                }
            }
            assert!(polled.is_empty());
        }
    }

    #[test]
    fn the_leader_epoch_is_that_of_the_batch_before_the_position() {
        let of_epoch = |batch, epoch| resealed(batch, |header| header.leader_epoch = LeaderEpoch(epoch));
        let log = [plain(0, 2), of_epoch(plain(2, 2), 4), of_epoch(marker(4, 7, Outcome::Commit), 6)];
        let (mut polled, _) = polled(0, &log, &[]);
        let (key, mut positions, mut epochs) = (PartitionKey::of_events(0), Offsets::new(), LeaderEpochs::new());
        for expected in [(1, 3), (2, 3), (3, 4), (5, 6)] {
            polled.each_record(&mut positions, &mut epochs, |_, _| ControlFlow::Break(())).unwrap();
            assert_eq!((positions[&key], epochs[&key]), expected);
        }
    }
}
