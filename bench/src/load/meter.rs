//! The counters and histograms that the load feeds.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;
use ringmill_wire::transaction::Protocol;

use super::error::Fault;
use crate::histogram;
use crate::results::Flow;

pub(super) struct Meter {
    /// Since the window began.
    pub produced: Flow,
    pub consumed: Flow,
    /// How late the generator woke for requests that nothing else held back.
    pub send_delay: Histogram<u64>,
    /// The longest pause that the broker asked for.
    pub longest_throttle: Duration,
    /// How long EndTxn took, and the whole of each transaction.
    pub commit: Histogram<u64>,
    pub transaction: Histogram<u64>,
    /// That of the last commit.
    pub protocol: Option<Protocol>,
    /// Since the interval began.
    pub acknowledgement: Histogram<u64>,
    pub end_to_end: Histogram<u64>,
    /// Since the run began: an error outside the window is still an error.
    pub errors: BTreeMap<&'static str, u64>,
}

impl Meter {
    pub fn new() -> Self {
        let (produced, consumed, errors) = Default::default();
        Self {
            produced,
            consumed,
            send_delay: histogram::empty(),
            longest_throttle: Duration::ZERO,
            commit: histogram::empty(),
            transaction: histogram::empty(),
            protocol: None,
            acknowledgement: histogram::empty(),
            end_to_end: histogram::empty(),
            errors,
        }
    }

    /// Forgets what came before the window.
    pub fn reset(&mut self) {
        (self.produced, self.consumed, self.longest_throttle) = Default::default();
        [
            &mut self.send_delay,
            &mut self.acknowledgement,
            &mut self.end_to_end,
            &mut self.commit,
            &mut self.transaction,
        ]
        .into_iter()
        .for_each(Histogram::reset);
    }

    pub fn acknowledge(&mut self, records: u64, bytes: u64, latency_ns: u64) {
        self.produced.records += records;
        self.produced.batch_bytes += bytes;
        self.acknowledgement.saturating_record_n(latency_ns, records);
    }

    pub fn receive(&mut self, records: u64, bytes: u64, latency_ns: Option<u64>) {
        self.consumed.records += records;
        self.consumed.batch_bytes += bytes;
        if let Some(latency_ns) = latency_ns {
            self.end_to_end.saturating_record_n(latency_ns, records);
        }
    }

    pub fn commit(&mut self, protocol: Protocol, began_ns: u64, asked_ns: u64, answered_ns: u64) {
        self.protocol = Some(protocol);
        self.commit.saturating_record(answered_ns - asked_ns);
        self.transaction.saturating_record(answered_ns - began_ns);
    }

    pub fn delay(&mut self, delay_ns: u64) {
        self.send_delay.saturating_record(delay_ns);
    }

    /// Notes an answer's `throttle_time_ms`, and gives the pause that it asks for.
    pub fn throttle(&mut self, time_ms: i32) -> Option<Duration> {
        let pause = (time_ms > 0).then(|| Duration::from_millis(time_ms as u64))?;
        self.longest_throttle = self.longest_throttle.max(pause);
        Some(pause)
    }

    pub fn count_error(&mut self, fault: &Fault) {
        *self.errors.entry(fault.name()).or_default() += 1;
    }
}
