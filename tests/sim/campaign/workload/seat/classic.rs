//! JoinGroup, SyncGroup and Heartbeat, as a consumer sends them that gives up all its partitions at each rebalance.

use bytes::{Buf, BufMut, Bytes};
use ringmill_net::client::ClientError;
use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ringmill_wire::messages::leave_group_request::MemberIdentity;
use ringmill_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use ringmill_wire::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};

use super::{Attempt, Seat};
use crate::campaign::moments::State;
use crate::campaign::run::Run;
use crate::harness::{Client, Committer, checked};

const PROTOCOL_TYPE: &str = "consumer";
const ASSIGNOR: &str = "roundrobin";

impl Seat {
    pub(super) async fn keep_up_classically(&mut self) -> Attempt {
        let Committer { group, member_id, instance_id, generation } = self.committer.clone();
        if generation >= 0 {
            let request = HeartbeatRequest::default().with_group_id(group).with_generation_id(generation);
            let request = request.with_member_id(member_id).with_group_instance_id(instance_id);
            let heartbeat = async |client: &mut Client| checked(client.call(&request).await?.error_code);
            match self.client.attempt(self.target(), heartbeat).await {
                Some(Err(ErrorCode::RebalanceInProgress)) => self.release(),
                attempt => return attempt,
            }
        }
        // A join waits for the other members.
        let (target, timeout_ms, usual) = (self.target(), self.timeout_ms(), self.client.timeout);
        self.client.timeout += self.run.plan.member_timeout();
        let joined =
            self.client.attempt(target, async |client| join(&self.run, &mut self.committer, timeout_ms, client).await);
        let joined = joined.await;
        self.client.timeout = usual;
        Some(joined?.map(|(generation, partitions)| self.take(generation, &partitions, Some(State::ClassicRebalance))))
    }

    pub(super) async fn leave_classically(&mut self) {
        let Committer { group, member_id, instance_id, .. } = self.committer.clone();
        let member = MemberIdentity::default().with_member_id(member_id).with_group_instance_id(instance_id);
        let request = LeaveGroupRequest::default().with_group_id(group).with_members(vec![member]);
        self.client.attempt(self.target(), async |client| client.call(&request).await).await;
    }
}

/// Returns its generation and its partitions. It keeps any id that it is given, whatever happens next.
async fn join(
    run: &Run,
    member: &mut Committer,
    timeout_ms: i32,
    client: &mut Client,
) -> Result<(i32, Vec<i32>), ClientError> {
    let subscription = encode(&run.plan.topics[0].name, None);
    let mut request = JoinGroupRequest::default()
        .with_group_id(member.group.clone())
        .with_member_id(member.member_id.clone())
        .with_group_instance_id(member.instance_id.clone())
        .with_session_timeout_ms(timeout_ms)
        .with_rebalance_timeout_ms(timeout_ms)
        .with_protocol_type(text(PROTOCOL_TYPE))
        .with_protocols(vec![
            JoinGroupRequestProtocol::default().with_name(text(ASSIGNOR)).with_metadata(subscription),
        ]);
    let mut joined = client.call(&request).await?;
    if joined.error_code == ErrorCode::MemberIdRequired.code() {
        (member.member_id, request.member_id) = (joined.member_id.clone(), joined.member_id);
        joined = client.call(&request).await?;
    }
    checked(joined.error_code)?;
    member.member_id = joined.member_id.clone();

    let request = SyncGroupRequest::default()
        .with_group_id(member.group.clone())
        .with_generation_id(joined.generation_id)
        .with_member_id(member.member_id.clone())
        .with_group_instance_id(member.instance_id.clone())
        .with_protocol_type(Some(text(PROTOCOL_TYPE)))
        .with_protocol_name(Some(text(ASSIGNOR)))
        .with_assignments(if joined.skip_assignment { Vec::new() } else { assign(run, &joined) });
    let synced = client.call(&request).await?;
    checked(synced.error_code).map(|()| (joined.generation_id, decode_assignment(synced.assignment)))
}

/// Deals the partitions out from any member on, so that they often move. Only the leader is told of any members.
fn assign(run: &Run, joined: &JoinGroupResponse) -> Vec<SyncGroupRequestAssignment> {
    let (topic, count, first) = (&run.plan.topics[0], joined.members.len(), run.world.pick(0..6));
    let assignments = joined.members.iter().enumerate().map(|(place, member)| {
        let share: Vec<_> = (0..topic.partitions).filter(|index| (first + *index as usize) % count == place).collect();
        let assignment = SyncGroupRequestAssignment::default().with_member_id(member.member_id.clone());
        assignment.with_assignment(encode(&topic.name, Some(&share)))
    });
    assignments.collect()
}

/// Version 0 of a subscription to one topic, or of an assignment of these partitions of it. Neither has user data.
fn encode(topic: &str, partitions: Option<&[i32]>) -> Bytes {
    let mut bytes = vec![0, 0, 0, 0, 0, 1];
    bytes.put_u16(topic.len() as u16);
    bytes.put_slice(topic.as_bytes());
    if let Some(partitions) = partitions {
        bytes.put_u32(partitions.len() as u32);
        partitions.iter().for_each(|index| bytes.put_i32(*index));
    }
    bytes.put_i32(-1);
    bytes.into()
}

fn decode_assignment(mut bytes: Bytes) -> Vec<i32> {
    if bytes.is_empty() || (bytes.get_i16(), bytes.get_i32()).1 == 0 {
        return Vec::new();
    }
    let name_length = bytes.get_u16();
    bytes.advance(name_length.into());
    (0..bytes.get_i32()).map(|_| bytes.get_i32()).collect()
}
