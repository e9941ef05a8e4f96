//! How long a request waits for the controller or for followers.

use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{ControllerRequest, ControllerResponse};
use ringmill_net::server::STALL;
use ringmill_shard::{Shard, Stopping};
use ringmill_wire::{ApiError, ErrorCode};

use crate::server::Server;

/// A client that has gone is not noticed while its request waits, so no wait is longer. Kafka's brokers also give up on
/// the controller after a minute.
pub(super) const LONGEST: Duration = Duration::from_secs(60);

/// A timeout as it is on the wire.
pub(super) fn millis(ms: i32) -> Duration {
    Duration::from_millis(ms.try_into().unwrap_or(0))
}

/// The wait of an administrative request. A client that sets no timeout still wants the work done, and gets `usual`.
pub(super) fn admin_timeout(timeout_ms: i32, usual: Duration) -> Duration {
    if timeout_ms > 0 { millis(timeout_ms).min(LONGEST) } else { usual }
}

/// The controller's answer, or `REQUEST_TIMED_OUT` for each item. The work may still be done after that.
///
/// The client's timeout counts only while there is no controller. Kafka answers before any log is opened, so that
/// timeout was not chosen to cover the opening.
pub(super) async fn administer(
    server: &Server,
    request: ControllerRequest,
    timeout_ms: i32,
) -> Result<ControllerResponse, Stopping> {
    let (shard, timed_out) = (&server.shard, request.refused(unanswered()));
    let given_up = async {
        let timeout = admin_timeout(timeout_ms, shard.static_config().cluster.request_timeout);
        future::or(shard.rt().sleep(timeout), crowding(server)).await;
        controller_lost(shard).await;
        Ok(timed_out)
    };
    future::or(shard.ask_controller_within(request, LONGEST), given_up).await
}

/// Ends once a request has waited for a while, and others are short of the memory that it holds.
pub(super) async fn crowding(server: &Server) {
    server.rt().sleep(STALL).await;
    server.budget.short_of_memory().await;
}

pub(super) fn unanswered() -> ApiError {
    ApiError::new(ErrorCode::RequestTimedOut, "No controller answered in time. Check that most of the voters are up.")
}

pub(super) fn has_controller(shard: &Shard) -> bool {
    shard.is_in_contact() && shard.controller_id().is_some()
}

pub(super) async fn controller_lost(shard: &Shard) {
    shard.published.until(|| !has_controller(shard)).await;
}
