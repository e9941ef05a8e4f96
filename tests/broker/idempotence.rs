//! Producer ids, sequence numbers and duplicates.

use std::collections::BTreeSet;

use ringmill_net::client::{Producer, requests};
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::InitProducerIdRequest;

use crate::harness::Broker;
use crate::harness::batches::{sequenced, with_header};
use crate::harness::responses::{code, outcomes};

const OUT_OF_ORDER: Result<i64, ErrorCode> = Err(ErrorCode::OutOfOrderSequenceNumber);

#[test]
fn every_version_gives_a_new_producer_id_at_epoch_0() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let mut ids = BTreeSet::from([client.new_producer().id.0]);
    for version in client.versions::<InitProducerIdRequest>() {
        let response = client.call_at(version, &requests::init_producer_id());
        assert_eq!((code(response.error_code), response.producer_epoch), (ErrorCode::None, 0), "v{version}");
        assert!(response.producer_id.0 >= 0 && ids.insert(response.producer_id.0), "v{version}: {response:?}");
    }
}

#[test]
fn an_empty_transactional_id_or_half_an_identity_is_an_invalid_request() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in client.versions::<InitProducerIdRequest>() {
        let mut invalid = vec![requests::init_producer_id().with_transactional_id(Some(requests::text("").into()))];
        if version >= 3 {
            invalid.push(requests::init_producer_id().with_producer_id(5.into()));
            invalid.push(requests::init_producer_id().with_producer_epoch(0));
        }
        for request in invalid {
            let response = client.call_at(version, &request);
            assert_eq!((code(response.error_code), response.producer_id.0), (ErrorCode::InvalidRequest, -1));
        }
    }
}

#[test]
fn no_producer_id_is_given_twice_across_shards_blocks_and_kills() {
    let mut broker = Broker::stopped();
    let mut ids = BTreeSet::new();
    // Kafka's blocks hold 1,000 ids.
    for count in [1, 300, 1] {
        broker.boot();
        for mut client in [(); 4].map(|()| broker.client()) {
            for _ in 0..count {
                let id = client.new_producer().id;
                assert!(ids.insert(id), "{id} was given twice");
            }
        }
        broker.kill();
    }
}

#[test]
fn a_repeat_gets_its_original_offset_before_and_after_a_restart() {
    let mut broker = Broker::start();
    let mut client = broker.client();
    let (topic, producer) = (client.new_topic(1, &[]), client.new_producer());
    let batch = |sequence| sequenced(producer, sequence, &["a"]);
    for sequence in (0..5).chain(0..5) {
        assert_eq!(client.produce(&topic, 0, batch(sequence)), i64::from(sequence));
    }
    assert_eq!(client.end_offset(&topic, 0), 5);

    broker.restart();
    let mut client = broker.client();
    assert_eq!(client.try_produce(&topic, 0, batch(4)), Ok(4));
    // A snapshot need hold no more than the last batch.
    assert!([OUT_OF_ORDER, Ok(0)].contains(&client.try_produce(&topic, 0, batch(0))));
    assert_eq!(client.try_produce(&topic, 0, batch(5)), Ok(5));
}

#[test]
fn only_the_last_five_batches_are_remembered() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, producer) = (client.new_topic(1, &[]), client.new_producer());
    let batch = |sequence| sequenced(producer, sequence, &["a", "b"]);
    for sequence in [0, 2, 4, 6, 8, 10] {
        client.produce(&topic, 0, batch(sequence));
    }
    assert_eq!(
        [0, 2, 3].map(|sequence| client.try_produce(&topic, 0, batch(sequence))),
        [OUT_OF_ORDER, Ok(2), OUT_OF_ORDER]
    );
}

#[test]
fn a_new_producer_may_start_anywhere_but_may_leave_no_gap() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, producer) = (client.new_topic(1, &[]), client.new_producer());
    let answers = [7, 20, 8].map(|sequence| client.try_produce(&topic, 0, sequenced(producer, sequence, &["a"])));
    assert_eq!(answers, [Ok(0), OUT_OF_ORDER, Ok(1)]);
}

