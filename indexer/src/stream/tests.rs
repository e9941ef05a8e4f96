//! The admin and the consumer against a broker in this process.

use std::net::TcpListener;
use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ringmill::{Node, Stopper, host_options};
use ringmill_config::BrokerConfig;
use ringmill_net::client::{ClientError, Connection, Options, requests};
use ringmill_rt::Host;
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use ringmill_wire::messages::{DeleteRecordsRequest, GroupId, OffsetFetchRequest};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

use super::*;

const TICK: Duration = Duration::from_millis(20);

static TURN: Mutex<()> = Mutex::new(());

/// One node with a plain listener, and another whose logins last a second.
struct Broker {
    plain: String,
    sasl: String,
    running: Option<(Node, Stopper)>,
    runtime: Runtime,
    directory: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Broker {
    fn start() -> Self {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // Below the ephemeral range, or a client might take a port during a restart.
        let addresses = (20_000 + std::process::id() % 5_000..30_000).map(|port| format!("127.0.0.1:{port}"));
        let mut free = addresses.filter(|address| TcpListener::bind(address).is_ok());
        let (plain, sasl) = (free.next().unwrap(), free.next().unwrap());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut broker = Self { plain, sasl, running: None, runtime, directory: TempDir::new().unwrap(), _turn };
        broker.resume();
        broker
    }

    fn resume(&mut self) {
        let jaas = "org.apache.kafka.common.security.plain.PlainLoginModule required user_ann=\"hunter2\";";
        let settings = [
            format!("listeners=PLAINTEXT://{},SASL_PLAINTEXT://{}", self.plain, self.sasl),
            format!("log.dirs={}", self.directory.path().display()),
            format!("listener.name.sasl_plaintext.plain.sasl.jaas.config={jaas}"),
            "sasl.enabled.mechanisms=PLAIN".to_owned(),
            "connections.max.reauth.ms=1000".to_owned(),
            "ringmill.shards=1".to_owned(),
            "ringmill.cpus=none".to_owned(),
        ];
        let config = BrokerConfig::load(None, &settings).unwrap().config;
        let (node, stopper) = Node::start(&Host::uring(host_options(&config)).unwrap(), config).unwrap();
        eventually(|| node.readiness().is_ready().then_some(()));
        self.running = Some((node, stopper));
    }

    fn stop(&mut self) {
        if let Some((node, stopper)) = self.running.take() {
            stopper.stop();
            node.join().unwrap();
        }
    }

    fn settings(&self, more: &[(&str, &str)]) -> Settings {
        Settings::from_properties([("bootstrap.servers", &*self.plain)].iter().chain(more).copied(), "wiki").unwrap()
    }

    fn call<T>(&self, call: impl AsyncFn(&mut Connection<TcpStream>) -> Result<T, ClientError>) -> T {
        let attempt = async || {
            let socket = TcpStream::connect(&self.plain).await?;
            call(&mut Connection::open(socket, Options::default()).await?).await
        };
        eventually(|| self.runtime.block_on(attempt()).ok())
    }

    fn create(&self, name: &str, partitions: i32) -> Vec<PartitionKey> {
        let id = self.call(async |broker| broker.create_topic(name, partitions, 1, &[]).await).id;
        Topic { name: name.into(), id, partitions }.keys().collect()
    }

    fn produce(&self, key: &PartitionKey, records: usize, value: &[u8]) {
        let mut builder = BatchBuilder::default();
        (0..records).for_each(|_| _ = builder.push(crate::time::now(), None, Some(value)));
        let (topic, batch) = (requests::Topic { name: key.topic.to_string(), id: key.id }, builder.finish().freeze());
        self.call(async |broker| broker.produce(&topic, key.partition, batch.clone()).await);
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop();
    }
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(Instant::now() < deadline, "gave up waiting");
        std::thread::sleep(TICK);
    }
}

fn all_at(keys: &[PartitionKey], offset: i64) -> Offsets {
    keys.iter().map(|key| (key.clone(), offset)).collect()
}

/// The next `count` records or more.
fn read(consumer: &mut Consumer, count: usize) -> Vec<(PartitionKey, i64)> {
    let mut records = Vec::new();
    eventually(|| {
        let read =
            consumer.poll(TICK).unwrap().each_record(&mut Offsets::new(), &mut LeaderEpochs::new(), |key, entry| {
                records.push((key.clone(), entry.offset().0));
                ControlFlow::Continue(())
            });
        read.unwrap();
        (records.len() >= count).then_some(())
    });
    records
}

fn offsets(records: Vec<(PartitionKey, i64)>) -> Vec<i64> {
    records.into_iter().map(|(_, offset)| offset).collect()
}

/// The error that ends a consumer which gives no more records.
fn failure(consumer: &mut Consumer) -> StreamError {
    eventually(|| consumer.poll(TICK).inspect(|polled| assert!(polled.is_empty())).err())
}

#[test]
fn batches_larger_than_the_fetch_size_come_from_each_partition_in_turn() {
    let broker = Broker::start();
    let keys = [broker.create("a", 2), broker.create("b", 2)].concat();
    keys.iter().cycle().take(12).for_each(|key| broker.produce(key, 1, &[0; 5_000]));
    let mut consumer =
        Consumer::new(broker.settings(&[("fetch.max.bytes", "100")]), &all_at(&keys, 0), LeaderEpochs::new()).unwrap();

    let in_turn: Vec<_> = (0..3).flat_map(|offset| all_at(&keys, offset)).collect();
    assert_eq!(read(&mut consumer, 12), in_turn);
}

