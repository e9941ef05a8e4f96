//! An open log: its state, and its beginning and end. Each thing that is done to it has a file.

mod aborted;
mod append;
mod checkpoint;
mod compact;
mod copy;
mod eviction;
mod find;
mod leadership;
mod lifecycle;
mod read;
mod relocation;
mod retention;
mod swap;
mod sync;
mod transactions;
mod truncate;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use async_lock::Semaphore;
use ringmill_rt::{BytePosition, File, Lane, OpenMode, Rt};
use ringmill_wire::{LeaderEpoch, Offset, TopicId};

pub use self::append::Appended;
use self::checkpoint::Upkeep;
pub use self::compact::Compaction;
use self::copy::Gaps;
pub(crate) use self::lifecycle::Tenancy;
pub use self::read::{ReadLimits, TimestampedOffset};
pub use self::relocation::Relocation;
pub use self::transactions::{ProducerSummary, Standing};
use crate::epochs::Epochs;
use crate::error::IoContext;
use crate::format::FileKind;
use crate::format::recovery_point::Compacted;
use crate::producers::{Permits, Producers};
use crate::recovery::{self, NextCheckpoint, Opened, Recovery};
use crate::segment::{Segment, Summary};
use crate::store::{SegmentId, Shared, Store};
use crate::{LogConfig, LogError, Marks, directory};

/// Which log to open.
#[derive(Clone, Debug)]
pub struct LogOptions {
    /// The partition's directory. It is created if it is missing.
    pub dir: PathBuf,
    /// The topic that the directory must belong to.
    pub topic: TopicId,
    /// The partition's current epoch. It must not be below any that the log has seen.
    pub leader_epoch: LeaderEpoch,
    /// Whether opening begins that epoch. If not, the log takes only copies until [`Log::begin_epoch`].
    pub leads: bool,
    /// When to roll and index.
    pub config: LogConfig,
}

impl LogOptions {
    /// A log with Kafka's default settings, for a program that has no topics and no leaders.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            topic: TopicId::ZERO,
            leader_epoch: LeaderEpoch(0),
            leads: true,
            config: LogConfig::default(),
        }
    }
}

struct OpenSegment {
    id: SegmentId,
    stored: Segment,
    /// Set once an index entry has proved wrong. Lookups then read the segment from its start.
    distrust_indexes: bool,
    /// Set while its files are cut, or their names are given to others.
    is_leaving: bool,
    /// The bytes below this may be queued in a socket, so they must never change.
    lent_below: BytePosition,
}

impl OpenSegment {
    fn new(id: SegmentId, stored: Segment) -> Self {
        Self { id, stored, distrust_indexes: false, is_leaving: false, lent_below: BytePosition(0) }
    }
}

/// What only the segment that is being written has.
struct Head {
    opened_ms: i64,
    jitter_ms: i64,
    /// For the newest batches, where most reads start: the first offset that leads to each, and its position.
    recent: VecDeque<(Offset, BytePosition)>,
    /// Where and when writeback was last started.
    step_start: BytePosition,
    step_started_ms: i64,
}

impl Head {
    fn new(rt: &Rt, config: &LogConfig, size: BytePosition) -> Self {
        let jitter_limit = config.segment_jitter_ms.min(config.segment_ms).max(1);
        let jitter_ms = (rt.random_u64() % jitter_limit as u64) as i64;
        let now_ms = rt.unix_ms();
        Self { opened_ms: now_ms, jitter_ms, recent: VecDeque::new(), step_start: size, step_started_ms: now_ms }
    }
}

struct State {
    config: LogConfig,
    /// In order, and never empty. They describe only what has been written.
    segments: Vec<OpenSegment>,
    /// The log start offset. Segments that lie wholly below it stay until retention removes them.
    start: Offset,
    /// The segments below this are *sealed*: the recovery point on the disk has them whole, with the producers and
    /// epochs that they imply, and no checkpoint touches their files again. Only they are removed or compacted.
    sealed_below: Offset,
    compacted: Compacted,
    /// The first dirty offset of the recovery point on the disk.
    cleaned: Offset,
    marks: Marks,
    gaps: Gaps,
    /// How often the log has been truncated or restarted. What was learnt of it before a cut may no longer hold.
    cuts: u64,
    /// How often a compacted segment has taken the place of others.
    swaps: u64,
    head: Head,
    epochs: Epochs,
    /// While an append is in flight, this is ahead of `segments`.
    producers: Producers,
    permits: Permits,
    /// The offset after the last batch that was given its offsets, written or not.
    assigned: Offset,
    durable: Offset,
    /// Whether a segment was created since the directory was last synced.
    names_unsynced: bool,
    upkeep: Upkeep,
    /// Once set, every call fails with it.
    fault: Option<LogError>,
}

