//! Topics, configs, the cluster and its quorum.

use super::{Api, ApiKey, Field, Kind, Shapes, messages};

apis! {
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

    AlterReplicaLogDirs: AlterReplicaLogDirsRequest {
        dirs: [{ path: string, topics: [{ name: string, partitions: [i32] }] }],
    } -> {
        throttle_time_ms: i32,
        results: [{ topic_name: string, partitions: [{ partition_index: i32, error_code: i16 }] }],
    }

    ElectLeaders: ElectLeadersRequest {
        election_type: i8 since 1, topic_partitions: [{ topic: string, partitions: [i32] }], timeout_ms: i32,
    } -> {
        throttle_time_ms: i32, error_code: i16 since 1,
        replica_election_results: [{
            topic: string, partition_result: [{ partition_id: i32, error_code: i16, error_message: string }],
        }],
    }

    UnregisterBroker: UnregisterBrokerRequest {
        broker_id: i32,
    } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string,
    }

    AlterPartitionReassignments: AlterPartitionReassignmentsRequest {
        timeout_ms: i32, allow_replication_factor_change: bool since 1,
        topics: [{ name: string, partitions: [{ partition_index: i32, replicas: [i32] }] }],
    } -> {
        throttle_time_ms: i32, allow_replication_factor_change: bool since 1, error_code: i16, error_message: string,
        responses: [{ name: string, partitions: [{ partition_index: i32, error_code: i16, error_message: string }] }],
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
