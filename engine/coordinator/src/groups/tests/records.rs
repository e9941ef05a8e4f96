//! The bytes here were made by Kafka 4.4's own record classes.

use bytes::Bytes;
use ringmill_config::GroupConfig;
use ringmill_wire::{TopicId, Uuid};

use crate::StateMachine;
use crate::groups::offsets::{CommittedOffset, OffsetKey};
use crate::groups::record::GroupRecord;
use crate::groups::{Groups, text};

const OFFSET_KEY: &str = "000100016700017400000001";
const OFFSET_VALUES: [&str; 5] = [
    "0000000000000000000500016d0000000000000009",
    "0001000000000000000500016d0000000000000009000000000000000b",
    "0002000000000000000500016d0000000000000009",
    "000300000000000000050000000200016d0000000000000009",
    "0004000000000000000500000002026d000000000000000901001000000000000000000000000000000007",
];
const GROUP_KEY: &str = "0002000167";
const GROUP_VALUES: [&str; 5] = [
    "000000017800000003000170000161000000010001610001630001680000000600000001010000000102",
    "00010001780000000300017000016100000001000161000163000168000000080000000600000001010000000102",
    "000200017800000003000170000161000000000000000900000001000161000163000168000000080000000600000001010000000102",
    "000300017800000003000170000161000000000000000900000001000161000169000163000168000000080000000600000001010000000102",
    "00040278000000030270026100000000000000090202610269026302680000000800000006020102020000",
];

fn hex(digits: &str) -> Bytes {
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

fn decode(key: &str, value: &str) -> GroupRecord {
    GroupRecord::decode(&hex(key), Some(&hex(value))).unwrap().unwrap()
}

#[test]
fn every_version_of_an_offset_is_read() {
    for (version, value) in OFFSET_VALUES.into_iter().enumerate() {
        let offset = CommittedOffset {
            offset: 5,
            leader_epoch: if version >= 3 { 2 } else { -1 },
            metadata: text("m"),
            commit_unix_ms: 9,
            expiry_unix_ms: (version == 1).then_some(11),
            topic_id: if version == 4 { TopicId(Uuid::from_u128(7)) } else { TopicId::ZERO },
        };
        let expected = GroupRecord::Offset(OffsetKey::new(&"g".into(), &"t".into(), 1), Some(offset));
        assert_eq!(decode(OFFSET_KEY, value), expected);
        assert_eq!(decode("000000016700017400000001", value), expected, "under the legacy key");
    }
}

#[test]
fn every_version_of_a_group_is_read() {
    for (version, value) in GROUP_VALUES.into_iter().enumerate() {
        let GroupRecord::Classic(id, Some(group)) = decode(GROUP_KEY, value) else { panic!("it is a group") };
        assert_eq!((&*id, &*group.protocol_type, group.generation), ("g", "x", 3));
        assert_eq!((group.protocol.as_deref(), group.leader.as_deref()), (Some("p"), Some("a")));
        assert_eq!(group.state_unix_ms, (version >= 2).then_some(9));
        let [member] = &group.members[..] else { panic!("it has one member") };
        assert_eq!((&*member.id, &member.subscription[..], &member.assignment[..]), ("a", &[1][..], &[2][..]));
        let profile = &member.profile;
        assert_eq!((&*profile.client_id, &*profile.client_host, profile.session_timeout_ms), ("c", "h", 6));
        assert_eq!(profile.rebalance_timeout_ms, if version >= 1 { 8 } else { 6 });
        assert_eq!(profile.instance_id.as_deref(), (version >= 3).then_some("i"));
    }
}

#[test]
fn records_are_written_as_kafka_writes_them() {
    for (key, value) in [(OFFSET_KEY, OFFSET_VALUES[4]), (OFFSET_KEY, OFFSET_VALUES[1]), (GROUP_KEY, GROUP_VALUES[3])] {
        let record = decode(key, value).encode();
        assert_eq!((record.key, record.value), (hex(key), Some(hex(value))));
    }
}

#[test]
fn unknown_types_and_tags_are_skipped() {
    let mut groups = Groups::new(&GroupConfig::default());
    assert_eq!(groups.replay(&hex("0011ffff"), Some(b"of a Streams group")), Ok(()));
    assert!(groups.groups.is_empty());

    let untagged = "0004000000000000000500000002026d0000000000000009";
    assert_eq!(decode(OFFSET_KEY, &format!("{untagged}01090100")), decode(OFFSET_KEY, &format!("{untagged}00")));
}

#[test]
fn a_value_that_is_cut_short_or_too_new_stops_the_loading() {
    let mut groups = Groups::new(&GroupConfig::default());
    for (key, values) in [(OFFSET_KEY, OFFSET_VALUES), (GROUP_KEY, GROUP_VALUES)] {
        for value in values.map(hex) {
            assert!((0..value.len()).all(|length| groups.replay(&hex(key), Some(&value[..length])).is_err()));
        }
        let error = groups.replay(&hex(key), Some(&hex("0005"))).unwrap_err();
        assert_eq!(error.to_string(), "its value has version 5, and only 0 to 4 are known");
    }
    assert!(groups.groups.is_empty());
}
