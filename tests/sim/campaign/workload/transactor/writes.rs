//! The records and the offsets of an open transaction.

use ringmill_net::client::ClientError;
use ringmill_wire::{ErrorCode, PartitionId};

use super::{Setback, Transactor};
use crate::campaign::history::Outcome;
use crate::campaign::moments::State;
use crate::campaign::run::Subject;
use crate::campaign::workload::offsets::{Progress, is_zombie_refusal};
use crate::campaign::workload::producer::{Batch, Origin, Stream};
use crate::harness::{Client, Transactional, is_retriable};

/// How often a write is tried before the transaction is aborted instead.
const ATTEMPTS: [usize; 4] = [1, 2, 6, 20];

impl Transactor {
    pub(in crate::campaign::workload) fn origin(&self) -> Origin {
        Origin { producer: Some(self.sender.producer.id), transaction: Some(self.open().begun), input: None }
    }

    /// Under the explicit protocol a broker takes any sequence from a producer that it does not know.
    pub(in crate::campaign::workload) fn may_pipeline(&self, subject: &Subject) -> bool {
        !subject.may_forget_producers(&self.run) && (!self.is_explicit() || self.sequences.contains_key(&subject.id))
    }

    pub(in crate::campaign::workload) async fn write(
        &mut self,
        subject: &Subject,
        batches: Vec<Batch>,
    ) -> Result<(), Setback> {
        let (run, topic, id) = (self.run.clone(), &subject.topic, subject.id);
        self.enrol(id, async |sender, client| sender.add_partition(client, topic, id.index).await).await?;
        let (producer, sequence) = (self.sender.producer, self.sequences.get(&id).copied().unwrap_or(0));
        let mut stream =
            Stream { producer, transactional: Some(self.sender.clone()), sequence, unacknowledged: batches.into() };
        let (asked, mut is_retry) = (run.tick(), false);
        for _ in 0..run.world.choose(&ATTEMPTS) {
            if let Some((leader, _)) = self.client.try_leader(topic, id.index).await {
                let sent = self.client.try_at(leader, async |client| stream.send(&run, subject, leader, client).await);
                let code = sent.await.map(|sent| ErrorCode::from_code(sent.unwrap().map_or(0, |it| it.error_code)));
                tracing::info!("{:?} wrote to {}-{} at node {leader}: {code:?}", self.holder(), topic.name, id.index);
                match code {
                    Some(ErrorCode::None) => {
                        self.sequences.insert(id, stream.sequence);
                        self.succeed(asked);
                        return Ok(());
                    }
                    Some(ErrorCode::OutOfOrderSequenceNumber) if subject.may_forget_producers(&run) => break,
                    Some(code) if !is_retriable(code) => {
                        let refused = stream.unacknowledged[0].iter().filter(|_| !is_retry);
                        refused.for_each(|serial| subject.settle(*serial, Outcome::Refused));
                        return Err(self.handle_refusal(code, is_retry));
                    }
                    Some(_) => {}
                    // Elsewhere its sequence number gives a late copy away.
                    None => self.has_stray |= subject.may_forget_producers(&run),
                }
                is_retry = true;
                self.client.forget_leader(topic, id.index);
            }
            self.back_off(id).await;
        }
        self.has_stray = true;
        self.note(State::WriteAbandoned);
        Err(Setback::GaveUp)
    }

    pub(in crate::campaign::workload) async fn send_offset(&mut self, progress: Progress<'_>) -> Result<(), Setback> {
        let (run, log) = (self.run.clone(), self.run.offsets_log());
        self.enrol(log, async |sender, client| sender.add_offsets(client, &progress.committer.group).await).await?;
        for _ in 0..run.world.choose(&ATTEMPTS) {
            let (asked, begun) = (run.tick(), self.open().begun);
            match progress.try_commit(&run, &mut self.client, Some((begun, &self.sender))).await {
                Some(Ok(())) => {
                    self.succeed(asked);
                    return Ok(());
                }
                Some(Err(code)) if is_zombie_refusal(code) => break,
                Some(Err(code)) if !is_retriable(code) => return Err(self.handle_refusal(code, false)),
                Some(Err(_)) => {}
                None => self.has_stray = true,
            }
            self.back_off(log).await;
        }
        Err(Setback::GaveUp)
    }

    /// Comes before each write. Under the explicit protocol it sends `add` before a partition's first.
    async fn enrol(
        &mut self,
        partition: PartitionId,
        add: impl AsyncFn(&Transactional, &mut Client) -> Result<(), ClientError>,
    ) -> Result<(), Setback> {
        if !self.open.as_mut().expect("a transaction has begun").partitions.insert(partition) {
            return Ok(());
        }
        if self.is_explicit() {
            let answer = self.ask("a partition", add).await;
            if answer.has_stray {
                self.has_stray = true;
                self.disturb(answer.asked);
            }
            self.conclude(answer)?;
        }
        self.announce(State::TransactionOpening, partition, self.run.transactions_log()).await;
        Ok(())
    }
}
