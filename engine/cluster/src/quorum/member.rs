//! The state machine that ties the parts of the quorum together.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use ringmill_config::{BrokerConfig, QuorumAddress};
use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

use super::applied::Applied;
use super::asks::{Asks, Route};
use super::consensus::Consensus;
use super::detector::Detector;
use super::elections::Candidacy;
use super::founding::Seed;
use super::links::{Links, Peer};
use super::message::{Identity, Message, Pulse, Role};
use super::office::Office;
use super::{Halt, LinkId, Question, QuorumEffect, QuorumError, QuorumEvent, Reply, Ticket, Timing, Write};
use crate::{BrokerEpoch, ControllerSettings, Endpoint};

/// A warning is not repeated for this long.
const WARNING_REST: Duration = Duration::from_secs(60);

/// Who a [`Member`] is.
#[derive(Clone)]
pub struct MemberOptions {
    /// The node's configuration.
    pub config: Arc<BrokerConfig>,
    /// What it goes by as the active controller.
    pub settings: ControllerSettings,
    /// The id of the data directory that holds its metadata log, or would.
    pub directory: DirectoryId,
    /// Random bits that name this start.
    pub incarnation: u128,
    /// The cluster that its data directories have joined.
    pub cluster: Option<ClusterId>,
    /// Where the other nodes find its controller listener.
    pub endpoint: Option<Endpoint>,
}

/// What a node knows of the controller, and of its own seat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The active controller.
    pub controller: Option<BrokerId>,
    /// Whether it has heard from one within the session timeout.
    pub is_in_contact: bool,
    /// Whether it is a voter.
    pub has_vote: bool,
}

/// This node's part in the quorum. After any other call, call [`Member::poll`].
///
/// Times are counted from any fixed moment. A stall of this thread counts as two ticks at most, however long it was,
/// so a node that was not listening holds nobody's silence against them.
pub struct Member {
    pub(super) config: Arc<BrokerConfig>,
    pub(super) settings: ControllerSettings,
    pub(super) timing: Timing,
    pub(super) identity: Identity,
    pub(super) seeds: Vec<Seed>,
    /// Whether the node had never joined a cluster when it started.
    pub(super) is_new: bool,
    pub(super) broker_epoch: Option<BrokerEpoch>,

    /// The time that this member has been awake for.
    pub(super) now: Duration,
    /// The caller's time at that point.
    clock: Duration,
    next_tick: Duration,

    pub(super) links: Links,
    /// What the other nodes were last told.
    pub(super) pulse: Pulse,
    pub(super) founders: Vec<DirectoryId>,
    /// A removed voter keeps it: its vote may be needed by one that has yet to learn of the removal.
    pub(super) consensus: Option<Consensus>,
    pub(super) candidacy: Candidacy,
    pub(super) applied: Applied,
    /// The link that feeds this node, and the epoch in which it was asked to.
    pub(super) source: Option<(LinkId, u64)>,
    pub(super) asks: Asks,
    pub(super) detector: Detector,
    pub(super) office: Option<Office>,
    /// When a controller was last heard from.
    pub(super) last_contact: Option<Duration>,
    announced_epoch: u64,

    pub(super) effects: Vec<QuorumEffect>,
    pub(super) halt: Option<Halt>,
    warnings: BTreeMap<String, Duration>,
}

impl Member {
    /// A node that has no metadata log.
    pub fn new(now: Duration, options: MemberOptions) -> Self {
        let MemberOptions { config, settings, directory, incarnation, cluster, endpoint } = options;
        let (timing, node, is_broker) = (Timing::new(&config.cluster), config.node_id, config.cluster.is_broker);
        let seed = |QuorumAddress { id, host, port }| Seed { id, endpoint: Endpoint { host, port } };
        Self {
            settings,
            timing,
            identity: Identity { node, directory, incarnation, is_broker, endpoint, session_timeout: timing.session },
            seeds: config.cluster.founders.iter().cloned().map(seed).collect(),
            config,
            is_new: cluster.is_none(),
            broker_epoch: None,
            now: Duration::ZERO,
            clock: now,
            next_tick: timing.tick,
            links: Links::new(timing, cluster),
            pulse: Pulse { cluster, ..Pulse::default() },
            founders: Vec::new(),
            consensus: None,
            candidacy: Candidacy::default(),
            applied: Applied::default(),
            source: None,
            asks: Asks::default(),
            detector: Detector::new(timing),
            office: None,
            last_contact: None,
            announced_epoch: 0,
            effects: Vec::new(),
            halt: None,
            warnings: BTreeMap::new(),
        }
    }

