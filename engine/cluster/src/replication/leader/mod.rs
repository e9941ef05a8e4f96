//! The partition leader's decisions: what is committed, who is in sync, and what each follower is told.

mod succession;

use std::time::Duration;

use ringmill_wire::{BrokerId, ErrorCode, LeaderEpoch, Offset, PartitionId};

pub use self::succession::Succession;
use super::progress::{Progress, Standing, divergence};
use super::{History, Owed, Position, Watermarks};
use crate::{BrokerEpoch, IsrProposal, Partition, PartitionEpoch};

/// A replica at the moment when it takes the lead.
#[derive(Clone, Copy, Debug)]
pub struct LeaderStart {
    /// The end of what is written.
    pub log_end: Offset,
    /// The end of what is synced.
    pub durable_end: Offset,
    /// The end of what it knows to be committed. An earlier leader may have committed more.
    pub high_watermark: Offset,
    /// See [`Watermarks::clean_limit`].
    pub clean_limit: Offset,
    /// Whether `flush.messages` is 1, so that nothing is acknowledged or shown to consumers before it is synced.
    pub syncs_first: bool,
}

/// The leader of one partition, for one leader epoch. Every offset here is an exclusive bound.
#[derive(Clone, Debug)]
pub struct Leader {
    id: PartitionId,
    local: BrokerId,
    epoch: LeaderEpoch,
    partition_epoch: PartitionEpoch,
    epoch_start: Offset,
    log_end: Offset,
    durable_end: Offset,
    high_watermark: Offset,
    clean_limit: Offset,
    syncs_first: bool,
    /// As committed.
    isr: Vec<BrokerId>,
    elr: Vec<BrokerId>,
    last_known: Vec<BrokerId>,
    offline: Vec<BrokerId>,
    min_isr: usize,
    /// It may land at any time until the partition epoch rises, so nothing else ends it.
    proposal: Option<IsrProposal>,
    followers: Vec<Progress>,
    probe: u64,
    /// During a handover, the members of the ELR that the controller could elect.
    handover: Option<Vec<BrokerId>>,
    heir: Option<BrokerId>,
    succession: Succession,
}

impl Leader {
    /// Takes the lead. The epoch starts at the log's end.
    pub fn new(id: PartitionId, partition: &Partition, start: LeaderStart) -> Self {
        let LeaderStart { log_end, durable_end, high_watermark, clean_limit, syncs_first } = start;
        assert!(durable_end <= log_end && high_watermark <= log_end, "a mark lies past the log's end");
        let mut leader = Self {
            id,
            local: partition.leader,
            epoch: partition.leader_epoch,
            partition_epoch: partition.partition_epoch,
            epoch_start: log_end,
            log_end,
            durable_end,
            high_watermark,
            clean_limit: clean_limit.min(log_end),
            syncs_first,
            isr: Vec::new(),
            elr: Vec::new(),
            last_known: Vec::new(),
            offline: Vec::new(),
            min_isr: 1,
            proposal: None,
            followers: Vec::new(),
            probe: 0,
            handover: None,
            heir: None,
            succession: Succession::Leading,
        };
        leader.handle_metadata(partition);
        leader
    }

    /// Takes in committed metadata of this leader epoch.
    pub fn handle_metadata(&mut self, partition: &Partition) {
        assert_eq!((partition.leader, partition.leader_epoch), (self.local, self.epoch), "another epoch's metadata");
        assert!(partition.partition_epoch >= self.partition_epoch, "the partition epoch fell");
        if partition.partition_epoch > self.partition_epoch {
            self.proposal = None;
        }
        self.partition_epoch = partition.partition_epoch;
        let has_left = |id: &BrokerId| {
            (self.isr.contains(id) && !partition.isr.contains(id))
                || (partition.offline.contains(id) && !self.offline.contains(id))
        };
        for follower in self.followers.iter_mut().filter(|follower| has_left(&follower.id)) {
            self.probe += 1;
            follower.must_echo = self.probe;
        }
        self.isr.clone_from(&partition.isr);
        self.elr.clone_from(&partition.elr);
        self.last_known.clone_from(&partition.last_known);
        self.offline.clone_from(&partition.offline);
        self.min_isr = partition.min_isr as usize;
        if std::mem::replace(&mut self.heir, partition.heir) != partition.heir {
            self.succession = Succession::Leading;
        }
        self.followers.retain(|follower| partition.replicas.contains(&follower.id));
        for id in &partition.replicas {
            if *id != self.local && self.follower(*id).is_none() {
                self.followers.push(Progress::new(*id));
            }
        }
        self.followers.iter_mut().filter(|follower| !self.isr.contains(&follower.id)).for_each(Progress::forget_goal);
        self.advance_high_watermark();
    }

