//! What the coordinator acknowledged outlasts `kill -9`, and a change in the number of shards.

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;

use super::classic_member::Member;
use super::consumer_member::{Consumer, converge};
use super::group::{Committed, Group};
use super::{OFFSETS_TOPIC, SETTINGS};
use crate::harness::{Broker, eventually};

fn crash(broker: &mut Broker, shards: usize, groups: &mut [&mut Group]) {
    broker.kill();
    broker.set("ringmill.shards", shards).boot();
    groups.iter_mut().for_each(|group| group.reconnect(broker));
}

#[test]
fn offsets_and_each_kind_of_deletion_survive() {
    let mut broker = Broker::start_with(SETTINGS);
    let mut client = broker.client();
    let [topic, doomed] = [(); 2].map(|()| client.new_topic(2, &[]));
    let [mut kept, mut deleted, mut trimmed] = [(); 3].map(|()| Group::new(&broker));
    for group in [&mut kept, &mut deleted, &mut trimmed] {
        group.commit(&topic, &[(0, 4), (1, 6)]);
        group.commit(&topic, &[(0, 5)]);
        group.commit(&doomed, &[(0, 7)]);
    }
    let mut request = trimmed.commit_request(&topic, &[(1, 8)]);
    let partition = &mut request.topics[0].partitions[0];
    (partition.committed_leader_epoch, partition.committed_metadata) = (0, Some(text("m")));
    assert_eq!(trimmed.send_commit(&request), [ErrorCode::None]);
    assert_eq!((deleted.delete(), trimmed.delete_offsets(&topic, &[0])), (ErrorCode::None, Ok(vec![ErrorCode::None])));
    client.delete_topic(&doomed);
    eventually("its offsets are gone", || [&mut kept, &mut trimmed].map(|one| one.offsets(&doomed, &[0])) == [[-1]; 2]);

    for (shards, offset) in [(3, 6), (1, 7)] {
        crash(&mut broker, shards, &mut [&mut kept, &mut deleted, &mut trimmed]);
        assert_eq!([kept.is_listed(), deleted.is_listed(), trimmed.is_listed()], [true, false, true]);
        assert_eq!(kept.fetch(None), Ok(vec![Committed::plain(&topic, 0, 5), Committed::plain(&topic, 1, offset)]));
        assert_eq!(deleted.offsets(&topic, &[0, 1]), [-1, -1]);
        let annotated = Committed { leader_epoch: 0, metadata: "m".into(), ..Committed::plain(&topic, 1, 8) };
        assert_eq!(trimmed.fetch(None), Ok(vec![annotated]));
        kept.commit(&topic, &[(1, offset + 1)]);
    }
}

#[test]
fn members_of_both_protocols_carry_on_without_a_rebalance() {
    let mut broker = Broker::start_with(SETTINGS);
    let topic = broker.client().new_topic(4, &[]);
    let [mut classic, mut modern] = [(); 2].map(|()| Group::new(&broker));
    let [mut leader, mut old, mut follower] = ["a", "b", "b"].map(|id| Member::with_instance_id(&broker, &classic, id));
    leader.lead(&mut old);
    follower.join();
    let [mut first, mut second] = [(); 2].map(|()| Consumer::subscribed(&broker, &modern, &topic));
    converge(&mut modern, &mut [&mut first, &mut second], 2);
    let before = (first.epoch, first.owned.clone());

    crash(&mut broker, 3, &mut [&mut classic, &mut modern]);
    for client in [&mut leader.client, &mut old.client, &mut follower.client, &mut first.client, &mut second.client] {
        *client = broker.client();
    }
    let heartbeats = [leader.heartbeat(), follower.heartbeat(), old.heartbeat()];
    assert_eq!(heartbeats, [ErrorCode::None, ErrorCode::None, ErrorCode::FencedInstanceId]);
    assert_eq!([leader.sync(&[]).unwrap(), follower.sync(&[]).unwrap()], ["left", "right"]);
    assert_eq!(classic.commit_as(&leader.id, 2, &topic, 5), ErrorCode::None);
    follower.leave();
    leader.lead_alone();
    assert_eq!(leader.generation, 3);

    converge(&mut modern, &mut [&mut first, &mut second], 2);
    assert_eq!((first.epoch, first.owned.clone()), before);
    second.leave();
    converge(&mut modern, &mut [&mut first], 4);
}

