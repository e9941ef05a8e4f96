//! DescribeProducers.

use ringmill_cluster::acl::Operation;
use ringmill_log::ProducerSummary;
use ringmill_shard::Stopping;
use ringmill_wire::messages::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use ringmill_wire::messages::{DescribeProducersRequest, DescribeProducersResponse};
use ringmill_wire::{ErrorCode, Offset, TopicRef, topic};
use rustc_hash::FxHashSet;

use super::{Client, text};

pub(super) async fn handle(
    client: &Client<'_>,
    request: DescribeProducersRequest,
    _version: i16,
) -> Result<DescribeProducersResponse, Stopping> {
    let shard = &client.server.shard;
    let (mut partitions, mut seen) = (Vec::new(), FxHashSet::default());
    for topic in &request.topics {
        let route = match topic::validate_name(&topic.name) {
            Ok(()) => {
                let indexes = topic.partition_indexes.iter().copied();
                client.route(Some(Operation::Read), &TopicRef::Name(topic.name.0.clone()), indexes).await
            }
            Err(_) => Err(ErrorCode::InvalidTopicException),
        };
        partitions.extend(topic.partition_indexes.iter().map(|index| {
            // Four bytes ask for all of a partition's producers, so repeats could make an answer of any size.
            let owned = route.clone()?.partition(*index)?;
            if seen.insert(owned.id) { Ok(owned) } else { Err(ErrorCode::InvalidRequest) }
        }));
        shard.rt().yield_if_needed().await;
    }

    let mut answers = shard.describe_producers(partitions.into_iter()).await?.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let fault = topic::validate_name(&topic.name).err().map(|fault| text(&fault.message(&topic.name)));
        let partitions = topic.partition_indexes.iter().zip(answers.by_ref()).map(|(index, answer)| {
            let response = PartitionResponse::default().with_partition_index(*index).with_error_message(fault.clone());
            match answer {
                Ok(producers) => response.with_active_producers(producers.iter().map(state).collect()),
                Err(error) => response.with_error_code(error.code()),
            }
        });
        TopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    Ok(DescribeProducersResponse::default().with_topics(topics.collect()))
}

fn state(summary: &ProducerSummary) -> ProducerState {
    ProducerState::default()
        .with_producer_id(summary.producer.id.0.into())
        .with_producer_epoch(summary.producer.epoch.into())
        .with_last_sequence(summary.last_sequence)
        .with_last_timestamp(summary.last_timestamp)
        .with_coordinator_epoch(summary.coordinator_epoch)
        .with_current_txn_start_offset(summary.open_since.unwrap_or(Offset::NONE).0)
}
