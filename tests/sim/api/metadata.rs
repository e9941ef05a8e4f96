//! Which brokers, leaders and replicas clients are told of.

use ringmill_net::client::requests;
use ringmill_wire::messages::describe_topic_partitions_request::TopicRequest;
use ringmill_wire::messages::{DescribeClusterRequest, DescribeTopicPartitionsRequest, FindCoordinatorRequest};
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{BrokerId, ErrorCode};

use super::{code, come_to_rest, controller, crash, node, numbers, partitions};
use crate::harness::{Cluster, Death, millis, scenario};

#[test]
fn a_dead_broker_is_unlisted_and_its_replicas_are_offline_at_every_version() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        cluster.client().create_assigned("shared", &[&[3, 1, 2]], &[]).await;
        cluster.client().create_assigned("lone", &[&[3]], &[]).await;
        crash(&cluster, &[3]).await;

        let mut client = node(&cluster, 2).connect().await;
        let brokers = client.metadata(None).await.unwrap().brokers;
        assert_eq!(Vec::from_iter(brokers.iter().map(|broker| broker.node_id.0)), [1, 2]);
        for version in 0..=13 {
            let shared = partitions(&mut client, version, "shared").await.remove(0);
            let (error, replicas) = if version == 0 {
                (ErrorCode::ReplicaNotAvailable, vec![1, 2])
            } else {
                (ErrorCode::None, vec![3, 1, 2])
            };
            assert_eq!((code(shared.error_code), numbers(&shared.replica_nodes)), (error, replicas), "v{version}");
            assert_eq!((shared.leader_id.0, numbers(&shared.isr_nodes)), (1, vec![1, 2]), "v{version}");
            assert_eq!(numbers(&shared.offline_replicas), if version >= 5 { vec![3] } else { vec![] }, "v{version}");

            let lone = partitions(&mut client, version, "lone").await.remove(0);
            assert_eq!((code(lone.error_code), lone.leader_id.0), (ErrorCode::LeaderNotAvailable, -1), "v{version}");
        }
    });
}

#[test]
fn a_broker_that_has_just_been_fenced_stays_listed_a_moment_for_those_who_ask_for_leaders() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        cluster.client().create_assigned("events", &[&[1, 2]], &[]).await;
        let mut client = node(&cluster, 2).connect().await;
        node(&cluster, 1).kill(Death::Crash);
        while partitions(&mut client, 13, "events").await[0].leader_id.0 != 2 {}

        let mut listed = async |topics: Option<&[&str]>| {
            Vec::from_iter(client.metadata(topics).await.unwrap().brokers.iter().map(|broker| broker.node_id.0))
        };
        assert_eq!(listed(Some(&["events"])).await, [1, 2]);
        assert_eq!(listed(Some(&[])).await, [2]);
        assert_eq!(listed(None).await, [2]);
        come_to_rest(&cluster).await;
        assert_eq!(listed(Some(&["events"])).await, [2]);
    });
}

#[test]
fn describe_cluster_shows_a_fenced_broker_only_when_asked_and_never_a_dedicated_controller() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        crash(&cluster, &[1]).await;

        let mut client = node(&cluster, 2).connect().await;
        for (with_fenced, expected) in [(false, &[(2, false)][..]), (true, &[(1, true), (2, false)])] {
            let request = DescribeClusterRequest::default().with_include_fenced_brokers(with_fenced);
            let response = client.call(&request).await.unwrap();
            let listed = response.brokers.iter().map(|broker| (broker.broker_id.0, broker.is_fenced));
            assert_eq!(Vec::from_iter(listed), expected);
            assert_eq!(response.controller_id.0, 2);
        }
    });
}

#[test]
fn describe_topic_partitions_names_the_eligible_replicas() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        cluster.client().create_assigned("events", &[&[1, 2, 3]], &[("min.insync.replicas", "2")]).await;
        crash(&cluster, &[3]).await;
        crash(&cluster, &[2]).await;

        let topic = TopicRequest::default().with_name(requests::topic_name("events"));
        let request = DescribeTopicPartitionsRequest::default().with_topics(vec![topic]);
        let response = node(&cluster, 1).connect().await.call(&request).await.unwrap();
        let partition = &response.topics[0].partitions[0];
        assert_eq!((partition.leader_id.0, numbers(&partition.isr_nodes)), (1, vec![1]));
        assert_eq!(partition.eligible_leader_replicas.as_deref().map(numbers), Some(vec![2]));
        assert_eq!(numbers(&partition.offline_replicas), [2, 3]);
    });
}

#[test]
fn the_first_answer_after_a_leader_crashes_names_its_successor() {
    for kills_controller in [false, true] {
        scenario(6, async move |world| {
            let cluster = Cluster::combined(&world, 3, &[]).await;
            let active = controller(&cluster).await;
            let doomed = if kills_controller { active } else { active % 3 + 1 };
            let (heir, third) = (doomed % 3 + 1, (doomed + 1) % 3 + 1);
            // Enough partitions for every shard to follow one, and so to see its leader go.
            cluster.client().create_assigned("events", &[&[doomed, heir, third][..]; 6], &[]).await;
            let mut client = node(&cluster, third).connect().await;
            come_to_rest(&cluster).await;

            node(&cluster, doomed).kill(Death::Crash);
            // By then a client has seen its connection close, and so have the other nodes.
            world.sleep(millis(2)).await;
            assert_eq!(partitions(&mut client, 13, "events").await[0].leader_id.0, heir);
        });
    }
}

#[test]
fn metadata_is_not_held_for_an_election_that_cannot_happen() {
    scenario(2, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        cluster.client().create_assigned("events", &[&[1, 2, 3]], &[]).await;
        let mut client = node(&cluster, 3).connect().await;
        come_to_rest(&cluster).await;

        [1, 2].into_iter().for_each(|id| node(&cluster, id).kill(Death::Crash));
        world.sleep(millis(2)).await;
        world.within(millis(400), "the first answer", partitions(&mut client, 13, "events")).await;
        come_to_rest(&cluster).await;
        come_to_rest(&cluster).await;
        world.within(millis(20), "a later answer", partitions(&mut client, 13, "events")).await;
    });
}

#[test]
fn every_broker_names_the_same_coordinator_and_none_once_it_has_no_replica_left() {
    scenario(2, async |world| {
        let settings = ["offsets.topic.num.partitions=1", "offsets.topic.replication.factor=1"];
        let cluster = Cluster::dedicated(&world, 3, 1, &settings).await;
        let request = FindCoordinatorRequest::default().with_key(requests::text("group"));
        let mut found = Vec::new();
        for broker in cluster.brokers() {
            found.push(broker.connect().await.call_at(3, &request).await.unwrap().node_id.0);
        }
        let BrokerId(leader) = cluster.image().topic(CONSUMER_OFFSETS).unwrap().partition(0).unwrap().leader;
        assert_eq!(found, [leader; 3]);

        crash(&cluster, &[leader]).await;
        let response = node(&cluster, leader % 3 + 1).connect().await.call_at(3, &request).await.unwrap();
        assert_eq!((code(response.error_code), response.node_id.0), (ErrorCode::CoordinatorNotAvailable, -1));
    });
}
