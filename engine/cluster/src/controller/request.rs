//! What can be asked of the controller, and what it answers.

use std::collections::BTreeMap;
use std::ops::Range;

use ringmill_config::ConfigEdit;
use ringmill_wire::{ApiError, BrokerId, LeaderEpoch, Offset, PartitionId, ProducerId, TopicId};

use super::credentials::refuse_users;
use super::quotas::refuse_entities;
use super::{CredentialChange, QuotaChange, distinct};
use crate::acl::{Acl, AclFilter};
use crate::quota::EntityParts;
use crate::{BrokerEpoch, PartitionEpoch, Registration};

/// A request to change the metadata. Its answer is the [`ControllerResponse`] of the same name.
///
/// An answer can be lost, so each may be repeated without harm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControllerRequest {
    /// Asks for nothing. Its answer shows that all earlier decisions are committed.
    Sync,
    /// A broker has started. It gets a new broker epoch, and is fenced until it asks to be activated.
    RegisterBroker(Registration),
    /// A broker is ready to lead and to follow.
    ActivateBroker {
        /// The broker.
        broker: BrokerId,
        /// The epoch of its registration.
        epoch: BrokerEpoch,
        /// The logs that may have lost records although it stopped cleanly. They count only while it is fenced.
        doubtful: Vec<PartitionId>,
        /// The logs that it cannot use.
        offline: Vec<PartitionId>,
    },
    /// A broker is stopping or hung, and gives up whatever another can take.
    ResignBroker {
        /// The broker.
        broker: BrokerId,
        /// The epoch of its registration.
        epoch: BrokerEpoch,
    },
    /// A broker has stopped, or is taken for dead.
    FenceBroker {
        /// The broker.
        broker: BrokerId,
        /// The epoch of its registration.
        epoch: BrokerEpoch,
    },
    /// A leader proposes new ISRs. The outcome is read from the metadata: a newer partition epoch ends a proposal.
    AlterIsr {
        /// The leader.
        broker: BrokerId,
        /// The epoch of its registration.
        epoch: BrokerEpoch,
        /// One for each partition.
        proposals: Vec<IsrProposal>,
    },
    /// A broker tells what it found or did on its disks. It repeats this until the metadata shows the effect.
    ReportReplicas {
        /// The broker.
        broker: BrokerId,
        /// The epoch of its registration.
        epoch: BrokerEpoch,
        /// What it tells.
        report: ReplicaReport,
    },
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
    /// Begins to move partitions to other replicas. Each succeeds or fails by itself.
    Reassign {
        /// Each partition's new replicas, or none to cancel its move.
        moves: Vec<(PartitionId, Option<Vec<BrokerId>>)>,
        /// Whether to refuse a change of the replication factor.
        keeps_factor: bool,
    },
    /// Gives partitions other leaders. Each succeeds or fails by itself.
    ElectLeaders {
        /// The partitions.
        partitions: Vec<PartitionId>,
        /// Who may be elected.
        election: Election,
    },
    /// Forgets a broker that has stopped, and has no replica.
    UnregisterBroker(BrokerId),
    /// Creates ACLs. Each succeeds or fails by itself, and one that exists already succeeds.
    CreateAcls(Vec<Acl>),
    /// Deletes the ACLs that any of these filters picks, all or none.
    DeleteAcls(Vec<AclFilter>),
    /// Sets and deletes SCRAM credentials. Each user succeeds or fails by itself.
    AlterCredentials(Vec<CredentialChange>),
    /// Changes client quotas. Each entity succeeds or fails by itself.
    AlterQuotas {
        /// The changes.
        changes: Vec<QuotaChange>,
        /// Answer as usual, but change nothing.
        validate_only: bool,
    },
}

/// An election that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Election {
    /// Of the first replica, if it is in sync.
    Preferred,
    /// Of any live replica, if there is no leader. Committed records may be lost.
    Unclean,
}

/// What a broker has found or done on its disks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplicaReport {
    /// The logs that it cannot use.
    pub offline: Vec<PartitionId>,
    /// The logs that were offline, and that empty ones have replaced.
    pub restored: Vec<PartitionId>,
    /// The logs that were offline, and that it has opened again with what they held.
    pub reopened: Vec<PartitionId>,
    /// How far the logs reach that an election waits for. A new controller has to be told again.
    pub logs: Vec<LogReport>,
    /// The deleted topics of which it has no replica left.
    pub deleted: Vec<TopicId>,
}

