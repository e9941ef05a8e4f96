//! Each partition at the end, as its replicas serve it and as they have it on disk.

use std::path::{Path, PathBuf};

use ringmill_cluster::Topic;
use ringmill_net::client::requests;
use ringmill_wire::batch::batches;
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{BrokerId, Offset, PartitionId};

use super::{judge, partition_ids};
use crate::campaign::history::{FinalCopy, check_alike, within};
use crate::campaign::moments::State;
use crate::campaign::run::{Run, Subject};
use crate::harness::{Broker, ClusterClient, Reading, checked, millis};

/// Each replica has an index of aborted transactions of its own. With no transactions, the leader will do.
pub(super) async fn read_replicas(run: &Run, subject: &Subject) {
    let (metadata, mut client) = (run.invariants.ledger(subject.id, |it| it.metadata().clone()), run.cluster.client());
    'nodes: for node in if run.plan.has_transactions() { metadata.replicas } else { vec![metadata.leader] } {
        // Retention may overtake the reading, and a follower may not know yet that it is in sync.
        for _ in 0..10 {
            if let Some(copy) = try_read(run, subject, node, &mut client).await {
                subject.history.borrow_mut().copies.push(copy);
                continue 'nodes;
            }
            run.world.sleep(millis(50)).await;
        }
        panic!("{}-{} cannot be read on node {node}", subject.topic.name, subject.id.index);
    }
}

async fn try_read(run: &Run, subject: &Subject, node: BrokerId, client: &mut ClusterClient) -> Option<FinalCopy> {
    let (mut position, mut reading) = (start_of(run, subject.id, node), Reading::default());
    loop {
        let request = requests::fetch(&subject.topic, [(subject.id.index, position)]).with_isolation_level(1);
        let answer = client.call(node, &request).await?.responses.remove(0).partitions.remove(0);
        checked(answer.error_code).ok()?;
        let (next, stable) = (reading.add_fetched(&answer, position), Offset(answer.last_stable_offset));
        // An unclean election can lose a marker, and so reopen a transaction before which compaction has left a gap.
        let is_at_a_gap = next == position && stable.0 < answer.high_watermark && !run.is_lossless();
        if next >= stable || is_at_a_gap {
            let (holder, start) = (format!("node {node}, as served,"), Offset(answer.log_start_offset));
            reading.trim(start);
            let unstable_from = (stable.0 < answer.high_watermark).then_some(stable);
            return Some(FinalCopy { holder, start, reading, unstable_from });
        }
        assert!(next > position, "node {node} gives no batch at {position}, below its stable offset {stable}");
        position = next;
    }
}

fn start_of(run: &Run, id: PartitionId, node: BrokerId) -> Offset {
    run.invariants.ledger(id, |ledger| ledger.view(node).unwrap().start)
}

/// The segments in a partition's directory, oldest first.
pub fn segments(node: &Broker, dir: &Path) -> Vec<PathBuf> {
    let entries = node.machine.host().disk().list(dir).unwrap_or_default();
    let mut paths: Vec<_> = entries.into_iter().map(|entry| dir.join(entry.name)).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    paths.sort();
    paths
}

/// Replicas roll and compact when they please, so only those of an uncompacted log have the same bytes.
pub(super) fn compare_disks(run: &Run, topic: &Topic) {
    for (id, (index, partition)) in partition_ids(topic).zip(topic.partitions()) {
        let (name, subjects) = (format!("{}-{index}", topic.name()), run.subjects.borrow());
        let subject = subjects.iter().find(|subject| subject.id == id);
        let is_compacted =
            subject.map_or(!run.plan.coordinator_configs.is_empty(), |it| it.history.borrow().is_compacted);
        let shared_start = partition.replicas.iter().map(|node| start_of(run, id, *node)).max().unwrap();
        let (mut first, mut copies) = (None, Vec::new());
        for node in partition.replicas.iter().map(|id| run.cluster.node(*id)) {
            let (disk, dir) = (node.machine.host().disk(), node.find(&name).unwrap());
            let log: Vec<_> =
                segments(node, &dir).iter().flat_map(|path| disk.read_file(path).unwrap().unwrap()).collect();
            let start = start_of(run, id, node.id);
            let (reading, unstable_from) = Reading::of_segments(&log, start);
            copies.push(FinalCopy { holder: format!("node {}", node.id), start, reading, unstable_from });
            if !is_compacted {
                let own = batches_from(&log, shared_start);
                let (other, theirs) = first.get_or_insert_with(|| (node.id, own.clone()));
                assert!(own == *theirs, "{name} has other batches on node {} than on node {other}", node.id);
            }
        }
        match subject {
            Some(subject) => subject.history.borrow_mut().copies.extend(copies),
            None if run.is_lossless() => compare_coordinator_logs(run, topic, &copies),
            None => {}
        }
    }
}

fn compare_coordinator_logs(run: &Run, topic: &Topic, copies: &[FinalCopy]) {
    judge(within(topic.name(), check_alike(copies)));
    let has_gap = |FinalCopy { reading, .. }: &FinalCopy| {
        reading
            .records
            .last()
            .is_some_and(|last| last.offset.0 as usize >= reading.records.len() + reading.markers.len())
    };
    if copies.iter().any(has_gap) {
        let is_offsets = topic.name() == CONSUMER_OFFSETS;
        let state = if is_offsets { State::OffsetsLogCompacted } else { State::TransactionsLogCompacted };
        run.moments.note(state, BrokerId::NONE);
    }
}

fn batches_from(log: &[u8], start: Offset) -> Vec<u8> {
    let kept = batches(log).map(Result::unwrap).filter(|batch| batch.header.last_offset() >= start);
    kept.flat_map(|batch| batch.bytes).copied().collect()
}
