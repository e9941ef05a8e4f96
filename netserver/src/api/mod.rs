//! The one dispatcher that every request passes, and a file for each API.

mod api_versions;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_cluster;
mod describe_topic_partitions;
mod fetch;
mod find_coordinator;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod operations;
mod produce;

use bytes::BytesMut;
use ringmill_net::server::{ConnectionError, Credit, Frame, Outbound};
use ringmill_rt::Stream;
use ringmill_shard::Stopping;
use ringmill_wire::{Api, ApiError, ApiKey, DecodeError, EncodeError, ErrorCode, RequestHeader, StrBytes};
use ringmill_wire::{MAX_REQUEST_ELEMENTS, decode_request, encode_response};

pub(crate) use self::fetch::SessionSlots;
pub(crate) use self::produce::PendingProduce;
use crate::server::Server;

/// About what one topic or partition of a request comes to in memory, decoded and with its answer.
const ELEMENT_BYTES: usize = 400;

/// Why a connection is closed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error("bad request: {0}")]
    Decode(#[from] DecodeError),
    #[error("cannot answer: {0}")]
    Encode(#[from] EncodeError),
    #[error("a Produce with acks=0 failed with {0}, which the client can learn in no other way")]
    Unacknowledged(ErrorCode),
    #[error(transparent)]
    Stopping(#[from] Stopping),
}

impl RequestError {
    /// Whether the requests before the one at fault can and should still be answered, as Kafka would have.
    pub(crate) fn leaves_answers_owed(&self) -> bool {
        use ConnectionError::{Closed, FrameLength};
        matches!(self, Self::Decode(_) | Self::Connection(Closed | FrameLength { .. }))
    }
}

/// What a handler knows of the connection that it serves.
pub(crate) struct Client<'a> {
    pub(crate) server: &'a Server,
    pub(crate) stream: Stream,
    pub(crate) outbound: Outbound,
    /// The name of the listener that it came by, which decides the addresses that it is told.
    pub(crate) listener: &'a str,
    pub(crate) fetch_session: Option<fetch::Session>,
}

pub(crate) struct Request {
    key: ApiKey,
    version: i16,
    correlation_id: i32,
    body: BytesMut,
    credit: Credit,
}

impl Request {
    pub(crate) fn parse(Frame { mut bytes, credit }: Frame) -> Result<Self, DecodeError> {
        let header = RequestHeader::split_from(&mut bytes)?;
        Ok(Self {
            key: header.api_key,
            version: header.api_version,
            correlation_id: header.correlation_id,
            body: bytes,
            credit,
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
    request: Request,
) -> Result<Option<PendingProduce>, RequestError> {
    let is_served = api_versions::is_served(request.key, request.version);
    match request.key {
        ApiKey::Produce if is_served => return produce::start(client.server, request).await.map(Some),
        // Boxed, so that an idle connection's task does not have the size of the largest handler.
        ApiKey::Fetch if is_served => Box::pin(fetch::serve(client, request)).await?,
        _ if is_served => Box::pin(serve_generated(client, request)).await?,
        ApiKey::ApiVersions => {
            encode_response(client.outbound.buffer(), request.correlation_id, 0, &api_versions::unsupported())?;
            drop(request);
        }
        api => return Err(DecodeError::UnsupportedVersion { api, version: request.version }.into()),
    }
    client.outbound.flush(&client.stream, &[]).await?;
    Ok(None)
}

/// The APIs whose messages are the generated ones.
async fn serve_generated(client: &mut Client<'_>, request: Request) -> Result<(), RequestError> {
    match request.key {
        ApiKey::ApiVersions => call(client, request, api_versions::handle).await,
        ApiKey::CreatePartitions => call(client, request, create_partitions::handle).await,
        ApiKey::CreateTopics => call(client, request, create_topics::handle).await,
        ApiKey::DeleteTopics => call(client, request, delete_topics::handle).await,
        ApiKey::DescribeCluster => call(client, request, describe_cluster::handle).await,
        ApiKey::DescribeTopicPartitions => call(client, request, describe_topic_partitions::handle).await,
        ApiKey::FindCoordinator => call(client, request, find_coordinator::handle).await,
        ApiKey::InitProducerId => call(client, request, init_producer_id::handle).await,
        ApiKey::ListOffsets => call(client, request, list_offsets::handle).await,
        ApiKey::Metadata => call(client, request, metadata::handle).await,
        ApiKey::OffsetForLeaderEpoch => call(client, request, offset_for_leader_epoch::handle).await,
        key => unreachable!("{key:?} is advertised, and has no handler"),
    }
}

async fn call<R: Api>(
    client: &mut Client<'_>,
    Request { version, correlation_id, body, mut credit, .. }: Request,
    handle: impl AsyncFnOnce(&Client<'_>, R, i16) -> Result<R::Response, Stopping>,
) -> Result<(), RequestError> {
    // An element can be as short as two bytes.
    credit.expand((body.len() / 2).min(MAX_REQUEST_ELEMENTS) * ELEMENT_BYTES).await;
    let response = handle(client, decode_request::<R>(body.freeze(), version)?, version).await?;
    encode_response(client.outbound.buffer(), correlation_id, version, &response)?;
    drop(credit);
    Ok(())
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
