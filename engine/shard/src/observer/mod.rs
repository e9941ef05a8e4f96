//! How other threads learn a node's figures: they ask, and each of the node's threads answers with a copy.
//!
//! Nothing is published unasked, so a node that nobody watches does no work for this.

mod desk;
mod groups;
mod lookout;
mod pace;
mod reports;
mod shard;

use std::sync::Arc;

use ringmill_rt::ShardId;
use ringmill_wire::PartitionId;

use self::desk::Bell;
pub(crate) use self::desk::Desk;
pub(crate) use self::groups::INQUIRY_PATIENCE;
pub(crate) use self::lookout::Lookout;
pub(crate) use self::pace::Pace;
pub use self::reports::{
    Changes, ClusterReport, DiskReport, GroupReport, GroupScope, GroupsReport, Moment, OffsetReport, ReplicaReport,
    ShardReport, TraceReport,
};
pub(crate) use self::shard::name_of;
use crate::Shard;

/// Asks a node's threads for their figures, from any thread and under any executor. Clones are cheap.
///
/// An answer is `None` if there is no such shard, or the thread has ended. A stalled thread answers late, so the caller
/// sets a limit: dropping a future withdraws its question.
#[derive(Clone)]
pub struct Observer {
    controller: Bell<Lookout>,
    shards: Arc<[Bell<Shard>]>,
}

impl Observer {
    /// With the desks of the controller's thread and of each shard.
    pub(crate) fn new(shards: usize) -> (Self, Desk<Lookout>, Vec<Desk<Shard>>) {
        let (controller, desk) = desk::new();
        let (shards, desks): (Vec<_>, _) = (0..shards).map(|_| desk::new()).unzip();
        (Self { controller, shards: shards.into() }, desk, desks)
    }

    /// How many shards the node has. A dedicated controller has none.
    pub fn shard_count(&self) -> usize {
        self.shards.len()
    }

    /// A shard's figures.
    pub async fn shard(&self, id: ShardId) -> Option<ShardReport> {
        self.shards.get(id.0)?.ask(|shard| async move { shard.figures().await }).await
    }

    /// A shard's slowest recent requests and events.
    pub async fn trace(&self, id: ShardId) -> Option<TraceReport> {
        self.shards.get(id.0)?.ask(|shard| async move { TraceReport::of(shard.rt(), shard.recorder()) }).await
    }

    /// Those of `ids` that are open on a shard, in the same order. With no list, all that are, by topic and number.
    pub async fn replicas(&self, id: ShardId, ids: Option<Vec<PartitionId>>) -> Option<Vec<ReplicaReport>> {
        self.shards.get(id.0)?.ask(|shard| async move { shard.replica_reports(ids).await }).await
    }

    /// What the controller's thread knows.
    pub async fn cluster(&self) -> Option<ClusterReport> {
        self.controller.ask(|lookout| lookout.report()).await
    }

    /// The recent events of the controller's thread.
    pub async fn controller_trace(&self) -> Option<TraceReport> {
        self.controller.ask(|lookout| async move { lookout.trace() }).await
    }
}
