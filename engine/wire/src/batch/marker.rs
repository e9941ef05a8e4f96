//! The control batch that ends a transaction.

use bytes::Buf;

use super::{BatchBuilder, BatchHeader, Codec, ValidBatch, for_each_record};
use crate::transaction::{Marker, Outcome};

/// Of the record's key, and of its value. A later one may only add fields.
const VERSION: [u8; 2] = [0; 2];
const ABORT: i16 = 0;
const COMMIT: i16 = 1;

/// What a stored marker says beyond its batch's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MarkerRecord {
    /// What was decided.
    pub outcome: Outcome,
    /// The epoch of the coordinator that sent it.
    pub coordinator_epoch: i32,
}

/// The batch that stores `marker`, dated `timestamp`.
pub fn marker_batch(marker: &Marker, timestamp: i64) -> ValidBatch {
    let kind = match marker.outcome {
        Outcome::Abort => ABORT,
        Outcome::Commit => COMMIT,
    };
    let key = [VERSION, kind.to_be_bytes()];
    let value = [&VERSION[..], &marker.coordinator_epoch.to_be_bytes()].concat();
    let builder = BatchBuilder::new(Codec::None).producer(marker.producer.id, marker.producer.epoch, -1);
    builder.transactional().control().push(timestamp, Some(key.as_flattened()), Some(&value)).finish_valid()
}

/// The marker in the batch at the front of `batch`. `None` for any other batch, and for a marker that compaction has
/// emptied, which it does only once nothing is left of the transaction.
pub fn read_marker(batch: &[u8]) -> Option<MarkerRecord> {
    BatchHeader::parse(batch).ok().filter(BatchHeader::is_control)?;
    let mut marker = None;
    for_each_record(batch, |record| marker = marker.or_else(|| parse(record.key?, record.value?))).ok()?;
    marker
}

fn parse(key: &[u8], value: &[u8]) -> Option<MarkerRecord> {
    let outcome = match key.get(VERSION.len()..)?.try_get_i16().ok()? {
        ABORT => Outcome::Abort,
        COMMIT => Outcome::Commit,
        _ => return None,
    };
    Some(MarkerRecord { outcome, coordinator_epoch: value.get(VERSION.len()..)?.try_get_i32().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ProducerId;
    use crate::batch::Retainer;
    use crate::transaction::{Producer, Protocol};

    fn batch(outcome: Outcome) -> ValidBatch {
        let producer = Producer { id: ProducerId(7), epoch: 3 };
        marker_batch(&Marker { producer, outcome, coordinator_epoch: 9, protocol: Protocol::Explicit, serial: None }, 1)
    }

    #[test]
    fn a_marker_has_kafkas_layout() {
        let commit = batch(Outcome::Commit);
        assert_eq!((commit.header().attributes, commit.header().base_sequence, commit.len()), (0x30, -1, 78));
        assert_eq!(commit.as_bytes()[BatchHeader::SIZE..], [32, 0, 0, 0, 8, 0, 0, 0, 1, 12, 0, 0, 0, 0, 0, 9, 0]);
    }

    #[test]
    fn a_marker_is_read_back_under_a_delete_horizon_and_not_once_it_is_emptied() {
        let mut retainer = Retainer::default();
        let (header, marked) = retainer.set_horizon(batch(Outcome::Abort).as_bytes(), Some(500)).unwrap().unwrap();
        assert_eq!((header.delete_horizon(), header.max_timestamp), (Some(500), 1));
        assert_eq!(read_marker(&marked), Some(MarkerRecord { outcome: Outcome::Abort, coordinator_epoch: 9 }));
        assert_eq!(retainer.set_horizon(&marked, None).unwrap().unwrap().1, batch(Outcome::Abort).as_bytes());
        assert_eq!(read_marker(&retainer.retain(&marked, None, |_| false).unwrap().unwrap().1), None);
    }
}
