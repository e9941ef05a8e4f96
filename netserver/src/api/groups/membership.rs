//! JoinGroup, SyncGroup, Heartbeat, LeaveGroup and ConsumerGroupHeartbeat.

use std::time::Duration;

use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::{ask, ask_if_allowed, check, refuse};
use crate::api::Client;

/// About what Kafka takes. If a changed subscription is answered within microseconds, librdkafka starts to revoke before
/// the application's next call. If that is `unsubscribe`, it loses every later subscription.
const RESUBSCRIPTION_DELAY: Duration = Duration::from_millis(5);

macro_rules! handler {
    ($name:ident, $kind:ident, $request:ty, $response:ty) => {
        pub(in crate::api) async fn $name(
            client: &Client<'_>,
            request: $request,
            version: i16,
        ) -> Result<$response, Stopping> {
            Ok(ask_if_allowed!(client, version, Read, &request.group_id, $kind(request)))
        }
    };
}

handler!(sync, SyncGroup, SyncGroupRequest, SyncGroupResponse);
handler!(heartbeat, Heartbeat, HeartbeatRequest, HeartbeatResponse);
handler!(leave, LeaveGroup, LeaveGroupRequest, LeaveGroupResponse);

pub(in crate::api) async fn join(
    client: &Client<'_>,
    request: JoinGroupRequest,
    version: i16,
) -> Result<JoinGroupResponse, Stopping> {
    Ok(match check(client, Operation::Read, &request.group_id) {
        Ok(()) => ask!(client, version, &request.group_id, JoinGroup(request)),
        // Unlike the coordinator's refusals, this one does not repeat the member's id.
        Err(denial) => refuse!(version, denial, JoinGroup(JoinGroupRequest::default())),
    })
}

pub(in crate::api) async fn consumer_heartbeat(
    client: &Client<'_>,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
) -> Result<ConsumerGroupHeartbeatResponse, Stopping> {
    if let Err(denial) = check_subscription(client, &request).await {
        return Ok(refuse!(version, denial, ConsumerGroupHeartbeat(request)));
    }
    let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    // A member that joins, or that repeats all its fields, sends its timeout too.
    if subscribes && request.rebalance_timeout_ms == -1 {
        client.server.rt().sleep(RESUBSCRIPTION_DELAY).await;
    }
    Ok(ask!(client, version, &request.group_id, ConsumerGroupHeartbeat(request)))
}

/// An assignment would tell the member of the topics that it names. Those of an expression are left to the coordinator.
async fn check_subscription(client: &Client<'_>, request: &ConsumerGroupHeartbeatRequest) -> Result<(), ErrorCode> {
    check(client, Operation::Read, &request.group_id)?;
    for name in request.subscribed_topic_names.iter().flatten() {
        client.access.check(Operation::Describe, ResourceType::Topic, name)?;
        client.server.rt().yield_if_needed().await;
    }
    Ok(())
}
