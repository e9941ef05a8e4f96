//! One client that commits a group's offset, and one that reads it back.

use std::rc::Rc;

use ringmill_net::client::Topic;
use ringmill_wire::{ErrorCode, PartitionId};

use super::{Clients, expect_retriable, new_client, rest};
use crate::campaign::moments::State;
use crate::campaign::run::Run;
use crate::harness::millis;

const GROUP: &str = "readers";

pub(super) async fn start(run: &Rc<Run>, topic: &Topic) -> Clients {
    // This creates the offsets topic, while every broker is there to hold it.
    assert_eq!(run.cluster.client().committed(GROUP, topic).await, Ok(-1));
    let offsets = PartitionId { topic: run.cluster.image().topic("__consumer_offsets").unwrap().id(), index: 0 };
    vec![
        ("the committer".into(), run.world.spawn(commit(run.clone(), topic.clone(), offsets))),
        ("the reader of commits".into(), run.world.spawn(read(run.clone(), topic.clone(), offsets))),
    ]
}

async fn commit(run: Rc<Run>, topic: Topic, offsets: PartitionId) {
    let mut client = new_client(&run);
    loop {
        let (at, is_healed) = (run.tick(), run.is_healed.get());
        run.commits.borrow_mut().send(at as i64, at);
        match client.try_commit(GROUP, &topic, at as i64).await {
            Some(Ok(())) => {
                run.commits.borrow_mut().acknowledge(at as i64, run.tick());
                if is_healed {
                    return;
                }
            }
            Some(Err(code)) => expect_retriable("a commit", code),
            None => {}
        }
        if let Some(elected) = rest(&run, offsets, run.plan.session_timeout).await {
            client.learn_coordinator(GROUP, elected);
        }
    }
}

async fn read(run: Rc<Run>, topic: Topic, offsets: PartitionId) {
    let mut client = new_client(&run);
    loop {
        if let Some(node) = client.try_coordinator(GROUP).await {
            let (asked, is_healed) = (run.tick(), run.is_healed.get());
            let before = run.invariants.ledger(offsets, |ledger| ledger.epoch_of(node));
            match client.try_committed(GROUP, &topic).await {
                Some(Ok(offset)) => {
                    run.commits.borrow_mut().read((offset != -1).then_some(offset), asked, run.tick());
                    run.invariants.check(offsets, |ledger| ledger.check_loaded(node, before));
                    if is_healed {
                        return;
                    }
                }
                Some(Err(ErrorCode::CoordinatorLoadInProgress)) => {
                    run.moments.note(State::CoordinatorLoading, node);
                    client.learn_coordinator(GROUP, node);
                }
                Some(Err(code)) => expect_retriable("a read of a commit", code),
                None => {}
            }
        }
        // At times it stays with a coordinator that has been deposed.
        if let Some(elected) = rest(&run, offsets, run.plan.session_timeout).await.filter(|_| !run.world.one_in(3)) {
            client.learn_coordinator(GROUP, elected);
            run.world.sleep(run.world.pick_time(millis(run.world.choose(&[0, 5])))).await;
        }
    }
}
