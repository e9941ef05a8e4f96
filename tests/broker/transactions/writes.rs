//! Which transactional batches a partition takes, and Kafka's error for the others at each version of Produce.

use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::{ProduceRequest, TransactionalId};
use ringmill_wire::transaction::{Outcome, Producer};
use ringmill_wire::{ErrorCode, ProducerId, produce};

use super::writer::{EXPLICIT, IMPLICIT, Writer, patiently};
use super::{SETTINGS, shared_broker};
use crate::harness::batches::{batch, now_ms, with_header};
use crate::harness::responses::outcomes;
use crate::harness::{Broker, Client};

const TRANSACTIONAL_FLAG: i16 = 0x10;

#[track_caller]
fn assert_refused_at_every_version(client: &mut Client, request: &ProduceRequest, error: ErrorCode) {
    let expected = vec![Err(error); request.topic_data[0].partition_data.len()];
    for version in produce::VERSIONS {
        assert_eq!(outcomes(client.call_at(version, request)), expected, "v{version}");
    }
}

fn not_added(version: i16) -> Result<i64, ErrorCode> {
    Err(if version < 11 { ErrorCode::InvalidTxnState } else { ErrorCode::TransactionAbortable })
}

#[test]
fn a_transaction_over_the_partitions_of_every_shard_commits_and_aborts_at_every_version() {
    let broker = shared_broker();
    let (mut client, mut expected) = (broker.client(), Vec::new());
    let topic = client.new_topic(4, &[]);
    for (version, base) in produce::VERSIONS.zip((0..).step_by(4)) {
        let mut writer = Writer::new(&broker, version);
        let kept = format!("v{version}");
        writer.add(&topic, &[0, 1, 2, 3]);
        let request = writer.request(&topic, (0..4).map(|index| (index, writer.batch(0, now_ms(), &[&kept]))));
        assert_eq!(outcomes(client.call_at(version, &request)), [Ok(base); 4], "v{version}");
        writer.commit();
        expected.push(kept);

        writer.add(&topic, &[0, 1, 2, 3]);
        let sequence = i32::from(version < IMPLICIT);
        let request = writer.request(&topic, (0..4).map(|index| (index, writer.batch(sequence, now_ms(), &["lost"]))));
        assert_eq!(outcomes(client.call_at(version, &request)), [Ok(base + 2); 4], "v{version}");
        writer.abort();
    }
    assert_eq!(client.committed_values(&topic), expected);
}

#[test]
fn a_partition_that_was_not_added_refuses_the_write_unless_the_version_adds_it() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = client.new_topic(2, &[]);
    for version in 3..IMPLICIT {
        assert_eq!(
            outcomes(client.call_at(version, &writer.request_at(&topic, 0))),
            [not_added(version)],
            "v{version}"
        );
    }
    writer.add(&topic, &[1]);
    let both = writer.request(&topic, (0..2).map(|index| (index, writer.batch(0, now_ms(), &["a"]))));
    for version in 3..IMPLICIT {
        assert_eq!(outcomes(client.call_at(version, &both)), [not_added(version), Ok(0)], "v{version}");
    }
    assert_eq!(client.latest(&topic), (0, 0));

    assert_eq!(outcomes(client.call_at(IMPLICIT, &both)), [Ok(0), Ok(0)]);
    writer.commit();
    assert_eq!(client.latest(&topic), (2, 2));
}

#[test]
fn a_write_that_comes_after_its_transactions_end_opens_no_other() {
    let broker = shared_broker();
    let mut client = broker.client();
    for version in produce::VERSIONS {
        let (topic, mut writer) = (client.new_topic(1, &[]), Writer::new(&broker, version));
        writer.write(&topic, 0, &["a"]);
        let late = writer.request_at(&topic, 1);
        writer.abort();

        let expected = if version < IMPLICIT { not_added(version) } else { Err(ErrorCode::InvalidProducerEpoch) };
        assert_eq!(writer.send(&late), expected, "v{version}");
        assert_eq!(client.latest(&topic), (2, 2));
    }
}

#[test]
fn a_transactional_batch_needs_the_transactional_id_of_its_producer() {
    let broker = shared_broker();
    let (mut client, [mut writer, other]) = (broker.client(), [EXPLICIT; 2].map(|it| Writer::new(&broker, it)));
    let topic = client.new_topic(2, &[]);
    writer.add(&topic, &[0, 1]);
    let under = |id| writer.request_at(&topic, 0).with_transactional_id(id);

    let unknown = TransactionalId(text("never initialised"));
    assert_refused_at_every_version(&mut client, &under(Some(unknown)), ErrorCode::InvalidProducerIdMapping);
    assert_refused_at_every_version(&mut client, &under(Some(other.id.clone())), ErrorCode::InvalidProducerIdMapping);
    assert_refused_at_every_version(&mut client, &under(Some(text("").into())), ErrorCode::InvalidRequest);

    let nameless = requests::produce(&topic, [(0, writer.batch(0, now_ms(), &["a"])), (1, batch(&["plain"]))]);
    assert_refused_at_every_version(&mut client, &nameless, ErrorCode::TransactionalIdAuthorizationFailed);
    let mixed = writer.request(&topic, [(0, writer.batch(0, now_ms(), &["a"])), (1, other.batch(0, now_ms(), &["b"]))]);
    assert_refused_at_every_version(&mut client, &mixed, ErrorCode::InvalidProducerIdMapping);
    assert_eq!([0, 1].map(|partition| client.end_offset(&topic, partition)), [0, 0]);
}

