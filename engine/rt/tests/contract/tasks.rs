//! Tasks, queues, timers, signals and blocking lanes.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use futures_lite::future;
use ringmill_rt::{Lane, Queue, ShardId, Signal, StartError, ThreadOptions, mailbox};

use crate::both::{PATIENCE, ms, on_both};

const QUEUES: [Queue; 3] = [Queue::Requests, Queue::Replication, Queue::Background];

/// What tasks have reported, in order.
#[derive(Default)]
struct Reports {
    seen: RefCell<Vec<usize>>,
    changed: Signal,
}

impl Reports {
    fn add(&self, report: usize) {
        self.seen.borrow_mut().push(report);
        self.changed.notify();
    }

    async fn take(&self, count: usize) -> Vec<usize> {
        self.changed.until(|| self.seen.borrow().len() >= count).await;
        self.seen.take()
    }
}

#[test]
fn tasks_of_one_queue_start_in_order_and_only_after_the_spawner_yields() {
    on_both(|rt, _| async move {
        for queue in QUEUES {
            let reports = Rc::new(Reports::default());
            for number in 0..100 {
                let reports = reports.clone();
                rt.spawn(queue, async move { reports.add(number) });
            }
            assert!(reports.seen.borrow().is_empty());
            assert_eq!(reports.take(100).await, Vec::from_iter(0..100));
        }
    });
}

#[test]
fn run_or_spawn_runs_up_to_the_first_wait_at_once_and_the_rest_later() {
    on_both(|rt, _| async move {
        let (reports, gate) = (Rc::new(Reports::default()), Rc::new(Signal::default()));
        let (task_rt, task_reports, task_gate) = (rt.clone(), reports.clone(), gate.clone());
        rt.run_or_spawn(Queue::Requests, async move {
            task_reports.add(1);
            task_gate.wait().await;
            task_rt.sleep(ms(1)).await;
            task_reports.add(2);
        });
        assert_eq!(*reports.seen.borrow(), [1]);
        gate.notify();
        assert_eq!(reports.take(2).await, [1, 2]);
    });
}

#[test]
fn a_busy_task_that_offers_to_yield_starves_no_timer_helper_or_queue() {
    for busy_queue in QUEUES {
        on_both(move |rt, _| async move {
            let (busy_rt, rounds) = (rt.clone(), Rc::new(Cell::new(0u64)));
            let counted = rounds.clone();
            rt.spawn(busy_queue, async move {
                loop {
                    counted.set(counted.get() + 1);
                    busy_rt.yield_if_needed().await;
                }
            });
            while rounds.get() == 0 {
                rt.sleep(ms(1)).await;
            }
            rt.sleep(ms(2)).await;
            assert_eq!(rt.blocking(Lane::Files, |_| 7).await, 7);
            let reports = Rc::new(Reports::default());
            for queue in QUEUES {
                let reports = reports.clone();
                rt.spawn(queue, async move { reports.add(0) });
            }
            assert_eq!(reports.take(3).await.len(), 3);
        });
    }
}

#[test]
fn tasks_that_keep_waking_each_other_starve_no_timer_or_helper() {
    for queue in QUEUES {
        on_both(move |rt, _| async move {
            let signal = Rc::new(Signal::default());
            for signal in [signal.clone(), signal] {
                rt.spawn(queue, async move {
                    loop {
                        signal.notify();
                        signal.wait().await;
                    }
                });
            }
            rt.sleep(ms(2)).await;
            assert_eq!(rt.blocking(Lane::Files, |_| 7).await, 7);
        });
    }
}

#[test]
fn ten_thousand_timers_fire_and_none_early() {
    on_both(|rt, _| async move {
        let (reports, start) = (Rc::new(Reports::default()), rt.now());
        for number in 0..10_000 {
            let (task_rt, reports) = (rt.clone(), reports.clone());
            let deadline = start + Duration::from_micros(number as u64 * 7919 % 50_000);
            rt.spawn(Queue::Requests, async move {
                task_rt.sleep_until(deadline).await;
                assert!(task_rt.now() >= deadline);
                reports.add(number);
            });
        }
        let mut fired = reports.take(10_000).await;
        fired.sort_unstable();
        assert_eq!(fired, Vec::from_iter(0..10_000));
    });
}

#[test]
fn a_timeout_keeps_its_deadline_however_often_it_is_polled() {
    on_both(|rt, _| async move {
        let start = rt.now();
        let restless = async {
            loop {
                rt.sleep(Duration::from_micros(100)).await;
            }
        };
        assert!(rt.timeout(ms(20), restless).await.is_none());
        assert!(rt.now() - start >= ms(20));
    });
}

