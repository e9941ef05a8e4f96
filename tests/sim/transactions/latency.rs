//! No timer lies on the way of a transaction: in virtual time, it lasts as long as its messages travel.

use std::time::Duration;

use ringmill_wire::transaction::Outcome::Commit;
use ringmill_wire::transaction::Protocol;

use super::stage::MIN_ISR_2;
use super::staged;
use crate::harness::millis;

const ONE_WAY: Duration = millis(2);

#[test]
fn transactions_in_a_row_wait_only_for_round_trips() {
    const COUNT: u32 = 20;
    staged(4, async |stage| {
        let replicas = stage.cluster.brokers().map(|node| node.id).filter(|id| *id != stage.coordinator().id);
        let replicas: Vec<_> = replicas.map(|id| id.0).collect();
        let topic = stage.cluster.client().create_assigned("events", &[&replicas], &[MIN_ISR_2]).await;
        let mut writer = stage.writer("orders").await;
        writer.write(&topic, 0, "opens the connections").await;
        writer.finish(&stage, Commit).await;

        stage.world.sim.set_network_latency(ONE_WAY..=ONE_WAY);
        let started = stage.world.rt.now();
        for _ in 0..COUNT {
            writer.write(&topic, 0, "a").await;
            writer.end(Commit).await.unwrap();
        }
        // Each request, call and replication is one. The marker's two overlap the one in which the producer hears of its
        // commit and asks again, or, if it leaves the adding to its write, one and a half.
        let round_trips = match stage.protocol {
            Protocol::Explicit => 2.0 + 4.0 + 2.0 + 1.0,
            Protocol::Implicit => 4.0 + 2.0 + 0.5,
        };
        let taken = (stage.world.rt.now() - started).div_duration_f64(2 * COUNT * ONE_WAY);
        assert!(taken < round_trips + 1.0, "a transaction took {taken:.1} round trips, and needs {round_trips}");
    });
}