impl ControllerRequest {
    /// The answer in which every item has failed with `error`.
    pub fn refused(&self, error: ApiError) -> ControllerResponse {
        use ControllerResponse as Response;
        match self {
            Self::Sync => Response::Sync,
            Self::RegisterBroker(_) => Response::RegisterBroker(Err(error)),
            Self::ActivateBroker { .. } => Response::ActivateBroker(Err(error)),
            Self::ResignBroker { .. } => Response::ResignBroker(Err(error)),
            Self::FenceBroker { .. } => Response::FenceBroker(Err(error)),
            Self::AlterIsr { .. } => Response::AlterIsr,
            Self::ReportReplicas { .. } => Response::ReportReplicas,
            Self::CreateTopics { topics, .. } => {
                Response::CreateTopics(refuse_each(topics, |topic| &topic.name, &error))
            }
            Self::CreatePartitions { topics, .. } => {
                Response::CreatePartitions(refuse_each(topics, |topic| &topic.name, &error))
            }
            Self::DeleteTopics(topics) => {
                let topics = distinct(topics, |topic| topic).into_iter();
                Response::DeleteTopics(topics.map(|(topic, _)| topic.refused(error.clone())).collect())
            }
            Self::AlterConfigs { edits, .. } => Response::AlterConfigs(vec![Err(error); edits.len()]),
            Self::AllocateProducerIds { .. } => Response::AllocateProducerIds(Err(error)),
            Self::Reassign { moves, .. } => Response::Reassign(vec![Err(error); moves.len()]),
            Self::ElectLeaders { partitions, .. } => Response::ElectLeaders(vec![Err(error); partitions.len()]),
            Self::UnregisterBroker(_) => Response::UnregisterBroker(Err(error)),
            Self::CreateAcls(acls) => Response::CreateAcls(vec![Err(error); acls.len()]),
            Self::DeleteAcls(_) => Response::DeleteAcls(Err(error)),
            Self::AlterCredentials(changes) => Response::AlterCredentials(refuse_users(changes, &error)),
            Self::AlterQuotas { changes, .. } => Response::AlterQuotas(refuse_entities(changes, &error)),
        }
    }

    /// Whether, if it were decided a second time, it could undo what another client has done since the first.
    pub(crate) fn may_undo_later_changes(&self) -> bool {
        matches!(
            self,
            Self::CreateTopics { .. }
                | Self::DeleteTopics(_)
                | Self::CreatePartitions { .. }
                | Self::AlterConfigs { .. }
                | Self::CreateAcls(_)
                | Self::DeleteAcls(_)
                | Self::AlterCredentials(_)
                | Self::AlterQuotas { .. }
        )
    }
}

fn refuse_each<T, R>(topics: &[T], name: fn(&T) -> &String, error: &ApiError) -> Vec<TopicResult<R>> {
    let refuse = |(topic, _)| TopicResult { name: name(topic).clone(), result: Err(error.clone()) };
    distinct(topics, name).into_iter().map(refuse).collect()
}

/// The answer to a [`ControllerRequest`].
///
/// Results come in the order of the request. A topic, a user or an entity that the request repeats has one result,
/// which is an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControllerResponse {
    /// All earlier decisions are committed.
    Sync,
    /// The broker's new epoch.
    RegisterBroker(Result<BrokerEpoch, ApiError>),
    /// Whether the epoch was current.
    ActivateBroker(Result<(), ApiError>),
    /// Whether the epoch was current.
    ResignBroker(Result<(), ApiError>),
    /// Whether the epoch was current.
    FenceBroker(Result<(), ApiError>),
    /// The metadata shows what became of the proposals.
    AlterIsr,
    /// The metadata shows what came of the report.
    ReportReplicas,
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
    /// Whether each move has begun, or is being undone.
    Reassign(Vec<Result<(), ApiError>>),
    /// Whether each partition has its new leader, or an heir that is about to be.
    ElectLeaders(Vec<Result<(), ApiError>>),
    /// Whether the broker is forgotten.
    UnregisterBroker(Result<(), ApiError>),
    /// Whether each ACL now exists.
    CreateAcls(Vec<Result<(), ApiError>>),
    /// The ACLs that each filter picked.
    DeleteAcls(Result<Vec<Vec<Acl>>, ApiError>),
    /// What became of each user.
    AlterCredentials(Vec<(String, Result<(), ApiError>)>),
    /// What became of each entity.
    AlterQuotas(Vec<(EntityParts, Result<(), ApiError>)>),
}

/// The ISR that a leader wants for one partition. It is ignored unless both epochs are current.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IsrProposal {
    /// The partition.
    pub id: PartitionId,
    /// The epoch in which the proposer leads.
    pub leader_epoch: LeaderEpoch,
    /// The epoch of the ISR that this replaces.
    pub partition_epoch: PartitionEpoch,
    /// The whole ISR.
    pub isr: Vec<BrokerId>,
    /// Each new member of `isr`, with the broker epoch under which it caught up.
    pub added: Vec<(BrokerId, BrokerEpoch)>,
    /// Whether the leader makes way for its heir.
    pub abdicates: bool,
}

/// How far one replica of a leaderless partition reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogReport {
    /// The partition.
    pub id: PartitionId,
    /// The partition's epoch when the log was looked at. Under a later leader, it may have changed.
    pub leader_epoch: LeaderEpoch,
    /// The epoch of its last batch, or [`LeaderEpoch::NONE`] if it is empty.
    pub last_epoch: LeaderEpoch,
    /// Where it ends.
    pub end: Offset,
}

/// Something whose configs are kept in the metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigResource {
    /// The topic of this name.
    Topic(String),
    /// One broker, or with no id the defaults of all brokers.
    Broker(Option<BrokerId>),
    /// The group of this name, which need not exist.
    Group(String),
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

impl TopicToDelete {
    pub(super) fn refused(&self, error: ApiError) -> DeletedTopic {
        DeletedTopic { name: self.name.clone(), id: self.id, result: Err(error) }
    }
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
