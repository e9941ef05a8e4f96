//! Idempotent producers that write without a pause, follow the leader, and retry what is not acknowledged.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use ringmill_net::client::{ClientError, Producer, Topic, requests};
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::ProduceRequest;

use crate::harness::batches::sequenced;
use crate::harness::responses::outcomes;
use crate::harness::{Client, Cluster, eventually};

pub const ACKS_ALL: i16 = -1;
const IN_FLIGHT: usize = 5;
/// How many records show that a partition takes writes.
const PROGRESS: i32 = 200;
const BACKOFF: Duration = Duration::from_millis(10);
const RETRIABLE: [ErrorCode; 4] = [
    ErrorCode::NotLeaderOrFollower,
    ErrorCode::NotEnoughReplicas,
    ErrorCode::NotEnoughReplicasAfterAppend,
    ErrorCode::RequestTimedOut,
];

/// A thread for each partition of a new topic, which writes the numbers from 0. Each must get its own as its offset.
pub struct Load {
    topic: Topic,
    writers: Vec<(Arc<Writer>, JoinHandle<()>)>,
}

impl Load {
    /// Returns once every partition takes writes.
    #[track_caller]
    pub fn start(cluster: &Cluster, topic: &Topic, acks: i16) -> Self {
        let start = |partition| {
            let writer = Arc::new(Writer {
                addresses: cluster.addresses(),
                topic: topic.clone(),
                partition,
                producer: cluster.client().new_producer(),
                acks,
                acknowledged: AtomicI32::new(0),
                end: AtomicI32::new(i32::MAX),
            });
            (writer.clone(), std::thread::spawn(move || writer.run()))
        };
        let partitions = 0..cluster.roles(&topic.name).len() as i32;
        let load = Self { topic: topic.clone(), writers: partitions.map(start).collect() };
        load.wait_for_progress();
        load
    }

    #[track_caller]
    pub fn wait_for_progress(&self) {
        let goals: Vec<_> = self.writers.iter().map(|(writer, _)| writer.acknowledged() + PROGRESS).collect();
        for ((writer, thread), goal) in self.writers.iter().zip(goals) {
            let what = format!("partition {} takes writes", writer.partition);
            eventually(&what, || writer.acknowledged() >= goal || thread.is_finished());
            assert!(!thread.is_finished(), "the writer of partition {} failed", writer.partition);
        }
    }

    /// Ends the writing, and finds every number once, in order.
    #[track_caller]
    pub fn finish_and_check(mut self, cluster: &Cluster) {
        for (writer, _) in &self.writers {
            writer.end.store(writer.acknowledged() + PROGRESS, Ordering::Relaxed);
        }
        eventually("the writers end", || self.writers.iter().all(|(_, thread)| thread.is_finished()));
        for (writer, thread) in std::mem::take(&mut self.writers) {
            let (partition, count) = (writer.partition, writer.acknowledged());
            assert!(thread.join().is_ok(), "the writer of partition {partition} failed");
            // With acks=1 the last records are acknowledged before they can be read.
            let mut leader = cluster.leader(&self.topic, partition);
            eventually("all records can be read", || leader.end_offset(&self.topic, partition) >= count.into());
            let values = leader.values(&self.topic, partition);
            assert!(values.into_iter().eq((0..count).map(value)), "partition {partition} differs");
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.writers.iter().for_each(|(writer, _)| writer.end.store(0, Ordering::Relaxed));
    }
}

fn value(number: i32) -> String {
    format!("{number} {}", "x".repeat(number as usize * 7919 % 2000))
}

struct Writer {
    addresses: BTreeMap<i32, SocketAddr>,
    topic: Topic,
    partition: i32,
    producer: Producer,
    acks: i16,
    acknowledged: AtomicI32,
    /// The first number that is not to be sent anew.
    end: AtomicI32,
}

impl Writer {
    fn acknowledged(&self) -> i32 {
        self.acknowledged.load(Ordering::Relaxed)
    }

    fn end(&self) -> i32 {
        self.end.load(Ordering::Relaxed)
    }

    fn run(&self) {
        for informant in self.addresses.values().cycle().take_while(|_| self.acknowledged() < self.end()) {
            if let Some(mut leader) = self.find_leader(*informant) {
                self.write(&mut leader);
            }
            std::thread::sleep(BACKOFF);
        }
    }

    fn find_leader(&self, informant: SocketAddr) -> Option<Client> {
        let mut client = Client::try_open(informant).ok()?;
        let metadata = client.run(async |connection| connection.metadata(Some(&[&self.topic.name])).await).ok()?;
        let partition = metadata.topics[0].partitions.iter().find(|one| one.partition_index == self.partition)?;
        Client::try_open(*self.addresses.get(&partition.leader_id.0)?).ok()
    }

    /// Writes until the end, or the first failure.
    fn write(&self, leader: &mut Client) {
        let (mut next, mut in_flight) = (self.acknowledged(), VecDeque::new());
        loop {
            // A partition takes any sequence from a producer that it does not know, so nothing may overtake the first.
            let window = if self.acknowledged() == 0 { 1 } else { IN_FLIGHT };
            while in_flight.len() < window && next < self.end() {
                in_flight.push_back(leader.enqueue(&self.request(next)));
                next += 1;
            }
            let Some(oldest) = in_flight.pop_front() else { return };
            let outcome = match leader.run(async |connection| connection.receive(&oldest).await) {
                Ok(response) => outcomes(response)[0],
                Err(ClientError::Closed | ClientError::Io(_)) => return,
                Err(error) => panic!("{error}"),
            };
            if outcome.is_err_and(|error| RETRIABLE.contains(&error)) {
                return;
            }
            assert_eq!(outcome, Ok(self.acknowledged().into()), "partition {}", self.partition);
            self.acknowledged.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn request(&self, number: i32) -> ProduceRequest {
        let batch = sequenced(self.producer, number, &[&value(number)]);
        requests::produce(&self.topic, [(self.partition, batch)]).with_acks(self.acks)
    }
}
