//! Making batches.

use std::io::Write;

use bytes::{BufMut, BytesMut};

use super::compress::Compressor;
use super::header::{CONTROL, NO_TIMESTAMP, TRANSACTIONAL};
use super::{BatchHeader, Codec, CompressionLevels, Header, ValidBatch};
use crate::{LeaderEpoch, Offset, ProducerId, varint};

/// Makes batches as a producer does: push records, finish, and push again for the next batch.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    codec: Codec,
    header: BatchHeader,
    /// Room for the header and then the records, uncompressed; or nothing, before the first record.
    bytes: BytesMut,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::new(Codec::None)
    }
}

impl BatchBuilder {
    /// A builder of batches in this codec, from a producer that is not idempotent.
    pub fn new(codec: Codec) -> Self {
        let header = BatchHeader {
            base_offset: Offset(0),
            size: BatchHeader::SIZE,
            leader_epoch: LeaderEpoch::NONE,
            crc: 0,
            attributes: codec as i16,
            last_offset_delta: -1,
            base_timestamp: NO_TIMESTAMP,
            max_timestamp: NO_TIMESTAMP,
            producer_id: ProducerId::NONE,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: 0,
        };
        Self { codec, header, bytes: BytesMut::new() }
    }

    /// Makes the batches an idempotent producer's. The first starts at `base_sequence`, and each follows the last.
    #[must_use]
    pub fn producer(mut self, id: ProducerId, epoch: i16, base_sequence: i32) -> Self {
        self.header.producer_id = id;
        self.header.producer_epoch = epoch;
        self.header.base_sequence = base_sequence;
        self
    }

    /// Makes the batches part of the producer's transaction.
    #[must_use]
    pub fn transactional(mut self) -> Self {
        self.header.attributes |= TRANSACTIONAL;
        self
    }

    pub(super) fn control(mut self) -> Self {
        self.header.attributes |= CONTROL;
        self
    }

    /// Adds a record with no headers. The timestamp is in Unix milliseconds.
    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> &mut Self {
        self.push_with_headers(timestamp, key, value, &[])
    }

    /// Adds a record.
    pub fn push_with_headers(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> &mut Self {
        if self.is_empty() {
            self.bytes.put_bytes(0, BatchHeader::SIZE);
            self.header.base_timestamp = timestamp;
        }
        let timestamp_delta = timestamp.wrapping_sub(self.header.base_timestamp);
        let offset_delta = self.header.record_count.into();
        let header_count = headers.len() as i64;
        let length = 1
            + [timestamp_delta, offset_delta, header_count].into_iter().map(number_size).sum::<usize>()
            + run_size(key)
            + run_size(value)
            + headers.iter().map(|header| run_size(Some(header.key)) + run_size(header.value)).sum::<usize>();

        let out = &mut self.bytes;
        out.reserve(number_size(length as i64) + length);
        put_number(out, length as i64);
        out.put_u8(0);
        put_number(out, timestamp_delta);
        put_number(out, offset_delta);
        put_run(out, key);
        put_run(out, value);
        put_number(out, header_count);
        for header in headers {
            put_run(out, Some(header.key));
            put_run(out, header.value);
        }

        self.header.max_timestamp = self.header.max_timestamp.max(timestamp);
        self.header.last_offset_delta += 1;
        self.header.record_count += 1;
        self
    }

    /// How many records the batch has so far.
    pub fn record_count(&self) -> usize {
        self.header.record_count as usize
    }

    /// Whether the batch has no record yet.
    pub fn is_empty(&self) -> bool {
        self.header.record_count == 0
    }

    /// The batch's size so far, before compression.
    pub fn uncompressed_size(&self) -> usize {
        self.bytes.len().max(BatchHeader::SIZE)
    }

    /// The batch, as a producer sends it. The builder is then empty. A broker refuses a batch with no record.
    ///
    /// # Panics
    /// If the batch comes to 2 GiB or more.
    pub fn finish(&mut self) -> BytesMut {
        self.seal().1
    }

    /// The batch, ready for a log. The builder is then empty.
    ///
    /// # Panics
    /// If the batch has no record, or comes to 2 GiB or more.
    pub fn finish_valid(&mut self) -> ValidBatch {
        assert!(!self.is_empty(), "a batch for a log needs a record");
        let (header, bytes) = self.seal();
        ValidBatch::new(header, bytes)
    }

    fn seal(&mut self) -> (BatchHeader, BytesMut) {
        self.bytes.resize(self.uncompressed_size(), 0);
        let mut batch = match self.codec {
            Codec::None => std::mem::take(&mut self.bytes),
            _ => self.compress().expect("compression in memory fails only for a batch of 2 GiB"),
        };
        let mut header = self.header;
        header.seal(&mut batch);

        self.bytes.clear();
        if header.base_sequence >= 0 {
            self.header.base_sequence = header.base_sequence.wrapping_add(header.record_count) & i32::MAX;
        }
        (self.header.base_timestamp, self.header.max_timestamp) = (NO_TIMESTAMP, NO_TIMESTAMP);
        (self.header.last_offset_delta, self.header.record_count) = (-1, 0);
        (header, batch)
    }

    fn compress(&self) -> std::io::Result<BytesMut> {
        let records = &self.bytes[BatchHeader::SIZE..];
        let levels = CompressionLevels::default();
        let mut compressor = Compressor::new(self.codec, levels, Some(records.len() as u64), usize::MAX)?;
        compressor.write_all(records)?;
        compressor.finish()
    }
}

fn number_size(number: i64) -> usize {
    varint::size(varint::zigzag(number))
}

fn put_number(out: &mut BytesMut, number: i64) {
    varint::write(out, varint::zigzag(number));
}

fn run_size(run: Option<&[u8]>) -> usize {
    run.map_or(number_size(-1), |run| number_size(run.len() as i64) + run.len())
}

fn put_run(out: &mut BytesMut, run: Option<&[u8]>) {
    put_number(out, run.map_or(-1, |run| run.len() as i64));
    out.put_slice(run.unwrap_or_default());
}
