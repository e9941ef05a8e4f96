use std::time::Duration;

use ringmill_wire::{BrokerId, ClusterId, ErrorCode, LeaderEpoch, Offset, PartitionId, TopicId};

use super::*;
use crate::{BrokerEpoch, Partition, PartitionEpoch, Slot};

const ID: PartitionId = PartitionId { topic: TopicId::ZERO, index: 0 };
const EPOCH: i32 = 5;
const MAX_LAG: Duration = Duration::from_secs(30);

/// The epoch of each record, and where the log starts.
#[derive(Clone, Debug, PartialEq)]
struct Log(Vec<i32>, i64);

impl History for Log {
    fn start(&self) -> Offset {
        Offset(self.1)
    }

    fn end(&self) -> Offset {
        Offset(self.0.len() as i64)
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let end = self.0.partition_point(|written| *written <= epoch.0);
        Some((self.0[..end].last().map_or(epoch, |found| LeaderEpoch(*found)), Offset(end as i64)))
    }
}

impl Log {
    fn position(&self) -> Position {
        let last = self.0.last().filter(|_| self.start() < self.end());
        Position {
            leader_epoch: LeaderEpoch(EPOCH),
            start: self.start(),
            end: self.end(),
            last_epoch: last.map_or(LeaderEpoch::NONE, |epoch| LeaderEpoch(*epoch)),
            durable: Offset(0),
            cleaned: Offset(0),
            probe: 0,
            fetches: true,
            max_bytes: u32::MAX,
            lacks_room: false,
        }
    }
}

/// Broker 1 leads, and 2 and 3 follow.
struct Scenario {
    state: Partition,
    log: Log,
    leader: Leader,
}

impl Scenario {
    fn new(isr: &[i32], min_isr: u32, records: &[i32]) -> Self {
        let state = Partition {
            replicas: ids(&[1, 2, 3]),
            isr: ids(isr),
            elr: Vec::new(),
            last_known: Vec::new(),
            offline: Vec::new(),
            leader: BrokerId(1),
            leader_epoch: LeaderEpoch(EPOCH),
            partition_epoch: PartitionEpoch(9),
            min_isr,
            slot: Slot(0),
            heir: None,
            reassignment: None,
        };
        let (log, zero) = (Log(records.to_vec(), 0), Offset(0));
        let start = LeaderStart {
            log_end: log.end(),
            durable_end: zero,
            high_watermark: zero,
            clean_limit: zero,
            syncs_first: false,
        };
        Self { leader: Leader::new(ID, &state, start), state, log }
    }

    fn produce(&mut self) {
        self.log.0.push(EPOCH);
        self.leader.handle_append(self.log.end());
    }

    /// A follower has the first `end` records.
    fn reach(&mut self, follower: i32, end: usize) {
        self.report(follower, Log(self.log.0[..end].to_vec(), 0).position());
    }

    fn report(&mut self, follower: i32, position: Position) -> bool {
        self.leader.handle_position(BrokerId(follower), BrokerEpoch(7), position, &self.log)
    }

    fn commit_isr(&mut self, isr: &[i32]) {
        self.state.isr = ids(isr);
        self.state.partition_epoch.0 += 1;
        self.leader.handle_metadata(&self.state);
    }

    fn grows(&mut self) -> bool {
        self.leader.consider_growing(self.log.start(), |_, epoch| epoch == BrokerEpoch(7))
    }

    fn shrinks_at(&mut self, seconds: u64) -> bool {
        self.leader.consider_shrinking(Duration::from_secs(seconds), MAX_LAG, self.log.start())
    }

    fn committed(&self) -> i64 {
        self.leader.high_watermark().0
    }

