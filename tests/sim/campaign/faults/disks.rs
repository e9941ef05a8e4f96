//! Disks that fail, fill, stall and forget. A log that has failed with an I/O error stays offline until its node restarts.

use std::path::Path;

use ringmill_rt::sim::DiskCall;

use super::Nemesis;
use super::budget::Loss;
use crate::campaign::ending::segments;
use crate::harness::Broker;

impl Nemesis {
    pub(super) async fn fail_disk(&self, node: &Broker) {
        let world = self.world();
        let is_segment = |path: &Path| path.extension().is_some_and(|extension| extension == "log");
        // A sync that fails loses what it covered.
        if !world.one_in(3) && self.spend(node, Loss::Unsynced) {
            node.machine.fail_operation(world.pick(1..12) as u64);
        } else {
            node.machine.fail_calls(world.choose(&[DiskCall::Write, DiskCall::Name, DiskCall::Read]), is_segment);
        }
        self.linger().await;
        node.machine.clear_faults();
        self.repair(node).await;
    }

    pub(super) async fn fill_disk(&self, node: &Broker) {
        node.machine.set_disk_capacity(Some(node.machine.disk_used_bytes() + self.world().pick(0..400) as u64));
        self.linger().await;
        node.machine.set_disk_capacity(None);
        self.cramped.borrow_mut().insert(node.id);
        // A node that has not ended must get over it unaided. One that is ending is given time to.
        if !node.is_ready() || self.run.happens(self.run.plan.session_timeout, || !node.is_ready()).await {
            self.repair(node).await;
        }
    }

    /// The node may have ended already, and may well end with an error.
    async fn repair(&self, node: &Broker) {
        self.stop(node).await;
        self.restart(node);
    }

    pub(super) async fn slow_disk(&self, node: &Broker) {
        let span = self.span();
        node.machine.evict_cache();
        node.machine.stall_disk(span);
        self.world().sleep(span).await;
    }

    /// A voter that loses its disk has to be replaced, which is another story.
    pub(super) async fn lose_files(&self, node: &Broker) {
        if !self.spend(node, Loss::Synced) {
            return;
        }
        self.stop(node).await;
        let subject = self.world().choose(&self.run.subjects.borrow());
        let dir = node.find(&format!("{}-{}", subject.topic.name, subject.id.index)).unwrap_or_default();
        if self.run.cluster.voters().all(|voter| voter.id != node.id) && self.world().one_in(2) {
            tracing::info!("wiping node {}", node.id);
            node.wipe();
        } else if let Some(segment) = segments(node, &dir).pop() {
            tracing::info!("losing {}", segment.display());
            node.machine.lose_file(segment);
        }
        self.linger().await;
        self.restart(node);
    }
}
