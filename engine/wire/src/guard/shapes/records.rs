//! Writing and reading records, and finding where to.

use super::{Api, ApiKey, Field, Kind, Shapes, messages};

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
}
