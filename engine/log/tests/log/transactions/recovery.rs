//! What is known of transactions after a restart, whatever has become of the side files.

use ringmill_log::{Offset, Recovery};

use super::history::History;
use super::open_transactions;
use crate::rig::{Rig, name, offsets_of, segments_of};

/// Transactions that span segments, an abort in the active segment, and one that stays open.
const SCRIPT: &str = "1a 2b c 1d 3e 1- 2+! 3f 1g 3-! 2h 1+ 2- 4i 5j 5-";

fn closed() -> (Rig, History) {
    let rig = Rig::new(1);
    let history = rig.run(async |process| {
        let (log, mut history) = (process.open(segments_of(3)).await, History::default());
        history.play(&log, SCRIPT).await;
        log.close().await.expect("the disk is sound");
        history
    });
    (rig, history)
}

fn reopen(rig: &Rig, history: &History) -> Recovery {
    let history = history.clone();
    rig.run(async move |process| {
        let log = process.open(segments_of(3)).await;
        assert_eq!(history.check_all(&process, &log, false).await, [1, 2, 8]);
        assert_eq!(open_transactions(&log), [(4, Offset(13))]);
        log.close().await.expect("the disk is sound");
        log.recovery()
    })
}

fn transaction_indexes(rig: &Rig) -> Vec<(String, Vec<u8>)> {
    rig.files().into_iter().filter(|(name, _)| name.ends_with(".txnindex")).collect()
}

#[test]
fn a_marker_that_was_not_committed_still_holds_the_stable_offset_back_after_a_restart() {
    let (rig, history) = closed();
    rig.run(async move |process| {
        let log = process.open(segments_of(3)).await;
        assert_eq!(log.recovery(), Recovery::default());
        for high_watermark in 0..=log.end_offset().0 {
            history.check(&process, &log, Offset(high_watermark), false).await;
        }
    });
}

#[test]
fn lost_side_files_leave_the_same_transaction_indexes() {
    for lost in [&[".txnindex"][..], &[".txnindex", ".snapshot"], &[".index"], &["recovery-point", ".txnindex"]] {
        let (rig, history) = closed();
        let written = transaction_indexes(&rig);
        assert_eq!(written.len(), 4);
        rig.files().keys().filter(|name| lost.iter().any(|it| name.ends_with(it))).for_each(|name| rig.remove(name));
        assert_ne!(reopen(&rig, &history), Recovery::default());
        assert_eq!(transaction_indexes(&rig), written, "without {lost:?}");
        assert_eq!(reopen(&rig, &history), Recovery::default());
    }
}

#[test]
fn a_transaction_index_with_any_byte_changed_or_missing_is_rebuilt() {
    let (rig, history) = closed();
    let written = transaction_indexes(&rig);
    for (name, bytes) in [&written[0], &written[3]] {
        for place in 0..=bytes.len() {
            rig.edit(name, |bytes| if place < bytes.len() { bytes[place] ^= 1 } else { bytes.truncate(place - 1) });
            assert_eq!(reopen(&rig, &history).reindexed_segments, 1, "byte {place} of {name}");
            assert_eq!(transaction_indexes(&rig), written);
        }
    }
}

#[test]
fn a_transaction_index_beside_a_segment_with_no_abort_is_removed() {
    let (rig, history) = closed();
    rig.write(&name(0, "txnindex"), &transaction_indexes(&rig)[0].1);
    reopen(&rig, &history);
    assert!(!offsets_of(&rig.machine, "txnindex").contains(&0));
}
