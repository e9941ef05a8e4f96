//! Moves a log to another directory, which may be on another disk, while it serves appends and reads.
//!
//! Segments are copied a step at a time, under a name that nothing opens. The rest is copied while writers wait. The
//! copy then takes the log's name with a mark in it, the original is given up, and the mark goes, each durably and
//! before the next append. So a crash leaves one whole log, or two that are equal, of which the marked one yields.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringmill_rt::{Disk, Lane, OpenMode};
use ringmill_wire::Offset;

use super::{Log, OpenSegment, State, Tenancy};
use crate::error::{IoContext, SYNC};
use crate::format::{ARRIVING, FileKind, LEADER_EPOCH_CHECKPOINT, PARTITION_METADATA, RECOVERY_POINT};
use crate::store::SegmentId;
use crate::truncation::copy_range;
use crate::{LogError, directory};

const CHUNK_BYTES: u64 = 8 << 20;
/// The files that go with a segment, and stay as they are once it is sealed.
const SIDE_FILES: [FileKind; 4] =
    [FileKind::Index, FileKind::TimeIndex, FileKind::TransactionIndex, FileKind::Snapshot];

/// How much of a segment the copy has. A segment whose bytes change gets another id.
#[derive(Clone, Copy)]
struct Copied {
    id: SegmentId,
    bytes: u64,
    has_side_files: bool,
}

/// A log on its way to another directory. It holds nothing of the log between steps.
pub struct Relocation {
    log: Log,
    target: Arc<Path>,
    staging: Arc<Path>,
    copied: BTreeMap<Offset, Copied>,
    /// The segment that was last worked on.
    cursor: Offset,
}

impl Log {
    /// Prepares to move the log to `target`, which must not exist. Nothing happens until the first step.
    pub fn relocation(&self, target: PathBuf) -> Relocation {
        let staging = directory::future_path(&target, self.rt().random_u128()).into();
        Relocation { log: self.clone(), target: target.into(), staging, copied: BTreeMap::new(), cursor: Offset(0) }
    }
}

impl Relocation {
    fn copied_of(&self, segment: &OpenSegment) -> Copied {
        let known = self.copied.get(&segment.stored.summary.base).filter(|copied| copied.id == segment.id);
        known.copied().unwrap_or(Copied { id: segment.id, bytes: 0, has_side_files: false })
    }

    /// How many bytes of the log's segments the copy has, and about how many offsets it lacks.
    pub fn progress(&self) -> (u64, i64) {
        self.log.0.state.borrow().segments.iter().fold((0, 0), |(bytes, lag), segment| {
            let (summary, copied) = (segment.stored.summary, self.copied_of(segment).bytes);
            let lacking = (summary.end - summary.base) as u128 * u128::from(summary.size.0 - copied);
            (bytes + copied, lag + lacking.div_ceil(summary.size.0.max(1).into()) as i64)
        })
    }

    /// The next segment with anything to copy: its base, how much the copy has, its size and whether it is sealed.
    fn next(&self, state: &State) -> Option<(Offset, Copied, u64, bool)> {
        let (earlier, later) = state.segments.split_at(state.place_of(self.cursor));
        let (active, closed) = later.split_last().expect("a log has a segment");
        closed.iter().chain(earlier).chain([active]).find_map(|segment| {
            let (summary, copied) = (segment.stored.summary, self.copied_of(segment));
            let is_sealed = summary.base < state.sealed_below;
            let is_due = copied.bytes < summary.size.0 || (is_sealed && !copied.has_side_files);
            is_due.then_some((summary.base, copied, summary.size.0, is_sealed))
        })
    }

    /// Copies up to `max_bytes` of one segment, and says how many that were, and whether the copy has now caught up
    /// with where the log was. An error leaves the log as it is.
    pub async fn step(&mut self, max_bytes: u64) -> Result<(u64, bool), LogError> {
        let log = self.log.clone();
        let _turn = log.0.cleaning.acquire().await;
        log.health()?;
        let Some((base, copied, size, is_sealed)) = self.next(&log.0.state.borrow()) else { return Ok((0, true)) };
        let end = size.min(copied.bytes + max_bytes);
        let (is_last, has_side_files) = (log.0.state.borrow().active().id == copied.id, is_sealed && end == size);
        let (from, to, is_first) = (log.dir(), self.staging.clone(), self.copied.is_empty());
        let job = move |disk: &Disk| {
            if is_first {
                disk.create_dir(&to).during("create", &to)?;
            }
            copy_from(disk, &FileKind::Log.path(&from, base), &FileKind::Log.path(&to, base), copied.bytes, end)?;
            let mut side_files = SIDE_FILES.into_iter().filter(|_| has_side_files);
            side_files.try_for_each(|kind| copy_whole(disk, &kind.path(&from, base), &kind.path(&to, base)))
        };
        log.rt().blocking(Lane::Background, job).await?;
        self.copied.insert(base, Copied { bytes: end, has_side_files, ..copied });
        self.cursor = base;
        Ok((end - copied.bytes, is_last && end == size))
    }

    /// Copies the rest while appends wait, and has the log go on in the new directory. Returns the old one, marked as
    /// deleted, for the caller to remove. After an error the log is where it was, unless it has failed.
    /// Dropping the future is harmless: the work goes on.
    pub async fn finish(self) -> Result<PathBuf, LogError> {
        let log = self.log.clone();
        log.see_through(async move {
            let switched = self.switch().await;
            if switched.is_err() {
                self.cancel().await;
            }
            switched
        })
        .await
    }

