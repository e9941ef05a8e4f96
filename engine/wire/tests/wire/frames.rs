//! Headers and framing, and the requests that the guard is there for.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::protocol::Decodable;
use ringmill_wire::messages::api_versions_response::ApiVersion;
use ringmill_wire::messages::{self, ApiVersionsRequest, ApiVersionsResponse, FetchRequest, FindCoordinatorRequest};
use ringmill_wire::messages::{MetadataRequest, MetadataResponse};
use ringmill_wire::{ApiKey, DecodeError, Encodable, EncodeError, FieldFault, MAX_REQUEST_ELEMENTS, RequestHeader};
use ringmill_wire::{decode_request, decode_response, encode_request, encode_response, fetch, produce};

fn fault<T: std::fmt::Debug>(outcome: Result<T, DecodeError>) -> FieldFault {
    match outcome {
        Err(DecodeError::Field { fault, .. }) => fault,
        other => panic!("no field is at fault: {other:?}"),
    }
}

#[test]
fn the_request_of_14_bytes_that_claims_two_billion_topics_is_refused() {
    let mut frame = BytesMut::from(&b"\0\x03\0\x01\0\0\0\x07\xff\xff\x7f\xff\xff\xff"[..]);
    assert_eq!(frame.len(), 14);
    let header = RequestHeader::split_from(&mut frame).unwrap();

    let error = decode_request::<MetadataRequest>(frame.freeze(), header.api_version).unwrap_err();

    assert_eq!(error.to_string(), "field `topics` claims a length of 2147483647, and only 0 bytes remain");
}

#[test]
fn a_lying_count_inside_a_tagged_field_is_refused() {
    let frame = Bytes::from_static(b"\0\0\0\x01\0\0\x01\0\0\0\0\x01\0\x05\xff\xff\xff\xff\x07");
    assert!(matches!(fault(decode_response::<ApiVersionsRequest>(frame, 3)), FieldFault::Overclaim { .. }));
}

#[test]
fn a_tagged_field_cannot_hide_bytes_from_the_guard() {
    // The generated decoder would read eight bytes of the first tag, and take the rest for the second.
    let hidden = b"\0\x05\xff\xff\xff\xff\x07";
    let frame = [&b"\0\0\0\x01\0\0\x01\0\0\0\0\x02\x01\x0f"[..], &[0; 8], hidden, b"\x09\0"].concat();
    assert_eq!(fault(decode_response::<ApiVersionsRequest>(frame.into(), 3)), FieldFault::TagSize);
}

#[test]
fn honest_counts_are_served_up_to_the_budget_and_no_further() {
    let list = |front: &[u8], count: usize, element_bytes: usize| {
        let mut body = BytesMut::from(front);
        body.put_u32(count as u32);
        body.put_bytes(0, count * element_bytes);
        body
    };
    let (most, over) = (MAX_REQUEST_ELEMENTS, FieldFault::TooManyElements(MAX_REQUEST_ELEMENTS));
    assert!(decode_request::<MetadataRequest>(list(&[], most, 2).freeze(), 1).is_ok());
    assert_eq!(fault(decode_request::<MetadataRequest>(list(&[], most + 1, 2).freeze(), 1)), over);

    let one_topic = |front_bytes| [&vec![0; front_bytes][..], &[0, 0, 0, 1, 0, 0]].concat();
    assert!(produce::Request::decode(list(&one_topic(8), most - 1, 8), 3).is_ok());
    assert_eq!(fault(produce::Request::decode(list(&one_topic(8), most, 8), 3)), over);
    assert!(fetch::Request::decode(list(&one_topic(17), most - 1, 16).freeze(), 4).is_ok());
    assert_eq!(fault(fetch::Request::decode(list(&one_topic(17), most, 16).freeze(), 4)), over);
    let numbers = |count| decode_request::<messages::DescribeLogDirsRequest>(list(&one_topic(0), count, 4).freeze(), 1);
    assert!(numbers(most - 1).is_ok());
    assert_eq!(fault(numbers(most)), over);
}

#[test]
fn unknown_tags_draw_on_the_budget_too() {
    let body = [&b"\x01\x01\xc1\x9a\x0c"[..], &b"\x09\0".repeat(MAX_REQUEST_ELEMENTS + 1)].concat();
    let over = FieldFault::TooManyElements(MAX_REQUEST_ELEMENTS);
    assert_eq!(fault(decode_request::<ApiVersionsRequest>(body.into(), 3)), over);
}

#[test]
fn a_bad_field_is_refused_with_its_fault() {
    let find = |body: &[u8], version| decode_request::<FindCoordinatorRequest>(Bytes::copy_from_slice(body), version);
    assert_eq!(fault(find(b"\0", 0)), FieldFault::Truncated);
    assert_eq!(fault(find(b"\xff\xfe", 0)), FieldFault::NegativeLength(-2));
    assert_eq!(fault(find(b"\x80\x80\x80\x80\x80\0", 3)), FieldFault::Varint);
    assert_eq!(fault(find(&[&b"\x81\x80\x02"[..], &[b'a'; 40_000]].concat(), 3)), FieldFault::LongString(32_768));
    assert!(matches!(find(b"\0\x01\xff", 0), Err(DecodeError::Invalid(_))));
    assert_eq!(find(b"", 7), Err(DecodeError::UnsupportedVersion { api: ApiKey::FindCoordinator, version: 7 }));

    let produce = |body: &[u8], version| produce::Request::decode(body.into(), version);
    assert_eq!(fault(produce(b"\0\x01\xff", 3)), FieldFault::NotUtf8);
    assert_eq!(fault(produce(b"\xff\xff\0\x01\0\0\0\0\xff\xff\xff\xff", 3)), FieldFault::Null);
    assert_eq!(produce(b"", 2), Err(DecodeError::UnsupportedVersion { api: ApiKey::Produce, version: 2 }));
    assert_eq!(fault(fetch::Request::decode(vec![2; 30].into(), 4)), FieldFault::UnknownValue(2));
}

