//! The client, made blocking. What a test does not expect to fail panics, and every call has a deadline.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use ringmill_net::client::requests::{self, LATEST};
use ringmill_net::client::{ClientError, Connection, FetchedRecord, Options, Pending, Producer, Topic, introduce};
use ringmill_net::{Inline, Transport};
use ringmill_security::ClientSecurity;
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::messages::metadata_response::MetadataResponseTopic;
use ringmill_wire::{Api, ErrorCode, Offset, TopicId};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::{DEADLINE, eventually, wait_for};

/// A topic name that no other test has.
pub fn fresh_name() -> String {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    format!("topic{:04}", TAKEN.fetch_add(1, Ordering::Relaxed))
}

/// The properties of a client that logs in with no TLS.
pub fn login(mechanism: &str, user: &str, password: &str) -> String {
    format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism={mechanism}\nsasl.username={user}\nsasl.password={password}\n"
    )
}

/// What those lines come to.
#[track_caller]
pub fn security(properties: &str) -> ClientSecurity {
    ClientSecurity::from_properties(properties.as_bytes(), &|path| std::fs::read(path)).unwrap()
}

/// One connection.
pub struct Client {
    connection: Connection<Transport<TcpStream>>,
    runtime: Runtime,
}

impl Client {
    pub fn try_open(address: SocketAddr) -> Result<Self, ClientError> {
        let mut client = Self::connect(address)?;
        client.run(async |connection| connection.negotiate().await)?;
        Ok(client)
    }

    /// A connection with this client id.
    #[track_caller]
    pub fn named(address: SocketAddr, client_id: &str) -> Self {
        let (runtime, stream) = dial(address).unwrap();
        let options = Options { client_id: client_id.to_owned(), ..Options::default() };
        let mut client = Self { connection: Connection::new(Transport::plain(stream), options), runtime };
        client.run(async |connection| connection.negotiate().await).unwrap();
        client
    }

    /// A connection that is secured as these lines of a client's properties file say.
    pub fn open_as(address: SocketAddr, properties: &str) -> Result<Self, ClientError> {
        let ((runtime, stream), security) = (dial(address)?, security(properties));
        let established = Connection::establish(stream, "localhost", &security, Options::default());
        Ok(Self { connection: within_deadline(&runtime, established)?, runtime })
    }

    /// The same, as a node opens a link: it has made no request but those of its login.
    #[track_caller]
    pub fn introduced(address: SocketAddr, properties: &str) -> Self {
        let ((runtime, stream), security) = (dial(address).unwrap(), security(properties));
        let transport = within_deadline(&runtime, introduce(stream, "localhost", &security, &Inline)).unwrap();
        Self { connection: Connection::new(transport, Options::default()), runtime }
    }

    /// A connection that has said nothing yet.
    pub fn connect(address: SocketAddr) -> Result<Self, ClientError> {
        let (runtime, stream) = dial(address)?;
        Ok(Self { connection: Connection::new(Transport::plain(stream), Options::default()), runtime })
    }

    /// Does anything that a connection can.
    #[track_caller]
    pub fn run<T>(&mut self, work: impl AsyncFnOnce(&mut Connection<Transport<TcpStream>>) -> T) -> T {
        within_deadline(&self.runtime, work(&mut self.connection))
    }

