//! One simulated thread: its tasks, its queues and its timers.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake};
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

use super::file::SimFile;
use super::process::Process;
use super::socket;
use super::world::{Shared, World};
use crate::backend::{
    AcceptBackend, BlockingJob, BoundBackend, Executor, LocalFuture, Machine, SocketBackend, StreamBackend,
};
use crate::meter::Meter;
use crate::time::Timers;
use crate::{File, Instant, Lane, Queue};

const WRITE_LATENCY: RangeInclusive<Duration> = Duration::from_micros(2)..=Duration::from_micros(200);
/// The work that a task is taken to have done between two offers to yield.
const LOOP_COST: RangeInclusive<Duration> = Duration::from_micros(1)..=Duration::from_micros(10);
const PREEMPTION_ODDS: u32 = 8;
const MAIN_TASK: u64 = 0;

/// The ids of woken tasks, by `Queue`.
type RunQueues = Shared<[VecDeque<u64>; 3]>;
type Task = (LocalFuture<()>, Arc<TaskWaker>);

struct TaskWaker {
    queues: RunQueues,
    queue: Queue,
    id: u64,
    queued: AtomicBool,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        if !self.queued.swap(true, Ordering::Relaxed) {
            self.queues.lock()[self.queue as usize].push_back(self.id);
        }
    }
}

pub(super) struct SimExecutor {
    process: Process,
    name: String,
    tasks: RefCell<BTreeMap<u64, Task>>,
    next_id: Cell<u64>,
    queues: RunQueues,
    timers: Timers,
    meter: Meter,
    /// When its last task stopped running.
    last_ran: Cell<Instant>,
    /// From when it has been blocked or paused.
    held_since: Cell<Option<Instant>>,
    blocked_until: Cell<Option<Instant>>,
    is_main_finished: Cell<bool>,
    ended: Cell<bool>,
}

impl SimExecutor {
    pub(super) fn new(process: Process, name: String) -> Rc<Self> {
        let now = process.world.lock().timeline.now;
        Rc::new(Self {
            process,
            name,
            tasks: RefCell::default(),
            next_id: Cell::new(MAIN_TASK),
            queues: RunQueues::default(),
            timers: Timers::default(),
            meter: Meter::new(now),
            last_ran: Cell::new(now),
            held_since: Cell::new(None),
            blocked_until: Cell::new(None),
            is_main_finished: Cell::new(false),
            ended: Cell::new(false),
        })
    }

    pub(super) fn start(&self, main: LocalFuture<()>) {
        assert_eq!(self.next_id.get(), MAIN_TASK);
        self.spawn(Queue::Requests, main);
    }

    pub(super) fn machine(&self) -> usize {
        self.process.id.machine
    }

    pub(super) fn must_end(&self, world: &World) -> bool {
        self.is_main_finished.get() || !world.is_alive(self.process.id)
    }

    pub(super) fn end(&self) {
        self.ended.set(true);
        drop(self.tasks.take());
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.get()
    }

    fn is_paused(&self, world: &World) -> bool {
        let machine = &world.machines[self.machine()];
        machine.paused || machine.paused_threads.contains(&self.name)
    }

    /// Fires the timers that are due, and says whether a task can run.
    pub(super) fn prepare_to_run(&self, world: &World) -> bool {
        let now = world.timeline.now;
        self.blocked_until.set(self.blocked_until.get().filter(|until| now < *until));
        if self.blocked_until.get().is_some() || self.is_paused(world) || !world.is_alive(self.process.id) {
            self.held_since.update(|since| since.or(Some(now)));
            return false;
        }
        if let Some(since) = self.held_since.take() {
            self.meter.rested(self.last_ran.replace(now)..since);
            self.meter.was_away(since..now);
        }
        self.timers.fire(now);
        self.queues.lock().iter().any(|queue| !queue.is_empty())
    }

    pub(super) fn next_wake(&self, world: &World) -> Option<Instant> {
        self.blocked_until.get().or_else(|| self.timers.next_deadline()).filter(|_| !self.is_paused(world))
    }

    pub(super) fn runnable_queues(&self) -> SmallVec<[Queue; 3]> {
        let all = [Queue::Requests, Queue::Replication, Queue::Background];
        all.into_iter().filter(|&queue| self.next_task(queue).is_some()).collect()
    }

    pub(super) fn next_task(&self, queue: Queue) -> Option<u64> {
        self.queues.lock()[queue as usize].front().copied()
    }

