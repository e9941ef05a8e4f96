//! ConsumerGroupHeartbeat (KIP-848).

use ringmill_net::client::requests::topic_name;
use ringmill_wire::messages::ConsumerGroupHeartbeatRequest;
use ringmill_wire::messages::consumer_group_heartbeat_request::TopicPartitions;

use super::{Attempt, Seat};
use crate::campaign::moments::State;
use crate::harness::checked;

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const LEAVING_FOR_NOW: i32 = -2;

impl Seat {
    pub(super) async fn send_consumer_heartbeat(&mut self) -> Attempt {
        let (topic, owned) = (self.run.plain(0).topic.clone(), Vec::from_iter(self.owned.keys().copied()));
        let held = TopicPartitions::default().with_topic_id(topic.id.0).with_partitions(owned.clone());
        let mut request = self.heartbeat(self.committer.generation.max(JOINING));
        request.topic_partitions = Some(if owned.is_empty() { Vec::new() } else { vec![held] });
        // A request that says everything is told its assignment again, in case an answer was lost.
        if !self.is_confirmed || self.run.world.one_in(4) {
            request.rebalance_timeout_ms = self.timeout_ms();
            request.subscribed_topic_names = Some(vec![topic_name(&topic.name)]);
        }
        let answer = self.client.attempt(self.target(), async |client| {
            let answer = client.call(&request).await?;
            checked(answer.error_code).map(|()| answer)
        });
        Some(answer.await?.map(|answer| {
            let told = answer.assignment.map(|it| it.topic_partitions.into_iter().flat_map(|it| it.partitions));
            let mut partitions = told.map_or(owned.clone(), Vec::from_iter);
            partitions.sort();
            self.take(answer.member_epoch, &partitions, (partitions != owned).then_some(State::ConsumerRebalance));
        }))
    }

    pub(super) async fn leave_as_consumer(&mut self, will_be_back: bool) {
        let request = self.heartbeat(if will_be_back { LEAVING_FOR_NOW } else { LEAVING });
        self.client.attempt(self.target(), async |client| client.call(&request).await).await;
    }

    fn heartbeat(&self, epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.committer.group.clone())
            .with_member_id(self.committer.member_id.clone())
            .with_instance_id(self.committer.instance_id.clone())
            .with_member_epoch(epoch)
    }
}
