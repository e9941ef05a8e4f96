//! What time removes: offsets, empty groups and silent consumers.

use ringmill_wire::ErrorCode;

use super::classic_member::Member;
use super::consumer_member::{Consumer, converge};
use super::group::Group;
use crate::harness::{Broker, eventually};

fn impatient_broker() -> Broker {
    Broker::shared_with(&[
        ("offsets.topic.replication.factor", "1"),
        ("offsets.topic.num.partitions", "1"),
        ("offsets.retention.check.interval.ms", "100"),
        ("group.initial.rebalance.delay.ms", "0"),
        ("group.consumer.min.heartbeat.interval.ms", "100"),
        ("group.consumer.heartbeat.interval.ms", "100"),
        ("group.consumer.min.session.timeout.ms", "2000"),
        ("group.consumer.session.timeout.ms", "2000"),
    ])
}

#[test]
fn a_retention_time_of_minus_one_means_the_brokers_own() {
    let broker = impatient_broker();
    let topic = broker.client().new_topic(2, &[]);
    for version in 2..=4 {
        let mut group = Group::at(&broker, version);
        for (partition, retention_ms) in [(0, -1), (1, 1)] {
            let request = group.commit_request(&topic, &[(partition, 5)]).with_retention_time_ms(retention_ms);
            assert_eq!(group.send_commit(&request), [ErrorCode::None]);
        }
        eventually("the later offset expires", || group.offsets(&topic, &[1]) == [-1]);
        assert_eq!(group.offsets(&topic, &[0]), [5]);
    }
}

#[test]
fn a_group_ends_when_it_has_neither_members_nor_offsets() {
    let broker = impatient_broker();
    let topic = broker.client().new_topic(1, &[]);
    let [mut live, mut spent] = [(); 2].map(|()| Group::at(&broker, 3));
    let mut member = Member::new(&broker, &live);
    member.lead_alone();
    let request = spent.commit_request(&topic, &[(0, 5)]).with_retention_time_ms(1);
    assert_eq!(spent.send_commit(&request), [ErrorCode::None]);

    eventually("the group whose offset expired ends", || !spent.is_listed());
    assert_eq!(member.leave(), ErrorCode::None);
    eventually("the group whose member left ends", || !live.is_listed());
}

#[test]
fn a_silent_consumer_loses_its_partitions_when_its_session_ends() {
    let broker = impatient_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(2, &[]);
    let [mut steady, mut silent] = [(); 2].map(|()| Consumer::subscribed(&broker, &group, &topic));
    converge(&mut group, &mut [&mut steady, &mut silent], 1);
    converge(&mut group, &mut [&mut steady], 2);
    assert_eq!(silent.refusal(&silent.request()), Some(ErrorCode::UnknownMemberId));
}
