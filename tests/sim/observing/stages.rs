//! Each test makes a request slow in one way, and the recorder must name that way.

use std::sync::Arc;
use std::time::Duration;

use ringmill_net::client::{Topic, requests};
use ringmill_observe::{EventKind, SlowRequest, Stage};
use ringmill_rt::{Lane, ShardId};
use ringmill_shard::TraceReport;
use ringmill_wire::{ApiKey, BrokerId, ErrorCode, Offset};

use crate::harness::{Broker, Client, Cluster, KIB, Scenario};
use crate::harness::{batch, batch_of, millis, outcomes, scenario, secs, waiting_fetch};

const DELAY: Duration = millis(400);
const STAY: &str = "ringmill.move.interval.ms=-1";

async fn trace(broker: &Broker, shard: usize) -> TraceReport {
    broker.observer().trace(ShardId(shard)).await.unwrap()
}

async fn slowest(world: &Scenario, broker: &Broker, api: ApiKey) -> Arc<SlowRequest> {
    world.sleep(millis(1)).await;
    let mut requests = Vec::new();
    for shard in 0..broker.shards() {
        requests.extend(trace(broker, shard).await.requests);
    }
    requests.into_iter().filter(|request| request.api == api).max_by_key(|request| request.timing.latency()).unwrap()
}

/// The stage must have nearly all of [`DELAY`], and all others together little.
#[track_caller]
fn assert_blames(request: &SlowRequest, stage: Stage) {
    let (timing, margin) = (&request.timing, DELAY / 8);
    assert_eq!(timing.dominant(), stage, "{request:?}");
    assert!(timing.spent(stage) > DELAY - margin && timing.latency() - timing.spent(stage) < margin, "{request:?}");
}

fn about(request: &SlowRequest) -> (&str, i32) {
    (request.particulars.topic.as_deref().unwrap(), request.particulars.partition.unwrap())
}

/// Partition N belongs to shard N, and has a record. The client is connected to shard 0.
async fn two_shards(world: &Scenario, configs: &[(&str, &str)]) -> (Broker, Topic, Client) {
    let broker = world.broker(2, &[STAY]).await;
    let mut client = broker.connect_to_shard(0).await;
    let topic = client.create_topic("orders", 2, 1, configs).await.unwrap();
    for partition in 0..2 {
        client.produce(&topic, partition, batch_of(40 * KIB)).await.unwrap();
    }
    (broker, topic, client)
}

fn resume_later(world: &Scenario, resume: impl FnOnce() + 'static) {
    let rt = world.rt.clone();
    world.spawn(async move {
        rt.sleep(DELAY).await;
        resume();
    });
}

fn stall(world: &Scenario, broker: &Broker, thread: &'static str) {
    let machine = broker.machine.clone();
    machine.pause_thread(thread);
    resume_later(world, move || machine.resume_thread(thread));
}

#[test]
fn a_slow_fsync_is_named_on_either_shard() {
    for partition in 0..2 {
        scenario(6, async move |world| {
            let (broker, topic, mut client) = two_shards(&world, &[("flush.messages", "1")]).await;
            broker.machine.set_sync_latency(DELAY..=DELAY);
            client.produce(&topic, partition, batch("a")).await.unwrap();

            let request = slowest(&world, &broker, ApiKey::Produce).await;
            assert_blames(&request, Stage::Fsync);
            assert_eq!((about(&request), request.timing.follower), (("orders", partition), None));
            let events = trace(&broker, partition as usize).await.events;
            assert!(events.iter().any(|it| it.kind == EventKind::Flush && it.during.end - it.during.start >= DELAY));
        });
    }
}

#[test]
fn a_paused_follower_is_named_by_its_id() {
    for (paused, configs) in [(2, &[][..]), (3, &[]), (3, &[("flush.messages", "1")])] {
        scenario(3, async move |world| {
            let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
            let mut client = cluster.client();
            let topic = client.create_assigned("orders", &[&[1, 2, 3]], configs).await;
            client.produce(&topic, 0, batch("first")).await.unwrap();
            let machine = cluster.node(BrokerId(paused)).machine.clone();
            machine.pause();
            resume_later(&world, move || machine.resume());
            client.produce(&topic, 0, batch("second")).await.unwrap();

            let request = slowest(&world, cluster.node(BrokerId(1)), ApiKey::Produce).await;
            assert_blames(&request, Stage::Follower);
            assert_eq!((about(&request), request.timing.follower), (("orders", 0), Some(BrokerId(paused))));
        });
    }
}

#[test]
fn a_write_that_times_out_names_the_follower_too() {
    scenario(3, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let (mut client, leader) = (cluster.client(), cluster.node(BrokerId(1)));
        let topic = client.create_assigned("orders", &[&[1, 2, 3]], &[]).await;
        client.produce(&topic, 0, batch("first")).await.unwrap();
        cluster.node(BrokerId(3)).machine.pause();
        let produce = requests::produce(&topic, [(0, batch("second"))]).with_timeout_ms(DELAY.as_millis() as i32);
        let response = leader.connect().await.call(&produce).await.unwrap();
        assert_eq!(outcomes(&response), [Err(ErrorCode::RequestTimedOut)]);

        let request = slowest(&world, leader, ApiKey::Produce).await;
        assert_blames(&request, Stage::Follower);
        assert_eq!(request.timing.follower, Some(BrokerId(3)));
        assert_eq!(request.particulars.error, Some(ErrorCode::RequestTimedOut));
    });
}

