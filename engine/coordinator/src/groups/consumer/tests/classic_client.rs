//! A consumer of `t` that speaks the classic protocol, to a group of either type.

use bytes::Bytes;
use ringmill_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ringmill_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use ringmill_wire::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};

use super::*;
use crate::codec::Writer;
use crate::groups::embedded::{Assignment, Subscription, encode_assignment};

pub const SESSION_SECONDS: u64 = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    MustJoin,
    MustSync(Vec<SyncGroupRequestAssignment>),
    Waiting(ReplyTo),
    Reading,
}

#[derive(Clone, Debug, Default)]
pub struct ClassicClient {
    pub id: String,
    pub instance: Option<String>,
    /// It keeps its partitions while it joins.
    pub is_cooperative: bool,
    pub generation: i32,
    pub owned: BTreeSet<PartitionId>,
    pub phase: Phase,
}

impl ClassicClient {
    pub fn eager() -> Self {
        Self::default()
    }

    pub fn cooperative() -> Self {
        Self { is_cooperative: true, ..Self::default() }
    }

    pub fn of_instance(self, instance: &str) -> Self {
        Self { instance: Some(instance.into()), ..self }
    }

    /// An eager client has the first version of a subscription, and a cooperative one the last.
    pub fn join_request(&self, image: &Image) -> JoinGroupRequest {
        let mut metadata = Writer::value(if self.is_cooperative { 3 } else { 0 }, false);
        metadata.i32(1).string("t").i32(-1);
        if self.is_cooperative {
            metadata.array(by_topic(self.owned.iter().copied()), |metadata, (id, indexes)| {
                let name = image.topic_by_id(id).expect("it is not deleted").name();
                metadata.string(name).array(indexes, |metadata, index| _ = metadata.i32(index));
            });
            metadata.i32(self.generation).string("rack");
        }
        JoinGroupRequest::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(text(&self.id))
            .with_group_instance_id(self.instance.as_deref().map(text))
            .with_session_timeout_ms(SESSION_SECONDS as i32 * 1000)
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol("range", metadata.finish())])
    }

    pub fn sync_request(&self) -> SyncGroupRequest {
        SyncGroupRequest::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(text(&self.id))
            .with_group_instance_id(self.instance.as_deref().map(text))
            .with_generation_id(self.generation)
            .with_protocol_type(Some(text("consumer")))
            .with_protocol_name(Some(text("range")))
    }

    pub fn heartbeat(&self, scenario: &mut Scenario) -> ErrorCode {
        let request = HeartbeatRequest::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(text(&self.id))
            .with_group_instance_id(self.instance.as_deref().map(text))
            .with_generation_id(self.generation);
        ErrorCode::from_code(ask!(scenario, 4, Heartbeat(request)).error_code)
    }

    pub fn leave(&self, scenario: &mut Scenario) -> ErrorCode {
        let request = LeaveGroupRequest::default().with_group_id(text(GROUP).into()).with_member_id(text(&self.id));
        ErrorCode::from_code(ask!(scenario, 2, LeaveGroup(request)).error_code)
    }

    /// Sends its next request, or acts on the reply to the last.
    pub fn step(&mut self, scenario: &mut Scenario) {
        match self.phase.clone() {
            Phase::MustJoin => {
                self.owned.retain(|_| self.is_cooperative);
                let request = self.join_request(&scenario.image);
                self.phase = Phase::Waiting(scenario.post(5, GroupRequest::JoinGroup(request)));
            }
            Phase::MustSync(assignments) => {
                let request = self.sync_request().with_assignments(assignments);
                self.phase = Phase::Waiting(scenario.post(5, GroupRequest::SyncGroup(request)));
            }
            Phase::Waiting(reply_to) => match scenario.mail.remove(&reply_to) {
                Some(GroupResponse::JoinGroup(response)) => self.hear_join(&response, &scenario.image),
                Some(GroupResponse::SyncGroup(response)) if self.accepts(ErrorCode::from_code(response.error_code)) => {
                    let assigned = Assignment::decode(&response.assignment, &scenario.image).unwrap().partitions;
                    self.phase = if self.owned.is_subset(&assigned) { Phase::Reading } else { Phase::MustJoin };
                    self.owned = assigned;
                }
                _ => {}
            },
            Phase::Reading => _ = self.accepts(self.heartbeat(scenario)),
        }
    }

    /// Takes steps until it has been told its generation, and is to ask for its assignment.
    pub fn join(&mut self, scenario: &mut Scenario) {
        self.phase = Phase::MustJoin;
        for _ in 0..8 {
            self.step(scenario);
            scenario.advance(0);
            if matches!(self.phase, Phase::MustSync(_)) {
                return;
            }
        }
        panic!("{self:?} has not joined");
    }

    pub fn sync(&mut self, scenario: &mut Scenario) {
        assert!(matches!(self.phase, Phase::MustSync(_)));
        (0..2).for_each(|_| self.step(scenario));
    }

    fn hear_join(&mut self, response: &JoinGroupResponse, image: &Image) {
        let error = ErrorCode::from_code(response.error_code);
        if matches!(error, ErrorCode::None | ErrorCode::MemberIdRequired) {
            self.id = response.member_id.to_string();
        }
        if self.accepts(error) {
            self.generation = response.generation_id;
            self.phase = Phase::MustSync(assign(response, image));
        }
    }

    fn accepts(&mut self, error: ErrorCode) -> bool {
        match error {
            ErrorCode::None => return true,
            ErrorCode::MemberIdRequired | ErrorCode::RebalanceInProgress => {}
            ErrorCode::IllegalGeneration => self.owned.clear(),
            ErrorCode::UnknownMemberId | ErrorCode::FencedInstanceId => (self.id, self.owned) = Default::default(),
            error => panic!("{self:?} is told {error}"),
        }
        self.phase = Phase::MustJoin;
        false
    }
}

