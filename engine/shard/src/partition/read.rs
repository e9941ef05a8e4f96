//! What a consumer may see of a partition.

use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;
use ringmill_cluster::replication::Leader;
use ringmill_log::{ProducerSummary, ReadError, ReadLimits, Records, TimestampedOffset};
use ringmill_rt::Instant;
use ringmill_wire::batch::BatchHeader;
use ringmill_wire::fetch::{self, AbortedTransaction, DivergingEpoch, IsolationLevel};
use ringmill_wire::{BrokerId, ErrorCode, LeaderEpoch, Offset};

use super::Partition;
use super::role::Role;
use crate::{Fetched, OffsetQuery, Reader};

const NO_TIMESTAMP: i64 = -1;
/// How long one request waits for the lead to be confirmed, however many partitions it names.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(1);

impl Partition {
    /// Checks that the replica is in service, and in the leader epoch that a client knows, if it knows one.
    fn check_epoch(&self, current: LeaderEpoch) -> Result<(), ErrorCode> {
        self.check_health()?;
        let epoch = self.role.borrow().epoch().ok_or_else(|| self.shard().absence(self.id))?;
        match current.cmp(&epoch) {
            _ if current == LeaderEpoch::NONE => Ok(()),
            Ordering::Equal => Ok(()),
            Ordering::Less => Err(ErrorCode::FencedLeaderEpoch),
            Ordering::Greater => Err(ErrorCode::UnknownLeaderEpoch),
        }
    }

    /// Checks that the replica leads, and in that epoch unless it is [`LeaderEpoch::NONE`].
    pub(crate) fn check_leader_epoch(&self, epoch: LeaderEpoch) -> Result<(), ErrorCode> {
        self.as_leader(epoch, |_| ())
    }

    pub(crate) fn as_leader<T>(&self, current: LeaderEpoch, ask: impl FnOnce(&Leader) -> T) -> Result<T, ErrorCode> {
        self.check_epoch(current)?;
        self.ask_leader(ask).ok_or(ErrorCode::NotLeaderOrFollower)
    }

    /// The high watermark, if this consumer may read here. A follower outside the ISR could be behind by any length.
    fn readable_end(&self, current: LeaderEpoch, reader: &Reader) -> Result<Offset, ErrorCode> {
        self.check_epoch(current)?;
        match &*self.role.borrow() {
            Role::Leading(leading) => Ok(leading.leader.high_watermark()),
            Role::Following(it) if reader.may_use_follower && it.is_in_sync => Ok(it.follower.high_watermark()),
            _ => Err(ErrorCode::NotLeaderOrFollower),
        }
    }

    /// The offsets that this consumer may be given here.
    pub(crate) fn visible(&self, current: LeaderEpoch, reader: &Reader) -> Result<Range<Offset>, ErrorCode> {
        Ok(self.log.start_offset()..self.visible_end(self.readable_end(current, reader)?, reader.isolation))
    }

    fn visible_end(&self, high_watermark: Offset, isolation: IsolationLevel) -> Offset {
        match isolation {
            IsolationLevel::ReadUncommitted => high_watermark,
            IsolationLevel::ReadCommitted => self.log.stable_offset(high_watermark),
        }
    }

