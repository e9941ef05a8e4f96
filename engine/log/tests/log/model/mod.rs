//! A log as a plain list of batches, from which every answer and every file is worked out the slow way.

mod files;

use ringmill_log::batch::{BatchHeader, ValidBatch, for_each_record};
use ringmill_log::{LeaderEpoch, Log, Offset, ReadError, ReadLimits, TimestampedOffset};
use ringmill_wire::ProducerId;

use crate::rig::{Process, offsets_of};

#[derive(Clone, Default)]
pub struct Model {
    pub batches: Vec<ValidBatch>,
    /// The epoch that the next batch gets.
    pub epoch: i32,
}

impl Model {
    pub fn end(&self) -> Offset {
        self.batches.last().map_or(Offset(0), |batch| batch.header().last_offset() + 1)
    }

    /// Takes in a batch, and gives it back for the log.
    pub fn push(&mut self, batch: ValidBatch) -> ValidBatch {
        let mut stored = batch.clone();
        stored.stamp(self.end(), LeaderEpoch(self.epoch));
        self.batches.push(stored);
        batch
    }

    pub async fn append(&mut self, log: &Log, batch: ValidBatch) {
        let base_offset = self.end();
        let appended = log.append(self.push(batch)).await.expect("the log takes the batch");
        assert_eq!((appended.base_offset, appended.end_offset), (base_offset, self.end()));
        assert!(!appended.is_duplicate);
    }

    /// Keeps a prefix, which must be one of whole batches.
    pub fn cut_to(&mut self, end: Offset) {
        self.batches.retain(|batch| batch.header().base_offset < end);
        assert_eq!(self.end(), end, "the log ends where no batch did");
    }

    fn headers(&self) -> impl DoubleEndedIterator<Item = &BatchHeader> {
        self.batches.iter().map(ValidBatch::header)
    }

    /// The batches of a producer that a log must remember, newest first.
    pub fn remembered(&self, id: ProducerId) -> Vec<&ValidBatch> {
        let mut own: Vec<_> = self.batches.iter().rev().filter(|batch| batch.header().producer_id == id).collect();
        let epoch = own.first().map(|batch| batch.header().producer_epoch);
        own.retain(|batch| Some(batch.header().producer_epoch) == epoch);
        own.truncate(5);
        own
    }

    /// Reads the log from end to end.
    pub async fn check_bytes(&self, process: &Process, log: &Log) {
        assert_eq!((log.start_offset(), log.end_offset()), (Offset(0), self.end()));
        let bases = offsets_of(&process.machine, "log");
        for &base in bases.iter().filter(|base| **base < self.end().0) {
            self.check_read(process, log, &bases, Offset(base), ReadLimits::bytes(usize::MAX)).await;
        }
    }

    /// Reads from every offset, and looks up every time and every epoch.
    pub async fn check_everything(&self, process: &Process, log: &Log) {
        self.check_bytes(process, log).await;
        let (bases, end) = (offsets_of(&process.machine, "log"), self.end());
        for offset in (0..=end.0).map(Offset) {
            let pick = |choices: &[i64]| choices[process.rt.random_u64() as usize % choices.len()];
            let (max_bytes, ahead) = (pick(&[0, 1, 150, 700, 1 << 20]), pick(&[-1, 0, 1, 2, 7, 40, 1 << 40]));
            let limits = ReadLimits { max_bytes: max_bytes as usize, below: offset + ahead };
            self.check_read(process, log, &bases, offset, limits).await;
            self.check_read(process, log, &bases, offset, ReadLimits::bytes(0)).await;
        }
        for outside in [Offset(-1), end + 1] {
            assert!(matches!(log.read(outside, ReadLimits::bytes(1)).await, Err(ReadError::OutOfRange(_))));
        }
        self.check_times(log).await;
        self.check_epochs(log);
    }

