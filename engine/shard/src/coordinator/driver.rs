//! Feeds one partition's coordinator: its stored records, its requests, its timers and the fate of its writes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_channel::oneshot;
use futures_lite::future::{self, FutureExt};
use ringmill_cluster::Delta;
use ringmill_coordinator::{Batch, Ending, Now, ReplyTo, Runtime, StateMachine, Surroundings, Write};
use ringmill_log::{ReadError, ReadLimits};
use ringmill_rt::{Instant, Signal};
use ringmill_wire::batch::{BatchBuilder, BatchHeader, Codec, batches, for_each_record, read_marker, verify_crc};
use ringmill_wire::transaction::Outcome;
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset, PartitionId, ProducerId, TopicRef};

use super::registry::{Coordinator, Settings};
use crate::Shard;
use crate::partition::Partition;

const LOAD_BYTES: usize = 256 * 1024;
/// Most loads are over sooner than a client that was turned away would come back.
const LOAD_PATIENCE: Duration = Duration::from_millis(500);
const CONFIRM_PATIENCE: Duration = Duration::from_secs(5);
const FILE_RETRY: Duration = Duration::from_millis(50);
const RELOAD_BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));

type Reply<M> = oneshot::Sender<Result<<M as StateMachine>::Response, Ending>>;

/// The coordinator of one partition that this shard holds. It has state only while the replica leads.
pub(super) struct Driver<M: Coordinator> {
    id: PartitionId,
    partition: Rc<Partition>,
    codec: Codec,
    commit_timeout: Duration,
    runtime: RefCell<Runtime<M>>,
    /// The leader epoch that `runtime` belongs to.
    epoch: Cell<Option<LeaderEpoch>>,
    waiting: RefCell<BTreeMap<ReplyTo, Reply<M>>>,
    /// Notified after every event.
    stirred: Signal,
    is_closed: Cell<bool>,
}

impl<M: Coordinator> Driver<M> {
    pub(super) fn new(id: PartitionId, partition: Rc<Partition>, settings: &Settings) -> Self {
        let runtime = RefCell::new(Runtime::new(settings.commit_timeout));
        let (waiting, stirred, is_closed, epoch) = Default::default();
        Self {
            id,
            partition,
            codec: settings.codec,
            commit_timeout: settings.commit_timeout,
            runtime,
            epoch,
            waiting,
            stirred,
            is_closed,
        }
    }

    pub(super) fn drives(&self, partition: &Rc<Partition>) -> bool {
        Rc::ptr_eq(&self.partition, partition)
    }

    /// Whether what is written now could be committed.
    pub(super) fn may_commit(&self) -> bool {
        self.partition.ask_leader(|leader| leader.has_min_isr()) != Some(false)
    }

    pub(super) fn partition(&self) -> &Rc<Partition> {
        &self.partition
    }

    /// Shows the machine to `reader`, if it serves. Nothing is waited for or written.
    pub(super) fn read(&self, reader: impl FnOnce(Option<&M>)) {
        reader(self.runtime.borrow().machine().filter(|_| self.is_current()));
    }

    pub(super) async fn ask(&self, shard: &Shard, request: M::Request) -> Result<M::Response, Ending> {
        shard.rt().timeout(LOAD_PATIENCE, self.stirred.until(|| self.is_current() && !self.is_loading())).await;
        self.ask_now(shard, request).await
    }

    /// The same, but the machine has the request before anything else happens on this shard.
    pub(super) async fn ask_now(&self, shard: &Shard, request: M::Request) -> Result<M::Response, Ending> {
        if !self.is_current() {
            return Err(Ending::NotCoordinator);
        }
        let (reply, answer) = oneshot::channel();
        self.event(shard, |runtime, around| {
            self.waiting.borrow_mut().insert(runtime.handle_request(around, request), reply);
        });
        answer.await.unwrap_or(Err(Ending::NotCoordinator))
    }

    /// Waits until the machine serves, and the log has every batch that it has made for a producer. Gives the epoch.
    pub(super) async fn caught_up_with(&self, shard: &Shard, producer: ProducerId) -> Result<LeaderEpoch, Ending> {
        shard.rt().timeout(LOAD_PATIENCE, self.stirred.until(|| self.is_current() && !self.is_loading())).await;
        let written = self.stirred.until(|| !self.runtime.borrow().is_writing_for(producer));
        shard.rt().timeout(self.commit_timeout, written).await.ok_or(Ending::Unavailable)?;
        if self.is_current() { self.runtime.borrow().serving_epoch() } else { Err(Ending::NotCoordinator) }
    }

    /// Waits until the high watermark has reached `end` in this epoch.
    pub(super) async fn committed(&self, shard: &Shard, end: Offset) -> Result<(), Ending> {
        let (partition, epoch) = (&self.partition, self.partition.led_epoch());
        let is_committed = || partition.ask_leader(|leader| leader.high_watermark() >= end);
        let settled = partition.changed.until(|| partition.led_epoch() != epoch || is_committed() != Some(false));
        shard.rt().timeout(self.commit_timeout, settled).await.ok_or(Ending::Unavailable)?;
        if partition.led_epoch() == epoch && epoch.is_some() { Ok(()) } else { Err(Ending::NotCoordinator) }
    }

