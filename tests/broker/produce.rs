//! What Produce stores, and the order in which it answers.

use ringmill_net::client::requests;
use ringmill_wire::batch::{BatchBuilder, Codec, verify_crc};
use ringmill_wire::messages::ProduceRequest;
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset};

use crate::harness::batches::{batch, compressed, dated, headers, now_ms, with_header};
use crate::harness::responses::{code, fetched_offsets, outcomes, produced};
use crate::harness::{Broker, eventually, frames};

#[test]
fn every_version_appends_at_each_level_of_acks() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let mut sent = Vec::new();
    for version in client.versions::<ProduceRequest>() {
        for acks in [1, -1] {
            let value = format!("v{version} acks={acks}");
            let response = client.call_at(version, &requests::produce(&topic, [(0, batch(&[&value]))]).with_acks(acks));
            if version < 13 {
                assert_eq!(**response.responses[0].name, *topic.name);
            } else {
                assert_eq!(response.responses[0].topic_id, topic.id.0);
            }
            let answer = produced(response);
            assert_eq!((code(answer.error_code), answer.base_offset), (ErrorCode::None, sent.len() as i64), "{value}");
            assert_eq!((answer.log_append_time_ms, answer.log_start_offset), (-1, if version < 5 { -1 } else { 0 }));
            sent.push(value);
        }
    }
    assert_eq!(client.values(&topic, 0), sent);
}

#[test]
fn one_request_reaches_many_partitions_of_many_topics() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topics = [client.new_topic(8, &[]), client.new_topic(8, &[])];
    let [mut request, second] = topics.each_ref().map(|topic| {
        requests::produce(topic, (0..8).map(|partition| (partition, batch(&[&format!("{}-{partition}", topic.name)]))))
    });
    request.topic_data.extend(second.topic_data);

    assert_eq!(outcomes(client.call(&request)), [Ok(0); 16]);
    for topic in &topics {
        for partition in 0..8 {
            assert_eq!(client.values(topic, partition), [format!("{}-{partition}", topic.name)]);
        }
    }
}

#[test]
fn acks_0_gets_no_reply_and_its_failure_closes_the_connection() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    let unanswered = |partition| requests::produce(&topic, [(partition, batch(&["quiet"]))]).with_acks(0);

    for partition in 0..4 {
        let _ = client.send(&unanswered(partition));
        assert!(client.has_topic(&topic.name), "the first reply is Metadata's");
        eventually("the record is stored", || client.values(&topic, partition) == ["quiet"]);
    }
    for version in client.versions::<ProduceRequest>() {
        assert_eq!(broker.client().exchange_raw(&frames::encoded(version, &unanswered(99))), None, "v{version}");
    }
}

#[test]
fn acks_0_records_are_stored_though_the_client_leaves_at_once() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);

    let mut hasty = broker.client();
    for number in 0..40 {
        let _ = hasty.send(&requests::produce(&topic, [(number % 4, batch(&["bye"]))]).with_acks(0));
    }
    drop(hasty);
    eventually("all are stored", || (0..4).all(|partition| client.end_offset(&topic, partition) == 10));
}

#[test]
fn pipelined_requests_are_answered_and_applied_in_order() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(8, &[]);

    let waiting = client.enqueue(&requests::fetch(&topic, [(0, Offset(0))]).with_max_wait_ms(500));
    let metadata = client.enqueue(&requests::metadata(None));
    let produces: Vec<_> = (0..24)
        .map(|number| client.enqueue(&requests::produce(&topic, [(number % 8, batch(&[&number.to_string()]))])))
        .collect();
    let last = client.enqueue(&requests::fetch(&topic, [(7, Offset(0))]));

    assert_eq!(fetched_offsets(client.receive(waiting)), [(0, vec![])], "a later request overtook the fetch");
    client.receive(metadata);
    for (number, pending) in (0..).zip(produces) {
        assert_eq!(outcomes(client.receive(pending)), [Ok(number / 8)]);
    }
    assert_eq!(fetched_offsets(client.receive(last)), [(7, vec![0, 1, 2])]);
    assert_eq!(client.values(&topic, 3), ["3", "11", "19"]);
}

