//! The producers whose coordinators are being asked whether they may open a transaction here.
//!
//! A marker can arrive between the answer and the write. The write would then open a transaction that nobody ends. So
//! each question starts with a permit, and a marker voids its producer's permits.

use std::collections::BTreeMap;

use ringmill_wire::ProducerId;
use ringmill_wire::transaction::{Marker, Producer, Protocol};

use super::LastHeard;

/// Lets a producer open a transaction in the log that gave it, until that log takes one of the producer's markers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permit(pub(crate) u64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Enrolling {
    permit: Permit,
    asked_ms: i64,
    epoch: i16,
    protocol: Protocol,
    /// The lowest that it has tried to open with. A later batch must not get in ahead of that one's retry.
    lowest_sequence: i32,
}

impl Enrolling {
    /// The only sequence number that a producer of which nothing else is known may start with, unless `sent` will do.
    pub(super) fn due_sequence(&self, sent: i32) -> i32 {
        match self.protocol {
            Protocol::Implicit => 0,
            Protocol::Explicit => self.lowest_sequence.min(sent),
        }
    }

    fn last_heard(&self) -> LastHeard {
        (self.asked_ms, self.permit.0 as i64)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Permits(BTreeMap<ProducerId, Enrolling>);

impl Permits {
    /// The producer's permit, which is `unused` if it has none.
    pub(crate) fn issue(
        &mut self,
        producer: Producer,
        sequence: i32,
        protocol: Protocol,
        unused: Permit,
        now_ms: i64,
    ) -> Permit {
        let epoch = producer.epoch;
        let new = Enrolling { permit: unused, asked_ms: now_ms, epoch, protocol, lowest_sequence: sequence };
        let known = self.0.entry(producer.id).or_insert(new);
        if epoch >= known.epoch {
            let lowest_sequence = if epoch == known.epoch { sequence.min(known.lowest_sequence) } else { sequence };
            *known = Enrolling { permit: known.permit, lowest_sequence, ..new };
        }
        known.permit
    }

    pub(super) fn honoured(&self, id: ProducerId, permit: Option<Permit>) -> Option<&Enrolling> {
        self.0.get(&id).filter(|enrolling| Some(enrolling.permit) == permit)
    }

    /// Whether `marker` ends the transaction before the one that its producer is opening. Where each end raises the
    /// epoch, the marker's is that of the next transaction.
    pub(crate) fn outlive(&self, marker: &Marker) -> bool {
        let is_next = |next: &Enrolling| next.protocol == Protocol::Implicit && marker.producer.epoch <= next.epoch;
        marker.protocol == Protocol::Implicit && self.0.get(&marker.producer.id).is_some_and(is_next)
    }

    pub(crate) fn void(&mut self, id: ProducerId) {
        self.0.remove(&id);
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn last_heard(&self) -> impl Iterator<Item = LastHeard> {
        self.0.values().map(Enrolling::last_heard)
    }

    pub(crate) fn forget_up_to(&mut self, cutoff: LastHeard) {
        self.0.retain(|_, enrolling| enrolling.last_heard() > cutoff);
    }
}