    /// Broker 2 follows until it is owed nothing, and gives the steps that it took.
    fn catch_up(&mut self, follower: &mut Follower, log: &mut Log) -> Vec<Step> {
        let mut steps = Vec::new();
        loop {
            let fetches = follower.take_fetch();
            self.report(2, Position { fetches, probe: follower.probe(), ..log.position() });
            let Some(owed) = self.leader.owed(BrokerId(2), self.log.start()) else { return steps };
            let reply = match owed {
                Owed::Records(_) => Reply::Records(1),
                Owed::Diverged(epoch, end) => Reply::Diverged(epoch, end),
                Owed::Restart => Reply::Restart,
                Owed::Marks | Owed::IdleMarks => Reply::Marks,
            };
            let marks = self.leader.answer(BrokerId(2), owed, self.log.start());
            let step = follower.handle_answer(&Answer { id: ID, leader_epoch: LeaderEpoch(EPOCH), marks, reply }, log);
            match step {
                Step::Wait | Step::Report => continue,
                Step::Append => log.0.extend(&self.log.0[log.0.len()..]),
                Step::Truncate(end) => log.0.truncate(end.0 as usize),
                Step::Restart(start) => *log = Log(self.log.0[..start.0 as usize].to_vec(), start.0),
            }
            if step == Step::Append {
                follower.handle_log_change(log)
            } else {
                follower.handle_cut(log)
            }
            steps.push(step);
        }
    }
}

fn ids(numbers: &[i32]) -> Vec<BrokerId> {
    numbers.iter().copied().map(BrokerId).collect()
}

fn follower() -> Follower {
    Follower::new(LeaderEpoch(EPOCH), Offset(0), Offset(0))
}

#[test]
fn a_write_commits_when_the_whole_isr_has_it() {
    let mut cluster = Scenario::new(&[1, 2, 3], 2, &[]);
    cluster.produce();
    cluster.reach(2, 1);
    assert_eq!(cluster.committed(), 0);
    cluster.reach(3, 1);
    assert_eq!(cluster.committed(), 1);
}

#[test]
fn nothing_commits_below_the_minimum_even_with_a_follower_proposed() {
    let mut cluster = Scenario::new(&[1], 2, &[]);
    assert_eq!(cluster.leader.check_min_isr(), Err(ErrorCode::NotEnoughReplicas));
    cluster.produce();
    cluster.reach(2, 1);
    assert!(cluster.grows());
    assert_eq!((cluster.committed(), cluster.leader.stored_end()), (0, Offset(1)));
    cluster.commit_isr(&[1, 2]);
    assert_eq!(cluster.committed(), 1);
}

#[test]
fn a_proposed_shrink_commits_nothing() {
    let mut cluster = Scenario::new(&[1, 2, 3], 2, &[]);
    cluster.reach(3, 0);
    cluster.produce();
    cluster.reach(2, 1);
    assert!(!cluster.shrinks_at(0) && !cluster.shrinks_at(30) && cluster.shrinks_at(31));
    assert_eq!(cluster.leader.proposal().unwrap().isr, ids(&[1, 2]));
    cluster.reach(2, 1);
    assert_eq!(cluster.committed(), 0);
    cluster.commit_isr(&[1, 2]);
    assert_eq!((cluster.committed(), cluster.leader.proposal()), (1, None));
}

#[test]
fn a_follower_that_is_always_a_little_behind_stays_in_sync_and_a_silent_one_does_not() {
    let mut cluster = Scenario::new(&[1, 2, 3], 2, &[]);
    for second in 0..=31 {
        cluster.produce();
        cluster.reach(2, second);
        assert_eq!(cluster.shrinks_at(second as u64), second == 31);
    }
    assert_eq!(cluster.leader.proposal().unwrap().isr, ids(&[1, 2]));
}

#[test]
fn a_leader_rests_only_while_its_isr_has_everything_and_the_rest_counts_against_nobody() {
    let mut cluster = Scenario::new(&[1, 2, 3], 2, &[]);
    cluster.produce();
    cluster.reach(2, 1);
    assert!(!cluster.shrinks_at(0) && !cluster.leader.try_rest(Offset(0)));
    cluster.reach(3, 1);
    assert!(cluster.leader.try_rest(Offset(0)));

    cluster.reach(3, 0);
    assert_eq!([1000, 1030, 1031].map(|second| cluster.shrinks_at(second)), [false, false, true]);
}

#[test]
fn a_proposed_follower_holds_the_mark_back_until_the_metadata_changes() {
    let mut cluster = Scenario::new(&[1], 1, &[]);
    cluster.reach(2, 0);
    assert!(cluster.grows());
    cluster.produce();
    cluster.leader.handle_metadata(&cluster.state);
    assert_eq!(cluster.committed(), 0);
    cluster.commit_isr(&[1]);
    assert_eq!(cluster.committed(), 1);
}

