//! Why a call failed.

use std::io;

use ringmill_wire::batch::BatchError;
use ringmill_wire::{ApiError, ApiKey, DecodeError, EncodeError, Offset};

use crate::transport::tls_error;

/// Why a call failed. After [`Refused`](Self::Refused), [`Unsupported`](Self::Unsupported) and
/// [`Encode`](Self::Encode) the connection is as good as before. After any other, open a new one.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The broker answered with an error code.
    #[error(transparent)]
    Refused(#[from] ApiError),
    /// The broker does not advertise the API, or only in versions that the client lacks.
    #[error("the broker serves no version of {0:?} that this client knows")]
    Unsupported(ApiKey),
    /// The request does not fit the version.
    #[error("cannot send the request: {0}")]
    Encode(#[from] EncodeError),
    /// The connection failed.
    #[error("the connection to the broker failed: {0}")]
    Io(io::Error),
    /// One end does not trust the other, or they have no TLS in common. Trying again is of no use.
    #[error("TLS failed: {0}")]
    Tls(rustls::Error),
    /// The login was refused, or could not be made. Trying again is of no use.
    #[error("the login failed: {0}")]
    Login(String),
    /// The stream ended before the response did.
    #[error("the broker closed the connection")]
    Closed,
    /// A frame's length is negative, or over the bound.
    #[error("a response claims {claimed} bytes, and the limit is {limit}: is this a plaintext Kafka listener?")]
    ResponseSize {
        /// The length on the wire.
        claimed: i32,
        /// [`Options::max_response_bytes`](super::Options::max_response_bytes).
        limit: usize,
    },
    /// The next response answers another request.
    #[error("the response to request {expected} was due, and the one to request {received} came")]
    Correlation {
        /// The correlation id of the request.
        expected: i32,
        /// That of the response.
        received: i32,
    },
    /// The response is malformed.
    #[error("cannot read the response: {0}")]
    Decode(#[from] DecodeError),
    /// A fetched batch is malformed.
    #[error("cannot read the fetched records: {0}")]
    Batch(#[from] BatchError),
    /// The fetched batch with this base offset is damaged.
    #[error("the batch at offset {0} fails its checksum")]
    Checksum(Offset),
    /// The response is well formed, but is no answer to the request.
    #[error("the broker's answer makes no sense: {0}")]
    Unexpected(&'static str),
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        tls_error(&error).cloned().map_or(Self::Io(error), Self::Tls)
    }
}
