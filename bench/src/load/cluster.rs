//! Everything but the load itself: finding leaders, and making and deleting the topic.

use std::collections::BTreeMap;
use std::time::Duration;

use ringmill_net::client::{Producer, Topic, requests};
use ringmill_wire::messages::{FindCoordinatorRequest, MetadataResponse, TransactionalId};
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset, TopicId};
use tokio::sync::Mutex;

use super::clock;
use super::dialer::{Broker, Dialer, Opened};
use super::error::{Fault, LoadError};
use super::workload::Workload;

/// The pause before another attempt, and how long leaders are taken on trust.
pub(super) const BACKOFF: Duration = Duration::from_millis(100);

/// The last version that asks for a single key.
const FIND_COORDINATOR_VERSION: i16 = 3;
const TRANSACTION_KEY: i8 = 1;

/// Partitions in rising order, each with its leader's epoch.
pub(super) type Led = Vec<(usize, LeaderEpoch)>;

#[derive(Default)]
struct Known {
    brokers: Vec<String>,
    /// The address and the epoch of each partition's leader.
    leaders: Vec<(String, LeaderEpoch)>,
    asked_ns: u64,
}

/// The cluster under load, and the one topic that the run uses.
pub(super) struct Cluster {
    pub topic: String,
    bootstrap: Vec<String>,
    dialer: Dialer,
    timeout: Duration,
    request_timeout: Duration,
    /// Locked while it is refreshed, so that many producers who lose a leader ask once.
    known: Mutex<Known>,
}

impl Cluster {
    pub fn new(workload: &Workload, dialer: Dialer, topic: String) -> Self {
        let bootstrap = workload.bootstrap_server.split(',').map(|address| address.trim().to_owned()).collect();
        let (timeout, request_timeout) = (workload.timeout, workload.request_timeout());
        Self { topic, bootstrap, dialer, timeout, request_timeout, known: Mutex::default() }
    }

    /// The first contact, which is not retried. It gives facts for the manifest.
    pub async fn describe(&self) -> Result<BTreeMap<String, String>, LoadError> {
        let metadata = self.ask_any(&[], async |broker| Ok(broker.metadata(Some(&[])).await?)).await;
        let bootstrap = self.bootstrap.join(",");
        let metadata = metadata.map_err(|fault| match fault {
            Fault::Unreachable { .. } => LoadError::cannot("reach a broker", fault),
            Fault::Lost(_) | Fault::Unusable(_) => {
                let help = "if the listener has TLS or SASL, give --command-config a file with its security.protocol";
                LoadError::cannot("reach a broker", format_args!("{bootstrap}: {fault}\n  help: {help}"))
            }
            _ => LoadError::cannot("reach a broker", format_args!("{bootstrap}: {fault}")),
        })?;
        let brokers: Vec<_> = addresses(&metadata).into_values().collect();
        let id = metadata.cluster_id.map(|id| id.to_string()).unwrap_or_default();
        let facts = [("cluster_id".to_owned(), id), ("brokers".to_owned(), brokers.join(","))];
        self.known.lock().await.brokers = brokers;
        Ok(facts.into())
    }

    /// Creates the topic, and says whether it is new.
    pub async fn create_topic(&self, workload: &Workload) -> Result<bool, LoadError> {
        let (partitions, replicas) = (workload.partitions as i32, workload.replication_factor.unwrap_or(-1));
        let settings = workload.topic_settings();
        let create =
            async |broker: &mut Broker| Ok(broker.create_topic(&self.topic, partitions, replicas, &settings).await?);
        match self.ask_any(&[], create).await {
            Ok(_) => Ok(true),
            Err(Fault::Refused(error)) if error.code == ErrorCode::TopicAlreadyExists => Ok(false),
            Err(fault) => Err(LoadError::cannot(format_args!("create the topic {}", self.topic), fault)),
        }
    }

    /// Fails unless the topic exists.
    pub async fn find_topic(&self) -> Result<(), LoadError> {
        let found = self.ask_any(&[], async |broker| Ok(broker.topic(&self.topic).await?)).await;
        found.map(drop).map_err(|fault| LoadError::cannot(format_args!("read the topic {}", self.topic), fault))
    }

    pub async fn delete_topic(&self) -> Result<(), Fault> {
        let brokers = self.known.lock().await.brokers.clone();
        self.ask_any(&brokers, async |broker| Ok(broker.delete_topic(&self.topic).await?)).await
    }

    pub async fn new_producer(&self) -> Result<Producer, LoadError> {
        let ask = async || self.ask_any(&[], async |broker| Ok(broker.init_producer_id().await?)).await;
        self.persist("get a producer id", ask).await
    }

    /// Finds the coordinator of a transactional id, and connects to it.
    pub async fn greet_coordinator(&self, id: &TransactionalId) -> Result<Broker, Fault> {
        let request = FindCoordinatorRequest::default().with_key(id.0.clone()).with_key_type(TRANSACTION_KEY);
        let find = async |broker: &mut Broker| Ok(broker.call_at(FIND_COORDINATOR_VERSION, &request).await?);
        let brokers = self.known.lock().await.brokers.clone();
        let found = self.ask_any(&brokers, find).await?;
        check(found.error_code)?;
        self.in_time(self.dialer.greet(&address(&found.host, found.port))).await
    }

