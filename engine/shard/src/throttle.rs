//! Holds the copying of replicas to the rates that are set for the whole node.
//!
//! The shards share one bucket for each flow. Only a replica that is throttled and catching up ever touches it. Bytes
//! are taken before they move, and what was not needed is given back, so many partitions make no burst together.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_lock::Semaphore;
use ringmill_rt::{Instant, Queue, Signal};

use crate::Shard;

/// How often the first in line looks at the bucket, and so how soon a new rate counts.
const TICK: Duration = Duration::from_millis(20);
/// How much of its rate an idle bucket saves up.
const BURST: Duration = Duration::from_millis(100);
/// One grant is no more than the rate divided by this.
const GRANTS_PER_SECOND: u64 = 4;

/// What is throttled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Sending,
    Fetching,
    BetweenDisks,
}

#[derive(Default)]
struct Bucket {
    /// Below zero, it is a debt that the rate of the moment pays off.
    bytes: f64,
    filled: Option<Instant>,
}

impl Bucket {
    fn take(&mut self, now: Instant, rate: u64, bytes: usize) -> bool {
        // Another shard may have read the clock later, and come here first.
        let filled = self.filled.unwrap_or(now);
        let elapsed = now.max(filled) - filled;
        self.filled = Some(now.max(filled));
        self.bytes = (self.bytes + elapsed.as_secs_f64() * rate as f64).min(BURST.as_secs_f64() * rate as f64);
        let has_any = self.bytes > 0.0;
        if has_any {
            self.bytes -= bytes as f64;
        }
        has_any
    }
}

/// The node's buckets.
#[derive(Default)]
pub(crate) struct Buckets([Mutex<Bucket>; 3]);

impl Buckets {
    fn of(&self, flow: Flow) -> MutexGuard<'_, Bucket> {
        self.0[flow as usize].lock().expect("a panic ends the process")
    }
}

/// One shard's lines for the buckets.
pub(crate) struct Throttles {
    buckets: Arc<Buckets>,
    turns: [Semaphore; 3],
    /// Many small partitions each use little of their grants, and would otherwise take a tick apiece.
    refunded: Signal,
}

impl Throttles {
    pub(crate) fn new(buckets: Arc<Buckets>) -> Self {
        Self { buckets, turns: std::array::from_fn(|_| Semaphore::new(1)), refunded: Signal::default() }
    }
}

/// Leave to move some bytes. Dropping it gives them back.
pub(crate) struct Grant {
    source: Option<(Rc<Throttles>, Flow)>,
    bytes: usize,
    spent: usize,
}

impl Grant {
    pub(crate) fn unthrottled(bytes: usize) -> Self {
        Self { source: None, bytes, spent: 0 }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// It may be more than was granted, as a batch is never split.
    pub(crate) fn spend(mut self, bytes: usize) {
        self.spent = bytes;
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if let Some((throttles, flow)) = &self.source {
            throttles.buckets.of(*flow).bytes += self.bytes as f64 - self.spent as f64;
            throttles.refunded.notify();
        }
    }
}

/// A place in line, for someone who cannot wait there. Dropping it leaves the line.
#[derive(Default)]
pub(crate) struct Turn(Option<Rc<Cell<Option<Grant>>>>);

impl Turn {
    /// The grant, if it has come. If not, `wake` is called once it has.
    pub(crate) fn collect(
        &mut self,
        shard: Rc<Shard>,
        flow: Flow,
        max_bytes: usize,
        wake: impl FnOnce() + 'static,
    ) -> Option<Grant> {
        if let Some(slot) = &self.0 {
            return slot.take().inspect(|_| self.0 = None);
        }
        let slot = Rc::downgrade(self.0.insert(Rc::default()));
        shard.rt().clone().spawn(Queue::Replication, async move {
            let grant = shard.grant(flow, max_bytes, || slot.strong_count() > 0).await;
            if let Some(slot) = slot.upgrade() {
                slot.set(grant);
                wake();
            }
        });
        None
    }
}

impl Shard {
    /// Waits in line for up to `max_bytes`, for as long as they are wanted.
    pub(crate) async fn grant(&self, flow: Flow, max_bytes: usize, is_wanted: impl Fn() -> bool) -> Option<Grant> {
        let Throttles { buckets, turns, refunded } = &*self.throttles;
        let _turn = turns[flow as usize].acquire().await;
        while is_wanted() {
            let rates = self.config().throttle_rates;
            let rate = match flow {
                Flow::Sending => rates.leader,
                Flow::Fetching => rates.follower,
                Flow::BetweenDisks => rates.log_dirs,
            };
            let Some(rate) = rate else { return Some(Grant::unthrottled(max_bytes)) };
            let bytes = (max_bytes as u64).min(rate / GRANTS_PER_SECOND).max(1) as usize;
            if buckets.of(flow).take(self.rt().now(), rate, bytes) {
                return Some(Grant { source: Some((self.throttles.clone(), flow)), bytes, spent: 0 });
            }
            self.rt().timeout(TICK, refunded.wait()).await;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(ms: u64) -> Instant {
        Instant::ZERO + Duration::from_millis(ms)
    }

    #[test]
    fn a_bucket_gives_its_rate_and_saves_little_while_idle() {
        let mut bucket = Bucket::default();
        assert!(!bucket.take(at(0), 1000, 250));
        let taken = (60_000..70_000).filter(|ms| bucket.take(at(*ms), 1000, 250)).count();
        assert_eq!(taken, 41);
    }

    #[test]
    fn a_higher_rate_pays_off_an_old_debt_at_once_and_a_rate_of_zero_gives_nothing() {
        let mut bucket = Bucket { bytes: 1.0, filled: None };
        assert!(bucket.take(at(0), 10, 1 << 20));
        assert!(!bucket.take(at(1000), 10, 1));
        assert!(bucket.take(at(1020), 100 << 20, 1));
        assert!(!bucket.take(at(9000), 0, 1));
    }
}
