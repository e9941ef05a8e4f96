//! Stories that the campaign has found, kept in a form that does not depend on a seed.

use ringmill_net::client::requests;
use ringmill_wire::BrokerId;

use crate::harness::{Cluster, Death, batch, scenario};

#[test]
fn a_full_disk_on_one_replica_and_a_power_loss_on_the_other_lose_nothing() {
    scenario(8, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (full, dark, mut client) = (cluster.node(BrokerId(1)), cluster.node(BrokerId(2)), cluster.client());
        let topic = client.create_assigned("events", &[&[1, 2]], &[("min.insync.replicas", "2")]).await;
        client.produce(&topic, 0, batch("acknowledged")).await.unwrap();

        full.machine.set_disk_capacity(Some(full.machine.disk_used_bytes()));
        client.call(full.id, &requests::produce(&topic, [(0, batch("refused"))])).await;
        cluster.until("the log is offline", &topic, 0, |partition| partition.offline == [full.id]).await;
        dark.kill(Death::PowerLoss);
        dark.start().await;

        full.machine.set_disk_capacity(None);
        full.kill(Death::Crash);
        full.start().await;
        assert_eq!(client.values(&topic, 0).await, ["acknowledged"]);
    });
}
