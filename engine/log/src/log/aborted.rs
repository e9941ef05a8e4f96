//! Finds the aborted transactions that have records in a range of offsets.
//!
//! A transaction's entry is in the index of its marker's segment, which may be any later one. The search ends at the
//! first entry that was written when no transaction from the range was open any longer.

use std::ops::Range;
use std::path::Path;

use ringmill_wire::Offset;
use ringmill_wire::fetch::AbortedTransaction;

use super::find::{Finder, Miss};
use super::{Log, State};
use crate::format::FileKind;
use crate::index::AbortedEntry;
use crate::store::{IndexFile, SegmentId};
use crate::{LogError, ReadError, ReadLimits, Records};

/// The aborted transactions that overlap a range, in the order of their markers.
pub(super) struct Aborted {
    pub(super) entries: Vec<AbortedEntry>,
    /// The range's end.
    pub(super) below: Offset,
}

struct Search {
    found: Aborted,
    /// The markers below this have been looked at, or lie before the range.
    next: Offset,
    /// The range is shortened once this many are found.
    enough: usize,
    /// The file that was last gone through, and how many entries it had.
    searched: Option<(SegmentId, u32)>,
    is_done: bool,
}

impl Search {
    /// Says whether the search goes on.
    fn take(&mut self, entry: AbortedEntry) -> bool {
        self.next = entry.last_offset + 1;
        if entry.first_offset < self.found.below {
            self.found.entries.push(entry);
            if self.found.entries.len() == self.enough {
                self.found.below = self.found.below.min(self.next);
            }
        }
        self.is_done = entry.stable_offset >= self.found.below;
        !self.is_done
    }
}

impl State {
    /// The place of the first segment that has an abort marker at `offset` or past it.
    fn next_with_aborts(&self, offset: Offset) -> Option<usize> {
        (self.place_of(offset)..self.segments.len())
            .find(|place| self.segments[*place].stored.abort_digest.end > offset)
    }

    fn may_hold_aborted_records(&self, from: Offset) -> bool {
        self.segments[self.place_of(from)].stored.summary.has_transactions && self.next_with_aborts(from).is_some()
    }
}

impl Log {
    /// As [`Log::read`], with the aborted transactions that have records among the bytes. `limits.below` must not pass
    /// the [`Log::stable_offset`].
    ///
    /// The list holds for these bytes, or the front of them. Those of another read may be from before a compaction.
    pub async fn read_committed(
        &self,
        offset: Offset,
        limits: ReadLimits,
    ) -> Result<Option<(Records, Vec<AbortedTransaction>)>, ReadError> {
        let version = |state: &State| (state.cuts, state.swaps, state.segments[0].stored.summary.base > offset);
        loop {
            let before = version(&self.0.state.borrow());
            let Some(records) = self.read(offset, limits).await? else { return Ok(None) };
            let listed = if self.0.state.borrow().may_hold_aborted_records(offset) {
                Box::pin(self.aborted_among(offset, &records, limits)).await
            } else {
                Ok(Vec::new())
            };
            let is_unchanged = version(&self.0.state.borrow()) == before;
            match listed {
                Ok(aborted) if is_unchanged => return Ok(Some((records, aborted))),
                Err(Miss::Failed(fault)) if is_unchanged => return Err(fault.into()),
                _ => Box::pin(self.settled()).await,
            }
        }
    }

    async fn aborted_among(
        &self,
        offset: Offset,
        records: &Records,
        limits: ReadLimits,
    ) -> Result<Vec<AbortedTransaction>, Miss> {
        let mut finder = Finder::open(self, offset).await?;
        let mut end = limits.below.min(finder.summary.end);
        let stop = records.position() + records.length();
        if records.length() >= limits.max_bytes && stop < finder.summary.size {
            end = end.min(finder.end_of_batches_before(stop).await?);
        }
        let listed =
            |entry: AbortedEntry| AbortedTransaction { producer_id: entry.producer, first_offset: entry.first_offset };
        Ok(self.aborted_within(offset..end, usize::MAX).await?.entries.into_iter().map(listed).collect())
    }

    /// For `range`, or for as much of its front as has `enough` of them.
    pub(super) async fn aborted_within(&self, range: Range<Offset>, enough: usize) -> Result<Aborted, Miss> {
        let found = Aborted { entries: Vec::new(), below: range.end };
        let mut search = Search { found, next: range.start, enough, searched: None, is_done: false };
        while !search.is_done {
            let dir = self.dir();
            if let Some(file) = self.search_in_memory(&dir, &mut search)? {
                self.search_file(file, &mut search).await?;
            }
            self.rt().yield_if_needed().await;
        }
        Ok(search.found)
    }

    /// Goes through the next segment's entries, unless some of those that are wanted may be in its file.
    fn search_in_memory<'a>(&self, dir: &'a Path, search: &mut Search) -> Result<Option<IndexFile<'a>>, Miss> {
        let state = self.0.state.borrow();
        let Some(segment) = state.next_with_aborts(search.next).map(|place| &state.segments[place]) else {
            search.is_done = true;
            return Ok(None);
        };
        if segment.is_leaving {
            return Err(Miss::Moved);
        }
        let (summary, index) = (segment.stored.summary, &segment.stored.aborted);
        let (entries, tail) = (index.in_file(), index.tail());
        let is_past_file = entries == 0
            || search.searched == Some((segment.id, entries))
            || tail.first().is_some_and(|first| first.last_offset <= search.next);
        if !is_past_file {
            return Ok(Some(IndexFile { segment: segment.id, dir, base: summary.base, entries }));
        }
        if tail[tail.partition_point(|entry| entry.last_offset < search.next)..].iter().all(|entry| search.take(*entry))
        {
            search.next = summary.end;
        }
        Ok(None)
    }

    async fn search_file(&self, file: IndexFile<'_>, search: &mut Search) -> Result<(), Miss> {
        let read = self.0.store.index_pages.visit_from(file, search.next.0, |entry| search.take(entry)).await;
        search.searched = Some((file.segment, file.entries));
        if !self.0.state.borrow().is_current(file.segment, file.base) {
            return Err(Miss::Moved);
        }
        let path = || FileKind::TransactionIndex.path(file.dir, file.base);
        Ok(read.map_err(|source| match source.kind() {
            std::io::ErrorKind::InvalidData => LogError::damaged(path(), source.to_string()),
            _ => LogError::io("read", path(), source),
        })?)
    }
}
