//! A transactional producer that retries each step until it has a definite answer.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use ringmill_net::client::{ClientError, Topic, requests};
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::transaction::{Outcome, Protocol};
use ringmill_wire::{ApiError, ErrorCode, Offset, TopicId};

use super::stage::{GROUP, Stage};
use crate::harness::{Client, ClusterClient, Committer, Position, Target, Transactional, outcomes};

pub struct Writer {
    pub client: ClusterClient,
    pub calls: Transactional,
    next_sequences: BTreeMap<(TopicId, i32), i32>,
}

/// A Produce that can be sent at any time, and more than once.
pub struct Write {
    calls: Transactional,
    topic: Topic,
    partition: i32,
    batch: Bytes,
}

impl Write {
    pub async fn send(&self, client: &mut Client) -> Result<Offset, ClientError> {
        let request = requests::produce(&self.topic, [(self.partition, self.batch.clone())]);
        let pending = self.calls.enqueue(client, request)?;
        client.flush().await?;
        outcomes(&client.receive(&pending).await?)[0].map_err(|code| ApiError::from(code).into())
    }

    pub async fn deliver(&self, client: &mut ClusterClient) -> Result<Offset, ErrorCode> {
        client.at_leader(&self.topic, self.partition, async |client| self.send(client).await).await
    }
}

impl Writer {
    pub async fn start(stage: &Stage, id: &str, timeout: Duration) -> Self {
        let (mut client, mut calls) = (stage.cluster.client(), Transactional::new(id, stage.protocol, timeout));
        let init = client.retry(Target::TransactionCoordinator(id), async |client| calls.init(client).await);
        calls.producer = init.await.unwrap();
        Self { client, calls, next_sequences: BTreeMap::new() }
    }

    /// Adds the partition, unless the write will, and gives the next write to it.
    pub async fn prepare(&mut self, topic: &Topic, partition: i32, value: &str) -> Write {
        let calls = self.calls.clone();
        if calls.protocol == Protocol::Explicit {
            let target = Target::TransactionCoordinator(&calls.id);
            self.client
                .retry(target, async |client| calls.add_partition(client, topic, partition).await)
                .await
                .unwrap();
        }
        let sequence = self.next_sequences.entry((topic.id, partition)).or_default();
        let mut batch =
            BatchBuilder::default().producer(calls.producer.id, calls.producer.epoch, *sequence).transactional();
        *sequence += 1;
        let batch = batch.push(0, None, Some(value.as_bytes())).finish().freeze();
        Write { calls, topic: topic.clone(), partition, batch }
    }

    pub async fn write(&mut self, topic: &Topic, partition: i32, value: &str) {
        self.prepare(topic, partition, value).await.deliver(&mut self.client).await.unwrap();
    }

    /// Sends the group's offset in partition 0 with the transaction.
    pub async fn send_offset(&mut self, topic: &Topic, offset: i64) {
        let (calls, committer) = (&self.calls, Committer::outside(GROUP));
        if calls.protocol == Protocol::Explicit {
            let target = Target::TransactionCoordinator(&calls.id);
            self.client.retry(target, async |client| calls.add_offsets(client, &committer.group).await).await.unwrap();
        }
        commit_offset(&mut self.client, calls, topic, offset).await.unwrap();
    }

    /// Returns once the end is decided. The markers follow.
    pub async fn end(&mut self, outcome: Outcome) -> Result<(), ErrorCode> {
        let (calls, target) = (&self.calls, Target::TransactionCoordinator(&self.calls.id));
        let next = self.client.retry(target, async |client| calls.end(client, outcome).await).await?;
        if std::mem::replace(&mut self.calls.producer, next) != next {
            self.next_sequences.clear();
        }
        Ok(())
    }

    /// Returns once the markers are committed.
    pub async fn finish(&mut self, stage: &Stage, outcome: Outcome) {
        self.end(outcome).await.unwrap();
        let state = if outcome == Outcome::Commit { "CompleteCommit" } else { "CompleteAbort" };
        stage.until_state(&self.calls.id, state).await;
    }
}

/// TxnOffsetCommit alone.
pub async fn commit_offset(
    client: &mut ClusterClient,
    calls: &Transactional,
    topic: &Topic,
    offset: i64,
) -> Result<(), ErrorCode> {
    let (committer, position) = (Committer::outside(GROUP), Position::at(0, offset));
    let commit = async |client: &mut Client| calls.commit_offset(client, &committer, topic, &position).await;
    client.retry(Target::Coordinator(GROUP), commit).await
}
