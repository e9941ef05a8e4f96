//! The requests that wait for the controller's event loop.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ringmill_cluster::{ControllerRequest, ControllerResponse};
use ringmill_rt::Signal;

pub(super) type Reply = Box<dyn FnOnce(ControllerResponse)>;

#[derive(Default)]
struct Shared {
    /// Bounded by the requests that the shards have admitted, each of which waits for its answer.
    requests: RefCell<Vec<(ControllerRequest, Reply)>>,
    stopping: Cell<bool>,
    changed: Signal,
}

/// The way in to the controller, for tasks on its thread. Clones are cheap, and share one queue.
#[derive(Clone)]
pub struct ControllerQueue(Rc<Shared>);

impl ControllerQueue {
    pub(super) fn new() -> Self {
        Self(Rc::default())
    }

    /// Queues a request. Replies are called in the order of submission, each once its records are committed.
    /// Once the controller is stopping, `reply` is dropped uncalled.
    pub fn submit(&self, request: ControllerRequest, reply: impl FnOnce(ControllerResponse) + 'static) {
        if !self.0.stopping.get() {
            self.0.requests.borrow_mut().push((request, Box::new(reply)));
            self.0.changed.notify();
        }
    }

    /// Ends the event loop, once it has answered what was submitted before this call.
    pub fn stop(&self) {
        self.0.stopping.set(true);
        self.0.changed.notify();
    }

    /// Waits for requests and takes them all, or returns `None` when there will be no more.
    pub(super) async fn next_batch(&self) -> Option<Vec<(ControllerRequest, Reply)>> {
        self.0.changed.until(|| self.0.stopping.get() || !self.0.requests.borrow().is_empty()).await;
        Some(self.0.requests.take()).filter(|batch| !batch.is_empty())
    }

    /// Drops the requests that nobody will serve now.
    pub(super) fn close(&self) {
        self.stop();
        drop(self.0.requests.take());
    }
}
