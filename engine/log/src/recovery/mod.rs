//! Opens a partition's directory, on a blocking helper: creates it, or brings it back to a whole, valid prefix of what
//! was written. A crash at any step leaves a directory that recovers to the same log.

mod history;
mod listing;
mod replay;
mod restart;
mod scan;
mod verify;

use std::path::Path;
use std::sync::atomic::AtomicU64;

use ringmill_rt::Disk;
use ringmill_wire::{LeaderEpoch, Offset};

pub(crate) use self::history::History;
use self::listing::Listing;
pub(crate) use self::restart::restart;
pub(crate) use self::scan::{Next, Scan};
use crate::epochs::Epochs;
use crate::error::IoContext;
use crate::format::recovery_point::{self, Compacted, DecodeError, RecoveryPoint, Tail};
use crate::format::{ARRIVING, FileKind, PARTITION_METADATA, RECOVERY_POINT, Swap, kafka};
use crate::producers::Producers;
use crate::segment::Segment;
use crate::{LogError, LogOptions, Marks, directory};

/// What it took to open a log. After a clean close, nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    /// Whether the log did not exist.
    pub created: bool,
    /// The bytes of valid batches that were read.
    pub scanned_bytes: u64,
    /// The bytes of a torn tail that were cut.
    pub cut_bytes: u64,
    /// The segments below the recovery point whose indexes were missing or had the wrong length.
    pub reindexed_segments: usize,
    /// Whether the log had held records, and had no sound recovery point to say how many.
    pub lacked_recovery_point: bool,
}

impl Recovery {
    /// Whether the log may lack records that it had when it was last closed: it was missing, or was cut, or nothing
    /// vouches for its end. A log that was not closed may lack what was not synced, whatever this says.
    pub fn is_doubtful(&self) -> bool {
        self.created || self.cut_bytes > 0 || self.lacked_recovery_point
    }
}

/// A log whose batches, and the names of whose segments, are all on the disk.
pub(crate) struct Opened {
    pub(crate) segments: Vec<Segment>,
    pub(crate) start: Offset,
    /// The base of the last segment in the recovery point.
    pub(crate) sealed_below: Offset,
    pub(crate) compacted: Compacted,
    pub(crate) marks: Marks,
    pub(crate) epochs: Epochs,
    pub(crate) producers: Producers,
    /// The snapshots that a full disk had no room for.
    pub(crate) unwritten_snapshots: Vec<(Offset, Vec<u8>)>,
    /// The `.snapshot` that the last close wrote, if it is not one that a roll wrote.
    pub(crate) closing_snapshot: Option<Offset>,
    pub(crate) next_checkpoint: NextCheckpoint,
    pub(crate) report: Recovery,
}

/// When the recovery point and the side files must catch up with a log that has just been opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NextCheckpoint {
    /// They lack nothing.
    Needless,
    /// They lag, as those of a log in use do. Reading its short tail again would cost less than a checkpoint's syncs.
    Later,
    /// Before the log is used.
    Now,
}

/// The bytes that are read are added to `meter` as the work goes on.
pub(crate) fn open(disk: &Disk, options: &LogOptions, now_ms: i64, meter: &AtomicU64) -> Result<Opened, LogError> {
    let dir = &options.dir;
    let Some(listing) = Listing::read(disk, dir)? else { return create(disk, options) };
    check_topic(disk, options)?;
    if listing.has(ARRIVING) {
        directory::confirm_arrival(disk, dir)?;
    }
    if !listing.has(RECOVERY_POINT) && listing.all(FileKind::Log).all(|file| file == (Offset(0), 0)) {
        let is_whole = listing.has(PARTITION_METADATA) && listing.length(FileKind::Log, Offset(0)).is_some();
        if !is_whole {
            for kind in FileKind::ALL.into_iter().filter(|kind| *kind != FileKind::Log) {
                for path in listing.all(kind).map(|(offset, _)| kind.path(dir, offset)) {
                    disk.remove_file(&path).during("remove", &path)?;
                }
            }
            return create(disk, options);
        }
    }

    let (mut point, trust) = read_recovery_point(disk, dir, &listing)?;
    if point.tail == Tail::Void {
        restart::finish(disk, dir, point.segments[0].summary.base, &options.config)?;
        return open(disk, options, now_ms, meter);
    }
    check_epoch(options, point.epochs.latest())?;
    let listing = finish_swap(disk, dir, listing, point.compacted.latest_swap)?;
    // Retention removes segments without writing a recovery point.
    let closed = &point.segments[..point.segments.len() - 1];
    let expired = closed.partition_point(|segment| segment.summary.end <= listing.start());
    point.segments.drain(..expired);
    let unindexed = match trust {
        Trust::Point => verify::below_the_point(disk, dir, &listing, &point)?,
        Trust::Unreadable => {
            verify::everything(disk, dir, &listing, point.segments[0].summary.base, meter).map(|()| Vec::new())?
        }
        Trust::Nothing => Vec::new(),
    };
    let mut opened = replay::recover(disk, options, listing, (point, trust), &unindexed, now_ms, meter)?;
    if trust == Trust::Unreadable {
        opened.next_checkpoint = NextCheckpoint::Now;
    }
    Ok(opened)
}

