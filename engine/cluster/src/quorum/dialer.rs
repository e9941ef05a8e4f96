//! The controller listeners that this node keeps a link to, and when each is dialed again.

use std::time::Duration;

use ringmill_wire::DirectoryId;

use super::{LinkId, raft_id, retry_wait};
use crate::Endpoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// There is no link, and the next attempt is due then.
    Due(Duration),
    /// This link was dialed then.
    Linked(LinkId, Duration),
    /// The address leads back to this very process.
    Own,
}

struct Target {
    endpoint: Endpoint,
    reach: Reach,
    /// When its last lasting link ended.
    lost: Duration,
    last_peer: Option<DirectoryId>,
    was_refused: bool,
    has_been_tried: bool,
}

pub(super) struct Dialer {
    longest_wait: Duration,
    targets: Vec<Target>,
}

impl Dialer {
    pub(super) fn new(longest_wait: Duration) -> Self {
        Self { longest_wait, targets: Vec::new() }
    }

    /// Makes these the targets, and returns the links to those that no longer are.
    pub(super) fn aim<'a>(&mut self, now: Duration, wanted: impl Iterator<Item = &'a Endpoint> + Clone) -> Vec<LinkId> {
        let dropped = self.targets.extract_if(.., |target| wanted.clone().all(|other| *other != target.endpoint));
        let links = dropped.filter_map(|target| target.link()).collect();
        for endpoint in wanted {
            if self.reach(endpoint).is_none() {
                let (endpoint, reach) = (endpoint.clone(), Reach::Due(now));
                let (last_peer, was_refused, has_been_tried) = (None, false, false);
                self.targets.push(Target { endpoint, reach, lost: now, last_peer, was_refused, has_been_tried });
            }
        }
        links
    }

    pub(super) fn reach(&self, endpoint: &Endpoint) -> Option<Reach> {
        self.targets.iter().find(|target| target.endpoint == *endpoint).map(|target| target.reach)
    }

    /// A target that is due, which from now on has `link`.
    pub(super) fn next_due(&mut self, now: Duration, link: LinkId) -> Option<Endpoint> {
        let target = self.targets.iter_mut().find(|target| target.due().is_some_and(|due| due <= now))?;
        target.reach = Reach::Linked(link, now);
        Some(target.endpoint.clone())
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.targets.iter().filter_map(Target::due).min()
    }

    /// A node has appeared, so it is worth trying them all.
    pub(super) fn hurry(&mut self, now: Duration) {
        self.targets.iter_mut().filter(|target| target.due().is_some()).for_each(|one| one.reach = Reach::Due(now));
    }

    pub(super) fn handle_greeting(&mut self, link: LinkId, peer: DirectoryId, is_own: bool) {
        let Some(target) = self.targets.iter_mut().find(|target| target.link() == Some(link)) else { return };
        (target.last_peer, target.was_refused, target.has_been_tried) = (Some(peer), false, true);
        if is_own {
            target.reach = Reach::Own;
        }
    }

    pub(super) fn handle_closed(&mut self, now: Duration, link: LinkId, was_admitted: bool, was_refused: bool) {
        let Some(target) = self.targets.iter_mut().find(|target| target.link() == Some(link)) else { return };
        (target.was_refused, target.has_been_tried) = (was_refused, true);
        let has_lasted = matches!(target.reach, Reach::Linked(_, since) if now - since > self.longest_wait);
        target.reach = Reach::Due(if was_admitted && has_lasted {
            target.lost = now;
            now
        } else {
            now + retry_wait(now - target.lost).min(self.longest_wait)
        });
    }

    /// Whether nothing listens any more where the node with this Raft id did.
    pub(super) fn is_refused_by(&self, id: u64) -> bool {
        self.targets.iter().any(|target| target.was_refused && target.last_peer.map(raft_id) == Some(id))
    }

    pub(super) fn has_tried_all(&self) -> bool {
        self.targets.iter().all(|target| target.has_been_tried)
    }
}

impl Target {
    fn link(&self) -> Option<LinkId> {
        if let Reach::Linked(link, _) = self.reach { Some(link) } else { None }
    }

    fn due(&self) -> Option<Duration> {
        if let Reach::Due(due) = self.reach { Some(due) } else { None }
    }
}
