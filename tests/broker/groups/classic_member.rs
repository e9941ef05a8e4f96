//! A member of a classic group, one request at a time.

use bytes::{BufMut, Bytes};
use ringmill_net::client::requests::text;
use ringmill_net::client::{Pending, Topic};
use ringmill_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ringmill_wire::messages::leave_group_request::MemberIdentity;
use ringmill_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use ringmill_wire::messages::{
    GroupId, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};
use ringmill_wire::{Api, ErrorCode, StrBytes};

use super::group::Group;
use crate::harness::responses::{code, unless_error};
use crate::harness::{Broker, Client, FOREVER_MS, eventually};

/// By default its protocol type is Connect's, whose bytes the broker must not read, and it never times out.
pub struct Member {
    pub client: Client,
    pub id: StrBytes,
    pub instance_id: Option<StrBytes>,
    pub generation: i32,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: &'static str,
    pub protocols: &'static [&'static str],
    pub metadata: Bytes,
    group_id: GroupId,
    version: i16,
}

impl Member {
    pub fn new(broker: &Broker, group: &Group) -> Self {
        Self {
            client: broker.client(),
            id: StrBytes::new(),
            instance_id: None,
            generation: -1,
            session_timeout_ms: FOREVER_MS,
            rebalance_timeout_ms: FOREVER_MS,
            protocol_type: "connect",
            protocols: &["first"],
            metadata: "metadata".into(),
            group_id: group.id.clone(),
            version: group.version,
        }
    }

    pub fn with_instance_id(broker: &Broker, group: &Group, instance_id: &str) -> Self {
        Self { instance_id: Some(text(instance_id)), ..Self::new(broker, group) }
    }

    pub fn consuming(broker: &Broker, group: &Group, topic: &Topic) -> Self {
        // Version 0 of a subscription: its topics, and no user data.
        let mut subscription = vec![0, 0, 0, 0, 0, 1];
        subscription.put_u16(topic.name.len() as u16);
        subscription.put_slice(topic.name.as_bytes());
        subscription.put_i32(-1);
        Self { protocol_type: "consumer", metadata: subscription.into(), ..Self::new(broker, group) }
    }

    #[track_caller]
    pub fn call<R: Api>(&mut self, request: &R) -> R::Response {
        self.client.call_at(self.client.version_near::<R>(self.version), request)
    }

    #[track_caller]
    pub fn send<R: Api>(&mut self, request: &R) -> Pending<R> {
        self.client.send_at(self.client.version_near::<R>(self.version), request)
    }

    pub fn join_request(&self) -> JoinGroupRequest {
        let protocol = |name: &&str| {
            JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(self.metadata.clone())
        };
        JoinGroupRequest::default()
            .with_group_id(self.group_id.clone())
            .with_session_timeout_ms(self.session_timeout_ms)
            .with_rebalance_timeout_ms(self.rebalance_timeout_ms)
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_protocol_type(text(self.protocol_type))
            .with_protocols(self.protocols.iter().map(protocol).collect())
    }

    /// Gets an id by joining without one.
    #[track_caller]
    pub fn take_id(&mut self) {
        let response = self.call(&self.join_request());
        assert_eq!((code(response.error_code), response.generation_id), (ErrorCode::MemberIdRequired, -1));
        assert!(response.member_id.starts_with("ringmill-"), "{response:?}");
        self.id = response.member_id;
    }

    #[track_caller]
    pub fn start_join(&mut self) -> Pending<JoinGroupRequest> {
        if self.version >= 4 && self.id.is_empty() && self.instance_id.is_none() {
            self.take_id();
        }
        self.send(&self.join_request())
    }

    #[track_caller]
    pub fn finish_join(&mut self, pending: Pending<JoinGroupRequest>) -> JoinGroupResponse {
        let response = self.client.receive(pending);
        assert_eq!(code(response.error_code), ErrorCode::None, "v{}", self.version);
        (self.id, self.generation) = (response.member_id.clone(), response.generation_id);
        response
    }

    #[track_caller]
    pub fn join(&mut self) -> JoinGroupResponse {
        let pending = self.start_join();
        self.finish_join(pending)
    }

    pub fn sync_request(&self, assignments: &[(&StrBytes, &'static str)]) -> SyncGroupRequest {
        let assignment = |&(id, bytes): &(&StrBytes, &'static str)| {
            SyncGroupRequestAssignment::default().with_member_id(id.clone()).with_assignment(bytes.into())
        };
        SyncGroupRequest::default()
            .with_group_id(self.group_id.clone())
            .with_generation_id(self.generation)
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_protocol_type(Some(text(self.protocol_type)))
            .with_protocol_name(Some(text(self.protocols[0])))
            .with_assignments(assignments.iter().map(assignment).collect())
    }

    /// Hands out these assignments, and gives its own.
    #[track_caller]
    pub fn sync(&mut self, assignments: &[(&StrBytes, &'static str)]) -> Result<Bytes, ErrorCode> {
        let response = self.call(&self.sync_request(assignments));
        unless_error(response.error_code, response.assignment)
    }

    pub fn heartbeat_request(&self) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.group_id.clone())
            .with_generation_id(self.generation)
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
    }

    #[track_caller]
    pub fn heartbeat(&mut self) -> ErrorCode {
        code(self.call(&self.heartbeat_request()).error_code)
    }

    #[track_caller]
    pub fn wait_for_rebalance(&mut self) {
        eventually("a rebalance begins", || self.heartbeat() == ErrorCode::RebalanceInProgress);
    }

    #[track_caller]
    pub fn leave(&mut self) -> ErrorCode {
        let request = LeaveGroupRequest::default().with_group_id(self.group_id.clone());
        if self.version < 3 {
            return code(self.call(&request.with_member_id(self.id.clone())).error_code);
        }
        let identity =
            MemberIdentity::default().with_member_id(self.id.clone()).with_group_instance_id(self.instance_id.clone());
        let response = self.call(&request.with_members(vec![identity]));
        assert_eq!((code(response.error_code), response.members.len()), (ErrorCode::None, 1));
        code(response.members[0].error_code)
    }

    /// Makes a stable group of itself, with the assignment "all".
    #[track_caller]
    pub fn lead_alone(&mut self) {
        assert_eq!(self.join().members.len(), 1);
        assert_eq!(self.sync(&[(&self.id.clone(), "all")]), Ok("all".into()));
    }

    /// Makes a stable group of two, with the assignments "left" and "right".
    #[track_caller]
    pub fn lead(&mut self, follower: &mut Self) {
        self.lead_alone();
        let pending = follower.start_join();
        self.wait_for_rebalance();
        assert_eq!(self.join().leader, self.id);
        follower.finish_join(pending);
        assert_eq!(self.sync(&[(&self.id.clone(), "left"), (&follower.id, "right")]), Ok("left".into()));
        assert_eq!(follower.sync(&[]), Ok("right".into()));
    }
}
