//! Feeds one partition's coordinator: its stored records, its requests, its timers and the fate of its writes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::{self, poll_fn};
use ringmill_cluster::{ControllerRequest, Delta};
use ringmill_coordinator::{Ending, Now, Record, ReplyTo, Runtime, StateMachine, Surroundings, Write};
use ringmill_log::{ReadError, ReadLimits};
use ringmill_rt::{Instant, Signal};
use ringmill_wire::batch::{BatchBuilder, BatchHeader, Codec, batches, for_each_record, verify_crc};
use ringmill_wire::produce::PartitionResponse;
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset, PartitionId, TopicRef};

use crate::partition::Partition;
use crate::{Acks, Owned, Shard, Submission};

const LOAD_BYTES: usize = 256 * 1024;
/// Most loads are over sooner than a client that was turned away would come back.
const LOAD_PATIENCE: Duration = Duration::from_millis(500);
const CONFIRM_PATIENCE: Duration = Duration::from_secs(5);
const FILE_RETRY: Duration = Duration::from_millis(50);
const RELOAD_BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));

type Reply<M> = oneshot::Sender<Result<<M as StateMachine>::Response, Ending>>;

/// The coordinator of one partition that this shard holds. It has state only while the replica leads.
pub(super) struct Driver<M: StateMachine> {
    id: PartitionId,
    partition: Rc<Partition>,
    codec: Codec,
    runtime: RefCell<Runtime<M>>,
    /// The leader epoch that `runtime` belongs to.
    epoch: Cell<Option<LeaderEpoch>>,
    waiting: RefCell<BTreeMap<ReplyTo, Reply<M>>>,
    /// Notified after every event.
    stirred: Signal,
    is_closed: Cell<bool>,
}

impl<M: StateMachine> Driver<M> {
    pub(super) fn new(id: PartitionId, partition: Rc<Partition>, codec: Codec, runtime: Runtime<M>) -> Self {
        let (waiting, stirred, is_closed, epoch) = Default::default();
        Self { id, partition, codec, runtime: RefCell::new(runtime), epoch, waiting, stirred, is_closed }
    }

    pub(super) fn drives(&self, partition: &Rc<Partition>) -> bool {
        Rc::ptr_eq(&self.partition, partition)
    }

    /// Whether what is written now could be committed.
    pub(super) fn may_commit(&self) -> bool {
        self.partition.ask_leader(|leader| leader.has_min_isr()) != Some(false)
    }

    pub(super) async fn ask(&self, shard: &Shard, request: M::Request) -> Result<M::Response, Ending> {
        let is_current = || self.epoch.get() == self.partition.led_epoch();
        shard
            .rt()
            .timeout(LOAD_PATIENCE, self.stirred.until(|| is_current() && !self.runtime.borrow().is_loading()))
            .await;
        if !is_current() {
            return Err(Ending::NotCoordinator);
        }
        let (reply, answer) = oneshot::channel();
        self.event(shard, |runtime, around| {
            self.waiting.borrow_mut().insert(runtime.handle_request(around, request), reply);
        });
        answer.await.unwrap_or(Err(Ending::NotCoordinator))
    }

    /// The same, for a read that must not come from a coordinator which has been replaced and does not know it.
    pub(super) async fn ask_confirmed(&self, shard: &Shard, request: M::Request) -> Result<M::Response, Ending> {
        let epoch = self.partition.led_epoch().ok_or(Ending::NotCoordinator)?;
        let confirm = async {
            // The followers cannot vouch for the replicas that have left a short ISR, and the controller can.
            self.partition.confirm_lead().await
                || self.partition.led_epoch() != Some(epoch)
                || shard.ask_controller_within(ControllerRequest::Sync, 2 * CONFIRM_PATIENCE).await.is_ok()
        };
        match shard.rt().timeout(CONFIRM_PATIENCE, confirm).await {
            Some(true) if self.partition.led_epoch() == Some(epoch) => self.ask(shard, request).await,
            Some(_) => Err(Ending::NotCoordinator),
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
    pub(super) async fn run(&self, shard: &Shard, new_machine: impl Fn() -> M) {
        let partition = &self.partition;
        let run = async {
            loop {
                let Some(epoch) = partition.led_epoch() else {
                    partition.role_changed.wait().await;
                    continue;
                };
                self.epoch.set(Some(epoch));
                // It is polled first, so that nothing of this epoch is written in another.
                let deposed = partition.role_changed.until(|| partition.led_epoch() != Some(epoch));
                future::or(deposed, self.serve(shard, epoch, &new_machine)).await;
                self.resign(shard);
            }
        };
        future::or(self.stirred.until(|| self.is_closed.get()), run).await;
    }

    /// Loads and serves, and after a fault starts over.
    async fn serve(&self, shard: &Shard, epoch: LeaderEpoch, new_machine: impl Fn() -> M) {
        let mut backoff = RELOAD_BACKOFF.0;
        loop {
            let started = shard.rt().now();
            self.runtime.borrow_mut().handle_gained(epoch, new_machine());
            let fault = match self.load(shard).await {
                Ok(()) => future::or(self.write(shard), future::or(self.commit(shard), self.keep_time(shard))).await,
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
                shard.rt().yield_if_needed().await;
            }
        }
        self.runtime.borrow_mut().handle_replayed(end);
        Ok(())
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
        let replay = |record: ringmill_wire::batch::Record<'_>| {
            if let (Some(key), true) = (record.key, outcome.is_ok() && !header.is_control()) {
                outcome = runtime.replay(key, record.value);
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
            let written = self.produce(shard, &batches).await;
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
    async fn produce(&self, shard: &Shard, batches: &[Vec<Record>]) -> Result<Offset, ErrorCode> {
        let (mut builder, mut end) = (BatchBuilder::new(self.codec), Offset::NONE);
        for records in batches {
            let now_ms = shard.rt().unix_ms();
            records.iter().for_each(|record| _ = builder.push(now_ms, Some(&record.key), record.value.as_deref()));
            let partition = Owned { id: self.id, owner: shard.id() };
            let submission = Submission { place: 0, partition, batch: builder.finish_valid() };
            let blank = vec![PartitionResponse::failed(self.id.index, ErrorCode::None)];
            let producing = shard.produce(Acks::Coordinator, Duration::ZERO, blank, std::iter::once(submission), None);
            poll_fn(|cx| producing.poll_done(cx)).await;
            match &producing.into_responses()[0] {
                response if response.error.is_error() => return Err(response.error),
                response => end = response.base_offset + records.len() as i64,
            }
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
