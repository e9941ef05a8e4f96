//! What producers and consumers are told by a broker that has peers.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::FetchRequest;
use ringmill_wire::{ErrorCode, Offset};

use super::MIN_ISR_2;
use crate::harness::batches::{batch, offsets};
use crate::harness::responses::{code, fetched, fetched_offsets, outcomes, produced};
use crate::harness::{Cluster, FOREVER_MS, ringmill_only};

const NO_REPLICA: i32 = -1;

fn fetching(topic: &Topic, offset: i64) -> FetchRequest {
    requests::fetch(topic, [(0, Offset(offset))])
}

#[test]
fn a_former_leader_names_the_new_one_to_producers_and_consumers() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let topic = cluster.assigned_topic(&[&[1, 2]], &[]);
    cluster[1].restart();
    let epoch = cluster.wait_for_roles(&topic, 2, &[1, 2]).leader_epoch;
    let (mut former, endpoint) = (cluster[1].client(), (2, i32::from(cluster[2].address.port())));

    let response = former.call(&requests::produce(&topic, [(0, batch(&["a"]))]));
    assert_eq!(Vec::from_iter(response.node_endpoints.iter().map(|node| (node.node_id.0, node.port))), [endpoint]);
    let answer = produced(response);
    assert_eq!(code(answer.error_code), ErrorCode::NotLeaderOrFollower);
    assert_eq!((answer.current_leader.leader_id.0, answer.current_leader.leader_epoch), (2, epoch));

    let mut request = fetching(&topic, 0);
    request.topics[0].partitions[0].current_leader_epoch = epoch - 1;
    let response = former.call(&request);
    assert_eq!(Vec::from_iter(response.node_endpoints.iter().map(|node| (node.node_id.0, node.port))), [endpoint]);
    let answer = fetched(response).remove(0);
    assert_eq!(code(answer.error_code), ErrorCode::FencedLeaderEpoch);
    assert_eq!((answer.current_leader.leader_id.0, answer.current_leader.leader_epoch), (2, epoch));
}

#[test]
fn below_min_insync_replicas_acks_all_is_refused_and_nothing_new_is_shown() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let topic = cluster.assigned_topic(&[&[1, 2]], MIN_ISR_2);
    let mut leader = cluster.leader(&topic, 0);
    leader.produce(&topic, 0, batch(&["committed"]));
    cluster[2].stop();
    cluster.wait_for_roles(&topic, 1, &[1]);

    assert_eq!(leader.try_produce(&topic, 0, batch(&["refused"])), Err(ErrorCode::NotEnoughReplicas));
    let request = requests::produce(&topic, [(0, batch(&["held back"]))]).with_acks(1);
    assert_eq!(outcomes(leader.call(&request)), [Ok(1)]);
    assert_eq!(leader.values(&topic, 0), ["committed"]);

    cluster[2].boot();
    cluster.wait_for_roles(&topic, 1, &[1, 2]);
    leader.produce(&topic, 0, batch(&["again"]));
    assert_eq!(leader.values(&topic, 0), ["committed", "held back", "again"]);
}

#[test]
fn a_write_waits_for_the_followers_until_its_timeout() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let topic = cluster.assigned_topic(&[&[1, 2]], MIN_ISR_2);
    let mut leader = cluster.leader(&topic, 0);
    cluster.pause(2);
    let request = requests::produce(&topic, [(0, batch(&["a"]))]);
    assert_eq!(outcomes(leader.call(&request.clone().with_timeout_ms(50))), [Err(ErrorCode::RequestTimedOut)]);

    let waiting = leader.park(&request.with_timeout_ms(FOREVER_MS));
    cluster.kill(&[2]);
    cluster.wait_for_roles(&topic, 1, &[1]);
    assert_eq!(cluster[1].client().end_offset(&topic, 0), 0);

    cluster[2].boot();
    assert_eq!(outcomes(leader.receive(waiting)), [Ok(1)]);
}

#[test]
fn a_consumer_is_sent_to_the_follower_in_its_rack_while_that_is_in_sync() {
    ringmill_only!();
    let selector = ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector");
    let mut cluster = Cluster::stopped(&[1, 2], &[Cluster::CONTROLLER], &[selector]);
    cluster[1].set("broker.rack", "east");
    cluster[2].set("broker.rack", "west");
    let mut cluster = cluster.started();
    let topic = cluster.assigned_topic(&[&[1, 2]], &[]);
    let (mut leader, mut follower) = (cluster.leader(&topic, 0), cluster[2].client());
    leader.produce(&topic, 0, batch(&["a"]));

    let in_rack = |rack, offset| fetching(&topic, offset).with_rack_id(text(rack)).with_max_wait_ms(FOREVER_MS);
    let mut ask_leader = |rack| {
        let answer = fetched(leader.call(&in_rack(rack, 0))).remove(0);
        (answer.preferred_read_replica.0, offsets(&answer.records.unwrap_or_default()))
    };
    assert_eq!(ask_leader("west"), (2, vec![]));
    assert_eq!(ask_leader("east"), (NO_REPLICA, vec![0]));
    assert_eq!(ask_leader("north"), (NO_REPLICA, vec![0]));

    assert_eq!(fetched_offsets(follower.call(&in_rack("west", 0))), [(0, vec![0])]);
    let waiting = follower.park(&in_rack("west", 1));
    cluster.produce(&topic, 0, "b");
    assert_eq!(fetched_offsets(follower.receive(waiting)), [(0, vec![1])]);

    cluster[2].stop();
    cluster.wait_for_roles(&topic, 1, &[1]);
    assert_eq!(ask_leader("west"), (NO_REPLICA, vec![0, 1]));
}
