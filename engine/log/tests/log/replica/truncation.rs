//! What a truncation and a restart leave, and what they do to the calls that overlap them.

use std::time::Duration;

use futures_lite::future::{poll_once, zip};
use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::{AppendError, CopyError, LeaderEpoch, Log, Marks, Offset, ReadError, ReadLimits, Recovery};
use ringmill_rt::{BytePosition, Lane};
use ringmill_wire::ProducerId;

use super::{LAST_EPOCH, contents, copy, epoch_starts, follow, headers, read, sent_by, stamped, written_in};
use crate::model::Model;
use crate::rig::{BATCH_BYTES, Process, Rig, batch, files, has_extension, name, offsets_of, path, segments_of};

fn of_three_records(builder: &mut BatchBuilder, timestamp: i64) -> ValidBatch {
    (0..3).for_each(|_| _ = builder.push(timestamp, None, Some(b"value")));
    builder.finish_valid()
}

/// Times that rise and fall, several epochs, and producers that write often, seldom and in two epochs.
fn varied_history() -> Model {
    let producer = |id, epoch| BatchBuilder::new(Codec::None).producer(ProducerId(id), epoch, 0);
    let (mut model, mut builders) = (Model::default(), [producer(1, 0), producer(2, 0), producer(2, 1)]);
    for number in 0..30 {
        model.epoch = number as i32 / 7;
        let sender = match number {
            1 | 12 => 1,
            25.. => 2,
            _ => 0,
        };
        model.push(of_three_records(&mut builders[sender], number * 37 % 23 + number));
    }
    model
}

#[test]
fn a_log_cut_at_any_offset_is_as_if_it_had_never_had_more() {
    for (to, is_reopened) in (0..=91).flat_map(|to| [(to, false), (to, true)]) {
        Rig::new(to as u64).run(async move |process| {
            let (mut model, mut log) = (varied_history(), follow(&process, segments_of(10)).await);
            copy(&log, model.batches.iter().flat_map(|batch| batch.as_bytes().to_vec()).collect()).await;
            if is_reopened {
                log.close().await.unwrap();
                log = follow(&process, segments_of(10)).await;
            }
            log.truncate(Offset(to)).await.unwrap();
            model.cut_to(Offset(to - to % 3));
            assert_eq!(log.last_batch_epoch(), model.batches.last().map(|batch| batch.header().leader_epoch));

            model.epoch = 9;
            log.begin_epoch(LeaderEpoch(9));
            for last in [1, 2].into_iter().filter_map(|id| model.remembered(ProducerId(id)).first().copied()) {
                let retry = log.append(last.clone()).await.unwrap();
                assert_eq!((retry.base_offset, retry.is_duplicate), (last.header().base_offset, true));
            }
            for timestamp in 20..25 {
                model.append(&log, batch(timestamp)).await;
            }
            model.check_everything(&process, &log).await;
            log.close().await.unwrap();
            model.check_files(&process.machine, 150);
        });
    }
}

#[test]
fn a_producer_whose_batches_were_cut_must_send_them_again_in_order() {
    Rig::new(1).run(async |process| {
        let log = process.open(segments_of(1_000)).await;
        log.append(sent_by(7, 0, 0)).await.unwrap();
        copy(&log, written_in(0, 1..500)).await;
        for sequence in 1..8 {
            log.append(sent_by(7, 0, sequence)).await.unwrap();
        }
        log.truncate(Offset(500)).await.unwrap();
        log.begin_epoch(LeaderEpoch(1));
        assert!(matches!(log.append(sent_by(7, 0, 4)).await, Err(AppendError::OutOfOrderSequence { expected: 1, .. })));
        assert!(!log.append(sent_by(7, 0, 1)).await.unwrap().is_duplicate);
    });
}

#[test]
fn bytes_that_were_lent_never_change() {
    for (lent_from, to) in [(0, 2), (2, 2), (3, 0), (5, 2), (5, 4)] {
        Rig::new(1).run(async move |process| {
            let log = follow(&process, segments_of(4)).await;
            copy(&log, written_in(1, 0..7)).await;
            let lent = log.read(Offset(lent_from), ReadLimits::bytes(usize::MAX)).await.unwrap().unwrap();
            let before = lent.read(&process.rt).await.unwrap();
            log.truncate(Offset(to)).await.unwrap();
            copy(&log, written_in(2, to..7)).await;
            assert_eq!(lent.read(&process.rt).await.unwrap(), before);
            assert_eq!(contents(&process, &log).await, [written_in(1, 0..to), written_in(2, to..7)].concat());

            let lent = log.read(Offset(0), ReadLimits::bytes(usize::MAX)).await.unwrap().unwrap();
            let before = lent.read(&process.rt).await.unwrap();
            log.restart_at(Offset(0)).await.unwrap();
            copy(&log, written_in(3, 0..7)).await;
            assert_eq!(lent.read(&process.rt).await.unwrap(), before);
        });
    }
}

