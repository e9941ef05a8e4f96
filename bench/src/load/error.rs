//! Why a run failed, and why one attempt within it did.

use std::io::{self, ErrorKind};

use ringmill_net::client::ClientError;
use ringmill_wire::{ApiError, ErrorCode};

/// Why a run ended badly.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The flags ask for something that cannot be.
    #[error("{0}")]
    Usage(String),
    /// The cluster or the machine let the run down, or its outcome is bad.
    #[error("{0}")]
    Failed(String),
    /// A signal asked it to stop.
    #[error("interrupted")]
    Interrupted,
}

impl LoadError {
    /// A failure to do `what`.
    pub(super) fn cannot(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("cannot {what}: {cause}"))
    }
}

/// Why one exchange with a broker failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Refused(#[from] ApiError),
    #[error("{address}: {source}")]
    Unreachable { address: String, source: io::Error },
    #[error("the connection was lost: {0}")]
    Lost(#[from] io::Error),
    #[error("the broker did not answer in time")]
    TimedOut,
    #[error("the broker's answer is malformed")]
    Malformed,
    #[error("{0}")]
    Unusable(String),
    /// The TLS handshake or the login failed.
    #[error("{0}")]
    Rejected(String),
    /// No error: it is time to log in again.
    #[error("each login's session ends before it can be used")]
    SessionEnding,
}

impl Fault {
    /// The broker closed the connection.
    pub fn closed() -> Self {
        Self::Lost(io::Error::new(ErrorKind::UnexpectedEof, "the broker closed it"))
    }

    /// Its name among a run's errors.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Refused(error) => error.code.name(),
            Self::Unreachable { .. } => "CONNECTION_FAILED",
            Self::Lost(_) => "CONNECTION_LOST",
            Self::TimedOut => "NO_ANSWER",
            Self::Malformed | Self::Unusable(_) => "BAD_ANSWER",
            Self::Rejected(_) => "AUTHENTICATION_FAILED",
            Self::SessionEnding => "SESSION_ENDING",
        }
    }

    /// Whether the markers of the producer's last transaction are still being written. That is a wait, and no error.
    pub fn is_concurrent(&self) -> bool {
        self.is(ErrorCode::ConcurrentTransactions)
    }

    /// Whether it is a refusal with this code.
    pub fn is(&self, code: ErrorCode) -> bool {
        matches!(self, Self::Refused(error) if error.code == code)
    }

    /// Whether it may pass, as when leadership moves.
    pub fn is_retriable(&self) -> bool {
        use ErrorCode::*;
        match self {
            Self::Refused(error) => matches!(
                error.code,
                NotLeaderOrFollower
                    | LeaderNotAvailable
                    | ReplicaNotAvailable
                    | UnknownTopicOrPartition
                    | FencedLeaderEpoch
                    | UnknownLeaderEpoch
                    | OffsetNotAvailable
                    | OffsetOutOfRange
                    | RequestTimedOut
                    | NetworkException
                    | NotEnoughReplicas
                    | NotEnoughReplicasAfterAppend
                    | KafkaStorageError
                    | OutOfOrderSequenceNumber
                    | CoordinatorLoadInProgress
                    | CoordinatorNotAvailable
                    | NotCoordinator
                    | ConcurrentTransactions
                    | NotController
                    | FetchSessionIdNotFound
                    | InvalidFetchSessionEpoch
            ),
            Self::Unreachable { .. } | Self::Lost(_) | Self::TimedOut | Self::SessionEnding => true,
            Self::Malformed | Self::Unusable(_) | Self::Rejected(_) => false,
        }
    }
}

impl From<ErrorCode> for Fault {
    fn from(code: ErrorCode) -> Self {
        Self::Refused(code.into())
    }
}

impl From<ClientError> for Fault {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Refused(error) => Self::Refused(error),
            ClientError::Io(error) => Self::Lost(error),
            ClientError::Closed => Self::closed(),
            ClientError::Tls(_) | ClientError::Login(_) => Self::Rejected(error.to_string()),
            other => Self::Unusable(other.to_string()),
        }
    }
}

impl From<bytes::TryGetError> for Fault {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Malformed
    }
}