/// Gives the files of a swap that the recovery point has committed their names, if a crash came first.
fn finish_swap(disk: &Disk, dir: &Path, listing: Listing, swap: Swap) -> Result<Listing, LogError> {
    let staged: Vec<_> =
        FileKind::OF_SEGMENT.into_iter().filter(|kind| listing.has(&swap.staged_name(*kind))).collect();
    if staged.is_empty() {
        return Ok(listing);
    }
    // The point may be the unsynced work of a process that was killed.
    disk.sync_dir(dir).during("sync", dir)?;
    for kind in staged {
        let path = swap.staged_path(dir, kind);
        disk.rename(&path, &kind.path(dir, swap.base)).during("rename", &path)?;
    }
    Listing::read_again(disk, dir)
}

fn check_epoch(options: &LogOptions, stored: LeaderEpoch) -> Result<(), LogError> {
    let given = options.leader_epoch;
    if stored > given { Err(LogError::EpochFell { path: options.dir.clone(), stored, given }) } else { Ok(()) }
}

fn create(disk: &Disk, options: &LogOptions) -> Result<Opened, LogError> {
    let dir = &options.dir;
    disk.create_dir(dir).during("create", dir)?;
    replace(disk, &dir.join(PARTITION_METADATA), &kafka::partition_metadata(options.topic))?;
    Segment::create_files(disk, dir, Offset(0), &options.config)?;
    disk.sync_dir(dir).during("sync", dir)?;
    Ok(Opened {
        segments: vec![Segment::empty(Offset(0))],
        start: Offset(0),
        sealed_below: Offset(0),
        compacted: Compacted::default(),
        marks: Marks::default(),
        epochs: Epochs::default(),
        producers: Producers::default(),
        unwritten_snapshots: Vec::new(),
        closing_snapshot: None,
        next_checkpoint: NextCheckpoint::Needless,
        report: Recovery { created: true, ..Recovery::default() },
    })
}

pub(crate) fn replace(disk: &Disk, path: &Path, bytes: &[u8]) -> Result<(), LogError> {
    disk.replace_file(path, bytes).during("write", path)
}

fn check_topic(disk: &Disk, options: &LogOptions) -> Result<(), LogError> {
    match directory::topic_id(disk, &options.dir)? {
        Some(found) if found != options.topic => Err(LogError::OtherTopic { path: options.dir.clone(), found }),
        _ => Ok(()),
    }
}

/// How much is known of what had reached the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    Point,
    /// There is no recovery point, so nothing is known to be synced, and any damage is a torn tail.
    Nothing,
    /// The recovery point is itself damaged, so anything may have been synced, and no damage may be cut.
    Unreadable,
}

fn read_recovery_point(disk: &Disk, dir: &Path, listing: &Listing) -> Result<(RecoveryPoint, Trust), LogError> {
    let path = dir.join(RECOVERY_POINT);
    let trust = match disk.read_file(&path).during("read", &path)?.map(|bytes| recovery_point::decode(&bytes)) {
        Some(Ok(point)) => return Ok((point, Trust::Point)),
        Some(Err(DecodeError::NewerVersion(version))) => return Err(LogError::NewerFormat { path, version }),
        Some(Err(DecodeError::Damaged)) => Trust::Unreadable,
        None => Trust::Nothing,
    };
    let bases = || listing.all(FileKind::Log).map(|(base, _)| base);
    let Some(first) = bases().take_while(|base| *base <= listing.start()).last().or_else(|| bases().next()) else {
        return Err(LogError::damaged(path, "its checksum is wrong, and no segment is left"));
    };
    if trust == Trust::Unreadable {
        tracing::warn!("{} is damaged, so the whole log is being checked", path.display());
    }
    Ok((RecoveryPoint::empty(first), trust))
}
