//! What a consumer sees of a log, and what must hold of any log however it was cleaned.

use std::collections::BTreeMap;

use ringmill_log::batch::{BatchHeader, Codec, ValidBatch, batches, for_each_record, verify_crc};
use ringmill_log::{Log, Offset, ReadError, ReadLimits};
use ringmill_rt::sim::SimMachine;

use crate::rig::{Process, files, name, offsets_of};

#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    headers: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub headers: Vec<BatchHeader>,
    pub records: Vec<Seen>,
}

impl View {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut view = Self::default();
        view.extend(bytes);
        view
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        for batch in batches(bytes).map(|batch| batch.expect("a header is valid")) {
            assert!(verify_crc(batch.bytes));
            self.headers.push(batch.header);
            for_each_record(batch.bytes, |record| {
                let (key, value) = (record.key.map(<[u8]>::to_vec), record.value.map(<[u8]>::to_vec));
                let headers = format!("{:?}", record.headers);
                self.records.push(Seen { offset: record.offset, timestamp: record.timestamp, key, value, headers });
            })
            .expect("a batch is valid");
        }
    }

    /// Appends a batch to a log, and to this history of it.
    pub async fn append(&mut self, log: &Log, batch: ValidBatch) {
        let mut stored = batch.clone();
        let base = log.append(batch).await.expect("the log takes the batch").base_offset;
        stored.stamp(base, log.epoch_at(base).expect("the log has an epoch"));
        self.extend(stored.as_bytes());
    }

    /// Reads a log from its start to its end, as a consumer does.
    pub async fn of(process: &Process, log: &Log) -> Self {
        let (mut view, start) = (Self::default(), log.start_offset());
        let mut next = start;
        while let Some(records) = log.read(next, ReadLimits::bytes(usize::MAX)).await.expect("the log can be read") {
            view.extend(&records.read(&process.rt).await.expect("the disk is sound"));
            let reached = view.headers.last().expect("a read gives a batch").last_offset() + 1;
            assert!(reached > next, "a read from {next} makes no progress");
            next = reached;
        }
        assert_eq!(next, log.end_offset());
        view.records.retain(|record| record.offset >= start);
        view
    }

    pub fn offsets(&self) -> Vec<i64> {
        self.records.iter().map(|record| record.offset.0).collect()
    }

    /// Each key's value, for a consumer that reads from `start`.
    pub fn table(&self, start: Offset) -> BTreeMap<&[u8], &[u8]> {
        let read = self.records.iter().filter(|record| record.offset >= start);
        let newest: BTreeMap<_, _> = read.filter_map(|record| Some((record.key.as_deref()?, &record.value))).collect();
        newest.into_iter().filter_map(|(key, value)| Some((key, value.as_deref()?))).collect()
    }

    /// Nothing is made up or changed, and the table is the one that `history` gives.
    pub fn check_against(&self, history: &Self, start: Offset) {
        assert!(self.records.is_sorted_by(|a, b| a.offset < b.offset));
        for record in &self.records {
            assert_eq!(*record, history.records[record.offset.0 as usize]);
        }
        for header in &self.headers {
            let place = history.headers.binary_search_by_key(&header.base_offset, |header| header.base_offset);
            let written = history.headers[place.expect("the batch was written")];
            let fixed = |it: &BatchHeader| {
                (it.last_offset_delta, it.leader_epoch, it.producer_id, it.producer_epoch, it.base_sequence)
            };
            assert_eq!(fixed(header), fixed(&written));
            assert_eq!(
                header.codec().ok(),
                if header.record_count > 0 { written.codec().ok() } else { Some(Codec::None) }
            );
        }
        assert_eq!(self.table(start), history.table(start));
    }

    /// A read from every offset, and a lookup of every time, agree with this view of the whole log.
    pub async fn check_lookups(&self, process: &Process, log: &Log) {
        let (start, end) = (log.start_offset(), log.end_offset());
        assert!(matches!(log.read(start + -1, ReadLimits::bytes(1)).await, Err(ReadError::OutOfRange(_))));
        for offset in (start.0..end.0).map(Offset) {
            let records = log.read(offset, ReadLimits::bytes(0)).await.expect("the log can be read");
            let bytes = records.expect("there is a batch").read(&process.rt).await.expect("the disk is sound");
            let expected = self.headers.iter().find(|header| header.last_offset() >= offset);
            assert_eq!(BatchHeader::parse(&bytes).ok().as_ref(), expected, "at {offset}");
        }
        let first_from = |time| self.records.iter().find(|record| record.timestamp >= time).map(|record| record.offset);
        let times = self.records.iter().map(|record| record.timestamp);
        for time in times.clone().map(|time| time + 1).chain([0]) {
            let found = log.find_by_time(time).await.expect("the log can be read");
            assert_eq!(found.map(|found| found.offset), first_from(time), "time {time}");
        }
        let found = log.find_latest_timestamp().await.expect("the log can be read");
        assert_eq!(found.map(|found| found.offset), times.max().filter(|time| *time >= 0).and_then(first_from));
        assert!(start == Offset(0) || log.epoch_at(start + -1).is_none());
        assert!(log.epoch_at(start).is_some());
    }
}

/// A closed log has no stray file, and its indexes are true by the rules of Kafka's `DumpLogSegments`.
pub fn check_files(machine: &SimMachine) {
    let (mut files, bases) = (files(machine), offsets_of(machine, "log"));
    for &base in &bases {
        let mut take = |extension| files.remove(&name(base, extension)).expect("a segment has three files");
        let (log, offsets, times) = (take("log"), take("index"), take("timeindex"));
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | i64::from(*byte));
        for entry in offsets.chunks(8) {
            let header = BatchHeader::parse(&log[number(&entry[4..]) as usize..]).expect("an entry names a batch");
            assert_eq!(header.last_offset().0, base + number(&entry[..4]));
        }
        let view = View::of_bytes(&log);
        assert!(times.chunks(12).is_sorted_by(|a, b| a[..8] < b[..8]));
        for entry in times.chunks(12) {
            let last = Offset(base + number(&entry[8..]));
            let header = view.headers.iter().find(|header| header.last_offset() == last).expect("it names a batch");
            let within = view.records.iter().filter(|record| (header.base_offset..=last).contains(&record.offset));
            assert_eq!(within.map(|record| record.timestamp).max(), Some(number(&entry[..8])));
        }
        files.remove(&name(base, "snapshot"));
    }
    let count = |ending| files.keys().filter(|name| name.ends_with(ending)).count();
    let strays = count(".cleaned") + count("index");
    assert!(strays == 0 && count(".snapshot") <= 1 && count(".start") <= 1, "{:?}", files.keys());
}
