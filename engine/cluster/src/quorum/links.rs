//! The links to other nodes: who is at the far end of each, and whether to believe it.
//!
//! A newcomer may claim the directory of a node that already has a link. Either that node has restarted, and its old
//! link is dead, or the newcomer runs on a copy of its directory. So the newcomer waits while the old link is
//! challenged: an echo proves that there are two of them.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::BytesMut;
use ringmill_wire::{ClusterId, DirectoryId};

use super::dialer::{Dialer, Reach};
use super::member::Member;
use super::message::{Identity, MAX_FRAME_BYTES, MAX_HELLO_BYTES, Message, Pulse, Refusal, Role};
use super::{LinkId, Misfit, QuorumEffect, Timing, raft_id};
use crate::{DecodeError, Endpoint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Greeting,
    /// It has waited since then for the links of its rival to answer or to end.
    Contested(Duration),
    Admitted,
    /// It has been told why, and is left to hang up.
    Refused,
}

pub(super) struct Peer {
    pub(super) identity: Identity,
    pub(super) pulse: Pulse,
    /// When a byte last came. A long frame holds back the pulses behind it, and shows life as well as they do.
    pub(super) heard: Duration,
    pub(super) address: String,
}

struct Link {
    is_dialed: bool,
    address: String,
    opened: Duration,
    stage: Stage,
    peer: Option<Peer>,
    unread: BytesMut,
}

pub(super) struct Links {
    pub(super) dialer: Dialer,
    /// This node's cluster, once it has one. The nodes of any other exchange pulses with it, and nothing more.
    pub(super) cluster: Option<ClusterId>,
    links: BTreeMap<LinkId, Link>,
    next_id: u64,
}

