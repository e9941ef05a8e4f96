//! FindCoordinator. The first request for each kind of coordinator creates its topic.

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
    if let GROUP | TRANSACTION = request.key_type {
        let name = if request.key_type == GROUP { CONSUMER_OFFSETS } else { TRANSACTION_STATE };
        create_coordinator_topic(shard, name).await?;
        await_successors(client.server, |topic| topic.name() == name).await;
    }
    let (view, mut response) = (View::of(client), FindCoordinatorResponse::default());
    if version < FIRST_VERSION_WITH_MANY_KEYS {
        let Coordinator { node_id, host, port, error_code, error_message, .. } =
            find(shard, &view, request.key_type, request.key, version);
        let response = response.with_node_id(node_id).with_host(host).with_port(port);
        return Ok(response.with_error_code(error_code).with_error_message(error_message));
    }
    for key in request.coordinator_keys {
        response.coordinators.push(find(shard, &view, request.key_type, key, version));
        shard.rt().yield_if_needed().await;
    }
    Ok(response)
}

fn find(shard: &Shard, view: &View, key_type: i8, key: StrBytes, version: i16) -> Coordinator {
    let unavailable = || ApiError::from(ErrorCode::CoordinatorNotAvailable);
    let found = match key_type {
        GROUP => leader_of(view, shard.home_of_group(&key)).ok_or_else(unavailable),
        TRANSACTION => leader_of(view, shard.home_of_transaction(&key)).ok_or_else(unavailable),
        SHARE if version >= FIRST_VERSION_WITH_SHARE => {
            Err(ApiError::new(ErrorCode::CoordinatorNotAvailable, "this release has no share groups"))
        }
        _ => Err(ApiError::new(ErrorCode::InvalidRequest, "the key type is unknown")),
    };
    let (code, message) = error_fields(&found);
    let coordinator = found.unwrap_or_else(|_| Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1));
    coordinator.with_key(key).with_error_code(code).with_error_message(message)
}

fn leader_of(view: &View, home: Option<Owned>) -> Option<Coordinator> {
    let leader = view.latest.partition(home?.id)?.leader;
    let NodeEndpoint { host, port, .. } = view.broker(leader)?.clone();
    Some(Coordinator::default().with_node_id(leader.0.into()).with_host(host).with_port(port.into()))
}
