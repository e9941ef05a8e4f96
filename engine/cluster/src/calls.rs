//! The messages of a call link, by which a broker reaches the leader of a partition.
//!
//! The caller's first frame is a [`Greeting`]. Each later frame has its length, a version, a number, and a [`Call`] or
//! the [`Reply`] to the call of that number. Answers come in any order.

use ringmill_wire::transaction::{Marker, Outcome, Producer, Protocol};
use ringmill_wire::{BrokerId, ClusterId, ErrorCode, LeaderEpoch, Offset, PartitionId};

use crate::encoding::{DecodeError, Field, decode, fields, get_version, variants};
use crate::inquiry::{GroupPage, Inquiry};
use crate::{BrokerEpoch, greeting};

const MAGIC: &[u8; 4] = b"RCAL";
const VERSION: u8 = 0;

/// Opens a link to one shard of a broker, which passes each call on to the shard that it concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The caller's cluster.
    pub cluster: ClusterId,
    /// Who calls.
    pub caller: BrokerId,
    /// Who is called.
    pub callee: BrokerId,
    /// Which start of it, since another may have other shards.
    pub callee_epoch: BrokerEpoch,
    /// Which shard of it.
    pub callee_shard: u32,
}

impl Greeting {
    /// The frame.
    pub fn encode(&self) -> Vec<u8> {
        greeting::encode(MAGIC, VERSION, self)
    }

    /// The greeting at the front of a connection's bytes, if there is a whole one, and the length of its frame.
    pub fn peek(bytes: &[u8]) -> Option<(Self, usize)> {
        greeting::peek(MAGIC, bytes)
    }
}

/// What is asked of a partition's leader. It is safe to ask again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The partition.
    pub partition: PartitionId,
    /// The epoch in which the caller takes the callee to lead it.
    pub leader_epoch: LeaderEpoch,
    /// What is to be done.
    pub errand: Errand,
}

/// The kinds of call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Errand {
    /// Write this marker. One code answers, once it is committed.
    Mark(Marker),
    /// Ask the partition's coordinator that these be part of a transaction. One code answers for each.
    Enrol {
        /// Whose transaction.
        transactional_id: String,
        /// Who claims to own that id.
        producer: Producer,
        /// By id, so that a coordinator whose metadata lags takes none for a deleted topic of the same name.
        partitions: Vec<PartitionId>,
        /// Whether they must be part of it already.
        verify_only: bool,
    },
    /// Have the partition's shard look something up. One code answers if it does not in time.
    Inquire(Inquiry),
}

/// What answers a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// How an errand went.
    Codes(Vec<ErrorCode>),
    /// To [`Inquiry::Groups`].
    Groups(GroupPage),
    /// To [`Inquiry::Ends`].
    Ends(Vec<Option<Offset>>),
}

fields! {
    Call { partition, leader_epoch, errand }
    Greeting { cluster, caller, callee, callee_epoch, callee_shard }
    Marker { producer, outcome, coordinator_epoch, protocol, serial }
    Producer { id, epoch }
}

variants! {
    Errand {
        0 => Mark(marker),
        1 => Enrol { transactional_id, producer, partitions, verify_only },
        2 => Inquire(inquiry),
    }
    Reply {
        0 => Codes(codes),
        1 => Groups(page),
        2 => Ends(ends),
    }
    Outcome {
        0 => Abort,
        1 => Commit,
    }
    Protocol {
        0 => Explicit,
        1 => Implicit,
    }
}

/// Adds the frame of a [`Call`], or of its [`Reply`], to `out`.
#[expect(private_bounds, reason = "only this crate's messages have a binary form")]
pub fn encode_frame<T: Field>(number: u64, message: &T, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0, 0, 0, 0, VERSION]);
    number.put(out);
    message.put(out);
    let length = u32::try_from(out.len() - start - 4).expect("a frame is far below 4 GiB");
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// Reads a frame without its length.
#[expect(private_bounds, reason = "only this crate's messages have a binary form")]
pub fn decode_frame<T: Field>(mut frame: &[u8]) -> Result<(u64, T), DecodeError> {
    get_version(&mut frame, "a call link's frame", VERSION)?;
    decode(frame)
}

