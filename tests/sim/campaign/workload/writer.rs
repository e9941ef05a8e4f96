//! A program that writes to any partitions in transactions, beside their other producers, and commits offsets in them.

use std::rc::Rc;

use ringmill_wire::Offset;

use super::offsets::Progress;
use super::producer::new_batch;
use super::rest;
use super::transactor::{Ending, Setback, Transactor};
use crate::campaign::plan::Kind;
use crate::campaign::run::{Run, Subject};
use crate::harness::Committer;

/// Where records may have been lost, a partition can know a later epoch than the coordinator, and nothing need commit.
pub(super) async fn write(run: Rc<Run>, mut id: u64) {
    let has_rival = run.plan.writers.iter().filter(|other| **other == id).count() > 1;
    loop {
        let mut transactor = Transactor::start(&run, id).await;
        loop {
            let is_healed = run.is_healed.get();
            transactor.begin();
            let work = fill(&run, &mut transactor).await;
            match transactor.finish(work).await {
                ending if is_healed && (ending == Ending::Committed || !run.is_lossless()) => return,
                Ending::Over => break,
                Ending::Committed | Ending::Aborted => {}
            }
            // The next transaction often meets the markers of the last.
            if !run.world.one_in(3) {
                rest(&run, run.transactions_log(), run.plan.pace * 4).await;
            }
        }
        if !has_rival && run.world.one_in(2) {
            id = fresh_id(&run);
        }
        rest(&run, run.transactions_log(), run.plan.session_timeout * 2).await;
    }
}

/// A program that comes back with another id leaves its last transaction to the timeout.
pub(super) fn fresh_id(run: &Run) -> u64 {
    /// Above those of the plan.
    const LEAST: u64 = 100;
    LEAST + run.tick()
}

async fn fill(run: &Run, transactor: &mut Transactor) -> Result<(), Setback> {
    for _ in 0..run.world.choose(&[1, 2, 2, 3]) {
        let subject = choose_subject(run, transactor);
        let count = if transactor.may_pipeline(&subject) { run.world.choose(&[1, 1, 2]) } else { 1 };
        let batches = (0..count).map(|_| new_batch(run, &subject, transactor.origin())).collect();
        transactor.write(&subject, batches).await?;
        transactor.dawdle().await;
    }
    if run.world.one_in(3) {
        let (group, offset) = (&run.readers, Offset(run.tick() as i64));
        transactor
            .send_offset(Progress { group, committer: &Committer::outside(group.name), partition: 0, offset })
            .await?;
        transactor.dawdle().await;
    }
    Ok(())
}

fn choose_subject(run: &Run, transactor: &Transactor) -> Rc<Subject> {
    // The explicit protocol names no topic ids, so a record could land in a later topic of the same name.
    let suits = |subject: &&Rc<Subject>| match subject.kind {
        Kind::Output => false,
        Kind::Transient => !transactor.is_explicit() && !subject.is_deleted.get(),
        _ => true,
    };
    run.world.choose(&run.subjects.borrow().iter().filter(suits).collect::<Vec<_>>()).clone()
}
