//! Failed syncs, a full disk and a lack of descriptors.

use std::path::Path;

use ringmill_log::{AppendError, Log, LogError, Offset, ReadLimits};
use ringmill_rt::sim::DiskCall;

use crate::model::Model;
use crate::rig::{DIR, Process, Rig, batch, has_extension, segments_of};

/// The disk is sound again, and the log must not find that out by trying.
async fn stays_failed(process: &Process, log: &Log) {
    let (machine, durable) = (&process.machine, log.durable_offset());
    machine.clear_faults();
    let operations = machine.file_operations();
    assert!(matches!(log.sync().await, Err(LogError::Io { action: "sync", .. })));
    assert!(matches!(log.append(batch(0)).await, Err(AppendError::Storage(LogError::Io { .. }))));
    assert!(log.read(Offset(0), ReadLimits::bytes(1)).await.is_err());
    assert!(log.checkpoint().await.is_err());
    assert!(log.close().await.is_err());
    assert_eq!((machine.file_operations(), log.durable_offset()), (operations, durable));
}

#[test]
fn a_failed_sync_is_never_retried_and_recovery_disbelieves_the_page_cache() {
    Rig::new(1).run(async |process| {
        let (log, mut model) = (process.open(segments_of(10)).await, Model::default());
        model.append(&log, batch(0)).await;
        log.sync().await.unwrap();
        model.append(&log, batch(1)).await;
        process.machine.fail_operation(1);
        let (first, second) = futures_lite::future::zip(log.sync(), log.sync()).await;
        assert!(first.is_err() && second.is_err());
        stays_failed(&process, &log).await;

        model.cut_to(Offset(1));
        model.check_bytes(&process, &process.open(segments_of(10)).await).await;
    });
}

#[test]
fn a_failed_sync_of_an_index_or_of_the_directory_fails_the_log() {
    let targets: [fn(&Path) -> bool; 2] = [|path| has_extension("index")(path), |path| path == Path::new(DIR)];
    for target in targets {
        Rig::new(1).run(async move |process| {
            let log = process.open(segments_of(10)).await;
            log.append_all((0..5).map(batch), &mut Vec::new()).await;
            process.machine.fail_calls(DiskCall::Sync, target);
            assert!(log.checkpoint().await.is_err());
            stays_failed(&process, &log).await;
        });
    }
}

#[test]
fn a_log_goes_on_while_its_side_files_cannot_be_written() {
    Rig::new(1).run(async |process| {
        let (log, mut model) = (process.open(segments_of(4)).await, Model::default());
        process.machine.fail_calls(DiskCall::Write, |path| !has_extension("log")(path));
        for timestamp in 0..30 {
            model.append(&log, batch(timestamp)).await;
            assert_eq!(log.sync().await.unwrap(), model.end());
        }
        assert!(log.checkpoint().await.is_err());
        model.check_everything(&process, &log).await;

        process.machine.clear_faults();
        log.close().await.unwrap();
        model.check_files(&process.machine, segments_of(4).index_interval_bytes);
    });
}

#[test]
fn a_log_that_filled_the_disk_opens_and_reads_and_takes_appends_once_there_is_room() {
    let config = segments_of(4);
    for room in (0..2_000).step_by(23) {
        let rig = Rig::new(room);
        let mut model = rig.run(async move |process| {
            let (log, mut model) = (process.open(config).await, Model::default());
            process.machine.set_disk_capacity(Some(process.machine.disk_used_bytes() + room));
            let mut acknowledged = Offset(0);
            let error = loop {
                match log.append(model.push(batch(acknowledged.0))).await {
                    Ok(appended) => acknowledged = appended.end_offset,
                    Err(error) => break error,
                }
            };
            assert!(error.to_string().contains("No space left"), "{error}");
            assert_eq!(log.end_offset(), acknowledged);
            model.cut_to(acknowledged);
            model
        });
        rig.machine.set_disk_capacity(Some(0));
        rig.run(async move |process| {
            let log = process.open(config).await;
            model.check_everything(&process, &log).await;
            process.machine.set_disk_capacity(None);
            model.append(&log, batch(99)).await;
            log.close().await.unwrap();
            model.check_files(&process.machine, config.index_interval_bytes);
        });
    }
}

#[test]
fn a_roll_that_lacks_a_descriptor_fails_only_its_own_append() {
    Rig::new(1).run(async |process| {
        let (log, mut model) = (process.open(segments_of(1)).await, Model::default());
        model.append(&log, batch(0)).await;
        process.machine.set_open_file_limit(process.machine.open_files());
        assert!(matches!(log.append(batch(1)).await, Err(AppendError::Storage(LogError::Io { .. }))));

        process.machine.set_open_file_limit(100);
        model.append(&log, batch(2)).await;
        model.check_everything(&process, &log).await;
    });
}