    /// A node that carries on from its last checkpoint and the appends that followed it.
    pub fn restore(
        now: Duration,
        options: MemberOptions,
        checkpoint: &[u8],
        appends: &[impl AsRef<[u8]>],
    ) -> Result<Self, QuorumError> {
        let mut member = Self::new(now, options);
        let consensus = Consensus::restore(member.owner(), member.timing, checkpoint, appends)?;
        member.links.cluster = Some(consensus.log().base().image.cluster_id());
        member.pulse.cluster = member.links.cluster;
        member.consensus = Some(consensus);
        Ok(member)
    }

    /// Takes in a connection to the controller listener, after its preface. `address` names its far end in messages.
    pub fn accept(&mut self, now: Duration, address: String) -> LinkId {
        self.advance_clock(now);
        self.links.open(self.now, false, address)
    }

    /// Takes in an event.
    pub fn handle(&mut self, now: Duration, event: QuorumEvent) {
        self.advance_clock(now);
        match event {
            QuorumEvent::Received(link, bytes) => self.handle_bytes(link, bytes),
            QuorumEvent::Closed { link, was_refused } => self.handle_closed(link, was_refused),
            QuorumEvent::Probed { broker, was_refused } => self.detector.handle_probed(self.now, broker, was_refused),
            QuorumEvent::Synced => self.consensus.iter_mut().for_each(Consensus::handle_synced),
        }
    }

    /// Puts a question to the active controller, whichever node that is or comes to be. The answer follows the
    /// metadata that shows its effect.
    pub fn ask(&mut self, question: Question) -> Ticket {
        self.asks.push(question)
    }

    /// Gives a question up. It may take effect all the same.
    pub fn withdraw(&mut self, ticket: Ticket) {
        self.asks.withdraw(ticket);
    }

    /// Says which registration this node's pulses keep alive.
    pub fn set_broker_epoch(&mut self, epoch: Option<BrokerEpoch>) {
        self.broker_epoch = epoch;
    }

    /// What to store next, unless a write is in flight. `wants_checkpoint` says that the appends have grown long.
    pub fn next_write(&mut self, wants_checkpoint: bool) -> Option<Write> {
        self.consensus.as_mut()?.next_write(wants_checkpoint)
    }

    /// Does what is due, and hands out the effects. After an error the node must stop.
    pub fn poll(
        &mut self,
        now: Duration,
        unix_ms: i64,
        random: &mut dyn FnMut() -> u128,
    ) -> Result<Vec<QuorumEffect>, Halt> {
        self.advance_clock(now);
        self.halt.clone().map_or(Ok(()), Err)?;
        self.check_cluster()?;
        self.check_era()?;
        self.found(random)?;
        self.follow_raft()?;
        let is_tick = self.now >= self.next_tick;
        if is_tick {
            self.tick(random());
        }
        self.dial();
        self.settle_contests(is_tick);
        self.follow_raft()?;
        self.hasten_election();

        self.forward_asks();
        if is_tick || self.detector.due.is_some_and(|due| due <= self.now) {
            self.fence_the_dead();
        }
        self.change_voters();
        self.answer_describes(unix_ms);
        self.decide(random);
        self.follow_raft()?;
        self.choose_source();
        self.note_contact();
        if self.renew_pulse() || is_tick {
            self.send_pulses();
        }
        Ok(mem::take(&mut self.effects))
    }

