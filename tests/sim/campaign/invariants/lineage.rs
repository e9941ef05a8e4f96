//! Logs, told apart by which leader wrote each offset. One epoch has one leader, so that is as good as their bytes.

use ringmill_shard::ReplicaView;
use ringmill_wire::{LeaderEpoch, Offset};

pub(super) fn epoch_at(epoch_starts: &[(LeaderEpoch, Offset)], offset: Offset) -> Option<LeaderEpoch> {
    epoch_starts.iter().rev().find(|(_, start)| *start <= offset).map(|(epoch, _)| *epoch)
}

/// The epoch of a replica's last record.
pub(super) fn last_epoch(view: &ReplicaView) -> Option<LeaderEpoch> {
    epoch_at(&view.epoch_starts, Offset(view.end.0 - 1)).filter(|_| view.start < view.end)
}

/// All that any leader has committed.
#[derive(Debug, Default)]
pub(super) struct Committed {
    pub(super) end: Offset,
    /// The latest epoch in which the end moved.
    pub(super) by: LeaderEpoch,
    epoch_starts: Vec<(LeaderEpoch, Offset)>,
}

impl Committed {
    pub(super) fn extend(&mut self, leader: &ReplicaView) {
        for offset in (self.end.0..leader.high_watermark.0).map(Offset) {
            let epoch = epoch_at(&leader.epoch_starts, offset).unwrap_or(LeaderEpoch::NONE);
            if self.epoch_starts.last().is_none_or(|(last, _)| *last != epoch) {
                self.epoch_starts.push((epoch, offset));
            }
            (self.end, self.by) = (Offset(offset.0 + 1), self.by.max(leader.leader_epoch));
        }
    }

    /// The first offset below `end` at which a replica lacks the committed record.
    ///
    /// A replica that copied a compacted log cannot know where in a gap an epoch began, so only its last record tells.
    pub(super) fn first_missing(&self, view: &ReplicaView, end: Offset, is_compacted: bool) -> Option<Offset> {
        let top = end.min(view.end);
        let starts = self.epoch_starts.iter().chain(&view.epoch_starts).map(|(_, start)| *start).chain([view.start]);
        let probes = starts.filter(|_| !is_compacted).chain([Offset(top.0 - 1)]);
        let differs = |at: &Offset| epoch_at(&view.epoch_starts, *at) != epoch_at(&self.epoch_starts, *at);
        let different = probes.filter(|at| (view.start..top).contains(at)).filter(differs).min();
        different.or((top < end).then_some(top))
    }
}
