//! How the broker ends: killed under load, or asked to stop.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::signal::Signal;
use ringmill_net::client::{ClientError, Producer, Topic, requests};
use ringmill_wire::messages::ProduceRequest;
use ringmill_wire::{ErrorCode, Offset};

use crate::harness::batches::{batch, sequenced, sized};
use crate::harness::frames::encoded;
use crate::harness::responses::outcomes;
use crate::harness::{Broker, Client, FOREVER_MS, eventually, ringmill_only};

const PARTITIONS: i32 = 4;
const IN_FLIGHT: usize = 5;

/// An idempotent producer that writes the numbers from 0, each to every partition, and retries what is not answered.
struct Load {
    topic: Topic,
    producer: Producer,
    acknowledged: AtomicI32,
}

impl Load {
    fn new(client: &mut Client) -> Self {
        let topic = client.new_topic(PARTITIONS, &[("segment.bytes", "1048576")]);
        Self { topic, producer: client.new_producer(), acknowledged: AtomicI32::new(0) }
    }

    fn acknowledged(&self) -> i32 {
        self.acknowledged.load(Ordering::Relaxed)
    }

    fn value(number: i32) -> String {
        format!("{number} {}", "x".repeat(number as usize * 7919 % 8000))
    }

    fn request(&self, number: i32) -> ProduceRequest {
        let batch = sequenced(self.producer, number, &[&Self::value(number)]);
        let acks = if number % 2 == 0 { -1 } else { 1 };
        requests::produce(&self.topic, (0..PARTITIONS).map(|partition| (partition, batch.clone()))).with_acks(acks)
    }

    /// Writes the numbers below `end`, unless the broker goes away first.
    fn run(&self, client: &mut Client, end: i32) {
        let (mut unsent, mut in_flight) = (self.acknowledged()..end, VecDeque::new());
        loop {
            for number in unsent.by_ref().take(IN_FLIGHT - in_flight.len()) {
                in_flight.push_back(client.enqueue(&self.request(number)));
            }
            let Some(oldest) = in_flight.pop_front() else { return };
            let answers = match client.run(async |connection| connection.receive(&oldest).await) {
                Ok(response) => outcomes(response),
                Err(ClientError::Closed | ClientError::Io(_)) => return,
                Err(error) => panic!("{error}"),
            };
            // A broker that is stopping may say so.
            if answers.contains(&Err(ErrorCode::NotLeaderOrFollower)) {
                return;
            }
            assert_eq!(answers, [Ok(self.acknowledged().into()); PARTITIONS as usize]);
            self.acknowledged.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Ends the broker, with requests in flight, once it has acknowledged `count` more.
    fn interrupt(&self, broker: &mut Broker, count: i32, signal: Signal) -> Option<i32> {
        let (mut client, goal) = (broker.client(), self.acknowledged() + count);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| self.run(&mut client, goal + 5000));
            eventually("the load makes progress", || self.acknowledged() >= goal || writer.is_finished());
            assert!(self.acknowledged() >= goal, "the load ended by itself");
            broker.end_with(signal).code()
        })
    }

    /// Retries what may have been in flight, and then finds each number once, in order.
    fn finish_and_check(&self, client: &mut Client) {
        let end = self.acknowledged() + IN_FLIGHT as i32;
        self.run(client, end);
        for partition in 0..PARTITIONS {
            let values = client.values(&self.topic, partition);
            assert!(values.into_iter().eq((0..end).map(Self::value)), "partition {partition} differs");
        }
    }
}

#[test]
fn after_twenty_kills_under_load_every_acknowledged_record_is_there_exactly_once() {
    ringmill_only!();
    let mut broker = Broker::start();
    let load = Load::new(&mut broker.client());
    for round in 0..20 {
        load.interrupt(&mut broker, 1 + round * 53 % 150, Signal::SIGKILL);
        broker.set("ringmill.append.path", ["auto", "ring", "inline"][round as usize % 3]).boot();
        let mut client = broker.client();
        for partition in 0..PARTITIONS {
            assert!(client.end_offset(&load.topic, partition) >= load.acknowledged().into(), "round {round}");
        }
    }
    load.finish_and_check(&mut broker.client());
}

#[test]
fn sigterm_and_sigint_under_load_exit_0_and_leave_nothing_to_recover() {
    ringmill_only!();
    let mut broker = Broker::start();
    let load = Load::new(&mut broker.client());
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        assert_eq!(load.interrupt(&mut broker, 300, signal), Some(0), "{signal}");
        broker.boot();
        assert!(broker.logged(&["no recovery needed"]), "{signal}");
    }
    load.finish_and_check(&mut broker.client());
}

#[test]
fn no_client_can_hold_up_a_stop() {
    ringmill_only!();
    let mut broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(2, &[]);
    client.produce(&topic, 0, sized(900_000));
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let (mut parked, mut deaf, mut stalled, _idle) =
            (broker.client(), broker.socket(), broker.socket(), broker.socket());
        deaf.write_all(&encoded(12, &requests::fetch(&topic, [(0, Offset(0))])).repeat(100)).unwrap();
        deaf.read_exact(&mut [0; 4]).unwrap();
        stalled.write_all(&encoded(9, &requests::produce(&topic, [(1, batch(&["half"]))]))[..40]).unwrap();
        let _ = parked.park(&requests::fetch(&topic, [(1, Offset(0))]).with_max_wait_ms(FOREVER_MS));

        assert_eq!(broker.end_with(signal).code(), Some(0), "{signal}");
        broker.boot();
        assert!(broker.logged(&["no recovery needed"]), "{signal}");
    }
}