    /// The partitions that `wanted` picks, by the address of their leader.
    pub async fn routes(&self, wanted: impl Fn(usize) -> bool) -> Result<BTreeMap<String, Led>, Fault> {
        let mut known = self.known.lock().await;
        if known.leaders.is_empty() || clock::since(known.asked_ns) >= BACKOFF {
            let ask = async |broker: &mut Broker| Ok(broker.metadata(Some(&[&self.topic])).await?);
            let metadata = self.ask_any(&known.brokers, ask).await?;
            let (brokers, mut leaders) = (addresses(&metadata).into_values().collect(), leaders(&metadata)?);
            // Partitions that are added during a run take no part in it.
            if !known.leaders.is_empty() {
                leaders.truncate(known.leaders.len());
            }
            *known = Known { brokers, leaders, asked_ns: clock::now_ns() };
        }
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        for (partition, (leader, epoch)) in known.leaders.iter().enumerate().filter(|(partition, _)| wanted(*partition))
        {
            routes.entry(leader.clone()).or_default().push((partition, *epoch));
        }
        Ok(routes)
    }

    /// The start or the end of every partition. Only leaders answer, so this also waits for a new topic to be ready.
    pub async fn offsets(&self, which: i64) -> Result<Vec<Offset>, LoadError> {
        let topic = Topic { name: self.topic.clone(), id: TopicId::ZERO };
        let list = async || {
            let routes = self.routes(|_| true).await?;
            let mut offsets = vec![None; routes.values().map(Vec::len).sum()];
            for (address, partitions) in routes {
                let request =
                    requests::list_offsets(&topic, partitions.iter().map(|(index, _)| (*index as i32, which)));
                let response = self.ask(&address, &async |broker| Ok(broker.call(&request).await?)).await?;
                for answer in response.topics.iter().flat_map(|topic| &topic.partitions) {
                    check(answer.error_code)?;
                    let offset = offsets.get_mut(answer.partition_index as usize).ok_or(Fault::Malformed)?;
                    *offset = Some(Offset(answer.offset));
                }
            }
            offsets.into_iter().collect::<Option<_>>().ok_or(Fault::Malformed)
        };
        self.persist("list the topic's offsets", list).await
    }

    /// Connects to a leader.
    pub async fn open(&self, address: &str) -> Result<Opened, Fault> {
        self.in_time(self.dialer.open(address)).await
    }

    /// Tries until it works, fails for good, or has taken too long.
    pub async fn persist<T>(&self, what: &str, attempt: impl AsyncFn() -> Result<T, Fault>) -> Result<T, LoadError> {
        let start_ns = clock::now_ns();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(fault) => self.back_off(what, &fault, start_ns).await?,
            }
        }
    }

    /// Pauses before another attempt, unless the fault is for good or nothing has worked for too long.
    pub async fn back_off(&self, what: &str, fault: &Fault, failing_since_ns: u64) -> Result<(), LoadError> {
        if !fault.is_retriable() {
            return Err(LoadError::cannot(what, fault));
        }
        if clock::since(failing_since_ns) >= self.timeout {
            return Err(LoadError::cannot(what, format_args!("{fault} (gave up after {:?})", self.timeout)));
        }
        if !matches!(fault, Fault::SessionEnding) {
            tokio::time::sleep(BACKOFF).await;
        }
        Ok(())
    }

    /// Asks the first broker that answers.
    async fn ask_any<T>(
        &self,
        others: &[String],
        question: impl AsyncFn(&mut Broker) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut outcome = Err(Fault::TimedOut);
        for address in self.bootstrap.iter().chain(others.iter().filter(|other| !self.bootstrap.contains(other))) {
            outcome = self.ask(address, &question).await;
            if matches!(outcome, Ok(_) | Err(Fault::Refused(_) | Fault::Rejected(_))) {
                break;
            }
        }
        outcome
    }

    async fn ask<T>(
        &self,
        address: &str,
        question: &impl AsyncFn(&mut Broker) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.in_time(async { question(&mut self.dialer.greet(address).await?).await }).await
    }

    /// Gives it as long as one request may take.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        tokio::time::timeout(self.request_timeout, work).await.unwrap_or(Err(Fault::TimedOut))
    }
}

/// Turns an error code into a fault.
pub(super) fn check(code: i16) -> Result<(), Fault> {
    if code == 0 { Ok(()) } else { Err(ErrorCode::from_code(code).into()) }
}

fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

fn addresses(metadata: &MetadataResponse) -> BTreeMap<i32, String> {
    metadata.brokers.iter().map(|broker| (broker.node_id.0, address(&broker.host, broker.port))).collect()
}

fn leaders(metadata: &MetadataResponse) -> Result<Vec<(String, LeaderEpoch)>, Fault> {
    let topic = metadata.topics.first().ok_or(Fault::Malformed)?;
    check(topic.error_code)?;
    let (addresses, mut leaders) = (addresses(metadata), vec![None; topic.partitions.len().max(1)]);
    for partition in &topic.partitions {
        let leader = leaders.get_mut(partition.partition_index as usize).ok_or(Fault::Malformed)?;
        *leader =
            addresses.get(&partition.leader_id.0).map(|address| (address.clone(), LeaderEpoch(partition.leader_epoch)));
    }
    leaders.into_iter().collect::<Option<_>>().ok_or(ErrorCode::LeaderNotAvailable.into())
}
