//! Builds a cluster of some size, and counts what each kind of work costs it.

use std::fmt;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use ringmill_net::client::{Topic, requests};
use ringmill_rt::sim::DiskCall;
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::{BrokerId, Offset};

use super::tally::{Counters, Tally};
use crate::harness::{Client, Cluster, ClusterClient, NodePlan, Roles, Scenario, outcomes, reassign, secs};

/// Every periodic job runs at least this often, so that a minute holds many rounds of each.
const PERIOD: Duration = secs(5);
const SETTINGS: &[&str] = &[
    "log.flush.offset.checkpoint.interval.ms=5000",
    "log.retention.check.interval.ms=5000",
    "log.cleaner.backoff.ms=5000",
    "producer.id.expiration.ms=5000",
    "leader.imbalance.check.interval.seconds=5",
    // Fifty years, so that every record waits for its age and none reaches it.
    "log.retention.ms=1576800000000",
    // So that the requests go on paying for a hop between shards.
    "ringmill.move.interval.ms=-1",
];
/// The work that an action leaves to the periodic jobs is part of its cost.
const AFTERMATH: Duration = PERIOD.saturating_mul(4);
const MAX_TOPIC_PARTITIONS: usize = 10_000;
/// One partition in so many holds a record.
const FILL_STEP: usize = 10;
const LEADER: BrokerId = BrokerId(1);

#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// Each has a replica of every partition.
    pub nodes: usize,
    pub shards: usize,
    pub partitions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    IdleMinute,
    /// With acks=all, to one partition of another shard than the connection's.
    Produce,
    /// The same way.
    Fetch,
    /// Of a topic of one partition.
    ConfigChange,
    /// One partition of the largest topic loses a replica, and gets it back into its ISR.
    ReplicaMove,
    /// One such partition is produced to, and a follower that cannot write it leaves the ISR.
    IsrChange,
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::IdleMinute => "idle minute",
            Self::Produce => "produce",
            Self::Fetch => "fetch",
            Self::ConfigChange => "config change",
            Self::ReplicaMove => "replica out and in",
            Self::IsrChange => "ISR change",
        })
    }
}

/// Each row but the idle one is for one action, less what the nodes would have done idly meanwhile.
pub struct Costs {
    pub size: Size,
    pub rows: Vec<(Row, Tally)>,
}

impl Costs {
    pub fn count(size: Size, requests: usize, changes: usize) -> Self {
        let rows = Counters::run(async move |world, counters| {
            let stage = Stage::build(&world, size, counters).await;
            let mut rows = vec![(Row::IdleMinute, stage.idle_minute)];
            rows.extend(stage.requests(requests).await);
            rows.push((Row::ConfigChange, stage.config_changes(changes).await));
            if size.nodes > 1 {
                rows.push((Row::ReplicaMove, stage.replica_moves(changes).await));
                rows.push((Row::IsrChange, stage.isr_changes(changes).await));
            }
            rows
        });
        Self { size, rows }
    }

    pub fn of(&self, row: Row) -> Tally {
        self.rows.iter().find(|(found, _)| *found == row).unwrap().1
    }
}

fn record() -> Bytes {
    BatchBuilder::default().push(1_600_000_000_000, Some(b"key"), Some(&[7; 100])).finish().freeze()
}

struct Stage {
    cluster: Cluster,
    counters: Rc<Counters>,
    /// One of the topics that share the partitions equally.
    topic: Topic,
    /// Its empty partitions that [`LEADER`] leads.
    led: Vec<i32>,
    idle_minute: Tally,
}

impl Stage {
    async fn build(world: &Scenario, size: Size, counters: Rc<Counters>) -> Self {
        let cluster = Cluster::stopped(world, &vec![NodePlan::new(Roles::Combined, size.shards); size.nodes], SETTINGS);
        cluster.start().await;
        let (mut client, mut topics) = (cluster.client(), Vec::new());
        client.timeout = secs(100);
        client.create_topic("small", 1, size.nodes as i16, &[]).await;
        let count = size.partitions.div_ceil(MAX_TOPIC_PARTITIONS).max(2);
        let partitions = (size.partitions / count) as i32;
        for (number, policy) in (0..count).zip(["delete", "compact"].into_iter().cycle()) {
            let (name, configs) = (format!("bulk{number}"), [("cleanup.policy", policy)]);
            topics.push(client.create_topic(&name, partitions, size.nodes as i16, &configs).await);
        }
        until_quiet(&cluster).await;
        for topic in &topics {
            fill(&cluster, &mut client, topic, partitions).await;
        }
        until_quiet(&cluster).await;
        let image = cluster.image();
        assert_eq!(image.partitions().filter(|(_, it)| it.isr.len() == size.nodes).count(), size.partitions + 1);

        let topic = topics.remove(0);
        let is_led = |index: &i32| cluster.partition(&topic, *index).leader == LEADER;
        let led = (0..partitions).filter(|index| !(*index as usize).is_multiple_of(FILL_STEP)).filter(is_led).collect();
        let before = counters.read(&cluster).await;
        world.sleep(secs(60)).await;
        let idle_minute = counters.read(&cluster).await - before;
        Self { cluster, counters, topic, led, idle_minute }
    }

