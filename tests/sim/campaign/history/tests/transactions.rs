//! A group that transforms one partition into another, in transactions.

use ringmill_wire::transaction::Producer;
use ringmill_wire::{ErrorCode, Offset, ProducerId};

use super::{acknowledged, anomaly, copy, poll, record};
use crate::campaign::history::Anomaly::{self, *};
use crate::campaign::history::{
    CommitAnswer, Disturbance, GroupHistory, Holder, NEVER, OffsetCommit, OffsetRead, Owner, PartitionHistory, Refusal,
    Sent, Tick, Transaction, TransactionHistory, check_alike, check_all, check_outputs,
};
use crate::harness::Reading;

/// The transaction that commits, and the one that aborts.
const FIRST: Tick = 10;
const SECOND: Tick = 30;
const HOLDER: Holder = Holder { id: 0, instance: 4, producer: Producer { id: ProducerId(7), epoch: 0 } };
const RIVAL: Holder = Holder { instance: 6, producer: Producer { epoch: 1, ..HOLDER.producer }, ..HOLDER };

/// The input has two records. Each transaction writes key `a` and commits an offset, for one of them. The output is:
///
/// | 0 | 1 | 2 | 3 |
/// |---|---|---|---|
/// | the first's value | commit | the second's tombstone | abort |
struct Story {
    input: PartitionHistory,
    output: PartitionHistory,
    group: GroupHistory,
    transactions: TransactionHistory,
}

fn owner(name: &str, generation: i32) -> Owner {
    Owner { name: name.into(), generation }
}

fn read(found: Option<(Tick, i64)>, is_stable: bool, asked: Tick) -> OffsetRead {
    OffsetRead { partition: 0, found, is_stable, asked, answered: asked + 1 }
}

fn refusal(transaction: Tick, code: ErrorCode) -> Refusal {
    let transaction = Some(transaction);
    Refusal { holder: HOLDER, transaction, code, at: 50, is_retry: false, may_have_timed_out: false }
}

/// Each record is a serial, an offset, a value and a transaction. One in a transaction is made from the next input.
fn partition(
    records: &[(Tick, i64, Option<&str>, Option<Tick>)],
    markers: &[i64],
    aborted: &[i64],
) -> PartitionHistory {
    let offsets = |numbers: &[i64]| numbers.iter().copied().map(Offset).collect();
    let mut reading = Reading { records: Vec::new(), markers: offsets(markers), aborted: offsets(aborted) };
    let mut history = PartitionHistory::default();
    for (&(serial, offset, value, transaction), place) in records.iter().zip(0..) {
        let (record, outcome) = (record(serial, offset, "a", value), acknowledged(offset, serial + 1));
        reading.records.push(record.clone());
        let input = transaction.map(|_| (0, Offset(place)));
        history.sends.insert(serial, Sent { record, producer: None, transaction, input, outcome });
    }
    PartitionHistory { polls: vec![poll(&reading, 4)], copies: vec![copy(&reading)], ..history }
}

impl Story {
    fn new() -> Self {
        let commit = |transaction: Tick, offset| {
            let (owner, answer) = (Some(owner("one", 1)), CommitAnswer::Accepted(transaction + 6));
            (transaction + 5, OffsetCommit { partition: 0, offset, owner, transaction: Some(transaction), answer })
        };
        let transaction = |commit_asked: Option<Tick>| Transaction {
            holder: HOLDER,
            commit_asked,
            is_commit_acknowledged: commit_asked.is_some(),
        };
        Self {
            input: partition(&[(1, 0, Some("x"), None), (3, 1, Some("y"), None)], &[], &[]),
            output: partition(&[(11, 0, Some("X"), Some(FIRST)), (31, 2, None, Some(SECOND))], &[1, 3], &[2]),
            group: GroupHistory {
                claims: vec![(owner("one", 1), 0, 5)],
                commits: [commit(FIRST, 1), commit(SECOND, 2)].into(),
                reads: vec![read(None, true, 8), read(Some((15, 1)), true, 90)],
                quiet_since: Some(80),
                unstable_reads: vec![17],
                ..GroupHistory::default()
            },
            transactions: TransactionHistory {
                transactions: [(FIRST, transaction(Some(20))), (SECOND, transaction(None))].into(),
                grants: vec![(HOLDER, 5)],
                successes: vec![(HOLDER, 11), (HOLDER, 31)],
                refusals: Vec::new(),
                disturbances: vec![Disturbance { id: 0, instance: 4, asked: 4, settled: 5 }],
            },
        }
    }

    fn transaction(&mut self, begun: Tick) -> &mut Transaction {
        self.transactions.transactions.get_mut(&begun).unwrap()
    }

