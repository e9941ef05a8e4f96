//! Why a request came to nothing, whether to try it again, and how to tell the person.

use std::fmt::{self, Display};
use std::io::ErrorKind;

use ringmill_net::client::ClientError;
use ringmill_wire::{ApiError, ApiKey, BrokerId, ErrorCode};

use super::Address;
use super::denial::Denial;
use crate::cli::Failure;
use crate::cli::terminal::plain;

/// Why a request came to nothing.
#[derive(Clone, Debug)]
pub(in crate::cli) enum Fault {
    /// The cluster answered with an error.
    Refused(ApiError),
    /// The cluster's authorizer said no.
    Denied(Denial),
    /// The TLS handshake or the login failed, and would fail again.
    Rejected { address: Address, cause: String, help: &'static str },
    /// No answer came from these brokers, each for its reason. The request may still have been carried out.
    Unreachable(Vec<(Address, Cause)>),
    /// The cluster has no live broker with this id.
    Absent(BrokerId),
    /// The broker does not serve the request.
    Unsupported(ApiKey),
    /// The request or its answer makes no sense, and would make none a second time.
    Garbled(String),
}

/// Why no answer came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::cli) enum Cause {
    HungUp,
    /// What came is not of Kafka's protocol, such as a TLS alert.
    Foreign,
    Other(String),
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
        let unreachable = |cause| Self::Unreachable(vec![(address.clone(), cause)]);
        let rejected = |help| Self::Rejected { address: address.clone(), cause: error.to_string(), help };
        match error {
            ClientError::Tls(_) => rejected("check security.protocol and the ssl keys in --command-config"),
            ClientError::Login(_) => rejected("check sasl.mechanism and the credentials in --command-config"),
            ClientError::Refused(error) => Self::Refused(error),
            ClientError::Unsupported(api) => Self::Unsupported(api),
            ClientError::Io(error) => unreachable(match error.kind() {
                ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof => Cause::HungUp,
                _ => Cause::Other(error.to_string()),
            }),
            ClientError::Closed => unreachable(Cause::HungUp),
            _ => Self::Garbled(format!("{address}: {error}")),
        }
    }

    /// Whether a listener took the connection, and then hung up or spoke another protocol.
    pub(super) fn is_rebuff(&self) -> bool {
        matches!(self, Self::Unreachable(tried) if tried.iter().any(|(_, cause)| !matches!(cause, Cause::Other(_))))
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
        match self {
            Self::Refused(error) => Some(error.code),
            Self::Denied(denial) => Some(denial.code),
            _ => None,
        }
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
            Self::Denied(_) | Self::Rejected { .. } | Self::Unsupported(_) | Self::Garbled(_) => false,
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

    fn help(&self) -> String {
        let help = match self {
            Self::Refused(error) => self.cure(error.code),
            Self::Denied(denial) => return denial.help(),
            Self::Rejected { help, .. } => help,
            Self::Unreachable(_) => "check that the broker runs, and that its address works from here",
            Self::Absent(_) => "`ringmill cluster status` lists the brokers",
            Self::Unsupported(_) => "point --bootstrap-server at a broker's listener, of Ringmill or Kafka 4",
            Self::Garbled(_) => "check that the address is a Kafka listener, of the protocol in --command-config",
        };
        help.to_owned()
    }

    fn cure(&self, code: ErrorCode) -> &'static str {
        use ErrorCode::*;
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
            SecurityDisabled => {
                "set authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer on every node"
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

impl Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::HungUp => "it hung up",
            Self::Foreign => "its answer is not of Kafka's protocol",
            Self::Other(cause) => cause,
        })
    }
}

impl Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => {
                write!(out, "{} ({})", plain(error.message_or_default().trim_end_matches('.')), error.code)
            }
            Self::Denied(denial) => denial.fmt(out),
            Self::Rejected { address, cause, .. } => write!(out, "{address}: {}", plain(cause)),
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
