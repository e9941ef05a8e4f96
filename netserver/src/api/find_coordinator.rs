//! FindCoordinator. The first request for a group's coordinator creates the offsets topic.

use ringmill_shard::{Shard, Stopping};
use ringmill_wire::messages::find_coordinator_response::Coordinator;
use ringmill_wire::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{ApiError, ErrorCode, NodeEndpoint, StrBytes};

use super::metadata::{await_successors, create_offsets_topic};
use super::view::View;
use super::{Client, error_fields};

const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub(super) async fn handle(
    client: &Client<'_>,
    request: FindCoordinatorRequest,
    version: i16,
) -> Result<FindCoordinatorResponse, Stopping> {
    let shard = &client.server.shard;
    if request.key_type == GROUP {
        create_offsets_topic(shard).await?;
        await_successors(client.server, |topic| topic.name() == CONSUMER_OFFSETS).await;
    }
    let (view, mut response) = (View::of(client), FindCoordinatorResponse::default());
    if version < FIRST_VERSION_WITH_MANY_KEYS {
        let Coordinator { node_id, host, port, error_code, error_message, .. } =
            find(shard, &view, request.key_type, request.key);
        let response = response.with_node_id(node_id).with_host(host).with_port(port);
        return Ok(response.with_error_code(error_code).with_error_message(error_message));
    }
    for key in request.coordinator_keys {
        response.coordinators.push(find(shard, &view, request.key_type, key));
        shard.rt().yield_if_needed().await;
    }
    Ok(response)
}

fn find(shard: &Shard, view: &View, key_type: i8, key: StrBytes) -> Coordinator {
    let found = match key_type {
        GROUP => group_coordinator(shard, view, &key).ok_or_else(|| ErrorCode::CoordinatorNotAvailable.into()),
        TRANSACTION | SHARE => Err(ApiError::new(
            ErrorCode::CoordinatorNotAvailable,
            "this release has no transactions and no share groups",
        )),
        _ => Err(ApiError::new(ErrorCode::InvalidRequest, "the key type is unknown")),
    };
    let (code, message) = error_fields(&found);
    let coordinator = found.unwrap_or_else(|_| Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1));
    coordinator.with_key(key).with_error_code(code).with_error_message(message)
}

fn group_coordinator(shard: &Shard, view: &View, group: &str) -> Option<Coordinator> {
    let leader = view.latest.partition(shard.home_of_group(group)?.id)?.leader;
    let NodeEndpoint { host, port, .. } = view.broker(leader)?.clone();
    Some(Coordinator::default().with_node_id(leader.0.into()).with_host(host).with_port(port.into()))
}
