//! Waiting for a condition.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long anything may take. It only turns a hang into a failure, so it is far above what a busy machine needs.
pub const DEADLINE: Duration = Duration::from_secs(60);
/// A Fetch's wait that outlasts the deadline, so that only an event can end it in time.
pub const FOREVER_MS: i32 = 300_000;

/// What `probe` gives, once it gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_within(DEADLINE, what, probe)
}

/// Returns once `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// What `attempt` gives, once it succeeds. If it never does, the test fails with its last error.
#[track_caller]
pub fn persist<T, E: Debug>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    match repeat(DEADLINE, attempt) {
        Ok(found) => found,
        Err(last) => panic!("waited {DEADLINE:?} in vain for this: {what}\nlast seen: {last:?}"),
    }
}

#[track_caller]
pub(super) fn wait_within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let Ok(found) = repeat(limit, || probe().ok_or(())) else { panic!("waited {limit:?} in vain for this: {what}") };
    found
}

fn repeat<T, E>(limit: Duration, mut attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let start = Instant::now();
    loop {
        let outcome = attempt();
        if outcome.is_ok() || start.elapsed() >= limit {
            return outcome;
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}
