//! Kafka's error codes.

use std::fmt;

macro_rules! error_codes {
    ($($code:literal $variant:ident $name:ident $message:literal)*) => {
        /// Every error code of Kafka 4.4. It displays as Kafka's name for it, such as `NOT_LEADER_OR_FOLLOWER`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i16)]
        pub enum ErrorCode {
            $(#[doc = $message] $variant = $code,)*
        }

        impl ErrorCode {
            /// The error that a number on the wire stands for. As in Kafka's clients, a number that is not known
            /// reads as [`ErrorCode::UnknownServerError`].
            pub const fn from_code(code: i16) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::UnknownServerError,
                }
            }

            /// Kafka's name for the error.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name),)*
                }
            }

            /// One sentence on what the error means.
            pub const fn message(self) -> &'static str {
                match self {
                    $(Self::$variant => $message,)*
                }
            }
        }
    };
}

impl ErrorCode {
    /// The number on the wire.
    pub const fn code(self) -> i16 {
        self as i16
    }

    /// Whether this is anything but [`ErrorCode::None`].
    pub const fn is_error(self) -> bool {
        !matches!(self, Self::None)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl std::error::Error for ErrorCode {}

/// An error code, with the words that a response carries beside it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {}", self.message_or_default())]
pub struct ApiError {
    /// What a program acts on.
    pub code: ErrorCode,
    /// What a person reads, if there is more to say than the code does.
    pub message: Option<String>,
}

impl ApiError {
    /// An error with words of its own.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: Some(message.into()) }
    }

    /// The error's own words, or else those of its code.
    pub fn message_or_default(&self) -> &str {
        self.message.as_deref().unwrap_or(self.code.message())
    }
}

impl From<ErrorCode> for ApiError {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None }
    }
}

