//! Where the routes get their figures. All threads are asked at once, and none is waited for long.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures_util::future::{join, join_all};
use ringmill_cluster::{Image, Partition};
use ringmill_observe::Counters;
use ringmill_rt::ShardId;
use ringmill_shard::{
    ClusterReport, GroupScope, GroupsReport, Moment, Observer, ReplicaReport, ShardReport, TraceReport, Traffic,
};
use ringmill_wire::{BrokerId, PartitionId, TopicId};
use rustc_hash::FxHashMap;
use tokio::time::timeout;

use super::census::Census;
use super::latest::{Answer, Latest};
use crate::Readiness;

pub(super) const PATIENCE: Duration = Duration::from_millis(250);
/// Longer than a silent broker is waited for.
const GROUPS_PATIENCE: Duration = Duration::from_secs(3);
const GROUPS_LIFETIME: Duration = Duration::from_secs(2);
/// Where gathering them outlasts the patience, each caller is given what the one before has asked for.
const GROUPS_OLDEST: Duration = Duration::from_secs(15);
const LAG_METRICS_LIFETIME: Duration = Duration::from_secs(5);
/// A wall clock that is further than this from where it should be has been set.
const CLOCK_TOLERANCE_MS: f64 = 20.0;

pub(super) struct Source {
    pub(super) node_id: BrokerId,
    pub(super) readiness: Readiness,
    pub(super) started: Instant,
    pub(super) started_unix_ms: f64,
    observer: Observer,
    shards: Vec<Latest<ShardReport>>,
    traces: Vec<Latest<TraceReport>>,
    controller_trace: Latest<TraceReport>,
    cluster: Latest<ClusterReport>,
    own_groups: Latest<GroupsReport>,
    all_groups: Latest<GroupsReport>,
    census: Mutex<Arc<Census>>,
    clock: Mutex<Option<Moment>>,
}

/// By shard. One that has never answered has nothing.
pub(super) struct Shards(pub(super) Vec<Option<Answer<ShardReport>>>);

impl Shards {
    pub(super) fn reports(&self) -> impl Iterator<Item = &ShardReport> {
        self.0.iter().flatten().map(|answer| &*answer.value)
    }

    pub(super) fn counters(&self) -> Counters {
        let mut sum = Counters::default();
        self.reports().for_each(|report| sum.add(&report.counters));
        sum
    }

    pub(super) fn traffic_by_topic(&self) -> FxHashMap<TopicId, Traffic> {
        let mut sums = FxHashMap::<TopicId, Traffic>::default();
        for (topic, traffic) in self.reports().flat_map(|report| &report.topics) {
            let sum = sums.entry(*topic).or_default();
            *sum = *sum + *traffic;
        }
        sums
    }
}

/// What every thread has kept.
pub(super) struct Traces {
    /// The controller's thread has no shard number.
    pub(super) threads: Vec<(Option<usize>, Arc<TraceReport>)>,
    pub(super) stale_shards: Vec<usize>,
    pub(super) now: ringmill_rt::Instant,
    /// Gives an instant the same wall time in one answer after another.
    pub(super) clock: Moment,
}

