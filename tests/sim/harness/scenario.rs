//! One simulated world, as its story sees it.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::BoxedLocal;
use ringmill_rt::sim::{Sim, SimMachine};
use ringmill_rt::{HostOptions, Queue, Rt, Signal};

use super::seeds::stamp_logs_by;
use super::{Broker, millis, secs};

/// How long a condition may take to come true, in virtual time.
const PATIENCE: Duration = secs(120);

type Main<T> = Box<dyn FnOnce(Rt) -> BoxedLocal<T>>;

#[derive(Clone)]
pub struct Scenario {
    pub sim: Rc<Sim>,
    /// The thread of the story and its clients.
    pub rt: Rt,
    /// The machine that they are on, which never fails.
    pub clients: SimMachine,
    brokers: Rc<Cell<u8>>,
}

impl Scenario {
    pub fn run<T: 'static>(seed: u64, story: impl AsyncFnOnce(Self) -> T + 'static) -> T {
        let (sim, clients, main) = Self::stage(seed, story);
        sim.block_on(&clients, main).expect("the clients' machine lives")
    }

    /// Begins a story that goes on whenever the caller runs the simulation.
    pub fn launch(seed: u64, story: impl AsyncFnOnce(Self) + 'static) -> Rc<Sim> {
        let (sim, clients, main) = Self::stage(seed, story);
        sim.launch(&clients, async move |rt| main(rt).await);
        sim
    }

    fn stage<T: 'static>(seed: u64, story: impl AsyncFnOnce(Self) -> T + 'static) -> (Rc<Sim>, SimMachine, Main<T>) {
        let sim = Rc::new(Sim::new(seed));
        stamp_logs_by(&sim);
        let clients = sim.machine("clients", [10, 0, 1, 1], HostOptions::default());
        let (world, machine) = (sim.clone(), clients.clone());
        let main: Main<T> = Box::new(move |rt| {
            Box::pin(async move { story(Self { sim: world, rt, clients: machine, brokers: Rc::default() }).await })
        });
        (sim, clients, main)
    }

    /// A new machine with a node that is yet to be started. Each setting is `key=value`.
    pub fn stopped_broker(&self, shards: usize, settings: &[&str]) -> Broker {
        self.brokers.set(self.brokers.get() + 1);
        Broker::new(self, self.brokers.get(), shards, settings)
    }

    /// A new machine with a node that is ready.
    pub async fn broker(&self, shards: usize, settings: &[&str]) -> Broker {
        let broker = self.stopped_broker(shards, settings);
        broker.start().await;
        broker
    }

    pub fn pick(&self, range: Range<usize>) -> usize {
        range.start + (self.sim.random_u64() % range.len() as u64) as usize
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.pick(0..odds) == 0
    }

    pub fn choose<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.pick(0..choices.len())].clone()
    }

    pub fn pick_time(&self, longest: Duration) -> Duration {
        Duration::from_micros(self.pick(0..longest.as_micros() as usize + 1) as u64)
    }

    pub async fn sleep(&self, duration: Duration) {
        self.rt.sleep(duration).await;
    }

    pub async fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let deadline = self.rt.now() + PATIENCE;
        while !condition() {
            assert!(self.rt.now() < deadline, "waited {PATIENCE:?} until {what}");
            self.sleep(millis(1)).await;
        }
    }

    /// Fails unless `work` ends within `limit` of virtual time.
    pub async fn within<T>(&self, limit: Duration, what: &str, work: impl Future<Output = T>) -> T {
        self.rt.timeout(limit, work).await.unwrap_or_else(|| panic!("{what} took more than {limit:?}"))
    }

    /// Runs `work` beside the story.
    pub fn spawn<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> Task<T> {
        let task = Task { output: Rc::default(), ended: Rc::default() };
        let (output, ended) = (task.output.clone(), task.ended.clone());
        self.rt.spawn(Queue::Requests, async move {
            output.replace(Some(work.await));
            ended.notify();
        });
        task
    }
}

/// Work that goes on beside the story, and at most until its end.
pub struct Task<T> {
    output: Rc<RefCell<Option<T>>>,
    ended: Rc<Signal>,
}

impl<T> Task<T> {
    pub fn is_finished(&self) -> bool {
        self.output.borrow().is_some()
    }

    pub async fn join(self) -> T {
        self.ended.until(|| self.is_finished()).await;
        self.output.take().unwrap()
    }

    pub async fn join_all(tasks: Vec<Self>) -> Vec<T> {
        let mut outputs = Vec::new();
        for task in tasks {
            outputs.push(task.join().await);
        }
        outputs
    }
}
