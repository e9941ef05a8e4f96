//! Counts each time that a thread reaches a partition, in the metadata or among a shard's replicas.
//!
//! A scan that sends nothing and allocates nothing shows nowhere else. Only tests read the count.

use std::cell::Cell;

thread_local! {
    static VISITS: Cell<u64> = const { Cell::new(0) };
}

/// Counts a visit.
#[inline]
pub fn count_one() {
    VISITS.with(|visits| visits.set(visits.get() + 1));
}

/// This thread's visits since it started.
pub fn so_far() -> u64 {
    VISITS.get()
}
