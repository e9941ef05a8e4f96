//! Any number of hosts on the calling thread, in virtual time, under faults. Every choice comes from one seed.
//!
//! Nothing runs except inside [`Sim::block_on`], [`Sim::run_for`] and [`Sim::run_until`]. A run replays exactly if the
//! code under test takes time, randomness and I/O from this crate alone.
//!
//! ```
//! use std::path::Path;
//! use ringmill_rt::sim::Sim;
//! use ringmill_rt::{HostOptions, Lane};
//!
//! for operation in 1.. {
//!     let sim = Sim::new(operation);
//!     let machine = sim.machine("broker-1", [10, 0, 0, 1], HostOptions::default());
//!     machine.cut_power_at_operation(operation);
//!     let finished = sim.block_on(&machine, |rt| {
//!         rt.blocking(Lane::Files, |disk| disk.replace_file(Path::new("/state"), b"whole"))
//!     });
//!     let found = machine.host().disk().read_file(Path::new("/state"))?;
//!     assert!(found.is_none_or(|bytes| bytes == b"whole"));
//!     if finished.is_some() {
//!         break;
//!     }
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

mod disk;
mod executor;
mod file;
mod inode;
mod machine;
mod names;
mod network;
mod process;
mod socket;
mod timeline;
mod world;

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::time::Duration;

use smallvec::SmallVec;

pub use self::disk::{DiskCall, DiskCounts};
use self::executor::SimExecutor;
pub use self::machine::{SimMachine, WorkCounts};
use self::timeline::Event;
use self::world::{Activity, Death, MachineState, Shared, World};
use crate::{HostOptions, Instant, Queue, Rt};

/// What one poll of a task adds to the clock, so that a busy task cannot stop time.
const POLL_COST: RangeInclusive<Duration> = Duration::from_nanos(100)..=Duration::from_micros(1);

/// One simulated world. Dropping it ends every machine and frees everything.
pub struct Sim {
    seed: u64,
    world: Shared<World>,
    threads: RefCell<Vec<Rc<SimExecutor>>>,
    started: Instant,
    time_limit: Cell<Duration>,
}

/// Why [`Sim::run`] returned.
#[derive(PartialEq)]
enum Stop {
    Condition,
    Deadline,
    /// Nothing can ever happen again.
    Deadlock,
}

impl Sim {
    /// A world with no machines.
    pub fn new(seed: u64) -> Self {
        let world = World::new(seed);
        let (started, time_limit) = (world.timeline.now, Cell::new(Duration::from_secs(3600)));
        Self { seed, world: Shared::new(world), threads: RefCell::default(), started, time_limit }
    }