#[test]
fn an_epoch_that_the_coordinator_never_gave_is_refused() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = client.new_topic(1, &[]);
    writer.write(&topic, 0, &["a"]);
    writer.producer.epoch += 1;

    assert_refused_at_every_version(&mut client, &writer.request_at(&topic, 0), ErrorCode::InvalidProducerEpoch);
    writer.producer.epoch -= 1;
    assert_eq!(writer.write(&topic, 0, &["b"]), 1);
}

#[test]
fn a_producer_with_an_open_transaction_cannot_write_outside_it() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = client.new_topic(1, &[]);
    writer.write(&topic, 0, &["a"]);
    let outside = with_header(&writer.batch(1, now_ms(), &["b"]), |header| header.attributes &= !TRANSACTIONAL_FLAG);
    let outside = requests::produce(&topic, [(0, outside)]);

    assert_refused_at_every_version(&mut client, &outside, ErrorCode::InvalidTxnState);
    writer.commit();
    assert_eq!(outcomes(client.call(&outside)), [Ok(2)]);
}

#[test]
fn a_transactional_flag_without_a_producer_opens_nothing() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = client.new_topic(1, &[]);
    writer.producer = Producer { id: ProducerId(-1), epoch: -1 };

    assert_eq!(writer.send(&writer.request_at(&topic, -1)), Ok(0));
    assert_eq!(client.latest(&topic), (1, 1));
}

#[test]
fn within_a_transaction_a_retry_gets_its_old_offset_and_a_gap_is_refused() {
    let broker = shared_broker();
    let mut client = broker.client();
    for version in [EXPLICIT, IMPLICIT] {
        let (topic, mut writer) = (client.new_topic(1, &[]), Writer::new(&broker, version));
        writer.add(&topic, &[0]);
        let sent = [0, 1, 0, 3, 2].map(|sequence| writer.send(&writer.request_at(&topic, sequence)));
        assert_eq!(sent, [Ok(0), Ok(1), Ok(0), Err(ErrorCode::OutOfOrderSequenceNumber), Ok(2)], "v{version}");
    }
}

#[test]
fn an_unknown_producer_may_start_at_any_sequence_only_if_it_adds_its_partitions() {
    let broker = shared_broker();
    let mut client = broker.client();
    for (version, expected) in [(EXPLICIT, Ok(0)), (IMPLICIT, Err(ErrorCode::OutOfOrderSequenceNumber))] {
        let (topic, mut writer) = (client.new_topic(1, &[]), Writer::new(&broker, version));
        writer.add(&topic, &[0]);
        assert_eq!(writer.send(&writer.request_at(&topic, 7)), expected, "v{version}");
    }
}

#[test]
fn a_batch_cannot_get_in_ahead_of_one_that_was_refused_before_it() {
    let broker = shared_broker();
    let (topic, mut writer) = (broker.client().new_topic(1, &[]), Writer::new(&broker, EXPLICIT));
    assert_eq!(writer.send(&writer.request_at(&topic, 0)), not_added(EXPLICIT));
    writer.add(&topic, &[0]);

    let sent = [1, 0, 1].map(|sequence| writer.send(&writer.request_at(&topic, sequence)));
    assert_eq!(sent, [Err(ErrorCode::OutOfOrderSequenceNumber), Ok(0), Ok(1)]);
}

#[test]
fn a_transaction_may_begin_before_the_markers_of_the_last_are_written() {
    let broker = shared_broker();
    let mut client = broker.client();
    for version in [EXPLICIT, IMPLICIT] {
        let (topic, mut writer) = (client.new_topic(1, &[]), Writer::new(&broker, version));
        for round in 0..20 {
            assert_eq!(writer.write(&topic, 0, &[&round.to_string()]), 2 * round, "v{version}");
            writer.decide(if round % 2 == 0 { Outcome::Commit } else { Outcome::Abort });
        }
        writer.wait_for_state("CompleteAbort");
        assert_eq!(client.committed_values(&topic), Vec::from_iter((0..20).step_by(2).map(|it| it.to_string())));
    }
}

#[test]
fn a_transaction_ends_though_one_of_its_topics_is_deleted() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, IMPLICIT));
    let [gone, kept] = [(); 2].map(|()| client.new_topic(1, &[]));
    writer.write(&gone, 0, &["a"]);
    writer.write(&kept, 0, &["b"]);
    client.delete_topic(&gone);

    writer.commit();
    assert_eq!(client.committed_values(&kept), ["b"]);
}

#[test]
fn with_verification_off_a_write_is_trusted_unless_its_version_adds_the_partition() {
    let broker = Broker::start_with(&[SETTINGS, &[("transaction.partition.verification.enable", "false")]].concat());
    let (mut client, [mut old, mut new]) = (broker.client(), [EXPLICIT, IMPLICIT].map(|it| Writer::new(&broker, it)));
    let topic = client.new_topic(1, &[]);

    assert_eq!(patiently(|| new.send(&new.request_at(&topic, 0))), Ok(0));
    assert_eq!(old.send(&old.request_at(&topic, 0)), Ok(1));
    assert_eq!([old.state(), new.state()], ["Empty", "Ongoing"]);
    new.commit();
    assert_eq!(client.latest(&topic), (1, 3));
}