    /// As [`Client::run`], for work that may fail with an error code, and in no other way.
    #[track_caller]
    pub fn attempt<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Connection<Transport<TcpStream>>) -> Result<T, ClientError>,
    ) -> Result<T, ErrorCode> {
        match self.run(work) {
            Ok(value) => Ok(value),
            Err(ClientError::Refused(error)) => Err(error.code),
            Err(error) => panic!("{error}"),
        }
    }

    /// The versions of a request that the broker advertises and the client can send.
    #[track_caller]
    pub fn versions<R: Api>(&self) -> RangeInclusive<i16> {
        self.connection.versions::<R>().unwrap()
    }

    /// The one of those versions that is nearest to `wanted`.
    #[track_caller]
    pub fn version_near<R: Api>(&self, wanted: i16) -> i16 {
        let versions = self.versions::<R>();
        wanted.clamp(*versions.start(), *versions.end())
    }

    #[track_caller]
    pub fn call<R: Api>(&mut self, request: &R) -> R::Response {
        self.run(async |connection| connection.call(request).await).unwrap()
    }

    #[track_caller]
    pub fn call_at<R: Api>(&mut self, version: i16, request: &R) -> R::Response {
        match self.run(async |connection| connection.call_at(version, request).await) {
            Ok(response) => response,
            Err(error) => panic!("v{version}: {error}"),
        }
    }

    /// Queues a request, to leave with the next one that is sent or awaited.
    #[track_caller]
    pub fn enqueue<R: Api>(&mut self, request: &R) -> Pending<R> {
        self.connection.enqueue(request).unwrap()
    }

    #[track_caller]
    pub fn send<R: Api>(&mut self, request: &R) -> Pending<R> {
        self.run(async |connection| connection.send(request).await).unwrap()
    }

    #[track_caller]
    pub fn send_at<R: Api>(&mut self, version: i16, request: &R) -> Pending<R> {
        let pending = self.connection.enqueue_at(version, request).unwrap();
        self.run(async |connection| connection.flush().await).unwrap();
        pending
    }

    /// Sends a request that must wait, and gives it a moment in which to be answered wrongly.
    #[track_caller]
    pub fn park<R: Api>(&mut self, request: &R) -> Pending<R> {
        let pending = self.send(request);
        self.assert_unanswered();
        pending
    }

    /// Gives the oldest request in flight a moment in which to be answered wrongly.
    #[track_caller]
    pub fn assert_unanswered(&mut self) {
        let early = self.run(async |connection| timeout(Duration::from_millis(30), connection.receive_frame()).await);
        assert!(early.is_err(), "the request did not wait: {early:?}");
    }

    #[track_caller]
    pub fn receive<R: Api>(&mut self, pending: Pending<R>) -> R::Response {
        self.run(async |connection| connection.receive(&pending).await).unwrap()
    }

    /// Sends bytes as they are, and returns the next frame, or nothing if the broker closes the connection instead.
    #[track_caller]
    pub fn exchange_raw(&mut self, bytes: &[u8]) -> Option<Bytes> {
        self.connection.enqueue_raw(bytes);
        match self.run(async |connection| connection.receive_frame().await) {
            Ok(frame) => Some(frame),
            Err(ClientError::Closed) => None,
            Err(ClientError::Io(error))
                if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) =>
            {
                None
            }
            Err(error) => panic!("{error}"),
        }
    }

    /// A new topic whose partitions are all served.
    #[track_caller]
    pub fn new_topic(&mut self, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        self.create_topic(&fresh_name(), partitions, configs)
    }

    #[track_caller]
    pub fn create_topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let topic = self.run(async |connection| connection.create_topic(name, partitions, 1, configs).await).unwrap();
        self.wait_until_served(&topic, partitions);
        topic
    }

    /// Deletes a topic, and waits until Metadata agrees.
    #[track_caller]
    pub fn delete_topic(&mut self, topic: &Topic) {
        self.run(async |connection| connection.delete_topic(&topic.name).await).unwrap();
        eventually("the topic is gone", || !self.has_topic(&topic.name));
    }

    #[track_caller]
    pub fn wait_until_served(&mut self, topic: &Topic, partitions: i32) {
        let request = requests::list_offsets(topic, (0..partitions).map(|partition| (partition, LATEST)));
        eventually("the topic's partitions are served", || {
            self.describe(&topic.name).partitions.len() >= partitions as usize
                && self.call(&request).topics[0].partitions.iter().all(|partition| partition.error_code == 0)
        });
    }

    pub(super) fn wait_until_all_served(&mut self) {
        for topic in self.call(&requests::metadata(None)).topics {
            let name = topic.name.unwrap().to_string();
            self.wait_until_served(&Topic { name, id: TopicId(topic.topic_id) }, topic.partitions.len() as i32);
        }
    }

    /// What Metadata says of a topic.
    #[track_caller]
    pub fn describe(&mut self, name: &str) -> MetadataResponseTopic {
        self.call(&requests::metadata(Some(&[name]))).topics.remove(0)
    }

    #[track_caller]
    pub fn has_topic(&mut self, name: &str) -> bool {
        self.describe(name).error_code == 0
    }

    /// Returns once every earlier change to topics shows in Metadata. Changes apply in order, so a new one tells.
    #[track_caller]
    pub fn settle(&mut self) {
        self.new_topic(1, &[]);
    }

    #[track_caller]
    pub fn new_producer(&mut self) -> Producer {
        wait_for("a producer id", || match self.attempt(async |connection| connection.init_producer_id().await) {
            // The broker is still getting a block of ids.
            Err(ErrorCode::CoordinatorLoadInProgress) => None,
            answer => Some(answer.unwrap()),
        })
    }

    #[track_caller]
    pub fn try_produce(&mut self, topic: &Topic, partition: i32, batch: Bytes) -> Result<i64, ErrorCode> {
        self.attempt(async |connection| connection.produce(topic, partition, batch).await).map(|offset| offset.0)
    }

    #[track_caller]
    pub fn produce(&mut self, topic: &Topic, partition: i32, batch: Bytes) -> i64 {
        self.run(async |connection| connection.produce(topic, partition, batch).await).unwrap().0
    }

    #[track_caller]
    pub fn try_fetch(&mut self, topic: &Topic, partition: i32, offset: i64) -> Result<PartitionData, ErrorCode> {
        self.attempt(async |connection| connection.fetch(topic, partition, Offset(offset)).await)
    }

    /// The batches that one Fetch gives.
    #[track_caller]
    pub fn fetch(&mut self, topic: &Topic, partition: i32, offset: i64) -> Bytes {
        self.try_fetch(topic, partition, offset).unwrap().records.unwrap()
    }

    #[track_caller]
    pub fn start_offset(&mut self, topic: &Topic, partition: i32) -> i64 {
        self.run(async |connection| connection.start_offset(topic, partition).await).unwrap().0
    }

    #[track_caller]
    pub fn end_offset(&mut self, topic: &Topic, partition: i32) -> i64 {
        self.run(async |connection| connection.end_offset(topic, partition).await).unwrap().0
    }

    /// The offset and timestamp of the first record dated `time` or later.
    #[track_caller]
    pub fn offset_for_time(&mut self, topic: &Topic, partition: i32, time: i64) -> Option<(i64, i64)> {
        let found = self.run(async |connection| connection.offset_for_time(topic, partition, time).await).unwrap();
        found.map(|(offset, timestamp)| (offset.0, timestamp))
    }

    #[track_caller]
    pub fn read(&mut self, topic: &Topic, partition: i32) -> Vec<FetchedRecord> {
        self.run(async |connection| connection.read_partition(topic, partition).await).unwrap()
    }

    /// The values of a whole partition, whose offsets must run from 0 with no gap.
    #[track_caller]
    pub fn values(&mut self, topic: &Topic, partition: i32) -> Vec<String> {
        let records = self.read(topic, partition);
        assert!(records.iter().map(|record| record.offset.0).eq(0..records.len() as i64), "offsets have a gap");
        records.into_iter().map(|record| String::from_utf8(record.value.unwrap()).unwrap()).collect()
    }
}

#[track_caller]
fn within_deadline<T>(runtime: &Runtime, work: impl Future<Output = T>) -> T {
    match runtime.block_on(async { timeout(DEADLINE, work).await }) {
        Ok(value) => value,
        Err(_) => panic!("the broker did not answer in {DEADLINE:?}"),
    }
}

fn dial(address: SocketAddr) -> std::io::Result<(Runtime, TcpStream)> {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let stream = within_deadline(&runtime, TcpStream::connect(address))?;
    stream.set_nodelay(true)?;
    Ok((runtime, stream))
}
