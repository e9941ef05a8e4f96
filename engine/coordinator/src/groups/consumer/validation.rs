//! The checks of a heartbeat that need no group, in Kafka's order and words.

use ringmill_config::GroupConfig;
use ringmill_wire::messages::ConsumerGroupHeartbeatRequest;
use ringmill_wire::{ApiError, ErrorCode};

use super::member::{JOIN_EPOCH, LEAVE_EPOCH, STATIC_LEAVE_EPOCH};

/// From this version on, a member makes up its own id.
const CLIENT_MADE_ID_VERSION: i16 = 1;

pub(super) fn validate(
    request: &ConsumerGroupHeartbeatRequest,
    version: i16,
    config: &GroupConfig,
) -> Result<(), ApiError> {
    if !config.consumer_enabled {
        return Err(ErrorCode::UnsupportedVersion.into());
    }
    let epoch = request.member_epoch;
    let needs_id = version >= CLIENT_MADE_ID_VERSION || epoch > JOIN_EPOCH || epoch == LEAVE_EPOCH;
    refuse_if(needs_id && is_blank(&request.member_id), "MemberId can't be empty.")?;
    refuse_if(is_blank(&request.group_id), "GroupId can't be empty.")?;
    refuse_if(request.instance_id.as_deref().is_some_and(is_blank), "InstanceId can't be empty.")?;
    refuse_if(request.rack_id.as_deref().is_some_and(is_blank), "RackId can't be empty.")?;
    match epoch {
        JOIN_EPOCH => {
            refuse_if(request.rebalance_timeout_ms == -1, "RebalanceTimeoutMs must be provided in first request.")?;
            let owns_none = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
            refuse_if(!owns_none, "TopicPartitions must be empty when (re-)joining.")?;
            refuse_if(
                request.subscribed_topic_names.is_none() && request.subscribed_topic_regex.is_none(),
                "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining.",
            )?;
        }
        STATIC_LEAVE_EPOCH => refuse_if(request.instance_id.is_none(), "InstanceId can't be null.")?,
        _ => refuse_if(epoch < STATIC_LEAVE_EPOCH, "MemberEpoch is invalid.")?,
    }

    let supported = || config.consumer_assignors.iter().map(|assignor| assignor.name());
    match request.server_assignor.as_deref() {
        Some(wanted) if !supported().any(|name| name == wanted) => {
            let supported = supported().collect::<Vec<_>>().join(", ");
            let message = format!("ServerAssignor {wanted} is not supported. Supported assignors: {supported}.");
            Err(ApiError::new(ErrorCode::UnsupportedAssignor, message))
        }
        _ => Ok(()),
    }
}

fn refuse_if(wrong: bool, message: &str) -> Result<(), ApiError> {
    if wrong { Err(ApiError::new(ErrorCode::InvalidRequest, message)) } else { Ok(()) }
}

/// Java's `trim` takes off the control characters and the space.
fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| byte <= b' ')
}
