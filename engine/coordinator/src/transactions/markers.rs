//! The transactions that are decided and not complete, and the requests that wait for them.
//!
//! A producer is told of its commit before the markers are written, so its next request usually comes too soon. It is
//! held rather than sent away with `CONCURRENT_TRANSACTIONS`, which would cost it a back-off in every transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use ringmill_wire::transaction::Marker;

use super::transaction::{Partitions, State, Transaction};
use super::{Context, Decision, Name, TransactionRequest, TransactionResponse, Transactions};
use crate::{Now, ReplyTo};

/// How long a request is held. Markers that take longer are waiting for an election or a replica.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

struct Held {
    until: Duration,
    requests: Vec<(ReplyTo, TransactionRequest)>,
}

#[derive(Default)]
pub(super) struct Unfinished {
    last_serial: u64,
    by_serial: BTreeMap<u64, Name>,
    by_id: BTreeMap<Name, Option<Held>>,
    releases: BTreeSet<(Duration, Name)>,
    /// The sender of the markers, while it has nothing to do, and the highest serial that it has had.
    sender: Option<(ReplyTo, u64)>,
}

impl Unfinished {
    /// Keeps a request that would change an id whose markers are being written. Gives any other back.
    pub(super) fn hold(
        &mut self,
        now: Now,
        reply_to: ReplyTo,
        request: TransactionRequest,
    ) -> Option<TransactionRequest> {
        let id = match &request {
            TransactionRequest::Init { transactional_id, .. } | TransactionRequest::End { transactional_id, .. } => {
                transactional_id
            }
            TransactionRequest::Enrol { enrolment, .. } if !enrolment.verify_only => &enrolment.transactional_id,
            _ => return Some(request),
        };
        let Some(held) = self.by_id.get_mut(id) else { return Some(request) };
        let held = held.get_or_insert_with(|| Held { until: now.monotonic + PATIENCE, requests: Vec::new() });
        self.releases.insert((held.until, id.clone()));
        held.requests.push((reply_to, request));
        None
    }

    /// The id whose requests have been held longest, and until when.
    pub(super) fn next_release(&self) -> Option<&(Duration, Name)> {
        self.releases.first()
    }

    fn take_held(&mut self, id: &Name) -> Vec<(ReplyTo, TransactionRequest)> {
        let Some(held) = self.by_id.get_mut(id).and_then(Option::take) else { return Vec::new() };
        self.releases.remove(&(held.until, id.clone()));
        held.requests
    }
}

impl Transactions {
    /// An id's transaction has been decided, now or by an earlier coordinator.
    pub(super) fn start_markers(&mut self, context: &mut Context<'_>, id: &Name) {
        if self.table.get(id).is_some_and(|transaction| transaction.partitions.names().next().is_none()) {
            return self.complete(context, id);
        }
        self.unfinished.last_serial += 1;
        self.unfinished.by_serial.insert(self.unfinished.last_serial, id.clone());
        self.unfinished.by_id.insert(id.clone(), None);
    }

    pub(super) fn await_decisions(&mut self, context: &mut Context<'_>, reply_to: ReplyTo, after: u64) {
        if let Some((earlier, _)) = self.unfinished.sender.replace((reply_to, after)) {
            context.replies.push((earlier, TransactionResponse::Decisions(Vec::new())));
        }
    }

    /// Gives the sender the decisions that it has not had, if it waits for any.
    pub(super) fn announce_decisions(&mut self, context: &mut Context<'_>) {
        let Some((reply_to, after)) = self.unfinished.sender else { return };
        let news = self.unfinished.by_serial.range((Bound::Excluded(after), Bound::Unbounded));
        let decisions: Vec<_> = news.map(|(serial, id)| self.decision(id, *serial)).collect();
        if !decisions.is_empty() {
            self.unfinished.sender = None;
            context.replies.push((reply_to, TransactionResponse::Decisions(decisions)));
        }
    }

    /// Ignores a decision that is complete already.
    pub(super) fn handle_markers_written(&mut self, context: &mut Context<'_>, id: &Name, serial: u64) {
        if self.unfinished.by_serial.get(&serial) != Some(id) {
            return;
        }
        let held = self.unfinished.take_held(id);
        self.unfinished.by_serial.remove(&serial);
        self.unfinished.by_id.remove(id);
        self.complete(context, id);
        held.into_iter().for_each(|(reply_to, request)| self.answer(context, reply_to, request));
    }

    /// Answers an id's held requests as things stand.
    pub(super) fn release(&mut self, context: &mut Context<'_>, id: &Name) {
        self.unfinished
            .take_held(id)
            .into_iter()
            .for_each(|(reply_to, request)| self.answer(context, reply_to, request));
    }

    fn complete(&mut self, context: &mut Context<'_>, id: &Name) {
        let (prepared, marker) = self.prepared(id);
        let (producer, state) = (prepared.next_producer(), State::Complete(marker.outcome));
        let complete = Transaction { producer, next_id: None, state, partitions: Partitions::default(), ..*prepared };
        self.write(context, id, complete);
    }

    fn decision(&self, id: &Name, serial: u64) -> Decision {
        let (prepared, marker) = self.prepared(id);
        let (marker, partitions) = (Marker { serial: Some(serial), ..marker }, prepared.partitions.names().collect());
        Decision { transactional_id: id.clone(), serial, marker, partitions }
    }

    fn prepared(&self, id: &Name) -> (&Transaction, Marker) {
        let Some(prepared @ &Transaction { producer, protocol, state: State::Prepared(outcome), .. }) =
            self.table.get(id)
        else {
            unreachable!("a decision stands until it is complete")
        };
        (prepared, Marker { producer, outcome, coordinator_epoch: self.epoch.0, protocol, serial: None })
    }
}
