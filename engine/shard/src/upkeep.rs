//! The periodic work on the logs of a shard: checkpoints, and forgetting idle producers.

use std::rc::Rc;
use std::time::Duration;

use crate::Shard;
use crate::agenda::Job;

const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

impl Shard {
    /// Forgets the producers that have gone quiet.
    pub(crate) async fn expire_producers_periodically(self: Rc<Self>) {
        // The first wait must go by the stored configs too.
        self.started().await;
        loop {
            self.rt().sleep(self.config().producer_id_expiration.clamp(MIN_INTERVAL, MAX_EXPIRY_INTERVAL)).await;
            let expiration_ms = i64::try_from(self.config().producer_id_expiration.as_millis()).unwrap_or(i64::MAX);
            let cutoff_ms = self.rt().unix_ms().saturating_sub(expiration_ms);
            // A log is booked for when its producer was last heard of, as the expiration may change.
            for partition in self.round_up_to(Job::ProducerExpiry, cutoff_ms) {
                partition.log.expire_producers(cutoff_ms);
                partition.listing.book(Job::ProducerExpiry, partition.log.first_expiry_ms());
                self.rt().yield_if_needed().await;
            }
        }
    }

    /// Keeps recovery after a crash short.
    pub(crate) async fn checkpoint_periodically(self: Rc<Self>) {
        loop {
            self.rt().sleep(self.config().log_flush_offset_checkpoint_interval.max(MIN_INTERVAL)).await;
            for partition in self.round(Job::Checkpoint) {
                partition.save_marks();
                // One at a time, as nobody waits for it, and it shares the disk with those who do.
                let outcome = partition.log.checkpoint().await;
                if outcome.is_err() {
                    partition.listing.list(Job::Checkpoint);
                }
                match (outcome, partition.log.health()) {
                    (_, Err(fault)) => _ = partition.report(&fault),
                    (Err(fault), Ok(())) => {
                        tracing::warn!("the recovery point stays behind: {fault}");
                        partition.volume().note_fault(&fault);
                    }
                    (Ok(_), Ok(())) => {}
                }
                self.rt().yield_if_needed().await;
            }
        }
    }
}
