//! Offsets that are sent in transactions.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringmill_wire::messages::TxnOffsetCommitRequest;
use ringmill_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ringmill_wire::transaction::Outcome::{self, Abort, Commit};
use ringmill_wire::transaction::{Marker, Producer, Protocol};
use ringmill_wire::{ErrorCode, ProducerId};

use super::scenario::*;
use crate::groups::{GroupRequest, GroupResponse, Groups, OffsetFetch, text};
use crate::{Record, StateMachine};

const UNSTABLE: Result<i64, ErrorCode> = Err(ErrorCode::UnstableOffsetCommit);

pub(in crate::groups) fn offset_in_transaction(
    producer: i64,
    topic: &str,
    index: i32,
    offset: i64,
) -> TxnOffsetCommitRequest {
    let partition =
        TxnOffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset);
    TxnOffsetCommitRequest::default().with_group_id(text(GROUP).into()).with_producer_id(producer.into()).with_topics(
        vec![TxnOffsetCommitRequestTopic::default().with_name(text(topic).into()).with_partitions(vec![partition])],
    )
}

#[derive(Clone, Debug)]
enum Entry {
    Record(Option<ProducerId>, Record),
    Marker(ProducerId, Outcome),
}

/// A scenario whose log knows of transactions.
struct Story {
    group: Scenario,
    log: Vec<Entry>,
}

impl Story {
    fn new() -> Self {
        Self { group: Scenario::new(), log: Vec::new() }
    }

    fn take_records(&mut self, producer: Option<ProducerId>) {
        self.log.extend(self.group.log.drain(..).map(|record| Entry::Record(producer, record)));
    }

    fn try_send(&mut self, request: TxnOffsetCommitRequest) -> ErrorCode {
        self.take_records(None);
        let producer = ProducerId(request.producer_id.0);
        let response = reply!(self.group, TxnOffsetCommit, self.group.send(3, GroupRequest::TxnOffsetCommit(request)));
        self.take_records(Some(producer));
        error(response.topics[0].partitions[0].error_code)
    }

    /// For partition 0 of `t`.
    fn send(&mut self, producer: i64, offset: i64) {
        assert_eq!(self.try_send(offset_in_transaction(producer, "t", 0, offset)), ErrorCode::None);
    }

    fn end(&mut self, producer: i64, outcome: Outcome) {
        self.take_records(None);
        let producer = Producer { id: ProducerId(producer), epoch: 0 };
        let marker = Marker { producer, outcome, coordinator_epoch: 0, protocol: Protocol::Explicit, serial: None };
        self.group.send(0, GroupRequest::EndTransaction(marker));
        self.log.push(Entry::Marker(producer.id, outcome));
    }

    fn stable_offset(&mut self, topic: &str) -> Result<i64, ErrorCode> {
        let request = GroupRequest::OffsetFetch(OffsetFetch { group: fetch(GROUP, topic, &[0]), require_stable: true });
        let answer = reply!(self.group, OffsetFetch, self.group.send(9, request)).topics.remove(0).partitions.remove(0);
        if answer.error_code == 0 {
            return Ok(answer.committed_offset);
        }
        assert_eq!(answer.committed_offset, -1);
        Err(error(answer.error_code))
    }

    /// What a fetch says of `t` without `require_stable`, and with it.
    fn seen(&mut self) -> (i64, Result<i64, ErrorCode>) {
        (self.group.offset(GROUP, "t"), self.stable_offset("t"))
    }

    fn replayed(&self, log: &[Entry]) -> Groups {
        let mut groups = self.group.replayed(&[]);
        for entry in log {
            match entry {
                Entry::Record(None, record) => groups.replay(&record.key, record.value.as_deref()).unwrap(),
                Entry::Record(Some(id), it) => groups.replay_in_transaction(*id, &it.key, it.value.as_deref()).unwrap(),
                Entry::Marker(id, outcome) => groups.replay_marker(*id, *outcome),
            }
        }
        groups
    }

    fn restart(&mut self) {
        self.take_records(None);
        self.group.serve_with(self.replayed(&self.log));
    }

    /// What became of a record. `None` while its transaction is open.
    fn fate(&self, place: usize) -> Option<Outcome> {
        let Entry::Record(Some(producer), _) = self.log[place] else { return Some(Commit) };
        self.log[place..].iter().find_map(|entry| match entry {
            Entry::Marker(id, outcome) if *id == producer => Some(*outcome),
            _ => None,
        })
    }

    /// Up to the first open transaction, only the last committed value of each key is left, and the markers.
    fn compacted(&self) -> Vec<Entry> {
        let stable = (0..self.log.len()).find(|place| self.fate(*place).is_none()).unwrap_or(self.log.len());
        let committed = (0..stable).filter_map(|place| match &self.log[place] {
            Entry::Record(_, record) if self.fate(place) == Some(Commit) => Some((&record.key, place)),
            _ => None,
        });
        let last: BTreeMap<_, _> = committed.collect();
        let kept = self.log.iter().enumerate().filter(|(place, entry)| match entry {
            Entry::Record(_, record) if *place < stable => {
                last.get(&record.key) == Some(place) && record.value.is_some()
            }
            _ => true,
        });
        kept.map(|(_, entry)| entry.clone()).collect()
    }
}

#[test]
fn an_offset_counts_from_its_commit_marker_and_is_unstable_until_either_marker() {
    for (outcome, offset) in [(Commit, 9), (Abort, 3)] {
        let mut story = Story::new();
        story.group.commit(GROUP, "t", 3);
        story.send(1, 9);
        story.end(2, Commit);
        assert_eq!((story.seen(), story.stable_offset("u")), ((3, UNSTABLE), Ok(-1)));
        story.restart();
        assert_eq!(story.seen(), (3, UNSTABLE));
        story.end(1, outcome);
        assert_eq!(story.seen(), (offset, Ok(offset)));
        story.end(1, Commit);
        story.restart();
        assert_eq!(story.seen(), (offset, Ok(offset)));
    }
}

