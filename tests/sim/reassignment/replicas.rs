use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{ListPartitionReassignmentsRequest, UnregisterBrokerRequest};
use ringmill_wire::topic::CONSUMER_OFFSETS;

use super::{ONE, THREE, TWO, Writer};
use crate::harness::{Cluster, Death, TOPIC_RESOURCE, batch, checked, millis, reassign, scenario, set_configs};

#[test]
fn a_partition_moves_to_other_brokers_and_back_with_no_loss_even_at_acks_1() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 4, 1, &[]).await;
        let topic = cluster.client().create_assigned("t", &[&[1, 2]], &[("min.insync.replicas", "2")]).await;
        let writer = Writer::start(&cluster, &topic);
        for target in [&[3, 4][..], &[1], &[2, 1, 4]] {
            world.sleep(millis(100)).await;
            cluster.reassign(&topic, 0, Some(target)).await;
            cluster.until_on(&topic, 0, target).await;
            let holders = || cluster.brokers().filter(|node| !node.paths("t-").is_empty()).count();
            world.until("the old replicas are deleted", || holders() == target.len()).await;
        }
        writer.stop_and_check(&cluster, &topic).await;
    });
}

#[test]
fn a_move_that_keeps_its_leader_refuses_no_write() {
    scenario(12, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let topic = cluster.client().create_assigned("t", &[&[1, 2]], &[]).await;
        let (mover, moved) = (cluster.clone(), topic.clone());
        let mut client = cluster.node(ONE).connect().await;
        let moves = world.spawn(async move {
            for target in [[1, 3], [1, 2], [1, 3]] {
                mover.reassign(&moved, 0, Some(&target)).await;
                mover.until_on(&moved, 0, &target).await;
            }
        });
        while !moves.is_finished() {
            client.produce(&topic, 0, batch("a")).await.unwrap();
        }
    });
}

#[test]
fn cancelling_the_move_of_a_partition_with_no_leader_keeps_what_was_copied() {
    scenario(3, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1]], &[("follower.replication.throttled.replicas", "*")]).await;
        client.set_cluster_configs(&[("follower.replication.throttled.rate", "1")]).await;
        for value in ["a", "b"] {
            client.produce(&topic, 0, batch(value)).await.unwrap();
        }
        cluster.reassign(&topic, 0, Some(&[2])).await;
        world.until("a record is copied", || cluster.replica(TWO, &topic, 0).is_some_and(|it| it.end.0 == 1)).await;
        cluster.node(ONE).kill(Death::Crash);
        cluster.until("there is no leader", &topic, 0, |partition| partition.isr.is_empty()).await;
        cluster.reassign(&topic, 0, None).await;
        let is_set_aside = |path: &std::path::PathBuf| path.to_string_lossy().ends_with("-stray");
        world.until("it is set aside", || cluster.node(TWO).paths("t-0").iter().any(is_set_aside)).await;
    });
}

#[test]
fn every_broker_lists_a_move_at_once_and_its_cancellation_removes_the_new_replica() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &["follower.replication.throttled.rate=0"]).await;
        let mut client = cluster.client();
        let topic =
            client.create_assigned("t", &[&[1, 2]], &[("follower.replication.throttled.replicas", "0:3")]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);

        cluster.reassign(&topic, 0, Some(&[3, 2])).await;
        for node in cluster.brokers() {
            let listed = client.call(node.id, &request).await.unwrap().topics.remove(0).partitions.remove(0);
            assert_eq!(listed.replicas, [3, 2, 1]);
            assert_eq!([listed.adding_replicas, listed.removing_replicas], [[3], [1]]);
        }
        cluster.reassign(&topic, 0, None).await;
        assert_eq!(client.call(client.any_broker(), &request).await.unwrap().topics, []);
        cluster.until_on(&topic, 0, &[1, 2]).await;
        world.until("the new replica is deleted", || cluster.node(THREE).paths("t-").is_empty()).await;
    });
}

