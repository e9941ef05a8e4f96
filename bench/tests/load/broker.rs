//! A node in this process. There is one at a time.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ringmill::{Node, Stopper, host_options};
use ringmill_config::BrokerConfig;
use ringmill_net::client::{Connection, Options, requests};
use ringmill_rt::Host;
use ringmill_wire::Api;
use tempfile::TempDir;

static TURN: Mutex<()> = Mutex::new(());

pub struct Broker {
    pub address: String,
    /// For the next start, beyond those that every one has.
    pub settings: Vec<String>,
    running: Option<(Node, Stopper)>,
    directory: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Broker {
    pub fn start() -> Self {
        let mut broker = Self::stopped();
        broker.resume();
        broker
    }

    /// It has an address at which nothing listens.
    pub fn stopped() -> Self {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // Below the ephemeral range, or a client might take the port during a restart.
        let mut addresses = (20_000 + std::process::id() % 5_000..30_000).map(|port| format!("127.0.0.1:{port}"));
        let address = addresses.find(|address| TcpListener::bind(address).is_ok()).unwrap();
        Self { address, settings: Vec::new(), running: None, directory: TempDir::new().unwrap(), _turn }
    }

    pub fn resume(&mut self) {
        let settings = [
            format!("listeners=PLAINTEXT://{}", self.address),
            format!("log.dirs={}", self.directory.path().display()),
            "ringmill.shards=2".to_owned(),
            "ringmill.cpus=none".to_owned(),
        ];
        let config = BrokerConfig::load(None, &[&settings[..], &self.settings].concat()).unwrap().config;
        let (node, stopper) = Node::start(&Host::uring(host_options(&config)).unwrap(), config).unwrap();
        eventually("the broker is ready", || node.readiness().is_ready());
        self.running = Some((node, stopper));
    }

    pub fn stop(&mut self) {
        if let Some((node, stopper)) = self.running.take() {
            stopper.stop();
            node.join().unwrap();
        }
    }

    /// The first segment of a topic's partition 0.
    pub fn segment(&self, topic: &str) -> PathBuf {
        self.directory.path().join(format!("{topic}-0/{:020}.log", 0))
    }

    pub fn wait_for_records(&self, topic: &str) {
        eventually("records arrive", || fs::metadata(self.segment(topic)).is_ok_and(|file| file.len() > 0));
    }

    pub fn topics(&self) -> Vec<String> {
        let topics = self.call(&requests::metadata(None)).topics;
        topics.into_iter().map(|topic| topic.name.unwrap().0.to_string()).collect()
    }

    pub fn call<R: Api>(&self, request: &R) -> R::Response {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let stream = tokio::net::TcpStream::connect(&self.address).await.unwrap();
            Connection::open(stream, Options::default()).await.unwrap().call(request).await.unwrap()
        })
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop();
    }
}

fn eventually(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
