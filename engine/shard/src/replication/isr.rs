//! Keeps the ISRs of this shard's partitions up to date: looks for followers that lag, and asks the controller.

use std::rc::{Rc, Weak};
use std::time::Duration;

use ringmill_cluster::{ControllerRequest, IsrProposal};

use super::Replication;
use crate::Shard;
use crate::agenda::Job;
use crate::partition::Partition;

/// How many times in each `replica.lag.time.max.ms` the followers are judged.
const REVIEWS: u32 = 8;
const REVIEW_INTERVAL: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(2500));
const MAX_PROPOSALS: usize = 4096;
const ASK_PATIENCE: Duration = Duration::from_secs(1);
/// The proposals that come meanwhile share the next request, and one that is refused is not repeated at once.
const REST: Duration = Duration::from_millis(10);

impl Replication {
    /// Has the partition's proposal sent, for as long as it has one.
    pub(crate) fn propose(&self, partition: &Rc<Partition>) {
        self.proposing.borrow_mut().insert(partition.id, Rc::downgrade(partition));
        self.proposed.notify();
    }

    fn proposals(&self) -> Vec<IsrProposal> {
        let mut proposals = Vec::new();
        self.proposing.borrow_mut().retain(|_, partition| {
            proposals.len() == MAX_PROPOSALS
                || Weak::upgrade(partition).and_then(|it| it.proposal()).map(|new| proposals.push(new)).is_some()
        });
        proposals
    }
}

impl Shard {
    pub(super) async fn send_proposals(self: Rc<Self>) {
        let replication = &self.replication;
        loop {
            replication.proposed.until(|| !replication.proposing.borrow().is_empty()).await;
            let proposals = replication.proposals();
            if proposals.is_empty() {
                continue;
            }
            let request = ControllerRequest::AlterIsr { broker: self.node_id(), epoch: self.broker_epoch(), proposals };
            if self.ask_controller_within(request, ASK_PATIENCE).await.is_err() {
                return;
            }
            self.rt().sleep(REST).await;
        }
    }

    pub(super) async fn review_periodically(self: Rc<Self>) {
        let max_lag = self.static_config().cluster.replica_lag_time_max;
        let interval = (max_lag / REVIEWS).clamp(REVIEW_INTERVAL.0, REVIEW_INTERVAL.1);
        loop {
            let began = self.rt().now();
            self.rt().sleep(interval).await;
            // A shard that was itself held up has yet to read what its followers said meanwhile.
            if self.rt().now() - began > 2 * interval {
                self.rt().sleep(interval).await;
            }
            for partition in self.round(Job::Review) {
                partition.review_followers(&self);
                partition.review_cleaning();
                self.rt().yield_if_needed().await;
            }
        }
    }
}
