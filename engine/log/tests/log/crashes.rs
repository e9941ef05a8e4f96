//! A fault at every file operation of a log's life, and then at every operation of the recovery that follows.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::zip;
use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::{LeaderEpoch, Log, LogConfig, LogError, LogOptions, Offset, Recovery};
use ringmill_rt::sim::SimMachine;
use ringmill_rt::{AppendPath, Lane};
use ringmill_wire::ProducerId;

use crate::model::Model;
use crate::rig::{Process, Rig, batch, options, segments_of};

const PRODUCER: i64 = 7;
/// Three batches fill a segment, and each spans sectors, so that a power loss can leave holes.
const CONFIG: LogConfig = LogConfig {
    segment_bytes: 1_800,
    segment_ms: i64::MAX,
    segment_jitter_ms: 0,
    segment_index_bytes: 1 << 20,
    index_interval_bytes: 100,
    preallocate: false,
    delete_delay_ms: 0,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    PowerLoss,
    Crash,
    Error,
}

impl Fault {
    /// Has this strike at the `operation`-th file operation from now, and returns the machine's count by then.
    pub fn arm(self, machine: &SimMachine, operation: u64) -> u64 {
        match self {
            Self::PowerLoss => machine.cut_power_at_operation(operation),
            Self::Crash => machine.crash_at_operation(operation),
            Self::Error => machine.fail_operation(operation),
        }
        machine.file_operations() + operation
    }
}

#[derive(Clone, Copy)]
enum Step {
    Append(usize),
    Sync,
    Checkpoint,
    NewEpoch,
}

/// The first sync needs no new name, the second does, and the last appends roll twice with nothing synced.
const SCRIPT: [Step; 9] = {
    use Step::*;
    [Append(1), Sync, Append(1), Checkpoint, NewEpoch, Append(2), Sync, Append(1), Append(5)]
};

/// What was written, and what was promised of it.
#[derive(Default)]
struct Ledger {
    model: Model,
    appended: Offset,
    synced: Offset,
    batches_made: i64,
}

impl Ledger {
    /// Batches are alike in size and unlike in content, so an old one that came back would fit, and be noticed.
    fn next_batch(&mut self) -> ValidBatch {
        let last = self.model.remembered(ProducerId(PRODUCER)).first().map(|batch| batch.header().last_sequence());
        let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(PRODUCER), 0, last.map_or(0, |at| at + 1));
        self.batches_made += 1;
        for _ in 0..2 {
            builder.push(self.batches_made, None, Some(&[self.batches_made as u8; 250]));
        }
        self.model.push(builder.finish_valid())
    }
}

type Shared = Rc<RefCell<Ledger>>;

async fn open(process: &Process, ledger: &Shared) -> Result<Log, LogError> {
    let leader_epoch = LeaderEpoch(ledger.borrow().model.epoch);
    let log = Log::open(&process.store, LogOptions { leader_epoch, ..options(CONFIG) }).await?;
    let (ledger, end) = (&mut *ledger.borrow_mut(), log.end_offset());
    assert!(end >= ledger.appended.max(ledger.synced), "acknowledged records are lost: the log ends at {end}");
    ledger.model.cut_to(end);
    (ledger.appended, ledger.synced) = (end, end);
    Ok(log)
}

/// Goes on after an error for as long as the log does.
async fn perform(log: &Log, ledger: &Shared, steps: &[Step]) -> Result<(), LogError> {
    for step in steps {
        match *step {
            Step::Append(count) => {
                let batches: Vec<_> = (0..count).map(|_| ledger.borrow_mut().next_batch()).collect();
                let mut outcomes = Vec::new();
                log.append_all(batches, &mut outcomes).await;
                if let Some(last) = outcomes.iter().flatten().last() {
                    ledger.borrow_mut().appended = last.end_offset;
                }
                log.health()?;
                let ledger = &mut *ledger.borrow_mut();
                ledger.model.cut_to(ledger.appended);
            }
            Step::Sync => ledger.borrow_mut().synced = log.sync().await?,
            Step::Checkpoint if log.checkpoint().await.is_ok() => ledger.borrow_mut().synced = log.end_offset(),
            Step::Checkpoint => log.health()?,
            Step::NewEpoch => {
                ledger.borrow_mut().model.epoch += 1;
                log.begin_epoch(LeaderEpoch(ledger.borrow().model.epoch));
            }
        }
    }
    Ok(())
}

struct Trial {
    rig: Rig,
    ledger: Shared,
    /// What is printed if the trial fails.
    story: String,
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.story);
        }
    }
}

impl Trial {
    fn new(path: AppendPath, seed: u64) -> Self {
        Self { rig: Rig::appending_by(path, seed), ledger: Shared::default(), story: format!("{path:?}") }
    }

    /// Runs a process with a fault at its `operation`-th file operation, and says whether it got that far.
    fn strike(
        &mut self,
        (fault, operation): (Fault, u64),
        main: impl AsyncFnOnce(Process, Shared) -> Result<(), LogError> + 'static,
    ) -> bool {
        self.story += &format!(", {fault:?} at operation {operation}");
        let (machine, ledger) = (&self.rig.machine, self.ledger.clone());
        let due = fault.arm(machine, operation);
        let outcome = self.rig.try_run(async move |process| main(process, ledger).await);
        machine.clear_faults();
        let struck = machine.file_operations() >= due;
        if let Some(Err(error)) = outcome {
            assert!(struck && fault == Fault::Error && matches!(error, LogError::Io { .. }), "{error}");
        }
        if fault != Fault::Crash {
            self.ledger.borrow_mut().appended = Offset(0);
        }
        struck
    }

