//! The APIs that move replicas and leaderships, and retire brokers.

pub(super) mod elections;
pub(super) mod log_dirs;
pub(super) mod reassignments;
pub(super) mod unregister;

use std::rc::Rc;
use std::time::Duration;

use ringmill_cluster::{ControllerRequest, ControllerResponse, Image, MAX_PARTITIONS_PER_OPERATION};
use ringmill_shard::Stopping;
use ringmill_wire::{ApiError, ErrorCode, PartitionId};

use super::waits::{administer, has_controller};
use crate::server::Server;

const CATCH_UP_LIMIT: Duration = Duration::from_secs(2);

type Outcome = Result<(), ApiError>;

/// The metadata, with whatever was done through another broker before this call. With no controller, as it is known.
pub(super) async fn current_image(server: &Server) -> Result<Rc<Image>, Stopping> {
    let shard = &server.shard;
    if has_controller(shard) {
        shard.ask_controller_within(ControllerRequest::Sync, CATCH_UP_LIMIT).await?;
    }
    Ok(shard.latest_image())
}

fn find(image: &Image, name: &str, index: i32) -> Result<PartitionId, ApiError> {
    let unknown = |message| ApiError::new(ErrorCode::UnknownTopicOrPartition, message);
    let topic = image.topic(name).ok_or_else(|| unknown(format!("There is no topic {name:.249}.")))?;
    topic.partition(index).ok_or_else(|| unknown(format!("There is no partition {name}-{index}.")))?;
    Ok(PartitionId { topic: topic.id(), index })
}

/// Puts the items that are not refused already to the controller, as many at a time as it takes. Once it has failed to
/// answer, the rest are not tried.
async fn decide_each<T: Clone>(
    server: &Server,
    items: &[Result<T, ApiError>],
    timeout_ms: i32,
    request: impl Fn(Vec<T>) -> ControllerRequest,
) -> Result<Vec<Outcome>, Stopping> {
    let sound: Vec<T> = items.iter().flatten().cloned().collect();
    let mut decided: Vec<Outcome> = Vec::with_capacity(sound.len());
    for some in sound.chunks(MAX_PARTITIONS_PER_OPERATION) {
        let request = request(some.to_vec());
        let answer = match decided.last() {
            Some(Err(error)) if error.code == ErrorCode::RequestTimedOut => request.refused(error.clone()),
            _ => administer(server, request, timeout_ms).await?,
        };
        let (ControllerResponse::Reassign(outcomes) | ControllerResponse::ElectLeaders(outcomes)) = answer else {
            unreachable!("an answer is of its request's kind")
        };
        decided.extend(outcomes);
    }
    let mut decided = decided.into_iter();
    let outcome = |item: &Result<T, ApiError>| match item {
        Ok(_) => decided.next().expect("each item has its outcome"),
        Err(error) => Err(error.clone()),
    };
    Ok(items.iter().map(outcome).collect())
}
