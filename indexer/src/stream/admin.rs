//! What a supervisor asks of the brokers.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ringmill_net::client::requests::{self, EARLIEST, LATEST};
use ringmill_wire::TopicId;
use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::{FindCoordinatorRequest, GroupId, OffsetCommitRequest};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::cluster::{Cluster, TIMEOUT};
use super::error::check;
use super::layout::{Ids, TopicLayout, address};
use super::{Offsets, PartitionKey, Settings, StreamError};

/// No new attempt starts after this.
const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
/// These ask about one group.
const FIND_COORDINATOR_VERSIONS: RangeInclusive<i16> = 1..=3;
/// These go by topic name.
const OFFSET_COMMIT_VERSIONS: RangeInclusive<i16> = 5..=8;

/// A topic, as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    /// Its name.
    pub name: Arc<str>,
    /// Its id.
    pub id: TopicId,
    /// How many partitions it has.
    pub partitions: i32,
}

impl Topic {
    /// Its partitions.
    pub fn keys(&self) -> impl Iterator<Item = PartitionKey> + '_ {
        (0..self.partitions).map(|partition| PartitionKey { topic: self.name.clone(), id: self.id, partition })
    }
}

/// Asks about topics and offsets, on a tokio runtime. It creates no topic.
#[derive(Clone)]
pub struct Admin {
    cluster: Arc<Cluster>,
    /// What was reported before, which a broker with stale metadata must not take back.
    seen: Arc<Mutex<BTreeMap<Arc<str>, Topic>>>,
}

impl Admin {
    /// It connects when it is first used.
    pub fn new(settings: Settings) -> Self {
        Self { cluster: Arc::new(Cluster::new(settings)), seen: Arc::default() }
    }

    /// The topic that has this name.
    pub async fn topic(&self, name: &str) -> Result<Topic, StreamError> {
        let name = Arc::<str>::from(name);
        let (asked, mut known) = (name.clone(), self.known());
        known.retain(|known, _| *known == name);
        let layout = self.run(async move |it| it.layout(Some(&[&asked]), &known).await?.topic(&asked).cloned()).await?;
        Ok(self.remember(&name, &layout))
    }

    /// The topics whose names match, in order, leaving out the brokers' own.
    pub async fn topics(&self, matches: impl Fn(&str) -> bool) -> Result<Vec<Topic>, StreamError> {
        let known = self.known();
        let layout = self.run(async move |cluster| cluster.layout(None, &known).await).await?;
        self.seen().retain(|name, _| layout.topics.contains_key(name));
        let mut topics = Vec::new();
        for name in layout.topics.keys().filter(|name| matches(name)) {
            let topic = layout.topic(name)?;
            topics.extend((!topic.is_internal).then(|| self.remember(name, topic)));
        }
        Ok(topics)
    }

    /// The first offset that each partition has.
    pub async fn earliest(&self, keys: &[PartitionKey]) -> Result<Offsets, StreamError> {
        self.offsets(keys.to_vec(), EARLIEST).await
    }

    /// The end of what may be read of each partition: with read_committed, its last stable offset.
    pub async fn latest(&self, keys: &[PartitionKey]) -> Result<Offsets, StreamError> {
        self.offsets(keys.to_vec(), LATEST).await
    }

    /// Copies offsets to the consumer group, for tools that watch its lag.
    pub async fn commit(&self, offsets: &Offsets) -> Result<(), StreamError> {
        if offsets.is_empty() {
            return Ok(());
        }
        let request = commit_request(&self.cluster.settings.group_id, offsets);
        self.run(async move |cluster| commit(cluster, &request).await).await
    }

    async fn offsets(&self, keys: Vec<PartitionKey>, time: i64) -> Result<Offsets, StreamError> {
        if keys.is_empty() {
            return Ok(Offsets::new());
        }
        self.run(async move |cluster| cluster.offsets(&keys, time, cluster.settings.isolation).await).await
    }

    fn seen(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, Topic>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn known(&self) -> Ids {
        self.seen().values().map(|topic| (topic.name.clone(), topic.id)).collect()
    }

    fn remember(&self, name: &Arc<str>, layout: &TopicLayout) -> Topic {
        let mut seen = self.seen();
        let before = seen.get(name).filter(|topic| topic.id == layout.id).map_or(0, |topic| topic.partitions);
        let partitions = i32::try_from(layout.leaders.len()).unwrap_or(i32::MAX).max(before);
        let topic = Topic { name: name.clone(), id: layout.id, partitions };
        seen.insert(name.clone(), topic.clone());
        topic
    }

    /// Tries until it works or patience ends. A login may block, so this takes a thread, until the future is dropped.
    async fn run<T: Send + 'static>(
        &self,
        attempt: impl AsyncFn(&Cluster) -> Result<T, StreamError> + Send + 'static,
    ) -> Result<T, StreamError> {
        let (cluster, runtime) = (self.cluster.clone(), Handle::current());
        let (_wanted, dropped) = oneshot::channel::<()>();
        let stopped = || StreamError::Unavailable("the request to the brokers was given up".to_owned());
        let outcome = tokio::task::spawn_blocking(move || {
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    _ = dropped => Err(stopped()),
                    outcome = retry(&cluster, attempt) => outcome,
                }
            })
        });
        outcome.await.unwrap_or_else(|_| Err(stopped()))
    }
}

async fn retry<T>(
    cluster: &Cluster,
    attempt: impl AsyncFn(&Cluster) -> Result<T, StreamError>,
) -> Result<T, StreamError> {
    let (start, mut backoff) = (Instant::now(), FIRST_BACKOFF);
    loop {
        match attempt(cluster).await {
            Err(error) if error.is_passing() && start.elapsed() + backoff < PATIENCE => {
                tokio::time::sleep(backoff).await
            }
            outcome => return outcome,
        }
        backoff *= 2;
    }
}

fn commit_request(group: &str, offsets: &Offsets) -> OffsetCommitRequest {
    let mut topics: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (key, offset) in offsets {
        let partition = OffsetCommitRequestPartition::default().with_partition_index(key.partition);
        topics.entry(&key.topic).or_default().push(partition.with_committed_offset(*offset));
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        OffsetCommitRequestTopic::default().with_name(requests::topic_name(name)).with_partitions(partitions)
    });
    OffsetCommitRequest::default().with_group_id(GroupId(requests::text(group))).with_topics(topics.collect())
}

async fn commit(cluster: &Cluster, request: &OffsetCommitRequest) -> Result<(), StreamError> {
    let group = format!("group {}", cluster.settings.group_id);
    let find = FindCoordinatorRequest::default().with_key(request.group_id.0.clone());
    let (_, found) =
        cluster.ask_any(async |broker| cluster.call(&broker, FIND_COORDINATOR_VERSIONS, &find, TIMEOUT).await).await?;
    check(&group, found.error_code)?;
    let (_, response) =
        cluster.call(&address(&found.host, found.port), OFFSET_COMMIT_VERSIONS, request, TIMEOUT).await?;
    response.topics.iter().flat_map(|topic| &topic.partitions).try_for_each(|it| check(&group, it.error_code))
}
