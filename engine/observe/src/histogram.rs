//! Durations, counted in the fixed buckets that `/metrics` shows.

use std::ops::AddAssign;
use std::time::Duration;

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The buckets' inclusive upper bounds. Each is at least twice the last. One more bucket holds all that is longer.
#[rustfmt::skip]
pub const BOUNDS: [Duration; 21] = [
    micros(5), micros(10), micros(25), micros(50), micros(100), micros(250), micros(500),
    millis(1), micros(2_500), millis(5), millis(10), millis(25), millis(50), millis(100), millis(250), millis(500),
    millis(1_000), millis(2_500), millis(5_000), millis(10_000), millis(30_000),
];

/// By a number's count of leading zeros: the first bucket that it can be in, and that bucket's bound. No two bounds have
/// the same length in bits, so one comparison settles it.
const FIRST_BUCKET: [(usize, u64); 65] = {
    let (mut table, mut zeros) = ([(BOUNDS.len(), u64::MAX); 65], 0);
    while zeros <= 64 {
        let (least, mut bucket) = (if zeros == 64 { 0 } else { 1 << (63 - zeros) }, BOUNDS.len());
        while bucket > 0 && BOUNDS[bucket - 1].as_nanos() >= least {
            bucket -= 1;
            table[zeros] = (bucket, BOUNDS[bucket].as_nanos() as u64);
        }
        zeros += 1;
    }
    table
};

/// How many durations fell in each bucket, and their sum.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// It would take centuries of waiting to overflow, which many connections together reach in days.
    sum_ns: u128,
    buckets: [u64; BOUNDS.len() + 1],
}

impl Histogram {
    /// Counts one duration.
    pub fn record(&mut self, duration: Duration) {
        self.record_ns(duration.as_nanos().try_into().unwrap_or(u64::MAX));
    }

    #[inline]
    pub(crate) fn record_ns(&mut self, ns: u64) {
        let (first, bound) = FIRST_BUCKET[ns.leading_zeros() as usize];
        self.buckets[first + usize::from(ns > bound)] += 1;
        self.sum_ns += u128::from(ns);
    }

    /// The count in each bucket by itself, in the order of [`BOUNDS`], and then of what is above them all.
    pub fn buckets(&self) -> &[u64] {
        &self.buckets
    }

    /// How many durations it has counted.
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// Their sum.
    pub fn sum_seconds(&self) -> f64 {
        self.sum_ns as f64 / 1e9
    }
}

impl AddAssign<&Self> for Histogram {
    fn add_assign(&mut self, other: &Self) {
        self.sum_ns += other.sum_ns;
        self.buckets.iter_mut().zip(other.buckets).for_each(|(own, other)| *own += other);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_lands_in_the_first_bucket_that_holds_it() {
        let edges = BOUNDS.iter().map(|bound| bound.as_nanos() as u64).chain((0..64).map(|bit| 1 << bit));
        for ns in edges.flat_map(|edge| [edge - 1, edge, edge + 1]).chain([u64::MAX]) {
            let (mut histogram, duration) = (Histogram::default(), Duration::from_nanos(ns));
            histogram.record(duration);
            let expected = BOUNDS.partition_point(|bound| *bound < duration);
            assert_eq!((histogram.buckets()[expected], histogram.count()), (1, 1), "{ns} ns");
        }
    }

    #[test]
    fn histograms_add_up() {
        let (mut first, mut second) = (Histogram::default(), Histogram::default());
        first.record(millis(1));
        second.record(millis(1));
        second.record(millis(60_000));
        first += &second;
        assert_eq!((first.buckets()[7], first.buckets()[21], first.sum_seconds()), (2, 1, 60.002));
    }
}
