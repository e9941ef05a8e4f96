//! Gives batches their offsets and writes them, as many at a time as fit the active segment.

use bytes::Bytes;
use ringmill_rt::{BytePosition, Disk, File, Lane, Rt};
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchHeader, MarkerRecord};
use smallvec::SmallVec;

use super::{Head, Log, OpenSegment, State};
use crate::entry::Origin;
use crate::format::kafka;
use crate::index::AbortedEntry;
use crate::segment::{Age, Fill, Segment, Summary};
use crate::{AppendError, Chore, Entry, LogError, MarkerCheck};

const RECENT_BATCHES: usize = 32;
/// Writeback is started in aligned steps, so that it never holds a page that is still being filled.
const WRITEBACK_STEP_BYTES: u64 = 8 << 20;
/// A segment that fills a step this quickly has the next one reserved, which spares the file system its bookkeeping for
/// each block that is written. A slower one would gain little, and keep the space idle for long.
const QUICK_STEP_MS: i64 = 10_000;
/// A segment that rolls this close to its limit is not truncated, as the reserve ends there.
const NEGLIGIBLE_BYTES: u64 = 1 << 20;

/// Where a batch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    /// The offset of its first record.
    pub base_offset: Offset,
    /// The offset after its last record.
    pub end_offset: Offset,
    /// The time that the broker gave it, on a topic that goes by the broker's clock.
    pub log_append_time: Option<i64>,
    /// Whether it repeats a batch that was there already, in which case the offsets are that batch's. For a marker,
    /// they are those of its producer's last one.
    pub is_duplicate: bool,
}

/// The batches that have their offsets, and will leave in one write.
pub(super) struct Write {
    pub(super) headers: SmallVec<[BatchHeader; 8]>,
    pub(super) buffers: SmallVec<[Bytes; 8]>,
    pub(super) end: Offset,
    aborted: Vec<AbortedEntry>,
    fill: Fill,
}

enum Staged {
    Decided(Result<Appended, AppendError>),
    /// The batch may not fit the active segment. It has been given back untouched but for its stamp.
    NoRoom(Entry),
}

impl State {
    pub(super) fn begin_write(&self) -> Write {
        let (end, fill) = (self.end(), self.active().stored.fill());
        Write { headers: SmallVec::new(), buffers: SmallVec::new(), end, aborted: Vec::new(), fill }
    }

    /// Whether a stamped batch is sure to fit the active segment after those of `write`.
    pub(super) fn has_room(&self, write: &Write, header: &BatchHeader, now_ms: i64) -> bool {
        let limit_ms = self.config.segment_ms.saturating_sub(self.head.jitter_ms);
        !write.fill.refuses(header, &self.config, Age { limit_ms, open_ms: now_ms - self.head.opened_ms })
    }

    /// Gives a stamped batch its place in `write`.
    pub(super) fn assign(
        &mut self,
        write: &mut Write,
        header: &BatchHeader,
        marker: Option<MarkerRecord>,
        now_ms: i64,
    ) {
        if let Some(aborted) = self.producers.record(header, marker, now_ms) {
            write.aborted.push(aborted);
        }
        write.fill.add(header);
        write.end = header.last_offset() + 1;
        write.headers.push(*header);
        self.assigned = write.end;
    }

    /// `None` if the entry is to be appended, or where the one that it repeats is.
    fn check(&self, Entry { batch, origin }: &Entry) -> Result<Option<Appended>, AppendError> {
        let duplicate = |base_offset, end_offset, log_append_time| Appended {
            base_offset,
            end_offset,
            log_append_time,
            is_duplicate: true,
        };
        Ok(match origin {
            Origin::Client(permit) => self.producers.check(batch.header(), *permit, &self.permits)?.map(|original| {
                let log_append_time = batch.log_append_time().map(|_| original.max_timestamp);
                duplicate(original.base_offset, original.last_offset() + 1, log_append_time)
            }),
            Origin::Coordinator => None,
            Origin::Marker(marker) => match self.producers.check_marker(marker)? {
                MarkerCheck::Fresh => None,
                MarkerCheck::Repeat(end) => Some(duplicate(end + -1, end, None)),
            },
        })
    }

