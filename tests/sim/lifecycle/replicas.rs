//! What a returning broker does with replicas that were deleted, damaged or lost while it was away.

use ringmill_net::client::Topic;
use ringmill_rt::BytePosition;
use ringmill_wire::{BrokerId, Offset};

use super::{MIN_ISR_2, ONE, THREE, TWO, data_path, directories, write};
use crate::harness::{Broker, Cluster, Death, scenario};

const SEGMENT: &str = "t-0/00000000000000000000.log";

/// With its index gone, the next start has to read the segment.
fn damage(node: &Broker) {
    node.machine.flip_bit(data_path(SEGMENT), BytePosition(65), 0);
    node.machine.lose_file(data_path(SEGMENT).with_extension("index"));
}

async fn until_forgotten(cluster: &Cluster, topic: &Topic) {
    cluster.world.until("every broker has deleted it", || cluster.image().deleted_topic(topic.id).is_none()).await;
}

#[test]
fn a_deletion_reaches_a_broker_that_was_down() {
    scenario(6, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let (mut client, three) = (cluster.client(), cluster.node(THREE));
        let topic = client.create_topic("t", 4, 3, &[]).await;
        write(&mut client, &topic, &["old"]).await;

        three.kill(Death::Crash);
        client.delete_topic(&topic).await;
        let is_left_to_three = || cluster.image().deleted_topic(topic.id).is_some_and(|left| left.brokers == [THREE]);
        world.until("the others have deleted it", is_left_to_three).await;
        assert!(!directories(three, "t-").is_empty());

        three.start().await;
        until_forgotten(&cluster, &topic).await;
        world.until("the files are gone", || cluster.nodes().all(|node| directories(node, "t-").is_empty())).await;
    });
}

#[test]
fn a_recreated_topic_inherits_nothing() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let mut client = cluster.client();
        let old = client.create_assigned("t", &[&[1, 2]], &[]).await;
        write(&mut client, &old, &["old 1", "old 2", "old 3"]).await;

        cluster.node(TWO).stop().await.unwrap();
        client.delete_topic(&old).await;
        let new = client.create_assigned("t", &[&[1, 2]], &[]).await;
        write(&mut client, &new, &["new"]).await;

        cluster.node(TWO).start().await;
        cluster.until_in_sync(&new, 0).await;
        until_forgotten(&cluster, &old).await;
        cluster.node(ONE).stop().await.unwrap();
        assert_eq!(client.values(&new, 0).await, ["new"]);
        world.until("the old files are gone", || directories(cluster.node(TWO), "t-") == ["t-0"]).await;
    });
}

#[test]
fn a_damaged_replica_is_set_aside_and_copied_afresh() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        let topic = client.create_assigned("t", &[&[1, 2]], &[]).await;
        write(&mut client, &topic, &["alpha", "beta"]).await;

        one.stop().await.unwrap();
        damage(one);
        let damaged = one.machine.host().disk().read_file(&data_path(SEGMENT)).unwrap();
        one.start().await;
        cluster.until_in_sync(&topic, 0).await;

        let aside = data_path(&directories(one, "t-0.")[0]).join("00000000000000000000.log");
        assert_eq!(one.machine.host().disk().read_file(&aside).unwrap(), damaged);
        cluster.node(TWO).stop().await.unwrap();
        assert_eq!(client.values(&topic, 0).await, ["alpha", "beta"]);
    });
}

#[test]
fn a_damaged_replica_is_left_untouched_until_another_leads() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        let topic = client.create_assigned("t", &[&[1, 2]], MIN_ISR_2).await;
        write(&mut client, &topic, &["alpha", "beta"]).await;

        cluster.node(TWO).stop().await.unwrap();
        one.stop().await.unwrap();
        damage(one);
        one.start().await;
        client.create_assigned("later", &[&[1]], &[]).await;
        let partition = cluster.partition(&topic, 0);
        assert_eq!((partition.leader, partition.offline), (BrokerId::NONE, vec![ONE]));
        assert_eq!(directories(one, "t-"), ["t-0"]);

        cluster.node(TWO).start().await;
        cluster.until_in_sync(&topic, 0).await;
        assert_eq!(cluster.replica(ONE, &topic, 0).unwrap().end, Offset(2));
        assert_eq!(client.values(&topic, 0).await, ["alpha", "beta"]);
    });
}

#[test]
fn a_replica_that_vanished_after_a_clean_stop_is_not_elected() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        let topic = client.create_assigned("t", &[&[1, 2]], MIN_ISR_2).await;
        write(&mut client, &topic, &["a", "b"]).await;

        cluster.node(TWO).stop().await.unwrap();
        one.stop().await.unwrap();
        one.machine.host().disk().remove_dir(&data_path("t-0")).unwrap();
        one.start().await;
        let partition = cluster.partition(&topic, 0);
        assert_eq!((partition.leader, partition.elr), (BrokerId::NONE, vec![TWO]));

        cluster.node(TWO).start().await;
        cluster.until_in_sync(&topic, 0).await;
        assert_eq!(client.values(&topic, 0).await, ["a", "b"]);
    });
}
