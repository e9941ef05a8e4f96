//! How far each node has got, as the active controller sees it.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use ringmill_wire::DirectoryId;

use super::member::Member;
use super::office::Asker;
use super::{MemberStatus, QuorumResponse, QuorumStatus};
use crate::Voter;

struct Sighting {
    member: Voter,
    log_end: Option<u64>,
    heard: Option<Duration>,
    caught_up: Option<Duration>,
}

/// What is known of the voters, and of the other nodes that have a link.
#[derive(Default)]
pub(super) struct Sightings {
    pub(super) askers: Vec<Asker>,
    seen: BTreeMap<DirectoryId, Sighting>,
}

impl Member {
    pub(super) fn note_sightings(&mut self) {
        let (Some(office), Some(consensus)) = (&mut self.office, &self.consensus) else { return };
        let mut before = mem::take(&mut office.sightings.seen);
        let linked = self.links.peers().map(|(_, peer)| peer.identity.as_voter());
        for member in self.applied.roster.voters.iter().cloned().chain(linked) {
            let (directory, old) = (member.directory, before.remove(&member.directory));
            let peer = self.links.peer_with(directory);
            let (log_end, heard) = if directory == self.identity.directory {
                (Some(consensus.last_index()), Some(self.now))
            } else {
                let log_end = consensus.matched(directory).or(peer.map(|peer| peer.pulse.applied));
                (log_end, peer.map(|peer| peer.heard).or(old.as_ref().and_then(|old| old.heard)))
            };
            let is_caught_up = log_end >= Some(consensus.log().committed());
            let caught_up = if is_caught_up { heard } else { old.and_then(|old| old.caught_up) };
            office.sightings.seen.entry(directory).or_insert(Sighting { member, log_end, heard, caught_up });
        }
    }

    pub(super) fn answer_describes(&mut self, unix_ms: i64) {
        let askers = self.office.as_mut().map(|office| mem::take(&mut office.sightings.askers)).unwrap_or_default();
        if !askers.is_empty() {
            self.note_sightings();
        }
        for asker in askers {
            self.describe(unix_ms).into_iter().for_each(|status| self.answer(asker, QuorumResponse::Describe(status)));
        }
    }

    fn describe(&self, unix_ms: i64) -> Option<QuorumStatus> {
        let (office, consensus) = self.office.as_ref().zip(self.consensus.as_ref())?;
        let timestamp = |time: Option<Duration>| time.map_or(-1, |time| unix_ms - (self.now - time).as_millis() as i64);
        let status = |sighting: &Sighting| MemberStatus {
            node: sighting.member.node,
            directory: sighting.member.directory,
            endpoint: sighting.member.endpoint.clone(),
            log_end: sighting.log_end.map_or(-1, |end| end as i64),
            last_heard_ms: timestamp(sighting.heard),
            last_caught_up_ms: timestamp(sighting.caught_up),
        };
        let mut all: Vec<_> = office.sightings.seen.values().map(status).collect();
        all.sort_by_key(|member| member.node);
        let (voters, observers) = all.into_iter().partition(|member| self.applied.roster.has_voter(member.directory));
        let (leader, high_watermark) = (self.identity.node, consensus.log().committed());
        Some(QuorumStatus { leader, epoch: office.epoch, high_watermark, voters, observers })
    }
}
