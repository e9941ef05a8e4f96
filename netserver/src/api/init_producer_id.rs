//! InitProducerId. Any broker serves an idempotent producer, and its coordinator a transactional one.

use ringmill_cluster::acl::Operation;
use ringmill_coordinator::transactions::TransactionRequest;
use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};
use ringmill_wire::transaction::Producer;

use super::{Client, transactions};

const FIRST_VERSION_WITH_FENCED: i16 = 4;

pub(super) async fn handle(
    client: &Client<'_>,
    request: InitProducerIdRequest,
    version: i16,
) -> Result<InitProducerIdResponse, Stopping> {
    let named = transactions::producer(request.producer_id, request.producer_epoch);
    let names_half_a_producer = (named.id == Producer::NONE.id) != (named.epoch == Producer::NONE.epoch);
    let allowed = match &request.transactional_id {
        Some(id) => client.access.check_transactional_id(id),
        None if client.access.would_allow_on_some_topic(Operation::Write) => Ok(()),
        None => client.access.check_cluster(Operation::IdempotentWrite),
    };
    let result = match allowed.map(|()| request.transactional_id) {
        Err(denial) => Err(denial),
        _ if names_half_a_producer => Err(ErrorCode::InvalidRequest),
        Ok(Some(id)) => {
            let init = TransactionRequest::Init {
                transactional_id: id.as_str().into(),
                timeout_ms: request.transaction_timeout_ms,
                expected: Some(named).filter(|named| *named != Producer::NONE),
                spare_id: None,
            };
            transactions::ask_for_producer(client, &id, init).await
        }
        // As in Kafka, a producer with no transactional id gets a new id even if it names its old one.
        Ok(None) => client.server.shard.new_producer_id().await.map(|id| Producer { id, epoch: 0 }),
    };
    let (producer, error) = (result.unwrap_or(Producer::NONE), result.err().unwrap_or(ErrorCode::None));
    Ok(InitProducerIdResponse::default()
        .with_error_code(transactions::code(error, version >= FIRST_VERSION_WITH_FENCED))
        .with_producer_id(ProducerId(producer.id.0))
        .with_producer_epoch(producer.epoch))
}