    /// `flush.messages` has changed.
    pub fn handle_sync_mode(&mut self, syncs_first: bool) {
        self.syncs_first = syncs_first;
        self.advance_high_watermark();
    }

    /// Everything below `log_end` has reached the page cache.
    pub fn handle_append(&mut self, log_end: Offset) {
        assert!(log_end >= self.log_end, "a leader's log shrank");
        self.log_end = log_end;
        self.advance_high_watermark();
    }

    /// Everything below `durable_end` is synced. In the middle of an append, that may be more than was told of.
    pub fn handle_sync(&mut self, durable_end: Offset) {
        self.durable_end = self.durable_end.max(durable_end.min(self.log_end));
        self.advance_high_watermark();
    }

    /// This replica has durably compacted below `cleaned`. A replica that is away holds the limit back.
    pub fn handle_cleaned(&mut self, cleaned: Offset) {
        let by_follower = self.followers.iter().map(|follower| follower.position.map_or(Offset::NONE, |at| at.cleaned));
        self.clean_limit = self.clean_limit.max(by_follower.fold(cleaned, Offset::min));
    }

    /// A follower speaks by a new link.
    pub fn handle_reconnect(&mut self, from: BrokerId) {
        self.follower_mut(from).into_iter().for_each(Progress::reconnect);
    }

    /// Takes in a follower's position. False, and no effect, if it is of another epoch, or not from a replica's
    /// latest start.
    pub fn handle_position(
        &mut self,
        from: BrokerId,
        broker_epoch: BrokerEpoch,
        position: Position,
        log: &impl History,
    ) -> bool {
        let (is_current, log_end) = (position.leader_epoch == self.epoch, self.log_end);
        let is_vouched =
            self.isr_followers().any(|id| id == from) || self.elr.contains(&from) || self.last_known.contains(&from);
        let standing = if is_vouched { Standing::Vouched } else { Standing::Outside };
        match self.follower_mut(from) {
            Some(follower) if is_current && broker_epoch >= follower.broker_epoch => {
                follower.observe(broker_epoch, position, divergence(&position, standing, log_end, log));
                self.advance_high_watermark();
                true
            }
            _ => false,
        }
    }

    /// Whether there is a follower outside the ISR that could be proposed now.
    pub fn may_grow(&self) -> bool {
        self.proposal.is_none() && self.handover.is_none() && self.isr.len() <= self.followers.len()
    }

    /// Proposes the followers that have caught up, and says whether there were any. `is_active` tells whether the
    /// metadata has that start of that broker in service.
    pub fn consider_growing(&mut self, log_start: Offset, is_active: impl Fn(BrokerId, BrokerEpoch) -> bool) -> bool {
        if !self.may_grow() {
            return false;
        }
        // Below the epoch start, this high watermark may be short of what an earlier leader committed.
        let needed = self.high_watermark.max(self.epoch_start);
        let may_join = |follower: &&Progress| {
            !self.isr.contains(&follower.id)
                && follower.stored_end(self.syncs_first) >= needed
                && follower.position.is_some_and(|at| at.probe >= follower.must_echo && at.start >= log_start)
                && !follower.is_stuck(self.log_end)
                && !self.offline.contains(&follower.id)
                && is_active(follower.id, follower.broker_epoch)
        };
        let added: Vec<_> = self.followers.iter().filter(may_join).map(|new| (new.id, new.broker_epoch)).collect();
        if !added.is_empty() {
            self.propose(self.isr.iter().copied().chain(added.iter().map(|(id, _)| *id)).collect(), added);
        }
        self.proposal.is_some()
    }