impl Links {
    pub(super) fn new(timing: Timing, cluster: Option<ClusterId>) -> Self {
        Self { dialer: Dialer::new(timing.tick), cluster, links: BTreeMap::new(), next_id: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub(super) fn open(&mut self, now: Duration, is_dialed: bool, address: String) -> LinkId {
        let id = LinkId(self.next_id);
        self.next_id += 1;
        let link =
            Link { is_dialed, address, opened: now, stage: Stage::Greeting, peer: None, unread: BytesMut::new() };
        self.links.insert(id, link);
        id
    }

    /// The admitted nodes that are not of another cluster, once for each link.
    pub(super) fn peers(&self) -> impl Iterator<Item = (LinkId, &Peer)> + Clone {
        self.links.iter().filter_map(|(id, link)| Some((*id, link.admitted().filter(|peer| self.is_kin(&peer.pulse))?)))
    }

    pub(super) fn peer(&self, link: LinkId) -> Option<&Peer> {
        self.links.get(&link)?.admitted().filter(|peer| self.is_kin(&peer.pulse))
    }

    /// The node with this directory, by the link that it was last heard on.
    pub(super) fn peer_with(&self, directory: DirectoryId) -> Option<&Peer> {
        let peers = self.peers().map(|(_, peer)| peer);
        peers.filter(|peer| peer.identity.directory == directory).max_by_key(|peer| peer.heard)
    }

    /// Whoever answers at a dialed address, of whatever cluster.
    pub(super) fn peer_at(&self, endpoint: &Endpoint) -> Option<&Peer> {
        let Reach::Linked(link, _) = self.dialer.reach(endpoint)? else { return None };
        self.links.get(&link)?.admitted()
    }

    /// The link for messages to a voter. The choice is steady, so that they stay in order.
    pub(super) fn route_to(&self, id: u64) -> Option<LinkId> {
        let candidates = self.peers().filter(|(_, peer)| raft_id(peer.identity.directory) == id);
        candidates.map(|(link, _)| link).max_by_key(|link| (self.links[link].is_dialed, *link))
    }

    /// Whether the process of a voter has ended: its links have closed, and its port refuses a new one.
    pub(super) fn is_gone(&self, id: u64) -> bool {
        self.dialer.is_refused_by(id) && self.route_to(id).is_none()
    }

    fn is_kin(&self, pulse: &Pulse) -> bool {
        self.cluster.zip(pulse.cluster).is_none_or(|(own, other)| own == other)
    }

    fn next_message(&mut self, link: LinkId) -> Result<Option<Message>, DecodeError> {
        let Some(link) = self.links.get_mut(&link) else { return Ok(None) };
        Message::take(&mut link.unread, if link.stage == Stage::Admitted { MAX_FRAME_BYTES } else { MAX_HELLO_BYTES })
    }

    fn enter(&mut self, link: LinkId, stage: Stage) {
        self.links.entry(link).and_modify(|link| link.stage = stage);
    }
}

impl Link {
    fn admitted(&self) -> Option<&Peer> {
        self.peer.as_ref().filter(|_| self.stage == Stage::Admitted)
    }
}

impl Member {
    pub(super) fn send(&mut self, link: LinkId, message: &Message) {
        if self.links.links.contains_key(&link) {
            self.effects.push(QuorumEffect::Send(link, message.frame()));
        }
    }

    pub(super) fn send_pulses(&mut self) {
        let frame = Message::Pulse(self.pulse.clone()).frame();
        let admitted = self.links.links.iter().filter(|(_, link)| link.stage == Stage::Admitted);
        self.effects.extend(admitted.map(|(link, _)| QuorumEffect::Send(*link, frame.clone())));
    }

    /// Keeps a link to each configured address, and to each member of the newest roster that anyone has told of.
    pub(super) fn dial(&mut self) {
        let told = self.links.peers().map(|(_, peer)| &peer.pulse).filter(|pulse| pulse.applied > self.applied.index());
        let told = told.max_by_key(|pulse| pulse.applied).map(|pulse| pulse.roster.clone()).unwrap_or_default();
        let members = self.applied.roster.members().chain(told.members());
        let others = members.filter(|member| member.directory != self.identity.directory);
        let seeds = self.seeds.iter().filter(|seed| seed.id != Some(self.identity.node)).map(|seed| &seed.endpoint);
        let wanted = seeds.chain(others.filter_map(|member| member.endpoint.as_ref()));
        self.links.dialer.aim(self.now, wanted).into_iter().for_each(|link| self.close(link));

        while let Some(endpoint) = self.links.dialer.next_due(self.now, LinkId(self.links.next_id)) {
            let link = self.links.open(self.now, true, endpoint.to_string());
            self.effects.push(QuorumEffect::Dial(link, endpoint));
            self.greet(link);
        }
    }

    fn greet(&mut self, link: LinkId) {
        self.send(link, &Message::Hello(self.identity.clone(), self.pulse.clone()));
    }

    pub(super) fn handle_bytes(&mut self, id: LinkId, bytes: &[u8]) {
        let Some(link) = self.links.links.get_mut(&id) else { return };
        link.unread.extend_from_slice(bytes);
        link.peer.iter_mut().for_each(|peer| peer.heard = self.now);
        loop {
            match self.links.next_message(id) {
                Ok(Some(message)) => self.handle_on_link(id, message),
                Ok(None) => break,
                Err(error) => {
                    let address = &self.links.links[&id].address;
                    self.warn_once(format!(
                        "closing the link with {address}: {error}\n  help: check that it is a Ringmill node, of a \
                         release that can work with this one"
                    ));
                    self.close(id);
                }
            }
        }
        if let Some(peer) = self.links.peer(id) {
            self.detector.handle_heard(self.now, peer);
        }
    }

    fn handle_on_link(&mut self, id: LinkId, message: Message) {
        let Some(link) = self.links.links.get_mut(&id) else { return };
        match (link.stage, message) {
            (Stage::Greeting, Message::Hello(identity, pulse)) => self.handle_hello(id, identity, pulse),
            (Stage::Greeting, Message::Refusal(refusal)) => self.handle_refusal(id, refusal),
            (Stage::Admitted, Message::Pulse(pulse)) => {
                link.peer.iter_mut().for_each(|peer| peer.pulse = pulse.clone())
            }
            (Stage::Admitted, Message::Challenge(nonce)) => self.send(id, &Message::Echo(nonce)),
            (Stage::Admitted, Message::Echo(contested)) => self.handle_echo(id, contested),
            (Stage::Admitted, message) => self.handle_message(id, message),
            _ => self.close(id),
        }
    }

    fn handle_hello(&mut self, id: LinkId, identity: Identity, pulse: Pulse) {
        let is_rival = self.links.is_kin(&pulse) && is_rival(&identity, &self.identity);
        let Some(link) = self.links.links.get_mut(&id) else { return };
        let (directory, is_own) = (identity.directory, identity.incarnation == self.identity.incarnation);
        let is_dialed = link.is_dialed;
        let known_as = identity.endpoint.as_ref().filter(|endpoint| Some(*endpoint) != self.identity.endpoint.as_ref());
        let address = known_as.map_or_else(|| link.address.clone(), Endpoint::to_string);
        link.peer = Some(Peer { identity, pulse, heard: self.now, address });
        self.links.dialer.handle_greeting(id, directory, is_own);

        if is_dialed && is_own {
            self.close(id);
        } else if is_dialed {
            self.links.enter(id, Stage::Admitted);
            self.send(id, &Message::Pulse(self.pulse.clone()));
        } else if is_own {
            self.links.enter(id, Stage::Refused);
            self.greet(id);
        } else if is_rival && !self.has_the_better_claim(id, self.identity.directory) {
            let address = self.identity.endpoint.as_ref().map(Endpoint::to_string).unwrap_or_default();
            self.refuse(id, self.identity.directory, address);
        } else {
            self.links.enter(id, Stage::Contested(self.now));
            self.settle_contest(id, self.now, true);
        }
    }

    /// A member of the roster does not give way to a stranger that has taken its `node.id`.
    fn has_the_better_claim(&self, newcomer: LinkId, rival: DirectoryId) -> bool {
        let peer = self.links.links.get(&newcomer).and_then(|link| link.peer.as_ref());
        peer.is_some_and(|peer| peer.identity.directory != rival && self.applied.roster.has(peer.identity.directory))
    }

    /// Admits each newcomer whose rivals have gone. At a tick, it challenges the others again.
    pub(super) fn settle_contests(&mut self, is_tick: bool) {
        let contested = |(id, link): (&LinkId, &Link)| match link.stage {
            Stage::Contested(since) => Some((*id, since)),
            _ => None,
        };
        let contested: Vec<_> = self.links.links.iter().filter_map(contested).collect();
        contested.into_iter().for_each(|(id, since)| self.settle_contest(id, since, is_tick));
    }

    fn settle_contest(&mut self, id: LinkId, since: Duration, challenges: bool) {
        let Some(newcomer) = self.links.links.get(&id).and_then(|link| link.peer.as_ref()) else { return };
        let stands_in_the_way = |peer: &Peer| {
            self.links.is_kin(&newcomer.pulse)
                && is_rival(&peer.identity, &newcomer.identity)
                && !self.has_the_better_claim(id, peer.identity.directory)
        };
        let rivals: Vec<_> = self.links.peers().filter(|(_, peer)| stands_in_the_way(peer)).map(|(id, _)| id).collect();
        if rivals.is_empty() || self.now - since >= self.timing.session {
            rivals.into_iter().for_each(|rival| self.close(rival));
            self.links.enter(id, Stage::Admitted);
            self.links.dialer.hurry(self.now);
            self.greet(id);
        } else if challenges {
            rivals.into_iter().for_each(|rival| self.send(rival, &Message::Challenge(id)));
        }
    }

    fn handle_echo(&mut self, rival: LinkId, contested: LinkId) {
        let is_contested = |link: &Link| matches!(link.stage, Stage::Contested(_));
        if let Some(rival) =
            self.links.peer(rival).filter(|_| self.links.links.get(&contested).is_some_and(is_contested))
        {
            self.refuse(contested, rival.identity.directory, rival.address.clone());
        }
    }

    fn refuse(&mut self, id: LinkId, rival: DirectoryId, rival_address: String) {
        let Some(newcomer) = self.links.links.get(&id).and_then(|link| link.peer.as_ref()) else { return };
        let is_same_directory = newcomer.identity.directory == rival;
        let shared = if is_same_directory { "a copy of the data directory" } else { "the node.id" };
        let (address, node) = (&newcomer.address, newcomer.identity.node);
        self.warn_once(format!("turned away a node at {address}: it has {shared} of node {node} at {rival_address}"));
        let is_from_controller = self.pulse.role == Role::Controller;
        self.send(id, &Message::Refusal(Refusal { is_same_directory, rival_address, is_from_controller }));
        self.links.enter(id, Stage::Refused);
    }

    /// A node that has served gives way only at the controller's word, or else two twins could stop each other.
    fn handle_refusal(&mut self, id: LinkId, refusal: Refusal) {
        let (node, address) = (self.identity.node, refusal.rival_address);
        let misfit = match refusal.is_same_directory {
            true => Misfit::Cloned { node, address },
            false => Misfit::DuplicateNode { node, address },
        };
        if refusal.is_from_controller || self.last_contact.is_none() {
            self.halt.get_or_insert(misfit.into());
        } else {
            self.warn_once(format!("another process claims to be this node: {misfit}"));
        }
        self.close(id);
    }

    /// Closes the links that have been silent for so long that nobody can be counting on them.
    pub(super) fn close_silent_links(&mut self) {
        let own = self.timing.session.max(self.timing.election());
        let is_silent = |link: &Link| match &link.peer {
            Some(peer) => self.now - peer.heard > 2 * own.max(peer.identity.session_timeout),
            None => self.now - link.opened > 2 * own,
        };
        let silent: Vec<_> = self.links.links.iter().filter(|(_, link)| is_silent(link)).map(|(id, _)| *id).collect();
        silent.into_iter().for_each(|link| self.close(link));
    }

    fn close(&mut self, link: LinkId) {
        self.effects.push(QuorumEffect::Close(link));
        self.handle_closed(link, false);
    }

    pub(super) fn handle_closed(&mut self, id: LinkId, was_refused: bool) {
        let Some(link) = self.links.links.remove(&id) else { return };
        self.links.dialer.handle_closed(self.now, id, link.stage == Stage::Admitted, was_refused);
        if link.admitted().is_some() {
            self.detector.look_again(self.now);
        }
    }
}

/// Whether two processes cannot both be in the cluster. Two brokers with one id are left to the controller, which
/// registers only one of them at a time.
fn is_rival(one: &Identity, other: &Identity) -> bool {
    let shares_an_id = one.node == other.node && !(one.is_broker && other.is_broker);
    one.incarnation != other.incarnation && (one.directory == other.directory || shares_an_id)
}
