//! A consumer that tails a partition, at its leader or at a follower, and now and then goes back.

use std::time::Duration;

use ringmill_net::client::requests;
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::{BrokerId, ErrorCode, LeaderEpoch, Offset};

use super::{Visitor, expect_retriable};
use crate::campaign::history::Polled;
use crate::campaign::moments::State;
use crate::campaign::plan::Plan;
use crate::harness::{Reading, waiting_fetch};

pub(super) struct Consumer {
    visitor: Visitor,
    rack: &'static str,
    reads_committed: bool,
    pub(super) position: Offset,
    /// The latest that it has heard of. It believes no metadata that is older.
    epoch: LeaderEpoch,
    follower: Option<BrokerId>,
    is_finished: bool,
}

pub(super) async fn consume(visitor: Visitor) {
    let (run, subject) = (visitor.run.clone(), visitor.subject.clone());
    let wait = visitor.client.timeout / 2;
    let mut consumer = Consumer::new(visitor, !run.world.one_in(4));
    while !subject.is_deleted.get() && !consumer.is_finished {
        if consumer.poll(if run.is_healed.get() { Duration::ZERO } else { wait }).await.is_none() {
            continue;
        }
        match run.world.pick(0..20) {
            _ if run.is_healed.get() => {}
            0 => consumer.position.0 = run.world.pick(0..consumer.position.0 as usize + 1) as i64,
            1 => consumer.follower = Some(consumer.visitor.any_replica()),
            2..8 => {}
            _ => consumer.visitor.rest(run.plan.pace * 3).await,
        }
    }
}

impl Consumer {
    pub(super) fn new(visitor: Visitor, reads_committed: bool) -> Self {
        let rack = if visitor.run.world.one_in(2) { Plan::any_rack(&visitor.run.world) } else { "" };
        let (position, epoch) = (Offset(0), LeaderEpoch(0));
        Self { visitor, rack, reads_committed, position, epoch, follower: None, is_finished: false }
    }

    /// To an offset that another consumer may have reached, under any leader so far.
    pub(super) fn seek(&mut self, position: Offset) {
        if std::mem::replace(&mut self.position, position) < position {
            self.epoch = self.visitor.run.leader_epoch_of(self.visitor.subject.id);
        }
    }

    /// The offsets of the records that it hands on. After a failure it backs off.
    pub(super) async fn poll(&mut self, wait: Duration) -> Option<Vec<Offset>> {
        let shown = self.fetch(wait).await;
        if shown.is_none() {
            self.follower = None;
            self.visitor.back_off().await;
        }
        shown
    }

    async fn fetch(&mut self, wait: Duration) -> Option<Vec<Offset>> {
        let (run, subject) = (self.visitor.run.clone(), self.visitor.subject.clone());
        let (topic, id, client) = (&subject.topic, subject.id, &mut self.visitor.client);
        let (leader, epoch) = client.try_leader(topic, id.index).await.filter(|(_, epoch)| *epoch >= self.epoch)?;
        self.epoch = epoch;
        let (node, is_healed) = (self.follower.unwrap_or(leader), run.is_healed.get());
        let mut request = waiting_fetch(topic, id.index, self.position, wait).with_rack_id(requests::text(self.rack));
        request.isolation_level = self.reads_committed.into();
        let asked = &mut request.topics[0].partitions[0];
        (asked.current_leader_epoch, asked.partition_max_bytes) =
            (epoch.0, run.world.choose(&[1, 1000, 1 << 20, 1 << 20]));

        let before = run.invariants.ledger(id, |ledger| ledger.epoch_of(node));
        let answer = client.call(node, &request).await?.responses.remove(0).partitions.remove(0);
        match ErrorCode::from_code(answer.error_code) {
            ErrorCode::None => run.invariants.check(id, |ledger| ledger.check_fencing(node, before, epoch)),
            ErrorCode::OffsetOutOfRange if node == leader => {
                subject.history.borrow_mut().out_of_range.push(self.position);
                let start = client.try_at(leader, async |client| client.start_offset(topic, id.index).await);
                self.position = start.await?.ok()?;
                return Some(Vec::new());
            }
            // A follower may simply be behind.
            ErrorCode::OffsetOutOfRange => return None,
            code => {
                expect_retriable("a fetch", code);
                return None;
            }
        }
        if answer.preferred_read_replica.0 >= 0 {
            self.follower = Some(BrokerId(answer.preferred_read_replica.0));
            return Some(Vec::new());
        }
        if node != leader && answer.records.as_ref().is_some_and(|records| !records.is_empty()) {
            run.moments.note(State::ReadFromFollower, node);
        }
        let shown = self.take(node, &answer);
        let end = if self.reads_committed { answer.last_stable_offset } else { answer.high_watermark };
        self.is_finished = is_healed && self.position.0 >= end;
        Some(shown)
    }

    fn take(&mut self, node: BrokerId, answer: &PartitionData) -> Vec<Offset> {
        let Visitor { run, subject, .. } = &self.visitor;
        let (from, high_watermark, mut reading) = (self.position, Offset(answer.high_watermark), Reading::default());
        self.position = reading.add_fetched(answer, from);
        run.invariants.check(subject.id, |ledger| ledger.check_committed("a fetch's high watermark", high_watermark));
        let stable_offset = self.reads_committed.then_some(Offset(answer.last_stable_offset));
        if !reading.aborted.is_empty() {
            run.moments.note(State::AbortedRecordSkipped, node);
        }
        if stable_offset == Some(self.position) && self.position < high_watermark {
            run.moments.note(State::HeldAtStableOffset, node);
        }
        let shown = reading.shown().map(|record| record.offset).collect();
        let poll = Polled { from, reading, high_watermark, stable_offset, answered: run.tick() };
        subject.history.borrow_mut().polls.push(poll);
        shown
    }
}
