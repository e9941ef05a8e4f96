//! The broker's side of Produce, written by hand for speed: no record is copied, and a request to one topic costs one
//! allocation.

use std::ops::RangeInclusive;

use bytes::{BufMut, BytesMut};

use crate::batch::{RecordError, Rejection};
use crate::messages::ApiKey;
use crate::reader::{MAX_REQUEST_ELEMENTS, Reader};
use crate::writer::{Writer, framed};
use crate::{ApiError, CurrentLeader, DecodeError, EncodeError, ErrorCode, NodeEndpoint, Offset, StrBytes};
use crate::{TopicRange, TopicRanges, leader_hint, topic_list};

/// The versions that can be decoded and answered.
pub const VERSIONS: RangeInclusive<i16> = 3..=13;
/// The first version that may carry zstd.
pub const FIRST_VERSION_WITH_ZSTD: i16 = 7;
/// The first version whose response can say who leads instead.
pub const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 10;
const FIRST_FLEXIBLE_VERSION: i16 = 9;

/// A Produce request. Its names and records are slices of the frame, and keep all of it alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Set by a transactional producer.
    pub transactional_id: Option<StrBytes>,
    /// 0, 1, or -1 for all. Any other is the broker's to refuse.
    pub acks: i16,
    /// How long to wait for replicas.
    pub timeout_ms: i32,
    /// The topics, as ranges of `partitions`.
    pub topics: TopicRanges,
    /// Every partition, in the request's order.
    pub partitions: Vec<Partition>,
}

/// What a request has for one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The partition's number within its topic.
    pub index: i32,
    /// Its records, unchecked. Null reads as empty.
    pub records: BytesMut,
}

impl Request {
    /// Decodes what [`RequestHeader::split_from`](crate::RequestHeader::split_from) left of a frame.
    pub fn decode(body: BytesMut, version: i16) -> Result<Self, DecodeError> {
        if !VERSIONS.contains(&version) {
            return Err(DecodeError::UnsupportedVersion { api: ApiKey::Produce, version });
        }
        let mut reader = Reader::new(body, version >= FIRST_FLEXIBLE_VERSION, MAX_REQUEST_ELEMENTS);
        let transactional_id = reader.nullable_string("transactional_id")?;
        let acks = reader.i16("acks")?;
        let timeout_ms = reader.i32("timeout_ms")?;
        let (topics, partitions) = topic_list::read(&mut reader, version, |reader| {
            let partition = Partition { index: reader.i32("index")?, records: reader.split_bytes("records")? };
            reader.skip_tagged_fields().map(|()| partition)
        })?;
        reader.skip_tagged_fields()?;
        Ok(Self { transactional_id, acks, timeout_ms, topics, partitions })
    }
}

/// The answer for one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionResponse {
    /// The partition's number within its topic.
    pub index: i32,
    /// How it went.
    pub error: ErrorCode,
    /// The offset of the batch's first record, or [`Offset::NONE`].
    pub base_offset: Offset,
    /// The time that the broker gave the batch, if the topic goes by the broker's clock.
    pub log_append_time_ms: Option<i64>,
    /// The partition's first offset, or [`Offset::NONE`].
    pub log_start_offset: Offset,
    /// The records at fault.
    pub record_errors: Vec<RecordError>,
    /// The cause of the error, in words.
    pub error_message: Option<String>,
    /// Who leads instead.
    pub current_leader: Option<CurrentLeader>,
}

impl PartitionResponse {
    /// The batch is in the log.
    #[inline]
    pub fn appended(
        index: i32,
        base_offset: Offset,
        log_append_time_ms: Option<i64>,
        log_start_offset: Offset,
    ) -> Self {
        Self { base_offset, log_append_time_ms, log_start_offset, ..Self::failed(index, ErrorCode::None) }
    }

    /// The batch is not, for this reason: an [`ErrorCode`] or an [`ApiError`].
    #[inline]
    pub fn failed(index: i32, error: impl Into<ApiError>) -> Self {
        let ApiError { code, message } = error.into();
        Self {
            index,
            error: code,
            base_offset: Offset::NONE,
            log_append_time_ms: None,
            log_start_offset: Offset::NONE,
            record_errors: Vec::new(),
            error_message: message,
            current_leader: None,
        }
    }

    /// The batch failed validation.
    pub fn rejected(index: i32, rejection: Rejection) -> Self {
        let Rejection { code, message, record_errors } = rejection;
        Self { record_errors, ..Self::failed(index, ApiError::new(code, message)) }
    }

    #[inline]
    fn write(&self, writer: &mut Writer<'_>, version: i16) {
        writer.out.put_i32(self.index);
        writer.out.put_i16(self.error.code());
        writer.out.put_i64(self.base_offset.0);
        writer.out.put_i64(self.log_append_time_ms.unwrap_or(-1));
        if version >= 5 {
            writer.out.put_i64(self.log_start_offset.0);
        }
        if version >= 8 {
            writer.length(self.record_errors.len());
            for error in &self.record_errors {
                writer.out.put_i32(error.index);
                writer.string(&error.message);
                writer.tag_count(0);
            }
            writer.nullable_string(self.error_message.as_deref());
        }
        let leader = self.current_leader.filter(|_| version >= FIRST_VERSION_WITH_LEADER_HINTS);
        writer.tag_count(leader.is_some().into());
        if let Some(leader) = leader {
            leader.write_tagged(writer, 0);
        }
    }
}

/// A Produce response. What a version has no room for is left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Response<'a> {
    /// The topics, as ranges of `partitions`: usually the request's own.
    pub topics: &'a [TopicRange],
    /// The answer for every partition.
    pub partitions: &'a [PartitionResponse],
    /// How long the client is asked to hold off.
    pub throttle_time_ms: i32,
    /// The addresses of the leaders that `partitions` point to.
    pub node_endpoints: &'a [NodeEndpoint],
}

impl Response<'_> {
    /// Appends the response as a whole frame.
    ///
    /// # Panics
    /// If a topic's range reaches outside `partitions`.
    pub fn encode(&self, out: &mut BytesMut, correlation_id: i32, version: i16) -> Result<(), EncodeError> {
        if !VERSIONS.contains(&version) {
            return Err(EncodeError::UnsupportedVersion { api: ApiKey::Produce, version });
        }
        // Enough for the usual response, so that the buffer grows once at most.
        out.reserve(32 + 48 * self.topics.len() + 36 * self.partitions.len());
        framed(out, |out| {
            let mut writer = Writer::response(out, correlation_id, version >= FIRST_FLEXIBLE_VERSION);
            topic_list::write(&mut writer, version, self.topics, |writer, index| {
                self.partitions[index].write(writer, version);
            })?;
            writer.out.put_i32(self.throttle_time_ms);
            let endpoints = if version >= FIRST_VERSION_WITH_LEADER_HINTS { self.node_endpoints } else { &[] };
            leader_hint::write_endpoints(&mut writer, endpoints);
            Ok(0)
        })
    }
}
