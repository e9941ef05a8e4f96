//! The monotonic clock in nanoseconds, and a timer as fine as it.

use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use rustix::time::{self, ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const SECOND_NS: u64 = 1_000_000_000;

/// The monotonic clock.
pub(super) fn now_ns() -> u64 {
    let now = time::clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * SECOND_NS + now.tv_nsec as u64
}

/// The wall clock.
pub(super) fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// The time since a reading of [`now_ns`].
pub(super) fn since(earlier_ns: u64) -> Duration {
    Duration::from_nanos(now_ns().saturating_sub(earlier_ns))
}

/// A timerfd. tokio's timers tick in milliseconds, several times a good broker's median. A timerfd has no slack.
pub(super) struct Alarm {
    timer: AsyncFd<OwnedFd>,
    set_for_ns: u64,
}

impl Alarm {
    #[allow(deprecated, reason = "the hazard is a descriptor that closes early, and this one is owned")]
    pub fn new() -> io::Result<Self> {
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        Ok(Self { timer: AsyncFd::with_interest(timer, Interest::READABLE)?, set_for_ns: 0 })
    }

    /// Whether it was last asked to ring at this time.
    pub fn was_set_for(&self, time_ns: u64) -> bool {
        self.set_for_ns == time_ns
    }

    /// Forgets what it was last asked.
    pub fn forget(&mut self) {
        self.set_for_ns = 0;
    }

    /// Is ready at `time_ns`, and may be once before: look at the clock again.
    pub fn poll_at(&mut self, cx: &mut Context<'_>, time_ns: u64) -> Poll<io::Result<()>> {
        if !self.was_set_for(time_ns) {
            let it_value = Timespec { tv_sec: (time_ns / SECOND_NS) as _, tv_nsec: (time_ns % SECOND_NS) as _ };
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            time::timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once)?;
            self.set_for_ns = time_ns;
        }
        // Each expiry is an edge, and setting the timer resets it, so it need never be read.
        ready!(self.timer.poll_read_ready(cx))?.clear_ready();
        Poll::Ready(Ok(()))
    }
}
