//! The shards' work: bytes by path, the logs' events, and each one's load.

use ringmill_observe::{Counters, EventKind};
use ringmill_shard::ShardReport;

use super::text::{Family, Text, Value};
use crate::http::source::Shards;

pub(super) fn write_sums(text: &mut Text, shards: &Shards, counters: &Counters) {
    let sum = |figure: fn(&ShardReport) -> u64| shards.reports().map(figure).sum::<u64>();
    text.counter("ringmill_produced_bytes_total", "Bytes of batches that this node has appended as a leader.")
        .is(sum(|it| it.traffic.bytes_in));
    text.counter("ringmill_produced_records_total", "Records that this node has appended as a leader.")
        .is(sum(|it| it.traffic.records_in));
    text.counter("ringmill_fetched_bytes_total", "Bytes of batches that this node has given to consumers.")
        .is(sum(|it| it.traffic.bytes_out));

    let mut family = text.counter("ringmill_append_bytes_total", "Bytes written to this node's logs, by append path.");
    family.series(&[("path", &"inline")], sum(|it| it.usage.inline_bytes));
    family.series(&[("path", &"ring")], sum(|it| it.usage.ring_bytes));
    let mut family = text.counter("ringmill_send_bytes_total", "Bytes sent from this node's logs, by send path.");
    family.series(&[("path", &"copy")], sum(|it| it.usage.copied_bytes));
    family.series(&[("path", &"sendfile")], sum(|it| it.usage.sendfile_bytes));
    family.series(&[("path", &"splice")], sum(|it| it.usage.splice_bytes));
    let mut family = text.counter(
        "ringmill_routed_bytes_total",
        "Bytes that clients wrote or read, by whether the partition was on their connection's shard.",
    );
    family.series(&[("route", &"local")], counters.local_bytes);
    family.series(&[("route", &"crossing")], counters.crossing_bytes);

    text.counter("ringmill_cold_reads_total", "Reads that went to a helper thread, to wait for the disk.")
        .is(sum(|it| it.usage.cold_reads));
    text.counter("ringmill_cold_read_seconds_total", "Time spent waiting for cold reads.")
        .is(sum(|it| it.usage.cold_time.as_micros() as u64) as f64 / 1e6);
    for (name, help, kind) in [
        ("ringmill_fsync_duration_seconds", "Syncs of this node's partitions.", EventKind::Flush),
        ("ringmill_roll_duration_seconds", "Rolls of this node's logs to a new segment.", EventKind::Roll),
        ("ringmill_compaction_duration_seconds", "Compactions of this node's logs.", EventKind::Compaction),
    ] {
        text.histogram(name, help).buckets(&[], counters.events(kind));
    }
}

pub(super) fn write_each(text: &mut Text, shards: &Shards) {
    let family = text.counter("ringmill_shard_busy_seconds_total", "Time in which a shard had work. Spinning is not.");
    each(family, shards, |it| it.usage.busy.as_secs_f64());
    let family = text.counter("ringmill_shard_stalls_total", "Times that a shard did not look for work for 5 ms.");
    each(family, shards, |it| it.counters.events(EventKind::Stall).count());
    let family = text.counter("ringmill_shard_stall_seconds_total", "The length of a shard's stalls.");
    each(family, shards, |it| it.counters.events(EventKind::Stall).sum_seconds());
    let family = text.counter("ringmill_shard_requests_total", "Requests of a shard's connections.");
    each(family, shards, |it| it.counters.apis().map(|api| api.latency.count()).sum::<u64>());
    let family = text.gauge("ringmill_shard_connections", "Clients' connections on a shard of this node.");
    each(family, shards, |it| it.counters.connections);
    each(text.gauge("ringmill_shard_partitions", "Replicas on a shard of this node."), shards, |it| it.replicas);
    each(text.gauge("ringmill_shard_leaders", "Partitions that a shard of this node leads."), shards, |it| it.leaders);

    let mut family = text.gauge("ringmill_shard_stale", "1 if a shard did not answer, and its last figures stand in.");
    for (shard, answer) in shards.0.iter().enumerate() {
        family.series(&[("shard", &shard)], answer.as_ref().is_none_or(|answer| answer.is_stale));
    }
}

fn each<V: Value>(mut family: Family, shards: &Shards, figure: fn(&ShardReport) -> V) {
    shards.reports().for_each(|report| family.series(&[("shard", &report.id.0)], figure(report)));
}