#[test]
fn reading_goes_on_after_a_restart_and_the_outage_is_shown() {
    let mut broker = Broker::start();
    let keys = broker.create("events", 1);
    broker.produce(&keys[0], 3, b"x");
    let mut consumer = Consumer::new(broker.settings(&[]), &all_at(&keys, 1), LeaderEpochs::new()).unwrap();
    assert_eq!(offsets(read(&mut consumer, 2)), [1, 2]);

    broker.stop();
    eventually(|| consumer.last_trouble());
    assert!(consumer.poll(TICK).unwrap().is_empty());
    broker.resume();
    broker.produce(&keys[0], 2, b"x");
    assert_eq!(offsets(read(&mut consumer, 2)), [3, 4]);
    eventually(|| consumer.last_trouble().is_none().then_some(()));
}

#[test]
fn a_position_outside_the_log_is_an_error_that_names_the_range() {
    let broker = Broker::start();
    let keys = broker.create("events", 1);
    broker.produce(&keys[0], 9, b"x");
    let partitions = vec![DeleteRecordsPartition::default().with_offset(5)];
    let topic = DeleteRecordsTopic::default().with_name(requests::topic_name("events")).with_partitions(partitions);
    let request = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000);
    broker.call(async |broker| broker.call(&request).await);

    let from = |offset| {
        failure(&mut Consumer::new(broker.settings(&[]), &all_at(&keys, offset), LeaderEpochs::new()).unwrap())
    };
    assert_eq!(from(2), StreamError::OutOfRange { partition: keys[0].clone(), wanted: 2, earliest: 5, latest: 9 });
    assert_eq!(from(12), StreamError::Truncated { partition: keys[0].clone(), wanted: 12, end: 9 });
}

#[test]
fn a_new_consumer_reads_on_only_if_its_leader_epoch_reaches_its_position() {
    let mut broker = Broker::start();
    let keys = broker.create("events", 1);
    broker.produce(&keys[0], 3, b"x");
    broker.stop();
    broker.resume();
    broker.produce(&keys[0], 3, b"x");
    let from = |offset| Consumer::new(broker.settings(&[]), &all_at(&keys, offset), [(keys[0].clone(), 0)].into());
    assert_eq!(offsets(read(&mut from(3).unwrap(), 3)), [3, 4, 5]);
    assert_eq!(
        failure(&mut from(5).unwrap()),
        StreamError::Truncated { partition: keys[0].clone(), wanted: 5, end: 3 }
    );
}

#[test]
fn a_recreated_topic_is_never_read() {
    let broker = Broker::start();
    let old = broker.create("events", 1);
    broker.call(async |broker| broker.delete_topic("events").await);
    let from_old = || failure(&mut Consumer::new(broker.settings(&[]), &all_at(&old, 0), LeaderEpochs::new()).unwrap());
    assert_eq!(from_old(), StreamError::Missing { topic: "events".into() });

    let new = broker.create("events", 1);
    broker.produce(&new[0], 1, b"x");
    let recreated = StreamError::Recreated { topic: "events".into(), old: old[0].id, new: new[0].id };
    assert_eq!(from_old(), recreated);
    assert_eq!(broker.runtime.block_on(Admin::new(broker.settings(&[])).latest(&old)), Err(recreated));
}

#[test]
fn the_admin_finds_offsets_copies_them_and_creates_no_topic() {
    let broker = Broker::start();
    let keys = broker.create("events", 2);
    keys.iter().for_each(|key| broker.produce(key, 4, b"x"));
    let (admin, runtime) = (Admin::new(broker.settings(&[])), &broker.runtime);
    assert_eq!(runtime.block_on(admin.topic("other")), Err(StreamError::Missing { topic: "other".into() }));
    assert_eq!(runtime.block_on(admin.earliest(&keys)), Ok(all_at(&keys, 0)));
    assert_eq!(runtime.block_on(admin.latest(&keys)), Ok(all_at(&keys, 4)));

    eventually(|| runtime.block_on(admin.commit(&all_at(&keys, 3))).ok());
    let topic = OffsetFetchRequestTopic::default().with_name(requests::topic_name("events"));
    let request = OffsetFetchRequest::default()
        .with_group_id(GroupId(requests::text("ringmill-indexer-wiki")))
        .with_topics(Some(vec![topic.with_partition_indexes(vec![1])]));
    let response = broker.call(async |broker| broker.call_at(7, &request).await);
    assert_eq!(response.topics[0].partitions[0].committed_offset, 3);

    let topics = runtime.block_on(admin.topics(|_| true)).unwrap();
    assert_eq!(topics.iter().flat_map(Topic::keys).collect::<Vec<_>>(), keys);
}

#[test]
fn reading_outlasts_its_logins_and_a_wrong_password_is_final() {
    let broker = Broker::start();
    let keys = broker.create("events", 1);
    let consumer = |password: &str| {
        let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
        let jaas = format!("{module} required username=\"ann\" password=\"{password}\";");
        let properties = [
            ("bootstrap.servers", &*broker.sasl),
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.jaas.config", &jaas),
        ];
        Consumer::new(Settings::from_properties(properties, "wiki").unwrap(), &all_at(&keys, 0), LeaderEpochs::new())
            .unwrap()
    };
    let refusal = failure(&mut consumer("hunter3"));
    assert!(matches!(&refusal, StreamError::Denied(cause) if !cause.contains("hunter")), "{refusal}");

    let (mut consumer, start) = (consumer("hunter2"), Instant::now());
    for offset in (0..).take_while(|_| start.elapsed() < Duration::from_millis(2_500)) {
        broker.produce(&keys[0], 1, b"x");
        assert_eq!(offsets(read(&mut consumer, 1)), [offset]);
    }
}