#[test]
fn a_follower_joins_only_at_the_epoch_start_and_under_its_current_broker_epoch() {
    let mut cluster = Scenario::new(&[1, 3], 2, &[4, 4]);
    cluster.reach(2, 1);
    assert!(!cluster.grows(), "it has reached only the stale high watermark");
    cluster.reach(2, 2);
    assert!(!cluster.leader.consider_growing(Offset(0), |_, epoch| epoch == BrokerEpoch(8)));
    assert!(cluster.grows());
    assert_eq!(cluster.leader.proposal().unwrap().added, [(BrokerId(2), BrokerEpoch(7))]);
}

#[test]
fn a_follower_that_was_dropped_rejoins_only_on_what_it_says_afterwards() {
    let mut cluster = Scenario::new(&[1, 2], 2, &[]);
    let (mut follower, mut log) = (follower(), Log(Vec::new(), 0));
    cluster.catch_up(&mut follower, &mut log);
    cluster.commit_isr(&[1]);
    assert!(!cluster.grows(), "its old position is at the high watermark, which stands still");
    cluster.catch_up(&mut follower, &mut log);
    assert!(cluster.grows());
}

#[test]
fn a_log_with_no_batch_to_compare_is_kept_only_if_the_metadata_vouches_for_it() {
    for (isr, expected) in [(&[1, 2][..], &[Step::Append][..]), (&[1], &[Step::Restart(Offset(0)), Step::Append])] {
        let mut cluster = Scenario::new(isr, 1, &[1, 1, 1]);
        assert_eq!(cluster.catch_up(&mut follower(), &mut Log(vec![1, 1], 2)), expected);
    }
}

#[test]
fn a_follower_that_has_deleted_more_than_its_leader_is_never_cut_below_what_they_share() {
    let mut cluster = Scenario::new(&[1, 2], 1, &[1, 1, 3]);
    let steps = cluster.catch_up(&mut follower(), &mut Log(vec![1, 1, 2], 2));
    assert_eq!(steps, [Step::Restart(Offset(2)), Step::Append]);
}

#[test]
fn the_latest_offset_is_not_told_before_the_epoch_start_is_committed() {
    let mut cluster = Scenario::new(&[1, 2], 2, &[4]);
    assert_eq!(cluster.leader.check_latest_offset(), Err(ErrorCode::OffsetNotAvailable));
    cluster.reach(2, 1);
    assert_eq!(cluster.leader.check_latest_offset(), Ok(()));
}

#[test]
fn a_position_that_diverges_or_is_of_another_epoch_counts_for_nothing() {
    let mut cluster = Scenario::new(&[1, 2], 2, &[1, 3]);
    assert!(!cluster.report(2, Position { leader_epoch: LeaderEpoch(4), ..cluster.log.position() }));
    assert!(cluster.report(2, Log(vec![1, 2], 0).position()));
    assert_eq!(cluster.committed(), 0);
}

#[test]
fn logs_that_led_in_turn_are_cut_back_epoch_by_epoch() {
    let mut cluster = Scenario::new(&[1], 1, &[0, 2, 2, 2, 4]);
    let (mut follower, mut log) = (follower(), Log(vec![0, 0, 1, 3, 3, 3], 0));
    let steps = cluster.catch_up(&mut follower, &mut log);
    assert_eq!(steps, [Step::Truncate(Offset(3)), Step::Truncate(Offset(1)), Step::Append]);
    assert_eq!((log, follower.high_watermark()), (cluster.log, Offset(5)));
}

#[test]
fn a_follower_takes_no_high_watermark_from_an_answer_that_cuts_it() {
    let (mut follower, log) = (follower(), Log(vec![1, 2], 0));
    let marks = Watermarks { high_watermark: Offset(2), ..Watermarks::default() };
    let reply = Reply::Diverged(LeaderEpoch(1), Offset(1));
    follower.take_fetch();
    let answer = Answer { id: ID, leader_epoch: LeaderEpoch(EPOCH), marks, reply };
    assert_eq!(follower.handle_answer(&Answer { leader_epoch: LeaderEpoch(4), ..answer }, &log), Step::Wait);
    assert_eq!(follower.handle_answer(&answer, &log), Step::Truncate(Offset(1)));
    assert_eq!(follower.high_watermark(), Offset(0));
}

