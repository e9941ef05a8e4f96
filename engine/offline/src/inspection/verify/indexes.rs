//! Holds a segment's indexes against its batches, as those go by.

use std::path::PathBuf;

use ringmill_log::files::{FileKind, IndexedItem, SyncedSegment};
use ringmill_wire::Offset;
use ringmill_wire::batch::BatchHeader;

use super::findings::{Findings, REBUILD_INDEXES, START_REPAIRS, Severity};
use crate::inspection::listing::Listing;
use crate::inspection::side_files::{IndexReader, read_whole};

/// A batch, as the indexes know it.
pub(super) struct Passing {
    pub(super) position: u64,
    pub(super) header: BatchHeader,
    /// Whether it is an abort marker, or a marker that compaction has emptied.
    pub(super) may_abort: bool,
    /// Whether it aborts a transaction whose records were seen.
    pub(super) aborts_records: bool,
}

/// One index. Only its first flaw is kept, as the cure is the same for all.
pub(super) struct IndexCheck {
    path: PathBuf,
    kind: FileKind,
    /// Whether a recovery point vouches for its length, and so Ringmill wrote it.
    is_vouched_for: bool,
    reader: Option<IndexReader>,
    ahead: Option<(u64, IndexedItem)>,
    flaw: Option<(Option<u64>, String)>,
    /// The largest timestamp of the batches so far, and that of the entries.
    largest_timestamp: i64,
    indexed_timestamp: i64,
}

impl IndexCheck {
    /// For a segment in Ringmill's recovery point. A start rebuilds the indexes that disagree with that.
    pub(super) fn of_synced(
        listing: &Listing,
        segment: &SyncedSegment,
        is_active: bool,
        findings: &mut Findings<'_>,
    ) -> Vec<Self> {
        let mut checks = Vec::new();
        for (kind, synced) in segment.index_bytes {
            let Some(file) = listing.get(kind, segment.base) else {
                if kind != FileKind::TransactionIndex || synced > 0 {
                    findings.repairable(&kind.path(&listing.dir, segment.base), "it is missing");
                }
                continue;
            };
            if file.length < synced || (file.length > synced && !is_active) {
                findings.repairable(&file.path, format!("it has {} bytes, and {synced} were synced", file.length));
            } else if kind == FileKind::TransactionIndex
                && let Some(bytes) = findings.read(&file.path, read_whole(&file.path))
                && bytes.get(..synced as usize).map(crc32c::crc32c) != Some(segment.aborts_crc)
            {
                findings.repairable(&file.path, "its checksum is not the one in the recovery point");
            } else if let Some(reader) =
                findings.read(&file.path, IndexReader::open(file, kind, segment.base, Some(synced)))
            {
                checks.push(Self::new(file.path.clone(), kind, true, Some(reader)));
            }
        }
        checks
    }

    /// For a segment of which nothing else is known.
    pub(super) fn of_unlisted(listing: &Listing, base: Offset, findings: &mut Findings<'_>) -> Vec<Self> {
        let mut checks = Vec::new();
        for kind in [FileKind::Index, FileKind::TimeIndex, FileKind::TransactionIndex] {
            let path = kind.path(&listing.dir, base);
            match (listing.get(kind, base), kind) {
                (Some(file), _) => {
                    let reader = findings.read(&path, IndexReader::open(file, kind, base, None));
                    checks.extend(reader.map(|reader| Self::new(path, kind, false, Some(reader))));
                }
                // Every index is rebuilt with this one.
                (None, FileKind::Index) => {
                    findings.repairable(&path, "it is missing");
                    break;
                }
                (None, FileKind::TimeIndex) => {
                    findings.add(Severity::Note, &path, None, "it is missing", REBUILD_INDEXES)
                }
                (None, _) => checks.push(Self::new(path, kind, false, None)),
            }
        }
        checks
    }

    fn new(path: PathBuf, kind: FileKind, is_vouched_for: bool, reader: Option<IndexReader>) -> Self {
        let mut check = Self {
            path,
            kind,
            is_vouched_for,
            reader,
            ahead: None,
            flaw: None,
            largest_timestamp: 0,
            indexed_timestamp: 0,
        };
        check.advance();
        check
    }

