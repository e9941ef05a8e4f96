//! What offsets and administration need to know of a group, whatever its protocol.

use ringmill_cluster::Image;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::OffsetCommitRequest;
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::offsets::CommitKind;
use super::record::GroupRecord;

/// A group, by its type.
#[derive(Debug)]
pub(super) enum Group {
    Classic(Box<ClassicGroup>),
    Consumer(Box<ConsumerGroup>),
}

/// When the retention of a group's offsets starts to run. It never does for a topic that the group subscribes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RetentionStart {
    /// The members may be using any offset.
    NotYet,
    /// At each offset's commit.
    Commit,
    /// When the last member left, in Unix milliseconds.
    Emptied(i64),
}

impl Group {
    pub(super) fn as_classic(&self) -> Option<&ClassicGroup> {
        match self {
            Self::Classic(group) => Some(group),
            Self::Consumer(_) => None,
        }
    }

    pub(super) fn as_classic_mut(&mut self) -> Option<&mut ClassicGroup> {
        match self {
            Self::Classic(group) => Some(group),
            Self::Consumer(_) => None,
        }
    }

    pub(super) fn as_consumer_mut(&mut self) -> Option<&mut ConsumerGroup> {
        match self {
            Self::Classic(_) => None,
            Self::Consumer(group) => Some(group),
        }
    }

    /// The type, as ListGroups gives it.
    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Classic(_) => "classic",
            Self::Consumer(_) => "consumer",
        }
    }

    /// The state, as ListGroups gives it.
    pub(super) fn state_name(&self) -> &'static str {
        match self {
            Self::Classic(group) => group.state_name(),
            Self::Consumer(group) => group.state_name(),
        }
    }

    pub(super) fn protocol_type(&self) -> &str {
        match self {
            Self::Classic(group) => group.protocol_type(),
            Self::Consumer(_) => "consumer",
        }
    }

    /// Whether it is in the state `Empty`, in which it may be deleted or change its type.
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    pub(super) fn member_count(&self) -> usize {
        match self {
            Self::Classic(group) => group.member_count(),
            Self::Consumer(group) => group.member_count(),
        }
    }

    /// Whether a member may be reading the topic.
    pub(super) fn is_subscribed_to(&self, topic: &str) -> bool {
        match self {
            Self::Classic(group) => group.is_subscribed_to(topic),
            Self::Consumer(group) => group.is_subscribed_to(topic),
        }
    }

    pub(super) fn retention_start(&self) -> RetentionStart {
        match self {
            Self::Classic(group) => group.retention_start(),
            Self::Consumer(_) => RetentionStart::Commit,
        }
    }

    pub(super) fn check_offset_commit(
        &self,
        image: &Image,
        kind: CommitKind,
        request: &OffsetCommitRequest,
    ) -> Result<(), ErrorCode> {
        match self {
            Self::Classic(group) => group.check_offset_commit(kind, request),
            Self::Consumer(group) => group.check_offset_commit(image, kind, request),
        }
    }

    pub(super) fn check_offset_fetch(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        match self {
            Self::Classic(_) => Ok(()),
            Self::Consumer(group) => group.check_offset_fetch(request),
        }
    }

    pub(super) fn check_offset_delete(&self) -> Result<(), ErrorCode> {
        match self {
            Self::Classic(group) => group.check_offset_delete(),
            Self::Consumer(_) => Ok(()),
        }
    }

    /// The records that delete an empty group, though not its offsets.
    pub(super) fn tombstones(&self) -> Vec<GroupRecord> {
        match self {
            Self::Classic(group) => vec![GroupRecord::Classic(group.id().clone(), None)],
            Self::Consumer(group) => group.tombstones(),
        }
    }
}
