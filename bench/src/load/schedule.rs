//! When requests are due, and when there have been enough.

use std::cell::Cell;
use std::time::Duration;

/// What ends a stretch of load: whichever comes first.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    pub duration: Option<Duration>,
    pub bytes: Option<u64>,
    pub records: Option<u64>,
}

impl Limits {
    /// Whether this much is enough.
    pub fn are_met_by(&self, records: u64, bytes: u64) -> bool {
        self.records.is_some_and(|limit| records >= limit) || self.bytes.is_some_and(|limit| bytes >= limit)
    }
}

/// A fixed rate, shared evenly by producers that take turns.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    pub records_per_second: f64,
    pub producers: usize,
}

/// One stretch of load, which all producers share: the backlog, the warm-up or the window.
#[derive(Debug)]
pub(super) struct Schedule {
    start_ns: u64,
    limits: Limits,
    pace: Option<Pace>,
    /// Whether requests that were held back are still sent after the end.
    owes: bool,
    records: Cell<u64>,
    bytes: Cell<u64>,
}

impl Schedule {
    pub fn new(start_ns: u64, limits: Limits, pace: Option<Pace>) -> Self {
        Self { start_ns, limits, pace, owes: true, records: Cell::new(0), bytes: Cell::new(0) }
    }

    /// Makes it end by the clock, however far behind it is. That suits load that is not timed.
    pub fn owing_nothing(self) -> Self {
        Self { owes: false, ..self }
    }

    /// When a producer that has sent `sent` records is to send its next request, of `next` records, if ever.
    ///
    /// With a pace the answer does not depend on `now_ns`, so a request that was held back is still owed, and is timed
    /// from when it should have left.
    pub fn due_ns(&self, producer: usize, sent: u64, next: u64, now_ns: u64) -> Option<u64> {
        let due_ns = self.pace.map_or(now_ns, |pace| {
            let earlier = sent * pace.producers as u64 + next * producer as u64;
            self.start_ns.saturating_add((earlier as f64 * 1e9 / pace.records_per_second) as u64)
        });
        let reached_ns = if self.owes { due_ns } else { due_ns.max(now_ns) };
        let is_over = self.end_ns().is_some_and(|end_ns| reached_ns >= end_ns) || self.is_spent();
        (!is_over).then_some(due_ns)
    }

    /// Counts a request against the limits.
    pub fn spend(&self, records: u64, bytes: u64) {
        self.records.update(|spent| spent + records);
        self.bytes.update(|spent| spent + bytes);
    }

    /// Whether enough records or bytes have been sent.
    pub fn is_spent(&self) -> bool {
        self.limits.are_met_by(self.records.get(), self.bytes.get())
    }

    /// When its time is up.
    pub fn end_ns(&self) -> Option<u64> {
        self.limits.duration.map(|duration| self.start_ns + duration.as_nanos() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn one_second(pace: Option<Pace>) -> Schedule {
        Schedule::new(7 * MS, Limits { duration: Some(Duration::from_secs(1)), ..Limits::default() }, pace)
    }

    #[test]
    fn producers_take_turns_at_even_steps() {
        let schedule = one_second(Some(Pace { records_per_second: 10_000.0, producers: 2 }));
        let due = [(0, 0), (1, 0), (0, 10), (1, 10)].map(|(producer, sent)| schedule.due_ns(producer, sent, 10, 0));
        assert_eq!(due, [7, 8, 9, 10].map(|ms| Some(ms * MS)));
    }

    #[test]
    fn what_was_held_back_is_still_owed_after_the_end() {
        let schedule = one_second(Some(Pace { records_per_second: 1_000.0, producers: 1 }));
        assert_eq!(schedule.due_ns(0, 999, 1, 5_000 * MS), Some(1_006 * MS));
        assert_eq!(schedule.due_ns(0, 1_000, 1, 0), None);
    }

    #[test]
    fn untimed_load_ends_by_the_clock() {
        let schedule = one_second(Some(Pace { records_per_second: 1_000.0, producers: 1 })).owing_nothing();
        assert_eq!(schedule.due_ns(0, 5, 1, 1_006 * MS), Some(12 * MS));
        assert_eq!(schedule.due_ns(0, 5, 1, 1_007 * MS), None);
    }

    #[test]
    fn with_no_pace_a_request_is_due_at_once_until_the_end() {
        let schedule = one_second(None);
        assert_eq!(schedule.due_ns(0, 5, 1, 500 * MS), Some(500 * MS));
        assert_eq!(schedule.due_ns(0, 5, 1, 1_007 * MS), None);
    }

    #[test]
    fn the_first_limit_that_is_met_ends_it() {
        let schedule = Schedule::new(0, Limits { duration: None, bytes: Some(100), records: Some(1_000) }, None);
        schedule.spend(1, 99);
        assert!(schedule.due_ns(0, 1, 1, 0).is_some());
        schedule.spend(1, 1);
        assert_eq!(schedule.due_ns(0, 2, 1, 0), None);
    }
}