#[cfg(test)]
mod tests {
    use ringmill_wire::{ProducerId, TopicId, Uuid};

    use super::*;
    use crate::inquiry::{Bookmark, GroupEntry};
    use crate::replication;

    const PRODUCER: Producer = Producer { id: ProducerId(7), epoch: 3 };

    fn calls() -> [Call; 4] {
        let partition = PartitionId { topic: TopicId(Uuid::from_u128(9)), index: 4 };
        let (outcome, protocol) = (Outcome::Commit, Protocol::Implicit);
        let marker = Marker { producer: PRODUCER, outcome, coordinator_epoch: 2, protocol, serial: Some(11) };
        let (transactional_id, partitions) = ("orders".to_owned(), vec![partition; 2]);
        let enrol = Errand::Enrol { transactional_id, producer: PRODUCER, partitions, verify_only: true };
        let from = Bookmark { home: 4, group: "readers".to_owned(), offset: Some(("orders".to_owned(), 2)) };
        let groups = Inquiry::Groups { homes: vec![partition], from, only: None };
        [Errand::Mark(marker), enrol, Errand::Inquire(groups), Errand::Inquire(Inquiry::Ends(vec![partition]))]
            .map(|errand| Call { partition, leader_epoch: LeaderEpoch(5), errand })
    }

    fn body(number: u64, message: &impl Field) -> Vec<u8> {
        let mut out = b"earlier".to_vec();
        encode_frame(number, message, &mut out);
        assert_eq!(out[7..11], (out.len() as u32 - 11).to_be_bytes());
        out.split_off(11)
    }

    #[test]
    fn calls_and_answers_are_read_as_they_were_written() {
        for call in calls() {
            assert_eq!(decode_frame(&body(8, &call)), Ok((8, call)));
        }
        let [id, protocol, state, topic] = ["readers", "classic", "Stable", "orders"].map(str::to_owned);
        let group = GroupEntry { id, protocol, state, members: 2, offsets: vec![(topic, vec![(0, Offset(5))])] };
        for reply in [
            Reply::Codes(vec![ErrorCode::None, ErrorCode::ProducerFenced]),
            Reply::Groups(GroupPage { groups: vec![group], has_gap: true, next: Some(Bookmark::default()) }),
            Reply::Ends(vec![Some(Offset(7)), None]),
        ] {
            assert_eq!(decode_frame(&body(9, &reply)), Ok((9, reply)));
        }
    }

    #[test]
    fn a_frame_that_is_cut_short_or_of_a_later_version_is_refused() {
        for call in calls() {
            let mut frame = body(8, &call);
            assert!((0..frame.len()).all(|length| decode_frame::<Call>(&frame[..length]).is_err()));
            frame[0] = VERSION + 1;
            assert!(matches!(decode_frame::<Call>(&frame), Err(DecodeError::UnknownVersion { .. })));
        }
    }

    #[test]
    fn a_greeting_is_known_only_once_it_is_whole_and_is_not_a_followers() {
        let (caller, callee, callee_epoch) = (BrokerId(1), BrokerId(2), BrokerEpoch::default());
        let greeting = Greeting { cluster: ClusterId::default(), caller, callee, callee_epoch, callee_shard: 3 };
        let frame = greeting.encode();

        assert_eq!(Greeting::peek(&[&frame[..], b"more"].concat()), Some((greeting, frame.len())));
        assert_eq!(Greeting::peek(&frame[..frame.len() - 1]), None);
        assert_eq!(replication::Greeting::peek(&[&frame[..], &[0; 64]].concat()), None);
    }
}
