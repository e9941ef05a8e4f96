//! Founding, losing and repairing the metadata quorum.

use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::add_raft_voter_request::Listener;
use ringmill_wire::messages::describe_quorum_response::ReplicaState;
use ringmill_wire::messages::{AddRaftVoterRequest, RemoveRaftVoterRequest};
use ringmill_wire::{DirectoryId, ErrorCode};

use super::MIN_ISR_2;
use super::load::{ACKS_ALL, Load};
use crate::harness::responses::code;
use crate::harness::{Client, Cluster, eventually, fresh_name, ringmill_only, wait_for};

fn ids(members: &[ReplicaState]) -> Vec<i32> {
    let mut ids: Vec<_> = members.iter().map(|member| member.replica_id.0).collect();
    ids.sort_unstable();
    ids
}

fn member(members: Vec<ReplicaState>, id: i32) -> Option<ReplicaState> {
    members.into_iter().find(|member| member.replica_id.0 == id)
}

#[track_caller]
fn remove_voter(admin: &mut Client, voter: &ReplicaState) {
    let request = RemoveRaftVoterRequest::default().with_cluster_id(None).with_voter_id(voter.replica_id.0);
    let response = admin.call(&request.with_voter_directory_id(voter.replica_directory_id));
    assert_eq!(code(response.error_code), ErrorCode::None, "{:?}", response.error_message);
}

#[track_caller]
fn add_voter(admin: &mut Client, observer: &ReplicaState, port: u16) {
    let listener = Listener::default().with_name(text("CONTROLLER")).with_host(text("127.0.0.1")).with_port(port);
    let request = AddRaftVoterRequest::default().with_cluster_id(None).with_timeout_ms(30_000);
    let request = request.with_voter_id(observer.replica_id.0).with_voter_directory_id(observer.replica_directory_id);
    let response = admin.call(&request.with_listeners(vec![listener]));
    assert_eq!(code(response.error_code), ErrorCode::None, "{:?}", response.error_message);
}

#[test]
fn a_cluster_is_founded_only_once_every_founder_has_started() {
    ringmill_only!();
    let mut cluster = Cluster::stopped(&[1, 2, 3], &[1, 2, 3], &[]);
    for id in [1, 2] {
        let command = cluster[id].command();
        cluster[id].launch(command);
    }
    for id in [1, 2] {
        eventually("the node says what it waits for", || cluster[id].logged(&["waiting for the controller quorum"]));
        assert_eq!(cluster[id].http_status("/ready"), 503);
    }
    cluster[3].boot();
    let cluster_ids = [1, 2, 3].map(|id| {
        cluster[id].wait_until_ready();
        cluster[id].client().call(&requests::metadata(None)).cluster_id.unwrap()
    });
    assert!(cluster_ids.iter().all(|id| *id == cluster_ids[0]), "{cluster_ids:?}");
}

#[test]
fn every_listener_describes_the_same_voters_and_observers() {
    ringmill_only!();
    let cluster = Cluster::stopped(&[1, 2, 3, 4], &[1, 2, 3], &[]).started();
    let controllers = (1..=3).map(|id| cluster[id].controller_address);
    for address in cluster.addresses().into_values().chain(controllers) {
        let quorum = Client::try_open(address).unwrap().quorum();
        assert_eq!((ids(&quorum.current_voters), ids(&quorum.observers)), (vec![1, 2, 3], vec![4]), "at {address}");
        let leader = member(quorum.current_voters, quorum.leader_id.0).expect("the leader is a voter");
        assert!(quorum.high_watermark > 0 && leader.log_end_offset >= quorum.high_watermark);
    }
}

#[test]
fn without_a_quorum_partitions_go_on_and_changes_wait() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, MIN_ISR_2);
    let topic = cluster.new_topic(2, 2, &[]);
    let load = Load::start(&cluster, &topic, ACKS_ALL);
    let before = cluster.roles(&topic.name);

    cluster.kill(&[Cluster::CONTROLLER]);
    let request = requests::create_topic(&fresh_name(), 1, 2, &[]).with_timeout_ms(500);
    assert_eq!(code(cluster.client().call(&request).topics[0].error_code), ErrorCode::RequestTimedOut);
    load.finish_and_check(&cluster);

    cluster.boot(&[Cluster::CONTROLLER]);
    cluster.new_topic(1, 2, &[]);
    assert_eq!(cluster.roles(&topic.name), before);
}

#[test]
fn a_wiped_voter_is_explained_and_replaced_under_load_and_then_another_may_die() {
    ringmill_only!();
    let mut cluster = Cluster::combined(MIN_ISR_2);
    let topic = cluster.new_topic(3, 3, &[]);
    let load = Load::start(&cluster, &topic, ACKS_ALL);
    let mut admin = cluster[1].client();
    let old = member(admin.quorum().current_voters, 3).unwrap();

    cluster.wipe(3);
    cluster[3].boot();
    eventually("the node says why it has no vote", || cluster[3].logged(&["no vote", "wiped or replaced"]));
    let cure = format!(
        "remove-controller --controller-id 3 --controller-directory-id {}",
        DirectoryId(old.replica_directory_id)
    );
    assert!(cluster[3].logged(&[&cure]));
    let new = wait_for("the node observes", || member(admin.quorum().observers, 3));
    assert_ne!(new.replica_directory_id, old.replica_directory_id);
    assert_eq!(member(admin.quorum().current_voters, 3).unwrap().replica_directory_id, old.replica_directory_id);

    remove_voter(&mut admin, &old);
    assert_eq!(ids(&admin.quorum().current_voters), [1, 2]);
    add_voter(&mut admin, &new, cluster[3].controller_address.port());
    assert_eq!(member(admin.quorum().current_voters, 3).unwrap().replica_directory_id, new.replica_directory_id);
    cluster.wait_until_in_sync(&topic.name);

    let victim = cluster.controller().min(2);
    cluster.kill(&[victim]);
    cluster.new_topic(1, 2, &[]);
    load.wait_for_progress();
    cluster.boot(&[victim]);
    load.finish_and_check(&cluster);
    cluster.wait_until_identical(&topic);
}
