//! What a partition's files say, for a tool that reads them without opening the log. Nothing here touches a disk.

use std::path::{Path, PathBuf};

use ringmill_wire::{Offset, ProducerId, TopicId};

pub use crate::format::FileKind;
use crate::format::recovery_point::{self, DecodeError, Tail};
use crate::format::{self, Swap, kafka};
use crate::index::{AbortedEntry, IndexEntry, OffsetEntry, TimeEntry};

/// The name of the file with the topic's id.
pub const PARTITION_METADATA: &str = format::PARTITION_METADATA;
/// The name of the file that says where each leader epoch starts.
pub const LEADER_EPOCH_CHECKPOINT: &str = format::LEADER_EPOCH_CHECKPOINT;
/// The name of the file that [`SyncedLog`] is read from.
pub const RECOVERY_POINT: &str = format::RECOVERY_POINT;

/// The id in a `partition.metadata`.
pub fn topic_id(bytes: &[u8]) -> Option<TopicId> {
    kafka::parse_partition_metadata(bytes)
}

/// An entry of an index, with absolute offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum IndexedItem {
    /// The batch that ends with `offset` starts at the byte `position`.
    Offset { offset: Offset, position: u64 },
    /// The batch that ends with `offset` is the first to have `timestamp`, the largest so far.
    Time { timestamp: i64, offset: Offset },
    /// A transaction, from its first record to its marker. All that start below `stable_offset` had ended by then.
    Aborted { producer: ProducerId, first_offset: Offset, last_offset: Offset, stable_offset: Offset },
}

impl IndexedItem {
    /// The length of an entry in this kind of file, if it is an index.
    pub fn bytes_in(kind: FileKind) -> Option<usize> {
        match kind {
            FileKind::Index => Some(OffsetEntry::BYTES),
            FileKind::TimeIndex => Some(TimeEntry::BYTES),
            FileKind::TransactionIndex => Some(AbortedEntry::BYTES),
            FileKind::Log | FileKind::Snapshot | FileKind::Start => None,
        }
    }

    /// Reads one entry of the segment at `base`. `None` if `bytes` has another length or version.
    pub fn decode(kind: FileKind, base: Offset, bytes: &[u8]) -> Option<Self> {
        let absolute = |relative: u32| Offset(base.0.saturating_add(relative.into()));
        let is_known = kind != FileKind::TransactionIndex || bytes.starts_with(&[0; 2]);
        (is_known && Self::bytes_in(kind)? == bytes.len()).then(|| match kind {
            FileKind::Index => {
                let OffsetEntry { relative_offset, position } = OffsetEntry::decode(bytes);
                Self::Offset { offset: absolute(relative_offset), position: position.into() }
            }
            FileKind::TimeIndex => {
                let TimeEntry { timestamp, relative_offset } = TimeEntry::decode(bytes);
                Self::Time { timestamp, offset: absolute(relative_offset) }
            }
            _ => {
                let AbortedEntry { producer, first_offset, last_offset, stable_offset } = AbortedEntry::decode(bytes);
                Self::Aborted { producer, first_offset, last_offset, stable_offset }
            }
        })
    }
}

/// A producer in a `.snapshot`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotProducer {
    /// Its id.
    pub id: ProducerId,
    /// Its epoch.
    pub epoch: i16,
    /// The last sequence number and the last offset of its last batch.
    pub last: Option<(i32, Offset)>,
    /// The time of its last batch or marker.
    pub timestamp: i64,
    /// That of its last marker, or -1.
    pub coordinator_epoch: i32,
    /// The first offset of its open transaction.
    pub open_since: Option<Offset>,
}

/// The producers in a `.snapshot`, or `None` if it is damaged.
pub fn snapshot_producers(bytes: &[u8]) -> Option<Vec<SnapshotProducer>> {
    let producers = kafka::parse_producer_snapshot(bytes, 0)?;
    let outlines = producers.iter().map(|(id, producer)| SnapshotProducer {
        id: *id,
        epoch: producer.epoch,
        last: producer.batches.last().map(|batch| (batch.last_sequence(), batch.last_offset())),
        timestamp: producer.last_timestamp(),
        coordinator_epoch: producer.coordinator_epoch(),
        open_since: producer.open_since,
    });
    Some(outlines.collect())
}

/// What a recovery point vouches for.
#[derive(Debug)]
pub struct SyncedLog {
    /// In order. There is at least one, and only the last may have grown since.
    pub segments: Vec<SyncedSegment>,
    /// Whether the batches past the point may leave gaps in the offsets.
    pub tail_may_have_gaps: bool,
    /// Whether the log was being emptied, so that no file counts.
    pub is_void: bool,
    latest_swap: Swap,
}

/// A segment, as far as it was synced.
#[derive(Clone, Copy, Debug)]
pub struct SyncedSegment {
    /// The offset that names it.
    pub base: Offset,
    /// The offset after its last record.
    pub end: Offset,
    /// Its length.
    pub bytes: u64,
    /// Whether whole batches are gone from it.
    pub has_gaps: bool,
    /// The lengths of its indexes.
    pub index_bytes: [(FileKind, u64); 3],
    /// The CRC-32C of its transaction index.
    pub aborts_crc: u32,
}

/// Why a recovery point cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreadablePoint {
    /// Its checksum or its layout is wrong.
    Damaged,
    /// A later release wrote it, in this version.
    NewerVersion(u16),
}

impl SyncedLog {
    /// Reads the recovery point of a log that starts at `start`. Retention removes segments without writing a point, so
    /// those below the start are left out.
    pub fn decode(bytes: &[u8], start: Offset) -> Result<Self, UnreadablePoint> {
        let point = recovery_point::decode(bytes).map_err(|error| match error {
            DecodeError::Damaged => UnreadablePoint::Damaged,
            DecodeError::NewerVersion(version) => UnreadablePoint::NewerVersion(version),
        })?;
        let expired = point.segments[..point.segments.len() - 1].partition_point(|one| one.summary.end <= start);
        let segments = point.segments[expired..].iter().map(|segment| SyncedSegment {
            base: segment.summary.base,
            end: segment.summary.end,
            bytes: segment.summary.size.0,
            has_gaps: segment.summary.has_gaps,
            index_bytes: segment.index_file_lengths(),
            aborts_crc: segment.abort_digest.crc,
        });
        Ok(Self {
            segments: segments.collect(),
            tail_may_have_gaps: point.tail == Tail::Sparse,
            is_void: point.tail == Tail::Void,
            latest_swap: point.compacted.latest_swap,
        })
    }

    /// The files of the last compaction, each with the name that it has until the compaction has finished.
    pub fn staged_files(&self, dir: &Path) -> [(FileKind, Offset, PathBuf); 4] {
        FileKind::OF_SEGMENT.map(|kind| (kind, self.latest_swap.base, self.latest_swap.staged_path(dir, kind)))
    }

    /// Whether the last compaction merged the segment at `base` into another.
    pub fn absorbs(&self, base: Offset) -> bool {
        self.latest_swap.absorbs(base)
    }
}
