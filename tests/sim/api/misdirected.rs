//! Requests that reach a broker which is not the one for them, or that claim to be what they are not.

use ringmill_net::client::requests::{self, LATEST};
use ringmill_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ringmill_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use ringmill_wire::messages::{
    DeleteRecordsRequest, GroupId, HeartbeatRequest, ListGroupsRequest, OffsetFetchRequest, OffsetForLeaderEpochRequest,
};
use ringmill_wire::{BrokerId, ErrorCode, Offset};

use super::{code, come_to_rest, crash, node};
use crate::harness::{Cluster, batch, millis, outcomes, refusal, scenario, secs};

#[test]
fn a_follower_and_a_broker_with_no_replica_refuse_what_only_the_leader_may_answer() {
    scenario(2, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let topic = cluster.client().create_assigned("events", &[&[1, 2]], &[]).await;
        cluster.client().produce(&topic, 0, batch("a")).await.unwrap();
        let name = requests::topic_name("events");
        let epochs = OffsetForLeaderTopic::default().with_partitions(vec![OffsetForLeaderPartition::default()]);
        let epochs = OffsetForLeaderEpochRequest::default().with_topics(vec![epochs.with_topic(name.clone())]);
        let delete = DeleteRecordsTopic::default().with_partitions(vec![DeleteRecordsPartition::default()]);
        let delete = DeleteRecordsRequest::default().with_topics(vec![delete.with_name(name)]);
        let (latest, fetch) =
            (requests::list_offsets(&topic, [(0, LATEST)]), requests::fetch(&topic, [(0, Offset(0))]));

        for id in [2, 3] {
            let mut client = node(&cluster, id).connect().await;
            let errors = [
                refusal(client.produce(&topic, 0, batch("b")).await),
                code(client.call_at(10, &fetch).await.unwrap().responses[0].partitions[0].error_code),
                code(client.call(&latest).await.unwrap().topics[0].partitions[0].error_code),
                code(client.call(&epochs).await.unwrap().topics[0].partitions[0].error_code),
                code(client.call(&delete).await.unwrap().topics[0].partitions[0].error_code),
            ];
            assert_eq!(errors, [ErrorCode::NotLeaderOrFollower; 5], "broker {id}");
        }
    });
}

#[test]
fn a_refusal_names_the_leader_and_its_address() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 4, 1, &[]).await;
        let topic = cluster.client().create_assigned("events", &[&[1, 2, 3]], &[]).await;
        let old_epoch = cluster.partition(&topic, 0).leader_epoch.0;
        crash(&cluster, &[1]).await;
        let leader = (2, cluster.partition(&topic, 0).leader_epoch.0);

        for id in [3, 4] {
            let request = requests::produce(&topic, [(0, batch("a"))]);
            let response = node(&cluster, id).connect().await.call(&request).await.unwrap();
            let hint = &response.responses[0].partition_responses[0].current_leader;
            assert_eq!((hint.leader_id.0, hint.leader_epoch), leader);
            let addresses = response.node_endpoints.iter().map(|node| (node.node_id.0, node.host.as_str(), node.port));
            assert_eq!(Vec::from_iter(addresses), [(2, "broker-2", 9092)]);
        }
        for (id, error) in [(2, ErrorCode::FencedLeaderEpoch), (4, ErrorCode::NotLeaderOrFollower)] {
            let mut request = requests::fetch(&topic, [(0, Offset(0))]);
            request.topics[0].partitions[0].current_leader_epoch = old_epoch;
            let response = node(&cluster, id).connect().await.call(&request).await.unwrap();
            let partition = &response.responses[0].partitions[0];
            assert_eq!(code(partition.error_code), error);
            assert_eq!((partition.current_leader.leader_id.0, partition.current_leader.leader_epoch), leader);
            assert_eq!(response.node_endpoints[0].host.as_str(), "broker-2");
        }
    });
}

