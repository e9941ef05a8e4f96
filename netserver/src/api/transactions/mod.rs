//! The transaction coordinator's APIs. It decides everything; these files only find it, and fit its answers to each
//! version.

pub(super) mod add;
pub(super) mod administration;
pub(super) mod end;

use ringmill_coordinator::transactions::{TransactionRequest, TransactionResponse};
use ringmill_wire::topic::TRANSACTION_STATE;
use ringmill_wire::transaction::Producer;
use ringmill_wire::{ErrorCode, ProducerId, StrBytes, TopicRef, messages};

use super::Client;

/// The error says only that there is no answer. The request may have taken effect, and is to be repeated.
async fn ask(client: &Client<'_>, id: &str, request: TransactionRequest) -> Result<TransactionResponse, ErrorCode> {
    let shard = &client.server.shard;
    if id.is_empty() {
        return Err(ErrorCode::InvalidRequest);
    }
    if shard.home_of_transaction(id).is_none() {
        // Another broker may have created the topic a moment ago, and sent the client here.
        client.settle(&TopicRef::Name(StrBytes::from_static_str(TRANSACTION_STATE))).await;
    }
    let home = shard.home_of_transaction(id).ok_or(ErrorCode::NotCoordinator)?;
    let answer = shard.ask_transactions(home, request).await;
    shard.rt().yield_if_needed().await;
    answer.map_err(|ending| ending.code())
}

/// For a request whose answer is who the producer is from then on.
pub(super) async fn ask_for_producer(
    client: &Client<'_>,
    id: &str,
    request: TransactionRequest,
) -> Result<Producer, ErrorCode> {
    match ask(client, id, request).await? {
        TransactionResponse::Producer(result) => result,
        _ => unreachable!("an answer is of its request's kind"),
    }
}

pub(super) fn producer(id: messages::ProducerId, epoch: i16) -> Producer {
    Producer { id: ProducerId(id.0), epoch }
}

/// The code on the wire. Each API's first versions are older than `PRODUCER_FENCED`.
pub(super) fn code(error: ErrorCode, knows_fenced: bool) -> i16 {
    match error {
        ErrorCode::ProducerFenced if !knows_fenced => ErrorCode::InvalidProducerEpoch.code(),
        error => error.code(),
    }
}