#[test]
fn a_replica_that_is_removed_and_added_again_before_its_disk_has_caught_up_loses_nothing() {
    scenario(12, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (mut client, mut admin) = (cluster.client(), cluster.node(ONE).connect().await);
        let topic = client.create_assigned("t", &[&[1]], &[]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        cluster.node(TWO).machine.stall_disk(world.pick_time(millis(200)));
        for target in [&[1, 2][..], &[1], &[1, 2], &[1], &[1, 2]] {
            reassign(&mut admin, "t", 0, Some(target)).await.unwrap();
        }
        cluster.until_on(&topic, 0, &[1, 2]).await;
        cluster.node(ONE).kill(Death::Crash);
        assert_eq!(client.values(&topic, 0).await, ["a"]);
    });
}

#[test]
fn a_replica_that_is_added_again_before_it_was_deleted_has_the_configs_that_changed_meanwhile() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (mut client, mut admin) = (cluster.client(), cluster.node(ONE).connect().await);
        let topic = client.create_assigned("t", &[&[1]], &[]).await;
        cluster.node(TWO).machine.stall_disk(millis(200));
        for target in [&[1, 2][..], &[1]] {
            reassign(&mut admin, "t", 0, Some(target)).await.unwrap();
        }
        set_configs(&mut admin, TOPIC_RESOURCE, "t", &[("flush.messages", "1")]).await.unwrap();
        reassign(&mut admin, "t", 0, Some(&[1, 2])).await.unwrap();
        cluster.until_on(&topic, 0, &[1, 2]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        world.until("it has the config", || cluster.replica(TWO, &topic, 0).is_some_and(|it| it.syncs_first)).await;
    });
}

#[test]
fn a_dead_broker_is_replaced_and_forgotten_and_deletes_its_replica_if_it_returns() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        let topic = client.create_assigned("t", &[&[1, 2]], &[]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        let request = UnregisterBrokerRequest::default().with_broker_id(1.into());
        let unregister =
            async || cluster.client().at_any(async |it| checked(it.call(&request).await?.error_code)).await;

        one.kill(Death::Crash);
        assert_eq!(unregister().await, Err(ErrorCode::InvalidRequest));
        cluster.reassign(&topic, 0, Some(&[3, 2])).await;
        cluster.until_on(&topic, 0, &[3, 2]).await;
        world.until("it is fenced", || !cluster.image().is_active(ONE)).await;
        assert_eq!((unregister().await, cluster.image().broker(ONE)), (Ok(()), None));

        one.start().await;
        world.until("its replica is deleted", || one.paths("t-").is_empty()).await;
        assert_eq!(client.values(&topic, 0).await, ["a"]);
    });
}

#[test]
fn a_broker_that_was_unregistered_while_out_of_touch_stops_and_says_so() {
    scenario(3, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        cluster.node(TWO).machine.pause();
        world.until("it is fenced", || !cluster.image().is_active(TWO)).await;
        let request = UnregisterBrokerRequest::default().with_broker_id(2.into());
        assert_eq!(cluster.client().call(ONE, &request).await.unwrap().error_code, 0);
        cluster.node(TWO).machine.resume();
        assert!(cluster.node(TWO).end().await.unwrap_err().to_string().contains("has been unregistered"));
    });
}

#[test]
fn committed_offsets_move_with_their_partition() {
    scenario(6, async |world| {
        let settings = ["offsets.topic.replication.factor=1", "offsets.topic.num.partitions=1"];
        let cluster = Cluster::dedicated(&world, 2, 1, &settings).await;
        let mut client = cluster.client();
        let topic = client.create_topic("t", 1, 2, &[]).await;
        client.commit("g", &topic, 7).await.unwrap();
        let offsets = client.at_any(async |client| client.topic(CONSUMER_OFFSETS).await).await.unwrap();
        let before = cluster.partition(&offsets, 0).leader;

        cluster.reassign(&offsets, 0, Some(&[3 - before.0])).await;
        cluster.until_on(&offsets, 0, &[3 - before.0]).await;
        cluster.node(before).kill(Death::Crash);
        assert_eq!(client.committed("g", &topic).await, Ok(7));
    });
}