    /// With no `max_bytes`, only the watermarks are wanted.
    pub(crate) async fn fetch(
        self: &Rc<Self>,
        asked: Instant,
        wanted: &fetch::Partition,
        reader: &Reader,
        max_bytes: Option<usize>,
    ) -> Result<Fetched, ErrorCode> {
        let high_watermark = self.readable_end(wanted.current_leader_epoch, reader)?;
        let epoch = self.led_epoch();
        let fetched = self.fetch_below(high_watermark, wanted, reader, max_bytes).await;
        let moves_the_consumer = match &fetched {
            Ok(fetched) => fetched.response.diverging_epoch.is_some(),
            Err(error) => *error == ErrorCode::OffsetOutOfRange,
        };
        // Only a leader can tell a consumer that its position is wrong.
        if moves_the_consumer && (epoch.is_none() || epoch != self.led_epoch()) {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        if moves_the_consumer && wanted.fetch_offset >= self.log.start_offset() {
            Box::pin(self.check_no_successor(asked)).await?;
        }
        fetched
    }

    /// A leader that has been replaced lacks what its successor took, and would send a reader of that to another offset.
    async fn check_no_successor(self: &Rc<Self>, asked: Instant) -> Result<(), ErrorCode> {
        let still_leads = self.ask_leader(Leader::has_followers) == Some(false)
            || self.still_leads(asked + CONFIRM_PATIENCE).await == Some(true);
        if still_leads { Ok(()) } else { Err(ErrorCode::NotLeaderOrFollower) }
    }

    /// The high watermark is taken once, so that the range and the watermark that is told agree.
    async fn fetch_below(
        &self,
        high_watermark: Offset,
        wanted: &fetch::Partition,
        reader: &Reader,
        max_bytes: Option<usize>,
    ) -> Result<Fetched, ErrorCode> {
        let log_start = self.log.start_offset();
        let mut fetched =
            Fetched::empty(wanted.index, log_start, self.log.stable_offset(high_watermark), high_watermark);
        fetched.response.diverging_epoch = self.divergence(wanted)?;
        if fetched.response.diverging_epoch.is_some() {
            return Ok(fetched);
        }
        if let Some(near) = reader.rack.as_deref().and_then(|rack| self.follower_in(rack, wanted.fetch_offset)) {
            fetched.response.preferred_read_replica = Some(near);
            return Ok(fetched);
        }
        let limits = match max_bytes {
            Some(max_bytes) => ReadLimits { max_bytes, below: fetched.visible_end(reader.isolation) },
            None => ReadLimits { max_bytes: 0, below: log_start },
        };
        let mut aborted = Vec::new();
        match self.read_past_empty_batches(wanted.fetch_offset, limits, reader.isolation).await {
            Ok(Some((records, among_them))) => (fetched.records, aborted) = (Some(records), among_them),
            Ok(None) => {}
            Err(ReadError::TooManyOpenFiles) => fetched.lacks_file = true,
            Err(ReadError::OutOfRange(_)) => return Err(ErrorCode::OffsetOutOfRange),
            Err(ReadError::Storage(fault)) => return Err(self.report(&fault)),
        }
        fetched.response.aborted_transactions = (reader.isolation == IsolationLevel::ReadCommitted).then_some(aborted);
        Ok(fetched)
    }

    /// The follower to send a consumer in `rack` to, unless this replica is there itself.
    fn follower_in(&self, rack: &str, offset: Offset) -> Option<BrokerId> {
        let shard = self.shard();
        let image = shard.latest_image();
        let is_near = |id| image.is_active(id) && image.broker(id).is_some_and(|it| it.rack.as_deref() == Some(rack));
        self.ask_leader(|leader| leader.nearest_replica(offset, is_near))
            .flatten()
            .filter(|_| !is_near(shard.node_id()))
    }

    /// Compaction can leave whole segments with nothing but empty batches, and librdkafka takes a few responses without
    /// a record for one that is too large. So an empty batch comes first only when the client needs it to reach the end.
    async fn read_past_empty_batches(
        &self,
        mut offset: Offset,
        limits: ReadLimits,
        isolation: IsolationLevel,
    ) -> Result<Option<(Records, Vec<AbortedTransaction>)>, ReadError> {
        loop {
            let found = match isolation {
                IsolationLevel::ReadUncommitted => self.log.read(offset, limits).await?.map(|it| (it, Vec::new())),
                IsolationLevel::ReadCommitted => self.log.read_committed(offset, limits).await?,
            };
            let is_empty = |records: &Records| records.first_batch_bytes() == BatchHeader::SIZE;
            let Some((records, _)) = found.as_ref().filter(|(records, _)| is_empty(records)) else { return Ok(found) };
            let Some(next) = self.end_of_empty_batch(records, offset..limits.below).await else { return Ok(found) };
            offset = next;
            drop(found);
            // The aborted transactions are not listed again for each of the rest.
            while let Some(records) = self.log.read(offset, limits).await?.filter(is_empty)
                && let Some(next) = self.end_of_empty_batch(&records, offset..limits.below).await
            {
                offset = next;
            }
        }
    }

    /// Where the first batch of `records` ends, if that is inside `range`.
    async fn end_of_empty_batch(&self, records: &Records, range: Range<Offset>) -> Option<Offset> {
        let mut bytes = BytesMut::new();
        self.rt.read(records.file(), records.position(), BatchHeader::SIZE, &mut bytes).await.ok()?;
        self.rt.yield_if_needed().await;
        let end = BatchHeader::parse(&bytes).ok()?.last_offset() + 1;
        (range.start < end && end < range.end).then_some(end)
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
        isolation: IsolationLevel,
    ) -> Result<Option<TimestampedOffset>, ErrorCode> {
        let (epoch, high_watermark, is_caught_up) =
            self.as_leader(current_epoch, |it| (it.epoch(), it.high_watermark(), it.check_latest_offset()))?;
        let end = self.visible_end(high_watermark, isolation);
        let undated = |offset, leader_epoch| TimestampedOffset { offset, timestamp: NO_TIMESTAMP, leader_epoch };
        let found = match query {
            OffsetQuery::Earliest => {
                let start = self.log.start_offset();
                return Ok(Some(undated(start, self.log.epoch_at(start).unwrap_or(LeaderEpoch::NONE))));
            }
            OffsetQuery::Latest => return is_caught_up.map(|()| Some(undated(end, epoch))),
            OffsetQuery::LatestTiered => return Ok(None),
            OffsetQuery::LargestTimestamp => self.log.find_latest_timestamp().await,
            OffsetQuery::Time(timestamp) => self.log.find_by_time(timestamp).await,
        };
        match found.map_err(|fault| self.report(&fault))?.filter(|found| found.offset < end) {
            Some(found) => Ok(Some(found)),
            None => is_caught_up.map(|()| None),
        }
    }

    /// Any replica answers, from its own log.
    pub(crate) fn producers(&self) -> Result<Vec<ProducerSummary>, ErrorCode> {
        self.check_health().map(|()| self.log.producers())
    }

    pub(crate) async fn end_of_epoch(
        self: &Rc<Self>,
        asked: Instant,
        current_epoch: LeaderEpoch,
        epoch: LeaderEpoch,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let (own_epoch, end) =
            self.as_leader(current_epoch, |leader| (leader.epoch(), self.log.end_of_epoch(epoch)))?;
        if epoch > own_epoch {
            self.check_no_successor(asked).await?;
        }
        Ok(end)
    }
}
