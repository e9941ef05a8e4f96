//! A node in this process.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use ringmill::{Node, Stopper, host_options};
use ringmill_config::BrokerConfig;
use ringmill_rt::Host;
use tempfile::TempDir;

use super::wait::eventually;

const SETTINGS: &[&str] = &[
    "ringmill.shards=1",
    "ringmill.cpus=none",
    "broker.session.timeout.ms=600000",
    "offsets.topic.replication.factor=1",
    "offsets.topic.num.partitions=1",
    "transaction.state.log.replication.factor=1",
    "transaction.state.log.min.isr=1",
    "transaction.state.log.num.partitions=1",
    "log.cleaner.backoff.ms=50",
];

pub struct Broker {
    pub address: String,
    settings: Vec<String>,
    running: Mutex<Option<(Node, Stopper)>>,
    _directory: TempDir,
}

impl Broker {
    /// The one that tests share. It stops when no test holds it, so that its files are removed.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Broker>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let broker = shared.upgrade().unwrap_or_else(|| Self::own(&[]));
        *shared = Arc::downgrade(&broker);
        broker
    }

    /// One that a test may stop, or set up in its own way. `settings` override the usual ones.
    pub fn own(settings: &[String]) -> Arc<Self> {
        let (address, directory) = (free_address(), TempDir::new().unwrap());
        let places = [format!("listeners=PLAINTEXT://{address}"), format!("log.dirs={}", directory.path().display())];
        let usual = SETTINGS.iter().map(|setting| setting.to_string());
        let settings = usual.chain(places).chain(settings.iter().cloned()).collect();
        let broker = Self { address, settings, running: Mutex::new(None), _directory: directory };
        broker.start();
        Arc::new(broker)
    }

    pub fn start(&self) {
        let config = BrokerConfig::load(None, &self.settings).unwrap().config;
        let (node, stopper) = Node::start(&Host::uring(host_options(&config)).unwrap(), config).unwrap();
        eventually("the broker is ready", || node.readiness().is_ready());
        *self.running.lock().unwrap() = Some((node, stopper));
    }

    pub fn stop(&self) {
        if let Some((node, stopper)) = self.running.lock().unwrap().take() {
            stopper.stop();
            node.join().unwrap();
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Below the ephemeral range, or a client might take the port during a restart. No two calls give the same.
pub fn free_address() -> String {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let port = |_| 10_000 + (std::process::id() * 100 + TRIED.fetch_add(1, Ordering::Relaxed)) % 10_000;
    let mut addresses = (0..10_000).map(port).map(|port| format!("127.0.0.1:{port}"));
    addresses.find(|address| TcpListener::bind(address).is_ok()).unwrap()
}
