//! The buffers that a shard reads into, again and again.
//!
//! Frames are cut from a block with no copy, so one small frame can keep a whole block alive. That is why there is a
//! fixed number of them: when none is free, a connection reads into a buffer of just the size that it needs.

use std::cell::{Cell, RefCell};

use bytes::BytesMut;

/// Holds a request of clients' default maximum, 1 MiB, wherever in the first half it starts.
pub(super) const BLOCK_BYTES: usize = 2 << 20;

pub(super) struct Blocks {
    /// Empty, with whatever room is left behind the frames that were cut from them. The last is the warmest.
    free: RefCell<Vec<BytesMut>>,
    unallocated: Cell<usize>,
}

impl Blocks {
    pub(super) fn new(count: usize) -> Self {
        Self { free: RefCell::default(), unallocated: Cell::new(count) }
    }

    pub(super) fn take(&self, room: usize) -> Option<BytesMut> {
        if room > BLOCK_BYTES {
            return None;
        }
        let mut free = self.free.borrow_mut();
        match free.iter_mut().rposition(|block| block.try_reclaim(BLOCK_BYTES) || block.capacity() >= room) {
            Some(place) => Some(free.remove(place)),
            None => {
                self.unallocated.set(self.unallocated.get().checked_sub(1)?);
                Some(BytesMut::with_capacity(BLOCK_BYTES))
            }
        }
    }

    pub(super) fn give_back(&self, mut block: BytesMut) {
        block.clear();
        self.free.borrow_mut().push(block);
    }
}
