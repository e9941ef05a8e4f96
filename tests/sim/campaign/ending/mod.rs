//! Once the faults are over, every client must succeed, every ISR must fill, and every replica must be the same.

mod copies;
mod quiet;

use std::time::Duration;

use ringmill_cluster::Topic;
use ringmill_log::directory::{self, Kind};
use ringmill_wire::{BrokerId, PartitionId};

pub use self::copies::segments;
use super::history::{Fate, Finding, check_all, check_outputs, within};
use super::invariants::Ledger;
use super::moments::State;
use super::run::Run;
use super::workload::{Clients, MARKER_CONFIG};
use crate::harness::{Broker, millis, secs};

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
    quiet::demand_quiet(run).await;
    demand(run, "every replica to be in sync", || is_settled(run)).await;
    let subjects = run.subjects.borrow().clone();
    for subject in subjects.iter().filter(|subject| !subject.is_deleted.get()) {
        copies::read_replicas(run, subject).await;
    }
    read_offsets(run).await;
    demand(run, "every replica to stay in sync", || is_settled(run)).await;

    for node in run.cluster.brokers() {
        demand(run, &format!("node {} to hold only its own", node.id), || holds_only_its_own(run, node)).await;
    }

    let image = run.cluster.image();
    stop_all(run).await;
    image.topics().for_each(|topic| copies::compare_disks(run, topic));
    if run.is_lossless() {
        check_histories(run);
    }
    let marker = image.topic(&run.plan.topics[0].name).unwrap().configs().get(MARKER_CONFIG);
    run.config_changes.borrow_mut().read(marker.map(|marker| marker.parse().unwrap()), run.tick(), run.tick());
    judge(within("a topic's config", run.config_changes.borrow().check()));
    run.acl_changes.borrow_mut().iter_mut().for_each(|acl| judge(within("an ACL", acl.check(run, image.acls()))));
}

/// One that is still unstable is left to the group's history.
async fn read_offsets(run: &Run) {
    let mut client = run.cluster.client();
    let worked_on = (0..run.plan.topics[0].partitions).filter(|_| run.plan.group.is_some());
    for (group, partition) in worked_on.map(|index| (&run.workers, index)).chain([(&run.readers, 0)]) {
        let (deadline, unstable) = (run.world.rt.now() + PATIENCE, || group.history.borrow().unstable_reads.len());
        let before = unstable();
        while group.try_read(run, &mut client, partition, true).await.is_none() && unstable() == before {
            assert!(run.world.rt.now() < deadline, "the offsets of {} cannot be read", group.name);
            run.world.sleep(millis(50)).await;
        }
    }
}

fn check_histories(run: &Run) {
    let (subjects, transactions) = (run.subjects.borrow(), run.transactions.borrow());
    let borrowed: Vec<_> = subjects.iter().map(|subject| subject.history.borrow()).collect();
    let partitions: Vec<_> = borrowed.iter().map(|history| &**history).collect();
    let (readers, workers) = (run.readers.history.borrow(), run.workers.history.borrow());
    let fates = judge(check_all(&partitions, &[&readers, &workers], &transactions));
    if run.plan.group.as_ref().is_some_and(|group| group.has_output) {
        let (output, inputs) = partitions.split_last().unwrap();
        judge(check_outputs(inputs, &workers, output));
    }

    let mut refused = transactions.refusals.iter().filter(|refusal| refusal.transaction.is_some());
    let reached = [
        (State::CommittedUnbeknown, refused.any(|refusal| fates.of(refusal.transaction) == Fate::Committed)),
        (
            State::TombstoneRemoved,
            partitions.iter().any(|it| {
                it.has_removed(|sent| sent.record.value.is_none() && fates.of(sent.transaction) == Fate::Committed)
            }),
        ),
        (
            State::AbortedRecordRemoved,
            partitions.iter().any(|it| it.has_removed(|sent| fates.of(sent.transaction) == Fate::Aborted)),
        ),
        (State::MarkerRemoved, partitions.iter().any(|it| it.has_removed_marker())),
    ];
    reached.into_iter().filter(|(_, is_so)| *is_so).for_each(|(state, _)| run.moments.note(state, BrokerId::NONE));
}

fn judge<T>(finding: Finding<T>) -> T {
    finding.unwrap_or_else(|(anomaly, detail)| panic!("{anomaly:?}: {detail}"))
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
            && partition.reassignment.is_none()
            && partition.heir.is_none()
            && partition.replicas.iter().all(|node| marks(node) == wanted && has_started(node))
    };
    image.deleted_topics().len() == 0
        && image.topics().flat_map(partition_ids).all(|id| run.invariants.ledger(id, is_in_sync))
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

/// Whether a node has a directory for each of its replicas, and nothing else that could be taken for a partition.
fn holds_only_its_own(run: &Run, node: &Broker) -> bool {
    let image = run.cluster.image();
    let own = image.partitions().filter(|(_, partition)| partition.replicas.contains(&node.id));
    let mut own: Vec<_> =
        own.map(|(id, _)| directory::name(image.topic_by_id(id.topic).unwrap().name(), id.index)).collect();
    let names = node.paths("").into_iter().map(|path| path.file_name().unwrap().to_string_lossy().into_owned());
    let mut held: Vec<_> =
        names.filter(|name| matches!(directory::kind(name), Kind::Partition { .. } | Kind::Future)).collect();
    own.sort_unstable();
    held.sort_unstable();
    own == held
}
