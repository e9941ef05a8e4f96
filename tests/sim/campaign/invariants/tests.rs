//! A partition's invariants accept a sound story, and refuse each unsound turn of it.

use ringmill_cluster::{BrokerEpoch, Partition, PartitionEpoch, Slot};
use ringmill_shard::{ReplicaRole, ReplicaView};
use ringmill_wire::{BrokerId, LeaderEpoch, Offset, PartitionId, TopicId};

use super::{Ledger, Verdict};

/// Three replicas with a minimum ISR of two.
struct Story {
    ledger: Ledger,
    metadata: Partition,
    broker_epochs: [i64; 4],
}

fn ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

impl Story {
    /// Node 1 leads, has written three records, and has committed the two that node 2 holds. Node 3 is out of the ISR.
    fn new() -> Self {
        let metadata = Partition::new(ids(&[1, 2, 3]), ids(&[1, 2]), 2, Slot(0));
        let ledger = Ledger::new("events-0".into(), &metadata, false, true);
        let mut story = Self { ledger, metadata, broker_epochs: [0; 4] };
        story.show(1, &[0, 0, 0], 0, &[]).unwrap();
        story.show(2, &[0, 0], 0, &[]).unwrap();
        story.show(1, &[0, 0, 0], 2, &[]).unwrap();
        story
    }

    fn change(&mut self, leader: i32, isr: &[i32], elr: &[i32]) -> Verdict {
        self.metadata.leader_epoch.0 += i32::from(self.metadata.leader.0 != leader);
        self.metadata.partition_epoch = PartitionEpoch(self.metadata.partition_epoch.0 + 1);
        (self.metadata.leader, self.metadata.isr, self.metadata.elr) = (BrokerId(leader), ids(isr), ids(elr));
        self.ledger.handle_metadata(&self.metadata, |node| BrokerEpoch(self.broker_epochs[node.0 as usize]))?;
        self.check_members()
    }

    /// `log` has the epoch of each record.
    fn show(&mut self, node: i32, log: &[i32], high_watermark: i64, proposed: &[i32]) -> Verdict {
        let Partition { leader, leader_epoch, partition_epoch, ref isr, .. } = self.metadata;
        let (leads, end) = (leader.0 == node, Offset(log.len() as i64));
        let mut epoch_starts: Vec<_> =
            log.iter().zip(0..).map(|(epoch, at)| (LeaderEpoch(*epoch), Offset(at))).collect();
        epoch_starts.dedup_by_key(|(epoch, _)| *epoch);
        let view = ReplicaView {
            id: PartitionId { topic: TopicId::ZERO, index: 0 },
            broker_epoch: BrokerEpoch(self.broker_epochs[node as usize]),
            role: if leads { ReplicaRole::Leader } else { ReplicaRole::Follower },
            leader_epoch,
            partition_epoch,
            start: Offset(0),
            end,
            durable_end: Offset(0),
            high_watermark: Offset(high_watermark),
            epoch_starts,
            maximal_isr: if leads { [isr.clone(), ids(proposed)].concat() } else { Vec::new() },
            may_commit: leads && isr.len() >= 2,
            syncs_first: false,
            is_failed: false,
        };
        self.ledger.handle_view(BrokerId(node), &view)?;
        self.check_members()
    }

    fn check_members(&self) -> Verdict {
        self.ledger.check_members(|node| Some(BrokerEpoch(self.broker_epochs[node.0 as usize])))
    }
}

#[track_caller]
fn refused(verdict: Verdict, reason: &str) {
    assert!(verdict.as_ref().is_err_and(|broken| broken.contains(reason)), "{verdict:?}");
}

#[test]
fn a_join_a_failover_and_a_truncation_pass() -> Verdict {
    let mut story = Story::new();
    story.show(3, &[0, 0], 2, &[])?;
    story.show(1, &[0, 0, 0], 2, &[3])?;
    story.change(1, &[1, 2, 3], &[])?;
    story.change(2, &[2, 3], &[])?;
    story.show(2, &[0, 0, 1], 0, &[])?;
    story.show(3, &[0, 0, 1], 2, &[])?;
    story.show(2, &[0, 0, 1], 3, &[])?;
    story.show(1, &[0, 0], 2, &[])
}

#[test]
fn a_member_of_the_isr_may_not_cut_committed_records() {
    refused(Story::new().show(2, &[], 0, &[]), "node 2 can be elected, and lacks the record at 0");
}

#[test]
fn no_follower_cuts_what_its_leader_has() {
    let mut story = Story::new();
    story.show(3, &[0, 0], 1, &[]).unwrap();
    refused(story.show(3, &[0], 1, &[]), "node 3 cuts the record at 1");
}

#[test]
fn a_commit_needs_every_member_and_the_minimum_isr() {
    refused(Story::new().show(1, &[0, 0, 0], 3, &[]), "which node 2 lacked");

    let mut story = Story::new();
    story.change(1, &[1], &[2]).unwrap();
    story.show(1, &[0, 0, 0], 2, &[]).unwrap();
    refused(story.show(1, &[0, 0, 0], 3, &[]), "below the minimum ISR");
}

#[test]
fn a_divergent_record_may_not_be_taken_for_committed() {
    let mut story = Story::new();
    story.show(3, &[0, 0], 2, &[]).unwrap();
    story.show(1, &[0, 0, 0], 2, &[3]).unwrap();
    story.change(1, &[1, 2, 3], &[]).unwrap();
    story.change(2, &[2, 3], &[]).unwrap();
    story.show(2, &[0, 0, 1], 0, &[]).unwrap();
    story.show(3, &[0, 0, 1], 2, &[]).unwrap();
    story.show(2, &[0, 0, 1], 3, &[]).unwrap();
    refused(story.show(1, &[0, 0, 0], 3, &[]), "not the committed one");
}

#[test]
fn a_follower_joins_only_once_this_start_of_it_has_caught_up() {
    let mut story = Story::new();
    story.show(3, &[0], 1, &[]).unwrap();
    refused(story.show(1, &[0, 0, 0], 2, &[3]), "before it has reached 2");

    let mut story = Story::new();
    story.show(3, &[0, 0], 2, &[]).unwrap();
    story.show(1, &[0, 0, 0], 2, &[3]).unwrap();
    story.broker_epochs[3] = 9;
    refused(story.change(1, &[1, 2, 3], &[]), "this start of it has not been proposed");
}

#[test]
fn a_leader_does_not_keep_its_epoch_across_a_restart() {
    let mut story = Story::new();
    story.broker_epochs[1] = 9;
    refused(story.show(1, &[0, 0, 0], 2, &[]), "again after a restart");
}

#[test]
fn a_new_leader_tells_clients_nothing_below_its_epochs_start() {
    let mut story = Story::new();
    story.change(2, &[2], &[1]).unwrap();
    story.show(2, &[0, 0], 0, &[]).unwrap();
    refused(story.ledger.check_latest(BrokerId(2), LeaderEpoch(1), Offset(0)), "below its epoch's start");
    refused(story.ledger.check_loaded(BrokerId(2), LeaderEpoch(0)), "answers before");
    refused(story.ledger.check_fencing(BrokerId(2), LeaderEpoch(1), LeaderEpoch(0)), "served a request of epoch 0");
    refused(story.ledger.check_committed("a fetch", Offset(3)), "past what is committed");
}
