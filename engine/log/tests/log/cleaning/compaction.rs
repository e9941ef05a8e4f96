//! When compaction is due, what it leaves, and what it stays out of the way of.

use std::time::Duration;

use futures_lite::future::{or, zip};
use ringmill_log::batch::{BatchBuilder, Codec};
use ringmill_log::{CompactionLimits, CompactionPolicy, Log, LogError, Offset, ReadLimits, Retention};
use ringmill_rt::Lane;
use ringmill_wire::ProducerId;

use super::view::{View, check_files};
use super::{HOUR_MS, LIMITS, POLICY, compact, keyed, keyed_from};
use crate::rig::{Process, Rig, files, has_extension, name, offsets_of, segments_of};

/// A segment for each batch.
async fn log_of(process: &Process, batches: &[&str]) -> Log {
    let log = process.open(ringmill_log::LogConfig { segment_ms: 0, ..segments_of(4) }).await;
    for (timestamp, keys) in (process.rt.unix_ms() - 1_000..).zip(batches) {
        log.append(keyed(timestamp, keys)).await.expect("the log takes the batch");
    }
    log
}

async fn compacted(process: &Process, log: &Log, policy: CompactionPolicy) -> View {
    compact(log, policy, LIMITS, log.end_offset()).await.expect("the disk is sound");
    View::of(process, log).await
}

fn is_staging(process: &Process) -> bool {
    files(&process.machine).keys().any(|name| name.ends_with(".cleaned"))
}

#[test]
fn a_batch_keeps_its_offset_range_and_the_active_segment_is_untouched() {
    Rig::new(1).run(async |process| {
        let log = log_of(&process, &["abc", "bc", "aa"]).await;
        let view = compacted(&process, &log, POLICY).await;
        assert_eq!(view.offsets(), [0, 3, 4, 5, 6]);
        assert_eq!((view.headers[0].record_count, view.headers[0].last_offset()), (1, Offset(2)));
        assert_eq!(offsets_of(&process.machine, "log"), [0, 5], "small segments are merged");
    });
}

#[test]
fn nothing_at_or_past_the_high_watermark_supersedes_a_record() {
    Rig::new(1).run(async |process| {
        let log = log_of(&process, &["a", "a", "aa", "z"]).await;
        compact(&log, POLICY, LIMITS, Offset(3)).await.unwrap();
        assert_eq!(View::of(&process, &log).await.offsets(), [1, 2, 3, 4]);
    });
}

#[test]
fn a_tombstone_outlives_its_first_compaction_by_the_delete_retention_and_then_calls_for_another() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = log_of(&process, &["a", "A", "b", "z"]).await;
        process.machine.shift_wall_clock(5 * HOUR_MS);
        let view = compacted(&process, &log, POLICY).await;
        assert_eq!(view.offsets(), [1, 2, 3]);
        assert!(view.headers[0].delete_horizon() > Some(process.rt.unix_ms()));
        assert_eq!(compacted(&process, &log, POLICY).await, view);
        log.close().await.unwrap();
    });
    rig.run(async |process| {
        let log = process.open(segments_of(4)).await;
        assert_eq!(log.compaction_due(&POLICY, log.end_offset()), None);
        process.machine.shift_wall_clock(HOUR_MS);
        assert_eq!(log.compaction_due(&POLICY, log.end_offset()), Some(0.0));
        assert_eq!(compacted(&process, &log, POLICY).await.offsets(), [2, 3]);
    });
}

#[test]
fn a_producers_last_batch_stays_empty_until_the_producer_expires() {
    Rig::new(1).run(async |process| {
        let log = process.open(segments_of(5)).await;
        let mut producer = BatchBuilder::new(Codec::Gzip).producer(ProducerId(7), 0, 0);
        let batches = [keyed_from(&mut producer, 1, "a"), keyed_from(&mut producer, 1, "a"), keyed(1, "a")];
        log.append_all(batches.into_iter().chain([keyed(1, "zzzzzz")]), &mut Vec::new()).await;
        let first = compacted(&process, &log, POLICY).await.headers[0];
        assert_eq!((first.base_offset, first.record_count, first.last_sequence()), (Offset(1), 0, 1));

        log.expire_producers(i64::MAX);
        log.append(keyed(1, "yyyyyy")).await.unwrap();
        assert_eq!(compacted(&process, &log, POLICY).await.headers[0].base_offset, Offset(2));
    });
}

#[test]
fn a_record_with_no_key_is_dropped() {
    Rig::new(1).run(async |process| {
        let log = process.open(segments_of(2)).await;
        log.append_all([crate::rig::batch(1), keyed(1, "a"), keyed(1, "z")], &mut Vec::new()).await;
        assert_eq!(compacted(&process, &log, POLICY).await.offsets(), [1, 2]);
    });
}

