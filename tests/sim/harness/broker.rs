//! One machine, and the node on it across its restarts.

use std::cell::{Cell, RefCell, RefMut};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future;
use ringmill::{Node, NodeError, Stopper};
use ringmill_config::BrokerConfig;
use ringmill_net::client::{ClientError, Connection, Options};
use ringmill_rt::sim::SimMachine;
use ringmill_rt::{Disk, Stream, Thread, ThreadOptions};
use ringmill_shard::Watcher;
use ringmill_wire::BrokerId;

use super::Scenario;

pub const PORT: u16 = 9092;
pub const DATA_DIR: &str = "/data/ringmill";
pub const SECOND_DIR: &str = "/data/second";
pub const TWO_DIRS: &str = "log.dirs=/data/ringmill,/data/second";
/// The seed picks one of each, so any twelve seeds in a row have every pair.
const APPEND_PATHS: [&str; 3] = ["auto", "ring", "inline"];
const SEND_PATHS: [&str; 4] = ["auto", "sendfile", "splice", "copy"];

pub type Client = Connection<Stream>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    Crash,
    PowerLoss,
}

/// Clones are the same broker. The node stops when the last is dropped.
#[derive(Clone)]
pub struct Broker {
    pub id: BrokerId,
    pub machine: SimMachine,
    world: Scenario,
    state: Rc<State>,
}

struct State {
    settings: RefCell<Vec<String>>,
    shards: Cell<usize>,
    watcher: RefCell<Option<Arc<dyn Watcher>>>,
    process: RefCell<Process>,
    /// How often the machine had died at the last start.
    deaths: Cell<u64>,
    /// Since the last start.
    connections: Cell<usize>,
}

#[derive(Default)]
enum Process {
    /// Never started, or killed.
    #[default]
    Absent,
    Starting(Thread<Result<(Node, Stopper), NodeError>>),
    Running(Node, Option<Stopper>),
    Ended(Result<(), NodeError>),
}

impl Broker {
    pub(super) fn new(world: &Scenario, number: u8, shards: usize, overrides: &[&str]) -> Self {
        let seed = world.sim.seed() as usize;
        let mut settings = vec![
            format!("node.id={number}"),
            // The scenarios date their records in 1970.
            "log.retention.ms=-1".to_owned(),
            format!("listeners=PLAINTEXT://:{PORT}"),
            format!("log.dirs={DATA_DIR}"),
            format!("ringmill.append.path={}", APPEND_PATHS[seed % APPEND_PATHS.len()]),
            format!("ringmill.send.path={}", SEND_PATHS[seed % SEND_PATHS.len()]),
        ];
        settings.extend(overrides.iter().map(ToString::to_string));
        let (watcher, process, deaths, connections) = Default::default();
        let state = State { settings: settings.into(), shards: shards.into(), watcher, process, deaths, connections };
        let options = ringmill::host_options(&state.config());
        let machine = world.sim.machine(&format!("broker-{number}"), [10, 0, 0, number], options);
        Self { id: BrokerId(number.into()), machine, world: world.clone(), state: Rc::new(state) }
    }

    pub fn shards(&self) -> usize {
        self.state.shards.get()
    }

    /// It holds from the next start on.
    pub fn set_shards(&self, shards: usize) {
        self.state.shards.set(shards);
    }

    /// Adds or replaces a `key=value`, from the next start on.
    pub fn set(&self, setting: &str) {
        self.state.settings.borrow_mut().push(setting.to_owned());
    }

    /// It holds from the next start on.
    pub fn set_watcher(&self, watcher: Arc<dyn Watcher>) {
        self.state.watcher.replace(Some(watcher));
    }

    /// Starts the node, and waits for nothing.
    pub fn launch(&self) {
        assert!(!self.is_running(), "node {} runs already", self.id);
        let (host, config, watcher) = (self.machine.host(), self.state.config(), self.state.watcher.borrow().clone());
        // On a thread of the node's own machine, as a death unwinds whoever made the file operation.
        let main = async move |_| match watcher {
            Some(watcher) => Node::start_watched(&host, config, watcher),
            None => Node::start(&host, config),
        };
        let main = self.machine.host().spawn(ThreadOptions::named("main"), main).unwrap();
        self.state.process.replace(Process::Starting(main));
        self.state.deaths.set(self.machine.deaths());
        self.state.connections.set(0);
    }

    /// Starts the node, and waits until it is ready.
    pub async fn start(&self) {
        assert!(self.start_unless_killed().await, "the machine died while the node started");
    }

    /// False if the machine dies before the node is ready.
    pub async fn start_unless_killed(&self) -> bool {
        self.launch();
        self.becomes_ready().await
    }

    /// Waits for a launched node. False if the machine dies first.
    pub async fn becomes_ready(&self) -> bool {
        self.world.until("the node is ready", || self.is_ready() || !self.is_running()).await;
        if let Some(outcome) = self.take_outcome() {
            panic!("node {} did not start: {outcome:?}", self.id);
        }
        self.is_ready()
    }

