//! The leader epochs of a log: beginning one, and telling where each starts and ends.

use ringmill_wire::{LeaderEpoch, Offset};

use super::Log;

impl Log {
    /// Stamps batches with `epoch` from now on, if it is later than the current one.
    pub fn begin_epoch(&self, epoch: LeaderEpoch) {
        let mut state = self.0.state.borrow_mut();
        let start = state.assigned;
        if state.epochs.begin(epoch, start) {
            state.upkeep.note_change();
        }
    }

    /// The leader epoch that `offset` was, or would be, written in.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0.state.borrow().epochs.at(offset)
    }

    /// The log's largest epoch that is not above `epoch`, and the offset at which that one ended.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let state = self.0.state.borrow();
        state.epochs.end_of(epoch, state.end())
    }

    /// The epoch of the last batch, unless the log holds none from its start on.
    pub fn last_batch_epoch(&self) -> Option<LeaderEpoch> {
        let state = self.0.state.borrow();
        state.epochs.before(state.end())
    }

    /// Each epoch with the offset at which it starts, in order. The last may have no batch yet.
    pub fn epoch_starts(&self) -> Vec<(LeaderEpoch, Offset)> {
        self.0.state.borrow().epochs.0.clone()
    }
}
