//! Space that is kept for the metadata log, so that a node starts, and topics can be deleted, on a disk that
//! something else has filled.
//!
//! The log has blocks allocated past its end, for the appends up to its next checkpoint. Those cannot come from a file
//! that is given up, as whatever is filling the disk may get them first. A checkpoint needs a new file, and for that
//! there is `reserve`, an empty one with such blocks, which is given up when a write finds the disk full. Both are
//! taken again, at a start or a checkpoint, once there is ample room.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ringmill_rt::{Disk, OpenMode};

use super::ControllerError;
use super::store::{LOG, MIN_APPENDED_BYTES};
use crate::data_dirs::is_shortage;

const FILE: &str = "reserve";
/// On top of room to write the log twice over.
const SPARE_BYTES: u64 = 2 << 20;
/// It is taken only from a disk that has this many times as much free.
const AMPLE: u64 = 4;

/// A node can do without it, so a shortage is no error.
pub(super) fn take(disk: &Disk, dir: &Path, log_bytes: usize) -> Result<(), ControllerError> {
    let twice_over = 2 * log_bytes as u64;
    let (for_appends, for_rewriting) = (twice_over + 2 * MIN_APPENDED_BYTES as u64, twice_over + SPARE_BYTES);
    if !disk.space(dir).is_ok_and(|space| space.usable_bytes >= AMPLE * for_rewriting) {
        return Ok(());
    }
    allocate(disk, dir.join(LOG), for_appends)?;
    allocate(disk, dir.join(FILE), for_rewriting)
}

fn allocate(disk: &Disk, path: PathBuf, bytes: u64) -> Result<(), ControllerError> {
    match disk.open(&path, OpenMode::Create).and_then(|file| disk.preallocate(&file, bytes)) {
        Err(cause) if !is_shortage(&cause) => Err(ControllerError::Io { action: "reserve space for", path, cause }),
        _ => Ok(()),
    }
}

pub(super) fn give_up(disk: &Disk, dir: &Path) {
    if disk.remove_file(&dir.join(FILE)).is_ok() {
        tracing::warn!(
            "the disk of {} is full, so the space that was kept for the metadata log is used",
            dir.display()
        );
    }
}

/// Lets a node that is stopping close its partitions' logs, which also takes new files.
pub(crate) fn give_up_if_full(disk: &Disk, dir: &Path) {
    if disk.space(dir).is_ok_and(|space| space.usable_bytes < SPARE_BYTES) {
        give_up(disk, dir);
    }
}

pub(super) fn is_needed<T>(outcome: &Result<T, ControllerError>) -> bool {
    let is_full = |kind| matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    matches!(outcome, Err(ControllerError::Io { action, cause, .. }) if *action != "sync" && is_full(cause.kind()))
}

/// Does a write that can be repeated, a second time with the reserve's space if it takes that.
pub(super) fn draw_on(
    disk: &Disk,
    dir: &Path,
    write: impl Fn() -> Result<(), ControllerError>,
) -> Result<(), ControllerError> {
    let outcome = write();
    if !is_needed(&outcome) {
        return outcome;
    }
    give_up(disk, dir);
    write()
}
