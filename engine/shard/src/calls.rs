//! A shard's questions to the controller, which go by way of the controller's thread of this node.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use futures_channel::oneshot;
use ringmill_cluster::{ControllerRequest, ControllerResponse, QuorumRequest, QuorumResponse};
use ringmill_rt::mailbox::Sender;
use ringmill_wire::{ApiError, BrokerId, ErrorCode, ProducerId};

use crate::{DataDirError, Shard, Stopping};

/// Long enough for an election. The client asks again, and holds up its connection meanwhile.
const PRODUCER_ID_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) enum Asked {
    Controller(ControllerRequest, oneshot::Sender<ControllerResponse>),
    Quorum(QuorumRequest, oneshot::Sender<QuorumResponse>),
    /// The node cannot go on without this directory.
    Stop(DataDirError),
}

pub(crate) struct ControllerCall {
    pub(crate) asked: Asked,
    /// Ends when nobody waits for the answer any more.
    pub(crate) lost_interest: oneshot::Receiver<()>,
}

/// What the controller's thread last said of the controller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Contact {
    pub(crate) is_in_contact: bool,
    pub(crate) controller: Option<BrokerId>,
}

pub(crate) struct ControllerLine {
    sender: Sender<ControllerCall>,
    pub(crate) contact: Cell<Contact>,
    producer_ids: RefCell<Range<i64>>,
}

impl ControllerLine {
    pub(crate) fn new(sender: Sender<ControllerCall>) -> Self {
        Self { sender, contact: Cell::default(), producer_ids: RefCell::default() }
    }
}

impl Shard {
    /// Whether this node has heard from a controller within the session timeout.
    pub fn is_in_contact(&self) -> bool {
        self.controller.contact.get().is_in_contact
    }

    /// The node that is the controller, as far as this one knows.
    pub fn controller_id(&self) -> Option<BrokerId> {
        self.controller.contact.get().controller
    }

    /// As [`Shard::ask_controller_within`], with the configured timeout.
    pub async fn ask_controller(&self, request: ControllerRequest) -> Result<ControllerResponse, Stopping> {
        self.ask_controller_within(request, self.static_config().cluster.request_timeout).await
    }

    /// The controller's answer. By then every shard shows the effect of an admin request to its clients, and this
    /// shard's partitions have followed the effect of any other.
    ///
    /// After `timeout` each item is refused with `RequestTimedOut`, and may take effect all the same.
    pub async fn ask_controller_within(
        &self,
        request: ControllerRequest,
        timeout: Duration,
    ) -> Result<ControllerResponse, Stopping> {
        let timed_out = request.refused(ApiError::new(ErrorCode::RequestTimedOut, "No controller answered in time."));
        Ok(self.call(|reply| Asked::Controller(request, reply), timeout).await?.unwrap_or(timed_out))
    }

    /// Whether this shard has, within `timeout`, come to show all that the controller had decided by this call.
    pub(crate) async fn catch_up_with_controller(&self, timeout: Duration) -> bool {
        matches!(self.call(|reply| Asked::Controller(ControllerRequest::Sync, reply), timeout).await, Ok(Some(_)))
    }

    /// The quorum leader's answer, or `None` after `timeout`.
    pub async fn ask_quorum(
        &self,
        request: QuorumRequest,
        timeout: Duration,
    ) -> Result<Option<QuorumResponse>, Stopping> {
        self.call(|reply| Asked::Quorum(request, reply), timeout).await
    }

    /// Begins a planned stop, which ends with this error.
    pub(crate) fn stop_node(&self, cause: DataDirError) {
        self.controller.sender.send(ControllerCall { asked: Asked::Stop(cause), lost_interest: oneshot::channel().1 });
    }

    async fn call<T>(
        &self,
        asked: impl FnOnce(oneshot::Sender<T>) -> Asked,
        timeout: Duration,
    ) -> Result<Option<T>, Stopping> {
        let ((reply, answer), (_interest, lost_interest)) = (oneshot::channel(), oneshot::channel());
        self.controller.sender.send(ControllerCall { asked: asked(reply), lost_interest });
        self.rt().timeout(timeout, answer).await.transpose().map_err(|_| Stopping)
    }

    /// An id that no producer has had, from a block that the controller has committed. The error is one to retry.
    pub async fn new_producer_id(&self) -> Result<ProducerId, ErrorCode> {
        loop {
            if let Some(id) = self.controller.producer_ids.borrow_mut().next() {
                return Ok(ProducerId(id));
            }
            if !self.is_in_contact() {
                return Err(ErrorCode::CoordinatorLoadInProgress);
            }
            let request = ControllerRequest::AllocateProducerIds { broker: self.node_id(), epoch: self.broker_epoch() };
            match self.ask_controller_within(request, PRODUCER_ID_PATIENCE).await {
                Ok(ControllerResponse::AllocateProducerIds(Ok(block))) => {
                    self.controller.producer_ids.replace(block.start.0..block.end.0);
                }
                _ => return Err(ErrorCode::CoordinatorLoadInProgress),
            }
        }
    }
}
