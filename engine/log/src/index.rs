//! The indexes of a segment: their entries, and the newest ones, which are not in the file yet.

use std::path::Path;

use bytes::{Buf, BufMut};
use ringmill_rt::Disk;
use ringmill_wire::{Offset, ProducerId};

use crate::format::FileKind;

/// An entry of one of the three indexes, in Kafka's layout. A relative offset counts from the segment's base, and
/// always names the *last* record of a batch.
pub(crate) trait IndexEntry: Copy {
    const BYTES: usize;
    const FILE: FileKind;

    /// What the index is sorted by.
    fn key(&self) -> i64;
    fn encode(&self, out: &mut Vec<u8>);
    fn decode(bytes: &[u8]) -> Self;

    /// Whether these can be entries of the segment at `base`. Those that a batch is compared with need no such check.
    fn are_plausible(_entries: &[u8], _base: Offset) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OffsetEntry {
    pub(crate) relative_offset: u32,
    /// Where the batch starts.
    pub(crate) position: u32,
}

impl IndexEntry for OffsetEntry {
    const BYTES: usize = 8;
    const FILE: FileKind = FileKind::Index;

    fn key(&self) -> i64 {
        self.relative_offset.into()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.relative_offset);
        out.put_u32(self.position);
    }

    fn decode(mut bytes: &[u8]) -> Self {
        Self { relative_offset: bytes.get_u32(), position: bytes.get_u32() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TimeEntry {
    /// The largest timestamp so far.
    pub(crate) timestamp: i64,
    /// The first batch that has it.
    pub(crate) relative_offset: u32,
}

impl IndexEntry for TimeEntry {
    const BYTES: usize = 12;
    const FILE: FileKind = FileKind::TimeIndex;

    fn key(&self) -> i64 {
        self.timestamp
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.timestamp);
        out.put_u32(self.relative_offset);
    }

    fn decode(mut bytes: &[u8]) -> Self {
        Self { timestamp: bytes.get_i64(), relative_offset: bytes.get_u32() }
    }
}

/// An offset entry, for a search by position.
#[derive(Clone, Copy)]
pub(crate) struct ByPosition(pub(crate) OffsetEntry);

impl IndexEntry for ByPosition {
    const BYTES: usize = OffsetEntry::BYTES;
    const FILE: FileKind = OffsetEntry::FILE;

    fn key(&self) -> i64 {
        self.0.position.into()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(bytes: &[u8]) -> Self {
        Self(OffsetEntry::decode(bytes))
    }
}

/// An aborted transaction. It is in the index of the segment that holds its marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AbortedEntry {
    pub(crate) producer: ProducerId,
    pub(crate) first_offset: Offset,
    /// The marker's.
    pub(crate) last_offset: Offset,
    /// Every transaction that starts below this had ended by then.
    pub(crate) stable_offset: Offset,
}

impl AbortedEntry {
    const VERSION: [u8; 2] = [0; 2];
}

impl IndexEntry for AbortedEntry {
    const BYTES: usize = 34;
    const FILE: FileKind = FileKind::TransactionIndex;

    fn key(&self) -> i64 {
        self.last_offset.0
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_slice(&Self::VERSION);
        out.put_i64(self.producer.0);
        out.put_i64(self.first_offset.0);
        out.put_i64(self.last_offset.0);
        out.put_i64(self.stable_offset.0);
    }

    fn decode(mut bytes: &[u8]) -> Self {
        bytes.advance(Self::VERSION.len());
        Self {
            producer: ProducerId(bytes.get_i64()),
            first_offset: Offset(bytes.get_i64()),
            last_offset: Offset(bytes.get_i64()),
            stable_offset: Offset(bytes.get_i64()),
        }
    }

    fn are_plausible(entries: &[u8], base: Offset) -> bool {
        let mut due = base;
        entries.chunks(Self::BYTES).all(|bytes| {
            let Self { producer, first_offset, last_offset, stable_offset } = Self::decode(bytes);
            let is_in_place = (due..=Offset(base.0.saturating_add(i32::MAX.into()))).contains(&last_offset);
            due = Offset(last_offset.0.saturating_add(1));
            bytes.starts_with(&Self::VERSION)
                && is_in_place
                && producer > ProducerId::NONE
                && (Offset(0)..last_offset).contains(&first_offset)
                && (Offset(0)..=due).contains(&stable_offset)
        })
    }
}

/// What the recovery point keeps of a transaction index. No batch can vouch for an entry, and a wrong one would pass
/// aborted records off as committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AbortDigest {
    /// The CRC-32C of the entries.
    pub(crate) crc: u32,
    /// The offset after the last entry's marker.
    pub(crate) end: Offset,
}

impl AbortDigest {
    pub(crate) fn extended(mut self, entries: &[AbortedEntry]) -> Self {
        let mut bytes = Vec::new();
        for entry in entries {
            bytes.clear();
            entry.encode(&mut bytes);
            self = Self { crc: crc32c::crc32c_append(self.crc, &bytes), end: entry.last_offset + 1 };
        }
        self
    }
}

/// One index. Only a truncation takes entries out of its file, which never holds padding.
#[derive(Debug)]
pub(crate) struct Index<E> {
    in_file: u32,
    tail: Vec<E>,
}

/// Entries on their way to the file.
pub(crate) struct Spill {
    pub(crate) file: FileKind,
    pub(crate) position: u64,
    pub(crate) bytes: Vec<u8>,
}

impl Spill {
    /// How many entries come before these.
    pub(crate) fn entries_in_file<E: IndexEntry>(&self) -> usize {
        self.position as usize / E::BYTES
    }

