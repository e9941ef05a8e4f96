//! Taking records out of a stored batch, as compaction does.

use std::io::{self, BufWriter, Write};

use bytes::{BufMut, BytesMut};

use super::compress::{Compressor, SNAPPY_BLOCK_BYTES};
use super::decompress::{Decompressor, Limits};
use super::header::{CODEC_BITS, DELETE_HORIZON, NO_TIMESTAMP};
use super::record::Fields;
use super::{BatchError, BatchHeader, CompressionLevels, Record, walk};
use crate::varint;

/// Why a batch could not be filtered.
#[derive(Debug, thiserror::Error)]
pub enum RetainError {
    /// The batch cannot be read.
    #[error(transparent)]
    Read(#[from] BatchError),
    /// Its records cannot be compressed again.
    #[error("the batch cannot be written again: {0}")]
    Write(#[from] io::Error),
}

/// Reads and filters stored batches, with one set of decompression contexts for all of them.
#[derive(Default)]
pub struct Retainer {
    decompressor: Decompressor,
    /// For each record of the current batch, whether it stays.
    verdicts: Vec<bool>,
}

impl Retainer {
    /// How many bytes it has decompressed, ever.
    pub fn decompressed_bytes(&self) -> u64 {
        self.decompressor.total()
    }

    /// Shows `visit` each record of the batch at the front of `batch`.
    pub fn for_each_record(&mut self, batch: &[u8], mut visit: impl FnMut(Record<'_>)) -> Result<(), BatchError> {
        let header = BatchHeader::parse(batch)?;
        walk_fields(&mut self.decompressor, &header, batch, |fields| visit(Record::new(&header, fields)))
    }

    /// The batch with only the records that `keep` accepts, or `None` if it would be the same. It keeps its offset
    /// range, its codec and its producer's fields, and may have no record left.
    ///
    /// A batch that keeps a tombstone gets `delete_horizon`, unless it has one. A batch that keeps none has none.
    pub fn retain(
        &mut self,
        batch: &[u8],
        delete_horizon: Option<i64>,
        keep: impl FnMut(&Record<'_>) -> bool,
    ) -> Result<Option<(BatchHeader, BytesMut)>, RetainError> {
        self.rewrite(batch, keep, |old, has_tombstone| old.or(delete_horizon).filter(|_| has_tombstone))
    }

    /// The batch with all its records and this delete horizon, or `None` if it has that one.
    pub fn set_horizon(
        &mut self,
        batch: &[u8],
        delete_horizon: Option<i64>,
    ) -> Result<Option<(BatchHeader, BytesMut)>, RetainError> {
        self.rewrite(batch, |_| true, |_, _| delete_horizon)
    }

    /// `horizon` is given the old one, and whether a tombstone stays.
    fn rewrite(
        &mut self,
        batch: &[u8],
        mut keep: impl FnMut(&Record<'_>) -> bool,
        horizon: impl FnOnce(Option<i64>, bool) -> Option<i64>,
    ) -> Result<Option<(BatchHeader, BytesMut)>, RetainError> {
        let old = BatchHeader::parse(batch)?;
        let (mut count, mut first_timestamp, mut max_timestamp, mut has_tombstone) = (0, None, NO_TIMESTAMP, false);
        self.verdicts.clear();
        walk_fields(&mut self.decompressor, &old, batch, |fields| {
            let written_timestamp = old.base_timestamp.wrapping_add(fields.timestamp_delta);
            let record = Record::new(&old, fields);
            let stays = keep(&record);
            self.verdicts.push(stays);
            if stays {
                count += 1;
                first_timestamp.get_or_insert(written_timestamp);
                max_timestamp = max_timestamp.max(record.timestamp);
                has_tombstone |= record.value.is_none();
            }
        })?;
        let horizon = horizon(old.delete_horizon(), has_tombstone);
        if count == old.record_count && horizon == old.delete_horizon() {
            return Ok(None);
        }

        let mut new = BatchHeader {
            attributes: old.attributes & !DELETE_HORIZON | horizon.map_or(0, |_| DELETE_HORIZON),
            base_timestamp: horizon.or(first_timestamp).unwrap_or(NO_TIMESTAMP),
            record_count: count,
            ..old
        };
        let mut bytes = if count == 0 {
            // Java's consumer would open a compressed stream that is not there.
            new.attributes &= !CODEC_BITS;
            BytesMut::zeroed(BatchHeader::SIZE)
        } else {
            new.max_timestamp = max_timestamp;
            self.write_kept(&old, batch, new.base_timestamp)?
        };
        new.seal(&mut bytes);
        Ok(Some((new, bytes)))
    }

    fn write_kept(&mut self, old: &BatchHeader, batch: &[u8], base_timestamp: i64) -> Result<BytesMut, RetainError> {
        let compressor = Compressor::new(old.codec()?, CompressionLevels::default(), None, usize::MAX)?;
        let mut out = BufWriter::with_capacity(SNAPPY_BLOCK_BYTES, compressor);
        let shift = old.base_timestamp.wrapping_sub(base_timestamp);
        let (mut verdicts, mut body, mut written) = (self.verdicts.iter(), Vec::new(), Ok(()));
        walk_fields(&mut self.decompressor, old, batch, |fields| {
            if verdicts.next() == Some(&true) && written.is_ok() {
                written = write_record(old, fields, shift, &mut body, &mut out);
            }
        })?;
        written?;
        Ok(out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?)
    }
}

fn walk_fields(
    decompressor: &mut Decompressor,
    header: &BatchHeader,
    batch: &[u8],
    visit: impl FnMut(Fields<&[u8]>),
) -> Result<(), BatchError> {
    let payload = header.payload(batch)?;
    if header.record_count == 0 {
        return Ok(());
    }
    walk::records(&mut decompressor.open(header.codec()?, payload, Limits::NONE), header.record_count, visit)
}

/// Writes a record with `shift` added to its timestamp delta, by way of `body`. Its headers are copied as they are.
fn write_record(
    header: &BatchHeader,
    fields: Fields<&[u8]>,
    shift: i64,
    body: &mut Vec<u8>,
    out: &mut impl Write,
) -> io::Result<()> {
    let put_number = |body: &mut Vec<u8>, number: i64| varint::write(body, varint::zigzag(number));
    let headers = fields.headers;
    body.clear();
    body.put_u8(0);
    put_number(body, fields.timestamp_delta.wrapping_add(shift));
    put_number(body, fields.offset_delta.into());
    for run in [fields.key, fields.value] {
        put_number(body, run.map_or(-1, |run| run.len() as i64));
        body.put_slice(run.unwrap_or_default());
    }
    put_number(body, Record::new(header, fields).headers.count() as i64);
    body.put_slice(headers);

    let length = body.len();
    put_number(body, length as i64);
    out.write_all(&body[length..])?;
    out.write_all(&body[..length])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{BatchBuilder, Codec, Header, for_each_record, verify_crc};

    fn batch(codec: Codec) -> BytesMut {
        let repeated = [Header { key: b"h", value: Some(b"1") }, Header { key: b"h", value: None }];
        let mut builder = BatchBuilder::new(codec);
        builder.push(50, Some(b"a"), Some(b"old"));
        builder.push_with_headers(10, Some(b"b"), Some(&[7; 200_000]), &repeated);
        builder.push(20, Some(b""), None).push(90, Some(b"c"), Some(b"old")).finish()
    }

    fn records(batch: &[u8]) -> Vec<String> {
        let mut records = Vec::new();
        for_each_record(batch, |record| records.push(format!("{record:?}"))).unwrap();
        records
    }

    #[test]
    fn the_records_that_stay_are_unchanged_under_any_delete_horizon() {
        for (codec, horizon) in Codec::ALL.into_iter().zip([None, Some(0), Some(1 << 41), Some(i64::MAX), Some(15)]) {
            let old = batch(codec);
            let keep = |record: &Record<'_>| record.value != Some(b"old");
            let (header, new) = Retainer::default().retain(&old, horizon, keep).unwrap().unwrap();
            assert!(verify_crc(&new) && records(&new) == records(&old)[1..3]);
            assert_eq!((header.codec().unwrap(), header.last_offset_delta, header.max_timestamp), (codec, 3, 20));
            assert_eq!(header.delete_horizon(), horizon);
        }
    }

    #[test]
    fn a_horizon_is_set_once_and_goes_with_the_last_tombstone() {
        let mut retainer = Retainer::default();
        let (_, marked) = retainer.retain(&batch(Codec::Lz4), Some(1_000), |_| true).unwrap().unwrap();
        assert!(retainer.retain(&marked, Some(2_000), |_| true).unwrap().is_none());
        let (header, _) = retainer.retain(&marked, Some(2_000), |record| record.value.is_some()).unwrap().unwrap();
        assert_eq!((header.delete_horizon(), header.base_timestamp), (None, 50));
    }

    #[test]
    fn an_emptied_batch_is_a_bare_header_with_no_codec() {
        let (header, bytes) = Retainer::default().retain(&batch(Codec::Gzip), None, |_| false).unwrap().unwrap();
        assert!(verify_crc(&bytes) && bytes.len() == BatchHeader::SIZE);
        assert_eq!((header.codec().unwrap(), header.last_offset_delta, header.record_count), (Codec::None, 3, 0));
    }
}
