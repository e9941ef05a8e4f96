//! A consumer group's records, as Kafka 4.4 writes them. Every value is of version 0, which is flexible.

use std::collections::BTreeSet;

use bytes::Bytes;
use ringmill_wire::{PartitionId, TopicId};

use super::by_topic;
use super::member::{ClassicTerms, CurrentAssignment, Held, Member, MemberState};
use crate::codec::{Reader, Writer};
use crate::groups::Name;
use crate::groups::classic::Protocol;
use crate::{Record, RecordError};

const GROUP: i16 = 3;
const MEMBER: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const ASSIGNMENT: i16 = 8;
const REGEX: i16 = 16;

/// The epoch of a group that has never had a member. Zero would be taken for the epoch of joining.
const FIRST_EPOCH: i32 = 1;

/// What follows the group's id in a key, with the value. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::groups) enum ConsumerRecord {
    Group(Option<GroupEpoch>),
    Member(String, Option<Member>),
    TargetEpoch(Option<TargetEpoch>),
    Target(String, Option<BTreeSet<PartitionId>>),
    Assignment(String, Option<CurrentAssignment>),
    Regex(String, Option<Resolution>),
}

/// Counts the changes to the group's members, their subscriptions and their topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::groups) struct GroupEpoch {
    pub epoch: i32,
    /// Of the subscribed topics, as they were at that epoch.
    pub metadata_hash: i64,
}

/// The group epoch that the targets were computed for, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::groups) struct TargetEpoch {
    pub epoch: i32,
    pub timestamp_ms: i64,
}

/// The topics that a regular expression matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::groups) struct Resolution {
    pub topics: BTreeSet<String>,
    /// Kafka stores the metadata's offset here. Ours counts the changes to `topics`.
    pub version: i64,
    pub timestamp_ms: i64,
}

impl Default for GroupEpoch {
    fn default() -> Self {
        Self { epoch: FIRST_EPOCH, metadata_hash: 0 }
    }
}

impl Default for TargetEpoch {
    fn default() -> Self {
        Self { epoch: FIRST_EPOCH, timestamp_ms: 0 }
    }
}

impl ConsumerRecord {
    pub const TYPES: [i16; 6] = [GROUP, MEMBER, TARGET_EPOCH, TARGET, ASSIGNMENT, REGEX];

    pub fn is_tombstone(&self) -> bool {
        use ConsumerRecord::*;
        matches!(
            self,
            Group(None) | Member(_, None) | TargetEpoch(None) | Target(_, None) | Assignment(_, None) | Regex(_, None)
        )
    }

    pub fn encode(&self, group: &str) -> Record {
        let (record_type, name, value) = match self {
            Self::Group(value) => (GROUP, None, value.map(|value| encode_epoch(value.epoch, value.metadata_hash))),
            Self::Member(id, value) => (MEMBER, Some(id), value.as_ref().map(encode_member)),
            Self::TargetEpoch(value) => {
                (TARGET_EPOCH, None, value.map(|value| encode_epoch(value.epoch, value.timestamp_ms)))
            }
            Self::Target(id, value) => (TARGET, Some(id), value.as_ref().map(encode_target)),
            Self::Assignment(id, value) => (ASSIGNMENT, Some(id), value.as_ref().map(encode_assignment)),
            Self::Regex(regex, value) => (REGEX, Some(regex), value.as_ref().map(encode_resolution)),
        };
        let mut key = Writer::key(record_type);
        key.string(group);
        if let Some(name) = name {
            key.string(name);
        }
        Record { key: key.finish(), value: value.map(|mut value| value.finish()) }
    }