#[test]
fn a_short_timer_is_not_held_up_by_a_long_one_set_before_it() {
    on_both(|rt, _| async move {
        let mut forever = pin!(rt.sleep(Duration::MAX));
        assert!(future::poll_once(&mut forever).await.is_none());
        rt.blocking(Lane::Files, |_| ()).await;
        for _ in 0..5 {
            assert_eq!(rt.timeout(PATIENCE * 2, rt.sleep(ms(1))).await, Some(()));
            rt.blocking(Lane::Files, |_| ()).await;
        }
    });
}

#[test]
fn a_timer_fires_after_an_earlier_one_was_cancelled() {
    on_both(|rt, _| async move {
        rt.timeout(ms(5), rt.blocking(Lane::Files, |_| ())).await;
        let start = rt.now();
        rt.sleep(ms(15)).await;
        assert!(rt.now() - start >= ms(15));
    });
}

#[test]
fn a_signal_wakes_its_waiters_in_order_and_forgets_those_that_left() {
    on_both(|rt, _| async move {
        let (signal, reports) = (Rc::new(Signal::default()), Rc::new(Reports::default()));
        assert!(rt.timeout(ms(1), signal.wait()).await.is_none());
        assert!(!signal.has_waiters() && !signal.notify_one());

        for number in 0..4 {
            let (signal, reports) = (signal.clone(), reports.clone());
            rt.run_or_spawn(Queue::Requests, async move {
                signal.wait().await;
                reports.add(number);
            });
        }
        assert!(signal.notify_one());
        assert_eq!(reports.take(1).await, [0]);
        signal.notify();
        assert_eq!(reports.take(3).await, [1, 2, 3]);
    });
}

#[test]
fn a_blocking_job_runs_though_nobody_awaits_it() {
    on_both(|rt, _| async move {
        let (mut outbox, mut inbox) = mailbox::channel(1);
        drop(rt.blocking(Lane::Background, move |_| outbox.try_send("ran")));
        assert_eq!(inbox.recv().await, Some("ran"));
    });
}

#[test]
#[expect(clippy::await_holding_lock, reason = "the lock is what holds the helpers up")]
fn a_read_does_not_queue_behind_background_jobs() {
    on_both(|rt, site| async move {
        let (gate, passed) = (Arc::new(RwLock::new(())), Arc::new(AtomicBool::new(false)));
        let closed = gate.write().unwrap();
        site.machine.inspect(|machine| machine.set_lane_latency(Lane::Background, ms(10_000)..=ms(10_000)));
        let slow_job = |_| {
            let (gate, passed) = (gate.clone(), passed.clone());
            rt.blocking(Lane::Background, move |_| passed.store(gate.read().is_ok(), Ordering::SeqCst))
        };
        let slow_jobs: Vec<_> = (0..64).map(slow_job).collect();

        rt.blocking(Lane::Reads, |_| ()).await;
        rt.blocking(Lane::Files, |_| ()).await;
        assert!(!passed.load(Ordering::SeqCst));
        drop(closed);
        for job in slow_jobs {
            job.await;
        }
        assert!(passed.load(Ordering::SeqCst));
    });
}

#[test]
fn a_cpu_that_does_not_exist_is_refused() {
    on_both(|_, site| async move {
        let refused = site.host.spawn(ThreadOptions::shard(ShardId(0), Some(100_000)), |_| async {});
        assert!(matches!(refused, Err(StartError::Cpu { cpu: 100_000, allowed }) if allowed == site.host.cpus()));
    });
}

#[test]
fn a_host_has_a_name_a_wall_clock_and_random_bits() {
    on_both(|rt, site| async move {
        assert!(!site.host.host_name().is_empty() && site.host.open_file_limit() > 0);
        assert!(rt.unix_ms() > 1_600_000_000_000);
        assert_ne!(rt.random_u64(), rt.random_u64());
        assert_ne!(site.host.random_u128(), site.host.random_u128());
    });
}

#[test]
fn a_task_that_a_destructor_spawns_at_the_threads_end_is_dropped_too() {
    struct SpawnsOnDrop(ringmill_rt::Rt, Option<mailbox::Outbox<()>>);

    impl Drop for SpawnsOnDrop {
        fn drop(&mut self) {
            let outbox = self.1.take();
            self.0.spawn(Queue::Background, async move {
                let _held = outbox;
                future::pending().await
            });
        }
    }

    on_both(|_, site| async move {
        let (outbox, mut inbox) = mailbox::channel(1);
        let ending = |rt: ringmill_rt::Rt| async move {
            let guard = SpawnsOnDrop(rt.clone(), Some(outbox));
            rt.spawn(Queue::Replication, async move {
                let _held = guard;
                future::pending().await
            });
        };
        site.host.spawn(ThreadOptions::named("ending"), ending).unwrap();
        assert_eq!(inbox.recv().await, None);
    });
}
