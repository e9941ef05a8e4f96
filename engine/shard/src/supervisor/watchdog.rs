//! Decides whether the node hangs, from what its shards and disks are waiting for.
//!
//! It counts ticks, not time. A pause of the whole process is one tick, so it is no hang.

use ringmill_rt::Instant;

/// The hang timeout, in ticks.
pub(super) const PATIENCE: u32 = 10;
/// A node is calm while nothing has waited for more ticks than this.
const CALM_AGE: u32 = PATIENCE / 3;
/// A hung node returns after it has been calm for the hang timeout, or up to this many times that if it flaps.
const MAX_BACKOFF: u32 = 64;
/// It flaps if it hangs again within this many ticks of returning.
const MEMORY: u32 = 120 * PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The wait of this number has lasted for the hang timeout.
    Hung(usize),
    Recovered,
}

#[derive(Clone, Copy, Debug, Default)]
struct Wait {
    since: Option<Instant>,
    ticks: u32,
}

#[derive(Debug, Default)]
pub(super) struct Watchdog {
    waits: Vec<Wait>,
    is_hung: bool,
    /// While hung, how many ticks in a row have been calm. Otherwise, the ticks since the last return.
    ticks: u32,
    /// Zero until the first hang.
    backoff: u32,
}

impl Watchdog {
    pub(super) fn is_hung(&self) -> bool {
        self.is_hung
    }

    /// `waits` has the same places at each tick. Each has the start of the wait that is going on there, if one is.
    pub(super) fn handle_tick(&mut self, waits: &[Option<Instant>]) -> Option<Verdict> {
        self.waits.resize(waits.len(), Wait::default());
        for (wait, &since) in self.waits.iter_mut().zip(waits) {
            let is_same = since.is_some() && since == wait.since;
            *wait = Wait { since, ticks: if is_same { wait.ticks.saturating_add(1) } else { since.is_some().into() } };
        }
        let (longest, age) = self.waits.iter().map(|wait| wait.ticks).enumerate().max_by_key(|(_, ticks)| *ticks)?;
        self.ticks = if self.is_hung && age > CALM_AGE { 0 } else { self.ticks.saturating_add(1) };

        let verdict = if self.is_hung {
            (self.ticks >= self.backoff * PATIENCE).then_some(Verdict::Recovered)?
        } else {
            let verdict = (age > PATIENCE).then_some(Verdict::Hung(longest))?;
            self.backoff = if self.ticks < MEMORY { (2 * self.backoff).clamp(1, MAX_BACKOFF) } else { 1 };
            verdict
        };
        (self.is_hung, self.ticks) = (!self.is_hung, 0);
        Some(verdict)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const STUCK: [Option<Instant>; 2] = [None, Some(Instant::ZERO)];
    const IDLE: [Option<Instant>; 2] = [None, None];

    /// How many ticks pass until the next verdict, which must be `expected`.
    fn ticks_until(watchdog: &mut Watchdog, waits: &[Option<Instant>], expected: Verdict) -> u32 {
        let (ticks, verdict) = (1..100_000).find_map(|tick| Some((tick, watchdog.handle_tick(waits)?))).unwrap();
        assert_eq!(verdict, expected);
        ticks
    }

    #[test]
    fn one_wait_must_span_the_whole_timeout() {
        assert_eq!(ticks_until(&mut Watchdog::default(), &STUCK, Verdict::Hung(1)), PATIENCE + 1);
    }

    #[test]
    fn a_node_that_is_always_busy_and_gets_on_does_not_hang() {
        let mut watchdog = Watchdog::default();
        for tick in 0..1000 {
            let since = Instant::ZERO + Duration::from_secs((tick / PATIENCE).into());
            assert_eq!(watchdog.handle_tick(&[Some(since)]), None);
        }
    }

    #[test]
    fn a_hung_node_returns_only_after_unbroken_calm() {
        let mut watchdog = Watchdog::default();
        ticks_until(&mut watchdog, &STUCK, Verdict::Hung(1));
        (0..1000).for_each(|_| assert_eq!(watchdog.handle_tick(&STUCK), None));
        (0..3).for_each(|_| assert_eq!(watchdog.handle_tick(&IDLE), None));
        (0..=CALM_AGE).for_each(|_| assert_eq!(watchdog.handle_tick(&STUCK), None));
        assert_eq!(ticks_until(&mut watchdog, &IDLE, Verdict::Recovered), PATIENCE);
    }

    #[test]
    fn a_flapping_node_stays_away_ever_longer_and_is_forgiven_in_time() {
        let mut watchdog = Watchdog::default();
        let flap = |watchdog: &mut Watchdog| {
            ticks_until(watchdog, &STUCK, Verdict::Hung(1));
            ticks_until(watchdog, &IDLE, Verdict::Recovered) / PATIENCE
        };
        assert_eq!([(); 8].map(|()| flap(&mut watchdog)), [1, 2, 4, 8, 16, 32, 64, 64]);
        (0..MEMORY).for_each(|_| assert_eq!(watchdog.handle_tick(&IDLE), None));
        assert_eq!(flap(&mut watchdog), 1);
    }
}
