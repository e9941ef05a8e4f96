//! Futures that are dropped half way, and calls that overlap.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{poll_once, zip};
use ringmill_log::{LeaderEpoch, Log, LogError, Offset};
use ringmill_rt::Lane;

use crate::model::Model;
use crate::rig::{Process, Rig, batch, segments_of};

/// Longer than any work that a simulated disk has been given can take.
const SETTLED: Duration = Duration::from_secs(10);

/// Drops `work` at its `waits`-th wait. False if it finished first.
async fn cancel_at<T>(waits: usize, work: impl Future<Output = T>) -> bool {
    let (mut work, mut waited) = (pin!(work), 0);
    std::future::poll_fn(|cx| {
        waited += 1;
        match work.as_mut().poll(cx) {
            std::task::Poll::Pending if waited < waits => std::task::Poll::Pending,
            poll => std::task::Poll::Ready(poll.is_pending()),
        }
    })
    .await
}

/// Cancels `call` at each of its waits, on a log of three batches that is due to roll, and then runs `after`.
fn at_every_wait(
    call: impl AsyncFn(&Log, &mut Model) + Copy + 'static,
    after: impl AsyncFn(&Process, Log, Model) + Copy + 'static,
) {
    for seed in 0..20 {
        let cancels = |waits: &usize| {
            let waits = *waits;
            Rig::new(seed).run(async move |process| {
                let (log, mut model) = (process.open(segments_of(3)).await, Model::default());
                log.append_all([0, 1, 2].map(|timestamp| model.push(batch(timestamp))), &mut Vec::new()).await;
                // What is cancelled is slow, and what comes after it is quick.
                set_latency(&process, Duration::from_millis(500));
                let cancelled = cancel_at(waits, call(&log, &mut model)).await;
                set_latency(&process, Duration::from_micros(1));
                after(&process, log, model).await;
                cancelled
            })
        };
        assert!((1..).take_while(cancels).count() > 0);
    }
}

fn set_latency(process: &Process, latency: Duration) {
    process.machine.set_sync_latency(latency..=latency);
    process.machine.set_lane_latency(Lane::Files, latency..=latency);
    process.machine.set_lane_latency(Lane::Background, latency..=latency);
}

fn for_every_call(after: impl AsyncFn(&Process, Log, Model) + Copy + 'static) {
    at_every_wait(async |log, model| drop(log.append(model.push(batch(3))).await), after);
    at_every_wait(async |log, _| drop(log.sync().await), after);
    at_every_wait(async |log, _| drop(log.checkpoint().await), after);
    at_every_wait(async |log, _| drop(log.close().await), after);
}

#[test]
fn nothing_touches_an_abandoned_logs_directory_whatever_was_cancelled() {
    for_every_call(async |process, log, _| {
        log.abandon().await;
        let operations = process.machine.file_operations();
        process.rt.sleep(SETTLED).await;
        assert_eq!(process.machine.file_operations(), operations);
    });
}

#[test]
fn cancelled_work_does_not_land_in_the_log_that_is_opened_next() {
    for_every_call(async |process, log, mut model| {
        drop(log);
        let log = process.open(segments_of(3)).await;
        assert!(log.end_offset() >= Offset(3));
        model.cut_to(log.end_offset());
        for timestamp in 10..15 {
            model.append(&log, batch(timestamp)).await;
        }
        log.close().await.unwrap();
        let operations = process.machine.file_operations();
        process.rt.sleep(SETTLED).await;
        assert_eq!(process.machine.file_operations(), operations);
        model.check_files(&process.machine, segments_of(3).index_interval_bytes);
    });
}

#[test]
fn a_cancelled_write_fails_the_log_and_a_cancelled_wait_for_its_turn_does_not() {
    Rig::new(1).run(async |process| {
        let log = process.open(segments_of(9)).await;
        log.append(batch(0)).await.unwrap();
        let mut writing = Box::pin(log.append(batch(1)));
        assert!(poll_once(&mut writing).await.is_none());
        assert!(cancel_at(1, log.append(batch(2))).await);
        assert!(log.health().is_ok());
        drop(writing);
        assert!(matches!(log.sync().await, Err(LogError::Cancelled)));
    });
}

#[test]
fn a_cancelled_open_ends_before_the_next_begins() {
    Rig::new(1).run(async |process| {
        set_latency(&process, Duration::from_millis(500));
        assert!(cancel_at(1, process.open(segments_of(3))).await);
        set_latency(&process, Duration::from_micros(1));
        let log = process.open(segments_of(3)).await;
        let operations = process.machine.file_operations();
        process.rt.sleep(SETTLED).await;
        assert_eq!(process.machine.file_operations(), operations);
        assert!(log.health().is_ok());
    });
}

#[test]
fn opening_a_directory_again_closes_the_earlier_log() {
    Rig::new(1).run(async |process| {
        let earlier = process.open(segments_of(1)).await;
        earlier.append_all([0, 1].map(batch), &mut Vec::new()).await;
        let later = process.open(segments_of(1)).await;
        assert!(matches!(earlier.health(), Err(LogError::Closed)));
        assert_eq!(later.append(batch(2)).await.unwrap().base_offset, Offset(2));
    });
}

#[test]
fn an_epoch_that_begins_during_a_write_starts_after_it() {
    Rig::new(1).run(async |process| {
        let (log, mut model) = (process.open(segments_of(9)).await, Model::default());
        model.append(&log, batch(0)).await;
        zip(model.append(&log, batch(1)), async { log.begin_epoch(LeaderEpoch(1)) }).await;
        model.epoch = 1;
        model.append(&log, batch(2)).await;
        model.check_everything(&process, &log).await;
        zip(log.close(), async { log.begin_epoch(LeaderEpoch(2)) }).await.0.unwrap();
    });
}
