//! A transactional producer's requests, in the versions of either protocol. None is retried.

use std::time::Duration;

use ringmill_net::client::requests::{self, text, topic_name};
use ringmill_net::client::{ClientError, Pending, Topic};
use ringmill_wire::ProducerId;
use ringmill_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use ringmill_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ringmill_wire::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId, ProduceRequest, TransactionalId,
    TxnOffsetCommitRequest,
};
use ringmill_wire::transaction::{Outcome, Producer, Protocol};

use super::{Client, Committer, Position, checked};

#[derive(Clone, Debug)]
pub struct Transactional {
    pub id: TransactionalId,
    pub protocol: Protocol,
    /// [`Producer::NONE`] until its owner puts here what [`Self::init`] gave.
    pub producer: Producer,
    pub timeout: Duration,
}

impl Transactional {
    pub fn new(id: &str, protocol: Protocol, timeout: Duration) -> Self {
        Self { id: TransactionalId(text(id)), protocol, producer: Producer::NONE, timeout }
    }

    fn version(&self, explicit: i16, implicit: i16) -> i16 {
        if self.protocol == Protocol::Explicit { explicit } else { implicit }
    }

    /// Asks for its first epoch, or for the one after its own.
    pub async fn init(&self, client: &mut Client) -> Result<Producer, ClientError> {
        let request = requests::init_producer_id()
            .with_transactional_id(Some(self.id.clone()))
            .with_transaction_timeout_ms(self.timeout.as_millis() as i32)
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch);
        let answer = client.call_at(self.version(4, 5), &request).await?;
        checked(answer.error_code)
            .map(|()| Producer { id: ProducerId(answer.producer_id.0), epoch: answer.producer_epoch })
    }

    pub async fn add_partition(&self, client: &mut Client, topic: &Topic, partition: i32) -> Result<(), ClientError> {
        let topic = AddPartitionsToTxnTopic::default().with_name(topic_name(&topic.name));
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.producer.id.0.into())
            .with_v3_and_below_producer_epoch(self.producer.epoch)
            .with_v3_and_below_topics(vec![topic.with_partitions(vec![partition])]);
        let answer = client.call_at(3, &request).await?;
        checked(answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code)
    }

    pub async fn add_offsets(&self, client: &mut Client, group: &GroupId) -> Result<(), ClientError> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_group_id(group.clone());
        checked(client.call(&request).await?.error_code)
    }

    /// Under the explicit protocol the request names its topic, and under the other the topic's id.
    pub fn enqueue(
        &self,
        client: &mut Client,
        request: ProduceRequest,
    ) -> Result<Pending<ProduceRequest>, ClientError> {
        client.enqueue_at(self.version(11, 13), &request.with_transactional_id(Some(self.id.clone())))
    }

    /// It goes to the group's coordinator.
    pub async fn commit_offset(
        &self,
        client: &mut Client,
        committer: &Committer,
        topic: &Topic,
        position: &Position,
    ) -> Result<(), ClientError> {
        let partition = TxnOffsetCommitRequestPartition::default()
            .with_partition_index(position.partition)
            .with_committed_offset(position.offset)
            .with_committed_metadata(Some(position.metadata.clone()));
        let topic = TxnOffsetCommitRequestTopic::default().with_name(topic_name(&topic.name));
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_group_id(committer.group.clone())
            .with_member_id(committer.member_id.clone())
            .with_group_instance_id(committer.instance_id.clone())
            .with_generation_id(committer.generation)
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        checked(client.call_at(self.version(3, 5), &request).await?.topics[0].partitions[0].error_code)
    }

    /// Returns who the producer is from now on.
    pub async fn end(&self, client: &mut Client, outcome: Outcome) -> Result<Producer, ClientError> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_committed(outcome == Outcome::Commit);
        let answer = client.call_at(self.version(3, 5), &request).await?;
        checked(answer.error_code).map(|()| match self.protocol {
            Protocol::Explicit => self.producer,
            Protocol::Implicit => Producer { id: ProducerId(answer.producer_id.0), epoch: answer.producer_epoch },
        })
    }
}