/// Whether cutting at `to` leaves the first segment's file as it is, as a socket that holds its pages would see.
async fn cut_spares_the_file(process: &Process, log: &Log, to: i64) -> bool {
    let disk = process.machine.host().disk();
    let file = disk.open(&path(&name(0, "log")), ringmill_rt::OpenMode::Read).expect("the disk is sound");
    let length = disk.length(&file).expect("the disk is sound");
    log.truncate(Offset(to)).await.expect("the disk is sound");
    disk.length(&file).expect("the disk is sound") == length
}

#[test]
fn only_bytes_that_nobody_can_have_been_sent_are_cut_in_place() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = follow(&process, segments_of(100)).await;
        copy(&log, written_in(1, 0..20)).await;
        read(&process, &log, Offset(14), 0).await;
        assert!(!cut_spares_the_file(&process, &log, 15).await);
        assert!(cut_spares_the_file(&process, &log, 14).await, "a socket outlasts the records that it was given");
        assert!(!cut_spares_the_file(&process, &log, 10).await, "nobody has read the copy");
    });
    rig.run(async |process| {
        let log = follow(&process, segments_of(100)).await;
        copy(&log, written_in(1, 10..20)).await;
        assert!(!cut_spares_the_file(&process, &log, 10).await);
        assert!(cut_spares_the_file(&process, &log, 9).await, "a socket outlasts the process too");
    });
}

#[test]
fn a_cut_near_the_end_of_a_large_segment_reads_little_of_it() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(100_000)).await;
        copy(&log, (0..20_000).flat_map(|number| stamped(sent_by(7, 0, number), number.into(), 0)).collect()).await;
        process.machine.reset_counts();
        log.truncate(Offset(19_990)).await.unwrap();
        let read_bytes = process.machine.disk_counts(has_extension("log")).bytes_read;
        assert!(read_bytes < 100 * BATCH_BYTES as u64, "{read_bytes} bytes were read");
    });
}

#[test]
fn a_cut_does_not_rely_on_a_damaged_index() {
    for (kind, byte) in [("index", 19), ("index", 23), ("timeindex", 24), ("timeindex", 31)] {
        Rig::new(1).run(async move |process| {
            let (mut model, log) = (Model::default(), process.open(segments_of(20)).await);
            for timestamp in 0..12 {
                model.append(&log, batch(timestamp)).await;
            }
            log.checkpoint().await.unwrap();
            process.machine.flip_bit(path(&name(0, kind)), BytePosition(byte), 1);
            log.truncate(Offset(8)).await.unwrap();
            model.cut_to(Offset(8));
            model.check_everything(&process, &log).await;
        });
    }
}

#[test]
fn a_cut_in_a_gap_ends_the_log_with_the_batch_before_it_and_lowers_the_marks() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(2)).await;
        copy(&log, [written_in(1, [0, 5, 9]), written_in(2, [20])].concat().into()).await;
        log.set_marks(Marks { high_watermark: Offset(21), clean_limit: Offset(3) });
        log.truncate(Offset(15)).await.unwrap();
        assert_eq!(
            (log.end_offset(), log.durable_offset(), epoch_starts(&log)),
            (Offset(10), Offset(10), vec![(1, 0)])
        );
        assert_eq!(log.marks(), Marks { high_watermark: Offset(10), clean_limit: Offset(3) });
    });
}

#[test]
fn a_cut_that_would_end_below_the_start_restarts_the_log() {
    for (to, end) in [(2, 2), (4, 4), (5, 4), (6, 6)] {
        Rig::new(1).run(async move |process| {
            let log = process.open(segments_of(10)).await;
            for _ in 0..3 {
                log.append(of_three_records(&mut BatchBuilder::new(Codec::None), 0)).await.unwrap();
            }
            log.advance_start(Offset(4)).await.unwrap();
            log.truncate(Offset(to)).await.unwrap();
            assert_eq!((log.start_offset(), log.end_offset()), (Offset(end.min(4)), Offset(end)));
        });
    }
}

#[test]
fn a_restarted_log_has_nothing_of_the_old_one() {
    for offset in [0, 1, 4, 5, 7, 1 << 40] {
        let rig = Rig::new(1);
        rig.run(async move |process| {
            let log = follow(&process, segments_of(2)).await;
            copy(&log, (0..7).flat_map(|number| stamped(sent_by(7, 5, number), number.into(), 3)).collect()).await;
            log.advance_start(Offset(3)).await.unwrap();
            log.restart_at(Offset(offset)).await.unwrap();
            assert_eq!([log.start_offset(), log.end_offset(), log.cleaned_offset()], [Offset(offset); 3]);
            assert_eq!((log.last_batch_epoch(), log.size_bytes()), (None, 0));
            assert!(matches!(log.read(Offset(offset - 1), ReadLimits::bytes(1)).await, Err(ReadError::OutOfRange(_))));
            assert_eq!(offsets_of(&process.machine, "log"), [offset]);
        });
        rig.machine.power_loss();
        rig.run(async move |process| {
            let log = follow(&process, segments_of(2)).await;
            assert_eq!((log.recovery(), log.marks().high_watermark), (Recovery::default(), Offset(offset)));
            log.begin_epoch(LeaderEpoch(1));
            assert_eq!(log.append(sent_by(7, 0, 3)).await.unwrap().base_offset, Offset(offset));
        });
    }
}

