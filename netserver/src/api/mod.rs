//! The one dispatcher that every request passes, and a file for each API.

mod account;
mod alter_configs;
pub(crate) mod api_versions;
mod arrivals;
mod config_edits;
mod config_resource;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod denied_topics;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod described;
mod fetch;
mod find_coordinator;
mod groups;
mod incremental_alter_configs;
mod init_producer_id;
mod leader_hints;
mod list_config_resources;
mod list_offsets;
mod metadata;
mod moves;
mod offset_for_leader_epoch;
mod operations;
mod produce;
pub(crate) mod quorum;
pub(crate) mod sasl;
mod security;
mod transactions;
mod view;
mod waits;
mod write_txn_markers;

use std::pin::pin;

use bytes::{Bytes, BytesMut};
use ringmill_net::Transport;
use ringmill_net::server::{AdmissionError, ConnectionError, Credit, Frame, Outbound};
use ringmill_observe::Stage;
use ringmill_shard::{NotANode, Stopping};
use ringmill_wire::{ApiError, ApiKey, DecodeError, EncodeError, ErrorCode, Principal, RequestHeader, StrBytes};
use ringmill_wire::{MAX_REQUEST_ELEMENTS, decode_request, encode_response};

use self::account::Matter;
pub(crate) use self::account::Stamps;
pub(crate) use self::arrivals::Respite;
pub(crate) use self::describe_cluster::describe_controllers;
use self::described::Described;
pub(crate) use self::fetch::{Session as FetchSession, SessionSlots, SessionState};
pub(crate) use self::metadata::Recent;
pub(crate) use self::produce::{PendingProduce, Source};
use crate::access::Access;
use crate::connection::Affinity;
use crate::quotas::Throttle;
use crate::server::Server;

/// About what one topic or partition of a request comes to in memory, decoded and with its answer.
const ELEMENT_BYTES: usize = 400;

