//! What a thread has done with its time, and by which paths its bytes went.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use crate::Instant;

/// A thread that does not look for work for this long has stalled. Its time slice is a twentieth of that.
pub const STALL: Duration = Duration::from_millis(5);

/// The kernel dates a packet by its tick, which may be this long.
const TICK: Duration = Duration::from_millis(10);

/// One thread's figures since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// How long it has run.
    pub elapsed: Duration,
    /// How much of that it had work. Unlike its CPU time, this leaves spinning out and counts being blocked.
    pub busy: Duration,
    /// Appended by `pwritev`.
    pub inline_bytes: u64,
    /// Appended through the ring.
    pub ring_bytes: u64,
    /// Sent from files by `sendfile`.
    pub sendfile_bytes: u64,
    /// Sent from files by `splice`.
    pub splice_bytes: u64,
    /// Read from files to be sent.
    pub copied_bytes: u64,
    /// Jobs on [`Lane::Reads`](crate::Lane) that it has waited for.
    pub cold_reads: u64,
    /// Its tasks' waits for them, summed.
    pub cold_time: Duration,
}

type StallListener = Box<dyn Fn(Range<Instant>)>;

/// Where the figures are gathered.
pub(crate) struct Meter {
    started: Instant,
    idle: Cell<Duration>,
    usage: RefCell<Usage>,
    last_stall_end: Cell<Instant>,
    /// The machine may have been slow to wake the thread, which nothing shows unless a timer was due.
    last_long_rest_end: Cell<Instant>,
    on_stall: RefCell<Option<StallListener>>,
}

impl Meter {
    pub(crate) fn new(started: Instant) -> Self {
        let (idle, usage, last_stall_end, last_long_rest_end, on_stall) = Default::default();
        Self { started, idle, usage, last_stall_end, last_long_rest_end, on_stall }
    }

    pub(crate) fn count(&self, change: impl FnOnce(&mut Usage)) {
        change(&mut self.usage.borrow_mut());
    }

    pub(crate) fn usage(&self, now: Instant) -> Usage {
        let elapsed = now - self.started;
        Usage { elapsed, busy: elapsed.saturating_sub(self.idle.get()), ..*self.usage.borrow() }
    }

    pub(crate) fn cold_time(&self) -> Duration {
        self.usage.borrow().cold_time
    }

    /// The thread has had nothing to do during this time.
    pub(crate) fn rested(&self, during: Range<Instant>) {
        let duration = during.end - during.start;
        self.idle.update(|idle| idle + duration);
        if duration > TICK {
            self.last_long_rest_end.set(during.end);
        }
    }

    /// The thread did not look for work during this time, though it should have.
    #[inline]
    pub(crate) fn was_away(&self, during: Range<Instant>) {
        if during.end.nanos_since(during.start) >= STALL.as_nanos() as u64 {
            self.last_stall_end.set(during.end);
            self.on_stall.borrow().iter().for_each(|listener| listener(during.clone()));
        }
    }

    /// When bytes arrived that were not there at `since`, and are read `now`. The kernel is asked by `quiet_for` only if
    /// the thread has been away meanwhile, and believed only if they came before it was back.
    #[inline]
    pub(crate) fn arrival(&self, since: Instant, now: Instant, quiet_for: impl FnOnce() -> Duration) -> Instant {
        let (stall_end, rest_end) = (self.last_stall_end.get(), self.last_long_rest_end.get());
        if stall_end.max(rest_end) <= since {
            return now;
        }
        let arrived = (Instant::ZERO + now.since_start().saturating_sub(quiet_for())).max(since);
        if arrived < stall_end || arrived + TICK < rest_end { arrived } else { now }
    }

    pub(crate) fn listen(&self, listener: StallListener) {
        self.on_stall.replace(Some(listener));
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn at(count: u64) -> Instant {
        Instant::ZERO + ms(count)
    }

    #[test]
    fn only_a_long_absence_is_a_stall_and_a_rest_is_not_busy() {
        let (meter, stalls) = (Meter::new(at(100)), Rc::new(RefCell::new(Vec::new())));
        let heard = stalls.clone();
        meter.listen(Box::new(move |during| heard.borrow_mut().push(during)));
        meter.was_away(at(100)..at(104));
        meter.was_away(at(104)..at(110));
        meter.rested(at(110)..at(200));

        assert_eq!(*stalls.borrow(), [at(104)..at(110)]);
        assert_eq!((meter.usage(at(200)).elapsed, meter.usage(at(200)).busy), (ms(100), ms(10)));
    }

    #[test]
    fn bytes_are_dated_back_only_into_a_time_that_the_thread_was_away() {
        let meter = Meter::new(at(0));
        assert_eq!(meter.arrival(at(10), at(20), || unreachable!()), at(20));

        meter.was_away(at(30)..at(80));
        assert_eq!(meter.arrival(at(20), at(81), || ms(40)), at(41));
        assert_eq!(meter.arrival(at(20), at(90), || ms(4)), at(90));

        meter.rested(at(100)..at(500));
        assert_eq!(meter.arrival(at(90), at(500), || ms(10)), at(500));
        assert_eq!(meter.arrival(at(90), at(500), || ms(300)), at(200));
    }
}
