//! The monotonic clock, and one deadline map per thread.
//!
//! glommio's own timers are not used: every reactor turn scans all of them, and each poll registers another.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::{Add, Sub};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::Rt;

/// A moment on a host's monotonic clock. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    nanos: u64,
}

impl Instant {
    /// Where the clock starts.
    pub const ZERO: Self = Self { nanos: 0 };

    /// The time since [`Instant::ZERO`].
    pub fn since_start(self) -> Duration {
        Duration::from_nanos(self.nanos)
    }

    /// As subtraction, but with no division.
    #[inline]
    pub fn nanos_since(self, earlier: Self) -> u64 {
        self.nanos.saturating_sub(earlier.nanos)
    }
}

impl Add<Duration> for Instant {
    type Output = Instant;

    fn add(self, duration: Duration) -> Instant {
        Instant { nanos: self.nanos.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)) }
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Instant) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }
}

type TimerKey = (Instant, u64);

#[derive(Default)]
pub(crate) struct Timers {
    waiting: RefCell<BTreeMap<TimerKey, Waker>>,
    added: Cell<u64>,
    /// Every timer up to here has fired, and a new one always lies later.
    fired_until: Cell<Instant>,
}

impl Timers {
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.waiting.borrow().first_key_value().map(|((deadline, _), _)| *deadline)
    }

    /// Wakes every timer that is due.
    pub(crate) fn fire(&self, now: Instant) {
        self.fired_until.set(now);
        while self.next_deadline().is_some_and(|deadline| deadline <= now) {
            let due = self.waiting.borrow_mut().pop_first();
            due.into_iter().for_each(|(_, waker)| waker.wake());
        }
    }
}

/// The future of [`Rt::sleep`]. Polling it again is cheap, and dropping it leaves nothing behind.
pub struct Sleep {
    rt: Rt,
    deadline: Instant,
    /// Its key, and the waker that it has left, so that polling it again looks nothing up.
    waiting: Option<(TimerKey, Waker)>,
}

impl Sleep {
    pub(crate) fn new(rt: Rt, deadline: Instant) -> Self {
        Self { rt, deadline, waiting: None }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        let executor = this.rt.executor();
        let timers = executor.timers();
        let key = match &this.waiting {
            Some(_) if this.deadline <= timers.fired_until.get() => return Poll::Ready(()),
            Some((_, waker)) if waker.will_wake(cx.waker()) => return Poll::Pending,
            Some((key, _)) => *key,
            None if executor.now() >= this.deadline => return Poll::Ready(()),
            None => (this.deadline, timers.added.replace(timers.added.get() + 1)),
        };
        timers.waiting.borrow_mut().insert(key, cx.waker().clone());
        this.waiting = Some((key, cx.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some((key, _)) = &self.waiting {
            self.rt.executor().timers().waiting.borrow_mut().remove(key);
        }
    }
}
