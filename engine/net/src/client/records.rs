//! The records of a Fetch response, copied out of their batches.

use ringmill_wire::Offset;
use ringmill_wire::batch::{Record, batches, for_each_record, verify_crc};

use super::ClientError;

/// A record that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FetchedRecord {
    /// Its place in the partition.
    pub offset: Offset,
    /// The producer's time, or that of the append, in Unix milliseconds.
    pub timestamp: i64,
    /// Null differs from empty.
    pub key: Option<Vec<u8>>,
    /// Null is a tombstone.
    pub value: Option<Vec<u8>>,
    /// Keys and values, in the producer's order.
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl From<Record<'_>> for FetchedRecord {
    fn from(record: Record<'_>) -> Self {
        Self {
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: record.headers.map(|header| (header.key.into(), header.value.map(Vec::from))).collect(),
        }
    }
}

/// Adds to `into` the records at `from` and later in the whole batches of `bytes`, leaving out markers. It checks
/// each checksum, and returns the offset to fetch next.
pub fn unpack(bytes: &[u8], from: Offset, into: &mut Vec<FetchedRecord>) -> Result<Offset, ClientError> {
    let mut next = from;
    for batch in batches(bytes) {
        let batch = batch?;
        if !verify_crc(batch.bytes) {
            return Err(ClientError::Checksum(batch.header.base_offset));
        }
        if !batch.header.is_control() {
            for_each_record(batch.bytes, |record| into.extend((record.offset >= from).then(|| record.into())))?;
        }
        next = next.max(Offset(batch.header.last_offset().0.saturating_add(1)));
    }
    Ok(next)
}
