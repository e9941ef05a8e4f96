//! Feeds a thread's tasks their events, ends their time slices, and sleeps when none can run.
//!
//! glommio only queues and runs the tasks. It is never let sleep, for that costs it some 10 µs and a `membarrier`
//! each time. And 0.12 can sleep with tasks still runnable, when its preemption timer or its wake-up descriptor fires
//! just before it runs its queues. So the last task to stop wakes one more, which sleeps on the thread's own ring.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use futures_lite::future::poll_fn;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::ring::{Flag, Readiness, Ring};
use super::wakes::{Tracked, Wakes};
use crate::Instant;
use crate::backend::LocalFuture;
use crate::meter::Meter;
use crate::time::Timers;

/// How long tasks run before events are looked at again.
const TIME_SLICE: Duration = Duration::from_micros(250);

pub(super) struct Events {
    pub(super) ring: Rc<Ring>,
    pub(super) wakes: Rc<Wakes>,
    pub(super) timers: Timers,
    pub(super) meter: Meter,
    alarm: TimerFd,
    alarm_at: Cell<Option<Instant>>,
    alarm_rang: Rc<Readiness>,
    last_turn: Cell<Instant>,
    last_reading: Cell<Instant>,
    idle: Flag,
}

impl Events {
    pub(super) fn new() -> io::Result<Self> {
        let (ring, wakes) = (Rc::new(Ring::new()?), Wakes::new()?);
        let alarm = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
        let alarm_rang = Rc::default();
        // Their completions only have to end the sleep: a turn looks at the doorbell and the timers anyway.
        ring.watch_readable(wakes.doorbell_fd(), &Rc::default());
        ring.watch_readable(alarm.as_fd().as_raw_fd(), &alarm_rang);
        ring.submit();
        let started = read_clock();
        Ok(Self {
            ring,
            wakes,
            timers: Timers::default(),
            meter: Meter::new(started),
            alarm,
            alarm_at: Cell::new(None),
            alarm_rang,
            last_turn: Cell::new(started),
            last_reading: Cell::new(started),
            idle: Flag::default(),
        })
    }

    pub(super) fn now(&self) -> Instant {
        self.last_reading.set(read_clock());
        self.recent()
    }

    pub(super) fn recent(&self) -> Instant {
        self.last_reading.get()
    }

    /// Wakes the tasks whose events have come.
    fn turn(&self, now: Instant) {
        self.last_turn.set(now);
        self.ring.reap();
        self.wakes.answer_doorbell();
        self.timers.fire(now);
    }

    /// Wakes the tasks whose sockets, files or mailboxes are ready. The time slice goes on.
    pub(super) fn look(&self) {
        self.ring.submit();
        self.ring.reap();
        self.wakes.answer_doorbell();
    }

    /// Takes a turn if the time slice is over, and says whether it was.
    pub(super) fn turn_if_due(&self) -> bool {
        let now = self.now();
        let is_due = now.nanos_since(self.last_turn.get()) >= TIME_SLICE.as_nanos() as u64;
        if is_due {
            self.meter.was_away(self.last_turn.get()..now);
            self.ring.submit();
            self.turn(now);
            // Its first poll has glommio choose a queue afresh. The wake that comes with that is not wanted.
            let _ = pin!(glommio::executor().yield_task_queue_now()).poll(&mut Context::from_waker(Waker::noop()));
        }
        is_due
    }

    /// Runs `task`, and ends the time slice between its polls too. Tasks that keep waking each other would otherwise
    /// shut out every event and every other queue, though each of them waits often.
    pub(super) async fn share_thread(&self, tracked: Tracked, mut task: LocalFuture<()>) {
        poll_fn(|cx| {
            let progress = task.as_mut().poll(&mut Context::from_waker(tracked.begin_poll(cx.waker())));
            if self.wakes.any_runnable() && !self.turn_if_due() && self.ring.has_queued() {
                self.ring.submit();
            }
            self.note_if_idle();
            progress
        })
        .await;
        // It may have woken itself before it ended, and what it held may wake it as it goes.
        drop((task, tracked));
        self.note_if_idle();
    }

    fn note_if_idle(&self) {
        if !self.wakes.any_runnable() {
            self.idle.raise();
        }
    }

    /// The task that runs when no other can. It looks for events for as long as `spin`, and then sleeps.
    pub(super) async fn wait_whenever_idle(&self, spin: Duration) {
        loop {
            poll_fn(|cx| self.idle.poll(cx)).await;
            self.idle.lower();
            if !self.wakes.any_runnable() {
                self.rest(spin);
            }
        }
    }

    fn rest(&self, spin: Duration) {
        let began = self.now();
        self.meter.was_away(self.last_turn.replace(began)..began);
        while !self.wakes.any_runnable() {
            // When it should be back at the latest. If it is much later, the machine has held it up.
            let mut due = Some(self.last_turn.get());
            if self.last_turn.get() - began >= spin && self.prepare_to_sleep() {
                due = self.alarm_at.get().map(|at| at.max(self.last_turn.get()));
                self.ring.submit_and_wait();
            }
            self.ring.submit();
            let now = self.now();
            self.meter.was_away(due.unwrap_or(now)..now);
            self.turn(now);
        }
        self.meter.rested(began..self.last_turn.get());
    }

    /// Makes sure that any event from here on completes on the ring. False if one is here already.
    fn prepare_to_sleep(&self) -> bool {
        if self.alarm_rang.readable.is_raised() {
            self.alarm_rang.readable.lower();
            self.alarm_at.set(None);
        }
        // An alarm that is too early is left alone: most deadlines are cancelled, and a needless wake is cheaper
        // than a system call for each.
        let pending = self.alarm_at.get();
        if let Some(deadline) = self.timers.next_deadline().filter(|next| pending.is_none_or(|at| *next < at)) {
            let expiration = Expiration::OneShot(deadline.since_start().into());
            self.alarm.set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME).expect("the deadline is valid");
            self.alarm_at.set(Some(deadline));
        }
        self.wakes.prepare_to_sleep()
    }
}

fn read_clock() -> Instant {
    let time = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    Instant::ZERO + time.into()
}