#[test]
fn a_new_epoch_starts_at_0_and_fences_the_old() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, old) = (client.new_topic(1, &[]), client.new_producer());
    let new = Producer { epoch: old.epoch + 1, ..old };
    let answers = [(old, 0), (new, 1), (new, 0), (old, 1)]
        .map(|(producer, sequence)| client.try_produce(&topic, 0, sequenced(producer, sequence, &["a"])));
    assert_eq!(answers, [Ok(0), OUT_OF_ORDER, Ok(1), Err(ErrorCode::InvalidProducerEpoch)]);
}

#[test]
fn sequences_wrap_to_0() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, producer) = (client.new_topic(1, &[]), client.new_producer());
    let answers = [i32::MAX - 2, i32::MAX, i32::MAX, 1]
        .map(|sequence| client.try_produce(&topic, 0, sequenced(producer, sequence, &["a", "b"])));
    assert_eq!(answers, [Ok(0), Ok(2), Ok(2), Ok(4)]);
}

#[test]
fn a_producer_whose_batches_claim_no_timestamp_does_not_expire() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, producer) = (client.new_topic(1, &[]), client.new_producer());
    let sent = [0, 1, 2].map(|sequence| with_header(&sequenced(producer, sequence, &["a"]), |h| h.max_timestamp = -1));
    assert_eq!(sent.clone().map(|batch| client.produce(&topic, 0, batch)), [0, 1, 2]);

    // The passing of a second is the case itself.
    client.call(&requests::fetch(&topic, [(0, ringmill_wire::Offset(3))]).with_max_wait_ms(1000));
    assert_eq!(sent.map(|batch| client.produce(&topic, 0, batch)), [0, 1, 2]);
    assert_eq!(client.end_offset(&topic, 0), 3);
}

#[test]
fn a_repeat_that_is_pipelined_behind_its_original_is_stored_once() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, producer) = (client.new_topic(4, &[("flush.messages", "1")]), client.new_producer());
    let sequences = [0, 0, 1, 0, 1];
    let pending = sequences.map(|sequence| {
        client.enqueue(&requests::produce(&topic, (0..4).map(|index| (index, sequenced(producer, sequence, &["a"])))))
    });
    for (sequence, pending) in sequences.into_iter().zip(pending) {
        assert_eq!(outcomes(client.receive(pending)), [Ok(sequence.into()); 4]);
    }
    assert_eq!(client.end_offset(&topic, 3), 2);
}

#[test]
fn five_requests_in_flight_over_four_shards_keep_their_sequence_when_one_stalls() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let fast = client.new_topic(8, &[]);
    // Its batches are huge, roll a segment each time, and wait for the disk.
    let configs = [("flush.messages", "1"), ("max.message.bytes", "5000000"), ("segment.bytes", "5000000")];
    let slow = client.new_topic(1, &configs);
    let (producer, huge) = (client.new_producer(), "x".repeat(3_000_000));

    for stalled in 0..5 {
        let sequences = (0..5).map(|place| (place, stalled * 5 + place));
        let enqueue = |(place, sequence): (i32, i32)| {
            let batches = (0..8).map(|partition| (partition, sequenced(producer, sequence, &[&sequence.to_string()])));
            let mut request = requests::produce(&fast, batches);
            let value = if place == stalled { &huge } else { "small" };
            let late = requests::produce(&slow, [(0, sequenced(producer, sequence, &[value]))]);
            request.topic_data.splice(..0, late.topic_data);
            (sequence, client.enqueue(&request))
        };
        for (sequence, pending) in sequences.map(enqueue).collect::<Vec<_>>() {
            assert_eq!(outcomes(client.receive(pending)), [Ok(sequence.into()); 9]);
        }
    }
    for partition in 0..8 {
        assert_eq!(client.values(&fast, partition), (0..25).map(|number| number.to_string()).collect::<Vec<_>>());
    }
}
