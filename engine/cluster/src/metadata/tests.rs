use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringmill_wire::{
    BrokerId, ClusterId, DirectoryId, LeaderEpoch, PartitionId, ProducerId, ScramCredential, ScramMechanism, TopicId,
    Uuid,
};

use super::*;
use crate::acl::{Acl, Operation, PatternType, Permission, ResourceType};
use crate::encoding::{decode, encode};
use crate::quota::{QuotaEntity, QuotaKey, Rate};
use crate::{DecodeError, LogIndex};

const A: TopicId = TopicId(Uuid::from_u128(0xa));
const B: TopicId = TopicId(Uuid::from_u128(0xb));
const GONE: TopicId = TopicId(Uuid::from_u128(0xf));
const A0: PartitionId = PartitionId { topic: A, index: 0 };

const DIRECTORY: DirectoryId = DirectoryId(Uuid::from_u128(0xd));

fn ids(brokers: &[i32]) -> Vec<BrokerId> {
    brokers.iter().copied().map(BrokerId).collect()
}

fn broker(id: i32) -> Broker {
    let registration = Registration {
        id: BrokerId(id),
        incarnation: 0xe,
        directories: vec![DIRECTORY],
        rack: Some("r".into()),
        endpoints: BTreeMap::from([("P".into(), Endpoint { host: "h".into(), port: 9092 })]),
        peer_listener: "P".into(),
        shards: 4,
        ..Registration::default()
    };
    Broker::new(registration, BrokerEpoch(2))
}

fn partition() -> Partition {
    Partition {
        leader_epoch: LeaderEpoch(3),
        partition_epoch: PartitionEpoch(4),
        ..Partition::new(ids(&[1, 2]), ids(&[1]), 1, Slot(5))
    }
}

/// A change that `A0` can take after the history.
fn next() -> Partition {
    Partition { partition_epoch: PartitionEpoch(6), ..partition() }
}

fn change(change: Partition) -> Record {
    Record::PartitionChange(A0, change)
}

fn broker_configs(broker: Option<BrokerId>) -> Record {
    Record::BrokerConfigs(broker, DynamicConfigs(BTreeMap::from([("k".into(), "v".into())])))
}

fn acl(name: &str) -> Acl {
    Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Prefixed,
        name: name.into(),
        principal: "U:p".into(),
        host: "*".into(),
        operation: Operation::Create,
        permission: Permission::Allow,
    }
}

fn producer_quota(entity: QuotaEntity) -> Record {
    Record::Quotas(entity, [(QuotaKey::ProducerByteRate, Rate::new(2.0))].into())
}

