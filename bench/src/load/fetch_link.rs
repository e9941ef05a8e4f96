//! One consumer's connection to one leader: long-polling Fetch requests in a session.
//!
//! An answer is parsed as it arrives, so that its batches are checked while they are still in the cache.

use std::future::poll_fn;
use std::time::Duration;

use bytes::{Buf, BufMut};
use ringmill_wire::batch::{BatchHeader, verify_crc};
use ringmill_wire::{ApiKey, Offset, ProducerId};

use super::aborted::Aborted;
use super::buffers::{Incoming, Outgoing};
use super::clock;
use super::cluster::{Led, check};
use super::dialer::{FETCH_VERSION, Opened};
use super::error::Fault;
use super::fields::{self, NO_TAGS};
use super::socket::Socket;
use super::stage::Stage;

/// These four are the Java consumer's defaults.
pub(super) const MAX_WAIT_MS: u32 = 500;
const MIN_BYTES: i32 = 1;
const MAX_BYTES: i32 = 50 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;

const READ_BYTES: usize = 256 << 10;
/// More than lies between the records of one partition and those of the next.
const FIELDS_BYTES: usize = 1 << 10;
/// The high watermark, the last stable offset and the log's start.
const WATERMARKS_BYTES: usize = 24;

pub(super) struct FetchLink {
    stream: Socket,
    good_until_ns: u64,
    outgoing: Outgoing,
    incoming: Incoming,
    partitions: Led,
    /// Those whose position the session does not know yet.
    moved: Led,
    correlation_id: i32,
    /// 0 until the broker grants one.
    session_id: i32,
    session_epoch: i32,
    /// What is left of the answer that is being read.
    unread: usize,
}

impl FetchLink {
    pub fn new(opened: Opened, partitions: Led) -> Self {
        Self {
            stream: opened.stream,
            good_until_ns: opened.good_until_ns,
            outgoing: Outgoing::default(),
            incoming: Incoming::new(READ_BYTES),
            partitions,
            moved: Vec::new(),
            correlation_id: 0,
            session_id: 0,
            session_epoch: 0,
            unread: 0,
        }
    }

    /// Fetches once, and books what comes. It gives the pause that a quota asks for.
    pub async fn fetch(&mut self, stage: &Stage) -> Result<Option<Duration>, Fault> {
        if self.good_until_ns < u64::MAX && self.good_until_ns <= clock::now_ns() {
            return Err(Fault::SessionEnding);
        }
        self.queue_request(stage);
        poll_fn(|cx| self.outgoing.poll_flush(cx, &mut self.stream)).await?;
        self.unread = poll_fn(|cx| self.incoming.poll_frame_size(cx, &mut self.stream)).await?;

        let correlation_id = self.correlation_id;
        let (throttle_ms, session_id, topics) = self.parse(|input| read_head(input, correlation_id)).await?;
        self.session_epoch = if session_id == 0 { 0 } else { self.session_epoch.checked_add(1).unwrap_or(1) };
        self.session_id = session_id;
        for _ in 0..topics {
            for _ in 0..self.parse(|input| fields::string(input).and_then(|_| fields::length(input))).await? {
                let (partition, aborts) = self.parse(read_partition).await?;
                let mut aborted = Aborted::default();
                for _ in 0..aborts {
                    aborted.0.push(self.parse(read_aborted).await?);
                }
                let length = self.parse(read_records_length).await?;
                let place = self.partitions.binary_search_by_key(&partition, |(partition, _)| *partition);
                let place = place.ok().filter(|_| length <= self.unread).ok_or(Fault::Malformed)?;
                self.read_batches(stage, place, length, aborted).await?;
                self.parse(fields::skip_tags).await?;
            }
            self.parse(fields::skip_tags).await?;
        }
        self.skip(self.unread).await?;
        stage.meter.borrow_mut().consumed.requests += 1;
        if !self.moved.is_empty() {
            stage.received.notify_waiters();
        }
        Ok(stage.meter.borrow_mut().throttle(throttle_ms))
    }

