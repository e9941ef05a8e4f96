//! How connections end, and what a node does when it has nothing to do.

use bytes::BytesMut;
use ringmill_net::client::{ClientError, requests};
use ringmill_wire::{Offset, encode_request};

use crate::harness::{
    Death, KIB, Scenario, batch, batch_of, each_seed, millis, outcomes, scenario, secs, values, waiting_fetch,
};

const IDLE_LIMIT: &str = "connections.max.idle.ms=10000";

#[test]
fn an_idle_connection_is_closed_at_the_limit_and_a_busy_one_is_not() {
    scenario(4, async |world| {
        let broker = world.broker(2, &[IDLE_LIMIT]).await;
        let (mut idle, mut busy) = (broker.connect().await, broker.connect().await);
        let closing = world.spawn(async move { idle.receive_frame().await });

        world.sleep(millis(9900)).await;
        busy.metadata(None).await.unwrap();
        assert!(!closing.is_finished());
        let closed = world.within(millis(200), "the close", closing.join()).await;
        assert!(matches!(closed, Err(ClientError::Closed)), "{closed:?}");

        for _ in 0..5 {
            world.sleep(secs(9)).await;
            busy.metadata(None).await.unwrap();
        }
    });
}

#[test]
fn a_request_that_arrives_just_before_the_idle_limit_is_answered() {
    scenario(4, async |world| {
        let broker = world.broker(2, &[IDLE_LIMIT]).await;
        let mut client = broker.connect().await;
        let topic = client.create_topic("quiet", 1, 1, &[]).await.unwrap();

        world.sleep(secs(9)).await;
        let fetched = client.call(&waiting_fetch(&topic, 0, Offset(0), secs(5))).await.unwrap();
        assert_eq!(fetched.responses[0].partitions[0].error_code, 0);
    });
}

#[test]
fn a_client_that_reads_a_response_slowly_is_not_idle() {
    scenario(4, async |world| {
        let broker = world.broker(2, &[IDLE_LIMIT]).await;
        let mut producer = broker.connect().await;
        let topic = producer.create_topic("large", 1, 1, &[]).await.unwrap();
        producer.produce(&topic, 0, batch_of(900 * KIB)).await.unwrap();
        let (socket, mut bytes) = (broker.socket().await.unwrap(), BytesMut::new());
        encode_request(&mut bytes, 0, None, 12, &requests::fetch(&topic, [(0, Offset(0))])).unwrap();
        socket.write_all(&bytes.split()).await.unwrap();

        while bytes.len() < 900 * KIB {
            world.sleep(secs(1)).await;
            assert!(socket.read(&mut bytes, 20 * KIB).await.unwrap() > 0, "the connection was closed");
        }
    });
}

#[test]
fn a_stop_answers_what_is_in_flight() {
    scenario(12, async |world| {
        let broker = world.broker(3, &[]).await;
        let (mut producer, mut consumer) = (broker.connect().await, broker.connect().await);
        let topic = producer.create_topic("events", 4, 1, &[("flush.messages", "1")]).await.unwrap();
        broker.machine.set_sync_latency(millis(500)..=millis(500));
        let fetch = consumer.send(&waiting_fetch(&topic, 3, Offset(0), secs(60))).await.unwrap();
        let request = requests::produce(&topic, (0..3).map(|partition| (partition, batch("owed"))));
        let produces = [(); 3].map(|()| producer.enqueue(&request).unwrap());
        producer.flush().await.unwrap();
        world.sleep(millis(100)).await;

        world.within(secs(5), "the stop", broker.stop()).await.unwrap();

        for (offset, pending) in (0..).zip(&produces) {
            assert_eq!(outcomes(&producer.receive(pending).await.unwrap()), [Ok(Offset(offset)); 3]);
        }
        assert_eq!(consumer.receive(&fetch).await.unwrap().responses[0].partitions[0].error_code, 0);
        assert!(broker.socket().await.is_err(), "the port is still open");
        broker.kill(Death::PowerLoss);
        broker.start().await;
        assert_eq!(values(&mut broker.connect().await, &topic, 2).await, ["owed"; 3]);
    });
}

#[test]
fn a_stop_does_not_wait_long_for_a_client_that_never_reads() {
    scenario(4, async |world| {
        let broker = world.broker(2, &[]).await;
        let mut client = broker.connect().await;
        let topic = client.create_topic("large", 1, 1, &[]).await.unwrap();
        client.produce(&topic, 0, batch_of(800 * KIB)).await.unwrap();
        let fetch = client.send(&requests::fetch(&topic, [(0, Offset(0))])).await.unwrap();
        world.sleep(millis(100)).await;

        world.within(secs(5), "the stop", broker.stop()).await.unwrap();

        assert!(client.receive(&fetch).await.is_err());
        // The last close is a helper's, and nothing waits for it.
        world.until("every file and socket is closed", || broker.machine.open_files() == 0).await;
    });
}

#[test]
fn an_idle_node_wakes_rarely_and_leaves_its_disk_alone() {
    const MINUTES: u64 = 5;
    each_seed(3, |seed| {
        let (world, broker, _connections) = Scenario::run(seed, async |world| {
            let broker = world.broker(4, &[]).await;
            let (mut producer, mut consumer) = (broker.connect().await, broker.connect().await);
            let topic = producer.create_topic("quiet", 8, 1, &[("flush.ms", "100")]).await.unwrap();
            producer.produce(&topic, 0, batch("last")).await.unwrap();
            let _waiting = consumer.send(&waiting_fetch(&topic, 0, Offset(1), secs(3600))).await.unwrap();
            // Past the checkpoint of that record.
            world.sleep(secs(90)).await;
            (world, broker, (producer, consumer))
        });

        // The story is over, so each step that changes the trace is the node's.
        let (mut steps, mut trace, operations) = (0, world.sim.trace_hash(), broker.machine.file_operations());
        world.sim.run_until(secs(60 * MINUTES), || {
            steps += u64::from(std::mem::replace(&mut trace, world.sim.trace_hash()) != trace);
            false
        });
        // Most are each shard's cleaner, which looks for work every `log.cleaner.backoff.ms`.
        assert!((1..=30 * MINUTES).contains(&steps), "{steps} steps in {MINUTES} minutes");
        assert_eq!(broker.machine.file_operations(), operations);
    });
}
