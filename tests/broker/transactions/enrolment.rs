//! A partition whose question to the coordinator, on another broker, is slow to be answered or never is.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, text};
use ringmill_wire::transaction::{Outcome, Producer};
use ringmill_wire::{ErrorCode, produce};

use super::SETTINGS;
use super::writer::{EXPLICIT, IMPLICIT, Writer, find_coordinator};
use crate::harness::batches::batch;
use crate::harness::responses::outcomes;
use crate::harness::{Client, Cluster, ringmill_only};

/// Two brokers: one coordinates every transaction, and the other leads the topic.
pub(super) struct Apart {
    pub(super) cluster: Cluster,
    pub(super) coordinator: i32,
    pub(super) other: i32,
    topic: Topic,
}

impl Apart {
    pub(super) fn new() -> Self {
        let cluster = Cluster::of_brokers(2, SETTINGS);
        let coordinator = find_coordinator(&mut cluster.client(), &text("any").into());
        let other = 3 - coordinator;
        let topic = cluster.assigned_topic(&[&[other]], &[]);
        Self { cluster, coordinator, other, topic }
    }

    /// One that has added the partition.
    fn writer(&self, version: i16) -> Writer {
        let mut writer = Writer::new(&self.cluster[self.coordinator], version);
        writer.add(&self.topic, &[0]);
        writer
    }

    fn leader(&self) -> Client {
        self.cluster.leader(&self.topic, 0)
    }
}

#[test]
fn a_held_batch_holds_back_its_producer_and_its_connection_and_nobody_else() {
    ringmill_only!();
    let mut apart = Apart::new();
    let (topic, mut writer) = (apart.topic.clone(), apart.writer(EXPLICIT));
    let [mut first, mut second, mut bystander] = [(); 3].map(|()| apart.leader());
    apart.cluster.pause(apart.coordinator);

    let plain = requests::produce(&topic, [(0, batch(&["plain"]))]);
    let held = [writer.request_at(&topic, 0), writer.request_at(&topic, 1), plain];
    let held = held.map(|request| first.send_at(EXPLICIT, &request));
    first.assert_unanswered();
    assert_eq!(bystander.produce(&topic, 0, batch(&["bystander"])), 0);
    let retry = second.send_at(EXPLICIT, &writer.request_at(&topic, 0));
    second.assert_unanswered();

    apart.cluster.resume(apart.coordinator);
    assert_eq!(held.map(|pending| outcomes(first.receive(pending))[0]), [Ok(1), Ok(2), Ok(3)]);
    assert_eq!(outcomes(second.receive(retry)), [Ok(1)]);
    writer.commit();
    assert_eq!(bystander.committed_values(&topic), ["bystander", "sequence 0", "sequence 1", "plain"]);
}

#[test]
fn a_marker_passes_a_held_batch_which_then_opens_no_transaction() {
    ringmill_only!();
    let mut apart = Apart::new();
    let (topic, writer) = (apart.topic.clone(), apart.writer(EXPLICIT));
    let [mut client, mut operator] = [(); 2].map(|()| apart.leader());
    apart.cluster.pause(apart.coordinator);
    let held = client.send_at(EXPLICIT, &writer.request_at(&topic, 0));
    client.assert_unanswered();

    let fencing = Producer { epoch: writer.producer.epoch + 1, ..writer.producer };
    assert_eq!(operator.abort(&topic.name, fencing, 0), ErrorCode::None);
    apart.cluster.resume(apart.coordinator);
    assert_eq!(outcomes(client.receive(held)), [Err(ErrorCode::InvalidProducerEpoch)]);
    assert_eq!(client.latest(&topic), (1, 1));
}

#[test]
fn a_held_batch_is_answered_when_its_topic_is_deleted() {
    ringmill_only!();
    let mut apart = Apart::new();
    let (topic, writer) = (apart.topic.clone(), apart.writer(IMPLICIT));
    let [mut client, mut operator] = [(); 2].map(|()| apart.leader());
    apart.cluster.pause(apart.coordinator);
    let held = client.send_at(IMPLICIT, &writer.request_at(&topic, 0));
    client.assert_unanswered();

    operator.delete_topic(&topic);
    assert_eq!(outcomes(client.receive(held)), [Err(ErrorCode::UnknownTopicOrPartition)]);
}

#[test]
fn without_its_coordinator_a_first_write_gets_an_error_that_every_client_retries() {
    ringmill_only!();
    let mut apart = Apart::new();
    let (topic, mut open) = (apart.topic.clone(), apart.writer(EXPLICIT));
    let writers = Vec::from_iter(produce::VERSIONS.map(|version| apart.writer(version)));
    open.client = apart.leader();
    assert_eq!(open.send(&open.request_at(&topic, 0)), Ok(0));
    apart.cluster.kill(&[apart.coordinator]);

    let sent = Vec::from_iter(writers.iter().map(|writer| {
        let mut client = apart.cluster[apart.other].client();
        (client.send_at(writer.version, &writer.request_at(&topic, 0)), client, writer.version)
    }));
    assert_eq!(open.send(&open.request_at(&topic, 1)), Ok(1), "an open transaction needs no coordinator");
    for (pending, mut client, version) in sent {
        assert_eq!(outcomes(client.receive(pending)), [Err(ErrorCode::NotEnoughReplicas)], "v{version}");
    }
    assert_eq!(open.client.latest(&topic), (0, 2));
}

#[test]
fn while_the_last_transaction_is_ending_a_write_is_told_to_retry_in_its_versions_words() {
    ringmill_only!();
    let mut apart = Apart::new();
    let near = apart.cluster.assigned_topic(&[&[apart.coordinator]], &[]);
    let mut writers = [EXPLICIT, IMPLICIT].map(|version| apart.writer(version));
    for writer in &writers {
        outcomes(apart.leader().call_at(writer.version, &writer.request_at(&apart.topic, 0)))[0].unwrap();
    }
    let mut client = apart.cluster.leader(&near, 0);
    apart.cluster.pause(apart.other);

    let errors = writers.each_mut().map(|writer| {
        writer.decide(Outcome::Commit);
        writer.send(&writer.request_at(&near, 0))
    });
    assert_eq!(errors, [Err(ErrorCode::NotEnoughReplicas), Err(ErrorCode::ConcurrentTransactions)]);
    assert_eq!(client.latest(&near), (0, 0));

    apart.cluster.resume(apart.other);
    assert_eq!(writers.map(|mut writer| writer.write(&near, 0, &["next"])), [0, 1]);
}
