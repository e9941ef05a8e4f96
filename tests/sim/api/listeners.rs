//! A listener that only some brokers have, and the one that clients share with followers.

use ringmill_cluster::replication::Greeting;
use ringmill_wire::{BrokerId, ClusterId, ErrorCode};

use super::{code, come_to_rest, connect_to_port, node, numbers, partitions};
use crate::harness::{Cluster, NodePlan, Roles, batch, millis, scenario, secs};

#[test]
fn a_client_is_told_only_of_brokers_that_have_its_listener() {
    scenario(2, async |world| {
        let public = NodePlan::new(Roles::Broker, 2)
            .with("listeners=PLAINTEXT://broker-1:9092,PUBLIC://broker-1:9094")
            .with("listener.security.protocol.map=PLAINTEXT:PLAINTEXT,PUBLIC:PLAINTEXT,CONTROLLER:PLAINTEXT");
        let cluster = Cluster::stopped(&world, &[public, NodePlan::new(Roles::Combined, 1)], &[]);
        cluster.start().await;
        cluster.client().create_assigned("events", &[&[2, 1]], &[]).await;
        come_to_rest(&cluster).await;

        let mut client = connect_to_port(&cluster, 1, 9094).await;
        let metadata = client.metadata(None).await.unwrap();
        assert_eq!(Vec::from_iter(metadata.brokers.iter().map(|broker| (broker.node_id.0, broker.port))), [(1, 9094)]);
        assert_eq!(metadata.controller_id.0, 1);
        for (version, error) in [(5, ErrorCode::LeaderNotAvailable), (6, ErrorCode::ListenerNotFound)] {
            let partition = partitions(&mut client, version, "events").await.remove(0);
            assert_eq!((code(partition.error_code), partition.leader_id.0), (error, -1));
            assert_eq!(numbers(&partition.offline_replicas), [2]);
        }
    });
}

#[test]
fn a_greeting_for_another_cluster_start_or_shard_closes_its_connection_and_replication_goes_on() {
    scenario(4, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let topic = cluster.client().create_assigned("events", &[&[1, 2, 3]], &[("min.insync.replicas", "3")]).await;
        let image = cluster.image();
        let epoch = |id| image.broker(BrokerId(id)).unwrap().epoch;
        let sound = Greeting {
            cluster: image.cluster_id(),
            follower: BrokerId(2),
            follower_epoch: epoch(2),
            follower_shard: 0,
            leader: BrokerId(1),
            leader_epoch: epoch(1),
            leader_shard: 0,
        };

        for greeting in [
            Greeting { cluster: ClusterId::ZERO, ..sound },
            Greeting { leader_epoch: epoch(3), ..sound },
            Greeting { leader_shard: 99, ..sound },
        ] {
            let (socket, bytes) = (node(&cluster, 1).socket().await.unwrap(), greeting.encode());
            let (first, rest) = bytes.split_at(world.pick(1..bytes.len()));
            socket.write_all(first).await.unwrap();
            world.sleep(millis(5)).await;
            socket.write_all(rest).await.unwrap();
            let read = world.within(secs(1), "the close", socket.read(&mut Default::default(), 1)).await;
            assert!(!read.is_ok_and(|read| read > 0), "{greeting:?} was answered");
        }
        cluster.client().produce(&topic, 0, batch("a")).await.unwrap();
    });
}