    /// Reads the rest of a key that starts with one of [`Self::TYPES`], and returns the group's id too.
    pub fn decode(record_type: i16, key: &mut Reader, value: Option<&[u8]>) -> Result<(Name, Self), RecordError> {
        let group = key.string()?.into();
        let mut name = || key.string().map(str::to_owned);
        let mut reader = value.map(|value| Reader::value(value, 0, 0)).transpose()?.map(|(_, reader)| reader);
        let value = reader.as_mut();
        let record = match record_type {
            GROUP => {
                let value = value.map(decode_epoch).transpose()?;
                Self::Group(value.map(|(epoch, metadata_hash)| GroupEpoch { epoch, metadata_hash }))
            }
            TARGET_EPOCH => {
                let value = value.map(decode_epoch).transpose()?;
                Self::TargetEpoch(value.map(|(epoch, timestamp_ms)| TargetEpoch { epoch, timestamp_ms }))
            }
            MEMBER => Self::Member(name()?, value.map(decode_member).transpose()?),
            TARGET => Self::Target(name()?, value.map(decode_target).transpose()?),
            ASSIGNMENT => Self::Assignment(name()?, value.map(decode_assignment).transpose()?),
            REGEX => Self::Regex(name()?, value.map(decode_resolution).transpose()?),
            _ => return Err(RecordError(format!("type {record_type} is not a consumer group's"))),
        };
        Ok((group, record))
    }
}

fn new_value() -> Writer {
    Writer::value(0, true)
}

/// Both epochs have a 64-bit field as tag 0, which is left out when it is zero.
fn encode_epoch(epoch: i32, tagged: i64) -> Writer {
    let mut value = new_value();
    let bytes = tagged.to_be_bytes();
    value.i32(epoch).tags((tagged != 0).then_some((0, bytes.as_slice())).as_slice());
    value
}

fn decode_epoch(value: &mut Reader) -> Result<(i32, i64), RecordError> {
    let (epoch, mut tagged) = (value.i32()?, 0);
    value.tags(|tag, field| {
        if tag == 0 {
            tagged = field.i64()?;
        }
        Ok(())
    })?;
    Ok((epoch, tagged))
}

fn encode_member(member: &Member) -> Writer {
    let mut value = new_value();
    value.nullable_string(member.instance_id.as_deref()).nullable_string(member.rack_id.as_deref());
    value.string(&member.client_id).string(&member.client_host);
    encode_names(&mut value, &member.topics);
    value.string(&member.regex).i32(member.rebalance_timeout_ms).nullable_string(member.assignor.as_deref());
    // Tag 0 is a structure that may be null. Were it left out, Kafka would take this for a classic member.
    let mut field = Writer::tagged_field();
    field.i8(member.classic.is_some().into());
    if let Some(terms) = &member.classic {
        field.i32(terms.session_timeout_ms).array(&terms.protocols, |field, protocol| {
            field.string(&protocol.name).bytes(&protocol.metadata).tags(&[]);
        });
        field.tags(&[]);
    }
    value.tags(&[(0, &field.finish())]);
    value
}

fn decode_member(value: &mut Reader) -> Result<Member, RecordError> {
    let mut member = Member {
        instance_id: value.nullable_string()?.map(str::to_owned),
        rack_id: value.nullable_string()?.map(str::to_owned),
        client_id: value.string()?.to_owned(),
        client_host: value.string()?.to_owned(),
        topics: decode_names(value)?,
        regex: value.nullable_string()?.unwrap_or_default().to_owned(),
        rebalance_timeout_ms: value.i32()?,
        assignor: value.nullable_string()?.map(str::to_owned),
        classic: None,
    };
    value.tags(|tag, field| {
        if tag == 0 && field.i8()? > 0 {
            member.classic = Some(decode_classic_terms(field)?).filter(|terms| !terms.protocols.is_empty());
        }
        Ok(())
    })?;
    Ok(member)
}

fn decode_classic_terms(field: &mut Reader) -> Result<ClassicTerms, RecordError> {
    let session_timeout_ms = field.i32()?;
    let protocols = field.array(|field| {
        let protocol = Protocol { name: field.string()?.into(), metadata: Bytes::copy_from_slice(field.bytes()?) };
        field.skip_tags().map(|()| protocol)
    })?;
    field.skip_tags().map(|()| ClassicTerms { session_timeout_ms, protocols })
}

