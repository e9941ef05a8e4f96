//! ListPartitionReassignments, which kafka-topics asks. No partition is ever being moved.

use ringmill_shard::Stopping;
use ringmill_wire::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use super::Client;

pub(super) async fn handle(
    _: &Client<'_>,
    _: ListPartitionReassignmentsRequest,
    _: i16,
) -> Result<ListPartitionReassignmentsResponse, Stopping> {
    Ok(ListPartitionReassignmentsResponse::default().with_error_message(None))
}
