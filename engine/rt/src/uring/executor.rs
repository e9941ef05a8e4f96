//! One thread: a glommio executor that runs the tasks and sleeps, and the turn that feeds it events.
//!
//! glommio 0.12 can go to sleep with tasks still runnable: when its preemption timer or its wake-up descriptor fires
//! just before it runs its queues, it runs none, and then finds no event to stay awake for. So neither is let fire.
//! Time slices are measured here, and wakes from other threads come by the doorbell.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_lite::future::poll_fn;
use glommio::io::PollableFd;
use glommio::{Latency, LocalExecutor, LocalExecutorBuilder, Placement, Shares, TaskQueueHandle};
use nix::sys::prctl;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};
use slab::Slab;

use super::blocking::BlockingHelpers;
use super::doorbell::Doorbell;
use super::ring::Ring;
use super::socket::{self, Sockets};
use crate::backend::{
    AcceptBackend, BlockingJob, BoundBackend, Executor, LocalFuture, RemoteWaker, SocketBackend, StreamBackend,
    ThreadJoin, ThreadMain,
};
use crate::time::Timers;
use crate::{File, Instant, Lane, Queue, StartError, ThreadOptions};

/// How long tasks run before events are looked at again.
const TIME_SLICE: Duration = Duration::from_micros(250);
const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) fn spawn(
    options: ThreadOptions,
    cpus: Vec<usize>,
    helpers: Arc<BlockingHelpers>,
    main: ThreadMain,
) -> Result<ThreadJoin, StartError> {
    let (report, started) = oneshot::channel();
    let builder = std::thread::Builder::new().name(options.name.replace('\0', ""));
    let body = move || match set_up(&options, &cpus) {
        Ok((glommio, events)) => {
            drop(report.send(Ok(())));
            glommio.run(UringExecutor::run(events, options.spin, helpers, main));
        }
        Err(error) => drop(report.send(Err(error))),
    };
    let thread = builder.spawn(body).map_err(StartError::Resources)?;
    started.recv().map_err(|_| StartError::Resources(io::Error::other("the thread panicked while starting")))??;
    Ok(Box::new(move || thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
}

fn set_up(options: &ThreadOptions, cpus: &[usize]) -> Result<(LocalExecutor, Events), StartError> {
    // glommio starts a blocking thread that we never use. It must inherit neither our name nor our pin.
    // Not from nix's `get_name`, which has the kernel fill an immutable buffer, and so gives "" once optimised.
    let name = CString::new(options.name.as_str()).unwrap_or_default();
    let _ = prctl::set_name(&CString::from(c"glommio-idle"));
    let builder = LocalExecutorBuilder::new(Placement::Unbound).io_memory(64 * 1024).ring_depth(32);
    let glommio = builder.preempt_timer(NEVER).make();
    let _ = prctl::set_name(&name);
    let glommio = glommio.map_err(|error| StartError::Resources(error.into()))?;

    let events = Events::new().map_err(StartError::Resources)?;
    if let Some(cpu) = options.cpu {
        if !core_affinity::set_for_current(core_affinity::CoreId { id: cpu }) {
            return Err(StartError::Cpu { cpu, allowed: cpus.to_vec() });
        }
        // Linux narrows the workers' CPUs to the pin that they inherit, unless that would leave none. So the thread's
        // own CPU is left out. Where this fails, they share that CPU, which is only slower.
        let others: Vec<_> = cpus.iter().copied().filter(|other| *other != cpu).collect();
        if !others.is_empty() {
            let _ = events.ring.spread_workers(&others);
        }
    }
    Ok((glommio, events))
}

/// Everything that can wake a task from outside.
struct Events {
    ring: Rc<Ring>,
    doorbell: Rc<Doorbell>,
    timers: Timers,
    alarm: TimerFd,
    alarm_at: Cell<Option<Instant>>,
    last_turn: Cell<Instant>,
}

impl Events {
    fn new() -> io::Result<Self> {
        let (ring, doorbell) = (Rc::new(Ring::new()?), Rc::new(Doorbell::new()?));
        let alarm = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
        // Their completions only have to end the sleep: a turn looks at the doorbell and the timers anyway.
        ring.watch_readable(doorbell.fd(), &Rc::default());
        ring.watch_readable(alarm.as_fd().as_raw_fd(), &Rc::default());
        ring.submit();
        let (alarm_at, last_turn) = (Cell::new(None), Cell::new(now()));
        Ok(Self { ring, doorbell, timers: Timers::default(), alarm, alarm_at, last_turn })
    }

    /// Submits, and wakes the tasks whose events have come. Says whether there were any.
    fn turn(&self) -> bool {
        let now = now();
        self.last_turn.set(now);
        self.ring.submit();
        self.ring.reap() | self.doorbell.answer() | self.timers.fire(now)
    }

    /// Takes a turn if the time slice is over, and says whether it was.
    fn turn_if_due(&self) -> bool {
        let due = now() - self.last_turn.get() >= TIME_SLICE;
        if due {
            self.turn();
            // That turn left the doorbell silent and perhaps the alarm unset, which `take_turns` puts right.
            self.ring.wants_turn.raise();
        }
        due
    }

    /// Runs `task`, and ends the time slice between its polls too. Tasks that keep waking each other would otherwise
    /// shut out every event and every other queue, though each of them waits often.
    async fn share_thread(&self, mut task: LocalFuture<()>) {
        poll_fn(|cx| {
            let progress = task.as_mut().poll(cx);
            if self.turn_if_due() {
                // Its first poll has glommio choose a queue afresh, and the task is not to be woken for that.
                let executor = glommio::executor();
                let _ = pin!(executor.yield_task_queue_now()).poll(&mut Context::from_waker(Waker::noop()));
            }
            progress
        })
        .await;
    }

    /// Makes sure that any event from here on completes on the ring. False if one is here already.
    fn prepare_to_sleep(&self) -> bool {
        // An alarm that is too early is left alone: most deadlines are cancelled, and a needless wake is cheaper
        // than a system call for each.
        let pending = self.alarm_at.get().filter(|at| *at > self.last_turn.get());
        if let Some(deadline) = self.timers.next_deadline().filter(|next| pending.is_none_or(|at| *next < at)) {
            let expiration = Expiration::OneShot(deadline.since_start().into());
            self.alarm.set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME).expect("the deadline is valid");
            self.alarm_at.set(Some(deadline));
        }
        self.doorbell.prepare_to_sleep()
    }

    /// Takes turns, letting tasks run in between, for as long as there are events and `spin` longer.
    async fn take_turns(&self, spin: Duration) {
        let mut last_event = now();
        loop {
            self.ring.wants_turn.lower();
            if self.turn() {
                last_event = self.last_turn.get();
            } else if self.last_turn.get() - last_event >= spin && self.prepare_to_sleep() {
                poll_fn(|cx| self.ring.wants_turn.poll(cx)).await;
                continue;
            }
            glommio::executor().yield_task_queue_now().await;
        }
    }

    /// glommio sleeps on this poll whenever no task can run.
    async fn end_sleeps(&self) {
        let ring = PollableFd::new(self.ring.fd()).expect("an executor is running");
        loop {
            ring.readable().await.expect("a ring can be polled");
            self.turn();
            self.ring.wants_turn.raise();
        }
    }
}

fn now() -> Instant {
    let time = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    Instant::ZERO + time.into()
}

struct UringExecutor {
    events: Rc<Events>,
    sockets: Rc<Sockets>,
    helpers: Arc<BlockingHelpers>,
    requests: TaskQueueHandle,
    replication: TaskQueueHandle,
    background: TaskQueueHandle,
    /// Kept so that the thread's end can drop them, and with them their files and sockets.
    tasks: Rc<RefCell<Slab<glommio::Task<()>>>>,
    random: RefCell<SmallRng>,
}

impl UringExecutor {
    async fn run(events: Events, spin: Duration, helpers: Arc<BlockingHelpers>, main: ThreadMain) {
        let queue =
            |name, shares| glommio::executor().create_task_queue(Shares::Static(shares), Latency::NotImportant, name);
        let events = Rc::new(events);
        let executor = Rc::new(Self {
            sockets: Rc::new(Sockets::new(events.ring.clone())),
            events: events.clone(),
            helpers,
            requests: glommio::executor().current_task_queue(),
            replication: queue("replication", 1000),
            background: queue("background", 100),
            tasks: Rc::default(),
            random: RefCell::new(SmallRng::from_os_rng()),
        });
        let sleeper = events.clone();
        executor.spawn(Queue::Requests, Box::pin(async move { sleeper.end_sleeps().await }));
        executor.spawn(Queue::Requests, Box::pin(async move { events.take_turns(spin).await }));
        executor.events.share_thread(main(executor.clone())).await;

        // A destructor may spawn.
        while !executor.tasks.borrow().is_empty() {
            let tasks: Vec<_> = executor.tasks.take().into_iter().map(|(_, task)| task.detach()).collect();
            tasks.iter().for_each(glommio::task::JoinHandle::cancel);
            for task in tasks {
                task.await;
            }
        }
    }
}

impl Executor for UringExecutor {
    fn now(&self) -> Instant {
        now()
    }

    fn unix_ms(&self) -> i64 {
        SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn random_u64(&self) -> u64 {
        self.random.borrow_mut().next_u64()
    }

    fn spawn(&self, queue: Queue, task: LocalFuture<()>) {
        let queue = match queue {
            Queue::Requests => self.requests,
            Queue::Replication => self.replication,
            Queue::Background => self.background,
        };
        let (events, tasks, key) = (self.events.clone(), self.tasks.clone(), self.tasks.borrow().vacant_key());
        let tracked = async move {
            events.share_thread(task).await;
            let own = tasks.borrow_mut().remove(key);
            own.detach();
        };
        let handle = glommio::spawn_local_into(tracked, queue).expect("task queues are never removed");
        self.tasks.borrow_mut().insert(handle);
    }

    fn timers(&self) -> &Timers {
        &self.events.timers
    }

    fn timer_added(&self, deadline: Instant) {
        if self.events.alarm_at.get().is_none_or(|at| deadline < at || at <= self.events.last_turn.get()) {
            self.events.ring.wants_turn.raise();
        }
    }

    fn preempt(&self) -> Option<LocalFuture<()>> {
        self.events.turn_if_due().then(|| Box::pin(async { glommio::executor().yield_task_queue_now().await }) as _)
    }

    fn remote_waker(&self) -> Box<dyn RemoteWaker> {
        self.events.doorbell.remote_waker()
    }

    fn run_blocking(&self, lane: Lane, job: BlockingJob) {
        self.helpers.run(lane, job);
    }

    fn ring_write(&self, file: &File, position: u64, buffers: &[Bytes]) -> LocalFuture<io::Result<usize>> {
        self.events.ring.write(file, position, buffers)
    }

    fn ring_sync(&self, file: &File) -> LocalFuture<io::Result<()>> {
        self.events.ring.sync(file)
    }

    fn start_writeback(&self, file: &File, position: u64, length: u32) {
        self.events.ring.start_writeback(file, position, length);
    }

    fn connect(&self, address: SocketAddr) -> LocalFuture<io::Result<Box<dyn SocketBackend>>> {
        Box::pin(socket::connect(self.events.ring.clone(), address))
    }

    fn adopt(&self, socket: Box<dyn SocketBackend>) -> Box<dyn StreamBackend> {
        self.sockets.adopt(socket)
    }

    fn listen(&self, bound: Box<dyn BoundBackend>) -> Box<dyn AcceptBackend> {
        self.sockets.listen(bound)
    }
}
