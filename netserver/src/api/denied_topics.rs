//! What CreateTopics and CreatePartitions say of the topics that the client has no right to.

use indexmap::IndexMap;
use ringmill_cluster::TopicResult;
use ringmill_wire::{ApiError, ErrorCode};

use super::config_resource::invalid_request;

/// One result for each name. As in Kafka, a repeat is refused as that, whatever the rights.
pub(super) fn results<T>(names: impl Iterator<Item = String>) -> impl Iterator<Item = TopicResult<T>> {
    let mut errors = IndexMap::<_, ApiError>::new();
    for name in names {
        let repeated = |error: &mut ApiError| *error = invalid_request("Duplicate topic name.");
        errors.entry(name).and_modify(repeated).or_insert(ErrorCode::TopicAuthorizationFailed.into());
    }
    errors.into_iter().map(|(name, error)| TopicResult { name, result: Err(error) })
}
