//! Several nodes share one simulation, and a seed decides all that they do.

use crate::harness::{Death, Load, Scenario, batch, each_seed, millis, scenario, values};

#[test]
fn two_nodes_serve_side_by_side_and_share_nothing() {
    scenario(4, async |world| {
        let brokers = [world.broker(3, &[]).await, world.broker(4, &[]).await];
        let (mut first, mut second) = (brokers[0].connect().await, brokers[1].connect().await);
        assert_ne!(first.metadata(None).await.unwrap().cluster_id, second.metadata(None).await.unwrap().cluster_id);

        let here = first.create_topic("events", 4, 1, &[]).await.unwrap();
        let there = second.create_topic("events", 4, 1, &[]).await.unwrap();
        for partition in 0..4 {
            first.produce(&here, partition, batch("here")).await.unwrap();
            second.produce(&there, partition, batch("there")).await.unwrap();
            assert_eq!(values(&mut first, &here, partition).await, ["here"]);
        }

        brokers[0].stop().await.unwrap();
        for partition in 0..4 {
            assert_eq!(values(&mut second, &there, partition).await, ["there"]);
        }
    });
}

#[test]
fn a_seed_replays_exactly_and_another_differs() {
    each_seed(3, |seed| {
        let trace = |seed| Scenario::run(seed, two_nodes_under_load_and_faults);
        let first = trace(seed);
        assert_eq!(trace(seed), first);
        // Twelve apart, it has the same append and send paths.
        assert_ne!(trace(seed.wrapping_add(12)), first);
    });
}

async fn two_nodes_under_load_and_faults(world: Scenario) -> u64 {
    let (first, second) = (world.broker(3, &[]).await, world.broker(2, &[]).await);
    let loads =
        [Load::start(&world, &first, &[]).await, Load::start(&world, &second, &[("flush.messages", "1")]).await];

    world.sim.reset_connections(&world.clients, &first.machine);
    world.until("the load is under way", || loads[0].acknowledged() > 20).await;
    first.kill(Death::Crash);
    second.kill(Death::PowerLoss);
    first.start().await;
    second.start().await;
    world.sim.partition(&world.clients, &second.machine);
    world.sleep(millis(500)).await;
    world.sim.heal_all();

    for load in loads {
        load.finish_and_check().await;
    }
    first.stop().await.unwrap();
    second.stop().await.unwrap();
    world.sim.trace_hash()
}
