//! The fixed part of a batch.

use bytes::{Buf, BufMut};

use super::{BatchError, Codec};
use crate::{LeaderEpoch, Offset, ProducerId};

/// The bytes that the length field does not count: the base offset, and itself.
pub(super) const LENGTH_END: usize = 12;
pub(super) const MAGIC_AT: usize = 16;
const CRC_AT: usize = 17;
/// The checksum covers the batch from here on, so that a broker can stamp offset and epoch without redoing it.
pub(super) const ATTRIBUTES_AT: usize = 21;
pub(super) const MAGIC: i8 = 2;

pub(super) const CODEC_BITS: i16 = 0x07;
pub(super) const LOG_APPEND_TIME: i16 = 0x08;
pub(super) const TRANSACTIONAL: i16 = 0x10;
pub(super) const CONTROL: i16 = 0x20;
pub(super) const DELETE_HORIZON: i16 = 0x40;

/// The timestamp of a record that has none.
pub(super) const NO_TIMESTAMP: i64 = -1;

/// The first [`BatchHeader::SIZE`] bytes of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    /// The offset that the records' own are counted from.
    pub base_offset: Offset,
    /// The bytes of the whole batch, this header included.
    pub size: usize,
    /// The epoch of the leader that appended the batch.
    pub leader_epoch: LeaderEpoch,
    /// CRC-32C of everything from the attributes on.
    pub crc: u32,
    /// The codec and the flags.
    pub attributes: i16,
    /// The last offset less the base offset. Compaction keeps it, even when it removes the last record.
    pub last_offset_delta: i32,
    /// The timestamp that the records' own are counted from.
    pub base_timestamp: i64,
    /// The largest timestamp of a record, or the time of the append.
    pub max_timestamp: i64,
    /// [`ProducerId::NONE`] unless the producer is idempotent.
    pub producer_id: ProducerId,
    /// The producer's epoch, or -1.
    pub producer_epoch: i16,
    /// The sequence number of the first record, or -1.
    pub base_sequence: i32,
    /// How many records follow.
    pub record_count: i32,
}

impl BatchHeader {
    /// The bytes of a header, and so of the smallest batch.
    pub const SIZE: usize = 61;

    /// Reads the header at the front of `bytes`, which need not hold the rest of the batch. It checks the magic, and
    /// that the length is one that a batch can have. It does not check the CRC: see [`verify_crc`].
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        let Some(header) = bytes.first_chunk::<{ Self::SIZE }>() else {
            return Err(BatchError::Truncated { needed: Self::SIZE, available: bytes.len() });
        };
        let mut fields = &header[..];
        let base_offset = Offset(fields.get_i64());
        let length = fields.get_i32();
        let leader_epoch = LeaderEpoch(fields.get_i32());
        let magic = fields.get_i8();
        if magic != MAGIC {
            return Err(BatchError::Magic(magic));
        }
        let size = match length.checked_add(LENGTH_END as i32) {
            Some(size) if size >= Self::SIZE as i32 => size as usize,
            _ => return Err(BatchError::Length(length)),
        };
        Ok(Self {
            base_offset,
            size,
            leader_epoch,
            crc: fields.get_u32(),
            attributes: fields.get_i16(),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: ProducerId(fields.get_i64()),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            record_count: fields.get_i32(),
        })
    }

    /// Writes this header over the front of `batch`, after taking its size and checksum from there.
    ///
    /// # Panics
    /// If `batch` is shorter than a header, or is 2 GiB or more.
    pub fn seal(&mut self, batch: &mut [u8]) {
        assert!((Self::SIZE..=i32::MAX as usize).contains(&batch.len()), "no batch has {} bytes", batch.len());
        self.size = batch.len();
        let mut fields = &mut batch[..Self::SIZE];
        fields.put_i64(self.base_offset.0);
        fields.put_i32((self.size - LENGTH_END) as i32);
        fields.put_i32(self.leader_epoch.0);
        fields.put_i8(MAGIC);
        fields.put_u32(0);
        fields.put_i16(self.attributes);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer_id.0);
        fields.put_i16(self.producer_epoch);
        fields.put_i32(self.base_sequence);
        fields.put_i32(self.record_count);
        self.crc = crc32c::crc32c(&batch[ATTRIBUTES_AT..]);
        batch[CRC_AT..ATTRIBUTES_AT].copy_from_slice(&self.crc.to_be_bytes());
    }

    /// The last offset that the batch spans.
    #[inline]
    pub fn last_offset(&self) -> Offset {
        // The base offset is outside the checksum, so a damaged one can be any number.
        Offset(self.base_offset.0.wrapping_add(self.last_offset_delta.into()))
    }

    /// The sequence number of the last record, or -1 if the batch has none. After `i32::MAX` comes 0.
    #[inline]
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 { -1 } else { self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX }
    }

    /// How the records are compressed.
    #[inline]
    pub fn codec(&self) -> Result<Codec, BatchError> {
        let id = (self.attributes & CODEC_BITS) as u8;
        Codec::from_id(id).ok_or(BatchError::UnknownCodec(id))
    }

    /// Whether an idempotent producer wrote the batch.
    #[inline]
    pub fn has_producer_id(&self) -> bool {
        self.producer_id > ProducerId::NONE
    }

    /// Whether the batch holds a marker, which only brokers write.
    #[inline]
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// Whether the batch is part of a transaction.
    #[inline]
    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Whether `max_timestamp` is the time of the append, and stands for every record's own.
    #[inline]
    pub fn is_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    /// The Unix time from which compaction may remove the batch's tombstones or its marker, once it has set one.
    #[inline]
    pub fn delete_horizon(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }

    /// The offset of the record with this delta.
    #[inline]
    pub(super) fn offset_of(&self, offset_delta: i32) -> Offset {
        Offset(self.base_offset.0.wrapping_add(offset_delta.into()))
    }

    /// The timestamp that a consumer sees on the record with this delta.
    #[inline]
    pub(super) fn timestamp_of(&self, timestamp_delta: i64) -> i64 {
        if self.is_log_append_time() { self.max_timestamp } else { self.base_timestamp.wrapping_add(timestamp_delta) }
    }

    /// The records, as they are stored, of the batch that starts `bytes` with this header.
    #[inline]
    pub(super) fn payload<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8], BatchError> {
        bytes.get(Self::SIZE..self.size).ok_or(BatchError::Truncated { needed: self.size, available: bytes.len() })
    }
}

/// Whether `bytes` starts with a whole batch whose checksum is right.
pub fn verify_crc(bytes: &[u8]) -> bool {
    BatchHeader::parse(bytes).is_ok_and(|header| {
        bytes.get(ATTRIBUTES_AT..header.size).is_some_and(|covered| crc32c::crc32c(covered) == header.crc)
    })
}
