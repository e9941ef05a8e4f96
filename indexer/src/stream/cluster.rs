//! Connections to the brokers, and the questions that both the admin and the consumer ask.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use ringmill_net::Transport;
use ringmill_net::client::{ClientError, Connection, Options, requests};
use ringmill_wire::Api;
use ringmill_wire::fetch::IsolationLevel;
use ringmill_wire::messages::ListOffsetsRequest;
use ringmill_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::error::check;
use super::layout::{Ids, Layout};
use super::{Offsets, PartitionKey, Settings, StreamError};

/// For a connection with its login, and for any request but a fetch.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a broker has to itself before the next is asked too.
const HEAD_START: Duration = Duration::from_millis(300);
/// The share of a login's session for which its connection is used.
const USED_SESSION: f64 = 0.75;
/// Room for the largest batch that a broker takes by default.
const MAX_RESPONSE_BYTES: usize = 128 << 20;
/// A fetch and a question may go to one broker at once.
const IDLE_PER_BROKER: usize = 2;
/// These have topic ids.
const METADATA_VERSIONS: RangeInclusive<i16> = 10..=13;
/// These have leader epochs.
const LIST_OFFSETS_VERSIONS: RangeInclusive<i16> = 4..=7;

struct Link {
    connection: Connection<Transport<TcpStream>>,
    good_until: Option<Instant>,
}

impl Link {
    async fn call<R: Api>(
        &mut self,
        ours: &RangeInclusive<i16>,
        request: &R,
    ) -> Result<(i16, R::Response), ClientError> {
        let theirs = self.connection.versions::<R>()?;
        let version = ours.clone().rfind(|it| theirs.contains(it)).ok_or(ClientError::Unsupported(R::API_KEY))?;
        Ok((version, self.connection.call_at(version, request).await?))
    }
}

#[derive(Default)]
struct State {
    idle: BTreeMap<Arc<str>, Vec<Link>>,
    brokers: Vec<Arc<str>>,
    turn: usize,
}

