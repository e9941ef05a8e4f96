//! The checker passes sound histories, and names what is wrong with each unsound one.

mod partition;
mod transactions;

use ringmill_net::client::FetchedRecord;
use ringmill_wire::{LeaderEpoch, Offset};

use super::{Anomaly, FinalCopy, Finding, Outcome, Polled, SERIAL_HEADER, Tick};
use crate::harness::Reading;

fn record(serial: Tick, offset: i64, key: &str, value: Option<&str>) -> FetchedRecord {
    let headers = vec![(SERIAL_HEADER.to_vec(), Some(serial.to_be_bytes().to_vec()))];
    FetchedRecord { offset: Offset(offset), timestamp: 7, key: Some(key.into()), value: value.map(Vec::from), headers }
}

fn acknowledged(offset: i64, at: Tick) -> Outcome {
    Outcome::Acknowledged { offset: Offset(offset), at, epoch: LeaderEpoch(1) }
}

/// Of committed records, after all else.
fn poll(reading: &Reading, end: i64) -> Polled {
    let (reading, end) = (reading.clone(), Offset(end));
    Polled { from: Offset(0), reading, high_watermark: end, stable_offset: Some(end), answered: 100 }
}

fn copy(reading: &Reading) -> FinalCopy {
    FinalCopy { holder: "node 1".into(), start: Offset(0), reading: reading.clone(), unstable_from: None }
}

fn anomaly<T>(finding: Finding<T>) -> Option<Anomaly> {
    finding.err().map(|(anomaly, _)| anomaly)
}