#[test]
fn compaction_is_due_above_the_dirty_ratio() {
    Rig::new(1).run(async |process| {
        let log = log_of(&process, &["a", "b", "c"]).await;
        assert_eq!(log.compaction_due(&POLICY, log.end_offset()), Some(1.0));
        compacted(&process, &log, POLICY).await;
        for (later, due) in [(1, None), (2, None), (3, Some(0.6))] {
            log.append(keyed(process.rt.unix_ms() + later, "d")).await.unwrap();
            assert_eq!(log.compaction_due(&POLICY, log.end_offset()), due);
        }
    });
}

#[test]
fn the_minimum_lag_spares_young_segments() {
    Rig::new(1).run(async |process| {
        let (log, policy) = (log_of(&process, &["a", "a"]).await, CompactionPolicy { min_lag_ms: HOUR_MS, ..POLICY });
        assert_eq!(log.compaction_due(&policy, log.end_offset()), None);
        process.machine.shift_wall_clock(2 * HOUR_MS);
        let now = process.rt.unix_ms();
        log.append_all([keyed(now, "a"), keyed(now + 1, "z")], &mut Vec::new()).await;
        assert_eq!(compacted(&process, &log, policy).await.offsets(), [1, 2, 3]);
    });
}

#[test]
fn the_maximum_lag_rolls_an_idle_active_segment() {
    Rig::new(1).run(async |process| {
        let policy = CompactionPolicy { max_lag_ms: HOUR_MS, min_dirty_ratio: 1.0, ..POLICY };
        let log = log_of(&process, &["a", "aa"]).await;
        assert_eq!(log.compaction_due(&policy, log.end_offset()), None);
        process.machine.shift_wall_clock(HOUR_MS);
        assert!(log.compaction_due(&policy, log.end_offset()).is_some());
        assert_eq!(compacted(&process, &log, policy).await.offsets(), [2]);
        assert_eq!(log.compaction_due(&policy, log.end_offset()), None);
    });
}

#[test]
fn a_batch_with_more_keys_than_the_map_holds_takes_several_passes() {
    Rig::new(1).run(async |process| {
        let log = log_of(&process, &["abcdabcd", "z"]).await;
        let two_keys = CompactionLimits { key_map_bytes: 60, ..LIMITS };
        assert_eq!(compact(&log, POLICY, two_keys, log.end_offset()).await.unwrap(), 4);
        assert_eq!(View::of(&process, &log).await.offsets(), [4, 5, 6, 7, 8]);
    });
}

#[test]
fn a_segment_that_loses_nothing_is_not_written_again() {
    Rig::new(1).run(async |process| {
        let log = log_of(&process, &["abcdefgh", "ijklmnop", "z"]).await;
        compacted(&process, &log, POLICY).await;
        assert_eq!(process.machine.disk_counts(has_extension("cleaned")).bytes_written, 0);
    });
}

#[test]
fn appends_checkpoints_and_reads_do_not_wait_for_a_step() {
    Rig::new(1).run(async |process| {
        let (log, slow) = (log_of(&process, &["a", "a", "z"]).await, Duration::from_secs(3_600));
        let mut compaction = log.compaction(POLICY, LIMITS, log.end_offset());
        while !is_staging(&process) {
            compaction.step().await.unwrap();
        }
        process.machine.set_lane_latency(Lane::Cleaner, slow..=slow);
        let others = async {
            log.append(keyed(process.rt.unix_ms(), "y")).await.unwrap();
            log.checkpoint().await.unwrap();
            assert_eq!(View::of(&process, &log).await.offsets(), [0, 1, 2, 3]);
            true
        };
        assert!(or(async { compaction.step().await.is_err() }, others).await);
    });
}

#[test]
fn a_response_keeps_the_bytes_of_a_replaced_segment_and_a_slow_read_finds_the_new_one() {
    Rig::new(1).run(async |process| {
        log_of(&process, &["ab", "ab", "z"]).await.close().await.unwrap();
        let (log, slow) = (process.open(segments_of(4)).await, Duration::from_secs(60));
        let records = log.read(Offset(2), ReadLimits::bytes(1_000)).await.unwrap().unwrap();
        let before = records.read(&process.rt).await.unwrap();
        process.machine.set_lane_latency(Lane::Reads, slow..=slow);
        let (slow_view, _) = zip(View::of(&process, &log), compact(&log, POLICY, LIMITS, Offset(5))).await;
        assert_eq!(slow_view.offsets(), [2, 3, 4]);
        assert_eq!(records.read(&process.rt).await.unwrap(), before);
    });
}

