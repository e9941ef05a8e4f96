//! The work of compaction that a helper does: mapping keys, and rewriting segments. None of it touches an open log.

mod key_map;
mod rewrite;
mod sieve;
mod source;

use std::path::Path;

use ringmill_rt::Disk;
use ringmill_wire::Offset;
use ringmill_wire::batch::Retainer;

use self::key_map::KeyMap;
pub(crate) use self::rewrite::{Progress, Rewrite};
use self::sieve::Unended;
pub(crate) use self::sieve::{Aborts, Tombstones};
pub(crate) use self::source::Source;
use crate::LogError;

/// One pass over a log: the newest offset of each key in a stretch of it, which then decides what stays up to there.
pub(crate) struct Pass {
    keys: KeyMap,
    /// Every record below this has been mapped, or was clean before.
    pub(crate) mapped_below: Offset,
    pub(crate) is_full: bool,
    /// As of the end of the last run that was rewritten.
    unended: Unended,
    retainer: Retainer,
}

impl Pass {
    /// For as much of the offsets from `first` to `end` as `max_bytes` has room for.
    pub(crate) fn new(first: Offset, end: Offset, max_bytes: usize) -> Self {
        let keys = KeyMap::new(first, end - first, max_bytes);
        Self { keys, mapped_below: first, is_full: false, unended: Unended::new(), retainer: Retainer::default() }
    }

    /// Maps about `step_bytes` more of `source`, and returns how many bytes it read.
    pub(crate) fn map(
        &mut self,
        disk: &Disk,
        dir: &Path,
        source: &mut Source,
        aborts: &Aborts,
        step_bytes: usize,
    ) -> Result<u64, LogError> {
        let Self { keys, mapped_below, is_full, retainer, .. } = self;
        source.read_on(disk, dir, step_bytes, aborts.below, retainer, |retainer, header, batch| {
            if header.last_offset() >= *mapped_below && !header.is_control() && aborts.of(header).is_none() {
                let visited = retainer.for_each_record(batch, |record| {
                    if !*is_full && record.offset >= *mapped_below {
                        *is_full = record.key.is_some_and(|key| !keys.put(key, record.offset));
                        *mapped_below = record.offset + i64::from(!*is_full);
                    }
                });
                visited.map_err(|error| error.to_string())?;
            }
            if !*is_full {
                *mapped_below = (*mapped_below).max(header.last_offset() + 1);
            }
            Ok(!*is_full)
        })
    }
}
