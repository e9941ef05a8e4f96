//! Requests out and responses in, on one stream.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use ringmill_wire::messages::ApiVersionsRequest;
use ringmill_wire::messages::api_versions_response::ApiVersion;
use ringmill_wire::{Api, ApiError, ErrorCode, Message, StrBytes, decode_response, encode_request};

use super::{ByteStream, ClientError};

const LENGTH_BYTES: usize = 4;
/// Memory is taken a read at a time, as bytes arrive, and never on the word of a frame's length.
const READ_BYTES: RangeInclusive<usize> = 16 << 10..=1 << 20;

/// The settings of a [`Connection`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The client's name in the broker's logs and quotas.
    pub client_id: String,
    /// The longest response that is read. The default is 100 MiB.
    pub max_response_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { client_id: "ringmill".to_owned(), max_response_bytes: 100 << 20 }
    }
}

/// A request whose response is yet to be read. Responses come in the order of their requests. A Produce with acks=0
/// has none, so drop this.
#[derive(Debug)]
#[must_use = "a response that is not received is in the way of the next"]
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<fn() -> R>,
}

/// A connection to one broker.
///
/// To pipeline, [`enqueue`](Self::enqueue) several requests and then [`receive`](Self::receive) each in turn. That
/// writes and reads at once, so it cannot deadlock with a broker that waits for its responses to be read.
pub struct Connection<S> {
    stream: S,
    options: Options,
    advertised: Vec<ApiVersion>,
    pub(super) session_lifetime: Option<Duration>,
    next_correlation_id: i32,
    outgoing: BytesMut,
    incoming: BytesMut,
}

impl<S: ByteStream> Connection<S> {
    /// Asks the broker at the other end of `stream` which versions it serves.
    pub async fn open(stream: S, options: Options) -> Result<Self, ClientError> {
        let mut connection = Self::new(stream, options);
        connection.negotiate().await?;
        Ok(connection)
    }

    /// A connection on which nothing is said yet. Until it has [negotiated](Self::negotiate), each request needs a
    /// chosen version.
    pub fn new(stream: S, options: Options) -> Self {
        let (outgoing, incoming) = Default::default();
        Self {
            stream,
            options,
            advertised: Vec::new(),
            session_lifetime: None,
            next_correlation_id: 0,
            outgoing,
            incoming,
        }
    }

