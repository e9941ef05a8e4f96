//! A client that asks for a partition's latest offset, at times with the wrong epoch or at the wrong replica.

use ringmill_net::client::requests::{self, LATEST};
use ringmill_wire::{ErrorCode, Offset};

use super::{Visitor, expect_retriable};
use crate::campaign::history::Lookup;
use crate::campaign::moments::State;
use crate::campaign::plan::Kind;

pub(super) async fn look_up(mut visitor: Visitor) {
    let (run, subject) = (visitor.run.clone(), visitor.subject.clone());
    while !subject.is_deleted.get() {
        let is_healed = run.is_healed.get();
        match ask(&mut visitor).await {
            Some(()) if is_healed => return,
            Some(()) => {}
            None => visitor.client.forget_leader(&subject.topic, subject.id.index),
        }
        visitor.rest(run.plan.session_timeout * if is_healed { 1 } else { 3 }).await;
    }
}

async fn ask(visitor: &mut Visitor) -> Option<()> {
    let (run, subject) = (visitor.run.clone(), visitor.subject.clone());
    let (mut node, mut epoch) = visitor.client.try_leader(&subject.topic, subject.id.index).await?;
    match run.world.pick(0..10) {
        0 => node = visitor.any_replica(),
        1 => epoch.0 = (epoch.0 + run.world.choose(&[-1, 1])).abs(),
        _ => {}
    }
    let mut request = requests::list_offsets(&subject.topic, [(subject.id.index, LATEST)]);
    request.topics[0].partitions[0].current_leader_epoch = epoch.0;

    let (asked, before) = (run.tick(), run.invariants.ledger(subject.id, |ledger| ledger.epoch_of(node)));
    let answer = visitor.client.call(node, &request).await?.topics.remove(0).partitions.remove(0);
    let (code, latest) = (ErrorCode::from_code(answer.error_code), Offset(answer.offset));
    match code {
        // The request names no topic id, so the answer may be about another topic that has had the name.
        ErrorCode::None if subject.kind == Kind::Transient && (subject.is_deleted.get() || before.0 < 0) => {}
        ErrorCode::None => {
            subject.history.borrow_mut().lookups.push(Lookup { asked, answered: run.tick(), epoch, latest });
            run.invariants.check(subject.id, |ledger| ledger.check_fencing(node, before, epoch));
            run.invariants.check(subject.id, |ledger| ledger.check_latest(node, epoch, latest));
        }
        ErrorCode::OffsetNotAvailable => run.moments.note(State::LatestOffsetWithheld, node),
        ErrorCode::FencedLeaderEpoch | ErrorCode::UnknownLeaderEpoch => run.moments.note(State::EpochRefused, node),
        code => expect_retriable("a lookup", code),
    }
    (code == ErrorCode::None).then_some(())
}
