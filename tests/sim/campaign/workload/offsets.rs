//! A group's offsets in the plain topic, with one client that commits them from outside and one that reads them back.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use ringmill_net::client::requests::text;
use ringmill_wire::{BrokerId, ErrorCode, Offset};

use super::{expect_retriable, new_client, rest};
use crate::campaign::history::{CommitAnswer, GroupHistory, OffsetCommit, OffsetRead, Owner, Tick};
use crate::campaign::moments::State;
use crate::campaign::run::Run;
use crate::harness::{
    Client, ClusterClient, Committer, OffsetQuestion, Position, Target, Transactional, is_retriable, millis,
};

pub struct Group {
    pub name: &'static str,
    pub history: RefCell<GroupHistory>,
    /// The partitions that a member has worked on since the cluster healed.
    pub(super) resumed: RefCell<BTreeSet<i32>>,
}

/// An offset to commit.
#[derive(Clone, Copy)]
pub(super) struct Progress<'a> {
    pub(super) group: &'a Group,
    pub(super) committer: &'a Committer,
    pub(super) partition: i32,
    pub(super) offset: Offset,
}

/// Whether a commit was refused because its sender has lost its place in the group.
pub(super) fn is_zombie_refusal(code: ErrorCode) -> bool {
    use ErrorCode::*;
    matches!(
        code,
        IllegalGeneration
            | UnknownMemberId
            | FencedInstanceId
            | StaleMemberEpoch
            | RebalanceInProgress
            | GroupIdNotFound
    )
}

/// Who a member is, across the changes of a static member's id. `None` for anyone else.
pub(super) fn owner(committer: &Committer) -> Option<Owner> {
    let name = committer.instance_id.as_ref().unwrap_or(&committer.member_id).to_string();
    (committer.generation >= 0).then_some(Owner { name, generation: committer.generation })
}

impl Progress<'_> {
    /// Sends it once, in a transaction or outside any.
    pub(super) async fn try_commit(
        self,
        run: &Run,
        client: &mut ClusterClient,
        transaction: Option<(Tick, &Transactional)>,
    ) -> Option<Result<(), ErrorCode>> {
        let Self { group, committer, partition, offset: Offset(offset) } = self;
        let (serial, input, owner) = (run.tick(), run.plain(partition), owner(committer));
        let position = Position { partition, offset, metadata: text(&serial.to_string()) };
        let send = async |client: &mut Client| match transaction {
            Some((_, sender)) => sender.commit_offset(client, committer, &input.topic, &position).await,
            None => committer.commit(client, &input.topic, &position).await,
        };
        let result = client.attempt(Target::Coordinator(group.name), send).await;
        let answer = match result {
            Some(Ok(())) => CommitAnswer::Accepted(run.tick()),
            Some(Err(code)) if !is_retriable(code) => CommitAnswer::Refused,
            _ => CommitAnswer::Unknown,
        };
        if matches!(result, Some(Err(code)) if is_zombie_refusal(code)) {
            assert!(owner.is_some(), "an offset from outside a group with no members was refused with {result:?}");
            run.moments.note(State::ZombieCommitRefused, BrokerId::NONE);
        }
        let commit =
            OffsetCommit { partition, offset, owner, transaction: transaction.map(|(begun, _)| begun), answer };
        tracing::info!("{serial}: {commit:?} for {}", group.name);
        group.history.borrow_mut().commits.insert(serial, commit);
        result
    }
}

impl Group {
    pub fn new(name: &'static str) -> Self {
        Self { name, history: GroupHistory { name, ..GroupHistory::default() }.into(), resumed: RefCell::default() }
    }

    /// Where a consumer of the partition is to begin.
    pub async fn try_read(
        &self,
        run: &Run,
        client: &mut ClusterClient,
        partition: i32,
        is_stable: bool,
    ) -> Option<Offset> {
        let (node, log, input) = (client.try_coordinator(self.name).await?, run.offsets_log(), run.plain(partition));
        let (asked, before) = (run.tick(), run.invariants.ledger(log, |ledger| ledger.epoch_of(node)));
        let question = OffsetQuestion { group: self.name, topic: &input.topic, partition, require_stable: is_stable };
        let version = run.world.pick(if is_stable { 7..10 } else { 5..10 }) as i16;
        match client.attempt(Target::Coordinator(self.name), async |client| question.ask(client, version).await).await?
        {
            Ok(Position { offset, metadata, .. }) => {
                let found = (offset != -1).then(|| (metadata.parse().unwrap(), offset));
                let read = OffsetRead { partition, found, is_stable, asked, answered: run.tick() };
                tracing::info!("{read:?} for {}", self.name);
                self.history.borrow_mut().reads.push(read);
                run.invariants.check(log, |ledger| ledger.check_loaded(node, before));
                return Some(Offset(offset.max(0)));
            }
            Err(ErrorCode::UnstableOffsetCommit) if is_stable => {
                run.moments.note(State::UnstableOffsetWithheld, node);
                self.history.borrow_mut().unstable_reads.push(asked);
                client.learn_coordinator(self.name, node);
            }
            Err(ErrorCode::CoordinatorLoadInProgress) => {
                run.moments.note(State::CoordinatorLoading, node);
                client.learn_coordinator(self.name, node);
            }
            Err(code) => expect_retriable("a read of a commit", code),
        }
        None
    }
}

pub(super) async fn commit(run: Rc<Run>) {
    let (group, mut client) = (&run.readers, new_client(&run));
    let committer = &Committer::outside(group.name);
    loop {
        let (offset, is_healed) = (Offset(run.tick() as i64), run.is_healed.get());
        match (Progress { group, committer, partition: 0, offset }).try_commit(&run, &mut client, None).await {
            Some(Ok(())) if is_healed => return,
            Some(Err(code)) => expect_retriable("a commit", code),
            _ => {}
        }
        if let Some(elected) = rest(&run, run.offsets_log(), run.plan.session_timeout).await {
            client.learn_coordinator(group.name, elected);
        }
    }
}

pub(super) async fn read(run: Rc<Run>) {
    let (group, mut client) = (&run.readers, new_client(&run));
    loop {
        let is_healed = run.is_healed.get();
        if group.try_read(&run, &mut client, 0, !run.world.one_in(4)).await.is_some() && is_healed {
            return;
        }
        // At times it stays with a coordinator that has been deposed.
        let elected = rest(&run, run.offsets_log(), run.plan.session_timeout).await;
        if let Some(elected) = elected.filter(|_| !run.world.one_in(3)) {
            client.learn_coordinator(group.name, elected);
            run.world.sleep(run.world.pick_time(millis(run.world.choose(&[0, 5])))).await;
        }
    }
}
