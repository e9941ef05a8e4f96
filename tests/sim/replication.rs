//! What leaders and followers owe their clients when roles change, links fail and logs are cleaned.

use futures_lite::future;
use ringmill_net::client::{Topic, requests};
use ringmill_rt::sim::DiskCall;
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ringmill_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use ringmill_wire::messages::{DeleteRecordsRequest, OffsetForLeaderEpochRequest};
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{BrokerId, ErrorCode, Offset};

use crate::harness::{Cluster, ClusterClient, Death, KIB, batch, batch_of, idempotent_batch, outcomes, scenario, secs};

const ONE: BrokerId = BrokerId(1);
const TWO: BrokerId = BrokerId(2);
const THREE: BrokerId = BrokerId(3);

async fn delete_records(cluster: &Cluster, topic: &Topic, below: i64, timeout_ms: i32) -> ErrorCode {
    let partitions = vec![DeleteRecordsPartition::default().with_offset(below)];
    let topics =
        vec![DeleteRecordsTopic::default().with_name(requests::topic_name(&topic.name)).with_partitions(partitions)];
    let request = DeleteRecordsRequest::default().with_topics(topics).with_timeout_ms(timeout_ms);
    let response = cluster.node(ONE).connect().await.call(&request).await.unwrap();
    ErrorCode::from_code(response.topics[0].partitions[0].error_code)
}

/// Each record fills a segment, so that all but the last can be compacted.
async fn put(client: &mut ClusterClient, topic: &Topic, key: &str, exists: bool) {
    let value = exists.then(|| vec![b'x'; 600 * KIB]);
    let batch = BatchBuilder::default().push(1_600_000_000_000, Some(key.as_bytes()), value.as_deref()).finish();
    client.produce(topic, 0, batch.freeze()).await.unwrap();
}

async fn records_of(client: &mut ClusterClient, topic: &Topic, key: &str) -> Vec<bool> {
    let records = client.read_partition(topic, 0).await.into_iter();
    records.filter(|record| record.key.as_deref() == Some(key.as_bytes())).map(|it| it.value.is_some()).collect()
}

#[test]
fn a_deposed_leader_fails_the_write_that_it_then_truncates() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], &[]).await;
        client.produce(&topic, 0, batch("first")).await.unwrap();

        let (mut old, request) = (cluster.node(ONE).connect().await, requests::produce(&topic, [(0, batch("lost"))]));
        cluster.isolate(ONE);
        let waiting = world.spawn(async move { outcomes(&old.call(&request).await.unwrap())[0] });
        cluster.until("another leads", &topic, 0, |partition| partition.leader == TWO).await;
        client.learn_leader(&topic, 0, TWO, cluster.partition(&topic, 0).leader_epoch);
        assert_eq!(client.produce(&topic, 0, batch("kept")).await, Ok(Offset(1)));

        world.sim.heal_all();
        assert_eq!(waiting.join().await, Err(ErrorCode::NotLeaderOrFollower));
        cluster.until_in_sync(&topic, 0).await;
        cluster.node(TWO).stop().await.unwrap();
        assert_eq!(cluster.partition(&topic, 0).leader, ONE);
        assert_eq!(client.values(&topic, 0).await, ["first", "kept"]);
    });
}

#[test]
fn only_a_leader_that_still_leads_tells_a_consumer_that_it_is_past_the_end() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], &[]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();

        // With no epoch, with one that its log has, and with a later one. Then it asks where a later one ends.
        let answers = async || {
            let (mut old, mut answers) = (cluster.node(ONE).connect().await, Vec::new());
            for epoch in [-1, 0, 1] {
                let mut fetch = requests::fetch(&topic, [(0, Offset(2))]);
                fetch.topics[0].partitions[0].last_fetched_epoch = epoch;
                answers.push(old.call(&fetch).await.unwrap().responses[0].partitions[0].error_code);
            }
            let later = vec![OffsetForLeaderPartition::default().with_leader_epoch(1)];
            let later = OffsetForLeaderTopic::default().with_topic(requests::topic_name("t")).with_partitions(later);
            let ends = old.call(&OffsetForLeaderEpochRequest::default().with_topics(vec![later])).await.unwrap();
            answers.push(ends.topics[0].partitions[0].error_code);
            answers.into_iter().map(ErrorCode::from_code).collect::<Vec<_>>()
        };
        let (out_of_range, none) = (ErrorCode::OffsetOutOfRange, ErrorCode::None);
        assert_eq!(answers().await, [out_of_range, none, out_of_range, none]);

        cluster.isolate(ONE);
        cluster.until("another leads", &topic, 0, |partition| partition.leader != ONE).await;
        assert_eq!(answers().await, [ErrorCode::NotLeaderOrFollower; 4]);
    });
}

