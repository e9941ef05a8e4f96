//! Where each generated request names its group and its topics, and where its response holds errors.

use ringmill_observe::MAX_TEXT_BYTES;
use ringmill_wire::{Api, ErrorCode, StrBytes, TopicRef, messages};

use super::account::Matter;
use super::text;

pub(super) trait Described: Api {
    /// The group or the transactional id, and the first topic.
    fn matter(&self) -> Matter;

    /// Shows `see` each error code of a response.
    fn each_code(response: &Self::Response, see: &mut dyn FnMut(ErrorCode));
}

/// A slice would keep its whole request in memory, outside the budget, for as long as the response is not read.
fn copied(name: &str) -> StrBytes {
    text(&name[..name.floor_char_boundary(MAX_TEXT_BYTES)])
}

macro_rules! walk {
    ($it:expr, $see:ident, [$list:ident $($rest:tt)*]) => {
        for it in &$it.$list {
            walk!(it, $see, [$($rest)*]);
        }
    };
    ($it:expr, $see:ident, []) => { walk!($it, $see, [=> error_code]) };
    ($it:expr, $see:ident, [=> $code:ident]) => { $see(ErrorCode::from_code($it.$code)) };
}

/// A row gives the request's `(group's field)`, the `{name's field}` of its topics, and for each place of error codes
/// the `[lists that lead there]` in the response.
macro_rules! described {
    ($($request:ident: $(($group:ident))? $({$name:ident})? $([$($lists:tt)*])+;)*) => {$(
        impl Described for messages::$request {
            fn matter(&self) -> Matter {
                Matter {
                    $(group: Some(copied(&self.$group)),)?
                    $(topic: self.topics.first().map(|topic| TopicRef::Name(copied(&topic.$name))),)?
                    ..Matter::default()
                }
            }

            fn each_code(response: &Self::Response, see: &mut dyn FnMut(ErrorCode)) {
                $(walk!(response, see, [$($lists)*]);)+
            }
        }
    )*};
}

described! {
    AddOffsetsToTxnRequest: (transactional_id) [];
    AddPartitionsToTxnRequest: (v3_and_below_transactional_id) []
        [results_by_topic_v3_and_below results_by_partition => partition_error_code]
        [results_by_transaction topic_results results_by_partition => partition_error_code];
    AddRaftVoterRequest: [];
    AlterClientQuotasRequest: [entries];
    AlterConfigsRequest: [responses];
    AlterPartitionReassignmentsRequest: [] [responses partitions];
    AlterReplicaLogDirsRequest: [results partitions];
    AlterUserScramCredentialsRequest: [results];
    ApiVersionsRequest: [];
    ConsumerGroupDescribeRequest: [groups];
    ConsumerGroupHeartbeatRequest: (group_id) [];
    CreateAclsRequest: [results];
    CreatePartitionsRequest: {name} [results];
    CreateTopicsRequest: {name} [topics];
    DeleteAclsRequest: [filter_results] [filter_results matching_acls];
    DeleteGroupsRequest: [results];
    DeleteRecordsRequest: {name} [topics partitions];
    DeleteTopicsRequest: [responses];
    DescribeAclsRequest: [];
    DescribeClientQuotasRequest: [];
    DescribeClusterRequest: [];
    DescribeConfigsRequest: [results];
    DescribeGroupsRequest: [groups];
    DescribeLogDirsRequest: [] [results];
    DescribeProducersRequest: {name} [topics partitions];
    DescribeQuorumRequest: [] [topics partitions];
    DescribeTopicPartitionsRequest: {name} [topics] [topics partitions];
    DescribeTransactionsRequest: [transaction_states];
    DescribeUserScramCredentialsRequest: [] [results];
    ElectLeadersRequest: [] [replica_election_results partition_result];
    EndTxnRequest: (transactional_id) [];
    FindCoordinatorRequest: [] [coordinators];
    HeartbeatRequest: (group_id) [];
    IncrementalAlterConfigsRequest: [responses];
    InitProducerIdRequest: [];
    JoinGroupRequest: (group_id) [];
    LeaveGroupRequest: (group_id) [] [members];
    ListConfigResourcesRequest: [];
    ListGroupsRequest: [];
    ListOffsetsRequest: {name} [topics partitions];
    ListPartitionReassignmentsRequest: [];
    ListTransactionsRequest: [];
    MetadataRequest: [] [topics] [topics partitions];
    OffsetCommitRequest: (group_id) {name} [topics partitions];
    OffsetDeleteRequest: (group_id) {name} [] [topics partitions];
    OffsetFetchRequest: [] [topics partitions] [groups] [groups topics partitions];
    OffsetForLeaderEpochRequest: {topic} [topics partitions];
    RemoveRaftVoterRequest: [];
    SaslAuthenticateRequest: [];
    SaslHandshakeRequest: [];
    SyncGroupRequest: (group_id) [];
    TxnOffsetCommitRequest: (group_id) {name} [topics partitions];
    UnregisterBrokerRequest: [];
    WriteTxnMarkersRequest: [markers topics partitions];
}
