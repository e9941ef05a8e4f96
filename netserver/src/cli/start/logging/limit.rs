//! Which lines are one too many. Each thread has a limiter of its own, so a flood takes no lock.

use std::fmt::{self, Write};
use std::hash::Hasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHasher};
use tracing::Event;
use tracing::callsite::Identifier;
use tracing::field::{Field, Visit};

use super::is_about_a_client;

pub(super) const PERIOD: Duration = Duration::from_secs(10);
/// How often in a period one line is written. Its further repeats do not crowd out other lines.
const REPEATS: u32 = 3;
/// How many different lines one place in the code writes in a period.
const LINES_ABOUT_CLIENTS: usize = 100;
/// Enough for a line about each partition of a failed disk.
const LINES_ABOUT_THE_NODE: usize = 10_000;

/// The lines of one place and one thread that were left out, and are not yet told of.
pub(super) struct Tally {
    pub(super) site: Identifier,
    count: AtomicU64,
}

impl Tally {
    /// The next line that is left out counts as a first again.
    pub(super) fn take(&self) -> u64 {
        self.count.swap(0, Ordering::Relaxed)
    }
}

pub(super) enum Verdict {
    Write,
    /// Someone has to take this tally later.
    FirstLeftOut(Arc<Tally>),
    LeftOut,
}

#[derive(Default)]
pub(super) struct Limiter(FxHashMap<Identifier, Site>);

struct Site {
    most_lines: usize,
    has_peer: bool,
    period_start: Instant,
    /// How often each line has come in this period, by its likeness.
    seen: FxHashMap<u64, u32>,
    tally: Arc<Tally>,
}

impl Limiter {
    pub(super) fn judge(&mut self, event: &Event<'_>, now: Instant) -> Verdict {
        let place = event.metadata();
        let site = self.0.entry(place.callsite()).or_insert_with(|| Site {
            most_lines: if is_about_a_client(place) { LINES_ABOUT_CLIENTS } else { LINES_ABOUT_THE_NODE },
            has_peer: place.fields().field("peer").is_some(),
            period_start: now,
            seen: FxHashMap::default(),
            tally: Arc::new(Tally { site: place.callsite(), count: AtomicU64::new(0) }),
        });
        if site.admits(event, now) {
            Verdict::Write
        } else if site.tally.count.fetch_add(1, Ordering::Relaxed) == 0 {
            Verdict::FirstLeftOut(site.tally.clone())
        } else {
            Verdict::LeftOut
        }
    }
}

impl Site {
    fn admits(&mut self, event: &Event<'_>, now: Instant) -> bool {
        if now.duration_since(self.period_start) >= PERIOD {
            (self.period_start, self.seen) = (now, FxHashMap::default());
        }
        if self.seen.len() >= self.most_lines {
            return false;
        }
        let mut likeness = Likeness { hasher: FxHasher::default(), skips_ports: self.has_peer, is_in_port: false };
        event.record(&mut likeness);
        let count = self.seen.entry(likeness.hasher.finish()).or_default();
        *count = count.saturating_add(1);
        *count <= REPEATS
    }
}

/// A hash of what an event says, made with no allocation.
struct Likeness {
    hasher: FxHasher,
    /// A client that connects again has another port, and is still a repeat.
    skips_ports: bool,
    is_in_port: bool,
}

impl Write for Likeness {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !self.skips_ports {
            self.hasher.write(text.as_bytes());
            return Ok(());
        }
        for byte in text.bytes() {
            if !(self.is_in_port && byte.is_ascii_digit()) {
                self.hasher.write_u8(byte);
                self.is_in_port = byte == b':';
            }
        }
        Ok(())
    }
}

impl Visit for Likeness {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        let _ = write!(self, "{value:?} ");
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

    use super::*;

    /// Judges each event at a time that the test sets.
    struct Bench {
        limiter: Limiter,
        now: Instant,
        written: usize,
        tallies: Vec<Arc<Tally>>,
    }

    struct Judge(Arc<Mutex<Bench>>);

    impl<S: tracing::Subscriber> Layer<S> for Judge {
        fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
            let bench = &mut *self.0.lock().unwrap();
            match bench.limiter.judge(event, bench.now) {
                Verdict::Write => bench.written += 1,
                Verdict::FirstLeftOut(tally) => bench.tallies.push(tally),
                Verdict::LeftOut => {}
            }
        }
    }

    /// How many lines are written, and how many are counted. The story is given a way to end the period.
    fn judged(story: impl FnOnce(&dyn Fn())) -> (usize, u64) {
        let bench = Bench { limiter: Limiter::default(), now: Instant::now(), written: 0, tallies: Vec::new() };
        let bench = Arc::new(Mutex::new(bench));
        let subscriber = tracing_subscriber::registry().with(Judge(bench.clone()));
        tracing::subscriber::with_default(subscriber, || story(&|| bench.lock().unwrap().now += PERIOD));
        let bench = bench.lock().unwrap();
        (bench.written, bench.tallies.iter().map(|tally| tally.take()).sum())
    }

    #[test]
    fn repeats_are_counted_and_crowd_out_no_other_line() {
        let dirs = std::iter::repeat_n("/data/1", 20_000).chain(["/data/2"]);
        assert_eq!(judged(|_| dirs.for_each(|dir| tracing::error!("{dir} has failed"))), (4, 19_997));
    }

    #[test]
    fn the_node_may_say_a_thousand_different_things_and_clients_a_hundred() {
        assert_eq!(judged(|_| (0..1000).for_each(|line| tracing::warn!("line {line} has no effect"))), (1000, 0));
        assert_eq!(judged(|_| (0..1000).for_each(|group| tracing::info!(group, "rebalanced"))), (100, 900));
    }

    #[test]
    fn a_peer_is_the_same_from_any_port() {
        let peers = (998..1008).map(|port| format!("10.0.0.1:{port}")).chain(["10.0.0.2:998".to_owned()]);
        assert_eq!(judged(|_| peers.for_each(|peer| tracing::warn!(peer, "closed {peer}: bad request"))), (4, 7));
    }

    #[test]
    fn each_period_begins_afresh() {
        let counts = judged(|end_period| {
            for _ in 0..2 {
                (0..5).for_each(|_| tracing::warn!("again"));
                end_period();
            }
        });
        assert_eq!(counts, (6, 4));
    }
}