#[test]
fn a_compaction_may_be_overtaken_cancelled_or_cut_off_after_any_step() {
    for (steps, way) in (0..16).flat_map(|steps| [0, 1, 2].map(|way| (steps, way))) {
        Rig::new(steps).run(async move |process| {
            let log = log_of(&process, &["ab", "ab", "ab", "ab", "z"]).await;
            let mut compaction = log.compaction(POLICY, LIMITS, log.end_offset());
            for _ in 0..steps {
                compaction.step().await.unwrap();
            }
            match way {
                0 => {
                    log.advance_start(Offset(3)).await.unwrap();
                    log.apply_retention(Retention::default(), log.end_offset()).await.unwrap();
                    while compaction.step().await.unwrap().is_some() {}
                    assert_eq!(View::of(&process, &log).await.offsets(), [6, 7, 8]);
                }
                1 => compaction.cancel().await,
                _ => {
                    let (_, before) = (zip(compaction.step(), log.abandon()).await, files(&process.machine));
                    assert!(matches!(compaction.step().await, Err(LogError::Closed)));
                    process.rt.sleep(Duration::from_secs(1)).await;
                    assert!(files(&process.machine) == before);
                    return;
                }
            }
            log.close().await.unwrap();
            check_files(&process.machine);
        });
    }
}

#[test]
fn a_full_disk_ends_the_compaction_and_leaves_nothing_behind() {
    for room in (0..600).step_by(40) {
        Rig::new(room).run(async move |process| {
            let log = log_of(&process, &["ab", "ac", "z"]).await;
            log.checkpoint().await.unwrap();
            process.machine.set_disk_capacity(Some(process.machine.disk_used_bytes() + room));
            let outcome = compact(&log, POLICY, LIMITS, log.end_offset()).await;
            assert!(!is_staging(&process) && (room > 0 || outcome.is_err()));
            assert_eq!(View::of(&process, &log).await.offsets().len(), if outcome.is_ok() { 4 } else { 5 });
        });
    }
}

#[test]
fn a_damaged_batch_is_reported_and_supersedes_nothing() {
    let rig = Rig::new(1);
    rig.run(async |process| log_of(&process, &["a", "b", "z"]).await.close().await.unwrap());
    // This makes the key `a`.
    rig.edit(&name(1, "log"), |bytes| bytes[66] ^= 3);
    let before = rig.files();
    let error = rig.run(async |process| compact(&process.open(segments_of(4)).await, POLICY, LIMITS, Offset(3)).await);
    assert!(error.unwrap_err().to_string().ends_with("at byte 0, the batch's checksum is wrong"));
    assert!(rig.files() == before);
}

#[test]
fn an_expired_tombstone_waits_for_the_clean_limit_and_is_not_due_meanwhile() {
    Rig::new(1).run(async |process| {
        let log = log_of(&process, &["ab", "A", "B", "c", "z"]).await;
        let below = |limit| CompactionPolicy { clean_limit: Offset(limit), ..POLICY };
        compacted(&process, &log, below(0)).await;
        process.machine.shift_wall_clock(2 * HOUR_MS);
        assert_eq!(compacted(&process, &log, below(2)).await.offsets(), [2, 3, 4, 5]);
        assert_eq!(compacted(&process, &log, below(3)).await.offsets(), [3, 4, 5]);
        assert_eq!(log.compaction_due(&below(3), log.end_offset()), None);
        assert_eq!(log.compaction_due(&below(5), log.end_offset()), Some(0.0));
        assert_eq!(compacted(&process, &log, below(5)).await.offsets(), [4, 5]);
    });
}

#[test]
fn the_cleaned_offset_survives_a_power_loss_from_the_moment_that_it_is_told() {
    for steps in 0.. {
        let rig = Rig::new(steps);
        let told = rig.run(async move |process| {
            let log = log_of(&process, &["a", "a", "b", "z"]).await;
            let mut compaction = log.compaction(POLICY, LIMITS, log.end_offset());
            for _ in 0..steps {
                compaction.step().await.unwrap();
            }
            log.cleaned_offset()
        });
        rig.machine.power_loss();
        assert_eq!(rig.run(async |process| process.open(segments_of(4)).await.cleaned_offset()), told);
        assert!(steps < 100, "the compaction is never told of");
        if told == Offset(3) {
            break;
        }
    }
}

#[test]
fn a_record_that_was_cut_supersedes_none_in_a_compaction_that_had_begun() {
    for steps in 0.. {
        let had_cleaned = Rig::new(steps).run(async move |process| {
            let log = log_of(&process, &["a", "b", "a", "z"]).await;
            let mut compaction = log.compaction(POLICY, LIMITS, log.end_offset());
            for _ in 0..steps {
                compaction.step().await.unwrap();
            }
            let had_cleaned = View::of(&process, &log).await.offsets() != [0, 1, 2, 3];
            log.truncate(Offset(2)).await.unwrap();
            while compaction.step().await.unwrap().is_some() {}
            assert_eq!(View::of(&process, &log).await.offsets(), [0, 1][usize::from(had_cleaned)..]);
            assert!(!is_staging(&process) && log.cleaned_offset() <= Offset(2));
            had_cleaned
        });
        if had_cleaned {
            break;
        }
    }
}