#[test]
fn a_leader_with_a_short_isr_that_was_replaced_in_a_pause_resets_no_consumer() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &["min.insync.replicas=2"]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2]], &[]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        cluster.node(TWO).stop().await.unwrap();
        cluster.until("it is alone", &topic, 0, |partition| partition.isr == [ONE]).await;
        let answer = async || {
            let fetched = cluster.node(ONE).connect().await.call(&requests::fetch(&topic, [(0, Offset(2))])).await;
            ErrorCode::from_code(fetched.unwrap().responses[0].partitions[0].error_code)
        };
        assert_eq!(answer().await, ErrorCode::OffsetOutOfRange);

        cluster.node(ONE).machine.pause();
        cluster.isolate(ONE);
        cluster.node(TWO).start().await;
        cluster.until("the other leads", &topic, 0, |partition| partition.leader == TWO).await;
        cluster.node(ONE).machine.resume();
        assert_eq!(answer().await, ErrorCode::NotLeaderOrFollower);
    });
}

#[test]
fn only_a_leader_that_still_leads_tells_a_producer_of_a_gap() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], &[]).await;
        let producer = client.init_producer_id().await;
        let numbered = |sequence| idempotent_batch(producer, sequence, "a");
        client.produce(&topic, 0, numbered(0)).await.unwrap();
        assert_eq!(client.produce(&topic, 0, numbered(2)).await, Err(ErrorCode::OutOfOrderSequenceNumber));

        // It still hears its third replica, which has been cut off with it.
        for (cut_off, other) in [(1, 2), (1, 4), (3, 2), (3, 4)] {
            world.sim.partition(&cluster.node(BrokerId(cut_off)).machine, &cluster.node(BrokerId(other)).machine);
        }
        cluster.until("another leads alone", &topic, 0, |partition| partition.isr == [TWO]).await;
        client.learn_leader(&topic, 0, TWO, cluster.partition(&topic, 0).leader_epoch);
        client.produce(&topic, 0, numbered(1)).await.unwrap();

        let next = requests::produce(&topic, [(0, numbered(2))]).with_timeout_ms(100);
        let answer = cluster.node(ONE).connect().await.call(&next).await.unwrap();
        assert_eq!(outcomes(&answer), [Err(ErrorCode::RequestTimedOut)]);
    });
}

#[test]
fn a_leader_that_cannot_read_what_a_follower_lacks_gives_way() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], &[]).await;
        cluster.node(THREE).stop().await.unwrap();
        client.produce(&topic, 0, batch("a")).await.unwrap();

        let machine = &cluster.node(ONE).machine;
        machine.evict_cache();
        machine.fail_calls(DiskCall::Read, |path| path.extension().is_some_and(|extension| extension == "log"));
        cluster.node(THREE).start().await;
        cluster.until("the others go on", &topic, 0, |partition| partition.isr == [TWO, THREE]).await;
        assert_eq!(cluster.partition(&topic, 0).offline, [ONE]);
        assert_eq!(client.values(&topic, 0).await, ["a"]);
    });
}

#[test]
fn a_replaced_coordinator_tells_no_old_offset() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &["offsets.topic.num.partitions=1"]).await;
        let (mut client, mut stale) = (cluster.client(), cluster.client());
        let topic = client.create_topic("t", 1, 3, &[]).await;
        client.commit("g", &topic, 1).await.unwrap();
        let coordinator = || cluster.image().topic(CONSUMER_OFFSETS).unwrap().partition(0).unwrap().leader;

        let old = coordinator();
        cluster.isolate(old);
        world.until("another coordinates", || coordinator() != old).await;
        client.learn_coordinator("g", coordinator());
        client.commit("g", &topic, 2).await.unwrap();

        stale.learn_coordinator("g", old);
        let told = stale.try_committed("g", &topic).await;
        assert!(!matches!(told, Some(Ok(_))), "{told:?}");
    });
}

#[test]
fn a_replaced_coordinator_with_a_short_isr_does_not_take_a_pause_for_the_controllers_answer() {
    scenario(4, async |world| {
        let cluster =
            Cluster::dedicated(&world, 2, 1, &["min.insync.replicas=2", "offsets.topic.num.partitions=1"]).await;
        let mut client = cluster.client();
        let topic = client.create_topic("t", 1, 2, &[]).await;
        client.commit("g", &topic, 1).await.unwrap();
        let offsets = || cluster.image().topic(CONSUMER_OFFSETS).unwrap().partition(0).unwrap().clone();
        let (old, other) = if offsets().leader == ONE { (ONE, TWO) } else { (TWO, ONE) };
        cluster.node(other).stop().await.unwrap();
        world.until("it is alone", || offsets().isr == [old]).await;
        assert_eq!(client.committed("g", &topic).await, Ok(1));
        cluster.isolate(old);
        cluster.node(other).start().await;
        world.until("the other coordinates", || offsets().leader == other).await;

        client.learn_coordinator("g", old);
        client.timeout = secs(30);
        let pause = async {
            world.sleep(secs(1)).await;
            cluster.node(old).machine.pause();
            world.sleep(secs(11)).await;
            cluster.node(old).machine.resume();
        };
        let (told, ()) = future::zip(client.try_committed("g", &topic), pause).await;
        assert!(matches!(told, Some(Err(_))), "{told:?}");
    });
}

