//! FindCoordinator. The first request for each kind of coordinator creates its topic.

use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_shard::{Owned, Shard, Stopping};
use ringmill_wire::messages::find_coordinator_response::Coordinator;
use ringmill_wire::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use ringmill_wire::topic::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use ringmill_wire::{ApiError, ErrorCode, NodeEndpoint, StrBytes};

use super::metadata::{await_successors, create_coordinator_topic};
use super::view::View;
use super::{Client, error_fields};

const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;
const FIRST_VERSION_WITH_SHARE: i16 = 6;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub(super) async fn handle(
    client: &Client<'_>,
    request: FindCoordinatorRequest,
    version: i16,
) -> Result<FindCoordinatorResponse, Stopping> {
    let shard = &client.server.shard;
    let keys = if version < FIRST_VERSION_WITH_MANY_KEYS { vec![request.key] } else { request.coordinator_keys };
    let mut verdicts = Vec::with_capacity(keys.len());
    for key in &keys {
        verdicts.push(check_key(client, request.key_type, key, version));
        shard.rt().yield_if_needed().await;
    }
    if matches!(request.key_type, GROUP | TRANSACTION) && verdicts.iter().any(Result::is_ok) {
        let name = if request.key_type == GROUP { CONSUMER_OFFSETS } else { TRANSACTION_STATE };
        create_coordinator_topic(shard, name).await?;
        await_successors(client.server, |topic| topic.name() == name).await;
    }
    let (view, mut response) = (View::of(client), FindCoordinatorResponse::default());
    for (key, verdict) in keys.into_iter().zip(verdicts) {
        let found = verdict.and_then(|()| find(shard, &view, request.key_type, &key));
        response.coordinators.push(entry(key, found));
        shard.rt().yield_if_needed().await;
    }
    if version < FIRST_VERSION_WITH_MANY_KEYS {
        let Coordinator { node_id, host, port, error_code, error_message, .. } = response.coordinators.remove(0);
        let response = response.with_node_id(node_id).with_host(host).with_port(port);
        return Ok(response.with_error_code(error_code).with_error_message(error_message));
    }
    Ok(response)
}

fn check_key(client: &Client<'_>, key_type: i8, key: &str, version: i16) -> Result<(), ApiError> {
    let allowed = match key_type {
        GROUP => client.access.check(Operation::Describe, ResourceType::Group, key),
        TRANSACTION => client.access.check(Operation::Describe, ResourceType::TransactionalId, key),
        SHARE if version >= FIRST_VERSION_WITH_SHARE => client.access.check_cluster(Operation::ClusterAction),
        _ => return Err(ApiError::new(ErrorCode::InvalidRequest, "the key type is unknown")),
    };
    Ok(allowed?)
}

fn find(shard: &Shard, view: &View, key_type: i8, key: &str) -> Result<Coordinator, ApiError> {
    let home = match key_type {
        GROUP => shard.home_of_group(key),
        TRANSACTION => shard.home_of_transaction(key),
        _ => return Err(ApiError::new(ErrorCode::CoordinatorNotAvailable, "this release has no share groups")),
    };
    leader_of(view, home).ok_or(ErrorCode::CoordinatorNotAvailable.into())
}

fn entry(key: StrBytes, found: Result<Coordinator, ApiError>) -> Coordinator {
    let (code, message) = error_fields(&found);
    let coordinator = found.unwrap_or_else(|_| Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1));
    coordinator.with_key(key).with_error_code(code).with_error_message(message)
}

fn leader_of(view: &View, home: Option<Owned>) -> Option<Coordinator> {
    let leader = view.latest.partition(home?.id)?.leader;
    let NodeEndpoint { host, port, .. } = view.broker(leader)?.clone();
    Some(Coordinator::default().with_node_id(leader.0.into()).with_host(host).with_port(port.into()))
}