    fn is_current(&self) -> bool {
        self.epoch.get() == self.partition.led_epoch()
    }

    fn is_loading(&self) -> bool {
        self.runtime.borrow().is_loading()
    }

    /// As [`Driver::ask`], for a read that must not come from a coordinator which has been replaced and does not know it.
    pub(super) async fn ask_confirmed(&self, shard: &Shard, request: M::Request) -> Result<M::Response, Ending> {
        self.confirm(shard).await?;
        self.ask(shard, request).await
    }

    /// Proves that no other replica had taken the lead when this was first polled.
    pub(super) async fn confirm(&self, shard: &Shard) -> Result<(), Ending> {
        match self.partition.still_leads(shard.rt().now() + CONFIRM_PATIENCE).await {
            Some(true) => Ok(()),
            Some(false) => Err(Ending::NotCoordinator),
            None => Err(Ending::Unavailable),
        }
    }

    pub(super) fn handle_metadata(&self, shard: &Shard, delta: &Delta) {
        self.event(shard, |runtime, around| runtime.handle_metadata(around, delta));
    }

    /// Drops the state for good, and ends [`Driver::run`].
    pub(super) fn close(&self, shard: &Shard) {
        self.is_closed.set(true);
        self.resign(shard);
    }

    fn resign(&self, shard: &Shard) {
        self.epoch.set(None);
        self.event(shard, |runtime, _| runtime.handle_lost(Ending::NotCoordinator));
    }

    /// Serves in each epoch in which the replica leads, with a fresh machine.
    pub(super) async fn run(self: Rc<Self>, shard: Rc<Shard>) {
        let (partition, shard) = (&self.partition, &shard);
        let run = async {
            loop {
                let Some(epoch) = partition.led_epoch() else {
                    partition.role_changed.wait().await;
                    continue;
                };
                self.epoch.set(Some(epoch));
                // It is polled first, so that nothing of this epoch is written in another.
                let deposed = partition.role_changed.until(|| partition.led_epoch() != Some(epoch));
                future::or(deposed, self.serve(shard, epoch)).await;
                self.resign(shard);
            }
        };
        future::or(self.stirred.until(|| self.is_closed.get()), run).await;
    }

    /// Loads and serves, and after a fault starts over.
    async fn serve(self: &Rc<Self>, shard: &Rc<Shard>, epoch: LeaderEpoch) {
        let mut backoff = RELOAD_BACKOFF.0;
        loop {
            let started = shard.rt().now();
            self.runtime.borrow_mut().handle_gained(epoch, M::empty(&shard.config(), epoch));
            let fault = match self.load(shard).await {
                Ok(()) => {
                    self.write(shard).or(self.commit(shard)).or(self.keep_time(shard)).or(self.accompany(shard)).await
                }
                Err(fault) => fault,
            };
            tracing::error!("the coordinator of {} is out of service: {fault}", self.partition.log.dir().display());
            self.event(shard, |runtime, _| runtime.handle_lost(Ending::Unavailable));
            let has_served = shard.rt().now() - started > RELOAD_BACKOFF.1;
            backoff = if has_served { RELOAD_BACKOFF.0 } else { (backoff * 2).min(RELOAD_BACKOFF.1) };
            shard.rt().sleep(backoff).await;
        }
    }

    /// Reads to the log's end, not to the high watermark. Requests are turned away until that has caught up.
    async fn load(&self, shard: &Shard) -> Result<(), String> {
        let log = &self.partition.log;
        let (mut next, end) = (log.start_offset(), log.end_offset());
        let (clean_limit, mut unended) = (self.partition.marks().clean_limit, BTreeMap::new());
        while next < end {
            let records = match log.read(next, ReadLimits::bytes(LOAD_BYTES)).await {
                Ok(records) => records.ok_or_else(|| format!("there is no batch at offset {next}"))?,
                Err(ReadError::TooManyOpenFiles) => {
                    shard.rt().sleep(FILE_RETRY).await;
                    continue;
                }
                Err(error) => return Err(error.to_string()),
            };
            let bytes = records.read(shard.rt()).await.map_err(|error| error.to_string())?;
            drop(records);
            for batch in batches(&bytes) {
                let batch = batch.map_err(|error| format!("after offset {next}, {error}"))?;
                self.replay(&batch.header, batch.bytes).map_err(|fault| format!("at offset {next}, {fault}"))?;
                next = batch.header.last_offset() + 1;
                if batch.header.is_control() {
                    unended.remove(&batch.header.producer_id);
                } else if batch.header.is_transactional() {
                    unended.insert(batch.header.producer_id, next);
                }
                shard.rt().yield_if_needed().await;
            }
        }
        let mut runtime = self.runtime.borrow_mut();
        // Their markers were compacted away while this replica was being filled. Nothing aborted is left down there.
        for (producer, _) in unended.into_iter().filter(|(_, end)| *end <= clean_limit) {
            runtime.replay_marker(producer, Outcome::Commit);
        }
        runtime.handle_replayed(end);
        Ok(())
    }

