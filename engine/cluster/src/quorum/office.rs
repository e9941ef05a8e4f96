//! What a node does while it is the active controller. All of it ends with the epoch.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use super::applied::{Decided, Receipt};
use super::describe::Sightings;
use super::detector::Verdict;
use super::member::Member;
use super::message::{Ask, Message};
use super::voters::Changes;
use super::{LinkId, Question, QuorumEffect, QuorumRequest, QuorumResponse, Reply};
use crate::encoding::encode;
use crate::{Broker, BrokerState, Controller, ControllerRequest};

/// The thread is let go after this many, so that a flood of requests delays no pulse.
const DECISIONS_PER_POLL: usize = 32;

/// One question of one node. With no link, that is this node.
#[derive(Clone, Copy)]
pub(super) struct Asker {
    link: Option<LinkId>,
    incarnation: u128,
    number: u64,
}

pub(super) struct Office {
    pub(super) epoch: u64,
    controller: Controller,
    /// Bounded by the requests that the nodes have admitted, each of which waits for its answer.
    queue: VecDeque<(Option<Asker>, ControllerRequest)>,
    /// The highest number that has been queued from each incarnation.
    taken: BTreeMap<u128, u64>,
    /// How far each observer has been fed.
    pub(super) feeds: BTreeMap<LinkId, u64>,
    pub(super) changes: Changes,
    pub(super) sightings: Sightings,
}

impl Member {
    /// A leader takes office once it has applied an entry of its own term. Before that, its image may lack what an
    /// earlier leader committed.
    pub(super) fn keep_office(&mut self) {
        let led = self.consensus.as_ref().filter(|consensus| consensus.is_leader()).map(|consensus| consensus.term());
        if let Some(Office { epoch, .. }) = self.office.take_if(|office| Some(office.epoch) != led) {
            self.effects.push(QuorumEffect::Inform(format!("this node's time as controller, epoch {epoch}, is over")));
        }
        if let Some(epoch) = led.filter(|term| self.office.is_none() && *term == self.applied.position.term) {
            self.office = Some(Office {
                epoch,
                controller: Controller::new(self.settings, self.applied.image.clone()),
                queue: VecDeque::new(),
                taken: BTreeMap::new(),
                feeds: BTreeMap::new(),
                changes: Changes::new(self.now),
                sightings: Sightings::default(),
            });
            self.detector.take_office(self.now);
        }
    }

    /// A question for another epoch is dropped. The asker repeats it once it learns who has taken over.
    pub(super) fn handle_ask(&mut self, link: Option<LinkId>, incarnation: u128, ask: Ask) {
        let Some(office) = self.office.as_mut().filter(|office| office.epoch == ask.epoch) else { return };
        let asker = Asker { link, incarnation, number: ask.number };
        match ask.question {
            Question::Controller(_) if office.taken.get(&incarnation).is_some_and(|taken| ask.number <= *taken) => {}
            Question::Controller(request) => {
                office.taken.insert(incarnation, ask.number);
                office.queue.push_back((Some(asker), request));
            }
            Question::Quorum(QuorumRequest::Describe) => office.sightings.askers.push(asker),
            Question::Quorum(QuorumRequest::AddVoter { voter, timeout }) => {
                office.changes.add(asker, ask.is_repeat, voter, self.now + timeout);
            }
            Question::Quorum(QuorumRequest::RemoveVoter { node, directory }) => {
                let deadline = self.now + self.config.cluster.request_timeout;
                office.changes.remove(asker, ask.is_repeat, (node, directory), deadline);
            }
        }
    }

    pub(super) fn answer(&mut self, Asker { link, number, .. }: Asker, response: QuorumResponse) {
        let after = self.applied.index();
        match link {
            Some(link) => self.send(link, &Message::Answer { number, after, response }),
            None => self.asks.handle_answer(number, after, Reply::Quorum(response)),
        }
    }

    pub(super) fn has_decisions_to_make(&self) -> bool {
        self.office.as_ref().is_some_and(|office| !office.queue.is_empty())
            && self.consensus.as_ref().is_some_and(|consensus| consensus.accepts_proposals())
    }

    /// Even a decision with no records becomes an entry, whose commit shows that this node still led when it decided.
    /// Only a sole voter can be sure of that without one.
    pub(super) fn decide(&mut self, random: &mut dyn FnMut() -> u128) {
        let is_sole_voter = self.is_sole_voter();
        let (Some(office), Some(consensus)) = (&mut self.office, &mut self.consensus) else { return };
        for _ in 0..DECISIONS_PER_POLL {
            let next = consensus.accepts_proposals().then(|| office.queue.pop_front()).flatten();
            let Some((asker, request)) = next else { break };
            let decision = office.controller.handle(request, &mut *random);
            self.effects.extend(decision.notices.into_iter().map(QuorumEffect::Warn));
            match asker {
                Some(Asker { link: None, number, .. }) if is_sole_voter && decision.records.is_empty() => {
                    self.asks.handle_answer(number, consensus.last_index(), Reply::Controller(decision.response));
                }
                _ => {
                    let receipt = |Asker { incarnation, number, .. }| Receipt {
                        asker: incarnation,
                        number,
                        response: encode(&decision.response).into(),
                    };
                    consensus.propose(&Decided { receipt: asker.map(receipt), records: decision.records });
                }
            }
        }
    }

    pub(super) fn feed_observers(&mut self) {
        let Some(mut feeds) = self.office.as_mut().map(|office| mem::take(&mut office.feeds)) else { return };
        feeds.retain(|link, _| self.links.peer(*link).is_some());
        feeds.iter_mut().for_each(|(link, sent)| *sent = self.feed(*link, *sent));
        self.office.iter_mut().for_each(|office| office.feeds = mem::take(&mut feeds));
    }

    /// The brokers that the detector has to watch. This process's own lives as long as the detector does.
    pub(super) fn watched_brokers(&self) -> impl Iterator<Item = &Broker> {
        let is_own = |broker: &Broker| (broker.id, Some(broker.epoch)) == (self.identity.node, self.broker_epoch);
        self.applied.image.brokers().filter(move |broker| broker.state != BrokerState::Fenced && !is_own(broker))
    }

    pub(super) fn fence_the_dead(&mut self) {
        let linked = self.links.peers().filter_map(|(_, peer)| Some((peer.identity.node, peer.pulse.broker_epoch?)));
        let linked: BTreeSet<_> = linked.collect();
        let brokers = self.watched_brokers().map(|broker| (broker.id, broker.epoch));
        let brokers: Vec<_> = brokers.map(|broker| (broker, linked.contains(&broker))).collect();
        if self.majority_heard().is_none_or(|heard| self.now - heard >= self.timing.session / 2) {
            self.detector.handle_deafness(self.now);
        }
        let Some(office) = &mut self.office else { return self.detector.due = None };

        for ((broker, epoch), verdict) in self.detector.judge(self.now, &brokers) {
            let reason = match verdict {
                Verdict::Probe => {
                    let endpoint = self.applied.image.broker(broker).and_then(Broker::peer_endpoint).cloned();
                    self.effects.extend(endpoint.map(|endpoint| QuorumEffect::Probe((broker, epoch), endpoint)));
                    continue;
                }
                Verdict::Gone => "its connections have closed, and its port refuses new ones".to_owned(),
                Verdict::Silent(silence) => format!("it has sent no heartbeat for {} ms", silence.as_millis()),
            };
            self.effects.push(QuorumEffect::Warn(format!("fencing broker {broker}: {reason}")));
            office.queue.push_front((None, ControllerRequest::FenceBroker { broker, epoch }));
        }
    }
}
