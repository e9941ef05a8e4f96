//! What nodes say to each other on the controller listener.
//!
//! The dialer sends [`PEER_PREFACE`], and then each side sends frames: a length, a CRC-32C, and a message that begins
//! with its version. The first message each way is a `Hello`.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use raft::prelude::{Entry, Message as RaftMessage, MessageType};
use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

use super::applied::Roster;
use super::consensus::MAX_ENTRY_BYTES;
use super::stored::{get_ordinal, raft_snapshot};
use super::{LinkId, Question, QuorumResponse};
use crate::encoding::{DecodeError, Field, decode, fields, put_list, variants};
use crate::{BrokerEpoch, Endpoint, Voter};

/// The first bytes of a link. Read as the length of a Kafka request they are over a gigabyte, which no client sends.
pub const PEER_PREFACE: [u8; 4] = *b"RAFT";
/// The longest frame that is taken from a stranger.
pub(super) const MAX_HELLO_BYTES: usize = 64 * 1024;
pub(super) const MAX_FRAME_BYTES: usize = 2 * MAX_ENTRY_BYTES;
const HEADER_BYTES: usize = 8;

/// What holds for a node from its start to its stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) node: BrokerId,
    pub(super) directory: DirectoryId,
    /// Drawn at random by each start.
    pub(super) incarnation: u128,
    pub(super) is_broker: bool,
    /// Its controller listener.
    pub(super) endpoint: Option<Endpoint>,
    pub(super) session_timeout: Duration,
}

impl Identity {
    pub(super) fn as_voter(&self) -> Voter {
        Voter { node: self.node, directory: self.directory, endpoint: self.endpoint.clone() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// It does not lead in its term, and never will again.
    #[default]
    Bystander,
    /// It stands for election, or has won and has yet to commit an entry.
    Contender,
    Controller,
}

/// A node's heartbeat. It is sent on every link at each tick, and at once when anything but `applied` changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Pulse {
    pub(super) cluster: Option<ClusterId>,
    pub(super) role: Role,
    pub(super) term: u64,
    /// The last entry that it has applied, and the roster as of that.
    pub(super) applied: u64,
    pub(super) roster: Roster,
    pub(super) broker_epoch: Option<BrokerEpoch>,
    /// Before the founding: the founders that it has found, once it has found them all.
    pub(super) founders: Vec<DirectoryId>,
}

/// Another process, which has just shown that it runs, is who the dialer claims to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Refusal {
    /// If not, the two share only their `node.id`.
    pub(super) is_same_directory: bool,
    pub(super) rival_address: String,
    pub(super) is_from_controller: bool,
}

/// A question, for the controller of one epoch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Ask {
    pub(super) epoch: u64,
    /// Each incarnation's questions go out in order of number.
    pub(super) number: u64,
    /// Whether an earlier attempt may have been carried out.
    pub(super) is_repeat: bool,
    pub(super) question: Question,
}

#[derive(Clone, Debug)]
pub(super) enum Message {
    Hello(Identity, Pulse),
    Refusal(Refusal),
    Pulse(Pulse),
    /// Asks for an echo, because the link with this number claims to be the receiver.
    Challenge(LinkId),
    Echo(LinkId),
    Raft(RaftMessage),
    /// Asks for what is committed after this index, now and as it comes. `None` ends that.
    Follow(Option<u64>),
    Entries(Vec<Entry>),
    Snapshot(Bytes),
    Ask(Ask),
    /// To be passed on once the asker has applied entry `after`. An answer about the metadata is in the log instead.
    Answer {
        number: u64,
        after: u64,
        response: QuorumResponse,
    },
}

variants! {
    Message as "a message between nodes", version 0 {
        0 => Hello(identity, pulse),
        1 => Refusal(refusal),
        2 => Pulse(pulse),
        3 => Challenge(link),
        4 => Echo(link),
        5 => Raft(message),
        6 => Follow(after),
        7 => Entries(entries),
        8 => Snapshot(snapshot),
        9 => Ask(ask),
        10 => Answer { number, after, response },
    }
    Role {
        0 => Bystander,
        1 => Contender,
        2 => Controller,
    }
}

fields! {
    Ask { epoch, number, is_repeat, question }
    Identity { node, directory, incarnation, is_broker, endpoint, session_timeout }
    LinkId { 0 }
    Pulse { cluster, role, term, applied, roster, broker_epoch, founders }
    Refusal { is_same_directory, rival_address, is_from_controller }
}

