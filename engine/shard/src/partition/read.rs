//! What a consumer may see of a partition.

use bytes::BytesMut;
use ringmill_log::{ReadError, ReadLimits, Records, TimestampedOffset};
use ringmill_wire::batch::BatchHeader;
use ringmill_wire::fetch::{self, DivergingEpoch};
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset};

use super::Partition;
use crate::{Fetched, OffsetQuery};

const NO_TIMESTAMP: i64 = -1;

impl Partition {
    pub(crate) fn epoch(&self) -> LeaderEpoch {
        self.leader.borrow().epoch()
    }

    /// The high watermark, unless the partition is out of service.
    pub(crate) fn high_watermark(&self) -> Result<Offset, ErrorCode> {
        self.log.health().map_err(|fault| self.report(&fault))?;
        Ok(self.leader.borrow().high_watermark())
    }

    /// With no `max_bytes`, only the watermarks are wanted.
    pub(crate) async fn fetch(
        &self,
        wanted: &fetch::Partition,
        max_bytes: Option<usize>,
    ) -> Result<Fetched, ErrorCode> {
        self.leader.borrow().check_epoch(wanted.current_leader_epoch)?;
        // Taken once, so that the range and the watermark that is told agree.
        let (high_watermark, log_start) = (self.high_watermark()?, self.log.start_offset());
        let mut fetched = Fetched::empty(wanted.index, high_watermark, log_start);
        fetched.response.diverging_epoch = self.divergence(wanted)?;
        if fetched.response.diverging_epoch.is_some() {
            return Ok(fetched);
        }
        let limits = match max_bytes {
            Some(max_bytes) => ReadLimits { max_bytes, below: high_watermark },
            None => ReadLimits { max_bytes: 0, below: log_start },
        };
        match self.read_past_empty_batches(wanted.fetch_offset, limits).await {
            Ok(records) => fetched.records = records,
            Err(ReadError::TooManyOpenFiles) => fetched.lacks_file = true,
            Err(ReadError::OutOfRange(_)) => return Err(ErrorCode::OffsetOutOfRange),
            Err(ReadError::Storage(fault)) => return Err(self.report(&fault)),
        }
        Ok(fetched)
    }

    /// Compaction can leave whole segments with nothing but empty batches, and librdkafka takes a few responses without
    /// a record for one that is too large. So an empty batch comes first only when the client needs it to reach the end.
    async fn read_past_empty_batches(
        &self,
        mut offset: Offset,
        limits: ReadLimits,
    ) -> Result<Option<Records>, ReadError> {
        loop {
            let records = self.log.read(offset, limits).await?;
            let Some(empty) = records.as_ref().filter(|records| records.first_batch_bytes() == BatchHeader::SIZE)
            else {
                return Ok(records);
            };
            let mut bytes = BytesMut::new();
            let read = self.rt.read(empty.file(), empty.position(), BatchHeader::SIZE, &mut bytes).await;
            match read.ok().and_then(|()| BatchHeader::parse(&bytes).ok()).map(|header| header.last_offset() + 1) {
                Some(next) if offset < next && next < limits.below => offset = next,
                _ => return Ok(records),
            }
            self.rt.yield_if_needed().await;
        }
    }

    /// Where the client's log parts from this one, if it says what it has read and they differ.
    fn divergence(&self, wanted: &fetch::Partition) -> Result<Option<DivergingEpoch>, ErrorCode> {
        if wanted.last_fetched_epoch < LeaderEpoch(0) {
            return Ok(None);
        }
        let ended = self.log.end_of_epoch(wanted.last_fetched_epoch);
        let in_range = ended.filter(|_| wanted.fetch_offset >= self.log.start_offset());
        let (epoch, end_offset) = in_range.ok_or(ErrorCode::OffsetOutOfRange)?;
        let diverges = epoch < wanted.last_fetched_epoch || end_offset < wanted.fetch_offset;
        Ok(diverges.then_some(DivergingEpoch { epoch, end_offset }))
    }

    pub(crate) async fn find_offset(
        &self,
        current_epoch: LeaderEpoch,
        query: OffsetQuery,
    ) -> Result<Option<TimestampedOffset>, ErrorCode> {
        self.leader.borrow().check_epoch(current_epoch)?;
        let high_watermark = self.high_watermark()?;
        let undated = |offset, leader_epoch| TimestampedOffset { offset, timestamp: NO_TIMESTAMP, leader_epoch };
        let found = match query {
            OffsetQuery::Earliest => {
                let start = self.log.start_offset();
                return Ok(Some(undated(start, self.log.epoch_at(start).unwrap_or(LeaderEpoch::NONE))));
            }
            OffsetQuery::Latest => {
                let leader = self.leader.borrow();
                return leader.check_latest_offset().map(|()| Some(undated(high_watermark, leader.epoch())));
            }
            OffsetQuery::LatestTiered => Ok(None),
            OffsetQuery::LargestTimestamp => self.log.find_latest_timestamp().await,
            OffsetQuery::Time(timestamp) => self.log.find_by_time(timestamp).await,
        };
        Ok(found.map_err(|fault| self.report(&fault))?.filter(|found| found.offset < high_watermark))
    }

    pub(crate) fn end_of_epoch(
        &self,
        current_epoch: LeaderEpoch,
        epoch: LeaderEpoch,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        self.leader.borrow().check_epoch(current_epoch)?;
        self.high_watermark()?;
        Ok(self.log.end_of_epoch(epoch))
    }
}
