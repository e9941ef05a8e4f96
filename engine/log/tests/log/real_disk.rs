//! The example, and what only the real runtime can show.

use futures_lite::future::poll_once;
use ringmill_log::{Log, LogOptions, Offset, Store, StoreOptions};
use ringmill_rt::{Host, HostOptions, Queue, ThreadOptions};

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
