//! Carries one coordinator's decisions to their partitions.
//!
//! Every marker goes its own way, so that a partition which cannot be written holds up only its own transactions. The
//! markers for one broker still share a write to its line.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::{self, poll_fn};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ringmill_cluster::calls::Errand;
use ringmill_coordinator::Ending;
use ringmill_coordinator::transactions::{Decision, TransactionRequest, TransactionResponse, Transactions};
use ringmill_rt::Instant;
use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::{Marker, PartitionName};

use super::enrolment::id_of;
use crate::Shard;
use crate::coordinator::driver::Driver;

/// A change of leader cuts it short.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(500));
/// A marker that takes less than this has most likely met a failover. A coordinator also warns no more often.
const QUIET_DELAY: Duration = Duration::from_secs(30);

struct Courier<'a> {
    shard: &'a Rc<Shard>,
    driver: &'a Driver<Transactions>,
    /// Added to the serials. A machine counts from 1, also when it is loaded again in the same epoch after a fault. By
    /// then the log has grown, or the decisions are the same.
    serial_base: u64,
    last_warning: Cell<Option<Instant>>,
}

/// Runs until it is dropped with its coordinator. The next one finds the same decisions in the log.
pub(super) async fn carry_out_decisions(shard: &Rc<Shard>, driver: &Driver<Transactions>) {
    let serial_base = (driver.partition().log.end_offset().0 as u64) << 24;
    let courier = Courier { shard, driver, serial_base, last_warning: Cell::new(None) };
    let under_way = RefCell::new(FuturesUnordered::new());
    let take_up = async {
        let mut after = 0;
        loop {
            match driver.ask(shard, TransactionRequest::AwaitDecisions { after }).await {
                Ok(TransactionResponse::Decisions(decisions)) => {
                    after = decisions.last().map_or(after, |decision| decision.serial);
                    under_way.borrow_mut().extend(decisions.into_iter().map(|decision| courier.carry_out(decision)));
                }
                Ok(_) => unreachable!("an answer is of its request's kind"),
                // They are slow to be committed, and may be yet.
                Err(Ending::Unavailable) => {}
                Err(Ending::Loading | Ending::NotCoordinator) => return,
            }
            shard.rt().yield_if_needed().await;
        }
    };
    // It is polled right after `take_up`, and so needs no waking for what that adds.
    let drive = poll_fn(|cx| {
        while let Poll::Ready(Some(())) = under_way.borrow_mut().poll_next_unpin(cx) {}
        Poll::Pending
    });
    future::or(take_up, drive).await;
}

impl Courier<'_> {
    async fn carry_out(&self, decision: Decision) {
        let markers = decision.partitions.iter().map(|partition| self.deliver(&decision, partition));
        markers.collect::<FuturesUnordered<_>>().count().await;

        let written = TransactionRequest::MarkersWritten(vec![(decision.transactional_id, decision.serial)]);
        // Were its record lost, the next coordinator would send the markers again.
        _ = self.driver.ask(self.shard, written).await;
    }

    /// Ends once the marker is committed, or can never be.
    async fn deliver(&self, decision: &Decision, partition: &PartitionName) {
        let (shard, rt) = (self.shard, self.shard.rt());
        let marker = Marker { serial: Some(self.serial_base.wrapping_add(decision.serial)), ..decision.marker };
        let (started, mut backoff) = (rt.now(), BACKOFF.0);
        loop {
            rt.yield_if_needed().await;
            let Some(id) = id_of(&shard.latest_image(), partition) else { return };
            let moved = shard.lead_moved(id);
            let cause = match shard.call_leader(id, Errand::Mark(marker)).await.as_deref() {
                Ok([ErrorCode::None]) => return,
                // The partition has seen a later epoch of the producer, which no retry changes.
                Ok([ErrorCode::InvalidProducerEpoch]) => {
                    return self.warn(decision, partition, "goes without a marker on", "it knows a later epoch");
                }
                Ok(codes) => format!("its leader answers {}", codes.first().unwrap_or(&ErrorCode::UnknownServerError)),
                Err(unanswered) => unanswered.to_string(),
            };
            if rt.now() - started > QUIET_DELAY {
                self.warn(decision, partition, "cannot end until its marker is on", &cause);
            }
            backoff = match rt.timeout(backoff, moved).await {
                Some(()) => BACKOFF.0,
                None => (backoff * 2).min(BACKOFF.1),
            };
        }
    }

    fn warn(&self, decision: &Decision, PartitionName { topic, index }: &PartitionName, what: &str, cause: &str) {
        let now = self.shard.rt().now();
        if self.last_warning.get().is_none_or(|last| now - last > QUIET_DELAY) {
            self.last_warning.set(Some(now));
            tracing::warn!(
                transactional_id = %decision.transactional_id,
                "the transaction of {:?} {what} partition {topic}-{index}: {cause}",
                decision.transactional_id
            );
        }
    }
}
