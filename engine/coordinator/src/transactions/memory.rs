//! Keeps a partition within its share of `ringmill.transactions.memory.bytes`.
//!
//! Whoever is refused retries, and gets through in the end: open transactions time out, and idle ids grow old.

use std::time::Duration;

use ringmill_wire::ErrorCode;
use ringmill_wire::topic::TRANSACTION_STATE;

use super::{Context, Transactions};

/// A producer may repeat an EndTxn whose answer it has missed, and must not be told that its id is unknown.
pub(super) const SHORTEST_IDLING: Duration = Duration::from_secs(120);
/// A share that has been lowered is reached over several calls.
const MOST_AT_ONCE: usize = 256;

impl Transactions {
    /// Lets the ids that have been idle longest expire early, until there is room for a new one.
    pub(super) fn make_room(&mut self, context: &mut Context<'_>) -> Result<(), ErrorCode> {
        for _ in 0..MOST_AT_ONCE {
            if self.table.bytes() <= self.share(context) {
                break;
            }
            self.report_shortage();
            let oldest = self.table.idle_for(SHORTEST_IDLING, context.now).ok_or(ErrorCode::CoordinatorNotAvailable)?;
            self.forget(context, &oldest);
        }
        Ok(())
    }

    /// Open transactions may take a share again, so that idle ids never hold them up.
    pub(super) fn check_room_for_partitions(&mut self, context: &Context<'_>) -> Result<(), ErrorCode> {
        if self.table.partition_bytes() <= self.share(context) {
            return Ok(());
        }
        self.report_shortage();
        Err(ErrorCode::CoordinatorNotAvailable)
    }

    fn share(&self, context: &Context<'_>) -> usize {
        let partitions = context.image.topic(TRANSACTION_STATE).map_or(1, |topic| topic.partition_count());
        self.memory_bytes / partitions.max(1) as usize
    }

    fn report_shortage(&mut self) {
        if !std::mem::replace(&mut self.has_reported_shortage, true) {
            tracing::warn!(
                "a partition of {TRANSACTION_STATE} has filled its share of ringmill.transactions.memory.bytes, so its \
                 idle transactional ids expire early, and producers may have to wait; raise that, or reuse ids"
            );
        }
    }
}