fn encode_target(target: &BTreeSet<PartitionId>) -> Writer {
    let mut value = new_value();
    value.array(by_topic(target.iter().copied()), |value, (topic, indexes)| {
        encode_numbers(value.uuid(topic.0), indexes).tags(&[]);
    });
    value.tags(&[]);
    value
}

fn decode_target(value: &mut Reader) -> Result<BTreeSet<PartitionId>, RecordError> {
    let topics: Vec<_> = value.array(|value| {
        let partitions = decode_partitions(value)?;
        value.skip_tags().map(|()| partitions)
    })?;
    value.skip_tags().map(|()| topics.into_iter().flatten().collect())
}

fn encode_assignment(assignment: &CurrentAssignment) -> Writer {
    let mut value = new_value();
    value.i32(assignment.epoch).i32(assignment.previous_epoch).i8(assignment.state as i8);
    for held in [&assignment.assigned, &assignment.revoking] {
        value.array(by_topic(held.keys().copied()), |value, (topic, indexes)| {
            let epochs = indexes.iter().map(|&index| held[&PartitionId { topic, index }]).collect();
            let epochs = encode_numbers(&mut Writer::tagged_field(), epochs).finish();
            encode_numbers(value.uuid(topic.0), indexes).tags(&[(0, &epochs)]);
        });
    }
    value.tags(&[]);
    value
}

fn decode_assignment(value: &mut Reader) -> Result<CurrentAssignment, RecordError> {
    let (epoch, previous_epoch) = (value.i32()?, value.i32()?);
    let state = match value.i8()? {
        0 => MemberState::Stable,
        1 => MemberState::UnrevokedPartitions,
        2 => MemberState::UnreleasedPartitions,
        state => return Err(RecordError(format!("a member has the state {state}, and only 0 to 2 are known"))),
    };
    let (assigned, revoking) = (decode_held(value, epoch)?, decode_held(value, epoch)?);
    value.skip_tags().map(|()| CurrentAssignment { epoch, previous_epoch, state, assigned, revoking })
}

/// Older versions of Kafka store no epochs for the partitions. They then have the member's.
fn decode_held(value: &mut Reader, member_epoch: i32) -> Result<Held, RecordError> {
    let topics: Vec<_> = value.array(|value| {
        let partitions = decode_partitions(value)?;
        let mut epochs = Vec::new();
        value.tags(|tag, field| {
            if tag == 0 {
                epochs = field.array(Reader::i32)?;
            }
            Ok(())
        })?;
        Ok(partitions.into_iter().zip(epochs.into_iter().chain(std::iter::repeat(member_epoch.max(0)))))
    })?;
    Ok(topics.into_iter().flatten().collect())
}

fn encode_resolution(resolution: &Resolution) -> Writer {
    let mut value = new_value();
    encode_names(&mut value, &resolution.topics).i64(resolution.version).i64(resolution.timestamp_ms).tags(&[]);
    value
}

fn decode_resolution(value: &mut Reader) -> Result<Resolution, RecordError> {
    let resolution = Resolution { topics: decode_names(value)?, version: value.i64()?, timestamp_ms: value.i64()? };
    value.skip_tags().map(|()| resolution)
}

fn encode_names<'a>(value: &'a mut Writer, names: &BTreeSet<String>) -> &'a mut Writer {
    value.array(names, |value, name| {
        value.string(name);
    })
}

fn decode_names(value: &mut Reader) -> Result<BTreeSet<String>, RecordError> {
    value.array(|value| value.string().map(str::to_owned))
}

fn encode_numbers(value: &mut Writer, numbers: Vec<i32>) -> &mut Writer {
    value.array(numbers, |value, number| {
        value.i32(number);
    })
}

fn decode_partitions(value: &mut Reader) -> Result<Vec<PartitionId>, RecordError> {
    let topic = TopicId(value.uuid()?);
    value.array(|value| Ok(PartitionId { topic, index: value.i32()? }))
}
