//! Questions about offsets, epochs and producers, put to the partitions' owners with one message for each.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use ringmill_log::{ProducerSummary, TimestampedOffset};
use ringmill_wire::fetch::IsolationLevel;
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset};

use crate::partition::Partition;
use crate::{Owned, Shard, Stopping};

/// Which offset ListOffsets asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetQuery {
    /// The log's start.
    Earliest,
    /// The high watermark, or the last stable offset for a consumer that reads only what is committed.
    Latest,
    /// The last offset in tiered storage, of which there is none.
    LatestTiered,
    /// That of the first record with the largest timestamp.
    LargestTimestamp,
    /// That of the first record with this timestamp or a later one.
    Time(i64),
}

/// A partition, the leader epoch that the client knows, and what it asks; or why the question cannot be put.
type Question<Q> = Result<(Owned, LeaderEpoch, Q), ErrorCode>;

impl Shard {
    /// The answers, in order. `None` says that no record fits.
    pub async fn find_offsets(
        self: &Rc<Self>,
        questions: Vec<Question<OffsetQuery>>,
        isolation: IsolationLevel,
    ) -> Result<Vec<Result<Option<TimestampedOffset>, ErrorCode>>, Stopping> {
        self.ask_owners(questions, move |partition, current, query| async move {
            partition.find_offset(current, query, isolation).await
        })
        .await
    }

    /// For each epoch, the partition's largest that is not above it, and where that one ends.
    pub async fn find_epoch_ends(
        self: &Rc<Self>,
        questions: Vec<Question<LeaderEpoch>>,
    ) -> Result<Vec<Result<Option<(LeaderEpoch, Offset)>, ErrorCode>>, Stopping> {
        let asked = self.rt().now();
        self.ask_owners(questions, move |partition, current, epoch| async move {
            partition.end_of_epoch(asked, current, epoch).await
        })
        .await
    }

    /// The producers that each partition's replica on this node remembers.
    pub async fn describe_producers(
        self: &Rc<Self>,
        partitions: impl Iterator<Item = Result<Owned, ErrorCode>>,
    ) -> Result<Vec<Result<Vec<ProducerSummary>, ErrorCode>>, Stopping> {
        let questions = partitions.map(|partition| Ok((partition?, LeaderEpoch::NONE, ()))).collect();
        self.ask_owners(questions, |partition, _, ()| async move { partition.producers() }).await
    }

    /// Moves each log's start up to an offset, or to its high watermark for -1, and gives the new start. It waits
    /// up to `timeout` for the followers to do the same.
    pub async fn delete_records(
        self: &Rc<Self>,
        questions: Vec<Question<Offset>>,
        timeout: Duration,
    ) -> Result<Vec<Result<Offset, ErrorCode>>, Stopping> {
        let deadline = self.rt().now() + timeout;
        let delete =
            move |partition: Rc<Partition>, _, below| async move { partition.delete_records(below, deadline).await };
        self.ask_owners(questions, delete).await
    }

    async fn ask_owners<Q, A, F>(
        self: &Rc<Self>,
        questions: Vec<Question<Q>>,
        answer: impl Fn(Rc<Partition>, LeaderEpoch, Q) -> F + Copy + Send + 'static,
    ) -> Result<Vec<Result<A, ErrorCode>>, Stopping>
    where
        Q: Send + 'static,
        A: Send + 'static,
        F: Future<Output = Result<A, ErrorCode>> + 'static,
    {
        let mut answers = Vec::with_capacity(questions.len());
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for (place, question) in questions.into_iter().enumerate() {
            answers.push(Err(question.as_ref().err().copied().unwrap_or(ErrorCode::UnknownServerError)));
            if let Ok((partition, current, question)) = question {
                by_owner.entry(partition.owner).or_default().push((place, partition.id, current, question));
            }
        }
        let ask = |(owner, group): (_, Vec<_>)| {
            self.ask(owner, move |shard| async move {
                let mut answers = Vec::with_capacity(group.len());
                for (place, id, current, question) in group {
                    answers.push((place, async { answer(shard.partition(id)?, current, question).await }.await));
                    shard.rt().yield_if_needed().await;
                }
                answers
            })
        };
        for asked in by_owner.into_iter().map(ask).collect::<Vec<_>>() {
            asked.await?.into_iter().for_each(|(place, answer)| answers[place] = answer);
        }
        Ok(answers)
    }
}
