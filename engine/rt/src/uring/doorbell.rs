//! Wakes a task from another thread, with no lock, and with no system call unless its thread may be asleep.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::task::{Wake, Waker};

use crossbeam_queue::SegQueue;
use nix::sys::eventfd::{EfdFlags, EventFd};
use slab::Slab;

use crate::backend::RemoteWaker;

struct Bell {
    /// Keys into `Doorbell::wakers`. A stale one wakes some task needlessly, which is harmless.
    pressed: SegQueue<usize>,
    may_sleep: AtomicBool,
    /// Never read: the ring reports each write as an edge.
    event: EventFd,
}

struct Button {
    bell: Arc<Bell>,
    key: usize,
}

impl Wake for Button {
    fn wake(self: Arc<Self>) {
        self.bell.pressed.push(self.key);
        // Pairs with the fence in `prepare_to_sleep`: either that sees the key, or this sees the flag.
        fence(Ordering::SeqCst);
        if self.bell.may_sleep.load(Ordering::Relaxed) && self.bell.may_sleep.swap(false, Ordering::Relaxed) {
            self.bell.event.write(1).expect("an eventfd takes 2^64 writes");
        }
    }
}

/// The side that belongs to the woken thread.
pub(super) struct Doorbell {
    bell: Arc<Bell>,
    wakers: RefCell<Slab<Waker>>,
}

impl Doorbell {
    pub(super) fn new() -> io::Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let bell = Arc::new(Bell { pressed: SegQueue::new(), may_sleep: AtomicBool::new(true), event });
        Ok(Self { bell, wakers: RefCell::default() })
    }

    pub(super) fn fd(&self) -> RawFd {
        self.bell.event.as_raw_fd()
    }

    /// Wakes the tasks that were rung for, and says whether there were any.
    pub(super) fn answer(&self) -> bool {
        self.bell.may_sleep.store(false, Ordering::Relaxed);
        let count = self.bell.pressed.len();
        for key in (0..count).map_while(|_| self.bell.pressed.pop()) {
            let waker = self.wakers.borrow().get(key).cloned();
            waker.into_iter().for_each(Waker::wake);
        }
        count > 0
    }

    /// From here on a ring writes to the descriptor. False if one came already, and `answer` is due.
    pub(super) fn prepare_to_sleep(&self) -> bool {
        self.bell.may_sleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.bell.pressed.is_empty()
    }

    pub(super) fn remote_waker(self: &Rc<Self>) -> Box<dyn RemoteWaker> {
        let key = self.wakers.borrow_mut().insert(Waker::noop().clone());
        let button = Waker::from(Arc::new(Button { bell: self.bell.clone(), key }));
        Box::new(Registration { doorbell: self.clone(), key, button })
    }
}

struct Registration {
    doorbell: Rc<Doorbell>,
    key: usize,
    button: Waker,
}

impl RemoteWaker for Registration {
    fn standing_for(&mut self, local: &Waker) -> &Waker {
        self.doorbell.wakers.borrow_mut()[self.key].clone_from(local);
        &self.button
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.doorbell.wakers.borrow_mut().remove(self.key);
    }
}
