//! A consumer that tails a partition, at its leader or at a follower, and now and then goes back.

use ringmill_net::client::{requests, unpack};
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::{BrokerId, ErrorCode, LeaderEpoch, Offset};

use super::{Visitor, expect_retriable};
use crate::campaign::history::Polled;
use crate::campaign::moments::State;
use crate::campaign::plan::Plan;
use crate::harness::waiting_fetch;

struct Consumer {
    visitor: Visitor,
    rack: &'static str,
    position: Offset,
    /// The latest that it has heard of. It believes no metadata that is older.
    epoch: LeaderEpoch,
    follower: Option<BrokerId>,
    is_finished: bool,
}

pub(super) async fn consume(visitor: Visitor) {
    let (run, subject) = (visitor.run.clone(), visitor.subject.clone());
    let rack = if run.world.one_in(2) { Plan::any_rack(&run.world) } else { "" };
    let mut consumer =
        Consumer { visitor, rack, position: Offset(0), epoch: LeaderEpoch(0), follower: None, is_finished: false };
    while !subject.is_deleted.get() && !consumer.is_finished {
        if consumer.poll().await.is_none() {
            consumer.follower = None;
            consumer.visitor.back_off().await;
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
    async fn poll(&mut self) -> Option<()> {
        let (run, subject) = (self.visitor.run.clone(), self.visitor.subject.clone());
        let (topic, id, client) = (&subject.topic, subject.id, &mut self.visitor.client);
        let (leader, epoch) = client.try_leader(topic, id.index).await.filter(|(_, epoch)| *epoch >= self.epoch)?;
        self.epoch = epoch;
        let (node, is_healed) = (self.follower.unwrap_or(leader), run.is_healed.get());
        let wait = if is_healed { Default::default() } else { client.timeout / 2 };
        let mut request = waiting_fetch(topic, id.index, self.position, wait).with_rack_id(requests::text(self.rack));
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
                return Some(());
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
            return Some(());
        }
        if node != leader && answer.records.as_ref().is_some_and(|records| !records.is_empty()) {
            run.moments.note(State::ReadFromFollower, node);
        }
        self.take(&answer);
        self.is_finished = is_healed && self.position.0 >= answer.high_watermark;
        Some(())
    }

    fn take(&mut self, answer: &PartitionData) {
        let Visitor { run, subject, .. } = &self.visitor;
        let (from, high_watermark, mut records) = (self.position, Offset(answer.high_watermark), Vec::new());
        self.position = unpack(answer.records.as_deref().unwrap_or_default(), from, &mut records).unwrap();
        run.invariants.check(subject.id, |ledger| ledger.check_committed("a fetch's high watermark", high_watermark));
        subject.history.borrow_mut().polls.push(Polled { from, records, high_watermark });
    }
}
