//! How each API says that a whole request has failed.

use ringmill_wire::ErrorCode;
use ringmill_wire::messages::offset_fetch_response::OffsetFetchResponseGroup;
use ringmill_wire::messages::{
    ConsumerGroupHeartbeatResponse, HeartbeatResponse, LeaveGroupResponse, OffsetDeleteResponse, SyncGroupResponse,
    consumer_group_describe_response, describe_groups_response,
};

use super::{GroupRequest, GroupResponse, OffsetFetch, classic, offsets};

impl GroupRequest {
    /// The response that refuses this request with `error`. It encodes at `version`.
    ///
    /// A listing has no place for an error, and is empty: the caller reports it for the request as a whole.
    pub fn refusal(&self, version: i16, error: ErrorCode) -> GroupResponse {
        let code = error.code();
        match self {
            Self::JoinGroup(request) => classic::join_refusal(version, &request.member_id, error),
            Self::SyncGroup(_) => GroupResponse::SyncGroup(SyncGroupResponse::default().with_error_code(code)),
            Self::Heartbeat(_) => {
                // Clients take this error for a fatal one here. Sessions start afresh after loading, so none is at risk.
                let code = if error == ErrorCode::CoordinatorLoadInProgress { 0 } else { code };
                GroupResponse::Heartbeat(HeartbeatResponse::default().with_error_code(code))
            }
            Self::LeaveGroup(_) => GroupResponse::LeaveGroup(LeaveGroupResponse::default().with_error_code(code)),
            Self::ConsumerGroupHeartbeat(_) => {
                GroupResponse::ConsumerGroupHeartbeat(ConsumerGroupHeartbeatResponse::default().with_error_code(code))
            }
            Self::OffsetCommit(request) => GroupResponse::OffsetCommit(offsets::commit_response(request, |_, _| error)),
            Self::TxnOffsetCommit(request) => offsets::transaction_refusal(request, version, error),
            Self::EndTransaction(_) => GroupResponse::EndTransaction(error),
            Self::OffsetFetch(OffsetFetch { group: request, .. }) => {
                let group = OffsetFetchResponseGroup::default().with_group_id(request.group_id.clone());
                GroupResponse::OffsetFetch(match &request.topics {
                    // Version 1 has an error for each partition, and none for the group.
                    Some(topics) if version < 2 => group.with_topics(offsets::failed_topics(topics, error)),
                    _ => group.with_error_code(code),
                })
            }
            Self::OffsetDelete(_) => GroupResponse::OffsetDelete(OffsetDeleteResponse::default().with_error_code(code)),
            Self::ListGroups(_) => GroupResponse::ListGroups(Vec::new()),
            Self::DescribeGroup(id) => GroupResponse::DescribeGroup(
                describe_groups_response::DescribedGroup::default()
                    .with_group_id(id.clone().into())
                    .with_error_code(code),
            ),
            Self::ConsumerGroupDescribe(id) => GroupResponse::ConsumerGroupDescribe(
                consumer_group_describe_response::DescribedGroup::default()
                    .with_group_id(id.clone().into())
                    .with_error_code(code),
            ),
            Self::DeleteGroup(_) => GroupResponse::DeleteGroup(error),
        }
    }
}
