//! The shape of every message that may be decoded: its fields in order, with their types and versions.
//!
//! A field is `name: type`, then any of `since VERSION`, `until VERSION` and `tag NUMBER`. A type is a primitive,
//! `[type]`, `{ fields }` or `(nullable { fields })`. Every API listed here is tested against the generated decoders.

use super::{Api, Field, Kind, Shapes};
use crate::messages::{self, ApiKey};

#[rustfmt::skip]
macro_rules! kind {
    (bool) => { Kind::Fixed(1) };
    (i8) => { Kind::Fixed(1) };
    (i16) => { Kind::Fixed(2) };
    (i32) => { Kind::Fixed(4) };
    (i64) => { Kind::Fixed(8) };
    (uuid) => { Kind::Fixed(16) };
    (string) => { Kind::String };
    (bytes) => { Kind::Bytes };
    ([$element:tt]) => { Kind::Array(&kind!($element)) };
    ((nullable $fields:tt)) => { Kind::NullableStruct(fields!($fields)) };
    ($fields:tt) => { Kind::Struct(fields!($fields)) };
}

#[rustfmt::skip]
macro_rules! first {
    ($first:expr $(, $fallback:expr)?) => { $first };
}

macro_rules! fields {
    ({ $($name:ident: $kind:tt $(since $since:literal)? $(until $until:literal)? $(tag $tag:literal)?),* $(,)? }) => {
        &[$(Field {
            name: stringify!($name),
            kind: kind!($kind),
            since: first!($($since,)? 0),
            until: first!($($until,)? i16::MAX),
            tag: first!($(Some($tag),)? None),
        }),*]
    };
}

macro_rules! apis {
    ($($key:ident: $request:ident $request_fields:tt -> $response_fields:tt)*) => {
        $(impl Api for messages::$request {
            const API_KEY: ApiKey = ApiKey::$key;
            const SHAPES: Shapes = Shapes { request: fields!($request_fields), response: fields!($response_fields) };
        })*

        #[cfg(test)]
        #[expect(non_snake_case, reason = "each test has its API's name")]
        mod agrees_with_the_generated_decoders_at_every_version {
            $(#[test]
            fn $key() {
                crate::guard::tests::check_api::<crate::messages::$request>();
            })*
        }
    };
}

