//! Waiting for a condition that another task on the same thread brings about.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// A condition variable for the tasks of one thread. Waiters are woken in the order in which they came.
#[derive(Default)]
pub struct Signal {
    /// By ticket.
    waiters: RefCell<BTreeMap<u64, Waker>>,
    next_ticket: Cell<u64>,
}

impl Signal {
    /// Wakes every task that is waiting now.
    pub fn notify(&self) {
        while self.notify_one() {}
    }

    /// Wakes the task that has waited longest, and says whether there was one.
    pub fn notify_one(&self) -> bool {
        let first = self.waiters.borrow_mut().pop_first();
        first.map(|(_, waker)| waker.wake()).is_some()
    }

    /// Whether any task is waiting.
    pub fn has_waiters(&self) -> bool {
        !self.waiters.borrow().is_empty()
    }

    /// Ends at the first notification after it is first polled.
    pub fn wait(&self) -> Signalled<'_> {
        Signalled { signal: self, ticket: None }
    }

    /// Ends once `condition` holds. It is checked now, and after each notification.
    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        while !condition() {
            self.wait().await;
        }
    }
}

/// The future of [`Signal::wait`]. Dropping it leaves nothing behind.
pub struct Signalled<'a> {
    signal: &'a Signal,
    ticket: Option<u64>,
}

impl Future for Signalled<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let signal = self.signal;
        let mut waiters = signal.waiters.borrow_mut();
        match self.ticket.map(|ticket| waiters.get_mut(&ticket)) {
            Some(None) => return Poll::Ready(()),
            Some(Some(waker)) => waker.clone_from(cx.waker()),
            None => {
                let ticket = signal.next_ticket.replace(signal.next_ticket.get() + 1);
                waiters.insert(ticket, cx.waker().clone());
                self.ticket = Some(ticket);
            }
        }
        Poll::Pending
    }
}

impl Drop for Signalled<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = &self.ticket {
            self.signal.waiters.borrow_mut().remove(ticket);
        }
    }
}