/// One record of each type. It leaves broker 1 active, broker 2 fenced, and topic `a` with one partition.
fn history() -> Vec<Record> {
    let reassignment = Some(Box::new(Reassignment { origin: ids(&[1]), target: ids(&[1, 2]) }));
    let credential =
        ScramCredential { salt: vec![201], stored_key: vec![202], server_key: vec![203], iterations: 4096 };
    vec![
        Record::Founding(ClusterId(Uuid::from_u128(0xc))),
        Record::Broker(broker(1)),
        Record::Broker(broker(2)),
        Record::BrokerState(BrokerId(1), BrokerState::Active),
        Record::Topic(A, "a".into()),
        Record::Partition(A0, partition()),
        change(Partition { partition_epoch: PartitionEpoch(5), offline: ids(&[2]), reassignment, ..next() }),
        Record::TopicConfigs(A, BTreeMap::from([("k".into(), "v".into())])),
        Record::ProducerIds(ProducerId(1000)),
        Record::Topic(B, "b".into()),
        Record::TopicRemoval(B),
        broker_configs(Some(BrokerId(1))),
        broker_configs(None),
        Record::Voters(vec![Voter { node: BrokerId(1), directory: DIRECTORY, endpoint: None }]),
        Record::DeletedTopic(GONE, DeletedReplicas { name: "g".into(), brokers: ids(&[1, 2]) }),
        Record::ReplicasDeleted(GONE, BrokerId(1)),
        Record::GroupConfigs("g".into(), BTreeMap::from([("k".into(), "v".into())])),
        Record::Broker(broker(3)),
        Record::BrokerRemoval(BrokerId(3)),
        Record::BrokerEpochs(BrokerEpoch(7)),
        Record::ClusterName("n".into()),
        Record::Acl(acl("a")),
        Record::Acl(acl("b")),
        Record::AclRemoval(acl("b")),
        Record::Credential("u".into(), ScramMechanism::Sha512, Some(credential)),
        Record::Credential("u".into(), ScramMechanism::Sha256, None),
        producer_quota(QuotaEntity::UserClient("u".into(), String::new())),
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
    delta.finish(LogIndex(7), 1)
}

#[test]
fn each_record_keeps_its_bytes() {
    let id = |digit: char| format!("{digit:0>32}");
    let [a, b, c, d, e, f] = ['a', 'b', 'c', 'd', 'e', 'f'].map(id);
    let (none, one, two, both) = ("00000000", "00000001 00000001", "00000001 00000002", "00000002 00000001 00000002");
    let places = "01 00000001 72 00000001 00000001 50 00000001 68 2384 00000001 50";
    let broker = format!("0000000000000002 {e} 00 00000001 {d} {places} 00000004 00000001 00");
    let (lead, moving) = ("00000001 00000003", format!("01 {one} {both}"));
    let grant = "00000003 553a70 00000001 2a 05 03";
    let golden = [
        format!("0100 {c}"),
        format!("0200 00000001 {broker}"),
        format!("0200 00000002 {broker}"),
        "0a00 00000001 01".to_owned(),
        format!("0300 {a} 00000001 61"),
        format!("0400 {a} 00000000 {both} {one} {none} {none} {none} {lead} 00000004 00000001 00000005 00 00"),
        format!("0500 {a} 00000000 {both} {one} {none} {none} {two} {lead} 00000005 00000001 00000005 00 {moving}"),
        format!("0600 {a} 00000001 00000001 6b 00000001 76"),
        "0800 00000000000003e8".to_owned(),
        format!("0300 {b} 00000001 62"),
        format!("0700 {b}"),
        "0900 01 00000001 00000001 00000001 6b 00000001 76".to_owned(),
        "0900 00 00000001 00000001 6b 00000001 76".to_owned(),
        format!("0b00 00000001 00000001 {d} 00"),
        format!("0d00 {f} 00000001 67 {both}"),
        format!("0c00 {f} 00000001"),
        "0e00 00000001 67 00000001 00000001 6b 00000001 76".to_owned(),
        format!("0200 00000003 {broker}"),
        "0f00 00000003".to_owned(),
        "1000 0000000000000007".to_owned(),
        "1100 00000001 6e".to_owned(),
        format!("1200 02 04 00000001 61 {grant}"),
        format!("1200 02 04 00000001 62 {grant}"),
        format!("1300 02 04 00000001 62 {grant}"),
        "1400 00000001 75 02 01 00000001 c9 00000001 ca 00000001 cb 00001000".to_owned(),
        "1400 00000001 75 01 00".to_owned(),
        "1500 02 00000001 75 00000000 00000001 00 4000000000000000".to_owned(),
    ];
    assert_eq!(history().len(), golden.len());
    for (record, golden) in history().into_iter().zip(golden) {
        let bytes = encode(&record);
        assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), golden.replace(' ', ""));
        assert_eq!(decode(&bytes), Ok(record));
    }
}

#[test]
fn a_change_of_broker_configs_touches_every_topic() {
    let before = image_of(&history());
    let delta = delta_of(&before, &[Record::BrokerConfigs(None, DynamicConfigs(BTreeMap::new()))]);
    assert_eq!((delta.broker_configs_changed, delta.changed), (true, vec![A]));
    assert_eq!((delta.image.broker_configs(None).len(), delta.image.broker_configs(Some(BrokerId(1))).len()), (0, 1));
    assert!(!delta_of(&before, &[change(next())]).broker_configs_changed);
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
    assert_eq!(image.partition(A0).unwrap().offline, ids(&[2]));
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
        Record::Topic(GONE, "other".into()),
        Record::ReplicasDeleted(GONE, BrokerId(1)),
        Record::Voters(Vec::new()),
        Record::TopicRemoval(B),
        Record::ProducerIds(ProducerId(999)),
        Record::Acl(acl("a")),
        Record::AclRemoval(acl("b")),
        producer_quota(QuotaEntity::Ip("::1".into())),
    ];
    for record in contradictions {
        let mut changed = image.clone();
        assert!(changed.apply(&record).is_err(), "{record:?}");
        assert_eq!(changed, image);
    }
    assert!(Image::default().apply(&Record::Topic(A, "a".into())).is_err());
}

