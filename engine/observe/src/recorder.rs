//! One thread's records.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use ringmill_rt::Instant;
use ringmill_wire::{ApiKey, ErrorCode};

use crate::slowest::Slowest;
use crate::{Counters, Event, EventKind, Particulars, SlowRequest, Timing};

/// A thread's slowest recent requests and events, in no order.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The requests.
    pub requests: Vec<Arc<SlowRequest>>,
    /// The events.
    pub events: Vec<Arc<Event>>,
}

/// Where one thread records. The closures that it is given run only for what it keeps, and must not record.
#[derive(Default)]
pub struct Recorder {
    counters: RefCell<Counters>,
    requests: RefCell<Slowest<SlowRequest>>,
    events: RefCell<[Slowest<Event>; EventKind::ALL.len()]>,
}

impl Recorder {
    /// A request has been answered.
    #[inline]
    pub fn request(&self, api: ApiKey, timing: &Timing, particulars: impl FnOnce() -> Particulars) {
        self.counters.borrow_mut().api_mut(api).count(timing);
        let make = || SlowRequest::new(api, *timing, particulars());
        self.requests.borrow_mut().offer(timing.end(), timing.latency_ns(), make);
    }

    /// A response holds this error.
    pub fn error(&self, api: ApiKey, error: ErrorCode) {
        self.counters.borrow_mut().api_mut(api).count_errors(error, 1);
    }

    /// Something has ended. Of those that take no time, the first of each stretch are kept.
    pub fn event(&self, kind: EventKind, during: Range<Instant>, detail: impl FnOnce() -> String) {
        self.counters.borrow_mut().events_mut(kind).record(during.end - during.start);
        let (end, weight) = (during.end, during.end.nanos_since(during.start));
        self.events.borrow_mut()[kind as usize].offer(end, weight, || Event { kind, during, detail: detail() });
    }

    /// A client has written or read records, on its connection's own shard or on another.
    #[inline]
    pub fn bytes(&self, count: usize, is_local: bool) {
        let Counters { local_bytes, crossing_bytes, .. } = &mut *self.counters.borrow_mut();
        *(if is_local { local_bytes } else { crossing_bytes }) += count as u64;
    }

    /// So many clients' connections are open.
    pub fn set_connections(&self, count: usize) {
        self.counters.borrow_mut().connections = count as u64;
    }

    /// A copy of its figures.
    pub fn counters(&self) -> Counters {
        self.counters.borrow().clone()
    }

    /// What it has kept, and is still recent at `now`.
    pub fn trace(&self, now: Instant) -> Trace {
        Trace {
            requests: self.requests.borrow().recent(now).collect(),
            events: self.events.borrow().iter().flat_map(|kind| kind.recent(now)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Stage;

    fn at(ms: u64) -> Instant {
        Instant::ZERO + Duration::from_millis(ms)
    }

    fn from(client: &str) -> Particulars {
        Particulars {
            version: 0,
            client: client.into(),
            principal: "User:ANONYMOUS".into(),
            peer: ([127, 0, 0, 1], 1).into(),
            topic: None,
            partition: None,
            group: None,
            bytes: 0,
            error: None,
        }
    }

    fn spending(stage: Stage, ms: u64) -> Timing {
        let mut timing = Timing::new(at(0));
        timing.lap(stage, at(ms));
        timing
    }

    #[test]
    fn long_polls_push_no_slow_request_out() {
        let recorder = Recorder::default();
        recorder.request(ApiKey::Produce, &spending(Stage::Fsync, 3), || from("writer"));
        (0..100).for_each(|_| recorder.request(ApiKey::Fetch, &spending(Stage::Wait, 500), || from("reader")));

        assert_eq!(recorder.trace(at(500)).requests[0].particulars.client, "writer");
        let counters = recorder.counters();
        let count = |it: &crate::ApiCounters| (it.api, it.latency.count(), it.stage(Stage::Wait).count());
        assert_eq!(
            counters.apis().map(count).collect::<Vec<_>>(),
            [(ApiKey::Produce, 1, 0), (ApiKey::Fetch, 100, 100)]
        );
    }

    #[test]
    fn a_long_client_id_is_cut_between_characters() {
        let recorder = Recorder::default();
        recorder.request(ApiKey::Produce, &spending(Stage::Read, 1), || from(&"€".repeat(10_000)));
        assert_eq!(recorder.trace(at(1)).requests[0].particulars.client, "€".repeat(85));
    }

    #[test]
    fn flushes_push_no_election_out() {
        let recorder = Recorder::default();
        recorder.event(EventKind::Election, at(1)..at(1), || "broker 2 leads".into());
        (0..100).for_each(|_| recorder.event(EventKind::Flush, at(1)..at(9), || "orders-0".into()));

        assert!(recorder.trace(at(9)).events.iter().any(|event| event.kind == EventKind::Election));
        assert_eq!(recorder.counters().events(EventKind::Flush).count(), 100);
    }
}
