//! A member of the group. It reads its partitions of the plain topic, and commits each output with its input's offset.

use std::rc::Rc;
use std::time::Duration;

use ringmill_wire::{BrokerId, Offset};

use super::consumer::Consumer;
use super::offsets::{Progress, is_zombie_refusal};
use super::producer::{Origin, new_record};
use super::seat::{Seat, Standing};
use super::transactor::{Ending, Setback, Transactor};
use super::writer::fresh_id;
use super::{Visitor, expect_retriable, rest};
use crate::campaign::moments::State;
use crate::campaign::run::Run;

/// Their outputs fit the smallest segment.
const MAX_INPUTS: usize = 8;

struct Member {
    run: Rc<Run>,
    seat: Seat,
    /// One for each partition.
    consumers: Vec<Consumer>,
    transactor: Option<Transactor>,
}

/// Once the cluster has healed, the members go on until each partition has been worked on again.
pub(super) async fn work(run: Rc<Run>, id: u64) {
    let (plan, mut transactional_id) = (run.plan.group.as_ref().unwrap(), id);
    while !is_done(&run) {
        let transactor = if plan.has_output { Some(Transactor::start(&run, transactional_id).await) } else { None };
        let consumer = |index| Consumer::new(Visitor::new(&run, run.plain(index)), true);
        let consumers = (0..run.plan.topics[0].partitions).map(consumer).collect();
        let mut member = Member { run: run.clone(), seat: Seat::new(&run, plan, id), consumers, transactor };
        member.go_on().await;
        if !run.misbehaves(3) {
            member.seat.leave(is_done(&run)).await;
        }
        if run.world.one_in(3) {
            transactional_id = fresh_id(&run);
        }
        if !is_done(&run) {
            rest(&run, run.offsets_log(), run.plan.member_timeout()).await;
        }
    }
}

/// Where records may have been lost, so may markers, and an offset can stay unstable.
fn is_done(run: &Run) -> bool {
    let is_resumed = run.workers.resumed.borrow().len() == run.plan.topics[0].partitions as usize;
    run.is_healed.get() && (is_resumed || !run.is_lossless())
}

impl Member {
    /// Until it is fenced, dies or is done. While its coordinator is silent, it keeps working on what it has.
    async fn go_on(&mut self) {
        let run = self.run.clone();
        while !is_done(&run) && !run.misbehaves(40) {
            let is_healed = run.is_healed.get();
            let standing = self.seat.keep_up().await;
            let owned: Vec<_> = self.seat.owned.keys().copied().collect();
            if standing == Standing::Replaced {
                return;
            } else if !owned.is_empty() {
                let partition = run.world.choose(&owned);
                match self.advance(partition).await {
                    Ending::Committed if is_healed && standing == Standing::Confirmed => {
                        run.workers.resumed.borrow_mut().insert(partition);
                    }
                    Ending::Committed | Ending::Aborted => {}
                    Ending::Over => return,
                }
            }
            rest(&run, run.offsets_log(), run.plan.pace * if is_healed { 1 } else { 2 }).await;
        }
    }

    /// Takes the partition's next inputs. With none to take, there is nothing left to commit.
    async fn advance(&mut self, partition: i32) -> Ending {
        let run = self.run.clone();
        // After anything but a commit, only the coordinator knows where the group is.
        let position = match self.seat.owned.get_mut(&partition).and_then(Option::take) {
            Some(known) => Some(known),
            None => run.workers.try_read(&run, &mut self.seat.client, partition, true).await,
        };
        let Some(position) = position else { return Ending::Aborted };
        let consumer = &mut self.consumers[partition as usize];
        consumer.seek(position);
        let Some(mut inputs) = consumer.poll(Duration::ZERO).await else { return Ending::Aborted };
        let next = inputs.get(MAX_INPUTS).copied().unwrap_or(consumer.position);
        inputs.truncate(MAX_INPUTS);

        let progress = Progress { group: &run.workers, committer: &self.seat.committer, partition, offset: next };
        let ending = match &mut self.transactor {
            _ if next == position => Ending::Committed,
            Some(transactor) => {
                transactor.begin();
                let work = transform(&run, transactor, &inputs, progress).await;
                transactor.finish(work).await
            }
            None => {
                if run.misbehaves(16) {
                    run.world.sleep(run.world.pick_time(run.plan.member_timeout() * 2)).await;
                }
                match progress.try_commit(&run, &mut self.seat.client, None).await {
                    Some(Ok(())) => Ending::Committed,
                    Some(Err(code)) if !is_zombie_refusal(code) => {
                        expect_retriable("a member's commit", code);
                        Ending::Aborted
                    }
                    _ => Ending::Aborted,
                }
            }
        };
        if ending == Ending::Committed {
            self.seat.owned.insert(partition, Some(next));
            if self.transactor.is_some() && !inputs.is_empty() {
                run.moments.note(State::InputTransformed, BrokerId::NONE);
            }
        }
        ending
    }
}

async fn transform(
    run: &Run,
    transactor: &mut Transactor,
    inputs: &[Offset],
    progress: Progress<'_>,
) -> Result<(), Setback> {
    let output = run.subjects.borrow().last().unwrap().clone();
    let origin = |offset: &Offset| Origin { input: Some((progress.partition, *offset)), ..transactor.origin() };
    let batch: Vec<_> = inputs.iter().map(|offset| new_record(run, &output, origin(offset))).collect();
    if !batch.is_empty() {
        transactor.write(&output, vec![batch]).await?;
        transactor.dawdle().await;
    }
    transactor.send_offset(progress).await?;
    transactor.dawdle().await;
    Ok(())
}