    /// Adds a running machine with an empty disk. Every machine resolves `name` to `ip`.
    pub fn machine(&self, name: &str, ip: impl Into<IpAddr>, options: HostOptions) -> SimMachine {
        let (mut world, ip) = (self.world.lock(), ip.into());
        assert!(world.machines.iter().all(|other| other.name != name && other.ip != ip), "{name} or {ip} is taken");
        world.machines.push(MachineState::new(name, ip));
        SimMachine::new(self.world.clone(), world.machines.len() - 1, options)
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The monotonic clock of every machine.
    pub fn now(&self) -> Instant {
        self.world.lock().timeline.now
    }

    /// The virtual time since [`Sim::new`].
    pub fn elapsed(&self) -> Duration {
        self.now() - self.started
    }

    /// Random bits for the test's own choices.
    pub fn random_u64(&self) -> u64 {
        self.world.lock().timeline.random_u64()
    }

    /// A digest of every scheduling, disk and network event so far, with its time and its bytes.
    pub fn trace_hash(&self) -> u64 {
        self.world.lock().timeline.trace_hash()
    }

    /// Sets how long bytes take one way, from now on. It starts at 20 to 500 µs.
    pub fn set_network_latency(&self, latency: RangeInclusive<Duration>) {
        self.world.lock().network.latency = latency;
    }

    /// Silences the link between two machines. Connections stay open, and their bytes wait.
    pub fn partition(&self, a: &SimMachine, b: &SimMachine) {
        self.partition_one_way(a, b);
        self.partition_one_way(b, a);
    }

    /// Silences one direction of a link. No new connection is made in either direction.
    pub fn partition_one_way(&self, from: &SimMachine, to: &SimMachine) {
        self.world.lock().network.silenced.insert((from.index(), to.index()));
    }

    /// Restores the link between two machines. What was waiting is delivered.
    pub fn heal(&self, a: &SimMachine, b: &SimMachine) {
        let World { network, timeline, .. } = &mut *self.world.lock();
        network.silenced.retain(|&link| link != (a.index(), b.index()) && link != (b.index(), a.index()));
        network.retransmit(timeline);
    }

    /// Restores every link.
    pub fn heal_all(&self) {
        let World { network, timeline, .. } = &mut *self.world.lock();
        network.silenced.clear();
        network.retransmit(timeline);
    }

    /// Resets every connection between two machines at both ends, and loses the bytes in flight.
    pub fn reset_connections(&self, a: &SimMachine, b: &SimMachine) {
        self.world.lock().network.reset_between(a.index(), b.index());
    }

    /// Holds up what `from` sends on each of its open connections to `to`, each for a time of its own. New connections
    /// are not held up, so a retry can overtake the bytes that its sender gave up on.
    pub fn stall_connections(&self, from: &SimMachine, to: &SimMachine, delay: RangeInclusive<Duration>) {
        let World { network, timeline, .. } = &mut *self.world.lock();
        network.stall(timeline, from.index(), to.index(), &delay);
    }

    /// The name of the machine whose code is running, for logs. `None` while the test's own code runs.
    pub fn running_machine(&self) -> Option<String> {
        let world = self.world.lock();
        (world.activity != Activity::Test).then(|| world.machines[world.running].name.clone())
    }

    /// Sets the virtual time that one [`Sim::block_on`] may take. It starts at an hour.
    pub fn set_time_limit(&self, limit: Duration) {
        self.time_limit.set(limit);
    }

    /// Runs the world for `duration`.
    pub fn run_for(&self, duration: Duration) {
        self.run_until(duration, || false);
    }

    /// Runs the world until `condition` holds, which is checked after every step. False if `limit` passes first.
    pub fn run_until(&self, limit: Duration, condition: impl FnMut() -> bool) -> bool {
        let deadline = self.now() + limit;
        let met = self.run(deadline, condition) == Stop::Condition;
        if !met {
            self.world.lock().timeline.advance_to(deadline);
        }
        met
    }

    /// Runs `main` on a new thread named `main`, and the world with it, until it ends. The tasks that it spawned end
    /// with it. `None` if the machine died first.
    ///
    /// # Panics
    /// If nothing is left that could wake `main`, or the time limit passes.
    pub fn block_on<F>(&self, machine: &SimMachine, main: impl FnOnce(Rt) -> F + 'static) -> Option<F::Output>
    where
        F: Future + 'static,
    {
        let (process, output) = (machine.process(), Rc::new(RefCell::new(None)));
        let slot = output.clone();
        let thread = self.start_main(machine, async move |rt| {
            let value = main(rt).await;
            slot.replace(process.is_alive().then_some(value));
        });

        let (seed, limit) = (self.seed, self.time_limit.get());
        match self.run(self.now() + limit, || thread.has_ended()) {
            Stop::Condition => output.take(),
            Stop::Deadline => panic!("seed {seed}: not finished after {limit:?} of virtual time"),
            Stop::Deadlock => panic!("seed {seed}: deadlock after {:?}: nothing can wake any task", self.elapsed()),
        }
    }

    /// As [`Sim::block_on`], but it returns at once, and `main` goes on whenever the world is run.
    pub fn launch(&self, machine: &SimMachine, main: impl AsyncFnOnce(Rt) + 'static) {
        self.start_main(machine, main);
    }

    fn start_main(&self, machine: &SimMachine, main: impl AsyncFnOnce(Rt) + 'static) -> Rc<SimExecutor> {
        let thread = SimExecutor::new(machine.process(), "main".into());
        let rt = Rt::new(thread.clone(), machine.options());
        thread.start(Box::pin(async move { main(rt).await }));
        self.threads.borrow_mut().push(thread.clone());
        thread
    }

    fn run(&self, deadline: Instant, mut condition: impl FnMut() -> bool) -> Stop {
        loop {
            self.start_and_end_threads();
            if condition() {
                return Stop::Condition;
            }
            if self.now() > deadline {
                return Stop::Deadline;
            }
            if self.run_due_event() || self.poll_some_task() {
                continue;
            }
            match self.next_wake() {
                None => return Stop::Deadlock,
                Some(next) if next > deadline => return Stop::Deadline,
                Some(next) => self.world.lock().timeline.advance_to(next),
            }
        }
    }

    fn start_and_end_threads(&self) {
        let starting = std::mem::take(&mut self.world.lock().starting);
        for start in starting {
            let thread = SimExecutor::new(start.process, start.name);
            thread.start((start.main)(thread.clone()));
            self.threads.borrow_mut().push(thread);
        }
        let world = self.world.lock();
        let ended: Vec<_> = self.threads.borrow_mut().extract_if(.., |thread| thread.must_end(&world)).collect();
        drop(world);
        for thread in ended {
            self.perform(Activity::Task, thread.machine(), || thread.end());
        }
    }

    fn run_due_event(&self) -> bool {
        let mut world = self.world.lock();
        match world.timeline.pop_due() {
            None => return false,
            Some(Event::Transmit(socket)) => {
                let World { network, timeline, .. } = &mut *world;
                network.transmit(timeline, socket);
            }
            Some(Event::Work(work)) => {
                let Some(work) = world.defer_if_held(work) else { return true };
                let alive = world.is_alive(work.owner);
                // Even dropping the work can close a file, which takes the lock.
                drop(world);
                if alive {
                    self.perform(Activity::Helper, work.owner.machine, work.run);
                }
            }
        }
        true
    }

    fn poll_some_task(&self) -> bool {
        let (mut world, threads) = (self.world.lock(), self.threads.borrow());
        let is_runnable = |index: &usize| threads[*index].prepare_to_run(&world);
        let runnable: SmallVec<[_; 16]> = (0..threads.len()).filter(is_runnable).collect();
        if runnable.is_empty() {
            return false;
        }
        let index = runnable[world.timeline.pick(0..runnable.len())];
        let shares = |queue| if queue == Queue::Background { 1 } else { 10 };
        let queue = world.timeline.pick_weighted(&threads[index].runnable_queues(), shares);
        let polled_at = world.timeline.after(&POLL_COST);
        world.timeline.advance_to(polled_at);
        world.timeline.record((index, queue as u8, threads[index].next_task(queue)));
        drop(world);

        self.perform(Activity::Task, threads[index].machine(), || threads[index].poll_next(queue));
        true
    }

    fn next_wake(&self) -> Option<Instant> {
        let (world, threads) = (self.world.lock(), self.threads.borrow());
        threads.iter().filter_map(|thread| thread.next_wake(&world)).chain(world.timeline.next_event()).min()
    }

    /// Runs a machine's code, which unwinds to here if the machine dies under it.
    fn perform(&self, activity: Activity, machine: usize, code: impl FnOnce()) {
        let mut world = self.world.lock();
        (world.activity, world.running) = (activity, machine);
        drop(world);
        let outcome = catch_unwind(AssertUnwindSafe(code));
        self.world.lock().activity = Activity::Test;
        match outcome {
            Err(panic) if !panic.is::<Death>() => resume_unwind(panic),
            _ => {}
        }
    }
}

impl Drop for Sim {
    /// Tasks and events hold the world that holds them, so they are taken out by hand.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the simulation failed with seed {} after {:?}", self.seed, self.elapsed());
        }
        let unfinished = self.world.lock().end();
        drop(unfinished);
        self.threads.take().iter().for_each(|thread| thread.end());
    }
}
