//! The stable offset, and the aborted transactions that come with a read.

use ringmill_log::transaction::Outcome;
use ringmill_log::{Entry, Log, LogConfig, Offset, ReadLimits, Retention};

use super::history::History;
use super::{marker, producer, stable, transactional};
use crate::rig::{Rig, has_extension, segments_of};

/// Each listed producer with its first offset.
async fn listed(log: &Log, offset: i64, max_bytes: usize) -> Vec<(i64, i64)> {
    let limits = ReadLimits { max_bytes, below: Offset(stable(log)) };
    let (_, aborted) =
        log.read_committed(Offset(offset), limits).await.expect("the log can be read").expect("it has any");
    aborted.iter().map(|aborted| (aborted.producer_id.0, aborted.first_offset.0)).collect()
}

#[test]
fn a_transaction_is_stable_once_the_high_watermark_has_passed_its_marker() {
    Rig::new(1).run(async |process| {
        let log = process.open(LogConfig::default()).await;
        History::default().play(&log, "a 1b 2c 3d 3+ 1- e 2+ 4f g").await;
        let stable: Vec<_> = (0..=10).map(|high_watermark| log.stable_offset(Offset(high_watermark)).0).collect();
        assert_eq!(stable, [0, 1, 1, 1, 1, 1, 2, 2, 8, 8, 8]);
    });
}

#[test]
fn a_read_lists_only_the_aborts_that_reach_into_it() {
    Rig::new(1).run(async |process| {
        let log = process.open(LogConfig::default()).await;
        History::default().play(&log, "1a 1- 2b 1c 1+ 1d 1- 2- 3- e").await;
        assert_eq!(listed(&log, 0, usize::MAX).await, [(1, 0), (1, 5), (2, 2)]);
        assert_eq!(listed(&log, 0, 0).await, [(1, 0)]);
        assert_eq!(listed(&log, 3, 0).await, [(2, 2)]);
        assert_eq!(listed(&log, 8, usize::MAX).await, []);
    });
}

#[test]
fn an_abort_is_found_many_segments_after_its_records() {
    Rig::new(1).run(async |process| {
        let (log, mut history) = (process.open(segments_of(2)).await, History::default());
        history.play(&log, &format!("1a {} 1- c", "2b 2- ".repeat(20))).await;
        log.checkpoint().await.unwrap();
        assert_eq!(history.check_all(&process, &log, false).await, [42]);
    });
}

#[test]
fn a_list_may_span_index_pages_and_the_entries_in_memory() {
    const ABORTS: i32 = 9_000;
    Rig::new(1).run(async |process| {
        let (log, sender) = (process.open(LogConfig::default()).await, producer(7, 0));
        let abort = |sequence| {
            [Entry::coordinator(transactional(sender, sequence)), Entry::marker(marker(sender, Outcome::Abort), 1)]
        };
        log.append_all((10..ABORTS).flat_map(abort), &mut Vec::new()).await;
        log.checkpoint().await.unwrap();
        log.append_all((0..10).flat_map(abort), &mut Vec::new()).await;
        for first in [0, 4_095, 4_096, 8_989, 8_990, 8_999] {
            let expected: Vec<_> = (first..i64::from(ABORTS)).map(|number| (7, 2 * number)).collect();
            assert_eq!(listed(&log, 2 * first, usize::MAX).await, expected);
            assert_eq!(listed(&log, 2 * first, 0).await, expected[..1]);
        }
    });
}

#[test]
fn a_reader_past_the_last_abort_reads_no_transaction_index() {
    Rig::new(1).run(async |process| {
        let log = process.open(LogConfig::default()).await;
        History::default().play(&log, "1a 1- 1b 1+").await;
        log.checkpoint().await.unwrap();
        process.machine.reset_counts();
        assert_eq!(listed(&log, 2, usize::MAX).await, []);
        assert_eq!(process.machine.disk_counts(has_extension("txnindex")).operations, 0);
    });
}

#[test]
fn a_transaction_whose_first_records_were_deleted_is_still_held_back_and_then_hidden() {
    let rig = Rig::new(1);
    let mut history = rig.run(async |process| {
        let (log, mut history) = (process.open(segments_of(2)).await, History::default());
        history.play(&log, "1a b c d 1e f").await;
        log.advance_start(Offset(3)).await.unwrap();
        assert_eq!(log.apply_retention(Retention::default(), Offset(6)).await.unwrap(), 1);
        assert_eq!(stable(&log), 3);
        history
    });
    rig.run(async move |process| {
        let log = process.open(segments_of(2)).await;
        assert_eq!(stable(&log), 3);
        history.play(&log, "1-").await;
        assert_eq!(history.check_all(&process, &log, false).await, [3, 5]);
    });
}
