//! Once the faults are over, every client must succeed, every ISR must fill, and every replica must be the same.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ringmill_cluster::Topic;
use ringmill_net::client::unpack;
use ringmill_wire::batch::batches;
use ringmill_wire::{BrokerId, Offset, PartitionId};

use super::history::{FinalCopy, Finding};
use super::invariants::Ledger;
use super::moments::State;
use super::run::{Run, Subject};
use super::workload::{Clients, MARKER_CONFIG};
use crate::harness::{Broker, DATA_DIR, secs};

/// For each step. A node that has hung several times stays away for a while.
const PATIENCE: Duration = secs(30);

pub async fn heal_and_check(run: &Run, clients: Clients) {
    tracing::info!("the faults are over");
    run.is_healed.set(true);
    run.stirred.notify();
    for node in run.cluster.nodes() {
        demand(run, &format!("node {} to be ready", node.id), || node.is_ready() || !node.is_running()).await;
        assert!(node.is_running(), "node {} has ended by itself: {:?}", node.id, node.take_outcome());
    }
    for (name, task) in &clients {
        demand(run, &format!("{name} to succeed"), || task.is_finished()).await;
    }
    // Requests that were given up on may still be on their way.
    run.cluster.nodes().for_each(|node| run.world.sim.reset_connections(&run.world.clients, &node.machine));
    demand(run, "every replica to be in sync", || is_settled(run)).await;
    let subjects = run.subjects.borrow().clone();
    for subject in subjects.iter().filter(|subject| !subject.is_deleted.get()) {
        read_from_leader(run, subject).await;
    }
    demand(run, "every replica to stay in sync", || is_settled(run)).await;

    let image = run.cluster.image();
    stop_all(run).await;
    image.topics().for_each(|topic| compare_disks(run, topic));
    run.cluster.brokers().for_each(|node| check_directories(run, node));
    if run.is_lossless() {
        subjects.iter().for_each(|subject| judge(&subject.topic.name, subject.history.borrow().check()));
        judge("the group's offset", run.commits.borrow().check());
    }
    let marker = image.topic(&run.plan.topics[0].name).unwrap().configs().get(MARKER_CONFIG);
    run.config_changes.borrow_mut().read(marker.map(|marker| marker.parse().unwrap()), run.tick(), run.tick());
    judge("a topic's config", run.config_changes.borrow().check());
    if subjects.iter().any(|subject| subject.history.borrow().has_removed_tombstone()) {
        run.moments.note(State::TombstoneRemoved, BrokerId::NONE);
    }
}

fn judge(what: &str, finding: Finding) {
    finding.unwrap_or_else(|(anomaly, detail)| panic!("{what}: {anomaly:?}: {detail}"));
}

async fn demand(run: &Run, what: &str, condition: impl FnMut() -> bool) {
    if !run.happens(PATIENCE, condition).await {
        let image = run.cluster.image();
        let brokers = image.brokers().map(|broker| format!("broker {} is {:?}", broker.id, broker.state));
        let describe = |id| format!("{id:?}\n{}", run.invariants.ledger(id, Ledger::describe));
        let state: Vec<_> = brokers.chain(image.topics().flat_map(partition_ids).map(describe)).collect();
        panic!("waited {PATIENCE:?} after the last fault for {what}\n{}", state.join("\n"));
    }
}

fn partition_ids(topic: &Topic) -> impl Iterator<Item = PartitionId> {
    (0..topic.partition_count()).map(|index| PartitionId { topic: topic.id(), index })
}

fn is_settled(run: &Run) -> bool {
    let image = run.cluster.image();
    let is_in_sync = |ledger: &Ledger| {
        let partition = ledger.metadata();
        let marks = |node: &BrokerId| ledger.view(*node).map(|view| (view.leader_epoch, view.high_watermark, view.end));
        let Some(leader) = ledger.view(partition.leader) else { return false };
        let has_started = |node: &BrokerId| ledger.view(*node).is_some_and(|view| view.start >= leader.start);
        let wanted = Some((partition.leader_epoch, leader.end, leader.end));
        partition.isr.len() == partition.replicas.len()
            && partition.replicas.iter().all(|node| marks(node) == wanted && has_started(node))
    };
    image.deleted_topics().len() == 0
        && image.topics().flat_map(partition_ids).all(|id| run.invariants.ledger(id, is_in_sync))
}

