//! The batches that are yet to be acknowledged, and their way to the leaders.
//!
//! A partition has one batch in flight, which is sent again unchanged until it is answered. Its sequence number lets a
//! leader that has it already say so, so a change of leader neither loses, repeats nor reorders a record.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use ringmill_net::client::{Producer, requests};
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::messages::ProduceResponse;
use ringmill_wire::{BrokerId, ErrorCode};

use crate::cli::remote::{Fault, Remote, Topic, check};

const BATCH_BYTES: usize = 512 << 10;
/// The most that a record takes beyond its key and value.
const RECORD_OVERHEAD_BYTES: usize = 32;

pub(super) struct Outbox {
    topic: Topic,
    is_topic_stale: bool,
    /// By partition. Each counts its own sequence.
    builders: Vec<BatchBuilder>,
    sealed: BTreeMap<i32, VecDeque<Bytes>>,
    held_bytes: usize,
    limit_bytes: usize,
}

impl Outbox {
    pub(super) fn new(topic: Topic, producer: Producer, limit_bytes: usize) -> Self {
        let builders = vec![BatchBuilder::default().producer(producer.id, producer.epoch, 0); topic.partitions.len()];
        Self { topic, is_topic_stale: false, builders, sealed: BTreeMap::new(), held_bytes: 0, limit_bytes }
    }

    pub(super) fn topic(&self) -> &Topic {
        &self.topic
    }

    /// About how much waits to be sent. It is 0 only when nothing does.
    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// False if the record is too large for any batch. No more may be pushed after that.
    pub(super) fn push(&mut self, index: i32, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> bool {
        let size = RECORD_OVERHEAD_BYTES + [key, value].iter().flatten().map(|field| field.len()).sum::<usize>();
        // The margin is for a broker that compresses, which makes random bytes longer.
        if self.builders[index as usize].uncompressed_size() + size > BATCH_BYTES.min(self.limit_bytes / 2) {
            self.seal(index);
        }
        let builder = &mut self.builders[index as usize];
        if builder.push(timestamp, key, value).uncompressed_size() > self.limit_bytes {
            assert_eq!(builder.record_count(), 1, "a large record has a batch of its own");
            builder.finish();
            return false;
        }
        self.held_bytes += size;
        true
    }

    /// Returns once all is acknowledged, or with a partition that failed.
    pub(super) fn send(&mut self, remote: &mut Remote) -> Result<(), (i32, Fault)> {
        (0..self.builders.len() as i32).for_each(|index| self.seal(index));
        while let Some(mut culprit) = self.sealed.keys().next().copied() {
            let sent = remote.persist(|remote| {
                if self.is_topic_stale {
                    remote.refresh(&mut self.topic)?;
                }
                let worst = self.send_oldest(remote).into_iter().min_by_key(|(_, fault)| fault.is_passing());
                self.is_topic_stale = worst.is_some();
                let Some((index, fault)) = worst else { return Ok(()) };
                culprit = index;
                Err(fault)
            });
            sent.map_err(|fault| (culprit, fault))?;
        }
        self.held_bytes = 0;
        Ok(())
    }

    fn seal(&mut self, index: i32) {
        let builder = &mut self.builders[index as usize];
        if !builder.is_empty() {
            self.sealed.entry(index).or_default().push_back(builder.finish().freeze());
        }
    }

    /// One attempt with the oldest batch of each partition. It gives the partitions that failed.
    fn send_oldest(&mut self, remote: &mut Remote) -> Vec<(i32, Fault)> {
        let (mut by_leader, mut faults) = (BTreeMap::<BrokerId, Vec<(i32, Bytes)>>::new(), Vec::new());
        for (index, batches) in &self.sealed {
            match self.topic.leader(*index) {
                Ok(leader) => by_leader.entry(leader).or_default().push((*index, batches[0].clone())),
                Err(fault) => faults.push((*index, fault)),
            }
        }
        let (topic, timeout_ms) = (self.topic.reference(), remote.timeout_ms());
        let request = |batches: &[_]| requests::produce(&topic, batches.to_vec()).with_timeout_ms(timeout_ms);
        let requests = by_leader.iter().map(|(leader, batches)| (*leader, request(batches))).collect();
        for (leader, answer) in remote.call_each(requests) {
            let mut outcomes = answer.map(outcomes);
            for (index, _) in &by_leader[&leader] {
                let unanswered = || Err(Fault::Garbled("the leader's answer leaves the partition out".to_owned()));
                let outcome = match &mut outcomes {
                    Ok(outcomes) => outcomes.remove(index).unwrap_or_else(unanswered),
                    Err(fault) => Err(fault.clone()),
                };
                match outcome {
                    Ok(()) => drop(self.sealed.get_mut(index).and_then(VecDeque::pop_front)),
                    Err(fault) => faults.push((*index, fault)),
                }
            }
        }
        self.sealed.retain(|_, batches| !batches.is_empty());
        faults
    }
}

fn outcomes(response: ProduceResponse) -> BTreeMap<i32, Result<(), Fault>> {
    let answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    let outcomes = answers.map(|answer| {
        let of_record = answer.record_errors.first().and_then(|error| error.batch_index_error_message.as_deref());
        let outcome = match ErrorCode::from_code(answer.error_code) {
            ErrorCode::DuplicateSequenceNumber => Ok(()),
            _ => check(answer.error_code, of_record.or(answer.error_message.as_deref())).map_err(Fault::at_leader),
        };
        (answer.index, outcome)
    });
    outcomes.collect()
}
