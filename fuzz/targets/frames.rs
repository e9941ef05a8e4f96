//! A connection's bytes, cut into frames and headers. However they arrive, the frames are the same.
#![no_main]

use std::time::Duration;

use bytes::{BufMut, BytesMut};
use ringmill_net::Transport;
use ringmill_net::server::{Budget, ConnectionError, Inbound};
use ringmill_rt::sim::Sim;
use ringmill_rt::{HostOptions, ListenOptions, Queue, Rt};
use ringmill_wire::messages::{self, ApiVersionsRequest, MetadataRequest};
use ringmill_wire::{Encodable, RequestHeader, encode_request};

libfuzzer_sys::fuzz_target!(init: ringmill_fuzz::offer_seeds(seeds), |input: &[u8]| check(input));

/// From one with no room for a shared block to one with two.
const BUDGETS: [usize; 4] = [64, 1 << 10, 64 << 10, 16 << 20];
const FRAME_LIMITS: [usize; 4] = [0, 100, 8 << 10, 100 << 20];

#[derive(Debug, Default, PartialEq)]
struct Cut {
    frames: Vec<Vec<u8>>,
    refused_length: Option<i32>,
}

fn check(input: &[u8]) {
    let [choices, carried, step, sent @ ..] = input else { return };
    let (budget, limit) = (BUDGETS[usize::from(choices & 3)], FRAME_LIMITS[usize::from(choices >> 2 & 3)]);
    let expected = cut(sent, limit);
    expected.frames.iter().for_each(|frame| check_header(frame));
    check_header(sent);

    let (carried, rest) = sent.split_at(sent.len().min(usize::from(*carried)));
    let (carried, rest) = (carried.to_vec(), rest.to_vec());
    // Many small writes cost time, and reach nothing that a few do not.
    let step = usize::from(*step).pow(2).max(rest.len() / 16).max(1);
    let sim = Sim::new(0);
    let machine = sim.machine("broker", [10, 0, 0, 1], HostOptions::default());
    let listener = machine.host().bind(([10, 0, 0, 1], 9092).into(), ListenOptions::default()).expect("it binds");
    let received = sim.block_on(&machine, async move |rt: Rt| {
        let client = rt.connect(listener.address()).await.expect("it connects");
        let stream = Transport::plain(listener.open(&rt).accept().await.expect("it accepts").open(&rt));
        let clock = rt.clone();
        rt.spawn(Queue::Requests, async move {
            for piece in rest.chunks(step) {
                _ = client.write_all(piece).await;
                clock.sleep(Duration::from_millis(5)).await;
            }
        });
        let (mut inbound, mut received) = (Inbound::new(&rt, &Budget::new(budget), limit, &carried), Cut::default());
        loop {
            match inbound.read_frame(&stream).await {
                Ok(frame) => received.frames.push(frame.bytes.to_vec()),
                Err(ConnectionError::Closed) => return received,
                Err(ConnectionError::FrameLength { claimed, .. }) => {
                    return Cut { refused_length: Some(claimed), ..received };
                }
                Err(error) => panic!("{error}"),
            }
        }
    });
    assert_eq!(received, Some(expected));
}

fn cut(mut bytes: &[u8], limit: usize) -> Cut {
    let mut cut = Cut::default();
    while let Some((claimed, rest)) = bytes.split_first_chunk() {
        let claimed = i32::from_be_bytes(*claimed);
        let Some(length) = usize::try_from(claimed).ok().filter(|length| *length <= limit) else {
            return Cut { refused_length: Some(claimed), ..cut };
        };
        let Some((frame, rest)) = rest.split_at_checked(length) else { break };
        cut.frames.push(frame.to_vec());
        bytes = rest;
    }
    cut
}

/// What is left is the frame's end, and the generated encoder's form of the header reads as the same header.
fn check_header(frame: &[u8]) {
    let mut body = BytesMut::from(frame);
    let Ok(header) = RequestHeader::split_from(&mut body) else { return };
    assert!(frame.ends_with(&body));
    assert_eq!(frame[4..8], header.correlation_id.to_be_bytes());

    let generated = messages::RequestHeader::default()
        .with_request_api_key(header.api_key as i16)
        .with_request_api_version(header.api_version)
        .with_correlation_id(header.correlation_id)
        .with_client_id(header.client_id.clone());
    let mut again = BytesMut::new();
    // A name that was not UTF-8 may have grown past what a string holds.
    if generated.encode(&mut again, header.api_key.request_header_version(header.api_version)).is_ok() {
        again.put_slice(&body);
        assert_eq!(RequestHeader::split_from(&mut again), Ok(header));
        assert_eq!(again, body);
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let mut sent = BytesMut::new();
    encode_request(&mut sent, 1, Some("client"), 3, &ApiVersionsRequest::default()).expect("it is valid");
    encode_request(&mut sent, 2, None, 4, &MetadataRequest::default()).expect("it is valid");
    let mut long = sent.clone();
    encode_request(&mut long, 3, Some(&"c".repeat(20_000)), 12, &MetadataRequest::default()).expect("it is valid");
    let seed = |choices: u8| [[&[choices, 5, 3], &sent[..]].concat(), [&[choices, 0, 70], &long[..]].concat()];
    (0..16).flat_map(seed).collect()
}
