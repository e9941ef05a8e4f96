//! FindCoordinator. The first request for a group's coordinator creates the offsets topic.

use ringmill_shard::Stopping;
use ringmill_wire::messages::find_coordinator_response::Coordinator;
use ringmill_wire::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use ringmill_wire::{ApiError, ErrorCode, StrBytes};

use super::{Client, error_fields, text};

const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub(super) async fn handle(
    client: &Client<'_>,
    request: FindCoordinatorRequest,
    version: i16,
) -> Result<FindCoordinatorResponse, Stopping> {
    if request.key_type == GROUP {
        client.server.shard.create_offsets_topic().await?;
    }
    let mut response = FindCoordinatorResponse::default();
    if version < FIRST_VERSION_WITH_MANY_KEYS {
        let Coordinator { node_id, host, port, error_code, error_message, .. } =
            find(client, request.key_type, request.key);
        let response = response.with_node_id(node_id).with_host(host).with_port(port);
        return Ok(response.with_error_code(error_code).with_error_message(error_message));
    }
    for key in request.coordinator_keys {
        response.coordinators.push(find(client, request.key_type, key));
        client.server.rt().yield_if_needed().await;
    }
    Ok(response)
}

fn find(client: &Client<'_>, key_type: i8, key: StrBytes) -> Coordinator {
    let found = match key_type {
        GROUP => group_coordinator(client, &key).ok_or_else(|| ErrorCode::CoordinatorNotAvailable.into()),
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

fn group_coordinator(client: &Client<'_>, group: &str) -> Option<Coordinator> {
    let (shard, image) = (&client.server.shard, client.server.shard.image());
    let leader = image.partition(shard.home_of_group(group)?.id)?.leader;
    let endpoint = image.broker(leader)?.endpoints.get(client.listener)?;
    Some(
        Coordinator::default()
            .with_node_id(leader.0.into())
            .with_host(text(&endpoint.host))
            .with_port(endpoint.port.into()),
    )
}
