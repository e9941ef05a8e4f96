//! The rows that have not been spilled.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::encoding::{self, PREFIX_BYTES};
use crate::spec::Metric;

const CHUNK_BYTES: usize = 256 << 10;
/// What a row costs beside its bytes: its places in the index and in the list that is sorted.
pub(crate) const ROW_OVERHEAD_BYTES: usize = 64;

/// Rows end to end, each after its length. A view shares the chunks, and a shared one is copied before it changes.
#[derive(Clone, Default)]
pub(super) struct Chunks(Vec<Arc<Vec<u8>>>);

impl Chunks {
    pub(super) fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().flat_map(|chunk| {
            let mut rest = chunk.as_slice();
            std::iter::from_fn(move || {
                let row;
                (row, rest) = encoding::split_prefixed(rest)?;
                Some(row)
            })
        })
    }

    /// By time, and then by key if the rows have these metrics to roll up, or else by arrival.
    pub(super) fn sorted(&self, rollup: Option<&[Metric]>) -> Vec<(i64, &[u8])> {
        let mut rows: Vec<_> = self.rows().map(|row| (encoding::time(row), row)).collect();
        if let Some(metrics) = rollup {
            let key = |row| encoding::key(row, metrics);
            rows.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
        } else {
            rows.sort_by_key(|&(time, _)| time);
        }
        rows
    }
}

struct Place {
    hash: u64,
    chunk: u32,
    start: u32,
}

#[derive(Default)]
pub(super) struct Memory {
    chunks: Chunks,
    /// Emptied chunks, kept from one spill to the next so that their pages need not be faulted in again.
    spare: Vec<Vec<u8>>,
    index: HashTable<Place>,
    hasher: DefaultHashBuilder,
    rows: u64,
    bytes: u64,
}

impl Memory {
    pub(super) fn rows(&self) -> u64 {
        self.rows
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn chunks(&self) -> &Chunks {
        &self.chunks
    }

    /// Returns the row's chunk and the position of its length there.
    pub(super) fn append(&mut self, row: &[u8]) -> (u32, u32) {
        let size = PREFIX_BYTES + row.len();
        let chunks = &mut self.chunks.0;
        if chunks.last().is_none_or(|chunk| chunk.len() + size > CHUNK_BYTES) {
            let unused = chunks.last().map_or(0, |chunk| CHUNK_BYTES.saturating_sub(chunk.len()));
            self.bytes += unused as u64;
            let spare = self.spare.pop().filter(|_| size <= CHUNK_BYTES);
            chunks.push(Arc::new(spare.unwrap_or_default()));
        }
        let last = chunks.len() - 1;
        let chunk = Arc::make_mut(&mut chunks[last]);
        let start = chunk.len();
        chunk.reserve_exact(CHUNK_BYTES.max(size) - start);
        chunk.extend_from_slice(&encoding::prefix(row));
        chunk.extend_from_slice(row);
        self.rows += 1;
        self.bytes += (size + ROW_OVERHEAD_BYTES) as u64;
        (last as u32, start as u32)
    }

    /// Folds the row into one with the same key, or else appends it. Returns whether it was appended.
    pub(super) fn roll_up(&mut self, row: &[u8], metrics: &[Metric]) -> bool {
        let key = encoding::key(row, metrics);
        let hash = self.hasher.hash_one(key);
        let has_key = |place: &Place| {
            place.hash == hash
                && encoding::split_prefixed(&self.chunks.0[place.chunk as usize][place.start as usize..])
                    .is_some_and(|(other, _)| encoding::key(other, metrics) == key)
        };
        if let Some(place) = self.index.find(hash, has_key) {
            let chunk = Arc::make_mut(&mut self.chunks.0[place.chunk as usize]);
            encoding::fold(&mut chunk[place.start as usize + PREFIX_BYTES..][..row.len()], row, metrics);
            return false;
        }
        let (chunk, start) = self.append(row);
        self.index.insert_unique(hash, Place { hash, chunk, start }, |place| place.hash);
        true
    }

    /// Forgets the rows, and keeps the room for the next ones.
    pub(super) fn recycle(&mut self) {
        let unshared = self.chunks.0.drain(..).filter_map(Arc::into_inner);
        self.spare.extend(unshared.filter(|chunk| chunk.capacity() <= CHUNK_BYTES));
        self.spare.iter_mut().for_each(Vec::clear);
        self.index.clear();
        self.rows = 0;
        self.bytes = 0;
    }
}
