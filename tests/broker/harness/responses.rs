//! The parts of responses that tests look at.

use ringmill_wire::ErrorCode;
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::messages::produce_response::PartitionProduceResponse;
use ringmill_wire::messages::{FetchResponse, ProduceResponse};

use super::batches;

pub fn code(number: i16) -> ErrorCode {
    ErrorCode::from_code(number)
}

/// `value`, unless the number is that of an error.
pub fn unless_error<T>(number: i16, value: T) -> Result<T, ErrorCode> {
    match code(number) {
        ErrorCode::None => Ok(value),
        error => Err(error),
    }
}

/// The answer for the one partition of a Produce.
#[track_caller]
pub fn produced(response: ProduceResponse) -> PartitionProduceResponse {
    let answers: Vec<_> = response.responses.into_iter().flat_map(|topic| topic.partition_responses).collect();
    let [answer] = answers.try_into().unwrap();
    answer
}

/// The base offset or the error of each partition of a Produce, by partition number.
pub fn outcomes(response: ProduceResponse) -> Vec<Result<i64, ErrorCode>> {
    let mut answers: Vec<_> = response.responses.into_iter().flat_map(|topic| topic.partition_responses).collect();
    answers.sort_by_key(|answer| answer.index);
    let outcome = |answer: PartitionProduceResponse| match code(answer.error_code) {
        ErrorCode::None => Ok(answer.base_offset),
        error => Err(error),
    };
    answers.into_iter().map(outcome).collect()
}

/// The partitions of a Fetch that has no error of its own, by partition number.
#[track_caller]
pub fn fetched(response: FetchResponse) -> Vec<PartitionData> {
    assert_eq!(code(response.error_code), ErrorCode::None);
    let mut partitions: Vec<_> = response.responses.into_iter().flat_map(|topic| topic.partitions).collect();
    partitions.sort_by_key(|partition| partition.partition_index);
    partitions
}

#[track_caller]
pub fn fetch_errors(response: FetchResponse) -> Vec<ErrorCode> {
    fetched(response).iter().map(|partition| code(partition.error_code)).collect()
}

/// The number of each partition of a Fetch that has no error at all, with the offsets of its records.
#[track_caller]
pub fn fetched_offsets(response: FetchResponse) -> Vec<(i32, Vec<i64>)> {
    let offsets = |partition: PartitionData| {
        assert_eq!(code(partition.error_code), ErrorCode::None, "partition {}", partition.partition_index);
        (partition.partition_index, batches::offsets(&partition.records.expect("records are never null")))
    };
    fetched(response).into_iter().map(offsets).collect()
}
