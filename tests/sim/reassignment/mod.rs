//! Replicas and leaderships that move between brokers.

mod leaders;
mod replicas;
mod throttles;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use ringmill_net::client::{ClientError, Topic, requests};
use ringmill_wire::{ApiError, BrokerId};

use crate::harness::{Cluster, Task, batch, millis, outcomes};

const ONE: BrokerId = BrokerId(1);
const TWO: BrokerId = BrokerId(2);
const THREE: BrokerId = BrokerId(3);

/// A producer that writes to partition 0 with acks=1, with hardly a pause.
struct Writer {
    is_stopped: Rc<Cell<bool>>,
    task: Task<(Vec<String>, Duration)>,
}

impl Writer {
    fn start(cluster: &Cluster, topic: &Topic) -> Self {
        let (is_stopped, topic, world) = (Rc::new(Cell::new(false)), topic.clone(), cluster.world.clone());
        let (mut client, stop) = (cluster.client(), is_stopped.clone());
        let task = cluster.world.spawn(async move {
            let (mut written, mut longest) = (Vec::new(), Duration::ZERO);
            while !stop.get() {
                let (value, began) = (written.len().to_string(), world.rt.now());
                let request = requests::produce(&topic, [(0, batch(&value))]).with_acks(1);
                let sent = client.at_leader(&topic, 0, async |client| {
                    outcomes(&client.call(&request).await?)[0].map_err(|code| ClientError::from(ApiError::from(code)))
                });
                sent.await.unwrap();
                written.push(value);
                longest = longest.max(world.rt.now() - began);
                world.sleep(world.pick_time(millis(3))).await;
            }
            (written, longest)
        });
        Self { is_stopped, task }
    }

    /// Checks that the partition holds exactly what was acknowledged, and gives the longest wait for that.
    async fn stop_and_check(self, cluster: &Cluster, topic: &Topic) -> Duration {
        self.is_stopped.set(true);
        let (written, longest) = self.task.join().await;
        let is_committed = || {
            let leader = cluster.replica(cluster.partition(topic, 0).leader, topic, 0).unwrap();
            leader.high_watermark == leader.end
        };
        cluster.world.until("all is committed", is_committed).await;
        assert_eq!(cluster.client().values(topic, 0).await, written);
        longest
    }
}
