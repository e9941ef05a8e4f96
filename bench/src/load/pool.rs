//! Batches that are made once and sent many times, each time under a new header.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use ringmill_net::client::Producer;
use ringmill_wire::batch::{BatchBuilder, BatchHeader};

use super::payload::Payload;
use super::workload::Workload;

/// Enough that a broker's decompressor cannot learn the data, and little enough to stay in the cache.
const POOL_BYTES: usize = 1 << 20;
const POOL_BATCHES: (usize, usize) = (3, 251);

const CRC_AT: usize = 17;
const ATTRIBUTES_AT: usize = 21;
const BASE_TIMESTAMP_AT: usize = 27;
/// CRC-32C's polynomial, and the polynomial 1, with the lowest power in the highest bit.
const POLYNOMIAL: u32 = 0x82f6_3b78;
const ONE: u32 = 1 << 31;

/// What sets one sending of a batch apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub unix_ms: u64,
    pub producer: Producer,
    pub sequence: i32,
}

/// A batch whose records are never touched again.
pub(super) struct ReadyBatch {
    header: [u8; BatchHeader::SIZE],
    pub records: Bytes,
    records_crc: u32,
    /// Multiplying a CRC by this carries it over as many zeros as `records` has bytes.
    shift: u32,
}

impl ReadyBatch {
    /// `shifts` has those already worked out, by length, since one costs far more than a small batch.
    fn new(mut batch: Bytes, shifts: &mut BTreeMap<usize, u32>) -> Self {
        let records = batch.split_off(BatchHeader::SIZE);
        let mut header = [0; BatchHeader::SIZE];
        header.copy_from_slice(&batch);
        let shift = *shifts.entry(records.len()).or_insert_with(|| crc32c::crc32c_combine(ONE, 0, records.len()));
        Self { header, records_crc: crc32c::crc32c(&records), shift, records }
    }

    /// Its bytes on the wire.
    pub fn size(&self) -> usize {
        BatchHeader::SIZE + self.records.len()
    }

    /// The header to send before [`Self::records`]. Its cost does not depend on their size.
    pub fn header(&self, stamp: Stamp) -> [u8; BatchHeader::SIZE] {
        let mut header = self.header;
        let mut fields = &mut header[BASE_TIMESTAMP_AT..];
        fields.put_u64(stamp.unix_ms);
        fields.put_u64(stamp.unix_ms);
        fields.put_i64(stamp.producer.id.0);
        fields.put_i16(stamp.producer.epoch);
        fields.put_i32(stamp.sequence);
        let crc = multiply(crc32c::crc32c(&header[ATTRIBUTES_AT..]), self.shift) ^ self.records_crc;
        header[CRC_AT..ATTRIBUTES_AT].copy_from_slice(&crc.to_be_bytes());
        header
    }
}

/// The batches of a workload. Among them they have every key.
pub(super) fn build(workload: &Workload) -> Vec<ReadyBatch> {
    let varied = (POOL_BYTES / workload.batch_bytes()).clamp(POOL_BATCHES.0, POOL_BATCHES.1);
    let count = varied.max(workload.keys.unwrap_or(0).div_ceil(workload.batch_records));
    let (mut payload, mut builder) = (Payload::new(), BatchBuilder::new(workload.codec));
    if workload.transaction_records.is_some() {
        builder = builder.transactional();
    }
    let mut shifts = BTreeMap::new();
    let batch = |index: usize| {
        for record in index * workload.batch_records..(index + 1) * workload.batch_records {
            let key = workload.keys.map(|keys| format!("key-{:08}", record % keys));
            builder.push(0, key.as_ref().map(String::as_bytes), Some(&payload.take(workload.record_bytes)));
        }
        ReadyBatch::new(builder.finish().freeze(), &mut shifts)
    };
    (0..count).map(batch).collect()
}

/// The product of two polynomials, modulo CRC-32C's. `crc32c_combine` would build its matrices anew for each batch.
fn multiply(left: u32, mut right: u32) -> u32 {
    let mut product = 0;
    for bit in (0..32).rev() {
        product ^= right & (left >> bit & 1).wrapping_neg();
        right = (right >> 1) ^ (POLYNOMIAL & (right & 1).wrapping_neg());
    }
    product
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use ringmill_wire::ProducerId;
    use ringmill_wire::batch::{Codec, for_each_record, verify_crc};

    use super::*;

    const STAMP: Stamp =
        Stamp { unix_ms: 1_800_000_000_000, producer: Producer { id: ProducerId(7), epoch: 3 }, sequence: 45 };

    fn pool(flags: &[&str]) -> Vec<Vec<u8>> {
        let batches = build(&Workload::from_flags(flags));
        batches.iter().map(|batch| [&batch.header(STAMP)[..], &batch.records].concat()).collect()
    }

    #[test]
    fn a_stamped_batch_has_the_right_checksum_in_every_codec() {
        for batch in Codec::ALL.iter().flat_map(|codec| pool(&["--codec", codec.name()])) {
            let header = BatchHeader::parse(&batch).unwrap();
            assert!(verify_crc(&batch));
            assert_eq!((header.producer_id.0, header.producer_epoch, header.base_sequence), (7, 3, 45));
            assert_eq!((header.base_timestamp, header.max_timestamp), (1_800_000_000_000, 1_800_000_000_000));
        }
    }

    #[test]
    fn batches_are_transactional_only_in_transactions() {
        let kinds = |flags: &[&str]| -> BTreeSet<bool> {
            pool(flags).iter().map(|batch| BatchHeader::parse(batch).unwrap().is_transactional()).collect()
        };
        assert_eq!(kinds(&["--transaction-records=30"]), BTreeSet::from([true]));
        assert_eq!(kinds(&["--idempotent"]), BTreeSet::from([false]));
    }

    #[test]
    fn the_payload_compresses_like_a_log() {
        let size = |codec| pool(&["--record-bytes=200", "--batch-records=200", "--codec", codec]).concat().len() as f64;
        let ratio = size("none") / size("lz4");
        assert!((3.0..4.0).contains(&ratio), "{ratio}");
    }

    #[test]
    fn every_key_is_used() {
        let mut keys = BTreeSet::new();
        for batch in pool(&["--keys=5000", "--record-bytes=10"]) {
            for_each_record(&batch, |record| _ = keys.insert(record.key.unwrap().to_vec())).unwrap();
        }
        assert_eq!(keys.len(), 5_000);
    }
}
