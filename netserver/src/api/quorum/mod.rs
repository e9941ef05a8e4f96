//! The APIs of the metadata quorum, which brokers and controllers both pass on to the active controller.

mod describe;
mod voters;

use std::time::Duration;

use ringmill_cluster::acl::{CLUSTER_NAME, Operation, ResourceType};
use ringmill_cluster::{QuorumRequest, QuorumResponse};
use ringmill_config::ClusterConfig;
use ringmill_shard::Stopping;
use ringmill_wire::{ApiError, ErrorCode};

pub(crate) use self::describe::describe;
pub(crate) use self::voters::{add_voter, remove_voter};
use super::Client;

/// A connection's way to the quorum, and its rights there.
pub(crate) trait QuorumAccess {
    /// A denial is logged.
    fn allows_on_cluster(&self, operation: Operation) -> bool;

    fn check_cluster(&self, operation: Operation) -> Result<(), ApiError> {
        if self.allows_on_cluster(operation) { Ok(()) } else { Err(ErrorCode::ClusterAuthorizationFailed.into()) }
    }

    /// Kafka's "authorized operations".
    fn operations_on_cluster(&self) -> i32;

    fn config(&self) -> &ClusterConfig;

    fn cluster_name(&self) -> String;

    /// `None` if the time ran out.
    async fn ask(&self, request: QuorumRequest, timeout: Duration) -> Result<Option<QuorumResponse>, Stopping>;
}

impl QuorumAccess for Client<'_> {
    fn allows_on_cluster(&self, operation: Operation) -> bool {
        self.access.allows_on_cluster(operation)
    }

    fn operations_on_cluster(&self) -> i32 {
        self.access.operations(ResourceType::Cluster, CLUSTER_NAME)
    }

    fn config(&self) -> &ClusterConfig {
        &self.server.shard.static_config().cluster
    }

    fn cluster_name(&self) -> String {
        self.server.shard.image().cluster_name()
    }

    async fn ask(&self, request: QuorumRequest, timeout: Duration) -> Result<Option<QuorumResponse>, Stopping> {
        self.server.shard.ask_quorum(request, timeout).await
    }
}
