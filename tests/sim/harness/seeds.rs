//! Which seeds a test runs, and how to replay the one that fails.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::{Rc, Weak};

use ringmill_rt::sim::Sim;
use tracing_subscriber::fmt::format::Writer;

use super::Scenario;

const VARIABLE: &str = "RINGMILL_SIM_SEEDS";

thread_local! {
    static LOGGED_SIM: RefCell<Weak<Sim>> = const { RefCell::new(Weak::new()) };
}

/// Runs `story` in a new world for each seed.
pub fn scenario(seeds: u64, story: impl AsyncFnOnce(Scenario) + Clone + 'static) {
    each_seed(seeds, |seed| Scenario::run(seed, story.clone()));
}

/// Calls `test` with the first `count` seeds, or with those that the environment names.
pub fn each_seed(count: u64, test: impl Fn(u64)) {
    let chosen = chosen_seeds();
    let is_replay = chosen.as_ref().is_some_and(|seeds| seeds.end - seeds.start == 1);
    for seed in chosen.unwrap_or(0..count) {
        let _replay = ReplayOnPanic(seed);
        with_logs(is_replay, || test(seed));
    }
}

/// If `is_wanted`, shows the logs of `work`, each line with its virtual time and its machine.
pub fn with_logs<T>(is_wanted: bool, work: impl FnOnce() -> T) -> T {
    let stamp: fn(&mut Writer<'_>) -> std::fmt::Result = |out| match LOGGED_SIM.with_borrow(Weak::upgrade) {
        Some(sim) => write!(out, "{:.6} {}", sim.elapsed().as_secs_f64(), sim.running_machine().unwrap_or_default()),
        None => Ok(()),
    };
    let log = || tracing_subscriber::fmt().with_timer(stamp).with_target(false).with_test_writer().finish();
    let _logging = is_wanted.then(|| tracing::subscriber::set_default(log()));
    work()
}

/// What the nodes log during `work`.
pub fn logged(work: impl FnOnce()) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let log = tracing_subscriber::fmt().with_writer(std::sync::Mutex::new(file.reopen().unwrap())).finish();
    tracing::subscriber::with_default(log, work);
    std::io::read_to_string(file).unwrap()
}

pub(super) fn stamp_logs_by(sim: &Rc<Sim>) {
    LOGGED_SIM.set(Rc::downgrade(sim));
}

/// The command that runs one seed of the test on this thread.
pub fn replay_command(seed: u64) -> String {
    let thread = std::thread::current();
    format!("{VARIABLE}={seed} cargo test --test sim -- --exact {}", thread.name().unwrap_or_default())
}

pub fn chosen_seeds() -> Option<Range<u64>> {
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
            eprintln!("seed {} failed. To replay it:\n  {}", self.0, replay_command(self.0));
        }
    }
}
