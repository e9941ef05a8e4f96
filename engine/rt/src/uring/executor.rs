//! One thread: a glommio executor that runs its tasks, in queues with shares.

use std::cell::RefCell;
use std::ffi::CString;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use glommio::{Latency, LocalExecutor, LocalExecutorBuilder, Placement, Shares, TaskQueueHandle};
use nix::sys::prctl;
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};
use slab::Slab;

use super::blocking::BlockingHelpers;
use super::events::Events;
use super::socket::{self, Sockets};
use crate::backend::{
    AcceptBackend, BlockingJob, BoundBackend, Executor, LocalFuture, SocketBackend, StreamBackend, ThreadJoin,
    ThreadMain,
};
use crate::meter::Meter;
use crate::time::Timers;
use crate::{File, Instant, Lane, Queue, StartError, ThreadOptions};

const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) fn spawn(
    options: ThreadOptions,
    cpus: Vec<usize>,
    helpers: Arc<BlockingHelpers>,
    main: ThreadMain,
) -> Result<ThreadJoin, StartError> {
    let (report, started) = mpsc::channel();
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
        // In a queue of its own, so that no other is billed for the sleep.
        let idle = async move { events.wait_whenever_idle(spin).await };
        let idle = glommio::spawn_local_into(idle, queue("idle", 1000)).expect("the queue exists");
        executor.tasks.borrow_mut().insert(idle);
        executor.events.share_thread(executor.events.wakes.track(), main(executor.clone())).await;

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
        self.events.now()
    }

    fn recent(&self) -> Instant {
        self.events.recent()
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
        let tracked = events.wakes.track();
        let shared = async move {
            events.share_thread(tracked, task).await;
            let own = tasks.borrow_mut().remove(key);
            own.detach();
        };
        let handle = glommio::spawn_local_into(shared, queue).expect("task queues are never removed");
        self.tasks.borrow_mut().insert(handle);
    }

    fn timers(&self) -> &Timers {
        &self.events.timers
    }

    fn meter(&self) -> &Meter {
        &self.events.meter
    }

    fn should_yield(&self) -> bool {
        self.events.turn_if_due()
    }

    fn look_for_events(&self) {
        self.events.look();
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

    fn start_reserving(&self, file: &File, position: u64, length: u32) {
        self.events.ring.start_reserving(file, position, length);
    }

    fn is_reserving(&self, file: &File) -> bool {
        self.events.ring.is_reserving(file)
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
