//! Encoding a Fetch response around its records.

use bytes::{BufMut, BytesMut};

use super::{FIRST_FLEXIBLE_VERSION, FIRST_VERSION_WITH_LEADER_HINTS, VERSIONS};
use crate::messages::ApiKey;
use crate::writer::{Writer, framed};
use crate::{BrokerId, CurrentLeader, EncodeError, ErrorCode, LeaderEpoch, NodeEndpoint, Offset, ProducerId};
use crate::{TopicRange, leader_hint, topic_list};

/// A transaction whose records a `read_committed` consumer must drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    /// Its producer.
    pub producer_id: ProducerId,
    /// Its first record.
    pub first_offset: Offset,
}

/// The last point at which the client's log and the leader's can still agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DivergingEpoch {
    /// The leader's latest epoch that is not after the client's.
    pub epoch: LeaderEpoch,
    /// Where that epoch ends in the leader's log.
    pub end_offset: Offset,
}

/// The answer for one partition, but for its records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionResponse {
    /// The partition's number within its topic.
    pub index: i32,
    /// How it went.
    pub error: ErrorCode,
    /// The end of what is replicated.
    pub high_watermark: Offset,
    /// The end of what no open transaction holds.
    pub last_stable_offset: Offset,
    /// The partition's first offset.
    pub log_start_offset: Offset,
    /// Set if the client must truncate.
    pub diverging_epoch: Option<DivergingEpoch>,
    /// Who leads instead.
    pub current_leader: Option<CurrentLeader>,
    /// `None` is null, which is what a `read_uncommitted` consumer gets.
    pub aborted_transactions: Option<Vec<AbortedTransaction>>,
    /// The replica to read from instead.
    pub preferred_read_replica: Option<BrokerId>,
    /// How many bytes of records the caller will send. None at all is sent as empty, and never as null.
    pub records_len: usize,
}

impl PartitionResponse {
    /// An answer with this error, no records, and no offsets. With [`ErrorCode::None`], it is a start on a success.
    #[inline]
    pub fn new(index: i32, error: ErrorCode) -> Self {
        Self {
            index,
            error,
            high_watermark: Offset::NONE,
            last_stable_offset: Offset::NONE,
            log_start_offset: Offset::NONE,
            diverging_epoch: None,
            current_leader: None,
            aborted_transactions: None,
            preferred_read_replica: None,
            records_len: 0,
        }
    }

    #[inline]
    fn write_up_to_records(&self, writer: &mut Writer<'_>, version: i16) {
        let error = match self.error {
            // These clients do not know the code, and would give up where they should look for another leader.
            ErrorCode::KafkaStorageError if version <= 5 => ErrorCode::NotLeaderOrFollower,
            error => error,
        };
        writer.out.put_i32(self.index);
        writer.out.put_i16(error.code());
        writer.out.put_i64(self.high_watermark.0);
        writer.out.put_i64(self.last_stable_offset.0);
        if version >= 5 {
            writer.out.put_i64(self.log_start_offset.0);
        }
        match &self.aborted_transactions {
            Some(aborted) => writer.length(aborted.len()),
            None => writer.null_array(),
        }
        for transaction in self.aborted_transactions.iter().flatten() {
            writer.out.put_i64(transaction.producer_id.0);
            writer.out.put_i64(transaction.first_offset.0);
            writer.tag_count(0);
        }
        if version >= 11 {
            writer.out.put_i32(self.preferred_read_replica.unwrap_or(BrokerId::NONE).0);
        }
        writer.length(self.records_len);
    }

    #[inline]
    fn write_after_records(&self, writer: &mut Writer<'_>, version: i16) {
        let diverging = self.diverging_epoch.filter(|_| version >= FIRST_FLEXIBLE_VERSION);
        let leader = self.current_leader.filter(|_| version >= FIRST_VERSION_WITH_LEADER_HINTS);
        writer.tag_count(u8::from(diverging.is_some()) + u8::from(leader.is_some()));
        if let Some(DivergingEpoch { epoch, end_offset }) = diverging {
            writer.tag(0, 4 + 8 + 1);
            writer.out.put_i32(epoch.0);
            writer.out.put_i64(end_offset.0);
            writer.tag_count(0);
        }
        if let Some(leader) = leader {
            leader.write_tagged(writer, 1);
        }
    }
}

/// Where a partition's records belong among the encoded bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hole {
    /// The partition, as an index into [`Response::partitions`].
    pub partition: usize,
    /// The records go before the byte at this index in the buffer, counted from the buffer's start.
    pub position: usize,
    /// The partition's `records_len`, which is never 0.
    pub length: usize,
}

/// A Fetch response. What a version has no room for is left out.
#[derive(Clone, Copy, Debug)]
pub struct Response<'a> {
    /// How long the client is asked to hold off.
    pub throttle_time_ms: i32,
    /// An error of the request as a whole, such as an unknown session.
    pub error: ErrorCode,
    /// The fetch session, or 0.
    pub session_id: i32,
    /// The topics, as ranges of `partitions`.
    pub topics: &'a [TopicRange],
    /// The answer for every partition.
    pub partitions: &'a [PartitionResponse],
    /// The addresses of the leaders that `partitions` point to.
    pub node_endpoints: &'a [NodeEndpoint],
}

impl Default for Response<'_> {
    fn default() -> Self {
        Self {
            throttle_time_ms: 0,
            error: ErrorCode::None,
            session_id: 0,
            topics: &[],
            partitions: &[],
            node_endpoints: &[],
        }
    }
}

impl Response<'_> {
    /// Appends a whole frame but for the records, and a [`Hole`] for each partition that has some, in the order of
    /// their positions. The frame's length counts the records. After an error, `out` and `holes` are as they were.
    ///
    /// # Panics
    /// If a topic's range reaches outside `partitions`.
    pub fn encode(
        &self,
        out: &mut BytesMut,
        holes: &mut Vec<Hole>,
        correlation_id: i32,
        version: i16,
    ) -> Result<(), EncodeError> {
        if !VERSIONS.contains(&version) {
            return Err(EncodeError::UnsupportedVersion { api: ApiKey::Fetch, version });
        }
        // Enough for the usual response, so that the buffer grows once at most.
        out.reserve(32 + 48 * self.topics.len() + 44 * self.partitions.len());
        let earlier_holes = holes.len();
        framed(out, |out| {
            let mut writer = Writer::response(out, correlation_id, version >= FIRST_FLEXIBLE_VERSION);
            writer.out.put_i32(self.throttle_time_ms);
            if version >= 7 {
                writer.out.put_i16(self.error.code());
                writer.out.put_i32(self.session_id);
            }
            let mut left_out = 0_usize;
            topic_list::write(&mut writer, version, self.topics, |writer, index| {
                let partition = &self.partitions[index];
                partition.write_up_to_records(writer, version);
                if partition.records_len > 0 {
                    holes.push(Hole { partition: index, position: writer.out.len(), length: partition.records_len });
                    left_out = left_out.saturating_add(partition.records_len);
                }
                partition.write_after_records(writer, version);
            })?;
            let endpoints = if version >= FIRST_VERSION_WITH_LEADER_HINTS { self.node_endpoints } else { &[] };
            leader_hint::write_endpoints(&mut writer, endpoints);
            Ok(left_out)
        })
        .inspect_err(|_| holes.truncate(earlier_holes))
    }
}
