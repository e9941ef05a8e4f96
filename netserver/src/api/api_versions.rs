//! ApiVersions, and the tables of what is served.

use std::ops::RangeInclusive;

use bytes::BytesMut;
use ringmill_shard::Stopping;
use ringmill_wire::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use ringmill_wire::messages::{ApiVersionsRequest, ApiVersionsResponse};
use ringmill_wire::{ApiKey, EncodeError, ErrorCode, RequestHeader, StrBytes};
use ringmill_wire::{decode_request, encode_response, fetch, produce};

use super::Client;

const FIRST_VERSION_WITH_FEATURES: i16 = 3;
/// Kafka's features that hold here, each at the one level that it can have. Clients choose their transaction protocol
/// by the last.
const FEATURES: [(&str, i16); 4] =
    [("eligible.leader.replicas.version", 1), ("group.version", 1), ("kraft.version", 1), ("transaction.version", 2)];
/// Clients keep the features with the highest epoch. A release that changes them must raise it.
const FEATURES_EPOCH: i64 = 1;

/// The APIs of one kind of listener.
pub(crate) struct Served(&'static [(ApiKey, RangeInclusive<i16>)]);

pub(crate) const BROKER: Served = Served(&[
    (ApiKey::Produce, produce::VERSIONS),
    (ApiKey::Fetch, fetch::VERSIONS),
    (ApiKey::ListOffsets, 1..=10),
    (ApiKey::Metadata, 0..=13),
    (ApiKey::OffsetCommit, 2..=9),
    (ApiKey::OffsetFetch, 1..=9),
    (ApiKey::FindCoordinator, 0..=6),
    (ApiKey::JoinGroup, 0..=9),
    (ApiKey::Heartbeat, 0..=4),
    (ApiKey::LeaveGroup, 0..=5),
    (ApiKey::SyncGroup, 0..=5),
    (ApiKey::DescribeGroups, 0..=6),
    (ApiKey::ListGroups, 0..=5),
    (ApiKey::SaslHandshake, 0..=1),
    (ApiKey::ApiVersions, 0..=4),
    (ApiKey::SaslAuthenticate, 0..=2),
    (ApiKey::CreateTopics, 2..=7),
    (ApiKey::DeleteTopics, 1..=6),
    (ApiKey::DeleteRecords, 0..=2),
    (ApiKey::InitProducerId, 0..=5),
    (ApiKey::OffsetForLeaderEpoch, 2..=4),
    (ApiKey::AddPartitionsToTxn, 0..=5),
    (ApiKey::AddOffsetsToTxn, 0..=4),
    (ApiKey::EndTxn, 0..=5),
    (ApiKey::WriteTxnMarkers, 1..=1),
    (ApiKey::TxnOffsetCommit, 0..=5),
    (ApiKey::DescribeAcls, 1..=3),
    (ApiKey::CreateAcls, 1..=3),
    (ApiKey::DeleteAcls, 1..=3),
    (ApiKey::AlterReplicaLogDirs, 1..=2),
    (ApiKey::DescribeLogDirs, 1..=4),
    (ApiKey::DescribeConfigs, 1..=4),
    (ApiKey::AlterConfigs, 0..=2),
    (ApiKey::CreatePartitions, 0..=3),
    (ApiKey::DeleteGroups, 0..=2),
    (ApiKey::ElectLeaders, 0..=2),
    (ApiKey::AlterPartitionReassignments, 0..=1),
    (ApiKey::ListPartitionReassignments, 0..=0),
    (ApiKey::OffsetDelete, 0..=0),
    (ApiKey::IncrementalAlterConfigs, 0..=1),
    (ApiKey::DescribeClientQuotas, 0..=1),
    (ApiKey::AlterClientQuotas, 0..=1),
    (ApiKey::DescribeUserScramCredentials, 0..=0),
    (ApiKey::AlterUserScramCredentials, 0..=0),
    (ApiKey::DescribeQuorum, 0..=2),
    (ApiKey::DescribeCluster, 0..=2),
    (ApiKey::DescribeProducers, 0..=0),
    (ApiKey::UnregisterBroker, 0..=0),
    (ApiKey::DescribeTransactions, 0..=0),
    (ApiKey::ListTransactions, 0..=2),
    (ApiKey::ConsumerGroupHeartbeat, 0..=1),
    (ApiKey::ConsumerGroupDescribe, 0..=1),
    (ApiKey::ListConfigResources, 0..=1),
    (ApiKey::DescribeTopicPartitions, 0..=0),
    (ApiKey::AddRaftVoter, 0..=0),
    (ApiKey::RemoveRaftVoter, 0..=0),
]);

pub(crate) const CONTROLLER: Served = Served(&[
    (ApiKey::SaslHandshake, 0..=1),
    (ApiKey::ApiVersions, 0..=4),
    (ApiKey::SaslAuthenticate, 0..=2),
    (ApiKey::DescribeQuorum, 0..=2),
    (ApiKey::DescribeCluster, 0..=2),
    (ApiKey::AddRaftVoter, 0..=0),
    (ApiKey::RemoveRaftVoter, 0..=0),
]);

impl Served {
    pub(crate) fn serves(&self, key: ApiKey, version: i16) -> bool {
        self.0.iter().any(|(served, versions)| *served == key && versions.contains(&version))
    }

    fn advertised(&self) -> impl Iterator<Item = ApiVersion> {
        self.0.iter().map(|(key, versions)| {
            // As Kafka does. Unless it sees Produce v0, librdkafka before 2.11.1 silently stops compressing.
            let min = if *key == ApiKey::Produce { 0 } else { *versions.start() };
            ApiVersion::default().with_api_key(*key as i16).with_min_version(min).with_max_version(*versions.end())
        })
    }

    /// Appends the answer, in the layout of v0, to a version that is too new: it tells the client which to try next.
    pub(super) fn refuse_version(&self, correlation_id: i32, out: &mut BytesMut) -> Result<(), EncodeError> {
        let own = self.advertised().filter(|api| api.api_key == ApiKey::ApiVersions as i16).collect();
        let response = ApiVersionsResponse::default().with_error_code(ErrorCode::UnsupportedVersion.code());
        encode_response(out, correlation_id, 0, &response.with_api_keys(own))
    }

    /// Appends the answer to a request of any version, for a connection that the dispatcher does not serve.
    pub(crate) fn answer_frame(&self, header: &RequestHeader, body: BytesMut, out: &mut BytesMut) -> Option<()> {
        let version = header.api_version;
        if !self.serves(ApiKey::ApiVersions, version) {
            return self.refuse_version(header.correlation_id, out).ok();
        }
        let response = self.answer(&decode_request(body.freeze(), version).ok()?, version);
        encode_response(out, header.correlation_id, version, &response).ok()
    }

    fn answer(&self, request: &ApiVersionsRequest, version: i16) -> ApiVersionsResponse {
        let response = ApiVersionsResponse::default();
        if version < FIRST_VERSION_WITH_FEATURES {
            response.with_api_keys(self.advertised().collect())
        } else if is_label(&request.client_software_name) && is_label(&request.client_software_version) {
            with_features(response.with_api_keys(self.advertised().collect()))
        } else {
            response.with_error_code(ErrorCode::InvalidRequest.code())
        }
    }
}

fn with_features(mut response: ApiVersionsResponse) -> ApiVersionsResponse {
    for (name, level) in FEATURES {
        let name = StrBytes::from_static_str(name);
        let supported = SupportedFeatureKey::default().with_name(name.clone());
        response.supported_features.push(supported.with_min_version(level).with_max_version(level));
        let finalized = FinalizedFeatureKey::default().with_name(name);
        response.finalized_features.push(finalized.with_min_version_level(level).with_max_version_level(level));
    }
    response.with_finalized_features_epoch(FEATURES_EPOCH)
}

pub(super) async fn handle(
    _: &Client<'_>,
    request: ApiVersionsRequest,
    version: i16,
) -> Result<ApiVersionsResponse, Stopping> {
    Ok(BROKER.answer(&request, version))
}

/// Letters, digits, `.` and `-`, with a letter or a digit at each end.
fn is_label(label: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    label.starts_with(is_plain)
        && label.ends_with(is_plain)
        && label.chars().all(|c| is_plain(c) || c == '.' || c == '-')
}
