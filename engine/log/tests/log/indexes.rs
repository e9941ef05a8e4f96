//! Indexes that are large, missing or wrong.

use ringmill_log::{Log, LogConfig, Offset, ReadLimits, Store, StoreOptions};
use ringmill_rt::Queue;
use ringmill_rt::sim::DiskCall;

use crate::model::Model;
use crate::rig::{Rig, batch, files, has_extension, name, options, segments_of};

const EVERY_BATCH: u32 = 0;

/// Damages the indexes of a sealed and of the active segment, and returns how many segments were then reindexed.
fn survives(damage: impl Fn(&Rig, &str), is_repaired: bool) -> usize {
    let mut reindexed = Vec::new();
    for extension in ["index", "timeindex"] {
        let (rig, config) = (Rig::new(1), segments_of(50));
        let model = rig.run(async move |process| {
            let (log, mut model) = (process.open(config).await, Model::default());
            for number in 0..90 {
                model.append(&log, batch(number * 3 - number % 4 * 5 + 20)).await;
            }
            log.close().await.expect("the disk is sound");
            model
        });
        [0, 50].into_iter().for_each(|base| damage(&rig, &name(base, extension)));
        reindexed.push(rig.run(async move |process| {
            let log = process.open(config).await;
            model.check_everything(&process, &log).await;
            log.close().await.expect("the disk is sound");
            if is_repaired {
                model.check_files(&process.machine, config.index_interval_bytes);
            }
            log.recovery().reindexed_segments
        }));
    }
    assert_eq!(reindexed[0], reindexed[1]);
    reindexed[0]
}

#[test]
fn a_missing_index_is_rebuilt() {
    assert_eq!(survives(Rig::remove, true), 2);
}

#[test]
fn a_short_index_is_rebuilt() {
    assert_eq!(survives(|rig, name| rig.edit(name, |bytes| bytes.truncate(29)), true), 2);
}

#[test]
fn a_padded_index_is_rebuilt_or_on_the_active_segment_trimmed() {
    assert_eq!(survives(|rig, name| rig.edit(name, |bytes| bytes.extend([0; 240])), true), 1);
}

#[test]
fn an_index_of_garbage_gives_no_wrong_answer() {
    let garbles: [fn(&mut Vec<u8>); 6] = [
        |bytes| bytes.fill(0),
        |bytes| bytes.fill(0xff),
        |bytes| bytes.reverse(),
        |bytes| bytes.rotate_left(24),
        |bytes| bytes.iter_mut().skip(3).step_by(4).for_each(|byte| *byte ^= 2),
        |bytes| bytes.iter_mut().skip(7).step_by(24).for_each(|byte| *byte = byte.wrapping_sub(9)),
    ];
    for garble in garbles {
        assert_eq!(survives(|rig, name| rig.edit(name, garble), false), 0);
    }
}

#[test]
fn an_index_that_cannot_be_read_gives_no_wrong_answer() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let (log, mut model) = (process.open(segments_of(20)).await, Model::default());
        for timestamp in 0..50 {
            model.append(&log, batch(timestamp)).await;
        }
        log.checkpoint().await.unwrap();
        process.machine.fail_calls(DiskCall::Read, |path| !has_extension("log")(path));
        model.check_everything(&process, &log).await;
    });
}

#[test]
fn an_index_of_several_pages_spills_and_leads_straight_to_a_batch_with_any_cache() {
    const BATCHES: i64 = 13_000;
    let config = LogConfig { index_interval_bytes: EVERY_BATCH, ..LogConfig::default() };
    for index_cache_bytes in [0, 50_000, 1 << 20] {
        Rig::new(1).run(async move |process| {
            let store = Store::new(&process.rt, StoreOptions { index_cache_bytes, ..StoreOptions::default() });
            let (log, mut model) = (Log::open(&store, options(config)).await.unwrap(), Model::default());
            // Lookups between appends leave a last page in the cache that then grows.
            for start in (0..BATCHES).step_by(500) {
                log.append_all((start..start + 500).map(|at| model.push(batch(at * 2))), &mut Vec::new()).await;
                let page_edges = [4096, 8192, 12_288].into_iter().flat_map(|edge| edge - 1..edge + 3);
                for offset in page_edges.chain([0, 1, start / 2, start]).filter(|offset| *offset <= start) {
                    process.machine.reset_counts();
                    model.check_read(&process, &log, &[0], Offset(offset), ReadLimits::bytes(1)).await;
                    let found = log.find_by_time((offset * 2 - 1).max(0)).await.unwrap();
                    assert_eq!(found.map(|found| found.offset), Some(Offset(offset)));
                    assert!(process.machine.disk_counts(has_extension("log")).bytes_read < 10_000, "at {offset}");
                }
            }
            assert!(files(&process.machine)[&name(0, "index")].len() > 11_000 * 8, "entries stay in memory");
            log.close().await.unwrap();
            model.check_files(&process.machine, EVERY_BATCH);
        });
    }
}

#[test]
fn lookups_are_right_while_appends_syncs_and_checkpoints_overlap_them() {
    const BATCHES: i64 = 1_500;
    let config = LogConfig { index_interval_bytes: EVERY_BATCH, ..segments_of(600) };
    for seed in 0..6 {
        let rig = Rig::new(seed);
        let (mut model, durable) = rig.run(async move |process| {
            let (log, mut model) = (process.open(config).await, Model::default());
            for task in 0..4 {
                let (log, rt) = (log.clone(), process.rt.clone());
                process.rt.spawn(Queue::Requests, async move {
                    loop {
                        rt.sleep(std::time::Duration::from_millis(1 + task * task)).await;
                        let offset = Offset(rt.random_u64() as u32 as i64 % log.end_offset().0.max(1));
                        match task {
                            2 => drop(log.sync().await.unwrap()),
                            3 if seed % 2 == 0 => log.checkpoint().await.unwrap(),
                            _ if log.end_offset() == offset => {}
                            _ => {
                                let records = log.read(offset, ReadLimits::bytes(1)).await.unwrap().unwrap();
                                assert_eq!(records.read(&rt).await.unwrap()[..8], offset.0.to_be_bytes());
                                assert_eq!(log.find_by_time(offset.0).await.unwrap().unwrap().offset, offset);
                            }
                        }
                    }
                });
            }
            for timestamp in 0..BATCHES {
                model.append(&log, batch(timestamp)).await;
            }
            (model, log.durable_offset())
        });
        rig.machine.power_loss();
        rig.run(async move |process| {
            let log = process.open(config).await;
            assert!(log.end_offset() >= durable && durable > Offset(1_200));
            model.cut_to(log.end_offset());
            log.close().await.unwrap();
            model.check_files(&process.machine, EVERY_BATCH);
        });
    }
}
