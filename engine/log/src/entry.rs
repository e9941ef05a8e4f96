//! What a leader appends.

use ringmill_wire::batch::{MarkerRecord, ValidBatch, marker_batch};
use ringmill_wire::transaction::Marker;

use crate::Permit;

/// A batch and who wrote it, which decides how it is checked. A bare batch is a client's, with no permit.
#[derive(Clone, Debug)]
pub struct Entry {
    pub(crate) batch: ValidBatch,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Client(Option<Permit>),
    Coordinator,
    Marker(Marker),
}

impl Origin {
    pub(crate) fn marker_record(&self) -> Option<MarkerRecord> {
        let Self::Marker(Marker { outcome, coordinator_epoch, .. }) = *self else { return None };
        Some(MarkerRecord { outcome, coordinator_epoch })
    }
}

impl Entry {
    /// A producer's batch. It needs a permit if it opens a transaction: see [`Log::standing`](crate::Log::standing).
    #[inline]
    pub fn client(batch: ValidBatch, permit: Option<Permit>) -> Self {
        Self { batch, origin: Origin::Client(permit) }
    }

    /// A batch that is never refused, as its writer has done the checks.
    pub fn coordinator(batch: ValidBatch) -> Self {
        Self { batch, origin: Origin::Coordinator }
    }

    /// The end of a transaction, dated `now_ms`.
    pub fn marker(marker: Marker, now_ms: i64) -> Self {
        Self { batch: marker_batch(&marker, now_ms), origin: Origin::Marker(marker) }
    }

    /// Whether a producer sent it.
    #[inline]
    pub fn is_from_client(&self) -> bool {
        matches!(self.origin, Origin::Client(_))
    }

    /// The batch that is to be stored.
    #[inline]
    pub fn batch(&self) -> &ValidBatch {
        &self.batch
    }
}

impl From<ValidBatch> for Entry {
    #[inline]
    fn from(batch: ValidBatch) -> Self {
        Self::client(batch, None)
    }
}
