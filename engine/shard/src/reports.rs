//! Tells the controller of this shard's failed and restored logs, and of those that an election waits to hear of.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{ControllerRequest, LogReport, ReplicaReport};
use ringmill_rt::Signal;
use ringmill_wire::{LeaderEpoch, Offset, PartitionId};

use crate::Shard;

/// A new controller has heard nothing, so a report is repeated until the metadata shows its effect.
const REPEAT: Duration = Duration::from_millis(250);
/// However fast the metadata changes, the partitions are looked over no more often than this.
const REST: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Reports {
    /// The partitions that may have something to report. Each stays until it is seen to have nothing.
    doubtful: RefCell<BTreeSet<PartitionId>>,
    is_due: Cell<bool>,
    due: Signal,
}

impl Shard {
    /// Has a partition looked over for anything to report, as its log or its metadata has changed.
    pub(crate) fn report_soon(&self, id: PartitionId) {
        self.reports.doubtful.borrow_mut().insert(id);
        self.reports.is_due.set(true);
        self.reports.due.notify();
    }

    pub(crate) async fn report_replicas(self: Rc<Self>) {
        let report = async {
            self.started().await;
            loop {
                self.reports.is_due.set(false);
                let is_owing = self.report_once().await;
                self.rt().sleep(REST).await;
                let due = self.reports.due.until(|| self.reports.is_due.get());
                if is_owing { _ = self.rt().timeout(REPEAT, due).await } else { due.await }
            }
        };
        future::or(self.stopping(), report).await;
    }

    async fn report_once(&self) -> bool {
        let (report, is_awaited) = self.owed().await;
        if report == ReplicaReport::default() {
            return is_awaited;
        }
        let (broker, epoch) = (self.node_id(), self.broker_epoch());
        self.ask_controller(ControllerRequest::ReportReplicas { broker, epoch, report }).await.is_ok()
    }

    /// With whether an election waits for any log, which may be too busy to report now.
    async fn owed(&self) -> (ReplicaReport, bool) {
        let (image, node) = (self.latest_image(), self.node_id());
        let (mut owed, mut is_awaited) = (ReplicaReport::default(), false);
        for id in self.reports.doubtful.take() {
            let hosted = self.partitions.borrow().get(&id).cloned();
            if let (Some(hosted), Some(state)) = (hosted, image.partition(id).filter(|it| it.replicas.contains(&node)))
            {
                let is_new = hosted.as_ref().is_some_and(|partition| partition.log.recovery().created);
                let is_sound = hosted.as_ref().is_some_and(|partition| partition.log.health().is_ok());
                let is_offline = state.offline.contains(&node);
                if is_sound == is_offline || state.awaits_log_of(node) {
                    self.reports.doubtful.borrow_mut().insert(id);
                }
                match (is_sound, is_offline) {
                    (true, true) if is_new => owed.restored.push(id),
                    (true, true) => owed.reopened.push(id),
                    (false, false) => owed.offline.push(id),
                    // A log that has failed, or has not opened, may still be the only complete one.
                    _ if state.awaits_log_of(node) => {
                        let (leader_epoch, last_epoch) = (state.leader_epoch, LeaderEpoch::NONE);
                        let empty = LogReport { id, leader_epoch, last_epoch, end: Offset(0) };
                        is_awaited = true;
                        owed.logs.extend(match hosted {
                            Some(partition) => partition.log_report(),
                            None => self.is_lost(id).then_some(empty),
                        });
                    }
                    _ => {}
                }
            }
            self.rt().yield_if_needed().await;
        }
        (owed, is_awaited)
    }
}
