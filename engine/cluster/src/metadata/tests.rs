use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringmill_wire::{BrokerId, ClusterId, DirectoryId, LeaderEpoch, PartitionId, ProducerId, TopicId, Uuid};

use super::*;
use crate::DecodeError;
use crate::encoding::{decode, encode};

const A: TopicId = TopicId(Uuid::from_u128(0xa));
const B: TopicId = TopicId(Uuid::from_u128(0xb));
const A0: PartitionId = PartitionId { topic: A, index: 0 };

fn partition() -> Partition {
    Partition {
        replicas: vec![BrokerId(1), BrokerId(2)],
        isr: vec![BrokerId(1)],
        leader: BrokerId(1),
        leader_epoch: LeaderEpoch(3),
        partition_epoch: PartitionEpoch(4),
        slot: Slot(5),
    }
}

fn change(leader: i32, leader_epoch: i32, partition_epoch: i32) -> Record {
    let change = PartitionChange {
        isr: vec![BrokerId(leader)],
        leader: BrokerId(leader),
        leader_epoch: LeaderEpoch(leader_epoch),
        partition_epoch: PartitionEpoch(partition_epoch),
    };
    Record::PartitionChange(A0, change)
}

fn broker_configs(broker: Option<BrokerId>) -> Record {
    Record::BrokerConfigs(broker, BTreeMap::from([("k".into(), "v".into())]))
}

/// One record of each type, leaving topic `a` with one partition.
fn history() -> Vec<Record> {
    let broker = Broker {
        id: BrokerId(1),
        epoch: BrokerEpoch(2),
        directories: vec![DirectoryId(Uuid::from_u128(0xd))],
        rack: Some("r".into()),
        endpoints: BTreeMap::from([("P".into(), Endpoint { host: "h".into(), port: 9092 })]),
    };
    vec![
        Record::Founding(ClusterId(Uuid::from_u128(0xc))),
        Record::Broker(broker),
        Record::Topic(A, "a".into()),
        Record::Partition(A0, partition()),
        change(1, 4, 5),
        Record::TopicConfigs(A, BTreeMap::from([("k".into(), "v".into())])),
        Record::ProducerIds(ProducerId(1000)),
        Record::Topic(B, "b".into()),
        Record::TopicRemoval(B),
        broker_configs(Some(BrokerId(1))),
        broker_configs(None),
    ]
}

fn image_of(records: &[Record]) -> Image {
    let mut image = Image::default();
    records.iter().for_each(|record| image.apply(record).unwrap());
    image
}

fn delta_of(before: &Image, records: &[Record]) -> Delta {
    let mut delta = DeltaBuilder::new(before);
    records.iter().for_each(|record| delta.apply(record).unwrap());
    delta.finish()
}

#[test]
fn each_record_keeps_its_bytes() {
    let id = |digit: char| format!("{digit:0>32}");
    let (a, b, c, d) = (id('a'), id('b'), id('c'), id('d'));
    let golden = [
        format!("0100 {c}"),
        format!("0200 00000001 0000000000000002 00000001 {d} 01 00000001 72 00000001 00000001 50 00000001 68 2384"),
        format!("0300 {a} 00000001 61"),
        format!("0400 {a} 00000000 00000002 00000001 00000002 00000001 00000001 00000001 00000003 00000004 00000005"),
        format!("0500 {a} 00000000 00000001 00000001 00000001 00000004 00000005"),
        format!("0600 {a} 00000001 00000001 6b 00000001 76"),
        "0800 00000000000003e8".to_owned(),
        format!("0300 {b} 00000001 62"),
        format!("0700 {b}"),
        "0900 01 00000001 00000001 00000001 6b 00000001 76".to_owned(),
        "0900 00 00000001 00000001 6b 00000001 76".to_owned(),
    ];
    for (record, golden) in history().into_iter().zip(golden) {
        let bytes = encode(&record);
        assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), golden.replace(' ', ""));
        assert_eq!(decode(&bytes), Ok(record));
    }
}

