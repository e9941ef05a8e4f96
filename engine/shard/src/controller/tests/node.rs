//! One machine, and the controller shard on it across its restarts.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use futures_lite::future;
use ringmill_cluster::log_file::BLOCK_BYTES;
use ringmill_cluster::{Delta, Endpoint, LogIndex, Question, Registration, Reply, Status, Voter};
use ringmill_config::BrokerConfig;
use ringmill_rt::sim::SimMachine;
use ringmill_rt::{BytePosition, Host, HostOptions, ListenOptions, Listener, OpenMode, Queue, Rt, ThreadOptions};
use ringmill_wire::{ClusterId, DirectoryId};

use super::*;
use crate::controller::{ControllerHandle, ControllerOptions, ControllerShard};

pub(super) const DIR: &str = "/data/ringmill.metadata";
pub(super) const LOG: &str = "/data/ringmill.metadata/log";

/// What each index has been published as, by any node of one cluster. It may never be published as anything else.
#[derive(Clone, Default)]
pub(super) struct History(Arc<Mutex<Published>>);

/// The term and the image.
type Published = BTreeMap<(ClusterId, LogIndex), (u64, Image)>;

/// What a process shows the test, and what the test asks of it.
#[derive(Default)]
struct Seen {
    /// As the data directory's identity file would have it.
    cluster: Option<ClusterId>,
    image: Image,
    deltas: usize,
    /// The brokers that have gone from active to fenced.
    fences: Vec<BrokerId>,
    status: Status,
    is_ready: bool,
    questions: VecDeque<(usize, Question)>,
    replies: Vec<Option<Reply>>,
    is_to_stop: bool,
    waker: Option<Waker>,
    outcome: Option<Result<(), ControllerError>>,
}

#[derive(Clone, Default)]
struct Window(Arc<Mutex<Seen>>);

impl Window {
    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Clones are the same node.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) machine: SimMachine,
    sim: Rc<Sim>,
    name: String,
    settings: Rc<RefCell<Vec<String>>>,
    config: Rc<RefCell<Arc<BrokerConfig>>>,
    pub(super) directory: Rc<Cell<DirectoryId>>,
    /// How often the machine had died at the last launch.
    launched: Rc<Cell<Option<u64>>>,
    window: Window,
    history: History,
}

impl Node {
    pub(super) fn new(sim: &Rc<Sim>, number: u8, role: &str, servers: &str, history: History) -> Self {
        let name = format!("n{number}");
        let machine = sim.machine(&name, [10, 0, 0, number], HostOptions::default());
        machine.host().disk().create_dir(Path::new("/data")).unwrap();
        let listeners =
            [(BROKER, format!("PLAINTEXT://{name}:9092")), (CONTROLLER, format!("CONTROLLER://{name}:9093"))];
        let listeners = listeners.into_iter().filter(|(part, _)| role.contains(part)).map(|(_, listener)| listener);
        let settings = vec![
            format!("node.id={number}"),
            format!("process.roles={role}"),
            format!("listeners={}", listeners.collect::<Vec<_>>().join(",")),
            "controller.listener.names=CONTROLLER".to_owned(),
            format!("controller.quorum.bootstrap.servers={servers}"),
        ];
        let config = Rc::new(RefCell::new(Arc::new(BrokerConfig::load(None, &settings).unwrap().config)));
        let directory = Rc::new(Cell::new(DirectoryId::from_random(machine.host().random_u128())));
        let (settings, launched, window) = (Rc::new(settings.into()), Rc::default(), Window::default());
        Self { machine, sim: sim.clone(), name, settings, config, directory, launched, window, history }
    }

    /// Adds or replaces each `key=value` of a list with spaces, from the next launch on.
    pub(super) fn set(&self, settings: &str) {
        self.settings.borrow_mut().extend(settings.split(' ').map(str::to_owned));
        self.config.replace(Arc::new(BrokerConfig::load(None, &self.settings.borrow()).unwrap().config));
    }

    pub(super) fn id(&self) -> BrokerId {
        self.config.borrow().node_id
    }

