//! The way in to the quorum, for the other tasks of its thread.

use std::rc::Rc;

use futures_channel::oneshot;
use ringmill_cluster::{
    BrokerEpoch, ControllerRequest, ControllerResponse, Image, Question, QuorumRequest, QuorumResponse, Reply, Ticket,
};
use ringmill_wire::BrokerId;

use super::{Chronicle, Shared};

/// The way in to the quorum, for tasks on its thread. Clones are cheap.
#[derive(Clone)]
pub struct ControllerHandle(pub(super) Rc<Shared>);

/// Withdraws a question when nobody waits for its answer any more.
struct Asking<'a>(&'a Shared, Ticket);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        if self.0.waiting.borrow_mut().remove(&self.1).is_some() {
            self.0.member.borrow_mut().withdraw(self.1);
        }
    }
}

impl ControllerHandle {
    /// The latest committed metadata that this node has.
    pub fn image(&self) -> Image {
        self.0.image.borrow().clone()
    }

    pub(crate) fn chronicle(&self) -> &Chronicle {
        &self.0.chronicle
    }

    /// The active controller's answer, however many elections that takes. Its effect has been published by then.
    /// `None` once the shard is stopping. Dropping the future gives the request up, though it may still take effect.
    pub async fn ask(&self, request: ControllerRequest) -> Option<ControllerResponse> {
        match self.put(Question::Controller(request)).await? {
            Reply::Controller(response) => Some(response),
            Reply::Quorum(_) => None,
        }
    }

    /// The same, for a request about the quorum itself.
    pub async fn ask_quorum(&self, request: QuorumRequest) -> Option<QuorumResponse> {
        match self.put(Question::Quorum(request)).await? {
            Reply::Quorum(response) => Some(response),
            Reply::Controller(_) => None,
        }
    }

    async fn put(&self, question: Question) -> Option<Reply> {
        if self.0.is_stopping.get() {
            return None;
        }
        let (asker, reply) = oneshot::channel();
        let asking = Asking(&self.0, self.0.with_member(|member| member.ask(question)));
        self.0.waiting.borrow_mut().insert(asking.1, asker);
        reply.await.ok()
    }

    /// Says which registration this node's heartbeats keep alive.
    pub fn set_broker_epoch(&self, epoch: Option<BrokerEpoch>) {
        self.0.is_registered.set(epoch.is_some());
        self.0.with_member(|member| member.set_broker_epoch(epoch));
    }

    /// Whether this node has heard from a controller within the session timeout.
    pub fn is_in_contact(&self) -> bool {
        self.0.status.get().is_in_contact
    }

    /// The active controller, as far as this node knows.
    pub fn controller(&self) -> Option<BrokerId> {
        self.0.status.get().controller
    }

    /// Whether this node is a voter.
    pub fn has_vote(&self) -> bool {
        self.0.status.get().has_vote
    }

    /// Ends when any of those three next changes.
    pub async fn status_changed(&self) {
        self.0.status_changed.wait().await;
    }

    /// Ends the event loop. No request is answered after this.
    pub fn stop(&self) {
        self.0.stop();
    }
}
