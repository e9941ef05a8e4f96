//! What a log costs: syncs, writes, open files, and its thread's time.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::or;
use ringmill_log::{Log, LogConfig, LogOptions, Offset, ReadError, ReadLimits, Store, StoreOptions, directory};
use ringmill_rt::{Lane, Queue, Rt};

use crate::rig::{BATCH_BYTES, DIR, Rig, batch, has_extension, segments_of};

async fn run_together<F: Future<Output = ()> + 'static>(rt: &Rt, tasks: impl IntoIterator<Item = F>) {
    let running = Rc::new(Cell::new(0));
    for task in tasks {
        let running = running.clone();
        running.update(|count| count + 1);
        rt.spawn(Queue::Requests, async move {
            task.await;
            running.update(|count| count - 1);
        });
    }
    while running.get() > 0 {
        rt.sleep(Duration::from_millis(1)).await;
    }
}

#[test]
fn concurrent_callers_share_syncs_and_each_is_covered() {
    let rig = Rig::new(1);
    rig.machine.set_sync_latency(Duration::from_millis(20)..=Duration::from_millis(20));
    rig.run(async |process| {
        let log = process.open(LogConfig::default()).await;
        process.machine.reset_counts();
        let writer = async |log: Log| {
            for timestamp in 0..10 {
                let appended = log.append(batch(timestamp)).await.unwrap();
                assert!(log.sync().await.unwrap() >= appended.end_offset);
            }
        };
        run_together(&process.rt, (0..100).map(|_| writer(log.clone()))).await;
        let syncs = process.machine.disk_counts(|_| true).syncs;
        assert!((10..=25).contains(&syncs), "{syncs} syncs served 1,000 calls");
        log.sync().await.unwrap();
        assert_eq!(process.machine.disk_counts(|_| true).syncs, syncs, "nothing was left to sync");
    });
    rig.machine.power_loss();
    assert_eq!(rig.run(async |process| process.open(LogConfig::default()).await.end_offset()), Offset(1_000));
}

#[test]
fn joined_batches_leave_in_one_write() {
    Rig::new(1).run(async |process| {
        let log = process.open(LogConfig::default()).await;
        process.machine.reset_counts();
        log.append_all((0..100).map(batch), &mut Vec::new()).await;
        let counts = process.machine.disk_counts(|_| true);
        assert_eq!(counts.bytes_written, 100 * BATCH_BYTES as u64);
        assert!(counts.operations <= 3, "one write, and what a short one leaves: {counts:?}");
    });
}

#[test]
fn open_files_stay_within_the_bound_and_readers_cannot_stop_writers() {
    const LIMIT: usize = 8;
    Rig::new(1).run(async |process| {
        let store = Store::new(&process.rt, StoreOptions { max_open_files: LIMIT, ..StoreOptions::default() });
        let mut logs = Vec::new();
        for number in 0..40 {
            let options = LogOptions { config: segments_of(2), ..LogOptions::new(format!("/data/t-{number}")) };
            logs.push(Log::open(&store, options).await.unwrap());
        }
        let writer = async |log: Log| {
            for timestamp in 0..5 {
                log.append(batch(timestamp)).await.unwrap();
                log.sync().await.unwrap();
            }
        };
        run_together(&process.rt, logs.iter().cloned().map(writer)).await;

        let read = async |log: &Log| log.read(Offset(0), ReadLimits::bytes(1)).await;
        let mut held = Vec::new();
        for log in &logs[..store.max_files_for_readers()] {
            held.extend([read(log).await.unwrap().unwrap(), read(log).await.unwrap().unwrap()]);
        }
        assert!(matches!(read(&logs[39]).await, Err(ReadError::TooManyOpenFiles)));
        logs.remove(0).close().await.unwrap();
        run_together(&process.rt, logs.iter().cloned().map(writer)).await;
        assert!(logs.iter().all(|log| log.durable_offset() == Offset(10)));
        for records in held {
            assert_eq!(records.read(&process.rt).await.unwrap()[16..], batch(0).as_bytes()[16..]);
        }
        assert!(read(&logs[38]).await.is_ok());
        // Simulated helpers take turns, and each opens one file at a time.
        assert!(process.machine.peak_open_files() <= LIMIT + 1, "{}", process.machine.peak_open_files());

        drop(logs);
        while process.machine.open_files() > 0 {
            process.rt.sleep(Duration::from_secs(1)).await;
        }
    });
}

#[test]
fn records_stay_readable_after_their_log_is_deleted() {
    Rig::new(1).run(async |process| {
        let log = process.open(LogConfig::default()).await;
        log.append(batch(1)).await.unwrap();
        let records = log.read(Offset(0), ReadLimits::bytes(1)).await.unwrap().unwrap();
        log.abandon().await;
        let disk = process.machine.host().disk();
        disk.remove_dir(&directory::mark_deleted(&disk, DIR.as_ref(), 7).unwrap()).unwrap();

        process.open(LogConfig::default()).await.append(batch(2)).await.unwrap();
        assert_eq!(records.read(&process.rt).await.unwrap()[16..], batch(1).as_bytes()[16..]);
    });
}

#[test]
fn a_cold_read_holds_up_no_append_sync_or_warm_read() {
    Rig::new(1).run(async |process| {
        let (log, machine) = (process.open(segments_of(50)).await, &process.machine);
        log.append_all((0..120).map(batch), &mut Vec::new()).await;
        log.close().await.unwrap();
        let log = process.open(segments_of(50)).await;
        machine.evict_cache();
        machine.set_lane_latency(Lane::Reads, Duration::from_secs(60)..=Duration::from_secs(60));

        let cold = async || {
            assert_eq!(log.find_by_time(75).await.unwrap().unwrap().offset, Offset(75));
            log.read(Offset(25), ReadLimits::bytes(500)).await.unwrap().unwrap().read(&process.rt).await.unwrap();
            "cold"
        };
        let warm = async {
            for timestamp in 0..100 {
                let appended = log.append(batch(timestamp)).await.unwrap();
                log.sync().await.unwrap();
                let records = log.read(appended.base_offset, ReadLimits::bytes(1)).await.unwrap().unwrap();
                records.read(&process.rt).await.unwrap();
            }
            "warm"
        };
        let started = process.rt.now();
        assert_eq!(or(cold(), warm).await, "warm");
        assert!(process.rt.now() - started < Duration::from_secs(60), "something waited for the cold read");
        cold().await;
        assert!(machine.disk_counts(has_extension("index")).bytes_read > 0);
        assert_eq!(machine.cold_reads_on_executors(), 0);
    });
}
