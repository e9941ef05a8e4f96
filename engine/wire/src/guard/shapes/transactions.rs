//! Producers and their transactions.

use super::{Api, ApiKey, Field, Kind, Shapes, messages};

apis! {
    InitProducerId: InitProducerIdRequest {
        transactional_id: string, transaction_timeout_ms: i32, producer_id: i64 since 3, producer_epoch: i16 since 3,
    } -> {
        throttle_time_ms: i32, error_code: i16, producer_id: i64, producer_epoch: i16,
    }

    AddPartitionsToTxn: AddPartitionsToTxnRequest {
        transactions: [{
            transactional_id: string, producer_id: i64, producer_epoch: i16, verify_only: bool,
            topics: [{ name: string, partitions: [i32] }],
        }] since 4,
        transactional_id: string until 3, producer_id: i64 until 3, producer_epoch: i16 until 3,
        topics: [{ name: string, partitions: [i32] }] until 3,
    } -> {
        throttle_time_ms: i32, error_code: i16 since 4,
        results_by_transaction: [{
            transactional_id: string,
            topic_results: [{ name: string, results_by_partition: [{ partition_index: i32, error_code: i16 }] }],
        }] since 4,
        results_by_topic: [{ name: string, results_by_partition: [{ partition_index: i32, error_code: i16 }] }] until 3,
    }

    AddOffsetsToTxn: AddOffsetsToTxnRequest {
        transactional_id: string, producer_id: i64, producer_epoch: i16, group_id: string,
    } -> {
        throttle_time_ms: i32, error_code: i16,
    }

    EndTxn: EndTxnRequest {
        transactional_id: string, producer_id: i64, producer_epoch: i16, committed: bool,
    } -> {
        throttle_time_ms: i32, error_code: i16, producer_id: i64 since 5, producer_epoch: i16 since 5,
    }

    WriteTxnMarkers: WriteTxnMarkersRequest {
        markers: [{
            producer_id: i64, producer_epoch: i16, transaction_result: bool,
            topics: [{ name: string, partition_indexes: [i32] }],
            coordinator_epoch: i32,
        }],
    } -> {
        markers: [{
            producer_id: i64,
            topics: [{ name: string, partitions: [{ partition_index: i32, error_code: i16 }] }],
        }],
    }

    TxnOffsetCommit: TxnOffsetCommitRequest {
        transactional_id: string, group_id: string, producer_id: i64, producer_epoch: i16,
        generation_id: i32 since 3, member_id: string since 3, group_instance_id: string since 3,
        topics: [{
            name: string,
            partitions: [{
                partition_index: i32, committed_offset: i64, committed_leader_epoch: i32 since 2,
                committed_metadata: string,
            }],
        }],
    } -> {
        throttle_time_ms: i32,
        topics: [{ name: string, partitions: [{ partition_index: i32, error_code: i16 }] }],
    }

    DescribeProducers: DescribeProducersRequest {
        topics: [{ name: string, partition_indexes: [i32] }],
    } -> {
        throttle_time_ms: i32,
        topics: [{
            name: string,
            partitions: [{
                partition_index: i32, error_code: i16, error_message: string,
                active_producers: [{
                    producer_id: i64, producer_epoch: i32, last_sequence: i32, last_timestamp: i64,
                    coordinator_epoch: i32, current_txn_start_offset: i64,
                }],
            }],
        }],
    }

    DescribeTransactions: DescribeTransactionsRequest {
        transactional_ids: [string],
    } -> {
        throttle_time_ms: i32,
        transaction_states: [{
            error_code: i16, transactional_id: string, transaction_state: string, transaction_timeout_ms: i32,
            transaction_start_time_ms: i64, producer_id: i64, producer_epoch: i16,
            topics: [{ topic: string, partitions: [i32] }],
        }],
    }

    ListTransactions: ListTransactionsRequest {
        state_filters: [string], producer_id_filters: [i64], duration_filter: i64 since 1,
        transactional_id_pattern: string since 2,
    } -> {
        throttle_time_ms: i32, error_code: i16, unknown_state_filters: [string],
        transaction_states: [{ transactional_id: string, producer_id: i64, transaction_state: string }],
    }
}