    pub(super) fn is_broker(&self) -> bool {
        self.config.borrow().cluster.is_broker
    }

    pub(super) fn as_voter(&self) -> Voter {
        Voter { node: self.id(), directory: self.directory.get(), endpoint: Some(self.endpoint(9093)) }
    }

    fn endpoint(&self, port: u16) -> Endpoint {
        Endpoint { host: self.name.clone(), port }
    }

    pub(super) fn launch(&self) {
        assert!(!self.is_running());
        self.launched.set(Some(self.machine.deaths()));
        let old = std::mem::take(&mut *self.window.lock());
        *self.window.lock() = Seen { cluster: old.cluster, image: old.image, ..Seen::default() };

        let (host, config) = (self.machine.host(), self.config.borrow().clone());
        let bind = |port| host.bind(SocketAddr::new(self.machine.ip(), port), ListenOptions::default()).unwrap();
        let process = Process {
            host: host.clone(),
            directory: self.directory.get(),
            controller: config.cluster.is_controller.then(|| (bind(9093), self.endpoint(9093))),
            broker: config.cluster.is_broker.then(|| (bind(9092), self.endpoint(9092))),
            config,
            window: self.window.clone(),
            history: self.history.clone(),
        };
        let window = self.window.clone();
        let main = async move |rt| {
            let outcome = process.run(rt).await;
            window.lock().outcome = Some(outcome);
        };
        host.spawn(ThreadOptions::named("controller"), main).unwrap();
    }

    /// Launches the node, and says whether it came to serve.
    pub(super) fn start(&self) -> bool {
        self.launch();
        self.wait(|| self.is_ready())
    }

    /// Runs the world until `condition` holds, or false if the node ends first.
    #[track_caller]
    pub(super) fn wait(&self, condition: impl Fn() -> bool) -> bool {
        let is_over = self.sim.run_until(secs(60), || condition() || !self.is_running());
        assert!(is_over, "seed {}: node {} waited in vain", self.sim.seed(), self.id());
        condition()
    }

    pub(super) fn is_running(&self) -> bool {
        self.launched.get() == Some(self.machine.deaths()) && self.window.lock().outcome.is_none()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_running() && self.window.lock().is_ready
    }

    /// `None` if the machine died instead.
    pub(super) fn stop(&self) -> Option<Result<(), ControllerError>> {
        self.prod(|seen| seen.is_to_stop = true);
        self.end()
    }

    /// Waits until the node ends. `None` if the machine died instead.
    #[track_caller]
    pub(super) fn end(&self) -> Option<Result<(), ControllerError>> {
        self.wait(|| false);
        self.sim.run_for(millis(1));
        self.launched.set(None);
        self.window.lock().outcome.take()
    }

    /// Launches a node that is to be refused, and returns why it was.
    #[track_caller]
    pub(super) fn refusal(&self) -> ControllerError {
        self.launch();
        self.end().unwrap().unwrap_err()
    }

    fn prod<T>(&self, change: impl FnOnce(&mut Seen) -> T) -> T {
        let changed = change(&mut self.window.lock());
        let waker = self.window.lock().waker.take();
        waker.into_iter().for_each(Waker::wake);
        changed
    }

    /// Asks, and returns the number for [`Node::reply`].
    pub(super) fn submit(&self, question: Question) -> usize {
        self.prod(|seen| {
            seen.questions.push_back((seen.replies.len(), question));
            seen.replies.push(None);
            seen.replies.len() - 1
        })
    }

    pub(super) fn reply(&self, number: usize) -> Option<Reply> {
        self.window.lock().replies[number].clone()
    }

    /// `None` if the node ends first.
    #[track_caller]
    pub(super) fn await_reply(&self, number: usize) -> Option<Reply> {
        self.wait(|| self.window.lock().replies[number].is_some());
        self.reply(number)
    }

    #[track_caller]
    pub(super) fn ask(&self, request: ControllerRequest) -> Option<ControllerResponse> {
        let Reply::Controller(response) = self.await_reply(self.submit(Question::Controller(request)))? else {
            panic!()
        };
        Some(response)
    }