    async fn switch(&self) -> Result<PathBuf, LogError> {
        let log = &self.log;
        // After this the recovery point names no staged file. A full disk has discarded those.
        log.checkpoint().await.or_else(|fault| if fault.is_disk_full() { log.health() } else { Err(fault) })?;
        let _alone = log.exclude_writers().await?;
        let _no_sync = log.0.syncing.acquire().await;
        log.health()?;
        let copied: BTreeMap<_, _> =
            log.0.state.borrow().segments.iter().map(|it| (it.stored.summary.base, self.copied_of(it))).collect();
        let (origin, staging, target, tag) =
            (log.dir(), self.staging.clone(), self.target.clone(), log.rt().random_u128());

        let (from, to) = (origin.clone(), target.clone());
        let arrive = move |disk: &Disk| {
            copy_the_rest(disk, &from, &staging, &copied)?;
            let arrived = directory::rename(disk, &staging, to.to_path_buf());
            if arrived.as_ref().is_err_and(LogError::is_failed_sync) {
                discard(disk, &to, tag);
            }
            arrived
        };
        log.rt().blocking(Lane::Files, arrive).await?;

        // Readers go over first, as the old names are about to vanish.
        log.settle_in(target.clone());
        let from = origin.clone();
        let given_up = match log.rt().blocking(Lane::Files, move |disk| directory::mark_deleted(disk, &from, tag)).await
        {
            Ok(given_up) => given_up,
            Err(fault) if fault.is_failed_sync() => return Err(log.fail(fault)),
            Err(fault) => {
                log.settle_in(origin);
                log.rt().blocking(Lane::Files, move |disk| discard(disk, &target, tag)).await;
                return Err(fault);
            }
        };
        let confirmed = log.rt().blocking(Lane::Files, move |disk| directory::confirm_arrival(disk, &target)).await;
        confirmed.map(|()| given_up).map_err(|fault| log.fail(fault))
    }

    /// Gives up, and removes the copy. If it is only dropped, the copy stays as `NAME.TAG-future`.
    pub async fn cancel(self) {
        let staging = self.staging;
        self.log.rt().blocking(Lane::Background, move |disk| drop(disk.remove_dir(&staging))).await;
    }
}

impl Log {
    /// Under new ids, so that no cache takes an old file for a new one, and whoever was at an old one looks again.
    fn settle_in(&self, dir: Arc<Path>) {
        let tenancy = Tenancy::of(&self.0.store, &dir);
        tenancy.give_to(self);
        self.0.tenancy.replace(tenancy);
        self.0.dir.replace(dir);
        for segment in &mut self.0.state.borrow_mut().segments {
            self.0.store.files.retire(std::mem::replace(&mut segment.id, self.0.store.new_segment_id()));
        }
    }
}

/// Makes `to` hold the log's files as they are in `from`, and the mark, durably.
fn copy_the_rest(disk: &Disk, from: &Path, to: &Path, copied: &BTreeMap<Offset, Copied>) -> Result<(), LogError> {
    disk.create_dir(to).during("create", to)?;
    let mut names = BTreeSet::new();
    for entry in disk.list(from).during("list", from)? {
        let name = entry.name.to_string_lossy();
        let known = FileKind::parse(&name).map(|(kind, base)| (kind, copied.get(&base)));
        let start = match known {
            Some((FileKind::Log, Some(copied))) => {
                Some(copied.bytes).filter(|bytes| *bytes == 0 || *bytes < entry.length)
            }
            // What retention or compaction has failed to unlink.
            Some((FileKind::Log, None)) => continue,
            Some((kind, Some(copied))) if copied.has_side_files && SIDE_FILES.contains(&kind) => None,
            Some(_) => Some(0),
            None if [PARTITION_METADATA, LEADER_EPOCH_CHECKPOINT, RECOVERY_POINT].contains(&&*name) => Some(0),
            None => continue,
        };
        if let Some(start) = start {
            copy_from(disk, &from.join(&entry.name), &to.join(&entry.name), start, entry.length)?;
        }
        names.insert(entry.name);
    }
    for entry in disk.list(to).during("list", to)?.into_iter().filter(|entry| !names.contains(&entry.name)) {
        let path = to.join(entry.name);
        disk.remove_file(&path).during("remove", &path)?;
    }
    let mark = to.join(ARRIVING);
    disk.open(&mark, OpenMode::Create).during("create", &mark)?;
    disk.sync_dir(to).during(SYNC, to)
}

/// Copies the bytes from `start` to `end`, and syncs them. From 0, it replaces whatever had the name.
fn copy_from(disk: &Disk, from: &Path, to: &Path, start: u64, end: u64) -> Result<(), LogError> {
    if start == 0 {
        disk.remove_file(to).during("remove", to)?;
    }
    let mut chunks = (start..end.max(start + 1)).step_by(CHUNK_BYTES as usize);
    chunks.try_for_each(|chunk| copy_range(disk, from, to, chunk..end.min(chunk + CHUNK_BYTES)))
}

/// A file that is missing stays so.
fn copy_whole(disk: &Disk, from: &Path, to: &Path) -> Result<(), LogError> {
    match disk.open(from, OpenMode::Read) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => disk.remove_file(to).during("remove", to),
        file => copy_from(disk, from, to, 0, file.and_then(|file| disk.length(&file)).during("read", from)?),
    }
}

/// If this fails too, the mark has the next start discard it.
fn discard(disk: &Disk, copy: &Path, tag: u128) {
    if let Ok(marked) = directory::mark_deleted(disk, copy, tag) {
        drop(disk.remove_dir(&marked));
    }
}
