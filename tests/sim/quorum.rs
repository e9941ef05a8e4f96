//! Whole nodes through the loss of a voter. The quorum's own cases are tested with the controller shard.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ringmill_cluster::{BrokerState, Voter};
use ringmill_net::client::requests;
use ringmill_wire::messages::DescribeQuorumRequest;
use ringmill_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use ringmill_wire::topic::CLUSTER_METADATA;
use ringmill_wire::{BrokerId, PartitionId};

use crate::harness::{Broker, Cluster, Death, idempotent_batch, millis, scenario, secs};

async fn controller(cluster: &Cluster) -> &Broker {
    let log = TopicData::default().with_topic_name(requests::topic_name(CLUSTER_METADATA));
    let request =
        DescribeQuorumRequest::default().with_topics(vec![log.with_partitions(vec![PartitionData::default()])]);
    let response = cluster.client().at_any(async |client| client.call(&request).await).await.unwrap();
    cluster.node(BrokerId(response.topics[0].partitions[0].leader_id.0))
}

fn voter(cluster: &Cluster, id: BrokerId) -> Option<Voter> {
    cluster.image().voters().iter().find(|voter| voter.node == id).cloned()
}

#[test]
fn every_node_learns_of_the_new_leaders_without_waiting_for_a_timeout() {
    for kills_controller in [false, true] {
        scenario(6, async move |world| {
            let cluster = Cluster::combined(&world, 3, &[]).await;
            let topic = cluster.client().create_topic("t", 6, 3, &[]).await;
            let active = controller(&cluster).await.id;
            let victim = cluster.nodes().find(|node| (node.id == active) == kills_controller).unwrap();
            world.sleep(secs(1)).await;

            victim.kill(Death::Crash);
            let knows = |node: &Broker| {
                let image = cluster.image_at(node.id);
                let leader = |index| image.partition(PartitionId { topic: topic.id, index }).unwrap().leader;
                (0..6).all(|index| ![victim.id, BrokerId::NONE].contains(&leader(index)))
            };
            let all_know = world.until("all know", || cluster.nodes().filter(|node| node.is_running()).all(knows));
            world.within(millis(200), "the failover", all_know).await;
        });
    }
}

#[test]
fn a_wiped_voter_is_replaced_under_load_and_then_another_may_die() {
    scenario(4, async |world| {
        let cluster = Cluster::combined(&world, 3, &["controller.quorum.auto.join.enable=true"]).await;
        let mut client = cluster.client();
        let topic = client.create_topic("t", 1, 3, &[("min.insync.replicas", "2")]).await;
        let (is_over, written) = (Rc::new(Cell::new(false)), Rc::new(RefCell::new(Vec::new())));
        let writer = world.spawn({
            let (mut client, topic, is_over, written) =
                (cluster.client(), topic.clone(), is_over.clone(), written.clone());
            let (world, producer) = (world.clone(), client.init_producer_id().await);
            async move {
                for sequence in (0..).take_while(|_| !is_over.get()) {
                    let value = sequence.to_string();
                    client.produce(&topic, 0, idempotent_batch(producer, sequence, &value)).await.unwrap();
                    written.borrow_mut().push(value);
                    world.sleep(millis(5)).await;
                }
            }
        });
        let writes_go_on = async || {
            let target = written.borrow().len() + 20;
            world.until("writes go on", || written.borrow().len() >= target).await;
        };

        writes_go_on().await;
        let wiped = controller(&cluster).await;
        let old = voter(&cluster, wiped.id).unwrap();
        wiped.kill(Death::PowerLoss);
        wiped.wipe();
        wiped.start().await;
        world.until("it has a new vote", || voter(&cluster, wiped.id).is_some_and(|new| new != old)).await;
        cluster.until_in_sync(&topic, 0).await;

        let other = cluster.nodes().find(|node| node.id != wiped.id).unwrap();
        other.kill(Death::Crash);
        world.until("it is fenced", || cluster.image().broker(other.id).unwrap().state == BrokerState::Fenced).await;
        writes_go_on().await;
        is_over.set(true);
        writer.join().await;
        assert_eq!(client.values(&topic, 0).await, written.take());
    });
}
