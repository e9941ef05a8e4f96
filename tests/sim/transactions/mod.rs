//! Transactions through failovers, late messages and power loss.

mod durability;
mod failover;
mod late;
mod latency;
mod partitions;
mod stage;
mod writer;

use ringmill_wire::transaction::Protocol;

use self::stage::Stage;
use crate::harness::scenario;

/// Runs `story` on a new stage for each seed. The seeds take turns with the two protocols.
fn staged(seeds: u64, story: impl AsyncFnOnce(Stage) + Clone + 'static) {
    scenario(seeds, async move |world| {
        let protocol = [Protocol::Explicit, Protocol::Implicit][world.sim.seed() as usize % 2];
        story(Stage::new(&world, protocol).await).await;
    });
}
