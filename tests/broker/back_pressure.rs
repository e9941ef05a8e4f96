//! Clients that send too much, or read too little, against a small `ringmill.memory.bytes`.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use ringmill_net::client::{Topic, requests};
use ringmill_wire::Offset;
use ringmill_wire::batch::Codec;

use crate::harness::batches::{batch, compressed, sized};
use crate::harness::frames::encoded;
use crate::harness::responses::{fetched_offsets, outcomes};
use crate::harness::{Broker, FOREVER_MS, ringmill_only, threads};

const MIB: usize = 1 << 20;
/// Far more than the broker's budget and the kernel's socket buffers hold together.
const TOO_MUCH: usize = 200 * MIB;

/// A broker with the least memory, whose one shard a bystander must share with whoever misbehaves.
struct Cramped {
    broker: Broker,
    topic: Topic,
    peak_before: u64,
}

impl Cramped {
    fn start(send_path: &str) -> Self {
        let settings =
            [("ringmill.memory.bytes", "1048576"), ("ringmill.shards", "1"), ("ringmill.send.path", send_path)];
        let broker = Broker::start_with(&settings);
        let topic = broker.client().new_topic(2, &[("max.message.bytes", "20000000")]);
        let peak_before = threads::peak_resident_bytes(broker.process());
        Self { broker, topic, peak_before }
    }

    /// Sends `first`, and then `repeated` until `limit` bytes have gone or the broker takes no more. It reads nothing.
    fn push(&self, first: &[u8], repeated: &[u8], limit: usize) -> (TcpStream, usize) {
        let mut socket = self.broker.socket();
        socket.write_all(first).unwrap();
        socket.set_write_timeout(Some(Duration::from_millis(250))).unwrap();
        let chunk = repeated.repeat(MIB.div_ceil(4 * repeated.len()));
        let mut sent = 0;
        while sent < limit && socket.write_all(&chunk).is_ok() {
            sent += chunk.len();
        }
        (socket, sent)
    }

    #[track_caller]
    fn flood(&self, first: &[u8], repeated: &[u8]) -> TcpStream {
        let (socket, sent) = self.push(first, repeated, TOO_MUCH);
        assert!(sent < TOO_MUCH, "the sender was neither blocked nor closed");
        socket
    }

    /// A new client is served, with small requests and large, and memory has not run away.
    #[track_caller]
    fn assert_healthy(&self) {
        let mut bystander = self.broker.client();
        let own = bystander.new_topic(1, &[]);
        bystander.produce(&own, 0, batch(&["small"]));
        bystander.produce(&own, 0, sized(900_000));
        assert_eq!(bystander.values(&own, 0).len(), 2);
        let growth = threads::peak_resident_bytes(self.broker.process()) - self.peak_before;
        assert!(growth < TOO_MUCH as u64, "the broker grew by {growth} bytes");
    }
}

#[test]
fn a_client_that_floods_and_never_reads_is_blocked() {
    ringmill_only!();
    let cramped = Cramped::start("auto");
    let refused_produce = encoded(9, &requests::produce(&cramped.topic, (10..500).map(|index| (index, [][..].into()))));
    let _floods = [encoded(12, &requests::metadata(None)), refused_produce].map(|request| cramped.flood(&[], &request));
    cramped.assert_healthy();
}

#[test]
fn a_flood_behind_a_waiting_fetch_is_blocked() {
    ringmill_only!();
    let cramped = Cramped::start("auto");
    let waiting = encoded(12, &requests::fetch(&cramped.topic, [(0, Offset(0))]).with_max_wait_ms(FOREVER_MS));
    let produce = encoded(9, &requests::produce(&cramped.topic, [(1, sized(100_000))]));
    let _floods = [(); 3].map(|()| cramped.flood(&waiting, &produce));
    cramped.assert_healthy();
    assert_eq!(cramped.broker.client().end_offset(&cramped.topic, 1), 0, "a Produce overtook the Fetch");
}

#[test]
fn a_consumer_that_stops_reading_holds_up_nobody_and_can_resume() {
    ringmill_only!();
    for send_path in ["sendfile", "splice", "copy"] {
        let cramped = Cramped::start(send_path);
        let mut paused = cramped.broker.client();
        for _ in 0..40 {
            paused.produce(&cramped.topic, 0, sized(500_000));
        }
        let mut everything = requests::fetch(&cramped.topic, [(0, Offset(0))]);
        everything.topics[0].partitions[0].partition_max_bytes = i32::MAX;
        let unread = paused.send(&everything);
        // Together they ask for 400 MB at a time.
        let _deaf = [(); 20].map(|()| cramped.push(&encoded(12, &everything).repeat(50), &[0], 0));

        cramped.assert_healthy();
        let (_, offsets) = fetched_offsets(paused.receive(unread)).remove(0);
        assert!(!offsets.is_empty() && offsets.iter().copied().eq(0..offsets.len() as i64), "{send_path}: {offsets:?}");
    }
}

