//! One producer's connection to one leader: Produce requests out, and their answers in.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut};
use ringmill_net::client::Producer;
use ringmill_wire::messages::TransactionalId;
use ringmill_wire::transaction::Protocol;
use ringmill_wire::{ApiError, ApiKey, ErrorCode};

use super::buffers::{Incoming, Outgoing};
use super::clock;
use super::coordinator::Coordinator;
use super::dialer::Opened;
use super::error::Fault;
use super::fields::{self, NO_TAGS};
use super::pool::Stamp;
use super::socket::Socket;
use super::stage::Stage;
use super::workload::Acks;

const READ_BYTES: usize = 8 << 10;
/// The offset, the time of the append and the log's start.
const UNUSED_ANSWER_BYTES: usize = 24;
/// The first flexible version of ApiVersions.
const API_VERSIONS_VERSION: i16 = 3;
/// In later versions, a write adds its partition to the transaction.
const LAST_EXPLICIT_VERSION: i16 = 11;

/// A batch on its way.
#[derive(Clone, Copy, Debug)]
pub(super) struct Batch {
    pub partition: usize,
    /// Its number in the ledger.
    pub number: u64,
    pub sequence: i32,
    /// Its place in the pool.
    pub content: usize,
    pub due_ns: u64,
}

struct Request {
    correlation_id: i32,
    /// A barrier has none.
    batches: usize,
    sent_ns: u64,
}

pub(super) struct ProduceLink {
    stream: Socket,
    pub good_until_ns: u64,
    /// A quota asks that nothing new be sent before then.
    pub throttled_until_ns: u64,
    version: i16,
    transactional_id: Option<TransactionalId>,
    outgoing: Outgoing,
    incoming: Incoming,
    next_correlation_id: i32,
    unanswered: VecDeque<Request>,
    /// The batches of those requests, in order.
    batches: VecDeque<Batch>,
    /// Requests with acks=0 since all was last written, and when the first of them was queued.
    unwritten: (usize, u64),
    needs_barrier: bool,
}

impl ProduceLink {
    pub fn new(opened: Opened, coordinator: Option<&Coordinator>) -> Self {
        let is_explicit = coordinator.is_some_and(|coordinator| coordinator.protocol == Protocol::Explicit);
        Self {
            stream: opened.stream,
            good_until_ns: opened.good_until_ns,
            throttled_until_ns: 0,
            version: opened.produce_version.min(if is_explicit { LAST_EXPLICIT_VERSION } else { i16::MAX }),
            transactional_id: coordinator.map(|coordinator| coordinator.id.clone()),
            outgoing: Outgoing::default(),
            incoming: Incoming::new(READ_BYTES),
            next_correlation_id: 0,
            unanswered: VecDeque::new(),
            batches: VecDeque::new(),
            unwritten: (0, 0),
            needs_barrier: false,
        }
    }

    /// The requests that count against the limit.
    pub fn in_flight(&self) -> usize {
        self.unanswered.len() + self.unwritten.0
    }

    /// When the oldest of them was sent, or else when the broker means to read on.
    pub fn waiting_since_ns(&self) -> Option<u64> {
        let sent_ns = self.unanswered.front().map(|request| request.sent_ns);
        Some(sent_ns.or((self.unwritten.0 > 0).then_some(self.unwritten.1))?.max(self.throttled_until_ns))
    }

    /// Gives up the batches that have no answer.
    pub fn into_unanswered(self) -> VecDeque<Batch> {
        self.batches
    }

    /// Queues a request.
    pub fn send(&mut self, stage: &Stage, producer: Producer, batches: &[Batch], now_ns: u64) {
        let (workload, correlation_id) = (&stage.workload, self.correlation_id());
        let out = &mut self.outgoing.own;
        let start = fields::begin_request(out, ApiKey::Produce, self.version, correlation_id);
        match &self.transactional_id {
            Some(id) => fields::put_string(out, id.0.as_str()),
            None => out.put_u8(0),
        }
        out.put_i16(workload.acks as i16);
        out.put_i32(workload.request_timeout().as_millis().try_into().unwrap_or(i32::MAX));
        fields::put_length(out, 1);
        fields::put_string(out, &stage.cluster.topic);
        fields::put_length(out, batches.len());

        let (unix_ms, mut shared_bytes) = (stage.unix_ms(now_ns), 0);
        for batch in batches {
            let (ready, out) = (&stage.pool[batch.content], &mut self.outgoing.own);
            out.put_i32(batch.partition as i32);
            fields::put_length(out, ready.size());
            out.put_slice(&ready.header(Stamp { unix_ms, producer, sequence: batch.sequence }));
            let end_if_copied = out.len() + ready.records.len();
            self.outgoing.share(&ready.records);
            shared_bytes += end_if_copied - self.outgoing.own.len();
            self.outgoing.own.put_u8(NO_TAGS);
        }
        self.outgoing.own.put_u8(NO_TAGS);
        fields::end_request(&mut self.outgoing.own, start, shared_bytes);
        self.outgoing.seal();

        if workload.acks == Acks::None {
            let produced = &mut stage.meter.borrow_mut().produced;
            produced.requests += 1;
            produced.records += (batches.len() * workload.batch_records) as u64;
            produced.batch_bytes += batches.iter().map(|batch| stage.pool[batch.content].size() as u64).sum::<u64>();
            self.unwritten = (self.unwritten.0 + 1, self.waiting_since_ns().unwrap_or(now_ns));
            self.needs_barrier = true;
        } else {
            self.unanswered.push_back(Request { correlation_id, batches: batches.len(), sent_ns: now_ns });
            self.batches.extend(batches);
        }
    }

