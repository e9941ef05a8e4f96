//! Messages from one thread to one other, over a bounded lock-free ring.
//!
//! Sending never waits, so two threads that write to each other cannot deadlock. What does not fit the ring stays in
//! a FIFO on the sender's thread; the sender bounds that by the work that it admits.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use atomic_waker::AtomicWaker;
use futures_lite::future::poll_fn;

use crate::{Queue, Rt, Signal};

/// Makes a mailbox whose ring holds `capacity` messages. Move each end to its thread, and open the sending one there.
pub fn channel<T: Send + 'static>(capacity: usize) -> (Outbox<T>, Inbox<T>) {
    assert!(capacity > 0);
    let (producer, consumer) = rtrb::RingBuffer::new(capacity);
    let link = Arc::new(Link::default());
    (Outbox { producer, link: link.clone() }, Inbox { consumer, link })
}

#[derive(Default)]
struct Link {
    message: AtomicWaker,
    room: AtomicWaker,
    closed: AtomicBool,
}

impl Link {
    fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.message.wake();
        self.room.wake();
    }

    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }
}

/// The sending end, on its way to its thread.
pub struct Outbox<T> {
    producer: rtrb::Producer<T>,
    link: Arc<Link>,
}

impl<T: 'static> Outbox<T> {
    /// Ties this end to the current thread.
    pub fn open(self, rt: &Rt) -> Sender<T> {
        let state = Rc::new(RefCell::new(Sending { outbox: self, overflow: VecDeque::new() }));
        Sender { rt: rt.clone(), state, drained: Rc::default() }
    }

    /// Sends from a thread that has no [`Rt`]. The message comes back if the ring is full.
    pub fn try_send(&mut self, message: T) -> Result<(), T> {
        self.producer.push(message).map_err(|rtrb::PushError::Full(message)| message)?;
        self.link.message.wake();
        Ok(())
    }
}

impl<T> Drop for Outbox<T> {
    fn drop(&mut self) {
        self.link.close();
    }
}

struct Sending<T> {
    outbox: Outbox<T>,
    overflow: VecDeque<T>,
}

impl<T: 'static> Sending<T> {
    /// Moves what fits from the overflow to the ring, and says whether that was all of it.
    fn flush(&mut self) -> bool {
        while let Some(message) = self.overflow.pop_front() {
            if let Err(message) = self.outbox.try_send(message) {
                self.overflow.push_front(message);
                return false;
            }
        }
        true
    }
}

/// The sending end. When its last clone is dropped, the receiver gets what was sent, and then `None`.
pub struct Sender<T> {
    rt: Rt,
    state: Rc<RefCell<Sending<T>>>,
    drained: Rc<Signal>,
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { rt: self.rt.clone(), state: self.state.clone(), drained: self.drained.clone() }
    }
}

impl<T: 'static> Sender<T> {
    /// Sends `message` after all earlier ones. If the receiver is gone, the message is dropped.
    pub fn send(&self, message: T) {
        self.rt.executor().note_message();
        let mut state = self.state.borrow_mut();
        if state.outbox.link.is_closed() {
            // The message may own things whose destructors send.
            drop(state);
        } else if !state.overflow.is_empty() {
            state.overflow.push_back(message);
        } else if let Err(message) = state.outbox.try_send(message) {
            state.overflow.push_back(message);
            self.rt.spawn(Queue::Requests, self.clone().drain_overflow());
        }
    }

    /// Ends once every message is in the ring, where it outlives this thread, or the receiver is gone.
    pub async fn flushed(&self) {
        self.drained.until(|| self.state.borrow().overflow.is_empty()).await;
    }

    /// Runs from the first overflow until it is empty again.
    async fn drain_overflow(self) {
        let link = self.state.borrow().outbox.link.clone();
        poll_fn(|cx| {
            link.room.register(cx.waker());
            if link.is_closed() || self.state.borrow_mut().flush() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        if link.is_closed() {
            let undeliverable = std::mem::take(&mut self.state.borrow_mut().overflow);
            drop(undeliverable);
        }
        self.drained.notify();
    }
}

/// The receiving end, which works on any thread.
pub struct Inbox<T> {
    consumer: rtrb::Consumer<T>,
    link: Arc<Link>,
}

impl<T> Inbox<T> {
    /// The next message, or `None` once the sender is gone. Dropping the future loses nothing.
    pub async fn recv(&mut self) -> Option<T> {
        poll_fn(|cx| {
            if let Some(message) = self.try_recv() {
                return Poll::Ready(Some(message));
            }
            self.link.message.register(cx.waker());
            // Read first: whatever was sent before the close is then in the ring.
            let closed = self.link.is_closed();
            match self.try_recv() {
                None if !closed => Poll::Pending,
                message => Poll::Ready(message),
            }
        })
        .await
    }

    fn try_recv(&mut self) -> Option<T> {
        let message = self.consumer.pop().ok()?;
        self.link.room.wake();
        Some(message)
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        self.link.close();
    }
}
