//! Hands the broker's work over, and closes its logs. Nothing here waits long for another node.

use std::time::Duration;

use ringmill_cluster::{BrokerEpoch, BrokerState, ControllerRequest, Image, Partition};
use ringmill_wire::BrokerId;

use super::{Life, SupervisorError};
use crate::Stopping;
use crate::controller::reserve;
use crate::shard::Phase;

/// A broker that has just restarted is ready before it is back in its ISRs, and the next may be stopped at once.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(3);
/// Each shard bounds its own wait for the followers. This is for a shard that hangs.
const HAND_OVER_LIMIT: Duration = Duration::from_secs(5);
/// Long enough for an election.
const RESIGN_LIMIT: Duration = Duration::from_secs(3);
/// A client that is told the new leader goes there at once. One whose connection closes backs off first.
const HINT_TIME: Duration = Duration::from_millis(100);
/// The controller notices a closed connection anyway.
const FENCE_LIMIT: Duration = Duration::from_millis(500);

impl Life {
    /// Moves the leaderships to other brokers, each once its followers have all that it has acknowledged.
    pub(super) async fn hand_over(&self, epoch: BrokerEpoch) -> Result<(), Stopping> {
        let (broker, image) = (self.config.node_id, self.feed.latest());
        let has_heirs = image.brokers().any(|other| other.id != broker && other.state != BrokerState::Fenced);
        if !(self.config.cluster.controlled_shutdown && has_heirs && self.has_a_say()) {
            return Ok(());
        }
        if self.controller.is_in_contact() {
            self.rt.timeout(CATCH_UP_LIMIT, self.changed.until(|| !awaits_relief(&self.feed.latest(), broker))).await;
        }
        let handed_over = self.shards.on_each(|shard| async move { shard.hand_over().await });
        self.rt.timeout(HAND_OVER_LIMIT, handed_over).await.transpose()?;

        if self.tell_controller(ControllerRequest::ResignBroker { broker, epoch }, RESIGN_LIMIT).await {
            self.rt.sleep(HINT_TIME).await;
        } else {
            tracing::warn!("no controller answered, so this broker stops with its leaderships in hand");
        }
        Ok(())
    }

    /// Has the shards answer the requests that they have taken, and take no more.
    pub(super) async fn drain(&self) -> Result<(), Stopping> {
        let drained = self.shards.on_each(|shard| async move {
            shard.enter(Phase::Draining);
            shard.reached(Phase::Drained).await;
        });
        drained.await.map(drop)
    }

    /// Closes the logs, leaves word of it for the next start, and tells the controller.
    pub(super) async fn close_logs(&self, epoch: BrokerEpoch) -> Result<(), SupervisorError> {
        self.on_disk(|dirs, disk| reserve::give_up_if_full(disk, &dirs.metadata_dir())).await;
        let closings = self.shards.on_each(|shard| async move { shard.close_logs().await }).await?;
        let is_clean = closings.iter().all(|closing| closing.failed + closing.unreported == 0)
            && self.standing.borrow().has_told_all()
            && !self.feed.is_displaced();
        if is_clean && let Err(error) = self.on_disk(move |dirs, disk| dirs.mark_clean(disk, epoch)).await {
            tracing::warn!("the next start will count as one after a crash: {error}");
        }

        let node = self.config.node_id;
        if self.has_a_say() && !self.is_alone() {
            self.tell_controller(ControllerRequest::FenceBroker { broker: node, epoch }, FENCE_LIMIT).await;
        }
        self.controller.set_broker_epoch(None);
        match closings.iter().map(|closing| closing.failed).sum() {
            _ if self.feed.latest().broker(node).is_none() => Err(SupervisorError::Unregistered(node)),
            _ if self.feed.is_displaced() => {
                Err(SupervisorError::Displaced { node, address: self.registered_address() })
            }
            0 => Ok(()),
            failures => Err(SupervisorError::UncleanStop(failures)),
        }
    }

    /// Whether it was answered within `limit`. A quorum that has been gone for a while is not waited for.
    async fn tell_controller(&self, request: ControllerRequest, limit: Duration) -> bool {
        self.controller.is_in_contact()
            && self.rt.timeout(limit, self.controller.ask(request)).await.flatten().is_some()
    }

    fn has_a_say(&self) -> bool {
        !self.feed.is_displaced() && !self.controller_ended.is_open()
    }

    fn is_alone(&self) -> bool {
        let image = self.feed.latest();
        image.brokers().len() == 1 && image.voters().iter().all(|voter| voter.node == self.config.node_id)
    }
}

/// Whether an ISR would be too small without this broker, while a running replica has yet to join it.
fn awaits_relief(image: &Image, broker: BrokerId) -> bool {
    let is_awaited = |Partition { replicas, isr, offline, min_isr, .. }: &Partition| {
        isr.contains(&broker)
            && isr.len() <= *min_isr as usize
            && replicas.iter().any(|id| !isr.contains(id) && !offline.contains(id) && image.is_active(*id))
    };
    image.topics().any(|topic| topic.partitions().any(|(_, partition)| is_awaited(partition)))
}
