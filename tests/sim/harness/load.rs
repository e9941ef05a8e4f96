//! Idempotent, pipelining producers and tailing consumers that retry through any outage, and the check of their work.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use ringmill_net::client::{ClientError, FetchedRecord, Producer, Topic, requests, unpack};
use ringmill_wire::Offset;
use ringmill_wire::messages::ProduceRequest;

use super::{Broker, Client, KIB, Scenario, Task, idempotent_batch, millis, outcomes, values, waiting_fetch};

const PARTITIONS: i32 = 4;
const PRODUCERS: usize = 3;
const REQUESTS_PER_PRODUCER: usize = 40;
const IN_FLIGHT: usize = 5;
const SEGMENT_BYTES: &str = "32768";
/// A machine that has lost its power says nothing, so only a timeout tells.
const REQUEST_TIMEOUT: Duration = millis(300);

/// Every request has one record for each partition.
pub struct Load {
    shared: Rc<Shared>,
    producers: Vec<Task<()>>,
    consumers: Vec<Task<Vec<FetchedRecord>>>,
}

struct Shared {
    world: Scenario,
    broker: Broker,
    topic: Topic,
    /// Each acknowledged request's value, and its offset in each partition.
    acknowledged: RefCell<Vec<(String, Vec<Offset>)>>,
    retries: Cell<usize>,
}

impl Load {
    pub const REQUESTS: usize = PRODUCERS * REQUESTS_PER_PRODUCER;

    /// Creates a topic with small segments and these configs, and sets the clients going.
    pub async fn start(world: &Scenario, broker: &Broker, configs: &[(&str, &str)]) -> Self {
        let mut client = broker.connect().await;
        let configs = [configs, &[("internal.segment.bytes", SEGMENT_BYTES)]].concat();
        let topic = client.create_topic("load", PARTITIONS, 1, &configs).await.unwrap();
        let (acknowledged, retries) = Default::default();
        let shared = Rc::new(Shared { world: world.clone(), broker: broker.clone(), topic, acknowledged, retries });
        let mut producers = Vec::new();
        for _ in 0..PRODUCERS {
            producers.push(world.spawn(shared.clone().produce(client.init_producer_id().await.unwrap())));
        }
        let consumers = (0..PARTITIONS).map(|partition| world.spawn(shared.clone().consume(partition))).collect();
        Self { shared, producers, consumers }
    }

    pub fn acknowledged(&self) -> usize {
        self.shared.acknowledged.borrow().len()
    }

    /// How many times a client has had to connect again.
    pub fn retries(&self) -> usize {
        self.shared.retries.get()
    }

    /// Waits for the end. Each record must then be where it was acknowledged and where it was seen, and nowhere else.
    pub async fn finish_and_check(self) {
        let Self { shared, producers, consumers } = self;
        Task::join_all(producers).await;
        let (acknowledged, mut client) = (shared.acknowledged.take(), shared.broker.connect().await);
        for (partition, consumer) in consumers.into_iter().enumerate() {
            let log = values(&mut client, &shared.topic, partition as i32).await;
            assert_eq!(log.len(), Self::REQUESTS, "partition {partition} has lost or duplicated records");
            for (value, offsets) in &acknowledged {
                let offset = offsets[partition];
                assert!(log[offset.0 as usize] == *value, "partition {partition} has another record at {offset:?}");
            }
            let seen = consumer.join().await.into_iter().map(|record| record.value.unwrap());
            assert!(
                seen.eq(log.into_iter().map(String::into_bytes)),
                "partition {partition}'s consumer saw another log"
            );
        }
    }
}

impl Shared {
    async fn produce(self: Rc<Self>, producer: Producer) {
        let request = |sequence| {
            // A few are large enough to leave with no copy on the automatic send path.
            let padding = self.world.pick(0..if self.world.pick(0..10) == 0 { 24 * KIB } else { 2 * KIB });
            let value = format!("{}/{sequence}{}", producer.id.0, " ".repeat(padding));
            let batch = idempotent_batch(producer, sequence, &value);
            (value, requests::produce(&self.topic, (0..PARTITIONS).map(|partition| (partition, batch.clone()))))
        };
        let mut unacknowledged = (0..REQUESTS_PER_PRODUCER).map(request).collect();
        self.retry(async |client| self.pipeline(client, &mut unacknowledged).await).await;
    }

    async fn pipeline(&self, client: &mut Client, requests: &mut VecDeque<(String, ProduceRequest)>) -> Option<()> {
        let mut in_flight = VecDeque::new();
        while !requests.is_empty() {
            for (_, request) in requests.iter().take(IN_FLIGHT).skip(in_flight.len()) {
                in_flight.push_back(client.enqueue(request).unwrap());
            }
            let response = self.unless_cut_off(client.receive(&in_flight.pop_front().unwrap())).await?;
            let offsets = outcomes(&response).into_iter().map(|outcome| outcome.expect("no produce is refused"));
            self.acknowledged.borrow_mut().push((requests.pop_front().unwrap().0, offsets.collect()));
        }
        Some(())
    }

    async fn consume(self: Rc<Self>, partition: i32) -> Vec<FetchedRecord> {
        let mut seen = Vec::new();
        self.retry(async |client| {
            while seen.len() < Load::REQUESTS {
                let offset = Offset(seen.len() as i64);
                let fetch = waiting_fetch(&self.topic, partition, offset, REQUEST_TIMEOUT / 2);
                let answer = self.unless_cut_off(client.call(&fetch)).await?.responses.remove(0).partitions.remove(0);
                assert_eq!(answer.error_code, 0, "partition {partition} refused a fetch at {offset:?}");
                unpack(&answer.records.unwrap_or_default(), offset, &mut seen).unwrap();
            }
            Some(())
        })
        .await;
        seen
    }

    /// Gives `work` one new connection after another, until it gets to its end.
    async fn retry(&self, mut work: impl AsyncFnMut(&mut Client) -> Option<()>) {
        while async { work(&mut self.unless_cut_off(self.broker.try_connect()).await?).await }.await.is_none() {
            self.retries.set(self.retries.get() + 1);
            self.world.sleep(millis(self.world.pick(1..20) as u64)).await;
        }
    }

    async fn unless_cut_off<T>(&self, call: impl Future<Output = Result<T, ClientError>>) -> Option<T> {
        match self.world.rt.timeout(REQUEST_TIMEOUT, call).await? {
            Err(ClientError::Io(_) | ClientError::Closed) => None,
            answer => Some(answer.unwrap()),
        }
    }
}
