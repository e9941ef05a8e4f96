//! Keeps a regular expression from giving a member topics that it may not describe.
//!
//! An expression resolves to the matching topics that any of its members may describe, and each member is assigned
//! only from those that it may describe itself. Who a member is is not stored: its every heartbeat says so, before
//! anything is given to it. After a load, a member that has not been heard counts as seeing what was resolved before.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ringmill_cluster::Image;
use ringmill_cluster::acl::{Decision, Operation, ResourceType};
use ringmill_wire::Principal;

use super::{ConsumerGroup, Event};

/// Which topics a client may describe.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    /// All of them.
    #[default]
    Unlimited,
    /// Those that the ACLs allow.
    Limited {
        /// Who it is.
        principal: Principal,
        /// Where it connects from.
        host: IpAddr,
        /// Whether it sees the topics that no ACL covers.
        sees_unguarded: bool,
    },
}

impl Sight {
    pub(super) fn includes(&self, image: &Image, topic: &str) -> bool {
        let Self::Limited { principal, host, sees_unguarded } = self else { return true };
        match image.acls().decide(principal, *host, Operation::Describe, ResourceType::Topic, topic) {
            Decision::Allowed => true,
            Decision::Denied => false,
            Decision::NoAcl => *sees_unguarded,
        }
    }
}

/// The distinct sights of an expression's members. `None` stands for those that have not been heard.
pub(super) type Audience = BTreeSet<Option<Sight>>;

impl ConsumerGroup {
    pub(super) fn audience(&self, regex: &str) -> Audience {
        let members = self.state.members.iter().filter(|(_, member)| member.regex == regex);
        members.map(|(id, _)| self.sights.get(id).cloned()).collect()
    }

    pub(super) fn is_seen_by(&self, audience: &Audience, image: &Image, regex: &str, topic: &str) -> bool {
        audience.iter().any(|sight| match sight {
            Some(sight) => sight.includes(image, topic),
            None => self.state.resolutions.get(regex).is_some_and(|resolved| resolved.topics.contains(topic)),
        })
    }

    /// Notes who a member is, and any change to the ACLs. Returns whether the target is out of date for either. Only
    /// its own expression is matched again, so that one heartbeat does a bounded share of the work.
    pub(super) fn review_sights(&mut self, event: &mut Event, id: &str, sight: Sight) -> bool {
        let (image, regex) = (event.context.image, self.state.members[id].regex.clone());
        if regex.is_empty() {
            self.sights.remove(id);
            return false;
        }
        let (mut must_rematch, mut is_in_doubt) = (false, false);
        if self.sights.get(id) != Some(&sight) {
            let is_peer = |other: &String| self.state.members[other].regex == regex;
            must_rematch = !self.sights.iter().any(|(other, known)| *known == sight && is_peer(other));
            let before = self.sights.get(id).unwrap_or(&Sight::Unlimited);
            let mut topics = self.state.resolutions.get(&regex).into_iter().flat_map(|resolved| &resolved.topics);
            is_in_doubt = topics.any(|topic| before.includes(image, topic) != sight.includes(image, topic));
            self.sights.insert(id.to_owned(), sight);
        }
        let known_acls = self.acls.insert(regex.clone(), image.acls().clone());
        if known_acls.is_some_and(|known| !known.is_same(image.acls()))
            && self.sights.values().any(|sight| *sight != Sight::Unlimited)
        {
            (must_rematch, is_in_doubt) = (true, true);
        }
        (must_rematch && self.resolve(event, &regex, &self.audience(&regex)))
            || (is_in_doubt && self.is_target_unsound(event))
    }
}
