//! An operator who moves replicas between brokers and disks, thinks better of it, and asks for preferred leaders.

use std::rc::Rc;

use ringmill_cluster::Topic;
use ringmill_wire::ErrorCode;

use super::{expect_retriable, new_client};
use crate::campaign::moments::State;
use crate::campaign::plan::Promise;
use crate::campaign::run::Run;
use crate::harness::{ClusterClient, DATA_DIR, SECOND_DIR, Target, elect_preferred, reassign, relocate};

pub(super) async fn move_replicas(run: Rc<Run>) {
    let (mut client, world) = (new_client(&run), &run.world);
    while !run.is_healed.get() {
        world.sleep(world.pick_time(run.plan.session_timeout)).await;
        let image = run.cluster.image();
        let topic = world.choose(&image.topics().collect::<Vec<_>>());
        let index = world.pick(0..topic.partition_count() as usize) as i32;
        match act(&run, &mut client, topic, index).await {
            None | Some(Ok(())) => {}
            Some(Err(ErrorCode::ElectionNotNeeded | ErrorCode::PreferredLeaderNotAvailable)) => {}
            Some(Err(ErrorCode::NoReassignmentInProgress)) => {}
            Some(Err(ErrorCode::InvalidReplicaAssignment)) => {
                run.moments.note(State::CancelRefused, client.any_broker())
            }
            Some(Err(code)) => expect_retriable("a move", code),
        }
    }
}

async fn act(run: &Run, client: &mut ClusterClient, topic: &Topic, index: i32) -> Option<Result<(), ErrorCode>> {
    let (world, name, partition) = (&run.world, topic.name(), topic.partition(index).unwrap());
    match world.pick(0..8) {
        0..3 if partition.reassignment.is_some() => {
            client.attempt(Target::Any, async |client| reassign(client, name, index, None).await).await
        }
        3 => client.attempt(Target::Any, async |client| elect_preferred(client, name, index, 100).await).await,
        4..6 => {
            let (node, dir) = (world.choose(&partition.replicas), world.choose(&[DATA_DIR, SECOND_DIR]));
            let place = || run.cluster.node(node).find(&format!("{name}-{index}"));
            let (before, asked) =
                (place(), client.try_at(node, async |client| relocate(client, name, index, dir).await).await);
            let has_moved = || before.is_some() && place().is_some() && place() != before;
            if asked == Some(Ok(())) && run.happens(run.plan.session_timeout / 2, has_moved).await {
                run.moments.note(State::Relocated, node);
            }
            asked
        }
        _ => {
            let target = any_target(run);
            client.attempt(Target::Any, async |client| reassign(client, name, index, Some(&target)).await).await
        }
    }
}

/// Enough brokers to keep the promise, in any order.
fn any_target(run: &Run) -> Vec<i32> {
    let mut brokers: Vec<_> = run.cluster.brokers().map(|node| node.id.0).collect();
    let least = if let Promise::Losses(losses) = run.plan.promise { losses + 1 } else { 1 };
    let count = run.world.pick(least..brokers.len() + 1);
    (0..count).map(|_| brokers.swap_remove(run.world.pick(0..brokers.len()))).collect()
}
