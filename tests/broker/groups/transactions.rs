//! Offsets that are sent in transactions.

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{GroupId, TxnOffsetCommitRequest};
use ringmill_wire::transaction::Outcome;

use super::classic_member::Member;
use super::group::Group;
use super::sending::ADDING_VERSION;
use super::{OFFSETS_TOPIC, SETTINGS, shared_broker};
use crate::cluster::offsets::find;
use crate::harness::{Broker, Cluster, eventually, persist};
use crate::transactions::writer::{EXPLICIT, IMPLICIT, Writer, find_coordinator};

const UNSTABLE: Result<i64, ErrorCode> = Err(ErrorCode::UnstableOffsetCommit);

fn writer_at(broker: &Broker, version: i16) -> Writer {
    Writer::new(broker, if version >= ADDING_VERSION { IMPLICIT } else { EXPLICIT })
}

#[test]
fn an_offset_counts_once_its_transaction_commits_at_every_version() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(2, &[]);
    for version in broker.client().versions::<TxnOffsetCommitRequest>() {
        let (mut group, mut writer) = (Group::new(&broker), writer_at(&broker, version));
        for (offset, end, before) in [(5, Writer::commit as fn(&mut Writer), -1), (9, Writer::abort, 5)] {
            if version < ADDING_VERSION {
                writer.add_offsets(&group).unwrap();
            }
            let mut request = writer.offsets_request(&group, &topic, &[(0, offset), (1, offset), (2, offset)]);
            request.topics[0].partitions[1].committed_metadata = Some(text(&"m".repeat(4097)));
            let errors = [ErrorCode::None, ErrorCode::OffsetMetadataTooLarge, ErrorCode::UnknownTopicOrPartition];
            assert_eq!(group.send_in_transaction(version, &request), errors, "v{version}");
            assert_eq!(group.offsets(&topic, &[0]), [before]);
            assert_eq!([0, 1].map(|partition| group.stable_offset(&topic, partition)), [UNSTABLE, Ok(-1)]);
            end(&mut writer);
            assert_eq!(group.stable_offset(&topic, 0), Ok(5), "v{version}");
        }
    }
}

#[test]
fn an_offset_from_outside_its_producers_transaction_is_refused_in_its_versions_words() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(1, &[]);
    for version in broker.client().versions::<TxnOffsetCommitRequest>() {
        let (mut group, mut writer) = (Group::new(&broker), writer_at(&broker, version));
        let request = writer.offsets_request(&group, &topic, &[(0, 9)]);
        let refusal =
            |group: &mut Group, request: &TxnOffsetCommitRequest| group.send_in_transaction(version, request)[0];
        let late = match version {
            ..4 => ErrorCode::InvalidTxnState,
            4 => ErrorCode::TransactionAbortable,
            _ => ErrorCode::InvalidProducerEpoch,
        };
        let stranger = request.clone().with_transactional_id(text("stranger").into());
        assert_eq!(refusal(&mut group, &stranger), ErrorCode::InvalidProducerIdMapping, "v{version}");
        assert_eq!(refusal(&mut group, &request.clone().with_group_id(GroupId::default())), ErrorCode::InvalidGroupId);

        writer.send_offset(&mut group, &topic, 0, 5).unwrap();
        writer.commit();
        assert_eq!(refusal(&mut group, &request), late, "v{version}");

        writer.send_offset(&mut group, &topic, 0, 7).unwrap();
        writer.successor(&broker);
        let fenced = writer.offsets_request(&group, &topic, &[(0, 9)]);
        assert_eq!(refusal(&mut group, &fenced), ErrorCode::InvalidProducerEpoch, "v{version}");
        assert_eq!(group.stable_offset(&topic, 0), Ok(5), "v{version}");
    }
}

#[test]
fn a_producer_whose_consumer_has_lost_its_generation_sends_no_offset() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(1, &[]);
    for version in 3..=ADDING_VERSION {
        let (mut group, mut writer) = (Group::new(&broker), writer_at(&broker, version));
        let mut member = Member::with_instance_id(&broker, &group, "instance");
        member.lead_alone();
        if version < ADDING_VERSION {
            writer.add_offsets(&group).unwrap();
        }
        let request = writer.offsets_request(&group, &topic, &[(0, 9)]);
        let request = request.with_member_id(member.id.clone()).with_generation_id(member.generation);
        let stranger = request.clone().with_member_id(text("stranger"));
        for (request, error) in [
            (request.clone().with_generation_id(member.generation - 1), ErrorCode::IllegalGeneration),
            (stranger.clone(), ErrorCode::UnknownMemberId),
            (stranger.with_group_instance_id(member.instance_id.clone()), ErrorCode::FencedInstanceId),
        ] {
            assert_eq!(group.send_in_transaction(version, &request), [error], "v{version}");
        }
        assert_eq!(group.stable_offset(&topic, 0), Ok(-1));
        assert_eq!(group.send_in_transaction(version, &request), [ErrorCode::None]);
        writer.commit();
        assert_eq!(group.stable_offset(&topic, 0), Ok(9));
    }
}

#[test]
fn the_next_transactions_offset_may_be_sent_before_the_markers_of_the_last() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(2, &[]);
    for version in [EXPLICIT, IMPLICIT] {
        let (mut group, mut writer) = (Group::new(&broker), Writer::new(&broker, version));
        for offset in 0..10 {
            let (partition, outcome) = [(0, Outcome::Commit), (1, Outcome::Abort)][offset as usize % 2];
            writer.send_offset(&mut group, &topic, partition, offset).unwrap();
            writer.decide(outcome);
        }
        writer.wait_for_state("CompleteAbort");
        assert_eq!([0, 1].map(|partition| group.stable_offset(&topic, partition)), [Ok(8), Ok(-1)]);
    }
}

