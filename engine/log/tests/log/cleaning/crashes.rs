//! A fault at every file operation of retention and of compaction, and then at every operation of the recovery.

use std::cell::Cell;
use std::rc::Rc;

use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::{CompactionLimits, Log, LogConfig, LogError, Offset, Retention};
use ringmill_wire::ProducerId;

use super::view::{View, check_files};
use super::{HASTY, compact, keyed, keyed_from};
use crate::crashes::{Fault, at_every_operation};
use crate::rig::{Process, Rig, segments_of};

const FAULTS: [Fault; 3] = [Fault::PowerLoss, Fault::Crash, Fault::Error];
/// Two passes for the six keys.
const TIGHT: CompactionLimits = CompactionLimits { key_map_bytes: 120, step_bytes: 1 << 20 };

#[derive(Clone, Copy, Debug)]
enum Job {
    Compaction,
    Retention,
}

fn config() -> LogConfig {
    LogConfig { index_interval_bytes: 0, ..segments_of(3) }
}

fn first_batch() -> ValidBatch {
    keyed_from(&mut BatchBuilder::new(Codec::None).producer(ProducerId(7), 0, 0), 1, "ab")
}

struct Trial {
    rig: Rig,
    job: Job,
    history: Rc<View>,
    /// The start that the log has shown, from which it must never fall back.
    start: Rc<Cell<Offset>>,
    story: String,
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}: {:?}", self.story, self.rig.files().keys());
        }
    }
}

impl Trial {
    fn new(job: Job, seed: u64) -> Self {
        let rig = Rig::new(seed);
        let history = rig.run(async |process| {
            let (log, mut history) = (process.open(config()).await, View::default());
            history.append(&log, first_batch()).await;
            for (timestamp, keys) in (2..).zip(["cd", "ab", "Ce", "fa", "bD", "zz"]) {
                history.append(&log, keyed(timestamp, keys)).await;
            }
            log.sync().await.expect("the disk is sound");
            log.abandon().await;
            history
        });
        Self { rig, job, history: Rc::new(history), start: Rc::default(), story: format!("{job:?}, seed {seed}") }
    }

    async fn clean(job: Job, log: &Log, start: &Cell<Offset>) -> Result<(), LogError> {
        let end = log.end_offset();
        match job {
            Job::Compaction => {
                compact(log, HASTY, TIGHT, end).await?;
                log.reconfigure(segments_of(30));
                compact(log, HASTY, TIGHT, end).await.map(drop)
            }
            Job::Retention => {
                start.set(log.advance_start(Offset(5)).await?);
                for max_bytes in [300, 0] {
                    let applied =
                        log.apply_retention(Retention { max_bytes: Some(max_bytes), max_age_ms: None }, end).await;
                    start.set(log.start_offset());
                    applied?;
                }
                Ok(())
            }
        }
    }

    /// Runs a process with a fault at the `operation`-th file operation of the job, or else of opening the log.
    /// Says whether it got that far.
    fn strike(&mut self, fault: Fault, operation: u64, job: Option<Job>) -> bool {
        self.story += &format!(", {fault:?} at operation {operation}");
        let (start, history, due) = (self.start.clone(), self.history.clone(), Rc::new(Cell::new(0)));
        let armed = due.clone();
        let outcome = self.rig.try_run(async move |process| {
            let arm = || armed.set(fault.arm(&process.machine, operation));
            let Some(job) = job else {
                arm();
                return process.try_open(config()).await.map(drop);
            };
            let log = process.open(config()).await;
            arm();
            let cleaned = Self::clean(job, &log, &start).await;
            if cleaned.is_err() && log.health().is_ok() {
                // An error that leaves the log in service leaves it whole, and the next attempt succeeds.
                View::of(&process, &log).await.check_against(&history, log.start_offset());
                Self::clean(job, &log, &start).await.expect("the disk is sound again");
            }
            cleaned
        });
        self.rig.machine.clear_faults();
        let struck = self.rig.machine.file_operations() >= due.get();
        if let Some(Err(error)) = outcome {
            assert!(struck && fault == Fault::Error && matches!(error, LogError::Io { .. }), "{error}");
        }
        struck
    }

