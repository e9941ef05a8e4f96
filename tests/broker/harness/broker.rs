//! A test's turn with the one broker that may run at a time.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::is_kafka;
use super::node::{MachineLock, Node};

/// Between turns it holds nothing, or the Kafka that tests share because it starts slowly.
static TURN: Mutex<Option<Node>> = Mutex::new(None);

pub(super) type Turn = MutexGuard<'static, Option<Node>>;

/// Waits until no other test of this process runs a node. That is bounded by the deadlines of the tests ahead.
pub(super) fn empty_turn() -> Turn {
    let mut turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    *turn = None;
    turn
}

/// A node, by default of four shards. Dropping this kills it and removes its files.
pub struct Broker {
    turn: Turn,
    shared: bool,
}

impl Broker {
    /// A running broker for a test that neither stops it nor minds other tests' topics.
    pub fn shared() -> Self {
        Self::shared_with(&[])
    }

    /// As [`Broker::shared`], among the tests that ask for the same settings.
    pub fn shared_with(settings: &'static [(&str, &str)]) -> Self {
        if !is_kafka() {
            return Self::start_with(settings);
        }
        let mut turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        turn.take_if(|node| node.shared_for != settings);
        turn.get_or_insert_with(|| {
            let mut node = Node::new(MachineLock::take());
            node.shared_for = settings;
            node.set_all(settings).boot();
            node.end_with_the_test_process();
            node
        });
        Self { turn, shared: true }
    }

    /// A running broker of the test's own.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(settings: &[(&str, &str)]) -> Self {
        let mut broker = Self::stopped();
        broker.set_all(settings).boot();
        broker
    }

    /// A broker of the test's own that has never run.
    pub fn stopped() -> Self {
        let mut turn = empty_turn();
        *turn = Some(Node::new(MachineLock::take()));
        Self { turn, shared: false }
    }

    /// A free port on loopback.
    pub fn free_address() -> std::net::SocketAddr {
        Node::free_address()
    }
}

impl Deref for Broker {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.turn.as_ref().unwrap()
    }
}

impl DerefMut for Broker {
    fn deref_mut(&mut self) -> &mut Node {
        self.turn.as_mut().unwrap()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let mut node = self.turn.take().unwrap();
        if !std::thread::panicking() {
            node.assert_not_dead();
        }
        if self.shared {
            *self.turn = Some(node);
        }
    }
}