    fn queue_request(&mut self, stage: &Stage) {
        self.correlation_id = self.correlation_id.wrapping_add(1) & i32::MAX;
        let out = &mut self.outgoing.own;
        let start = fields::begin_request(out, ApiKey::Fetch, FETCH_VERSION, self.correlation_id);
        // Not a replica.
        out.put_i32(-1);
        out.put_u32(MAX_WAIT_MS);
        out.put_i32(MIN_BYTES);
        out.put_i32(MAX_BYTES);
        // Whether to read only what is committed.
        out.put_i8(stage.workload.transaction_records.is_some().into());
        out.put_i32(self.session_id);
        out.put_i32(self.session_epoch);
        let partitions = if self.session_id == 0 { &self.partitions } else { &self.moved };
        fields::put_length(out, partitions.len().min(1));
        if !partitions.is_empty() {
            fields::put_string(out, &stage.cluster.topic);
            fields::put_length(out, partitions.len());
            for (partition, epoch) in partitions {
                out.put_i32(*partition as i32);
                // Without this, a leader that has become a follower would go on serving, and late.
                out.put_i32(epoch.0);
                out.put_i64(stage.positions[*partition].get().0);
                // The last fetched epoch and the log's start are not given.
                out.put_i32(-1);
                out.put_i64(-1);
                out.put_i32(PARTITION_MAX_BYTES);
                out.put_u8(NO_TAGS);
            }
            out.put_u8(NO_TAGS);
        }
        // No forgotten topics, and no rack.
        fields::put_length(out, 0);
        fields::put_string(out, "");
        fields::end_request(out, start, 0);
        self.moved.clear();
    }

    async fn read_batches(
        &mut self,
        stage: &Stage,
        place: usize,
        mut length: usize,
        mut aborted: Aborted,
    ) -> Result<(), Fault> {
        let (partition, epoch) = self.partitions[place];
        let position = &stage.positions[partition];
        let asked_for = position.get();
        while length >= BatchHeader::SIZE {
            self.fill(BatchHeader::SIZE).await?;
            let header = BatchHeader::parse(self.incoming.bytes());
            let header = header.map_err(|error| Fault::Unusable(format!("partition {partition}: {error}")))?;
            // A broker cuts the last batch at the limit.
            if header.size > length {
                break;
            }
            self.fill(header.size).await?;
            let is_visible = aborted.lets_through(&header);
            if header.last_offset() >= position.get() {
                position.set(Offset(header.last_offset().0.saturating_add(1)));
                if is_visible {
                    self.book(stage, partition, &header);
                }
            }
            self.consume(header.size);
            length -= header.size;
        }
        if position.get() != asked_for {
            self.moved.push((partition, epoch));
        }
        self.skip(length).await
    }

    fn book(&self, stage: &Stage, partition: usize, header: &BatchHeader) {
        let is_intact = stage.workload.no_verify || verify_crc(self.incoming.bytes());
        let due_ns = stage.ledger.borrow_mut().receive(partition, header, is_intact);
        let latency_ns = due_ns.map(|due_ns| self.incoming.arrived_ns.saturating_sub(due_ns));
        stage.meter.borrow_mut().receive(header.record_count.max(0) as u64, header.size as u64, latency_ns);
    }

    async fn parse<T>(&mut self, read: impl FnOnce(&mut &[u8]) -> Result<T, Fault>) -> Result<T, Fault> {
        let available = self.unread.min(FIELDS_BYTES);
        self.fill(available).await?;
        let mut input = &self.incoming.bytes()[..available];
        let value = read(&mut input)?;
        self.consume(available - input.len());
        Ok(value)
    }

    async fn skip(&mut self, mut count: usize) -> Result<(), Fault> {
        while count > 0 {
            self.fill(1).await?;
            let skipped = count.min(self.incoming.bytes().len());
            self.consume(skipped);
            count -= skipped;
        }
        Ok(())
    }

    async fn fill(&mut self, count: usize) -> Result<(), Fault> {
        poll_fn(|cx| self.incoming.poll_fill(cx, &mut self.stream, count)).await
    }

    fn consume(&mut self, count: usize) {
        self.incoming.consume(count);
        self.unread -= count;
    }
}

/// The time of a throttle, the session's id, and the count of topics.
fn read_head(input: &mut &[u8], correlation_id: i32) -> Result<(i32, i32, usize), Fault> {
    fields::response_header(input, correlation_id)?;
    let throttle_ms = input.try_get_i32()?;
    check(input.try_get_i16()?)?;
    Ok((throttle_ms, input.try_get_i32()?, fields::length(input)?))
}

/// The partition, and the count of its aborted transactions.
fn read_partition(input: &mut &[u8]) -> Result<(usize, usize), Fault> {
    let partition = input.try_get_u32()?;
    check(input.try_get_i16()?)?;
    fields::take(input, WATERMARKS_BYTES)?;
    Ok((partition as usize, fields::length(input)?))
}

fn read_aborted(input: &mut &[u8]) -> Result<(ProducerId, Offset), Fault> {
    let transaction = (ProducerId(input.try_get_i64()?), Offset(input.try_get_i64()?));
    fields::skip_tags(input).map(|()| transaction)
}

fn read_records_length(input: &mut &[u8]) -> Result<usize, Fault> {
    let _preferred_replica = input.try_get_i32()?;
    fields::length(input)
}