impl State {
    fn active(&self) -> &OpenSegment {
        self.segments.last().expect("a log has a segment")
    }

    fn active_mut(&mut self) -> &mut OpenSegment {
        self.segments.last_mut().expect("a log has a segment")
    }

    fn active_segment(&self) -> (SegmentId, Summary) {
        (self.active().id, self.active().stored.summary)
    }

    fn end(&self) -> Offset {
        self.active().stored.summary.end
    }

    /// The place of the segment that holds `offset`, or would.
    fn place_of(&self, offset: Offset) -> usize {
        self.segments.partition_point(|segment| segment.stored.summary.base <= offset).saturating_sub(1)
    }

    /// Whether a segment is still part of the log, and its names still lead to its files.
    fn is_current(&self, id: SegmentId, base: Offset) -> bool {
        let segment = &self.segments[self.place_of(base)];
        segment.id == id && !segment.is_leaving
    }

    fn summaries(&self) -> impl DoubleEndedIterator<Item = &Summary> + Clone {
        self.segments.iter().map(|segment| &segment.stored.summary)
    }
}

struct Inner {
    store: Rc<Shared>,
    /// It changes only while every lock below but `swapping` is held, and every segment then gets a new id.
    dir: RefCell<Arc<Path>>,
    recovery: Recovery,
    state: RefCell<State>,
    /// Held while segments are removed, and for each step of a compaction. Locks are taken in the order of these fields.
    cleaning: Semaphore,
    moving_start: Semaphore,
    /// Held while index files and side files are written.
    checkpointing: Semaphore,
    appending: Semaphore,
    /// Held while segments are leaving.
    swapping: Semaphore,
    syncing: Semaphore,
    /// How many changes to files are in flight that no caller waits for.
    orphans: Cell<usize>,
    /// This log's share of the store's idle producers.
    producers_counted: Cell<usize>,
    tenancy: RefCell<Rc<Tenancy>>,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.store.idle_producers.update(|total| total - self.producers_counted.get());
        self.state.get_mut().segments.iter().for_each(|segment| self.store.files.retire(segment.id));
    }
}

/// One partition's log. Clones are the same log, and their calls may overlap.
///
/// Dropping a log is as safe as a crash: [`Log::close`] only spares the next start its recovery. A checkpoint that is
/// under way goes on, so [`Log::abandon`] a log before its directory is moved or given to another [`Store`].
///
/// A failed write or sync fails the log until it is opened again. So does a call whose future is dropped while it
/// changes a file, except [`Log::advance_start`], [`Log::truncate`] and [`Log::restart_at`].
#[derive(Clone)]
pub struct Log(Rc<Inner>);

impl Log {
    /// Opens a log, creating or recovering it as needed. All that it then holds is on the disk.
    ///
    /// If the same store has this path open, that log is abandoned first. No other store may have it open.
    /// After a failed sync, drop the log's [`Records`](crate::Records) before this: their bytes may be cut.
    pub async fn open(store: &Store, options: LogOptions) -> Result<Self, LogError> {
        let (store, tenancy) = (store.0.clone(), Tenancy::of(&store.0, &options.dir));
        tenancy.clone().replace(Self::recover(store, tenancy, options)).await
    }

    /// Sets a damaged log's directory aside, whole, and opens an empty log in its place, to be filled from a sound
    /// copy. Also returns where the old one went. Nobody may count on this log's records any longer.
    pub async fn open_afresh(store: &Store, options: LogOptions) -> Result<(Self, PathBuf), LogError> {
        let (store, tenancy) = (store.0.clone(), Tenancy::of(&store.0, &options.dir));
        let (dir, tag) = (options.dir.clone(), store.rt.random_u128());
        let aside = directory::stray_path(&dir, tag);
        let open = tenancy.clone().replace(async move {
            store.rt.blocking(Lane::Files, move |disk| directory::set_aside(disk, &dir, tag)).await?;
            Self::recover(store, tenancy, options).await
        });
        Ok((open.await?, aside))
    }

    async fn recover(store: Rc<Shared>, tenancy: Rc<Tenancy>, options: LogOptions) -> Result<Self, LogError> {
        let (job_options, now_ms, meter) = (options.clone(), store.rt.unix_ms(), store.recovered_bytes.clone());
        let open = move |disk: &ringmill_rt::Disk| recovery::open(disk, &job_options, now_ms, &meter);
        let opened = store.rt.blocking(Lane::Files, open).await?;
        let next_checkpoint = opened.next_checkpoint;
        let log = Self::from_opened(store, tenancy, options.dir, options.config, opened);
        if options.leads {
            log.begin_epoch(options.leader_epoch);
        }
        if next_checkpoint == NextCheckpoint::Now {
            log.checkpoint_after_recovery().await?;
        }
        log.count_producers();
        Ok(log)
    }