    #[track_caller]
    pub(super) fn ask_quorum(&self, request: QuorumRequest) -> QuorumResponse {
        let Some(Reply::Quorum(response)) = self.await_reply(self.submit(Question::Quorum(request))) else { panic!() };
        response
    }

    #[track_caller]
    pub(super) fn create(&self, name: &str) {
        let response = self.ask(create(name)).unwrap();
        assert!(is_created(&response), "seed {}: {response:?}", self.sim.seed());
        assert!(self.image().topic(name).is_some(), "the answer came before its effect");
    }

    /// The last that it has published, in this run or an earlier one.
    pub(super) fn image(&self) -> Image {
        self.window.lock().image.clone()
    }

    pub(super) fn deltas(&self) -> usize {
        self.window.lock().deltas
    }

    /// The brokers that it has seen fenced in this run.
    pub(super) fn fences(&self) -> Vec<BrokerId> {
        self.window.lock().fences.clone()
    }

    pub(super) fn state_of(&self, broker: &Node) -> Option<BrokerState> {
        let id = broker.id();
        self.window.lock().image.broker(id).map(|broker| broker.state)
    }

    pub(super) fn controller(&self) -> Option<BrokerId> {
        self.window.lock().status.controller
    }

    pub(super) fn is_in_contact(&self) -> bool {
        self.window.lock().status.is_in_contact
    }

    pub(super) fn has_vote(&self) -> bool {
        self.window.lock().status.has_vote
    }

    pub(super) fn log(&self) -> Option<Vec<u8>> {
        self.machine.host().disk().read_file(Path::new(LOG)).unwrap()
    }

    /// The start of the log's checkpoint, which has the checksum of all of it.
    pub(super) fn checkpoint(&self) -> Vec<u8> {
        self.log().unwrap()[2 * BLOCK_BYTES..3 * BLOCK_BYTES].to_vec()
    }

    /// Takes the metadata directory away, and leaves the identity.
    pub(super) fn lose_metadata(&self) {
        let disk = self.machine.host().disk();
        disk.remove_dir(Path::new(DIR)).and_then(|()| disk.sync_dir(Path::new("/data"))).unwrap();
    }

    pub(super) fn wipe(&self) {
        self.lose_metadata();
        self.directory.set(DirectoryId::from_random(self.machine.host().random_u128()));
        *self.window.lock() = Seen::default();
    }

    pub(super) fn put_log(&self, log: &[u8]) {
        let disk = self.machine.host().disk();
        disk.create_dir(Path::new(DIR)).unwrap();
        let file = disk.open(Path::new(LOG), OpenMode::Create).unwrap();
        disk.truncate(&file, 0).and_then(|()| disk.write_all(&file, BytePosition(0), log)).unwrap();
    }

    /// Takes on another's id and data directory.
    pub(super) fn copy(&self, original: &Node) {
        self.set(&format!("node.id={}", original.id()));
        self.directory.set(original.directory.get());
        self.window.lock().cluster = original.window.lock().cluster;
        original.log().inspect(|log| self.put_log(log));
    }
}

struct Process {
    host: Host,
    config: Arc<BrokerConfig>,
    directory: DirectoryId,
    controller: Option<(Listener, Endpoint)>,
    broker: Option<(Listener, Endpoint)>,
    window: Window,
    history: History,
}

impl Process {
    async fn run(mut self, rt: Rt) -> Result<(), ControllerError> {
        let (host, config, cluster) = (self.host.clone(), self.config.clone(), self.window.lock().cluster);
        let (dir, directory_id, listener) = (DIR.into(), self.directory, self.controller.take());
        let keyring =
            Arc::new(crate::Keyring::load(config.clone(), &|_| unreachable!("no listener is secured")).unwrap());
        let options = ControllerOptions { host, dir, config, keyring, directory_id, cluster, listener, foreign: None };
        let shard = ControllerShard::open(&rt, options).await?;
        let (handle, published) = (shard.handle(), ringmill_rt::Signal::default());
        let beside = async {
            let chores = future::zip(self.show_status(&handle), self.take_orders(&rt, &handle));
            future::zip(self.live(&rt, &handle, &published), chores).await;
            future::pending().await
        };
        let publish = |delta| {
            self.publish(delta);
            published.notify();
        };
        future::or(beside, shard.run(publish)).await
    }

