//! The work of a truncation that a helper does: finding what stays, and cutting the files. None of it touches an open
//! log.

mod survey;

use std::ops::Range;
use std::path::{Path, PathBuf};

use ringmill_rt::{BytePosition, Disk, OpenMode};
use ringmill_wire::Offset;

pub(crate) use self::survey::{Kept, Survey};
use crate::LogError;
use crate::error::{IoContext, SYNC};
use crate::format::FileKind;
use crate::segment::Summary;

/// Copies a range of one file to the same place in another, and syncs it, so that no one sync is long.
pub(crate) fn copy_range(disk: &Disk, from: &Path, to: &Path, range: Range<u64>) -> Result<(), LogError> {
    let (position, length) = (BytePosition(range.start), (range.end - range.start) as usize);
    let source = disk.open(from, OpenMode::Read).during("open", from)?;
    let bytes = disk.read_exact(&source, position, length).during("read", from)?;
    let copy = disk.open(to, OpenMode::Create).during("create", to)?;
    disk.write_all(&copy, position, &bytes).during("write", to)?;
    disk.sync(&copy).during(SYNC, to)
}

/// What is left to do to the files once the recovery point ends at the cut.
pub(crate) struct Cut {
    pub(crate) dir: PathBuf,
    /// What stays of the last segment.
    pub(crate) kept: Summary,
    pub(crate) index_lengths: [(FileKind, u64); 3],
    /// A file that holds just that. With none, the segment is cut in place.
    pub(crate) copy: Option<PathBuf>,
    /// The segments that go whole.
    pub(crate) dropped: Vec<Offset>,
    /// The snapshot of the last close, if it lies past the cut.
    pub(crate) snapshot: Option<Offset>,
}

impl Cut {
    /// Durably, or the old tail could come back behind the batches that take its place.
    pub(crate) fn make(&self, disk: &Disk) -> Result<(), LogError> {
        let (dir, base) = (&self.dir, self.kept.base);
        let kinds = || [FileKind::Snapshot].into_iter().chain(FileKind::OF_SEGMENT);
        let dropped = self.dropped.iter().rev().flat_map(|base| kinds().map(|kind| kind.path(dir, *base)));
        for path in dropped.chain(self.snapshot.map(|offset| FileKind::Snapshot.path(dir, offset))) {
            disk.remove_file(&path).during("remove", &path)?;
        }
        for (kind, length) in self.index_lengths {
            let path = kind.path(dir, base);
            if kind.is_absent_at(length) {
                disk.remove_file(&path).during("remove", &path)?;
            } else {
                shorten(disk, &path, length)?;
            }
        }
        let log = FileKind::Log.path(dir, base);
        match &self.copy {
            Some(copy) => disk.rename(copy, &log).during("rename", copy)?,
            None => shorten(disk, &log, self.kept.size.0)?,
        }
        disk.sync_dir(dir).during(SYNC, dir)
    }
}

fn shorten(disk: &Disk, path: &Path, length: u64) -> Result<(), LogError> {
    let file = disk.open(path, OpenMode::Create).during("open", path)?;
    if disk.length(&file).during("measure", path)? > length {
        disk.truncate(&file, length).during("truncate", path)?;
        disk.sync(&file).during(SYNC, path)?;
    }
    Ok(())
}
