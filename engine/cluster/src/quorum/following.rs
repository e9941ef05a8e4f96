//! How committed entries reach this node: from its own Raft log if it has a seat, and otherwise as a feed from the
//! active controller. An observer stores nothing, so each of its starts begins with a snapshot.

use raft::prelude::Entry;

use super::applied::Applied;
use super::consensus::Consensus;
use super::member::Member;
use super::message::Message;
use super::{Halt, LinkId, LogIndex, Misfit, QuorumEffect, QuorumError};
use crate::Delta;
use crate::encoding::{decode, encode};

impl Member {
    /// Applies what Raft has committed. That is durable on a majority, so it does not wait for this node's own disk.
    pub(super) fn apply_committed(&mut self) -> Result<(), Halt> {
        let Some(log) = self.consensus.as_ref().filter(|one| one.is_established()).map(Consensus::log) else {
            return Ok(());
        };
        let base = Some(log.base()).filter(|base| base.index() > self.applied.index()).cloned();
        let entries = log.committed_after(self.applied.index().max(log.base().index())).unwrap_or_default().to_vec();
        base.into_iter().for_each(|base| self.install(base));
        self.apply(&entries)?;
        self.consensus.iter_mut().for_each(|consensus| consensus.note_applied(&self.applied));
        Ok(())
    }

    pub(super) fn handle_entries(&mut self, entries: &[Entry]) -> Result<(), Halt> {
        let fresh = &entries[entries.partition_point(|entry| entry.index <= self.applied.index())..];
        // After a gap they are the tail of an earlier feed on this link, and the present one brings them again.
        if fresh.first().is_some_and(|entry| entry.index == self.applied.index() + 1) {
            self.apply(fresh)?;
        }
        Ok(self.take_seat()?)
    }

    pub(super) fn handle_snapshot(&mut self, snapshot: &[u8]) -> Result<(), Halt> {
        let applied = Applied::restored(decode(snapshot).map_err(QuorumError::from)?)?;
        let is_ours = self.links.cluster.is_none_or(|own| own == applied.image.cluster_id());
        if is_ours && applied.index() > self.applied.index() {
            self.install(applied);
            self.take_seat()?;
        }
        Ok(())
    }

    fn install(&mut self, applied: Applied) {
        let (index, term) = (LogIndex(applied.index()), applied.position.term);
        let delta = Delta::between(&self.applied.image, applied.image.clone(), index, term);
        self.effects.push(QuorumEffect::Publish(Box::new(delta)));
        self.links.cluster = Some(applied.image.cluster_id());
        self.applied = applied;
        self.asks.handle_snapshot(&mut self.effects);
    }

    fn apply(&mut self, entries: &[Entry]) -> Result<(), QuorumError> {
        if entries.is_empty() {
            return Ok(());
        }
        let (delta, receipts) = self.applied.apply(entries)?;
        self.effects.push(QuorumEffect::Publish(Box::new(delta)));
        for receipt in receipts.into_iter().filter(|receipt| receipt.asker == self.identity.incarnation) {
            self.asks.handle_receipt(receipt.number, decode(&receipt.response)?);
        }
        Ok(())
    }

    /// Starts a log if the roster has a seat for this node, and it cannot have had a log before.
    fn take_seat(&mut self) -> Result<(), Misfit> {
        let (roster, (node, directory)) = (&self.applied.roster, self.owner());
        if self.consensus.is_some() || !self.config.cluster.is_controller {
            return Ok(());
        }
        if roster.has_voter(directory) && !self.is_new {
            return Err(Misfit::LogLost(node));
        }
        if roster.has(directory) {
            self.consensus = Some(Consensus::begin(self.owner(), self.timing, self.applied.clone()));
        } else if let Some(old) = roster.voters.iter().find(|voter| voter.node == node).map(|voter| voter.directory) {
            self.warn_once(format!(
                "this controller has no vote: voter {node} had directory id {old}, and this one's is {directory}, so \
                 its disk was wiped or replaced\n  help: run `kafka-metadata-quorum remove-controller --controller-id \
                 {node} --controller-directory-id {old}`, and then `add-controller` with this node's file"
            ));
        }
        Ok(())
    }

    /// Asks for a feed if this node needs one, and ends a feed that it no longer needs.
    pub(super) fn choose_source(&mut self) {
        let has_log = self.consensus.is_some();
        let source = match self.controller_peer() {
            _ if self.is_starting_log() => None,
            Some((_, peer)) if has_log && peer.pulse.roster.has(self.identity.directory) => None,
            Some((link, peer)) => Some((link, peer.pulse.term)),
            // There can be no controller until most founders have their first snapshot.
            None if self.links.cluster.is_none() => {
                self.links.peers().find(|(_, peer)| peer.pulse.applied > 0).map(|(link, _)| (link, 0))
            }
            None => None,
        };
        let old = std::mem::replace(&mut self.source, source);
        if old != source {
            old.into_iter().for_each(|(link, _)| self.send(link, &Message::Follow(None)));
            source.into_iter().for_each(|(link, _)| self.send(link, &Message::Follow(Some(self.applied.index()))));
        }
    }

    /// Any node brings another up to date once. Only the active controller goes on doing so.
    pub(super) fn handle_follow(&mut self, link: LinkId, after: Option<u64>) {
        let sent = after.map(|after| self.feed(link, after));
        match (&mut self.office, sent) {
            (Some(office), Some(sent)) => _ = office.feeds.insert(link, sent),
            (Some(office), None) => _ = office.feeds.remove(&link),
            (None, _) => {}
        }
    }

    /// Sends what is committed after `after`, and returns how far that goes.
    pub(super) fn feed(&mut self, link: LinkId, after: u64) -> u64 {
        let Some(count) = self.applied.index().checked_sub(after).filter(|count| *count > 0) else { return after };
        let entries = self.consensus.as_ref().and_then(|one| one.log().committed_after(after)?.get(..count as usize));
        let message = match entries {
            Some(entries) => Message::Entries(entries.to_vec()),
            None => Message::Snapshot(encode(&self.applied.snapshot()).into()),
        };
        self.send(link, &message);
        self.applied.index()
    }
}
