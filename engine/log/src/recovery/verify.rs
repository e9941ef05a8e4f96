//! Looks for damage to what had been synced. It runs before anything is repaired, and changes no file.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use ringmill_rt::{BytePosition, Disk, OpenMode};
use ringmill_wire::{LeaderEpoch, Offset};

use super::listing::Listing;
use super::scan::{Next, Scan};
use crate::LogError;
use crate::error::IoContext;
use crate::format::FileKind;
use crate::format::recovery_point::RecoveryPoint;
use crate::segment::{Segment, Summary};

/// An index interval at which a scan keeps no entries.
const NO_INDEX: u32 = u32::MAX;

/// Compares the files with a recovery point's segments, and returns the places of those that lack their indexes.
/// Only they are read: the others go by their lengths, and by the checksums of their transaction indexes.
pub(super) fn below_the_point(
    disk: &Disk,
    dir: &Path,
    listing: &Listing,
    point: &RecoveryPoint,
) -> Result<Vec<usize>, LogError> {
    let segments = &point.segments;
    let active = segments.last().expect("a log has a segment").summary;
    let damaged = |base, reason: String| Err(LogError::damaged(FileKind::Log.path(dir, base), reason));
    for Summary { base, size, .. } in segments.iter().map(|segment| segment.summary) {
        match listing.length(FileKind::Log, base) {
            None => return damaged(base, format!("it is missing, and {size} bytes were synced")),
            Some(length) if length < size.0 || (length > size.0 && base != active.base) => {
                return damaged(base, format!("it has {length} bytes, and {size} were synced"));
            }
            Some(_) => {}
        }
    }
    let is_known = |base| segments.binary_search_by_key(&base, |segment| segment.summary.base).is_ok();
    let is_discarded =
        |base| base < listing.start().min(segments[0].summary.base) || point.compacted.latest_swap.absorbs(base);
    let is_foreign =
        |&(base, length): &(Offset, u64)| length > 0 && base < active.end && !is_known(base) && !is_discarded(base);
    if let Some((base, _)) = listing.all(FileKind::Log).find(is_foreign) {
        return damaged(base, "it is no segment of this log".into());
    }

    let mut unindexed = Vec::new();
    for (place, segment) in segments.iter().enumerate() {
        let synced = segment.summary;
        let is_whole = |index| listing.has_index(index, synced.base, synced.base == active.base);
        if !segment.index_file_lengths().into_iter().all(is_whole) || segment.spill().all_aborts(disk, dir).is_none() {
            let found = read_whole(disk, dir, synced.base, synced.size, synced.gaps_below(), NO_INDEX)?.0.summary;
            let outline = |summary: Summary| (summary.end, summary.first_timestamp, summary.latest);
            if outline(found) != outline(synced) {
                return damaged(synced.base, "its batches are not those that were synced".into());
            }
            unindexed.push(place);
        }
    }
    Ok(unindexed)
}

/// For a log whose recovery point cannot be read. Any of it may have been synced, so all of it must be whole.
pub(super) fn everything(
    disk: &Disk,
    dir: &Path,
    listing: &Listing,
    start: Offset,
    meter: &AtomicU64,
) -> Result<(), LogError> {
    let (mut end, mut epoch) = (start, LeaderEpoch::NONE);
    for (base, length) in listing.all(FileKind::Log).filter(|(base, length)| *length > 0 && *base >= start) {
        let path = FileKind::Log.path(dir, base);
        if base != end {
            return Err(LogError::damaged(path, format!("the segment before it ends at offset {end}")));
        }
        let (segment, [first_epoch, last_epoch]) =
            read_whole(disk, dir, base, BytePosition(length), listing.last_named_offset(), NO_INDEX)?;
        if first_epoch < epoch {
            return Err(LogError::damaged(path, format!("the leader epoch falls to {first_epoch}")));
        }
        (end, epoch) = (segment.summary.end, last_epoch);
        meter.fetch_add(length, Ordering::Relaxed);
    }
    // A segment lost at either end leaves no gap, but the files beside it tell.
    let lost_its_segment = |&(base, length): &(Offset, u64)| {
        length > 0 && base >= listing.start().min(start) && listing.length(FileKind::Log, base).is_none()
    };
    let index = listing.all(FileKind::Index).chain(listing.all(FileKind::TimeIndex)).find(lost_its_segment);
    if let Some((base, _)) = index {
        return Err(LogError::damaged(FileKind::Log.path(dir, base), "it is missing, and its index is not"));
    }
    match listing.all(FileKind::Snapshot).find(|(offset, _)| *offset > end) {
        Some((offset, _)) => Err(LogError::damaged(dir, format!("it ends at offset {end}, and had reached {offset}"))),
        None => Ok(()),
    }
}

/// Reads the first `size` bytes of a segment, which must be valid. Also gives its first and last leader epoch.
pub(super) fn read_whole(
    disk: &Disk,
    dir: &Path,
    base: Offset,
    size: BytePosition,
    gaps_below: Offset,
    index_interval_bytes: u32,
) -> Result<(Segment, [LeaderEpoch; 2]), LogError> {
    let path = FileKind::Log.path(dir, base);
    let file = disk.open(&path, OpenMode::Read).during("open", &path)?;
    let mut scan = Scan::new(disk, &path, &file, size, gaps_below);
    let (mut segment, mut first_epoch, mut epoch) = (Segment::empty(base), None, LeaderEpoch::NONE);
    loop {
        match scan.next(&segment.summary, epoch)? {
            Next::Batch(header) => {
                segment.record(&header, index_interval_bytes);
                epoch = header.leader_epoch;
                first_epoch.get_or_insert(epoch);
            }
            Next::End => return Ok((segment, [first_epoch.unwrap_or(epoch), epoch])),
            Next::Invalid(reason) => return Err(LogError::damaged(path, reason)),
        }
    }
}
