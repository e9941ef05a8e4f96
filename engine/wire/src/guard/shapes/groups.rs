//! Consumer groups and their offsets.

use super::{Api, ApiKey, Field, Kind, Shapes, messages};

apis! {
    OffsetCommit: OffsetCommitRequest {
        group_id: string, generation_id_or_member_epoch: i32, member_id: string, group_instance_id: string since 7,
        retention_time_ms: i64 until 4,
        topics: [{
            name: string,
            partitions: [{
                partition_index: i32, committed_offset: i64, committed_leader_epoch: i32 since 6,
                committed_metadata: string,
            }],
        }],
    } -> {
        throttle_time_ms: i32 since 3,
        topics: [{
            name: string until 9, topic_id: uuid since 10,
            partitions: [{ partition_index: i32, error_code: i16 }],
        }],
    }

    OffsetFetch: OffsetFetchRequest {
        group_id: string until 7,
        topics: [{ name: string, partition_indexes: [i32] }] until 7,
        groups: [{
            group_id: string, member_id: string since 9, member_epoch: i32 since 9,
            topics: [{ name: string, partition_indexes: [i32] }],
        }] since 8,
        require_stable: bool since 7,
    } -> {
        throttle_time_ms: i32 since 3,
        topics: [{
            name: string,
            partitions: [{
                partition_index: i32, committed_offset: i64, committed_leader_epoch: i32 since 5, metadata: string,
                error_code: i16,
            }],
        }] until 7,
        error_code: i16 since 2 until 7,
        groups: [{
            group_id: string,
            topics: [{
                name: string until 9, topic_id: uuid since 10,
                partitions: [{
                    partition_index: i32, committed_offset: i64, committed_leader_epoch: i32, metadata: string,
                    error_code: i16,
                }],
            }],
            error_code: i16,
        }] since 8,
    }

    JoinGroup: JoinGroupRequest {
        group_id: string, session_timeout_ms: i32, rebalance_timeout_ms: i32 since 1, member_id: string,
        group_instance_id: string since 5, protocol_type: string,
        protocols: [{ name: string, metadata: bytes }],
        reason: string since 8,
    } -> {
        throttle_time_ms: i32 since 2, error_code: i16, generation_id: i32, protocol_type: string since 7,
        protocol_name: string, leader: string, skip_assignment: bool since 9, member_id: string,
        members: [{ member_id: string, group_instance_id: string since 5, metadata: bytes }],
    }

    Heartbeat: HeartbeatRequest {
        group_id: string, generation_id: i32, member_id: string, group_instance_id: string since 3,
    } -> {
        throttle_time_ms: i32 since 1, error_code: i16,
    }

    LeaveGroup: LeaveGroupRequest {
        group_id: string, member_id: string until 2,
        members: [{ member_id: string, group_instance_id: string, reason: string since 5 }] since 3,
    } -> {
        throttle_time_ms: i32 since 1, error_code: i16,
        members: [{ member_id: string, group_instance_id: string, error_code: i16 }] since 3,
    }

    SyncGroup: SyncGroupRequest {
        group_id: string, generation_id: i32, member_id: string, group_instance_id: string since 3,
        protocol_type: string since 5, protocol_name: string since 5,
        assignments: [{ member_id: string, assignment: bytes }],
    } -> {
        throttle_time_ms: i32 since 1, error_code: i16, protocol_type: string since 5, protocol_name: string since 5,
        assignment: bytes,
    }

    DescribeGroups: DescribeGroupsRequest {
        groups: [string], include_authorized_operations: bool since 3,
    } -> {
        throttle_time_ms: i32 since 1,
        groups: [{
            error_code: i16, error_message: string since 6, group_id: string, group_state: string,
            protocol_type: string, protocol_data: string,
            members: [{
                member_id: string, group_instance_id: string since 4, client_id: string, client_host: string,
                member_metadata: bytes, member_assignment: bytes,
            }],
            authorized_operations: i32 since 3,
        }],
    }

    ListGroups: ListGroupsRequest {
        states_filter: [string] since 4, types_filter: [string] since 5,
    } -> {
        throttle_time_ms: i32 since 1, error_code: i16,
        groups: [{ group_id: string, protocol_type: string, group_state: string since 4, group_type: string since 5 }],
    }

    DeleteGroups: DeleteGroupsRequest {
        groups_names: [string],
    } -> {
        throttle_time_ms: i32,
        results: [{ group_id: string, error_code: i16 }],
    }

    OffsetDelete: OffsetDeleteRequest {
        group_id: string,
        topics: [{ name: string, partitions: [{ partition_index: i32 }] }],
    } -> {
        error_code: i16, throttle_time_ms: i32,
        topics: [{ name: string, partitions: [{ partition_index: i32, error_code: i16 }] }],
    }

    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest {
        group_id: string, member_id: string, member_epoch: i32, instance_id: string, rack_id: string,
        rebalance_timeout_ms: i32, subscribed_topic_names: [string], subscribed_topic_regex: string since 1,
        server_assignor: string,
        topic_partitions: [{ topic_id: uuid, partitions: [i32] }],
    } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string, member_id: string, member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: (nullable { topic_partitions: [{ topic_id: uuid, partitions: [i32] }] }),
    }

    ConsumerGroupDescribe: ConsumerGroupDescribeRequest {
        group_ids: [string], include_authorized_operations: bool,
    } -> {
        throttle_time_ms: i32,
        groups: [{
            error_code: i16, error_message: string, group_id: string, group_state: string, group_epoch: i32,
            assignment_epoch: i32, assignor_name: string,
            members: [{
                member_id: string, instance_id: string, rack_id: string, member_epoch: i32, client_id: string,
                client_host: string, subscribed_topic_names: [string], subscribed_topic_regex: string,
                assignment: { topic_partitions: [{ topic_id: uuid, topic_name: string, partitions: [i32] }] },
                target_assignment: { topic_partitions: [{ topic_id: uuid, topic_name: string, partitions: [i32] }] },
                member_type: i8 since 1,
            }],
            authorized_operations: i32,
        }],
    }
}