/// A connection leaves the pool for the length of a call, so a call that is dropped or fails leaves none half used.
pub(super) struct Cluster {
    pub settings: Settings,
    state: Mutex<State>,
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        Self { settings, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One request to one broker, at the newest of `versions` that it serves, which comes back with the response.
    pub async fn call<R: Api>(
        &self,
        address: &Arc<str>,
        versions: RangeInclusive<i16>,
        request: &R,
        limit: Duration,
    ) -> Result<(i16, R::Response), StreamError> {
        let exchange = async |mut link: Link| {
            let answer = timeout(limit, link.call(&versions, request)).await.map_err(|_| silence(limit))??;
            let mut state = self.state();
            let idle = state.idle.entry(address.clone()).or_default();
            idle.extend((idle.len() < IDLE_PER_BROKER).then_some(link));
            Ok(answer)
        };
        let failure = |error| StreamError::of_client(address, &error);
        let idle = self.state().idle.get_mut(address).and_then(Vec::pop);
        if let Some(link) = idle.filter(|link| link.good_until.is_none_or(|end| Instant::now() < end)) {
            match exchange(link).await {
                // Brokers close idle connections, and every request of ours may be repeated.
                Err(ClientError::Closed) => {}
                Err(ClientError::Io(error)) if error.kind() != std::io::ErrorKind::TimedOut => {}
                answer => return answer.map_err(failure),
            }
        }
        let link = timeout(TIMEOUT, self.connect(address)).await.unwrap_or_else(|_| Err(silence(TIMEOUT)));
        let link = link.map_err(|error| match error {
            ClientError::Closed => StreamError::Unavailable(format!(
                "broker {address} closed the connection at once; check that security.protocol matches its listener"
            )),
            error => failure(error),
        })?;
        exchange(link).await.map_err(failure)
    }

    async fn connect(&self, address: &str) -> Result<Link, ClientError> {
        let start = Instant::now();
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let options = Options { client_id: self.settings.client_id.clone(), max_response_bytes: MAX_RESPONSE_BYTES };
        let connection = Connection::establish(socket, host, &self.settings.security, options).await?;
        let good_until = connection.session_lifetime().and_then(|time| start.checked_add(time.mul_f64(USED_SESSION)));
        Ok(Link { connection, good_until })
    }

    /// The first good answer of any broker. They take turns at being asked first, so that none can mislead for long.
    pub async fn ask_any<T>(&self, ask: impl AsyncFn(Arc<str>) -> Result<T, StreamError>) -> Result<T, StreamError> {
        let mut waiting = self.candidates().into_iter();
        let mut asked = FuturesUnordered::new();
        let mut failure: Option<StreamError> = None;
        loop {
            if let Some(address) = waiting.next() {
                asked.push(ask(address));
            }
            tokio::select! {
                answer = asked.next() => match answer {
                    Some(Ok(answer)) => return Ok(answer),
                    Some(Err(error)) if failure.as_ref().is_none_or(StreamError::is_passing) => failure = Some(error),
                    Some(Err(_)) => {}
                    None => return Err(failure.unwrap_or_else(|| StreamError::Unavailable("no broker is known".into()))),
                },
                () = sleep(HEAD_START), if waiting.len() > 0 => {}
            }
        }
    }

    fn candidates(&self) -> Vec<Arc<str>> {
        let mut state = self.state();
        state.turn = state.turn.wrapping_add(1);
        let mut candidates = state.brokers.clone();
        candidates.rotate_left(state.turn.checked_rem(state.brokers.len()).unwrap_or(0));
        candidates.extend(self.settings.bootstrap.iter().filter(|address| !state.brokers.contains(address)).cloned());
        candidates
    }

    /// One broker's word on the named topics, or on all. It creates none.
    pub async fn layout_at(&self, address: &Arc<str>, names: Option<&[&str]>) -> Result<Layout, StreamError> {
        Layout::new(self.call(address, METADATA_VERSIONS, &requests::metadata(names), TIMEOUT).await?.1)
    }

    /// The named topics, or all. If one of the `known` seems to be gone, every broker is heard.
    pub async fn layout(&self, names: Option<&[&str]>, known: &Ids) -> Result<Layout, StreamError> {
        let mut layout = self.ask_any(async |address| self.layout_at(&address, names).await).await?;
        {
            let mut state = self.state();
            state.brokers.clone_from(&layout.brokers);
            state.idle.retain(|address, _| layout.brokers.contains(address));
        }
        if layout.contradicts(known) {
            let others = join_all(layout.brokers.iter().map(|address| self.layout_at(address, names))).await;
            others.iter().flatten().for_each(|other| layout.reconcile(other, known));
        }
        Ok(layout)
    }

    /// The topics that are known by these ids.
    pub async fn locate(&self, known: &Ids) -> Result<Layout, StreamError> {
        self.layout(Some(&names(known)), known).await
    }

    /// The first or the last offsets of partitions, which `time` chooses, from their leaders.
    pub async fn offsets(
        &self,
        keys: &[PartitionKey],
        time: i64,
        isolation: IsolationLevel,
    ) -> Result<Offsets, StreamError> {
        let known = super::layout::ids(keys);
        let layout = self.locate(&known).await?;
        let mut led: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for key in keys {
            let leader = layout.leader(key)?;
            led.entry(&leader.address).or_default().insert(key, leader.epoch);
        }
        let answers = join_all(led.iter().map(|(address, epochs)| self.offsets_at(address, epochs, time, isolation)));
        let answers: Vec<_> = answers.await.into_iter().collect::<Result<_, _>>()?;
        Ok(answers.into_iter().flatten().collect())
    }

    async fn offsets_at(
        &self,
        address: &Arc<str>,
        epochs: &BTreeMap<&PartitionKey, i32>,
        time: i64,
        isolation: IsolationLevel,
    ) -> Result<Offsets, StreamError> {
        let mut topics: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (key, epoch) in epochs {
            let partition = ListOffsetsPartition::default().with_partition_index(key.partition).with_timestamp(time);
            topics.entry(&key.topic).or_default().push(partition.with_current_leader_epoch(*epoch));
        }
        let topics = topics.into_iter().map(|(name, partitions)| {
            ListOffsetsTopic::default().with_name(requests::topic_name(name)).with_partitions(partitions)
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_isolation_level(isolation as i8)
            .with_topics(topics.collect());
        let (_, response) = self.call(address, LIST_OFFSETS_VERSIONS, &request, TIMEOUT).await?;
        self.confirm_ids(address, &super::layout::ids(epochs.keys().copied())).await?;

        let mut answers = BTreeMap::new();
        for topic in &response.topics {
            answers.extend(topic.partitions.iter().map(|it| ((topic.name.as_str(), it.partition_index), it)));
        }
        let offset = |key: &&PartitionKey| {
            let none = || StreamError::Unavailable(format!("broker {address} gave no offset for {key}"));
            let answer = answers.get(&(&*key.topic, key.partition)).ok_or_else(none)?;
            check(key, answer.error_code)?;
            if answer.offset < 0 { Err(none()) } else { Ok(((*key).clone(), answer.offset)) }
        };
        epochs.keys().map(offset).collect()
    }

    /// After a request that went by name, makes sure that the broker meant the same topics as we did.
    pub async fn confirm_ids(&self, address: &Arc<str>, known: &Ids) -> Result<(), StreamError> {
        let layout = self.layout_at(address, Some(&names(known))).await?;
        let confirmed = known.iter().try_for_each(|(name, id)| layout.incarnation(name, *id).map(drop));
        confirmed.map_err(|error| StreamError::Unavailable(format!("broker {address} says that {error}")))
    }
}

fn names(known: &Ids) -> Vec<&str> {
    known.keys().map(|name| &**name).collect()
}

fn silence(limit: Duration) -> ClientError {
    let cause = format!("no answer came within {} seconds", limit.as_secs());
    ClientError::Io(std::io::Error::new(std::io::ErrorKind::TimedOut, cause))
}
