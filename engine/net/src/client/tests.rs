//! The client against scripted brokers. `tests/broker` runs it against real ones.

use std::io;
use std::task::{Context, Poll};

use bytes::BytesMut;
use futures_lite::future::{block_on, poll_once};
use ringmill_rt::{Host, HostOptions, ListenOptions, Queue, ThreadOptions};
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::messages::api_versions_response::ApiVersion;
use ringmill_wire::messages::{
    ApiVersionsResponse, FetchRequest, InitProducerIdResponse, MetadataRequest, MetadataResponse, ProduceRequest,
};
use ringmill_wire::{ApiKey, Encodable, ErrorCode, HeaderVersion, Offset, encode_response};

use super::{ByteStream, ClientError, Connection, Options, requests, unpack};

/// Takes any bytes, and gives its own one at a time, pending before each.
#[derive(Default)]
struct Script {
    replies: BytesMut,
    paused: bool,
}

impl Script {
    fn reply(mut self, correlation_id: i32, version: i16, response: &(impl Encodable + HeaderVersion)) -> Self {
        encode_response(&mut self.replies, correlation_id, version, response).unwrap();
        self
    }

    fn raw(bytes: &[u8]) -> Self {
        Self { replies: bytes.into(), paused: false }
    }

    fn connect(self) -> Connection<Self> {
        Connection::new(self, Options { max_response_bytes: 1000, ..Options::default() })
    }
}

impl ByteStream for Script {
    fn poll_read(&mut self, cx: &mut Context<'_>, into: &mut BytesMut, _: usize) -> Poll<io::Result<usize>> {
        self.paused = !self.paused;
        if self.paused {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let byte = self.replies.split_to(self.replies.len().min(1));
        into.extend_from_slice(&byte);
        Poll::Ready(Ok(byte.len()))
    }

    fn poll_write(&mut self, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(bytes.len()))
    }
}

fn advertising(apis: &[(ApiKey, i16, i16)]) -> ApiVersionsResponse {
    let api = |&(key, min, max): &(ApiKey, i16, i16)| {
        ApiVersion::default().with_api_key(key as i16).with_min_version(min).with_max_version(max)
    };
    ApiVersionsResponse::default().with_api_keys(apis.iter().map(api).collect())
}

#[test]
fn the_negotiated_version_is_the_highest_that_both_ends_know() {
    let apis = advertising(&[(ApiKey::Produce, 0, 99), (ApiKey::Metadata, 1, 7), (ApiKey::Fetch, 0, 3)]);
    let broker = block_on(Connection::open(Script::default().reply(0, 4, &apis), Options::default())).unwrap();

    assert_eq!(broker.versions::<ProduceRequest>().unwrap(), 3..=13);
    assert_eq!(broker.version::<MetadataRequest>().unwrap(), 7);
    assert!(matches!(broker.version::<FetchRequest>(), Err(ClientError::Unsupported(ApiKey::Fetch))));
}

#[test]
fn an_older_broker_is_asked_again_at_its_own_version() {
    let refusal = advertising(&[(ApiKey::ApiVersions, 0, 2)]).with_error_code(ErrorCode::UnsupportedVersion.code());
    let script = Script::default().reply(0, 0, &refusal).reply(1, 2, &advertising(&[(ApiKey::Metadata, 0, 5)]));
    let broker = block_on(Connection::open(script, Options::default())).unwrap();

    assert_eq!(broker.version::<MetadataRequest>().unwrap(), 5);
}

#[test]
fn an_error_code_is_a_refusal_and_leaves_the_connection_usable() {
    let busy = InitProducerIdResponse::default().with_error_code(ErrorCode::CoordinatorLoadInProgress.code());
    let granted = InitProducerIdResponse::default().with_producer_id(7.into());
    let script = Script::default().reply(0, 4, &advertising(&[(ApiKey::InitProducerId, 0, 4)]));
    let mut broker = script.reply(1, 4, &busy).reply(2, 4, &granted).connect();
    block_on(broker.negotiate()).unwrap();

    let Err(ClientError::Refused(error)) = block_on(broker.init_producer_id()) else { panic!("no refusal") };
    assert_eq!(error.code, ErrorCode::CoordinatorLoadInProgress);
    assert_eq!(block_on(broker.init_producer_id()).unwrap().id.0, 7);
}

