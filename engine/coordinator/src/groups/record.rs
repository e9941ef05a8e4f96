//! The records of `__consumer_offsets`, and the one function that applies them.

use ringmill_wire::ProducerId;

use super::classic::{self, ClassicGroup, StoredGroup};
use super::consumer::ConsumerRecord;
use super::group::Group;
use super::offsets::{self, CommittedOffset, OffsetKey};
use super::{Context, Groups, Name};
use crate::codec::Reader;
use crate::{Record, RecordError};

/// A key with its value. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum GroupRecord {
    Offset(OffsetKey, Option<CommittedOffset>),
    Classic(Name, Option<StoredGroup>),
    Consumer(Name, ConsumerRecord),
}

impl GroupRecord {
    /// Returns `None` for a type that is not ours, such as those of share groups and Streams groups.
    pub(super) fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, RecordError> {
        let mut key = Reader::new(key, false);
        Ok(Some(match key.i16()? {
            offsets::LEGACY_RECORD_TYPE | offsets::RECORD_TYPE => {
                Self::Offset(OffsetKey::decode(&mut key)?, value.map(CommittedOffset::decode).transpose()?)
            }
            classic::RECORD_TYPE => Self::Classic(key.string()?.into(), value.map(StoredGroup::decode).transpose()?),
            record_type if ConsumerRecord::TYPES.contains(&record_type) => {
                let (id, record) = ConsumerRecord::decode(record_type, &mut key, value)?;
                Self::Consumer(id, record)
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn encode(&self) -> Record {
        match self {
            Self::Offset(key, value) => {
                Record { key: key.encode(), value: value.as_ref().map(CommittedOffset::encode) }
            }
            Self::Classic(id, value) => classic::encode_record(id, value.as_ref()),
            Self::Consumer(id, record) => record.encode(id),
        }
    }
}

/// What a record counts for against the limit on one event's write.
pub(super) fn write_bytes(record: &Record) -> usize {
    record.key.len() + record.value.as_ref().map_or(0, |value| value.len()) + Context::RECORD_OVERHEAD_BYTES
}

impl Groups {
    /// Appends a record and applies it.
    pub(super) fn write(&mut self, context: &mut Context<'_>, record: GroupRecord) {
        context.records.push(record.encode());
        self.apply(record);
    }

    /// Changes what outlasts a restart, live and on replay alike. It sets no timers and sends no replies.
    pub(super) fn apply(&mut self, record: GroupRecord) {
        match record {
            GroupRecord::Offset(key, Some(offset)) => self.apply_offset(None, key, offset),
            GroupRecord::Offset(key, None) => self.offsets.remove(&key),
            GroupRecord::Classic(id, Some(stored)) => match self.groups.get_mut(&id).and_then(Group::as_classic_mut) {
                Some(group) => group.apply(stored),
                None => {
                    let mut group = ClassicGroup::new(id.clone());
                    group.apply(stored);
                    self.groups.insert(id, Group::Classic(Box::new(group)));
                }
            },
            GroupRecord::Consumer(id, record) => self.apply_consumer_record(id, record),
            GroupRecord::Classic(id, None) => {
                if self.groups.get(&id).and_then(Group::as_classic).is_some() {
                    self.groups.remove(&id);
                }
            }
        }
    }

    /// An offset that is part of a producer's transaction is pending until its marker.
    pub(super) fn apply_offset(&mut self, producer: Option<ProducerId>, key: OffsetKey, offset: CommittedOffset) {
        self.ensure_group(&key.group);
        self.offsets.insert(producer, key, offset);
    }

    /// Offsets without a group make a *simple* one: a classic group with no protocol, and no record of its own.
    pub(super) fn ensure_group(&mut self, id: &Name) {
        self.groups.entry(id.clone()).or_insert_with(|| Group::Classic(Box::new(ClassicGroup::new(id.clone()))));
    }
}
