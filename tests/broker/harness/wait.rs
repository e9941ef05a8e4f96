//! Waiting for a condition.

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

#[track_caller]
pub(super) fn wait_within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} in vain for this: {what}");
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}
