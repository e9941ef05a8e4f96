//! The series whose number grows with the topics, the groups and the partitions.

use ringmill_cluster::{Image, Partition};
use ringmill_shard::{GroupReport, OffsetReport, ReplicaReport, Traffic};
use ringmill_wire::PartitionId;
use rustc_hash::FxHashMap;

use super::text::{Family, Text};
use crate::http::source::Shards;

pub(super) fn write_traffic(text: &mut Text, image: &Image, shards: &Shards) {
    let named = |(id, traffic)| Some((image.topic_by_id(id)?.name(), traffic));
    let mut topics: Vec<_> = shards.traffic_by_topic().into_iter().filter_map(named).collect();
    topics.sort_unstable_by_key(|(name, _)| *name);
    let each = |mut family: Family, figure: fn(&Traffic) -> u64| {
        topics.iter().for_each(|(name, traffic)| family.series(&[("topic", name)], figure(traffic)));
    };
    let family = text.counter("ringmill_topic_produced_bytes_total", "Bytes that this node has appended as a leader.");
    each(family, |it| it.bytes_in);
    let family = text.counter("ringmill_topic_produced_records_total", "Records that it has appended as a leader.");
    each(family, |it| it.records_in);
    let family = text.counter("ringmill_topic_fetched_bytes_total", "Bytes that this node has given to consumers.");
    each(family, |it| it.bytes_out);
}

pub(super) fn write_groups(text: &mut Text, groups: &[GroupReport]) {
    let mut family = text.gauge("ringmill_group_members", "Members of a group that this node coordinates.");
    groups.iter().for_each(|group| family.series(&[("group", &group.id.as_str())], group.members));

    let mut family = text.gauge(
        "ringmill_group_lag",
        "Offsets from the commits of a group that this node coordinates to a topic's high watermarks.",
    );
    for group in groups {
        for offsets in group.offsets.chunk_by(|one, next| one.topic == next.topic) {
            if let Some(lag) = offsets.iter().filter_map(OffsetReport::lag).reduce(u64::saturating_add) {
                family.series(&[("group", &group.id.as_str()), ("topic", &&*offsets[0].topic)], lag);
            }
        }
    }
}

pub(super) fn write_partitions(
    text: &mut Text,
    image: &Image,
    partitions: &[(PartitionId, &Partition)],
    replicas: &FxHashMap<PartitionId, ReplicaReport>,
) {
    let held = partitions.iter().filter_map(|(id, partition)| {
        let replica = replicas.get(id)?;
        Some((image.topic_by_id(id.topic)?.name(), *partition, replica))
    });
    let held: Vec<_> = held.collect();
    let mut gauge = |name, help, figure: fn(&Partition, &ReplicaReport) -> i64| {
        let mut family = text.gauge(name, help);
        for (topic, partition, replica) in &held {
            family.series(&[("topic", topic), ("partition", &replica.id.index)], figure(partition, replica));
        }
    };
    gauge("ringmill_partition_start_offset", "The first offset of this node's replica.", |_, it| it.start.0);
    gauge("ringmill_partition_end_offset", "The end of this node's replica.", |_, it| it.end.0);
    gauge("ringmill_partition_high_watermark", "The end of what it knows is committed.", |_, it| it.high_watermark.0);
    gauge("ringmill_partition_size_bytes", "The size of this node's replica.", |_, it| it.size_bytes as i64);
    gauge("ringmill_partition_leader", "The leader's node id, or -1. Take the max.", |it, _| it.leader.0.into());
    gauge("ringmill_partition_replicas", "Assigned replicas. Take the max.", |it, _| it.replicas.len() as i64);
    gauge("ringmill_partition_in_sync_replicas", "The size of the ISR. Take the max.", |it, _| it.isr.len() as i64);
}

pub(super) fn write_partition_lag(text: &mut Text, groups: &[GroupReport], topic: Option<&str>) {
    let mut gauge = |name, help, figure: fn(&OffsetReport) -> Option<u64>| {
        let mut family = text.gauge(name, help);
        for group in groups {
            let offsets = group.offsets.iter().filter(|offset| topic.is_none_or(|topic| *topic == *offset.topic));
            for (offset, value) in offsets.filter_map(|offset| Some((offset, figure(offset)?))) {
                let (group, topic) = (group.id.as_str(), &*offset.topic);
                family.series(&[("group", &group), ("topic", &topic), ("partition", &offset.partition)], value);
            }
        }
    };
    let committed = |offset: &OffsetReport| offset.committed.0.try_into().ok();
    gauge("ringmill_group_partition_committed_offset", "What a group has committed.", committed);
    gauge("ringmill_group_partition_lag", "Offsets from a group's commit to the high watermark.", OffsetReport::lag);
}