#[test]
fn a_cold_read_is_named_on_either_shard_and_every_send_path() {
    for partition in 0..2 {
        scenario(4, async move |world| {
            let (broker, topic, mut client) = two_shards(&world, &[("flush.messages", "1")]).await;
            broker.machine.evict_cache();
            broker.machine.set_lane_latency(Lane::Reads, DELAY..=DELAY);
            assert!(!client.fetch(&topic, partition, Offset(0)).await.unwrap().records.unwrap().is_empty());

            let request = slowest(&world, &broker, ApiKey::Fetch).await;
            assert_blames(&request, Stage::ColdRead);
            assert_eq!(about(&request), ("orders", partition));
        });
    }
}

#[test]
fn a_stalled_owner_is_named_as_the_hop_to_it() {
    for api in [ApiKey::Produce, ApiKey::Fetch] {
        scenario(6, async move |world| {
            let (broker, topic, mut client) = two_shards(&world, &[]).await;
            stall(&world, &broker, "shard-1");
            match api {
                ApiKey::Produce => {
                    _ = client.call(&requests::produce(&topic, [(0, batch("a")), (1, batch("b"))])).await
                }
                _ => _ = client.fetch(&topic, 1, Offset(0)).await.unwrap(),
            }

            let request = slowest(&world, &broker, api).await;
            assert_blames(&request, Stage::Hop);
            assert_eq!((about(&request), request.timing.owner), (("orders", 1), Some(ShardId(1))));
            let events = trace(&broker, 1).await.events;
            let stall = events.iter().filter(|it| it.kind == EventKind::Stall).max_by_key(|it| it.during.end).unwrap();
            assert!(stall.during.start <= request.timing.start() && stall.during.end - stall.during.start > DELAY / 2);
        });
    }
}

#[test]
fn a_request_that_lay_in_the_socket_of_a_stalled_shard_has_queued() {
    scenario(6, async |world| {
        let (broker, topic, mut client) = two_shards(&world, &[]).await;
        stall(&world, &broker, "shard-0");
        client.produce(&topic, 0, batch("a")).await.unwrap();

        assert_blames(&*slowest(&world, &broker, ApiKey::Produce).await, Stage::Queue);
        assert!(trace(&broker, 0).await.events.iter().any(|event| event.kind == EventKind::Stall));
    });
}

#[test]
fn a_stall_is_not_charged_to_a_request_that_came_after_it() {
    scenario(6, async |world| {
        let (broker, topic, mut client) = two_shards(&world, &[]).await;
        stall(&world, &broker, "shard-0");
        world.sleep(DELAY * 2).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();

        assert!(slowest(&world, &broker, ApiKey::Produce).await.timing.latency() < DELAY / 8);
    });
}

#[test]
fn a_stuck_disk_is_named_as_the_append() {
    scenario(6, async |world| {
        // The simulation's clock stands still during an inline write.
        let broker = world.broker(1, &["ringmill.append.path=ring"]).await;
        let mut client = broker.connect().await;
        let topic = client.create_topic("orders", 1, 1, &[]).await.unwrap();
        client.produce(&topic, 0, batch("first")).await.unwrap();
        broker.machine.stall_disk(DELAY);
        client.produce(&topic, 0, batch("a")).await.unwrap();

        assert_blames(&*slowest(&world, &broker, ApiKey::Produce).await, Stage::Append);
    });
}

#[test]
fn a_long_poll_is_not_slow_whether_or_not_records_end_it() {
    for (partition, is_ended) in [(0, false), (0, true), (1, false), (1, true)] {
        scenario(3, async move |world| {
            let (broker, topic, mut client) = two_shards(&world, &[]).await;
            let fetch = waiting_fetch(&topic, partition, Offset(1), secs(2));
            let waiting = world.spawn(async move { client.call(&fetch).await.unwrap() });
            if is_ended {
                world.sleep(secs(1)).await;
                broker.connect().await.produce(&topic, partition, batch("a")).await.unwrap();
            }
            waiting.join().await;

            let timing = slowest(&world, &broker, ApiKey::Fetch).await.timing;
            assert!(timing.spent(Stage::Wait) > millis(900) && timing.latency() < millis(50), "{timing:?}");
        });
    }
}

#[test]
fn the_reads_of_a_poll_that_wants_more_are_part_of_its_wait() {
    scenario(3, async |world| {
        let (broker, topic, mut client) = two_shards(&world, &[]).await;
        let fetch = waiting_fetch(&topic, 1, Offset(1), secs(2)).with_min_bytes(1 << 20);
        let (waiting, mut writer) = (world.spawn(async move { client.call(&fetch).await }), broker.connect().await);
        while !waiting.is_finished() {
            writer.produce(&topic, 1, batch("a")).await.unwrap();
        }

        let timing = slowest(&world, &broker, ApiKey::Fetch).await.timing;
        assert!(timing.spent(Stage::Hop) + timing.spent(Stage::Handle) < millis(2), "{timing:?}");
    });
}

#[test]
fn an_answer_that_comes_back_to_a_stalled_shard_has_queued() {
    scenario(6, async |world| {
        let (broker, topic, mut client) = two_shards(&world, &[("flush.messages", "1")]).await;
        broker.machine.set_sync_latency(millis(20)..=millis(20));
        let pending = client.send(&requests::produce(&topic, [(1, batch("a"))])).await.unwrap();
        world.sleep(millis(10)).await;
        stall(&world, &broker, "shard-0");
        client.receive(&pending).await.unwrap();

        assert_blames(&*slowest(&world, &broker, ApiKey::Produce).await, Stage::Queue);
    });
}

#[test]
fn with_the_recorder_off_no_request_is_kept() {
    scenario(1, async |world| {
        let broker = world.broker(1, &["ringmill.recorder.enable=false"]).await;
        broker.connect().await.create_topic("orders", 1, 1, &[]).await.unwrap();
        assert!(trace(&broker, 0).await.requests.is_empty());
    });
}