    /// To be called several times in each `max_lag`. Proposes an ISR without those who lag, and says whether any do.
    pub fn consider_shrinking(&mut self, now: Duration, max_lag: Duration, log_start: Offset) -> bool {
        let (mut kept, marks) = (self.isr.clone(), self.marks(log_start));
        for follower in self.followers.iter_mut().filter(|follower| self.isr.contains(&follower.id)) {
            if follower.lags(now, max_lag, marks, self.log_end) || follower.is_stuck(self.log_end) {
                kept.retain(|id| *id != follower.id);
            }
        }
        let shrinks = self.proposal.is_none() && kept.len() < self.isr.len();
        if shrinks {
            self.propose(kept, Vec::new());
        }
        shrinks
    }

    /// True if the ISR has all that there is, so that [`Leader::consider_shrinking`] need not be called until the next
    /// event. The time that passes until then counts against no follower.
    pub fn try_rest(&mut self, log_start: Offset) -> bool {
        let marks = self.marks(log_start);
        let is_level = self.in_sync_followers().all(|follower| follower.has_met(self.log_end, marks, self.syncs_first));
        if is_level {
            self.followers.iter_mut().for_each(Progress::forget_goal);
        }
        is_level
    }

    fn propose(&mut self, isr: Vec<BrokerId>, added: Vec<(BrokerId, BrokerEpoch)>) {
        self.proposal = Some(IsrProposal { added, ..self.proposal_of(isr) });
    }

    fn proposal_of(&self, isr: Vec<BrokerId>) -> IsrProposal {
        let (id, leader_epoch, partition_epoch) = (self.id, self.epoch, self.partition_epoch);
        IsrProposal { id, leader_epoch, partition_epoch, isr, added: Vec::new(), abdicates: false }
    }

    /// What the controller is to be asked, again and again until the metadata changes.
    pub fn proposal(&self) -> Option<IsrProposal> {
        self.proposal.clone().or_else(|| self.abdication())
    }

    /// What a follower is to be told next, if anything.
    pub fn owed(&self, to: BrokerId, log_start: Offset) -> Option<Owed> {
        self.follower(to)?.owed(self.marks(log_start), self.log_end)
    }

    /// Notes that `owed` is being sent, and gives the watermarks to send with it.
    pub fn answer(&mut self, to: BrokerId, owed: Owed, log_start: Offset) -> Watermarks {
        let marks = self.marks(log_start);
        self.follower_mut(to).into_iter().for_each(|follower| follower.answered(owed, marks));
        marks
    }

    fn marks(&self, start: Offset) -> Watermarks {
        let Self { high_watermark, clean_limit, syncs_first, probe, .. } = *self;
        Watermarks { start, high_watermark, clean_limit, syncs_first, probe }
    }

    /// Asks the ISR for proof that this replica still leads, and names the question.
    pub fn start_probe(&mut self) -> u64 {
        self.probe += 1;
        self.probe
    }

    /// Whether no other leader can have committed anything before `probe` was started: all who could be elected
    /// still followed this one after that.
    pub fn is_confirmed(&self, probe: u64) -> bool {
        self.has_min_isr() && self.all_in_sync(|position| position.probe >= probe)
    }

    /// Whether all who could be elected have moved their log start offsets this far.
    pub fn has_replicated_start(&self, start: Offset) -> bool {
        self.has_min_isr() && self.all_in_sync(|position| position.start >= start)
    }

    /// Of the followers in the committed ISR that `is_near`, the one to send a consumer at `offset` to.
    pub fn nearest_replica(&self, offset: Offset, is_near: impl Fn(BrokerId) -> bool) -> Option<BrokerId> {
        let near = self.followers.iter().filter(|follower| self.isr.contains(&follower.id) && is_near(follower.id));
        let able = near.filter_map(|follower| Some((follower.position?, follower.id)));
        able.filter(|(at, _)| (at.start..=at.end).contains(&offset)).max_by_key(|(at, _)| at.end).map(|(_, id)| id)
    }

