//! The virtual clock, the events to come, the source of every choice, and the digest of what has happened.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::distr::uniform::{SampleRange, SampleUniform};
use rand::rngs::SmallRng;
use rand::{Rng, RngCore, SeedableRng};

use super::network::SocketId;
use super::world::ProcessId;
use crate::Instant;

pub(super) enum Event {
    /// A socket's oldest bytes, or its close, may have reached the peer.
    Transmit(SocketId),
    Work(Work),
}

/// What a helper thread or the kernel does for a process. It must not be dropped while the world is locked.
pub(super) struct Work {
    pub(super) owner: ProcessId,
    pub(super) uses_disk: bool,
    pub(super) run: Box<dyn FnOnce() + Send>,
}

pub(super) struct Timeline {
    pub(super) now: Instant,
    events: BTreeMap<(Instant, u64), Event>,
    scheduled: u64,
    random: SmallRng,
    trace: DefaultHasher,
}

impl Timeline {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        // A real clock has been running since the boot.
        let now = Instant::ZERO + Duration::from_secs(random.random_range(1..100_000));
        Self { now, events: BTreeMap::new(), scheduled: 0, random, trace: DefaultHasher::new() }
    }

    pub(super) fn advance_to(&mut self, moment: Instant) {
        self.now = self.now.max(moment);
    }

    pub(super) fn schedule(&mut self, at: Instant, event: Event) {
        self.scheduled += 1;
        self.events.insert((at, self.scheduled), event);
    }

    pub(super) fn next_event(&self) -> Option<Instant> {
        self.events.first_key_value().map(|((at, _), _)| *at)
    }

    pub(super) fn pop_due(&mut self) -> Option<Event> {
        let (key, event) = self.events.first_entry().filter(|first| first.key().0 <= self.now)?.remove_entry();
        self.record(key);
        Some(event)
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events).into_values().collect()
    }

    pub(super) fn record(&mut self, what: impl Hash) {
        (self.now, what).hash(&mut self.trace);
    }

    pub(super) fn trace_hash(&self) -> u64 {
        self.trace.finish()
    }

    pub(super) fn random_u64(&mut self) -> u64 {
        self.random.next_u64()
    }

    pub(super) fn fill(&mut self, bytes: &mut [u8]) {
        self.random.fill_bytes(bytes);
    }

    pub(super) fn pick<T: SampleUniform>(&mut self, range: impl SampleRange<T>) -> T {
        self.random.random_range(range)
    }

    pub(super) fn pick_weighted<T: Copy>(&mut self, choices: &[T], weight: impl Fn(T) -> u32) -> T {
        let mut ticket = self.pick(0..choices.iter().copied().map(&weight).sum::<u32>());
        for &choice in choices {
            match ticket.checked_sub(weight(choice)) {
                Some(rest) => ticket = rest,
                None => return choice,
            }
        }
        unreachable!("the ticket is below the sum of the weights")
    }

    pub(super) fn one_in(&mut self, odds: u32) -> bool {
        self.random.random_ratio(1, odds)
    }

    /// Usually `length`, and one time in `odds` anything from 1 up to it.
    pub(super) fn maybe_shorten(&mut self, length: usize, odds: u32) -> usize {
        if length > 1 && self.one_in(odds) { self.pick(1..length) } else { length }
    }

    /// A moment that lies `delay` ahead.
    pub(super) fn after(&mut self, delay: &RangeInclusive<Duration>) -> Instant {
        self.now + self.pick(delay.clone())
    }
}
