//! Where each leader epoch starts.

use ringmill_wire::{LeaderEpoch, Offset};

/// Epochs and their start offsets, both strictly rising.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epochs(pub(crate) Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub(crate) fn latest(&self) -> LeaderEpoch {
        self.0.last().map_or(LeaderEpoch::NONE, |(epoch, _)| *epoch)
    }

    /// Starts `epoch` at `start`, unless it has started. An earlier epoch that got no record is forgotten.
    pub(crate) fn begin(&mut self, epoch: LeaderEpoch, start: Offset) -> bool {
        let is_new = epoch > self.latest();
        if is_new {
            self.0.retain(|(_, earlier)| *earlier < start);
            self.0.push((epoch, start));
        }
        is_new
    }

    /// Takes in a batch that follows the offset `end`. Epochs that were begun there and got no record give way to it.
    ///
    /// Across a gap, nothing tells where its epoch started. The earliest offset is taken, as a log that is compared
    /// with this one is then cut too far rather than not far enough.
    pub(crate) fn record(&mut self, epoch: LeaderEpoch, end: Offset) {
        if epoch != self.latest() {
            self.cut_at(end);
            self.begin(epoch, end);
        }
    }

    /// Forgets the epochs that start at `end` or later, and says whether there were any.
    pub(crate) fn cut_at(&mut self, end: Offset) -> bool {
        let (before, kept) = (self.0.len(), self.0.partition_point(|(_, start)| *start < end));
        self.0.truncate(kept);
        kept < before
    }

    /// The epoch of the last record below `end`.
    pub(crate) fn before(&self, end: Offset) -> Option<LeaderEpoch> {
        self.0.iter().rfind(|(_, start)| *start < end).map(|(epoch, _)| *epoch)
    }

    /// Has the first epoch start at the log start offset, and says whether it did not. Epochs that were rebuilt from
    /// compacted batches may start later.
    pub(crate) fn start_at(&mut self, log_start: Offset) -> bool {
        let differs = self.0.first().is_some_and(|(_, start)| *start != log_start);
        if differs {
            self.0.drain(..self.0.partition_point(|(_, start)| *start <= log_start).saturating_sub(1));
            self.0[0].1 = log_start;
        }
        differs
    }

    /// The largest epoch not above `wanted`, and the offset after its last record.
    pub(crate) fn end_of(&self, wanted: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        if wanted < LeaderEpoch(0) {
            return None;
        }
        if wanted == self.latest() {
            return Some((wanted, log_end));
        }
        let next = self.0.partition_point(|(epoch, _)| *epoch <= wanted);
        let (_, end) = self.0.get(next)?;
        Some((self.0[..next].last().map_or(wanted, |(epoch, _)| *epoch), *end))
    }

    pub(crate) fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0[..self.0.partition_point(|(_, start)| *start <= offset)].last().map(|(epoch, _)| *epoch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(starts: &[(i32, i64)]) -> Epochs {
        let mut epochs = Epochs::default();
        starts.iter().for_each(|&(epoch, start)| assert!(epochs.begin(LeaderEpoch(epoch), Offset(start))));
        epochs
    }

    #[test]
    fn an_epoch_ends_where_the_next_one_starts() {
        let epochs = history(&[(2, 0), (3, 10), (5, 10), (7, 20)]);
        let end_of = |epoch| epochs.end_of(LeaderEpoch(epoch), Offset(25)).map(|(epoch, end)| (epoch.0, end.0));
        assert_eq!(end_of(-1), None);
        assert_eq!(end_of(1), Some((1, 0)));
        assert_eq!(end_of(3), Some((2, 10)), "epoch 3 got no record");
        assert_eq!(end_of(6), Some((5, 20)));
        assert_eq!(end_of(7), Some((7, 25)));
        assert_eq!(end_of(8), None);
    }

    #[test]
    fn an_offset_has_the_epoch_that_started_last_before_it() {
        let epochs = history(&[(2, 5), (4, 10)]);
        let at = |offset| epochs.at(Offset(offset)).map(|epoch| epoch.0);
        assert_eq!([at(4), at(5), at(9), at(10), at(99)], [None, Some(2), Some(2), Some(4), Some(4)]);
    }
}
