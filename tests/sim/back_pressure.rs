//! Clients that send too much, or stall while they hold memory or files, are held back and harm nobody else.

use std::cell::Cell;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};
use ringmill_net::client::{Connection, Options, Pending, Topic, requests};
use ringmill_wire::messages::{FetchRequest, ProduceRequest, ProduceResponse};
use ringmill_wire::{Offset, decode_response, encode_request};

use crate::harness::{
    Broker, Client, KIB, MIB, Scenario, Task, batch, batch_of, outcomes, scenario, secs, values, waiting_fetch,
};

const BUDGET_BYTES: usize = 2 * MIB;
const BUDGET: &str = "ringmill.memory.bytes=2097152";
/// The most that the simulation's send buffer and the broker's receive buffer hold together.
const SOCKET_BUFFER_BYTES: usize = 256 * KIB + 100 * KIB;
/// Too much for the socket buffers, in either direction.
const LARGE_BYTES: usize = 800 * KIB;
const PRODUCE_VERSION: i16 = 9;

#[test]
fn flooders_of_a_stalled_disk_are_held_back_and_then_served() {
    const FLOODERS: usize = 6;
    const REQUESTS: usize = 20;
    scenario(4, async |world| {
        // An inline write would stop the whole shard, which holds anyone back.
        let broker = world.broker(2, &[BUDGET, "ringmill.append.path=ring"]).await;
        let mut bystander = broker.connect().await;
        let topic = bystander.create_topic("flood", 2, 1, &[]).await.unwrap();
        broker.machine.stall_disk(secs(30));

        let (accepted, frame_bytes) = (Rc::new(Cell::new(0)), 150 * KIB);
        let flooder = |number| {
            let frame = produce_frame(&topic, number as i32 / 3, frame_bytes);
            world.spawn(flood(broker.clone(), frame, REQUESTS, accepted.clone()))
        };
        let flooders = (0..FLOODERS).map(flooder).collect();
        world.sleep(secs(20)).await;

        // Each shard lets one frame finish beyond its budget.
        let most = BUDGET_BYTES + 2 * frame_bytes + FLOODERS * SOCKET_BUFFER_BYTES;
        assert!((BUDGET_BYTES / 2..most).contains(&accepted.get()), "{} bytes were accepted", accepted.get());
        world.within(secs(1), "a small request", bystander.metadata(None)).await.unwrap();
        world.within(secs(1), "a fetch", bystander.fetch(&topic, 0, Offset(0))).await.unwrap();
        world.within(secs(1), "a new connection", broker.connect()).await;
        world.within(secs(15), "a large request", bystander.produce(&topic, 0, batch_of(LARGE_BYTES))).await.unwrap();

        Task::join_all(flooders).await;
        assert_eq!(bystander.end_offset(&topic, 1).await.unwrap(), Offset((FLOODERS / 2 * REQUESTS) as i64));
    });
}

#[test]
fn a_half_sent_frame_may_rest_while_nobody_is_short() {
    scenario(4, async |world| {
        let (broker, mut bystander, topic) = broker_with_large_records(&world, &[BUDGET]).await;
        let (mut slow, frame) = (broker.connect().await, produce_frame(&topic, 0, LARGE_BYTES));
        slow.enqueue_raw(&frame[..LARGE_BYTES / 2]);
        slow.flush().await.unwrap();

        world.sleep(secs(60)).await;
        bystander.produce(&topic, 0, batch_of(100 * KIB)).await.unwrap();

        slow.enqueue_raw(&frame[LARGE_BYTES / 2..]);
        assert_eq!(outcomes(&produce_response(&mut slow).await), [Ok(Offset(2))]);
    });
}

#[test]
fn half_sent_frames_that_spend_the_budget_are_closed_for_a_bystander() {
    scenario(6, async |world| {
        let (broker, mut bystander, topic) = broker_with_large_records(&world, &[BUDGET]).await;
        let most_of_a_frame = produce_frame(&topic, 0, LARGE_BYTES).slice(..LARGE_BYTES - KIB);
        let staller = |_| {
            let (broker, bytes) = (broker.clone(), most_of_a_frame.clone());
            world.spawn(async move {
                let socket = broker.socket().await.unwrap();
                if socket.write_all(&bytes).await.is_ok() {
                    socket.hung_up().await;
                }
            })
        };
        let stallers: Vec<_> = (0..6).map(staller).collect();
        world.sleep(secs(1)).await;

        world.within(secs(1), "a small request", bystander.produce(&topic, 0, batch("small"))).await.unwrap();
        assert!(!stallers.iter().any(Task::is_finished), "a connection was closed before it had stalled for long");
        world.within(secs(20), "a large request", bystander.produce(&topic, 0, batch_of(LARGE_BYTES))).await.unwrap();
        assert!(stallers.iter().any(Task::is_finished));
    });
}

#[test]
fn a_consumer_may_rest_in_mid_response_while_nobody_is_short() {
    scenario(4, async |world| {
        let (broker, mut bystander, topic) = broker_with_large_records(&world, &[BUDGET]).await;
        let (mut resting, fetch) = fetch_without_reading(&broker, &topic, 0).await;

        world.sleep(secs(60)).await;
        bystander.produce(&topic, 0, batch_of(100 * KIB)).await.unwrap();

        let fetched = resting.receive(&fetch).await.unwrap().responses.remove(0).partitions.remove(0);
        assert!(fetched.records.unwrap().len() > LARGE_BYTES);
    });
}