/// Why a connection is closed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error(transparent)]
    Admission(#[from] AdmissionError),
    #[error("the session of {0} has ended, and it has not logged in again")]
    SessionExpired(Principal),
    #[error(transparent)]
    NotANode(#[from] NotANode),
    #[error("bad request: {0}")]
    Decode(#[from] DecodeError),
    #[error("cannot answer: {0}")]
    Encode(#[from] EncodeError),
    #[error("a Produce with acks=0 failed with {0}, which the client can learn in no other way")]
    Unacknowledged(ErrorCode),
    #[error("another broker asks for shard {0}, which this node does not have")]
    NoSuchShard(usize),
    #[error(transparent)]
    Stopping(#[from] Stopping),
}

impl RequestError {
    /// Whether the requests before the one at fault can and should still be answered, as Kafka would have.
    pub(crate) fn leaves_answers_owed(&self) -> bool {
        use ConnectionError::{Closed, FrameLength};
        matches!(self, Self::Decode(_) | Self::SessionExpired(_) | Self::Connection(Closed | FrameLength { .. }))
    }
}

/// What a handler knows of the connection that it serves.
pub(crate) struct Client<'a> {
    pub(crate) server: &'a Server,
    pub(crate) access: Access<'a>,
    pub(crate) stream: Transport,
    pub(crate) outbound: Outbound,
    /// The name of the listener that it came by, which decides the addresses that it is told.
    pub(crate) listener: &'a str,
    /// The client id of its latest request.
    pub(crate) id: String,
    pub(crate) fetch_session: Option<FetchSession>,
    pub(crate) source: Source,
    pub(crate) affinity: Affinity,
    pub(crate) respite: Respite,
    pub(crate) throttle: Throttle<'a>,
    /// An answer has just refused it for a reason that only another broker can clear up.
    pub(crate) needs_another_broker: bool,
}

pub(crate) struct Request {
    key: ApiKey,
    version: i16,
    correlation_id: i32,
    body: BytesMut,
    credit: Credit,
    stamps: Stamps,
}

impl Request {
    pub(crate) fn parse(
        Frame { mut bytes, credit }: Frame,
        stamps: Stamps,
        client_id: &mut String,
    ) -> Result<Self, DecodeError> {
        let header = RequestHeader::split_id_into(&mut bytes, client_id)?;
        Ok(Self {
            key: header.api_key,
            version: header.api_version,
            correlation_id: header.correlation_id,
            body: bytes,
            credit,
            stamps,
        })
    }

    /// Whether it holds memory that other connections could use.
    pub(crate) fn holds_memory(&self) -> bool {
        self.body.len() > 4096 || self.credit.is_overdraft()
    }

    /// Whether it may start while earlier requests are unanswered.
    pub(crate) fn may_overlap(&self) -> bool {
        self.key == ApiKey::Produce
    }
}

/// Starts a Produce and returns it; answers any other request.
pub(crate) async fn dispatch(
    client: &mut Client<'_>,
    mut request: Request,
) -> Result<Option<PendingProduce>, RequestError> {
    request.stamps.started = client.server.rt().recent();
    let is_served = api_versions::BROKER.serves(request.key, request.version);
    match request.key {
        ApiKey::Produce if is_served => return produce::start(client, request).await.map(Some),
        // Boxed, so that an idle connection's task does not have the size of the largest handler.
        ApiKey::Fetch if is_served => Box::pin(fetch::serve(client, request)).await?,
        key if is_served || key == ApiKey::ApiVersions => Box::pin(serve_generated(client, request)).await?,
        api => return Err(DecodeError::UnsupportedVersion { api, version: request.version }.into()),
    }
    Ok(None)
}

/// The APIs whose messages are the generated ones.
async fn serve_generated(client: &mut Client<'_>, request: Request) -> Result<(), RequestError> {
    let (rt, key, version, mut timing) = (client.server.rt(), request.key, request.version, request.stamps.timing());
    let (matter, cold) = rt.timing_cold_reads(pin!(handle_generated(client, request))).await;
    let matter = matter?;
    let waits_for_members = matches!(key, ApiKey::JoinGroup | ApiKey::SyncGroup);
    timing.lap_with_cold_reads(if waits_for_members { Stage::Wait } else { Stage::Handle }, rt.now(), cold);
    let sent = client.outbound.flush(&client.stream, &[]).await;
    timing.lap(Stage::Send, rt.recent());
    client.account(key, version, &timing, || matter);
    Ok(sent?)
}

async fn handle_generated(client: &mut Client<'_>, request: Request) -> Result<Matter, RequestError> {
    if !api_versions::BROKER.serves(request.key, request.version) {
        api_versions::BROKER.refuse_version(request.correlation_id, client.outbound.buffer())?;
        let mut matter = Matter::default();
        client.count_error(ApiKey::ApiVersions, ErrorCode::UnsupportedVersion, &mut matter.error);
        return Ok(matter);
    }
    match request.key {
        ApiKey::AlterConfigs => call(client, request, alter_configs::handle).await,
        ApiKey::ApiVersions => call(client, request, api_versions::handle).await,
        ApiKey::CreatePartitions => call(client, request, create_partitions::handle).await,
        ApiKey::CreateTopics => call(client, request, create_topics::handle).await,
        ApiKey::DeleteTopics => call(client, request, delete_topics::handle).await,
        ApiKey::DescribeCluster => call(client, request, describe_cluster::handle).await,
        ApiKey::DescribeConfigs => call(client, request, describe_configs::handle).await,
        ApiKey::DescribeTopicPartitions => call(client, request, describe_topic_partitions::handle).await,
        ApiKey::FindCoordinator => call(client, request, find_coordinator::handle).await,
        ApiKey::IncrementalAlterConfigs => call(client, request, incremental_alter_configs::handle).await,
        ApiKey::InitProducerId => call(client, request, init_producer_id::handle).await,
        ApiKey::ListConfigResources => call(client, request, list_config_resources::handle).await,
        ApiKey::ListOffsets => call(client, request, list_offsets::handle).await,
        ApiKey::Metadata => call(client, request, metadata::handle).await,
        ApiKey::OffsetForLeaderEpoch => call(client, request, offset_for_leader_epoch::handle).await,
        ApiKey::SaslAuthenticate => call(client, request, sasl::authenticate).await,
        ApiKey::SaslHandshake => call(client, request, sasl::handshake).await,
        ApiKey::ConsumerGroupDescribe => call(client, request, groups::administration::describe_consumer_groups).await,
        ApiKey::ConsumerGroupHeartbeat => call(client, request, groups::membership::consumer_heartbeat).await,
        ApiKey::DeleteGroups => call(client, request, groups::administration::delete).await,
        ApiKey::DescribeGroups => call(client, request, groups::administration::describe).await,
        ApiKey::Heartbeat => call(client, request, groups::membership::heartbeat).await,
        ApiKey::JoinGroup => call(client, request, groups::membership::join).await,
        ApiKey::LeaveGroup => call(client, request, groups::membership::leave).await,
        ApiKey::ListGroups => call(client, request, groups::administration::list).await,
        ApiKey::OffsetCommit => call(client, request, groups::offsets::commit).await,
        ApiKey::OffsetDelete => call(client, request, groups::offsets::delete).await,
        ApiKey::OffsetFetch => call(client, request, groups::offsets::fetch).await,
        ApiKey::SyncGroup => call(client, request, groups::membership::sync).await,
        ApiKey::DeleteRecords => call(client, request, delete_records::handle).await,
        ApiKey::DescribeLogDirs => call(client, request, describe_log_dirs::handle).await,
        ApiKey::AlterPartitionReassignments => call(client, request, moves::reassignments::alter).await,
        ApiKey::ListPartitionReassignments => call(client, request, moves::reassignments::list).await,
        ApiKey::AlterReplicaLogDirs => call(client, request, moves::log_dirs::handle).await,
        ApiKey::ElectLeaders => call(client, request, moves::elections::handle).await,
        ApiKey::UnregisterBroker => call(client, request, moves::unregister::handle).await,
        ApiKey::DescribeQuorum => call(client, request, quorum::describe).await,
        ApiKey::AddRaftVoter => call(client, request, quorum::add_voter).await,
        ApiKey::RemoveRaftVoter => call(client, request, quorum::remove_voter).await,
        ApiKey::DescribeAcls => call(client, request, security::acls::describe).await,
        ApiKey::CreateAcls => call(client, request, security::acls::create).await,
        ApiKey::DeleteAcls => call(client, request, security::acls::delete).await,
        ApiKey::DescribeClientQuotas => call(client, request, security::quotas::describe).await,
        ApiKey::AlterClientQuotas => call(client, request, security::quotas::alter).await,
        ApiKey::DescribeUserScramCredentials => call(client, request, security::users::describe).await,
        ApiKey::AlterUserScramCredentials => call(client, request, security::users::alter).await,
        ApiKey::AddOffsetsToTxn => call(client, request, transactions::add::offsets).await,
        ApiKey::AddPartitionsToTxn => call(client, request, transactions::add::partitions).await,
        ApiKey::DescribeProducers => call(client, request, describe_producers::handle).await,
        ApiKey::DescribeTransactions => call(client, request, transactions::administration::describe).await,
        ApiKey::EndTxn => call(client, request, transactions::end::handle).await,
        ApiKey::ListTransactions => call(client, request, transactions::administration::list).await,
        ApiKey::TxnOffsetCommit => call(client, request, groups::offsets::commit_in_transaction).await,
        ApiKey::WriteTxnMarkers => call(client, request, write_txn_markers::handle).await,
        key => unreachable!("{key:?} is advertised, and has no handler"),
    }
}

async fn call<'a, R: Described>(
    client: &mut Client<'a>,
    Request { key, version, correlation_id, body, mut credit, .. }: Request,
    handle: impl AsyncFnOnce(&Client<'a>, R, i16) -> Result<R::Response, Stopping>,
) -> Result<Matter, RequestError> {
    // An element can be as short as two bytes.
    credit.expand((body.len() / 2).min(MAX_REQUEST_ELEMENTS) * ELEMENT_BYTES).await;
    // A copy, so that a wait does not keep a shared read buffer from being reused.
    let request = decode_request::<R>(Bytes::copy_from_slice(&body), version)?;
    drop(body);
    // These become their group's state, and then wait for other members, whose requests must find room.
    let credit = (!matches!(key, ApiKey::JoinGroup | ApiKey::SyncGroup)).then_some(credit);
    let mut matter = request.matter();
    let response = handle(client, request, version).await?;
    R::each_code(&response, &mut |code| client.count_error(key, code, &mut matter.error));
    encode_response(client.outbound.buffer(), correlation_id, version, &response)?;
    drop(credit);
    Ok(matter)
}

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

/// The code and the message of an administrative result.
fn error_fields<T>(result: &Result<T, ApiError>) -> (i16, Option<StrBytes>) {
    /// A message may quote the client's input, and must fit a string of any version.
    const MAX_MESSAGE_BYTES: usize = 4096;
    match result {
        Ok(_) => (ErrorCode::None.code(), None),
        Err(error) => {
            let message = error.message_or_default();
            (error.code.code(), Some(text(&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)])))
        }
    }
}
