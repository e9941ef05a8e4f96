//! What opening a log reads, and what it does about damage on either side of the recovery point.

use ringmill_log::files::snapshot_producers;
use ringmill_log::{
    LeaderEpoch, Log, LogConfig, LogError, LogOptions, Offset, ReadError, ReadLimits, Recovery, TopicId,
};

use crate::model::Model;
use crate::rig::{BATCH_BYTES, Rig, batch, files, has_extension, name, offsets_of, options, path, segments_of};

const POINT: &str = "recovery-point";

fn config() -> LogConfig {
    segments_of(10)
}

/// A closed log with segments at 0, 10 and 20, which ends at 25.
fn closed_log() -> (Rig, Model) {
    let rig = Rig::new(1);
    let model = rig.run(async |process| {
        let (log, mut model) = (process.open(config()).await, Model::default());
        for timestamp in 0..25 {
            model.append(&log, batch(timestamp)).await;
        }
        log.close().await.expect("the disk is sound");
        model
    });
    (rig, model)
}

/// The error that opening gives, having changed no file.
fn refusal(rig: &Rig, options: LogOptions) -> LogError {
    let before = rig.files();
    let error = rig.run(async |process| Log::open(&process.store, options).await.err().expect("the log is refused"));
    assert!(rig.files() == before, "files changed before: {error}");
    error
}

/// Opens the log, which must hold the model's batches up to `end` and take more.
fn opens_with(rig: &Rig, mut model: Model, end: i64) -> Recovery {
    rig.run(async move |process| {
        let log = process.open(config()).await;
        model.cut_to(Offset(end));
        model.check_everything(&process, &log).await;
        for timestamp in 100..130 {
            model.append(&log, batch(timestamp)).await;
        }
        log.close().await.expect("the disk is sound");
        model.check_files(&process.machine, config().index_interval_bytes);
        log.recovery()
    })
}

fn follow_the_help(rig: &Rig, error: &LogError) {
    assert!(error.help().contains("delete the file `recovery-point`"), "{}", error.help());
    rig.remove(POINT);
}

/// The damage must be blamed on one segment, and the cure must leave the records below `end`.
fn is_refused_until_cured(damage: impl Fn(&Rig), blamed: i64, end: i64) {
    let (rig, model) = closed_log();
    damage(&rig);
    let error = refusal(&rig, options(config()));
    assert!(matches!(&error, LogError::Damaged { path: at, .. } if *at == path(&name(blamed, "log"))), "{error}");
    follow_the_help(&rig, &error);
    opens_with(&rig, model, end);
}

fn segment_bytes_read_by_opening(rig: &Rig) -> (u64, Recovery) {
    rig.machine.reset_counts();
    let recovery = rig.run(async |process| process.open(config()).await.recovery());
    (rig.machine.disk_counts(has_extension("log")).bytes_read, recovery)
}

#[test]
fn after_a_clean_close_nothing_is_read_or_written() {
    let (rig, _) = closed_log();
    rig.machine.power_loss();
    assert_eq!(segment_bytes_read_by_opening(&rig), (0, Recovery::default()));
    rig.run(async |process| process.open(config()).await.close().await.unwrap());
    assert_eq!(rig.machine.disk_counts(|_| true).bytes_written, 0);
    assert_eq!(
        rig.machine.disk_counts(|file| !file.ends_with(POINT) && !file.ends_with("partition.metadata")).bytes_read,
        0
    );
}

#[test]
fn after_a_crash_only_what_lies_past_the_point_is_read() {
    let (rig, _) = closed_log();
    rig.run(async |process| {
        let log = process.open(config()).await;
        log.append(batch(25)).await.unwrap();
        log.checkpoint().await.unwrap();
        log.append_all([batch(26), batch(27)], &mut Vec::new()).await;
    });
    let scanned_bytes = 2 * BATCH_BYTES as u64;
    assert_eq!(segment_bytes_read_by_opening(&rig), (scanned_bytes, Recovery { scanned_bytes, ..Recovery::default() }));
}

#[test]
fn a_short_tail_is_left_to_the_next_checkpoint_and_a_long_one_is_not_read_twice() {
    for (batches, is_read_twice) in [(2, true), (11_000, false)] {
        let (rig, config) = (Rig::new(1), LogConfig::default());
        rig.run(async move |process| {
            process.open(config).await.append_all((0..batches).map(batch), &mut Vec::new()).await;
        });
        let scanned_bytes = || rig.run(async move |process| process.open(config).await.recovery().scanned_bytes);
        let tail_bytes = batches as u64 * BATCH_BYTES as u64;
        assert_eq!([scanned_bytes(), scanned_bytes()], [tail_bytes, if is_read_twice { tail_bytes } else { 0 }]);
        rig.run(async move |process| process.open(config).await.checkpoint().await.unwrap());
        assert_eq!(scanned_bytes(), 0);
    }
}