    async fn accompany(self: &Rc<Self>, shard: &Rc<Shard>) -> String {
        self.stirred.until(|| !self.is_loading()).await;
        M::accompany(shard, self).await;
        future::pending().await
    }

    async fn commit(&self, shard: &Shard) -> String {
        loop {
            if let Err(fault) = self.note_high_watermark(shard) {
                return fault;
            }
            self.partition.changed.wait().await;
        }
    }

    fn replay(&self, header: &BatchHeader, batch: &[u8]) -> Result<(), String> {
        if !verify_crc(batch) {
            return Err("the batch's checksum is wrong".into());
        }
        let (mut runtime, mut outcome) = (self.runtime.borrow_mut(), Ok(()));
        if header.is_control() {
            // Compaction may have emptied it.
            read_marker(batch).into_iter().for_each(|marker| runtime.replay_marker(header.producer_id, marker.outcome));
            return Ok(());
        }
        let producer = header.is_transactional().then_some(header.producer_id);
        let replay = |record: ringmill_wire::batch::Record<'_>| {
            if let (Some(key), Ok(())) = (record.key, &outcome) {
                outcome = runtime.replay(producer, key, record.value);
            }
        };
        for_each_record(batch, replay).map_err(|error| error.to_string())?;
        outcome.map_err(|error| error.to_string())
    }

    /// Appends without waiting for the followers. The records that are made meanwhile go out together next.
    async fn write(&self, shard: &Shard) -> String {
        loop {
            self.stirred.until(|| self.runtime.borrow().has_write()).await;
            let Some(Write { id, batches }) = self.runtime.borrow_mut().take_write() else { continue };
            let written = self.append(shard, batches).await;
            let noted = written.map_err(|error| format!("a write failed with {error}")).and_then(|end| {
                self.runtime.borrow_mut().handle_written(id, end);
                self.note_high_watermark(shard)
            });
            if let Err(fault) = noted {
                return fault;
            }
        }
    }

    /// One batch at a time, so that none can follow one that failed. Returns where the last one ends.
    async fn append(&self, shard: &Shard, batches: Vec<Batch>) -> Result<Offset, ErrorCode> {
        let mut end = Offset::NONE;
        for batch in batches {
            end = match batch {
                Batch::Marker(marker) => shard.mark_as_coordinator(self.id, marker).await?,
                Batch::Records(producer, records) => {
                    let (mut builder, now_ms) = (BatchBuilder::new(self.codec), shard.rt().unix_ms());
                    if let Some(producer) = producer {
                        builder = builder.producer(producer.id, producer.epoch, 0).transactional();
                    }
                    records
                        .iter()
                        .for_each(|record| _ = builder.push(now_ms, Some(&record.key), record.value.as_deref()));
                    shard.append_as_coordinator(self.id, builder.finish_valid()).await?
                }
            };
        }
        Ok(end)
    }

    fn note_high_watermark(&self, shard: &Shard) -> Result<(), String> {
        let high_watermark = self.partition.as_leader(LeaderEpoch::NONE, |leader| leader.high_watermark());
        let high_watermark = high_watermark.map_err(|error| format!("its log gives {error}"))?;
        self.event(shard, |runtime, around| runtime.handle_high_watermark(around, high_watermark));
        Ok(())
    }

    async fn keep_time(&self, shard: &Shard) -> String {
        let next_deadline = || self.runtime.borrow().next_deadline().unwrap_or(Duration::MAX);
        loop {
            // Most deadlines are put off, by a heartbeat, and waking early for those costs less than following them.
            let deadline = next_deadline();
            let sooner = self.stirred.until(|| next_deadline() < deadline);
            future::or(shard.rt().sleep_until(Instant::ZERO + deadline), sooner).await;
            self.event(shard, Runtime::handle_timers);
            shard.rt().yield_if_needed().await;
        }
    }

    fn event(&self, shard: &Shard, event: impl FnOnce(&mut Runtime<M>, Surroundings<'_>)) {
        let (rt, image) = (shard.rt(), shard.image());
        let max_batch_bytes = shard
            .route(&TopicRef::Id(self.id.topic))
            .map_or(0, |route| route.rules.max_message_bytes.min(route.segment_bytes));
        let around = Surroundings {
            now: Now { monotonic: rt.now().since_start(), unix_ms: rt.unix_ms() },
            image: &image,
            random: &mut || rt.random_u128(),
            max_write_bytes: max_batch_bytes.saturating_sub(BatchHeader::SIZE),
        };
        event(&mut self.runtime.borrow_mut(), around);
        let answers = self.runtime.borrow_mut().take_answers();
        for (reply_to, answer) in answers {
            let reply = self.waiting.borrow_mut().remove(&reply_to).expect("every request has its asker");
            // The client may have gone.
            let _ = reply.send(answer);
        }
        self.stirred.notify();
    }
}