#[test]
fn a_follower_below_the_log_start_begins_again_there() {
    let mut cluster = Scenario::new(&[1], 1, &[1, 1, 1, 1]);
    cluster.log.1 = 3;
    let steps = cluster.catch_up(&mut follower(), &mut Log(vec![1], 0));
    assert_eq!(steps, [Step::Restart(Offset(3)), Step::Append]);
}

#[test]
fn tombstones_wait_for_every_replica_and_one_that_missed_them_is_copied_afresh() {
    let mut cluster = Scenario::new(&[1, 2], 1, &[1, 1, 1, 1]);
    let cleaned = Position { cleaned: Offset(3), fetches: false, ..cluster.log.position() };
    cluster.report(2, cleaned);
    cluster.leader.handle_cleaned(Offset(4));
    assert_eq!(cluster.leader.clean_limit(), Offset(0));
    cluster.report(3, cleaned);
    cluster.leader.handle_cleaned(Offset(4));
    assert_eq!(cluster.leader.clean_limit(), Offset(3));

    let steps = cluster.catch_up(&mut follower(), &mut Log(vec![1], 0));
    assert_eq!(steps, [Step::Restart(Offset(0)), Step::Append]);
}

#[test]
fn with_syncs_first_the_mark_follows_the_slowest_sync() {
    let mut cluster = Scenario::new(&[1, 2], 2, &[]);
    cluster.leader.handle_sync_mode(true);
    cluster.produce();
    cluster.produce();
    cluster.reach(2, 2);
    cluster.leader.handle_sync(Offset(2));
    assert_eq!((cluster.committed(), cluster.leader.stored_end()), (0, Offset(2)));
    cluster.report(2, Position { durable: Offset(1), ..cluster.log.position() });
    assert_eq!(cluster.committed(), 1);
    cluster.leader.handle_sync_mode(false);
    assert_eq!(cluster.committed(), 2);
}

#[test]
fn leadership_is_confirmed_only_by_an_echo_that_follows_the_question() {
    let mut cluster = Scenario::new(&[1, 2], 2, &[]);
    let (mut follower, mut log) = (follower(), Log(Vec::new(), 0));
    cluster.catch_up(&mut follower, &mut log);
    let probe = cluster.leader.start_probe();
    assert!(!cluster.leader.is_confirmed(probe));
    cluster.catch_up(&mut follower, &mut log);
    assert!(cluster.leader.is_confirmed(probe));
    cluster.commit_isr(&[1]);
    assert!(!cluster.leader.is_confirmed(probe), "an eligible replica outside the ISR could lead by now");
}

#[test]
fn a_handover_holds_appends_only_while_another_replica_can_take_over() {
    let mut cluster = Scenario::new(&[1, 2], 1, &[]);
    cluster.produce();
    cluster.leader.hand_over(|_| true);
    assert!(cluster.leader.holds_appends() && !cluster.leader.is_fully_replicated());
    cluster.reach(2, 1);
    assert!(cluster.leader.is_fully_replicated());
    cluster.commit_isr(&[1]);
    assert!(!cluster.leader.holds_appends() && !cluster.grows());
}

#[test]
fn a_handover_waits_for_an_eligible_replica_that_is_back_though_outside_the_isr() {
    let mut cluster = Scenario::new(&[1, 2], 2, &[]);
    cluster.state.elr = ids(&[2]);
    cluster.commit_isr(&[1]);
    cluster.produce();
    cluster.leader.hand_over(|_| false);
    assert!(!cluster.leader.holds_appends());
    cluster.leader.hand_over(|_| true);
    assert!(cluster.leader.holds_appends() && !cluster.leader.is_fully_replicated());
    cluster.reach(2, 1);
    assert!(cluster.leader.is_fully_replicated());
}