    async fn check(process: &Process, log: &Log, history: &View, start: Offset) -> View {
        assert!(log.start_offset() >= start, "deleted records are back");
        assert_eq!(log.end_offset().0, history.records.len() as i64);
        let view = View::of(process, log).await;
        view.check_against(history, log.start_offset());
        view
    }

    /// The log recovers, stays so through a power loss, and ends as if the job had never been disturbed.
    fn finish(&self, is_thorough: bool) {
        let (history, start) = (self.history.clone(), self.start.clone());
        let recovered = self.rig.run(async move |process| {
            let log = process.open(config()).await;
            let view = Self::check(&process, &log, &history, start.get()).await;
            start.set(log.start_offset());
            view
        });
        self.rig.machine.power_loss();
        let (job, history, start) = (self.job, self.history.clone(), self.start.clone());
        self.rig.run(async move |process| {
            let log = process.open(config()).await;
            assert_eq!(Self::check(&process, &log, &history, start.get()).await, recovered);
            assert!(log.append(first_batch()).await.expect("a retry is taken").is_duplicate);
            if is_thorough {
                recovered.check_lookups(&process, &log).await;
                Self::clean(job, &log, &start).await.expect("the disk is sound");
                let expected: &[i64] = if matches!(job, Job::Compaction) { &[7, 8, 9, 10, 12, 13] } else { &[] };
                assert_eq!(Self::check(&process, &log, &history, start.get()).await.offsets(), expected);
            }
            log.close().await.expect("the disk is sound");
            check_files(&process.machine);
        });
    }
}

fn one_fault(job: Job) {
    for (seed, fault) in (0..12).zip(FAULTS.into_iter().cycle()) {
        let operations = at_every_operation(|operation| {
            let mut trial = Trial::new(job, seed << 16 | operation);
            let struck = trial.strike(fault, operation, Some(job));
            if seed % 2 == 1 {
                trial.rig.machine.power_loss();
            }
            trial.finish(true);
            struck
        });
        assert!(operations > 40, "the job has only {operations} operations");
    }
}

fn two_faults(job: Job, first: Fault) {
    at_every_operation(|operation| {
        let mut struck = false;
        for second in [Fault::PowerLoss, Fault::Crash] {
            at_every_operation(|second_operation| {
                // The same seed leaves the same directory for each of the second faults.
                let mut trial = Trial::new(job, operation);
                struck = trial.strike(first, operation, Some(job));
                let struck_again = trial.strike(second, second_operation, None);
                trial.finish(false);
                struck_again
            });
        }
        struck
    });
}

#[test]
fn compaction_survives_a_fault_at_any_operation() {
    one_fault(Job::Compaction);
}

#[test]
fn retention_survives_a_fault_at_any_operation() {
    one_fault(Job::Retention);
}

#[test]
fn recovery_from_an_interrupted_compaction_survives_a_fault_at_any_operation() {
    [Fault::PowerLoss, Fault::Crash].into_iter().for_each(|first| two_faults(Job::Compaction, first));
}

#[test]
fn recovery_from_interrupted_retention_survives_a_fault_at_any_operation() {
    [Fault::PowerLoss, Fault::Crash].into_iter().for_each(|first| two_faults(Job::Retention, first));
}

#[test]
fn an_interrupted_compaction_loses_nothing_even_if_the_recovery_point_is_lost_too() {
    for fault in [Fault::PowerLoss, Fault::Crash] {
        at_every_operation(|operation| {
            let mut trial = Trial::new(Job::Compaction, operation);
            let struck = trial.strike(fault, operation, Some(Job::Compaction));
            trial.rig.remove("recovery-point");
            trial.finish(true);
            struck
        });
    }
}