    /// When to poll again if nothing happens. A node that is alone needs no timer.
    pub fn deadline(&self) -> Option<Duration> {
        let is_alone = self.links.is_empty()
            && !self.is_listening()
            && self.links.dialer.deadline().is_none()
            && self.applied.roster.members().all(|member| member.directory == self.identity.directory)
            && self.office.as_ref().is_none_or(|office| office.changes.is_empty())
            && self.watched_brokers().next().is_none();
        let at_once = self.has_decisions_to_make().then_some(self.now);
        let tick = (!is_alone).then_some(self.next_tick);
        let due = [at_once, tick, self.links.dialer.deadline(), self.candidacy.due, self.detector.due];
        due.into_iter().flatten().min().map(|due| self.clock + due.saturating_sub(self.now))
    }

    /// As of the last poll.
    pub fn status(&self) -> Status {
        let other = self.controller_peer().map(|(_, peer)| peer.identity.node);
        Status {
            controller: self.office.as_ref().map(|_| self.identity.node).or(other),
            is_in_contact: self.last_contact.is_some_and(|heard| self.now - heard < self.timing.session),
            has_vote: self.applied.roster.has_voter(self.identity.directory),
        }
    }

    fn advance_clock(&mut self, clock: Duration) {
        self.now += clock.saturating_sub(mem::replace(&mut self.clock, clock)).min(2 * self.timing.tick);
    }

    fn tick(&mut self, random: u128) {
        self.next_tick = self.now + self.timing.tick;
        if self.consensus.as_mut().is_some_and(|consensus| consensus.tick(random)) {
            self.warn_once("giving up the lead of the quorum, as a write to the metadata log hangs".to_owned());
        }
        self.close_silent_links();
        self.note_sightings();
        self.warnings.retain(|_, said| self.now - *said < WARNING_REST);
    }

    pub(super) fn handle_message(&mut self, link: LinkId, message: Message) {
        let Some(peer) = self.links.peer(link) else { return };
        let Identity { directory, incarnation, .. } = peer.identity;
        let is_of_cluster = self.links.cluster.is_some() && peer.pulse.cluster == self.links.cluster;
        let is_of_cluster = is_of_cluster && self.is_of_own_era(peer);
        let is_feed = self.source.is_some_and(|(source, _)| source == link);
        let handled = match (message, &mut self.consensus) {
            (Message::Raft(message), Some(consensus)) if is_of_cluster => {
                consensus.step(directory, message).map_err(Halt::from).and_then(|()| self.follow_raft())
            }
            (Message::Entries(entries), _) if is_feed => self.handle_entries(&entries),
            (Message::Snapshot(snapshot), _) if is_feed => self.handle_snapshot(&snapshot),
            (Message::Follow(after), _) => return self.handle_follow(link, after),
            (Message::Ask(ask), _) => return self.handle_ask(Some(link), incarnation, ask),
            (Message::Answer { number, after, response }, _) => {
                return self.asks.handle_answer(number, after, Reply::Quorum(response));
            }
            _ => Ok(()),
        };
        self.halt = self.halt.take().or(handled.err());
    }

    /// Sends what Raft has to send, applies what it has committed, and answers what waited for that.
    fn follow_raft(&mut self) -> Result<(), Halt> {
        if let Some(consensus) = &mut self.consensus {
            for message in consensus.advance()? {
                let link = self.links.route_to(message.to);
                consensus.report(&message, link.is_some());
                self.effects.extend(link.map(|link| QuorumEffect::Send(link, Message::Raft(message).frame())));
            }
        }
        self.apply_committed()?;
        self.asks.deliver(self.applied.index(), &mut self.effects);
        self.keep_office();
        self.feed_observers();
        Ok(())
    }

