//! What only real threads can show: pins, names, spinning and sleeping.
#![allow(clippy::disallowed_methods, reason = "these tests read /proc")]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::{Context, Waker};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_lite::future;
use ringmill_rt::{
    AppendPath, BytePosition, Host, HostOptions, Lane, ListenOptions, Rt, ShardId, Stream, ThreadOptions, mailbox,
};

use crate::both::{PATIENCE, ms, on_uring};

fn this_thread() -> PathBuf {
    fs::canonicalize("/proc/thread-self").unwrap()
}

/// `None` if the thread has ended.
fn status(thread: &Path, field: &str) -> Option<String> {
    let status = fs::read_to_string(thread.join("status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

fn times_asleep(thread: &Path) -> u64 {
    status(thread, "voluntary_ctxt_switches").unwrap().parse().unwrap()
}

fn is_asleep(thread: &Path) -> bool {
    status(thread, "State").unwrap().starts_with('S')
}

#[test]
fn a_pinned_thread_is_allowed_only_its_cpu_and_passes_neither_pin_nor_name_on() {
    let cpus = Host::uring(HostOptions::default()).unwrap().cpus();
    let cpu = *cpus.last().unwrap();
    let options = HostOptions { append_path: AppendPath::Ring, ..HostOptions::default() };
    on_uring(options, ThreadOptions::shard(ShardId(9), Some(cpu)), move |rt, site| async move {
        // These start the kernel's workers.
        let file = site.file(&rt, Vec::new()).await;
        rt.append(&file, BytePosition(0), &mut [Bytes::from("x")]).await.unwrap();
        rt.sync(&file).await.unwrap();

        let threads_with = |field: &str, value: &str| -> Vec<_> {
            let threads = fs::read_dir(this_thread().parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
            threads.filter(|thread| status(thread, field).as_deref() == Some(value)).collect()
        };
        // A worker takes its own name and CPUs when it first runs.
        while threads_with("Name", "shard-9") != [this_thread()] {
            rt.sleep(ms(1)).await;
        }
        assert_eq!(status(&this_thread(), "Cpus_allowed_list"), Some(cpu.to_string()));
        if cpus.len() == 1 {
            return eprintln!("skipped in part: with one CPU, every thread looks pinned");
        }
        assert_eq!(threads_with("Cpus_allowed_list", &cpu.to_string()), [this_thread()]);
    });
}

#[test]
fn a_spinning_thread_does_not_sleep_between_events() {
    let spinning = ThreadOptions { spin: PATIENCE, ..ThreadOptions::named("spinning") };
    on_uring(HostOptions::default(), spinning, |rt, _| async move {
        let before = times_asleep(&this_thread());
        for _ in 0..100 {
            rt.sleep(Duration::from_micros(500)).await;
        }
        // It may still wait for a lock or a page now and then.
        assert!(times_asleep(&this_thread()) - before < 25);
    });
}

#[test]
fn an_idle_thread_stops_spinning_and_then_does_not_wake() {
    let options = ThreadOptions { spin: ms(1), ..ThreadOptions::named("idle") };
    on_uring(HostOptions::default(), ThreadOptions::named("watcher"), |rt, site| async move {
        let ((outbox, mut inbox), (report, started)) = (mailbox::channel::<()>(1), mpsc::channel());
        let host = site.host.clone();
        let idle = |rt: Rt| async move {
            let _open = site.connection(&rt, ListenOptions::default()).await;
            report.send(this_thread()).unwrap();
            rt.timeout(PATIENCE * 2, inbox.recv()).await
        };
        let thread = host.spawn(options, idle).unwrap();
        let watched = started.recv().unwrap();
        // Any periodic wake-up shorter than the window would keep this from ever ending.
        loop {
            let (was_asleep, before) = (is_asleep(&watched), times_asleep(&watched));
            rt.sleep(ms(if was_asleep { 1100 } else { 5 })).await;
            if was_asleep && is_asleep(&watched) && times_asleep(&watched) == before {
                break;
            }
        }
        drop(outbox);
        assert_eq!(thread.join(), Some(None));
    });
}

#[test]
fn one_look_for_events_finds_every_socket_that_is_ready() {
    on_uring(HostOptions::default(), ThreadOptions::named("busy"), |rt, site| async move {
        let mut connections = Vec::new();
        for _ in 0..100 {
            connections.push(site.connection(&rt, ListenOptions::default()).await);
        }
        rt.sleep(ms(1)).await;
        // Nothing here lets the thread look for events, and the read shows that the bytes have arrived.
        for (client, server) in &connections {
            client.write_all(b"ab").await.unwrap();
            while server.try_read(&mut BytesMut::new(), 1).is_err() {}
        }

        rt.yield_to_events().await;
        let is_ready = |server: &Stream| server.poll_readable(&mut Context::from_waker(Waker::noop())).is_ready();
        assert_eq!(connections.iter().filter(|(_, server)| is_ready(server)).count(), 100);
    });
}

#[test]
fn an_append_is_not_made_inline_while_space_is_being_reserved_in_its_file() {
    on_uring(HostOptions::default(), ThreadOptions::named("writer"), |rt, site| async move {
        let file = site.file(&rt, Vec::new()).await;
        let append = || rt.append_inline(&file, BytePosition(0), &mut [Bytes::from("x")]);
        rt.start_reserving(&file, BytePosition(0), 1 << 20);
        assert!(append().is_none());

        while append().is_none() {
            rt.sleep(ms(1)).await;
        }
    });
}

/// Each round gives up a little later than the last, so that some do at the moment when the helper answers.
#[test]
fn a_result_that_is_given_up_just_as_it_comes_is_dropped_exactly_once() {
    on_uring(HostOptions::default(), ThreadOptions::named("impatient"), |rt, _| async move {
        let (results, mut patience) = (Arc::new(()), 0_u32);
        let deadline = rt.now() + ms(1500);
        while rt.now() < deadline {
            let (result, step) = (results.clone(), Arc::new(AtomicU8::new(0)));
            let seen = step.clone();
            let mut answer = Box::pin(rt.blocking(Lane::Compute, move |_| {
                seen.store(1, SeqCst);
                spin_until(|| seen.load(SeqCst) == 2);
                result
            }));
            assert!(future::poll_once(&mut answer).await.is_none());
            spin_until(|| step.load(SeqCst) == 1);
            step.store(2, SeqCst);
            (0..patience).for_each(|_| std::hint::spin_loop());
            drop(answer);
            patience = (patience + 1) % 40;
        }
        while Arc::strong_count(&results) > 1 && rt.now() < deadline + PATIENCE / 2 {
            rt.sleep(ms(1)).await;
        }
        assert_eq!(Arc::strong_count(&results), 1);
    });
}

fn spin_until(condition: impl Fn() -> bool) {
    while !(0..1000).any(|_| condition()) {
        std::thread::yield_now();
    }
}
