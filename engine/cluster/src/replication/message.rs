//! The messages of a replication link.
//!
//! Every frame starts with its length, as Kafka's do. The follower's first is a [`Greeting`], whose layout never
//! changes. Each later one has a version and a list: of [`Report`]s from the follower, and of [`Answer`]s from the
//! leader, which the answers' records follow end to end. An empty list shows that the sender is alive.

use ringmill_wire::{BrokerId, ClusterId, LeaderEpoch, Offset, PartitionId};

use crate::encoding::{DecodeError, Field, fields, get_version, put_list};
use crate::{BrokerEpoch, greeting};

const MAGIC: &[u8; 4] = b"RING";
const VERSION: u8 = 0;

/// Opens a link from one shard of a follower to one shard of a leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The follower's cluster.
    pub cluster: ClusterId,
    /// Who calls.
    pub follower: BrokerId,
    /// Which start of it.
    pub follower_epoch: BrokerEpoch,
    /// Which shard of it.
    pub follower_shard: u32,
    /// Who is called.
    pub leader: BrokerId,
    /// Which start of it, since another may have other shards.
    pub leader_epoch: BrokerEpoch,
    /// Which shard of it.
    pub leader_shard: u32,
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

/// How far a follower has come. Every offset but `start` is an exclusive bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The epoch in which it follows.
    pub leader_epoch: LeaderEpoch,
    /// Its log start offset.
    pub start: Offset,
    /// The end of what it has written.
    pub end: Offset,
    /// The epoch of its last batch, or [`LeaderEpoch::NONE`] if it has none.
    pub last_epoch: LeaderEpoch,
    /// The end of what it has synced.
    pub durable: Offset,
    /// The end of what it has durably compacted.
    pub cleaned: Offset,
    /// The latest [`Watermarks::probe`] that it has heard.
    pub probe: u64,
    /// Whether it asks for what follows `end`.
    pub fetches: bool,
    /// The most that its throttle lets it take in one answer, unless the first batch alone is longer.
    pub max_bytes: u32,
    /// Whether its disk is too full to take more.
    pub lacks_room: bool,
}

/// What a follower says of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// The partition.
    pub id: PartitionId,
    /// `None` once it no longer follows on this link.
    pub position: Option<Position>,
}

/// What a leader wants its followers to know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watermarks {
    /// The leader's log start offset.
    pub start: Offset,
    /// The end of what is committed.
    pub high_watermark: Offset,
    /// Every replica has compacted below this, so tombstones there may go.
    pub clean_limit: Offset,
    /// Whether only what is synced counts.
    pub syncs_first: bool,
    /// To be echoed. It rises when the leader needs proof that it still leads.
    pub probe: u64,
}

/// What a leader says of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The partition.
    pub id: PartitionId,
    /// The epoch in which it leads.
    pub leader_epoch: LeaderEpoch,
    /// As they stood when the answer was made.
    pub marks: Watermarks,
    /// What becomes of the follower's fetch.
    pub reply: Reply,
}

/// What becomes of a fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// It goes on waiting. Only the watermarks are news.
    Marks,
    /// This many bytes of batches, of which the last may be cut short.
    Records(u32),
    /// The logs differ. This is the leader's largest epoch that is not above the follower's last, and its end.
    Diverged(LeaderEpoch, Offset),
    /// Nothing that the follower has is of use. It is to start again at the leader's log start offset.
    Restart,
}

fields! {
    Answer { id, leader_epoch, marks, reply }
    Greeting { cluster, follower, follower_epoch, follower_shard, leader, leader_epoch, leader_shard }
    Position { leader_epoch, start, end, last_epoch, durable, cleaned, probe, fetches, max_bytes, lacks_room }
    Report { id, position }
    Watermarks { start, high_watermark, clean_limit, syncs_first, probe }
}

impl Field for Reply {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Marks => out.push(0),
            Self::Records(length) => {
                out.push(1);
                length.put(out);
            }
            Self::Diverged(epoch, end) => {
                out.push(2);
                epoch.put(out);
                end.put(out);
            }
            Self::Restart => out.push(3),
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        match u8::get(input)? {
            0 => Ok(Self::Marks),
            1 => u32::get(input).map(Self::Records),
            2 => Ok(Self::Diverged(Field::get(input)?, Field::get(input)?)),
            3 => Ok(Self::Restart),
            _ => Err(DecodeError::Malformed("a reply is of no known kind")),
        }
    }
}

/// Replaces `out` with a frame of [`Report`]s or [`Answer`]s, all but the `record_bytes` that are to follow.
#[expect(private_bounds, reason = "only this crate's messages have a binary form")]
pub fn encode_frame<T: Field>(items: &[T], record_bytes: usize, out: &mut Vec<u8>) {
    out.clear();
    out.extend([0, 0, 0, 0, VERSION]);
    put_list(items, out);
    let length = u32::try_from(out.len() - 4 + record_bytes).expect("a frame is far below 4 GiB");
    out[..4].copy_from_slice(&length.to_be_bytes());
}

/// Reads a frame without its length, and gives its list and how many bytes that took.
#[expect(private_bounds, reason = "only this crate's messages have a binary form")]
pub fn decode_frame<T: Field>(frame: &[u8]) -> Result<(Vec<T>, usize), DecodeError> {
    let mut rest = frame;
    get_version(&mut rest, "a replication frame", VERSION)?;
    Ok((Vec::get(&mut rest)?, frame.len() - rest.len()))
}
