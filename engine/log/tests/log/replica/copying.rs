//! Which batches a log takes from another, and what it knows of itself when it is opened again.

use bytes::Bytes;
use ringmill_log::{CopyError, LeaderEpoch, Log, Marks, Offset, directory};
use ringmill_rt::BytePosition;

use super::{
    LAST_EPOCH, contents, copy, epoch_starts, follow, following, read, sent_by, stamped, try_follow, written_in,
};
use crate::model::Model;
use crate::rig::{BATCH_BYTES, DIR, Rig, batch, has_extension, name, offsets_of, path, segments_of};

#[test]
fn a_copy_has_the_files_epochs_and_producers_of_the_original() {
    Rig::new(1).run(async |process| {
        let mut model = Model::default();
        for sequence in 0..11 {
            model.epoch = sequence / 4 * 2;
            model.push(sent_by(7, 0, sequence));
        }
        let log = follow(&process, segments_of(3)).await;
        assert_eq!((log.last_batch_epoch(), epoch_starts(&log)), (None, vec![]));

        copy(&log, model.batches.iter().flat_map(|batch| batch.as_bytes().to_vec()).collect()).await;
        assert_eq!(offsets_of(&process.machine, "log"), [0, 3, 6, 9]);
        assert_eq!((log.last_batch_epoch(), epoch_starts(&log)), (Some(LeaderEpoch(4)), vec![(0, 0), (2, 4), (4, 8)]));

        model.epoch = 5;
        log.begin_epoch(LeaderEpoch(5));
        assert_eq!(log.last_batch_epoch(), Some(LeaderEpoch(4)));
        model.check_everything(&process, &log).await;
        model.check_retries(&log, [7]).await;
        log.close().await.unwrap();
        model.check_files(&process.machine, 150);
    });
}

#[test]
fn the_batches_that_fit_a_segment_leave_in_one_write() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(100)).await;
        process.machine.reset_counts();
        copy(&log, written_in(0, 0..50)).await;
        let counts = process.machine.disk_counts(has_extension("log"));
        assert_eq!((counts.operations, counts.bytes_written), (1, 50 * BATCH_BYTES as u64));
    });
}

#[test]
fn a_last_batch_that_is_cut_off_is_left_out() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(1_000)).await;
        for (offset, extra_bytes) in (0..).zip(0..BATCH_BYTES) {
            copy(&log, written_in(0, offset..offset + 2).slice(..BATCH_BYTES + extra_bytes)).await;
            assert_eq!(log.end_offset(), Offset(offset + 1));
        }
        copy(&log, Bytes::new()).await;
        assert_eq!(contents(&process, &log).await, written_in(0, 0..BATCH_BYTES as i64));
    });
}

#[test]
fn one_bad_batch_keeps_all_of_them_out() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(2)).await;
        copy(&log, written_in(3, 0..1)).await;
        let flipped = |byte: usize| {
            let mut bytes = written_in(3, [2]).to_vec();
            bytes[byte] ^= 0x80;
            Bytes::from(bytes)
        };
        for (bad, reason) in [
            (flipped(BATCH_BYTES - 1), "checksum"),
            (flipped(0), "follows one that ends at 2"),
            (flipped(8), "length"),
            (flipped(16), "magic"),
            (written_in(3, [1]), "follows one that ends at 2"),
            (written_in(3, [1 << 40]), "cannot be the next"),
            (stamped(batch(0), i64::MAX, 3), "cannot be the next"),
            (written_in(2, [2]), "leader epoch 2"),
            (written_in(6, [2]), "leader epoch 6"),
        ] {
            let refusal = log.append_copied([written_in(3, [1]), bad].concat().into(), LeaderEpoch(5)).await;
            assert!(matches!(&refusal, Err(CopyError::Invalid(said)) if said.contains(reason)), "{refusal:?}");
        }
        let repeated = log.append_copied(written_in(3, 0..2), LAST_EPOCH).await;
        assert!(matches!(repeated, Err(CopyError::StartsBelowEnd(Offset(0)))));
        assert_eq!(contents(&process, &log).await, written_in(3, 0..1));
        copy(&log, written_in(3, 1..2)).await;
    });
}

#[test]
fn a_log_that_has_begun_a_later_epoch_takes_no_copy_from_an_earlier_leader() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(2)).await;
        log.begin_epoch(LeaderEpoch(4));
        assert!(matches!(log.append_copied(written_in(3, [0]), LeaderEpoch(3)).await, Err(CopyError::Invalid(_))));
        assert_eq!(epoch_starts(&log), [(4, 0)]);
    });
}

#[test]
fn an_epoch_that_got_no_batch_gives_way_to_an_earlier_one_even_after_a_power_loss() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = follow(&process, segments_of(10)).await;
        copy(&log, written_in(1, 0..2)).await;
        log.begin_epoch(LeaderEpoch(5));
        log.checkpoint().await.unwrap();
        copy(&log, written_in(3, 2..4)).await;
        assert_eq!(epoch_starts(&log), [(1, 0), (3, 2)]);
        log.sync().await.unwrap();
    });
    rig.machine.power_loss();
    rig.run(async |process| {
        let log = follow(&process, segments_of(10)).await;
        assert_eq!((log.end_offset(), epoch_starts(&log)), (Offset(4), vec![(1, 0), (3, 2)]));
    });
}

