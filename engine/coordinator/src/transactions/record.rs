//! The records of `__transaction_state`.

use bytes::Bytes;
use ringmill_wire::ProducerId;
use ringmill_wire::transaction::{Producer, Protocol};

use super::transaction::{Partitions, State, Transaction};
use crate::RecordError;
use crate::codec::{Reader, Writer};

const RECORD_TYPE: i16 = 0;
/// The first that is flexible.
const VERSION: i16 = 1;

const PREVIOUS_ID: u32 = 0;
const NEXT_ID: u32 = 1;
const CLIENT_VERSION: u32 = 2;
/// Ringmill's own tag, which Kafka's readers pass over. Kafka keeps this in memory, and so fences a producer whose
/// InitProducerId is retried across a failover.
const LAST_EPOCH: u32 = 10_000;

/// The level of `transaction.version` that brought [`Protocol::Implicit`].
const IMPLICIT_LEVEL: i16 = 2;

pub(super) fn encode_key(id: &str) -> Bytes {
    Writer::key(RECORD_TYPE).string(id).finish()
}

/// Returns `None` for a type of record that is not ours.
pub(super) fn decode_key(key: &[u8]) -> Result<Option<&str>, RecordError> {
    let mut key = Reader::new(key, false);
    (key.i16()? == RECORD_TYPE).then(|| key.string()).transpose()
}

impl Transaction {
    pub(super) fn encode(&self) -> Bytes {
        let mut value = Writer::value(VERSION, true);
        value.i64(self.producer.id.0).i16(self.producer.epoch).i32(self.timeout_ms).i8(self.state.number() as i8);
        match self.state {
            State::Empty => value.null_array(),
            _ => value.array(&self.partitions.0, |value, (topic, indexes)| {
                value.string(topic).array(indexes, |value, index| _ = value.i32(*index)).tags(&[]);
            }),
        };
        let [previous_id, next_id] = [self.previous_id, self.next_id].map(|id| id.map(|id| id.0.to_be_bytes()));
        let level = (self.protocol == Protocol::Implicit).then_some(IMPLICIT_LEVEL);
        let [level, last_epoch] = [level, self.last_epoch].map(|number| number.map(i16::to_be_bytes));
        let tags = [
            previous_id.as_ref().map(|field| (PREVIOUS_ID, field.as_slice())),
            next_id.as_ref().map(|field| (NEXT_ID, field.as_slice())),
            level.as_ref().map(|field| (CLIENT_VERSION, field.as_slice())),
            last_epoch.as_ref().map(|field| (LAST_EPOCH, field.as_slice())),
        ];
        value.i64(self.updated_ms).i64(self.started_ms).tags(&tags.into_iter().flatten().collect::<Vec<_>>()).finish()
    }

    pub(super) fn decode(value: &[u8]) -> Result<Self, RecordError> {
        let (_, mut value) = Reader::value(value, VERSION, VERSION)?;
        let mut transaction = Self {
            producer: Producer { id: ProducerId(value.i64()?), epoch: value.i16()? },
            timeout_ms: value.i32()?,
            state: decode_state(value.i8()?)?,
            partitions: Partitions(value.nullable_array(|value| {
                let topic = (value.string()?.into(), value.array(Reader::i32)?);
                value.skip_tags().map(|()| topic)
            })?),
            updated_ms: value.i64()?,
            started_ms: value.i64()?,
            previous_id: None,
            next_id: None,
            last_epoch: None,
            protocol: Protocol::Explicit,
        };
        let producer_id = |id: i64| (id >= 0).then_some(ProducerId(id));
        value.tags(|tag, field| {
            match tag {
                PREVIOUS_ID => transaction.previous_id = producer_id(field.i64()?),
                NEXT_ID => transaction.next_id = producer_id(field.i64()?),
                CLIENT_VERSION if field.i16()? >= IMPLICIT_LEVEL => transaction.protocol = Protocol::Implicit,
                LAST_EPOCH => transaction.last_epoch = Some(field.i16()?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(transaction)
    }
}

fn decode_state(number: i8) -> Result<State, RecordError> {
    let state = usize::try_from(number).ok().and_then(|number| State::ALL.get(number));
    state.map(|(state, _)| *state).ok_or_else(|| RecordError(format!("its transaction has the unknown state {number}")))
}
