//! Batches and requests to send, and the gist of what comes back.

use std::fmt::Debug;
use std::time::Duration;

use bytes::Bytes;
use ringmill_net::client::{ClientError, Producer, Topic, requests};
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::messages::{FetchRequest, ProduceResponse};
use ringmill_wire::{ErrorCode, Offset};

use super::Client;

/// Before any simulated clock, so that no broker finds it to be in the future.
const TIMESTAMP_MS: i64 = 1_600_000_000_000;

/// A batch of one record.
pub fn batch(value: &str) -> Bytes {
    BatchBuilder::default().push(TIMESTAMP_MS, None, Some(value.as_bytes())).finish().freeze()
}

/// A batch of one record of this size.
pub fn batch_of(bytes: usize) -> Bytes {
    batch(&"x".repeat(bytes))
}

/// An idempotent producer's batch of one record.
pub fn idempotent_batch(producer: Producer, sequence: usize, value: &str) -> Bytes {
    let mut builder = BatchBuilder::default().producer(producer.id, producer.epoch, sequence as i32);
    builder.push(TIMESTAMP_MS, None, Some(value.as_bytes())).finish().freeze()
}

/// A fetch that waits for records.
pub fn waiting_fetch(topic: &Topic, partition: i32, offset: Offset, wait: Duration) -> FetchRequest {
    requests::fetch(topic, [(partition, offset)]).with_max_wait_ms(wait.as_millis() as i32)
}

/// Each partition's base offset or error, in the request's order.
pub fn outcomes(response: &ProduceResponse) -> Vec<Result<Offset, ErrorCode>> {
    let partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    partitions
        .map(|partition| match ErrorCode::from_code(partition.error_code) {
            ErrorCode::None => Ok(Offset(partition.base_offset)),
            error => Err(error),
        })
        .collect()
}

/// The error code of a call that the broker must have refused.
#[track_caller]
pub fn refusal<T: Debug>(result: Result<T, ClientError>) -> ErrorCode {
    match result {
        Err(ClientError::Refused(error)) => error.code,
        other => panic!("a refusal was due, and this came: {other:?}"),
    }
}

/// The values that a consumer can see in a partition. Each one's index is its offset.
pub async fn values(client: &mut Client, topic: &Topic, partition: i32) -> Vec<String> {
    let records = client.read_partition(topic, partition).await.unwrap();
    assert!(records.iter().zip(0..).all(|(record, offset)| record.offset == Offset(offset)), "offsets have a gap");
    records.into_iter().map(|record| String::from_utf8(record.value.unwrap()).unwrap()).collect()
}
