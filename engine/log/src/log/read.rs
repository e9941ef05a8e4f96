//! Reads by offset and lookups by time.

use ringmill_rt::{Disk, Lane};
use ringmill_wire::batch::{BatchError, BatchHeader, first_record_at_or_after, for_each_record, verify_crc};
use ringmill_wire::{LeaderEpoch, Offset};

use super::find::{Finder, Found, Miss};
use super::{Log, State};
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
    /// The bytes from the first batch that reaches `offset` on, within one segment. `None` if there are none yet.
    pub async fn read(&self, offset: Offset, limits: ReadLimits) -> Result<Option<Records>, ReadError> {
        loop {
            self.health()?;
            let (end, cuts) = (self.end_offset(), self.cuts());
            if offset < self.start_offset() || offset > end {
                return Err(ReadError::OutOfRange(offset));
            }
            let below = limits.below.min(end);
            if offset >= below {
                return Ok(None);
            }
            match self.read_segment(offset, ReadLimits { below, ..limits }).await {
                Ok(read) => return read,
                Err(Miss::Failed(fault)) if self.cuts() == cuts => return Err(fault.into()),
                Err(_) => Box::pin(self.settled()).await,
            }
        }
    }

    async fn read_segment(
        &self,
        offset: Offset,
        limits: ReadLimits,
    ) -> Result<Result<Option<Records>, ReadError>, Miss> {
        let mut finder = Finder::open(self, offset).await?;
        let (summary, below) = (finder.summary, limits.below);
        let (start, first_batch_bytes) = finder.locate(offset).await?;
        let limit = if below >= summary.end { summary.size } else { finder.locate(below).await?.0 };
        if limit <= start {
            return Ok(Ok(None));
        }
        let length = (limit - start).min(limits.max_bytes.max(first_batch_bytes));
        let ends_segment = start + length == summary.size && below > summary.end;
        self.health()?;
        finder.note_loan(start + length)?;
        let records = self.0.store.files.lend(finder.id, start, length, first_batch_bytes, ends_segment);
        Ok(records.map(Some).ok_or(ReadError::TooManyOpenFiles))
    }

    /// The first record whose timestamp is `timestamp` or later, exact to the record inside a compressed batch.
    pub async fn find_by_time(&self, timestamp: i64) -> Result<Option<TimestampedOffset>, LogError> {
        self.until_unmoved(async || self.first_by_time(timestamp).await).await
    }

    /// The first of the records that have the largest timestamp.
    pub async fn find_latest_timestamp(&self) -> Result<Option<TimestampedOffset>, LogError> {
        self.until_unmoved(async || self.first_of_the_latest().await).await
    }

    async fn first_of_the_latest(&self) -> Result<Option<TimestampedOffset>, Miss> {
        let version = |state: &State| (state.start, state.compacted.latest_swap);
        let (seen, straddling, mut latest) = {
            let state = self.0.state.borrow();
            let whole = state.summaries().filter(|summary| summary.base >= state.start);
            let straddling = state.summaries().find(|summary| summary.base < state.start && state.start < summary.end);
            let latest = whole.map(|summary| summary.latest.timestamp).max().unwrap_or(NO_TIMESTAMP);
            (version(&state), straddling.map(|summary| summary.latest.timestamp), latest)
        };
        if let Some(perhaps_deleted) = straddling.filter(|timestamp| *timestamp > latest) {
            if let Some(found) = self.first_by_time(perhaps_deleted).await? {
                return Ok(Some(found));
            }
            latest = latest.max(self.latest_in_segment_from(seen.0).await?);
        }
        let found = if latest > NO_TIMESTAMP { self.first_by_time(latest).await? } else { None };
        if found.is_none() && version(&self.0.state.borrow()) != seen { Err(Miss::Moved) } else { Ok(found) }
    }

    async fn first_by_time(&self, timestamp: i64) -> Result<Option<TimestampedOffset>, Miss> {
        let mut from = Offset(0);
        loop {
            let next = {
                let state = self.0.state.borrow();
                from = from.max(state.start);
                let mut summaries = state.summaries().skip(state.place_of(from));
                summaries
                    .find(|summary| summary.end > from.max(summary.base) && summary.latest.timestamp >= timestamp)
                    .map(|summary| summary.base)
            };
            let Some(base) = next else { return Ok(None) };
            let mut finder = Finder::open(self, base).await?;
            let Some(batch @ (_, header)) = finder.by_time(timestamp, from).await? else {
                from = finder.summary.end;
                continue;
            };
            let search = move |batch: &[u8]| first_record_at_or_after(batch, timestamp, from);
            if let Some((offset, timestamp)) = self.inspect(&finder, batch, search).await? {
                return Ok(Some(TimestampedOffset { offset, timestamp, leader_epoch: header.leader_epoch }));
            }
            // The batch's late records lie below the log start offset.
            from = header.last_offset() + 1;
        }
    }

    /// The largest timestamp from `start` to the end of its segment, for which no index can answer.
    async fn latest_in_segment_from(&self, start: Offset) -> Result<i64, Miss> {
        if start != self.start_offset() {
            return Err(Miss::Moved);
        }
        let mut finder = Finder::open(self, start).await?;
        let first = finder.by_offset(start).await?;
        let search = move |batch: &[u8]| {
            let mut latest = NO_TIMESTAMP;
            for_each_record(batch, |record| {
                if record.offset >= start {
                    latest = latest.max(record.timestamp);
                }
            })
            .map(|()| latest)
        };
        let mut latest = self.inspect(&finder, first, search).await?;
        let note = |header: &BatchHeader| {
            if header.base_offset >= start && header.record_count > 0 {
                latest = latest.max(header.max_timestamp);
            }
            false
        };
        finder.walk(Some(first), note).await?;
        Ok(latest)
    }

    /// On a helper, as decompressing one batch can take longer than a shard may be held.
    async fn inspect<T: Send + 'static>(
        &self,
        finder: &Finder<'_>,
        (position, header): Found,
        search: impl FnOnce(&[u8]) -> Result<T, BatchError> + Send + 'static,
    ) -> Result<T, LogError> {
        let file = finder.file.clone();
        let job = move |disk: &Disk| {
            let batch = disk.read_exact(&file, position, header.size)?;
            Ok(match verify_crc(&batch) {
                true => search(&batch).map_err(|error| error.to_string()),
                false => Err("the batch's checksum is wrong".to_owned()),
            })
        };
        let searched = self.rt().blocking(Lane::Reads, job).await;
        let searched =
            searched.map_err(|source| LogError::io("read", self.segment_path(finder.summary.base), source))?;
        searched.map_err(|reason| finder.damaged(position, &reason))
    }

    async fn until_unmoved<T>(&self, lookup: impl AsyncFn() -> Result<T, Miss>) -> Result<T, LogError> {
        loop {
            self.health()?;
            let cuts = self.cuts();
            match (lookup().await, self.cuts() == cuts) {
                (Ok(found), true) => return Ok(found),
                (Err(Miss::Failed(fault)), true) => return Err(fault),
                _ => self.settled().await,
            }
        }
    }
}