    /// After requests with acks=0, queues one that has an answer. A broker works in order, so that answer shows that it
    /// is through with them all.
    pub fn send_barrier(&mut self) {
        if std::mem::take(&mut self.needs_barrier) {
            let correlation_id = self.correlation_id();
            let out = &mut self.outgoing.own;
            let start = fields::begin_request(out, ApiKey::ApiVersions, API_VERSIONS_VERSION, correlation_id);
            fields::put_string(out, fields::CLIENT_ID);
            fields::put_string(out, env!("CARGO_PKG_VERSION"));
            fields::end_request(out, start, 0);
            self.outgoing.seal();
            self.unanswered.push_back(Request { correlation_id, batches: 0, sent_ns: clock::now_ns() });
        }
    }

    /// Writes what is queued, and says whether that made room for more requests.
    pub fn flush(&mut self, cx: &mut Context<'_>) -> Result<bool, Fault> {
        let is_written = self.outgoing.poll_flush(cx, &mut self.stream)?.is_ready();
        Ok(is_written && std::mem::take(&mut self.unwritten.0) > 0)
    }

    /// Takes the next answer. It books the batches that were acknowledged, and hands the others to `refused`.
    pub fn poll_answer(
        &mut self,
        cx: &mut Context<'_>,
        stage: &Stage,
        refused: &mut Vec<(Batch, Fault)>,
    ) -> Poll<Result<(), Fault>> {
        let size = ready!(self.incoming.poll_frame_size(cx, &mut self.stream))?;
        ready!(self.incoming.poll_fill(cx, &mut self.stream, size))?;
        let request = self.unanswered.pop_front().ok_or(Fault::Malformed)?;
        if request.batches > 0 {
            self.read_answer(stage, size, &request, refused)?;
        }
        self.incoming.consume(size);
        Poll::Ready(Ok(()))
    }

    fn read_answer(
        &mut self,
        stage: &Stage,
        size: usize,
        request: &Request,
        refused: &mut Vec<(Batch, Fault)>,
    ) -> Result<(), Fault> {
        let input = &mut &self.incoming.bytes()[..size];
        fields::response_header(input, request.correlation_id)?;
        let topics = fields::length(input)?;
        fields::string(input)?;
        if topics != 1 || fields::length(input)? != request.batches {
            return Err(Fault::Malformed);
        }
        let mut meter = stage.meter.borrow_mut();
        meter.produced.requests += 1;
        for left in (1..=request.batches).rev() {
            let (partition, refusal) = read_partition(input)?;
            // Kafka answers in an order of its own.
            let place = self.batches.iter().take(left).position(|batch| batch.partition == partition);
            let batch = place.and_then(|place| self.batches.swap_remove_front(place)).ok_or(Fault::Malformed)?;
            match refusal {
                Some(error) => refused.push((batch, error.into())),
                None => {
                    let (records, bytes) = (stage.workload.batch_records, stage.pool[batch.content].size());
                    meter.acknowledge(
                        records as u64,
                        bytes as u64,
                        self.incoming.arrived_ns.saturating_sub(batch.due_ns),
                    );
                }
            }
        }
        fields::skip_tags(input)?;
        if let Some(pause) = meter.throttle(input.try_get_i32()?) {
            self.throttled_until_ns = self.incoming.arrived_ns + pause.as_nanos() as u64;
        }
        Ok(())
    }

    fn correlation_id(&mut self) -> i32 {
        self.next_correlation_id = self.next_correlation_id.wrapping_add(1) & i32::MAX;
        self.next_correlation_id
    }
}

fn read_partition(input: &mut &[u8]) -> Result<(usize, Option<ApiError>), Fault> {
    let (partition, code) = (input.try_get_u32()?, ErrorCode::from_code(input.try_get_i16()?));
    fields::take(input, UNUSED_ANSWER_BYTES)?;
    for _record_error in 0..fields::length(input)? {
        input.try_get_i32()?;
        fields::string(input)?;
        fields::skip_tags(input)?;
    }
    let message = fields::string(input)?;
    fields::skip_tags(input)?;
    let is_stored = matches!(code, ErrorCode::None | ErrorCode::DuplicateSequenceNumber);
    let message = || (!message.is_empty()).then(|| String::from_utf8_lossy(message).into_owned());
    Ok((partition as usize, (!is_stored).then(|| ApiError { code, message: message() })))
}