    fn forward_asks(&mut self) {
        let own = self.office.as_ref().map(|office| Route { link: None, epoch: office.epoch });
        let other = || {
            let (link, peer) = self.controller_peer()?;
            let route = Route { link: Some(link), epoch: peer.pulse.term };
            // A node that has fallen behind may be about to get a snapshot, which would leave its questions in doubt.
            (self.asks.is_using(route) || self.applied.index() >= peer.pulse.applied).then_some(route)
        };
        let route = own.or_else(other).filter(|route| route.epoch == self.applied.position.term);
        // An answer lets the node record that it has joined, and from then on a voter with no log counts as damaged.
        let Some(route) = route.filter(|_| !self.is_starting_log()) else { return };
        if self.renew_pulse() {
            self.send_pulses();
        }
        for ask in self.asks.unsent(route) {
            match route.link {
                Some(link) => self.send(link, &Message::Ask(ask)),
                None => self.handle_ask(None, self.identity.incarnation, ask),
            }
        }
    }

    /// Returns whether the other nodes must be told at once.
    fn renew_pulse(&mut self) -> bool {
        let consensus = self.consensus.as_ref();
        let contends = consensus.is_some_and(Consensus::is_contender);
        let pulse = Pulse {
            cluster: self.links.cluster,
            role: match self.office {
                Some(_) => Role::Controller,
                None if contends => Role::Contender,
                None => Role::Bystander,
            },
            term: consensus.map_or(self.applied.position.term, Consensus::term),
            applied: self.applied.index(),
            roster: self.applied.roster.clone(),
            broker_epoch: self.broker_epoch,
            founders: self.founders.clone(),
        };
        let old = mem::replace(&mut self.pulse, pulse);
        self.pulse != Pulse { applied: self.pulse.applied, ..old }
    }

    fn note_contact(&mut self) {
        let own = self.office.as_ref().map(|office| (self.identity.node, office.epoch, self.majority_heard()));
        let other = self.controller_peer().map(|(_, peer)| (peer.identity.node, peer.pulse.term, Some(peer.heard)));
        let Some((node, epoch, heard)) = own.or(other) else { return };
        self.last_contact = self.last_contact.max(heard);
        if mem::replace(&mut self.announced_epoch, epoch) != epoch && !(self.is_sole_voter() && self.seeds.is_empty()) {
            self.effects.push(QuorumEffect::Inform(format!("node {node} is the active controller, in epoch {epoch}")));
        }
    }

    /// The other node that is the active controller, by its own recent word.
    pub(super) fn controller_peer(&self) -> Option<(LinkId, &Peer)> {
        let is_controller = |peer: &Peer| {
            peer.pulse.role == Role::Controller
                && peer.pulse.term >= self.applied.position.term
                && self.now - peer.heard < self.timing.session
        };
        let claimants = self.links.peers().filter(|(_, peer)| is_controller(peer));
        claimants.max_by_key(|(link, peer)| (peer.pulse.term, *link))
    }

    pub(super) fn heard(&self, directory: DirectoryId) -> Option<Duration> {
        let own = (directory == self.identity.directory).then_some(self.now);
        own.or_else(|| self.links.peer_with(directory).map(|peer| peer.heard))
    }

    /// The latest time since which a majority of the voters has been heard from.
    pub(super) fn majority_heard(&self) -> Option<Duration> {
        let mut times: Vec<_> = self.applied.roster.voters.iter().map(|voter| self.heard(voter.directory)).collect();
        times.sort_unstable();
        *times.get(times.len().checked_sub(1)? / 2)?
    }

    pub(super) fn owner(&self) -> (BrokerId, DirectoryId) {
        (self.identity.node, self.identity.directory)
    }

    pub(super) fn is_sole_voter(&self) -> bool {
        matches!(&self.applied.roster.voters[..], [voter] if voter.directory == self.identity.directory)
    }

    /// Whether this node's first checkpoint is on its way to the disk.
    pub(super) fn is_starting_log(&self) -> bool {
        self.consensus.as_ref().is_some_and(|consensus| !consensus.is_established())
    }

    pub(super) fn warn_once(&mut self, warning: String) {
        if !self.warnings.contains_key(&warning) {
            self.warnings.insert(warning.clone(), self.now);
            self.effects.push(QuorumEffect::Warn(warning));
        }
    }
}
