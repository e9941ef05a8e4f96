//! This node's questions, until they are answered.
//!
//! A question is sent again whenever the way to the controller changes, and still takes effect once. Within an epoch
//! the controller ignores a number that it has seen. A new epoch is asked only after this node has applied an entry of
//! it, and so has found the answer to any earlier attempt that was committed. Only a snapshot can hide that answer.

use std::collections::BTreeMap;
use std::mem;

use ringmill_wire::{ApiError, ErrorCode};

use super::message::Ask;
use super::{LinkId, Question, QuorumEffect, Reply, Ticket};
use crate::ControllerResponse;

/// The way to the controller of one epoch. With no link, it is this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) link: Option<LinkId>,
    pub(super) epoch: u64,
}

struct Pending {
    ticket: Ticket,
    question: Question,
    has_been_sent: bool,
    /// To be passed on once this entry is applied.
    answer: Option<(u64, Reply)>,
}

#[derive(Default)]
pub(super) struct Asks {
    /// By number.
    pending: BTreeMap<u64, Pending>,
    next_number: u64,
    route: Option<Route>,
    /// The numbers below this have been sent by `route`.
    unsent: u64,
}

impl Asks {
    pub(super) fn push(&mut self, question: Question) -> Ticket {
        let ticket = Ticket(self.next_number);
        self.insert(Pending { ticket, question, has_been_sent: false, answer: None });
        ticket
    }

    fn insert(&mut self, pending: Pending) {
        self.pending.insert(self.next_number, pending);
        self.next_number += 1;
    }

    pub(super) fn withdraw(&mut self, ticket: Ticket) {
        self.pending.retain(|_, pending| pending.ticket != ticket);
    }

    /// A snapshot may have taken the place of answers. A broker's own questions do no harm if they are asked anew. A
    /// client's might, say by deleting a topic that has been created again, so its outcome is left open.
    pub(super) fn handle_snapshot(&mut self, effects: &mut Vec<QuorumEffect>) {
        for pending in mem::take(&mut self.pending).into_values() {
            match &pending.question {
                Question::Controller(request) if pending.has_been_sent && request.may_undo_later_changes() => {
                    let lost = ApiError::new(ErrorCode::RequestTimedOut, "The controller's answer was lost.");
                    effects.push(QuorumEffect::Answer(pending.ticket, Reply::Controller(request.refused(lost))));
                }
                _ => self.insert(pending),
            }
        }
    }

    pub(super) fn is_using(&self, route: Route) -> bool {
        self.route == Some(route)
    }

    /// What has yet to be sent by `route`.
    pub(super) fn unsent(&mut self, route: Route) -> Vec<Ask> {
        if self.route.replace(route) != Some(route) {
            self.unsent = 0;
            // An answer that still waits may rest on entries that the last controller never committed.
            self.pending.values_mut().for_each(|pending| pending.answer = None);
        }
        let unsent = self.pending.range_mut(mem::replace(&mut self.unsent, self.next_number)..);
        let ask = |(number, pending): (&u64, &mut Pending)| {
            let is_repeat = mem::replace(&mut pending.has_been_sent, true);
            Ask { epoch: route.epoch, number: *number, is_repeat, question: pending.question.clone() }
        };
        unsent.filter(|(_, pending)| pending.answer.is_none()).map(ask).collect()
    }

    pub(super) fn handle_receipt(&mut self, number: u64, response: ControllerResponse) {
        self.handle_answer(number, 0, Reply::Controller(response));
    }

    pub(super) fn handle_answer(&mut self, number: u64, after: u64, reply: Reply) {
        self.pending.entry(number).and_modify(|pending| _ = pending.answer.get_or_insert((after, reply)));
    }

    /// Passes on the answers whose effect the node has been shown.
    pub(super) fn deliver(&mut self, applied: u64, effects: &mut Vec<QuorumEffect>) {
        self.pending.retain(|_, pending| match pending.answer.take_if(|(after, _)| *after <= applied) {
            Some((_, reply)) => {
                effects.push(QuorumEffect::Answer(pending.ticket, reply));
                false
            }
            None => true,
        });
    }
}
