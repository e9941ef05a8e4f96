//! Replaces a damaged log with an empty one, which then copies the leader like any follower that is behind.
//!
//! Until another replica leads, the damaged log may be the best that there is. So it stays offline and untouched: it is
//! never elected, and nobody truncates to match it.

use std::rc::Rc;

use ringmill_log::Log;
use ringmill_wire::{BrokerId, PartitionId};

use crate::Shard;
use crate::hosting::{Unopened, log_options};

pub(crate) const HELP: &str = "check the disk. Once another replica leads, this one is set aside and copied afresh. If \
    none can lead, restore the directory from a backup; or, to accept losing every record from the damage on, delete \
    the file `recovery-point` in it and restart";

impl Shard {
    pub(crate) async fn repair_damaged_logs(self: Rc<Self>) {
        while self.started().await {
            let next = self.unopened.borrow().keys().copied().find(|id| self.repairable(*id).is_some());
            match next {
                Some(id) => self.repair(id).await,
                None => self.published.wait().await,
            }
        }
    }

    /// The controller must know that the replica is offline, or it might still count on what the log held.
    fn repairable(&self, id: PartitionId) -> Option<(Unopened, ringmill_cluster::Partition)> {
        let (unopened, image) = (self.unopened.borrow(), self.latest_image());
        let (log, state) = (unopened.get(&id).filter(|log| log.is_repairable)?, image.partition(id)?);
        let is_due = state.offline.contains(&self.node_id()) && state.leader != BrokerId::NONE;
        is_due.then(|| (log.clone(), state.clone()))
    }

    async fn repair(self: &Rc<Self>, id: PartitionId) {
        let _turn = self.hosting_turn.acquire().await;
        let Some((Unopened { dir, settings, .. }, state)) = self.repairable(id).filter(|_| !self.is_stopping()) else {
            return;
        };
        match Log::open_afresh(&self.store, log_options(id, dir.clone(), &state, settings)).await {
            Ok((log, aside)) => {
                tracing::warn!(
                    "{} is being copied afresh from broker {}\n  help: its damaged files are in {}; delete them once \
                     the replica is in the ISR",
                    dir.display(),
                    state.leader,
                    aside.display()
                );
                self.install(id, log, settings).await;
            }
            Err(fault) => {
                tracing::error!("{} stays offline: {fault}\n  help: {}", dir.display(), fault.help());
                self.leave_unopened(id, Unopened { dir, settings, is_repairable: false });
            }
        }
        self.report_soon();
    }
}
