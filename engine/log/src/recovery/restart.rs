//! Empties a partition's directory, for a log that starts again at some offset.
//!
//! The new log's files may have the names of the old one's. So a recovery point first declares every file void, which
//! commits the restart. They are then replaced, which recovery does too if a crash comes first.

use std::path::Path;

use ringmill_rt::{Disk, OpenMode};
use ringmill_wire::Offset;

use super::listing::Listing;
use super::replace;
use crate::epochs::Epochs;
use crate::error::{IoContext, SYNC};
use crate::format::recovery_point::{RecoveryPoint, Tail};
use crate::format::{FileKind, LEADER_EPOCH_CHECKPOINT, RECOVERY_POINT, kafka};
use crate::segment::Segment;
use crate::{LogConfig, LogError, Marks};

pub(crate) fn restart(disk: &Disk, dir: &Path, offset: Offset, config: &LogConfig) -> Result<(), LogError> {
    write_point(disk, dir, offset, Tail::Void)?;
    finish(disk, dir, offset, config)
}

pub(super) fn finish(disk: &Disk, dir: &Path, offset: Offset, config: &LogConfig) -> Result<(), LogError> {
    // The old point must not come back once its files are going.
    disk.sync_dir(dir).during(SYNC, dir)?;
    let listing = Listing::read_again(disk, dir)?;
    for kind in FileKind::ALL {
        for path in listing.all(kind).map(|(offset, _)| kind.path(dir, offset)) {
            disk.remove_file(&path).during("remove", &path)?;
        }
    }
    Segment::create_files(disk, dir, offset, config)?;
    if offset > Offset(0) {
        let start = FileKind::Start.path(dir, offset);
        disk.open(&start, OpenMode::Create).during("create", &start)?;
    }
    replace(disk, &dir.join(LEADER_EPOCH_CHECKPOINT), &kafka::leader_epoch_checkpoint(&Epochs::default()))?;
    disk.sync_dir(dir).during(SYNC, dir)?;
    write_point(disk, dir, offset, Tail::Dense)?;
    disk.sync_dir(dir).during(SYNC, dir)
}

fn write_point(disk: &Disk, dir: &Path, offset: Offset, tail: Tail) -> Result<(), LogError> {
    let point = RecoveryPoint { marks: Marks::of_empty_log(offset), tail, ..RecoveryPoint::empty(offset) };
    replace(disk, &dir.join(RECOVERY_POINT), &point.encode())
}
