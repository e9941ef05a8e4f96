//! Every API's requests and responses, at every version. What the guard lets by must not make a generated decoder
//! panic or reserve memory for what is not there, and what an encoder writes must get by.
#![no_main]

use bytes::{Buf, Bytes, BytesMut};
use ringmill_wire::{Api, ApiKey, Encodable, ErrorCode, RequestHeader, messages};
use ringmill_wire::{decode_request, decode_response, encode_request, encode_response};

libfuzzer_sys::fuzz_target!(init: ringmill_fuzz::offer_seeds(seeds), |input: &[u8]| check(input));

/// Decodes a message, and encodes it again.
type Recode = fn(&[u8], i16) -> Option<Bytes>;

struct Guarded {
    key: ApiKey,
    supports: fn(i16) -> bool,
    /// For a request, and for a response.
    recode: [Recode; 2],
    defaults: fn(i16) -> [Vec<u8>; 2],
}

macro_rules! guarded {
    ($($request:ident)*) => { &[$(guarded::<messages::$request>()),*] };
}

/// `run` fails if this lacks an API that the guard has.
const APIS: &[Guarded] = guarded! {
    AddOffsetsToTxnRequest AddPartitionsToTxnRequest AddRaftVoterRequest AlterClientQuotasRequest AlterConfigsRequest
    AlterPartitionReassignmentsRequest AlterReplicaLogDirsRequest AlterUserScramCredentialsRequest ApiVersionsRequest
    ConsumerGroupDescribeRequest ConsumerGroupHeartbeatRequest CreateAclsRequest CreatePartitionsRequest
    CreateTopicsRequest DeleteAclsRequest DeleteGroupsRequest DeleteRecordsRequest DeleteTopicsRequest
    DescribeAclsRequest DescribeClientQuotasRequest DescribeClusterRequest DescribeConfigsRequest DescribeGroupsRequest
    DescribeLogDirsRequest DescribeProducersRequest DescribeQuorumRequest DescribeTopicPartitionsRequest
    DescribeTransactionsRequest DescribeUserScramCredentialsRequest ElectLeadersRequest EndTxnRequest FetchRequest
    FindCoordinatorRequest HeartbeatRequest IncrementalAlterConfigsRequest InitProducerIdRequest JoinGroupRequest
    LeaveGroupRequest ListConfigResourcesRequest ListGroupsRequest ListOffsetsRequest ListPartitionReassignmentsRequest
    ListTransactionsRequest MetadataRequest OffsetCommitRequest OffsetDeleteRequest OffsetFetchRequest
    OffsetForLeaderEpochRequest ProduceRequest RemoveRaftVoterRequest SaslAuthenticateRequest SaslHandshakeRequest
    SyncGroupRequest TxnOffsetCommitRequest UnregisterBrokerRequest WriteTxnMarkersRequest
};

const fn guarded<R: Api<Response: Encodable + Default> + Default>() -> Guarded {
    let recode: [Recode; 2] = [recode_request::<R>, recode_response::<R>];
    Guarded { key: R::API_KEY, supports: R::supports, recode, defaults: defaults::<R> }
}

fn check(input: &[u8]) {
    let [key, version, direction, message @ ..] = input else { return };
    let Some(api) = APIS.iter().find(|api| api.key as u8 == *key) else { return };
    let (recode, version) = (api.recode[usize::from(direction & 1)], i16::from(*version));
    // Bytes are compared, as a message that holds a NaN does not equal itself.
    if let Some(once) = recode(message, version) {
        assert!(recode(&once, version) == Some(once) || may_have_huge_tag(message), "{:?} v{version}", api.key);
    }
}

/// The generated encoders count an unknown tag of 2^31 or more, and then leave it out. A broker never meets that, as it
/// encodes no message that it has decoded.
fn may_have_huge_tag(message: &[u8]) -> bool {
    message.windows(5).any(|varint| varint[..4].iter().all(|byte| byte & 0x80 != 0) && varint[4] & 0x88 == 8)
}

fn recode_request<R: Api>(body: &[u8], version: i16) -> Option<Bytes> {
    let request = decode_request::<R>(Bytes::copy_from_slice(body), version).ok()?;
    let mut frame = BytesMut::new();
    encode_request(&mut frame, 7, None, version, &request).ok()?;
    assert_eq!(frame.get_u32() as usize, frame.len());
    let header = RequestHeader::split_from(&mut frame).expect("the header was just written");
    assert_eq!((header.api_key, header.api_version), (R::API_KEY, version));
    Some(frame.freeze())
}

fn recode_response<R: Api<Response: Encodable>>(frame: &[u8], version: i16) -> Option<Bytes> {
    let (correlation_id, response) = decode_response::<R>(Bytes::copy_from_slice(frame), version).ok()?;
    let is_refusal = R::API_KEY == ApiKey::ApiVersions
        && frame[4..].starts_with(&ErrorCode::UnsupportedVersion.code().to_be_bytes());
    let mut frame = BytesMut::new();
    encode_response(&mut frame, correlation_id, if is_refusal { 0 } else { version }, &response).ok()?;
    assert_eq!(frame.get_u32() as usize, frame.len());
    Some(frame.freeze())
}

fn defaults<R: Api<Response: Encodable + Default> + Default>(version: i16) -> [Vec<u8>; 2] {
    let (mut request, mut response) = (BytesMut::new(), BytesMut::new());
    R::default().encode(&mut request, version).expect("every version holds the default");
    encode_response(&mut response, 7, version, &R::Response::default()).expect("every version holds the default");
    [request.to_vec(), response[4..].to_vec()]
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for api in APIS {
        for version in (0..=u8::MAX).filter(|version| (api.supports)((*version).into())) {
            for ((direction, recode), message) in (0..).zip(api.recode).zip((api.defaults)(version.into())) {
                // An empty list or string is 1 in a flexible version, and 0 in the others.
                let empty = u8::from(api.key.request_header_version(version.into()) >= 2);
                let message = ringmill_fuzz::grow(message, empty, |bytes| recode(bytes, version.into()).map(Vec::from));
                seeds.push([&[api.key as u8, version, direction], &message[..]].concat());
            }
        }
    }
    seeds
}
