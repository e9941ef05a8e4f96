//! Asks the shards and the disks how they are getting on, for the watchdog.

use std::convert::Infallible;
use std::path::PathBuf;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_lite::future::BoxedLocal;
use ringmill_rt::{Instant, Lane};

use super::Life;
use super::watchdog::{PATIENCE, Verdict, Watchdog};
use crate::data_dirs;

const MIN_TICK: Duration = Duration::from_millis(5);

/// One question at a time, so that they do not pile up behind a hang. The answer is looked for at each tick.
struct Probe<T> {
    out: Option<(Instant, BoxedLocal<T>)>,
}

impl<T> Probe<T> {
    fn take_answer(&mut self) -> Option<T> {
        let (_, answer) = self.out.as_mut()?;
        let Poll::Ready(answer) = answer.as_mut().poll(&mut Context::from_waker(Waker::noop())) else { return None };
        self.out = None;
        Some(answer)
    }

    fn ask_unless_out<F: Future<Output = T> + 'static>(&mut self, now: Instant, ask: impl FnOnce() -> F) {
        self.out.get_or_insert_with(|| (now, Box::pin(ask())));
    }

    fn since(&self) -> Option<Instant> {
        self.out.as_ref().map(|(since, _)| *since)
    }
}

impl Life {
    pub(super) async fn watch_for_hangs(&self) -> Infallible {
        // Nobody could take over from the only broker, which therefore needs no timer.
        self.changed.until(|| self.feed.latest().brokers().len() > 1).await;
        let timeout = self.config.cluster.hang_timeout;
        let mut shards: Vec<_> = (0..self.shards.count()).map(|_| Probe { out: None }).collect();
        let mut dirs: Vec<_> = self.data_dirs.paths().into_iter().map(|path| (path, Probe { out: None })).collect();
        let (mut watchdog, mut waits, mut was_restructuring) = (Watchdog::default(), Vec::new(), false);
        loop {
            self.rt.sleep((timeout / PATIENCE).max(MIN_TICK)).await;
            let now = self.rt.now();
            waits.clear();
            for (number, probe) in shards.iter_mut().enumerate() {
                let busy_since = probe.take_answer().and_then(Result::ok).flatten();
                probe.ask_unless_out(now, || self.shards.on(number, |shard| async move { shard.busy_since().await }));
                waits.extend([probe.since(), busy_since]);
            }
            // A probe costs a sync. It tells a long creation or deletion from a stuck one, and an idle disk from a
            // mended one. A failure is an answer too: it is the logs that report those.
            let is_needed = watchdog.is_hung() || (was_restructuring && self.feed.is_restructuring());
            was_restructuring = self.feed.is_restructuring();
            for (place, (path, probe)) in dirs.iter_mut().enumerate() {
                probe.take_answer();
                if self.data_dirs.has_failed(data_dirs::Place(place)) {
                    probe.out = None;
                } else if is_needed {
                    let path = path.clone();
                    probe.ask_unless_out(now, || {
                        self.rt.blocking(Lane::Files, move |disk| data_dirs::probe(disk, &path))
                    });
                }
                waits.push(probe.since());
            }

            match watchdog.handle_tick(&waits) {
                None => continue,
                Some(Verdict::Hung(wait)) => tracing::error!(
                    "{} for {timeout:?}, so this broker hands its leaderships to others until that has passed\n  \
                     help: check the disks and the load; if such stalls are usual here, raise ringmill.hang.timeout.ms",
                    describe(wait, shards.len(), &self.data_dirs.paths())
                ),
                Some(Verdict::Recovered) => tracing::info!("nothing hangs any more, and this broker is coming back"),
            }
            self.standing.borrow_mut().set_hung(watchdog.is_hung());
            self.changed.notify();
        }
    }
}

/// Each shard has two waits, and then each directory has one.
fn describe(wait: usize, shards: usize, dirs: &[PathBuf]) -> String {
    match wait.checked_sub(2 * shards) {
        Some(dir) => format!("the data directory {} has not answered", dirs[dir].display()),
        None if wait.is_multiple_of(2) => format!("shard {} has not answered", wait / 2),
        None => format!("a write or a sync of shard {} has been in flight", wait / 2),
    }
}