#[test]
fn the_later_offset_wins_whichever_is_committed_last() {
    let mut story = Story::new();
    story.send(1, 10);
    story.group.commit(GROUP, "t", 20);
    assert_eq!(story.seen(), (20, UNSTABLE));
    story.end(1, Commit);
    assert_eq!(story.seen(), (20, Ok(20)));

    for (outcome, offset) in [(Commit, 40), (Abort, 30)] {
        story.send(1, 30);
        story.send(2, 40);
        story.end(2, outcome);
        story.end(1, Commit);
        assert_eq!(story.seen(), (offset, Ok(offset)));
    }
}

#[test]
fn a_deleted_group_offset_or_topic_is_not_revived_by_a_marker() {
    let deletions: [fn(&mut Story); 4] = [
        |story| assert_eq!(story.group.delete_group(GROUP), ErrorCode::None),
        |story| assert_eq!(story.group.delete_offset(GROUP, "t", 0), ErrorCode::None),
        |story| story.group.delete_topic("t"),
        |story| {
            story.group.delete_topic_unseen("t");
            story.group.create_topic("t");
            story.restart();
        },
    ];
    for delete in deletions {
        let mut story = Story::new();
        story.send(1, 9);
        delete(&mut story);
        assert_eq!(story.seen(), (-1, Ok(-1)));
        story.end(1, Commit);
        assert_eq!(story.seen(), (-1, Ok(-1)));
        story.restart();
        assert_eq!(story.seen(), (-1, Ok(-1)));
    }
}

#[test]
fn neither_a_partitions_offset_nor_its_group_expires_while_one_is_pending() {
    let mut story = Story::new();
    for topic in ["t", "u"] {
        story.group.commit(GROUP, topic, 3);
    }
    story.send(1, 9);
    story.group.advance(days(8));
    assert_eq!((story.seen(), story.group.offset(GROUP, "u")), ((3, UNSTABLE), -1));
    story.end(1, Abort);
    story.send(1, 9);
    story.group.delete_offset(GROUP, "t", 0);
    story.send(1, 9);
    story.group.advance(days(8));
    assert_eq!(story.group.list(&[], &[]), [GROUP]);
    story.end(1, Abort);
    story.group.advance(days(1));
    assert_eq!(story.group.list(&[], &[]), [""; 0]);
}

#[test]
fn a_producer_that_names_a_member_is_fenced_by_its_generation_and_its_instance() {
    let mut story = Story::new();
    let from = |member: &str, instance: Option<&str>, generation| {
        let request = offset_in_transaction(1, "t", 0, 9).with_member_id(text(member));
        request.with_group_instance_id(instance.map(text)).with_generation_id(generation)
    };
    assert_eq!(story.try_send(from("m", None, 1)), ErrorCode::IllegalGeneration);
    let [member] = story.group.form([instance("i")]);
    assert_eq!(story.try_send(from(&member, None, 2)), ErrorCode::IllegalGeneration);
    assert_eq!(story.try_send(from("m", None, 1)), ErrorCode::UnknownMemberId);
    assert_eq!(story.try_send(from("m", Some("i"), 1)), ErrorCode::FencedInstanceId);
    assert_eq!(story.seen(), (-1, Ok(-1)));
    assert_eq!(story.try_send(from(&member, Some("i"), 1)), ErrorCode::None);
    assert_eq!(story.try_send(from("", None, -1)), ErrorCode::None);

    story.group.join_now(5, consumer(&member));
    assert_eq!(story.group.commit_as(&member, 2, "t", 9), ErrorCode::RebalanceInProgress);
    assert_eq!(story.try_send(from(&member, None, 2)), ErrorCode::None);
}

#[test]
fn a_client_that_cannot_wait_for_a_load_is_told_that_there_is_no_coordinator() {
    let request = GroupRequest::TxnOffsetCommit(offset_in_transaction(1, "t", 0, 9));
    let codes = [1, 2].map(|version| match request.refusal(version, ErrorCode::CoordinatorLoadInProgress) {
        GroupResponse::TxnOffsetCommit(response) => error(response.topics[0].partitions[0].error_code),
        other => panic!("the refusal is {other:?}"),
    });
    assert_eq!(codes, [ErrorCode::CoordinatorNotAvailable, ErrorCode::CoordinatorLoadInProgress]);
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_log_gives_the_live_offsets_however_it_is_compacted(steps in prop::collection::vec((0..12u8, 0..6usize), 1..60)) {
        let mut story = Story::new();
        for (offset, (action, pick)) in (0..).zip(steps) {
            let (producer, topic) = (pick as i64 / 2, ["t", "u"][pick % 2]);
            match action {
                0..4 => _ = story.try_send(offset_in_transaction(producer, topic, 0, offset)),
                4..7 => story.end(producer, Commit),
                7 => story.end(producer, Abort),
                8 | 9 => _ = story.group.commit(GROUP, topic, offset),
                10 if pick == 0 => _ = story.group.delete_group(GROUP),
                10 => _ = story.group.delete_offset(GROUP, topic, 0),
                _ => story.restart(),
            }
            story.take_records(None);
            for log in [&story.log, &story.compacted()] {
                prop_assert_eq!(&story.group.groups.offsets, &story.replayed(log).offsets);
            }
        }
    }
}
