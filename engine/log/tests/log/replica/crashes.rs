//! A fault at every file operation of a truncation or a restart, of the copy that follows it, and of the recovery.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use ringmill_log::{CopyError, Log, LogConfig, Offset};

use super::{LAST_EPOCH, contents, copy, follow, headers, try_follow, written_in};
use crate::crashes::{Fault, assert_needed_no_repair, at_every_operation};
use crate::rig::{Process, Rig, files, offsets_of, segments_of};

const FAULTS: [Fault; 3] = [Fault::PowerLoss, Fault::Crash, Fault::Error];
/// The old batches and the new have the same offsets and sizes, so an old one that came back would fit.
const END: i64 = 24;
const START: i64 = 2;

/// A segment spans sectors, so that a power loss can leave holes.
fn config() -> LogConfig {
    segments_of(8)
}

#[derive(Clone, Copy, Debug)]
enum Change {
    CutInPlace(i64),
    CutByCopy(i64),
    Restart(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reached {
    Nothing,
    Changed,
    Refilled,
}

#[derive(Clone, Copy, Debug)]
struct Script {
    change: Change,
    /// The distance between the offsets of batches. Above 1, there are gaps.
    stride: usize,
}

impl Script {
    fn offset(self) -> i64 {
        let (Change::CutInPlace(offset) | Change::CutByCopy(offset) | Change::Restart(offset)) = self.change;
        offset
    }

    fn old(self, below: i64) -> Bytes {
        written_in(1, (START..below).step_by(self.stride))
    }

    /// The start and the batches of the log once it is changed, and the batches that are then copied.
    fn changed(self) -> (Offset, Bytes, Bytes) {
        let copied = written_in(2, (self.offset()..self.offset() + 11).step_by(self.stride));
        match self.change {
            Change::Restart(offset) => (Offset(offset), Bytes::new(), copied),
            _ => (Offset(START), self.old(self.offset()), copied),
        }
    }

    async fn prepare(self, process: &Process) -> Log {
        let log = follow(process, config()).await;
        copy(&log, [written_in(1, 0..START), self.old(END)].concat().into()).await;
        log.advance_start(Offset(START)).await.expect("the disk is sound");
        log.checkpoint().await.expect("the disk is sound");
        if let Change::CutByCopy(_) = self.change {
            contents(process, &log).await;
        }
        log
    }

    async fn perform(self, log: &Log, reached: &Cell<Reached>) -> Result<(), CopyError> {
        match self.change {
            Change::Restart(offset) => log.restart_at(Offset(offset)).await?,
            _ => log.truncate(Offset(self.offset())).await?,
        }
        reached.set(Reached::Changed);
        log.append_copied(self.changed().2, LAST_EPOCH).await?;
        log.sync().await?;
        reached.set(Reached::Refilled);
        Ok(())
    }

    /// Returns how far the script got, and whether the fault struck.
    fn strike(self, rig: &Rig, fault: Fault, operation: u64) -> (Reached, bool) {
        let (reached, due) = (Rc::new(Cell::new(Reached::Nothing)), Rc::new(Cell::new(0)));
        let shared = (reached.clone(), due.clone());
        rig.try_run(async move |process| {
            let log = self.prepare(&process).await;
            shared.1.set(fault.arm(&process.machine, operation));
            let performed = self.perform(&log, &shared.0).await;
            assert!(performed.is_ok() || fault == Fault::Error, "{performed:?}");
        });
        rig.machine.clear_faults();
        (reached.get(), rig.machine.file_operations() >= due.get())
    }

    fn is_allowed(self, reached: Reached, start: Offset, batches: &[u8]) -> bool {
        let (new_start, kept, copied) = self.changed();
        let whole = [kept.clone(), copied].concat();
        let has_kept = start == new_start && batches.starts_with(&kept);
        match (reached, self.change) {
            (Reached::Nothing, Change::Restart(_)) => {
                (start == Offset(START) && batches == self.old(END)) || (start == new_start && batches.is_empty())
            }
            (Reached::Nothing, _) => has_kept && self.old(END).starts_with(batches),
            (Reached::Changed, _) => has_kept && whole.starts_with(batches),
            (Reached::Refilled, _) => has_kept && whole == batches,
        }
    }

    /// The log must be one that the script allows, stay that through a power loss, and go on.
    fn check(self, rig: &Rig, reached: Reached, story: String) {
        let found = rig.run(async move |process| {
            let log = follow(&process, config()).await;
            let (start, batches) = (log.start_offset(), contents(&process, &log).await);
            let outline: Vec<_> = headers(&batches).iter().map(|at| (at.base_offset.0, at.leader_epoch.0)).collect();
            assert!(self.is_allowed(reached, start, &batches), "{self:?}, {story}, {reached:?}: {start} {outline:?}");
            (start, batches)
        });
        rig.machine.power_loss();
        rig.run(async move |process| {
            let log = follow(&process, config()).await;
            assert_needed_no_repair(&log);
            assert_eq!((log.start_offset(), contents(&process, &log).await), found);
            assert_eq!(log.last_batch_epoch(), headers(&found.1).last().map(|header| header.leader_epoch));
            let end = log.end_offset().0;
            copy(&log, written_in(3, end..end + 1)).await;
            log.close().await.expect("the disk is sound");
            assert!(!files(&process.machine).keys().any(|name| name.ends_with(".cleaned")));
            assert_eq!(offsets_of(&process.machine, "index"), offsets_of(&process.machine, "log"));
        });
    }

    fn one_fault(self) {
        for (fault, seed) in FAULTS.into_iter().flat_map(|fault| (0..4).map(move |seed| (fault, seed))) {
            let operations = at_every_operation(|operation| {
                let rig = Rig::new(seed << 16 | operation);
                let (reached, struck) = self.strike(&rig, fault, operation);
                if seed % 2 == 1 {
                    rig.machine.power_loss();
                }
                self.check(&rig, reached, format!("{fault:?} at operation {operation} with seed {seed}"));
                struck
            });
            assert!(operations > 20, "{self:?} has only {operations} operations");
        }
    }

    /// A crash leaves the most that is not synced, which a power loss during the recovery can still take.
    fn two_faults(self) {
        at_every_operation(|first| {
            let mut goes_on = false;
            at_every_operation(|second| {
                let rig = Rig::new(first << 16 | second);
                let (reached, _) = self.strike(&rig, Fault::Crash, first);
                goes_on = reached == Reached::Nothing;
                let due = Fault::PowerLoss.arm(&rig.machine, second);
                rig.try_run(async |process| drop(try_follow(&process, config()).await));
                rig.machine.clear_faults();
                let struck = rig.machine.file_operations() >= due;
                self.check(&rig, reached, format!("a crash at operation {first} and a power loss at {second}"));
                struck
            });
            goes_on
        });
    }
}

fn dense_and_sparse(changes: impl IntoIterator<Item = Change>) -> impl Iterator<Item = Script> {
    changes.into_iter().flat_map(|change| [1, 2].map(|stride| Script { change, stride }))
}

#[test]
fn a_cut_in_place_survives_a_fault_at_any_operation() {
    dense_and_sparse([START, 6, 8, 21].map(Change::CutInPlace)).for_each(Script::one_fault);
}

#[test]
fn a_cut_by_copy_survives_a_fault_at_any_operation() {
    dense_and_sparse([START, 6, 8, 21].map(Change::CutByCopy)).for_each(Script::one_fault);
}

#[test]
fn a_restart_leaves_the_old_log_or_an_empty_one_after_a_fault_at_any_operation() {
    dense_and_sparse([0, 8, 11, 100].map(Change::Restart)).for_each(Script::one_fault);
}

#[test]
fn recovery_from_a_crash_in_a_cut_or_a_restart_survives_a_power_loss_at_any_operation() {
    for change in [Change::CutInPlace(6), Change::CutByCopy(6), Change::Restart(0), Change::Restart(8)] {
        Script { change, stride: 1 }.two_faults();
    }
}
