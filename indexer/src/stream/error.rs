//! What can go wrong with the brokers, and whether it passes.

use std::fmt::Display;
use std::sync::Arc;

use ringmill_net::client::ClientError;
use ringmill_wire::{ApiError, ErrorCode, TopicId};

use super::PartitionKey;

/// Why the stream cannot be read. None of these holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    /// Records were deleted before they were read.
    #[error(
        "offsets {wanted} to {} of {partition} are lost: they were deleted before they were read, and the partition \
         now starts at offset {earliest}",
        .earliest.saturating_sub(1)
    )]
    OutOfRange {
        /// Where.
        partition: PartitionKey,
        /// The first offset that is lost.
        wanted: i64,
        /// The first that the partition has.
        earliest: i64,
        /// Its end.
        latest: i64,
    },
    /// The log no longer holds what was read from it, so reading on would skip records.
    #[error(
        "{partition} was read up to offset {wanted}, but its log ends or was cut back at offset {end}, as after an \
         unclean leader election or a reset to an offset past the end"
    )]
    Truncated {
        /// Where.
        partition: PartitionKey,
        /// The next offset to read.
        wanted: i64,
        /// Where the log ends, or the latest offset at which it can have parted from what was read.
        end: i64,
    },
    /// The name now belongs to another topic.
    #[error("topic {topic} was deleted and created again: its id was {old} and is {new}")]
    Recreated {
        /// The name.
        topic: Arc<str>,
        /// The id that was being read.
        old: TopicId,
        /// The id that the name has now.
        new: TopicId,
    },
    /// No broker knows the topic.
    #[error("topic {topic} does not exist")]
    Missing {
        /// The name.
        topic: Arc<str>,
    },
    /// TLS, the login or an ACL stands in the way.
    #[error("{0}")]
    Denied(String),
    /// A batch cannot be read.
    #[error("the batch at offset {offset} of {partition} is corrupt: {cause}")]
    Corrupt {
        /// Where.
        partition: PartitionKey,
        /// The offset at which reading stopped.
        offset: i64,
        /// What is wrong with it.
        cause: String,
    },
    /// The broker is too old, or will never take the request.
    #[error("{0}")]
    Unusable(String),
    /// A broker or a leader cannot be reached for now.
    #[error("{0}")]
    Unavailable(String),
}

impl StreamError {
    /// Whether trying again may help.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    /// A broker's error code about `subject`. Unknown topics pass, as only the metadata of all brokers can tell.
    pub(super) fn of_code(subject: impl Display, code: ErrorCode) -> Self {
        use ErrorCode::*;
        let message = format!("{subject}: {}", ApiError::from(code));
        match code {
            TopicAuthorizationFailed
            | GroupAuthorizationFailed
            | ClusterAuthorizationFailed
            | SaslAuthenticationFailed => Self::Denied(message),
            InvalidTopicException
            | InvalidGroupId
            | InvalidRequest
            | UnknownMemberId
            | UnsupportedVersion
            | UnsupportedCompressionType
            | UnsupportedForMessageFormat => Self::Unusable(message),
            _ => Self::Unavailable(message),
        }
    }

    pub(super) fn of_client(address: &str, error: &ClientError) -> Self {
        let message = format!("broker {address}: {error}");
        match error {
            ClientError::Refused(refusal) => Self::of_code(format_args!("broker {address}"), refusal.code),
            ClientError::Tls(_) | ClientError::Login(_) => Self::Denied(message),
            ClientError::Unsupported(_) | ClientError::Encode(_) => {
                Self::Unusable(format!("{message}; the indexer needs Kafka 2.8 or later"))
            }
            _ => Self::Unavailable(message),
        }
    }
}

/// An error code from the wire, as a result.
pub(super) fn check(subject: impl Display, code: i16) -> Result<(), StreamError> {
    match ErrorCode::from_code(code) {
        ErrorCode::None => Ok(()),
        code => Err(StreamError::of_code(subject, code)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_failover_causes_passes_and_a_denial_does_not() {
        use ErrorCode::*;
        for code in [NotLeaderOrFollower, FencedLeaderEpoch, UnknownLeaderEpoch, UnknownTopicId, KafkaStorageError] {
            assert!(StreamError::of_code("events-0", code).is_passing(), "{code}");
        }
        assert!(StreamError::of_client("a:1", &ClientError::Closed).is_passing());
        assert!(matches!(StreamError::of_code("events-0", TopicAuthorizationFailed), StreamError::Denied(_)));
        assert!(matches!(StreamError::of_client("a:1", &ClientError::Login("no".into())), StreamError::Denied(_)));
    }

    #[test]
    fn a_loss_names_its_range() {
        let error =
            StreamError::OutOfRange { partition: PartitionKey::of_events(2), wanted: 5, earliest: 9, latest: 20 };
        assert!(error.to_string().starts_with("offsets 5 to 8 of events-2 are lost"), "{error}");
    }
}
