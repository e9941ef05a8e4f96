//! Finds a batch in a segment, by offset or by time: an index entry, then a walk over headers.
//!
//! Index files have no checksum, so an entry is believed only if the batch that it names agrees with it.

use bytes::BytesMut;
use ringmill_rt::{BytePosition, File, Lane};
use ringmill_wire::Offset;
use ringmill_wire::batch::BatchHeader;

use super::{Log, OpenSegment};
use crate::LogError;
use crate::index::{ByPosition, Floor, Index, IndexEntry, OffsetEntry, TimeEntry};
use crate::segment::{Segment, Summary};
use crate::store::{IndexFile, SegmentId};

/// With the default index interval, one read reaches from an entry to any batch before the next entry.
const CHUNK_BYTES: usize = 4096 + 2 * BatchHeader::SIZE;

/// Why a lookup has no answer.
pub(super) enum Miss {
    /// The segment was removed or replaced meanwhile. Look again once [`Log::settled`].
    Moved,
    Failed(LogError),
}

impl From<LogError> for Miss {
    fn from(fault: LogError) -> Self {
        Self::Failed(fault)
    }
}

/// Reads the headers of one segment, as it was when this was made.
pub(super) struct Finder<'a> {
    log: &'a Log,
    pub(super) id: SegmentId,
    pub(super) summary: Summary,
    pub(super) file: File,
    chunk: BytesMut,
    chunk_start: BytePosition,
}

/// A batch and where it starts.
pub(super) type Found = (BytePosition, BatchHeader);

impl<'a> Finder<'a> {
    /// For the segment that holds `offset`.
    pub(super) async fn open(log: &'a Log, offset: Offset) -> Result<Self, Miss> {
        let (id, summary) = {
            let state = log.0.state.borrow();
            let segment = &state.segments[state.place_of(offset)];
            (segment.id, segment.stored.summary)
        };
        let file = log.segment_file(id, summary.base, Lane::Reads).await;
        if !log.0.state.borrow().is_current(id, summary.base) {
            // What was opened may be the file that took the segment's name.
            log.0.store.files.retire(id);
            return Err(Miss::Moved);
        }
        Ok(Self { log, id, summary, file: file?, chunk: BytesMut::new(), chunk_start: BytePosition(0) })
    }

    /// The file stays open either way, but only a current segment has indexes.
    fn check_current(&self) -> Result<(), Miss> {
        self.with_segment(|_| ())
    }

    /// Notes that the bytes below `end` are about to be lent, which only those of a current segment may be.
    pub(super) fn note_loan(&self, end: BytePosition) -> Result<(), Miss> {
        self.with_segment(|segment| segment.lent_below = segment.lent_below.max(end))
    }

    /// The position and size of the first batch that reaches `offset`, which must lie within the segment.
    pub(super) async fn locate(&mut self, offset: Offset) -> Result<(BytePosition, usize), Miss> {
        match self.among_recent(offset) {
            Some(located) => Ok(located),
            None => Box::pin(self.by_offset(offset)).await.map(|(position, header)| (position, header.size)),
        }
    }

    fn among_recent(&self, offset: Offset) -> Option<(BytePosition, usize)> {
        let state = self.log.0.state.borrow();
        let active = Some(state.active()).filter(|active| active.id == self.id)?;
        let next = state.head.recent.partition_point(|(from, _)| *from <= offset);
        let (_, start) = *state.head.recent.get(next.checked_sub(1)?)?;
        let end = state.head.recent.get(next).map_or(active.stored.summary.size, |(_, position)| *position);
        Some((start, end - start))
    }

    pub(super) async fn by_offset(&mut self, offset: Offset) -> Result<Found, Miss> {
        let entry: Option<OffsetEntry> = self.floor(|segment| &segment.offsets, offset - self.summary.base).await?;
        let mut start = None;
        if let Some(entry) = entry {
            let position = BytePosition(entry.position.into());
            let named = self.summary.base + i64::from(entry.relative_offset);
            start = match self.header_at(position).await {
                Ok(header) if header.last_offset() == named => Some((position, header)),
                Ok(_) | Err(LogError::Damaged { .. }) => None,
                Err(error) => return Err(error.into()),
            };
        }
        let found = self.walk(start, |header| header.last_offset() >= offset).await?;
        // Only now is it known that the entry is wrong and not the batch, in which case the index is the one way past.
        if entry.is_some() && start.is_none() {
            self.distrust_indexes("an entry names the wrong batch");
        }
        found.ok_or_else(|| self.damaged(self.summary.size, &format!("the segment ends before offset {offset}")).into())
    }

    /// The offset after the last batch that starts before `stop`.
    pub(super) async fn end_of_batches_before(&mut self, stop: BytePosition) -> Result<Offset, Miss> {
        let key = stop.0 as i64 - 1;
        let floor = self.with_segment(|segment| {
            let index = &segment.stored.offsets;
            let in_tail = index.tail().iter().rfind(|entry| i64::from(entry.position) <= key);
            let floor = in_tail.map_or(Floor::InFile(index.in_file()), |entry| Floor::Found(ByPosition(*entry)));
            (!segment.distrust_indexes).then_some(floor)
        })?;
        let entry = self.resolve(floor, key).await?;
        let named = entry.map(|ByPosition(entry)| self.summary.base + i64::from(entry.relative_offset));
        let start = match named.filter(|named| *named < self.summary.end) {
            Some(named) => Some(self.by_offset(named).await?).filter(|(position, _)| *position < stop),
            None => None,
        };
        let mut position = start.map_or(BytePosition(0), |(position, _)| position);
        let reaches_stop = |header: &BatchHeader| {
            position = position + header.size;
            position >= stop
        };
        Ok(self.walk(start, reaches_stop).await?.map_or(self.summary.end, |(_, header)| header.last_offset() + 1))
    }

