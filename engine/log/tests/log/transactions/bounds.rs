//! How many producers are remembered.

use std::time::Duration;

use ringmill_log::transaction::{Outcome, Protocol};
use ringmill_log::{AppendError, Entry, Log, LogOptions, Offset, Store, StoreOptions};

use super::{builder, marker, open_transactions, permit, producer, transactional, write};
use crate::rig::{Process, Rig};

const STEP: i64 = 1_000;

async fn open_logs(store: &Store, count: usize) -> Vec<Log> {
    let mut logs = Vec::new();
    for number in 0..count {
        logs.push(Log::open(store, LogOptions::new(format!("/data/t-{number}"))).await.expect("the log opens"));
    }
    logs
}

fn only_batch_of(id: i64) -> Entry {
    builder(producer(id, 0), 0).push(1, None, None).finish_valid().into()
}

async fn rest(process: &Process) {
    process.rt.sleep(Duration::from_millis(10)).await;
}

#[test]
fn a_million_short_lived_producers_leave_a_bounded_number_and_every_open_transaction() {
    const PRODUCERS: i64 = 1_000_000;
    Rig::new(1).run(async |process| {
        let logs = open_logs(&process.store, 4).await;
        write(&logs[0], transactional(producer(PRODUCERS, 0), 0)).await.unwrap();
        for first in (0..PRODUCERS).step_by(STEP as usize) {
            // One log gets most of them, and so meets its own bound as well as the store's.
            let log = &logs[(first / STEP % 8 - 4).max(0) as usize];
            log.append_all((first..first + STEP).map(only_batch_of), &mut Vec::new()).await;
            rest(&process).await;
        }
        let counts: Vec<_> = logs.iter().map(|log| log.producers().len()).collect();
        assert!(counts.iter().all(|count| *count <= 100_001), "{counts:?}");
        assert!((200_000..=StoreOptions::default().max_producers).contains(&counts.iter().sum()), "{counts:?}");
        assert_eq!(open_transactions(&logs[0]), [(PRODUCERS, Offset(0))]);
        assert!(logs[3].append(only_batch_of(PRODUCERS - 1)).await.unwrap().is_duplicate);
    });
}

#[test]
fn the_longest_idle_producers_of_all_logs_are_forgotten_first() {
    Rig::new(1).run(async |process| {
        let store = Store::new(&process.rt, StoreOptions { max_producers: 100, ..StoreOptions::default() });
        let logs = open_logs(&store, 2).await;
        logs[0].append_all([1_000, 1_001].map(only_batch_of), &mut Vec::new()).await;
        for id in 0..300 {
            write(&logs[1], transactional(producer(id, 0), 0)).await.unwrap();
            logs[1].append(Entry::marker(marker(producer(id, 0), Outcome::Commit), 1)).await.unwrap();
            logs[0]
                .append(builder(producer(1_001, 0), id as i32 + 1).push(1, None, None).finish_valid())
                .await
                .unwrap();
            rest(&process).await;
        }
        let ids = |log: &Log| log.producers().iter().map(|known| known.producer.id.0).collect::<Vec<_>>();
        assert_eq!(ids(&logs[0]), [1_001]);
        let kept = ids(&logs[1]);
        assert!((80..100).contains(&kept.len()) && kept[0] == 300 - kept.len() as i64, "{kept:?}");
    });
}

#[test]
fn permits_that_are_never_used_are_forgotten_too() {
    Rig::new(1).run(async |process| {
        let store = Store::new(&process.rt, StoreOptions { max_producers: 100, ..StoreOptions::default() });
        let log = &open_logs(&store, 1).await[0];
        let permits: Vec<_> = (0..200).map(|id| permit(log, producer(id, 0), 0, Protocol::Explicit).unwrap()).collect();
        rest(&process).await;
        assert!(matches!(log.check_permit(producer(0, 0), permits[0]), Err(AppendError::NotEnrolled { .. })));
        log.check_permit(producer(199, 0), permits[199]).unwrap();
    });
}

#[test]
fn a_log_that_hears_of_no_high_watermark_errs_towards_a_low_stable_offset() {
    const TRANSACTIONS: i32 = 70_000;
    Rig::new(1).run(async |process| {
        let (log, sender) = (&open_logs(&process.store, 1).await[0], producer(7, 0));
        let commit = |sequence| {
            [Entry::coordinator(transactional(sender, sequence)), Entry::marker(marker(sender, Outcome::Commit), 1)]
        };
        for first in (0..TRANSACTIONS).step_by(STEP as usize) {
            log.append_all((first..first + STEP as i32).flat_map(commit), &mut Vec::new()).await;
        }
        let stable = [101, 100_001, 140_000].map(|high_watermark| log.stable_offset(Offset(high_watermark)).0);
        assert_eq!(stable, [0, 100_000, 140_000]);
    });
}