apis! {
    Produce: ProduceRequest {
        transactional_id: string, acks: i16, timeout_ms: i32,
        topic_data: [{
            name: string until 12, topic_id: uuid since 13,
            partition_data: [{ index: i32, records: bytes }],
        }],
    } -> {
        responses: [{
            name: string until 12, topic_id: uuid since 13,
            partition_responses: [{
                index: i32, error_code: i16, base_offset: i64, log_append_time_ms: i64, log_start_offset: i64 since 5,
                record_errors: [{ batch_index: i32, batch_index_error_message: string }] since 8,
                error_message: string since 8,
                current_leader: { leader_id: i32, leader_epoch: i32 } since 10 tag 0,
            }],
        }],
        throttle_time_ms: i32,
        node_endpoints: [{ node_id: i32, host: string, port: i32, rack: string }] since 10 tag 0,
    }

    Fetch: FetchRequest {
        cluster_id: string since 12 tag 0,
        replica_id: i32 until 14,
        replica_state: { replica_id: i32, replica_epoch: i64 } since 15 tag 1,
        max_wait_ms: i32, min_bytes: i32, max_bytes: i32, isolation_level: i8,
        session_id: i32 since 7, session_epoch: i32 since 7,
        topics: [{
            topic: string until 12, topic_id: uuid since 13,
            partitions: [{
                partition: i32, current_leader_epoch: i32 since 9, fetch_offset: i64, last_fetched_epoch: i32 since 12,
                log_start_offset: i64 since 5, partition_max_bytes: i32,
                replica_directory_id: uuid since 17 tag 0, high_watermark: i64 since 18 tag 1,
            }],
        }],
        forgotten_topics_data: [{ topic: string until 12, topic_id: uuid since 13, partitions: [i32] }] since 7,
        rack_id: string since 11,
    } -> {
        throttle_time_ms: i32, error_code: i16 since 7, session_id: i32 since 7,
        responses: [{
            topic: string until 12, topic_id: uuid since 13,
            partitions: [{
                partition_index: i32, error_code: i16, high_watermark: i64, last_stable_offset: i64,
                log_start_offset: i64 since 5,
                diverging_epoch: { epoch: i32, end_offset: i64 } since 12 tag 0,
                current_leader: { leader_id: i32, leader_epoch: i32 } since 12 tag 1,
                snapshot_id: { end_offset: i64, epoch: i32 } since 12 tag 2,
                aborted_transactions: [{ producer_id: i64, first_offset: i64 }],
                preferred_read_replica: i32 since 11, records: bytes,
            }],
        }],
        node_endpoints: [{ node_id: i32, host: string, port: i32, rack: string }] since 16 tag 0,
    }

    ListOffsets: ListOffsetsRequest {
        replica_id: i32, isolation_level: i8 since 2,
        topics: [{
            name: string,
            partitions: [{ partition_index: i32, current_leader_epoch: i32 since 4, timestamp: i64 }],
        }],
        timeout_ms: i32 since 10,
    } -> {
        throttle_time_ms: i32 since 2,
        topics: [{
            name: string,
            partitions: [{
                partition_index: i32, error_code: i16, timestamp: i64, offset: i64, leader_epoch: i32 since 4,
            }],
        }],
    }

    Metadata: MetadataRequest {
        topics: [{ topic_id: uuid since 10, name: string }],
        allow_auto_topic_creation: bool since 4,
        include_cluster_authorized_operations: bool since 8 until 10,
        include_topic_authorized_operations: bool since 8,
    } -> {
        throttle_time_ms: i32 since 3,
        brokers: [{ node_id: i32, host: string, port: i32, rack: string since 1 }],
        cluster_id: string since 2, controller_id: i32 since 1,
        topics: [{
            error_code: i16, name: string, topic_id: uuid since 10, is_internal: bool since 1,
            partitions: [{
                error_code: i16, partition_index: i32, leader_id: i32, leader_epoch: i32 since 7,
                replica_nodes: [i32], isr_nodes: [i32], offline_replicas: [i32] since 5,
            }],
            topic_authorized_operations: i32 since 8,
        }],
        cluster_authorized_operations: i32 since 8 until 10, error_code: i16 since 13,
    }

    FindCoordinator: FindCoordinatorRequest {
        key: string until 3, key_type: i8 since 1, coordinator_keys: [string] since 4,
    } -> {
        throttle_time_ms: i32 since 1, error_code: i16 until 3, error_message: string since 1 until 3,
        node_id: i32 until 3, host: string until 3, port: i32 until 3,
        coordinators: [{
            key: string, node_id: i32, host: string, port: i32, error_code: i16, error_message: string,
        }] since 4,
    }

    ApiVersions: ApiVersionsRequest {
        client_software_name: string since 3, client_software_version: string since 3,
    } -> {
        error_code: i16,
        api_keys: [{ api_key: i16, min_version: i16, max_version: i16 }],
        throttle_time_ms: i32 since 1,
        supported_features: [{ name: string, min_version: i16, max_version: i16 }] since 3 tag 0,
        finalized_features_epoch: i64 since 3 tag 1,
        finalized_features: [{ name: string, max_version_level: i16, min_version_level: i16 }] since 3 tag 2,
        zk_migration_ready: bool since 3 tag 3,
    }

    CreateTopics: CreateTopicsRequest {
        topics: [{
            name: string, num_partitions: i32, replication_factor: i16,
            assignments: [{ partition_index: i32, broker_ids: [i32] }],
            configs: [{ name: string, value: string }],
        }],
        timeout_ms: i32, validate_only: bool,
    } -> {
        throttle_time_ms: i32,
        topics: [{
            name: string, topic_id: uuid since 7, error_code: i16, error_message: string,
            topic_config_error_code: i16 since 5 tag 0, num_partitions: i32 since 5, replication_factor: i16 since 5,
            configs: [{ name: string, value: string, read_only: bool, config_source: i8, is_sensitive: bool }] since 5,
        }],
    }

    DeleteTopics: DeleteTopicsRequest {
        topics: [{ name: string, topic_id: uuid }] since 6, topic_names: [string] until 5, timeout_ms: i32,
    } -> {
        throttle_time_ms: i32,
        responses: [{ name: string, topic_id: uuid since 6, error_code: i16, error_message: string since 5 }],
    }

    InitProducerId: InitProducerIdRequest {
        transactional_id: string, transaction_timeout_ms: i32, producer_id: i64 since 3, producer_epoch: i16 since 3,
    } -> {
        throttle_time_ms: i32, error_code: i16, producer_id: i64, producer_epoch: i16,
    }

    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest {
        replica_id: i32 since 3,
        topics: [{ topic: string, partitions: [{ partition: i32, current_leader_epoch: i32, leader_epoch: i32 }] }],
    } -> {
        throttle_time_ms: i32,
        topics: [{
            topic: string,
            partitions: [{ error_code: i16, partition: i32, leader_epoch: i32, end_offset: i64 }],
        }],
    }

    CreatePartitions: CreatePartitionsRequest {
        topics: [{ name: string, count: i32, assignments: [{ broker_ids: [i32] }] }],
        timeout_ms: i32, validate_only: bool,
    } -> {
        throttle_time_ms: i32, results: [{ name: string, error_code: i16, error_message: string }],
    }

    DescribeCluster: DescribeClusterRequest {
        include_cluster_authorized_operations: bool, endpoint_type: i8 since 1, include_fenced_brokers: bool since 2,
    } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string, endpoint_type: i8 since 1,
        cluster_id: string, controller_id: i32,
        brokers: [{ broker_id: i32, host: string, port: i32, rack: string, is_fenced: bool since 2 }],
        cluster_authorized_operations: i32,
    }

    DescribeTopicPartitions: DescribeTopicPartitionsRequest {
        topics: [{ name: string }], response_partition_limit: i32,
        cursor: (nullable { topic_name: string, partition_index: i32 }),
    } -> {
        throttle_time_ms: i32,
        topics: [{
            error_code: i16, name: string, topic_id: uuid, is_internal: bool,
            partitions: [{
                error_code: i16, partition_index: i32, leader_id: i32, leader_epoch: i32,
                replica_nodes: [i32], isr_nodes: [i32], eligible_leader_replicas: [i32], last_known_elr: [i32],
                offline_replicas: [i32],
            }],
            topic_authorized_operations: i32,
        }],
        next_cursor: (nullable { topic_name: string, partition_index: i32 }),
    }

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

    DeleteRecords: DeleteRecordsRequest {
        topics: [{ name: string, partitions: [{ partition_index: i32, offset: i64 }] }],
        timeout_ms: i32,
    } -> {
        throttle_time_ms: i32,
        topics: [{ name: string, partitions: [{ partition_index: i32, low_watermark: i64, error_code: i16 }] }],
    }

    DescribeConfigs: DescribeConfigsRequest {
        resources: [{ resource_type: i8, resource_name: string, configuration_keys: [string] }],
        include_synonyms: bool, include_documentation: bool since 3,
    } -> {
        throttle_time_ms: i32,
        results: [{
            error_code: i16, error_message: string, resource_type: i8, resource_name: string,
            configs: [{
                name: string, value: string, read_only: bool, config_source: i8, is_sensitive: bool,
                synonyms: [{ name: string, value: string, source: i8 }],
                config_type: i8 since 3, documentation: string since 3,
            }],
        }],
    }

    AlterConfigs: AlterConfigsRequest {
        resources: [{ resource_type: i8, resource_name: string, configs: [{ name: string, value: string }] }],
        validate_only: bool,
    } -> {
        throttle_time_ms: i32,
        responses: [{ error_code: i16, error_message: string, resource_type: i8, resource_name: string }],
    }

    DescribeLogDirs: DescribeLogDirsRequest {
        topics: [{ topic: string, partitions: [i32] }],
    } -> {
        throttle_time_ms: i32, error_code: i16 since 3,
        results: [{
            error_code: i16, log_dir: string,
            topics: [{
                name: string,
                partitions: [{ partition_index: i32, partition_size: i64, offset_lag: i64, is_future_key: bool }],
            }],
            total_bytes: i64 since 4, usable_bytes: i64 since 4,
        }],
    }

    DeleteGroups: DeleteGroupsRequest {
        groups_names: [string],
    } -> {
        throttle_time_ms: i32,
        results: [{ group_id: string, error_code: i16 }],
    }

    IncrementalAlterConfigs: IncrementalAlterConfigsRequest {
        resources: [{
            resource_type: i8, resource_name: string,
            configs: [{ name: string, config_operation: i8, value: string }],
        }],
        validate_only: bool,
    } -> {
        throttle_time_ms: i32,
        responses: [{ error_code: i16, error_message: string, resource_type: i8, resource_name: string }],
    }

    ListPartitionReassignments: ListPartitionReassignmentsRequest {
        timeout_ms: i32,
        topics: [{ name: string, partition_indexes: [i32] }],
    } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string,
        topics: [{
            name: string,
            partitions: [{ partition_index: i32, replicas: [i32], adding_replicas: [i32], removing_replicas: [i32] }],
        }],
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

    ListConfigResources: ListConfigResourcesRequest {
        resource_types: [i8] since 1,
    } -> {
        throttle_time_ms: i32, error_code: i16,
        config_resources: [{ resource_name: string, resource_type: i8 since 1 }],
    }

    DescribeQuorum: DescribeQuorumRequest {
        topics: [{ topic_name: string, partitions: [{ partition_index: i32 }] }],
    } -> {
        error_code: i16, error_message: string since 2,
        topics: [{
            topic_name: string,
            partitions: [{
                partition_index: i32, error_code: i16, error_message: string since 2,
                leader_id: i32, leader_epoch: i32, high_watermark: i64,
                current_voters: [{
                    replica_id: i32, replica_directory_id: uuid since 2, log_end_offset: i64,
                    last_fetch_timestamp: i64 since 1, last_caught_up_timestamp: i64 since 1,
                }],
                observers: [{
                    replica_id: i32, replica_directory_id: uuid since 2, log_end_offset: i64,
                    last_fetch_timestamp: i64 since 1, last_caught_up_timestamp: i64 since 1,
                }],
            }],
        }],
        nodes: [{ node_id: i32, listeners: [{ name: string, host: string, port: i16 }] }] since 2,
    }

    AddRaftVoter: AddRaftVoterRequest {
        cluster_id: string, timeout_ms: i32, voter_id: i32, voter_directory_id: uuid,
        listeners: [{ name: string, host: string, port: i16 }],
    } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string,
    }

    RemoveRaftVoter: RemoveRaftVoterRequest {
        cluster_id: string, voter_id: i32, voter_directory_id: uuid,
    } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string,
    }
}
