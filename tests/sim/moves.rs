//! A connection moves to the shard that owns most of its bytes, and its client can tell nothing of it.

use std::collections::VecDeque;

use ringmill_net::client::{Topic, requests};
use ringmill_wire::Offset;

use crate::harness::{Broker, Client, Scenario, batch, idempotent_batch, outcomes, scenario, secs, values};

const AFTER_ANY_REQUEST: &str = "ringmill.move.interval.ms=0";

/// Whether the connection is served while the threads of these shards stand still.
async fn is_served_without(world: &Scenario, broker: &Broker, shards: &[usize], client: &mut Client) -> bool {
    shards.iter().for_each(|shard| broker.machine.pause_thread(&format!("shard-{shard}")));
    let is_served = world.rt.timeout(secs(5), client.negotiate()).await.is_some();
    shards.iter().for_each(|shard| broker.machine.resume_thread(&format!("shard-{shard}")));
    if !is_served {
        client.receive_frame().await.unwrap();
    }
    is_served
}

/// The first topic's partition N belongs to shard N.
async fn topic_and_client(broker: &Broker, shard: usize) -> (Topic, Client) {
    let topic = broker.connect().await.create_topic("events", 4, 1, &[]).await.unwrap();
    (topic, broker.connect_to_shard(shard).await)
}

#[test]
fn a_producer_moves_to_its_partitions_shard_after_a_second_unless_moves_are_off() {
    for (settings, moves) in [(&[][..], true), (&["ringmill.move.interval.ms=-1"], false)] {
        scenario(6, async move |world| {
            let broker = world.broker(4, settings).await;
            let (topic, mut client) = topic_and_client(&broker, 1).await;
            client.produce(&topic, 2, batch("early")).await.unwrap();
            assert!(is_served_without(&world, &broker, &[0, 2, 3], &mut client).await, "it moved too soon");

            world.sleep(secs(1)).await;
            client.produce(&topic, 2, batch("late")).await.unwrap();
            client.negotiate().await.unwrap();
            assert_eq!(is_served_without(&world, &broker, &[0, 1, 3], &mut client).await, moves);
        });
    }
}

#[test]
fn forced_moves_under_pipelined_idempotent_load_reorder_nothing() {
    scenario(24, async |world| {
        let broker = world.broker(4, &[AFTER_ANY_REQUEST]).await;
        let (topic, mut client) = topic_and_client(&broker, world.pick(0..4)).await;
        let producer = client.init_producer_id().await.unwrap();
        let (mut sent, mut in_flight) = (vec![Vec::new(); 4], VecDeque::new());

        for request in 0..120 {
            // Most of a request's bytes go to one shard, and a few to another, where an overtaking would show.
            let (major, minor) = (request % 4, (request + world.pick(1..4)) % 4);
            let offsets = [major, minor].map(|partition| Ok(Offset(sent[partition].len() as i64)));
            let batches = [(major, world.pick(500..20_000)), (minor, 1)].map(|(partition, padding)| {
                let value = format!("{request}{}", " ".repeat(padding));
                let batch = idempotent_batch(producer, sent[partition].len(), &value);
                sent[partition].push(value);
                (partition as i32, batch)
            });
            // A request that has no answer must not be overtaken either.
            let acks = [-1, -1, 1, 0][world.pick(0..4)];
            let pending = client.enqueue(&requests::produce(&topic, batches).with_acks(acks)).unwrap();
            in_flight.extend((acks != 0).then_some((pending, offsets)));
            while in_flight.len() > if request < 119 { 4 } else { 0 } {
                let (pending, offsets) = in_flight.pop_front().unwrap();
                assert_eq!(outcomes(&client.receive(&pending).await.unwrap()), offsets);
            }
        }

        client.negotiate().await.unwrap();
        assert!(is_served_without(&world, &broker, &[0, 1, 2], &mut client).await, "it did not follow its bytes");
        for (partition, sent) in sent.iter().enumerate() {
            assert_eq!(&values(&mut client, &topic, partition as i32).await, sent);
        }
    });
}

#[test]
fn a_consumer_moves_with_its_fetch_session_even_to_a_shard_that_has_its_share_of_them() {
    scenario(12, async |world| {
        let broker = world.broker(4, &[AFTER_ANY_REQUEST, "max.incremental.fetch.session.cache.slots=4"]).await;
        let (topic, mut consumer) = topic_and_client(&broker, 1).await;
        let (mut resident, mut producer) = (broker.connect_to_shard(3).await, broker.connect().await);
        let occupy = requests::fetch(&topic, [(3, Offset(0))]).with_session_epoch(0);
        assert_ne!(resident.call(&occupy).await.unwrap().session_id, 0);
        producer.produce(&topic, 3, batch("first")).await.unwrap();
        let open = requests::fetch(&topic, [(2, Offset(0)), (3, Offset(0))]).with_session_epoch(0);
        let session = consumer.call(&open).await.unwrap().session_id;

        producer.produce(&topic, 2, batch("second")).await.unwrap();
        let next = requests::fetch(&topic, [(3, Offset(1))]).with_session_id(session).with_session_epoch(1);
        let response = consumer.call(&next).await.unwrap();

        assert_eq!((response.error_code, response.session_id), (0, session));
        let news: Vec<_> = response.responses[0].partitions.iter().map(|news| news.partition_index).collect();
        assert_eq!(news, [2]);
        consumer.negotiate().await.unwrap();
        assert!(is_served_without(&world, &broker, &[0, 1, 3], &mut consumer).await);
    });
}
