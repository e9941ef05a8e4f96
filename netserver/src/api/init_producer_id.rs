//! InitProducerId, for idempotent producers.

use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};

use super::Client;

pub(super) async fn handle(
    client: &Client<'_>,
    request: InitProducerIdRequest,
    _: i16,
) -> Result<InitProducerIdResponse, Stopping> {
    let names_half_a_producer = (request.producer_id.0 == -1) != (request.producer_epoch == -1);
    let id = match request.transactional_id {
        _ if names_half_a_producer => Err(ErrorCode::InvalidRequest),
        Some(id) if id.is_empty() => Err(ErrorCode::InvalidRequest),
        Some(_) => Err(ErrorCode::CoordinatorNotAvailable),
        // As in Kafka, a producer with no transactional id gets a new id even if it names its old one.
        None => client.server.shard.new_producer_id().await,
    };
    let response = InitProducerIdResponse::default();
    Ok(match id {
        Ok(id) => response.with_producer_id(ProducerId(id.0)).with_producer_epoch(0),
        Err(error) => response.with_error_code(error.code()).with_producer_id(ProducerId(-1)).with_producer_epoch(-1),
    })
}