error_codes! {
    -1 UnknownServerError UNKNOWN_SERVER_ERROR "The broker failed in a way that has no code of its own."
    0 None NONE "No error."
    1 OffsetOutOfRange OFFSET_OUT_OF_RANGE "The offset is outside the partition's log."
    2 CorruptMessage CORRUPT_MESSAGE "The record batch is damaged."
    3 UnknownTopicOrPartition UNKNOWN_TOPIC_OR_PARTITION "The topic or partition does not exist."
    4 InvalidFetchSize INVALID_FETCH_SIZE "The fetch size is invalid."
    5 LeaderNotAvailable LEADER_NOT_AVAILABLE "The partition has no leader at present."
    6 NotLeaderOrFollower NOT_LEADER_OR_FOLLOWER "This broker does not lead or follow the partition."
    7 RequestTimedOut REQUEST_TIMED_OUT "The request timed out."
    8 BrokerNotAvailable BROKER_NOT_AVAILABLE "The broker is unavailable."
    9 ReplicaNotAvailable REPLICA_NOT_AVAILABLE "The replica is unavailable."
    10 MessageTooLarge MESSAGE_TOO_LARGE "The record batch is larger than the broker accepts."
    11 StaleControllerEpoch STALE_CONTROLLER_EPOCH "The controller epoch is out of date."
    12 OffsetMetadataTooLarge OFFSET_METADATA_TOO_LARGE "The offset's metadata is too long."
    13 NetworkException NETWORK_EXCEPTION "The connection closed before the response came."
    14 CoordinatorLoadInProgress COORDINATOR_LOAD_IN_PROGRESS "The coordinator is still loading."
    15 CoordinatorNotAvailable COORDINATOR_NOT_AVAILABLE "The coordinator is unavailable."
    16 NotCoordinator NOT_COORDINATOR "This broker is not the coordinator."
    17 InvalidTopicException INVALID_TOPIC_EXCEPTION "The topic is invalid for this operation."
    18 RecordListTooLarge RECORD_LIST_TOO_LARGE "The record batch is larger than a segment."
    19 NotEnoughReplicas NOT_ENOUGH_REPLICAS "Too few replicas are in sync."
    20 NotEnoughReplicasAfterAppend NOT_ENOUGH_REPLICAS_AFTER_APPEND
        "The records were appended, but too few replicas are in sync."
    21 InvalidRequiredAcks INVALID_REQUIRED_ACKS "The value of acks is not -1, 0 or 1."
    22 IllegalGeneration ILLEGAL_GENERATION "The group's generation is not the current one."
    23 InconsistentGroupProtocol INCONSISTENT_GROUP_PROTOCOL "The member's protocols do not match the group's."
    24 InvalidGroupId INVALID_GROUP_ID "The group id is invalid."
    25 UnknownMemberId UNKNOWN_MEMBER_ID "The group has no such member."
    26 InvalidSessionTimeout INVALID_SESSION_TIMEOUT "The session timeout is outside the allowed range."
    27 RebalanceInProgress REBALANCE_IN_PROGRESS "The group is rebalancing: join again."
    28 InvalidCommitOffsetSize INVALID_COMMIT_OFFSET_SIZE "The offset commit is too large."
    29 TopicAuthorizationFailed TOPIC_AUTHORIZATION_FAILED "Access to the topic is denied."
    30 GroupAuthorizationFailed GROUP_AUTHORIZATION_FAILED "Access to the group is denied."
    31 ClusterAuthorizationFailed CLUSTER_AUTHORIZATION_FAILED "Access to the cluster is denied."
    32 InvalidTimestamp INVALID_TIMESTAMP "A record's timestamp is not acceptable."
    33 UnsupportedSaslMechanism UNSUPPORTED_SASL_MECHANISM "The SASL mechanism is not enabled."
    34 IllegalSaslState ILLEGAL_SASL_STATE "The request does not fit the state of the SASL exchange."
    35 UnsupportedVersion UNSUPPORTED_VERSION "This version of the API is not supported."
    36 TopicAlreadyExists TOPIC_ALREADY_EXISTS "The topic already exists."
    37 InvalidPartitions INVALID_PARTITIONS "The number of partitions is invalid."
    38 InvalidReplicationFactor INVALID_REPLICATION_FACTOR "The replication factor is invalid."
    39 InvalidReplicaAssignment INVALID_REPLICA_ASSIGNMENT "The replica assignment is invalid."
    40 InvalidConfig INVALID_CONFIG "The configuration is invalid."
    41 NotController NOT_CONTROLLER "This node is not the controller."
    42 InvalidRequest INVALID_REQUEST "The request is invalid."
    43 UnsupportedForMessageFormat UNSUPPORTED_FOR_MESSAGE_FORMAT "The record format cannot express the request."
    44 PolicyViolation POLICY_VIOLATION "The request breaks a configured policy."
    45 OutOfOrderSequenceNumber OUT_OF_ORDER_SEQUENCE_NUMBER "The sequence number is not the next one."
    46 DuplicateSequenceNumber DUPLICATE_SEQUENCE_NUMBER "The sequence number was used before."
    47 InvalidProducerEpoch INVALID_PRODUCER_EPOCH "The producer epoch is out of date."
    48 InvalidTxnState INVALID_TXN_STATE "The transaction's state does not allow the operation."
    49 InvalidProducerIdMapping INVALID_PRODUCER_ID_MAPPING "The producer id does not belong to the transactional id."
    50 InvalidTransactionTimeout INVALID_TRANSACTION_TIMEOUT "The transaction timeout is above the allowed maximum."
    51 ConcurrentTransactions CONCURRENT_TRANSACTIONS "Another operation on the transaction is under way."
    52 TransactionCoordinatorFenced TRANSACTION_COORDINATOR_FENCED "A newer transaction coordinator has taken over."
    53 TransactionalIdAuthorizationFailed TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        "Access to the transactional id is denied."
    54 SecurityDisabled SECURITY_DISABLED "Security is not enabled."
    55 OperationNotAttempted OPERATION_NOT_ATTEMPTED
        "The operation was skipped because another part of the request failed."
    56 KafkaStorageError KAFKA_STORAGE_ERROR "The broker could not read or write its disk."
    57 LogDirNotFound LOG_DIR_NOT_FOUND "The broker has no such log directory."
    58 SaslAuthenticationFailed SASL_AUTHENTICATION_FAILED "SASL authentication failed."
    59 UnknownProducerId UNKNOWN_PRODUCER_ID "The broker has no state for the producer id."
    60 ReassignmentInProgress REASSIGNMENT_IN_PROGRESS "The partition is being reassigned."
    61 DelegationTokenAuthDisabled DELEGATION_TOKEN_AUTH_DISABLED "Delegation tokens are not enabled."
    62 DelegationTokenNotFound DELEGATION_TOKEN_NOT_FOUND "The delegation token does not exist."
    63 DelegationTokenOwnerMismatch DELEGATION_TOKEN_OWNER_MISMATCH
        "The principal neither owns nor may renew the delegation token."
    64 DelegationTokenRequestNotAllowed DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
        "This connection may not ask for delegation tokens."
    65 DelegationTokenAuthorizationFailed DELEGATION_TOKEN_AUTHORIZATION_FAILED
        "Access to the delegation token is denied."
    66 DelegationTokenExpired DELEGATION_TOKEN_EXPIRED "The delegation token has expired."
    67 InvalidPrincipalType INVALID_PRINCIPAL_TYPE "The principal type is not supported."
    68 NonEmptyGroup NON_EMPTY_GROUP "The group still has members."
    69 GroupIdNotFound GROUP_ID_NOT_FOUND "The group does not exist."
    70 FetchSessionIdNotFound FETCH_SESSION_ID_NOT_FOUND "The fetch session does not exist."
    71 InvalidFetchSessionEpoch INVALID_FETCH_SESSION_EPOCH "The fetch session's epoch is not the expected one."
    72 ListenerNotFound LISTENER_NOT_FOUND "The leader has no listener that matches this one."
    73 TopicDeletionDisabled TOPIC_DELETION_DISABLED "Topics may not be deleted."
    74 FencedLeaderEpoch FENCED_LEADER_EPOCH "The leader epoch is older than the broker's."
    75 UnknownLeaderEpoch UNKNOWN_LEADER_EPOCH "The leader epoch is newer than the broker's."
    76 UnsupportedCompressionType UNSUPPORTED_COMPRESSION_TYPE
        "This version of the request cannot carry the compression codec."
    77 StaleBrokerEpoch STALE_BROKER_EPOCH "The broker epoch is out of date."
    78 OffsetNotAvailable OFFSET_NOT_AVAILABLE "The new leader's high watermark has not caught up yet."
    79 MemberIdRequired MEMBER_ID_REQUIRED "Join again with the member id given."
    80 PreferredLeaderNotAvailable PREFERRED_LEADER_NOT_AVAILABLE "The preferred leader is unavailable."
    81 GroupMaxSizeReached GROUP_MAX_SIZE_REACHED "The group is full."
    82 FencedInstanceId FENCED_INSTANCE_ID "Another member has taken over the instance id."
    83 EligibleLeadersNotAvailable ELIGIBLE_LEADERS_NOT_AVAILABLE "No replica is eligible to lead."
    84 ElectionNotNeeded ELECTION_NOT_NEEDED "The partition needs no election."
    85 NoReassignmentInProgress NO_REASSIGNMENT_IN_PROGRESS "The partition is not being reassigned."
    86 GroupSubscribedToTopic GROUP_SUBSCRIBED_TO_TOPIC "The group is subscribed to the topic."
    87 InvalidRecord INVALID_RECORD "A record failed validation."
    88 UnstableOffsetCommit UNSTABLE_OFFSET_COMMIT "An open transaction holds offsets for the partition."
    89 ThrottlingQuotaExceeded THROTTLING_QUOTA_EXCEEDED "The quota is exceeded."
    90 ProducerFenced PRODUCER_FENCED "A newer producer has taken over the transactional id."
    91 ResourceNotFound RESOURCE_NOT_FOUND "The resource does not exist."
    92 DuplicateResource DUPLICATE_RESOURCE "The request names a resource twice."
    93 UnacceptableCredential UNACCEPTABLE_CREDENTIAL "The credential is not acceptable."
    94 InconsistentVoterSet INCONSISTENT_VOTER_SET "The sender or the receiver is not an expected voter."
    95 InvalidUpdateVersion INVALID_UPDATE_VERSION "The feature level is invalid."
    96 FeatureUpdateFailed FEATURE_UPDATE_FAILED "The features could not be updated."
    97 PrincipalDeserializationFailure PRINCIPAL_DESERIALIZATION_FAILURE "The forwarded principal could not be read."
    98 SnapshotNotFound SNAPSHOT_NOT_FOUND "The snapshot does not exist."
    99 PositionOutOfRange POSITION_OUT_OF_RANGE "The position is outside the snapshot."
    100 UnknownTopicId UNKNOWN_TOPIC_ID "No topic has this id."
    101 DuplicateBrokerRegistration DUPLICATE_BROKER_REGISTRATION "The broker id is already in use."
    102 BrokerIdNotRegistered BROKER_ID_NOT_REGISTERED "The broker id is not registered."
    103 InconsistentTopicId INCONSISTENT_TOPIC_ID "The topic id does not match the log's."
    104 InconsistentClusterId INCONSISTENT_CLUSTER_ID "The cluster id does not match the broker's."
    105 TransactionalIdNotFound TRANSACTIONAL_ID_NOT_FOUND "The transactional id does not exist."
    106 FetchSessionTopicIdError FETCH_SESSION_TOPIC_ID_ERROR "The fetch session mixes topic names and ids."
    107 IneligibleReplica INELIGIBLE_REPLICA "The new ISR holds a replica that is not eligible."
    108 NewLeaderElected NEW_LEADER_ELECTED "The partition was updated, and has a new leader."
    109 OffsetMovedToTieredStorage OFFSET_MOVED_TO_TIERED_STORAGE "The offset has moved to tiered storage."
    110 FencedMemberEpoch FENCED_MEMBER_EPOCH "The member epoch is fenced: give up all partitions and join again."
    111 UnreleasedInstanceId UNRELEASED_INSTANCE_ID "Another member still holds the instance id."
    112 UnsupportedAssignor UNSUPPORTED_ASSIGNOR "The assignor is not supported."
    113 StaleMemberEpoch STALE_MEMBER_EPOCH "The member epoch is out of date."
    114 MismatchedEndpointType MISMATCHED_ENDPOINT_TYPE "The request went to the wrong type of endpoint."
    115 UnsupportedEndpointType UNSUPPORTED_ENDPOINT_TYPE "The endpoint type is not supported."
    116 UnknownControllerId UNKNOWN_CONTROLLER_ID "The controller id is unknown."
    117 UnknownSubscriptionId UNKNOWN_SUBSCRIPTION_ID "The telemetry subscription is unknown or out of date."
    118 TelemetryTooLarge TELEMETRY_TOO_LARGE "The telemetry is larger than the broker accepts."
    119 InvalidRegistration INVALID_REGISTRATION "The broker's registration is invalid."
    120 TransactionAbortable TRANSACTION_ABORTABLE "The transaction failed, and must be aborted."
    121 InvalidRecordState INVALID_RECORD_STATE "The record's delivery state does not allow the acknowledgement."
    122 ShareSessionNotFound SHARE_SESSION_NOT_FOUND "The share session does not exist."
    123 InvalidShareSessionEpoch INVALID_SHARE_SESSION_EPOCH "The share session's epoch is not the expected one."
    124 FencedStateEpoch FENCED_STATE_EPOCH "The share group's state epoch is out of date."
    125 InvalidVoterKey INVALID_VOTER_KEY "The voter key does not match the receiver's."
    126 DuplicateVoter DUPLICATE_VOTER "The node is already a voter."
    127 VoterNotFound VOTER_NOT_FOUND "The node is not a voter."
    128 InvalidRegularExpression INVALID_REGULAR_EXPRESSION "The regular expression is invalid."
    129 RebootstrapRequired REBOOTSTRAP_REQUIRED "The client's metadata is out of date: bootstrap again."
    130 StreamsInvalidTopology STREAMS_INVALID_TOPOLOGY "The topology is invalid."
    131 StreamsInvalidTopologyEpoch STREAMS_INVALID_TOPOLOGY_EPOCH "The topology epoch is invalid."
    132 StreamsTopologyFenced STREAMS_TOPOLOGY_FENCED "The topology epoch is out of date."
    133 ShareSessionLimitReached SHARE_SESSION_LIMIT_REACHED "No more share sessions can be opened."
    134 GroupDeletionFailed GROUP_DELETION_FAILED "The group could not be deleted."
    135 StreamsTopologyDescriptionUpdateFailed STREAMS_TOPOLOGY_DESCRIPTION_UPDATE_FAILED
        "The topology's description could not be updated."
    136 ControllerIdNotRegistered CONTROLLER_ID_NOT_REGISTERED "The controller id is not registered."
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_of_kafka_4_4_survives_a_round_trip() {
        for code in -1..=136 {
            assert_eq!(ErrorCode::from_code(code).code(), code);
        }
        assert_eq!(ErrorCode::from_code(137), ErrorCode::UnknownServerError);
    }

    #[test]
    fn codes_agree_with_the_generated_messages() {
        for code in (-1..=133).filter(|code| *code != 0) {
            let theirs = kafka_protocol::ResponseError::try_from_code(code).unwrap();
            assert_eq!(format!("{:?}", ErrorCode::from_code(code)), format!("{theirs:?}"));
        }
    }

    #[test]
    fn an_error_displays_as_its_name_and_its_words() {
        assert_eq!(ErrorCode::NotLeaderOrFollower.to_string(), "NOT_LEADER_OR_FOLLOWER");
        assert_eq!(ApiError::new(ErrorCode::InvalidConfig, "no such key").to_string(), "INVALID_CONFIG: no such key");
        assert_eq!(ApiError::from(ErrorCode::RequestTimedOut).to_string(), "REQUEST_TIMED_OUT: The request timed out.");
    }
}
