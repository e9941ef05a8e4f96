//! Truncations that take markers and transactional batches away.

use ringmill_log::{LeaderEpoch, LogConfig, Offset, Retention};

use super::history::History;
use super::{open_transactions, stable};
use crate::cleaning::{HASTY, LIMITS, compact};
use crate::rig::{Rig, segments_of};

const SCRIPT: &str = "1a 2b 1c 1- 2+! 1d 2e 3- 1e 1f 1g 1h 1i 1j 1+! 2-! 1k 3l m 1-! 3+";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Before {
    Nothing,
    /// As on a replica that follows an unclean leader.
    Commit,
    Restart,
}

#[test]
fn a_cut_at_any_offset_leaves_the_transactions_as_they_were_then() {
    let ways = [Before::Nothing, Before::Commit, Before::Restart];
    for (config, before) in [segments_of(3), LogConfig::default()].into_iter().flat_map(|it| ways.map(|way| (it, way)))
    {
        for end in 0..SCRIPT.split(' ').count() {
            Rig::new(1).run(async move |process| {
                eprintln!("{before:?}, and a cut at {end}");
                let (mut log, mut history) = (process.open(config).await, History::default());
                history.play(&log, SCRIPT).await;
                if before == Before::Commit {
                    stable(&log);
                } else if before == Before::Restart {
                    log.close().await.unwrap();
                    log = process.open(config).await;
                }
                log.truncate(Offset(end as i64)).await.unwrap();
                log.begin_epoch(LeaderEpoch(0));
                history.0.truncate(end);
                history.check_all(&process, &log, false).await;

                history.play(&log, "1+ 2- 3- 1n 1-").await;
                history.check_all(&process, &log, false).await;
                log.sync().await.unwrap();
                history.check_all(&process, &process.open(config).await, false).await;
            });
        }
    }
}

#[test]
fn a_cut_of_markers_that_were_never_committed_reads_only_near_the_cut() {
    Rig::new(1).run(async |process| {
        let (log, mut history) = (process.open(LogConfig::default()).await, History::default());
        history.play(&log, &"1abcdefghijklmnop 1+ ".repeat(1_500)).await;
        let committed = stable(&log);
        history.play(&log, "1a 1- 2b 2+!").await;
        process.machine.reset_counts();
        log.truncate(Offset(committed + 1)).await.unwrap();
        assert_eq!(open_transactions(&log), [(1, Offset(committed))]);
        assert!(process.machine.disk_counts(|_| true).bytes_read < log.size_bytes() / 4);
    });
}

#[test]
fn a_cut_does_not_reopen_a_transaction_whose_marker_was_compacted_away() {
    // With a start of 2, its record is still there, in a segment that retention has yet to remove.
    for start in [0, 2] {
        Rig::new(1).run(async move |process| {
            let (log, mut history) = (process.open(segments_of(2)).await, History::default());
            history.play(&log, "1a b 1+ a 2c d e 2+ f").await;
            log.advance_start(Offset(start)).await.unwrap();
            log.expire_producers(i64::MAX);
            for _ in 0..2 {
                compact(&log, HASTY, LIMITS, Offset(9)).await.unwrap();
            }
            log.truncate(Offset(5)).await.unwrap();
            assert_eq!(open_transactions(&log), [(2, Offset(4))]);
            log.apply_retention(Retention::default(), Offset(5)).await.unwrap();
            assert_eq!(stable(&log), 4);
        });
    }
}