    /// From the launch until the node ends or its machine dies.
    pub fn is_running(&self) -> bool {
        matches!(*self.process(), Process::Starting(_) | Process::Running(..))
    }

    pub fn is_ready(&self) -> bool {
        matches!(&*self.process(), Process::Running(node, _) if node.readiness().is_ready())
    }

    /// What the HTTP thread would ask the running node with.
    pub fn observer(&self) -> ringmill::Observer {
        let Process::Running(node, _) = &*self.process() else { panic!("node {} does not run", self.id) };
        node.observer()
    }

    /// Begins a planned stop, as SIGTERM does. False if the node has no threads to be told.
    pub fn ask_to_stop(&self) -> bool {
        let Process::Running(_, stopper) = &mut *self.process() else { return false };
        stopper.take().into_iter().for_each(Stopper::stop);
        true
    }

    /// Stops the node cleanly. It never returns if the machine dies first.
    pub async fn stop(&self) -> Result<(), NodeError> {
        assert!(self.ask_to_stop() || matches!(*self.process(), Process::Ended(_)), "node {} does not run", self.id);
        self.end().await
    }

    /// Waits until the node ends, and tells how. It never returns if the machine dies first.
    pub async fn end(&self) -> Result<(), NodeError> {
        self.world.until("the node ends", || !self.is_running()).await;
        match self.take_outcome() {
            Some(outcome) => outcome,
            None => future::pending().await,
        }
    }

    /// How the node ended, if it has and was not killed. It is told once.
    pub fn take_outcome(&self) -> Option<Result<(), NodeError>> {
        let mut process = self.process();
        match std::mem::take(&mut *process) {
            Process::Ended(outcome) => return Some(outcome),
            other => *process = other,
        }
        None
    }

    fn process(&self) -> RefMut<'_, Process> {
        let mut process = self.state.process.borrow_mut();
        *process = match std::mem::take(&mut *process) {
            _ if self.machine.deaths() > self.state.deaths.get() => Process::Absent,
            Process::Starting(main) if main.is_finished() => match main.join() {
                Ok((node, stopper)) => Process::Running(node, Some(stopper)),
                Err(error) => Process::Ended(Err(error)),
            },
            Process::Running(node, _) if node.is_finished() => Process::Ended(node.join()),
            unchanged => unchanged,
        };
        process
    }

    /// Gives a node that does not run an empty disk.
    pub fn wipe(&self) {
        fn remove(disk: &Disk, dir: &Path) {
            let dirs = disk.list(dir).unwrap().into_iter().filter(|entry| entry.is_dir);
            dirs.for_each(|entry| remove(disk, &dir.join(entry.name)));
            disk.remove_dir(dir).unwrap();
        }
        assert!(!self.is_running(), "node {} runs", self.id);
        let disk = self.machine.host().disk();
        for dir in self.state.config().log_dirs {
            remove(&disk, &dir);
            disk.sync_dir(dir.parent().unwrap()).unwrap();
        }
    }

    /// What its data directories hold whose name starts with `prefix`.
    pub fn paths(&self, prefix: &str) -> Vec<PathBuf> {
        let disk = self.machine.host().disk();
        let within = |dir| disk.list(dir).unwrap_or_default().into_iter().map(|entry| dir.join(entry.name));
        let all = [DATA_DIR, SECOND_DIR].map(Path::new).into_iter().flat_map(within);
        all.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with(prefix)).collect()
    }

    /// The directory of this name, in whichever data directory has it.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        self.paths(name).into_iter().find(|path| path.ends_with(name))
    }

    pub fn kill(&self, death: Death) {
        match death {
            Death::Crash => self.machine.crash(),
            Death::PowerLoss => self.machine.power_loss(),
        }
    }

    /// The next file operation is number 1.
    pub fn kill_at_operation(&self, death: Death, operation: u64) {
        match death {
            Death::Crash => self.machine.crash_at_operation(operation),
            Death::PowerLoss => self.machine.cut_power_at_operation(operation),
        }
    }

    /// A connection on which nothing has been said.
    pub async fn socket(&self) -> std::io::Result<Stream> {
        let stream = self.world.rt.connect(SocketAddr::new(self.machine.ip(), PORT)).await?;
        self.state.connections.set(self.state.connections.get() + 1);
        Ok(stream)
    }

    pub async fn try_connect(&self) -> Result<Client, ClientError> {
        Connection::open(self.socket().await?, Options::default()).await
    }

    pub async fn connect(&self) -> Client {
        self.try_connect().await.unwrap()
    }

    /// Connections are dealt round robin, so nobody else may be connecting meanwhile.
    pub async fn connect_to_shard(&self, shard: usize) -> Client {
        while self.state.connections.get() % self.shards() != shard {
            self.connect().await;
        }
        self.connect().await
    }
}

impl State {
    fn config(&self) -> BrokerConfig {
        let mut settings = self.settings.borrow().clone();
        settings.push(format!("ringmill.shards={}", self.shards.get()));
        BrokerConfig::load(None, &settings).unwrap().config
    }
}
