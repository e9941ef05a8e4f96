//! A topic is used at one broker the moment that another has created it.

use ringmill_net::client::{Topic, requests};
use ringmill_rt::Lane;
use ringmill_wire::{ErrorCode, Offset, TopicId, Uuid};

use super::{code, node};
use crate::harness::{Cluster, batch, idempotent_batch, millis, outcomes, refusal, scenario, values};

#[test]
fn a_leader_that_is_slow_to_open_the_log_takes_the_first_batches_in_order() {
    scenario(8, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let producer = cluster.client().init_producer_id().await;
        let (mut writer, mut reader) = (node(&cluster, 1).connect().await, node(&cluster, 1).connect().await);
        let slow = &node(&cluster, 1).machine;
        slow.set_lane_latency(Lane::Files, millis(20)..=millis(40));
        slow.set_sync_latency(millis(10)..=millis(30));

        let mut create = requests::create_topic("events", -1, -1, &[]);
        create.topics[0].assignments.push(Default::default());
        create.topics[0].assignments[0].broker_ids.push(1.into());
        let created = node(&cluster, 2).connect().await.call(&create).await.unwrap();
        let topic = Topic { name: "events".to_owned(), id: TopicId(created.topics[0].topic_id) };

        let mut pending = Vec::new();
        for sequence in 0..5 {
            let request = requests::produce(&topic, [(0, idempotent_batch(producer, sequence, "a"))]);
            pending.push(writer.send(&request).await.unwrap());
            world.sleep(millis(20)).await;
        }
        assert_eq!(code(reader.metadata(Some(&["events"])).await.unwrap().topics[0].error_code), ErrorCode::None);
        for (pending, offset) in pending.iter().zip(0..) {
            assert_eq!(outcomes(&writer.receive(pending).await.unwrap()), [Ok(Offset(offset))]);
        }
        assert_eq!(values(&mut reader, &topic, 0).await.len(), 5);
    });
}

#[test]
fn a_topic_that_never_comes_holds_a_connection_only_once() {
    scenario(2, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let missing = Topic { name: "missing".to_owned(), id: TopicId(Uuid::from_u128(7)) };
        let mut client = node(&cluster, 1).connect().await;

        let refusals = async {
            for _ in 0..20 {
                assert_eq!(refusal(client.produce(&missing, 0, batch("a")).await), ErrorCode::UnknownTopicId);
            }
        };
        world.within(millis(400), "twenty refusals", refusals).await;
    });
}
