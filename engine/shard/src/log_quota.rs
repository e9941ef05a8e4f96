//! Keeps a client from filling the log.

use std::cell::Cell;
use std::time::Duration;

use ringmill_rt::Instant;

const EVENTS: u32 = 10;
const PERIOD: Duration = Duration::from_secs(10);

/// Lets a few events of one kind be logged in each period. It holds when the period began, and how many it has had.
#[derive(Default)]
pub struct LogQuota(Cell<Option<(Instant, u32)>>);

impl LogQuota {
    /// Counts an event, and says whether to log it.
    pub fn admits(&self, now: Instant) -> bool {
        let (since, events) = self.0.get().filter(|(since, _)| now - *since < PERIOD).unwrap_or((now, 0));
        self.0.set(Some((since, events.saturating_add(1))));
        events < EVENTS
    }
}