    pub(super) fn poll_next(&self, queue: Queue) {
        let id = self.queues.lock()[queue as usize].pop_front();
        // A task can be woken after its end.
        let Some((mut task, waker)) = id.and_then(|id| self.tasks.borrow_mut().remove(&id)) else { return };
        waker.queued.store(false, Ordering::Relaxed);
        let mut world = self.process.world.lock();
        world.thread_blocked_until = None;
        world.machines[self.machine()].work.polls += 1;
        self.meter.rested(self.last_ran.get()..world.timeline.now);
        drop(world);
        // A task that unwinds is finished too.
        let was_finished = self.is_main_finished.replace(self.is_main_finished.get() || waker.id == MAIN_TASK);
        if task.as_mut().poll(&mut Context::from_waker(&waker.clone().into())).is_pending() {
            self.is_main_finished.set(was_finished);
            self.tasks.borrow_mut().insert(waker.id, (task, waker));
        }
        let world = self.process.world.lock();
        self.blocked_until.set(world.thread_blocked_until);
        self.last_ran.set(world.timeline.now);
    }
}

impl Executor for SimExecutor {
    fn now(&self) -> Instant {
        self.process.world.lock().timeline.now
    }

    fn recent(&self) -> Instant {
        self.now()
    }

    fn unix_ms(&self) -> i64 {
        let world = self.process.world.lock();
        let shift_ms = world.machines[self.process.id.machine].wall_clock_shift_ms;
        world.wall_clock_base_ms + shift_ms + world.timeline.now.since_start().as_millis() as i64
    }

    fn random_u64(&self) -> u64 {
        self.process.random_u64()
    }

    fn spawn(&self, queue: Queue, task: LocalFuture<()>) {
        if !self.ended.get() {
            let id = self.next_id.replace(self.next_id.get() + 1);
            let waker = Arc::new(TaskWaker { queues: self.queues.clone(), queue, id, queued: AtomicBool::new(false) });
            self.tasks.borrow_mut().insert(id, (task, waker.clone()));
            waker.wake();
        }
    }

    fn timers(&self) -> &Timers {
        &self.timers
    }

    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn should_yield(&self) -> bool {
        let World { timeline, machines, .. } = &mut *self.process.world.lock();
        machines[self.machine()].work.loop_turns += 1;
        timeline.now = timeline.after(&LOOP_COST);
        timeline.one_in(PREEMPTION_ODDS)
    }

    /// Events are delivered at every step.
    fn look_for_events(&self) {}

    fn note_message(&self) {
        self.process.world.lock().machines[self.machine()].work.messages += 1;
    }

    fn run_blocking(&self, lane: Lane, job: BlockingJob) {
        let latency = self.process.world.lock().machines[self.process.id.machine].lane_latency[lane as usize].clone();
        let disk = self.process.disk();
        self.process.schedule(&latency, true, Box::new(move || job(&disk)));
    }

    fn ring_write(&self, file: &File, position: u64, buffers: &[Bytes]) -> LocalFuture<io::Result<usize>> {
        let (file, buffers) = (file.clone(), buffers.to_vec());
        self.process.submit(&WRITE_LATENCY, true, move || {
            let slices: Vec<_> = buffers.iter().map(|buffer| IoSlice::new(buffer)).collect();
            file.backend().write_at(position, &slices)
        })
    }

    fn ring_sync(&self, file: &File) -> LocalFuture<io::Result<()>> {
        let latency = self.process.world.lock().machines[self.process.id.machine].disk.sync_latency.clone();
        let (file, covered) = (file.clone(), SimFile::of(file).change_count());
        self.process.submit(&latency, true, move || SimFile::of(&file).sync_first(covered))
    }

    /// Any unsynced sector may reach the disk at any time already.
    fn start_writeback(&self, _file: &File, _position: u64, _length: u32) {}

    /// It may fail unseen, so nothing depends on it.
    fn start_reserving(&self, _file: &File, _position: u64, _length: u32) {}

    fn is_reserving(&self, _file: &File) -> bool {
        false
    }

    fn connect(&self, address: SocketAddr) -> LocalFuture<io::Result<Box<dyn SocketBackend>>> {
        Box::pin(socket::connect(self.process.clone(), address))
    }

    fn adopt(&self, socket: Box<dyn SocketBackend>) -> Box<dyn StreamBackend> {
        socket::adopt(socket)
    }

    fn listen(&self, bound: Box<dyn BoundBackend>) -> Box<dyn AcceptBackend> {
        socket::listen(bound)
    }
}
