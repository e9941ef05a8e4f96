//! The sparse indexes of a segment: their entries, and the newest ones, which are not in the file yet.

use std::path::Path;

use bytes::{Buf, BufMut};
use ringmill_rt::Disk;
use ringmill_wire::Offset;

use crate::format::FileKind;

/// An entry of one of the two indexes, in Kafka's layout. Offsets count from the segment's base, and always name the
/// *last* record of a batch.
pub(crate) trait IndexEntry: Copy {
    const BYTES: usize;
    const FILE: FileKind;

    /// What the index is sorted by.
    fn key(&self) -> i64;
    fn encode(&self, out: &mut Vec<u8>);
    fn decode(bytes: &[u8]) -> Self;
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

    /// The file's entries and then these, unless the file cannot be read or they are out of order.
    pub(crate) fn all_entries<E: IndexEntry>(&self, disk: &Disk, dir: &Path, base: Offset) -> Option<Vec<E>> {
        let file = disk.read_file(&self.file.path(dir, base)).ok()??;
        let parts = [file.get(..self.position as usize)?, &self.bytes];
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

    pub(crate) fn tail_len(&self) -> usize {
        self.tail.len()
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