#[test]
fn a_roll_moves_the_point_by_itself() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = process.open(config()).await;
        log.append_all((0..11).map(batch), &mut Vec::new()).await;
        while !files(&process.machine).contains_key(POINT) {
            process.rt.sleep(std::time::Duration::from_millis(1)).await;
        }
    });
    assert_eq!(segment_bytes_read_by_opening(&rig).0, 0);
}

#[test]
fn a_tail_that_is_torn_at_any_byte_is_cut() {
    for length in 1..BATCH_BYTES {
        let (rig, mut model) = closed_log();
        model.push(batch(25));
        rig.edit(&name(20, "log"), |bytes| bytes.extend(&model.batches[25].as_bytes()[..length]));
        assert_eq!(opens_with(&rig, model, 25).cut_bytes, length as u64);
    }
}

#[test]
fn a_short_segment_is_refused() {
    is_refused_until_cured(|rig| rig.edit(&name(10, "log"), |bytes| bytes.truncate(350)), 10, 13);
    is_refused_until_cured(|rig| rig.edit(&name(20, "log"), |bytes| bytes.truncate(400)), 20, 24);
}

#[test]
fn a_long_segment_is_refused() {
    is_refused_until_cured(|rig| rig.edit(&name(10, "log"), |bytes| bytes.push(0)), 10, 25);
}

#[test]
fn a_missing_segment_is_refused() {
    is_refused_until_cured(|rig| rig.remove(&name(10, "log")), 10, 10);
    is_refused_until_cured(|rig| rig.remove(&name(20, "log")), 20, 20);
    is_refused_until_cured(|rig| [0, 10, 20].into_iter().for_each(|base| rig.remove(&name(base, "log"))), 0, 0);
}

#[test]
fn a_foreign_segment_is_refused() {
    is_refused_until_cured(|rig| rig.write(&name(15, "log"), batch(0).as_bytes()), 15, 25);
}

#[test]
fn a_flipped_bit_is_found_on_reindexing_before_any_index_is_rebuilt() {
    // In the offset, the length, the epoch's sign, the magic, the checksum and the record.
    for (byte, bit) in [(7, 1), (11, 1), (12, 128), (16, 1), (18, 1), (90, 1)] {
        let damage = |rig: &Rig| {
            rig.remove(&name(0, "index"));
            rig.remove(&name(10, "index"));
            rig.edit(&name(10, "log"), |bytes| bytes[3 * BATCH_BYTES + byte] ^= bit);
        };
        is_refused_until_cured(damage, 10, 13);
    }
}

#[test]
fn another_logs_segment_of_the_same_size_is_found_on_reindexing() {
    let (rig, _) = closed_log();
    let mut other = Model::default();
    (500..510).for_each(|timestamp| drop(other.push(batch(timestamp))));
    rig.write(&name(0, "log"), &other.batches.iter().flat_map(|batch| batch.as_bytes()).copied().collect::<Vec<_>>());
    rig.remove(&name(0, "index"));
    assert!(refusal(&rig, options(config())).to_string().contains("not those that were synced"));
}

#[test]
fn a_flipped_bit_is_found_by_a_lookup_and_spares_the_rest() {
    let (rig, model) = closed_log();
    rig.edit(&name(10, "log"), |bytes| {
        bytes[2 * BATCH_BYTES + 7] ^= 64;
        bytes[7 * BATCH_BYTES + 90] ^= 1;
    });
    let (before, intact) = (rig.files(), model.clone());
    let error = rig.run(async move |process| {
        let (log, bases) = (process.open(config()).await, offsets_of(&process.machine, "log"));
        let by_offset = log.read(Offset(12), ReadLimits::bytes(1)).await;
        assert!(matches!(by_offset, Err(ReadError::Storage(LogError::Damaged { .. }))));
        for offset in [0, 11, 14, 19, 24] {
            intact.check_read(&process, &log, &bases, Offset(offset), ReadLimits::bytes(1)).await;
        }
        log.find_by_time(17).await.unwrap_err()
    });
    assert!(error.to_string().ends_with("at byte 700, the batch's checksum is wrong"), "{error}");
    assert!(rig.files() == before);
    follow_the_help(&rig, &error);
    opens_with(&rig, model, 12);
}

#[test]
fn a_damaged_point_is_rebuilt_if_the_whole_log_is_sound() {
    let damages: [fn(&mut Vec<u8>); 4] =
        [|bytes| bytes[0] ^= 1, |bytes| bytes[40] ^= 1, |bytes| bytes.truncate(9), Vec::clear];
    for damage in damages {
        let (rig, model) = closed_log();
        rig.edit(POINT, damage);
        assert_eq!(segment_bytes_read_by_opening(&rig).1.scanned_bytes, 25 * BATCH_BYTES as u64);
        assert_eq!(opens_with(&rig, model, 25), Recovery::default());
    }
}