#[test]
fn a_pending_offset_holds_back_expiry_and_goes_with_its_group() {
    let broker = Broker::start_with(&[SETTINGS, &[("offsets.retention.check.interval.ms", "50")]].concat());
    let topic = broker.client().new_topic(2, &[]);
    let (mut group, mut writer) = (Group::new(&broker), Writer::new(&broker, EXPLICIT));
    writer.send_offset(&mut group, &topic, 0, 9).unwrap();
    group.version = 4;
    let request = group.commit_request(&topic, &[(0, 3), (1, 3)]).with_retention_time_ms(1);
    assert_eq!(group.send_commit(&request), [ErrorCode::None; 2]);
    eventually("the other partition's offset expires", || group.offsets(&topic, &[1]) == [-1]);
    assert_eq!(group.offsets(&topic, &[0]), [3]);

    writer.send_offset(&mut group, &topic, 0, 10).unwrap();
    assert_eq!(group.delete(), ErrorCode::None);
    writer.commit();
    assert_eq!((group.stable_offset(&topic, 0), group.is_listed()), (Ok(-1), false));
}

#[test]
fn committed_aborted_and_pending_offsets_are_loaded_from_a_compacted_offsets_topic() {
    let mut broker = Broker::stopped();
    broker.set_all(SETTINGS).set("offsets.topic.num.partitions", 1).set("offsets.topic.segment.bytes", 1 << 20);
    broker.set("log.cleaner.backoff.ms", 50).set("log.cleaner.min.cleanable.ratio", 0).boot();
    let topic = broker.client().new_topic(4, &[]);
    let ([mut group, mut busy], mut writer) = ([(); 2].map(|()| Group::new(&broker)), Writer::new(&broker, IMPLICIT));
    group.commit(&topic, &[(0, 1), (1, 1), (2, 1), (3, 1)]);
    writer.send_offset(&mut group, &topic, 0, 2).unwrap();
    writer.send_offset(&mut group, &topic, 1, 2).unwrap();
    group.commit(&topic, &[(1, 3)]);
    writer.commit();
    writer.send_offset(&mut group, &topic, 2, 2).unwrap();
    writer.abort();
    let mut fill_a_segment = || {
        for offset in 0..70 {
            let mut request = busy.commit_request(&topic, &[0, 1, 2, 3].map(|partition| (partition, offset)));
            request.topics[0]
                .partitions
                .iter_mut()
                .for_each(|it| it.committed_metadata = Some(text(&"m".repeat(4000))));
            assert_eq!(busy.send_commit(&request), [ErrorCode::None; 4]);
        }
    };
    fill_a_segment();
    writer.send_offset(&mut group, &topic, 3, 2).unwrap();
    fill_a_segment();
    let offsets_topic = group.client.run(async |connection| connection.topic(OFFSETS_TOPIC).await).unwrap();
    eventually("the first segment is cleaned", || group.client.read(&offsets_topic, 0).len() < 400);

    broker.kill();
    broker.boot();
    group.reconnect(&broker);
    writer.reconnect(&broker);
    assert_eq!([0, 1, 2, 3].map(|partition| group.stable_offset(&topic, partition)), [Ok(2), Ok(3), Ok(1), UNSTABLE]);
    assert_eq!(group.offsets(&topic, &[3]), [1]);
    writer.commit();
    assert_eq!(group.stable_offset(&topic, 3), Ok(2));
}

#[test]
fn a_pending_offset_outlasts_its_coordinator_and_ends_with_its_transaction() {
    let partitions = [("offsets.topic.num.partitions", "1"), ("transaction.state.log.num.partitions", "1")];
    let mut cluster = Cluster::combined(&partitions);
    let topic = cluster.new_topic(2, 3, &[]);
    let coordinator = |cluster: &Cluster| {
        persist("the group has a coordinator", || {
            let mut group = find(cluster, "group")?;
            group.fetch(None).map(|_| group)
        })
    };
    let mut group = coordinator(&cluster);
    let home = find_coordinator(&mut cluster.client(), &text("any").into());
    let [mut committer, mut aborter] = [IMPLICIT, EXPLICIT].map(|version| Writer::new(&cluster[home], version));
    group.commit(&topic, &[(0, 1), (1, 1)]);
    committer.send_offset(&mut group, &topic, 0, 2).unwrap();
    aborter.send_offset(&mut group, &topic, 1, 2).unwrap();

    let leader = cluster.wait_until_in_sync(OFFSETS_TOPIC)[0].leader;
    cluster.kill(&[leader]);
    let mut group = coordinator(&cluster);
    assert_eq!([0, 1].map(|partition| group.stable_offset(&topic, partition)), [UNSTABLE; 2]);
    assert_eq!(group.offsets(&topic, &[0, 1]), [1, 1]);

    let home = persist("the transactions have a live coordinator", || {
        let home = find_coordinator(&mut cluster.client(), &committer.id);
        if home == leader { Err(home) } else { Ok(home) }
    });
    [&mut committer, &mut aborter].into_iter().for_each(|writer| writer.reconnect(&cluster[home]));
    committer.commit();
    aborter.abort();
    assert_eq!([0, 1].map(|partition| group.stable_offset(&topic, partition)), [Ok(2), Ok(1)]);
}
