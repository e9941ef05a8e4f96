//! What producers and operators do to a broker.

use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use ringmill_net::client::requests::{self, text, topic_name};
use ringmill_net::client::{Connection, Options, Topic};
use ringmill_wire::batch::{BatchBuilder, Codec};
use ringmill_wire::messages::create_partitions_request::CreatePartitionsTopic;
use ringmill_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ringmill_wire::messages::{
    CreatePartitionsRequest, DeleteRecordsRequest, EndTxnRequest, FindCoordinatorRequest, TransactionalId,
};
use ringmill_wire::{Api, ErrorCode, ProducerId};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

use super::events::now_ms;
use super::wait::persist;

const TIMEOUT_MS: i32 = 30_000;
const TRANSACTION_KEY: i8 = 1;

pub struct Client {
    connection: Connection<TcpStream>,
    runtime: Runtime,
}

/// An open transaction, which has written one batch.
#[must_use]
pub struct Transaction(EndTxnRequest);

/// A name that no other test uses, and that is no part of another such name.
pub fn fresh_name() -> String {
    static NAMED: AtomicU32 = AtomicU32::new(0);
    format!("edits{:04}", NAMED.fetch_add(1, Ordering::Relaxed))
}

impl Client {
    pub fn connect(address: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let stream = runtime.block_on(TcpStream::connect(address)).unwrap();
        Self { connection: runtime.block_on(Connection::open(stream, Options::default())).unwrap(), runtime }
    }

    pub fn call<R: Api>(&mut self, request: &R) -> R::Response {
        self.runtime.block_on(self.connection.call(request)).unwrap()
    }

    #[track_caller]
    pub fn create_topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let topic = self.runtime.block_on(self.connection.create_topic(name, partitions, 1, configs)).unwrap();
        (0..partitions).for_each(|partition| _ = self.end_offset(&topic, partition));
        topic
    }

    #[track_caller]
    pub fn delete_topic(&mut self, topic: &Topic) {
        self.runtime.block_on(self.connection.delete_topic(&topic.name)).unwrap();
    }

    #[track_caller]
    pub fn grow(&mut self, topic: &Topic, partitions: i32) {
        let growth = CreatePartitionsTopic::default().with_name(topic_name(&topic.name)).with_count(partitions);
        let request = CreatePartitionsRequest::default().with_topics(vec![growth.with_assignments(None)]);
        assert_eq!(self.call(&request.with_timeout_ms(TIMEOUT_MS)).results[0].error_code, 0);
    }

    #[track_caller]
    pub fn delete_records(&mut self, topic: &Topic, partition: i32, below: i64) {
        let partition = DeleteRecordsPartition::default().with_partition_index(partition).with_offset(below);
        let topic = DeleteRecordsTopic::default().with_name(topic_name(&topic.name)).with_partitions(vec![partition]);
        let request = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        assert_eq!(self.call(&request).topics[0].partitions[0].error_code, 0);
    }

    #[track_caller]
    pub fn end_offset(&mut self, topic: &Topic, partition: i32) -> i64 {
        persist("the partition is led", || self.runtime.block_on(self.connection.end_offset(topic, partition))).0
    }

    /// The offsets that hold a record.
    #[track_caller]
    pub fn offsets(&mut self, topic: &Topic, partition: i32) -> Vec<i64> {
        let records = self.runtime.block_on(self.connection.read_partition(topic, partition)).unwrap();
        records.iter().map(|record| record.offset.0).collect()
    }

    /// Appends one batch, with no keys.
    #[track_caller]
    pub fn produce(&mut self, topic: &Topic, partition: i32, values: &[impl AsRef<[u8]>]) {
        self.produce_batch(topic, partition, batch(BatchBuilder::new(Codec::Lz4), values));
    }

    #[track_caller]
    pub fn produce_batch(&mut self, topic: &Topic, partition: i32, batch: Bytes) {
        self.end_offset(topic, partition);
        self.runtime.block_on(self.connection.produce(topic, partition, batch)).unwrap();
    }

    #[track_caller]
    pub fn begin(&mut self, topic: &Topic, partition: i32, values: &[impl AsRef<[u8]>]) -> Transaction {
        let id = TransactionalId(text(&fresh_name()));
        let find = FindCoordinatorRequest::default().with_key_type(TRANSACTION_KEY);
        let find = find.with_coordinator_keys(vec![id.0.clone()]);
        persist("there is a coordinator", || unless_error(self.call(&find).coordinators[0].error_code));
        let init = requests::init_producer_id().with_transactional_id(Some(id.clone()));
        let producer = persist("the producer has an id", || {
            let answer = self.call(&init.clone().with_transaction_timeout_ms(600_000));
            unless_error(answer.error_code).map(|()| answer)
        });

        let builder = BatchBuilder::default().producer(ProducerId(producer.producer_id.0), producer.producer_epoch, 0);
        let write = requests::produce(topic, [(partition, batch(builder.transactional(), values))]);
        let write = write.with_transactional_id(Some(id.clone()));
        persist("the write is taken", || {
            unless_error(self.call(&write).responses[0].partition_responses[0].error_code)
        });
        let end = EndTxnRequest::default().with_transactional_id(id).with_producer_id(producer.producer_id);
        Transaction(end.with_producer_epoch(producer.producer_epoch))
    }

    #[track_caller]
    pub fn commit(&mut self, transaction: Transaction) {
        self.end(&transaction.0.with_committed(true));
    }

    #[track_caller]
    pub fn abort(&mut self, transaction: Transaction) {
        self.end(&transaction.0.with_committed(false));
    }

    #[track_caller]
    fn end(&mut self, request: &EndTxnRequest) {
        persist("the transaction ends", || unless_error(self.call(request).error_code));
    }
}

fn batch(mut builder: BatchBuilder, values: &[impl AsRef<[u8]>]) -> Bytes {
    for value in values {
        builder.push(now_ms(), None, Some(value.as_ref()));
    }
    builder.finish().freeze()
}

fn unless_error(code: i16) -> Result<(), ErrorCode> {
    if code == 0 { Ok(()) } else { Err(ErrorCode::from_code(code)) }
}
