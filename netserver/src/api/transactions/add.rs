//! AddPartitionsToTxn and AddOffsetsToTxn.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_coordinator::groups::partition_for;
use ringmill_coordinator::transactions::{TransactionRequest, TransactionResponse};
use ringmill_shard::Stopping;
use ringmill_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use ringmill_wire::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use ringmill_wire::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TopicName,
};
use ringmill_wire::topic::{self, CONSUMER_OFFSETS};
use ringmill_wire::transaction::{Enrolment, PartitionName, Protocol};
use ringmill_wire::{ErrorCode, TopicRef};

use super::{ask, code, producer};
use crate::api::Client;

/// Of either API.
const FIRST_VERSION_WITH_FENCED: i16 = 2;
/// From here on it is a broker that asks, on behalf of any number of producers.
const FIRST_BROKER_VERSION: i16 = 4;

/// Each topic and partition once, in the order in which they were first named.
type Topics = IndexMap<TopicName, IndexSet<i32>>;

pub(in crate::api) async fn partitions(
    client: &Client<'_>,
    request: AddPartitionsToTxnRequest,
    version: i16,
) -> Result<AddPartitionsToTxnResponse, Stopping> {
    let mut response = AddPartitionsToTxnResponse::default();
    if version < FIRST_BROKER_VERSION {
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        response.results_by_topic_v3_and_below = add(client, transaction, version).await;
    } else if let Err(denial) = client.access.check_cluster(Operation::ClusterAction) {
        return Ok(response.with_error_code(denial.code()));
    }
    for transaction in request.transactions {
        let result = AddPartitionsToTxnResult::default().with_transactional_id(transaction.transactional_id.clone());
        response.results_by_transaction.push(result.with_topic_results(add(client, transaction, version).await));
        client.server.rt().yield_if_needed().await;
    }
    Ok(response)
}

async fn add(
    client: &Client<'_>,
    transaction: AddPartitionsToTxnTransaction,
    version: i16,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let mut topics = Topics::new();
    for topic in transaction.topics.into_iter().filter(|topic| !topic.partitions.is_empty()) {
        topics.entry(topic.name).or_default().extend(topic.partitions);
    }
    let protocol = if version < FIRST_BROKER_VERSION { Protocol::Explicit } else { Protocol::Implicit };
    let codes = match refusals(client, &transaction.transactional_id, &topics, protocol).await {
        Some(codes) => codes,
        None => {
            let enrolment = Enrolment {
                transactional_id: transaction.transactional_id.as_str().into(),
                producer: producer(transaction.producer_id, transaction.producer_epoch),
                partitions: names(&topics),
                verify_only: transaction.verify_only,
            };
            enrol(client, enrolment, protocol).await
        }
    };
    let (mut codes, knows_fenced) = (codes.into_iter(), version >= FIRST_VERSION_WITH_FENCED);
    let partition_result = |(index, error)| {
        let result = AddPartitionsToTxnPartitionResult::default().with_partition_index(index);
        result.with_partition_error_code(code(error, knows_fenced))
    };
    let topic_result = |(name, indexes): (TopicName, IndexSet<i32>)| {
        let results = indexes.into_iter().zip(&mut codes).map(partition_result).collect();
        AddPartitionsToTxnTopicResult::default().with_name(name).with_results_by_partition(results)
    };
    topics.into_iter().map(topic_result).collect()
}

/// A code for each partition, if any cannot be added. Then none is.
async fn refusals(client: &Client<'_>, id: &str, topics: &Topics, protocol: Protocol) -> Option<Vec<ErrorCode>> {
    // A broker has checked its producer's rights itself.
    let needs = match protocol {
        Protocol::Explicit => client.access.check_transactional_id(id).map(|()| Some(Operation::Write)),
        Protocol::Implicit => Ok(None),
    };
    let mut codes = Vec::new();
    for (name, indexes) in topics {
        let route = match needs {
            Err(denial) => Err(denial),
            Ok(Some(_)) if topic::is_internal(name) => Err(ErrorCode::TopicAuthorizationFailed),
            Ok(needs) => client.expected_route(needs, &TopicRef::Name(name.0.clone()), indexes.iter().copied()).await,
        };
        let find = |index: &i32| route.as_ref().map_err(|error| *error)?.partition(*index);
        codes.extend(indexes.iter().map(|index| find(index).err().unwrap_or(ErrorCode::OperationNotAttempted)));
        client.server.rt().yield_if_needed().await;
    }
    (needs.is_err() || codes.iter().any(|code| *code != ErrorCode::OperationNotAttempted)).then_some(codes)
}

fn names(topics: &Topics) -> Vec<PartitionName> {
    let mut names = Vec::new();
    for (name, indexes) in topics {
        let topic = Arc::<str>::from(name.as_str());
        names.extend(indexes.iter().map(|&index| PartitionName { topic: topic.clone(), index }));
    }
    names
}

/// Adds the partition of `__consumer_offsets` that holds the group. A client asks this before it looks for the group's
/// coordinator, so the topic may not exist yet.
pub(in crate::api) async fn offsets(
    client: &Client<'_>,
    request: AddOffsetsToTxnRequest,
    version: i16,
) -> Result<AddOffsetsToTxnResponse, Stopping> {
    let (shard, access) = (&client.server.shard, &client.access);
    let may_commit = || access.check(Operation::Read, ResourceType::Group, &request.group_id);
    if let Err(denial) = access.check_transactional_id(&request.transactional_id).and_then(|()| may_commit()) {
        return Ok(AddOffsetsToTxnResponse::default().with_error_code(denial.code()));
    }
    let count = shard.latest_image().topic(CONSUMER_OFFSETS).map(|topic| topic.partition_count());
    let index = partition_for(&request.group_id, count.unwrap_or(shard.config().groups.offsets_topic_partitions));
    let enrolment = Enrolment {
        transactional_id: request.transactional_id.as_str().into(),
        producer: producer(request.producer_id, request.producer_epoch),
        partitions: vec![PartitionName { topic: CONSUMER_OFFSETS.into(), index }],
        verify_only: false,
    };
    let error = enrol(client, enrolment, Protocol::Explicit).await[0];
    Ok(AddOffsetsToTxnResponse::default().with_error_code(code(error, version >= FIRST_VERSION_WITH_FENCED)))
}

async fn enrol(client: &Client<'_>, enrolment: Enrolment, protocol: Protocol) -> Vec<ErrorCode> {
    let (id, count) = (enrolment.transactional_id.clone(), enrolment.partitions.len());
    match ask(client, &id, TransactionRequest::Enrol { enrolment, protocol }).await {
        Ok(TransactionResponse::Enrolled(codes)) => codes,
        Ok(_) => unreachable!("an answer is of its request's kind"),
        Err(error) => vec![error; count],
    }
}