#[test]
fn a_point_that_no_log_can_have_written_is_damaged_whatever_its_checksum() {
    const SEGMENT_BYTES: usize = 102;
    let (base, end, last_indexed_position) = (0, 8, 44);
    let lies = [(0, base, i64::MIN), (0, end, 3), (1, base, 0), (2, end, 5), (2, end, i64::MAX)];
    for (segment, field, value) in lies.into_iter().chain([(2, last_indexed_position, 1 << 20)]) {
        let (rig, model) = closed_log();
        rig.edit(POINT, |bytes| {
            bytes[10 + segment * SEGMENT_BYTES + field..][..8].copy_from_slice(&value.to_be_bytes());
            bytes.truncate(bytes.len() - 4);
            bytes.extend(crc32c::crc32c(bytes).to_be_bytes());
        });
        assert_eq!(opens_with(&rig, model, 25).scanned_bytes, 25 * BATCH_BYTES as u64);
    }
}

#[test]
fn a_file_that_is_named_by_an_offset_which_no_log_reaches_is_not_the_logs() {
    let rig = Rig::new(1);
    rig.write(&name(i64::MAX, "log"), &[]);
    rig.write(&name(i64::MAX, "start"), &[]);
    rig.run(async |process| {
        let log = process.open(config()).await;
        log.append(batch(0)).await.unwrap();
        assert_eq!(log.end_offset(), Offset(1));
    });
}

#[test]
fn a_snapshot_with_an_offset_that_no_log_reaches_is_damaged() {
    let snapshot = |last_offset: i64, open_since: i64| {
        let entry = [&[0; 14][..], &last_offset.to_be_bytes(), &[0, 0, 0, 1], &[0; 12], &open_since.to_be_bytes()];
        let covered = [&[0, 0, 0, 1], &entry.concat()[..]].concat();
        snapshot_producers(&[&[0, 1][..], &crc32c::crc32c(&covered).to_be_bytes(), &covered].concat())
    };
    assert!(snapshot(1, 0).is_some());
    assert_eq!([snapshot(0, 0), snapshot(i64::MAX, 0), snapshot(1, i64::MAX)], [None, None, None]);
}

#[test]
fn a_damaged_point_lets_nothing_be_cut() {
    let refused_with = |damage: fn(&Rig), end: Option<i64>| {
        let (rig, model) = closed_log();
        rig.edit(POINT, |bytes| bytes[40] ^= 1);
        rig.remove(&name(0, "timeindex"));
        damage(&rig);
        let error = refusal(&rig, options(config()));
        follow_the_help(&rig, &error);
        match end {
            Some(end) => drop(opens_with(&rig, model, end)),
            None => assert_eq!(rig.run(async |process| process.open(config()).await.start_offset()), Offset(10)),
        }
    };
    refused_with(|rig| rig.edit(&name(20, "log"), |bytes| bytes[490] ^= 1), Some(24));
    refused_with(|rig| rig.edit(&name(20, "log"), |bytes| bytes.truncate(400)), Some(24));
    refused_with(|rig| rig.remove(&name(20, "log")), Some(20));
    refused_with(|rig| rig.remove(&name(10, "log")), Some(10));
    refused_with(|rig| rig.remove(&name(0, "log")), None);
}

#[test]
fn a_point_from_a_later_release_is_refused() {
    let (rig, _) = closed_log();
    rig.edit(POINT, |bytes| {
        bytes[5] = 4;
        bytes.truncate(bytes.len() - 4);
        bytes.extend(crc32c::crc32c(bytes).to_be_bytes());
    });
    assert!(matches!(refusal(&rig, options(config())), LogError::NewerFormat { version: 4, .. }));
}

#[test]
fn another_topics_directory_is_refused() {
    let (rig, _) = closed_log();
    let topic = "MTIzNDU2Nzg5MDEyMzQ1Ng".parse().unwrap();
    let error = refusal(&rig, LogOptions { topic, ..options(config()) });
    assert!(matches!(error, LogError::OtherTopic { found: TopicId::ZERO, .. }));
}

#[test]
fn a_damaged_topic_id_is_cured_by_deleting_its_file() {
    let (rig, model) = closed_log();
    rig.write("partition.metadata", b"version: 0\ntopic_id: ");
    assert!(refusal(&rig, options(config())).help().contains("delete the file and restart"));
    rig.remove("partition.metadata");
    opens_with(&rig, model, 25);
}

#[test]
fn an_older_leader_epoch_is_refused_before_anything_is_cut() {
    for is_past_the_point in [false, true] {
        let (rig, _) = closed_log();
        rig.run(async move |process| {
            let log = process.open(config()).await;
            log.begin_epoch(LeaderEpoch(3));
            log.append(batch(25)).await.unwrap();
            if !is_past_the_point {
                log.checkpoint().await.unwrap();
            }
        });
        rig.edit(&name(20, "log"), |bytes| bytes.push(0));
        assert!(matches!(refusal(&rig, options(config())), LogError::EpochFell { stored: LeaderEpoch(3), .. }));
    }
}