    fn publish(&self, Delta { image, index, term, .. }: Delta) {
        let mut history = self.history.0.lock().unwrap();
        let first = history.entry((image.cluster_id(), index)).or_insert_with(|| (term, image.clone()));
        assert!(first.0 == term && first.1 == image, "entry {index:?} has been published with two contents");

        let mut seen = self.window.lock();
        let was_active = |id| seen.image.broker(id).is_some_and(|broker| broker.state == BrokerState::Active);
        let fenced = image.brokers().filter(|broker| broker.state == BrokerState::Fenced && was_active(broker.id));
        let fenced: Vec<_> = fenced.map(|broker| broker.id).collect();
        seen.fences.extend(fenced);
        (seen.image, seen.deltas) = (image, seen.deltas + 1);
    }

    /// Joins, registers, and asks to be active whenever it is not.
    async fn live(&self, rt: &Rt, handle: &ControllerHandle, published: &ringmill_rt::Signal) -> Option<()> {
        let (broker, image) = (self.config.node_id, || self.window.lock().image.clone());
        handle.ask(ControllerRequest::Sync).await?;
        self.window.lock().cluster = Some(image().cluster_id());
        let Some((_, endpoint)) = &self.broker else {
            self.window.lock().is_ready = true;
            return Some(());
        };
        let (incarnation, endpoints) = (rt.random_u128(), BTreeMap::from([(String::new(), endpoint.clone())]));
        let registration = Registration { id: broker, incarnation, endpoints, ..Registration::default() };
        let epoch = loop {
            let (directories, replaces) = (vec![self.directory], image().broker(broker).map(|broker| broker.epoch));
            let request =
                ControllerRequest::RegisterBroker(Registration { directories, replaces, ..registration.clone() });
            match handle.ask(request).await? {
                ControllerResponse::RegisterBroker(Ok(epoch)) => break epoch,
                _ => rt.sleep(millis(200)).await,
            }
        };
        handle.set_broker_epoch(Some(epoch));
        loop {
            let (doubtful, offline) = Default::default();
            let response = handle.ask(ControllerRequest::ActivateBroker { broker, epoch, doubtful, offline }).await?;
            (response == ControllerResponse::ActivateBroker(Ok(()))).then_some(())?;
            self.window.lock().is_ready = true;
            published.until(|| image().broker(broker).is_some_and(|own| own.state != BrokerState::Active)).await;
        }
    }

    async fn show_status(&self, handle: &ControllerHandle) {
        loop {
            let (controller, is_in_contact, has_vote) =
                (handle.controller(), handle.is_in_contact(), handle.has_vote());
            self.window.lock().status = Status { controller, is_in_contact, has_vote };
            handle.status_changed().await;
        }
    }

    async fn take_orders(&self, rt: &Rt, handle: &ControllerHandle) {
        let next = |cx: &mut std::task::Context<'_>| {
            let mut seen = self.window.lock();
            seen.waker = Some(cx.waker().clone());
            match seen.questions.pop_front() {
                None if !seen.is_to_stop => Poll::Pending,
                next => Poll::Ready(next),
            }
        };
        while let Some((number, question)) = future::poll_fn(next).await {
            let (handle, window) = (handle.clone(), self.window.clone());
            rt.run_or_spawn(Queue::Requests, async move {
                let reply = match question {
                    Question::Controller(request) => handle.ask(request).await.map(Reply::Controller),
                    Question::Quorum(request) => handle.ask_quorum(request).await.map(Reply::Quorum),
                };
                window.lock().replies[number] = reply;
            });
        }
        handle.stop();
    }
}