    /// Notes what the stored form of a transactional entry does not tell.
    fn note_transactional(&mut self, header: &BatchHeader, origin: &Origin) {
        if let Origin::Marker(marker) = origin {
            self.producers.note_serial(header.producer_id, marker.serial);
            if self.permits.outlive(marker) {
                return;
            }
        }
        self.permits.void(header.producer_id);
    }

    fn stage(&mut self, mut entry: Entry, write: &mut Write, now_ms: i64) -> Staged {
        if let Some(outcome) = self.check(&entry).transpose() {
            return Staged::Decided(outcome);
        }
        entry.batch.stamp(write.end, self.epochs.latest());
        let header = *entry.batch.header();
        if !self.has_room(write, &header, now_ms) {
            return Staged::NoRoom(entry);
        }
        self.assign(write, &header, entry.origin.marker_record(), now_ms);
        if header.is_transactional() {
            self.note_transactional(&header, &entry.origin);
        }
        let log_append_time = entry.batch.log_append_time();
        write.buffers.push(entry.batch.into_bytes());
        let base_offset = header.base_offset;
        Staged::Decided(Ok(Appended { base_offset, end_offset: write.end, log_append_time, is_duplicate: false }))
    }

    /// Publishes batches that are whole in the page cache.
    fn written(&mut self, write: &Write, now_ms: i64) {
        let interval = self.config.index_interval_bytes;
        for header in &write.headers {
            if self.head.recent.len() == RECENT_BATCHES {
                self.head.recent.pop_front();
            }
            let Summary { end, size, .. } = self.active().stored.summary;
            self.head.recent.push_back((end, size));
            self.active_mut().stored.record(header, interval);
        }
        write.aborted.iter().for_each(|entry| self.active_mut().stored.record_abort(*entry));
        self.active_mut().stored.summary.last_write_ms = now_ms;
        self.upkeep.note_change();
    }

    /// Starts writing out the steps that have been filled, and reserving the next.
    fn step_on(&mut self, rt: &Rt, file: &File, now_ms: i64) {
        let size = self.active().stored.summary.size.0;
        let (start, end) = (self.head.step_start, BytePosition(size - size % WRITEBACK_STEP_BYTES));
        if end <= start {
            return;
        }
        let next_step = self.config.max_segment_bytes().saturating_sub(end.0).min(WRITEBACK_STEP_BYTES);
        if next_step > 0 && now_ms - self.head.step_started_ms < QUICK_STEP_MS && !self.config.preallocate {
            rt.start_reserving(file, end, next_step as u32);
        }
        rt.start_writeback(file, start, (end - start) as u32);
        (self.head.step_start, self.head.step_started_ms) = (end, now_ms);
    }
}

impl Log {
    /// Appends one batch, and returns once it is in the page cache. [`Log::sync`] makes it durable.
    pub async fn append(&self, batch: impl Into<Entry>) -> Result<Appended, AppendError> {
        let mut outcomes = Vec::with_capacity(1);
        self.append_all([batch], &mut outcomes).await;
        outcomes.pop().expect("each batch has an outcome")
    }

    /// Appends batches in order, in as few writes as their segments allow, and pushes one outcome for each. One that
    /// is refused does not stop those after it.
    pub async fn append_all(
        &self,
        batches: impl IntoIterator<Item: Into<Entry>>,
        outcomes: &mut Vec<Result<Appended, AppendError>>,
    ) {
        let _turn = self.0.appending.acquire().await;
        let mut batches = batches.into_iter().map(Into::into);
        let mut next = batches.next();
        while next.is_some() {
            let first_unwritten = outcomes.len();
            if let Err(fault) = self.append_to_one_segment(&mut next, &mut batches, outcomes).await {
                let failed = || Err(AppendError::Storage(fault.clone()));
                outcomes[first_unwritten..].fill_with(failed);
                outcomes.extend(next.take().into_iter().chain(&mut batches).map(|_| failed()));
            }
        }
        self.count_producers();
        self.start_upkeep_if_due();
    }

