//! A fault at every file operation of writing, cutting and compacting transactions.

use std::cell::Cell;
use std::error::Error;
use std::rc::Rc;

use ringmill_log::{CompactionLimits, LeaderEpoch, Log, LogConfig, Offset};

use super::history::History;
use super::stable;
use crate::cleaning::{HASTY, compact};
use crate::crashes::{Fault, assert_needed_no_repair, at_every_operation};
use crate::rig::{Rig, segments_of};

const BEFORE: &str = "1a 2b 1- 3c 2+! 1a 3C 1+ 2B 3-! 2-! a";
/// After a cut, it decides the open transactions the other way.
const AFTER: &str = "1- 3+ 2d 1e 2- 1+ 3f 3-";
const CUT: usize = 6;
const LIMITS: CompactionLimits = CompactionLimits { key_map_bytes: 1 << 10, step_bytes: 1 << 20 };

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    Write,
    /// The markers that go were never committed, so they are undone.
    Cut,
    /// They were, so the producers are replayed.
    UncleanCut,
    Compaction,
}

#[derive(Default)]
struct Progress {
    /// The machine's count of operations at which the fault strikes.
    due: Cell<u64>,
    is_cut: Cell<bool>,
}

fn config() -> LogConfig {
    segments_of(4)
}

impl Job {
    async fn perform(self, log: &Log, history: &mut History, is_cut: &Cell<bool>) -> Result<(), Box<dyn Error>> {
        if self == Self::Compaction {
            compact(log, HASTY, LIMITS, log.end_offset()).await?;
            log.expire_producers(i64::MAX);
            log.reconfigure(segments_of(30));
            compact(log, HASTY, LIMITS, log.end_offset()).await?;
            return Ok(compact(log, HASTY, LIMITS, log.end_offset()).await.map(drop)?);
        }
        if self == Self::UncleanCut {
            stable(log);
        }
        if self != Self::Write {
            log.truncate(Offset(CUT as i64)).await?;
            log.begin_epoch(LeaderEpoch(0));
            history.0.truncate(CUT);
        }
        is_cut.set(true);
        history.try_play(log, AFTER).await?;
        Ok(log.close().await?)
    }

    /// Returns the history before the job and after it, unless the process died.
    fn run(self, rig: &Rig, fault: Option<(Fault, u64)>, progress: &Rc<Progress>) -> Option<[History; 2]> {
        let progress = progress.clone();
        let histories = rig.try_run(async move |process| {
            let (log, mut history) = (process.open(config()).await, History::default());
            history.play(&log, BEFORE).await;
            log.checkpoint().await.expect("the disk is sound");
            progress.due.set(fault.map_or(0, |(fault, operation)| fault.arm(&process.machine, operation)));
            let before = history.clone();
            let performed = self.perform(&log, &mut history, &progress.is_cut).await;
            assert!(performed.is_ok() || matches!(fault, Some((Fault::Error, _))), "{performed:?}");
            [before, history]
        });
        rig.machine.clear_faults();
        histories
    }

    /// The log holds a prefix of `history`, with all that this implies, and does so after a power loss too.
    fn check(self, rig: &Rig, history: &History) {
        for is_second in [false, true] {
            let mut history = history.clone();
            rig.run(async move |process| {
                let log = process.open(config()).await;
                if is_second {
                    assert_needed_no_repair(&log);
                }
                assert!(
                    log.end_offset().0 as usize >= if self == Self::Write { BEFORE.split(' ').count() } else { CUT }
                );
                history.0.truncate(log.end_offset().0 as usize);
                history.check_all(&process, &log, self == Self::Compaction).await;
            });
            rig.machine.power_loss();
        }
    }

    fn survives_any_fault(self) {
        let [before, after] = self.run(&Rig::new(0), None, &Rc::default()).expect("the process lives");
        for (seed, fault) in (0..6).zip([Fault::PowerLoss, Fault::Crash, Fault::Error].into_iter().cycle()) {
            let operations = at_every_operation(|operation| {
                eprintln!("{self:?}: {fault:?} at operation {operation} with seed {seed}");
                let (rig, progress) = (Rig::new(seed << 16 | operation), Rc::<Progress>::default());
                self.run(&rig, Some((fault, operation)), &progress);
                let struck = rig.machine.file_operations() >= progress.due.get();
                if seed % 2 == 1 {
                    rig.machine.power_loss();
                }
                if seed == 4 && self == Self::Compaction {
                    rig.remove("recovery-point");
                }
                self.check(&rig, if progress.is_cut.get() { &after } else { &before });
                struck
            });
            assert!(operations > 30, "{self:?} has only {operations} operations");
        }
    }
}

#[test]
fn writing_transactions_survives_a_fault_at_any_operation() {
    Job::Write.survives_any_fault();
}

#[test]
fn cutting_markers_survives_a_fault_at_any_operation() {
    [Job::Cut, Job::UncleanCut].into_iter().for_each(Job::survives_any_fault);
}

#[test]
fn compacting_transactions_survives_a_fault_at_any_operation() {
    Job::Compaction.survives_any_fault();
}
