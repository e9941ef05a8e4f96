//! EndTxn. It is answered once the decision is committed, and the markers follow.

use ringmill_coordinator::transactions::TransactionRequest;
use ringmill_shard::Stopping;
use ringmill_wire::messages::{EndTxnRequest, EndTxnResponse, ProducerId};
use ringmill_wire::transaction::{Outcome, Protocol};

use super::{ask_for_producer, code, producer};
use crate::api::Client;

const FIRST_VERSION_WITH_FENCED: i16 = 2;
const FIRST_IMPLICIT_VERSION: i16 = 5;

pub(in crate::api) async fn handle(
    client: &Client<'_>,
    request: EndTxnRequest,
    version: i16,
) -> Result<EndTxnResponse, Stopping> {
    if let Err(denial) = client.access.check_transactional_id(&request.transactional_id) {
        return Ok(EndTxnResponse::default().with_error_code(denial.code()));
    }
    let protocol = if version >= FIRST_IMPLICIT_VERSION { Protocol::Implicit } else { Protocol::Explicit };
    let end = TransactionRequest::End {
        transactional_id: request.transactional_id.as_str().into(),
        producer: producer(request.producer_id, request.producer_epoch),
        outcome: if request.committed { Outcome::Commit } else { Outcome::Abort },
        protocol,
        spare_id: None,
    };
    let response = EndTxnResponse::default();
    Ok(match ask_for_producer(client, &request.transactional_id, end).await {
        Ok(_) if protocol == Protocol::Explicit => response,
        Ok(next) => response.with_producer_id(ProducerId(next.id.0)).with_producer_epoch(next.epoch),
        Err(error) => response.with_error_code(code(error, version >= FIRST_VERSION_WITH_FENCED)),
    })
}