    /// Writes `next` and those after it that are sure to fit; or rolls, if `next` does not.
    async fn append_to_one_segment(
        &self,
        next: &mut Option<Entry>,
        rest: &mut impl Iterator<Item = Entry>,
        outcomes: &mut Vec<Result<Appended, AppendError>>,
    ) -> Result<(), LogError> {
        self.health()?;
        let (id, summary) = self.0.state.borrow().active_segment();
        let file = self.segment_file(id, summary.base, Lane::Files).await?;

        let now_ms = self.rt().unix_ms();
        let mut write = self.0.state.borrow().begin_write();
        while let Some(batch) = next.take() {
            let staged = self.0.state.borrow_mut().stage(batch, &mut write, now_ms);
            match staged {
                Staged::Decided(outcome) => outcomes.push(outcome),
                Staged::NoRoom(batch) => {
                    *next = Some(batch);
                    break;
                }
            }
            *next = rest.next();
        }
        if !write.headers.is_empty() {
            self.write(&file, summary.base, summary.size, &mut write, now_ms).await
        } else if next.is_some() {
            drop(file);
            Box::pin(self.roll()).await
        } else {
            Ok(())
        }
    }

    pub(super) async fn write(
        &self,
        file: &File,
        base: Offset,
        position: BytePosition,
        write: &mut Write,
        now_ms: i64,
    ) -> Result<(), LogError> {
        let written = match self.rt().append_inline(file, position, &mut write.buffers) {
            Some(written) => written,
            None => {
                let (rt, held, mut buffers) =
                    (self.rt().clone(), file.clone(), write.buffers.drain(..).collect::<Vec<_>>());
                Box::pin(self.change_files(async move { rt.append(&held, position, &mut buffers).await })).await
            }
        };
        written.map_err(|source| self.fail(LogError::io("write", self.segment_path(base), source)))?;
        let mut state = self.0.state.borrow_mut();
        state.written(write, now_ms);
        state.step_on(self.rt(), file, now_ms);
        Ok(())
    }

    /// Rolls between appends, if the active segment has a batch and `is_due`.
    pub(super) async fn roll_if(&self, is_due: impl FnOnce(&State) -> bool) -> Result<(), LogError> {
        let _turn = self.0.appending.acquire().await;
        self.health()?;
        let is_due = {
            let state = self.0.state.borrow();
            state.active().stored.summary.size.0 > 0 && is_due(&state)
        };
        if is_due { self.roll().await } else { Ok(()) }
    }

    /// Only the new files are waited for. The old segment is synced behind the appends that follow.
    pub(super) async fn roll(&self) -> Result<(), LogError> {
        let (full, config) = {
            let state = self.0.state.borrow();
            (state.active().stored.summary, state.config)
        };
        let (store, dir, base) = (self.0.store.clone(), self.dir(), full.end);
        let (id, began) = (store.new_segment_id(), self.rt().now());
        let may_have_reserve =
            full.size.0 >= WRITEBACK_STEP_BYTES && config.max_segment_bytes().abs_diff(full.size.0) > NEGLIGIBLE_BYTES;
        let create = move |disk: &Disk| {
            if config.preallocate || may_have_reserve {
                full.release_unused_space(disk, &dir)?;
            }
            Segment::create_files(disk, &dir, base, &config)
        };
        self.change_files(async move { store.files.open(id, Lane::Files, create).await }).await?;

        let state = &mut *self.0.state.borrow_mut();
        state.active_mut().stored.index_latest_timestamp();
        state.segments.push(OpenSegment::new(id, Segment::empty(base)));
        state.head = Head::new(self.rt(), &config, BytePosition(0));
        state.names_unsynced = true;
        state.upkeep.note_roll(base, kafka::producer_snapshot(&state.producers));
        self.0.store.chore_ended(Chore::Roll, &self.0.dir.borrow(), began);
        Ok(())
    }
}
