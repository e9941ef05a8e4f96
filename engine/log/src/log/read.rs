//! Reads by offset and lookups by time.

use ringmill_rt::{Disk, Lane};
use ringmill_wire::batch::{first_record_at_or_after, verify_crc};
use ringmill_wire::{LeaderEpoch, Offset};

use super::Log;
use super::find::Finder;
use crate::segment::NO_TIMESTAMP;
use crate::{LogError, ReadError, Records};

/// How much [`Log::read`] gives.
#[derive(Clone, Copy, Debug)]
pub struct ReadLimits {
    /// The most bytes, unless the first batch alone is longer: that is always given whole.
    pub max_bytes: usize,
    /// No batch that reaches this offset is given.
    pub below: Offset,
}

impl ReadLimits {
    /// Up to `max_bytes` of whatever has been appended.
    pub fn bytes(max_bytes: usize) -> Self {
        Self { max_bytes, below: Offset(i64::MAX) }
    }
}

/// A record that a lookup by time found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimestampedOffset {
    /// The record's offset.
    pub offset: Offset,
    /// Its timestamp.
    pub timestamp: i64,
    /// The epoch that it was written in.
    pub leader_epoch: LeaderEpoch,
}

impl Log {
    /// The bytes from the batch that holds `offset` on, within one segment. `None` if there are none yet.
    pub async fn read(&self, offset: Offset, limits: ReadLimits) -> Result<Option<Records>, ReadError> {
        self.health()?;
        let end = self.end_offset();
        if offset < self.start_offset() || offset > end {
            return Err(ReadError::OutOfRange(offset));
        }
        let below = limits.below.min(end);
        if offset >= below {
            return Ok(None);
        }

        let mut finder = Finder::open(self, offset).await?;
        let summary = finder.summary;
        let (start, first_batch_bytes) = finder.locate(offset).await?;
        let limit = if below >= summary.end { summary.size } else { finder.locate(below).await?.0 };
        if limit <= start {
            return Ok(None);
        }
        let length = (limit - start).min(limits.max_bytes.max(first_batch_bytes));
        let ends_segment = start + length == summary.size && below > summary.end;
        self.health()?;
        let records = self.0.store.files.lend(finder.id, start, length, first_batch_bytes, ends_segment);
        records.map(Some).ok_or(ReadError::TooManyOpenFiles)
    }

    /// The first record whose timestamp is `timestamp` or later, exact to the record inside a compressed batch.
    pub async fn find_by_time(&self, timestamp: i64) -> Result<Option<TimestampedOffset>, LogError> {
        self.health()?;
        let base = {
            let state = self.0.state.borrow();
            let mut summaries = state.segments.iter().map(|segment| &segment.stored.summary);
            summaries.find(|summary| summary.latest.timestamp >= timestamp).map(|summary| summary.base)
        };
        let Some(base) = base else { return Ok(None) };
        let mut finder = Finder::open(self, base).await?;
        let Some((position, header)) = finder.by_time(timestamp).await? else { return Ok(None) };

        // On a helper, as decompressing one batch can take longer than a shard may be held.
        let (file, not_before) = (finder.file.clone(), self.start_offset());
        let search = move |disk: &Disk| {
            let batch = disk.read_exact(&file, position, header.size)?;
            Ok(match verify_crc(&batch) {
                true => first_record_at_or_after(&batch, timestamp, not_before).map_err(|error| error.to_string()),
                false => Err("the batch's checksum is wrong".to_owned()),
            })
        };
        let searched = self.rt().blocking(Lane::Reads, search).await;
        let searched = searched.map_err(|source| LogError::io("read", self.segment_path(base), source))?;
        let found = searched.map_err(|reason| finder.damaged(position, &reason))?;
        Ok(found.map(|(offset, timestamp)| TimestampedOffset { offset, timestamp, leader_epoch: header.leader_epoch }))
    }

    /// The first of the records that have the largest timestamp.
    pub async fn find_latest_timestamp(&self) -> Result<Option<TimestampedOffset>, LogError> {
        let latest = self.0.state.borrow().segments.iter().map(|segment| segment.stored.summary.latest.timestamp).max();
        match latest.filter(|timestamp| *timestamp > NO_TIMESTAMP) {
            Some(timestamp) => self.find_by_time(timestamp).await,
            None => self.health().map(|()| None),
        }
    }
}
