//! Kafka's `OffsetCommitKey` and `OffsetCommitValue`.

use bytes::Bytes;
use ringmill_wire::{StrBytes, TopicId};

use crate::RecordError;
use crate::codec::{Reader, Writer};
use crate::groups::{Name, text};

/// The type that Kafka 0.8 wrote. Its key has the same fields.
pub(in crate::groups) const LEGACY_RECORD_TYPE: i16 = 0;
pub(in crate::groups) const RECORD_TYPE: i16 = 1;

const TOPIC_ID_TAG: u32 = 0;

/// Whose offset, in which partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::groups) struct OffsetKey {
    pub group: Name,
    pub topic: Name,
    pub partition: i32,
}

impl OffsetKey {
    pub fn new(group: &Name, topic: &Name, partition: i32) -> Self {
        Self { group: group.clone(), topic: topic.clone(), partition }
    }

    pub fn decode(key: &mut Reader<'_>) -> Result<Self, RecordError> {
        Ok(Self { group: key.string()?.into(), topic: key.string()?.into(), partition: key.i32()? })
    }

    pub fn encode(&self) -> Bytes {
        Writer::key(RECORD_TYPE).string(&self.group).string(&self.topic).i32(self.partition).finish()
    }
}

/// What a client committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::groups) struct CommittedOffset {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: StrBytes,
    pub commit_unix_ms: i64,
    /// From a client that chose its own retention. Only version 1 stores it, which has no leader epoch or topic id.
    pub expiry_unix_ms: Option<i64>,
    /// Zero if it is not known.
    pub topic_id: TopicId,
}

impl CommittedOffset {
    pub fn decode(value: &[u8]) -> Result<Self, RecordError> {
        let (version, mut value) = Reader::value(value, 4, 4)?;
        let mut committed = Self {
            offset: value.i64()?,
            leader_epoch: if version >= 3 { value.i32()? } else { -1 },
            metadata: text(value.string()?),
            commit_unix_ms: value.i64()?,
            expiry_unix_ms: if version == 1 { Some(value.i64()?).filter(|&time| time != -1) } else { None },
            topic_id: TopicId::ZERO,
        };
        value.tags(|tag, field| {
            if tag == TOPIC_ID_TAG {
                committed.topic_id = TopicId(field.uuid()?);
            }
            Ok(())
        })?;
        Ok(committed)
    }

    pub fn encode(&self) -> Bytes {
        if let Some(expiry) = self.expiry_unix_ms {
            let mut value = Writer::value(1, false);
            return value.i64(self.offset).string(&self.metadata).i64(self.commit_unix_ms).i64(expiry).finish();
        }
        let topic_id =
            (self.topic_id != TopicId::ZERO).then_some((TOPIC_ID_TAG, self.topic_id.0.as_bytes().as_slice()));
        Writer::value(4, true)
            .i64(self.offset)
            .i32(self.leader_epoch)
            .string(&self.metadata)
            .i64(self.commit_unix_ms)
            .tags(topic_id.as_slice())
            .finish()
    }
}
