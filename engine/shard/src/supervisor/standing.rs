//! Keeps the broker active while it is healthy, and resigned while it hangs.

use std::convert::Infallible;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{BrokerEpoch, BrokerState, ControllerRequest, ControllerResponse};
use ringmill_wire::{BrokerId, PartitionId};

use super::Life;

/// Between two requests, so that a broker and a controller that disagree do not spin.
const REST: Duration = Duration::from_millis(100);

/// Decides what the broker asks the controller to make of it.
#[derive(Debug, Default)]
pub(super) struct Standing {
    /// What the start found, until the controller has confirmed hearing of it.
    doubtful: Vec<PartitionId>,
    offline: Vec<PartitionId>,
    is_open: bool,
    has_been_active: bool,
    is_hung: bool,
    /// The last request has had no answer, so it may have had an effect that the metadata here does not show.
    is_unanswered: bool,
}

impl Standing {
    /// The standing of a broker whose logs are open.
    pub(super) fn new(doubtful: Vec<PartitionId>, offline: Vec<PartitionId>) -> Self {
        Self { doubtful, offline, is_open: true, ..Self::default() }
    }

    pub(super) fn has_been_active(&self) -> bool {
        self.has_been_active
    }

    /// Whether the controller knows all that is wrong with the logs. A clean stop must not hide the rest.
    pub(super) fn has_told_all(&self) -> bool {
        self.is_open && self.doubtful.is_empty()
    }

    pub(super) fn set_hung(&mut self, is_hung: bool) {
        self.is_hung = is_hung;
    }

    /// What to ask for now, given the state that the metadata shows.
    fn next_request(&mut self, broker: BrokerId, epoch: BrokerEpoch, shown: BrokerState) -> Option<ControllerRequest> {
        if (shown == BrokerState::Active) != self.is_hung && !self.is_unanswered {
            return None;
        }
        self.is_unanswered = true;
        Some(if self.is_hung {
            ControllerRequest::ResignBroker { broker, epoch }
        } else {
            let (doubtful, offline) = (self.doubtful.clone(), self.offline.clone());
            ControllerRequest::ActivateBroker { broker, epoch, doubtful, offline }
        })
    }

    fn handle_answer(&mut self, answer: &ControllerResponse) {
        self.is_unanswered = false;
        if matches!(answer, ControllerResponse::ActivateBroker(Ok(()))) {
            self.has_been_active = true;
            (self.doubtful, self.offline) = (Vec::new(), Vec::new());
        }
    }
}

impl Life {
    pub(super) async fn keep_standing(&self, epoch: BrokerEpoch) -> Infallible {
        let node = self.config.node_id;
        loop {
            let shown = self.feed.latest().broker(node).map_or(BrokerState::Fenced, |broker| broker.state);
            let request = self.standing.borrow_mut().next_request(node, epoch, shown);
            let Some(request) = request else {
                self.changed.wait().await;
                continue;
            };
            let was_hung = self.standing.borrow().is_hung;
            if shown == BrokerState::Fenced && !was_hung && self.standing.borrow().has_been_active {
                tracing::warn!("the controller took this broker for dead and fenced it; it is asking to come back");
            }
            // With the disk hung no answer comes, as the metadata that holds its effect cannot be stored here.
            let outdated = async {
                self.changed.until(|| self.standing.borrow().is_hung != was_hung).await;
                None
            };
            if let Some(answer) = future::or(self.controller.ask(request), outdated).await {
                self.standing.borrow_mut().handle_answer(&answer);
                self.changed.notify();
            }
            self.rt.sleep(REST).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use ringmill_cluster::BrokerState::{Active, Fenced, Resigned};
    use ringmill_wire::{ErrorCode, TopicId};

    use super::*;

    const BROKER: BrokerId = BrokerId(1);
    const EPOCH: BrokerEpoch = BrokerEpoch(7);
    const RESIGN: Option<ControllerRequest> = Some(ControllerRequest::ResignBroker { broker: BROKER, epoch: EPOCH });

    fn activate(doubtful: &[PartitionId]) -> Option<ControllerRequest> {
        let (doubtful, offline) = (doubtful.to_vec(), Vec::new());
        Some(ControllerRequest::ActivateBroker { broker: BROKER, epoch: EPOCH, doubtful, offline })
    }

    fn active() -> Standing {
        let mut standing = Standing::new(Vec::new(), Vec::new());
        standing.handle_answer(&ControllerResponse::ActivateBroker(Ok(())));
        standing
    }

    #[test]
    fn doubtful_logs_are_named_until_an_activation_is_confirmed() {
        let doubtful = [PartitionId { topic: TopicId::from_random(1), index: 0 }];
        let mut standing = Standing::new(doubtful.to_vec(), Vec::new());
        assert_eq!(standing.next_request(BROKER, EPOCH, Fenced), activate(&doubtful));
        standing.handle_answer(&ControllerResponse::ActivateBroker(Err(ErrorCode::RequestTimedOut.into())));
        assert!(!standing.has_told_all() && !standing.has_been_active());

        assert_eq!(standing.next_request(BROKER, EPOCH, Fenced), activate(&doubtful));
        standing.handle_answer(&ControllerResponse::ActivateBroker(Ok(())));
        assert!(standing.has_told_all() && standing.has_been_active());
        assert_eq!(standing.next_request(BROKER, EPOCH, Active), None);
        assert_eq!(standing.next_request(BROKER, EPOCH, Fenced), activate(&[]));
    }

    #[test]
    fn a_hung_broker_resigns_and_stays_away() {
        let mut standing = active();
        standing.set_hung(true);
        assert_eq!(standing.next_request(BROKER, EPOCH, Active), RESIGN);
        standing.handle_answer(&ControllerResponse::ResignBroker(Ok(())));
        assert_eq!(standing.next_request(BROKER, EPOCH, Resigned), None);
        assert_eq!(standing.next_request(BROKER, EPOCH, Fenced), None);
        standing.set_hung(false);
        assert_eq!(standing.next_request(BROKER, EPOCH, Resigned), activate(&[]));
    }

    #[test]
    fn a_resignation_with_no_answer_is_taken_back_though_it_does_not_show() {
        let mut standing = active();
        standing.set_hung(true);
        assert_eq!(standing.next_request(BROKER, EPOCH, Active), RESIGN);
        standing.set_hung(false);
        assert_eq!(standing.next_request(BROKER, EPOCH, Active), activate(&[]));
    }
}
