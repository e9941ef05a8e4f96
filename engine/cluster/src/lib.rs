//! Metadata, the controller, the Raft quorum and the partition leader, as synchronous state machines.
//!
//! The [`Controller`] turns a request into [`Record`]s and a reply. The [`Quorum`] commits the records and applies
//! them to an [`Image`], which the shards receive as a [`Delta`]. A [`Leader`] decides what one partition has committed.
//!
//! Nothing here does I/O, or knows of clocks or ambient randomness: events come in, and decisions go out.

mod controller;
mod encoding;
mod leader;
pub mod log_file;
mod metadata;
mod quorum;

pub use controller::{
    ConfigResource, Controller, ControllerRequest, ControllerResponse, ControllerSettings, CreatedTopic, Decision,
    DeletedTopic, MAX_PARTITIONS_PER_OPERATION, NewPartitions, NewTopic, PRODUCER_ID_BLOCK_SIZE, TopicResult,
    TopicToDelete,
};
pub use encoding::DecodeError;
pub use leader::{CommitRules, Leader};
pub use metadata::{
    ApplyError, Broker, BrokerEpoch, Delta, Endpoint, Image, Partition, PartitionChange, PartitionEpoch, Record,
    Registration, RemovedTopic, Slot, Topic,
};
pub use quorum::{Append, LogIndex, Progress, Quorum, QuorumError, Voter};
