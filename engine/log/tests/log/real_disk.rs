//! The example, and what only the real runtime can show.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use futures_lite::future::poll_once;
use ringmill_log::batch::BatchBuilder;
use ringmill_log::{Log, LogConfig, LogOptions, Offset, Store, StoreOptions};
use ringmill_rt::{Host, HostOptions, Lane, OpenMode, Queue, Rt, ThreadOptions};

use crate::rig::{batch, segments_of};

#[expect(dead_code, reason = "its `main` belongs to the example")]
#[path = "../../examples/engine.rs"]
mod engine;

#[test]
fn the_example_reads_what_it_wrote_and_a_second_run_goes_on_from_there() {
    let root = tempfile::tempdir().unwrap();
    let cpus = Host::uring(HostOptions::default()).unwrap().cpus().len();
    assert_eq!(engine::run(root.path().into()).unwrap(), vec![["0=one", "1=two", "2=three"]; cpus]);
    assert_eq!(engine::run(root.path().into()).unwrap(), vec![["3=one", "4=two", "5=three"]; cpus]);
}

#[test]
fn the_example_is_short() {
    assert!(include_str!("../../examples/engine.rs").lines().count() < 60);
}

#[test]
fn a_thread_may_end_while_its_log_is_busy() {
    let (root, host) = (tempfile::tempdir().unwrap(), Host::uring(HostOptions::default()).unwrap());
    for run in 0..5 {
        let options = LogOptions { config: segments_of(10), ..LogOptions::new(root.path().join(format!("t-{run}"))) };
        let thread = host.spawn(ThreadOptions::named("log"), move |rt| async move {
            let log = Log::open(&Store::new(&rt, StoreOptions::default()), options).await.unwrap();
            log.append_all((0..15).map(batch), &mut Vec::new()).await;
            let (end, mut syncing) = (log.end_offset(), Box::pin(async move { drop(log.sync().await) }));
            if poll_once(&mut syncing).await.is_none() {
                rt.spawn(Queue::Requests, syncing);
            }
            end
        });
        assert_eq!(thread.unwrap().join(), Offset(15));
    }
}

#[test]
fn space_is_reserved_ahead_of_a_long_segment_and_given_back_when_it_rolls_early() {
    const MIB: u64 = 1 << 20;
    let (root, host) = (tempfile::tempdir().unwrap(), Host::uring(HostOptions::default()).unwrap());
    let (dir, segment) = (root.path().join("t-0"), root.path().join("t-0/00000000000000000000.log"));
    let options = LogOptions { config: LogConfig { segment_ms: 1000, ..LogConfig::default() }, ..LogOptions::new(dir) };
    let story = move |rt: Rt| async move {
        let surplus = || segment.metadata().map(|file| (file.blocks() * 512).saturating_sub(file.len())).unwrap();
        let log = Log::open(&Store::new(&rt, StoreOptions::default()), options).await.unwrap();
        for _ in 0..9 {
            log.append(BatchBuilder::default().push(0, None, Some(&[7; MIB as usize])).finish_valid()).await.unwrap();
        }
        let deadline = rt.now() + Duration::from_secs(20);
        while surplus() < 6 * MIB {
            if rt.now() > deadline {
                let probe = rt.blocking(Lane::Files, move |disk| {
                    let path = segment.with_extension("probe");
                    disk.preallocate(&disk.open(&path, OpenMode::Create).unwrap(), MIB).unwrap();
                    path.metadata().unwrap().blocks()
                });
                assert_eq!(probe.await, 0, "nothing was reserved");
                return eprintln!("skipped: this file system reserves no space");
            }
            rt.sleep(Duration::from_millis(1)).await;
        }
        assert!(surplus() <= 8 * MIB);

        log.append(batch(5000)).await.unwrap();
        assert!(surplus() < MIB);
    };
    host.spawn(ThreadOptions::named("log"), story).unwrap().join();
}
