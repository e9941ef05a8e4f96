//! Small jobs that go on for as long as the node runs. None has a timer while it has nothing to do.

use std::convert::Infallible;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{BrokerEpoch, ControllerRequest, Election, MAX_PARTITIONS_PER_OPERATION, ReplicaReport};

use super::Life;
use crate::calls::Contact;

/// Deletions that finish meanwhile go in one report.
const REPORT_REST: Duration = Duration::from_millis(100);

impl Life {
    /// Keeps the shards up to date on the controller.
    pub(super) async fn tell_of_contact(&self) -> Infallible {
        let mut told = Contact::default();
        loop {
            let contact =
                Contact { is_in_contact: self.controller.is_in_contact(), controller: self.controller.controller() };
            if std::mem::replace(&mut told, contact) != contact {
                self.shards.tell_each(move |shard| {
                    shard.controller.contact.set(contact);
                    shard.published.notify();
                });
            }
            self.controller.status_changed().await;
        }
    }

    /// The controller remembers a deleted topic until each of its brokers has said this.
    pub(super) async fn report_deletions(&self, epoch: BrokerEpoch) -> Infallible {
        let broker = self.config.node_id;
        loop {
            let deleted = self.feed.finished_deletions(broker);
            if deleted.is_empty() {
                self.changed.wait().await;
                continue;
            }
            let report = ReplicaReport { deleted, ..ReplicaReport::default() };
            self.controller.ask(ControllerRequest::ReportReplicas { broker, epoch, report }).await;
            self.rt.sleep(REPORT_REST).await;
        }
    }

    /// While this node is the active controller, gives leaderships back to their preferred replicas.
    pub(super) async fn return_leaderships(&self) -> Infallible {
        let cluster = &self.config.cluster;
        let Some(interval) = cluster.leader_rebalance_interval else { return future::pending().await };
        let is_active = || self.controller.controller() == Some(self.config.node_id);
        loop {
            if !is_active() || self.feed.latest().brokers().len() < 2 {
                future::or(self.controller.status_changed(), self.changed.wait()).await;
                continue;
            }
            self.rt.sleep(interval).await;
            let misled = self.feed.balance.borrow_mut().misled(&self.feed.latest(), cluster.leader_imbalance_percent);
            for partitions in misled.chunks(MAX_PARTITIONS_PER_OPERATION).take_while(|_| is_active()) {
                tracing::info!("{} partitions are going back to their preferred leaders", partitions.len());
                let (partitions, election) = (partitions.to_vec(), Election::Preferred);
                self.controller.ask(ControllerRequest::ElectLeaders { partitions, election }).await;
            }
        }
    }

    /// While a controller has no vote, keeps the file from which Kafka's tool learns how to give it one.
    pub(super) async fn offer_as_voter(&self) -> Infallible {
        let mut offered = None;
        loop {
            let is_voteless = self.config.cluster.is_controller && !self.controller.has_vote();
            if offered.replace(is_voteless) == Some(is_voteless) {
                future::or(self.controller.status_changed(), self.changed.wait()).await;
                continue;
            }
            let cluster = self.feed.latest().cluster_name();
            let written =
                self.on_disk(
                    move |dirs, disk| {
                        if is_voteless { dirs.offer_as_voter(disk, &cluster) } else { dirs.withdraw_offer(disk) }
                    },
                );
            if let Err(error) = written.await {
                tracing::warn!("{error}\n  help: {}", error.help());
            }
        }
    }
}
