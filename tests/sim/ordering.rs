//! A connection's requests take effect, and are answered, in order, however the shards are scheduled.

use ringmill_net::client::{Topic, requests};
use ringmill_wire::{Offset, TopicId, Uuid};

use crate::harness::{batch, idempotent_batch, outcomes, scenario, secs, values};

#[test]
fn five_pipelined_requests_keep_their_order_around_a_paused_shard() {
    scenario(24, async |world| {
        let broker = world.broker(4, &[]).await;
        let home = world.pick(0..4);
        let paused = (home + world.pick(1..4)) % 4;
        let (mut client, mut watcher) = (broker.connect_to_shard(home).await, broker.connect_to_shard(home).await);
        // The first topic's partition N belongs to shard N.
        let topic = client.create_topic("events", 4, 1, &[]).await.unwrap();
        let producer = client.init_producer_id().await.unwrap();

        broker.machine.pause_thread(&format!("shard-{paused}"));
        let mut pending = Vec::new();
        for sequence in 0..5 {
            let batch = idempotent_batch(producer, sequence, &sequence.to_string());
            // The last needs nothing of the paused shard, so its answer is ready first.
            let partitions = (0..4).filter(|&partition| sequence < 4 || partition != paused);
            let request = requests::produce(&topic, partitions.map(|partition| (partition as i32, batch.clone())));
            pending.push(client.send(&request).await.unwrap());
        }
        assert!(world.rt.timeout(secs(5), client.receive_frame()).await.is_none(), "an answer jumped the line");
        for running in (0..4).filter(|&partition| partition != paused) {
            assert_eq!(values(&mut watcher, &topic, running as i32).await, ["0", "1", "2", "3", "4"]);
        }

        broker.machine.resume_thread(&format!("shard-{paused}"));
        for (sequence, pending) in (0..).zip(pending) {
            let partitions = if sequence < 4 { 4 } else { 3 };
            assert_eq!(outcomes(&client.receive(&pending).await.unwrap()), vec![Ok(Offset(sequence)); partitions]);
        }
        assert_eq!(values(&mut client, &topic, paused as i32).await, ["0", "1", "2", "3"]);
    });
}

#[test]
fn a_request_right_after_create_topics_finds_its_partitions_on_any_shard() {
    scenario(24, async |world| {
        let broker = world.broker(4, &[]).await;
        let (creator, slow) = (world.pick(0..4), format!("shard-{}", world.pick(0..4)));
        let mut admin = broker.connect_to_shard(creator).await;
        let mut clients = Vec::new();
        for shard in 0..4 {
            clients.push(broker.connect_to_shard(shard).await);
        }

        broker.machine.pause_thread(&slow);
        let creating = world.spawn(async move { admin.create_topic("new", 8, 1, &[]).await.unwrap() });
        world.sleep(secs(1)).await;
        assert!(!creating.is_finished(), "the topic was announced before {slow} knew it");
        broker.machine.resume_thread(&slow);
        let topic = creating.join().await;

        let request = requests::produce(&topic, (0..8).map(|partition| (partition, batch("first"))));
        let mut pending = Vec::new();
        for client in &mut clients {
            pending.push(client.send(&request).await.unwrap());
        }
        for (client, pending) in clients.iter_mut().zip(pending) {
            let outcomes = outcomes(&client.receive(&pending).await.unwrap());
            assert!(outcomes.len() == 8 && outcomes.iter().all(Result::is_ok), "{outcomes:?}");
        }
    });
}

#[test]
fn a_produce_pipelined_behind_create_topics_finds_its_partitions() {
    const LAST_VERSION_BY_NAME: i16 = 12;
    scenario(12, async |world| {
        let broker = world.broker(4, &[]).await;
        let mut client = broker.connect_to_shard(world.pick(0..4)).await;
        let by_name = Topic { name: "new".into(), id: TopicId(Uuid::nil()) };
        let produce = requests::produce(&by_name, (0..4).map(|partition| (partition, batch("first"))));

        let created = client.enqueue(&requests::create_topic("new", 4, 1, &[])).unwrap();
        let produced = client.enqueue_at(LAST_VERSION_BY_NAME, &produce).unwrap();

        assert_eq!(client.receive(&created).await.unwrap().topics[0].error_code, 0);
        assert_eq!(outcomes(&client.receive(&produced).await.unwrap()), [Ok(Offset(0)); 4]);
    });
}