    /// Checks that an acks=all write may be appended.
    pub fn check_min_isr(&self) -> Result<(), ErrorCode> {
        if self.has_min_isr() { Ok(()) } else { Err(ErrorCode::NotEnoughReplicas) }
    }

    /// Checks that the high watermark may be told as the latest offset. Until it reaches the epoch start, an earlier
    /// leader may have told a higher one.
    pub fn check_latest_offset(&self) -> Result<(), ErrorCode> {
        if self.high_watermark >= self.epoch_start { Ok(()) } else { Err(ErrorCode::OffsetNotAvailable) }
    }

    /// Whether the committed ISR is large enough for anything to be committed.
    pub fn has_min_isr(&self) -> bool {
        self.isr.len() >= self.min_isr
    }

    /// The followers in the committed ISR or the proposed one. The controller may have either by now.
    pub fn isr_followers(&self) -> impl Iterator<Item = BrokerId> {
        self.in_sync_followers().map(|follower| follower.id)
    }

    /// Whether a follower is catching up from outside the ISR, so that nothing waits for it.
    pub fn is_catching_up(&self, id: BrokerId) -> bool {
        !self.isr_followers().any(|member| member == id)
    }

    /// See [`Position::max_bytes`].
    pub fn max_bytes_for(&self, id: BrokerId) -> usize {
        self.follower(id).and_then(|follower| follower.position).map_or(usize::MAX, |at| at.max_bytes as usize)
    }

    /// Whether the partition has other replicas.
    pub fn has_followers(&self) -> bool {
        !self.followers.is_empty()
    }

    /// The epoch to stamp on batches.
    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// The epoch of the committed ISR.
    pub fn partition_epoch(&self) -> PartitionEpoch {
        self.partition_epoch
    }

    /// The end of what is written.
    pub fn log_end(&self) -> Offset {
        self.log_end
    }

    /// The end of what is synced.
    pub fn durable_end(&self) -> Offset {
        self.durable_end
    }

    /// The end of what this replica holds as safely as the topic asks. An acks=1 write waits for it.
    pub fn stored_end(&self) -> Offset {
        if self.syncs_first { self.durable_end } else { self.log_end }
    }

    /// The end of what is committed. An acks=all write waits for it, and consumers read up to it. It never falls.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// The follower that the high watermark waits for: the last in the ISR, or of all while the ISR is too small.
    pub fn slowest_follower(&self) -> Option<BrokerId> {
        let end = |follower: &&Progress| follower.stored_end(self.syncs_first);
        let in_sync = self.in_sync_followers().min_by_key(end).filter(|_| self.has_min_isr());
        in_sync.or_else(|| self.followers.iter().min_by_key(end).filter(|_| !self.has_min_isr())).map(|it| it.id)
    }

    /// See [`Watermarks::clean_limit`].
    pub fn clean_limit(&self) -> Offset {
        self.clean_limit
    }

    fn follower(&self, id: BrokerId) -> Option<&Progress> {
        self.followers.iter().find(|follower| follower.id == id)
    }

    fn follower_mut(&mut self, id: BrokerId) -> Option<&mut Progress> {
        self.followers.iter_mut().find(|follower| follower.id == id)
    }

    fn in_sync_followers(&self) -> impl Iterator<Item = &Progress> {
        let is_proposed = |id| self.proposal.as_ref().is_some_and(|proposal| proposal.isr.contains(id));
        self.followers.iter().filter(move |follower| self.isr.contains(&follower.id) || is_proposed(&follower.id))
    }

    fn all_in_sync(&self, holds: impl Fn(Position) -> bool) -> bool {
        self.in_sync_followers().all(|follower| follower.position.is_some_and(&holds))
    }

    /// Below the minimum it stands still, so that a replica which left the ISR since has all that is committed.
    fn advance_high_watermark(&mut self) {
        if self.has_min_isr() {
            let stored = self.in_sync_followers().map(|follower| follower.stored_end(self.syncs_first));
            self.high_watermark = self.high_watermark.max(stored.fold(self.stored_end(), Offset::min));
        }
    }
}