pub fn protocol(name: &str, metadata: Bytes) -> JoinGroupRequestProtocol {
    JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(metadata)
}

/// A leader deals the partitions in turn, and holds back those that another member still has.
fn assign(response: &JoinGroupResponse, image: &Image) -> Vec<SyncGroupRequestAssignment> {
    let (members, topic) = (&response.members, image.topic("t").expect("it exists"));
    let owned: Vec<_> = members.iter().map(|it| Subscription::decode(&it.metadata, image).unwrap().owned).collect();
    let assignments = members.iter().enumerate().map(|(turn, member)| {
        let share = (0..topic.partition_count()).skip(turn).step_by(members.len());
        let share = share.map(|index| PartitionId { topic: topic.id(), index });
        let free = share.filter(|it| owned[turn].contains(it) || !owned.iter().any(|other| other.contains(it)));
        SyncGroupRequestAssignment::default()
            .with_member_id(member.member_id.clone())
            .with_assignment(encode_assignment(&member.metadata, free, image))
    });
    assignments.collect()
}

impl Scenario {
    /// The topic `t` has four partitions, and a classic group does not wait for more members.
    pub fn for_migration() -> Self {
        let mut scenario = Self::with_topics(&[("t", 4)]);
        scenario.groups.config.classic_initial_rebalance_delay = Duration::ZERO;
        scenario
    }

    /// Everyone does as they are told until the group is stable. No partition may have two owners meanwhile.
    pub fn settle_both(&mut self, classic: &mut [&mut ClassicClient], modern: &mut [&mut Client]) {
        for _ in 0..30 {
            for client in classic.iter_mut() {
                client.step(self);
            }
            for client in modern.iter_mut() {
                self.beat(client);
                client.revoke();
            }
            self.advance(0);
            count_owned(classic.iter().map(|it| &it.owned).chain(modern.iter().map(|it| &it.owned)));
        }
        assert_eq!(self.groups.groups[GROUP].state_name(), "Stable");
    }
}

/// How many partitions have an owner. None may have two.
pub fn count_owned<'a>(owners: impl Iterator<Item = &'a BTreeSet<PartitionId>>) -> usize {
    let mut seen = BTreeSet::new();
    owners.flatten().for_each(|partition| assert!(seen.insert(partition), "{partition:?} has two owners"));
    seen.len()
}

/// A stable consumer group in which a classic member and the other kind, `a`, have two partitions each.
pub fn mixed_group(mut classic: ClassicClient, mut a: Client) -> (Scenario, ClassicClient, Client) {
    let mut scenario = Scenario::for_migration();
    scenario.beat(&mut a);
    scenario.settle_both(&mut [&mut classic], &mut [&mut a]);
    assert_eq!((classic.owned.len(), a.owned.len()), (2, 2));
    (scenario, classic, a)
}
