//! Deaths at random moments, under load. Every restart changes the number of shards.

use std::time::Duration;

use crate::harness::{Broker, Death, Load, Scenario, scenario};

const OUTAGES: usize = 4;

#[test]
fn crashes_lose_and_duplicate_no_acknowledged_record() {
    scenario(48, async |world| survive(world, &[Death::Crash], &[]).await);
}

#[test]
fn with_flush_messages_1_power_losses_lose_and_duplicate_no_acknowledged_record() {
    let deaths = &[Death::PowerLoss, Death::PowerLoss, Death::Crash];
    scenario(48, async |world| survive(world, deaths, &[("flush.messages", "1")]).await);
}

#[test]
fn a_power_loss_after_a_clean_stop_under_load_loses_nothing() {
    scenario(24, async |world| {
        let broker = world.broker(3, &[]).await;
        let load = Load::start(&world, &broker, &[]).await;
        for _ in 0..OUTAGES {
            a_random_moment(&world, &load).await;
            broker.stop().await.unwrap();
            broker.kill(Death::PowerLoss);
            change_shards(&world, &broker);
            broker.start().await;
        }
        load.finish_and_check().await;
    });
}

async fn survive(world: Scenario, deaths: &[Death], configs: &[(&str, &str)]) {
    let broker = world.broker(3, &["log.flush.offset.checkpoint.interval.ms=100"]).await;
    let load = Load::start(&world, &broker, configs).await;
    let death = || deaths[world.pick(0..deaths.len())];

    for _ in 0..OUTAGES {
        a_random_moment(&world, &load).await;
        broker.kill(death());
        change_shards(&world, &broker);
        // Often the recovery is cut short too.
        broker.kill_at_operation(death(), world.pick(1..120) as u64);
        let is_ready = broker.start_unless_killed().await;
        broker.machine.clear_faults();
        if !is_ready {
            broker.start().await;
        }
    }

    assert!(load.retries() > 0, "no death struck the load");
    load.finish_and_check().await;
}

async fn a_random_moment(world: &Scenario, load: &Load) {
    let goal = (load.acknowledged() + world.pick(0..Load::REQUESTS / (2 * OUTAGES))).min(Load::REQUESTS);
    world.until("the load goes on", || load.acknowledged() >= goal).await;
    world.sleep(Duration::from_micros(world.pick(0..1000) as u64)).await;
}

fn change_shards(world: &Scenario, broker: &Broker) {
    broker.set_shards((broker.shards() + world.pick(0..4)) % 5 + 1);
}
