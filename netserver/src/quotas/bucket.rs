//! A rate that may be overdrawn, and is then paid off by waiting.

use std::time::Duration;

use ringmill_config::ConnectionLimits;
use ringmill_rt::Instant;

/// What one holder of a quota has saved or owes.
#[derive(Debug)]
pub(crate) struct Bucket {
    /// In bytes or connections. Below zero it is a debt, which the rate of the moment pays off.
    balance: f64,
    as_of: Instant,
    per_second: f64,
    /// How long an idle holder goes on saving.
    memory: Duration,
}

impl Bucket {
    /// It starts with one window's worth, and saves up to what Kafka's windows together would let through.
    pub(crate) fn new(now: Instant, per_second: f64, limits: &ConnectionLimits) -> Self {
        let memory = limits.quota_window.saturating_mul(limits.quota_windows.saturating_sub(1).max(1));
        Self { balance: per_second * limits.quota_window.as_secs_f64(), as_of: now, per_second, memory }
    }

    /// One that saves up no more than it starts with.
    pub(crate) fn forgetful(self, limits: &ConnectionLimits) -> Self {
        Self { memory: limits.quota_window, ..self }
    }

    /// Takes `amount`, and says how long it is until nothing is owed.
    pub(crate) fn take(&mut self, now: Instant, per_second: f64, amount: f64) -> Duration {
        self.per_second = per_second;
        self.balance = self.balance_at(now) - amount;
        // Another shard may have read the clock later, and come here first.
        self.as_of = self.as_of.max(now);
        match self.balance {
            0.0.. => Duration::ZERO,
            debt => Duration::try_from_secs_f64(-debt / per_second).unwrap_or(Duration::MAX),
        }
    }

    pub(crate) fn give_back(&mut self, amount: f64) {
        self.balance += amount;
    }

    /// Whether its holder would gain nothing if it were forgotten.
    pub(crate) fn is_settled(&self, now: Instant, limits: &ConnectionLimits) -> bool {
        self.balance_at(now) >= self.per_second * limits.quota_window.as_secs_f64()
    }

    fn balance_at(&self, now: Instant) -> f64 {
        let saved = self.balance + (now - self.as_of).as_secs_f64() * self.per_second;
        saved.min(self.memory.as_secs_f64() * self.per_second)
    }
}

#[cfg(test)]
mod tests {
    use ringmill_config::BrokerConfig;

    use super::*;

    fn at(seconds: u64) -> Instant {
        Instant::ZERO + Duration::from_secs(seconds)
    }

    fn bucket(per_second: f64) -> Bucket {
        Bucket::new(at(0), per_second, &BrokerConfig::load(None, &[]).unwrap().config.limits)
    }

    #[test]
    fn a_holder_that_waits_as_told_gets_its_rate() {
        let (mut bucket, mut now) = (bucket(1000.0), at(0));
        for _ in 0..404 {
            now = now + bucket.take(now, 1000.0, 250.0);
        }
        assert_eq!(now, at(100));
    }

    #[test]
    fn an_idle_holder_saves_ten_windows_and_no_more() {
        let mut bucket = bucket(1000.0);
        assert_eq!(bucket.take(at(3600), 1000.0, 10_000.0), Duration::ZERO);
        assert_eq!(bucket.take(at(3600), 1000.0, 500.0), Duration::from_millis(500));
    }

    #[test]
    fn a_debt_is_paid_off_at_the_rate_of_the_moment() {
        let mut bucket = bucket(1.0);
        assert_eq!(bucket.take(at(0), 1.0, 1001.0), Duration::from_secs(1000));
        assert_eq!(bucket.take(at(0), 1000.0, 0.0), Duration::from_secs(1));
        assert_eq!(bucket.take(at(0), 0.0, 0.0), Duration::MAX);
    }
}