#[test]
fn a_log_restarted_inside_a_batch_is_told_where_that_starts() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(2)).await;
        let straddling = stamped(of_three_records(&mut BatchBuilder::new(Codec::None), 0), 10, 1);
        log.restart_at(Offset(11)).await.unwrap();
        let refusal = log.append_copied(straddling.clone(), LAST_EPOCH).await;
        assert!(matches!(refusal, Err(CopyError::StartsBelowEnd(Offset(10)))));
        log.restart_at(Offset(10)).await.unwrap();
        copy(&log, straddling).await;
        assert_eq!(log.advance_start(Offset(11)).await.unwrap(), Offset(11));
    });
}

#[test]
fn a_sync_that_overlaps_a_cut_vouches_for_nothing_that_is_appended_after_it() {
    for seed in 0..20 {
        Rig::new(seed).run(async |process| {
            let log = follow(&process, segments_of(10)).await;
            copy(&log, written_in(1, 0..6)).await;
            let replace = async {
                log.truncate(Offset(2)).await.unwrap();
                copy(&log, written_in(2, 2..6)).await;
            };
            let (earlier, ((), later)) = zip(log.sync(), zip(replace, log.sync())).await;
            assert!(earlier.is_ok() && later.is_ok());
            assert_eq!(log.durable_offset(), Offset(2));
        });
    }
}

#[test]
fn reads_that_overlap_a_cut_give_the_old_batches_or_the_new() {
    for seed in 0..100 {
        Rig::new(seed).run(async move |process| {
            let log = follow(&process, segments_of(50)).await;
            copy(&log, written_in(1, 0..90)).await;
            log.checkpoint().await.unwrap();
            process.machine.evict_cache();
            process.machine.set_lane_latency(Lane::Reads, Duration::ZERO..=Duration::from_millis(20));
            let replace = async {
                if seed % 2 == 0 { log.truncate(Offset(10)).await } else { log.restart_at(Offset(10)).await }.unwrap();
                copy(&log, written_in(2, 10..90)).await;
            };
            let look = async {
                process.rt.sleep(Duration::from_micros(process.rt.random_u64() % 30_000)).await;
                let (read, found) = zip(log.read(Offset(40), ReadLimits::bytes(0)), log.find_by_time(1_040)).await;
                assert!(found.unwrap().is_none_or(|found| [1_040, 2_010].contains(&found.timestamp)));
                match read {
                    Ok(records) => records,
                    Err(ReadError::OutOfRange(_)) => None,
                    Err(error) => panic!("{error}"),
                }
            };
            if let ((), Some(records)) = zip(replace, look).await {
                let bytes = records.read(&process.rt).await.unwrap();
                assert_eq!(bytes, written_in(headers(&bytes)[0].leader_epoch.0, [40]));
            }
            assert_eq!(read(&process, &log, Offset(40), 0).await, written_in(2, [40]));
        });
    }
}

#[test]
fn a_start_that_was_meant_for_the_old_log_does_not_move_the_new_one() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(10)).await;
        copy(&log, written_in(1, 0..6)).await;
        let (cut, start) = zip(log.truncate(Offset(3)), log.advance_start(Offset(5))).await;
        assert_eq!((cut.unwrap(), start.unwrap()), ((), Offset(0)));
    });
}

#[test]
fn a_cut_goes_on_when_its_caller_goes_away() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(10)).await;
        copy(&log, written_in(1, 0..6)).await;
        assert!(poll_once(log.truncate(Offset(3))).await.is_none());
        copy(&log, written_in(2, 3..4)).await;
        assert_eq!(epoch_starts(&log), [(1, 0), (2, 3)]);
    });
}

#[test]
fn a_cut_that_finds_no_room_for_its_copy_changes_nothing() {
    Rig::new(1).run(async |process| {
        let log = follow(&process, segments_of(100)).await;
        copy(&log, written_in(1, 0..90)).await;
        let (batches, names) = (contents(&process, &log).await, files(&process.machine).len());
        process.machine.set_disk_capacity(Some(process.machine.disk_used_bytes() + 1_000));
        assert!(log.truncate(Offset(80)).await.is_err());
        assert_eq!((contents(&process, &log).await, files(&process.machine).len()), (batches, names));

        process.machine.set_disk_capacity(None);
        log.truncate(Offset(80)).await.unwrap();
        assert_eq!(contents(&process, &log).await, written_in(1, 0..80));
    });
}