#[test]
fn a_receive_that_is_dropped_at_every_byte_loses_nothing() {
    let response = MetadataResponse::default().with_controller_id(3.into());
    let mut broker = Script::default().reply(0, 12, &response).connect();
    let pending = broker.enqueue_at(12, &requests::metadata(None)).unwrap();

    let received = (0..1000).find_map(|_| block_on(poll_once(broker.receive(&pending))));
    assert_eq!(received.unwrap().unwrap(), response);
}

#[test]
fn the_response_to_another_request_is_an_error() {
    let mut broker = Script::default().reply(5, 0, &advertising(&[])).connect();
    let error = block_on(broker.call_at(12, &requests::metadata(None))).unwrap_err();
    assert!(matches!(error, ClientError::Correlation { expected: 0, received: 5 }), "{error}");
}

#[test]
fn a_length_that_is_negative_or_over_the_bound_is_refused_unread() {
    for length in [-1, 1001, i32::from_be_bytes(*b"HTTP")] {
        let error = block_on(Script::raw(&length.to_be_bytes()).connect().receive_frame()).unwrap_err();
        assert!(matches!(error, ClientError::ResponseSize { claimed, limit: 1000 } if claimed == length), "{error}");
    }
}

#[test]
fn a_stream_that_ends_inside_a_frame_is_closed() {
    for bytes in [&[][..], &[0, 0], &[0, 0, 0, 9, 1]] {
        assert!(matches!(block_on(Script::raw(bytes).connect().receive_frame()), Err(ClientError::Closed)));
    }
}

#[test]
fn a_response_that_is_empty_or_claims_two_billion_brokers_fails_to_decode() {
    for bytes in [&[0, 0, 0, 0][..], &[0, 0, 0, 8, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff]] {
        let error = block_on(Script::raw(bytes).connect().call_at(1, &MetadataRequest::default())).unwrap_err();
        assert!(matches!(error, ClientError::Decode(_)), "{error}");
    }
}

#[test]
fn unpacking_skips_earlier_records_and_a_cut_batch_and_checks_checksums() {
    let mut batch = BatchBuilder::default().push(1, None, Some(b"a")).push(2, None, Some(b"b")).finish();
    let mut records = Vec::new();
    let with_cut_batch = [&batch[..], &batch[..batch.len() - 1]].concat();
    assert_eq!(unpack(&with_cut_batch, Offset(1), &mut records).unwrap(), Offset(2));
    assert_eq!(records.iter().map(|record| record.value.as_deref().unwrap()).collect::<Vec<_>>(), [b"b"]);

    *batch.last_mut().unwrap() ^= 1;
    assert!(matches!(unpack(&batch, Offset(0), &mut records), Err(ClientError::Checksum(Offset(0)))));
}

#[test]
fn a_pipeline_larger_than_the_socket_buffers_does_not_deadlock_on_io_uring() {
    const FRAMES: u8 = 32;
    const LENGTH: usize = 1 << 20;
    let host = Host::uring(HostOptions::default()).unwrap();
    let listener = host.bind(([127, 0, 0, 1], 0).into(), ListenOptions::default()).unwrap();
    let thread = host.spawn(ThreadOptions::named("client"), |rt| async move {
        let address = listener.address();
        let (acceptor, echo_rt) = (listener.open(&rt), rt.clone());
        rt.spawn(Queue::Requests, async move {
            let (stream, mut bytes) = (acceptor.accept().await.unwrap().open(&echo_rt), BytesMut::new());
            while stream.read(&mut bytes, LENGTH).await.is_ok_and(|read| read > 0) {
                stream.write_all(&bytes.split()).await.unwrap();
            }
        });
        let mut echo = Connection::new(rt.connect(address).await.unwrap(), Options::default());
        for frame in 0..FRAMES {
            echo.enqueue_raw(&(LENGTH as i32).to_be_bytes());
            echo.enqueue_raw(&vec![frame; LENGTH]);
        }
        let echoes = async {
            for frame in 0..FRAMES {
                assert!(echo.receive_frame().await.unwrap() == vec![frame; LENGTH]);
            }
        };
        rt.timeout(std::time::Duration::from_secs(60), echoes).await
    });
    assert_eq!(thread.unwrap().join(), Some(()));
}
