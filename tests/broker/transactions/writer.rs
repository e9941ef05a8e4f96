//! A transactional producer that takes one step at a time.

use std::collections::BTreeMap;

use bytes::Bytes;
use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, text, topic_name};
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use ringmill_wire::messages::{
    AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest, FindCoordinatorRequest, ProduceRequest,
    TransactionalId,
};
use ringmill_wire::transaction::{Outcome, Producer};
use ringmill_wire::{ErrorCode, ProducerId};

use crate::harness::batches::now_ms;
use crate::harness::responses::{outcomes, unless_error};
use crate::harness::{Client, Node, fresh_name, persist};

/// The last version of Produce whose producer adds each partition itself.
pub const EXPLICIT: i16 = 11;
/// The first whose writes add them, and whose epoch rises at the end of each transaction.
pub const IMPLICIT: i16 = 12;

const TRANSACTION_KEY: i8 = 1;
const LONG_TIMEOUT_MS: i32 = 600_000;

pub struct Writer {
    pub id: TransactionalId,
    /// To the coordinator, which also leads the partitions unless the test sends the writes itself.
    pub client: Client,
    pub producer: Producer,
    /// Of its Produce requests. The other requests go with it.
    pub version: i16,
    next_sequences: BTreeMap<(String, i32), i32>,
}

impl Writer {
    /// With a transactional id of its own, whose coordinator is `node`.
    #[track_caller]
    pub fn new(node: &Node, version: i16) -> Self {
        Self::with_timeout(node, version, LONG_TIMEOUT_MS)
    }

    #[track_caller]
    pub fn with_timeout(node: &Node, version: i16, timeout_ms: i32) -> Self {
        Self::start(node, TransactionalId(text(&format!("writer-{}", fresh_name()))), version, timeout_ms)
    }

    /// Another instance with the same transactional id.
    #[track_caller]
    pub fn successor(&self, node: &Node) -> Self {
        Self::start(node, self.id.clone(), self.version, LONG_TIMEOUT_MS)
    }

    #[track_caller]
    fn start(node: &Node, id: TransactionalId, version: i16, timeout_ms: i32) -> Self {
        let mut client = node.client();
        find_coordinator(&mut client, &id);
        let init = requests::init_producer_id().with_transactional_id(Some(id.clone()));
        let init = init.with_transaction_timeout_ms(timeout_ms);
        let producer = patiently(|| {
            let answer = client.call(&init);
            unless_error(answer.error_code, producer(answer.producer_id.0, answer.producer_epoch))
        });
        Self { id, client, producer: producer.unwrap(), version, next_sequences: BTreeMap::new() }
    }

    /// Goes on with a coordinator that has just started.
    #[track_caller]
    pub fn reconnect(&mut self, node: &Node) {
        self.client = node.client();
        self.state();
    }