    /// Whether there is to be no file. Only a segment with aborts has a transaction index.
    pub(crate) fn needs_no_file(&self) -> bool {
        self.file.is_absent_at(self.position + self.bytes.len() as u64)
    }

    /// The file's entries and then these, unless the file cannot be read or they cannot be right.
    pub(crate) fn all_entries<E: IndexEntry>(&self, disk: &Disk, dir: &Path, base: Offset) -> Option<Vec<E>> {
        let file = if self.position > 0 { disk.read_file(&self.file.path(dir, base)).ok()?? } else { Vec::new() };
        let parts = [file.get(..self.position as usize).filter(|part| E::are_plausible(part, base))?, &self.bytes];
        let entries: Vec<_> = parts.into_iter().flat_map(|part| part.chunks(E::BYTES)).map(E::decode).collect();
        entries.is_sorted_by(|a, b| a.key() < b.key()).then_some(entries)
    }
}

/// Where the last entry at or below a key is.
pub(crate) enum Floor<E> {
    Found(E),
    /// Among this many entries at the start of the file, if anywhere.
    InFile(u32),
}

impl<E: IndexEntry> Index<E> {
    pub(crate) fn with_entries_in_file(in_file: u32) -> Self {
        Self { in_file, tail: Vec::new() }
    }

    /// An index of `entries`, whose file holds the first `in_file`, or all if they are fewer.
    pub(crate) fn of(entries: &[E], in_file: usize) -> Self {
        let in_file = in_file.min(entries.len());
        Self { in_file: in_file as u32, tail: entries[in_file..].to_vec() }
    }

    pub(crate) fn len(&self) -> u32 {
        self.in_file + self.tail.len() as u32
    }

    pub(crate) fn in_file(&self) -> u32 {
        self.in_file
    }

    pub(crate) fn tail(&self) -> &[E] {
        &self.tail
    }

    pub(crate) fn push(&mut self, entry: E) {
        self.tail.push(entry);
    }

    pub(crate) fn floor(&self, key: i64) -> Floor<E> {
        let at_or_below = self.tail.partition_point(|entry| entry.key() <= key);
        self.tail[..at_or_below].last().map_or(Floor::InFile(self.in_file), |entry| Floor::Found(*entry))
    }

    pub(crate) fn spill(&self) -> Spill {
        let mut bytes = Vec::with_capacity(self.tail.len() * E::BYTES);
        self.tail.iter().for_each(|entry| entry.encode(&mut bytes));
        Spill { file: E::FILE, position: u64::from(self.in_file) * E::BYTES as u64, bytes }
    }

    /// Lets go of entries that are now in the file.
    pub(crate) fn spilled(&mut self, spill: &Spill) {
        assert_eq!(spill.position, u64::from(self.in_file) * E::BYTES as u64);
        let count = spill.bytes.len() / E::BYTES;
        self.tail = self.tail.split_off(count);
        self.in_file += count as u32;
    }
}