    async fn average(&self, repeats: usize, mut action: impl AsyncFnMut(usize)) -> Tally {
        let (before, began) = (self.counters.read(&self.cluster).await, self.cluster.world.rt.now());
        for repeat in 0..repeats {
            action(repeat).await;
        }
        self.cluster.world.sleep(AFTERMATH).await;
        let (after, took) = (self.counters.read(&self.cluster).await, self.cluster.world.rt.now() - began);
        let own = after - before - self.idle_minute * (took.as_secs_f64() / 60.0);
        own.max(Tally::default()) / repeats as f64
    }

    async fn connect(&self) -> Client {
        self.cluster.node(LEADER).connect().await
    }

    /// Of two partitions on different shards, one at least is not the connection's. The dearer counts.
    async fn requests(&self, repeats: usize) -> [(Row, Tally); 2] {
        let (topic, shards) = (&self.topic, self.cluster.node(LEADER).shards());
        let shard_of = |index: i32| self.cluster.partition(topic, index).slot.shard(shards);
        let other = self.led.iter().find(|index| shard_of(**index) != shard_of(self.led[0])).unwrap();
        let (mut client, mut produce, mut fetch) = (self.connect().await, Tally::default(), Tally::default());
        for index in [self.led[0], *other] {
            let write = async |repeat: usize| {
                assert_eq!(client.produce(topic, index, record()).await.unwrap(), Offset(repeat as i64));
            };
            produce = produce.max(self.average(repeats, write).await);
            let read = async |_: usize| {
                let fetched = client.fetch(topic, index, Offset(repeats as i64 - 1)).await.unwrap();
                assert_eq!(fetched.records.unwrap().len(), record().len());
            };
            fetch = fetch.max(self.average(repeats, read).await);
        }
        [(Row::Produce, produce), (Row::Fetch, fetch)]
    }

    async fn config_changes(&self, repeats: usize) -> Tally {
        let mut client = self.cluster.client();
        let change = async |repeat: usize| {
            let bytes = (1_000_000 + repeat).to_string();
            assert_eq!(client.try_set_topic_configs("small", &[("max.message.bytes", &bytes)]).await, Some(Ok(())));
        };
        self.average(repeats, change).await
    }

    /// Partitions that have not been written to, each with its replicas.
    fn untouched(&self, count: usize) -> Vec<(i32, Vec<i32>)> {
        let replicas = |index| self.cluster.partition(&self.topic, index).replicas.iter().map(|id| id.0).collect();
        self.led[self.led.len() - count..].iter().map(|&index| (index, replicas(index))).collect()
    }

    fn assert_isr_size(&self, partitions: &[(i32, Vec<i32>)], size: usize) {
        assert!(partitions.iter().all(|(index, _)| self.cluster.partition(&self.topic, *index).isr.len() == size));
    }

    async fn replica_moves(&self, repeats: usize) -> Tally {
        let (cluster, topic, partitions) = (&self.cluster, &self.topic, self.untouched(repeats));
        let mut client = self.connect().await;
        let out_and_in = async |repeat: usize| {
            let (index, replicas) = &partitions[repeat];
            for target in [&replicas[..replicas.len() - 1], &replicas[..]] {
                reassign(&mut client, &topic.name, *index, Some(target)).await.unwrap();
                // A look at the metadata would count as a visit.
                let is_done = || cluster.replica(LEADER, topic, *index).unwrap().maximal_isr.len() == target.len();
                cluster.world.until("the ISR is the target", is_done).await;
            }
        };
        let tally = self.average(repeats, out_and_in).await;
        self.assert_isr_size(&partitions, cluster.nodes().count());
        tally
    }

    async fn isr_changes(&self, repeats: usize) -> Tally {
        let (cluster, topic, partitions) = (&self.cluster, &self.topic, self.untouched(repeats));
        let dirs: Vec<_> = partitions.iter().map(|(index, _)| format!("{}-{index}", topic.name)).collect();
        let is_in_any = move |path: &Path| dirs.iter().any(|dir| path.iter().any(|part| part == dir.as_str()));
        cluster.node(BrokerId(2)).machine.fail_calls(DiskCall::Write, is_in_any);
        let mut client = self.connect().await;
        let shrink = async |repeat: usize| _ = client.produce(topic, partitions[repeat].0, record()).await.unwrap();
        let tally = self.average(repeats, shrink).await;
        self.assert_isr_size(&partitions, cluster.nodes().count() - 1);
        tally
    }
}

async fn fill(cluster: &Cluster, client: &mut ClusterClient, topic: &Topic, partitions: i32) {
    for node in cluster.nodes() {
        let led = (0..partitions).step_by(FILL_STEP).filter(|index| cluster.partition(topic, *index).leader == node.id);
        let request = requests::produce(topic, led.map(|index| (index, record())));
        if !request.topic_data[0].partition_data.is_empty() {
            let response = client.call(node.id, &request).await.unwrap();
            assert!(outcomes(&response).iter().all(|outcome| *outcome == Ok(Offset(0))));
        }
    }
}

/// Waits until the checkpoints are written, and every job has had its last look at what they changed.
async fn until_quiet(cluster: &Cluster) {
    let operations = || cluster.nodes().map(|node| node.machine.file_operations()).sum::<u64>();
    for _ in 0..30 {
        let before = operations();
        cluster.world.sleep(AFTERMATH).await;
        if operations() == before {
            return;
        }
    }
    panic!("the disks of an idle cluster never come to rest");
}
