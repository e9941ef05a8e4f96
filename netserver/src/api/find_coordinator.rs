//! FindCoordinator. There are no coordinators, and it says so: librdkafka uses lz4 only if this API is advertised.

use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::find_coordinator_response::Coordinator;
use ringmill_wire::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};

use super::{Client, text};

const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;

pub(super) async fn handle(
    _: &Client<'_>,
    request: FindCoordinatorRequest,
    version: i16,
) -> Result<FindCoordinatorResponse, Stopping> {
    let error = ErrorCode::CoordinatorNotAvailable.code();
    let message = Some(text("this release has no consumer groups and no transactions"));
    let response = FindCoordinatorResponse::default();
    if version < FIRST_VERSION_WITH_MANY_KEYS {
        return Ok(response
            .with_error_code(error)
            .with_error_message(message)
            .with_node_id(BrokerId(-1))
            .with_port(-1));
    }
    let none = Coordinator::default().with_error_code(error).with_error_message(message).with_node_id(BrokerId(-1));
    let coordinators = request.coordinator_keys.into_iter().map(|key| none.clone().with_port(-1).with_key(key));
    Ok(response.with_coordinators(coordinators.collect()))
}
