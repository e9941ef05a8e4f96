//! Producers: one that is idempotent and retries as real ones do, and others that send each batch once.

use std::collections::VecDeque;

use bytes::Bytes;
use ringmill_net::client::{ClientError, FetchedRecord, requests};
use ringmill_wire::batch::{BatchBuilder, Header};
use ringmill_wire::messages::ProduceRequest;
use ringmill_wire::messages::produce_response::PartitionProduceResponse;
use ringmill_wire::transaction::Producer;
use ringmill_wire::{BrokerId, ErrorCode, LeaderEpoch, Offset, ProducerId};

use super::{Visitor, expect_retriable};
use crate::campaign::history::{Outcome, SERIAL_HEADER, Sent, Tick};
use crate::campaign::moments::State;
use crate::campaign::plan::Kind;
use crate::campaign::run::{Run, Subject};
use crate::harness::{Client, Transactional};

/// A broker remembers this many batches of each producer.
const MAX_IN_FLIGHT: usize = 5;

/// The serials of its records.
pub(super) type Batch = Vec<Tick>;

/// One producer's batches for one partition.
pub(super) struct Stream {
    pub(super) producer: Producer,
    pub(super) transactional: Option<Transactional>,
    /// That of the first unacknowledged record.
    pub(super) sequence: i32,
    pub(super) unacknowledged: VecDeque<Batch>,
}

/// Where a record comes from.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    pub(super) producer: Option<ProducerId>,
    pub(super) transaction: Option<Tick>,
    pub(super) input: Option<(i32, Offset)>,
}

pub(super) async fn produce_idempotently(mut visitor: Visitor) {
    let (run, subject) = (visitor.run.clone(), visitor.subject.clone());
    let producer = visitor.client.init_producer_id().await;
    let is_taken = run.subjects.borrow().iter().any(|other| other.has_had(producer.id));
    assert!(!is_taken, "{:?} was given out twice", producer.id);
    let producer = Producer { id: producer.id, epoch: producer.epoch };
    let mut stream = Stream { producer, transactional: None, sequence: 0, unacknowledged: VecDeque::new() };
    let (origin, mut is_last) = (Origin { producer: Some(producer.id), ..Origin::default() }, false);

    while !(subject.is_deleted.get() || (is_last && stream.unacknowledged.is_empty())) {
        // A broker takes any sequence from a producer that it does not know, or has forgotten with a log's start.
        let is_known = stream.sequence > 0 && matches!(subject.kind, Kind::Plain | Kind::Transient);
        let wanted = if is_known && run.world.one_in(4) { run.world.pick(2..MAX_IN_FLIGHT + 1) } else { 1 };
        while stream.unacknowledged.len() < wanted && !is_last {
            stream.unacknowledged.push_back(new_batch(&run, &subject, origin));
            is_last = run.is_healed.get();
        }
        let Some((leader, _)) = visitor.client.try_leader(&subject.topic, subject.id.index).await else {
            visitor.back_off().await;
            continue;
        };
        let sent = visitor.client.try_at(leader, async |client| stream.send(&run, &subject, leader, client).await);
        match sent.await {
            Some(Ok(None)) => visitor.rest(run.plan.pace).await,
            Some(Ok(Some(refusal))) => stream.handle_refusal(&mut visitor, refusal).await,
            _ => visitor.back_off().await,
        }
    }
}

impl Stream {
    /// Pipelines every unacknowledged batch, and returns the first refusal.
    pub(super) async fn send(
        &mut self,
        run: &Run,
        subject: &Subject,
        leader: BrokerId,
        client: &mut Client,
    ) -> Result<Option<PartitionProduceResponse>, ClientError> {
        let (mut sequence, mut pending, mut refusal) = (self.sequence, Vec::new(), None);
        for batch in &self.unacknowledged {
            let builder = BatchBuilder::default().producer(self.producer.id, self.producer.epoch, sequence);
            pending.push(match &self.transactional {
                Some(sender) => sender.enqueue(client, request(run, subject, builder.transactional(), batch))?,
                None => client.enqueue(&request(run, subject, builder, batch))?,
            });
            sequence += batch.len() as i32;
        }
        for pending in pending {
            let answer = client.receive(&pending).await?.responses.remove(0).partition_responses.remove(0);
            if refusal.is_some() || answer.error_code != 0 {
                refusal.get_or_insert(answer);
                continue;
            }
            let batch = self.unacknowledged.pop_front().unwrap();
            self.sequence += batch.len() as i32;
            acknowledge(run, subject, &batch, Offset(answer.base_offset));
            if answer.base_offset < run.invariants.ledger(subject.id, |ledger| ledger.latest_epoch_start()).0 {
                run.moments.note(State::RetryRecognised, leader);
            }
        }
        Ok(refusal)
    }