    fn fail(&mut self, position: Option<u64>, problem: String) {
        self.flaw.get_or_insert((position, problem));
        (self.reader, self.ahead) = (None, None);
    }

    fn advance(&mut self) {
        let behind = self.ahead.take();
        match self.reader.as_mut().map_or(Ok(None), IndexReader::next) {
            Ok(Some((position, item))) if behind.is_some_and(|(_, behind)| key(&item) <= key(&behind)) => {
                self.fail(Some(position), "the entry is out of order".into());
            }
            Ok(ahead) => self.ahead = ahead,
            Err(error) => self.fail(None, format!("cannot read on: {error}")),
        }
    }

    pub(super) fn pass(&mut self, batch: &Passing) {
        let Passing { position: batch_position, header, .. } = *batch;
        let (first, last) = (header.base_offset, header.last_offset());
        let mut is_indexed = false;
        while let Some((position, item)) = self.ahead {
            let is_right = match item {
                IndexedItem::Offset { position, .. } if position > batch_position => break,
                // Kafka used to index a follower's whole append, by its first position and its last offset.
                IndexedItem::Offset { position, offset } => {
                    position == batch_position && (offset == last || (offset > last && !self.is_vouched_for))
                }
                IndexedItem::Time { offset, .. } | IndexedItem::Aborted { last_offset: offset, .. }
                    if offset > last =>
                {
                    break;
                }
                IndexedItem::Time { timestamp, offset } => offset >= first && timestamp == header.max_timestamp,
                IndexedItem::Aborted { producer, first_offset, last_offset, .. } => {
                    batch.may_abort && (producer, last_offset) == (header.producer_id, last) && first_offset < last
                }
            };
            if !is_right {
                return self.fail(Some(position), describe_wrong(&item));
            }
            is_indexed = true;
            self.advance();
        }
        if header.record_count > 0 {
            self.largest_timestamp = self.largest_timestamp.max(header.max_timestamp);
        }
        if is_indexed {
            self.indexed_timestamp = header.max_timestamp;
        }
        if self.kind == FileKind::TransactionIndex && batch.aborts_records && !is_indexed && !self.is_vouched_for {
            self.fail(None, format!("it lacks the transaction that is aborted at offset {last}"));
        }
    }

    /// Kafka takes a closed segment's age, for retention, from the last entry of its time index.
    pub(super) fn expect_closed(&mut self) {
        if self.kind == FileKind::TimeIndex && self.ahead.is_none() && self.indexed_timestamp < self.largest_timestamp {
            self.fail(None, format!("it lacks the segment's largest timestamp, {}", self.largest_timestamp));
        }
    }

    /// Tells the flaw, once every batch has passed. `is_rebuilt` says that the next start writes the index anew.
    pub(super) fn finish(mut self, is_rebuilt: bool, findings: &mut Findings<'_>) {
        if let Some((position, item)) = self.ahead {
            self.fail(Some(position), describe_wrong(&item));
        } else if let Some(reader) = self.reader.as_ref().filter(|reader| reader.is_cut_short) {
            self.fail(Some(reader.padding.end), "the entry is cut short".into());
        }
        if let Some((position, problem)) = self.flaw {
            let (severity, cure) =
                if is_rebuilt { (Severity::Repairable, START_REPAIRS) } else { (Severity::Damage, REBUILD_INDEXES) };
            findings.add(severity, &self.path, position, problem, cure);
        }
    }
}

/// What its index is sorted by.
fn key(item: &IndexedItem) -> i64 {
    match *item {
        IndexedItem::Offset { offset, .. } | IndexedItem::Aborted { last_offset: offset, .. } => offset.0,
        IndexedItem::Time { timestamp, .. } => timestamp,
    }
}

fn describe_wrong(item: &IndexedItem) -> String {
    match item {
        IndexedItem::Offset { offset, position } => {
            format!("no batch that ends with offset {offset} starts at byte {position} of the segment")
        }
        IndexedItem::Time { timestamp, offset } => {
            format!("the segment has no batch with offset {offset} whose largest timestamp is {timestamp}")
        }
        IndexedItem::Aborted { producer, first_offset, last_offset, .. } => {
            format!("no marker at offset {last_offset} aborts a transaction of producer {producer} from {first_offset}")
        }
    }
}
