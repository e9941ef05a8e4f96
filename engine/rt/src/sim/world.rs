//! The state of every machine, and how a process dies.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::errno::Errno;

use super::disk::DiskState;
use super::machine::WorkCounts;
use super::network::Network;
use super::process::Process;
use super::timeline::{Event, Timeline, Work};
use crate::backend::ThreadMain;
use crate::{Instant, Lane};

pub(super) const HELPER_LATENCY: RangeInclusive<Duration> = Duration::from_micros(5)..=Duration::from_millis(1);

/// Only one thread ever takes this lock. It is here because hosts, files and sockets must be `Send`.
#[derive(Default)]
pub(super) struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        // Destructors still need the world after a test has failed.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Equal for clones. It differs from run to run, so nothing may be ordered by it.
    pub(super) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// One run of the program on one machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ProcessId {
    pub(super) machine: usize,
    pub(super) boot: u64,
}

/// Whose code is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Test,
    Task,
    Helper,
}

/// How a process ends. It is also the payload with which that process's running code unwinds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Death {
    Crash,
    PowerLoss,
}

pub(super) struct ThreadStart {
    pub(super) process: Process,
    pub(super) name: String,
    pub(super) main: ThreadMain,
}

pub(super) struct Descriptors {
    pub(super) open: usize,
    pub(super) peak: usize,
    pub(super) limit: usize,
}

impl Descriptors {
    pub(super) fn check_room(&self) -> io::Result<()> {
        if self.open < self.limit { Ok(()) } else { Err(Errno::EMFILE.into()) }
    }

    pub(super) fn take(&mut self) {
        self.open += 1;
        self.peak = self.peak.max(self.open);
    }
}

pub(super) struct MachineState {
    pub(super) name: String,
    pub(super) ip: IpAddr,
    pub(super) boot: u64,
    pub(super) wall_clock_shift_ms: i64,
    pub(super) descriptors: Descriptors,
    pub(super) disk: DiskState,
    pub(super) work: WorkCounts,
    /// By `Lane`.
    pub(super) lane_latency: [RangeInclusive<Duration>; Lane::Handshakes as usize + 1],
    pub(super) paused: bool,
    pub(super) paused_threads: BTreeSet<String>,
    /// What fell due during a pause.
    held: Vec<Work>,
}

impl MachineState {
    pub(super) fn new(name: &str, ip: IpAddr) -> Self {
        Self {
            name: name.into(),
            ip,
            boot: 0,
            wall_clock_shift_ms: 0,
            descriptors: Descriptors { open: 0, peak: 0, limit: 65_536 },
            disk: DiskState::default(),
            work: WorkCounts::default(),
            lane_latency: [HELPER_LATENCY; Lane::Handshakes as usize + 1],
            paused: false,
            paused_threads: BTreeSet::new(),
            held: Vec::new(),
        }
    }
}

pub(super) struct World {
    pub(super) timeline: Timeline,
    pub(super) machines: Vec<MachineState>,
    pub(super) network: Network,
    pub(super) starting: Vec<ThreadStart>,
    pub(super) activity: Activity,
    /// The machine whose task or job ran last.
    pub(super) running: usize,
    /// Set when the running task has made a call that holds its thread.
    pub(super) thread_blocked_until: Option<Instant>,
    /// The wall clock at `Instant::ZERO`.
    pub(super) wall_clock_base_ms: i64,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut timeline = Timeline::new(seed);
        Self {
            wall_clock_base_ms: timeline.pick(1_700_000_000_000..1_800_000_000_000),
            timeline,
            machines: Vec::new(),
            network: Network::default(),
            starting: Vec::new(),
            activity: Activity::Test,
            running: 0,
            thread_blocked_until: None,
        }
    }

    pub(super) fn is_alive(&self, process: ProcessId) -> bool {
        self.machines[process.machine].boot == process.boot
    }

    /// From here on, nothing that the machine's process holds has any effect. Its tasks are dropped at the next step.
    pub(super) fn kill(&mut self, machine: usize, death: Death) {
        self.timeline.record((machine, death));
        self.resume(machine);
        let state = &mut self.machines[machine];
        state.boot += 1;
        state.descriptors.open = 0;
        state.paused_threads.clear();
        state.disk.close_all();
        match death {
            Death::Crash => self.network.close_all(&mut self.timeline, machine),
            Death::PowerLoss => {
                self.network.forget_all(machine);
                state.disk.lose_power(&mut self.timeline);
            }
        }
    }

    pub(super) fn resume(&mut self, machine: usize) {
        let state = &mut self.machines[machine];
        state.paused = false;
        for work in state.held.drain(..) {
            let at = self.timeline.after(&HELPER_LATENCY);
            self.timeline.schedule(at, Event::Work(work));
        }
    }

    /// Keeps `work` for later if its machine is paused or its disk is stalled, and otherwise gives it back.
    pub(super) fn defer_if_held(&mut self, work: Work) -> Option<Work> {
        let state = &mut self.machines[work.owner.machine];
        if state.paused {
            state.held.push(work);
        } else if work.uses_disk && self.timeline.now < state.disk.stalled_until {
            let at = state.disk.stalled_until + self.timeline.pick(HELPER_LATENCY);
            self.timeline.schedule(at, Event::Work(work));
        } else {
            return Some(work);
        }
        None
    }

    /// Kills every process, and returns what must be dropped once the world is unlocked.
    pub(super) fn end(&mut self) -> (Vec<Event>, Vec<ThreadStart>) {
        (0..self.machines.len()).for_each(|machine| self.kill(machine, Death::Crash));
        (self.timeline.take_events(), std::mem::take(&mut self.starting))
    }
}