#[test]
fn a_fetch_that_claims_a_followers_id_commits_nothing_and_sees_nothing_uncommitted() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let topic = cluster.client().create_assigned("events", &[&[1, 2]], &[]).await;
        come_to_rest(&cluster).await;
        world.sim.partition(&node(&cluster, 1).machine, &node(&cluster, 2).machine);
        let mut client = node(&cluster, 1).connect().await;
        let written = client.call(&requests::produce(&topic, [(0, batch("a"))]).with_acks(1)).await.unwrap();
        assert_eq!(outcomes(&written), [Ok(Offset(0))]);

        let broker_epoch = cluster.image().broker(BrokerId(2)).unwrap().epoch.0;
        for (version, offset) in (4..=18).flat_map(|version| [(version, 0), (version, 1)]) {
            let mut request = requests::fetch(&topic, [(0, Offset(offset))]).with_max_wait_ms(0);
            match version {
                ..15 => request.replica_id = 2.into(),
                _ => (request.replica_state.replica_id, request.replica_state.replica_epoch) = (2.into(), broker_epoch),
            }
            let partition = client.call_at(version, &request).await.unwrap().responses.remove(0).partitions.remove(0);
            let seen = (code(partition.error_code), partition.high_watermark, partition.records.unwrap().len());
            assert_eq!(seen, (ErrorCode::None, 0, 0), "v{version} from {offset}");
        }
        let latest = requests::list_offsets(&topic, [(0, LATEST)]).with_replica_id(2.into());
        assert_eq!(client.call(&latest).await.unwrap().topics[0].partitions[0].offset, 0);
    });
}

#[test]
fn only_a_groups_coordinator_lists_it_or_answers_for_it() {
    scenario(2, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let mut consumer = cluster.client();
        let topic = consumer.create_topic("events", 1, 3, &[]).await;
        consumer.commit("group", &topic, 5).await.unwrap();
        let coordinator = consumer.try_coordinator("group").await.unwrap();
        come_to_rest(&cluster).await;

        let group = GroupId(requests::text("group"));
        for broker in cluster.brokers() {
            let mut client = broker.connect().await;
            let listed = client.call(&ListGroupsRequest::default()).await.unwrap();
            assert_eq!(code(listed.error_code), ErrorCode::None);
            assert_eq!(listed.groups.len(), usize::from(broker.id == coordinator));
            if broker.id != coordinator {
                let heartbeat = client.call(&HeartbeatRequest::default().with_group_id(group.clone())).await.unwrap();
                let offsets = client.call_at(7, &OffsetFetchRequest::default().with_group_id(group.clone())).await;
                assert_eq!(
                    [heartbeat.error_code, offsets.unwrap().error_code].map(code),
                    [ErrorCode::NotCoordinator; 2]
                );
            }
        }
    });
}

#[test]
fn a_leader_that_is_cut_off_sends_its_producers_away_but_not_those_that_come_back() {
    scenario(3, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let shared = cluster.client().create_assigned("shared", &[&[1, 2]], &[]).await;
        let lone = cluster.client().create_assigned("lone", &[&[1]], &[]).await;
        let mut client = node(&cluster, 1).connect().await;
        come_to_rest(&cluster).await;
        cluster.isolate(BrokerId(1));

        let write = requests::produce(&shared, [(0, batch("a"))]).with_acks(1);
        let refused = async {
            while outcomes(&client.call(&write).await.unwrap()) != [Err(ErrorCode::NotLeaderOrFollower)] {
                world.sleep(millis(100)).await;
            }
        };
        world.within(secs(10), "the refusal", refused).await;
        assert!(client.negotiate().await.is_err(), "the connection stayed open");

        let mut client = node(&cluster, 1).connect().await;
        assert_eq!(outcomes(&client.call(&write).await.unwrap()), [Err(ErrorCode::NotLeaderOrFollower)]);
        assert_eq!(client.produce(&lone, 0, batch("b")).await.unwrap(), Offset(0));
    });
}
