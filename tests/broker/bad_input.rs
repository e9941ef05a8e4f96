//! Frames and batches that no client should send.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use ringmill_net::client::{Topic, requests};
use ringmill_wire::batch::{BatchHeader, Codec};
use ringmill_wire::{ApiKey, ErrorCode, Offset};

use crate::harness::batches::{batch, compressed, noise, sized, with_header};
use crate::harness::frames::{encoded, frame, request};
use crate::harness::responses::fetched_offsets;
use crate::harness::{Broker, Client, FOREVER_MS, eventually, ringmill_only, threads};

/// Runs `misbehave` on a new topic, while a bystander waits for that topic's first record. It must be the good one
/// that follows.
fn beside_a_bystander(broker: &Broker, misbehave: impl FnOnce(&Topic)) {
    let (mut consumer, mut producer) = (broker.client(), broker.client());
    let topic = producer.new_topic(1, &[("max.message.bytes", "20000000")]);
    let waiting = consumer.park(&requests::fetch(&topic, [(0, Offset(0))]).with_max_wait_ms(FOREVER_MS));
    misbehave(&topic);
    assert_eq!(producer.produce(&topic, 0, batch(&["good"])), 0, "something was appended");
    assert_eq!(fetched_offsets(consumer.receive(waiting)), [(0, vec![0])]);
}

/// Sends each case on a connection of its own, which the broker must close with no reply.
#[track_caller]
fn assert_closed(broker: &Broker, cases: &[(&str, Vec<u8>)]) {
    for (what, bytes) in cases {
        eprintln!("sending {what}");
        assert_eq!(broker.silent_client().exchange_raw(bytes), None, "{what}");
    }
}

/// Sends bytes and says that no more will come. Gives all that the broker sends before it closes too.
fn last_words(mut socket: TcpStream, bytes: &[u8]) -> Vec<u8> {
    let mut reply = Vec::new();
    let sent = socket.write_all(bytes).and_then(|()| socket.shutdown(Shutdown::Write));
    if let Err(error) = sent.and_then(|()| socket.read_to_end(&mut reply)) {
        assert!(!matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut), "the broker did not close");
    }
    reply
}

fn good_produce(version: i16, topic: &Topic) -> Vec<u8> {
    encoded(version, &requests::produce(topic, [(0, batch(&["bad"]))]))
}

#[test]
fn an_impossible_frame_length_closes_the_connection() {
    let broker = Broker::shared();
    let length = |length: i32| length.to_be_bytes().to_vec();
    let cases = [
        ("a length of -1", length(-1)),
        ("the most negative length", length(i32::MIN)),
        ("a length of 0", length(0)),
        ("one byte over socket.request.max.bytes", length(104_857_601)),
        ("the largest length", length(i32::MAX)),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("the start of a TLS handshake", vec![0x16, 3, 1, 2, 0, 1, 0, 1, 0xfc, 3, 3]),
    ];
    beside_a_bystander(&broker, |_| assert_closed(&broker, &cases));
}

#[test]
fn an_unknown_or_misplaced_api_closes_the_connection() {
    let broker = Broker::shared();
    let cases = [
        ("key 9999", request(9999, 0, &[0; 16])),
        ("key -1", request(-1, 0, &[0; 16])),
        ("LeaderAndIsr, which is gone", request(4, 0, &[0; 16])),
        ("BrokerHeartbeat, which is for controllers", request(ApiKey::BrokerHeartbeat as i16, 0, &[0; 32])),
    ];
    beside_a_bystander(&broker, |_| assert_closed(&broker, &cases));
}

