//! The flat form of "topics, each with its partitions", which Produce and Fetch share both ways.
//!
//! All of a message's partitions lie in one list, and a topic is a range of it. So a request costs one allocation,
//! a partition is known by one index all the way to its answer, and a response can reuse its request's topics.

use std::ops::Range;

use bytes::{Buf, BufMut};
use smallvec::SmallVec;

use crate::reader::Reader;
use crate::writer::Writer;
use crate::{DecodeError, EncodeError, TopicId, TopicRef};

/// From this version on, both Produce and Fetch name topics by id.
const FIRST_VERSION_WITH_IDS: i16 = 13;

/// A topic, and where its partitions are in the message's one list of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicRange {
    /// The topic. A request may name one more than once.
    pub topic: TopicRef,
    /// Its partitions, as indexes into the list.
    pub partitions: Range<usize>,
}

/// A request's topics. Most requests have one, which takes no allocation.
pub type TopicRanges = SmallVec<[TopicRange; 1]>;

#[inline]
pub(crate) fn read<B: Buf, P>(
    reader: &mut Reader<B>,
    version: i16,
    mut read_partition: impl FnMut(&mut Reader<B>) -> Result<P, DecodeError>,
) -> Result<(TopicRanges, Vec<P>), DecodeError> {
    let topic_count = reader.count("topics")?;
    let (mut topics, mut partitions) = (TopicRanges::with_capacity(topic_count), Vec::new());
    for _ in 0..topic_count {
        let topic = if version >= FIRST_VERSION_WITH_IDS {
            TopicRef::Id(TopicId(reader.uuid("topic_id")?))
        } else {
            TopicRef::Name(reader.string("topic")?)
        };
        let (start, count) = (partitions.len(), reader.count("partitions")?);
        partitions.reserve(count);
        for _ in 0..count {
            partitions.push(read_partition(reader)?);
        }
        reader.skip_tagged_fields()?;
        topics.push(TopicRange { topic, partitions: start..partitions.len() });
    }
    Ok((topics, partitions))
}

/// `write_partition` is given each partition's index in the list.
#[inline]
pub(crate) fn write(
    writer: &mut Writer<'_>,
    version: i16,
    topics: &[TopicRange],
    mut write_partition: impl FnMut(&mut Writer<'_>, usize),
) -> Result<(), EncodeError> {
    writer.length(topics.len());
    for TopicRange { topic, partitions } in topics {
        match (topic, version >= FIRST_VERSION_WITH_IDS) {
            (TopicRef::Name(name), false) => writer.string(name),
            (TopicRef::Id(id), true) => writer.out.put_slice(id.0.as_bytes()),
            _ => return Err(EncodeError::TopicForm(version)),
        }
        writer.length(partitions.len());
        partitions.clone().for_each(|index| write_partition(writer, index));
        writer.tag_count(0);
    }
    Ok(())
}
