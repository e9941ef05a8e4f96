//! The subscriptions and assignments that consumers put in the opaque fields of the classic protocol.

use std::collections::BTreeSet;

use bytes::Bytes;
use ringmill_cluster::Image;
use ringmill_wire::PartitionId;

use super::Name;
use super::consumer::by_topic;
use crate::RecordError;
use crate::codec::{Reader, Writer};

/// The protocol type that has these formats.
pub(super) const CONSUMER_PROTOCOL_TYPE: &str = "consumer";

/// A later version only adds fields at the end, so it reads as this one.
const NEWEST_VERSION: i16 = 3;

/// What a consumer joins with.
pub(super) struct Subscription {
    pub topics: BTreeSet<String>,
    /// What it goes on reading meanwhile. An eager consumer has given everything up.
    pub owned: BTreeSet<PartitionId>,
    pub rack_id: Option<String>,
}

impl Subscription {
    pub fn decode(metadata: &[u8], image: &Image) -> Result<Self, RecordError> {
        let (version, mut reader) = open(metadata)?;
        let topics = reader.array(|reader| reader.string().map(str::to_owned))?;
        let _user_data = reader.nullable_bytes()?;
        let owned = if version >= 1 { decode_partitions(&mut reader, image)? } else { BTreeSet::new() };
        let _generation = if version >= 2 { reader.i32()? } else { -1 };
        let rack_id = if version >= 3 { reader.nullable_string()? } else { None };
        Ok(Self { topics, owned, rack_id: rack_id.filter(|rack| !rack.is_empty()).map(str::to_owned) })
    }
}

/// The topics that any of the subscriptions names, or `None` if one cannot be read.
pub(super) fn subscribed_topics<'a>(subscriptions: impl Iterator<Item = &'a [u8]>) -> Option<BTreeSet<Name>> {
    let mut topics = BTreeSet::new();
    for subscription in subscriptions {
        let mut reader = Reader::new(subscription, false);
        // Every version begins with the topics.
        let _version = reader.i16().ok()?;
        let read = reader.array::<(), ()>(|reader| {
            let topic = reader.string()?;
            if !topics.contains(topic) {
                topics.insert(Name::from(topic));
            }
            Ok(())
        });
        read.ok()?;
    }
    Some(topics)
}

/// What a leader has given a consumer.
#[derive(Default)]
pub(super) struct Assignment {
    pub partitions: BTreeSet<PartitionId>,
    /// The leader's assignor has more to say than which partitions.
    pub has_user_data: bool,
}

impl Assignment {
    /// A member that the leader left out has no bytes.
    pub fn decode(assignment: &[u8], image: &Image) -> Result<Self, RecordError> {
        if assignment.is_empty() {
            return Ok(Self::default());
        }
        let (_, mut reader) = open(assignment)?;
        let partitions = decode_partitions(&mut reader, image)?;
        Ok(Self { partitions, has_user_data: !reader.nullable_bytes()?.is_empty() })
    }
}

/// An assignment in the version of the member's subscription. Deleted topics have no name, and are left out.
pub(super) fn encode_assignment(
    subscription: &[u8],
    partitions: impl Iterator<Item = PartitionId>,
    image: &Image,
) -> Bytes {
    let version = open(subscription).map_or(0, |(version, _)| version.min(NEWEST_VERSION));
    let named = by_topic(partitions).into_iter().filter_map(|(id, indexes)| Some((image.topic_by_id(id)?, indexes)));
    let mut writer = Writer::value(version, false);
    writer.array(named.collect::<Vec<_>>(), |writer, (topic, indexes)| {
        writer.string(topic.name()).array(indexes, |writer, index| _ = writer.i32(index));
    });
    // There is no user data, and null bytes are written as a null array is.
    writer.null_array().finish()
}

fn open(bytes: &[u8]) -> Result<(i16, Reader<'_>), RecordError> {
    let mut reader = Reader::new(bytes, false);
    match reader.i16()? {
        ..0 => Err(RecordError("its version is negative".to_owned())),
        version => Ok((version, reader)),
    }
}

/// Those that do not exist are left out.
fn decode_partitions(reader: &mut Reader<'_>, image: &Image) -> Result<BTreeSet<PartitionId>, RecordError> {
    let mut partitions = BTreeSet::new();
    reader.array::<(), ()>(|reader| {
        let topic = image.topic(reader.string()?);
        reader.array::<(), ()>(|reader| {
            let index = reader.i32()?;
            let topic = topic.filter(|topic| topic.partition(index).is_some());
            partitions.extend(topic.map(|topic| PartitionId { topic: topic.id(), index }));
            Ok(())
        })
    })?;
    Ok(partitions)
}
