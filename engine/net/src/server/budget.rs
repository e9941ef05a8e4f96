//! One shard's memory for requests and responses.

use std::cell::Cell;
use std::rc::Rc;

use ringmill_rt::Signal;

use super::blocks::{BLOCK_BYTES, Blocks};

/// Frames up to this size have a reserve, so that heartbeats and fetches get through a flood of produce requests.
const SMALL_FRAME_BYTES: usize = 16 * 1024;
/// What a request may grow to without waiting, so that the reserve is of use to the frames that it lets in.
const SMALL_REQUEST_BYTES: usize = 64 * 1024;
/// Longer frames stop once the budget is half spent. They are rare, and a few that stall would otherwise starve the rest.
const ORDINARY_FRAME_BYTES: usize = BLOCK_BYTES;
/// From then on, no more than this is read of a frame whose length is not known yet.
const GLIMPSE_BYTES: usize = 4096;
const MAX_BLOCKS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pool {
    Main,
    Reserve,
    /// One frame at a time may finish whatever its size, or partial frames that fill the budget would never complete.
    Overdraft,
}

struct Shared {
    main_limit: usize,
    reserve_limit: usize,
    used: [Cell<usize>; 3],
    overdrawn: Cell<bool>,
    repaid: Signal,
    short_of_memory: Signal,
    short_of_files: Signal,
    blocks: Blocks,
}

impl Shared {
    fn used(&self, pool: Pool) -> &Cell<usize> {
        &self.used[pool as usize]
    }
}

/// The memory of one shard's connections. Clones are the same budget.
#[derive(Clone)]
pub struct Budget(Rc<Shared>);

impl Budget {
    /// A quarter of `bytes` goes to reusable read buffers, and an eighth to the reserve for small frames.
    pub fn new(bytes: usize) -> Self {
        let (block_bytes, reserve_limit) = (bytes / 4, bytes / 8);
        let blocks = (block_bytes / BLOCK_BYTES).clamp((bytes >= BLOCK_BYTES).into(), MAX_BLOCKS);
        Self::with(bytes - block_bytes - reserve_limit, reserve_limit, blocks)
    }

    /// One for a bounded number of connections that are logging in. A small frame never waits, however many stall.
    pub(super) fn for_strangers(bytes: usize) -> Self {
        Self::with(bytes, usize::MAX, 0)
    }

    fn with(main_limit: usize, reserve_limit: usize, blocks: usize) -> Self {
        Self(Rc::new(Shared {
            main_limit,
            reserve_limit,
            used: Default::default(),
            overdrawn: Cell::new(false),
            repaid: Signal::default(),
            short_of_memory: Signal::default(),
            short_of_files: Signal::default(),
            blocks: Blocks::new(blocks),
        }))
    }

    /// Ends once the budget is spent, or a connection is waiting for it.
    pub async fn short_of_memory(&self) {
        self.0.short_of_memory.until(|| self.main_room() == 0 || self.0.repaid.has_waiters()).await;
    }

    /// Ends at the next [`Budget::report_short_of_files`].
    pub async fn short_of_files(&self) {
        self.0.short_of_files.wait().await;
    }

    /// Says that a fetch could not have a file because unsent responses hold too many.
    pub fn report_short_of_files(&self) {
        self.0.short_of_files.notify();
    }

    /// Charges for memory that is in use already, whether or not there is room.
    pub(super) fn charge(&self, bytes: usize) -> Credit {
        let mut credit = Credit { budget: self.clone(), pool: Pool::Main, bytes: 0 };
        credit.grow(bytes);
        credit
    }

    pub(super) async fn repaid(&self) {
        self.0.short_of_memory.notify();
        self.0.repaid.wait().await;
    }

    pub(super) fn blocks(&self) -> &Blocks {
        &self.0.blocks
    }

    fn main_room(&self) -> usize {
        self.0.main_limit.saturating_sub(self.0.used(Pool::Main).get())
    }

    /// The room in the first half, which is for any bytes, or `ordinary` bytes of the second if that is more.
    fn room_for(&self, ordinary: usize) -> usize {
        let room = self.main_room();
        room.saturating_sub(self.0.main_limit / 2).max(ordinary.min(room))
    }
}

/// Bytes drawn on a [`Budget`]. Dropping it repays them.
pub struct Credit {
    budget: Budget,
    pool: Pool,
    bytes: usize,
}