async fn read_from_leader(run: &Run, subject: &Subject) {
    let (topic, index, mut client) = (&subject.topic, subject.id.index, run.cluster.client());
    // Retention may overtake the reading.
    for _ in 0..5 {
        let read = client.at_leader(topic, index, async |client| {
            let records = client.read_partition(topic, index).await?;
            Ok((client.start_offset(topic, index).await?, records))
        });
        if let Ok((start, mut records)) = read.await {
            records.retain(|record| record.offset >= start);
            return subject.history.borrow_mut().copies.push(FinalCopy { holder: "the leader".into(), start, records });
        }
    }
    panic!("{}-{index} cannot be read", topic.name);
}

async fn stop_all(run: &Run) {
    run.cluster.nodes().for_each(|node| _ = node.ask_to_stop());
    for node in run.cluster.nodes() {
        demand(run, &format!("node {} to stop", node.id), || !node.is_running()).await;
        node.take_outcome().unwrap().unwrap_or_else(|error| panic!("node {} did not stop cleanly: {error}", node.id));
        if let Some(path) = node.machine.changed_after_sending() {
            panic!("node {} changed bytes of {} that it had served", node.id, path.display());
        }
    }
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
fn compare_disks(run: &Run, topic: &Topic) {
    for (id, (index, partition)) in partition_ids(topic).zip(topic.partitions()) {
        let (name, subjects) = (format!("{}-{index}", topic.name()), run.subjects.borrow());
        let subject = subjects.iter().find(|subject| subject.id == id);
        let start_of = |node| run.invariants.ledger(id, |ledger| ledger.view(node).unwrap().start);
        let shared_start = partition.replicas.iter().copied().map(start_of).max().unwrap();
        let mut first = None;
        for node in partition.replicas.iter().map(|id| run.cluster.node(*id)) {
            let (disk, dir) = (node.machine.host().disk(), Path::new(DATA_DIR).join(&name));
            let log: Vec<_> =
                segments(node, &dir).iter().flat_map(|path| disk.read_file(path).unwrap().unwrap()).collect();
            let mut copy =
                FinalCopy { holder: format!("node {}", node.id), start: start_of(node.id), records: Vec::new() };
            unpack(&log, copy.start, &mut copy.records).unwrap();
            subject.iter().for_each(|subject| subject.history.borrow_mut().copies.push(copy.clone()));

            if subject.is_none_or(|subject| !subject.history.borrow().is_compacted) {
                let own = batches_from(&log, shared_start);
                let (other, theirs) = first.get_or_insert_with(|| (node.id, own.clone()));
                assert!(own == *theirs, "{name} has other batches on node {} than on node {other}", node.id);
            }
        }
    }
}

fn batches_from(log: &[u8], start: Offset) -> Vec<u8> {
    let kept = batches(log).map(Result::unwrap).filter(|batch| batch.header.last_offset() >= start);
    kept.flat_map(|batch| batch.bytes).copied().collect()
}

/// A deleted topic leaves nothing that could be taken for a partition.
fn check_directories(run: &Run, node: &Broker) {
    let image = run.cluster.image();
    for entry in node.machine.host().disk().list(Path::new(DATA_DIR)).unwrap() {
        let name = entry.name.to_string_lossy();
        let Some((topic, Ok(index))) = name.rsplit_once('-').map(|(topic, index)| (topic, index.parse())) else {
            continue;
        };
        let partition = image.topic(topic).and_then(|topic| topic.partition(index));
        assert!(
            partition.is_some_and(|partition| partition.replicas.contains(&node.id)),
            "node {} keeps {name}",
            node.id
        );
    }
}