#[test]
fn the_gaps_of_a_compacted_log_are_read_across_and_survive_a_power_loss() {
    let (rig, offsets) = (Rig::new(1), [3, 4, 9, 20, 21]);
    let check = async move |process: &_, log: &Log| {
        for offset in 0..=21 {
            let next = offsets.into_iter().find(|next| *next >= offset).unwrap();
            let epoch = if next < 20 { 1 } else { 2 };
            assert_eq!(read(process, log, Offset(offset), 0).await, written_in(epoch, [next]));
        }
        assert_eq!(epoch_starts(log), [(1, 0), (2, 10)], "an epoch starts as early as it may have");
    };
    rig.run(async move |process| {
        let log = follow(&process, segments_of(10)).await;
        copy(&log, written_in(1, [3, 4, 9])).await;
        copy(&log, written_in(2, [20, 21])).await;
        check(&process, &log).await;
        log.sync().await.unwrap();
    });
    rig.machine.power_loss();
    rig.run(async move |process| check(&process, &follow(&process, segments_of(10)).await).await);
}

#[test]
fn marks_last_from_one_checkpoint_on_and_never_open_past_the_end() {
    let marks = |high, limit| Marks { high_watermark: Offset(high), clean_limit: Offset(limit) };
    let rig = Rig::new(1);
    rig.run(async move |process| {
        let log = follow(&process, segments_of(10)).await;
        copy(&log, written_in(0, 0..5)).await;
        log.checkpoint().await.unwrap();
        log.set_marks(marks(4, 90));
        log.checkpoint().await.unwrap();

        let operations = process.machine.file_operations();
        log.set_marks(marks(4, 90));
        log.checkpoint().await.unwrap();
        assert_eq!(process.machine.file_operations(), operations, "the same marks are no change");
        log.set_marks(marks(5, 90));
    });
    rig.machine.power_loss();
    assert_eq!(rig.run(async |process| follow(&process, segments_of(10)).await.marks()), marks(4, 5));
}

fn closed_log() -> Rig {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = follow(&process, segments_of(2)).await;
        assert!(log.recovery().is_doubtful(), "a log that was missing may have had records");
        copy(&log, written_in(0, 0..5)).await;
        log.close().await.expect("the disk is sound");
    });
    rig
}

#[test]
fn a_log_is_doubtful_unless_its_recovery_point_vouches_for_its_end() {
    let is_doubtful = |harm: fn(&Rig)| {
        let rig = closed_log();
        harm(&rig);
        rig.run(async |process| follow(&process, segments_of(2)).await.recovery().is_doubtful())
    };
    assert!(!is_doubtful(|_| ()));
    assert!(!is_doubtful(|rig| rig.remove(&name(0, "index"))));
    assert!(is_doubtful(|rig| rig.remove("recovery-point")));
    assert!(is_doubtful(|rig| rig.machine.flip_bit(path("recovery-point"), BytePosition(20), 0)));
    assert!(is_doubtful(|rig| rig.edit(&name(4, "log"), |bytes| bytes.extend([0; 70]))));
}

#[test]
fn what_is_salvaged_around_a_gap_outlasts_the_next_crash() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = follow(&process, segments_of(3)).await;
        copy(&log, written_in(0, [0, 2, 3, 4, 5])).await;
        log.close().await.expect("the disk is sound");
    });
    rig.machine.flip_bit(path(&name(0, "log")), BytePosition(3 * BATCH_BYTES as u64 - 1), 0);
    rig.remove("recovery-point");
    rig.run(async |process| {
        let log = follow(&process, segments_of(3)).await;
        assert_eq!(contents(&process, &log).await, written_in(0, [0, 2]));
        copy(&log, written_in(1, [3])).await;
        log.sync().await.expect("the disk is sound");
    });
    rig.machine.power_loss();
    let kept = rig.run(async |process| contents(&process, &follow(&process, segments_of(3)).await).await);
    assert_eq!(kept, [written_in(0, [0, 2]), written_in(1, [3])].concat());
}

#[test]
fn a_damaged_log_is_set_aside_whole_and_copied_afresh() {
    let rig = closed_log();
    rig.edit(&name(2, "log"), |bytes| bytes.truncate(150));
    let damaged = rig.files();
    rig.run(async move |process| {
        assert!(try_follow(&process, segments_of(2)).await.is_err_and(|fault| fault.is_damage()));
        let (log, aside) = Log::open_afresh(&process.store, following(segments_of(2))).await.unwrap();
        assert!(log.recovery().is_doubtful() && log.end_offset() == Offset(0));
        copy(&log, written_in(0, 0..5)).await;
        assert_eq!(contents(&process, &log).await, written_in(0, 0..5));

        let disk = process.machine.host().disk();
        assert_eq!(directory::topic_id(&disk, &aside).unwrap(), directory::topic_id(&disk, DIR.as_ref()).unwrap());
        for (name, bytes) in damaged {
            assert_eq!(disk.read_file(&aside.join(name)).unwrap(), Some(bytes));
        }
    });
}
