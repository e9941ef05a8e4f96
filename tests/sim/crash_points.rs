//! A death at every file operation of a node's short life, after which it must keep each promise that it made.

use std::collections::{BTreeMap, BTreeSet};

use futures_lite::future;
use ringmill_net::client::{ClientError, Producer, Topic};
use ringmill_wire::{ErrorCode, Offset, ProducerId, TopicId};

use crate::harness::{Broker, Client, Death, Scenario, batch, each_seed, idempotent_batch, millis, refusal, values};

const PARTITIONS: i32 = 2;
const NAMES: [&str; 2] = ["kept", "reborn"];

#[test]
fn a_crash_at_any_file_operation_breaks_no_promise() {
    at_every_operation(Death::Crash, &[]);
}

#[test]
fn a_power_loss_at_any_file_operation_breaks_no_promise() {
    at_every_operation(Death::PowerLoss, &["log.flush.interval.messages=1"]);
}

/// The control for the test above: the simulated disk does lose what was not synced, and the check does notice.
#[test]
#[should_panic(expected = "has lost records")]
fn without_flush_messages_a_power_loss_does_lose_acknowledged_records() {
    at_every_operation(Death::PowerLoss, &[]);
}

async fn short_life(broker: &Broker, promises: &mut Promises) -> Result<(), ClientError> {
    if !broker.start_unless_killed().await {
        return Ok(());
    }
    let client = &mut broker.try_connect().await?;
    let producer = promises.new_producer(client).await?;
    let kept = promises.create(client, "kept").await?;
    for _ in 0..3 {
        promises.produce(client, producer, &kept).await?;
    }
    let first = promises.create(client, "reborn").await?;
    promises.produce(client, producer, &first).await?;
    promises.delete(client, "reborn").await?;
    let second = promises.create(client, "reborn").await?;
    promises.produce(client, producer, &second).await?;
    broker.stop().await.unwrap();
    Ok(())
}

fn at_every_operation(death: Death, settings: &'static [&'static str]) {
    each_seed(4, |seed| {
        let survives =
            |operation| Scenario::run(seed, async move |world| die_at(world, settings, death, operation).await);
        let operations = (1..).find(|&operation| survives(operation)).unwrap() - 1;
        assert!(operations > 100, "the life had only {operations} file operations");
    });
}

/// True if the life ended before that operation.
async fn die_at(world: Scenario, settings: &[&str], death: Death, operation: u64) -> bool {
    let (broker, mut promises) = (world.stopped_broker(2, settings), Promises { operation, ..Promises::default() });
    broker.kill_at_operation(death, operation);
    let dead = async {
        world.until("the machine dies", || broker.machine.deaths() > 0).await;
        // Answers that are on their way are promises too.
        world.sleep(millis(2)).await;
        Ok(())
    };
    let ended = future::or(short_life(&broker, &mut promises), dead).await;
    if broker.machine.deaths() == 0 {
        ended.unwrap();
        return true;
    }

    broker.set_shards(3);
    broker.start().await;
    promises.check(&broker).await;
    // What a recovered node has shown is on its disk, even if it found that only in the page cache.
    broker.kill(Death::PowerLoss);
    broker.set_shards(1);
    broker.start().await;
    promises.check(&broker).await;
    promises.check_writable(&broker).await;
    broker.stop().await.unwrap();
    false
}

/// What the node has told its client.
#[derive(Default)]
struct Promises {
    operation: u64,
    topics: BTreeMap<&'static str, Topic>,
    /// The name whose creation or deletion has had no answer, and may have gone either way.
    undecided: Option<&'static str>,
    deleted: BTreeSet<TopicId>,
    logs: BTreeMap<(TopicId, i32), Log>,
    producer_ids: BTreeSet<ProducerId>,
}

#[derive(Default)]
struct Log {
    sent: Vec<String>,
    acknowledged: usize,
    leader_epoch: Option<i32>,
}

impl Promises {
    async fn new_producer(&mut self, client: &mut Client) -> Result<Producer, ClientError> {
        let producer = client.init_producer_id().await?;
        assert!(self.producer_ids.insert(producer.id), "operation {}: {producer:?} is reused", self.operation);
        Ok(producer)
    }