#[test]
fn a_count_or_a_length_that_lies_closes_the_connection() {
    let broker = Broker::shared();
    let (metadata, most) = (ApiKey::Metadata as i16, i32::MAX.to_be_bytes());
    let fourteen_bytes = request(metadata, 1, &most);
    assert_eq!(fourteen_bytes.len(), 4 + 14);
    beside_a_bystander(&broker, |topic| {
        let mut long_records = good_produce(7, topic);
        let at = long_records.len() - batch(&["bad"]).len() - 4;
        long_records[at..][..4].copy_from_slice(&most);
        let cases = [
            ("two billion topics in 14 bytes", fourteen_bytes),
            ("two billion topics in a varint", request(metadata, 12, &[0, 0xff, 0xff, 0xff, 0xff, 7])),
            ("a varint with no end", request(metadata, 12, &[&[0][..], &[0xff; 16]].concat())),
            ("two billion tagged fields", request(metadata, 12, &[0xff, 0xff, 0xff, 0xff, 7])),
            ("a name longer than the frame", request(metadata, 1, &[0, 0, 0, 1, 0x7f, 0xff, b'a'])),
            ("a client id longer than the frame", frame(&[0, 3, 0, 1, 0, 0, 0, 0, 0x7f, 0xff, b'a'])),
            ("two billion topics to produce to", request(0, 7, &[&[0xff, 0xff, 0, 1, 0, 0, 0, 0][..], &most].concat())),
            ("two billion topics to fetch", request(1, 4, &[&[0xff; 4][..], &[0; 13], &most].concat())),
            ("records longer than the frame", long_records),
        ];
        assert_closed(&broker, &cases);
    });
}

#[test]
fn a_frame_that_ends_inside_its_request_closes_the_connection() {
    let broker = Broker::shared();
    beside_a_bystander(&broker, |topic| {
        let fetch = requests::fetch(topic, [(0, Offset(0))]);
        for whole in [good_produce(3, topic), good_produce(13, topic), encoded(11, &fetch), encoded(18, &fetch)] {
            for end in 5..whole.len() {
                assert_eq!(broker.silent_client().exchange_raw(&frame(&whole[4..end])), None, "cut at {end}");
            }
        }
    });
}

#[test]
fn a_stream_that_ends_inside_a_frame_appends_nothing() {
    let broker = Broker::shared();
    beside_a_bystander(&broker, |topic| {
        let whole = good_produce(9, topic);
        for end in 0..whole.len() {
            assert_eq!(last_words(broker.socket(), &whole[..end]), b"", "cut at {end}");
        }
    });
}

#[test]
fn nothing_after_a_bad_frame_is_served() {
    let broker = Broker::shared();
    beside_a_bystander(&broker, |topic| {
        assert_closed(&broker, &[("a Produce after it", [request(9999, 0, &[]), good_produce(9, topic)].concat())]);
    });
}

#[test]
fn a_request_that_arrives_a_byte_at_a_time_is_served() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let mut slow = broker.socket();
    slow.set_nodelay(true).unwrap();
    for byte in good_produce(9, &topic) {
        assert_eq!(client.end_offset(&topic, 0), 0);
        slow.write_all(&[byte]).unwrap();
    }
    slow.read_exact(&mut [0; 8]).unwrap();
    assert_eq!(client.end_offset(&topic, 0), 1);
}

#[test]
fn no_change_of_one_byte_in_a_request_harms_the_broker() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let target = client.new_topic(1, &[]);
    client.produce(&target, 0, batch(&["a"]));
    let fetch = requests::fetch(&target, [(0, Offset(0))]);
    let wholes = [
        good_produce(8, &target),
        good_produce(13, &target),
        encoded(11, &fetch),
        encoded(18, &fetch),
        encoded(10, &requests::list_offsets(&target, [(0, 0)])),
        encoded(12, &requests::metadata(Some(&[&target.name]))),
    ];
    beside_a_bystander(&broker, |_| {
        for whole in &wholes {
            // The length and the API stay.
            for (position, byte) in (8..whole.len()).flat_map(|at| [0x00, 0x7f, 0x80, 0xff].map(|byte| (at, byte))) {
                let mut changed = whole.clone();
                changed[position] = byte;
                // A changed Fetch may be a long wait, so its answer is not awaited for long.
                let mut socket = broker.socket();
                socket.set_read_timeout(Some(std::time::Duration::from_millis(10))).unwrap();
                socket.write_all(&changed).unwrap();
                let _ = socket.read(&mut [0; 512]);
            }
        }
    });
    assert!(client.values(&target, 0).iter().all(|value| ["a", "bad"].contains(&value.as_str())));
}

