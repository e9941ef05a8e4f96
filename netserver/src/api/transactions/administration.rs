//! DescribeTransactions and ListTransactions.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_coordinator::Ending;
use ringmill_coordinator::groups::Pattern;
use ringmill_coordinator::transactions::{TransactionRequest, TransactionResponse, is_known_state};
use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::describe_transactions_response::TransactionState;
use ringmill_wire::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ListTransactionsRequest, ListTransactionsResponse,
};

use super::ask;
use crate::api::Client;

/// An id that is named twice is answered once. A coordinator that fails, which can take seconds, is not asked again.
pub(in crate::api) async fn describe(
    client: &Client<'_>,
    request: DescribeTransactionsRequest,
    _: i16,
) -> Result<DescribeTransactionsResponse, Stopping> {
    let (mut response, mut failures) = (DescribeTransactionsResponse::default(), BTreeMap::new());
    for id in IndexSet::<_>::from_iter(request.transactional_ids) {
        if let Err(denial) = client.access.check(Operation::Describe, ResourceType::TransactionalId, &id) {
            let state = TransactionState::default().with_error_code(denial.code());
            response.transaction_states.push(state.with_transactional_id(id));
            client.server.rt().yield_if_needed().await;
            continue;
        }
        let home = client.server.shard.home_of_transaction(&id).map(|home| home.id).filter(|_| !id.is_empty());
        let answer = match home.and_then(|home| failures.get(&home)) {
            Some(error) => Err(*error),
            None => ask(client, &id, TransactionRequest::Describe(id.as_str().into())).await,
        };
        let mut state = match answer {
            Ok(TransactionResponse::Described(state)) => state,
            Ok(_) => unreachable!("an answer is of its request's kind"),
            Err(error) => {
                failures.extend(home.map(|home| (home, error)));
                TransactionState::default().with_error_code(error.code())
            }
        };
        state.topics = client.access.describable(ResourceType::Topic, state.topics, |topic| &topic.topic).await;
        response.transaction_states.push(state.with_transactional_id(id));
        client.server.shard.rt().yield_if_needed().await;
    }
    Ok(response)
}

/// The transactional ids that this broker coordinates. Clients ask every broker.
pub(in crate::api) async fn list(
    client: &Client<'_>,
    request: ListTransactionsRequest,
    _: i16,
) -> Result<ListTransactionsResponse, Stopping> {
    let refused = |error: ErrorCode| ListTransactionsResponse::default().with_error_code(error.code());
    Ok(gather(client, request).await.unwrap_or_else(refused))
}

async fn gather(client: &Client<'_>, request: ListTransactionsRequest) -> Result<ListTransactionsResponse, ErrorCode> {
    let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
    let pattern = pattern.map(Pattern::compile).transpose().map_err(|error| error.code)?;
    let unknown: IndexSet<_> = request.state_filters.iter().filter(|state| !is_known_state(state)).cloned().collect();
    let mut response = ListTransactionsResponse::default().with_unknown_state_filters(unknown.into_iter().collect());

    let shard = &client.server.shard;
    for home in shard.homes_of_transactions() {
        let states = match shard.ask_transactions(home, TransactionRequest::List(request.clone())).await {
            Ok(TransactionResponse::Listed(states)) => states,
            Ok(_) => unreachable!("an answer is of its request's kind"),
            // It has just moved, and its new broker lists it.
            Err(Ending::NotCoordinator) => continue,
            // A part of the list would pass for the whole.
            Err(ending) => return Err(ending.code()),
        };
        for state in states {
            let id = state.transactional_id.as_str();
            if pattern.as_ref().is_none_or(|pattern| pattern.matches(id))
                && client.access.would_allow(Operation::Describe, ResourceType::TransactionalId, id)
            {
                response.transaction_states.push(state);
            }
            shard.rt().yield_if_needed().await;
        }
        shard.rt().yield_if_needed().await;
    }
    Ok(response)
}
