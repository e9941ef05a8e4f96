//! Why a request came to nothing, whether to try it again, and how to tell the person.

use std::fmt::{self, Display};

use ringmill_net::client::ClientError;
use ringmill_wire::{ApiError, ApiKey, BrokerId, ErrorCode};

use super::Address;
use crate::cli::Failure;
use crate::cli::terminal::plain;

/// Why a request came to nothing.
#[derive(Clone, Debug)]
pub(in crate::cli) enum Fault {
    /// The cluster answered with an error.
    Refused(ApiError),
    /// No answer came from these brokers, each for its reason. The request may still have been carried out.
    Unreachable(Vec<(Address, String)>),
    /// The cluster has no live broker with this id.
    Absent(BrokerId),
    /// The broker does not serve the request.
    Unsupported(ApiKey),
    /// The request or its answer makes no sense, and would make none a second time.
    Garbled(String),
}

/// An answer's error code and message, as a result. `message` is the field as it stands, or `None`.
pub(in crate::cli) fn check(code: i16, message: Option<&str>) -> Result<(), Fault> {
    match ErrorCode::from_code(code) {
        ErrorCode::None => Ok(()),
        code => {
            let message = message.filter(|message| !message.is_empty()).map(str::to_owned);
            Err(Fault::Refused(ApiError { code, message }))
        }
    }
}

/// The answer to a request that asked one thing.
pub(in crate::cli) fn only<T>(answers: Vec<T>) -> Result<T, Fault> {
    let [answer] = answers.try_into().map_err(|_| Fault::Garbled("one question got no answer, or several".into()))?;
    Ok(answer)
}

impl Fault {
    pub(super) fn of(error: ClientError, address: &Address) -> Self {
        match error {
            ClientError::Refused(error) => Self::Refused(error),
            ClientError::Unsupported(api) => Self::Unsupported(api),
            ClientError::Io(error) => Self::Unreachable(vec![(address.clone(), error.to_string())]),
            ClientError::Closed => Self::Unreachable(vec![(address.clone(), error.to_string())]),
            _ => Self::Garbled(format!("{address}: {error}")),
        }
    }

    /// The fault of a request to a partition's leader. One that does not know the topic may only be behind, and the
    /// next look at the topic tells.
    pub(crate) fn at_leader(self) -> Self {
        use ErrorCode::*;
        match self.code() {
            Some(UnknownTopicOrPartition | UnknownTopicId | InconsistentTopicId) => NotLeaderOrFollower.into(),
            _ => self,
        }
    }

    /// The cluster's error code, if it answered.
    pub(crate) fn code(&self) -> Option<ErrorCode> {
        if let Self::Refused(error) = self { Some(error.code) } else { None }
    }

    /// Whether the request may have been carried out all the same.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Unreachable(_))
            || matches!(self.code(), Some(ErrorCode::RequestTimedOut | ErrorCode::NotController))
    }

    /// Whether the same request may succeed in a moment. An unknown topic does not count: it is more often a slip.
    pub(crate) fn is_passing(&self) -> bool {
        use ErrorCode::*;
        match self {
            Self::Unreachable(_) | Self::Absent(_) => true,
            Self::Unsupported(_) | Self::Garbled(_) => false,
            Self::Refused(error) => matches!(
                error.code,
                LeaderNotAvailable
                    | NotLeaderOrFollower
                    | RequestTimedOut
                    | BrokerNotAvailable
                    | ReplicaNotAvailable
                    | NetworkException
                    | CoordinatorLoadInProgress
                    | CoordinatorNotAvailable
                    | NotCoordinator
                    | NotEnoughReplicas
                    | NotEnoughReplicasAfterAppend
                    | NotController
                    | KafkaStorageError
                    | FencedLeaderEpoch
                    | UnknownLeaderEpoch
                    | OffsetNotAvailable
                    | UnstableOffsetCommit
                    | ThrottlingQuotaExceeded
            ),
        }
    }

    /// The failure of a command that was `doing` something, such as "create topic orders".
    pub(crate) fn during(&self, doing: impl Display) -> Failure {
        Failure::new(format_args!("cannot {}: {self}", plain(&doing.to_string())), self.help())
    }

    fn help(&self) -> &'static str {
        use ErrorCode::*;
        let code = match self {
            Self::Refused(error) => error.code,
            Self::Unreachable(_) => return "check that the broker runs, and that its address works from here",
            Self::Absent(_) => return "`ringmill cluster status` lists the brokers",
            Self::Unsupported(_) => return "point --bootstrap-server at a broker's listener, of Ringmill or Kafka 4",
            Self::Garbled(_) => return "check that the address is a plaintext Kafka listener",
        };
        match code {
            UnknownTopicOrPartition | UnknownTopicId => "`ringmill topic list` lists the topics",
            TopicAlreadyExists => "choose another name, or add --if-not-exists",
            InvalidTopicException => "choose a name of up to 249 letters, digits, '.', '_' and '-'",
            InvalidPartitions => "ask for at least one partition, and for more than the topic has",
            InvalidReplicationFactor | InvalidReplicaAssignment => "`ringmill cluster status` lists the brokers",
            InvalidConfig => "`ringmill config get --all`, with --topic NAME or --broker ID, lists the keys",
            TopicDeletionDisabled => "set delete.topic.enable=true on the brokers",
            MessageTooLarge | RecordListTooLarge => "raise the topic's max.message.bytes, or send less",
            GroupIdNotFound | InvalidGroupId => "`ringmill group list` lists the groups",
            NonEmptyGroup | UnknownMemberId => "stop the group's consumers first",
            TopicAuthorizationFailed | GroupAuthorizationFailed | ClusterAuthorizationFailed => {
                "ask the cluster's operator for access"
            }
            _ if self.is_passing() => "look at `ringmill cluster status`, and try again, perhaps with more --timeout",
            UnknownServerError => "look at the broker's log",
            _ => "correct that, and try again",
        }
    }
}

impl From<ErrorCode> for Fault {
    fn from(code: ErrorCode) -> Self {
        Self::Refused(code.into())
    }
}

impl Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => {
                write!(out, "{} ({})", plain(error.message_or_default().trim_end_matches('.')), error.code)
            }
            Self::Unreachable(tried) => {
                let tried: Vec<_> = tried.iter().map(|(address, cause)| format!("{address}: {cause}")).collect();
                out.write_str(&tried.join("; "))
            }
            Self::Absent(id) => write!(out, "the cluster has no live broker {id}"),
            Self::Unsupported(api) => write!(out, "the broker does not serve {api:?}"),
            Self::Garbled(cause) => out.write_str(&plain(cause)),
        }
    }
}
