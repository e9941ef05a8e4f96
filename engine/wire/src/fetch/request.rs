//! Decoding a Fetch request.

use bytes::Bytes;

use super::{FIRST_FLEXIBLE_VERSION, VERSIONS};
use crate::messages::ApiKey;
use crate::reader::{MAX_REQUEST_ELEMENTS, Reader};
use crate::{BrokerId, DecodeError, FieldFault, LeaderEpoch, Offset, StrBytes, TopicRanges, topic_list};

const REPLICA_STATE_TAG: usize = 1;

/// Whether a consumer sees the records of open transactions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IsolationLevel {
    /// It reads up to the high watermark.
    #[default]
    ReadUncommitted = 0,
    /// It reads up to the last stable offset.
    ReadCommitted = 1,
}

impl IsolationLevel {
    /// The level that a number on the wire stands for.
    pub const fn from_code(code: i8) -> Option<Self> {
        match code {
            0 => Some(Self::ReadUncommitted),
            1 => Some(Self::ReadCommitted),
            _ => None,
        }
    }
}

/// A Fetch request. A field that its version lacks has Kafka's default. Names are slices of the frame, and keep all of
/// it alive. The tags that only Kafka's own quorum uses are skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// [`BrokerId::NONE`] for a consumer.
    pub replica_id: BrokerId,
    /// How long to wait for `min_bytes`.
    pub max_wait_ms: i32,
    /// How many bytes of records are worth an early answer.
    pub min_bytes: i32,
    /// The most bytes of records in the response, but for a first batch that is larger.
    pub max_bytes: i32,
    /// How far the consumer may read.
    pub isolation_level: IsolationLevel,
    /// The fetch session, or 0.
    pub session_id: i32,
    /// 0 opens a session, -1 does without one, and any other number continues one.
    pub session_epoch: i32,
    /// The topics, as ranges of `partitions`.
    pub topics: TopicRanges,
    /// Every partition, in the request's order.
    pub partitions: Vec<Partition>,
    /// The topics that lose partitions from the session, as ranges of `forgotten_partitions`.
    pub forgotten_topics: TopicRanges,
    /// The numbers of those partitions.
    pub forgotten_partitions: Vec<i32>,
    /// The consumer's rack, or empty.
    pub rack_id: StrBytes,
}

/// What a request asks of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The partition's number within its topic.
    pub index: i32,
    /// The leader epoch that the client knows, or [`LeaderEpoch::NONE`].
    pub current_leader_epoch: LeaderEpoch,
    /// Where to read from.
    pub fetch_offset: Offset,
    /// The epoch of the last batch that the client has, or [`LeaderEpoch::NONE`].
    pub last_fetched_epoch: LeaderEpoch,
    /// A follower's first offset, or [`Offset::NONE`].
    pub log_start_offset: Offset,
    /// The most bytes of records from this partition, but for a first batch that is larger.
    pub max_bytes: i32,
}

impl Request {
    /// Decodes what [`RequestHeader::split_from`](crate::RequestHeader::split_from) left of a frame.
    pub fn decode(body: Bytes, version: i16) -> Result<Self, DecodeError> {
        if !VERSIONS.contains(&version) {
            return Err(DecodeError::UnsupportedVersion { api: ApiKey::Fetch, version });
        }
        let reader = &mut Reader::new(body, version >= FIRST_FLEXIBLE_VERSION, MAX_REQUEST_ELEMENTS);
        let mut replica_id = BrokerId(if version < 15 { reader.i32("replica_id")? } else { -1 });
        let max_wait_ms = reader.i32("max_wait_ms")?;
        let min_bytes = reader.i32("min_bytes")?;
        let max_bytes = reader.i32("max_bytes")?;
        let level = reader.i8("isolation_level")?;
        let isolation_level =
            IsolationLevel::from_code(level).ok_or_else(|| FieldFault::UnknownValue(level).of("isolation_level"))?;
        let session_id = if version >= 7 { reader.i32("session_id")? } else { 0 };
        let session_epoch = if version >= 7 { reader.i32("session_epoch")? } else { -1 };
        let (topics, partitions) = topic_list::read(reader, version, |reader| Partition::read(reader, version))?;
        let (forgotten_topics, forgotten_partitions) = match version {
            7.. => topic_list::read(reader, version, |reader| reader.i32("forgotten_topics_data"))?,
            _ => Default::default(),
        };
        let rack_id = if version >= 11 { reader.string("rack_id")? } else { StrBytes::new() };
        reader.tagged_fields(|reader, tag| {
            if tag != REPLICA_STATE_TAG || version < 15 {
                return Ok(None);
            }
            replica_id = BrokerId(reader.i32("replica_id")?);
            reader.i64("replica_epoch")?;
            reader.skip_tagged_fields().map(|()| Some("replica_state"))
        })?;
        Ok(Self {
            replica_id,
            max_wait_ms,
            min_bytes,
            max_bytes,
            isolation_level,
            session_id,
            session_epoch,
            topics,
            partitions,
            forgotten_topics,
            forgotten_partitions,
            rack_id,
        })
    }
}

impl Partition {
    #[inline]
    fn read(reader: &mut Reader<Bytes>, version: i16) -> Result<Self, DecodeError> {
        let partition = Self {
            index: reader.i32("partition")?,
            current_leader_epoch: LeaderEpoch(if version >= 9 { reader.i32("current_leader_epoch")? } else { -1 }),
            fetch_offset: Offset(reader.i64("fetch_offset")?),
            last_fetched_epoch: LeaderEpoch(if version >= 12 { reader.i32("last_fetched_epoch")? } else { -1 }),
            log_start_offset: Offset(if version >= 5 { reader.i64("log_start_offset")? } else { -1 }),
            max_bytes: reader.i32("partition_max_bytes")?,
        };
        reader.skip_tagged_fields().map(|()| partition)
    }
}