    /// Adds partitions to the transaction, unless the writes will.
    #[track_caller]
    pub fn add(&mut self, topic: &Topic, partitions: &[i32]) {
        if self.version >= IMPLICIT {
            return;
        }
        let topic = AddPartitionsToTxnTopic::default().with_name(topic_name(&topic.name));
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.producer.id.0.into())
            .with_v3_and_below_producer_epoch(self.producer.epoch)
            .with_v3_and_below_topics(vec![topic.with_partitions(partitions.to_vec())]);
        let added = patiently(|| {
            let results = self.client.call_at(3, &request).results_by_topic_v3_and_below.remove(0).results_by_partition;
            results.iter().try_for_each(|result| unless_error(result.partition_error_code, ()))
        });
        added.unwrap();
    }

    /// A transactional batch. Each record's key is its value, up to any `=`.
    pub fn batch(&self, sequence: i32, timestamp: i64, values: &[&str]) -> Bytes {
        let mut builder =
            BatchBuilder::default().producer(self.producer.id, self.producer.epoch, sequence).transactional();
        for value in values {
            builder.push(timestamp, value.split('=').next().map(str::as_bytes), Some(value.as_bytes()));
        }
        builder.finish().freeze()
    }

    pub fn request(&self, topic: &Topic, batches: impl IntoIterator<Item = (i32, Bytes)>) -> ProduceRequest {
        requests::produce(topic, batches).with_transactional_id(Some(self.id.clone()))
    }

    /// A Produce of one record to partition 0.
    pub fn request_at(&self, topic: &Topic, sequence: i32) -> ProduceRequest {
        self.request(topic, [(0, self.batch(sequence, now_ms(), &[&format!("sequence {sequence}")]))])
    }

    /// The outcome for the request's first partition.
    #[track_caller]
    pub fn send(&mut self, request: &ProduceRequest) -> Result<i64, ErrorCode> {
        outcomes(self.client.call_at(self.version, request))[0]
    }

    /// Adds the partition, and writes the next batch to it.
    #[track_caller]
    pub fn write(&mut self, topic: &Topic, partition: i32, values: &[&str]) -> i64 {
        self.add(topic, &[partition]);
        let next = self.next_sequences.entry((topic.name.clone(), partition)).or_default();
        let sequence = std::mem::replace(next, *next + values.len() as i32);
        let request = self.request(topic, [(partition, self.batch(sequence, now_ms(), values))]);
        patiently(|| self.send(&request)).unwrap()
    }

    /// Sends EndTxn, whose answer may come before the markers.
    #[track_caller]
    pub fn end_at(&mut self, version: i16, outcome: Outcome) -> Result<(), ErrorCode> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_committed(outcome == Outcome::Commit);
        let answer = patiently(|| {
            let answer = self.client.call_at(version, &request);
            unless_error(answer.error_code, answer)
        })?;
        if answer.producer_epoch >= 0 {
            self.producer = producer(answer.producer_id.0, answer.producer_epoch);
            self.next_sequences.clear();
        }
        Ok(())
    }

    #[track_caller]
    pub fn decide(&mut self, outcome: Outcome) {
        self.end_at(if self.version >= IMPLICIT { 5 } else { 3 }, outcome).unwrap();
    }

    /// Returns once the markers are committed.
    #[track_caller]
    pub fn commit(&mut self) {
        self.decide(Outcome::Commit);
        self.wait_for_state("CompleteCommit");
    }

    /// Returns once the markers are committed.
    #[track_caller]
    pub fn abort(&mut self) {
        self.decide(Outcome::Abort);
        self.wait_for_state("CompleteAbort");
    }

    #[track_caller]
    pub fn wait_for_state(&mut self, state: &str) {
        persist(state, || match self.state() {
            seen if seen == state => Ok(()),
            seen => Err(seen),
        });
    }

    #[track_caller]
    pub fn state(&mut self) -> String {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![self.id.clone()]);
        let state = patiently(|| {
            let described = self.client.call(&request).transaction_states.remove(0);
            unless_error(described.error_code, described.transaction_state.to_string())
        });
        state.unwrap()
    }
}

/// The broker that coordinates a transactional id. The first such question creates the coordinators' topic.
#[track_caller]
pub fn find_coordinator(client: &mut Client, id: &TransactionalId) -> i32 {
    let find = FindCoordinatorRequest::default().with_key(id.0.clone()).with_key_type(TRANSACTION_KEY);
    persist("the transactional id has a coordinator", || {
        let answer = client.call_at(3, &find);
        unless_error(answer.error_code, answer.node_id.0)
    })
}

/// The first answer that does not ask for a retry.
#[track_caller]
pub fn patiently<T>(mut attempt: impl FnMut() -> Result<T, ErrorCode>) -> Result<T, ErrorCode> {
    use ErrorCode::{ConcurrentTransactions, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator};
    persist("the coordinator decides", || match attempt() {
        Err(
            error @ (ConcurrentTransactions | CoordinatorLoadInProgress | CoordinatorNotAvailable | NotCoordinator),
        ) => Err(error),
        answer => Ok(answer),
    })
}

fn producer(id: i64, epoch: i16) -> Producer {
    Producer { id: ProducerId(id), epoch }
}