#[test]
fn null_records_read_as_empty() {
    let body = b"\xff\xff\0\x01\0\0\0\0\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\x05\xff\xff\xff\xff";
    let request = produce::Request::decode(body[..].into(), 7).unwrap();
    assert_eq!(request.partitions, [produce::Partition { index: 5, records: BytesMut::new() }]);
}

#[test]
fn bytes_after_the_body_are_ignored() {
    // How librdkafka asks for all topics.
    let request = decode_request::<MetadataRequest>(Bytes::from_static(b"\0\0\0\0\x01\0\0"), 13).unwrap();
    assert_eq!(request.topics, None);
}

#[test]
fn a_header_is_split_as_the_generated_code_writes_it_for_every_api_and_version() {
    for (api_key, api_version) in ApiKey::iter().flat_map(|key| (0..20).map(move |version| (key, version))) {
        for client_id in [None, Some("".into()), Some("client".into())] {
            let mut theirs = messages::RequestHeader::default()
                .with_request_api_key(api_key as i16)
                .with_request_api_version(api_version)
                .with_correlation_id(-7)
                .with_client_id(client_id.clone());
            theirs.unknown_tagged_fields.insert(3, "tagged".into());
            let mut frame = BytesMut::new();
            theirs.encode(&mut frame, api_key.request_header_version(api_version)).unwrap();
            for length in 0..frame.len() {
                assert!(RequestHeader::split_from(&mut frame[..length].into()).is_err());
            }
            frame.put_slice(b"body");

            let (mut again, mut last_id) = (frame.clone(), "another".to_owned());
            let ours = RequestHeader::split_from(&mut frame);
            let without_id = RequestHeader::split_id_into(&mut again, &mut last_id);

            assert_eq!(last_id, client_id.as_deref().unwrap_or_default());
            assert_eq!(without_id, Ok(RequestHeader { api_key, api_version, correlation_id: -7, client_id: None }));
            assert_eq!(ours, Ok(RequestHeader { api_key, api_version, correlation_id: -7, client_id }));
            assert_eq!([frame, again], ["body"; 2]);
        }
    }
}

#[test]
fn an_unknown_api_is_refused_but_a_client_id_that_is_not_utf8_is_served() {
    let unknown = RequestHeader::split_from(&mut b"\x03\xe7\0\0\0\0\0\x01\xff\xff"[..].into());
    assert_eq!(unknown, Err(DecodeError::UnknownApi(999)));

    let mut frame = BytesMut::from(&b"\0\x03\0\0\0\0\0\x01\0\x02a\xffbody"[..]);
    let mut last_id = String::new();
    RequestHeader::split_id_into(&mut frame.clone(), &mut last_id).unwrap();
    assert_eq!(last_id, "a\u{fffd}");
    assert_eq!(RequestHeader::split_from(&mut frame).unwrap().client_id.as_deref(), Some("a\u{fffd}"));
    assert_eq!(frame, "body");
}

#[test]
fn only_api_versions_keeps_header_v0_in_a_flexible_version() {
    let mut out = BytesMut::new();
    encode_response(&mut out, 9, 3, &ApiVersionsResponse::default()).unwrap();
    assert_eq!(out.split(), &b"\0\0\0\x0c\0\0\0\x09\0\0\x01\0\0\0\0\0"[..]);

    let response = MetadataResponse::default().with_throttle_time_ms(5);
    encode_response(&mut out, 9, 12, &response).unwrap();
    let mut frame = out.freeze().split_off(4);
    assert_eq!(messages::ResponseHeader::decode(&mut frame, 1).unwrap().correlation_id, 9);
    assert_eq!(MetadataResponse::decode(&mut frame, 12).unwrap(), response);
}

#[test]
fn a_client_reads_the_refusal_of_its_api_versions_as_v0() {
    let range = ApiVersion::default().with_api_key(18).with_max_version(2);
    let refusal = ApiVersionsResponse::default().with_error_code(35).with_api_keys(vec![range]);
    let mut out = BytesMut::new();
    encode_response(&mut out, 9, 0, &refusal).unwrap();
    assert_eq!(decode_response::<ApiVersionsRequest>(out.freeze().split_off(4), 4), Ok((9, refusal)));
}

#[test]
fn a_failed_encoding_leaves_the_buffer_as_it_was() {
    let mut out = BytesMut::from("earlier");
    let too_new = FetchRequest::default().with_replica_id(1.into());
    assert!(matches!(encode_request(&mut out, 1, None, 15, &too_new), Err(EncodeError::Invalid(_))));
    let unsupported = EncodeError::UnsupportedVersion { api: ApiKey::Fetch, version: 3 };
    assert_eq!(encode_request(&mut out, 1, None, 3, &FetchRequest::default()), Err(unsupported));
    assert_eq!(out, "earlier");
}