#[test]
fn log_append_time_replaces_the_producers() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("message.timestamp.type", "LogAppendTime")]);
    for codec in Codec::ALL {
        let before = now_ms();
        let answer = produced(client.call(&requests::produce(&topic, [(0, dated(codec, [1000]))])));
        assert!((before..=now_ms()).contains(&answer.log_append_time_ms), "{codec}: {answer:?}");

        let stored = client.fetch(&topic, 0, answer.base_offset);
        let header = headers(&stored)[0];
        assert_eq!((header.max_timestamp, header.attributes), (answer.log_append_time_ms, 0x08 | codec as i16));
        assert!(verify_crc(&stored));
    }
}

#[test]
fn a_wrong_max_timestamp_is_corrected() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    for codec in Codec::ALL {
        for claimed in [-1, 5, 9000] {
            let sent = with_header(&dated(codec, [10, 30, 20]), |header| header.max_timestamp = claimed);
            let offset = client.produce(&topic, 0, sent);
            let stored = client.fetch(&topic, 0, offset);
            assert_eq!(headers(&stored)[0].max_timestamp, 30, "{codec}, claiming {claimed}");
            assert!(verify_crc(&stored));
        }
    }
}

#[test]
fn batches_are_stamped_with_the_leaders_epoch() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    for (offset, epoch) in [(0, -1), (1, 0), (2, 99)] {
        let sent = with_header(&batch(&["a"]), |header| header.leader_epoch = LeaderEpoch(epoch));
        assert_eq!(client.produce(&topic, 0, sent), offset);
    }
    assert_eq!(client.describe(&topic.name).partitions[0].leader_epoch, 0);
    let stamped: Vec<_> = headers(&client.fetch(&topic, 0, 0)).iter().map(|header| header.leader_epoch.0).collect();
    assert_eq!(stamped, [0, 0, 0]);
}

#[test]
fn a_topic_with_a_codec_stores_every_batch_in_it() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for stored in Codec::ALL {
        let name = if stored == Codec::None { "uncompressed" } else { stored.name() };
        let topic = client.new_topic(1, &[("compression.type", name)]);
        for sent in Codec::ALL {
            client.produce(&topic, 0, compressed(sent, &[sent.name()]));
        }
        let codecs: Vec<_> = headers(&client.fetch(&topic, 0, 0)).iter().map(|header| header.codec()).collect();
        assert_eq!(codecs, vec![Ok(stored); 5]);
        assert_eq!(client.values(&topic, 0), Codec::ALL.map(Codec::name));
    }
}

#[test]
fn a_compacted_topic_refuses_a_null_key_and_takes_an_empty_one() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("cleanup.policy", "compact")]);
    for codec in Codec::ALL {
        let sent = BatchBuilder::new(codec).push(1, Some(b"k"), Some(b"v")).push(1, None, Some(b"v")).finish();
        let request = requests::produce(&topic, [(0, sent.freeze())]);
        for version in 7..=*client.versions::<ProduceRequest>().end() {
            let answer = produced(client.call_at(version, &request));
            assert_eq!((code(answer.error_code), answer.base_offset), (ErrorCode::InvalidRecord, -1), "{codec}");
            let blamed: Vec<_> = answer.record_errors.iter().map(|error| error.batch_index).collect();
            assert_eq!(blamed, if version < 8 { vec![] } else { vec![1] }, "{codec} v{version}");
        }
    }
    assert_eq!(client.end_offset(&topic, 0), 0);
    assert_eq!(client.produce(&topic, 0, BatchBuilder::default().push(1, Some(b""), Some(b"v")).finish().freeze()), 0);
}
