//! WriteTxnMarkers, by which an operator ends a transaction that hangs. Coordinators have a link of their own.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use ringmill_cluster::acl::Operation;
use ringmill_shard::Stopping;
use ringmill_wire::messages::write_txn_markers_request::WritableTxnMarker;
use ringmill_wire::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use ringmill_wire::messages::{TopicName, WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use ringmill_wire::transaction::{Marker, Outcome, Producer, Protocol};
use ringmill_wire::{ErrorCode, LeaderEpoch, ProducerId, TopicRef};

use super::Client;

/// The markers of a request that are in flight at a time.
const MAX_IN_FLIGHT: usize = 256;

/// One producer's outcomes, by topic and partition. As in Kafka, they share an entry of the response.
type Outcomes = BTreeMap<TopicName, BTreeMap<i32, ErrorCode>>;

pub(super) async fn handle(
    client: &Client<'_>,
    request: WriteTxnMarkersRequest,
    _version: i16,
) -> Result<WriteTxnMarkersResponse, Stopping> {
    let shard = &client.server.shard;
    let may_write = match client.access.would_allow_on_cluster(Operation::Alter) {
        true => Ok(()),
        false => client.access.check_cluster(Operation::ClusterAction),
    };
    let mut producers = BTreeMap::<ProducerId, Outcomes>::new();
    for asked in &request.markers {
        let marker = marker(asked);
        for topic in &asked.topics {
            let indexes = topic.partition_indexes.iter().copied();
            let route = match may_write {
                Ok(()) => client.route(None, &TopicRef::Name(topic.name.0.clone()), indexes).await,
                Err(denial) => Err(denial),
            };
            let write = async |index: &i32| match route.clone().and_then(|route| route.partition(*index)) {
                Ok(_) if marker.producer.id < ProducerId(0) || marker.producer.epoch < 0 => {
                    (*index, ErrorCode::UnknownServerError)
                }
                Ok(partition) => (*index, shard.write_marker(partition, LeaderEpoch::NONE, marker).await),
                Err(error) => (*index, error),
            };
            for indexes in topic.partition_indexes.chunks(MAX_IN_FLIGHT) {
                let outcomes = join_all(indexes.iter().map(&write)).await;
                producers
                    .entry(marker.producer.id)
                    .or_default()
                    .entry(topic.name.clone())
                    .or_default()
                    .extend(outcomes);
                shard.rt().yield_if_needed().await;
            }
        }
    }
    Ok(WriteTxnMarkersResponse::default().with_markers(producers.into_iter().map(result).collect()))
}

fn marker(asked: &WritableTxnMarker) -> Marker {
    Marker {
        producer: Producer { id: ProducerId(asked.producer_id.0), epoch: asked.producer_epoch },
        outcome: if asked.transaction_result { Outcome::Commit } else { Outcome::Abort },
        coordinator_epoch: asked.coordinator_epoch,
        protocol: Protocol::Explicit,
        serial: None,
    }
}

fn result((producer, outcomes): (ProducerId, Outcomes)) -> WritableTxnMarkerResult {
    let partition = |(index, error): (i32, ErrorCode)| {
        WritableTxnMarkerPartitionResult::default().with_partition_index(index).with_error_code(error.code())
    };
    let topics = outcomes.into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(partition).collect();
        WritableTxnMarkerTopicResult::default().with_name(name).with_partitions(partitions)
    });
    WritableTxnMarkerResult::default().with_producer_id(producer.0.into()).with_topics(topics.collect())
}