impl Message {
    pub(super) fn frame(&self) -> Vec<u8> {
        let mut frame = vec![0; HEADER_BYTES];
        self.put(&mut frame);
        let (header, body) = frame.split_at_mut(HEADER_BYTES);
        assert!(body.len() <= MAX_FRAME_BYTES);
        header[..4].copy_from_slice(&(body.len() as u32).to_be_bytes());
        header[4..].copy_from_slice(&crc32c::crc32c(body).to_be_bytes());
        frame
    }

    /// Takes the first message out of `unread`, if all of it is there.
    pub(super) fn take(unread: &mut BytesMut, max_bytes: usize) -> Result<Option<Self>, DecodeError> {
        let Ok((length, checksum)) = <(u32, u32)>::get(&mut &unread[..]) else { return Ok(None) };
        if length as usize > max_bytes {
            return Err(DecodeError::Malformed("a frame is too long"));
        }
        let end = HEADER_BYTES + length as usize;
        let Some(body) = unread.get(HEADER_BYTES..end) else { return Ok(None) };
        if crc32c::crc32c(body) != checksum {
            return Err(DecodeError::Malformed("a frame fails its checksum"));
        }
        let message = decode(body)?;
        unread.advance(end);
        if unread.is_empty() {
            // A snapshot leaves a large buffer behind.
            *unread = BytesMut::new();
        }
        Ok(Some(message))
    }
}

/// The kinds that may cross a link, each tagged by its place here. A proposal is not among them, and it is the one
/// message whose bytes the `raft` crate would parse.
const RAFT_KINDS: [MessageType; 10] = [
    MessageType::MsgAppend,
    MessageType::MsgAppendResponse,
    MessageType::MsgHeartbeat,
    MessageType::MsgHeartbeatResponse,
    MessageType::MsgRequestPreVote,
    MessageType::MsgRequestPreVoteResponse,
    MessageType::MsgRequestVote,
    MessageType::MsgRequestVoteResponse,
    MessageType::MsgSnapshot,
    MessageType::MsgTimeoutNow,
];

/// The sender and the receiver are left out, as the link says who they are.
impl Field for RaftMessage {
    fn put(&self, out: &mut Vec<u8>) {
        let kind = RAFT_KINDS.iter().position(|kind| *kind == self.msg_type);
        (kind.expect("only a leader proposes, and nobody reads by index") as u8).put(out);
        let numbers = [self.term, self.log_term, self.index, self.commit, self.commit_term, self.reject_hint];
        numbers.iter().for_each(|number| number.put(out));
        self.reject.put(out);
        self.context.put(out);
        put_list(&self.entries, out);
        if self.msg_type == MessageType::MsgSnapshot {
            self.get_snapshot().data.put(out);
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let kind = RAFT_KINDS.get(usize::from(u8::get(input)?));
        let mut message = Self {
            msg_type: *kind.ok_or(DecodeError::Malformed("an unknown kind of Raft message"))?,
            term: get_ordinal(input)?,
            log_term: get_ordinal(input)?,
            index: get_ordinal(input)?,
            commit: get_ordinal(input)?,
            commit_term: get_ordinal(input)?,
            reject_hint: get_ordinal(input)?,
            reject: Field::get(input)?,
            context: Field::get(input)?,
            entries: Vec::get(input)?.into(),
            ..Self::default()
        };
        if message.msg_type == MessageType::MsgSnapshot {
            message.set_snapshot(raft_snapshot(Field::get(input)?)?);
        }
        if message.msg_type == MessageType::MsgAppend && !is_in_order(&message) {
            return Err(DecodeError::Malformed("the entries of an append are out of order"));
        }
        // Raft takes a message of term 0 for one of its own.
        if message.term == 0 { Err(DecodeError::Malformed("a Raft message has no term")) } else { Ok(message) }
    }
}

/// Whether an append's entries follow the one that it names. Raft takes that on trust, and term 0 for that of any
/// entry that it lacks.
fn is_in_order(append: &RaftMessage) -> bool {
    let numbered = append.entries.iter().zip(append.index + 1..).all(|(entry, due)| entry.index == due);
    let terms = append.entries.iter().map(|entry| entry.term);
    numbered && [1, append.log_term].into_iter().chain(terms).chain([append.term]).is_sorted()
}

/// Whole milliseconds.
impl Field for Duration {
    fn put(&self, out: &mut Vec<u8>) {
        u32::try_from(self.as_millis()).unwrap_or(u32::MAX).put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        u32::get(input).map(|ms| Self::from_millis(ms.into()))
    }
}
