//! JoinGroup, SyncGroup, Heartbeat, LeaveGroup and ConsumerGroupHeartbeat.

use std::time::Duration;

use ringmill_shard::Stopping;
use ringmill_wire::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::ask;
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
            Ok(ask!(client, version, &request.group_id, $kind(request)))
        }
    };
}

handler!(join, JoinGroup, JoinGroupRequest, JoinGroupResponse);
handler!(sync, SyncGroup, SyncGroupRequest, SyncGroupResponse);
handler!(heartbeat, Heartbeat, HeartbeatRequest, HeartbeatResponse);
handler!(leave, LeaveGroup, LeaveGroupRequest, LeaveGroupResponse);

pub(in crate::api) async fn consumer_heartbeat(
    client: &Client<'_>,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
) -> Result<ConsumerGroupHeartbeatResponse, Stopping> {
    let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    // A member that joins, or that repeats all its fields, sends its timeout too.
    if subscribes && request.rebalance_timeout_ms == -1 {
        client.server.rt().sleep(RESUBSCRIPTION_DELAY).await;
    }
    Ok(ask!(client, version, &request.group_id, ConsumerGroupHeartbeat(request)))
}
