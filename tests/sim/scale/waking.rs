//! No job passes over a partition that has long been idle, once there is work for it there.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use ringmill_cluster::BrokerState;
use ringmill_net::client::requests;
use ringmill_rt::sim::DiskCall;
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::messages::DescribeProducersRequest;
use ringmill_wire::messages::describe_producers_request::TopicRequest;
use ringmill_wire::{BrokerId, Offset};

use crate::harness::{Cluster, Scenario, batch, idempotent_batch, scenario, secs};

const SETTINGS: &[&str] = &[
    "log.flush.offset.checkpoint.interval.ms=1000",
    "log.retention.check.interval.ms=1000",
    "log.cleaner.backoff.ms=1000",
    "replica.lag.time.max.ms=4000",
];
/// Long enough for every job to have had its last look.
const REST: Duration = secs(10);
const ONE: BrokerId = BrokerId(1);
const TWO: BrokerId = BrokerId(2);

fn fresh(world: &Scenario, key: &str, value: Option<&str>) -> Bytes {
    let (now_ms, value) = (world.rt.unix_ms(), value.map(str::as_bytes));
    BatchBuilder::default().push(now_ms, Some(key.as_bytes()), value).finish().freeze()
}

#[test]
fn records_that_age_in_an_idle_partition_are_deleted_also_when_the_clock_jumps() {
    scenario(3, async |world| {
        let broker = world.broker(2, SETTINGS).await;
        let mut client = broker.connect().await;
        for (name, retention_ms, jump_ms) in [("soon", "20000", 0), ("late", "86400000", 86_400_000)] {
            let topic = client.create_topic(name, 1, 1, &[("retention.ms", retention_ms)]).await.unwrap();
            client.produce(&topic, 0, fresh(&world, "key", Some("value"))).await.unwrap();
            world.sleep(REST).await;
            assert_eq!(client.start_offset(&topic, 0).await.unwrap(), Offset(0));
            broker.machine.shift_wall_clock(jump_ms);
            world.sleep(secs(13)).await;
            assert_eq!(client.start_offset(&topic, 0).await.unwrap(), Offset(1), "{name}");
        }
    });
}

#[test]
fn an_idle_partition_is_compacted_at_its_maximum_lag_and_then_loses_its_tombstones() {
    scenario(3, async |world| {
        let cluster = Cluster::combined(&world, 2, SETTINGS).await;
        let mut client = cluster.client();
        let configs =
            [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "20000"), ("delete.retention.ms", "20000")];
        let topic = client.create_assigned("t", &[&[1, 2]], &configs).await;
        for (key, value) in [("a", Some("old")), ("a", None), ("b", Some("kept"))] {
            client.produce(&topic, 0, fresh(&world, key, value)).await.unwrap();
        }
        for (wait, records) in [(REST, 3), (secs(20), 2), (secs(25), 1)] {
            world.sleep(wait).await;
            assert_eq!(client.read_partition(&topic, 0).await.len(), records);
        }
    });
}

#[test]
fn an_idle_partition_forgets_its_producers() {
    scenario(3, async |world| {
        let broker = world.broker(2, &["producer.id.expiration.ms=20000"]).await;
        let mut client = broker.connect().await;
        let topic = client.create_topic("t", 1, 1, &[]).await.unwrap();
        let producer = client.init_producer_id().await.unwrap();
        world.sleep(REST).await;
        client.produce(&topic, 0, idempotent_batch(producer, 0, "a")).await.unwrap();

        let asked = TopicRequest::default().with_name(requests::topic_name("t"));
        let request = DescribeProducersRequest::default().with_topics(vec![asked.with_partition_indexes(vec![0])]);
        for (wait, producers) in [(secs(15), 1), (secs(20), 0)] {
            world.sleep(wait).await;
            let described = client.call(&request).await.unwrap();
            assert_eq!(described.topics[0].partitions[0].active_producers.len(), producers);
        }
    });
}

#[test]
fn a_checkpoint_that_fails_is_tried_again_with_no_further_write() {
    scenario(3, async |world| {
        let broker = world.broker(2, SETTINGS).await;
        let mut client = broker.connect().await;
        let topic = client.create_topic("t", 1, 1, &[]).await.unwrap();
        world.sleep(REST).await;
        let is_point = |path: &Path| path.to_string_lossy().contains("t-0/recovery-point");
        broker.machine.fail_calls(DiskCall::Name, is_point);
        client.produce(&topic, 0, batch("a")).await.unwrap();
        world.sleep(REST).await;

        broker.machine.clear_faults();
        broker.machine.reset_counts();
        world.until("the recovery point is written", || broker.machine.disk_counts(is_point).bytes_written > 0).await;
    });
}

#[test]
fn a_follower_that_misses_the_first_write_after_a_rest_leaves_the_isr() {
    scenario(3, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, SETTINGS).await;
        let mut client = cluster.client();
        client.timeout = secs(30);
        let topic = client.create_assigned("t", &[&[1, 2]], &[]).await;
        client.produce(&topic, 0, batch("before")).await.unwrap();
        world.sim.partition(&cluster.node(ONE).machine, &cluster.node(TWO).machine);
        world.sleep(REST).await;
        assert_eq!(cluster.partition(&topic, 0).isr, [ONE, TWO]);

        world.within(secs(6), "shrinking", client.produce(&topic, 0, batch("after"))).await.unwrap();
        assert_eq!(cluster.partition(&topic, 0).isr, [ONE]);
    });
}

#[test]
fn the_first_write_after_a_rest_is_seen_to_hang() {
    scenario(12, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &["ringmill.hang.timeout.ms=2000"]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2]], &[]).await;
        client.produce(&topic, 0, batch("before")).await.unwrap();
        world.sleep(REST).await;

        let hung = world.choose(&[ONE, TWO]);
        cluster.node(hung).machine.stall_disk(secs(20));
        let _stuck = world.spawn(async move { client.produce(&topic, 0, batch("stuck")).await });
        let has_resigned = || cluster.image().broker(hung).unwrap().state == BrokerState::Resigned;
        world.within(secs(4), "resigning", world.until("the broker resigns", has_resigned)).await;
    });
}
