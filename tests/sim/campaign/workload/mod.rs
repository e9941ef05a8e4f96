//! The clients. Each goes on until the cluster has healed, and then has to succeed once more.

mod admin;
mod consumer;
mod lookups;
mod member;
mod mover;
mod offsets;
mod producer;
mod seat;
mod transactor;
mod writer;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use ringmill_net::client::Topic;
use ringmill_wire::topic::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use ringmill_wire::{BrokerId, ErrorCode, PartitionId};

pub use self::admin::{AclHistory, MARKER_CONFIG};
pub use self::offsets::Group;
pub use self::transactor::transactional_id;
use super::history::PartitionHistory;
use super::moments::{Moment, State};
use super::plan::Kind;
use super::run::{Run, Subject};
use crate::harness::{ClusterClient, Target, Task, is_retriable};

/// Each client's description, and its task.
pub type Clients = Vec<(String, Task<()>)>;

pub async fn start(run: &Rc<Run>) -> Clients {
    let mut clients = Clients::new();
    for plan in &run.plan.topics {
        let topic = admin::create(run, &mut run.cluster.client(), plan).await;
        clients.extend(set_to_work(run, &topic, plan.kind, plan.partitions));
    }
    create_coordinator_topic(run, CONSUMER_OFFSETS, Target::Coordinator("any")).await;
    if run.plan.has_transactions() {
        create_coordinator_topic(run, TRANSACTION_STATE, Target::TransactionCoordinator("any")).await;
    }
    let mut add = |role: &str, task| clients.push((role.to_owned(), task));
    add("the committer", run.world.spawn(offsets::commit(run.clone())));
    add("the reader of commits", run.world.spawn(offsets::read(run.clone())));
    add("the admin", run.world.spawn(admin::administer(run.clone())));
    if run.plan.has_moves {
        add("the mover", run.world.spawn(mover::move_replicas(run.clone())));
    }
    for id in &run.plan.writers {
        add("a transactional producer", run.world.spawn(writer::write(run.clone(), *id)));
    }
    for id in run.plan.group.iter().flat_map(|group| &group.members) {
        add("a member of the group", run.world.spawn(member::work(run.clone(), *id)));
    }
    clients
}

/// Before the faults, while every broker is there to hold it.
async fn create_coordinator_topic(run: &Run, name: &str, target: Target<'_>) {
    let mut client = run.cluster.client();
    client.retry(target, async |_| Ok(())).await.unwrap();
    let configs: Vec<_> = run.plan.coordinator_configs.iter().map(|(key, value)| (*key, value.as_str())).collect();
    if !configs.is_empty() {
        assert_eq!(client.try_set_topic_configs(name, &configs).await, Some(Ok(())));
    }
}

fn set_to_work(run: &Rc<Run>, topic: &Topic, kind: Kind, partitions: i32) -> Clients {
    let mut clients = Clients::new();
    for index in 0..partitions {
        let (is_compacted, expires) = (kind == Kind::Compacted, kind == Kind::Expiring);
        let name = format!("{}-{index}", topic.name);
        let history = RefCell::new(PartitionHistory { name, is_compacted, expires, ..PartitionHistory::default() });
        let id = PartitionId { topic: topic.id, index };
        let subject = Rc::new(Subject { topic: topic.clone(), id, kind, history, is_deleted: Cell::new(false) });
        run.subjects.borrow_mut().push(subject.clone());

        let visitor = || Visitor::new(run, subject.clone());
        let mut add = |role, task| clients.push((format!("the {role} of {}-{index}", topic.name), task));
        add("consumer", run.world.spawn(consumer::consume(visitor())));
        if kind == Kind::Output {
            continue;
        }
        add("idempotent producer", run.world.spawn(producer::produce_idempotently(visitor())));
        add("offset lookups", run.world.spawn(lookups::look_up(visitor())));
        if !is_compacted && index == 0 {
            add("acks=1 producer", run.world.spawn(producer::produce_once_each(visitor(), 1)));
            add("patient producer", run.world.spawn(producer::produce_once_each(visitor(), -1)));
        }
    }
    clients
}

/// Some give up before a dead leader is replaced, and some stay with a deposed one until it has caught up again.
fn new_client(run: &Run) -> ClusterClient {
    let mut client = run.cluster.client();
    client.timeout = run.plan.session_timeout * run.world.choose(&[1, 2, 4, 12]) / 2;
    client
}

/// Waits for at most `longest`. A coming fault may end that, and so may an election, whose winner is returned.
async fn rest(run: &Run, partition: PartitionId, longest: Duration) -> Option<BrokerId> {
    let (is_eager, is_stirred) = (!run.world.one_in(4), run.world.one_in(2));
    let is_election =
        |moment: &Moment| is_eager && (moment.state, moment.partition) == (State::Elected, Some(partition));
    let elected = async { Some(run.moments.next(is_election).await.node) };
    let stirred = async {
        if is_stirred {
            run.stirred.wait().await
        } else {
            future::pending().await
        }
        None
    };
    run.world.rt.timeout(run.world.pick_time(longest), future::or(elected, stirred)).await.flatten()
}

#[track_caller]
fn expect_retriable(what: &str, code: ErrorCode) {
    assert!(is_retriable(code), "{what} was refused with {code:?}, which no client retries");
}

/// A client of one partition.
struct Visitor {
    run: Rc<Run>,
    subject: Rc<Subject>,
    client: ClusterClient,
}

impl Visitor {
    fn new(run: &Rc<Run>, subject: Rc<Subject>) -> Self {
        Self { run: run.clone(), subject, client: new_client(run) }
    }

    /// After an election it goes straight to the winner, as a client would that had just been given a hint.
    async fn rest(&mut self, longest: Duration) {
        let Subject { topic, id, .. } = &*self.subject;
        if let Some(leader) = rest(&self.run, *id, longest).await {
            let epoch = self.run.invariants.ledger(*id, |ledger| ledger.epoch_of(leader));
            self.client.learn_leader(topic, id.index, leader, epoch);
        }
    }

    async fn back_off(&mut self) {
        self.client.forget_leader(&self.subject.topic, self.subject.id.index);
        self.rest(self.run.plan.session_timeout / 2).await;
    }

    fn any_replica(&self) -> BrokerId {
        self.run.world.choose(&self.run.invariants.ledger(self.subject.id, |ledger| ledger.metadata().replicas.clone()))
    }
}
