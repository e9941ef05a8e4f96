//! What can be asked of the controller, and what it answers.

use std::collections::BTreeMap;
use std::ops::Range;

use ringmill_config::ConfigEdit;
use ringmill_wire::{ApiError, BrokerId, ProducerId, TopicId};

use crate::{BrokerEpoch, Registration};

/// A request to change the metadata. Its answer is the [`ControllerResponse`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControllerRequest {
    /// A broker has started. It gets a new broker epoch, and each partition that it leads a new leader epoch.
    RegisterBroker(Registration),
    /// Creates topics. Each succeeds or fails by itself.
    CreateTopics {
        /// The topics.
        topics: Vec<NewTopic>,
        /// Answer as usual, but change nothing.
        validate_only: bool,
    },
    /// Deletes topics. Each succeeds or fails by itself.
    DeleteTopics(Vec<TopicToDelete>),
    /// Adds partitions to topics. Each topic succeeds or fails by itself.
    CreatePartitions {
        /// The topics.
        topics: Vec<NewPartitions>,
        /// Answer as usual, but change nothing.
        validate_only: bool,
    },
    /// Changes the configs of topics and brokers. Each resource succeeds or fails by itself, and as a whole.
    AlterConfigs {
        /// Each resource, and what to do to it.
        edits: Vec<(ConfigResource, ConfigEdit)>,
        /// Answer as usual, but change nothing.
        validate_only: bool,
    },
    /// Takes a block of producer ids that nobody has had before.
    AllocateProducerIds {
        /// The broker that asks.
        broker: BrokerId,
        /// The epoch of its registration.
        epoch: BrokerEpoch,
    },
}

/// The answer to a [`ControllerRequest`].
///
/// Results come in the order of the request. A topic that the request repeats has one result, which is an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControllerResponse {
    /// The broker's new epoch.
    RegisterBroker(BrokerEpoch),
    /// What became of each topic.
    CreateTopics(Vec<TopicResult<CreatedTopic>>),
    /// What became of each topic.
    DeleteTopics(Vec<DeletedTopic>),
    /// What became of each topic.
    CreatePartitions(Vec<TopicResult<()>>),
    /// What became of each edit.
    AlterConfigs(Vec<Result<(), ApiError>>),
    /// The block.
    AllocateProducerIds(Result<Range<ProducerId>, ApiError>),
}

/// Something whose configs are kept in the metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigResource {
    /// The topic of this name.
    Topic(String),
    /// One broker, or with no id the defaults of all brokers.
    Broker(Option<BrokerId>),
}

/// A topic to create, as the client described it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewTopic {
    /// Its name.
    pub name: String,
    /// How many partitions, or -1 for `num.partitions` or for as many as are assigned.
    pub partitions: i32,
    /// How many replicas, or -1 for `default.replication.factor` or for as many as are assigned.
    pub replication_factor: i16,
    /// The replicas of each partition number. If empty, the controller chooses.
    pub assignments: Vec<(i32, Vec<BrokerId>)>,
    /// Its configs. A null value is refused.
    pub configs: Vec<(String, Option<String>)>,
}

impl NewTopic {
    /// A topic that takes every default, as an auto-created one does.
    pub fn with_defaults(name: impl Into<String>) -> Self {
        Self { name: name.into(), partitions: -1, replication_factor: -1, assignments: Vec::new(), configs: Vec::new() }
    }
}

/// A topic that was created, or that would have been.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreatedTopic {
    /// Its id.
    pub id: TopicId,
    /// How many partitions it has.
    pub partitions: i32,
    /// How many replicas each has.
    pub replication_factor: i16,
    /// The configs set on it.
    pub configs: BTreeMap<String, String>,
}

/// A topic to grow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPartitions {
    /// Its name.
    pub name: String,
    /// How many partitions it should have in all.
    pub count: i32,
    /// The replicas of each added partition. If absent, the controller chooses.
    pub assignments: Option<Vec<Vec<BrokerId>>>,
}

/// What became of one named topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicResult<T> {
    /// The name in the request.
    pub name: String,
    /// The outcome.
    pub result: Result<T, ApiError>,
}

/// A topic to delete, as the client named it. Giving both a name and an id, or neither, is refused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicToDelete {
    /// Its name.
    pub name: Option<String>,
    /// Its id, or zero.
    pub id: TopicId,
}

/// What became of a topic to delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeletedTopic {
    /// Its name, if that is known.
    pub name: Option<String>,
    /// Its id, or zero if that is not known.
    pub id: TopicId,
    /// The outcome.
    pub result: Result<(), ApiError>,
}