#[test]
fn no_secret_shows_in_a_record_an_image_or_an_error() {
    let password = Record::BrokerConfigs(None, DynamicConfigs([("ssl.key.password".into(), "hunter2".into())].into()));
    let records = [history(), vec![password.clone()]].concat();
    let shown = format!("{records:?} {:?} {}", image_of(&records), Image::default().apply(&password).unwrap_err());
    assert!(shown.contains("ssl.key.password"), "{shown}");
    assert!(["hunter2", "[201]", "[202]", "[203]"].iter().all(|secret| !shown.contains(secret)), "{shown}");
}

#[test]
fn an_illegal_step_of_a_broker_partition_or_replica_is_refused() {
    let mut image = image_of(&history());
    let leaderless = || Partition { isr: ids(&[]), leader: BrokerId::NONE, leader_epoch: LeaderEpoch(4), ..next() };
    let refuses = |image: &Image, record: Record, words: &str| {
        let mut changed = image.clone();
        let error = changed.apply(&record).unwrap_err().to_string();
        assert!(error.contains(words) && changed == *image, "{error}");
    };
    let cases = [
        (Record::BrokerState(BrokerId(1), BrokerState::Fenced), "still in an ISR"),
        (Record::BrokerState(BrokerId(2), BrokerState::Resigned), "cannot reach that state"),
        (Record::Broker(Broker { epoch: BrokerEpoch(3), ..broker(1) }), "still in an ISR"),
        (change(Partition { partition_epoch: PartitionEpoch(5), ..next() }), "not the next"),
        (change(Partition { leader_epoch: LeaderEpoch(4), ..next() }), "under the same leader"),
        (change(Partition { leader: BrokerId(2), ..next() }), "outside the ISR"),
        (change(Partition { isr: ids(&[1, 2]), ..next() }), "a fenced broker"),
        (change(Partition { isr: ids(&[1, 3]), ..next() }), "stray"),
        (change(Partition { min_isr: 3, ..next() }), "out of range"),
        (change(Partition { elr: ids(&[2]), ..next() }), "leave the ELR behind"),
        (change(Partition { elr: ids(&[2]), min_isr: 2, ..next() }), "a replica cannot reach"),
        (change(leaderless()), "could ever lead"),
        (change(Partition { replicas: ids(&[1]), ..next() }), "no new epoch"),
        (change(Partition { heir: Some(BrokerId(2)), ..next() }), "the heir is not in sync"),
        (change(Partition { replicas: ids(&[2]), last_known: ids(&[2]), ..leaderless() }), "an election may need"),
        (Record::BrokerRemoval(BrokerId(1)), "only a fenced broker"),
        (Record::BrokerRemoval(BrokerId(2)), "still has a replica"),
        (change(Partition { elr: ids(&[1]), leader_epoch: LeaderEpoch(3), ..leaderless() }), "no new epoch"),
    ];
    cases.into_iter().for_each(|(record, words)| refuses(&image, record, words));

    image.apply(&change(Partition { last_known: ids(&[1]), ..leaderless() })).unwrap();
    let trusted_again = Partition { elr: ids(&[1]), partition_epoch: PartitionEpoch(7), ..leaderless() };
    refuses(&image, change(trusted_again), "the partition cannot reach");
}

#[test]
fn comparing_two_images_finds_what_the_records_between_them_touched() {
    let before = image_of(&history());
    let stories = [
        vec![],
        vec![change(next())],
        vec![Record::TopicRemoval(A), Record::Topic(B, "a".into())],
        vec![Record::BrokerState(BrokerId(2), BrokerState::Active)],
        vec![Record::BrokerConfigs(None, DynamicConfigs(BTreeMap::new()))],
    ];
    for records in stories {
        let delta = Delta { turnover: Turnover::default(), ..delta_of(&before, &records) };
        assert_eq!(Delta::between(&before, delta.image.clone(), delta.index, delta.term), delta);
    }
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
fn a_change_to_a_partition_names_that_partition_and_not_its_topic() {
    let before = image_of(&history());
    let delta = delta_of(&before, &[change(next())]);
    assert_eq!((delta.changed, delta.partitions), (vec![], vec![(A0, next().slot)]));
    assert!(delta_of(&before, &[change(next()), Record::TopicRemoval(A)]).partitions.is_empty());
}

#[test]
fn a_recreated_topic_is_both_removed_and_changed() {
    let delta =
        delta_of(&image_of(&history()), &[change(next()), Record::TopicRemoval(A), Record::Topic(B, "a".into())]);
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
