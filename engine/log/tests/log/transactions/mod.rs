//! Transactions: who may write, what is stable, and what a `read_committed` consumer is shown.

mod bounds;
mod cleaning;
mod crashes;
mod cutting;
pub mod history;
mod reading;
mod recovery;
mod rules;

use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::transaction::{Marker, Outcome, Producer, Protocol};
use ringmill_log::{AppendError, Appended, Entry, Log, Offset, Permit, Standing};
use ringmill_wire::ProducerId;

fn producer(id: i64, epoch: i16) -> Producer {
    Producer { id: ProducerId(id), epoch }
}

fn marker(producer: Producer, outcome: Outcome) -> Marker {
    Marker { producer, outcome, coordinator_epoch: 0, protocol: Protocol::Explicit, serial: None }
}

fn builder(producer: Producer, sequence: i32) -> BatchBuilder {
    BatchBuilder::new(Codec::None).producer(producer.id, producer.epoch, sequence)
}

fn transactional(producer: Producer, sequence: i32) -> ValidBatch {
    builder(producer, sequence).transactional().push(1, Some(b"k"), Some(b"v")).finish_valid()
}

fn permit(log: &Log, producer: Producer, sequence: i32, protocol: Protocol) -> Result<Option<Permit>, AppendError> {
    Ok(match log.standing(producer, sequence, protocol)? {
        Standing::Open => None,
        Standing::Unopened(permit) => Some(permit),
    })
}

/// Appends a client's batch, as if its coordinator agreed at once.
async fn write(log: &Log, batch: ValidBatch) -> Result<Appended, AppendError> {
    let header = *batch.header();
    let sender = Producer { id: header.producer_id, epoch: header.producer_epoch };
    let permit =
        if header.is_transactional() { permit(log, sender, header.base_sequence, Protocol::Explicit)? } else { None };
    log.append(Entry::client(batch, permit)).await
}

/// The stable offset once all is committed.
fn stable(log: &Log) -> i64 {
    log.stable_offset(log.end_offset()).0
}

/// The first offsets of the open transactions, by producer.
fn open_transactions(log: &Log) -> Vec<(i64, Offset)> {
    log.producers().iter().filter_map(|known| Some((known.producer.id.0, known.open_since?))).collect()
}