    /// The rival asks for the id at `asked`, and has it at the next tick.
    fn take_over(&mut self, asked: Tick) {
        self.transactions.disturbances.push(Disturbance { id: 0, instance: RIVAL.instance, asked, settled: asked + 1 });
        self.transactions.grants.push((RIVAL, asked + 1));
    }

    /// Only these offsets of the output are left, and nobody has polled it.
    fn compact(&mut self, kept: &[i64]) {
        let reading = &mut self.output.copies[0].reading;
        reading.records.retain(|record| kept.contains(&record.offset.0));
        reading.markers.retain(|offset| kept.contains(&offset.0));
        (self.output.is_compacted, self.output.polls) = (true, Vec::new());
    }

    fn check(&self) -> Option<Anomaly> {
        anomaly(check_all(&[&self.input, &self.output], &[&self.group], &self.transactions))
    }
}

/// What is found in the story after `change`.
fn found(change: impl FnOnce(&mut Story)) -> Option<Anomaly> {
    let mut story = Story::new();
    change(&mut story);
    story.check()
}

#[test]
fn a_sound_story_passes_also_when_its_commit_was_never_answered() {
    assert_eq!(found(|_| {}), None);
    assert_eq!(found(|story| story.transaction(FIRST).is_commit_acknowledged = false), None);
}

#[test]
fn a_record_or_an_offset_of_an_aborted_transaction_is_an_aborted_read() {
    assert_eq!(found(|story| story.output.polls[0].reading.aborted.clear()), Some(AbortedRead));
    assert_eq!(found(|story| story.output.copies[0].reading.aborted.clear()), Some(AbortedRead));
    assert_eq!(found(|story| story.group.reads.push(read(Some((35, 2)), false, 95))), Some(AbortedRead));
    let uncommitted = |story: &mut Story| {
        story.output.polls[0].reading.aborted.clear();
        story.output.polls[0].stable_offset = None;
    };
    assert_eq!(found(uncommitted), None);
}

#[test]
fn nothing_shows_before_its_commit_is_asked_for_or_past_the_stable_offset() {
    assert_eq!(found(|story| story.output.polls[0].answered = 19), Some(OpenRead));
    assert_eq!(found(|story| story.group.reads.push(read(Some((15, 1)), false, 17))), Some(OpenRead));
    assert_eq!(found(|story| story.output.polls[0].stable_offset = Some(Offset(2))), Some(OpenRead));
    assert_eq!(found(|story| story.output.polls[0].stable_offset = Some(Offset(5))), Some(ReadPastHighWatermark));
}

#[test]
fn a_transaction_is_whole_across_replicas_and_with_its_offsets() {
    assert_eq!(found(|story| _ = story.output.copies[0].reading.aborted.insert(Offset(0))), Some(LostCommit));
    let unanswered = |change: fn(&mut Story)| {
        found(|story| {
            story.transaction(FIRST).is_commit_acknowledged = false;
            change(story);
        })
    };
    assert_eq!(unanswered(|story| _ = story.output.copies[0].reading.aborted.insert(Offset(0))), Some(TornTransaction));
    let only_the_offset = |story: &mut Story| {
        story.output.polls.clear();
        story.output.copies[0].reading.aborted.insert(Offset(0));
    };
    assert_eq!(unanswered(only_the_offset), Some(TornTransaction));
    assert_eq!(unanswered(|story| story.group.reads[1].found = None), Some(StaleRead));
}

#[test]
fn only_a_marker_fills_a_gap_and_never_at_a_record() {
    assert_eq!(found(|story| story.output.polls[0].reading.markers.clear()), Some(BrokenPoll));
    assert_eq!(found(|story| story.output.copies[0].reading.markers.clear()), Some(Lost));
    assert_eq!(found(|story| _ = story.output.copies[0].reading.markers.insert(Offset(2))), Some(InconsistentOffset));
}

#[test]
fn no_partition_and_no_offset_stays_unstable() {
    assert_eq!(found(|story| story.output.copies[0].unstable_from = Some(Offset(2))), Some(StuckStableOffset));
    assert_eq!(found(|story| story.group.unstable_reads.push(85)), Some(StuckStableOffset));
}

#[test]
fn a_fenced_producer_achieves_nothing() {
    assert_eq!(found(|story| story.take_over(40)), None);
    assert_eq!(found(|story| story.take_over(25)), Some(FencedSuccess));
    let commits_late = |story: &mut Story| {
        story.transactions.successes.clear();
        story.take_over(18);
    };
    assert_eq!(found(commits_late), Some(FencedSuccess));
    assert_eq!(found(|story| story.transactions.grants.push((Holder { instance: 6, ..HOLDER }, 60))), Some(TwoOwners));
}

