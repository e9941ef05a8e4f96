//! The log start offset, and which segments retention takes.

use futures_lite::future::{poll_once, zip};
use ringmill_log::batch::{BatchBuilder, Codec};
use ringmill_log::{LeaderEpoch, Log, LogOptions, Offset, ReadError, ReadLimits, Retention};

use super::view::View;
use super::{HOUR_MS, keyed};
use crate::rig::{Process, Rig, batch, offsets_of, options, segments_of};

const AN_HOUR: Retention = Retention { max_age_ms: Some(HOUR_MS), max_bytes: None };

fn bytes(limit: u64) -> Retention {
    Retention { max_bytes: Some(limit), max_age_ms: None }
}

/// Segments of two batches of 100 bytes.
async fn log_dated(process: &Process, timestamps: &[i64]) -> Log {
    let log = process.open(segments_of(2)).await;
    log.append_all(timestamps.iter().copied().map(batch), &mut Vec::new()).await;
    log
}

#[test]
fn a_segment_goes_by_its_largest_timestamp_and_shields_those_after_it() {
    Rig::new(1).run(async |process| {
        let (now, old) = (process.rt.unix_ms(), process.rt.unix_ms() - 2 * HOUR_MS);
        let log = log_dated(&process, &[old, old, now, old, old, old, old]).await;
        assert_eq!(log.apply_retention(AN_HOUR, log.end_offset()).await.unwrap(), 1);
        assert_eq!((log.start_offset(), offsets_of(&process.machine, "log")), (Offset(2), vec![2, 4, 6]));
    });
}

#[test]
fn a_segment_with_no_timestamp_goes_by_its_last_write_even_after_a_restart() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = log_dated(&process, &[-1, -1, -1]).await;
        process.machine.shift_wall_clock(2 * HOUR_MS);
        log.append(batch(-1)).await.unwrap();
        log.close().await.unwrap();
    });
    rig.run(async |process| {
        let log = process.open(segments_of(2)).await;
        assert_eq!(log.apply_retention(AN_HOUR, log.end_offset()).await.unwrap(), 1);
    });
}

#[test]
fn retention_by_size_leaves_at_least_the_limit() {
    Rig::new(1).run(async |process| {
        let log = log_dated(&process, &[0; 7]).await;
        log.apply_retention(bytes(301), log.end_offset()).await.unwrap();
        assert_eq!(log.size_bytes(), 500);
        log.apply_retention(bytes(300), log.end_offset()).await.unwrap();
        assert_eq!(log.size_bytes(), 300);
    });
}

#[test]
fn an_expired_active_segment_goes_once_it_is_below_the_high_watermark() {
    Rig::new(1).run(async |process| {
        let log = log_dated(&process, &[0; 4]).await;
        log.apply_retention(AN_HOUR, Offset(3)).await.unwrap();
        assert_eq!(log.start_offset(), Offset(2));
        log.apply_retention(AN_HOUR, Offset(4)).await.unwrap();
        assert_eq!((log.start_offset(), log.end_offset(), log.size_bytes()), (Offset(4), Offset(4), 0));

        let before = process.machine.file_operations();
        assert_eq!(log.apply_retention(AN_HOUR, Offset(4)).await.unwrap(), 0);
        assert_eq!(process.machine.file_operations(), before, "an empty log is left in peace");
    });
}

#[test]
fn an_append_that_races_with_the_expiry_of_the_active_segment_is_kept() {
    for seed in 0..40 {
        Rig::new(seed).run(async move |process| {
            let log = log_dated(&process, &[0; 3]).await;
            let late = async {
                process.rt.sleep(std::time::Duration::from_micros(seed * 500)).await;
                log.append(batch(process.rt.unix_ms())).await
            };
            let (applied, appended) = zip(log.apply_retention(AN_HOUR, Offset(3)), late).await;
            assert!(applied.is_ok() && appended.is_ok());
            assert_eq!(View::of(&process, &log).await.offsets().last(), Some(&3));
        });
    }
}

#[test]
fn a_start_inside_a_batch_hides_its_earlier_records_from_lookups() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let (log, mut builder) = (process.open(segments_of(10)).await, BatchBuilder::new(Codec::Lz4));
        [900, 10, 30].into_iter().for_each(|timestamp| _ = builder.push(timestamp, None, None));
        log.append(keyed(5, "a")).await.unwrap();
        log.begin_epoch(LeaderEpoch(2));
        log.append_all([builder.finish_valid(), keyed(20, "b")], &mut Vec::new()).await;
        assert_eq!(log.advance_start(Offset(2)).await.unwrap(), Offset(2));
        assert_eq!(log.advance_start(Offset(1)).await.unwrap(), Offset(2));
    });
    rig.machine.power_loss();
    rig.run(async |process| {
        let options = LogOptions { leader_epoch: LeaderEpoch(2), ..options(segments_of(10)) };
        let log = Log::open(&process.store, options).await.unwrap();
        assert!(matches!(log.read(Offset(1), ReadLimits::bytes(1)).await, Err(ReadError::OutOfRange(_))));
        assert_eq!(log.find_by_time(0).await.unwrap().unwrap().offset, Offset(2));
        assert_eq!(log.find_by_time(31).await.unwrap(), None);
        assert_eq!(log.find_latest_timestamp().await.unwrap().unwrap().offset, Offset(3));
        assert_eq!(log.end_of_epoch(LeaderEpoch(0)), Some((LeaderEpoch(0), Offset(2))));
    });
}

#[test]
fn a_caller_that_goes_away_does_not_fail_the_log() {
    Rig::new(1).run(async |process| {
        let log = log_dated(&process, &[0; 5]).await;
        assert!(poll_once(log.advance_start(Offset(3))).await.is_none());
        assert_eq!(log.advance_start(Offset(0)).await.unwrap(), Offset(3));
    });
}

#[test]
fn a_response_keeps_the_bytes_of_a_removed_segment() {
    Rig::new(1).run(async |process| {
        let log = log_dated(&process, &[0; 5]).await;
        let records = log.read(Offset(0), ReadLimits::bytes(1_000)).await.unwrap().unwrap();
        let before = records.read(&process.rt).await.unwrap();
        assert_eq!(log.apply_retention(bytes(0), log.end_offset()).await.unwrap(), 3);
        assert_eq!(records.read(&process.rt).await.unwrap(), before);
    });
}

#[test]
fn a_read_that_retention_overtakes_is_out_of_range() {
    Rig::new(1).run(async |process| {
        log_dated(&process, &[0; 5]).await.close().await.unwrap();
        let (log, slow) = (process.open(segments_of(2)).await, std::time::Duration::from_secs(60));
        process.machine.set_lane_latency(ringmill_rt::Lane::Reads, slow..=slow);
        let lookups = zip(log.read(Offset(0), ReadLimits::bytes(1)), log.find_by_time(0));
        let ((read, found), _) = zip(lookups, log.apply_retention(bytes(100), Offset(5))).await;
        assert!(matches!(read, Err(ReadError::OutOfRange(_))));
        assert_eq!(found.unwrap().unwrap().offset, Offset(4));
    });
}

#[test]
fn retention_frees_a_full_disk() {
    Rig::new(1).run(async |process| {
        let log = log_dated(&process, &[0; 7]).await;
        log.checkpoint().await.unwrap();
        process.machine.set_disk_capacity(Some(process.machine.disk_used_bytes()));
        assert_eq!(log.apply_retention(bytes(100), log.end_offset()).await.unwrap(), 3);
    });
}
