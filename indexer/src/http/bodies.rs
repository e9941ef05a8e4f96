//! The small bodies of `handoff` and `resetOffsets`.

use crate::spec::SpecError;
use crate::spec::json::{Field, read_document};
use crate::supervisor::NewOffset;

pub(super) fn task_groups(body: &[u8]) -> Result<Vec<usize>, SpecError> {
    let document = read_document(body)?;
    let mut object = Field::root(&document).object()?;
    let ids = object.required("taskGroupIds")?;
    object.finish()?;
    if ids.is_empty() {
        return Err(ids.error("must name a task group, as in [0]"));
    }
    ids.list()?.iter().map(|id| Ok(id.integer(0..=i32::MAX.into())? as usize)).collect()
}

/// `stream` is the supervisor's topic or pattern.
pub(super) fn new_offsets(body: &[u8], stream: &str) -> Result<Vec<NewOffset>, SpecError> {
    let document = read_document(body)?;
    let mut object = Field::root(&document).object()?;
    object.read("type", |kind| kind.choice(&[("kafka", ())]))?;
    let mut partitions = object.required("partitions")?.object()?;
    object.finish()?;
    partitions.read("type", |kind| kind.choice(&[("end", ())]))?;
    let named = partitions.read("stream", Field::text)?.or(partitions.read("topic", Field::text)?);
    let map = partitions.optional("partitionOffsetMap").or(partitions.optional("partitionSequenceNumberMap"));
    let map = map.ok_or_else(|| partitions.missing("partitionOffsetMap"))?;
    partitions.finish()?;

    let read = |(key, offset): (&str, Field)| {
        let (topic, partition) = key.rsplit_once(':').unwrap_or((named.unwrap_or(stream), key));
        let partition = partition.trim().parse().map_err(|_| offset.error("write the key as 0, or as topic:0"))?;
        Ok(NewOffset {
            topic: topic.trim().into(),
            partition,
            offset: offset.integer(0..=i64::MAX)?,
            field: offset.path,
        })
    };
    let offsets = map.object()?.entries().map(read).collect::<Result<Vec<_>, SpecError>>()?;
    if offsets.is_empty() { Err(map.error("must name a partition, as in {\"0\": 100}")) } else { Ok(offsets) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_belongs_to_the_topic_in_its_key_or_else_to_the_stream() {
        let body = br#"{"type":"kafka","partitions":{"type":"end","stream":"a","partitionOffsetMap":{"0":5,"b:2":7}}}"#;
        let offsets = new_offsets(body, "a|b").unwrap();
        let read: Vec<_> = offsets.iter().map(|new| (new.topic.as_str(), new.partition, new.offset)).collect();
        assert_eq!(read, [("a", 0, 5), ("b", 2, 7)]);
    }

    #[test]
    fn a_wrong_body_names_its_field() {
        let negative = new_offsets(br#"{"partitions":{"partitionOffsetMap":{"0":-1}}}"#, "a");
        assert_eq!(negative.unwrap_err().field, "partitions.partitionOffsetMap.0");
        assert_eq!(task_groups(br#"{"taskGroupIds":[]}"#).unwrap_err().field, "taskGroupIds");
    }
}
