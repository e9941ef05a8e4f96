//! When a log starts a new segment.

use std::collections::BTreeSet;

use ringmill_log::batch::BatchHeader;
use ringmill_log::{LeaderEpoch, LogConfig, Offset, ReadLimits};

use crate::rig::{BATCH_BYTES, Rig, batch, name, offsets_of, segments_of};

/// The segments that these batches make, which must not depend on whether they come one by one or together.
fn segments(seed: u64, config: LogConfig, timestamps: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let batches: Vec<_> = timestamps.into_iter().map(batch).collect();
    let [singly, joined] = [1, batches.len()].map(|at_a_time| {
        let batches = batches.clone();
        Rig::new(seed).run(async move |process| {
            let (log, mut outcomes) = (process.open(config).await, Vec::new());
            for some in batches.chunks(at_a_time) {
                log.append_all(some.to_vec(), &mut outcomes).await;
            }
            assert!(outcomes.iter().all(Result::is_ok));
            offsets_of(&process.machine, "log")
        })
    });
    assert!(singly == joined || config.segment_jitter_ms > 0, "{singly:?} and {joined:?}");
    singly
}

#[test]
fn a_segment_fills_to_the_byte() {
    assert_eq!(batch(0).len(), BATCH_BYTES);
    assert_eq!(segments(1, segments_of(3), 0..7), [0, 3, 6]);
    assert_eq!(segments(1, LogConfig { segment_bytes: 299, ..LogConfig::default() }, 0..7), [0, 2, 4, 6]);
}

#[test]
fn a_batch_larger_than_a_segment_gets_one_of_its_own() {
    Rig::new(1).run(async |process| {
        let log = process.open(LogConfig { segment_bytes: 99, ..LogConfig::default() }).await;
        for offset in 0..3 {
            assert_eq!(log.append(batch(0)).await.unwrap().base_offset, Offset(offset));
        }
        let first = log.read(Offset(0), ReadLimits::bytes(1000)).await.unwrap().unwrap();
        assert_eq!((first.length(), first.ends_segment()), (100, true));
    });
}

#[test]
fn a_segment_ages_by_its_records_timestamps() {
    let config = LogConfig { segment_ms: 100, ..LogConfig::default() };
    assert_eq!(segments(1, config, [1_000, 1_100, 5, -1, 1_101, 1_201, 1_202]), [0, 4, 6]);
}

#[test]
fn a_segments_age_outlasts_a_restart() {
    let (rig, config) = (Rig::new(1), LogConfig { segment_ms: 100, ..LogConfig::default() });
    for timestamp in [1_000, 1_100, 1_101] {
        rig.run(async move |process| process.open(config).await.append(batch(timestamp)).await.unwrap());
    }
    assert_eq!(offsets_of(&rig.machine, "log"), [0, 2]);
}

#[test]
fn a_segment_without_timestamps_ages_by_the_clock() {
    Rig::new(1).run(async |process| {
        let log = process.open(LogConfig { segment_ms: 60_000, ..LogConfig::default() }).await;
        for shift_ms in [100_000, -70_000, 20_000, 20_000] {
            process.machine.shift_wall_clock(shift_ms);
            log.append(batch(-1)).await.unwrap();
        }
        assert_eq!(offsets_of(&process.machine, "log"), [0, 3]);
    });
}

#[test]
fn jitter_shortens_each_segment_by_an_amount_of_its_own() {
    let config = LogConfig { segment_ms: 20, segment_jitter_ms: 10, ..LogConfig::default() };
    let lengths: BTreeSet<_> = segments(1, config, 0..1_500).windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(lengths, (12..=21).collect());
}

#[test]
fn a_segment_rolls_when_either_index_is_full() {
    let config = LogConfig { segment_index_bytes: 48, index_interval_bytes: 0, ..LogConfig::default() };
    assert_eq!(segments(1, config, [5; 15]), [0, 7, 14], "six offsets, and the first batch has no entry");
    assert_eq!(segments(1, config, 0..9), [0, 4, 8], "four times, and the last is kept for the roll");
}

#[test]
fn a_segment_rolls_before_an_offset_overflows_its_index() {
    const LAST: i64 = i32::MAX as i64;
    let (rig, mut wide) = (Rig::new(1), batch(0));
    wide.stamp(Offset(0), LeaderEpoch(0));
    let mut bytes = wide.as_bytes().to_vec();
    BatchHeader { last_offset_delta: i32::MAX - 1, ..*wide.header() }.seal(&mut bytes);
    rig.write(&name(0, "log"), &bytes);
    rig.run(async |process| {
        let log = process.open(LogConfig { index_interval_bytes: 0, ..LogConfig::default() }).await;
        log.append_all([batch(1), batch(2)], &mut Vec::new()).await;
        log.close().await.unwrap();

        let log = process.open(LogConfig::default()).await;
        for (offset, position) in [(LAST - 1, 0), (LAST, 100), (LAST + 1, 0)] {
            let records = log.read(Offset(offset), ReadLimits::bytes(1)).await.unwrap().unwrap();
            assert_eq!(records.position().0, position);
        }
    });
    assert_eq!(offsets_of(&rig.machine, "log"), [0, LAST + 1]);
}

#[test]
fn a_roll_gives_back_the_space_that_was_preallocated() {
    Rig::new(1).run(async |process| {
        let config = LogConfig { segment_bytes: 1_000_000, segment_ms: 1, preallocate: true, ..LogConfig::default() };
        let log = process.open(config).await;
        log.append_all([0, 10, 20, 30].map(batch), &mut Vec::new()).await;
        assert_eq!(offsets_of(&process.machine, "log"), [0, 1, 2, 3]);
        assert_eq!(process.machine.disk_used_bytes() / 1_000_000, 1);
    });
}