#[test]
fn a_follower_that_has_every_record_and_echoes_no_probe_lags() {
    let mut cluster = Scenario::new(&[1, 2], 1, &[]);
    cluster.reach(2, 0);
    assert!(!cluster.shrinks_at(0) && !cluster.shrinks_at(100));
    cluster.leader.start_probe();
    assert!(!cluster.shrinks_at(101) && cluster.shrinks_at(132));
}

#[test]
fn a_new_log_start_holds_only_once_nobody_who_lacks_it_can_be_elected() {
    let mut cluster = Scenario::new(&[1], 2, &[1, 1]);
    cluster.log.1 = 1;
    assert!(!cluster.leader.has_replicated_start(Offset(1)), "an eligible replica may lack it");
    cluster.reach(2, 2);
    assert!(!cluster.grows());
    cluster.report(2, cluster.log.position());
    assert!(cluster.grows());
    cluster.commit_isr(&[1, 2]);
    assert!(cluster.leader.has_replicated_start(Offset(1)));
}

#[test]
fn version_0_keeps_its_bytes_and_a_later_one_is_refused() {
    let marks =
        Watermarks { start: Offset(1), high_watermark: Offset(2), clean_limit: Offset(3), syncs_first: true, probe: 4 };
    let answer = Answer { id: ID, leader_epoch: LeaderEpoch(EPOCH), marks, reply: Reply::Records(6) };
    let mut frame = Vec::new();
    encode_frame(&[answer], 6, &mut frame);
    let long = |number: u64| number.to_be_bytes();
    let head: &[u8] = &[0, 0, 0, 73, 0, 0, 0, 0, 1];
    let parts = [head, &[0; 20], &[0, 0, 0, 5], &long(1), &long(2), &long(3), &[1], &long(4), &[1, 0, 0, 0, 6]];
    assert_eq!(frame, parts.concat());
    assert_eq!(decode_frame(&frame[4..]), Ok((vec![answer], 67)));
    assert!((4..frame.len()).all(|end| decode_frame::<Answer>(&frame[4..end]).is_err()));
    frame[4] = 1;
    assert!(decode_frame::<Answer>(&frame[4..]).is_err());
}

#[test]
fn a_greeting_is_known_only_when_whole_and_whatever_version_it_offers() {
    let greeting = Greeting {
        cluster: ClusterId::from_random(1),
        follower: BrokerId(2),
        follower_epoch: BrokerEpoch(3),
        follower_shard: 4,
        leader: BrokerId(5),
        leader_epoch: BrokerEpoch(6),
        leader_shard: 7,
    };
    let mut frame = greeting.encode();
    assert!((0..frame.len()).all(|end| Greeting::peek(&frame[..end]).is_none()));
    frame[8] = 9;
    assert_eq!(Greeting::peek(&frame), Some((greeting, 57)));
}

#[test]
fn a_leader_abdicates_only_while_its_heir_has_every_record() {
    let mut cluster = Scenario::new(&[1, 2, 3], 2, &[EPOCH]);
    cluster.leader.set_succession(Succession::Paused);
    assert!(!cluster.leader.holds_appends(), "no heir is named");

    cluster.state.heir = Some(BrokerId(2));
    cluster.commit_isr(&[1, 2, 3]);
    cluster.leader.set_succession(Succession::Abdicating);
    cluster.reach(3, 1);
    assert!(cluster.leader.holds_appends() && cluster.leader.proposal().is_none());
    cluster.reach(2, 1);
    assert!(cluster.leader.proposal().is_some_and(|proposal| proposal.abdicates && proposal.isr == ids(&[1, 2, 3])));

    cluster.state.heir = None;
    cluster.commit_isr(&[1, 3]);
    assert!(!cluster.leader.holds_appends() && cluster.leader.proposal().is_none());
}

#[test]
fn a_follower_with_a_full_disk_leaves_the_isr_as_soon_as_it_is_behind() {
    let mut cluster = Scenario::new(&[1, 2, 3], 3, &[EPOCH]);
    let full = Position { lacks_room: true, fetches: false, ..cluster.log.position() };
    cluster.report(3, full);
    assert!(!cluster.shrinks_at(0));
    cluster.produce();
    assert!(cluster.shrinks_at(0));
    cluster.commit_isr(&[1, 2]);
    cluster.report(3, Position { probe: u64::MAX, ..full });
    assert!(!cluster.grows());
}