    /// The first batch that reaches `from` and has a timestamp of `timestamp` or later.
    pub(super) async fn by_time(&mut self, timestamp: i64, from: Offset) -> Result<Option<Found>, Miss> {
        let entry: Option<TimeEntry> = self.floor(|segment| &segment.times, timestamp).await?;
        let mut start = None;
        if let Some(entry) = entry {
            let named = self.summary.base + i64::from(entry.relative_offset);
            let found = if named < self.summary.end { Some(self.by_offset(named).await?) } else { None };
            let agrees = |(_, header): &Found| header.last_offset() == named && header.max_timestamp == entry.timestamp;
            start = found.filter(agrees);
            if start.is_none() {
                self.distrust_indexes("an entry has the wrong time");
            }
        }
        if from > start.map_or(self.summary.base, |(_, header)| header.last_offset()) {
            start = Some(self.by_offset(from).await?);
        }
        Ok(self.walk(start, |header| header.max_timestamp >= timestamp && header.record_count > 0).await?)
    }

    /// The first batch that is `wanted`, from `start` on, or else from the segment's start.
    pub(super) async fn walk(
        &mut self,
        start: Option<Found>,
        mut wanted: impl FnMut(&BatchHeader) -> bool,
    ) -> Result<Option<Found>, LogError> {
        let (mut position, mut due) =
            start.map_or((BytePosition(0), self.summary.base), |(position, header)| (position, header.base_offset));
        while position < self.summary.size {
            let header = self.header_at(position).await?;
            if header.base_offset < due || (header.base_offset > due && !self.summary.has_gaps) {
                let reason = format!("offset {due} is due, and the batch has {}", header.base_offset);
                return Err(self.damaged(position, &reason));
            }
            if wanted(&header) {
                return Ok(Some((position, header)));
            }
            (position, due) = (position + header.size, header.last_offset() + 1);
            self.log.rt().yield_if_needed().await;
        }
        Ok(None)
    }

    async fn header_at(&mut self, position: BytePosition) -> Result<BatchHeader, LogError> {
        let end = position + BatchHeader::SIZE;
        if end > self.summary.size {
            return Err(self.damaged(position, "a batch is cut off"));
        }
        if position < self.chunk_start || end > self.chunk_start + self.chunk.len() {
            self.chunk.clear();
            self.chunk_start = position;
            let length = CHUNK_BYTES.min(self.summary.size - position);
            let read = self.log.rt().read(&self.file, position, length, &mut self.chunk).await;
            read.map_err(|source| LogError::io("read", self.log.segment_path(self.summary.base), source))?;
        }
        let header = BatchHeader::parse(&self.chunk[position - self.chunk_start..]);
        let header = header.map_err(|error| self.damaged(position, &error.to_string()))?;
        let Summary { base, end, size, .. } = self.summary;
        let is_within = (base..end).contains(&header.base_offset)
            && (0..end - header.base_offset).contains(&header.last_offset_delta.into())
            && position + header.size <= size;
        if is_within { Ok(header) } else { Err(self.damaged(position, "the batch does not fit the segment")) }
    }

    /// The last entry of an index at or below `key`. An index that cannot be read has none.
    async fn floor<E: IndexEntry>(&self, index: impl Fn(&Segment) -> &Index<E>, key: i64) -> Result<Option<E>, Miss> {
        let floor =
            self.with_segment(|segment| (!segment.distrust_indexes).then(|| index(&segment.stored).floor(key)))?;
        self.resolve(floor, key).await
    }

    async fn resolve<E: IndexEntry>(&self, floor: Option<Floor<E>>, key: i64) -> Result<Option<E>, Miss> {
        let entries = match floor {
            None => return Ok(None),
            Some(Floor::Found(entry)) => return Ok(Some(entry)),
            Some(Floor::InFile(entries)) => entries,
        };
        let dir = self.log.dir();
        let file = IndexFile { segment: self.id, dir: &dir, base: self.summary.base, entries };
        let entry = self.log.0.store.index_pages.floor(file, key).await;
        self.check_current().map(|()| entry.ok().flatten())
    }

    fn with_segment<T>(&self, visit: impl FnOnce(&mut OpenSegment) -> T) -> Result<T, Miss> {
        let mut state = self.log.0.state.borrow_mut();
        let place = state.place_of(self.summary.base);
        if state.is_current(self.id, self.summary.base) {
            Ok(visit(&mut state.segments[place]))
        } else {
            Err(Miss::Moved)
        }
    }

    fn distrust_indexes(&self, reason: &str) {
        if let Ok(false) = self.with_segment(|segment| std::mem::replace(&mut segment.distrust_indexes, true)) {
            let path = self.log.segment_path(self.summary.base);
            tracing::warn!(
                "the indexes of {} are wrong ({reason}), so its lookups are slow\n  help: delete its .index file and \
                 restart, and both are rebuilt",
                path.display()
            );
        }
    }

    pub(super) fn damaged(&self, position: BytePosition, reason: &str) -> LogError {
        LogError::damaged(self.log.segment_path(self.summary.base), format!("at byte {position}, {reason}"))
    }
}