    /// Asks the broker which versions it serves. No response may be outstanding.
    pub async fn negotiate(&mut self) -> Result<(), ClientError> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(StrBytes::from_static_str("ringmill"))
            .with_client_software_version(StrBytes::from_static_str(env!("CARGO_PKG_VERSION")));
        let mut response = self.call_at(ApiVersionsRequest::VERSIONS.max, &request).await?;
        if response.error_code == ErrorCode::UnsupportedVersion.code() {
            // An older broker says which versions of this request it knows. A much older one does not.
            let version = shared_versions::<ApiVersionsRequest>(&response.api_keys).map_or(0, |shared| *shared.end());
            response = self.call_at(version, &request).await?;
        }
        match ErrorCode::from_code(response.error_code) {
            ErrorCode::None => self.advertised = response.api_keys,
            code => return Err(ApiError::from(code).into()),
        }
        Ok(())
    }

    /// The APIs and versions that the broker says it serves.
    pub fn advertised(&self) -> &[ApiVersion] {
        &self.advertised
    }

    /// How long the latest login holds, if not for good. After that the broker closes the connection at its next request.
    pub fn session_lifetime(&self) -> Option<Duration> {
        self.session_lifetime
    }

    /// The stream, for use in another way. No request may be queued, and no response outstanding.
    pub fn into_stream(self) -> S {
        self.stream
    }

    /// The versions of a request that both ends know.
    pub fn versions<R: Api>(&self) -> Result<RangeInclusive<i16>, ClientError> {
        shared_versions::<R>(&self.advertised).ok_or(ClientError::Unsupported(R::API_KEY))
    }

    /// The negotiated version of a request: the highest that both ends know.
    pub fn version<R: Api>(&self) -> Result<i16, ClientError> {
        self.versions::<R>().map(|shared| *shared.end())
    }

    /// Sends a request at the negotiated version and reads its response. No other response may be outstanding, and
    /// dropping this future leaves one that is.
    pub async fn call<R: Api>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.call_at(self.version::<R>()?, request).await
    }

    /// As [`call`](Self::call), at a version that the broker need not have advertised.
    pub async fn call_at<R: Api>(&mut self, version: i16, request: &R) -> Result<R::Response, ClientError> {
        let pending = self.enqueue_at(version, request)?;
        self.receive(&pending).await
    }

    /// Queues a request at the negotiated version and writes it out.
    pub async fn send<R: Api>(&mut self, request: &R) -> Result<Pending<R>, ClientError> {
        let pending = self.enqueue(request)?;
        self.flush().await?;
        Ok(pending)
    }

    /// Queues a request at the negotiated version. It leaves on a [`flush`](Self::flush), or when a receive waits.
    pub fn enqueue<R: Api>(&mut self, request: &R) -> Result<Pending<R>, ClientError> {
        self.enqueue_at(self.version::<R>()?, request)
    }

    /// As [`enqueue`](Self::enqueue), at a version that the broker need not have advertised.
    pub fn enqueue_at<R: Api>(&mut self, version: i16, request: &R) -> Result<Pending<R>, ClientError> {
        let correlation_id = self.next_correlation_id;
        encode_request(&mut self.outgoing, correlation_id, Some(&self.options.client_id), version, request)?;
        self.next_correlation_id = correlation_id.wrapping_add(1) & i32::MAX;
        Ok(Pending { correlation_id, version, request: PhantomData })
    }

    /// Queues bytes as they are, so a frame must bring its own length.
    pub fn enqueue_raw(&mut self, bytes: &[u8]) {
        self.outgoing.extend_from_slice(bytes);
    }

    /// Writes all that is queued, reading nothing. Dropping the future leaves the rest queued.
    pub async fn flush(&mut self) -> Result<(), ClientError> {
        Ok(poll_fn(|cx| self.poll_flush(cx)).await?)
    }

    /// Reads the next response, which must be the one to `pending`. Dropping the future loses nothing.
    pub async fn receive<R: Api>(&mut self, pending: &Pending<R>) -> Result<R::Response, ClientError> {
        let frame = self.receive_frame().await?;
        // Another request's response has another shape, and would only fail to decode.
        match frame.first_chunk().copied().map(i32::from_be_bytes) {
            Some(received) if received != pending.correlation_id => {
                Err(ClientError::Correlation { expected: pending.correlation_id, received })
            }
            _ => Ok(decode_response::<R>(frame, pending.version)?.1),
        }
    }

    /// Reads the next frame, and gives what follows its length. Dropping the future loses nothing.
    pub async fn receive_frame(&mut self) -> Result<Bytes, ClientError> {
        poll_fn(|cx| self.poll_frame(cx)).await
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.outgoing.is_empty() {
            match ready!(self.stream.poll_write(cx, &self.outgoing))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => self.outgoing.advance(written),
            }
        }
        self.stream.poll_flush(cx)
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, ClientError>> {
        loop {
            let size = LENGTH_BYTES + self.next_length()?.unwrap_or(0);
            if self.incoming.len() >= size {
                self.incoming.advance(LENGTH_BYTES);
                return Poll::Ready(Ok(self.incoming.split_to(size - LENGTH_BYTES).freeze()));
            }
            let flushed = self.poll_flush(cx);
            let max = (size - self.incoming.len()).clamp(*READ_BYTES.start(), *READ_BYTES.end());
            // A failed write comes second: what the broker answered before it closed can still be read.
            match (self.stream.poll_read(cx, &mut self.incoming, max)?, flushed) {
                (Poll::Ready(0), _) => return Poll::Ready(Err(ClientError::Closed)),
                (Poll::Ready(_), _) => {}
                (Poll::Pending, Poll::Ready(Err(error))) => return Poll::Ready(Err(error.into())),
                (Poll::Pending, _) => return Poll::Pending,
            }
        }
    }

    /// The length of the frame that is arriving, once that much of it is here.
    fn next_length(&self) -> Result<Option<usize>, ClientError> {
        let Some(claimed) = self.incoming.first_chunk().copied().map(i32::from_be_bytes) else { return Ok(None) };
        let limit = self.options.max_response_bytes;
        match usize::try_from(claimed) {
            Ok(length) if length <= limit => Ok(Some(length)),
            _ => Err(ClientError::ResponseSize { claimed, limit }),
        }
    }
}

fn shared_versions<R: Api>(advertised: &[ApiVersion]) -> Option<RangeInclusive<i16>> {
    let theirs = advertised.iter().find(|api| api.api_key == R::KEY)?;
    let shared = theirs.min_version.max(R::VERSIONS.min)..=theirs.max_version.min(R::VERSIONS.max);
    (!shared.is_empty()).then_some(shared)
}
