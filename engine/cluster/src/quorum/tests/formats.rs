use bytes::BytesMut;
use proptest::prelude::*;
use raft::prelude::{Entry, MessageType};

use super::*;
use crate::DecodeError;
use crate::quorum::applied::Roster;
use crate::quorum::message::{MAX_HELLO_BYTES, Message, Pulse};
use crate::quorum::stored::{Position, StoredSnapshot, Version, raft_snapshot};

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn take(bytes: &[u8]) -> Result<Option<Message>, DecodeError> {
    Message::take(&mut BytesMut::from(bytes), MAX_HELLO_BYTES)
}

#[test]
fn checkpoints_and_appends_keep_their_bytes() {
    let mut voters = Voters::founded(1);
    voters.create(1, 'a');
    let [zero, one, two, three] = [0, 1, 2, 3].map(|number| format!("{number:016x}"));
    let [cluster, directory, topic] = [0xc, 1, 0x61].map(|id| format!("{id:032x}"));

    let members = format!("00000001 00000001 {directory} 00");
    let snapshot =
        format!("00 {one} {one} {members} 00 00000004 0100 {cluster} 0800 {zero} 0b00 {members} 1000 {zero}");
    let checkpoint = format!("00 00000001 {directory} {snapshot} 00 {one} {zero} {one} 00000000");
    let entry = format!("{three} {two} 00 0000001c 00000001 0300 {topic} 00000001 61 00");
    let append = format!("00 {two} {one} {two} 00000001 {entry}");
    assert_eq!(hex(&voters.node(1).checkpoint), checkpoint.replace(' ', ""));
    assert_eq!(hex(&voters.node(1).appends[1]), append.replace(' ', ""));
}

#[test]
fn a_frame_keeps_its_bytes() {
    let frame = Message::Follow(Some(5)).frame();
    assert_eq!((hex(&frame[..4]), hex(&frame[8..])), ("0000000b".into(), "0006010000000000000005".into()));
    assert_eq!(frame[4..8], crc32c::crc32c(&frame[8..]).to_be_bytes());
}

#[test]
fn a_frame_is_taken_whole_and_unchanged_or_not_at_all() {
    let frame = Message::Pulse(Pulse::default()).frame();
    assert!(matches!(take(&frame), Ok(Some(Message::Pulse(_)))));
    for place in 0..frame.len() {
        assert!(matches!(take(&frame[..place]), Ok(None)));
        let mut changed = frame.clone();
        changed[place] ^= 1;
        assert!(!matches!(take(&changed), Ok(Some(_))));
    }
}

#[test]
fn a_later_version_is_named() {
    let refusal = decode::<Message>(&[1, 6, 0]).unwrap_err();
    assert_eq!(refusal, DecodeError::UnknownVersion { what: "a message between nodes", version: 1 });
}

#[test]
fn an_append_whose_entries_do_not_follow_each_other_is_refused() {
    let reads = |log_term, entries: &[(u64, u64)]| {
        let entries = entries.iter().map(|&(index, term)| Entry { index, term, ..Entry::default() }).collect();
        let append = RaftMessage { msg_type: MessageType::MsgAppend, term: 3, index: 4, ..RaftMessage::default() };
        decode::<RaftMessage>(&encode(&RaftMessage { log_term, entries, ..append })).is_ok()
    };
    assert!(reads(1, &[]) && reads(1, &[(5, 2), (6, 3)]));
    assert!(!reads(0, &[]));
    for entries in [&[(1 << 43, 2)][..], &[(4, 2)], &[(5, 2), (7, 2)], &[(5, 3), (6, 2)], &[(5, 4)]] {
        assert!(!reads(1, entries), "{entries:?}");
    }
}

#[test]
fn a_snapshot_that_no_quorum_can_have_made_is_refused() {
    let reads = |index, voters: &[u64]| {
        let roster = Roster { voters: voters.iter().copied().map(voter).collect(), learner: None };
        let position = Position { index, term: 1 };
        let bytes = encode(&StoredSnapshot { version: Version, position, roster, records: Vec::new() });
        let is_restored = decode(&bytes).is_ok_and(|snapshot| Applied::restored(snapshot).is_ok());
        [is_restored, raft_snapshot(bytes.into()).is_ok()]
    };
    assert_eq!(reads(1, &[1, 2]), [true; 2]);
    assert_eq!([reads(0, &[1]), reads(u64::MAX, &[1]), reads(1, &[]), reads(1, &[1, 1])], [[false; 2]; 4]);
}

proptest! {
    #[test]
    fn no_bytes_make_the_decoder_panic(tag in 0..11_u8, rest in prop::collection::vec(prop_oneof![0..3_u8, any::<u8>()], 0..200)) {
        _ = decode::<Message>(&[&[0, tag], &rest[..]].concat());
    }
}
