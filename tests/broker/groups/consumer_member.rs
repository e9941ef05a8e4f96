//! A member of a group of the consumer protocol (KIP-848), one heartbeat at a time.

use std::collections::BTreeSet;

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{text, topic_name};
use ringmill_wire::messages::consumer_group_heartbeat_request::TopicPartitions;
use ringmill_wire::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, GroupId};
use ringmill_wire::{ErrorCode, StrBytes, Uuid};

use super::group::Group;
use crate::harness::responses::unless_error;
use crate::harness::{Broker, Client, FOREVER_MS, eventually, fresh_name};

pub struct Consumer {
    pub client: Client,
    pub id: StrBytes,
    pub epoch: i32,
    /// The topic ids and partitions of the last assignment that it was sent.
    pub owned: BTreeSet<(Uuid, i32)>,
    group_id: GroupId,
    version: i16,
}

impl Consumer {
    pub fn new(broker: &Broker, group: &Group) -> Self {
        let client = broker.client();
        let version = client.version_near::<ConsumerGroupHeartbeatRequest>(group.version);
        // At v0 the broker makes up the id.
        let id = if version == 0 { StrBytes::new() } else { text(&format!("member-{}", fresh_name())) };
        Self { client, id, epoch: 0, owned: BTreeSet::new(), group_id: group.id.clone(), version }
    }

    /// A member that has sent its first heartbeat.
    #[track_caller]
    pub fn subscribed(broker: &Broker, group: &Group, topic: &Topic) -> Self {
        let mut consumer = Self::new(broker, group);
        consumer.send(&consumer.join_request(&[topic])).unwrap();
        consumer
    }

    /// A heartbeat that changes nothing, and tells what the member owns.
    pub fn request(&self) -> ConsumerGroupHeartbeatRequest {
        let topic_ids: BTreeSet<_> = self.owned.iter().map(|owned| owned.0).collect();
        let topic = |id: Uuid| {
            let partitions = self.owned.iter().filter(|owned| owned.0 == id).map(|owned| owned.1);
            TopicPartitions::default().with_topic_id(id).with_partitions(partitions.collect())
        };
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.group_id.clone())
            .with_member_id(self.id.clone())
            .with_member_epoch(self.epoch)
            .with_topic_partitions(Some(topic_ids.into_iter().map(topic).collect()))
    }

    pub fn join_request(&self, topics: &[&Topic]) -> ConsumerGroupHeartbeatRequest {
        self.request()
            .with_member_epoch(0)
            .with_rebalance_timeout_ms(FOREVER_MS)
            .with_subscribed_topic_names(Some(topics.iter().map(|topic| topic_name(&topic.name)).collect()))
            .with_topic_partitions(Some(Vec::new()))
    }

    /// Sends a heartbeat, and at once does as it is told.
    #[track_caller]
    pub fn send(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        let response = self.client.call_at(self.version, request);
        let response = unless_error(response.error_code, response)?;
        (self.id, self.epoch) = (response.member_id.clone().unwrap(), response.member_epoch);
        if let Some(assignment) = &response.assignment {
            let topics = assignment.topic_partitions.iter();
            self.owned = topics.flat_map(|topic| topic.partitions.iter().map(|p| (topic.topic_id, *p))).collect();
        }
        Ok(response)
    }

    /// The error that a heartbeat gets, if any.
    #[track_caller]
    pub fn refusal(&mut self, request: &ConsumerGroupHeartbeatRequest) -> Option<ErrorCode> {
        self.send(request).err()
    }

    #[track_caller]
    pub fn heartbeat(&mut self) -> ConsumerGroupHeartbeatResponse {
        self.send(&self.request()).unwrap()
    }

    #[track_caller]
    pub fn leave(&mut self) {
        assert_eq!(self.send(&self.request().with_member_epoch(-1)).unwrap().member_epoch, -1);
    }
}

/// Sends heartbeats until the group is stable and each member owns `share` partitions. None may ever have two owners.
#[track_caller]
pub fn converge(group: &mut Group, members: &mut [&mut Consumer], share: usize) {
    eventually("the group is stable, and each member has its share", || {
        for turn in 0..members.len() {
            members[turn].heartbeat();
            let mut seen = BTreeSet::new();
            let mut owned = members.iter().flat_map(|member| &member.owned);
            assert!(owned.all(|partition| seen.insert(partition)), "a partition has two owners");
        }
        members.iter().all(|member| member.owned.len() == share) && &*group.describe_consumers().group_state == "Stable"
    });
}
