//! Decides when a connection belongs on another shard. A hop between shards costs more than the work that it carries.

use std::time::Duration;

use ringmill_rt::{Instant, ShardId};
use smallvec::SmallVec;

/// The share of a connection's bytes that draws it to a shard. It is a little over half, so that a connection that
/// uses two shards alike does not swing between them.
const MAJORITY_PERCENT: u64 = 55;

/// How many of a connection's bytes each shard has taken or given lately.
pub(crate) struct Affinity {
    home: ShardId,
    interval: Option<Duration>,
    since: Instant,
    /// By shard.
    bytes: SmallVec<[u64; 4]>,
}

impl Affinity {
    /// It judges once in each `interval`, and never without one.
    pub(crate) fn new(home: ShardId, interval: Option<Duration>, now: Instant) -> Self {
        Self { home, interval, since: now, bytes: SmallVec::new() }
    }

    pub(crate) fn count(&mut self, owner: ShardId, bytes: usize) {
        if self.bytes.len() <= owner.0 {
            self.bytes.resize(owner.0 + 1, 0);
        }
        self.bytes[owner.0] += bytes as u64;
    }

    /// The shard to move to, if an interval has ended and most of its bytes were that shard's.
    pub(crate) fn destination(&mut self, now: Instant) -> Option<ShardId> {
        if self.interval.is_none_or(|interval| now - self.since < interval) {
            return None;
        }
        let total: u64 = self.bytes.iter().sum();
        let majority = self.bytes.iter().position(|bytes| bytes * 100 > total * MAJORITY_PERCENT);
        self.since = now;
        self.bytes.clear();
        majority.map(ShardId).filter(|shard| *shard != self.home)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(ms: u64) -> Instant {
        Instant::ZERO + Duration::from_millis(ms)
    }

    fn after(interval: Option<Duration>, bytes: &[usize]) -> Affinity {
        let mut affinity = Affinity::new(ShardId(0), interval, at(0));
        bytes.iter().enumerate().for_each(|(shard, bytes)| affinity.count(ShardId(shard), *bytes));
        affinity
    }

    #[test]
    fn only_a_clear_majority_elsewhere_draws_a_connection() {
        let destination = |bytes: &[usize]| after(Some(Duration::from_secs(1)), bytes).destination(at(1000));
        assert_eq!(destination(&[20, 20, 60]), Some(ShardId(2)));
        assert_eq!(destination(&[49, 51]), None);
        assert_eq!(destination(&[10, 45, 45]), None);
        assert_eq!(destination(&[90, 10]), None);
        assert_eq!(destination(&[0, 0]), None);
    }

    #[test]
    fn each_interval_is_judged_once_and_by_itself() {
        let mut affinity = after(Some(Duration::from_secs(1)), &[1000, 0]);
        assert_eq!(affinity.destination(at(1000)), None);
        affinity.count(ShardId(1), 1);
        assert_eq!(affinity.destination(at(1999)), None);
        assert_eq!(affinity.destination(at(2000)), Some(ShardId(1)));
        assert_eq!(after(None, &[0, 1]).destination(at(1_000_000)), None);
    }
}
