//! Counts and records the elections and ISR changes that this node sees.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ringmill_cluster::{Delta, Image, Tally, Turnover};
use ringmill_observe::{EventKind, Recorder};
use ringmill_rt::Instant;
use ringmill_wire::BrokerId;

use crate::Changes;

pub(crate) struct Chronicle {
    node: BrokerId,
    /// The thread's.
    pub(crate) recorder: Rc<Recorder>,
    seen: RefCell<Changes>,
    decided: RefCell<Changes>,
    last_controller: Cell<Option<BrokerId>>,
    /// Until then, what it learns may be history.
    has_caught_up: Cell<bool>,
}

impl Chronicle {
    pub(super) fn new(node: BrokerId) -> Self {
        let (recorder, seen, decided, last_controller, has_caught_up) = Default::default();
        Self { node, recorder, seen, decided, last_controller, has_caught_up }
    }

    /// The node has all that was committed before it started.
    pub(crate) fn handle_caught_up(&self) {
        self.has_caught_up.set(true);
    }

    /// The changes in the whole cluster.
    pub(crate) fn seen(&self) -> Changes {
        *self.seen.borrow()
    }

    /// Those that this node made, as the controller.
    pub(crate) fn decided(&self) -> Changes {
        *self.decided.borrow()
    }

    /// The node knows of this controller, and did not a moment ago. Merely finding one, or finding it again, is no news.
    pub(super) fn handle_controller(&self, now: Instant, controller: BrokerId) {
        let has_changed = self.last_controller.replace(Some(controller)).is_some_and(|last| last != controller);
        if has_changed || controller == self.node {
            self.count(controller == self.node, |changes| changes.controller_elections += 1);
            self.recorder.event(EventKind::Election, now..now, || format!("node {controller} is the controller"));
        }
    }

    /// `controller` is the node that was in office both before and after the delta was committed, if any was.
    pub(super) fn handle_delta(&self, now: Instant, delta: &Delta, controller: Option<BrokerId>) {
        let is_own = controller == Some(self.node);
        if !is_own && !self.has_caught_up.get() {
            return;
        }
        let Turnover { elections, unclean_elections, isr_shrinks, isr_expands } = delta.turnover;
        self.count(is_own, |changes| {
            changes.elections += elections.count;
            changes.unclean_elections += unclean_elections.count;
            changes.isr_shrinks += isr_shrinks.count;
            changes.isr_expands += isr_expands.count;
        });
        for (kind, tallies) in [
            (EventKind::Election, [(elections, "leads"), (unclean_elections, "may lack committed records of")]),
            (EventKind::IsrChange, [(isr_shrinks, "left the ISR of"), (isr_expands, "joined the ISR of")]),
        ] {
            if tallies.iter().any(|(tally, _)| tally.count > 0) {
                let parts = tallies.iter().filter_map(|(tally, verb)| summary(&delta.image, tally, verb));
                self.recorder.event(kind, now..now, || parts.collect::<Vec<_>>().join("; "));
            }
        }
    }

    fn count(&self, is_own: bool, add: impl Fn(&mut Changes)) {
        add(&mut self.seen.borrow_mut());
        if is_own {
            add(&mut self.decided.borrow_mut());
        }
    }
}

/// The others may concern other brokers, so they are only counted.
fn summary(image: &Image, tally: &Tally, verb: &str) -> Option<String> {
    let (id, broker) = tally.first?;
    let topic = image.topic_by_id(id.topic).map_or_else(|| id.topic.to_string(), |topic| topic.name().to_owned());
    let first = format!("broker {broker} {verb} {topic}-{}", id.index);
    Some(if tally.count == 1 { first } else { format!("{first}, and {} more", tally.count - 1) })
}
