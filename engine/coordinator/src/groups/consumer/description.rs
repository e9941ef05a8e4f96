//! A group as ConsumerGroupDescribe and ListGroups show it.

use ringmill_cluster::Image;
use ringmill_config::GroupConfig;
use ringmill_wire::PartitionId;
use ringmill_wire::messages::consumer_group_describe_response::{Assignment, DescribedGroup, Member, TopicPartitions};

use super::member::MemberState;
use super::{ConsumerGroup, by_topic};
use crate::groups::text;

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

impl ConsumerGroup {
    /// Kafka's name for the group's state.
    pub fn state_name(&self) -> &'static str {
        let state = &self.state;
        let is_reconciled = |id: &String| {
            let current = state.assignment(id);
            current.state == MemberState::Stable && current.epoch == state.target.epoch
        };
        if self.is_empty() {
            "Empty"
        } else if state.group.epoch != state.target.epoch {
            "Assigning"
        } else if state.members.keys().all(is_reconciled) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(super) fn describe(&self, image: &Image, config: &GroupConfig) -> DescribedGroup {
        let state = &self.state;
        let members = state.members.iter().map(|(id, member)| {
            let current = state.assignment(id);
            Member::default()
                .with_member_id(text(id))
                .with_instance_id(member.instance_id.as_deref().map(text))
                .with_rack_id(member.rack_id.as_deref().map(text))
                .with_member_epoch(current.epoch)
                .with_client_id(text(&member.client_id))
                .with_client_host(text(&member.client_host))
                .with_subscribed_topic_names(member.topics.iter().map(|name| text(name).into()).collect())
                .with_subscribed_topic_regex(Some(text(&member.regex)))
                .with_assignment(with_names(image, current.held()))
                .with_target_assignment(with_names(image, state.target_of(id).iter().copied()))
                .with_member_type(if member.classic.is_some() { CLASSIC_MEMBER } else { CONSUMER_MEMBER })
        });
        DescribedGroup::default()
            .with_group_state(self.state_name().into())
            .with_group_epoch(state.group.epoch)
            .with_assignment_epoch(state.target.epoch)
            .with_assignor_name(self.assignor(config).name().into())
            .with_members(members.collect())
    }
}

/// Deleted topics have no name, and are left out.
fn with_names(image: &Image, partitions: impl Iterator<Item = PartitionId>) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = text(image.topic_by_id(id)?.name());
        Some(TopicPartitions::default().with_topic_id(id.0).with_topic_name(name.into()).with_partitions(indexes))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
