//! The APIs of the metadata quorum, which brokers and controllers both pass on to the active controller.

mod describe;
mod voters;

use std::time::Duration;

use ringmill_cluster::{QuorumRequest, QuorumResponse};
use ringmill_config::ClusterConfig;
use ringmill_shard::Stopping;

pub(crate) use self::describe::describe;
pub(crate) use self::voters::{add_voter, remove_voter};
use super::Client;

/// A connection's way to the quorum.
pub(crate) trait QuorumAccess {
    fn config(&self) -> &ClusterConfig;

    fn cluster_name(&self) -> String;

    /// `None` if the time ran out.
    async fn ask(&self, request: QuorumRequest, timeout: Duration) -> Result<Option<QuorumResponse>, Stopping>;
}

impl QuorumAccess for Client<'_> {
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
