//! Decides what stays of each batch.

use std::collections::{BTreeMap, BTreeSet};

use bytes::BytesMut;
use ringmill_wire::batch::{BatchHeader, Record, RetainError, Retainer};
use ringmill_wire::{Offset, ProducerId};

use super::key_map::KeyMap;
use crate::index::AbortedEntry;

/// What tombstones and markers are judged by.
#[derive(Clone, Copy)]
pub(crate) struct Tombstones {
    pub(crate) now_ms: i64,
    /// The horizon of those that have none yet.
    pub(crate) delete_horizon_ms: i64,
    /// None goes at this offset or past it.
    pub(crate) clean_limit: Offset,
}

/// The aborted transactions that one step can meet.
pub(crate) struct Aborts {
    by_marker: BTreeMap<(ProducerId, Offset), AbortedEntry>,
    /// The step must end here.
    pub(super) below: Offset,
}

impl Aborts {
    pub(crate) fn new(entries: &[AbortedEntry], below: Offset) -> Self {
        Self { by_marker: entries.iter().map(|entry| ((entry.producer, entry.last_offset), *entry)).collect(), below }
    }

    /// The one that a batch or a marker belongs to.
    pub(super) fn of(&self, header: &BatchHeader) -> Option<AbortedEntry> {
        let (id, offset) = (header.producer_id, header.base_offset);
        let (_, next) = header.is_transactional().then(|| self.by_marker.range((id, offset)..).next())??;
        (next.producer == id && next.first_offset <= offset).then_some(*next)
    }
}

/// The producers that have kept a transactional batch since their last marker, even an empty one. A replay would take
/// that transaction for open, so its marker must stay.
pub(crate) type Unended = BTreeSet<ProducerId>;

pub(super) struct Sieve<'a> {
    pub(super) keys: &'a KeyMap,
    pub(super) mapped_below: Offset,
    pub(super) aborts: &'a Aborts,
    pub(super) tombstones: Tombstones,
}

impl Sieve<'_> {
    /// What is left of a batch, or `None` if it stays as it is.
    pub(super) fn filter(
        &self,
        retainer: &mut Retainer,
        header: &BatchHeader,
        batch: &[u8],
        unended: &Unended,
    ) -> Result<Option<(BatchHeader, BytesMut)>, RetainError> {
        let Self { keys, mapped_below, aborts, tombstones } = *self;
        if header.base_offset >= mapped_below || header.record_count == 0 {
            return Ok(None);
        }
        // A tombstone's time starts only once every older record of its key is gone, or goes in this pass.
        let is_mapped = header.last_offset() < mapped_below;
        let has_expired = is_mapped
            && header.last_offset() < tombstones.clean_limit
            && header.delete_horizon().is_some_and(|at| at <= tombstones.now_ms);
        if header.is_control() {
            return match (unended.contains(&header.producer_id), has_expired) {
                // A horizon that was copied from a leader says nothing of the records that this log still has.
                (true, _) => retainer.set_horizon(batch, None),
                (false, true) => retainer.retain(batch, None, |_| false),
                (false, false) => {
                    retainer.set_horizon(batch, header.delete_horizon().or(Some(tombstones.delete_horizon_ms)))
                }
            };
        }
        let is_aborted = aborts.of(header).is_some();
        let stays = |record: &Record<'_>| {
            let is_newest = || record.key.is_some_and(|key| !keys.supersedes(key, record.offset));
            !is_aborted && (record.offset >= mapped_below || (is_newest() && !(has_expired && record.value.is_none())))
        };
        retainer.retain(batch, is_mapped.then_some(tombstones.delete_horizon_ms), stays)
    }
}
