//! The stored format.

use super::classic_client::ClassicClient;
use super::*;
use crate::groups::record::GroupRecord;

fn log_of_a_join() -> Vec<Record> {
    let mut scenario = Scenario::with_topics(&[("t", 2)]);
    let mut a = Client { regex: "t+", assignor: Some("range"), ..Client::new("a", &["u"]).of_instance("i") };
    scenario.beat(&mut a);
    // Its first assignment, which lacks what the pattern matches, gives way to the next.
    scenario.log.pop();
    scenario.beat(&mut a);
    scenario.log
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Kafka 4.4 reads each of these, and writes it back byte for byte.
#[test]
fn the_records_of_a_join_have_kafkas_bytes() {
    let line = |record: &Record| format!("{} {}", hex(&record.key), hex(record.value.as_deref().unwrap_or_default()));
    assert_eq!(
        log_of_a_join().iter().map(line).collect::<Vec<_>>(),
        [
            "00100001670002742b 0000020274000000000000000000000000000003e800",
            "0005000167000161 00000269000263032f6802027503742b000075300672616e676501000100",
            "0003000167 000000000002010008dff919f64a99ca2c",
            "0007000167000161 000002000000000000400080000000000000010300000000000000010000",
            "0006000167 00000000000201000800000000000003e8",
            "0008000167000161 000000000002000000000002000000000000400080000000000000010300000000000000010100090300000002000000020100"
        ]
    );
}

#[test]
fn a_value_that_is_cut_short_or_of_a_later_version_is_refused() {
    for Record { key, value } in log_of_a_join() {
        let mut value = value.expect("a join deletes nothing").to_vec();
        assert!((0..value.len()).all(|length| GroupRecord::decode(&key, Some(&value[..length])).is_err()));
        value[1] = 1;
        assert!(GroupRecord::decode(&key, Some(&value)).is_err());
    }
}

#[test]
fn a_classic_members_session_and_protocols_are_in_the_tagged_field() {
    let mut scenario = Scenario::with_topics(&[("t", 2)]);
    scenario.beat(&mut Client::new("a", &["t"]));
    let before = scenario.log.len();
    let request = ClassicClient { id: "b".into(), ..ClassicClient::eager() }.join_request(&scenario.image);
    ask!(scenario, 5, JoinGroup(request));
    let terms = concat!("01", "00002710", "02", "0672616e6765", "0e", "0000 00000001 000174 ffffffff", "00", "00");
    let expected = format!("0000 00 00 0263 032f68 020274 01 00007530 00 01001c {terms}");
    assert_eq!(hex(scenario.log[before].value.as_deref().unwrap()), expected.replace(' ', ""));
}

#[test]
fn a_client_id_that_is_too_long_to_store_is_cut() {
    let mut scenario = Scenario::with_topics(&[]);
    let caller = Caller { client_id: "\u{fffd}".repeat(20_000), ..caller(1) };
    let request = GroupRequest::ConsumerGroupHeartbeat(Client::new("a", &["t"]).request());
    scenario.event(|groups, context| {
        context.max_write_bytes = 1 << 20;
        groups.handle_request(context, ReplyTo(0), (caller, request));
    });
    scenario.reload();
    assert_eq!(scenario.group().state.members["a"].client_id.len(), 32_766);
}