    async fn handle_refusal(&mut self, visitor: &mut Visitor, refusal: PartitionProduceResponse) {
        let (run, subject) = (visitor.run.clone(), visitor.subject.clone());
        match ErrorCode::from_code(refusal.error_code) {
            ErrorCode::OutOfOrderSequenceNumber | ErrorCode::UnknownProducerId
                if subject.may_forget_producers(&run) =>
            {
                (self.producer.epoch, self.sequence) = (self.producer.epoch + 1, 0);
            }
            code => expect_retriable(&format!("a batch for {}-{}", subject.topic.name, subject.id.index), code),
        }
        let (leader, epoch) = (BrokerId(refusal.current_leader.leader_id.0), refusal.current_leader.leader_epoch);
        visitor.client.learn_leader(&subject.topic, subject.id.index, leader, LeaderEpoch(epoch));
        visitor.rest(run.plan.session_timeout / 2).await;
    }
}

/// With acks=1 it gives a cut-off leader a tail that nobody else has. With acks=all it writes seldom except at faults,
/// and waits for its answer until a deposed leader has caught up again.
pub(super) async fn produce_once_each(mut visitor: Visitor, acks: i16) {
    let (run, subject) = (visitor.run.clone(), visitor.subject.clone());
    let pace = run.plan.pace * if acks == 1 { 3 } else { 20 };
    if acks != 1 {
        visitor.client.timeout = run.plan.session_timeout * 6;
    }
    while !subject.is_deleted.get() && !run.is_healed.get() {
        let Some((leader, _)) = visitor.client.try_leader(&subject.topic, subject.id.index).await else {
            visitor.back_off().await;
            continue;
        };
        let batch = new_batch(&run, &subject, Origin::default());
        let request = request(&run, &subject, BatchBuilder::default(), &batch).with_acks(acks);
        let Some(response) = visitor.client.call(leader, &request).await else {
            visitor.back_off().await;
            continue;
        };
        let answer = &response.responses[0].partition_responses[0];
        match ErrorCode::from_code(answer.error_code) {
            ErrorCode::None if acks == 1 => {}
            ErrorCode::None => acknowledge(&run, &subject, &batch, Offset(answer.base_offset)),
            ErrorCode::NotEnoughReplicas => batch.iter().for_each(|serial| subject.settle(*serial, Outcome::Refused)),
            code => {
                expect_retriable("a plain batch", code);
                visitor.client.forget_leader(&subject.topic, subject.id.index);
            }
        }
        visitor.rest(pace).await;
    }
}

pub(super) fn new_batch(run: &Run, subject: &Subject, origin: Origin) -> Batch {
    (0..run.world.choose(&[1, 1, 2, 3])).map(|_| new_record(run, subject, origin)).collect()
}

/// Keys come and go. Each is written a few times, and may be deleted for good a little later.
pub(super) fn new_record(run: &Run, subject: &Subject, Origin { producer, transaction, input }: Origin) -> Tick {
    let sends = &mut subject.history.borrow_mut().sends;
    let (serial, newest_key) = (run.tick(), sends.len() / 2);
    let is_tombstone = subject.kind == Kind::Compacted && run.world.one_in(3);
    let key = newest_key.saturating_sub(if is_tombstone { run.world.pick(2..8) } else { run.world.pick(0..2) });
    let length = run.world.pick(0..20);
    let record = FetchedRecord {
        offset: Offset::NONE,
        timestamp: run.world.rt.unix_ms(),
        key: Some(format!("key-{key}").into()),
        value: (!is_tombstone).then(|| vec![serial as u8; length]),
        headers: vec![(SERIAL_HEADER.into(), Some(serial.to_be_bytes().into()))],
    };
    sends.insert(serial, Sent { record, producer, transaction, input, outcome: Outcome::Unknown });
    serial
}

fn request(run: &Run, subject: &Subject, builder: BatchBuilder, batch: &Batch) -> ProduceRequest {
    let timeout_ms = run.world.choose(&[50, 30_000, 30_000, 30_000]);
    requests::produce(&subject.topic, [(subject.id.index, encode(subject, builder, batch))]).with_timeout_ms(timeout_ms)
}

fn encode(subject: &Subject, mut builder: BatchBuilder, batch: &Batch) -> Bytes {
    for serial in batch {
        let FetchedRecord { timestamp, key, value, .. } = &subject.history.borrow().sends[serial].record;
        let header = Header { key: SERIAL_HEADER, value: Some(&serial.to_be_bytes()) };
        builder.push_with_headers(*timestamp, key.as_deref(), value.as_deref(), &[header]);
    }
    builder.finish().freeze()
}

fn acknowledge(run: &Run, subject: &Subject, batch: &Batch, base: Offset) {
    let (at, epoch) = (run.tick(), run.leader_epoch_of(subject.id));
    for (serial, offset) in batch.iter().zip(base.0..) {
        subject.settle(*serial, Outcome::Acknowledged { offset: Offset(offset), at, epoch });
    }
    let end = Offset(base.0 + batch.len() as i64);
    run.invariants.check(subject.id, |ledger| ledger.check_committed("an acknowledgement", end));
}

impl Subject {
    pub(super) fn may_forget_producers(&self, run: &Run) -> bool {
        matches!(self.kind, Kind::Trimmed | Kind::Expiring) || !run.is_lossless()
    }

    pub(super) fn settle(&self, serial: Tick, outcome: Outcome) {
        self.history.borrow_mut().sends.get_mut(&serial).unwrap().outcome = outcome;
    }

    fn has_had(&self, producer: ProducerId) -> bool {
        self.history.borrow().sends.values().any(|sent| sent.producer == Some(producer))
    }
}
