//! Which seeds a test runs, and how to replay the one that fails.

use std::ops::Range;

use super::Scenario;

const VARIABLE: &str = "RINGMILL_SIM_SEEDS";

/// Runs `story` in a new world for each seed.
pub fn scenario(seeds: u64, story: impl AsyncFnOnce(Scenario) + Clone + 'static) {
    each_seed(seeds, |seed| Scenario::run(seed, story.clone()));
}

/// Calls `test` with the first `count` seeds, or with those that the environment names.
pub fn each_seed(count: u64, test: impl Fn(u64)) {
    let chosen = chosen_seeds();
    let log = || tracing_subscriber::fmt().without_time().with_test_writer().finish();
    let is_replay = chosen.as_ref().is_some_and(|seeds| seeds.end - seeds.start == 1);
    let _logging = is_replay.then(|| tracing::subscriber::set_default(log()));
    for seed in chosen.unwrap_or(0..count) {
        let _replay = ReplayOnPanic(seed);
        test(seed);
    }
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var(VARIABLE).ok()?;
    let seeds = match text.split_once("..") {
        Some((start, end)) => start.parse().ok().zip(end.parse().ok()).map(|(start, end)| start..end),
        None => text.parse().ok().map(|seed: u64| seed..seed.saturating_add(1)),
    };
    let seeds = seeds.filter(|seeds| !seeds.is_empty());
    Some(seeds.unwrap_or_else(|| panic!("{VARIABLE} is {text:?}: give a seed such as 7, or a range such as 0..1000")))
}

struct ReplayOnPanic(u64);

impl Drop for ReplayOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (seed, thread) = (self.0, std::thread::current());
            let test = thread.name().unwrap_or_default();
            eprintln!("seed {seed} failed. To replay it:\n  {VARIABLE}={seed} cargo test --test sim -- --exact {test}");
        }
    }
}