impl Source {
    pub(super) fn new(node_id: BrokerId, readiness: Readiness, observer: Observer) -> Self {
        fn fresh<T: Send + Sync + 'static>() -> Latest<T> {
            Latest::new(Duration::ZERO, PATIENCE)
        }
        Self {
            node_id,
            readiness,
            started: Instant::now(),
            started_unix_ms: now_unix_ms(),
            shards: (0..observer.shard_count()).map(|_| fresh()).collect(),
            traces: (0..observer.shard_count()).map(|_| fresh()).collect(),
            controller_trace: fresh(),
            cluster: fresh(),
            own_groups: Latest::new(LAG_METRICS_LIFETIME, PATIENCE),
            all_groups: Latest::new(GROUPS_LIFETIME, GROUPS_PATIENCE),
            census: Mutex::default(),
            clock: Mutex::default(),
            observer,
        }
    }

    pub(super) fn shard_count(&self) -> usize {
        self.shards.len()
    }

    pub(super) async fn shards(&self) -> Shards {
        let answers = self.shards.iter().enumerate().map(|(id, latest)| {
            let observer = self.observer.clone();
            latest.get(async move { observer.shard(ShardId(id)).await })
        });
        Shards(join_all(answers).await)
    }

    pub(super) async fn cluster(&self) -> Option<Answer<ClusterReport>> {
        let observer = self.observer.clone();
        self.cluster.get(async move { observer.cluster().await }).await
    }

    /// Counts anew only if the image has changed. Comparing images skips whatever they share.
    pub(super) fn census(&self, image: &Image) -> Arc<Census> {
        let mut census = self.census.lock().unwrap_or_else(PoisonError::into_inner);
        if census.image != *image {
            *census = Arc::new(Census::of(image));
        }
        census.clone()
    }

    /// `None` if no thread has ever answered.
    pub(super) async fn traces(&self) -> Option<Traces> {
        let shards = self.traces.iter().enumerate().map(|(id, latest)| {
            let observer = self.observer.clone();
            latest.get(async move { observer.trace(ShardId(id)).await })
        });
        let observer = self.observer.clone();
        let controller = self.controller_trace.get(async move { observer.controller_trace().await });
        let (shards, controller) = join(join_all(shards), controller).await;

        let stale_shards = (0..shards.len()).filter(|id| shards[*id].as_ref().is_none_or(|it| it.is_stale)).collect();
        let threads = (0..).map(Some).zip(shards).chain([(None, controller)]);
        let threads: Vec<_> = threads.filter_map(|(shard, answer)| Some((shard, answer?.value))).collect();
        let now = threads.iter().map(|(_, report)| report.at).max_by_key(|at| at.instant)?;
        let mut clock = self.clock.lock().unwrap_or_else(PoisonError::into_inner);
        clock.take_if(|clock| (clock.unix_ms_at(now.instant) - now.unix_ms as f64).abs() > CLOCK_TOLERANCE_MS);
        Some(Traces { threads, stale_shards, now: now.instant, clock: *clock.get_or_insert(now) })
    }

    /// The shard that holds this node's replica, if it has one.
    pub(super) fn shard_of(&self, partition: &Partition) -> Option<usize> {
        let is_here = !self.shards.is_empty() && partition.replicas.contains(&self.node_id);
        is_here.then(|| partition.slot.shard(self.shards.len()))
    }

    /// This node's replicas of some partitions, but for those whose shards do not answer in time.
    pub(super) async fn replicas(
        &self,
        partitions: &[(PartitionId, &Partition)],
        patience: Duration,
    ) -> FxHashMap<PartitionId, ReplicaReport> {
        let mut wanted = vec![Vec::new(); self.shards.len()];
        for (id, partition) in partitions {
            if let Some(shard) = self.shard_of(partition) {
                wanted[shard].push(*id);
            }
        }
        let wanted = wanted.into_iter().enumerate().filter(|(_, ids)| !ids.is_empty());
        let answers = wanted.map(|(shard, ids)| timeout(patience, self.observer.replicas(ShardId(shard), Some(ids))));
        let answers = join_all(answers).await.into_iter().filter_map(|answer| answer.ok()?);
        answers.flatten().map(|replica| (replica.id, replica)).collect()
    }

    /// The groups that this node coordinates. While a broker is silent, these are the ones of the call before.
    pub(super) async fn own_groups(&self) -> Option<Arc<GroupsReport>> {
        let observer = self.observer.clone();
        Some(self.own_groups.get(async move { observer.groups(GroupScope::Node).await }).await?.value)
    }

    pub(super) async fn all_groups(&self) -> Option<Arc<GroupsReport>> {
        let observer = self.observer.clone();
        let answer = self.all_groups.get(async move { observer.groups(GroupScope::Cluster).await }).await?;
        (self.all_groups.age()? < GROUPS_OLDEST).then_some(answer.value)
    }

    pub(super) async fn group(&self, id: &str) -> Option<GroupsReport> {
        timeout(GROUPS_PATIENCE, self.observer.groups(GroupScope::Group(id.to_owned()))).await.ok()?
    }
}

pub(super) fn now_unix_ms() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64() * 1e3
}
