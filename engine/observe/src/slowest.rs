//! The slowest few of each stretch of recent time. So one bad minute cannot hide the next, and memory is fixed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use ringmill_rt::Instant;

/// The length of a stretch.
pub const WINDOW: Duration = Duration::from_secs(10);
/// How many of each stretch are kept.
pub const KEPT_PER_WINDOW: usize = 16;
/// For how long they are.
pub const HORIZON: Duration = Duration::from_secs(15 * 60);

struct Window<T> {
    end: Instant,
    /// With their weights.
    kept: Vec<(u64, Arc<T>)>,
}

pub(crate) struct Slowest<T> {
    windows: VecDeque<Window<T>>,
    /// Until this time, whatever weighs less than this is not wanted.
    bar: (Instant, u64),
}

impl<T> Default for Slowest<T> {
    fn default() -> Self {
        Self { windows: VecDeque::new(), bar: (Instant::ZERO, 0) }
    }
}

impl<T> Slowest<T> {
    /// Keeps what `make` gives, if its weight earns it a place. Otherwise `make` is not called.
    #[inline]
    pub(crate) fn offer(&mut self, now: Instant, weight: u64, make: impl FnOnce() -> T) {
        if now >= self.bar.0 || weight >= self.bar.1 {
            self.keep(now, weight, make);
        }
    }

    #[cold]
    fn keep(&mut self, now: Instant, weight: u64, make: impl FnOnce() -> T) {
        if now >= self.bar.0 {
            self.windows.retain(|window| now - window.end < HORIZON);
            self.windows.push_back(Window { end: now + WINDOW, kept: Vec::new() });
        }
        let Window { end, kept } = self.windows.back_mut().expect("a window is open");
        kept.truncate(KEPT_PER_WINDOW - 1);
        kept.insert(kept.partition_point(|(other, _)| *other >= weight), (weight, Arc::new(make())));
        self.bar = (*end, kept.get(KEPT_PER_WINDOW - 1).map_or(0, |(lightest, _)| lightest.saturating_add(1)));
    }

    pub(crate) fn recent(&self, now: Instant) -> impl Iterator<Item = Arc<T>> {
        let windows = self.windows.iter().filter(move |window| now - window.end < HORIZON);
        windows.flat_map(|window| window.kept.iter().map(|(_, it)| it.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Instant {
        Instant::ZERO + Duration::from_secs(seconds)
    }

    fn recent(slowest: &Slowest<u64>, now: Instant) -> Vec<u64> {
        slowest.recent(now).map(|it| *it).collect()
    }

    #[test]
    fn a_window_keeps_its_heaviest_and_makes_no_other() {
        let mut slowest = Slowest::default();
        (0..1000).map(|number| number * 7919 % 1000).for_each(|weight| slowest.offer(at(1), weight, || weight));
        slowest.offer(at(2), 984, || unreachable!());
        assert_eq!(recent(&slowest, at(2)), (984..1000).rev().collect::<Vec<_>>());
    }

    #[test]
    fn a_bad_stretch_does_not_hide_the_next() {
        let mut slowest = Slowest::default();
        (0..100).for_each(|_| slowest.offer(at(0), 1000, || 1000));
        slowest.offer(at(10), 1, || 1);
        assert_eq!(recent(&slowest, at(10)).last(), Some(&1));
    }

    #[test]
    fn the_old_are_forgotten_even_if_nothing_follows_them() {
        let mut slowest = Slowest::default();
        (0..5000).for_each(|second| slowest.offer(at(second), 1, || second));
        assert!(slowest.windows.len() as u64 <= HORIZON.as_secs() / WINDOW.as_secs() + 1);
        assert_eq!(recent(&slowest, at(5000)).first(), Some(&4100));
        assert!(recent(&slowest, at(5900)).is_empty());
    }
}