#[track_caller]
fn assert_not_stored(client: &mut Client, topic: &Topic, header_of: &[u8], payload: &[u8]) {
    let sent = with_header(&[&header_of[..BatchHeader::SIZE], payload].concat(), |_| {});
    let error = client.try_produce(topic, 0, sent).unwrap_err();
    let fitting = [ErrorCode::InvalidRecord, ErrorCode::CorruptMessage, ErrorCode::UnknownServerError];
    assert!(fitting.contains(&error), "{error}");
}

#[test]
fn a_broken_stream_under_a_right_checksum_is_refused_in_each_codec() {
    let broker = Broker::shared();
    beside_a_bystander(&broker, |topic| {
        let mut client = broker.client();
        for codec in Codec::ALL {
            let good = compressed(codec, &[&noise(1, 500), &noise(2, 500)]);
            let payload = &good[BatchHeader::SIZE..];
            for broken in [&[][..], &payload[..payload.len() / 2], b"\x04 is no stream of any codec"] {
                assert_not_stored(&mut client, topic, &good, broken);
            }
        }
        let no_such_codec = with_header(&batch(&["a"]), |header| header.attributes = 7);
        assert_not_stored(&mut client, topic, &no_such_codec, &no_such_codec[BatchHeader::SIZE..]);
    });
}

#[test]
fn a_decompression_bomb_is_too_large_in_each_codec() {
    ringmill_only!();
    let broker = Broker::start();
    let mebibyte = "0".repeat(1 << 20);
    beside_a_bystander(&broker, |topic| {
        let mut client = broker.client();
        for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
            let bomb = compressed(codec, &[mebibyte.as_str(); 100]);
            assert!(bomb.len() < 10_000_000, "its size as it is sent is not the cause");
            assert_eq!(client.try_produce(topic, 0, bomb), Err(ErrorCode::MessageTooLarge), "{codec}");
        }
        // A raw Snappy block that says it holds 4 GiB.
        let claim = [&compressed(Codec::Snappy, &["a"])[..BatchHeader::SIZE], &[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0]];
        assert!(client.try_produce(topic, 0, with_header(&claim.concat(), |_| {})).is_err());
    });
}

#[test]
fn the_limit_on_a_frame_is_exact() {
    let broker = Broker::start_with(&[("socket.request.max.bytes", "100000")]);
    let topic = broker.client().new_topic(1, &[]);
    let with_value = |bytes| encoded(7, &requests::produce(&topic, [(0, sized(bytes))]));
    let fitting = 100_000 - (with_value(90_000).len() - 4 - 90_000);

    assert_eq!(broker.client().exchange_raw(&with_value(fitting + 1)), None);
    assert!(broker.client().exchange_raw(&with_value(fitting)).is_some());
    assert_eq!(broker.client().end_offset(&topic, 0), 1);
}

#[test]
fn clients_that_vanish_leave_no_socket_behind() {
    ringmill_only!();
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let before = threads::socket_count(broker.process());

    let parked = encoded(12, &requests::fetch(&topic, [(0, Offset(0))]).with_max_wait_ms(FOREVER_MS));
    let sockets = [&parked[..], &parked[..20], &[]].repeat(20).into_iter().map(|bytes| {
        let mut socket = broker.socket();
        socket.write_all(bytes).unwrap();
        socket
    });
    let sockets: Vec<_> = sockets.collect();
    eventually("all are accepted", || threads::socket_count(broker.process()) >= before + sockets.len() - 1);
    drop(sockets);
    eventually("all are closed", || threads::socket_count(broker.process()) <= before);
}