#[test]
fn offsets_are_read_and_not_committed_while_the_isr_is_too_small() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &["min.insync.replicas=2"]).await;
        let mut client = cluster.client();
        let topic = client.create_topic("t", 1, 2, &[]).await;
        client.commit("g", &topic, 1).await.unwrap();
        let other = if client.try_coordinator("g").await == Some(ONE) { TWO } else { ONE };

        cluster.node(other).stop().await.unwrap();
        assert_eq!(client.committed("g", &topic).await, Ok(1));
        assert!(client.try_commit("g", &topic, 2).await != Some(Ok(())));
        assert_eq!(client.committed("g", &topic).await, Ok(1));
    });
}

#[test]
fn with_flush_messages_1_a_power_loss_everywhere_loses_nothing() {
    scenario(8, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_topic("t", 1, 3, &[("flush.messages", "1"), ("min.insync.replicas", "2")]).await;
        let values: Vec<_> = (0..world.pick(1..20)).map(|number| number.to_string()).collect();
        for value in &values {
            client.produce(&topic, 0, batch(value)).await.unwrap();
        }
        let durable = |node: &crate::harness::Broker| cluster.replica(node.id, &topic, 0).unwrap().durable_end;
        assert!(cluster.nodes().all(|node| durable(node) == Offset(values.len() as i64)));

        cluster.nodes().for_each(|node| node.kill(Death::PowerLoss));
        cluster.start().await;
        cluster.until_in_sync(&topic, 0).await;
        client.produce(&topic, 0, batch("last")).await.unwrap();
        assert_eq!(client.values(&topic, 0).await[..values.len()], values);
    });
}

#[test]
fn after_an_outage_a_log_that_meets_an_error_as_it_opens_is_waited_for() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &["min.insync.replicas=2"]).await;
        let (mut client, one, two) = (cluster.client(), cluster.node(ONE), cluster.node(TWO));
        let topic = client.create_assigned("t", &[&[1, 2]], &[]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        one.kill(Death::Crash);
        two.kill(Death::PowerLoss);
        one.machine.fail_calls(DiskCall::Read, |path| path.ends_with("t-0/00000000000000000000.log"));
        one.start().await;
        two.start().await;

        cluster.until("one log is offline", &topic, 0, |partition| partition.offline == [ONE]).await;
        world.sleep(secs(5)).await;
        assert_eq!(cluster.partition(&topic, 0).leader, BrokerId::NONE);

        one.kill(Death::Crash);
        one.machine.clear_faults();
        one.start().await;
        cluster.until_in_sync(&topic, 0).await;
        assert_eq!(client.values(&topic, 0).await, ["a"]);
    });
}

#[test]
fn a_deletion_of_records_waits_for_the_isr_and_reaches_a_replica_that_was_away() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], &[]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        cluster.node(THREE).stop().await.unwrap();
        for _ in 1..5 {
            client.produce(&topic, 0, batch_of(KIB)).await.unwrap();
        }
        let start = |id| cluster.replica(id, &topic, 0).unwrap().start;

        cluster.node(TWO).machine.pause();
        assert_eq!(delete_records(&cluster, &topic, 3, 200).await, ErrorCode::RequestTimedOut);
        cluster.node(TWO).machine.resume();
        assert_eq!(delete_records(&cluster, &topic, 4, 5000).await, ErrorCode::None);
        assert_eq!(start(TWO), Offset(4));

        cluster.node(THREE).start().await;
        cluster.until_in_sync(&topic, 0).await;
        assert_eq!(start(THREE), Offset(4));
    });
}

#[test]
fn a_tombstone_stays_until_every_replica_has_compacted_past_it() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &["log.cleaner.backoff.ms=500"]).await;
        let mut client = cluster.client();
        let configs = [
            ("cleanup.policy", "compact"),
            ("segment.bytes", "1048576"),
            ("delete.retention.ms", "1"),
            ("min.cleanable.dirty.ratio", "0"),
        ];
        let topic = client.create_assigned("t", &[&[1, 2, 3]], &configs).await;
        put(&mut client, &topic, "deleted", true).await;
        cluster.node(THREE).stop().await.unwrap();
        for (key, exists) in [("deleted", false), ("other", true), ("other", true), ("other", true)] {
            put(&mut client, &topic, key, exists).await;
        }
        world.sleep(secs(30)).await;
        assert_eq!(records_of(&mut client, &topic, "deleted").await, [false]);

        cluster.node(THREE).start().await;
        cluster.until_in_sync(&topic, 0).await;
        world.sleep(secs(30)).await;
        for leader in [ONE, TWO, THREE] {
            assert_eq!(cluster.partition(&topic, 0).leader, leader);
            assert!(records_of(&mut client, &topic, "deleted").await.is_empty());
            cluster.node(leader).stop().await.unwrap();
        }
    });
}