#[test]
fn a_client_that_sends_large_requests_and_reads_no_small_answer_holds_up_nobody() {
    ringmill_only!();
    let cramped = Cramped::start("auto");
    // Many small answers fill the socket, and then each large frame finds the broker unable to answer it.
    let small = encoded(12, &requests::metadata(Some(&[cramped.topic.name.as_str()]))).repeat(2000);
    let large = encoded(9, &requests::produce(&cramped.topic, [(1, sized(900_000))]));
    let _flood = cramped.flood(&[], &[&small[..], &large[..]].concat());
    cramped.assert_healthy();
}

#[test]
fn requests_that_decompress_to_far_more_than_the_budget_take_turns() {
    ringmill_only!();
    let cramped = Cramped::start("auto");
    let topic = cramped.broker.client().new_topic(40, &[("compression.type", "uncompressed")]);
    let small = compressed(Codec::Zstd, &["0".repeat(1_000_000).as_str()]);
    let request = requests::produce(&topic, (0..40).map(|index| (index, small.clone())));
    let mut clients = [(); 8].map(|()| cramped.broker.client());
    let pending = clients.each_mut().map(|client| client.send(&request));

    for (client, pending) in clients.iter_mut().zip(pending) {
        assert!(outcomes(client.receive(pending)).iter().all(Result::is_ok));
    }
    cramped.assert_healthy();
}

#[test]
fn idle_http_connections_take_no_descriptor_from_the_logs() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    let command = broker.command_under_ulimit("-n 256");
    broker.boot_with(command);
    let idle: Vec<_> = (0..150).map(|_| TcpStream::connect(broker.http_address).unwrap()).collect();

    let topic = broker.client().new_topic(8, &[]);
    (0..8).for_each(|partition| assert_eq!(broker.client().produce(&topic, partition, batch(&["a"])), 0));
    assert!(threads::socket_count(broker.process()) < 50);
    drop(idle);
    assert_eq!(broker.http_status("/ready"), 200);
}

#[test]
fn half_a_huge_frame_holds_up_nobody() {
    ringmill_only!();
    let cramped = Cramped::start("auto");
    let mut start = encoded(9, &requests::produce(&cramped.topic, [(0, batch(&["never"]))]));
    start[..4].copy_from_slice(&(40 * MIB as i32).to_be_bytes());
    let _stalled = [(); 2].map(|()| cramped.push(&start, &[0], 20 * MIB));

    cramped.assert_healthy();
    assert_eq!(cramped.broker.client().end_offset(&cramped.topic, 0), 0);
}

#[test]
fn the_mere_claim_of_a_huge_frame_takes_no_memory() {
    ringmill_only!();
    let cramped = Cramped::start("auto");
    let mut start = encoded(9, &requests::produce(&cramped.topic, [(0, batch(&["never"]))]));
    start[..4].copy_from_slice(&(100 * MIB as i32).to_be_bytes());
    let _claims = [(); 40].map(|()| cramped.push(&start, &[0], 0));
    cramped.assert_healthy();
}

#[test]
fn producers_that_together_or_alone_exceed_the_budget_all_finish() {
    ringmill_only!();
    let cramped = Cramped::start("auto");
    let loads = [(300, 20_000), (40, 300_000), (40, 300_000), (3, 5 * MIB), (3, 5 * MIB)];
    std::thread::scope(|scope| {
        for (count, bytes) in loads {
            let (mut client, request) =
                (cramped.broker.client(), requests::produce(&cramped.topic, [(0, sized(bytes))]));
            scope.spawn(move || {
                let in_flight: Vec<_> = (0..count).map(|_| client.enqueue(&request)).collect();
                let offsets: Vec<_> =
                    in_flight.into_iter().map(|one| outcomes(client.receive(one))[0].unwrap()).collect();
                assert!(offsets.is_sorted());
            });
        }
    });
    assert_eq!(cramped.broker.client().end_offset(&cramped.topic, 0), loads.iter().map(|load| load.0).sum::<i64>());
    cramped.assert_healthy();
}
