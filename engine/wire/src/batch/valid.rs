//! A batch that is fit for a log.

use bytes::{BufMut, Bytes, BytesMut};

use super::BatchHeader;
use crate::{LeaderEpoch, Offset};

/// Exactly one batch, of one record or more, with a right checksum, offset deltas 0, 1, 2 and so on, and a true
/// `max_timestamp`. Only a [`Validator`](super::Validator) or a [`BatchBuilder`](super::BatchBuilder) makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValidBatch {
    header: BatchHeader,
    bytes: BytesMut,
}

impl ValidBatch {
    #[inline]
    pub(super) fn new(header: BatchHeader, bytes: BytesMut) -> Self {
        assert!(header.size == bytes.len() && header.record_count > 0);
        Self { header, bytes }
    }

    /// The header, as the bytes now have it.
    #[inline]
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// Gives the batch its place in a log, in place. Neither field is under the checksum.
    #[inline]
    pub fn stamp(&mut self, base_offset: Offset, leader_epoch: LeaderEpoch) {
        self.header.base_offset = base_offset;
        self.header.leader_epoch = leader_epoch;
        (&mut self.bytes[..8]).put_i64(base_offset.0);
        (&mut self.bytes[12..16]).put_i32(leader_epoch.0);
    }

    /// The batch's size in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "a valid batch is never empty")]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The time that the broker gave the batch, if its topic goes by the broker's clock.
    #[inline]
    pub fn log_append_time(&self) -> Option<i64> {
        self.header.is_log_append_time().then_some(self.header.max_timestamp)
    }

    /// The whole batch.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The whole batch, with no copy.
    #[inline]
    pub fn into_bytes(self) -> Bytes {
        self.bytes.freeze()
    }
}