#[test]
fn consumers_that_never_read_and_spend_the_budget_are_closed_for_a_bystander() {
    scenario(4, async |world| {
        let settings = [BUDGET, "ringmill.send.path=copy"];
        let (broker, mut bystander, topic) = broker_with_large_records(&world, &settings).await;
        let mut stalled = Vec::new();
        for _ in 0..12 {
            stalled.push(fetch_without_reading(&broker, &topic, 0).await);
        }
        world.sleep(secs(1)).await;

        world.within(secs(1), "a small request", bystander.produce(&topic, 0, batch("small"))).await.unwrap();
        world.within(secs(10), "a large request", bystander.produce(&topic, 0, batch_of(LARGE_BYTES))).await.unwrap();
        assert_eq!(world.within(secs(10), "a large read", values(&mut bystander, &topic, 0)).await.len(), 3);
        world.sleep(secs(10)).await;
        assert!(count_closed(stalled).await > 0);
    });
}

#[test]
fn consumers_that_never_read_cannot_starve_others_of_files() {
    /// It leaves each of two shards 10 segments, and the node 20 connections.
    const OPEN_FILES: usize = 172;
    const PARTITIONS: i32 = 26;
    scenario(4, async |world| {
        let broker = world.stopped_broker(2, &[]);
        broker.machine.set_open_file_limit(OPEN_FILES);
        broker.start().await;
        let mut bystander = broker.connect_to_shard(world.pick(0..2)).await;
        let topic = large_records(&mut bystander, PARTITIONS).await;
        // The even partitions are all one shard's, and their readers are on both.
        let mut stalled = Vec::new();
        for partition in (2..PARTITIONS).step_by(2) {
            stalled.push(fetch_without_reading(&broker, &topic, partition).await);
        }
        world.sleep(secs(1)).await;

        world.within(secs(1), "a produce", bystander.produce(&topic, 0, batch("small"))).await.unwrap();
        let fetch = waiting_fetch(&topic, 0, Offset(0), secs(1));
        let read = async {
            let mut bytes = 0;
            while bytes < LARGE_BYTES {
                let fetched = bystander.call(&fetch).await.unwrap().responses.remove(0).partitions.remove(0);
                assert_eq!(fetched.error_code, 0);
                bytes = fetched.records.unwrap_or_default().len();
            }
        };
        world.within(secs(10), "a read", read).await;
        assert!(count_closed(stalled).await > 0);
    });
}

/// One shard, so that all connections draw on one budget.
async fn broker_with_large_records(world: &Scenario, settings: &[&str]) -> (Broker, Client, Topic) {
    let broker = world.broker(1, settings).await;
    let mut client = broker.connect().await;
    let topic = large_records(&mut client, 1).await;
    (broker, client, topic)
}

/// A topic with one large record in each partition.
async fn large_records(client: &mut Client, partitions: i32) -> Topic {
    let (topic, batch) = (client.create_topic("large", partitions, 1, &[]).await.unwrap(), batch_of(LARGE_BYTES));
    for partition in 0..partitions {
        client.produce(&topic, partition, batch.clone()).await.unwrap();
    }
    topic
}

fn produce_frame(topic: &Topic, partition: i32, bytes: usize) -> Bytes {
    let (mut frame, request) = (BytesMut::new(), requests::produce(topic, [(partition, batch_of(bytes))]));
    encode_request(&mut frame, 0, None, PRODUCE_VERSION, &request).unwrap();
    frame.freeze()
}

async fn produce_response(client: &mut Client) -> ProduceResponse {
    let frame = client.receive_frame().await.unwrap();
    decode_response::<ProduceRequest>(frame, PRODUCE_VERSION).unwrap().1
}

/// Writes `frame` again and again, counting what the socket takes, and only then reads the acknowledgements.
async fn flood(broker: Broker, frame: Bytes, requests: usize, accepted: Rc<Cell<usize>>) {
    let socket = broker.socket().await.unwrap();
    for piece in (0..requests).flat_map(|_| frame.chunks(16 * KIB)) {
        socket.write_all(piece).await.unwrap();
        accepted.set(accepted.get() + piece.len());
    }
    let mut client = Connection::new(socket, Options::default());
    for _ in 0..requests {
        assert!(outcomes(&produce_response(&mut client).await)[0].is_ok());
    }
}

async fn fetch_without_reading(broker: &Broker, topic: &Topic, partition: i32) -> (Client, Pending<FetchRequest>) {
    let mut client = broker.connect().await;
    let pending = client.send(&requests::fetch(topic, [(partition, Offset(0))])).await.unwrap();
    (client, pending)
}

async fn count_closed(consumers: Vec<(Client, Pending<FetchRequest>)>) -> usize {
    let mut closed = 0;
    for (mut client, fetch) in consumers {
        closed += usize::from(client.receive(&fetch).await.is_err());
    }
    closed
}
