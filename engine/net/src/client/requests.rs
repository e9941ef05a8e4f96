//! The everyday requests, filled in as an ordinary client fills them. Change the rest with their `with_` methods.
//!
//! Each names a topic in both ways, so it can be sent at any version, unless it says otherwise.

use bytes::Bytes;
use ringmill_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use ringmill_wire::messages::delete_topics_request::DeleteTopicState;
use ringmill_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use ringmill_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use ringmill_wire::messages::metadata_request::MetadataRequestTopic;
use ringmill_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ringmill_wire::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, FetchRequest, InitProducerIdRequest, ListOffsetsRequest, MetadataRequest,
    ProduceRequest, TopicName,
};
use ringmill_wire::{Offset, StrBytes, TopicId};

/// The time that asks ListOffsets for the end of a partition.
pub const LATEST: i64 = -1;
/// The time that asks ListOffsets for the start of a partition.
pub const EARLIEST: i64 = -2;

/// How long a broker may work on a request.
const TIMEOUT_MS: i32 = 30_000;
const FETCH_MAX_BYTES: i32 = 50 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;
/// The replica id of a client that is no broker.
const CONSUMER: i32 = -1;

/// A topic, as requests name it: the older versions by name, and the newer by id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    /// Its name.
    pub name: String,
    /// Its id.
    pub id: TopicId,
}

/// Text, as messages hold it.
pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

/// A topic's name, as messages hold it.
pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

/// Metadata of the named topics, or of all, creating none. Only v4 and later can say so.
pub fn metadata(names: Option<&[&str]>) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
    let topics = names.map(|names| names.iter().map(topic).collect());
    MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false)
}

/// Creates one topic. A count of -1 leaves the choice to the broker.
pub fn create_topic(name: &str, partitions: i32, replicas: i16, configs: &[(&str, &str)]) -> CreateTopicsRequest {
    let config = |(key, value): &(&str, &str)| {
        CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
    };
    let topic = CreatableTopic::default()
        .with_name(topic_name(name))
        .with_num_partitions(partitions)
        .with_replication_factor(replicas)
        .with_configs(configs.iter().map(config).collect());
    CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS)
}

/// Deletes one topic by name, in the layout of `version`.
pub fn delete_topic(name: &str, version: i16) -> DeleteTopicsRequest {
    let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
    match version {
        ..6 => request.with_topic_names(vec![topic_name(name)]),
        6.. => request.with_topics(vec![DeleteTopicState::default().with_name(Some(topic_name(name)))]),
    }
}

/// Asks for the id of a new idempotent producer.
pub fn init_producer_id() -> InitProducerIdRequest {
    InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX)
}

/// Appends a batch to each of some partitions, with acks=all.
pub fn produce(topic: &Topic, batches: impl IntoIterator<Item = (i32, Bytes)>) -> ProduceRequest {
    let partition = |(index, batch)| PartitionProduceData::default().with_index(index).with_records(Some(batch));
    let topic = TopicProduceData::default()
        .with_name(topic_name(&topic.name))
        .with_topic_id(topic.id.0)
        .with_partition_data(batches.into_iter().map(partition).collect());
    ProduceRequest::default().with_acks(-1).with_timeout_ms(TIMEOUT_MS).with_topic_data(vec![topic])
}

/// Reads each of some partitions from an offset, with no wait and no session.
pub fn fetch(topic: &Topic, offsets: impl IntoIterator<Item = (i32, Offset)>) -> FetchRequest {
    let partition = |(index, offset): (i32, Offset)| {
        FetchPartition::default()
            .with_partition(index)
            .with_fetch_offset(offset.0)
            .with_partition_max_bytes(PARTITION_MAX_BYTES)
    };
    let topic = FetchTopic::default()
        .with_topic(topic_name(&topic.name))
        .with_topic_id(topic.id.0)
        .with_partitions(offsets.into_iter().map(partition).collect());
    FetchRequest::default().with_min_bytes(1).with_max_bytes(FETCH_MAX_BYTES).with_topics(vec![topic])
}

/// Looks up a time in each of some partitions: Unix milliseconds, [`LATEST`] or [`EARLIEST`].
pub fn list_offsets(topic: &Topic, times: impl IntoIterator<Item = (i32, i64)>) -> ListOffsetsRequest {
    let partition = |(index, time)| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(time);
    let topic = ListOffsetsTopic::default()
        .with_name(topic_name(&topic.name))
        .with_partitions(times.into_iter().map(partition).collect());
    ListOffsetsRequest::default().with_replica_id(CONSUMER.into()).with_timeout_ms(TIMEOUT_MS).with_topics(vec![topic])
}
