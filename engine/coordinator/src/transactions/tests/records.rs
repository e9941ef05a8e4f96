//! The stored format.

use ringmill_wire::transaction::Outcome::Commit;
use ringmill_wire::transaction::Protocol::{Explicit, Implicit};

use super::scenario::{START_UNIX_MS, Scenario};
use crate::transactions::record::decode_key;
use crate::transactions::transaction::{State, Transaction};

#[test]
fn a_decision_is_stored_in_kafkas_layout() {
    let (mut coordinator, producer) = Scenario::begun(Implicit);
    coordinator.end(producer, Implicit, Commit).unwrap();
    let (one, time) = (1i64.to_be_bytes(), START_UNIX_MS.to_be_bytes());
    let expected: [&[u8]; 11] = [
        &[0, 1],
        &one,
        &[0, 1, 0, 0, 0xea, 0x60, 2],
        &[2, 2, b't', 2, 0, 0, 0, 0, 0],
        &time,
        &time,
        &[3],
        &[0, 8],
        &one,
        &[2, 2, 0, 2],
        &[0x90, 0x4e, 2, 0, 0],
    ];

    let record = coordinator.log.last().unwrap();
    assert_eq!(&record.key[..], b"\0\0\0\x08payments");
    assert_eq!(record.value.as_deref().unwrap(), expected.concat());
    assert_eq!(coordinator.stored().encode(), expected.concat());
}

#[test]
fn the_older_version_is_read() {
    let fields: [&[u8]; 5] = [&[0, 0], &7i64.to_be_bytes(), &[0, 3, 0, 0, 0, 9, 0], &[0xff; 4], &[0; 16]];
    let transaction = Transaction::decode(&fields.concat()).unwrap();
    assert_eq!((transaction.producer.id.0, transaction.producer.epoch, transaction.timeout_ms), (7, 3, 9));
    assert_eq!((transaction.state, transaction.protocol), (State::Empty, Explicit));
}

#[test]
fn a_damaged_value_is_refused_and_a_foreign_key_is_passed_over() {
    let value = Scenario::begun(Implicit).0.stored().encode();
    assert!((0..value.len()).all(|length| Transaction::decode(&value[..length]).is_err()));
    assert!(Transaction::decode(&[&[0, 2], &value[2..]].concat()).is_err());
    assert_eq!(decode_key(&[0, 9]), Ok(None));
}
