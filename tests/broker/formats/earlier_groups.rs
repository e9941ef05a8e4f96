//! The fixtures' groups.

use ringmill_wire::ErrorCode;

use super::{brokers, group, topic};
use crate::groups::classic_member::Member;
use crate::groups::consumer_member::Consumer;
use crate::groups::group::Committed;
use crate::harness::ringmill_only;

#[test]
fn groups_of_both_protocols_keep_their_offsets() {
    ringmill_only!();
    for broker in brokers() {
        let plain = topic(&broker, "plain");
        for (id, offsets) in [("classic", [(0, 7), (1, 17)]), ("modern", [(0, 8), (1, 18)])] {
            let committed = |(partition, offset)| Committed {
                // The client that wrote it sends a C string, with its terminator.
                metadata: format!("of {id}\0"),
                ..Committed::plain(&plain, partition, offset)
            };
            assert_eq!(group(&broker, id).fetch(None).unwrap(), offsets.map(committed));
        }
    }
}

#[test]
fn a_classic_member_carries_on_in_its_generation() {
    ringmill_only!();
    for broker in brokers() {
        let mut classic = group(&broker, "classic");
        let described = classic.describe();
        let [stored] = &described.members[..] else { panic!("{described:?}") };
        assert_eq!([&*described.group_state, &*stored.client_id], ["Stable", "classic-member"]);
        assert!(stored.member_assignment.windows(5).any(|bytes| bytes == b"plain"));

        let mut member = Member::new(&broker, &classic);
        (member.id, member.generation) = (stored.member_id.clone(), 1);
        assert_eq!(member.heartbeat(), ErrorCode::None);
        assert_eq!(classic.commit_as(&member.id, 1, &topic(&broker, "plain"), 9), ErrorCode::None);
    }
}

#[test]
fn a_member_of_the_consumer_protocol_carries_on_in_its_epoch() {
    ringmill_only!();
    for broker in brokers() {
        let (mut modern, plain) = (group(&broker, "modern"), topic(&broker, "plain"));
        let described = modern.describe_consumers();
        let [stored] = &described.members[..] else { panic!("{described:?}") };
        assert_eq!([&*described.group_state, &*stored.client_id], ["Stable", "modern-member"]);
        let [assigned] = &stored.assignment.topic_partitions[..] else { panic!("{stored:?}") };
        assert_eq!((assigned.topic_id, &assigned.partitions[..]), (plain.id.0, &[0, 1][..]));

        let mut member = Consumer::new(&broker, &modern);
        (member.id, member.epoch) = (stored.member_id.clone(), stored.member_epoch);
        member.owned = [(plain.id.0, 0), (plain.id.0, 1)].into();
        assert_eq!(member.heartbeat().member_epoch, stored.member_epoch);
        assert_eq!(modern.commit_as(&member.id, member.epoch, &plain, 9), ErrorCode::None);
    }
}