#[test]
fn a_member_that_does_not_come_back_times_out_after_the_restart() {
    let mut broker = Broker::start_with(SETTINGS);
    let mut group = Group::new(&broker);
    let mut member = Member::new(&broker, &group);
    member.session_timeout_ms = 1500;
    member.lead_alone();
    crash(&mut broker, 2, &mut [&mut group]);
    eventually("the group is empty", || group.state() == "Empty");
}

#[test]
fn offsets_and_members_are_loaded_from_a_compacted_offsets_topic() {
    let mut broker = Broker::stopped();
    broker.set_all(SETTINGS).set("offsets.topic.num.partitions", 1).set("offsets.topic.segment.bytes", 1 << 20);
    broker.set("log.cleaner.backoff.ms", 50).set("log.cleaner.min.cleanable.ratio", 0).boot();
    let topic = broker.client().new_topic(4, &[]);
    let [mut busy, mut deleted, mut classic, mut modern] = [(); 4].map(|()| Group::new(&broker));
    deleted.commit(&topic, &[(0, 5)]);
    assert_eq!(deleted.delete(), ErrorCode::None);
    let [mut leader, mut follower] = [(); 2].map(|()| Member::new(&broker, &classic));
    leader.lead(&mut follower);
    // Compaction leaves the records of this group in an order in which no coordinator would write them.
    let [mut gone, mut first] = [(); 2].map(|()| Consumer::subscribed(&broker, &modern, &topic));
    converge(&mut modern, &mut [&mut gone, &mut first], 2);
    let mut second = Consumer::subscribed(&broker, &modern, &topic);
    gone.leave();
    converge(&mut modern, &mut [&mut first, &mut second], 2);
    let before = modern.describe_consumers();

    for offset in 1..=100 {
        let mut request = busy.commit_request(&topic, &[0, 1, 2, 3].map(|partition| (partition, offset)));
        request.topics[0].partitions.iter_mut().for_each(|one| one.committed_metadata = Some(text(&"m".repeat(4000))));
        assert_eq!(busy.send_commit(&request), [ErrorCode::None; 4]);
    }
    let offsets_topic = busy.client.run(async |connection| connection.topic(OFFSETS_TOPIC).await).unwrap();
    eventually("the first segment is cleaned", || busy.client.read(&offsets_topic, 0).len() < 300);

    crash(&mut broker, 3, &mut [&mut busy, &mut deleted, &mut classic, &mut modern]);
    assert_eq!((busy.offsets(&topic, &[0, 1, 2, 3]), deleted.is_listed()), (vec![100; 4], false));
    assert_eq!((&*classic.state(), classic.describe().members.len()), ("Stable", 2));
    let after = modern.describe_consumers();
    assert_eq!((&*after.group_state, after.group_epoch, after.members.len()), ("Stable", before.group_epoch, 2));
    for member in [&mut first, &mut second] {
        let owned = member.owned.clone();
        member.client = broker.client();
        assert_eq!((member.heartbeat().member_epoch, &member.owned), (before.group_epoch, &owned));
    }
}

#[test]
fn a_waiting_join_does_not_hold_up_a_clean_stop() {
    let mut broker = Broker::start_with(SETTINGS);
    let mut group = Group::new(&broker);
    let [mut leader, mut newcomer] = [(); 2].map(|()| Member::new(&broker, &group));
    leader.lead_alone();
    let _waiting = newcomer.start_join();
    leader.wait_for_rebalance();

    broker.restart();
    group.reconnect(&broker);
    leader.client = broker.client();
    assert_eq!((leader.heartbeat(), group.describe().members.len()), (ErrorCode::None, 1));
}