    async fn create(&mut self, client: &mut Client, name: &'static str) -> Result<Topic, ClientError> {
        self.undecided = Some(name);
        // Two records fill a segment.
        let topic = client.create_topic(name, PARTITIONS, 1, &[("internal.segment.bytes", "400")]).await?;
        self.undecided = None;
        self.topics.insert(name, topic.clone());
        self.note_higher_epochs(client, &topic).await?;
        Ok(topic)
    }

    async fn delete(&mut self, client: &mut Client, name: &'static str) -> Result<(), ClientError> {
        self.undecided = Some(name);
        client.delete_topic(name).await?;
        self.undecided = None;
        self.deleted.extend(self.topics.remove(name).map(|topic| topic.id));
        Ok(())
    }

    async fn produce(&mut self, client: &mut Client, producer: Producer, topic: &Topic) -> Result<(), ClientError> {
        for partition in 0..PARTITIONS {
            let log = self.logs.entry((topic.id, partition)).or_default();
            let value = format!("{:100}", format!("{} {partition} {}", topic.id, log.sent.len()));
            let batch = idempotent_batch(producer, log.sent.len(), &value);
            log.sent.push(value);
            client.produce(topic, partition, batch).await?;
            log.acknowledged += 1;
        }
        Ok(())
    }

    async fn note_higher_epochs(&mut self, client: &mut Client, topic: &Topic) -> Result<(), ClientError> {
        let partitions = client.metadata(Some(&[&topic.name])).await?.topics.remove(0).partitions;
        assert_eq!(partitions.len(), PARTITIONS as usize, "operation {}: {topic:?}", self.operation);
        for partition in partitions {
            let known = &mut self.logs.entry((topic.id, partition.partition_index)).or_default().leader_epoch;
            let before = known.replace(partition.leader_epoch);
            assert!(before < *known, "operation {}: a leader epoch of {topic:?} has not risen", self.operation);
        }
        Ok(())
    }

    /// Holds a node that has just started to its promises. All that it shows becomes one more.
    async fn check(&mut self, broker: &Broker) {
        let (client, operation) = (&mut broker.connect().await, self.operation);
        let undecided = self.undecided.take();
        for name in NAMES {
            let found = client.topic(name).await.map_err(|error| refusal::<()>(Err(error)));
            let promised = self.topics.remove(name).ok_or(ErrorCode::UnknownTopicOrPartition);
            let has_flipped = undecided == Some(name) && found.is_ok() != promised.is_ok();
            assert!(found == promised || has_flipped, "operation {operation}: {promised:?} became {found:?}");
            let Ok(topic) = found else { continue };
            assert!(!self.deleted.contains(&topic.id), "operation {operation}: the deleted {topic:?} is back");

            self.note_higher_epochs(client, &topic).await.unwrap();
            for partition in 0..PARTITIONS {
                let found = values(client, &topic, partition).await;
                let log = self.logs.get_mut(&(topic.id, partition)).unwrap();
                assert!(log.sent.starts_with(&found), "operation {operation}: {name}-{partition} has {found:?}");
                assert!(found.len() >= log.acknowledged, "operation {operation}: {name}-{partition} has lost records");
                (log.acknowledged, log.sent) = (found.len(), found);
            }
            self.topics.insert(name, topic);
        }
        for shard in 0..broker.shards() {
            self.new_producer(&mut broker.connect_to_shard(shard).await).await.unwrap();
        }
    }

    /// Each name takes records, and one that is free starts empty whatever its last owner left behind.
    async fn check_writable(&mut self, broker: &Broker) {
        let client = &mut broker.connect().await;
        for name in NAMES {
            let topic = match self.topics.get(name) {
                Some(topic) => topic.clone(),
                None => self.create(client, name).await.unwrap(),
            };
            for partition in 0..PARTITIONS {
                let end = Offset(self.logs[&(topic.id, partition)].acknowledged as i64);
                let offset = client.produce(&topic, partition, batch("more")).await.unwrap();
                assert_eq!(offset, end, "operation {}: {name}-{partition}", self.operation);
            }
        }
    }
}
