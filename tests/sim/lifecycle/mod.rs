//! A node's life in its cluster: how it starts, hangs and stops, and what becomes of its replicas meanwhile.

mod hangs;
mod replicas;
mod starts;
mod stops;

use std::path::{Path, PathBuf};

use ringmill_cluster::BrokerState;
use ringmill_net::client::Topic;
use ringmill_wire::BrokerId;

use crate::harness::{Broker, Cluster, ClusterClient, DATA_DIR, batch};

const ONE: BrokerId = BrokerId(1);
const TWO: BrokerId = BrokerId(2);
const THREE: BrokerId = BrokerId(3);

const MIN_ISR_2: &[(&str, &str)] = &[("min.insync.replicas", "2")];

/// Produces to partition 0, with acks=all.
async fn write(client: &mut ClusterClient, topic: &Topic, values: &[&str]) {
    for value in values {
        client.produce(topic, 0, batch(value)).await.unwrap();
    }
}

fn state(cluster: &Cluster, id: BrokerId) -> BrokerState {
    cluster.image().broker(id).unwrap().state
}

async fn until_state(cluster: &Cluster, id: BrokerId, wanted: BrokerState) {
    cluster.world.until(&format!("broker {id} is {wanted:?}"), || state(cluster, id) == wanted).await;
}

fn data_path(name: &str) -> PathBuf {
    Path::new(DATA_DIR).join(name)
}

/// The names in a node's data directory that start with `prefix`.
fn directories(node: &Broker, prefix: &str) -> Vec<String> {
    let entries = node.machine.host().disk().list(Path::new(DATA_DIR)).unwrap().into_iter();
    entries.map(|entry| entry.name.into_string().unwrap()).filter(|name| name.starts_with(prefix)).collect()
}