    fn from_opened(store: Rc<Shared>, tenancy: Rc<Tenancy>, dir: PathBuf, config: LogConfig, opened: Opened) -> Self {
        // What an earlier process sent can outlive it.
        let open = |stored: Segment| OpenSegment {
            lent_below: stored.summary.size,
            ..OpenSegment::new(store.new_segment_id(), stored)
        };
        let segments: Vec<_> = opened.segments.into_iter().map(open).collect();
        let Summary { size, end, .. } = segments.last().expect("a log has a segment").stored.summary;
        let state = State {
            head: Head::new(&store.rt, &config, size),
            config,
            segments,
            start: opened.start,
            sealed_below: opened.sealed_below,
            compacted: opened.compacted,
            cleaned: opened.compacted.first_dirty,
            marks: opened.marks,
            gaps: Gaps::Refused,
            cuts: 0,
            swaps: 0,
            epochs: opened.epochs,
            producers: opened.producers,
            permits: Permits::default(),
            assigned: end,
            durable: end,
            names_unsynced: false,
            upkeep: Upkeep::new(
                opened.next_checkpoint != NextCheckpoint::Needless,
                opened.unwritten_snapshots,
                opened.closing_snapshot,
            ),
            fault: None,
        };
        Self(Rc::new(Inner {
            store,
            dir: RefCell::new(dir.into()),
            recovery: opened.report,
            state: RefCell::new(state),
            cleaning: Semaphore::new(1),
            moving_start: Semaphore::new(1),
            swapping: Semaphore::new(1),
            appending: Semaphore::new(1),
            syncing: Semaphore::new(1),
            checkpointing: Semaphore::new(1),
            orphans: Cell::new(0),
            producers_counted: Cell::new(0),
            tenancy: RefCell::new(tenancy),
        }))
    }

    /// The log's directory, which a [`Relocation`] changes.
    pub fn dir(&self) -> Arc<Path> {
        self.0.dir.borrow().clone()
    }

    /// What it took to open the log.
    pub fn recovery(&self) -> Recovery {
        self.0.recovery
    }

    /// The log start offset: the first that can be read. It may lie inside a batch.
    pub fn start_offset(&self) -> Offset {
        self.0.state.borrow().start
    }

    /// The length of all segments together, without their indexes.
    pub fn size_bytes(&self) -> u64 {
        self.0.state.borrow().summaries().map(|summary| summary.size.0).sum()
    }

    /// The offset after the last record that is in the page cache.
    pub fn end_offset(&self) -> Offset {
        self.0.state.borrow().end()
    }

    /// The offset after the last record that is known to be on the disk.
    pub fn durable_offset(&self) -> Offset {
        self.0.state.borrow().durable
    }

    /// Changes the settings, from the next append on.
    pub fn reconfigure(&self, config: LogConfig) {
        self.0.state.borrow_mut().config = config;
    }

    /// The marks that were last set, or else those that the log was opened with.
    pub fn marks(&self) -> Marks {
        self.0.state.borrow().marks
    }

    /// Has the next checkpoint store `marks`.
    pub fn set_marks(&self, marks: Marks) {
        let mut state = self.0.state.borrow_mut();
        state.producers.endings.settle(marks.high_watermark);
        if std::mem::replace(&mut state.marks, marks) != marks {
            state.upkeep.note_change();
        }
    }

    /// Syncs everything and records that, so that opening the log again reads none of it.
    pub async fn close(&self) -> Result<(), LogError> {
        let closed = self.final_checkpoint().await;
        self.abandon().await;
        closed
    }

    /// The fault that has failed the log, if one has.
    pub fn health(&self) -> Result<(), LogError> {
        self.0.state.borrow().fault.clone().map_or(Ok(()), Err)
    }

    fn cuts(&self) -> u64 {
        self.0.state.borrow().cuts
    }

    fn rt(&self) -> &Rt {
        &self.0.store.rt
    }

    fn segment_path(&self, base: Offset) -> PathBuf {
        FileKind::Log.path(&self.0.dir.borrow(), base)
    }

    /// A failure to open, such as a lack of descriptors, may pass, and so does not fail the log.
    async fn segment_file(&self, id: SegmentId, base: Offset, lane: Lane) -> Result<File, LogError> {
        if let Some(file) = self.0.store.files.get(id) {
            return Ok(file);
        }
        let path = self.segment_path(base);
        let open = move |disk: &ringmill_rt::Disk| disk.open(&path, OpenMode::Write).during("open", &path);
        let opened = Box::pin(self.0.store.files.open(id, lane, open)).await;
        // If the log was closed meanwhile, the path may name another log's file by now.
        self.health().inspect_err(|_| self.0.store.files.retire(id))?;
        opened
    }
}
