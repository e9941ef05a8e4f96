//! Batches as a consumer sees them: records, markers, and which of the records to skip.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_net::client::{FetchedRecord, unpack};
use ringmill_wire::batch::{StoredBatch, batches, for_each_record};
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::transaction::Outcome;
use ringmill_wire::{Offset, ProducerId};

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The aborted ones too.
    pub records: Vec<FetchedRecord>,
    pub markers: BTreeSet<Offset>,
    /// The records that a `read_committed` consumer skips.
    pub aborted: BTreeSet<Offset>,
}

impl Reading {
    /// Adds what an answer holds at `from` and later, applying its aborted list as the Java consumer does. Returns the
    /// offset to fetch next.
    pub fn add_fetched(&mut self, answer: &PartitionData, from: Offset) -> Offset {
        let listed = answer.aborted_transactions.iter().flatten();
        let mut listed: Vec<_> = listed.map(|entry| (entry.first_offset, ProducerId(entry.producer_id.0))).collect();
        let (mut aborting, mut next) = (BTreeSet::new(), from);
        for batch in batches(answer.records.as_deref().unwrap_or_default()).map(Result::unwrap) {
            let (header, added) = (batch.header, self.add_batch(&batch, from));
            let begun = listed.extract_if(.., |(first, _)| *first <= header.last_offset().0);
            aborting.extend(begun.map(|(_, producer)| producer));
            if outcome_of(&batch) == Some(Outcome::Abort) {
                aborting.remove(&header.producer_id);
            } else if header.is_transactional() && aborting.contains(&header.producer_id) {
                self.aborted.extend(added);
            }
            next = next.max(Offset(header.last_offset().0 + 1));
        }
        next
    }

    /// A log's own bytes, in which only the markers tell what is aborted. Also gives the first record that has no marker
    /// before the log's end, or before its producer's next epoch begins to write.
    pub fn of_segments(log: &[u8], start: Offset) -> (Self, Option<Offset>) {
        let (mut reading, mut open) = (Self::default(), BTreeMap::<ProducerId, Vec<Offset>>::new());
        let (mut epochs, mut unended) = (BTreeMap::new(), Vec::new());
        for batch in batches(log).map(Result::unwrap) {
            let (producer, added) = (batch.header.producer_id, reading.add_batch(&batch, start));
            match outcome_of(&batch) {
                Some(Outcome::Abort) => reading.aborted.extend(open.remove(&producer).unwrap_or_default()),
                Some(Outcome::Commit) => _ = open.remove(&producer),
                None if batch.header.is_transactional() && !added.is_empty() => {
                    let (records, epoch) = (open.entry(producer).or_default(), batch.header.producer_epoch);
                    if epochs.insert(producer, epoch) != Some(epoch) {
                        unended.append(records);
                    }
                    records.extend(added);
                }
                None => {}
            }
        }
        (reading, open.into_values().flatten().chain(unended).min())
    }

    /// Returns the offsets of the records that it added.
    fn add_batch(&mut self, batch: &StoredBatch, from: Offset) -> Vec<Offset> {
        let known = self.records.len();
        unpack(batch.bytes, from, &mut self.records).unwrap();
        self.markers.extend(Some(batch.header.base_offset).filter(|at| batch.header.is_control() && *at >= from));
        self.records[known..].iter().map(|record| record.offset).collect()
    }

    /// Drops all below `start`.
    pub fn trim(&mut self, start: Offset) {
        self.records.retain(|record| record.offset >= start);
        self.markers.retain(|offset| *offset >= start);
        self.aborted.retain(|offset| *offset >= start);
    }

    /// What a `read_committed` consumer hands on.
    pub fn shown(&self) -> impl Iterator<Item = &FetchedRecord> {
        self.records.iter().filter(|record| !self.aborted.contains(&record.offset))
    }
}

/// What a marker says, unless compaction has emptied it.
fn outcome_of(batch: &StoredBatch) -> Option<Outcome> {
    let mut outcome = None;
    if batch.header.is_control() {
        let read = for_each_record(batch.bytes, |record| match record.key {
            Some([0, 0, 0, 0]) => outcome = Some(Outcome::Abort),
            Some([0, 0, 0, 1]) => outcome = Some(Outcome::Commit),
            key => panic!("a control record has the key {key:?}"),
        });
        read.unwrap();
    }
    outcome
}
