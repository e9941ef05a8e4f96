//! Replay, pauses, and how a simulation ends.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_lite::future;
use ringmill_rt::sim::{Sim, SimMachine};
use ringmill_rt::{BytePosition, HostOptions, Lane, ListenOptions, Queue, Rt, ThreadOptions};

use crate::both::{Site, ms, read_to_end, send_range};

fn one_machine(seed: u64) -> (Sim, SimMachine) {
    let sim = Sim::new(seed);
    let machine = sim.machine("a", [10, 0, 0, 1], HostOptions::default());
    (sim, machine)
}

/// Starts a thread that counts every 100 ms.
fn ticker(machine: &SimMachine, name: &str) -> Arc<AtomicU64> {
    let ticks = Arc::new(AtomicU64::new(0));
    let counter = ticks.clone();
    let tick = |rt: Rt| async move {
        loop {
            rt.sleep(ms(100)).await;
            counter.fetch_add(1, Ordering::Relaxed);
        }
    };
    machine.host().spawn(ThreadOptions::named(name), tick).unwrap();
    ticks
}

fn trace(seed: u64, payload: &'static str) -> u64 {
    let (sim, machine) = one_machine(seed);
    ticker(&machine, "ticker");
    let site = Site { host: machine.host(), dir: "/".into(), machine: None };
    sim.block_on(&machine, move |rt| async move {
        let file = site.file(&rt, Vec::new()).await;
        rt.append(&file, BytePosition(0), &mut [Bytes::from(payload)]).await.unwrap();
        let (client, server) = site.connection(&rt, ListenOptions::default()).await;
        send_range(&server, &file, 0, payload.len()).await;
        drop(server);
        assert_eq!(read_to_end(&client).await, payload);
    });
    sim.run_for(ms(250));
    machine.power_loss();
    sim.trace_hash()
}

#[test]
fn a_seed_replays_to_the_same_trace_and_another_seed_or_another_byte_differs() {
    let traces = || Vec::from_iter((0..50).map(|seed| trace(seed, "payload")));
    assert_eq!(traces(), traces());
    assert_eq!(BTreeSet::from_iter(traces()).len(), 50);
    assert_ne!(trace(0, "payload"), trace(0, "paylOad"));
}

#[test]
fn threads_and_blocking_jobs_run_in_either_order() {
    let orders = |seed| {
        let ((sim, machine), order) = (one_machine(seed), Arc::new(Mutex::new(String::new())));
        for name in ["a", "b"] {
            let order = order.clone();
            let run = move |rt: Rt| async move {
                order.lock().unwrap().push_str(name);
                drop(rt.blocking(Lane::Files, move |_| order.lock().unwrap().push_str(name)));
            };
            machine.host().spawn(ThreadOptions::named(name), run).unwrap();
        }
        sim.run_for(ms(10));
        order.lock().unwrap().clone()
    };
    assert_eq!(Vec::from_iter((0..50).map(orders).collect::<BTreeSet<_>>()), ["abab", "abba", "baab", "baba"]);
}

#[test]
fn a_paused_thread_or_machine_stands_still_until_it_is_resumed() {
    let (sim, machine) = one_machine(1);
    let tickers = [ticker(&machine, "shard-0"), ticker(&machine, "shard-1")];
    let after = |duration_ms| {
        sim.run_for(ms(duration_ms));
        tickers.each_ref().map(|ticks| ticks.load(Ordering::Relaxed))
    };
    assert_eq!(after(150), [1, 1]);
    machine.pause_thread("shard-1");
    assert_eq!(after(200), [3, 1]);
    machine.pause();
    machine.resume_thread("shard-1");
    assert_eq!(after(1000), [3, 1]);
    machine.resume();
    assert_eq!(after(150), [5, 3]);
}

#[test]
fn run_until_stops_at_its_condition_or_at_its_limit() {
    let (sim, machine) = one_machine(1);
    let ticks = ticker(&machine, "ticker");
    assert!(sim.run_until(ms(1000), || ticks.load(Ordering::Relaxed) == 3));
    assert_eq!(sim.elapsed().as_millis(), 300);
    assert!(!sim.run_until(ms(1050), || false));
    assert_eq!(sim.elapsed().as_millis(), 1350);
}

#[test]
fn the_wall_clock_jumps_and_the_monotonic_one_does_not() {
    let (sim, machine) = one_machine(1);
    let clocks = || sim.block_on(&machine, |rt| async move { (rt.unix_ms(), rt.now()) }).unwrap();
    let before = clocks();
    machine.shift_wall_clock(-5000);
    let after = clocks();
    assert_eq!((after.0 - before.0, (after.1 - before.1).as_millis()), (-5000, 0));
}

#[test]
#[should_panic(expected = "seed 7: deadlock")]
fn a_deadlock_fails_with_the_seed() {
    let (sim, machine) = one_machine(7);
    sim.block_on(&machine, |_| future::pending::<()>());
}

#[test]
#[should_panic(expected = "seed 7: not finished after 1ms")]
fn a_task_that_spins_for_ever_meets_the_time_limit() {
    let (sim, machine) = one_machine(7);
    sim.set_time_limit(ms(1));
    sim.block_on(&machine, |_| async {
        loop {
            future::yield_now().await;
        }
    });
}

#[test]
#[should_panic(expected = "a bug in a task")]
fn a_panic_in_any_task_fails_the_test() {
    let (sim, machine) = one_machine(7);
    machine.host().spawn(ThreadOptions::named("buggy"), |_| async { panic!("a bug in a task") }).unwrap();
    sim.run_for(ms(1));
}

#[test]
fn dropping_a_simulation_frees_its_tasks_its_jobs_and_its_world() {
    let (sim, machine) = one_machine(1);
    let witness = Arc::new(());
    let [in_task, in_job, unstarted, in_world] = [(); 4].map(|()| witness.clone());
    let site = Site { host: machine.host(), dir: "/".into(), machine: Some(machine.clone()) };
    machine.set_lane_latency(Lane::Reads, Duration::MAX..=Duration::MAX);
    machine.fail_calls(ringmill_rt::sim::DiskCall::Read, move |_| Arc::strong_count(&in_world) == 0);
    let host = machine.host();
    let busy = |rt: Rt| async move {
        let (file, connection) = (site.file(&rt, vec![1]).await, site.connection(&rt, ListenOptions::default()).await);
        let job = rt.blocking(Lane::Reads, move |_| (in_job, file));
        let forever = rt.sleep(Duration::MAX);
        rt.spawn(Queue::Background, async move {
            let _held = (in_task, connection);
            forever.await;
        });
        job.await;
    };
    host.spawn(ThreadOptions::named("busy"), busy).unwrap();
    sim.run_for(ms(100));
    host.clone().spawn(ThreadOptions::named("unstarted"), |_| async move { (unstarted, host) }).unwrap();

    assert_eq!(Arc::strong_count(&witness), 5);
    drop((sim, machine));
    assert_eq!(Arc::strong_count(&witness), 1);
}
