//! One machine, and the node on it across its restarts.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;

use futures_lite::future;
use ringmill::{Node, NodeError, Stopper};
use ringmill_config::BrokerConfig;
use ringmill_net::client::{ClientError, Connection, Options};
use ringmill_rt::sim::SimMachine;
use ringmill_rt::{Stream, ThreadOptions};

use super::Scenario;

const PORT: u16 = 9092;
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
    pub machine: SimMachine,
    world: Scenario,
    state: Rc<State>,
}

struct State {
    settings: Vec<String>,
    shards: Cell<usize>,
    running: RefCell<Option<(Node, Stopper)>>,
    /// Since the last start.
    connections: Cell<usize>,
}

impl Broker {
    pub(super) fn new(world: &Scenario, number: u8, shards: usize, overrides: &[&str]) -> Self {
        let seed = world.sim.seed() as usize;
        let mut settings = vec![
            format!("node.id={number}"),
            // The scenarios date their records in 1970.
            "log.retention.ms=-1".to_owned(),
            format!("listeners=PLAINTEXT://:{PORT}"),
            "log.dirs=/data/ringmill".to_owned(),
            format!("ringmill.append.path={}", APPEND_PATHS[seed % APPEND_PATHS.len()]),
            format!("ringmill.send.path={}", SEND_PATHS[seed % SEND_PATHS.len()]),
        ];
        settings.extend(overrides.iter().map(ToString::to_string));
        let state = State { settings, shards: shards.into(), running: None.into(), connections: 0.into() };
        let options = ringmill::host_options(&state.config());
        let machine = world.sim.machine(&format!("broker-{number}"), [10, 0, 0, number], options);
        Self { machine, world: world.clone(), state: Rc::new(state) }
    }

    pub fn shards(&self) -> usize {
        self.state.shards.get()
    }

    /// It holds from the next start on.
    pub fn set_shards(&self, shards: usize) {
        self.state.shards.set(shards);
    }

    /// Starts the node, and waits until it is ready.
    pub async fn start(&self) {
        assert!(self.start_unless_killed().await, "the machine died while the node started");
    }

    /// False if the machine dies before the node is ready.
    pub async fn start_unless_killed(&self) -> bool {
        let (host, config, deaths) = (self.machine.host(), self.state.config(), self.machine.deaths());
        // On a thread of the node's own machine, as a death unwinds whoever made the file operation.
        let main = async move |_| Node::start(&host, config);
        let main = self.machine.host().spawn(ThreadOptions::named("main"), main).unwrap();
        if !self.until_or_death(deaths, "the node starts", || main.is_finished()).await {
            return false;
        }
        let (node, stopper) = main.join().unwrap();
        let is_settled = || node.readiness().is_ready() || node.is_finished();
        if !self.until_or_death(deaths, "the node is ready", is_settled).await {
            return false;
        }
        assert!(!node.is_finished(), "the node did not start: {:?}", node.join());
        self.state.running.replace(Some((node, stopper)));
        self.state.connections.set(0);
        true
    }

    /// Stops the node cleanly. It never returns if the machine dies first.
    pub async fn stop(&self) -> Result<(), NodeError> {
        let (deaths, (node, stopper)) = (self.machine.deaths(), self.state.running.take().expect("the node runs"));
        stopper.stop();
        if !self.until_or_death(deaths, "the node stops", || node.is_finished()).await {
            future::pending::<()>().await;
        }
        node.join()
    }

    async fn until_or_death(&self, deaths: u64, what: &str, condition: impl Fn() -> bool) -> bool {
        self.world.until(what, || self.machine.deaths() > deaths || condition()).await;
        self.machine.deaths() == deaths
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
        let mut settings = self.settings.clone();
        settings.push(format!("ringmill.shards={}", self.shards.get()));
        BrokerConfig::load(None, &settings).unwrap().config
    }
}
