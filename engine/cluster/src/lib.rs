//! Metadata, the controller, the Raft quorum and the partition leader, as synchronous state machines.
//!
//! The [`Controller`] turns a request into [`Record`]s and a reply. Each node's [`Member`] of the quorum commits the
//! records and applies them to an [`Image`], which the shards receive as a [`Delta`]. A [`replication::Leader`] decides
//! what one partition has committed.
//!
//! Nothing here does I/O, or knows of clocks or ambient randomness: events come in, and decisions go out.

pub mod acl;
mod address;
pub mod calls;
mod controller;
mod encoding;
mod greeting;
pub mod inquiry;
pub mod log_file;
mod metadata;
mod quorum;
pub mod quota;
pub mod replication;
pub mod visits;

pub use controller::{
    ConfigResource, Controller, ControllerRequest, ControllerResponse, ControllerSettings, CreatedTopic,
    CredentialChange, Decision, DeletedTopic, Election, IsrProposal, LogReport, MAX_PARTITIONS_PER_OPERATION,
    NewPartitions, NewTopic, PRODUCER_ID_BLOCK_SIZE, QuotaChange, ReplicaReport, TopicResult, TopicToDelete,
    misled_partitions,
};
pub use encoding::DecodeError;
pub use metadata::{
    ApplyError, Broker, BrokerDefaults, BrokerEpoch, BrokerState, DeletedReplicas, Delta, DynamicConfigs, Endpoint,
    Image, Partition, PartitionEpoch, PartitionState, Reassignment, Record, Registration, RemovedTopic, ReplicaState,
    Slot, Tally, Topic, Turnover, Voter,
};
pub use quorum::{
    Halt, LinkId, LogIndex, Member, MemberOptions, MemberStatus, Misfit, PEER_PREFACE, Question, QuorumEffect,
    QuorumError, QuorumEvent, QuorumRequest, QuorumResponse, QuorumStatus, Reply, Status, StoppedVoter, Ticket, Write,
    founding_checkpoint,
};
pub use quota::{Direction, Quota, Quotas};
