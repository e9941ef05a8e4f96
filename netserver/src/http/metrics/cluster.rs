//! What the controller's thread knows: the cluster's state, its own work, and the disks.

use ringmill_observe::EventKind;
use ringmill_shard::{ClusterReport, DiskReport};
use ringmill_wire::BrokerId;

use super::text::{Family, Text};
use crate::http::census::Census;
use crate::http::latest::Answer;

pub(super) fn write_state(text: &mut Text, census: &Census) {
    let Census { image, all, .. } = census;
    for (name, what, count) in [
        ("ringmill_cluster_brokers", "Registered brokers", image.brokers().len() as u64),
        ("ringmill_cluster_brokers_down", "Registered brokers that are fenced", census.brokers_down() as u64),
        ("ringmill_cluster_topics", "Topics", image.topics().len() as u64),
        ("ringmill_cluster_partitions", "Partitions", all.partitions),
        ("ringmill_cluster_under_replicated_partitions", "Partitions whose ISR lacks a replica", all.under_replicated),
        ("ringmill_cluster_under_min_isr_partitions", "Partitions that refuse acks=all", all.under_min_isr),
        ("ringmill_cluster_offline_partitions", "Partitions with no leader", all.offline),
    ] {
        text.gauge(name, &format!("{what}, in the whole cluster. Take the max over nodes.")).is(count);
    }
}

pub(super) fn write_controller(text: &mut Text, node: BrokerId, answer: &Answer<ClusterReport>) {
    let ClusterReport { controller, is_in_contact, counters, usage, decided, .. } = &*answer.value;
    text.gauge(
        "ringmill_controller_active",
        "1 if this node is the active controller. The sum over nodes should be 1.",
    )
    .is(*controller == Some(node) && *is_in_contact && !answer.is_stale);
    text.gauge("ringmill_controller_in_contact", "1 if this node hears from a controller.").is(*is_in_contact);
    text.gauge(
        "ringmill_controller_stale",
        "1 if the controller thread did not answer, and its last figures stand in.",
    )
    .is(answer.is_stale);
    text.counter("ringmill_controller_busy_seconds_total", "Time in which this node's controller thread had work.")
        .is(usage.busy.as_secs_f64());
    text.counter(
        "ringmill_controller_stall_seconds_total",
        "The length of the stalls of this node's controller thread.",
    )
    .is(counters.events(EventKind::Stall).sum_seconds());
    text.histogram("ringmill_controller_fsync_duration_seconds", "Syncs of this node's metadata log.")
        .buckets(&[], counters.events(EventKind::Flush));
    for (name, what, count) in [
        ("ringmill_controller_elections_total", "Elections of a controller", decided.controller_elections),
        ("ringmill_leader_elections_total", "Elections of a partition's leader", decided.elections),
        ("ringmill_unclean_leader_elections_total", "Elections that may have lost records", decided.unclean_elections),
        ("ringmill_isr_shrinks_total", "Times that an ISR lost a member", decided.isr_shrinks),
        ("ringmill_isr_expands_total", "Times that an ISR gained a member", decided.isr_expands),
    ] {
        text.counter(name, &format!("{what}, with this node as the controller. Sum over nodes.")).is(count);
    }
}

pub(super) fn write_disks(text: &mut Text, disks: &[DiskReport]) {
    let each = |mut family: Family, figure: fn(&DiskReport) -> Option<u64>| {
        for (disk, value) in disks.iter().filter_map(|disk| Some((disk, figure(disk)?))) {
            family.series(&[("directory", &&*disk.path.to_string_lossy())], value);
        }
    };
    let family = text.gauge("ringmill_disk_offline", "1 if a data directory of this node has failed.");
    each(family, |disk| Some((!disk.is_online).into()));
    let family = text.gauge("ringmill_disk_size_bytes", "The size of the file system of a data directory.");
    each(family, |disk| disk.space.as_ref().map(|space| space.total_bytes));
    let family = text.gauge("ringmill_disk_free_bytes", "What the node can still fill of that file system.");
    each(family, |disk| disk.space.as_ref().map(|space| space.usable_bytes));
}
