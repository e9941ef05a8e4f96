//! Partition 0 of a topic, as a consumer of either isolation level sees it.

use std::collections::BTreeSet;

use ringmill_net::client::requests::{self, LATEST};
use ringmill_net::client::{Topic, unpack};
use ringmill_wire::Offset;
use ringmill_wire::batch::{batches, read_marker};
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::messages::{FetchRequest, FetchResponse};
use ringmill_wire::transaction::Outcome;

use crate::harness::Client;
use crate::harness::batches::headers;
use crate::harness::responses::{fetched, unless_error};

pub const UNCOMMITTED: i8 = 0;
pub const COMMITTED: i8 = 1;

/// A Fetch's answer for one partition.
pub struct Answer(PartitionData);

impl Answer {
    #[track_caller]
    pub fn new(response: FetchResponse) -> Self {
        let partition = fetched(response).remove(0);
        Self(unless_error(partition.error_code, partition).unwrap())
    }

    /// The last stable offset and the high watermark.
    pub fn marks(&self) -> (i64, i64) {
        (self.0.last_stable_offset, self.0.high_watermark)
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.records.as_ref().expect("records are never null")
    }

    /// The base offsets of the batches, markers included.
    pub fn batches(&self) -> Vec<i64> {
        headers(self.bytes()).iter().map(|header| header.base_offset.0).collect()
    }

    /// The offset and the outcome of each marker.
    pub fn markers(&self) -> Vec<(i64, Outcome)> {
        let batches = batches(self.bytes()).map(Result::unwrap);
        batches.filter_map(|batch| Some((batch.header.base_offset.0, read_marker(batch.bytes)?.outcome))).collect()
    }

    /// The producer id and the first offset of each aborted transaction.
    pub fn aborted(&self) -> Option<Vec<(i64, i64)>> {
        Some(self.0.aborted_transactions.as_ref()?.iter().map(|it| (it.producer_id.0, it.first_offset)).collect())
    }

    /// The records that a consumer at `position` keeps. That moves past all the batches.
    pub fn consume(&self, position: &mut i64) -> Vec<(i64, String)> {
        let (mut ahead, mut aborting) = (self.aborted().unwrap_or_default(), BTreeSet::new());
        let (from, mut kept) = (Offset(*position), Vec::new());
        for batch in batches(self.bytes()).map(Result::unwrap) {
            let (producer, last) = (batch.header.producer_id.0, batch.header.last_offset().0);
            aborting.extend(ahead.extract_if(.., |(_, first)| *first <= last).map(|(producer, _)| producer));
            if read_marker(batch.bytes).is_some_and(|marker| marker.outcome == Outcome::Abort) {
                aborting.remove(&producer);
            } else if !(batch.header.is_transactional() && aborting.contains(&producer)) {
                unpack(batch.bytes, from, &mut kept).unwrap();
            }
            *position = (last + 1).max(*position);
        }
        kept.into_iter().map(|record| (record.offset.0, String::from_utf8(record.value.unwrap()).unwrap())).collect()
    }
}

pub fn fetching(topic: &Topic, isolation: i8, offset: i64) -> FetchRequest {
    requests::fetch(topic, [(0, Offset(offset))]).with_isolation_level(isolation)
}

impl Client {
    #[track_caller]
    pub fn fetch_as(&mut self, isolation: i8, topic: &Topic, offset: i64) -> Answer {
        Answer::new(self.call(&fetching(topic, isolation, offset)))
    }

    /// What ListOffsets gives.
    #[track_caller]
    pub fn offset_as(&mut self, isolation: i8, topic: &Topic, time: i64) -> i64 {
        let request = requests::list_offsets(topic, [(0, time)]).with_isolation_level(isolation);
        let answer = self.call(&request).topics.remove(0).partitions.remove(0);
        unless_error(answer.error_code, answer.offset).unwrap()
    }

    /// The latest offsets for `read_committed` and for `read_uncommitted`.
    #[track_caller]
    pub fn latest(&mut self, topic: &Topic) -> (i64, i64) {
        (self.offset_as(COMMITTED, topic, LATEST), self.offset_as(UNCOMMITTED, topic, LATEST))
    }

    /// The values that a consumer gets from `position` to the end. Every Fetch must move it on.
    #[track_caller]
    pub fn consume(&mut self, isolation: i8, topic: &Topic, mut position: i64, max_bytes: i32) -> Vec<String> {
        let mut values = Vec::new();
        loop {
            let answer = Answer::new(self.call(&fetching(topic, isolation, position).with_max_bytes(max_bytes)));
            let (before, (stable, high_watermark)) = (position, answer.marks());
            values.extend(answer.consume(&mut position).into_iter().map(|(_, value)| value));
            if position >= if isolation == COMMITTED { stable } else { high_watermark } {
                return values;
            }
            assert!(position > before, "a consumer is stuck at offset {position}");
        }
    }

    #[track_caller]
    pub fn committed_values(&mut self, topic: &Topic) -> Vec<String> {
        self.consume(COMMITTED, topic, 0, i32::MAX)
    }
}
