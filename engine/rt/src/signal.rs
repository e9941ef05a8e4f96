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
    /// Every ticket below this has been woken, or given up.
    woken_below: Cell<u64>,
}

impl Signal {
    /// Wakes every task that is waiting now.
    #[inline]
    pub fn notify(&self) {
        while self.has_waiters() && self.notify_one() {}
    }

    /// Wakes the task that has waited longest, and says whether there was one.
    pub fn notify_one(&self) -> bool {
        let first = self.waiters.borrow_mut().pop_first();
        let Some((ticket, waker)) = first else { return false };
        self.woken_below.set(ticket + 1);
        waker.wake();
        true
    }

    /// Whether any task is waiting.
    #[inline]
    pub fn has_waiters(&self) -> bool {
        !self.waiters.borrow().is_empty()
    }

    /// Ends at the first notification after it is first polled.
    pub fn wait(&self) -> Signalled<'_> {
        Signalled { signal: self, waiting: None }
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
    /// Its ticket, and the waker that it has left, so that polling it again looks nothing up.
    waiting: Option<(u64, Waker)>,
}

impl Future for Signalled<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let signal = self.signal;
        let ticket = match &self.waiting {
            Some((ticket, _)) if *ticket < signal.woken_below.get() => return Poll::Ready(()),
            Some((_, waker)) if waker.will_wake(cx.waker()) => return Poll::Pending,
            Some((ticket, _)) => *ticket,
            None => signal.next_ticket.replace(signal.next_ticket.get() + 1),
        };
        signal.waiters.borrow_mut().insert(ticket, cx.waker().clone());
        self.waiting = Some((ticket, cx.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Signalled<'_> {
    fn drop(&mut self) {
        if let Some((ticket, _)) = &self.waiting {
            self.signal.waiters.borrow_mut().remove(ticket);
        }
    }
}
