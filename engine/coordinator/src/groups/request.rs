//! What the group coordinator is asked, and which partition is asked.
//!
//! Requests and responses are the protocol's own. Each names one group, apart from the listing and a marker. Their strings and
//! bytes are slices of a frame, so whatever is kept must be copied.

use ringmill_wire::StrBytes;
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;
use ringmill_wire::messages::offset_fetch_response::OffsetFetchResponseGroup;
use ringmill_wire::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, ListGroupsRequest, OffsetCommitRequest,
    OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse, SyncGroupRequest, SyncGroupResponse,
    TxnOffsetCommitRequest, TxnOffsetCommitResponse, consumer_group_describe_response, describe_groups_response,
    list_groups_response,
};
use ringmill_wire::transaction::Marker;

use super::Sight;

/// Who asks.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// The request's version. The response must encode at it.
    pub version: i16,
    /// The header's client id, or empty.
    pub client_id: String,
    /// The client's address as Kafka writes it: `/127.0.0.1`.
    pub client_host: String,
    /// The topics that its regular expression may match.
    pub sight: Sight,
}

/// One group's part of an OffsetFetch.
#[derive(Clone, Debug)]
pub struct OffsetFetch {
    /// In the shape of v8 and later, whatever the version.
    pub group: OffsetFetchRequestGroup,
    /// Whether a partition with an offset in an open transaction is refused.
    pub require_stable: bool,
}

/// A request to one partition's coordinator. The coordinator makes every check but those of authorization, and of a
/// producer's right to write.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each is the API of that name")]
pub enum GroupRequest {
    JoinGroup(JoinGroupRequest),
    SyncGroup(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    LeaveGroup(LeaveGroupRequest),
    ConsumerGroupHeartbeat(ConsumerGroupHeartbeatRequest),
    OffsetCommit(OffsetCommitRequest),
    TxnOffsetCommit(TxnOffsetCommitRequest),
    /// One partition of WriteTxnMarkers.
    EndTransaction(Marker),
    OffsetFetch(OffsetFetch),
    OffsetDelete(OffsetDeleteRequest),
    ListGroups(ListGroupsRequest),
    DescribeGroup(StrBytes),
    ConsumerGroupDescribe(StrBytes),
    DeleteGroup(StrBytes),
}

/// The answer to the [`GroupRequest`] of the same name.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each answers the request of that name")]
pub enum GroupResponse {
    JoinGroup(JoinGroupResponse),
    SyncGroup(SyncGroupResponse),
    Heartbeat(HeartbeatResponse),
    LeaveGroup(LeaveGroupResponse),
    ConsumerGroupHeartbeat(ConsumerGroupHeartbeatResponse),
    OffsetCommit(OffsetCommitResponse),
    TxnOffsetCommit(TxnOffsetCommitResponse),
    EndTransaction(ringmill_wire::ErrorCode),
    OffsetFetch(OffsetFetchResponseGroup),
    OffsetDelete(OffsetDeleteResponse),
    ListGroups(Vec<list_groups_response::ListedGroup>),
    DescribeGroup(describe_groups_response::DescribedGroup),
    ConsumerGroupDescribe(consumer_group_describe_response::DescribedGroup),
    DeleteGroup(ringmill_wire::ErrorCode),
}

/// The partition of `__consumer_offsets` that holds a group: the absolute value of Java's hash of its id.
pub fn partition_for(group: &str, partition_count: i32) -> i32 {
    let hash = group.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) % partition_count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_has_the_partition_that_kafka_gives_it() {
        assert_eq!(partition_for("my-group", 50), 12);
        assert_eq!(partition_for("polygenelubricants", 50), 0, "its hash is the one with no absolute value");
    }
}