    pub async fn check_read(&self, process: &Process, log: &Log, bases: &[i64], offset: Offset, limits: ReadLimits) {
        let segment_end = bases.iter().map(|base| Offset(*base)).find(|base| *base > offset).unwrap_or(self.end());
        let first = self.batches.partition_point(|batch| batch.header().last_offset() < offset);
        let mut run = self.batches[first..]
            .iter()
            .take_while(|batch| batch.header().last_offset() < limits.below.min(segment_end));
        let records = log.read(offset, limits).await.expect("the log can be read");
        let Some(first) = run.next() else { return assert!(records.is_none(), "at {offset} with {limits:?}") };

        let (mut expected, mut reached) = (first.as_bytes().to_vec(), first.header().last_offset() + 1);
        let max_bytes = limits.max_bytes.max(first.len());
        while let Some(batch) = run.next().filter(|_| expected.len() < max_bytes) {
            expected.extend(batch.as_bytes());
            reached = batch.header().last_offset() + 1;
        }
        let more_follows = segment_end < limits.below.min(self.end());
        let ends_segment = expected.len() <= max_bytes && reached == segment_end && more_follows;
        expected.truncate(max_bytes);

        let records = records.unwrap_or_else(|| panic!("nothing at {offset} with {limits:?}"));
        let bytes = records.read(&process.rt).await.expect("the disk is sound");
        assert!(bytes == expected, "other bytes at {offset} with {limits:?}");
        assert_eq!((records.first_batch_bytes(), records.ends_segment()), (first.len(), ends_segment));
    }

    async fn check_times(&self, log: &Log) {
        let mut records = Vec::new();
        for batch in &self.batches {
            let leader_epoch = batch.header().leader_epoch;
            for_each_record(batch.as_bytes(), |record| {
                records.push(TimestampedOffset { offset: record.offset, timestamp: record.timestamp, leader_epoch });
            })
            .expect("the batch is valid");
        }
        let first_from = |time| records.iter().find(|record| record.timestamp >= time).copied();
        let mut times: Vec<_> =
            records.iter().flat_map(|record| [record.timestamp.max(0), record.timestamp + 1]).collect();
        times.sort_unstable();
        times.dedup();
        for time in times {
            assert_eq!(log.find_by_time(time).await.expect("the log can be read"), first_from(time), "time {time}");
        }
        let largest = records.iter().map(|record| record.timestamp).max().filter(|time| *time >= 0);
        assert_eq!(log.find_latest_timestamp().await.expect("the log can be read"), largest.and_then(first_from));
    }

    pub fn check_epochs(&self, log: &Log) {
        for header in self.headers() {
            let at_both_ends = [header.base_offset, header.last_offset()].map(|offset| log.epoch_at(offset));
            assert_eq!(at_both_ends, [Some(header.leader_epoch); 2]);
        }
        assert_eq!(log.epoch_at(self.end()), Some(LeaderEpoch(self.epoch)));
        for epoch in (0..self.epoch).map(LeaderEpoch) {
            let floor = self.headers().map(|header| header.leader_epoch).rfind(|used| *used <= epoch);
            let end = self.headers().find(|header| header.leader_epoch > epoch).map(|header| header.base_offset);
            assert_eq!(log.end_of_epoch(epoch), Some((floor.unwrap_or(epoch), end.unwrap_or(self.end()))));
        }
        assert_eq!(log.end_of_epoch(LeaderEpoch(self.epoch)), Some((LeaderEpoch(self.epoch), self.end())));
        assert_eq!(log.end_of_epoch(LeaderEpoch(self.epoch + 1)), None);
    }

    /// Sends again every batch that a producer may still retry.
    pub async fn check_retries(&self, log: &Log, producers: impl IntoIterator<Item = i64>) {
        for batch in producers.into_iter().flat_map(|id| self.remembered(ProducerId(id))) {
            let appended = log.append(batch.clone()).await.expect("a retry is taken");
            assert_eq!((appended.base_offset, appended.is_duplicate), (batch.header().base_offset, true));
        }
    }
}
