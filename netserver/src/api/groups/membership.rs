//! JoinGroup, SyncGroup, Heartbeat, LeaveGroup and ConsumerGroupHeartbeat.

use ringmill_shard::Stopping;
use ringmill_wire::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::ask;
use crate::api::Client;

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
handler!(consumer_heartbeat, ConsumerGroupHeartbeat, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse);
