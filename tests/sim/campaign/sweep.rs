//! Runs many seeds on all cores, some of them twice, and judges how much they reached.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use super::Summary;
use super::moments::State;
use crate::harness::{chosen_seeds, replay_command, with_logs};

/// One seed in this many runs twice.
const REPLAY_INTERVAL: u64 = 25;
/// A shorter sweep may miss any state by chance.
const JUDGED_FROM: usize = 200;
/// Fewer than one seed in twenty reaches these, so only a sweep of the length below is held to them.
const RARE: [State; 3] = [State::CommittedUnbeknown, State::CancelRefused, State::CoordinatorLoading];
const JUDGED_ON_THE_RARE_FROM: usize = 5000;
const MAX_FAILURES: usize = 20;

#[derive(Default)]
struct Tally {
    passed: usize,
    acknowledged: usize,
    /// By how many seeds, and how often.
    reached: BTreeMap<State, (usize, usize)>,
    failures: BTreeMap<u64, String>,
}

/// Runs the first `count` seeds, or those that the environment names.
pub fn sweep(count: u64, run: impl Fn(u64) -> Summary + Sync) {
    let seeds = chosen_seeds().unwrap_or(0..count);
    let is_replay = seeds.end - seeds.start == 1;
    let (seeds, tally) = (Mutex::new(seeds), Mutex::new(Tally::default()));
    let next = || seeds.lock().unwrap().next().filter(|_| tally.lock().unwrap().failures.len() < MAX_FAILURES);
    let work = || {
        while let Some(seed) = next() {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let summary = with_logs(is_replay, || run(seed));
                assert!(seed % REPLAY_INTERVAL != 0 || run(seed) == summary, "a second run of the seed differs");
                summary
            }));
            let outcome = outcome.map_err(|panic| match panic.downcast_ref::<&str>() {
                Some(message) => message.to_string(),
                None => panic.downcast_ref::<String>().cloned().unwrap_or_default(),
            });
            tally.lock().unwrap().add(seed, outcome);
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    tally.into_inner().unwrap().judge();
}

impl Tally {
    fn add(&mut self, seed: u64, outcome: Result<Summary, String>) {
        match outcome {
            Ok(summary) => {
                self.passed += 1;
                self.acknowledged += summary.acknowledged;
                for (state, count) in summary.reached {
                    let (seeds, times) = self.reached.entry(state).or_default();
                    (*seeds, *times) = (*seeds + 1, *times + count);
                }
            }
            Err(message) => {
                // A long sweep need not end before its failures can be replayed.
                println!("seed {seed} has failed");
                self.failures.insert(seed, message);
            }
        }
    }

    fn judge(self) {
        let Self { passed, acknowledged, reached, failures } = self;
        println!("{passed} seeds passed, with {acknowledged} records acknowledged.\n   seeds    times state");
        for state in State::ALL {
            let (seeds, times) = reached.get(state).copied().unwrap_or_default();
            println!("{seeds:>8} {times:>8} {state:?}");
        }
        for (seed, message) in &failures {
            println!("seed {seed} failed: {}\n  {}", message.lines().next().unwrap_or_default(), replay_command(*seed));
        }
        assert!(failures.is_empty(), "{} seeds failed; the command under each replays it", failures.len());
        let is_due = |state: &State| passed >= if RARE.contains(state) { JUDGED_ON_THE_RARE_FROM } else { JUDGED_FROM };
        let missed: Vec<_> = State::ALL.iter().filter(|state| is_due(state) && !reached.contains_key(state)).collect();
        assert!(missed.is_empty(), "no seed reached {missed:?}, so the sweep proves too little");
    }
}