    fn strike_script(&mut self, fault: (Fault, u64)) -> bool {
        self.strike(fault, async |process, ledger| {
            let log = open(&process, &ledger).await?;
            perform(&log, &ledger, &SCRIPT).await?;
            log.close().await.inspect(|()| ledger.borrow_mut().synced = log.end_offset())
        })
    }

    fn strike_recovery(&mut self, fault: (Fault, u64)) -> bool {
        self.strike(fault, async |process, ledger| open(&process, &ledger).await.map(drop))
    }

    fn lose_power(&self) {
        self.rig.machine.power_loss();
        self.ledger.borrow_mut().appended = Offset(0);
    }

    fn run(&self, main: impl AsyncFnOnce(Process, Log, Shared) + 'static) {
        let ledger = self.ledger.clone();
        self.rig.run(async move |process| {
            let log = open(&process, &ledger).await.expect("the log recovers");
            main(process, log, ledger).await;
        });
    }

    /// Recovers, loses power, and must then find the same log with nothing left to repair. That takes `steps`.
    fn recover_twice(&self, steps: &'static [Step]) {
        self.run(async |_, _, _| {});
        self.lose_power();
        self.run(async move |_, log, ledger| {
            assert_needed_no_repair(&log);
            perform(&log, &ledger, steps).await.expect("the log takes appends");
        });
    }

    fn compare_with_the_model(&self) {
        self.run(async |process, log, ledger| {
            let mut model = ledger.borrow().model.clone();
            model.check_bytes(&process, &log).await;
            model.check_epochs(&log);
            model.check_retries(&log, [PRODUCER]).await;
            let batch = ledger.borrow_mut().next_batch();
            model.append(&log, batch).await;
            log.close().await.expect("the disk is sound");
            model.check_files(&process.machine, CONFIG.index_interval_bytes);
        });
    }
}

/// A short tail may have been read again, as its checkpoint can wait.
#[track_caller]
pub fn assert_needed_no_repair(log: &Log) {
    let found @ Recovery { scanned_bytes, lacked_recovery_point, .. } = log.recovery();
    assert_eq!(found, Recovery { scanned_bytes, lacked_recovery_point, ..Recovery::default() });
}

/// Calls `trial` with each operation's number, until it says that there is no such operation. Returns their count.
pub fn at_every_operation(mut trial: impl FnMut(u64) -> bool) -> usize {
    (1..).take_while(|operation| trial(*operation)).count()
}

fn one_fault(path: AppendPath, fault: Fault, seeds: u64) {
    for seed in 0..seeds {
        let operations = at_every_operation(|operation| {
            let mut trial = Trial::new(path, seed << 16 | operation);
            let struck = trial.strike_script((fault, operation));
            if seed % 2 == 1 {
                trial.lose_power();
            }
            // New batches take the place of those that were cut, and are then torn themselves.
            trial.recover_twice(&[Step::Append(1), Step::Append(1)]);
            trial.lose_power();
            trial.compare_with_the_model();
            struck
        });
        assert!(operations > 60, "the script has only {operations} operations");
    }
}

fn two_faults(path: AppendPath, first: Fault) {
    at_every_operation(|operation| {
        let mut struck = false;
        for second in [Fault::PowerLoss, Fault::Crash, Fault::Error] {
            at_every_operation(|second_operation| {
                // The same seed leaves the same directory for each of the second faults.
                let mut trial = Trial::new(path, operation);
                struck = trial.strike_script((first, operation));
                let struck_again = trial.strike_recovery((second, second_operation));
                trial.recover_twice(&[]);
                trial.compare_with_the_model();
                struck_again
            });
        }
        struck
    });
}

const PATHS: [AppendPath; 2] = [AppendPath::Inline, AppendPath::Ring];

#[test]
fn a_power_loss_at_any_operation_keeps_all_that_was_synced() {
    PATHS.into_iter().for_each(|path| one_fault(path, Fault::PowerLoss, 8));
}

#[test]
fn a_crash_at_any_operation_keeps_all_that_was_appended() {
    PATHS.into_iter().for_each(|path| one_fault(path, Fault::Crash, 2));
}

#[test]
fn an_error_at_any_operation_keeps_all_that_was_synced() {
    PATHS.into_iter().for_each(|path| one_fault(path, Fault::Error, 4));
}

#[test]
fn recovery_from_a_power_loss_survives_a_fault_at_any_operation() {
    PATHS.into_iter().for_each(|path| two_faults(path, Fault::PowerLoss));
}

#[test]
fn recovery_from_a_crash_survives_a_fault_at_any_operation() {
    PATHS.into_iter().for_each(|path| two_faults(path, Fault::Crash));
}

#[test]
fn recovery_from_an_error_survives_a_fault_at_any_operation() {
    PATHS.into_iter().for_each(|path| two_faults(path, Fault::Error));
}

#[test]
fn a_segment_that_is_created_during_a_sync_gets_its_name_synced_by_the_next() {
    for seed in 0..20 {
        let rig = Rig::new(seed);
        rig.machine.set_sync_latency(Duration::from_secs(1)..=Duration::from_secs(1));
        // The roll's own checkpoint would sync the directory too.
        rig.machine.set_lane_latency(Lane::Background, Duration::from_secs(60)..=Duration::from_secs(60));
        rig.run(async |process| {
            let log = process.open(segments_of(1)).await;
            log.append(batch(0)).await.unwrap();
            let (synced, appended) = zip(log.sync(), log.append(batch(1))).await;
            assert_eq!((synced.unwrap(), appended.unwrap().end_offset), (Offset(1), Offset(2)));
            assert_eq!(log.sync().await.unwrap(), Offset(2));
        });
        rig.machine.power_loss();
        assert_eq!(rig.run(async |process| process.open(segments_of(1)).await.end_offset()), Offset(2));
    }
}
