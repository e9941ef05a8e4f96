//! A member's place in the group, under either protocol.

mod classic;
mod consumer;

use std::collections::BTreeMap;
use std::rc::Rc;

use ringmill_net::client::requests::text;
use ringmill_wire::{BrokerId, ErrorCode, LeaderEpoch, Offset, StrBytes};

use super::offsets::owner;
use super::{expect_retriable, new_client};
use crate::campaign::moments::State;
use crate::campaign::plan::{GroupPlan, GroupProtocol};
use crate::campaign::run::Run;
use crate::harness::{ClusterClient, Committer, Target};

pub(super) struct Seat {
    run: Rc<Run>,
    pub(super) client: ClusterClient,
    protocol: GroupProtocol,
    /// Its generation is -1 while it has to join.
    pub(super) committer: Committer,
    /// Its partitions, and the committed offset of each if it knows that.
    pub(super) owned: BTreeMap<i32, Option<Offset>>,
    /// Whether its last attempt succeeded.
    is_confirmed: bool,
    /// Its generation and the coordinator's epoch, at the last success.
    last_success: Option<(i32, LeaderEpoch)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Confirmed,
    Unsure,
    /// Another member has its instance id.
    Replaced,
}

/// `None` if no answer came.
type Attempt = Option<Result<(), ErrorCode>>;

impl Seat {
    pub(super) fn new(run: &Rc<Run>, plan: &GroupPlan, id: u64) -> Self {
        let protocol = run.world.choose(&plan.protocols);
        let member_id = match protocol {
            GroupProtocol::Classic => StrBytes::new(),
            GroupProtocol::Consumer => text(&format!("member-{}", run.tick())),
        };
        let instance_id = plan.is_static.then(|| text(&format!("instance-{id}")));
        let committer = Committer { member_id, instance_id, ..Committer::outside(run.workers.name) };
        let (client, owned) = (new_client(run), BTreeMap::new());
        Self { run: run.clone(), client, protocol, committer, owned, is_confirmed: false, last_success: None }
    }

    /// Sends a heartbeat, or joins, and does as it is told.
    pub(super) async fn keep_up(&mut self) -> Standing {
        use ErrorCode::*;
        let attempt = match self.protocol {
            GroupProtocol::Classic => self.keep_up_classically().await,
            GroupProtocol::Consumer => self.send_consumer_heartbeat().await,
        };
        tracing::info!("{:?} {:?} owns {:?} after {attempt:?}", self.protocol, self.committer, self.owned);
        self.is_confirmed = attempt == Some(Ok(()));
        match attempt {
            Some(Ok(())) => {
                self.confirm();
                return Standing::Confirmed;
            }
            Some(Err(FencedInstanceId)) => {
                self.run.moments.note(State::MemberExpelled, BrokerId::NONE);
                return Standing::Replaced;
            }
            Some(Err(UnknownMemberId | FencedMemberEpoch)) => self.start_over(),
            Some(Err(GroupIdNotFound | InconsistentGroupProtocol))
                if self.may_change_protocol() || !self.run.is_lossless() =>
            {
                self.start_over()
            }
            Some(Err(RebalanceInProgress | IllegalGeneration | UnreleasedInstanceId)) => self.release(),
            Some(Err(code)) => expect_retriable("a member", code),
            Option::None => {}
        }
        Standing::Unsure
    }

    /// A static member that will be back keeps its place.
    pub(super) async fn leave(&mut self, is_for_good: bool) {
        let will_be_back = self.committer.instance_id.is_some() && !is_for_good;
        match self.protocol {
            GroupProtocol::Classic if will_be_back => {}
            GroupProtocol::Classic => self.leave_classically().await,
            GroupProtocol::Consumer => self.leave_as_consumer(will_be_back).await,
        }
    }

    fn confirm(&mut self) {
        let (generation, epoch) = (self.committer.generation, self.run.leader_epoch_of(self.run.offsets_log()));
        if self.last_success.is_some_and(|last| last.0 == generation && last.1 < epoch) {
            self.run.moments.note(State::MemberSurvivedFailover, BrokerId::NONE);
        }
        self.last_success = Some((generation, epoch));
    }

    /// Takes the partitions of an assignment, and gives up all others.
    fn take(&mut self, generation: i32, partitions: &[i32], rebalance: Option<State>) {
        let run = self.run.clone();
        self.committer.generation = generation;
        self.owned = partitions.iter().map(|index| (*index, self.owned.get(index).copied().flatten())).collect();
        // An empty group that changes its protocol counts its generations afresh.
        if let Some(owner) = owner(&self.committer).filter(|_| !self.may_change_protocol()) {
            let claims = partitions.iter().map(|index| (owner.clone(), *index, run.tick()));
            run.workers.history.borrow_mut().claims.extend(claims);
        }
        if let Some((state, node)) = rebalance.zip(run.leader_of(run.offsets_log())) {
            run.moments.note(state, node);
        }
    }

    fn release(&mut self) {
        (self.committer.generation, self.owned) = (-1, BTreeMap::new());
    }

    fn start_over(&mut self) {
        if self.committer.generation >= 0 {
            self.run.moments.note(State::MemberExpelled, BrokerId::NONE);
        }
        if self.protocol == GroupProtocol::Classic {
            self.committer.member_id = StrBytes::new();
        }
        self.release();
    }

    fn may_change_protocol(&self) -> bool {
        self.run.plan.group.as_ref().is_some_and(|group| group.protocols.len() > 1)
    }

    fn target(&self) -> Target<'static> {
        Target::Coordinator(self.run.workers.name)
    }

    fn timeout_ms(&self) -> i32 {
        self.run.plan.member_timeout().as_millis() as i32
    }
}