#[test]
fn a_change_of_broker_configs_touches_every_topic() {
    let before = image_of(&history());
    let delta = delta_of(&before, &[Record::BrokerConfigs(None, BTreeMap::new())]);
    assert_eq!((delta.broker_configs_changed, delta.changed), (true, vec![A]));
    assert_eq!((delta.image.broker_configs(None).len(), delta.image.broker_configs(Some(BrokerId(1))).len()), (0, 1));
    assert!(!delta_of(&before, &[change(1, 5, 6)]).broker_configs_changed);
}

#[test]
fn a_later_releases_record_is_refused_rather_than_skipped() {
    assert_eq!(decode::<Record>(&[200, 0]), Err(DecodeError::UnknownRecord(200)));
    assert_eq!(decode::<Record>(&[3, 1]), Err(DecodeError::UnknownVersion { what: "a Topic record", version: 1 }));
}

#[test]
fn cut_records_and_lying_counts_are_refused() {
    let bytes = encode(&history());
    assert!((0..bytes.len()).all(|length| decode::<Vec<Record>>(&bytes[..length]).is_err()));
    assert!(decode::<Vec<Record>>(&[0xff; 8]).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn altered_bytes_never_read_as_the_original(place: prop::sample::Index, flip in 1u8..) {
        let mut bytes = encode(&history());
        *place.get_mut(&mut bytes) ^= flip;
        prop_assert_ne!(decode(&bytes), Ok(history()));
    }
}

#[test]
fn an_image_is_rebuilt_from_its_own_records() {
    let image = image_of(&history());
    assert_eq!(image_of(&image.records()), image);
    assert_eq!(image.topic("a").unwrap().configs()["k"], "v");
    assert_eq!(image.partition(A0).unwrap().leader_epoch, LeaderEpoch(4));
    assert_eq!(image.partition(PartitionId { topic: A, index: -1 }), None);
    assert_eq!(image.topic("b"), None);
}

#[test]
fn a_record_that_contradicts_the_image_is_refused_and_changes_nothing() {
    let image = image_of(&history());
    let contradictions = [
        history()[0].clone(),
        history()[1].clone(),
        Record::Topic(A, "other".into()),
        Record::Topic(B, "a".into()),
        Record::Partition(PartitionId { topic: A, index: 2 }, partition()),
        change(1, 5, 5),
        change(1, 3, 6),
        change(2, 4, 6),
        Record::TopicRemoval(B),
        Record::ProducerIds(ProducerId(999)),
    ];
    for record in contradictions {
        let mut changed = image.clone();
        assert!(changed.apply(&record).is_err(), "{record:?}");
        assert_eq!(changed, image);
    }
    assert!(Image::default().apply(&Record::Topic(A, "a".into())).is_err());
}

#[test]
fn a_delta_names_what_changed_and_shares_the_rest() {
    let before = image_of(&history());
    let delta = delta_of(&before, &[Record::Topic(B, "b".into())]);

    assert_eq!((delta.changed, delta.removed), (vec![B], vec![]));
    assert!(std::ptr::eq(delta.image.topic("a").unwrap(), before.topic("a").unwrap()));
    assert_eq!(before.topic("b"), None);
}

#[test]
fn a_recreated_topic_is_both_removed_and_changed() {
    let delta =
        delta_of(&image_of(&history()), &[change(1, 5, 6), Record::TopicRemoval(A), Record::Topic(B, "a".into())]);
    assert_eq!(delta.removed, [RemovedTopic { id: A, name: "a".into(), partition_count: 1 }]);
    assert_eq!(delta.changed, [B]);
}

#[test]
fn a_topic_that_came_and_went_is_in_neither_list() {
    let delta = delta_of(&image_of(&history()), &[Record::Topic(B, "b".into()), Record::TopicRemoval(B)]);
    assert_eq!((delta.changed, delta.removed), (vec![], vec![]));
}

#[test]
fn a_delta_can_cross_threads() {
    let delta = delta_of(&image_of(&history()), &[]);
    let count = std::thread::scope(|scope| scope.spawn(|| delta.image.topics().len()).join().unwrap());
    assert_eq!(count, 1);
}