impl Credit {
    /// Charges for memory that a request is about to grow into, such as decoded or decompressed forms of its bytes.
    /// When the budget is spent, only small requests and one large one go on.
    pub async fn expand(&mut self, bytes: usize) {
        if self.bytes + bytes > SMALL_REQUEST_BYTES && self.pool != Pool::Overdraft {
            if self.pool == Pool::Reserve {
                self.move_to(Pool::Main);
            }
            while self.budget.main_room() < bytes && self.pool == Pool::Main {
                if self.budget.0.overdrawn.replace(true) {
                    self.budget.repaid().await;
                } else {
                    self.move_to(Pool::Overdraft);
                }
            }
        }
        self.grow(bytes);
    }

    /// Whether it is the one that may go over the budget, which others may be waiting to be.
    pub fn is_overdraft(&self) -> bool {
        self.pool == Pool::Overdraft
    }

    /// How many more bytes its holder may read now. It holds the start of a frame of `frame_bytes`, and no more.
    pub(super) fn allowance(&mut self, frame_bytes: usize) -> usize {
        let (shared, missing) = (&self.budget.0, frame_bytes - self.bytes);
        if self.pool == Pool::Main {
            let room = self.budget.room_for(if frame_bytes <= ORDINARY_FRAME_BYTES { missing } else { 0 });
            if room > 0 {
                return room;
            } else if frame_bytes <= SMALL_FRAME_BYTES && shared.used(Pool::Reserve).get() < shared.reserve_limit {
                self.move_to(Pool::Reserve);
            } else if !shared.overdrawn.replace(true) {
                self.move_to(Pool::Overdraft);
            } else {
                return 0;
            }
        }
        missing
    }

    /// How many bytes may be read with no regard to where frames end.
    pub(super) fn free_allowance(&self) -> usize {
        self.budget.room_for(GLIMPSE_BYTES)
    }

    pub(super) fn grow(&mut self, bytes: usize) {
        let used = self.budget.0.used(self.pool);
        used.set(used.get() + bytes);
        self.bytes += bytes;
        if self.budget.main_room() == 0 {
            self.budget.0.short_of_memory.notify();
        }
    }

    /// The credit for a whole frame at the front. A reserve or overdraft was for that frame alone, and goes with it.
    pub(super) fn split(&mut self, bytes: usize) -> Credit {
        self.bytes -= bytes;
        assert!(self.pool == Pool::Main || self.bytes == 0);
        Credit { budget: self.budget.clone(), pool: std::mem::replace(&mut self.pool, Pool::Main), bytes }
    }

    fn move_to(&mut self, pool: Pool) {
        let (from, to) = (self.budget.0.used(self.pool), self.budget.0.used(pool));
        from.set(from.get() - self.bytes);
        to.set(to.get() + self.bytes);
        self.pool = pool;
        self.budget.0.repaid.notify();
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        let shared = &self.budget.0;
        shared.used(self.pool).set(shared.used(self.pool).get() - self.bytes);
        if self.pool == Pool::Overdraft {
            shared.overdrawn.set(false);
        }
        shared.repaid.notify();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_spent_budget_lets_small_frames_and_one_large_frame_finish() {
        let budget = Budget::new(8 * MIB);
        let flood = budget.charge(5 * MIB);
        let (mut first, mut second, mut small) = (budget.charge(4), budget.charge(4), budget.charge(4));

        assert_eq!(first.allowance(100 * MIB), 100 * MIB - 4);
        first.grow(100 * MIB - 4);
        assert_eq!(second.allowance(MIB), 0);
        assert_eq!(small.allowance(100), 96);

        drop(first.split(100 * MIB));
        assert_eq!(second.allowance(MIB), MIB - 4);
        drop(flood);
        assert_eq!(first.free_allowance(), 5 * MIB / 2);
    }

    #[test]
    fn huge_frames_leave_half_of_the_budget_to_ordinary_ones() {
        let budget = Budget::new(64 * MIB);
        let mut huge: Vec<_> = (0..200).map(|_| budget.charge(0)).collect();
        for credit in &mut huge {
            credit.grow(credit.free_allowance().min(256 * 1024));
            let allowance = credit.allowance(100 * MIB);
            credit.grow(allowance.min(50 * MIB));
        }

        let mut ordinary: Vec<_> = (0..19).map(|_| budget.charge(4)).collect();
        for credit in &mut ordinary {
            assert_eq!(credit.allowance(MIB), MIB - 4);
            credit.grow(MIB - 4);
        }
    }
}
