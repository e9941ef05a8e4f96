//! When the last batch of a request passed each of its steps. That is the batch that the request waited for.

use ringmill_observe::{Stage, Timing};
use ringmill_rt::{Instant, ShardId};
use ringmill_wire::BrokerId;

/// What a batch waited for, once it was written.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waits {
    pub(crate) written: Instant,
    /// When the leader's own disk no longer held it back.
    pub(crate) synced: Instant,
    pub(crate) follower: Option<BrokerId>,
}

impl Waits {
    /// Those of a batch that is answered as it is written, or refused.
    pub(crate) fn none(now: Instant) -> Self {
        Self { written: now, synced: now, follower: None }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Passage {
    /// Which of its call's batches it is.
    pub(super) place: usize,
    /// When its owner took it in.
    pub(super) taken: Instant,
    pub(super) waits: Waits,
    pub(super) answered: Instant,
    /// Its owner, if that is another shard, and when the answer was back from there.
    pub(super) returned: Option<(ShardId, Instant)>,
}

impl Passage {
    #[inline]
    pub(super) fn time(&self, timing: &mut Timing) {
        if self.returned.is_some() {
            timing.lap(Stage::Hop, self.taken);
        }
        timing.lap(Stage::Append, self.waits.written);
        timing.lap(Stage::Fsync, self.waits.synced);
        timing.lap(Stage::Follower, self.answered);
        timing.follower = self.waits.follower;
        if let Some((owner, returned)) = self.returned {
            timing.lap_back_from(owner, returned);
        }
    }
}