#[test]
fn a_refusal_needs_a_timeout_a_rival_or_a_stray_request() {
    let refused = |change: fn(&mut Story)| {
        found(|story| {
            story.transactions.refusals.push(refusal(SECOND, ErrorCode::ProducerFenced));
            change(story);
        })
    };
    assert_eq!(refused(|_| {}), Some(GroundlessRefusal));
    assert_eq!(refused(|story| story.take_over(60)), Some(GroundlessRefusal));
    assert_eq!(refused(|story| story.take_over(40)), None);
    assert_eq!(refused(|story| story.transactions.refusals[0].may_have_timed_out = true), None);
    assert_eq!(refused(|story| story.transactions.disturbances[0].settled = NEVER), None);
}

#[test]
fn a_refused_commit_stands_only_if_its_retry_was_fenced() {
    let refused = |code, is_retry| {
        found(|story| {
            story.transaction(FIRST).is_commit_acknowledged = false;
            story.take_over(40);
            story.transactions.refusals.push(Refusal { is_retry, ..refusal(FIRST, code) });
        })
    };
    assert_eq!(refused(ErrorCode::ProducerFenced, true), None);
    assert_eq!(refused(ErrorCode::ProducerFenced, false), Some(RefusedCommit));
    assert_eq!(refused(ErrorCode::InvalidTxnState, true), Some(RefusedCommit));
}

#[test]
fn a_partition_has_one_owner_and_the_last_commits_nothing() {
    let claimed = |name, generation, at| found(|story| story.group.claims.push((owner(name, generation), 0, at)));
    assert_eq!((claimed("two", 2, 40), claimed("one", 2, 25)), (None, None));
    assert_eq!(claimed("two", 1, 40), Some(TwoOwners));
    assert_eq!(claimed("two", 2, 25), Some(StaleGeneration));
}

#[test]
fn only_a_stable_read_of_an_offset_must_know_every_transaction() {
    assert_eq!(found(|story| story.group.reads.push(read(None, false, 22))), None);
    assert_eq!(found(|story| story.group.reads.push(read(None, true, 17))), Some(StaleRead));
    assert_eq!(found(|story| story.group.reads[1].found = Some((15, 9))), Some(Unsent));
    assert_eq!(
        found(|story| story.group.commits.get_mut(&15).unwrap().answer = CommitAnswer::Refused),
        Some(RefusedWrite)
    );
}

#[test]
fn an_aborted_tombstone_deletes_nothing_and_a_committed_one_deletes_for_good() {
    let compacted = |commit_asked, is_commit_acknowledged, kept: &[i64]| {
        found(|story| {
            *story.transaction(SECOND) = Transaction { holder: HOLDER, commit_asked, is_commit_acknowledged };
            story.group = GroupHistory::default();
            story.compact(kept);
        })
    };
    assert_eq!((compacted(None, false, &[0]), compacted(None, false, &[])), (None, Some(WrongValueOfKey)));
    assert_eq!((compacted(Some(40), true, &[0]), compacted(Some(40), true, &[])), (Some(RevivedKey), None));
    assert_eq!((compacted(Some(40), false, &[0]), compacted(Some(40), false, &[])), (None, None));
}

#[test]
fn the_replicas_of_a_coordinator_show_the_same_values() {
    let beside_whole = |change: fn(&mut Story)| {
        let mut story = Story::new();
        change(&mut story);
        anomaly(check_alike(&[Story::new().output.copies, story.output.copies].concat()))
    };
    assert_eq!(beside_whole(|story| story.compact(&[0])), None);
    assert_eq!(beside_whole(|story| story.output.copies[0].reading.aborted.clear()), Some(WrongValueOfKey));
    assert_eq!(beside_whole(|story| story.output.copies[0].unstable_from = Some(Offset(2))), Some(StuckStableOffset));
}

#[test]
fn each_consumed_input_has_one_output() {
    let transformed = |change: fn(&mut Story)| {
        let mut story = Story::new();
        change(&mut story);
        anomaly(check_outputs(&[&story.input], &story.group, &story.output))
    };
    assert_eq!(transformed(|_| {}), None);
    assert_eq!(transformed(|story| story.group.reads[1].found = Some((35, 2))), Some(NotExactlyOnce));
    assert_eq!(transformed(|story| _ = story.input.copies[0].reading.aborted.insert(Offset(0))), Some(NotExactlyOnce));
    let twice = |story: &mut Story| {
        story.output.copies[0].reading.aborted.clear();
        story.output.sends.get_mut(&31).unwrap().input = Some((0, Offset(0)));
    };
    assert_eq!(transformed(twice), Some(NotExactlyOnce));
}
