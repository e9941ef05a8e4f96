//! Raft nodes whose every message and sync is scripted. Whole members are tested with the controller shard, on
//! simulated machines.

mod consensus;
mod formats;

use std::time::Duration;

use raft::prelude::Message as RaftMessage;
use ringmill_wire::{BrokerId, ClusterId, DirectoryId, TopicId, Uuid};

use super::applied::{Applied, Decided};
use super::consensus::Consensus;
use super::{Timing, Write};
use crate::encoding::{decode, encode};
use crate::{Record, Voter};

const CLUSTER: ClusterId = ClusterId(Uuid::from_u128(0xc));
const TIMING: Timing =
    Timing { tick: Duration::from_millis(100), election_ticks: 10, hang_ticks: 50, session: Duration::from_secs(2) };

/// Its Raft id is its number too.
fn voter(number: u64) -> Voter {
    Voter { node: BrokerId(number as i32), directory: DirectoryId(Uuid::from_u128(number.into())), endpoint: None }
}

fn owner(number: u64) -> (BrokerId, DirectoryId) {
    (voter(number).node, voter(number).directory)
}

/// A voter, and what it has synced.
struct Node {
    number: u64,
    consensus: Consensus,
    applied: Applied,
    checkpoint: Vec<u8>,
    appends: Vec<Vec<u8>>,
    is_disk_stalled: bool,
}

impl Node {
    fn sync(&mut self, wants_checkpoint: bool) -> bool {
        match self.consensus.next_write(wants_checkpoint) {
            None => return false,
            Some(Write::Append(append)) => self.appends.push(append),
            Some(Write::Checkpoint(checkpoint)) => (self.checkpoint, self.appends) = (checkpoint, Vec::new()),
        }
        self.consensus.handle_synced();
        true
    }

    /// Does its work, and returns what it sends, as the receivers will read it.
    fn work(&mut self) -> Vec<RaftMessage> {
        let mut sent = self.consensus.advance().unwrap();
        while !self.is_disk_stalled && self.sync(false) {
            sent.extend(self.consensus.advance().unwrap());
        }
        let log = self.consensus.log();
        if log.base().index() > self.applied.index() {
            self.applied = log.base().clone();
        }
        self.applied.apply(log.committed_after(self.applied.index()).unwrap()).unwrap();
        self.consensus.note_applied(&self.applied);
        let as_read = |message: &RaftMessage| {
            self.consensus.report(message, true);
            RaftMessage { from: self.number, to: message.to, ..decode(&encode(message)).unwrap() }
        };
        sent.iter().map(as_read).collect()
    }

    fn restart(&mut self) {
        self.consensus = Consensus::restore(owner(self.number), TIMING, &self.checkpoint, &self.appends).unwrap();
        self.applied = Applied::default();
        self.work();
    }

    fn create(&mut self, name: char) {
        let records = vec![Record::Topic(TopicId(Uuid::from_u128(name.into())), name.into())];
        self.consensus.propose(&Decided { records, receipt: None });
    }

    fn topics(&self) -> String {
        self.applied.image.topics().map(|topic| topic.name()).collect()
    }
}

/// Voters that are numbered from 1.
struct Voters {
    nodes: Vec<Node>,
    /// Messages to or from these are lost.
    cut_off: Vec<u64>,
    /// Every message that has been delivered.
    delivered: Vec<RaftMessage>,
}

impl Voters {
    /// Node 1 leads.
    fn founded(count: u64) -> Self {
        let founding = Applied::founded(CLUSTER, (1..=count).map(voter).collect()).unwrap();
        let node = |number| {
            let consensus = Consensus::begin(owner(number), TIMING, founding.clone());
            let (applied, checkpoint, appends) = Default::default();
            Node { number, consensus, applied, checkpoint, appends, is_disk_stalled: false }
        };
        let mut voters = Self { nodes: (1..=count).map(node).collect(), cut_off: Vec::new(), delivered: Vec::new() };
        voters.settle();
        voters.elect(1);
        voters
    }

    fn node(&mut self, number: u64) -> &mut Node {
        &mut self.nodes[number as usize - 1]
    }

    fn deliver(&mut self, message: RaftMessage) {
        if !self.cut_off.contains(&message.from) && !self.cut_off.contains(&message.to) {
            self.delivered.push(message.clone());
            self.node(message.to).consensus.step(voter(message.from).directory, message).unwrap();
        }
    }

    fn settle(&mut self) {
        loop {
            let sent: Vec<_> = self.nodes.iter_mut().flat_map(Node::work).collect();
            if sent.is_empty() {
                return;
            }
            sent.into_iter().for_each(|message| self.deliver(message));
        }
    }

    /// The others have found their leader gone.
    fn elect(&mut self, number: u64) {
        let followers = self.nodes.iter_mut().filter(|node| !node.consensus.is_leader());
        followers.for_each(|node| node.consensus.forget_leader());
        self.settle();
        self.node(number).consensus.campaign();
        self.settle();
    }

    fn create(&mut self, at: u64, name: char) {
        self.node(at).create(name);
        self.settle();
    }

    fn tick(&mut self, count: usize) {
        for _ in 0..count {
            self.nodes.iter_mut().for_each(|node| _ = node.consensus.tick(node.number.into()));
            self.settle();
        }
    }

    fn leaders(&self) -> Vec<u64> {
        self.nodes.iter().filter(|node| node.consensus.is_leader()).map(|node| node.number).collect()
    }

    fn topics(&self) -> Vec<String> {
        self.nodes.iter().map(Node::topics).collect()
    }
}
