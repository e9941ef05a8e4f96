//! Compaction of transactions, and how long their markers last.

use ringmill_log::batch::read_marker;
use ringmill_log::{CompactionPolicy, Log, LogOptions, Offset, ReadLimits};

use super::history::History;
use super::{open_transactions, stable};
use crate::cleaning::view::View;
use crate::cleaning::{HASTY, HOUR_MS, LIMITS, POLICY, compact};
use crate::replica::{copy, following, read};
use crate::rig::{Process, Rig, offsets_of, segments_of};

async fn played(process: &Process, script: &str) -> (Log, History) {
    let (log, mut history) = (process.open(segments_of(3)).await, History::default());
    history.play(&log, script).await;
    (log, history)
}

async fn clean(log: &Log, policy: CompactionPolicy, times: usize) {
    for _ in 0..times {
        compact(log, policy, LIMITS, log.end_offset()).await.expect("the disk is sound");
    }
}

/// The offsets of the markers that are whole.
async fn markers(process: &Process, log: &Log) -> Vec<i64> {
    let mut found = Vec::new();
    for offset in 0..log.end_offset().0 {
        let limits = ReadLimits { max_bytes: 0, below: Offset(offset + 1) };
        if let Some(records) = log.read(Offset(offset), limits).await.expect("the log can be read") {
            found.extend(read_marker(&records.read(&process.rt).await.expect("the disk is sound")).map(|_| offset));
        }
    }
    found
}

#[test]
fn an_aborted_record_or_tombstone_supersedes_nothing_and_goes() {
    Rig::new(1).run(async |process| {
        let (log, history) = played(&process, "a b 1a 1B 1c 1- 2d 2d 2+ z").await;
        clean(&log, POLICY, 1).await;
        assert_eq!(history.check_all(&process, &log, true).await, [0, 1, 7, 9]);
        assert_eq!(View::of(&process, &log).await.offsets(), [0, 1, 5, 7, 8, 9]);
    });
}

#[test]
fn nothing_is_compacted_from_an_open_or_uncommitted_transaction_on() {
    Rig::new(1).run(async |process| {
        let (log, mut history) = played(&process, "a a b 1b a c c d e f").await;
        clean(&log, POLICY, 1).await;
        assert_eq!(log.cleaned_offset(), Offset(3));
        history.play(&log, "1- x y").await;
        compact(&log, POLICY, LIMITS, Offset(10)).await.unwrap();
        assert_eq!(log.cleaned_offset(), Offset(3));
        clean(&log, POLICY, 1).await;
        assert_eq!(history.check_all(&process, &log, true).await, [2, 4, 6, 7, 8, 9, 11, 12]);
    });
}

#[test]
fn a_marker_outlives_its_records_by_the_delete_retention() {
    Rig::new(1).run(async |process| {
        let (log, mut history) = played(&process, "1a 1+ x 2b 2- y z").await;
        log.expire_producers(i64::MAX);
        let mut pass_an_hour = async |script| {
            history.play(&log, script).await;
            process.machine.shift_wall_clock(HOUR_MS + 1);
            clean(&log, POLICY, 2).await;
            history.check_all(&process, &log, true).await;
            markers(&process, &log).await
        };
        assert_eq!(pass_an_hour("").await, [1, 4]);
        assert_eq!(pass_an_hour("").await, [1], "a record of it is left");
        assert_eq!(pass_an_hour("a u v").await, [1]);
        assert_eq!(pass_an_hour("").await, [0; 0]);
        assert_eq!(offsets_of(&process.machine, "txnindex"), [0; 0]);
        assert_eq!(log.compaction_due(&POLICY, log.end_offset()), None);
    });
}

#[test]
fn a_marker_stays_until_every_replica_has_cleaned_past_it() {
    Rig::new(1).run(async |process| {
        let (log, _) = played(&process, "1a 1- x 2b 2- y z").await;
        log.expire_producers(i64::MAX);
        for (limit, kept) in [(1, &[1, 4][..]), (4, &[4]), (5, &[])] {
            clean(&log, CompactionPolicy { clean_limit: Offset(limit), ..HASTY }, 2).await;
            assert_eq!(markers(&process, &log).await, kept);
        }
    });
}

#[test]
fn a_replay_of_a_compacted_log_finds_every_producer_and_no_open_transaction() {
    let rig = Rig::new(1);
    let history = rig.run(async |process| {
        let (log, history) = played(&process, "1a 1+ 1b 1- 2c 2+! 2d 2-! 3e 3+ a c e x y z").await;
        clean(&log, HASTY, 3).await;
        log.close().await.unwrap();
        history
    });
    rig.remove("recovery-point");
    rig.run(async move |process| {
        let log = process.open(segments_of(3)).await;
        history.check_producers(&log, 0);
        assert_eq!(history.check_all(&process, &log, true).await, [10, 11, 12, 13, 14, 15]);
    });
}

async fn open_copy(process: &Process) -> Log {
    let options = LogOptions { dir: "/data/copy".into(), ..following(segments_of(3)) };
    Log::open(&process.store, options).await.expect("the log opens")
}

async fn catch_up(process: &Process, follower: &Log, leader: &Log) {
    while follower.end_offset() < leader.end_offset() {
        copy(follower, read(process, leader, follower.end_offset(), usize::MAX).await).await;
    }
}

#[test]
fn a_copy_keeps_an_expired_marker_for_as_long_as_it_has_the_records() {
    Rig::new(1).run(async |process| {
        let (leader, history) = played(&process, "1a x 1+ y z w a u v t").await;
        let follower = open_copy(&process).await;
        copy(&follower, read(&process, &leader, Offset(0), 0).await).await;
        leader.expire_producers(i64::MAX);
        clean(&leader, HASTY, 1).await;
        catch_up(&process, &follower, &leader).await;
        follower.expire_producers(i64::MAX);
        for _ in 0..2 {
            compact(&follower, HASTY, LIMITS, Offset(6)).await.unwrap();
        }
        assert_eq!(markers(&process, &follower).await, [2]);
        assert_eq!(history.check_all(&process, &follower, true).await[0], 0);
    });
}

#[test]
fn a_copy_that_was_begun_below_the_clean_limit_ends_the_transaction_whose_marker_it_missed() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let (leader, mut history) = played(&process, "1a 1+ x y").await;
        clean(&leader, HASTY, 1).await;
        let (clean_limit, follower) = (leader.cleaned_offset(), open_copy(&process).await);
        copy(&follower, read(&process, &leader, Offset(0), 0).await).await;
        history.play(&leader, "a z w 2b").await;
        leader.expire_producers(i64::MAX);
        clean(&leader, CompactionPolicy { clean_limit, ..HASTY }, 2).await;
        catch_up(&process, &follower, &leader).await;
        assert_eq!(stable(&follower), 0);

        assert_eq!(follower.end_transactions_below(clean_limit), 1);
        assert_eq!(history.check_all(&process, &follower, true).await, [0, 2, 3, 4, 5, 6]);
        process.rt.sleep(std::time::Duration::from_secs(10)).await;
    });
    rig.machine.power_loss();
    assert_eq!(rig.run(async |process| open_transactions(&open_copy(&process).await)), [(2, Offset(7))]);
}
